//! Collects the outcomes of some of one subscription's deliveries. `record.rs` then stores them all.

mod record;
mod report;
mod tallies;

use std::collections::{BTreeMap, BTreeSet};

use bellhook_core::deliveries::{AttemptBatch, DeliveryRoute, Origin, PendingDelivery};
use bellhook_core::events::LogEntry;
use bellhook_model::backlog::Revivable;
use bellhook_model::backlog::probes::MAX_EXTRA_ATTEMPTS;
use bellhook_model::delivery::{NO_CATCH_UP, Outcome, Resending, Step};
use bellhook_model::ids::Token;
use bellhook_model::subscription::health::FailedAttempt;
use bellhook_model::{Subscription, Timestamp};

pub use record::OutcomeRepos;
use report::Report;

use crate::attempt::Finished;
use crate::breaker::Breaker;
use crate::event_delivery::EventDelivery;
use crate::next::{Blame, Next};
use crate::subscription_cache::LoadedSubscription;

/// Retries that are due within the same slot of time share a waiting row. A slot is this long at
/// least, and grows with the wait, as the jitter does.
const MIN_SLOT_MILLIS: u64 = 256;
const SLOTS_PER_WAIT: u64 = 32;

pub struct Outcomes<'a> {
    /// The deliveries are sent to learn whether a failing receiver is back.
    pub is_probe: bool,
    /// The pushed job may have run before, and failed part of the way.
    pub is_repeat: bool,
    subscription: &'a Subscription,
    route: DeliveryRoute,
    attempts: AttemptBatch,
    /// The deliveries that were not attempted, and may be as soon as the receiver has room.
    deferred: Vec<PendingDelivery>,
    /// The earliest time that a rate limit or a pause has set for any of `deferred`.
    deferred_until: Option<Timestamp>,
    retries_by_slot: BTreeMap<u64, Retries>,
    /// The events that have to outlive the log, because their deliveries have not succeeded.
    events_to_keep: Vec<LogEntry>,
    /// The failed deliveries that are worth one more attempt if the receiver comes back.
    revivable: Option<Revivable>,
    /// The sequence numbers of the events that were sent again and did not get through.
    undelivered_resends: BTreeSet<u64>,
    test_results: Vec<(Token, Step)>,
    /// How many deliveries have been attempted, held or skipped.
    reported_count: usize,
    /// The sequence number of the latest of those.
    last_sequence: u64,
    report: Report<'a>,
    breaker: Breaker,
}

#[derive(Default)]
struct Retries {
    due: Timestamp,
    deliveries: Vec<PendingDelivery>,
}

/// The outcome of a delivery that is held, skipped or failed without an attempt.
pub struct NotAttempted {
    outcome: Outcome,
    reason: String,
}

impl NotAttempted {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into() }
    }

    fn into_step(self, at: Timestamp) -> Step {
        let Self { outcome, reason } = self;
        Step { at, outcome, exchange: None, reason: Some(reason), next_attempt_at: None }
    }
}

impl<'a> Outcomes<'a> {
    pub fn new(loaded: &'a LoadedSubscription, route: DeliveryRoute) -> Self {
        let subscription = &loaded.subscription;
        Self {
            is_probe: false,
            is_repeat: false,
            subscription,
            route,
            attempts: AttemptBatch::new(subscription.id),
            deferred: Vec::new(),
            deferred_until: None,
            retries_by_slot: BTreeMap::new(),
            events_to_keep: Vec::new(),
            revivable: None,
            undelivered_resends: BTreeSet::new(),
            test_results: Vec::new(),
            last_sequence: 0,
            reported_count: 0,
            report: Report::new(subscription, loaded.is_turned_off),
            breaker: Breaker::default(),
        }
    }

    pub fn add_deferred(&mut self, pending: PendingDelivery, until: Timestamp) {
        self.deferred_until = Some(self.deferred_until.map_or(until, |other| other.min(until)));
        self.deferred.push(pending);
    }

    pub fn add_not_attempted(
        &mut self,
        pending: PendingDelivery,
        why: NotAttempted,
        at: Timestamp,
    ) {
        let step = why.into_step(at);
        match step.outcome {
            Outcome::Failed => return self.add_failed(pending, step, Blame::MessageOrOperator),
            Outcome::Held => self.list_as_unsent(&pending, &step, false),
            _ => {}
        }
        self.add_step(&pending, step);
    }

    /// A resumption without a catch-up has left the delivery out. It is listed as held at the time of
    /// that resumption, so that it is not owed, and only a replay that a person asks for sends it.
    pub fn add_left_out(&mut self, pending: PendingDelivery, resumed_at: Timestamp, at: Timestamp) {
        let held = NotAttempted::new(Outcome::Held, NO_CATCH_UP).into_step(resumed_at);
        self.list_as_unsent(&pending, &held, false);
        self.add_step(&pending, NotAttempted::new(Outcome::Skipped, NO_CATCH_UP).into_step(at));
    }

    /// A person has chosen that an ordered subscription goes on without this delivery.
    pub fn add_skipped_on_request(&mut self, pending: PendingDelivery, at: Timestamp) {
        self.unlist(&pending);
        self.add_not_attempted(
            pending,
            NotAttempted::new(Outcome::Skipped, "skipped on request"),
            at,
        );
    }

    /// The event of a waiting delivery is no longer stored.
    pub fn add_expired(&mut self, origin: Origin) {
        self.report.add_expired(origin);
    }

    pub fn add_finished(&mut self, finished: Finished<EventDelivery<'_>>) {
        let Finished { delivery, at, exchange, next } = finished;
        let exchange = exchange.map(|exchange| delivery.describe_request(exchange));
        let pending = delivery.pending;
        let step = |outcome, reason| Step { at, outcome, exchange, reason, next_attempt_at: None };
        match next {
            Next::Deferred(_) if pending.is_test() => {
                let reason = "Bellhook has no connection to spare; try again".into();
                self.add_step(&pending, step(Outcome::Failed, Some(reason)));
            }
            Next::Deferred(until) => self.add_deferred(pending, until),
            Next::Delivered => self.add_delivered(&pending, step(Outcome::Delivered, None)),
            Next::Retry { reason, .. } if pending.is_test() => {
                self.add_step(&pending, step(Outcome::Failed, Some(reason)));
            }
            Next::Retry { at: due, reason, has_receiver_failed } => {
                if has_receiver_failed {
                    self.add_failed_attempt(&pending, at);
                }
                let step = step(Outcome::Retrying, Some(reason));
                self.add_retry(pending, Step { next_attempt_at: Some(due), ..step }, due);
            }
            Next::Failed { reason, blame } => {
                self.add_failed(pending, step(Outcome::Failed, Some(reason)), blame);
            }
        }
    }

    fn add_delivered(&mut self, pending: &PendingDelivery, step: Step) {
        if !pending.is_test() {
            self.breaker.add_success(step.at);
        }
        self.unlist(pending);
        self.add_step(pending, step);
    }

    fn add_retry(&mut self, mut pending: PendingDelivery, step: Step, due: Timestamp) {
        if pending.retry_at.is_none() {
            self.keep_events(&pending);
        }
        // A delivery that is waiting again must not also be found by a replay of the failed ones.
        self.unlist(&pending);
        let now = step.at;
        self.add_step(&pending, step);
        pending.retry_at = Some(due);
        self.wait_until(pending, due, now);
    }

    fn add_failed(&mut self, mut pending: PendingDelivery, step: Step, blame: Blame) {
        if pending.is_test() {
            return self.add_step(&pending, step);
        }
        if blame == Blame::Receiver {
            self.add_failed_attempt(&pending, step.at);
        }
        // A delivery that is only being tried once more was counted when it first failed.
        if pending.origin.has_retries() || blame == Blame::ReceiverGone {
            self.breaker.add_failure(step.at, blame, step.reason.as_deref().unwrap_or_default());
        }

        let may_be_revived = blame == Blame::Receiver
            && !self.subscription.ordered
            && pending.tries.extra_attempts < MAX_EXTRA_ATTEMPTS;
        if may_be_revived {
            for logged in pending.events() {
                Revivable::one(logged.sequence, step.at).add_to(&mut self.revivable);
            }
        }
        self.list_as_unsent(&pending, &step, may_be_revived);
        self.add_step(&pending, step);

        // The delivery stays first in line, until a probe gets through or a person acts.
        if self.subscription.ordered {
            pending.origin = Origin::Revived;
            pending.retry_at = None;
            self.wait_until(pending, Timestamp::MAX, Timestamp::EPOCH);
        }
    }

    fn add_failed_attempt(&mut self, pending: &PendingDelivery, at: Timestamp) {
        let is_first = !self.is_probe && pending.retry_at.is_none();
        self.breaker.add_failed_attempt(FailedAttempt { at, is_first });
    }

    fn wait_until(&mut self, pending: PendingDelivery, due: Timestamp, now: Timestamp) {
        let wait_millis = due.since(now).as_millis() as u64;
        let slot_millis = (wait_millis / SLOTS_PER_WAIT).next_power_of_two().max(MIN_SLOT_MILLIS);
        let slot_end = (due.millis() as u64).next_multiple_of(slot_millis);
        let slot = self.retries_by_slot.entry(slot_end).or_default();
        slot.due = slot.due.max(due);
        slot.deliveries.push(pending);
    }

    fn list_as_unsent(&mut self, pending: &PendingDelivery, step: &Step, may_be_revived: bool) {
        let resending = Resending {
            queued_at: Some(pending.queued_at),
            may_be_revived,
            extra_attempts: pending.tries.extra_attempts,
            batch: self.subscription.batch_size.map(|_| pending.logged.sequence),
            was_ordered: self.subscription.ordered,
        };
        for logged in pending.events() {
            self.attempts.list_as_unsent(logged, step.clone(), resending);
        }
        self.keep_events(pending);
    }

    fn unlist(&mut self, pending: &PendingDelivery) {
        if pending.origin.may_be_listed() {
            for logged in pending.events() {
                self.attempts.unlist(logged.sequence);
            }
        }
    }

    fn keep_events(&mut self, pending: &PendingDelivery) {
        for logged in pending.events() {
            let entry = LogEntry { logged: logged.clone(), logged_at: pending.queued_at };
            self.events_to_keep.push(entry);
        }
    }

    /// Adds a step to the history of each event: an attempt, or the reason why none was made.
    fn add_step(&mut self, pending: &PendingDelivery, step: Step) {
        // A test delivery's result goes to the waiting request, and into no record.
        if let Origin::Test(token) = pending.origin {
            self.test_results.push((token, step));
            return;
        }
        self.last_sequence = pending.logged.sequence;
        self.reported_count += 1;
        self.report.add(pending, &step);
        let is_resent = pending.origin.may_be_listed();
        if is_resent && step.outcome != Outcome::Delivered {
            self.undelivered_resends.extend(pending.events().map(|logged| logged.sequence));
        }
        let add = if is_resent { AttemptBatch::add_resent } else { AttemptBatch::add };
        for logged in &pending.rest_of_batch {
            add(&mut self.attempts, logged, step.clone());
        }
        add(&mut self.attempts, &pending.logged, step);
    }
}
