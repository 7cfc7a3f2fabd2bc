//! The record of sending one event to one subscription.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Event, Subscription, Timestamp};

/// The reason of a held delivery.
pub const NOT_ACTIVE: &str = "the subscription is not active; resuming it sends this";

pub const NO_CATCH_UP: &str = "the subscription was stopped, and was resumed without a catch-up";

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Delivered,
    Retrying,
    Failed,
    /// Kept for the catch-up, because the subscription was paused or tripped.
    Held,
    /// Left out on purpose, by a preference for instance.
    Skipped,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the delivery has ended with its event still owed to the subscription.
    pub fn is_unsent(self) -> bool {
        matches!(self, Self::Failed | Self::Held)
    }
}

/// One request to a receiver.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Exchange {
    /// The receiver's HTTP or SMTP status. Null if it gave none.
    pub status: Option<u16>,
    pub duration_ms: u64,
    /// The start of the response body.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub response: String,
    /// The revision of the subscription that made the request. With the two fields below, it lets
    /// the request be made again. Version 0.1 stored none of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// What an ordered subscription sent as `Bellhook-Previous-Sequence`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_sequence: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<SentBatch>,
}

/// The events of a request to a subscription that takes batches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SentBatch {
    /// How many events the request carried.
    pub events: usize,
    /// The sequence number of its last event.
    pub last_sequence: u64,
}

/// One step of a delivery: an attempt, or a decision not to make one.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub at: Timestamp,
    /// `held` if the subscription was paused or tripped. `skipped` if the event was left out on
    /// purpose, by a preference for instance.
    pub outcome: Outcome,
    /// Absent if no request was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Exchange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When the retry after this step was due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_attempt_at: Option<Timestamp>,
}

impl Step {
    /// Whether a request was made. A hold or a skip makes none.
    pub fn is_attempt(&self) -> bool {
        self.exchange.is_some()
    }
}

#[derive(Debug, Clone)]
pub struct DeliveryRecord {
    pub sequence: u64,
    pub event_id: String,
    pub event_type: String,
    /// Oldest first, and never empty.
    pub steps: Vec<Step>,
    /// The event was delivered before a replay of it. That success may have expired from `steps`.
    pub was_delivered_earlier: bool,
}

impl DeliveryRecord {
    pub fn last_step(&self) -> &Step {
        self.steps.last().expect("a delivery has at least one step")
    }

    /// Whether the receiver has ever accepted the event.
    pub fn was_delivered(&self) -> bool {
        self.was_delivered_earlier
            || self.steps.iter().any(|step| step.outcome == Outcome::Delivered)
    }

    /// Returns the last step's outcome and reason, unless that step waits for a send that will
    /// never come.
    pub fn latest(&self, subscription: &Subscription) -> DeliveryState {
        let step = self.last_step();
        match step.outcome {
            Outcome::Held | Outcome::Retrying if subscription.is_deleted() => {
                DeliveryState::skipped("the subscription was deleted before this was sent")
            }
            Outcome::Held | Outcome::Retrying if !subscription.can_have_deliveries() => {
                DeliveryState::skipped("the subscription became a stream before this was sent")
            }
            Outcome::Held if subscription.has_left_out_failure(self.sequence, step.at) => {
                DeliveryState::skipped(NO_CATCH_UP)
            }
            outcome => DeliveryState { outcome, reason: step.reason.clone() },
        }
    }

    /// Returns what became of the event. It stays delivered, whatever a later replay does.
    pub fn state(&self, subscription: &Subscription) -> DeliveryState {
        let latest = self.latest(subscription);
        if !self.was_delivered() {
            return latest;
        }
        let replay = match latest.outcome {
            Outcome::Delivered => return latest,
            Outcome::Retrying => "is being retried",
            Outcome::Failed => "failed",
            Outcome::Held => "is held",
            Outcome::Skipped => "was skipped",
        };
        let cause = latest.reason.unwrap_or_default();
        let reason = format!("a later replay {replay}: {cause}");
        DeliveryState { outcome: Outcome::Delivered, reason: Some(reason) }
    }

    /// Whether a list of this outcome shows the delivery. A delivered event whose replay is still
    /// owed is in the lists of both outcomes.
    pub fn is_listed_as(&self, outcome: Outcome, subscription: &Subscription) -> bool {
        match outcome {
            Outcome::Delivered => self.was_delivered(),
            Outcome::Skipped => self.state(subscription).outcome == outcome,
            _ => self.latest(subscription).outcome == outcome,
        }
    }
}

pub struct DeliveryState {
    pub outcome: Outcome,
    pub reason: Option<String>,
}

impl DeliveryState {
    fn skipped(reason: &str) -> Self {
        Self { outcome: Outcome::Skipped, reason: Some(reason.into()) }
    }
}

/// A failed or held delivery. Its event is kept for as long as this is.
#[derive(Debug, Clone)]
pub struct UnsentDelivery {
    pub sequence: u64,
    pub event_id: String,
    pub event_type: String,
    pub step: Step,
    pub resending: Resending,
    /// A row of version 0.1 has its own copy of the event.
    pub event: Option<Event>,
}

impl UnsentDelivery {
    /// When the event was first owed.
    pub fn queued_at(&self) -> Timestamp {
        self.resending.queued_at.unwrap_or(self.step.at)
    }
}

/// What is needed to send an unsent delivery again.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Resending {
    /// When the event was first owed. Rows of version 0.1 do not say.
    pub queued_at: Option<Timestamp>,
    /// The receiver failed in a way that may pass, so its next success sends the delivery again.
    pub may_be_revived: bool,
    /// How often the delivery has been sent again with nobody asking.
    pub extra_attempts: u8,
    /// The first sequence number of the batch that it was in, so that the batch is formed again.
    pub batch: Option<u64>,
    /// The subscription was ordered when the delivery failed, so the delivery kept its place in line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_ordered: bool,
}

impl From<UnsentDelivery> for DeliveryRecord {
    fn from(unsent: UnsentDelivery) -> Self {
        Self {
            sequence: unsent.sequence,
            event_id: unsent.event_id,
            event_type: unsent.event_type,
            steps: vec![unsent.step],
            was_delivered_earlier: false,
        }
    }
}
