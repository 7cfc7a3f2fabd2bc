//! The messages on the channels' queues. A job names its subscription, so no secret is ever queued.

use bellhook_model::ids::{ScheduleId, Token};
use bellhook_model::tries::Tries;
use bellhook_model::{
    Logged, QueueName, ReplayId, Subscription, SubscriptionId, Timestamp, UserId,
};
use serde::{Deserialize, Serialize};

use crate::pack::pack;
use crate::queue::Envelope;

/// Few enough that one slow job holds little up, and enough to make a message cheap.
pub const MAX_DELIVERIES_PER_JOB: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryJob {
    /// Events for one subscription.
    Events {
        subscription_id: SubscriptionId,
        /// The version of the user's subscriptions when the job was made. A copy of the
        /// subscription that was cached at an earlier version is too old for this job.
        version: u64,
        /// A time at which that version was still current. Version 0.1 did not give one.
        #[serde(default)]
        version_read_at: Option<Timestamp>,
        deliveries: Vec<PendingDelivery>,
    },
    /// Scheduled notifications for one recipient, each with the generation that may be claimed.
    Scheduled(Vec<(ScheduleId, u64)>),
    /// Sends what a subscription is owed and is not being pushed.
    Backlog { subscription_id: SubscriptionId },
    /// Sends nothing. The worker records that the self-check of the envelope's user has reached it.
    SelfCheck,
}

/// Why a delivery was queued.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The event matched the subscription, and is on its way for the first time.
    Live,
    /// Like `Live`, but version 0.1 listed the delivery as held, and then queued it again.
    Released,
    /// Like `Live`, but the event came during a stop, and this replay reports on the catch-up.
    CatchUp(ReplayId),
    Replay(ReplayId),
    /// A single further attempt at a delivery that is listed as failed or held.
    Revived,
    /// The same, as version 0.1 queued it to probe the receiver after this trip of the breaker.
    Probe(Token),
    /// A single attempt with a sample event. An API request is waiting for the result.
    Test(Token),
}

impl Origin {
    /// The replay that counts the delivery's result.
    pub fn replay(self) -> Option<ReplayId> {
        match self {
            Self::CatchUp(id) | Self::Replay(id) => Some(id),
            _ => None,
        }
    }

    /// Whether an earlier delivery of the same event may be listed as failed or held.
    pub fn may_be_listed(self) -> bool {
        matches!(self, Self::Released | Self::Replay(_) | Self::Revived | Self::Probe(_))
    }

    /// Whether the delivery follows the retry schedule, and counts towards the breaker.
    pub fn has_retries(self) -> bool {
        matches!(self, Self::Live | Self::Released | Self::CatchUp(_) | Self::Replay(_))
    }
}

/// A delivery that has not yet ended.
///
/// The fields that are not serialized are set only by a backlog job, which never queues a delivery.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PendingDelivery {
    pub logged: Logged,
    /// The other events of a batch. They are sent, retried and recorded together with `logged`.
    #[serde(skip)]
    pub rest_of_batch: Vec<Logged>,
    pub origin: Origin,
    pub queued_at: Timestamp,
    #[serde(default, skip_serializing_if = "Tries::is_untried")]
    pub tries: Tries,
    /// When the schedule has the next retry. An attempt before then is extra, and uses up nothing.
    #[serde(skip)]
    pub retry_at: Option<Timestamp>,
    /// For an ordered subscription, the event that comes before this one.
    #[serde(skip)]
    pub previous_sequence: Option<u64>,
}

impl PendingDelivery {
    pub fn new(logged: Logged, origin: Origin, queued_at: Timestamp) -> Self {
        Self {
            logged,
            rest_of_batch: Vec::new(),
            origin,
            queued_at,
            tries: Tries::default(),
            retry_at: None,
            previous_sequence: None,
        }
    }

    pub fn events(&self) -> impl Iterator<Item = &Logged> {
        std::iter::once(&self.logged).chain(&self.rest_of_batch)
    }

    pub fn bytes(&self) -> usize {
        self.events().map(|logged| logged.event.text().len()).sum()
    }

    pub fn is_test(&self) -> bool {
        matches!(self.origin, Origin::Test(_))
    }
}

/// Where a subscription's jobs go.
#[derive(Debug, Clone)]
pub struct DeliveryRoute {
    queue: QueueName,
    user: UserId,
    subscription_id: SubscriptionId,
    version: u64,
}

impl DeliveryRoute {
    /// Returns `None` for a stream. `version` is that of the user's head, read before the subscription.
    pub fn to(subscription: &Subscription, version: u64) -> Option<Self> {
        Some(Self {
            queue: QueueName::of(subscription.method)?,
            user: subscription.user_id.clone(),
            subscription_id: subscription.id,
            version,
        })
    }

    pub fn user(&self) -> &UserId {
        &self.user
    }

    pub fn subscription_id(&self) -> SubscriptionId {
        self.subscription_id
    }

    /// Packs deliveries into messages that are due at once. The route's version has just been read.
    pub fn jobs(
        &self,
        deliveries: Vec<PendingDelivery>,
        now: Timestamp,
    ) -> Vec<Envelope<DeliveryJob>> {
        let Self { subscription_id, version, .. } = *self;
        // Tests have a group of their own, so that they never wait behind events.
        let is_test = deliveries.iter().all(PendingDelivery::is_test);
        let group = if is_test { "test" } else { "first" };
        let version_read_at = Some(now);
        let job = |deliveries| {
            let job = DeliveryJob::Events { subscription_id, version, version_read_at, deliveries };
            self.envelope(group, now, job)
        };
        pack(deliveries, MAX_DELIVERIES_PER_JOB, PendingDelivery::bytes).map(job).collect()
    }

    pub(crate) fn backlog_job(&self, due: Timestamp) -> Envelope<DeliveryJob> {
        let job = DeliveryJob::Backlog { subscription_id: self.subscription_id };
        self.envelope("backlog", due, job)
    }

    fn envelope(&self, group: &str, due: Timestamp, job: DeliveryJob) -> Envelope<DeliveryJob> {
        let group = format!("{}/{group}", self.subscription_id);
        Envelope::new(self.queue, group, self.user.clone(), due, job)
    }
}
