//! Puts events on the Amazon EventBridge buses that the operator lists.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::error::ProvideErrorMetadata;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use bellhook_delivery::channels::eventbridge;
use bellhook_delivery::{AttemptResult, Destination, Payload, Transport, Verdict};
use bellhook_model::Timestamp;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::answer;

/// AWS allows far fewer look-ups of a bus than events, so one look-up serves for this long.
const BUS_CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// When a bus was last looked up. The lock makes concurrent deliveries share one look-up.
type CheckedAt = Mutex<Option<Instant>>;

pub struct EventBridge {
    client: Client,
    allowed_buses: HashMap<String, CheckedAt>,
}

impl EventBridge {
    pub fn new(client: Client, allowed_buses: &[String]) -> Self {
        let unchecked = |bus: &String| (bus.clone(), CheckedAt::default());
        Self { client, allowed_buses: allowed_buses.iter().map(unchecked).collect() }
    }

    /// Returns the attempt's failure, unless the bus may exist. The check is needed because
    /// `PutEvents` reports success for a bus that does not exist, and drops the event.
    async fn check_bus(&self, bus: &str, checked_at: &CheckedAt) -> Option<AttemptResult> {
        let mut checked_at = checked_at.lock().await;
        if checked_at.is_some_and(|time| time.elapsed() < BUS_CHECK_INTERVAL) {
            return None;
        }
        // Another account's bus may take our events although we may not look it up.
        if let Err(error) = self.client.describe_event_bus().name(bus).send().await
            && error.code() != Some("AccessDeniedException")
        {
            return Some(answer::failed(error, eventbridge::read_error));
        }
        *checked_at = Some(Instant::now());
        None
    }
}

#[async_trait]
impl Transport for EventBridge {
    async fn send(
        &self,
        to: &Destination,
        payloads: &[Payload<'_>],
        _: Timestamp,
    ) -> AttemptResult {
        let bus = to.address.expose();
        let Some(checked_at) = self.allowed_buses.get(bus) else {
            return answer::no_longer_allowed();
        };
        let entry = match eventbridge::compose(to, payloads[0]) {
            Ok(entry) => entry,
            Err(invalid) => return invalid.into(),
        };
        if let Some(failure) = self.check_bus(bus, checked_at).await {
            return failure;
        }
        let entry = PutEventsRequestEntry::builder()
            .event_bus_name(bus)
            .source(entry.source)
            .detail_type(entry.detail_type)
            .detail(entry.detail)
            .build();
        let output = match self.client.put_events().entries(entry).send().await {
            Ok(output) => output,
            Err(error) => return answer::failed(error, eventbridge::read_error),
        };

        // The call succeeds even when its entry fails.
        let Some(result) = output.entries().first() else {
            return Verdict::retry("EventBridge did not say what became of the event").into();
        };
        match result.error_code() {
            None => answer::accepted(result.event_id()),
            code => eventbridge::read_error(code, result.error_message().unwrap_or_default()),
        }
    }
}
