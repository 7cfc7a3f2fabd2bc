//! An HTTP client for the API of any instance, local or on AWS.

use std::time::Duration;

use anyhow::Result;
use bellhook_api::types::{
    KeyPage, KeyView, Paged, PeerPage, PeerView, SourcePage, SourceView, SubscriptionPage,
    SubscriptionView, UserPage, UserView,
};
use bellhook_model::text::shorten;
use bellhook_model::{Invalid, Secret, UserId};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use url::{Host, Url};

use crate::exit::{Failure, FailureKind};

/// The largest `limit` that the API's lists accept.
pub const MAX_PAGE_SIZE: usize = 1_000;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);

/// With [`RETRY_DELAY`] between them, this many attempts outlast a restart of the instance.
const MAX_ATTEMPTS: u32 = 30;
const RETRY_DELAY: Duration = Duration::from_secs(1);

const MAX_ERROR_MESSAGE_LENGTH: usize = 1_500;

pub struct Client {
    http: reqwest::Client,
    base_url: Url,
    key: Secret,
    /// The user that the admin key acts as.
    user: Option<UserId>,
}

/// A request that has not been sent yet.
pub struct Request<'a> {
    client: &'a Client,
    builder: RequestBuilder,
    max_attempts: u32,
}

/// Only the message of an error is read, because a gateway in front of the API sends no more.
#[derive(Deserialize)]
struct ErrorMessage {
    message: String,
}

impl Client {
    pub fn new(url: &str, key: Secret, user: Option<UserId>) -> Result<Self> {
        let base_url = parse_base_url(url)?;
        let mut builder = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
        if is_loopback(&base_url) {
            builder = builder.no_proxy();
        }
        if base_url.scheme() == "http" {
            // Loading the system's certificates takes longer than most commands do.
            builder = builder.tls_certs_only([]);
        }
        let key = Secret::new(key.expose().trim());
        Ok(Self { http: builder.build()?, base_url, key, user })
    }

    pub fn base_url(&self) -> &str {
        self.base_url.as_str().trim_end_matches('/')
    }

    pub fn is_acting_as_another(&self) -> bool {
        self.user.is_some()
    }

    pub fn get(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &[&str], body: impl Serialize) -> Request<'_> {
        self.request(Method::POST, path).body(body)
    }

    pub fn post_without_body(&self, path: &[&str]) -> Request<'_> {
        let mut request = self.request(Method::POST, path);
        request.builder = request.builder.header(CONTENT_TYPE, "application/json").body("");
        request
    }

    pub fn put(&self, path: &[&str], body: impl Serialize) -> Request<'_> {
        self.request(Method::PUT, path).body(body)
    }

    pub fn patch(&self, path: &[&str], body: impl Serialize) -> Request<'_> {
        self.request(Method::PATCH, path).body(body)
    }

    /// Returns a request that changes the fields of `body` in the record at `path`, or creates it.
    /// Neither undoes a change that someone else makes meanwhile.
    pub async fn patch_or_create(
        &self,
        path: &[&str],
        body: impl Serialize,
    ) -> Result<Request<'_>, Failure> {
        Ok(match self.get(path).json_if_found::<IgnoredAny>().await? {
            Some(_) => self.patch(path, body),
            None => self.put(path, body).query("only_new", true),
        })
    }

    pub fn delete(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::DELETE, path)
    }

    /// Escapes each segment of `path`, so that an id with a slash in it stays one segment.
    fn request(&self, method: Method, path: &[&str]) -> Request<'_> {
        let mut url = self.base_url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        let builder = self.http.request(method, url).bearer_auth(self.key.expose());
        let request = Request { client: self, builder, max_attempts: 1 };
        request.optional_query("user_id", self.user.as_ref())
    }

    /// Reads a URL that the API gave out, which is absolute or else relative to the base URL. It may
    /// be on another host, so the key is not sent.
    pub async fn read_without_key(&self, url: &str) -> Result<String, Failure> {
        let base_url = if url.starts_with('/') { self.base_url() } else { "" };
        let builder = self.http.get(format!("{base_url}{url}"));
        Request { client: self, builder, max_attempts: 1 }.text().await
    }

    pub async fn all_subscriptions(&self) -> Result<Vec<SubscriptionView>> {
        self.read_all_pages::<SubscriptionPage>("subscriptions", None).await
    }

    pub async fn all_sources(&self) -> Result<Vec<SourceView>> {
        self.read_all_pages::<SourcePage>("sources", None).await
    }

    pub async fn all_keys(&self) -> Result<Vec<KeyView>> {
        self.read_all_pages::<KeyPage>("keys", None).await
    }

    pub async fn all_peers(&self) -> Result<Vec<PeerView>> {
        self.read_all_pages::<PeerPage>("peers", None).await
    }

    pub async fn search_users(&self, text: &str) -> Result<Vec<UserView>> {
        self.read_all_pages::<UserPage>("users", Some(text)).await
    }

    async fn read_all_pages<Page>(
        &self,
        path: &str,
        search: Option<&str>,
    ) -> Result<Vec<Page::Item>>
    where
        Page: Paged + DeserializeOwned,
    {
        let mut items = Vec::new();
        let mut cursor = None;
        loop {
            let request = self
                .get(&[path])
                .optional_query("search", search)
                .query("limit", MAX_PAGE_SIZE)
                .optional_query("cursor", cursor);
            let page: Page = request.json().await?;
            cursor = page.next_cursor().map(String::from);
            items.extend(page.into_items());
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    /// Parses the body of an answer from this instance.
    pub fn parse<T: DeserializeOwned>(&self, body: &str) -> Result<T, Failure> {
        serde_json::from_str(body).map_err(|error| {
            let message = format!("{} does not answer as Bellhook does: {error}", self.base_url());
            Failure::new(FailureKind::Failed, message)
        })
    }

    fn connection_failure(&self, error: reqwest::Error) -> Failure {
        let error = anyhow::Error::from(error.without_url());
        let message = format!("cannot reach {}: {}", self.base_url(), error.root_cause());
        Failure::new(FailureKind::Unavailable, message)
    }
}

fn parse_base_url(text: &str) -> Result<Url, Invalid> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Invalid::new("--url", "must begin with http:// or https://")),
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        _ => false,
    }
}

impl Request<'_> {
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.builder = self.builder.query(&[(name, value.to_string())]);
        self
    }

    pub fn optional_query(self, name: &str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    fn body(mut self, body: impl Serialize) -> Self {
        self.builder = self.builder.json(&body);
        self
    }

    /// Retries while the instance is unreachable or busy. The request must be safe to repeat.
    pub fn with_retries(self) -> Self {
        Self { max_attempts: MAX_ATTEMPTS, ..self }
    }

    /// Sends the request, and ignores the body of a successful answer.
    pub async fn send(self) -> Result<(), Failure> {
        self.text().await?;
        Ok(())
    }

    /// Sends the request, and parses the answer.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let client = self.client;
        let body = self.text().await?;
        client.parse(&body)
    }

    /// Is like [`Self::json`], but returns `None` if the answer is 404.
    pub async fn json_if_found<T: DeserializeOwned>(self) -> Result<Option<T>, Failure> {
        match self.json().await {
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    /// Sends the request, and returns the answer's JSON exactly as the server wrote it.
    pub async fn raw_json(self) -> Result<Box<RawValue>, Failure> {
        self.json().await
    }

    /// Sends the request, and returns the response with its body unread. Called directly, it has no
    /// time limit, which suits a stream.
    pub async fn open(&self) -> Result<Response, Failure> {
        // A builder that holds an invalid header cannot be cloned, and only the key can be invalid.
        let Some(builder) = self.builder.try_clone() else {
            let message = "--key: holds a character that no key has";
            return Err(Failure::new(FailureKind::BadInput, message));
        };
        let response =
            builder.send().await.map_err(|error| self.client.connection_failure(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = match response.json::<ErrorMessage>().await {
            Ok(body) => shorten(&body.message, MAX_ERROR_MESSAGE_LENGTH).into_owned(),
            Err(_) => format!("{} answered {status}", self.client.base_url()),
        };
        Err(Failure::from_status(status, message))
    }

    async fn text(mut self) -> Result<String, Failure> {
        self.builder = self.builder.timeout(REQUEST_TIMEOUT);
        for _ in 1..self.max_attempts {
            match self.attempt().await {
                Err(failure) if failure.kind == FailureKind::Unavailable => {
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                result => return result,
            }
        }
        self.attempt().await
    }

    async fn attempt(&self) -> Result<String, Failure> {
        let response = self.open().await?;
        response.text().await.map_err(|error| self.client.connection_failure(error))
    }
}
