//! Keeps a replay from repeating a delivery that the subscription is still owed.
//!
//! The owed delivery goes first, at once if it waits for a retry. The replay then reads its record,
//! and counts the result as its own.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bellhook_core::events::LogEntry;
use bellhook_model::Timestamp;
use bellhook_model::backlog::Expediting;
use bellhook_model::delivery::{DeliveryRecord, Outcome, Step};
use bellhook_model::replay::{Replay, SequenceRange};
use bellhook_ports::Result;

use super::{Planner, View};

/// A pushed job cannot be looked up on its queue, and may have become a dead letter. So a replay
/// waits for it only this long after its event was logged.
const MAX_WAIT_FOR_PUSHED_JOB: Duration = Duration::from_mins(1);

/// A pushed job that succeeds does not wake the backlog job, so a replay looks again this often.
const PUSHED_JOB_INTERVAL: Duration = Duration::from_secs(1);

/// A receiver may have had an event for this long before Bellhook notes its answer.
const ANSWER_MARGIN: Duration = Duration::from_secs(1);

impl Planner<'_> {
    /// Whether some of `range` waits for the cursor or is being sent, and so has no record yet.
    pub(super) fn is_under_way(&self, view: &View, range: SequenceRange) -> bool {
        let ranges = view.subscription().log_ranges();
        let unread = ranges.unread(self.lease.progress.cursor, view.last_sequence);
        let in_hand = self.in_hand.values().map(|row| row.sequences);
        unread.chain(in_hand).any(|other| !other.intersect(range).is_empty())
    }

    /// Returns true if a pushed job has yet to record one of `entries`, and plans another look.
    pub(super) fn wait_for_pushed_jobs(
        &mut self,
        view: &View,
        entries: &[LogEntry],
        records: &BTreeMap<u64, DeliveryRecord>,
    ) -> bool {
        let mut unrecorded = entries.iter().filter(|it| !records.contains_key(&it.logged.sequence));
        let must_wait = unrecorded.any(|entry| was_just_pushed(view, entry));
        if must_wait {
            self.replay_waits_until = Some(view.now + PUSHED_JOB_INTERVAL);
        }
        must_wait
    }

    /// Counts the events that blocked the subscription. Returns false if they are still being sent.
    pub(super) async fn count_blocking(&self, view: &View, replay: &mut Replay) -> Result<bool> {
        let Some(sequences) = &replay.blocking else { return Ok(true) };
        let only = |sequence: u64| SequenceRange { after: sequence - 1, through: sequence };
        if sequences.iter().any(|sequence| self.is_under_way(view, only(*sequence))) {
            return Ok(false);
        }
        let sequences: BTreeSet<_> = sequences.iter().copied().collect();
        for record in self.repos.deliveries.get_many(self.id, &sequences).await?.values() {
            count_if_already_owed(view, replay, record);
        }
        replay.blocking = None;
        Ok(true)
    }

    /// Has the retries in the replay's range brought forward, the first time that `records` show one.
    /// Returns true if it did.
    pub(super) fn expedite_for_replay(
        &mut self,
        view: &View,
        replay: &mut Replay,
        records: &BTreeMap<u64, DeliveryRecord>,
    ) -> bool {
        let is_retrying = |record: &DeliveryRecord| record.last_step().outcome == Outcome::Retrying;
        if replay.has_expedited || !records.values().any(is_retrying) {
            return false;
        }
        replay.has_expedited = true;
        self.lease.progress.expediting = Some(Expediting {
            planned_by: view.now,
            is_requested: true,
            sequences: replay.log,
            after: None,
        });
        true
    }
}

/// Whether fanout has lately queued a job for `entry`, which matches the filter as it is now.
fn was_just_pushed(view: &View, entry: &LogEntry) -> bool {
    let subscription = view.subscription();
    // An edit, or a change to a list, may have made the event match only since.
    let uses_lists = subscription.filter.list_names().next().is_some();
    let matched_when_logged = subscription.updated_at < entry.logged_at && !uses_lists;
    let is_recent = view.now.since(entry.logged_at) < MAX_WAIT_FOR_PUSHED_JOB;
    matched_when_logged && is_recent && subscription.is_pushed(entry.logged.sequence)
}

/// Whether `step`, which began before `time`, had ended its delivery by then.
fn had_ended_by(step: &Step, time: Timestamp) -> bool {
    let duration_ms = step.exchange.as_ref().map_or(0, |exchange| exchange.duration_ms);
    let answered_at = step.at + Duration::from_millis(duration_ms);
    let is_final = matches!(step.outcome, Outcome::Delivered | Outcome::Skipped);
    is_final && answered_at <= time + ANSWER_MARGIN
}

/// Counts the delivery as the replay's own, if it stands in for one. Returns whether it does.
pub(super) fn count_if_already_owed(
    view: &View,
    replay: &mut Replay,
    record: &DeliveryRecord,
) -> bool {
    let step_before = record.steps.iter().rfind(|step| step.at <= replay.created_at);
    let had_ended = step_before.is_some_and(|step| had_ended_by(step, replay.created_at));
    // A resumption may have left the delivery out just before the replay asked for it. That skip is
    // recorded later, and is not the replay's result.
    let was_left_out = view.subscription().left_out.last().is_some_and(|last| {
        record.sequence <= last.through_sequence && last.resumed_at <= replay.created_at
    });
    let last = record.last_step();
    // An old retry that is overdue may be in a dead letter, so the replay does not rely on it.
    let has_live_retry = last.at > replay.created_at || last.next_attempt_at > Some(view.now);
    match last.outcome {
        Outcome::Delivered if !had_ended => replay.already_owed.delivered += 1,
        Outcome::Skipped if !had_ended && !was_left_out => replay.already_owed.skipped += 1,
        Outcome::Retrying if has_live_retry => replay.already_owed.retrying += 1,
        _ => return false,
    }
    replay.queued += 1;
    true
}
