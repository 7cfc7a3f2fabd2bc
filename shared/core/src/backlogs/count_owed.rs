//! Works out what a subscription is owed, and why it is waiting. The API, the CLI, metrics and the
//! dashboard all show the result.
//!
//! Events that wait in the log are counted only when someone asks, so that a dead receiver costs
//! nothing. The count is cached, and each later call reads only the events that are new.

use std::time::Duration;

use bellhook_model::backlog::{Backlog, Owed, Progress};
use bellhook_model::delivery::UnsentDelivery;
use bellhook_model::{Subscription, Timestamp};
use bellhook_ports::{Budget, Result};

use super::read_log::{LogPage, LogReader};
use super::repo::{BacklogRepo, LogCount, WaitingRow};
use crate::deliveries::DeliveryRepo;
use crate::environment::Environment;
use crate::users::UserRepo;

const PAGE_SIZE: usize = 1_000;

/// How long to look for the oldest event when only that is wanted.
const SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct OwedCounter {
    pub(crate) backlogs: BacklogRepo,
    pub(crate) deliveries: DeliveryRepo,
    pub(crate) log: LogReader,
    pub(crate) users: UserRepo,
    pub(crate) env: Environment,
}

impl OwedCounter {
    /// Counts until `budget` is spent. If that is too soon, the result is a lower bound.
    pub async fn count(
        &self,
        subscription: &Subscription,
        backlog: Option<Backlog>,
        budget: &Budget,
    ) -> Result<Owed> {
        let mut owed = Owed::default();
        let has_backlog = backlog.is_some() || subscription.is_reading_log();
        if !(has_backlog && subscription.can_have_deliveries()) {
            return Ok(owed);
        }
        let backlog = backlog.unwrap_or_default();
        let first = self.backlogs.first_in_order(subscription.id).await?;
        if subscription.ordered {
            owed.blocked_by = first.filter(|row| row.due.is_some()).map(|row| row.first_sequence());
        }
        self.count_waiting(subscription, &mut owed, budget).await?;
        self.count_failed(subscription, &mut owed, budget).await?;
        self.count_in_log(subscription, &backlog.progress, &mut owed, budget).await?;
        owed.explain(subscription, &backlog, self.env.now());
        Ok(owed)
    }

    pub async fn oldest_owed_at(
        &self,
        subscription: &Subscription,
        progress: &Progress,
    ) -> Result<Option<Timestamp>> {
        let mut owed = Owed::default();
        let one_page = Budget::of(Duration::ZERO);
        self.count_waiting(subscription, &mut owed, &one_page).await?;
        self.count_failed(subscription, &mut owed, &one_page).await?;
        self.find_oldest_in_log(subscription, progress, &mut owed, &Budget::of(SEARCH_TIME))
            .await?;
        Ok(owed.oldest_at)
    }

    /// Returns when the oldest event that waits in the log was logged. If the search runs out of
    /// time, that event may be of any age, and so the result is the epoch.
    pub async fn in_log_since(
        &self,
        subscription: &Subscription,
        progress: &Progress,
    ) -> Result<Option<Timestamp>> {
        let mut owed = Owed::default();
        let budget = Budget::of(SEARCH_TIME);
        self.find_oldest_in_log(subscription, progress, &mut owed, &budget).await?;
        Ok(owed.oldest_at.or(budget.is_spent().then_some(Timestamp::EPOCH)))
    }

    async fn count_waiting(
        &self,
        subscription: &Subscription,
        owed: &mut Owed,
        budget: &Budget,
    ) -> Result<()> {
        let mut cursor = None;
        loop {
            let page =
                self.backlogs.all_rows(subscription.id, cursor.as_deref(), PAGE_SIZE).await?;
            page.items.iter().for_each(|row| add_row(owed, row));
            cursor = page.next;
            if cursor.is_none() || owed.stop_if_spent(budget.is_spent()) {
                return Ok(());
            }
        }
    }

    async fn count_failed(
        &self,
        subscription: &Subscription,
        owed: &mut Owed,
        budget: &Budget,
    ) -> Result<()> {
        let is_owed =
            |it: &&UnsentDelivery| !subscription.has_left_out_failure(it.sequence, it.step.at);
        let mut after = 0;
        loop {
            let page = self.deliveries.unsent(subscription.id, after, u64::MAX, PAGE_SIZE).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.sequence;
            for unsent in page.iter().filter(is_owed) {
                owed.failed += 1;
                owed.note_time(unsent.queued_at());
            }
            if page.len() == PAGE_SIZE && owed.stop_if_spent(budget.is_spent()) {
                return Ok(());
            }
        }
    }

    async fn count_in_log(
        &self,
        subscription: &Subscription,
        progress: &Progress,
        owed: &mut Owed,
        budget: &Budget,
    ) -> Result<()> {
        let last_sequence = self.users.head(&subscription.user_id).await?.last_sequence;
        if subscription.log_ranges().unread(progress.cursor, last_sequence).next().is_none() {
            return Ok(());
        }
        let stored = self.backlogs.log_count(subscription.id).await?;
        let cached = stored.and_then(|stored| stored.moved_to(subscription, progress));
        let mut count =
            cached.unwrap_or_else(|| LogCount::start(subscription, progress, &self.env));

        let started_at = count.through;
        while let Some(page) =
            self.page(subscription, progress, count.through, last_sequence).await?
        {
            count.through = page.through;
            count.events += page.entries.len() as u64;
            if count.through < last_sequence && owed.stop_if_spent(budget.is_spent()) {
                break;
            }
        }
        // Reading a few events again is cheaper than a write for each call.
        if count.through - started_at >= PAGE_SIZE as u64 {
            self.backlogs.save_log_count(subscription.id, &count).await?;
        }

        // A resumption without a catch-up drops log ranges, and so their events were not counted.
        let ranges = subscription.log_ranges();
        let was_counted = |sequence: &&u64| {
            ranges.unread(progress.cursor, count.through).any(|range| range.contains(**sequence))
        };
        let claimed_ahead = progress.claimed_ahead.iter().filter(was_counted).count();
        owed.waiting += count.events.saturating_sub(claimed_ahead as u64);
        if count.events > 0 {
            self.find_oldest_in_log(subscription, progress, owed, budget).await?;
        }
        Ok(())
    }

    async fn find_oldest_in_log(
        &self,
        subscription: &Subscription,
        progress: &Progress,
        owed: &mut Owed,
        budget: &Budget,
    ) -> Result<()> {
        let last_sequence = self.users.head(&subscription.user_id).await?.last_sequence;
        let mut after = progress.cursor;
        while let Some(page) = self.page(subscription, progress, after, last_sequence).await? {
            let mut entries = page.entries.iter();
            if let Some(first) =
                entries.find(|it| !progress.claimed_ahead.contains(&it.logged.sequence))
            {
                owed.note_time(first.logged_at);
                break;
            }
            if budget.is_spent() {
                break;
            }
            after = page.through;
        }
        Ok(())
    }

    /// Returns the first page of the subscription's log ranges that lies after `after`.
    async fn page(
        &self,
        subscription: &Subscription,
        progress: &Progress,
        after: u64,
        last_sequence: u64,
    ) -> Result<Option<LogPage>> {
        let Some(range) = subscription.log_ranges().unread(after, last_sequence).next() else {
            return Ok(None);
        };
        self.log.page(subscription, &progress.kept, range, PAGE_SIZE).await.map(Some)
    }
}

fn add_row(owed: &mut Owed, row: &WaitingRow) {
    for delivery in &row.deliveries {
        // A delivery that is being sent again is still among the failed ones, until it is retried.
        if !(delivery.origin.may_be_listed() && delivery.retry_at.is_none()) {
            owed.waiting += delivery.sequences.len() as u64;
        }
        owed.note_time(delivery.queued_at);
    }
    match row.due {
        Some(due) if due < Timestamp::MAX => {
            owed.next_attempt_at = Some(owed.next_attempt_at.map_or(due, |other| other.min(due)));
        }
        Some(_) => {}
        None => owed.has_ready_rows = true,
    }
}
