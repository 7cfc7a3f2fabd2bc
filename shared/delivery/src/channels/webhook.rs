//! Signed webhooks: builds and signs the request, and says what each answer means. The result
//! goes back through the attempt loop, and is stored by `outcomes/record.rs`.
//!
//! A subscription with a `sync_peer_id` posts to a *sync peer*, another instance of the user's
//! application. The peer is told which entity changed, and is not sent the event.

use std::fmt::{Display, Write};

use async_trait::async_trait;
use bellhook_model::address::without_password;
use bellhook_model::json::Canonical;
use bellhook_model::{Event, Invalid, Timestamp};
use bellhook_outbound::{Answer, Outbound, has_credentials};
use bytes::BytesMut;
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::json;
use url::Url;

use super::common::channel::{AddressRules, Channel};
use super::common::http::Request;
use super::common::json;
use crate::destination::{Destination, PeerRoute};
use crate::markup::Markup;
use crate::transport::{AttemptResult, Content, Payload, Transport, Verdict};

pub static CHANNEL: Channel = Channel {
    scope: None,
    address_placeholder: "URL",
    check_address,
    show_address: without_password,
    service: None,
    is_signed: true,
    takes_batches: true,
    markup: Some(Markup::Json),
    preview: json::preview,
    check_scheduled: |_| Ok(()),
    http_transport: Some(|context| Box::new(Webhook(context.outbound))),
};

const MAX_HEADER_NAME_BYTES: usize = 100;
const MAX_HEADER_VALUE_BYTES: usize = 4_096;

const RESERVED_HEADER_PREFIXES: &[&str] =
    &["content-", "webhook-", "x-neotoma-", "bellhook-", "proxy-"];
const RESERVED_HEADERS: &[&str] = &[
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "te",
    "trailer",
    "upgrade",
    "expect",
    "user-agent",
];

// The address, and the user's own headers

fn check_address(text: &str, rules: &AddressRules<'_>) -> Result<String, String> {
    Ok(rules.parse_url(text)?.into())
}

/// Refuses a user's header that would replace one of ours, or change how the request travels.
pub fn check_header(name: &str, value: &str) -> Result<(), Invalid> {
    let Ok(parsed) = HeaderName::try_from(name) else {
        return Err(Invalid::new(name, "is not a valid header name"));
    };
    if name.len() > MAX_HEADER_NAME_BYTES || value.len() > MAX_HEADER_VALUE_BYTES {
        let problem = format!(
            "may have a name of {MAX_HEADER_NAME_BYTES} bytes and a value of {MAX_HEADER_VALUE_BYTES}"
        );
        return Err(Invalid::new(name, problem));
    }
    let lowercase = parsed.as_str();
    if RESERVED_HEADERS.contains(&lowercase)
        || RESERVED_HEADER_PREFIXES.iter().any(|prefix| lowercase.starts_with(prefix))
    {
        return Err(Invalid::new(name, "is set by Bellhook"));
    }
    if HeaderValue::try_from(value).is_err() {
        return Err(Invalid::new(name, "must not contain line breaks or control characters"));
    }
    Ok(())
}

/// A URL's user name and password travel in `Authorization`, so the user cannot set that too.
pub fn has_two_authorizations<'a>(
    url: &Url,
    mut header_names: impl Iterator<Item = &'a String>,
) -> bool {
    has_credentials(url) && header_names.any(|name| name.eq_ignore_ascii_case("authorization"))
}

// The message

/// Room for our own headers is reserved at once, so that the map does not grow as they are added.
const OWN_HEADER_COUNT: usize = 13;
const OWN_HEADER_BYTES: usize = 320;

const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");
const WEBHOOK_TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
const WEBHOOK_SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");
const SEQUENCE: HeaderName = HeaderName::from_static("bellhook-sequence");
const PREVIOUS_SEQUENCE: HeaderName = HeaderName::from_static("bellhook-previous-sequence");

// Receivers that were written for Neotoma, which Bellhook replaces, read these headers.
const NEOTOMA_EVENT: HeaderName = HeaderName::from_static("x-neotoma-event");
const NEOTOMA_DELIVERY: HeaderName = HeaderName::from_static("x-neotoma-delivery");
const NEOTOMA_SIGNATURE: HeaderName = HeaderName::from_static("x-neotoma-signature-256");
const NEOTOMA_SYNC_SIGNATURE: HeaderName = HeaderName::from_static("x-neotoma-sync-signature-256");

/// The type by which a receiver can tell a batch from a single event.
const BATCH_EVENT_TYPE: &str = "bellhook.batch";

/// `payloads` has one entry, unless the destination takes batches.
pub(crate) fn build_request(
    to: &Destination,
    payloads: &[Payload<'_>],
    now: Timestamp,
) -> Result<Request, Invalid> {
    let mut request = match (&to.peer, payloads[0].content) {
        (Some(peer), Content::Event(logged)) => peer_request(to, peer, &logged.event),
        _ => signed_request(to, payloads, now)?,
    };
    request.headers.insert(USER_AGENT, HeaderValue::from_static(USER_AGENT_VALUE));
    Ok(request)
}

fn signed_request(
    to: &Destination,
    payloads: &[Payload<'_>],
    now: Timestamp,
) -> Result<Request, Invalid> {
    let first = payloads[0];
    let mut id = first.id;
    let mut event_type = json::event_type(first);
    let body = match to.subscription_id.filter(|_| to.batch_size.is_some()) {
        Some(subscription_id) => {
            id = subscription_id.batch(payloads.iter().map(|payload| payload.id));
            event_type = BATCH_EVENT_TYPE;
            batch_body(to, payloads)?
        }
        None => json::body(to, first)?,
    };
    let id = id.to_string();

    let mut headers = OwnHeaders::added_to(&to.headers);
    add_signatures(&mut headers, to, &id, body.as_bytes(), now);
    // A batch gives its last event, which the next request names as the previous one.
    if let Content::Event(last) = payloads[payloads.len() - 1].content {
        headers.set(SEQUENCE, last.sequence);
    }
    if let Some(previous) = first.previous_sequence {
        headers.set(PREVIOUS_SEQUENCE, previous);
    }
    headers.set(NEOTOMA_EVENT, utf8_percent_encode(event_type, CONTROLS));
    headers.set(NEOTOMA_DELIVERY, &id);
    headers.set(WEBHOOK_ID, &id);
    headers.set(WEBHOOK_TIMESTAMP, now.seconds());
    Ok(Request { url: to.http_url(), headers: headers.all, body })
}

fn batch_body(to: &Destination, payloads: &[Payload<'_>]) -> Result<String, Invalid> {
    let mut bodies = Vec::with_capacity(payloads.len());
    for &payload in payloads {
        let name_event = |invalid: Invalid| match payload.content {
            Content::Event(logged) => Invalid::new(logged.event.id(), invalid.to_string()),
            Content::Scheduled(_) => invalid,
        };
        bodies.push(json::body(to, payload).map_err(name_event)?);
    }
    Ok(format!(r#"{{"events":[{}]}}"#, bodies.join(",")))
}

/// Signs with the current secret, and with each replaced secret that has not yet expired.
fn add_signatures(
    headers: &mut OwnHeaders,
    to: &Destination,
    id: &str,
    body: &[u8],
    now: Timestamp,
) {
    let Some(signer) = &to.signer else { return };
    let mut standard_signatures = signer.sign_standard(id, now.seconds(), body);
    let still_signing = to.retiring_signers.iter().filter(|retiring| now < retiring.until);
    for (position, retiring) in still_signing.enumerate() {
        standard_signatures.push(' ');
        standard_signatures.push_str(&retiring.signer.sign_standard(id, now.seconds(), body));
        headers.set(previous_signature_header(position), retiring.signer.sign_body(body));
    }
    headers.set(WEBHOOK_SIGNATURE, standard_signatures);
    headers.set(NEOTOMA_SIGNATURE, signer.sign_body(body));
}

/// Names the header for a replaced secret's signature of the body. The oldest secret has the name
/// without a number, so that a second rotation changes nothing for a receiver that reads it.
fn previous_signature_header(position: usize) -> HeaderName {
    const NAME: &str = "x-neotoma-signature-256-previous";
    match position {
        0 => HeaderName::from_static(NAME),
        _ => format!("{NAME}-{}", position + 1).try_into().expect("a valid header name"),
    }
}

/// Tells a sync peer which entity changed. The peer then fetches the entity from the application.
fn peer_request(to: &Destination, peer: &PeerRoute, event: &Event) -> Request {
    let observation_id = event.json().str_at("observation_id").unwrap_or(event.id().into());
    let change = json!({
        "entity_id": event.entity_id().unwrap_or_default(),
        "sender_peer_id": peer.sender_id,
        "sender_peer_url": peer.sender_url,
        "source_observation_id": observation_id,
        "target_user_id": peer.target_user_id,
    });
    let body = Canonical::of(&change).expect("the object holds only strings").text().to_owned();

    let mut url = to.http_url();
    url.set_path(&format!("{}/sync/webhook", url.path().trim_end_matches('/')));
    let mut headers = OwnHeaders::added_to(&to.headers);
    if let Some(signer) = &to.signer {
        headers.set(NEOTOMA_SYNC_SIGNATURE, signer.sign_body(body.as_bytes()));
    }
    Request { url, headers: headers.all, body }
}

/// A request's headers, while ours are added to the user's.
struct OwnHeaders {
    all: HeaderMap,
    /// The values share this buffer, so that neither making nor copying one allocates.
    buffer: BytesMut,
}

impl OwnHeaders {
    fn added_to(users_headers: &HeaderMap) -> Self {
        let mut all = users_headers.clone();
        all.reserve(OWN_HEADER_COUNT);
        Self { all, buffer: BytesMut::with_capacity(OWN_HEADER_BYTES) }
    }

    fn set(&mut self, name: HeaderName, value: impl Display) {
        write!(self.buffer, "{value}").expect("the buffer grows as needed");
        let value = HeaderValue::from_maybe_shared(self.buffer.split().freeze());
        self.all.insert(name, value.expect("our headers are ASCII"));
    }
}

// Sending, and the answers

const USER_AGENT_VALUE: &str =
    concat!("neotoma-webhook/", env!("CARGO_PKG_VERSION"), " bellhook/", env!("CARGO_PKG_VERSION"));

pub struct Webhook(pub Outbound);

#[async_trait]
impl Transport for Webhook {
    async fn send(
        &self,
        to: &Destination,
        payloads: &[Payload<'_>],
        now: Timestamp,
    ) -> AttemptResult {
        let request = match build_request(to, payloads, now) {
            Ok(request) => request,
            Err(invalid) => return invalid.into(),
        };
        let mut attempt = request.send(&self.0, to, |answer| verdict(answer, now).into()).await;
        attempt.response = to.hide_url(&attempt.response);
        attempt
    }
}

fn verdict(answer: &Answer, now: Timestamp) -> Verdict {
    let status = answer.status;
    if status.is_success() {
        return Verdict::Accepted;
    }
    let hint = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    let reason = format!("the receiver answered HTTP {}{hint}", status.as_u16());
    match (status, answer.retry_after(now)) {
        (StatusCode::GONE, _) => Verdict::Gone(reason),
        (StatusCode::TOO_MANY_REQUESTS, Some(wait)) => Verdict::Throttled(wait),
        (_, wait) => Verdict::Retry { reason, at_least: wait.unwrap_or_default() },
    }
}
