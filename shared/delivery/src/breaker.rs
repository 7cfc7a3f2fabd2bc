//! A subscription's circuit breaker.
//!
//! It trips when too many deliveries in a row fail, or when the receiver says that it is gone. The
//! replay function then announces the trip, and the backlog job sends probes. The first probe that
//! is delivered resumes the subscription. So does a success that was under way at the trip.

use bellhook_core::subscriptions::{
    ChangeError, ChangedSubscription, SubscriptionEditor, SubscriptionRepo,
};
use bellhook_model::ids::Token;
use bellhook_model::subscription::health::{BatchHealth, FailedAttempt};
use bellhook_model::subscription::history::Actor;
use bellhook_model::subscription::transition::Transition;
use bellhook_model::text::counted;
use bellhook_model::{Subscription, Timestamp};
use bellhook_ports::Result;

use crate::next::Blame;

/// What one batch of deliveries means for the breaker.
#[derive(Default)]
pub struct Breaker {
    health: BatchHealth,
    last_failure: String,
    is_receiver_gone: bool,
}

impl Breaker {
    pub fn add_success(&mut self, at: Timestamp) {
        self.health.last_delivered_at = self.health.last_delivered_at.max(Some(at));
    }

    pub fn add_failed_attempt(&mut self, attempt: FailedAttempt) {
        self.health.failed_attempts.push(attempt);
    }

    /// Adds a delivery that has used up its retries.
    pub fn add_failure(&mut self, at: Timestamp, blame: Blame, reason: &str) {
        if blame == Blame::MessageOrOperator {
            self.health.refused_at.push(at);
            return;
        }
        self.health.failed_at.push(at);
        self.is_receiver_gone |= blame == Blame::ReceiverGone;
        reason.clone_into(&mut self.last_failure);
    }

    /// Adds the batch to the stored count of failures, and trips if that reaches the limit. Returns
    /// whether a success has just followed failed attempts.
    pub async fn record(
        &self,
        subscriptions: &SubscriptionRepo,
        editor: &SubscriptionEditor,
        subscription: &Subscription,
    ) -> Result<bool> {
        if self.health == BatchHealth::default() {
            return Ok(false);
        }
        let recorded = subscriptions
            .record_health(&subscription.user_id, subscription.id, &self.health)
            .await?;
        let failures = recorded.consecutive_failures;
        let has_failed = !self.health.failed_at.is_empty();
        let reason = if self.is_receiver_gone {
            self.last_failure.clone()
        } else if has_failed && failures >= subscription.max_failures {
            let deliveries = counted(failures.into(), "delivery", "deliveries in a row");
            format!("{deliveries} failed; the last: {}", self.last_failure)
        } else {
            return Ok(recorded.has_recovered);
        };

        let is_receiver_gone = self.is_receiver_gone;
        // Every try of the change has this id, so a job that one try queues serves the next.
        let id = Token::random();
        let trip = |current: &Subscription| {
            // Failures at an address that the user has since replaced say nothing about the new one.
            let is_same_address = current.address == subscription.address;
            is_same_address.then(|| Transition::Trip {
                id,
                reason: reason.clone(),
                is_receiver_gone,
            })
        };
        change_status(editor, subscription, trip).await?;
        Ok(false)
    }

    /// Resumes the subscription, with a catch-up, if the probe of its current trip was delivered.
    pub async fn reset_if_recovered(
        &self,
        editor: &SubscriptionEditor,
        subscription: &Subscription,
    ) -> Result<()> {
        if self.health.last_delivered_at.is_none() {
            return Ok(());
        }
        reset(editor, subscription).await
    }
}

/// Resumes a tripped subscription with a catch-up, unless something else has stopped it since.
pub async fn reset(editor: &SubscriptionEditor, subscription: &Subscription) -> Result<()> {
    let Some(trip) = subscription.stop.as_ref().and_then(|stop| stop.trip) else { return Ok(()) };
    let resume = |current: &Subscription| {
        current.is_stopped_by(trip).then_some(Transition::Resume { catch_up: true })
    };
    let changed = change_status(editor, subscription, resume).await?;
    if changed.is_some_and(|changed| changed.catch_up.is_some()) {
        tracing::info!(subscription_id = %subscription.id, "the breaker reset; catching up");
    }
    Ok(())
}

/// Applies the transition that `decide` chooses for the stored subscription.
async fn change_status(
    editor: &SubscriptionEditor,
    subscription: &Subscription,
    decide: impl Fn(&Subscription) -> Option<Transition>,
) -> Result<Option<ChangedSubscription>> {
    let edit = |current: &mut Subscription| Ok(decide(current));
    let user = &subscription.user_id;
    // This future is large and seldom needed, so it is kept out of every job's own.
    match Box::pin(editor.change(user, subscription.id, &Actor::Breaker, edit)).await {
        Ok(changed) => Ok(Some(changed)),
        Err(ChangeError::NotFound | ChangeError::Deleted) => Ok(None),
        Err(ChangeError::Storage(error)) => Err(error),
        Err(refusal @ (ChangeError::CapReached(_) | ChangeError::Invalid(_))) => {
            tracing::error!(
                %refusal,
                subscription_id = %subscription.id,
                "the circuit breaker could not change the subscription",
            );
            Ok(None)
        }
    }
}
