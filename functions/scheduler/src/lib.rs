//! The scheduler job: puts the notifications that are nearly due on their channels' queues, with a
//! delay. It then sweeps the overdue ones, to recover those whose job was lost or whose sender has
//! died, and to update the indexes that senders have left behind.
//!
//! A timer runs [`Scheduler::run`]. Runs may overlap or repeat, because a notification that is
//! queued twice can still be claimed only once. A run whose budget ends saves its place.

mod overdue;

use std::ops::Range;

use bellhook_core::queue::Queues;
use bellhook_core::schedules::{
    Decision, IndexEntry, ScheduleEditor, ScheduleRepo, SchedulerProgress, Sweep, TimerIndex,
    enqueue_notifications, horizon,
};
use bellhook_core::statistics::{Counts, StatisticsRepo};
use bellhook_core::users::UserRepo;
use bellhook_core::{Core, Environment, Result};
use bellhook_model::Timestamp;
use bellhook_model::scheduled::{Scheduled, Stage};
use bellhook_ports::Budget;
use futures_util::{StreamExt, stream};

use crate::overdue::{Check, OVERDUE_AFTER, first_requeue_after};

/// A page is decoded without yielding, so a larger one would hold up deliveries on its thread.
const UPCOMING_PAGE_SIZE: usize = 500;

/// On AWS each of these notifications is read whole, so a page has to fit in a small function.
const OVERDUE_PAGE_SIZE: usize = 100;

const CONCURRENT_RECOVERIES: usize = 32;

#[derive(Clone)]
pub struct Scheduler {
    schedules: ScheduleRepo,
    schedule_editor: ScheduleEditor,
    statistics: StatisticsRepo,
    users: UserRepo,
    queues: Queues,
    env: Environment,
}

impl Scheduler {
    pub fn new(core: &Core) -> Self {
        Self {
            schedules: core.schedules.clone(),
            schedule_editor: core.schedule_editor.clone(),
            statistics: core.statistics.clone(),
            users: core.users.clone(),
            queues: core.queues.clone(),
            env: core.env.clone(),
        }
    }

    #[tracing::instrument(name = "scheduler", skip_all)]
    pub async fn run(&self, budget: &Budget) -> Result<()> {
        if !self.env.settings().scheduler_enabled {
            return Ok(());
        }
        let mut progress = self.schedules.scheduler_progress().await?;
        let result = self.continue_from(&mut progress, budget).await;
        if result.is_ok() {
            progress.last_good_run_at = self.env.now();
        }
        self.schedules.set_scheduler_progress(&progress).await?;
        result
    }

    async fn continue_from(&self, progress: &mut SchedulerProgress, budget: &Budget) -> Result<()> {
        let hosting = self.env.hosting();
        let now = self.env.now();
        let last_run_at = progress.queued_until - horizon(hosting);

        // Upcoming notifications go first, so that a long backlog cannot make them late as well.
        self.queue_upcoming(progress, now, budget).await?;

        // A long sweep must not hold up the notifications that have become overdue since it began.
        if progress.unfinished_sweep.is_some() {
            let times = last_run_at - first_requeue_after(hosting)..now - OVERDUE_AFTER;
            let check = Check { at: now, previous_at: last_run_at, hosting };
            budget.within(self.check_overdue_page(times, None, check)).await.transpose()?;
        }
        self.sweep_overdue(progress, now, budget).await
    }

    /// Queues the notifications that have come within the horizon since the last run.
    async fn queue_upcoming(
        &self,
        progress: &mut SchedulerProgress,
        now: Timestamp,
        budget: &Budget,
    ) -> Result<()> {
        let hosting = self.env.hosting();
        let end = now + horizon(hosting);
        let start = match progress.upcoming_cursor {
            Some(_) => Timestamp::EPOCH,
            // What fell due during a long gap between runs is left to the sweep.
            None => progress.queued_until.clamp(now - first_requeue_after(hosting), end),
        };
        while !budget.is_spent() {
            let cursor = progress.upcoming_cursor.as_deref();
            let mut page = self
                .schedules
                .by_timer(TimerIndex::Due, start..end, cursor, UPCOMING_PAGE_SIZE)
                .await?;
            page.items.retain(|entry| entry.stage == Stage::Pending);
            enqueue_notifications(&self.queues, &self.env, page.items).await?;

            progress.upcoming_cursor = page.next;
            if progress.upcoming_cursor.is_none() {
                progress.queued_until = end;
                break;
            }
        }
        Ok(())
    }

    async fn sweep_overdue(
        &self,
        progress: &mut SchedulerProgress,
        now: Timestamp,
        budget: &Budget,
    ) -> Result<()> {
        let sweep =
            progress.unfinished_sweep.get_or_insert(Sweep { started_at: now, cursor: None });
        let hosting = self.env.hosting();
        let check = Check { at: sweep.started_at, previous_at: progress.swept_at, hosting };
        loop {
            let times = Timestamp::EPOCH..check.at - OVERDUE_AFTER;
            let page = self.check_overdue_page(times, sweep.cursor.as_deref(), check);
            let Some(next_cursor) = budget.within(page).await else { return Ok(()) };
            sweep.cursor = next_cursor?;
            if sweep.cursor.is_none() {
                break;
            }
        }
        progress.swept_at = check.at;
        progress.unfinished_sweep = None;
        Ok(())
    }

    /// Queues again, recovers or reindexes the notifications of one page, as each needs. Returns the
    /// cursor of the next page, if there is one.
    async fn check_overdue_page(
        &self,
        times: Range<Timestamp>,
        cursor: Option<&str>,
        check: Check,
    ) -> Result<Option<String>> {
        let page =
            self.schedules.by_timer(TimerIndex::Due, times, cursor, OVERDUE_PAGE_SIZE).await?;
        let entries = match self.schedule_editor.refresh_due_entries(&page.items).await {
            Ok(refreshed) => refreshed,
            // One unreadable row must not stop every sweep, and an old entry does no harm.
            Err(error) => {
                tracing::warn!(%error, "overdue notifications could not be read");
                page.items
            }
        };
        let (mut pending, mut locked): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.stage == Stage::Pending);

        pending.retain(|entry| check.should_queue(entry.at));
        enqueue_notifications(&self.queues, &self.env, pending).await?;
        let now = self.env.now();
        locked.retain(|entry| entry.at <= now);
        self.recover_expired_locks(locked, now).await;
        Ok(page.next)
    }

    /// A failure is only logged. The next run finds the lock again, and this run should go on.
    async fn recover_expired_locks(&self, entries: Vec<IndexEntry>, now: Timestamp) {
        let recover = |entry| async move {
            if let Err(error) = self.recover_expired_lock(entry, now).await {
                tracing::error!(%error, "an expired lock could not be recovered");
            }
        };
        stream::iter(entries).for_each_concurrent(CONCURRENT_RECOVERIES, recover).await;
    }

    /// Records a failed attempt in place of the sender that held the lock.
    async fn recover_expired_lock(&self, entry: IndexEntry, now: Timestamp) -> Result<()> {
        let recover = |scheduled: &mut Scheduled| {
            // The sender may have finished since the index entry was read.
            if scheduled.stage != Stage::Processing || scheduled.due_at > now {
                return Decision::Leave(false);
            }
            tracing::warn!(
                user_id = %scheduled.user_id,
                notification_id = %scheduled.id,
                "recovering an expired lock"
            );
            scheduled.recover(now);
            Decision::Save(true)
        };
        let user = &entry.user_id;
        let changed = self.schedule_editor.change(user, entry.id, recover).await?;
        let Some(recovered) = changed.filter(|changed| changed.result) else { return Ok(()) };
        if recovered.scheduled.stage == Stage::Failed {
            self.statistics.add(user, Counts { failed: 1, ..Counts::default() }).await;
            self.users.ensure_listed_as_owed(user).await?;
        } else {
            self.statistics.add(user, Counts { retried: 1, ..Counts::default() }).await;
        }
        Ok(())
    }
}
