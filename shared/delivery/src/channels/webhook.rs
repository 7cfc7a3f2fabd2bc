//! Signed webhooks, and their peer-sync form.

use async_trait::async_trait;
use bellhook_model::json::Canonical;
use bellhook_model::{Event, Invalid, Timestamp};
use bellhook_outbound::{Answer, Outbound};
use http::header::USER_AGENT;
use http::{HeaderName, HeaderValue, StatusCode};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::json;

use crate::channel::Request;
use crate::destination::PeerRoute;
use crate::{Attempt, Channel, Content, Destination, Parcel, Verdict};

const AGENT: &str =
    concat!("neotoma-webhook/", env!("CARGO_PKG_VERSION"), " bellhook/", env!("CARGO_PKG_VERSION"));

pub struct Webhook(pub Outbound);

/// Refuses a header of the user's that would replace one of ours, or change how the request travels.
pub fn check_header(name: &str, value: &str) -> Result<(), Invalid> {
    const OURS: &[&str] = &["content-", "webhook-", "x-neotoma-", "bellhook-", "proxy-"];
    const TRANSPORT: &[&str] = &[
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
    let invalid = |problem: &str| Err(Invalid::new(name, problem));
    match HeaderName::try_from(name) {
        Err(_) => invalid("is not a valid header name"),
        Ok(_) if name.len() > 100 || value.len() > 4_096 => {
            invalid("may have a name of 100 bytes and a value of 4096")
        }
        Ok(name)
            if TRANSPORT.contains(&name.as_str())
                || OURS.iter().any(|ours| name.as_str().starts_with(ours)) =>
        {
            invalid("is set by Bellhook")
        }
        Ok(_) if HeaderValue::try_from(value).is_err() => {
            invalid("must not contain line breaks or control characters")
        }
        Ok(_) => Ok(()),
    }
}

impl Request {
    fn set(&mut self, name: &'static str, value: String) {
        let value = HeaderValue::try_from(value).expect("our headers are ASCII");
        self.headers.insert(HeaderName::from_static(name), value);
    }
}

fn signed(to: &Destination, parcel: Parcel<'_>, now: Timestamp) -> Result<Request, Invalid> {
    let mut request = Request {
        url: to.web_address(),
        headers: to.headers.clone(),
        body: super::json::body(to, parcel)?,
    };
    request.headers.reserve(10);
    let (id, body) = (parcel.id.to_string(), request.body.as_bytes());
    if let Some(signer) = &to.signer {
        let retiring =
            to.retiring_signer.as_ref().filter(|(_, until)| now < *until).map(|(signer, _)| signer);
        let standard: Vec<_> = [signer]
            .into_iter()
            .chain(retiring)
            .map(|signer| signer.sign_standard(&id, now.seconds(), body))
            .collect();
        // This header holds one signature, so the old secret's has a header of its own.
        let (by_text, by_old_text) =
            (signer.sign_body(body), retiring.map(|signer| signer.sign_body(body)));
        request.set("webhook-signature", standard.join(" "));
        request.set("x-neotoma-signature-256", by_text);
        by_old_text
            .into_iter()
            .for_each(|signature| request.set("x-neotoma-signature-256-previous", signature));
    }
    if let Content::Event(logged) = parcel.content {
        request.set("bellhook-sequence", logged.sequence.to_string());
    }
    request.set(
        "x-neotoma-event",
        utf8_percent_encode(super::json::kind(parcel), CONTROLS).to_string(),
    );
    request.set("x-neotoma-delivery", id.clone());
    request.set("webhook-id", id);
    request.set("webhook-timestamp", now.seconds().to_string());
    Ok(request)
}

/// A pointer to the entity, which the peer then fetches from the application.
fn to_peer(to: &Destination, peer: &PeerRoute, event: &Event) -> Request {
    let pointer = json!({
        "entity_id": event.entity_id().unwrap_or_default(),
        "sender_peer_id": peer.sender_id,
        "sender_peer_url": peer.sender_url,
        "source_observation_id": event.json().str_at("observation_id").unwrap_or(event.id().into()),
        "target_user_id": peer.target_user_id,
    });
    let mut url = to.web_address();
    url.set_path(&format!("{}/sync/webhook", url.path().trim_end_matches('/')));
    let body = Canonical::of(&pointer).expect("a pointer is flat").text().to_owned();
    let signature = to.signer.as_ref().map(|signer| signer.sign_body(body.as_bytes()));
    let mut request = Request { url, headers: to.headers.clone(), body };
    signature
        .into_iter()
        .for_each(|signature| request.set("x-neotoma-sync-signature-256", signature));
    request
}

fn judge(answer: &Answer, now: Timestamp) -> Verdict {
    let status = answer.status;
    if status.is_success() {
        return Verdict::Accepted;
    }
    let hint = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    let reason = format!("the receiver answered HTTP {}{hint}", status.as_u16());
    match (status, answer.retry_after(now)) {
        (StatusCode::GONE, _) => Verdict::Gone(reason),
        (StatusCode::TOO_MANY_REQUESTS, Some(wait)) => Verdict::Wait(wait),
        (_, wait) => Verdict::Retry { reason, at_least: wait.unwrap_or_default() },
    }
}

#[async_trait]
impl Channel for Webhook {
    async fn send(&self, to: &Destination, parcels: &[Parcel<'_>], now: Timestamp) -> Attempt {
        let request = match (&to.peer, parcels[0].content) {
            (Some(peer), Content::Event(logged)) => Ok(to_peer(to, peer, &logged.event)),
            _ => signed(to, parcels[0], now),
        };
        match request {
            Ok(mut request) => {
                request.headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
                request.send(&self.0, to, |answer| (judge(answer, now), None)).await
            }
            Err(invalid) => invalid.into(),
        }
    }
}
