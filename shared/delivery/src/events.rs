//! Delivering a subscription's events: which are attempted, and which are not.

use std::time::Duration;

use bellhook_model::chance;
use bellhook_model::subscription::Method;
use bellhook_model::time::DAY;
use bellhook_model::tries::Tries;
use bellhook_model::{Event, Subscription, Timestamp};
use bellhook_store::Result;
use bellhook_store::messages::{Origin, Pending, Route};
use bellhook_store::ports::{Budget, QueueName};
use bellhook_store::records::deliveries::Outcome;
use tokio::sync::Semaphore;

use crate::attempt::{Errand, Run};
use crate::outcomes::Outcomes;
use crate::targets::Target;
use crate::{Content, Courier, Parcel};

/// A queue keeps a message for 14 days, and a delivery has to be listed as failed before then.
const MAX_AGE: Duration = DAY.saturating_mul(12);

pub struct Delivery<'a> {
    pub pending: Pending,
    subscription: &'a Subscription,
}

impl Errand for Delivery<'_> {
    fn parcel(&self) -> Parcel<'_> {
        let logged = &self.pending.logged;
        Parcel {
            id: self.subscription.id.delivery(logged.event.id()),
            content: Content::Event(logged),
        }
    }

    fn tries(&mut self) -> &mut Tries {
        &mut self.pending.tries
    }

    fn retry_delay(&self) -> Option<Duration> {
        let delay = self
            .subscription
            .retry_delay(self.pending.tries.failures)
            .filter(|_| !self.pending.is_trial())?;
        Some(delay.mul_f64(chance::between(1.0..1.1)))
    }
}

/// An application that stores its subscriptions as entities tells only its streams of them.
fn is_about_a_subscription(event: &Event) -> bool {
    event.entity_type() == Some("subscription")
        && ["entity.", "observation."].iter().any(|kind| event.event_type().starts_with(kind))
}

/// What becomes of a delivery that is not to be attempted, and why.
fn gate(target: &Target, pending: &Pending, now: Timestamp) -> Option<(Outcome, String)> {
    let Target { subscription, peer, .. } = target;
    let event = &pending.logged.event;
    let may_pass_a_stop = match pending.origin {
        Origin::Test(_) => {
            return target
                .destination
                .as_ref()
                .err()
                .map(|reason| (Outcome::Failed, reason.clone()));
        }
        Origin::Probe(trip) => {
            subscription.stop.as_ref().is_some_and(|stop| stop.trip == Some(trip))
        }
        _ => false,
    };
    Some(if !subscription.is_active() && !may_pass_a_stop {
        (Outcome::Held, "the subscription is not active; resuming it sends this".into())
    } else if target.is_turned_off {
        (
            Outcome::Skipped,
            format!("the user's preferences have {} turned off", subscription.method),
        )
    } else if subscription.method == Method::Webhook && is_about_a_subscription(event) {
        (Outcome::Skipped, "changes to entities of type `subscription` go only to streams".into())
    } else if let Some(reason) = peer.as_ref().and_then(|peer| peer.reason_to_skip(event)) {
        (Outcome::Skipped, reason.into())
    } else if now.since(pending.queued_at) > MAX_AGE {
        (Outcome::Failed, "it was not delivered within 12 days".into())
    } else {
        (Outcome::Failed, target.destination.as_ref().err()?.clone())
    })
}

impl Courier {
    pub(crate) async fn deliver_events(
        &self,
        target: &Target,
        queue: QueueName,
        all: Vec<Pending>,
        lane: &Semaphore,
        budget: &Budget,
    ) -> Result<()> {
        let (store, subscription, now) = (&self.store, &target.subscription, self.store.now());
        // One that has become a stream finds these in the log.
        let Some(route) = Route::to(subscription, target.version) else { return Ok(()) };
        if QueueName::of(subscription.method) != Some(queue) {
            return store.send(&route.jobs(all, now)).await;
        }

        let (mut outcomes, mut errands) =
            (Outcomes::new(subscription, route), Vec::with_capacity(all.len()));
        for pending in all {
            match gate(target, &pending, now) {
                Some((outcome, reason)) => outcomes.not_attempted(pending, outcome, reason, now),
                None => errands.push(Delivery { pending, subscription }),
            }
        }
        if let Ok(to) = &target.destination {
            let obeys_pace = !errands.iter().all(|errand| errand.pending.is_trial());
            let run = Run { store, channel: self.channel(to.method), to, lane, budget, obeys_pace };
            run.attempt(errands).await?.into_iter().for_each(|ended| outcomes.attempted(ended));
        }
        outcomes.record(store).await
    }
}
