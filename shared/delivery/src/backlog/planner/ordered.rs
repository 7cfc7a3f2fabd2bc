//! Planning for an ordered subscription: one delivery at a time, and always the earliest.

use bellhook_core::backlogs::{Claim, WaitingRow};
use bellhook_core::deliveries::Origin;
use bellhook_model::Timestamp;
use bellhook_model::replay::SequenceRange;
use bellhook_ports::Result;

use super::claim_again::{MAX_UNSENT_PAGE, group_by_batch, has_extra_attempt_left, is_in_catch_up};
use super::{Planner, Room, Step, View};
use crate::backlog::work::Purpose;

impl Planner<'_> {
    /// The caller has no row in hand.
    pub(super) async fn next_in_order(&mut self, view: &View) -> Result<Option<Step>> {
        let mut first = self.repos.backlogs.first_in_order(self.id).await?;
        if let Some(skipped) = first.take_if(|row| row.is_skipped) {
            return self.send_row(view, skipped, Purpose::Send).await.map(Some);
        }
        if let Some(sequence) = self.lease.requested_skip() {
            return self.skip(view, first, sequence).await.map(Some);
        }

        let is_active = view.subscription().is_active();
        let is_due = first.as_ref().is_none_or(|row| row.due <= Some(view.now));
        let is_probe = !(is_active && is_due);
        let may_send = !is_probe || self.start_repeat_if_due(view);
        self.lease.progress.must_probe = false;
        if !may_send {
            return Ok(None);
        }

        let purpose = if is_probe { Purpose::Probe } else { Purpose::Send };
        let step = match first {
            Some(row) => Some(self.take_first_delivery(view, row, purpose).await?),
            None if is_active => {
                // Failed deliveries are older than what waits in the log, so their scan keeps its turn.
                self.is_logs_turn &= self.scan.is_none();
                self.claim(view, Room::ONE).await?
            }
            None => self.claim_oldest(view).await?,
        };
        Ok(step.map(|step| step.with_purpose(purpose)))
    }

    /// Claims what a catch-up would send first, as the probe of a tripped subscription. That is a
    /// delivery which failed before the subscription became ordered, or else the log's next event.
    async fn claim_oldest(&mut self, view: &View) -> Result<Option<Step>> {
        let SequenceRange { after, through } = view.since_left_out();
        let mut unsent =
            self.repos.deliveries.unsent(self.id, after, through, MAX_UNSENT_PAGE).await?;
        unsent.retain(|it| is_in_catch_up(view, it) && has_extra_attempt_left(it));
        let oldest = group_by_batch(view, &unsent).next().unwrap_or_default().to_vec();
        let deliveries = self.load_unsent(view, oldest, Origin::Revived).await?;
        if deliveries.is_empty() {
            return self.claim_from_log(view, Room::ONE).await;
        }
        self.commit_claim(view, deliveries, Room::ONE, None).await.map(Some)
    }

    /// When the event that blocks the subscription is next retried by its schedule.
    pub(super) async fn blocking_retry_at(&self, view: &View) -> Result<Option<Timestamp>> {
        if !(view.subscription().ordered && view.subscription().is_active()) {
            return Ok(None);
        }
        let first = self.repos.backlogs.first_in_order(self.id).await?;
        let due = first.map(|row| row.due.unwrap_or(view.now));
        Ok(due.filter(|due| *due < Timestamp::MAX))
    }

    /// Skips the event, if it is still first in line. The rest of its batch becomes ready.
    async fn skip(
        &mut self,
        view: &View,
        first: Option<WaitingRow>,
        sequence: u64,
    ) -> Result<Step> {
        self.lease.forget_skip();
        let Some(row) = first.filter(|row| row.deliveries[0].sequences.contains(&sequence)) else {
            self.lease.commit(Claim::default()).await?;
            return Ok(Step::Continue);
        };

        let mut others = row.deliveries.clone();
        let mut skipped = others[0].clone();
        skipped.sequences = vec![sequence];
        if others[0].sequences[0] == sequence {
            others[0].previous_sequence = others[0].previous_sequence.and(Some(sequence));
        }
        others[0].sequences.retain(|other| *other != sequence);
        others.retain(|delivery| !delivery.sequences.is_empty());

        let skipped_row = WaitingRow::skipped(skipped, view.now);
        let mut added = vec![skipped_row.clone()];
        if !others.is_empty() {
            added.push(WaitingRow::new(others, None, view.now));
        }
        self.lease.commit(Claim { added: &added, removed: &[row], replay: None }).await?;
        // The skip is recorded out of turn, because earlier events of its batch may go on failing.
        self.send_row(view, skipped_row, Purpose::Send).await
    }
}
