//! The JSON body that goes to programs: by webhook, SQS or EventBridge.

use bellhook_model::json::CanonicalText;
use bellhook_model::subscription::PayloadFormat;
use bellhook_model::{Event, Invalid};

use crate::destination::Destination;
use crate::template::Template;
use crate::transport::{Content, Payload};

/// Returns the body as canonical JSON.
pub fn body(to: &Destination, payload: Payload<'_>) -> Result<String, Invalid> {
    let event = match payload.content {
        Content::Scheduled(scheduled) => return Ok(scheduled.payload.text().into()),
        Content::Event(logged) => &logged.event,
    };
    let body = event_body(to.template.as_ref(), to.payload_format, event)?;
    if to.payload_format == PayloadFormat::Envelope
        && let Some(subscription_id) = to.subscription_id
    {
        let id = payload.id;
        return Ok(format!(
            r#"{{"delivery_id":"{id}","event":{body},"subscription_id":"{subscription_id}"}}"#
        ));
    }
    Ok(body)
}

pub fn preview(template: Option<&Template>, event: &Event) -> Result<String, Invalid> {
    event_body(template, PayloadFormat::Event, event)
}

/// Returns the type by which a receiver can route the payload.
pub fn event_type(payload: Payload<'_>) -> &str {
    match payload.content {
        Content::Event(logged) => logged.event.event_type(),
        Content::Scheduled(_) => "bellhook.scheduled",
    }
}

fn event_body(
    template: Option<&Template>,
    format: PayloadFormat,
    event: &Event,
) -> Result<String, Invalid> {
    if let Some(template) = template {
        return render(template, event);
    }
    let text = match format {
        PayloadFormat::Event | PayloadFormat::Envelope => event.text(),
        PayloadFormat::Data => event.json().get("data").map_or("null", |data| data.text()),
    };
    Ok(text.into())
}

fn render(template: &Template, event: &Event) -> Result<String, Invalid> {
    const HINT: &str =
        r#"values bring their own quotes, as in {"id": {{ event_id }}}, or go inside a string"#;
    let rendered = template.render(event)?;
    match CanonicalText::parse_wrapped(&rendered, 0) {
        Ok(json) => Ok(json.text().into()),
        Err(error) => Err(Invalid::new("template", format!("its result {error}; {HINT}"))),
    }
}
