//! Probes: single requests to a failing receiver, to learn that it is back.
//!
//! A probe is a real delivery that the subscription is owed. The choice varies, in case the
//! receiver is healthy and only refuses certain events.

use bellhook_core::deliveries::{Origin, PendingDelivery};
use bellhook_model::Timestamp;
use bellhook_model::backlog::probes;
use bellhook_model::replay::SequenceRange;
use bellhook_model::subscription::Status;
use bellhook_ports::Result;

use super::claim_again::{group_by_batch, is_revivable};
use super::{Planner, Room, Step, View};
use crate::backlog::work::Purpose;
use crate::breaker;

/// Each event that is claimed ahead of the cursor is listed in the backlog's row.
const MAX_CLAIMED_AHEAD: usize = 100;

/// How far from the end of the log the newest matching event is looked for.
const NEWEST_EVENTS: u64 = 200;

/// How many waiting rows, or failed deliveries, the probes take turns with.
const CANDIDATES: usize = 20;

impl Planner<'_> {
    /// Sends one delivery, if it is time for a probe.
    pub(super) async fn probe(&mut self, view: &View) -> Result<Option<Step>> {
        let may_repeat = self.start_repeat_if_due(view);
        let is_new_due = self.new_event_probe_at(view).is_some_and(|time| time <= view.now);
        self.lease.progress.must_probe = false;
        if !may_repeat && !is_new_due {
            return Ok(None);
        }
        let progress = &mut self.lease.progress;
        progress.probed_at = view.now;
        progress.probes += 1;
        let is_odd_turn = !progress.probes.is_multiple_of(2);

        let mut step = None;
        if is_new_due || !is_odd_turn {
            step = self.probe_with_newest_event(view).await?;
            if step.is_none() {
                step = self.probe_with_newest_waiting(view).await?;
            }
        }
        if step.is_none() {
            step = self.probe_with_ready_row(view).await?;
        }
        if step.is_none() && may_repeat && is_odd_turn {
            step = self.probe_with_retry(view).await?;
        }
        if step.is_none() && may_repeat {
            step = self.probe_with_failure(view).await?;
        }
        if step.is_none() && may_repeat {
            step = self.probe_with_retry(view).await?;
        }
        if step.is_none() {
            step = self.claim_from_log(view, Room::ONE).await?;
        }
        Ok(step.map(|step| step.with_purpose(Purpose::Probe)))
    }

    /// Resets the breaker in place of a probe, if a request that was under way at the trip has
    /// succeeded. That may have left nothing to probe with. Returns true if it did.
    pub(super) async fn reset_breaker_if_recovered(&mut self, view: &View) -> Result<bool> {
        let subscription = view.subscription();
        let has_succeeded_last =
            self.health.last_delivered_at.is_some() && !self.health.has_failures();
        let has_recovered = subscription.status == Status::Tripped && has_succeeded_last;
        if !has_recovered || self.has_rows_in_hand() || !self.start_repeat_if_due(view) {
            return Ok(false);
        }
        self.lease.progress.must_probe = false;
        breaker::reset(&self.repos.editor, subscription).await?;
        Ok(true)
    }

    /// Returns whether it is time to send a delivery again beyond its schedule, and notes it if so.
    pub(super) fn start_repeat_if_due(&mut self, view: &View) -> bool {
        let is_due = self.repeat_at(view).is_some_and(|time| time <= view.now);
        if is_due {
            self.lease.progress.repeated_at = view.now;
        }
        is_due
    }

    /// `owes_events` is false if no delivery is waiting, so only failed ones could be sent.
    pub(super) fn next_probe_at(&self, view: &View, owes_events: bool) -> Option<Timestamp> {
        let has_candidates = owes_events || self.lease.progress.revivable.is_some();
        let repeat_at = self.repeat_at(view).filter(|_| has_candidates);
        repeat_at.into_iter().chain(self.new_event_probe_at(view)).min()
    }

    /// Scheduled retries count as probes, so extra attempts only fill the schedule's long gaps.
    fn repeat_at(&self, view: &View) -> Option<Timestamp> {
        let subscription = view.subscription();
        let outage = self.health.outage;
        let failing_since = match &subscription.stop {
            _ if !subscription.auto_resume => return None,
            None => outage?.since,
            Some(stop) if subscription.status == Status::Tripped && !stop.is_receiver_gone => {
                outage.map_or(stop.at, |outage| outage.since)
            }
            Some(_) => return None,
        };
        let progress = &self.lease.progress;
        if progress.must_probe && subscription.status == Status::Tripped {
            return Some(view.now);
        }
        let last_attempt_at = outage.map_or(failing_since, |outage| outage.last_attempt_at);
        let last = last_attempt_at.max(progress.repeated_at);
        Some(last + probes::interval(last.since(failing_since)))
    }

    /// While the receiver is down and the breaker is closed, a new event is still tried now and then.
    fn new_event_probe_at(&self, view: &View) -> Option<Timestamp> {
        let subscription = view.subscription();
        let outage = self.health.outage?;
        if !subscription.is_active() || subscription.ordered || !self.health.is_down() {
            return None;
        }
        let progress = &self.lease.progress;
        if progress.must_probe {
            return Some(view.now);
        }
        let last = progress.probed_at.max(outage.since);
        Some(last + probes::interval_for_new_event(last.since(outage.since)))
    }

    /// The newest event gets past a long run of events that the receiver refuses.
    async fn probe_with_newest_event(&mut self, view: &View) -> Result<Option<Step>> {
        let subscription = view.subscription();
        // Batches are formed from the cursor only, so the next one stands in for the newest event.
        if subscription.is_ordered_or_batched() {
            return self.probe_with_next_event(view).await;
        }
        let progress = &self.lease.progress;
        if progress.claimed_ahead.len() >= MAX_CLAIMED_AHEAD {
            return Ok(None);
        }
        let after = progress.cursor.max(view.last_sequence.saturating_sub(NEWEST_EVENTS));
        let Some(range) = subscription.log_ranges().unread(after, view.last_sequence).last() else {
            return self.probe_with_next_event(view).await;
        };
        let limit = NEWEST_EVENTS as usize;
        let mut entries =
            self.repos.log.page(subscription, &progress.kept, range, limit).await?.entries;
        entries.retain(|entry| !progress.claimed_ahead.contains(&entry.logged.sequence));
        // Without this fallback, a refused failure could be the only delivery that is ever probed.
        let Some(newest) = entries.pop() else { return self.probe_with_next_event(view).await };

        let progress = &mut self.lease.progress;
        progress.claimed_ahead.push(newest.logged.sequence);
        let pending = PendingDelivery::new(newest.logged, Origin::Live, newest.logged_at);
        self.commit_claim(view, vec![pending], Room::ONE, None).await.map(Some)
    }

    async fn probe_with_next_event(&mut self, view: &View) -> Result<Option<Step>> {
        let step = self.claim_from_log(view, Room::ONE).await?;
        // A claim that only moved the cursor past other events must not use up the probe.
        Ok(step.filter(|step| matches!(step, Step::Send(_))))
    }

    async fn probe_with_newest_waiting(&mut self, view: &View) -> Result<Option<Step>> {
        let Some(row) = self.repos.backlogs.last_ready_row(self.id).await? else { return Ok(None) };
        let parts = row.split_last(view.now);
        self.take_part(view, row, parts, Purpose::Probe).await.map(Some)
    }

    async fn probe_with_ready_row(&mut self, view: &View) -> Result<Option<Step>> {
        let Some(row) = self.repos.backlogs.ready_rows(self.id, None, 1).await?.items.pop() else {
            return Ok(None);
        };
        self.take_first_delivery(view, row, Purpose::Probe).await.map(Some)
    }

    async fn probe_with_retry(&mut self, view: &View) -> Result<Option<Step>> {
        let rows = self.repos.backlogs.retry_rows(self.id, None, CANDIDATES).await?.items;
        let Some(row) = self.choose(rows) else { return Ok(None) };
        self.take_first_delivery(view, row, Purpose::Probe).await.map(Some)
    }

    async fn probe_with_failure(&mut self, view: &View) -> Result<Option<Step>> {
        let subscription = view.subscription();
        // A catch-up would send every failure, so after a trip any of them may be the probe.
        let is_tripped = !subscription.is_active();
        let range = if is_tripped {
            view.since_left_out()
        } else {
            self.lease.progress.revivable.map(|it| it.sequences).unwrap_or_default()
        };
        let room = Room { deliveries: CANDIDATES, per_row: 1 };
        let mut unsent = self.next_unsent(view, &mut range.clone(), room).await?;
        unsent.retain(|delivery| is_tripped || is_revivable(view, delivery));

        let Some(chosen) = self.choose(group_by_batch(view, &unsent).collect()) else {
            // Nothing at the start of the range can be revived, so the next probe looks further on.
            if !is_tripped {
                self.skip_unrevivable(view, range).await?;
            }
            return Ok(None);
        };
        let deliveries = self.load_unsent(view, chosen.to_vec(), Origin::Revived).await?;
        self.commit_claim(view, deliveries, Room::ONE, None).await.map(Some)
    }

    async fn skip_unrevivable(&mut self, view: &View, mut range: SequenceRange) -> Result<()> {
        let room = Room { deliveries: CANDIDATES, per_row: 1 };
        self.next_unsent(view, &mut range, room).await?;
        let revivable = &mut self.lease.progress.revivable;
        match revivable {
            Some(rest) if !range.is_empty() => rest.sequences = range,
            _ => *revivable = None,
        }
        Ok(())
    }

    fn choose<T>(&self, mut candidates: Vec<T>) -> Option<T> {
        let turn = self.lease.progress.probes as usize / 2;
        let position = turn.checked_rem(candidates.len())?;
        Some(candidates.swap_remove(position))
    }
}
