//! The HTTP client for users' URLs.

use std::sync::Arc;
use std::time::Duration;

use bellhook_model::{Settings, UserId};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request};
use http_body_util::Full;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use crate::answer::Answer;
use crate::capacity;
use crate::connection::Connection;
use crate::connector::Connector;
use crate::credentials::take_authorization;
use crate::error::SendError;
use crate::guard::{Guard, Refusal};
use crate::pool::{Pool, PoolKey};
use crate::resolver::{Lookup, Resolver, SystemLookup};

/// A POST request with a JSON body.
pub struct Post {
    /// A user name and password in the URL are sent as basic authentication.
    pub url: Url,
    /// Whether the URL was given with the admin key, which may be allowed to reach this machine.
    pub by_admin: bool,
    /// The user whose share of the DNS look-ups the request counts against.
    pub user: Option<UserId>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The time allowed for connecting, sending, and reading the answer.
    pub timeout: Duration,
    /// The most bytes of the answer's body that are kept.
    pub answer_limit: usize,
}

/// Sends requests to users' URLs. Clones share one pool of connections.
#[derive(Clone)]
pub struct Outbound {
    user_guard: Guard,
    admin_guard: Guard,
    pool: Arc<Pool>,
    connector: Arc<Connector>,
}

impl Outbound {
    pub fn new(settings: &Settings) -> Self {
        Self::with_lookup(settings, Arc::new(SystemLookup))
    }

    pub fn with_lookup(settings: &Settings, lookup: Arc<dyn Lookup>) -> Self {
        let max_sockets = capacity::max_sockets();
        let resolver = Resolver::new(lookup, max_sockets);
        Self {
            user_guard: Guard::new(settings, false),
            admin_guard: Guard::new(settings, true),
            pool: Arc::new(Pool::new(max_sockets)),
            connector: Arc::new(Connector::new(settings, resolver)),
        }
    }

    /// The most requests that may be in flight. It follows from the memory and the limit on open
    /// files that the process had when this value was made.
    pub fn max_sockets(&self) -> usize {
        self.pool.max_sockets()
    }

    pub fn guard(&self, by_admin: bool) -> &Guard {
        if by_admin { &self.admin_guard } else { &self.user_guard }
    }

    /// Makes one attempt. Any status counts as an answer, and redirects are not followed.
    ///
    /// A receiver may have forgotten a connection while it was idle. So a request that fails on a
    /// reused connection, before any of an answer has arrived, is sent again on a new one.
    pub async fn post(&self, post: Post) -> Result<Answer, SendError> {
        let Post { mut url, by_admin, user, headers, body, timeout, answer_limit } = post;
        let guard = self.guard(by_admin);
        guard.check_url(&url)?;
        let mut request = json_request(&mut url, headers, body)?;
        let key = PoolKey::new(&url, by_admin);

        let started = Instant::now();
        let deadline = started + timeout;
        // Waits on our own side end earlier, so that they are not taken for the receiver's timeout.
        let local_deadline = started + timeout / 2;
        let _slot = self.pool.reserve(local_deadline).await?;

        let exchange = async {
            if let Some(mut connection) = self.pool.take(&key) {
                // The copy is the one that waits, because hyper would have to enlarge its headers.
                let copy = request.clone();
                match connection.send(request).await {
                    Ok(response) => return Ok((connection, response)),
                    Err(error) if connection.has_answer_begun() => return Err(error),
                    Err(_stale) => request = copy,
                }
            }
            self.pool.make_room();
            // Connecting needs far more state than sending, so only the requests that connect pay.
            let stream =
                Box::pin(self.connector.connect(&url, user.as_ref(), guard, local_deadline))
                    .await?;
            let mut connection = Connection::new(stream).await?;
            let response = connection.send(request).await?;
            Ok((connection, response))
        };
        let (mut connection, response) =
            timeout_at(deadline, exchange).await.map_err(|_| SendError::Timeout(timeout))??;

        let answer = connection.drive(Answer::read(response, answer_limit, deadline)).await;
        if answer.is_whole {
            self.pool.put(key, connection);
        }
        Ok(answer)
    }
}

/// Builds the request, and moves the credentials of `url` into it.
fn json_request(
    url: &mut Url,
    mut headers: HeaderMap,
    body: Bytes,
) -> Result<Request<Full<Bytes>>, Refusal> {
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let host = HeaderValue::from_str(host).map_err(|_| Refusal::Malformed)?;
    let path = &url[Position::BeforePath..Position::AfterQuery];
    let path = PathAndQuery::try_from(path).map_err(|_| Refusal::Malformed)?;

    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // hyper would add this to a copy of the headers, and double that copy's memory to fit it.
    headers.insert(CONTENT_LENGTH, body.len().into());
    if let Some(authorization) = take_authorization(url) {
        headers.insert(AUTHORIZATION, authorization);
    }
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    headers.entry(HOST).or_insert(host);

    let mut request = Request::new(Full::new(body));
    *request.method_mut() = Method::POST;
    *request.uri_mut() = path.into();
    *request.headers_mut() = headers;
    Ok(request)
}
