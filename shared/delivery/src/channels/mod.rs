//! A module for each channel. Those that go out through an AWS SDK or SMTP compose their messages
//! here, and are sent by the message function.

pub mod discord;
pub mod email;
mod embed;
pub mod json;
pub mod slack;
pub mod sms;
pub mod webhook;

use async_trait::async_trait;
use bellhook_model::json::{Canonical, Json};
use bellhook_model::subscription::{Method, PayloadFormat};
use bellhook_model::{Event, Invalid, Timestamp};

use crate::template::Template;
use crate::{Attempt, Channel, Destination, Parcel, Verdict};

/// Stands in for a channel whose settings were taken away while it still had subscriptions.
pub(crate) struct TurnedOff;

#[async_trait]
impl Channel for TurnedOff {
    async fn send(&self, to: &Destination, _: &[Parcel<'_>], _: Timestamp) -> Attempt {
        Verdict::retry(format!("{} is no longer set up here", to.method)).into()
    }
}

impl From<Invalid> for Attempt {
    fn from(invalid: Invalid) -> Self {
        Verdict::Refused(invalid.to_string()).into()
    }
}

/// Refuses a scheduled payload that `method` could never send.
pub fn check_payload(method: Method, payload: Json<'_>) -> Result<(), Invalid> {
    let checked = match method {
        Method::Discord => discord::scheduled_message(payload).map(drop),
        Method::Slack => slack::scheduled_message(payload).map(drop),
        Method::Email => email::Letter::scheduled(payload).map(drop),
        Method::Sms => sms::scheduled_text(payload).map(drop),
        Method::Webhook | Method::Sqs | Method::Eventbridge | Method::Sse => return Ok(()),
    };
    checked
        .and_then(|()| refuse_unsent_fields(method, payload))
        .and_then(|()| refuse_two_texts(payload))
        .map_err(|invalid| invalid.within("payload"))
}

/// A payload may carry fields of the user's own, but not one that they would expect to be sent.
fn refuse_unsent_fields(method: Method, payload: Json<'_>) -> Result<(), Invalid> {
    let unsent = match method {
        Method::Discord => {
            "embed components attachments files poll flags tts applied_tags thread_id allowed_mentions"
        }
        Method::Slack => {
            "attachments thread_ts reply_broadcast channel username icon_emoji icon_url"
        }
        Method::Email => "from to cc bcc attachments reply_to replyTo",
        _ => "",
    };
    let changes_nothing = |value: Json<'_>| {
        matches!(value.text(), "null" | "false" | "0" | "[]" | "{}" | r#"{"parse":[]}"#)
    };
    if let Some(name) =
        unsent.split_whitespace().find(|name| !payload.get(name).is_none_or(changes_nothing))
    {
        return Err(Invalid::new(name, format!("cannot be sent by {method}; leave it out")));
    }
    Ok(())
}

fn refuse_two_texts(payload: Json<'_>) -> Result<(), Invalid> {
    let mut all = named_words(payload);
    let Some((first, text)) = all.next() else { return Ok(()) };
    match all.find(|(_, other)| *other != text) {
        Some((other, _)) => {
            Err(Invalid::new(other, format!("is another name for `{first}`; give only one")))
        }
        None => Ok(()),
    }
}

/// What `method` would send for `event`.
pub fn preview(
    method: Method,
    template: Option<&Template>,
    event: &Event,
) -> Result<Canonical, Invalid> {
    let message = match method {
        Method::Discord => discord::preview(template, event)?,
        Method::Slack => slack::event_message(template, event)?,
        Method::Email => serde_json::json!(email::Letter::of_event(template, event)?),
        Method::Sms => sms::event_text(template, event)?.into(),
        Method::Webhook | Method::Sqs | Method::Eventbridge | Method::Sse => {
            return Ok(Canonical::parse(&json::of_event(template, PayloadFormat::Event, event)?)
                .expect("it is canonical already"));
        }
    };
    Canonical::of(&message).map_err(|error| Invalid::new("template", error.to_string()))
}

/// The words of a scheduled payload, under each of the names that people give them.
fn named_words(payload: Json<'_>) -> impl Iterator<Item = (&'static str, Json<'_>)> {
    ["content", "text", "message", "body"]
        .into_iter()
        .filter_map(move |name| Some((name, payload.get(name).filter(|value| !value.is_null())?)))
}

fn words(payload: Json<'_>) -> Result<Option<String>, Invalid> {
    let Some((name, _)) = named_words(payload).next() else { return Ok(None) };
    Ok(text_of(payload, name)?.filter(|text| !text.trim().is_empty()))
}

fn text_of(payload: Json<'_>, name: &str) -> Result<Option<String>, Invalid> {
    let Some(value) = payload.get(name).filter(|value| !value.is_null()) else { return Ok(None) };
    let text = value.as_str().ok_or_else(|| Invalid::new(name, "must be a string"))?;
    Ok(Some(text.into()))
}

fn check_length(field: &str, text: &str, max: usize) -> Result<(), Invalid> {
    match text.trim().chars().count() {
        length if length > max => {
            Err(Invalid::new(field, format!("may be {max} characters long, and is {length}")))
        }
        _ => Ok(()),
    }
}
