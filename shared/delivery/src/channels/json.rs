//! The body that goes to programs: webhooks, SQS and EventBridge.

use bellhook_model::json::Canonical;
use bellhook_model::subscription::PayloadFormat;
use bellhook_model::{Event, Invalid};

use crate::template::Template;
use crate::{Content, Destination, Parcel};

/// Always canonical JSON.
pub fn body(to: &Destination, parcel: Parcel<'_>) -> Result<String, Invalid> {
    let event = match parcel.content {
        Content::Scheduled(scheduled) => return Ok(scheduled.payload.text().into()),
        Content::Event(logged) => &logged.event,
    };
    let body = of_event(to.template.as_ref(), to.payload_format, event)?;
    Ok(match to.subscription_id.filter(|_| to.payload_format == PayloadFormat::Envelope) {
        Some(subscription) => format!(
            r#"{{"delivery_id":"{}","event":{body},"subscription_id":"{subscription}"}}"#,
            parcel.id
        ),
        None => body,
    })
}

pub(super) fn of_event(
    template: Option<&Template>,
    format: PayloadFormat,
    event: &Event,
) -> Result<String, Invalid> {
    if let Some(template) = template {
        let not_json = |error| {
            Invalid::new(
                "template",
                format!(
                    "its result {error}; values bring their own quotes, as in {{\"id\": {{{{ event_id }}}}}}"
                ),
            )
        };
        return Ok(Canonical::parse(&template.render(event)?).map_err(not_json)?.text().into());
    }
    Ok(match format {
        PayloadFormat::Event | PayloadFormat::Envelope => event.text().into(),
        PayloadFormat::Data => event.json().get("data").map_or("null", |data| data.text()).into(),
    })
}

/// What a receiver can route on.
pub fn kind(parcel: Parcel<'_>) -> &str {
    match parcel.content {
        Content::Event(logged) => logged.event.event_type(),
        Content::Scheduled(_) => "bellhook.scheduled",
    }
}
