//! Claims what is to be sent again: a replay's events, and failed deliveries that are *revived*
//! because another delivery has since got through.

use bellhook_core::deliveries::{Origin, PendingDelivery};
use bellhook_core::events::LogEntry;
use bellhook_model::backlog::Revivable;
use bellhook_model::backlog::probes::MAX_EXTRA_ATTEMPTS;
use bellhook_model::delivery::{Outcome, UnsentDelivery};
use bellhook_model::replay::{Replay, SequenceRange};
use bellhook_model::{Logged, Timestamp};
use bellhook_ports::Result;

use super::already_owed::count_if_already_owed;
use super::claim_log::to_deliveries;
use super::{Planner, Room, Scan, Step, View};

/// A batch has at most this many events, so one page can hold any batch whole.
pub(super) const MAX_UNSENT_PAGE: usize = 1_000;

/// The size of an unsent event is unknown until it is read, so few are claimed at once.
const MAX_UNSENT_DELIVERIES: usize = 64;
const MAX_UNSENT_BATCHES: usize = 4;
const MAX_NEW_BATCH: usize = 16;

impl Planner<'_> {
    pub(super) async fn claim_again(&mut self, view: &View, room: Room) -> Result<Option<Step>> {
        for id in self.lease.progress.replays.clone() {
            let Some(replay) = self.repos.replays.get(self.id, id).await? else {
                self.lease.progress.replays.retain(|other| *other != id);
                continue;
            };
            if !(replay.follows_cursor && replay.unsent.is_empty() && !replay.log.is_empty()) {
                return self.claim_for_replay(view, replay, room).await;
            }
        }
        self.claim_for_revival(view, room).await
    }

    async fn claim_for_replay(
        &mut self,
        view: &View,
        mut replay: Replay,
        room: Room,
    ) -> Result<Option<Step>> {
        if !self.count_blocking(view, &mut replay).await? {
            return Ok(None);
        }
        let last_left_out = view.subscription().left_out.last();
        let is_left_out = last_left_out.is_some_and(|last| replay.created_at < last.resumed_at);

        let mut deliveries = Vec::new();
        if is_left_out {
            replay.abandon();
        } else if !replay.unsent.is_empty() {
            if !self.begin_scan(Scan::Replay(replay.id)) {
                return Ok(None);
            }
            deliveries = self.replay_unsent(view, &mut replay, room).await?;
        } else if !replay.log.is_empty() {
            if self.is_under_way(view, replay.log) {
                return Ok(None);
            }
            // Some of these events may be listed as unsent, so a scan has to wait for them.
            self.scan = None;
            let Some(claimed) = self.replay_log(view, &mut replay, room).await? else {
                return Ok(None);
            };
            deliveries = claimed;
        }
        replay.queued += deliveries.iter().flat_map(PendingDelivery::events).count() as u64;
        self.commit_claim(view, deliveries, room, Some(&replay)).await.map(Some)
    }

    /// Returns the replay's next failed and held deliveries, and moves the replay past them.
    async fn replay_unsent(
        &self,
        view: &View,
        replay: &mut Replay,
        room: Room,
    ) -> Result<Vec<PendingDelivery>> {
        let mut unsent = self.next_unsent(view, &mut replay.unsent, room).await?;
        if replay.is_catch_up {
            unsent.retain(|it| is_in_catch_up(view, it));
        }
        if replay.is_automatic {
            unsent.retain(has_extra_attempt_left);
        }
        let mut deliveries = self.load_unsent(view, unsent, Origin::Replay(replay.id)).await?;
        for pending in &mut deliveries {
            let extra_attempts = &mut pending.tries.extra_attempts;
            *extra_attempts = if replay.is_automatic { *extra_attempts + 1 } else { 0 };
            // A delivery that was left out is owed again from now on, in case this replay fails too.
            if view.subscription().has_left_out_failure(pending.logged.sequence, pending.queued_at)
            {
                pending.queued_at = view.now;
            }
        }
        Ok(deliveries)
    }

    /// Returns the replay's next deliveries from the log, and moves the replay past them. Returns
    /// `None` if the replay has to wait.
    async fn replay_log(
        &mut self,
        view: &View,
        replay: &mut Replay,
        room: Room,
    ) -> Result<Option<Vec<PendingDelivery>>> {
        let mut page = self.gather(view, replay.log, room).await?;
        let sequences = page.entries.iter().map(|entry| entry.logged.sequence).collect();
        let records = self.repos.deliveries.get_many(self.id, &sequences).await?;
        if self.wait_for_pushed_jobs(view, &page.entries, &records) {
            return Ok(None);
        }
        if self.expedite_for_replay(view, replay, &records) {
            return Ok(Some(Vec::new()));
        }
        let examined = page.through.saturating_sub(replay.log.after + page.expired.len());
        replay.not_matched += examined.saturating_sub(page.entries.len() as u64);
        replay.log.after = page.through;
        replay.record_expired(page.expired);

        page.entries.retain(|entry| {
            let record = records.get(&entry.logged.sequence);
            !record.is_some_and(|record| count_if_already_owed(view, replay, record))
        });
        let origin = Origin::Replay(replay.id);
        let mut deliveries = to_deliveries(page.entries, origin, view.batch_size());
        for pending in &mut deliveries {
            pending.queued_at = view.now;
        }
        Ok(Some(deliveries))
    }

    async fn claim_for_revival(&mut self, view: &View, room: Room) -> Result<Option<Step>> {
        let subscription = view.subscription();
        let last_success = self.health.last_delivered_at;
        // What failed before a subscription became ordered goes before its new events, so it cannot
        // wait for one of those to succeed.
        let is_due = |failed_at: Timestamp| subscription.ordered || Some(failed_at) <= last_success;
        let progress = &mut self.lease.progress;
        if !subscription.auto_resume {
            progress.revivable = None;
            progress.reviving = SequenceRange::default();
        }
        if progress.reviving.is_empty() {
            let Some(due) = progress.revivable.take_if(|it| is_due(it.failed_at)) else {
                return Ok(None);
            };
            progress.reviving = due.sequences;
            self.scan = None;
        }
        if !self.begin_scan(Scan::Revival) {
            return Ok(None);
        }

        let mut range = self.lease.progress.reviving;
        let mut unsent = self.next_unsent(view, &mut range, room).await?;
        let progress = &mut self.lease.progress;
        progress.reviving = range;
        unsent.retain(|it| is_revivable(view, it));
        // A delivery that failed after the last success has to wait for the next.
        for later in unsent.extract_if(.., |it| !is_due(it.step.at)) {
            Revivable::one(later.sequence, later.step.at).add_to(&mut progress.revivable);
        }

        let mut deliveries = self.load_unsent(view, unsent, Origin::Revived).await?;
        for pending in &mut deliveries {
            pending.tries.extra_attempts += 1;
        }
        self.commit_claim(view, deliveries, room, None).await.map(Some)
    }

    /// A claimed delivery stays listed as unsent until it has been attempted. So a scan begins only
    /// when none that another scan claimed is in hand, or it would claim that one too.
    fn begin_scan(&mut self, scan: Scan) -> bool {
        if self.scan != Some(scan) && self.in_hand.values().any(|row| row.has_listed) {
            return false;
        }
        self.scan = Some(scan);
        true
    }

    /// Returns the unsent deliveries at the start of `range`, and moves `range` past them.
    pub(super) async fn next_unsent(
        &self,
        view: &View,
        range: &mut SequenceRange,
        room: Room,
    ) -> Result<Vec<UnsentDelivery>> {
        let most = if view.batch_size() > 1 { MAX_UNSENT_BATCHES } else { MAX_UNSENT_DELIVERIES };
        let wanted = room.for_claim(view).min(most);
        let limit = (wanted * view.batch_size()).min(MAX_UNSENT_PAGE);
        // A batch that starts in the range is sent whole, though it may end after the range.
        let end = if view.batch_size() > 1 { view.last_sequence } else { range.through };
        let end = end.max(range.through);
        let mut page = self.repos.deliveries.unsent(self.id, range.after, end, limit).await?;
        page.truncate(count_through_batch(&page, range.through));
        let is_cut_short = page.len() == limit;

        let mut groups: Vec<_> = group_by_batch(view, &page).collect();
        // The page may end in the middle of a batch, which the next page then has whole.
        if is_cut_short && groups.len() > 1 && view.batch_size() > 1 {
            groups.pop();
        }
        groups.truncate(wanted);
        let unsent = groups.concat();
        range.after = unsent.last().map_or(range.through, |last| last.sequence.min(range.through));
        Ok(unsent)
    }

    /// Reads the events of unsent deliveries. Those that were one batch become that batch again.
    pub(super) async fn load_unsent(
        &self,
        view: &View,
        unsent: Vec<UnsentDelivery>,
        origin: Origin,
    ) -> Result<Vec<PendingDelivery>> {
        // A row of version 0.1 holds the only copy of its event, and the row is about to go.
        let own_copies: Vec<_> = unsent.iter().filter_map(own_copy).collect();
        self.repos.events.keep(&self.user, &own_copies).await?;
        let sequences = unsent.iter().map(|delivery| delivery.sequence).collect();
        let mut events = self.repos.events.find_by_sequence(&self.user, sequences).await?;

        let mut deliveries = Vec::new();
        for group in group_by_batch(view, &unsent) {
            let entries = group.iter().filter_map(|delivery| {
                let event = events.remove(&delivery.sequence)?;
                let logged = Logged { sequence: delivery.sequence, event };
                Some(LogEntry { logged, logged_at: delivery.queued_at() })
            });
            for mut pending in to_deliveries(entries.collect(), origin, view.batch_size()) {
                pending.tries.extra_attempts = group[0].resending.extra_attempts;
                deliveries.push(pending);
            }
        }
        Ok(deliveries)
    }
}

/// A catch-up does not send what an earlier resumption chose to leave out, or what an ordered
/// subscription sends from its own place in line.
pub(super) fn is_in_catch_up(view: &View, unsent: &UnsentDelivery) -> bool {
    let subscription = view.subscription();
    let has_place_in_line = subscription.ordered && unsent.resending.was_ordered;
    !has_place_in_line && !subscription.has_left_out_failure(unsent.sequence, unsent.step.at)
}

/// Without this limit, refused events would trip the breaker and be sent again without end. A held
/// delivery was only interrupted, so it goes on however often it has been tried.
pub(super) fn has_extra_attempt_left(unsent: &UnsentDelivery) -> bool {
    unsent.step.outcome == Outcome::Held || unsent.resending.extra_attempts < MAX_EXTRA_ATTEMPTS
}

pub(super) fn is_revivable(view: &View, unsent: &UnsentDelivery) -> bool {
    unsent.resending.may_be_revived
        && !view.subscription().has_left_out_failure(unsent.sequence, unsent.step.at)
}

/// Splits unsent deliveries into those that go in one request.
pub(super) fn group_by_batch<'a>(
    view: &View,
    unsent: &'a [UnsentDelivery],
) -> impl Iterator<Item = &'a [UnsentDelivery]> + use<'a> {
    let batch_size = view.batch_size();
    let same_batch = unsent.chunk_by(|a, b| a.resending.batch == b.resending.batch);
    same_batch.flat_map(move |batch| {
        // Events that were never a batch have an unknown size together, so few are put into one.
        let was_batch = batch[0].resending.batch.is_some();
        batch.chunks(if was_batch { batch_size } else { batch_size.min(MAX_NEW_BATCH) })
    })
}

/// Counts the deliveries up to sequence number `through`, and the rest of the last one's batch.
fn count_through_batch(unsent: &[UnsentDelivery], through: u64) -> usize {
    let (within, after) = unsent.split_at(unsent.partition_point(|it| it.sequence <= through));
    let Some(batch) = within.last().and_then(|last| last.resending.batch) else {
        return within.len();
    };
    within.len() + after.iter().take_while(|it| it.resending.batch == Some(batch)).count()
}

fn own_copy(unsent: &UnsentDelivery) -> Option<LogEntry> {
    let logged = Logged { sequence: unsent.sequence, event: unsent.event.clone()? };
    Some(LogEntry { logged, logged_at: unsent.queued_at() })
}
