//! The events with which Bellhook reports on itself.
//!
//! A notice's id follows from its subject and occasion, so raising it again adds nothing to the
//! log. That is what keeps notices from flooding.

use serde_json::{Value, json};

use crate::ids::derived_event_id;
use crate::source::{Gap, Source};
use crate::subscription::Subscription;
use crate::{Event, Logged, Timestamp, UserId};

/// A subscription raises at most one `bellhook.delivery.failed` in this many seconds.
const FAILURE_NOTICE_SECONDS: i64 = 600;

#[derive(Debug, Clone)]
pub struct Notice {
    event_type: &'static str,
    entity_type: &'static str,
    entity_id: String,
    owner: UserId,
    occasion: String,
    data: Value,
}

impl Notice {
    pub fn subscription_deactivated(subscription: &Subscription, occasion: String) -> Self {
        let data = json!({ "reason": subscription.status_reason });
        Self::of_subscription("bellhook.subscription.deactivated", subscription, occasion, data)
    }

    /// `None` for a failed notice, which could otherwise report on itself for ever.
    pub fn delivery_failed(
        subscription: &Subscription,
        logged: &Logged,
        reason: &str,
        now: Timestamp,
    ) -> Option<Self> {
        let Logged { event, sequence } = logged;
        let occasion = (now.seconds() / FAILURE_NOTICE_SECONDS).to_string();
        let data = json!({ "event_id": event.id(), "sequence": sequence, "reason": reason });
        (!event.is_notice()).then(|| {
            Self::of_subscription("bellhook.delivery.failed", subscription, occasion, data)
        })
    }

    pub fn source_stalled(source: &Source, since: Timestamp, reason: &str) -> Self {
        let data = json!({ "since": since, "reason": reason });
        Self::of_source("bellhook.source.stalled", source, since.to_string(), data)
    }

    pub fn source_gap(source: &Source, gap: &Gap) -> Self {
        let occasion = format!("{:?}/{}/{}", gap.cause, gap.from_ledger, source.resets);
        Self::of_source("bellhook.source.gap", source, occasion, json!(gap))
    }

    fn of_subscription(
        event_type: &'static str,
        subscription: &Subscription,
        occasion: String,
        mut data: Value,
    ) -> Self {
        data["subscription_id"] = json!(subscription.id);
        data["name"] = json!(subscription.name);
        let (entity_id, owner) = (subscription.id.to_string(), subscription.user_id.clone());
        Self { event_type, entity_type: "bellhook_subscription", entity_id, owner, occasion, data }
    }

    fn of_source(
        event_type: &'static str,
        source: &Source,
        occasion: String,
        mut data: Value,
    ) -> Self {
        data["source_id"] = json!(source.id);
        data["contract"] = json!(source.contract);
        let (entity_id, owner) = (source.id.to_string(), source.user_id.clone());
        Self { event_type, entity_type: "bellhook_source", entity_id, owner, occasion, data }
    }

    /// The notice for its owner's log, and for the operator's.
    pub fn events(mut self, now: Timestamp) -> Vec<(UserId, Event)> {
        self.data["owner"] = json!(self.owner);
        let id = [self.event_type, &self.entity_id, &self.occasion].map(str::as_bytes);
        let mut readers = vec![self.owner.clone(), UserId::global()];
        readers.dedup();
        let event_for = |user: &UserId| {
            Event::of(&json!({
                "event_id": derived_event_id(&id),
                "event_type": self.event_type,
                "entity_type": self.entity_type,
                "entity_id": self.entity_id,
                "user_id": user,
                "timestamp": now,
                "data": self.data,
            }))
            .expect("a notice is small and flat")
        };
        readers.into_iter().map(|user| (user.clone(), event_for(&user))).collect()
    }
}
