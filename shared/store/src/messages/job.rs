//! Events on their way to one subscriber.

use bellhook_model::ids::Token;
use bellhook_model::subscription::Method;
use bellhook_model::{Logged, ReplayId, Subscription, SubscriptionId, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::Envelope;
use crate::ports::QueueName;
use crate::record::pack;

/// Few enough that one slow job holds little up, and enough to make a message cheap.
const MAX_EVENTS_PER_JOB: usize = 64;

/// Names its subscription and holds none of it, so no secret is ever queued.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub subscription_id: SubscriptionId,
    /// The subscription must be read at this version of its user's subscriptions, or a later one.
    pub version: u64,
    pub deliveries: Vec<Pending>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Live,
    Replay(ReplayId),
    /// One try, to learn whether the receiver is back since this trip of the breaker.
    Probe(Token),
}

/// A reserved send time under a rate limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub at: Timestamp,
    /// The limit that it was issued under, per minute.
    pub rate: u32,
}

/// A delivery that has not yet ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pending {
    pub logged: Logged,
    pub origin: Origin,
    pub queued_at: Timestamp,
    /// Attempts that failed.
    pub failures: u32,
    /// Attempts that the receiver answered by asking us to wait.
    pub waits: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<Ticket>,
    /// A message that it shared was refused, so it now gets one of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
}

impl Pending {
    pub fn new(logged: Logged, origin: Origin, queued_at: Timestamp) -> Self {
        Self { logged, origin, queued_at, failures: 0, waits: 0, ticket: None, alone: false }
    }

    /// Retries and replays travel in a group of their own, and so cannot crowd these out.
    pub fn is_first_attempt(&self) -> bool {
        self.origin == Origin::Live && self.failures == 0
    }
}

/// Where a subscription's jobs go.
#[derive(Debug, Clone)]
pub struct Route {
    queue: QueueName,
    user: UserId,
    subscription_id: SubscriptionId,
    version: u64,
}

impl Route {
    /// `None` for a stream, which reads the log itself.
    pub fn to(subscription: &Subscription, version: u64) -> Option<Self> {
        let queue = match subscription.method {
            Method::Webhook => QueueName::Webhook,
            Method::Discord => QueueName::Discord,
            Method::Sse => return None,
        };
        let (user, subscription_id) = (subscription.user_id.clone(), subscription.id);
        Some(Self { queue, user, subscription_id, version })
    }

    pub fn jobs(&self, deliveries: Vec<Pending>, due: Timestamp) -> Vec<Envelope<Job>> {
        let Self { queue, subscription_id, version, .. } = *self;
        let (first, again): (Vec<_>, _) =
            deliveries.into_iter().partition(Pending::is_first_attempt);
        let mut jobs = Vec::new();
        for (lane, deliveries) in [("first", first), ("again", again)] {
            for deliveries in pack(deliveries, MAX_EVENTS_PER_JOB, |p| p.logged.event.text().len())
            {
                let group = format!("{subscription_id}/{lane}");
                let job = Job { subscription_id, version, deliveries };
                jobs.push(Envelope::new(queue, group, self.user.clone(), due, job));
            }
        }
        jobs
    }
}
