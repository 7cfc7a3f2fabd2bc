//! The client for Stellar RPC, and the methods that follow a network's events.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bellhook_model::address::hide_path;
use bellhook_model::headers::SecretHeaders;
use bellhook_model::source::{Cursor, Ledger};
use bellhook_model::text::{one_line, shorten};
use bellhook_model::{Timestamp, VERSION};
use bellhook_outbound::{Answer, Outbound, Post, SendError, hide_credentials, hide_header_values};
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;

use crate::selection::Selection;
use crate::throttling::{self, QuietPeriods};

/// A little longer than the ten seconds after which a node gives up and reports an error.
const TIMEOUT: Duration = Duration::from_secs(12);
const MAX_ANSWER_BYTES: usize = 8 * 1024 * 1024;

/// The most events that a node gives in one page, unless its operator has lowered that.
pub const MAX_PAGE_EVENTS: u32 = 10_000;

/// The JSON-RPC error code of a call that ran for too long.
const PROCESSING_LIMIT: i64 = -32001;
const METHOD_NOT_FOUND: i64 = -32601;

const TIP_TRIES: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum RpcError {
    #[error("the node holds only ledgers {} to {}", .0.oldest, .0.latest)]
    OutOfRange(Window),
    #[error("the node gives at most {0} events a page")]
    PageLimit(u32),
    #[error("the node gave up on the request, which was too much work")]
    TooMuchWork,
    #[error("the node's answer was too large")]
    AnswerTooLarge,
    #[error("the node answered with error {code}: {message}")]
    Refused { code: i64, message: String },
    #[error("the RPC answered HTTP {status}")]
    Http { status: StatusCode, retry_after: Option<Duration> },
    #[error("the answer is not Stellar RPC's (version 22 or later): {0}")]
    Unexpected(String),
    #[error(transparent)]
    Send(#[from] SendError),
}

impl RpcError {
    /// Whether the node as a whole may be out of reach. See also [`Self::may_be_too_wide`].
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Http { .. } | Self::Send(_))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Http { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Whether the provider does not offer the method, so that asking again would not help.
    pub fn refuses_method(&self) -> bool {
        matches!(
            self,
            Self::Refused { code: METHOD_NOT_FOUND, .. }
                | Self::Http {
                    status: StatusCode::FORBIDDEN
                        | StatusCode::NOT_FOUND
                        | StatusCode::METHOD_NOT_ALLOWED,
                    retry_after: None
                }
        )
    }

    /// Whether this is a 429 that lets the request be made again after `wait`.
    pub fn is_throttled_within(&self, wait: Duration) -> bool {
        matches!(self, Self::Http { status: StatusCode::TOO_MANY_REQUESTS, .. })
            && self.retry_after().is_none_or(|asked| asked <= wait)
    }

    /// Whether the same request, sent again at once, would only add to the node's load.
    pub fn asks_for_less(&self) -> bool {
        self.retry_after().is_some()
            || matches!(
                self,
                Self::Http { status: StatusCode::TOO_MANY_REQUESTS, .. }
                    | Self::Send(SendError::Timeout(_))
                    | Self::TooMuchWork
                    | Self::AnswerTooLarge
            )
    }

    /// Whether a request for fewer events might have been answered.
    pub fn may_be_about_page_size(&self) -> bool {
        let is_refusal = matches!(
            self,
            Self::Refused { .. } | Self::Unexpected(_) | Self::TooMuchWork | Self::AnswerTooLarge
        );
        (is_refusal || self.may_be_too_wide()) && self.retry_after().is_none()
    }

    /// Whether an outage may really be a proxy that cut off a request for being too slow or large.
    pub fn may_be_too_wide(&self) -> bool {
        match self {
            Self::Http { status, .. } => !matches!(
                *status,
                StatusCode::TOO_MANY_REQUESTS | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
            ),
            Self::Send(error) => matches!(error, SendError::Timeout(_)),
            _ => false,
        }
    }
}

/// The ledgers that a node holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Window {
    #[serde(rename = "oldestLedger")]
    pub oldest: u32,
    #[serde(rename = "latestLedger")]
    pub latest: u32,
}

/// Which events a `getEvents` call looks through. A node stops after 10,000 ledgers at most.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    After(Cursor),
    FromLedger(u32),
    Ledgers { first: u32, count: u32 },
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventsPage {
    /// Left unparsed, so that one odd entry cannot spoil the page.
    pub(crate) events: Option<Vec<Box<RawValue>>>,
    pub cursor: Cursor,
    latest_ledger: u32,
    latest_ledger_close_time: Option<String>,
    oldest_ledger: Option<u32>,
    oldest_ledger_close_time: Option<String>,
}

fn ledger(sequence: u32, close_time: Option<&str>) -> Ledger {
    let seconds = close_time.and_then(|seconds| seconds.parse().ok());
    // A node reports zero for a time that it does not know.
    let known_seconds = seconds.filter(|seconds| *seconds > 0);
    Ledger { sequence, closed_at: known_seconds.map(Timestamp::from_seconds) }
}

impl EventsPage {
    pub fn entries(&self) -> &[Box<RawValue>] {
        self.events.as_deref().unwrap_or_default()
    }

    pub fn latest(&self) -> Ledger {
        ledger(self.latest_ledger, self.latest_ledger_close_time.as_deref())
    }

    pub fn oldest(&self) -> Option<Ledger> {
        Some(ledger(self.oldest_ledger?, self.oldest_ledger_close_time.as_deref()))
    }

    /// Only nodes from version 23 on give their oldest ledger, and only those report payments.
    pub fn is_from_node_with_payments(&self) -> bool {
        self.oldest_ledger.is_some()
    }
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<JsonRpcError>,
}

#[derive(Deserialize)]
struct JsonRpcError {
    code: i64,
    message: String,
}

/// How requests reach a node. The simulation replaces it, so that it can run without sockets.
#[async_trait]
pub trait RpcTransport: Send + Sync {
    async fn post(&self, post: Post) -> Result<Answer, SendError>;
}

#[async_trait]
impl RpcTransport for Outbound {
    async fn post(&self, post: Post) -> Result<Answer, SendError> {
        Outbound::post(self, post).await
    }
}

#[derive(Clone)]
pub struct Rpc {
    transport: Arc<dyn RpcTransport>,
    url: Url,
    by_admin: bool,
    /// What the provider wants with each request. The values are secrets.
    headers: HeaderMap,
    /// Shared by all clones, because they share the provider's limit.
    quiet_periods: Arc<QuietPeriods>,
    is_for_look_ups: bool,
}

impl Rpc {
    pub fn new(transport: Arc<dyn RpcTransport>, url: Url, by_admin: bool) -> Self {
        Self {
            transport,
            url,
            by_admin,
            headers: HeaderMap::new(),
            quiet_periods: Arc::default(),
            is_for_look_ups: false,
        }
    }

    /// Returns a clone that repeats a throttled call once, in a quiet period.
    pub fn for_look_ups(&self) -> Self {
        Self { is_for_look_ups: true, ..self.clone() }
    }

    /// Waits while a throttled look-up needs the provider's limit. Call this before polling.
    pub async fn wait_for_quiet_period_to_end(&self) {
        self.quiet_periods.wait_for_end().await;
    }

    /// Sends these headers with each request. The API has refused any that HTTP does not allow.
    pub fn with_headers(mut self, headers: &SecretHeaders) -> Self {
        for (name, value) in headers {
            if let Ok(name) = HeaderName::try_from(name)
                && let Ok(mut value) = HeaderValue::try_from(value.expose())
            {
                value.set_sensitive(true);
                self.headers.append(name, value);
            }
        }
        self
    }

    pub async fn passphrase(&self) -> Result<String, RpcError> {
        #[derive(Deserialize)]
        struct Network {
            passphrase: String,
        }
        let network: Network = self.call("getNetwork", None).await?;
        Ok(shorten(&network.passphrase, 200).into())
    }

    /// Fails for a node that knows itself to be behind.
    pub async fn health(&self) -> Result<Window, RpcError> {
        self.call("getHealth", None).await
    }

    pub async fn events(
        &self,
        scan: Scan,
        selection: &Selection,
        limit: u32,
    ) -> Result<EventsPage, RpcError> {
        let filters = selection.filters();
        let mut params = json!({ "filters": filters, "pagination": { "limit": limit } });
        match scan {
            Scan::After(cursor) => params["pagination"]["cursor"] = json!(cursor),
            Scan::FromLedger(first) => params["startLedger"] = json!(first),
            Scan::Ledgers { first, count } => {
                params["startLedger"] = json!(first);
                params["endLedger"] = json!(first.saturating_add(count));
            }
        }
        let page: EventsPage = self.call("getEvents", Some(params)).await?;
        if page.entries().len() > MAX_PAGE_EVENTS as usize {
            let problem = "it holds far more events than were asked for";
            return Err(RpcError::Unexpected(problem.into()));
        }
        Ok(page)
    }

    /// The node's latest ledger with its close time.
    ///
    /// This uses `getEvents`, because an answer from `getLatestLedger` can be megabytes long.
    pub async fn tip(&self, window: Window, contract: Option<&str>) -> Result<Ledger, RpcError> {
        Ok(self.page_at_tip(window, contract).await?.latest())
    }

    /// A page with at most one event, from the node's latest ledger.
    pub async fn page_at_tip(
        &self,
        mut window: Window,
        contract: Option<&str>,
    ) -> Result<EventsPage, RpcError> {
        let selection = match contract {
            Some(contract) => Selection::Contracts(vec![contract.into()]),
            None => Selection::Everything,
        };
        // One URL may stand for several nodes, and the next may be a little behind the last.
        for _ in 0..TIP_TRIES {
            match self.events(Scan::FromLedger(window.latest), &selection, 1).await {
                Err(RpcError::OutOfRange(held)) => window = held,
                result => return result,
            }
        }
        Err(RpcError::OutOfRange(window))
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Option<Value>,
    ) -> Result<T, RpcError> {
        let mut request = json!({ "jsonrpc": "2.0", "id": 1, "method": method });
        if let Some(params) = params {
            request["params"] = params;
        }
        // A look-up tries at once even in a quiet period, so that one 429 does not slow all its calls.
        match self.send(&request).await {
            Err(error) if self.is_for_look_ups && error.is_throttled_within(throttling::GAP) => {}
            result => return result,
        }
        self.quiet_periods.run(self.send(&request)).await
    }

    async fn send<T: DeserializeOwned>(&self, request: &Value) -> Result<T, RpcError> {
        let agent = format!("bellhook/{VERSION}").try_into().expect("a version is ASCII");
        let mut headers = self.headers.clone();
        headers.insert(USER_AGENT, agent);
        let post = Post {
            url: self.url.clone(),
            by_admin: self.by_admin,
            user: None,
            headers,
            body: request.to_string().into(),
            timeout: TIMEOUT,
            answer_limit: MAX_ANSWER_BYTES,
        };
        let answer = self.transport.post(post).await?;
        self.parse(&answer)
    }

    fn parse<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T, RpcError> {
        let retry_after = answer.retry_after(SystemTime::now().into());
        let asks_for_a_pause =
            answer.status == StatusCode::TOO_MANY_REQUESTS || retry_after.is_some();
        let reply = serde_json::from_slice::<Reply<T>>(&answer.body);

        // A proxy may give a node's own error any HTTP status, so that error is looked for first.
        if let Ok(Reply { error: Some(error), .. }) = &reply {
            if !asks_for_a_pause {
                return Err(self.classify(error));
            }
            return Err(RpcError::Http { status: answer.status, retry_after });
        }
        if !answer.status.is_success() {
            return Err(RpcError::Http { status: answer.status, retry_after });
        }
        if !answer.is_whole {
            return Err(RpcError::AnswerTooLarge);
        }
        let reply = reply.map_err(|error| RpcError::Unexpected(self.quote(&error.to_string())))?;
        reply.result.ok_or_else(|| RpcError::Unexpected("it has no result".into()))
    }

    /// Nodes use one code for several causes and send no `data`, so the message has to be read.
    fn classify(&self, error: &JsonRpcError) -> RpcError {
        if let Some(window) = window_in(&error.message) {
            RpcError::OutOfRange(window)
        } else if let Some(limit) = page_limit_in(&error.message) {
            RpcError::PageLimit(limit)
        } else if error.code == PROCESSING_LIMIT {
            RpcError::TooMuchWork
        } else {
            RpcError::Refused { code: error.code, message: self.quote(&error.message) }
        }
    }

    /// Makes a node's text safe to show. A provider may repeat a key or password that it was sent.
    fn quote(&self, text: &str) -> String {
        let text = hide_header_values(text, &self.headers);
        let text = hide_credentials(&text, &self.url);
        let text = hide_path(&text, self.url.as_str());
        one_line(&shorten(&text, 300)).into()
    }
}

fn window_in(message: &str) -> Option<Window> {
    let (_, range) = message.split_once("within the ledger range:")?;
    let (oldest, latest) = range.split_once('-')?;
    Some(Window { oldest: oldest.trim().parse().ok()?, latest: latest.trim().parse().ok()? })
}

fn page_limit_in(message: &str) -> Option<u32> {
    let (_, limit) = message.split_once("limit must not exceed")?;
    limit.trim().parse().ok()
}
