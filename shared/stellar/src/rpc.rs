//! The three methods of Stellar RPC that Bellhook calls.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellhook_model::source::{Cursor, Ledger};
use bellhook_model::text::{one_line, redact, shorten};
use bellhook_model::{Timestamp, VERSION};
use bellhook_outbound::{Answer, Outbound, Post, SendError};
use http::header::USER_AGENT;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;

const CONTRACTS_PER_FILTER: usize = 5;

/// How many contracts one request can name: five filters' worth.
pub const MAX_CONTRACTS: usize = 5 * CONTRACTS_PER_FILTER;

/// A node gives up on a call after ten seconds, and says so.
const TIMEOUT: Duration = Duration::from_secs(12);
const MAX_ANSWER_BYTES: usize = 8 * 1024 * 1024;
const MAX_PAGE: usize = 10_000;
const PROCESSING_LIMIT: i64 = -32001;

#[derive(Debug, thiserror::Error)]
pub enum RpcError {
    #[error("the node holds only ledgers {} to {}", .0.oldest, .0.latest)]
    OutOfRange(Window),
    #[error("the node gives at most {0} events a page")]
    PageLimit(u32),
    #[error("the node could not answer in time, or its answer was too large")]
    TooMuchWork,
    #[error("the node answered with error {code}: {message}")]
    Refused { code: i64, message: String },
    #[error("the RPC answered HTTP {status}")]
    Http { status: StatusCode, retry_after: Option<Duration> },
    #[error("the answer is not Stellar RPC's (version 22 or later): {0}")]
    Unexpected(String),
    #[error(transparent)]
    Send(#[from] SendError),
}

/// The ledgers that a node holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Window {
    #[serde(rename = "oldestLedger")]
    pub oldest: u32,
    #[serde(rename = "latestLedger")]
    pub latest: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    After(Cursor),
    Ledger(u32),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventsPage {
    /// Left unparsed, so that one odd entry cannot spoil the page.
    events: Option<Vec<Box<RawValue>>>,
    pub cursor: Cursor,
    latest_ledger: u32,
    latest_ledger_close_time: Option<String>,
    oldest_ledger: Option<u32>,
    oldest_ledger_close_time: Option<String>,
}

fn ledger(sequence: u32, close_time: Option<&str>) -> Ledger {
    let seconds =
        close_time.and_then(|seconds| seconds.parse().ok()).filter(|seconds| *seconds > 0);
    Ledger { sequence, closed_at: seconds.map(Timestamp::from_seconds) }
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
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<Fault>,
}

#[derive(Deserialize)]
struct Fault {
    code: i64,
    message: String,
}

/// How requests reach a node. The simulation's has no sockets, and so no real time.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn post(&self, post: Post) -> Result<Answer, SendError>;
}

#[async_trait]
impl Transport for Outbound {
    async fn post(&self, post: Post) -> Result<Answer, SendError> {
        Outbound::post(self, post).await
    }
}

#[derive(Clone)]
pub struct Rpc {
    transport: Arc<dyn Transport>,
    url: Url,
    by_admin: bool,
}

impl Rpc {
    pub fn new(transport: Arc<dyn Transport>, url: Url, by_admin: bool) -> Self {
        Self { transport, url, by_admin }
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

    /// No topic filter is sent: a pattern has to know the number of topics, and names do not.
    pub async fn events(
        &self,
        start: Start,
        contracts: &[&str],
        limit: u32,
    ) -> Result<EventsPage, RpcError> {
        let filters: Vec<_> = contracts
            .chunks(CONTRACTS_PER_FILTER)
            .map(|ids| json!({ "contractIds": ids }))
            .collect();
        let mut params = json!({ "filters": filters, "pagination": { "limit": limit } });
        match start {
            Start::After(cursor) => params["pagination"]["cursor"] = json!(cursor),
            Start::Ledger(ledger) => params["startLedger"] = json!(ledger),
        }
        let page: EventsPage = self.call("getEvents", Some(params)).await?;
        let is_within_limit = page.entries().len() <= MAX_PAGE;
        is_within_limit.then_some(page).ok_or_else(|| {
            RpcError::Unexpected("it holds far more events than were asked for".into())
        })
    }

    /// The node's latest ledger with its close time, which `getLatestLedger` would cost megabytes
    /// to tell.
    pub async fn tip(&self, window: Window, contract: &str) -> Result<Ledger, RpcError> {
        let mut from = window.latest;
        // Behind one URL, the next node may be a little behind the last.
        for _ in 0..3 {
            match self.events(Start::Ledger(from), &[contract], 1).await {
                Err(RpcError::OutOfRange(window)) => from = window.latest,
                result => return result.map(|page| page.latest()),
            }
        }
        Err(RpcError::OutOfRange(Window { latest: from, ..window }))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Option<Value>,
    ) -> Result<T, RpcError> {
        let mut request = json!({ "jsonrpc": "2.0", "id": 1, "method": method });
        if let Some(params) = params {
            request["params"] = params;
        }
        let agent = format!("bellhook/{VERSION}").try_into().expect("a version is ASCII");
        let post = Post {
            url: self.url.clone(),
            by_admin: self.by_admin,
            headers: HeaderMap::from_iter([(USER_AGENT, agent)]),
            body: request.to_string().into(),
            timeout: TIMEOUT,
            answer_limit: MAX_ANSWER_BYTES,
        };
        let answer = self.transport.post(post).await?;
        match serde_json::from_slice::<Reply<T>>(&answer.body) {
            Ok(Reply { error: Some(fault), .. })
                if answer.status != StatusCode::TOO_MANY_REQUESTS =>
            {
                Err(self.classify(&fault))
            }
            _ if !answer.status.is_success() => Err(RpcError::Http {
                status: answer.status,
                retry_after: answer.seconds("retry-after"),
            }),
            _ if !answer.is_whole => Err(RpcError::TooMuchWork),
            Ok(Reply { result, .. }) => {
                result.ok_or_else(|| RpcError::Unexpected("it has no result".into()))
            }
            Err(error) => Err(RpcError::Unexpected(self.quote(&error.to_string()))),
        }
    }

    /// The codes are shared between causes and there is no `data`, so only the text can tell.
    fn classify(&self, Fault { code, message }: &Fault) -> RpcError {
        let after = |phrase: &str| message.split_once(phrase).map(|(_, rest)| rest.trim());
        let window = || {
            let (oldest, latest) = after("within the ledger range:")?.split_once('-')?;
            Some(Window {
                oldest: oldest.trim().parse().ok()?,
                latest: latest.trim().parse().ok()?,
            })
        };
        if let Some(window) = window() {
            RpcError::OutOfRange(window)
        } else if let Some(Ok(limit)) = after("limit must not exceed").map(str::parse) {
            RpcError::PageLimit(limit)
        } else if *code == PROCESSING_LIMIT {
            RpcError::TooMuchWork
        } else {
            RpcError::Refused { code: *code, message: self.quote(message) }
        }
    }

    /// A provider may repeat the key that is part of its URL.
    fn quote(&self, text: &str) -> String {
        let parts = self.url[url::Position::BeforePath..].split(['/', '?', '&', '=']);
        one_line(&shorten(&redact(text, parts), 300)).into()
    }
}
