//! What the timers have to do, for all users together, in order of time.

use std::collections::BTreeMap;
use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::scheduled::{Scheduled, Stage};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::scheduled::{Decision, Entry, time_key};
use crate::messages::{Envelope, Job, MAX_PER_JOB};
use crate::ports::{Budget, QueueName, Range};
use crate::record::put;
use crate::{Page, Result, Store, layout};

/// How far ahead the scheduler queues: two ticks of the minute timer, so that one may be late.
pub const HORIZON: Duration = Duration::from_secs(120);

/// Whoever saves a notification queues it if it is this near. The overlap with the horizon covers
/// a save that lands just behind the scheduler's scan.
const NEAR: Duration = Duration::from_secs(150);

/// Each step down in priority leaves this much later, which orders those that are due together
/// even when they travel in different messages.
const PRIORITY_STEP: Duration = Duration::from_millis(15);

const CHANGES_AT_ONCE: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agenda {
    /// Pending, by when each is due, and processing, by when each lock expires.
    Due,
    Finished,
    Archived,
}

impl Agenda {
    pub(super) fn of(scheduled: &Scheduled) -> Self {
        match (scheduled.archived_at, scheduled.stage.is_final()) {
            (Some(_), _) => Self::Archived,
            (None, true) => Self::Finished,
            (None, false) => Self::Due,
        }
    }

    pub(super) fn partition(self) -> &'static str {
        match self {
            Self::Due => "agenda/due",
            Self::Finished => "agenda/finished",
            Self::Archived => "agenda/archived",
        }
    }
}

impl Store {
    /// The entries from `from` up to, but not at, `until`.
    pub async fn agenda(
        &self,
        agenda: Agenda,
        times: std::ops::Range<Timestamp>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Entry>> {
        let range =
            Range::all(agenda.partition()).from(time_key(times.start)).through(time_key(times.end));
        self.page(range.after(cursor).limit(limit)).await
    }

    /// Applies `change` to each, and says how many it saved or erased.
    pub async fn change_each(
        &self,
        entries: Vec<Entry>,
        change: impl Fn(&mut Scheduled) -> Decision<bool> + Sync,
    ) -> Result<u64> {
        let change = &change;
        let one = |entry: Entry| async move {
            self.change_scheduled(&entry.user_id, entry.id, change).await
        };
        let count = async |count, changed: Option<(_, bool)>| {
            Ok(count + u64::from(changed.is_some_and(|(_, did)| did)))
        };
        stream::iter(entries).map(one).buffer_unordered(CHANGES_AT_ONCE).try_fold(0, count).await
    }

    /// Works through what is older than `cutoff`, batch after batch, until done or out of time.
    async fn clear_agenda(
        &self,
        agenda: Agenda,
        cutoff: Timestamp,
        budget: &Budget,
        change: impl Fn(&mut Scheduled) -> Decision<bool> + Sync,
    ) -> Result<u64> {
        // A retry may have taken it off this agenda since the entry was read.
        let if_still_old = |scheduled: &mut Scheduled| match Agenda::of(scheduled) == agenda
            && Entry::of(scheduled).at < cutoff
        {
            true => change(scheduled),
            false => Decision::Leave(false),
        };
        let (mut count, mut cursor) = (0, None);
        while !budget.is_spent() {
            let limit = self.settings.archive_batch_size as usize;
            let batch =
                self.agenda(agenda, Timestamp::EPOCH..cutoff, cursor.as_deref(), limit).await?;
            count += self.change_each(batch.items, if_still_old).await?;
            cursor = batch.next;
            if cursor.is_none() {
                break;
            }
        }
        Ok(count)
    }

    pub async fn archive_finished(&self, budget: &Budget) -> Result<u64> {
        let now = self.now();
        let archive = |scheduled: &mut Scheduled| {
            scheduled.archived_at = Some(now);
            Decision::Save(true)
        };
        self.clear_agenda(Agenda::Finished, now - self.settings.archive_after, budget, archive)
            .await
    }

    pub async fn purge_archived(&self, budget: &Budget) -> Result<u64> {
        match self.settings.purge_after {
            Duration::ZERO => Ok(0),
            age => {
                self.clear_agenda(Agenda::Archived, self.now() - age, budget, |_| {
                    Decision::Erase(true)
                })
                .await
            }
        }
    }

    /// A failure here only makes the notification late, since the scheduler finds it when overdue.
    pub(super) async fn queue_if_near(&self, scheduled: &Scheduled) {
        let is_near = scheduled.stage == Stage::Pending && scheduled.due_at <= self.now() + NEAR;
        if is_near
            && self.settings.scheduler_enabled
            && let Err(error) = self.queue_scheduled(vec![Entry::of(scheduled)]).await
        {
            tracing::warn!(%error, notification_id = %scheduled.id, "left for the scheduler to queue");
        }
    }

    /// Queueing one twice is harmless: only one job can claim its generation.
    pub async fn queue_scheduled(&self, entries: Vec<Entry>) -> Result<()> {
        let (now, mut together) = (self.now(), BTreeMap::<_, Vec<Entry>>::new());
        for entry in entries {
            let due =
                entry.at.max(now) + PRIORITY_STEP * u32::from(entry.priority.saturating_sub(1));
            together.entry((due, entry.group.clone())).or_default().push(entry);
        }
        let mut jobs = Vec::new();
        for ((due, group), entries) in together {
            for some in entries.chunks(MAX_PER_JOB) {
                let job =
                    Job::Scheduled(some.iter().map(|entry| (entry.id, entry.generation)).collect());
                let envelope =
                    |queue| Envelope::new(queue, group.clone(), some[0].user_id.clone(), due, job);
                jobs.extend(QueueName::of(some[0].method).map(envelope));
            }
        }
        self.send(&jobs).await
    }

    /// The time before which the scheduler has queued everything once.
    pub async fn queued_until(&self) -> Result<Timestamp> {
        Ok(self.read(&layout::instance("scheduler")).await?.unwrap_or_default())
    }

    pub async fn set_queued_until(&self, time: Timestamp) -> Result<()> {
        self.write_all(vec![put(layout::instance("scheduler"), &time)]).await
    }
}
