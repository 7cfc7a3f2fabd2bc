//! Text messages through Amazon SNS. The message function makes the call.

use std::ops::RangeInclusive;

use bellhook_model::json::Json;
use bellhook_model::key::Scope;
use bellhook_model::subscription::Method;
use bellhook_model::{Event, Invalid};
use serde_json::Value;

use super::common::aws;
use super::common::channel::{AddressRules, Channel};
use super::common::scheduled::{check_nothing_is_dropped, message_text};
use crate::defang;
use crate::destination::Destination;
use crate::markup::Markup;
use crate::summary::Summary;
use crate::template::Template;
use crate::transport::{AttemptResult, Content, Payload};

pub static CHANNEL: Channel = Channel {
    scope: Some(Scope::Sms),
    address_placeholder: "NUMBER",
    check_address,
    show_address: str::to_owned,
    service: None,
    is_signed: false,
    takes_batches: false,
    markup: Some(Markup::PlainText),
    preview,
    check_scheduled,
    http_transport: None,
};

/// The length of an international number, with its country code.
const NUMBER_DIGITS: RangeInclusive<usize> = 7..=15;
const MAX_BYTES: usize = 1_600;

/// Each part of a long SMS is paid for, so the default message fits in one part if it is ASCII.
const MAX_DEFAULT_BYTES: usize = 140;
const MAX_FACT_BYTES: usize = 24;

fn check_address(text: &str, rules: &AddressRules<'_>) -> Result<String, String> {
    if !rules.settings.sms_enabled {
        return Err(rules.not_set_up("BELLHOOK_SMS_ENABLED=true"));
    }
    let number = text.replace([' ', '-', '.', '(', ')'], "");
    let is_valid = number.strip_prefix('+').is_some_and(|digits| {
        NUMBER_DIGITS.contains(&digits.len())
            && !digits.starts_with('0')
            && digits.bytes().all(|byte| byte.is_ascii_digit())
    });
    // The zero in `+44 (0)20 ...` is not dialled from abroad, so keeping it gives a wrong number.
    if !is_valid || text.contains("(0)") {
        return Err("must be a phone number with its country code, such as +14155550123".into());
    }
    Ok(number)
}

pub fn compose(to: &Destination, payload: Payload<'_>) -> Result<String, Invalid> {
    match payload.content {
        Content::Event(logged) => event_text(to.template.as_ref(), &logged.event),
        Content::Scheduled(scheduled) => scheduled_text(scheduled.payload.view()),
    }
}

fn preview(template: Option<&Template>, event: &Event) -> Result<String, Invalid> {
    let text = event_text(template, event)?;
    Ok(Value::String(text).to_string())
}

fn event_text(template: Option<&Template>, event: &Event) -> Result<String, Invalid> {
    if let Some(template) = template {
        return Ok(truncate(template.render(event)?, MAX_BYTES));
    }
    let summary = Summary::as_plain_text(event);
    let mut lines = vec![summary.title];
    lines.extend(summary.description);
    for (label, value) in summary.facts {
        lines.push(format!("{label}: {}", truncate(value, MAX_FACT_BYTES)));
    }
    Ok(truncate(lines.join("\n"), MAX_DEFAULT_BYTES))
}

fn truncate(text: String, max_bytes: usize) -> String {
    // An ellipsis character would force the whole message into a costlier encoding.
    const DOTS: &str = "...";
    if text.len() <= max_bytes {
        return text;
    }
    let mut kept = &text[..text.floor_char_boundary(max_bytes - DOTS.len())];
    // `example.comx` is no link and is not defanged, but cutting off its `x` would make it one.
    if let Some(last_dot) = kept.rfind('.')
        && defang::makes_link(kept, last_dot)
        && !defang::makes_link(&text, last_dot)
    {
        kept = &kept[..last_dot];
    }
    format!("{kept}{DOTS}")
}

fn check_scheduled(payload: Json<'_>) -> Result<(), Invalid> {
    scheduled_text(payload)?;
    check_nothing_is_dropped(payload, Method::Sms, &[])
}

fn scheduled_text(payload: Json<'_>) -> Result<String, Invalid> {
    match message_text(payload)? {
        Some(text) if text.len() <= MAX_BYTES => Ok(text),
        _ => Err(Invalid::new("", format!("SMS needs a `message` of 1 to {MAX_BYTES} bytes"))),
    }
}

/// SNS answers before it tries the phone, so its errors are never the recipient's fault.
pub fn read_error(code: Option<&str>, message: &str) -> AttemptResult {
    aws::read_account_error(code, message)
}
