//! Passes a change to a subscription, a trip of its breaker, or a replay on to its backlog job.
//!
//! A request cannot both store its change and queue that job atomically. So it queues one of these
//! jobs first, which waits for the change to appear.

use bellhook_core::backlogs::{BacklogWaker, Wake};
use bellhook_core::deliveries::DeliveryRoute;
use bellhook_core::events::EventPublisher;
use bellhook_core::replays::ReplayRepo;
use bellhook_core::subscriptions::SubscriptionRepo;
use bellhook_core::{Core, Environment, Result};
use bellhook_model::backlog::BacklogRequests;
use bellhook_model::ids::Token;
use bellhook_model::notice::Notice;
use bellhook_model::{ReplayId, Subscription, SubscriptionId, UserId};

use crate::progress::Progress;

pub struct BacklogNotifier {
    subscriptions: SubscriptionRepo,
    replays: ReplayRepo,
    publisher: EventPublisher,
    waker: BacklogWaker,
    env: Environment,
}

impl BacklogNotifier {
    pub fn new(core: &Core) -> Self {
        Self {
            subscriptions: core.subscriptions.clone(),
            replays: core.replays.clone(),
            publisher: core.publisher.clone(),
            waker: core.backlog_waker.clone(),
            env: core.env.clone(),
        }
    }

    #[tracing::instrument(name = "change", skip_all, fields(%subscription_id))]
    pub async fn after_change(
        &self,
        user: &UserId,
        subscription_id: SubscriptionId,
        revision: u64,
        requests: &BacklogRequests,
    ) -> Result<Progress> {
        match self.subscriptions.get(user, subscription_id).await? {
            Some(changed) if changed.revision >= revision => self.wake(&changed, requests).await,
            _ => Ok(Progress::RecordMissing),
        }
    }

    /// Also tells the owner of the trip.
    #[tracing::instrument(name = "trip", skip_all, fields(%subscription_id))]
    pub async fn after_trip(
        &self,
        user: &UserId,
        subscription_id: SubscriptionId,
        trip: Token,
    ) -> Result<Progress> {
        let stored = self.subscriptions.get(user, subscription_id).await?;
        let Some(subscription) = stored.filter(|stored| stored.is_stopped_by(trip)) else {
            return Ok(Progress::RecordMissing);
        };
        tracing::warn!(%subscription_id, reason = subscription.status_reason, "the breaker tripped");
        let notice = Notice::subscription_deactivated(&subscription, trip.to_string());
        self.publisher.publish_notice(notice).await?;
        self.wake(&subscription, &BacklogRequests::default()).await
    }

    #[tracing::instrument(name = "replay", skip_all, fields(%subscription_id, %replay_id))]
    pub async fn after_replay_request(
        &self,
        user: &UserId,
        subscription_id: SubscriptionId,
        replay_id: ReplayId,
    ) -> Result<Progress> {
        if self.replays.get(subscription_id, replay_id).await?.is_none() {
            return Ok(Progress::RecordMissing);
        }
        let Some(subscription) = self.subscriptions.get(user, subscription_id).await? else {
            return Ok(Progress::Done);
        };
        // An ordered subscription can send nothing else until its blocking event has been tried.
        let retry_now = subscription.ordered;
        let requests =
            BacklogRequests { replays: vec![replay_id], retry_now, ..BacklogRequests::default() };
        self.wake(&subscription, &requests).await
    }

    /// A success has followed failed attempts, so retries may be brought forward.
    pub async fn after_recovery(
        &self,
        user: &UserId,
        subscription_id: SubscriptionId,
    ) -> Result<Progress> {
        match self.subscriptions.get(user, subscription_id).await? {
            Some(subscription) => self.wake(&subscription, &BacklogRequests::default()).await,
            None => Ok(Progress::Done),
        }
    }

    async fn wake(
        &self,
        subscription: &Subscription,
        requests: &BacklogRequests,
    ) -> Result<Progress> {
        // A backlog job reads the version for itself.
        if let Some(route) = DeliveryRoute::to(subscription, 0) {
            self.waker.wake(&route, Wake::At(self.env.now()), requests).await?;
        }
        Ok(Progress::Done)
    }
}
