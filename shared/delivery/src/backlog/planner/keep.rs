//! Copies owed events out of the log before it expires, and warns the owner before the copies do.
//!
//! Most backlogs are gone within a day, so nothing is copied until then.

use std::time::Duration;

use bellhook_core::FAILURE_RETENTION;
use bellhook_core::backlogs::Claim;
use bellhook_core::events::LogEntry;
use bellhook_model::backlog::KeptRanges;
use bellhook_model::notice::Notice;
use bellhook_model::replay::SequenceRange;
use bellhook_model::time::DAY;
use bellhook_model::{Logged, Timestamp};
use bellhook_ports::Result;

use super::{Planner, View};

const WARNING_TIME: Duration = DAY.saturating_mul(7);
const PAGE_EVENTS: usize = 1_000;
const PAGE_ROWS: usize = 16;

impl Planner<'_> {
    /// Copies one page, if it is time to. Returns false if there was nothing to do.
    pub(super) async fn keep_owed_events(&mut self, view: &View) -> Result<bool> {
        let interval = DAY.min(self.repos.env.settings().event_retention / 4);
        let keep_at = match self.lease.progress.keep_at {
            Some(time) => time,
            None => self.owed_since(view).await? + interval,
        };
        self.lease.progress.keep_at = Some(keep_at);
        if view.now < keep_at {
            return Ok(false);
        }
        if !self.keep_page_of_rows().await? && !self.keep_page_of_log(view).await? {
            self.warn_of_expiry(view).await?;
            self.lease.progress.keep_at = Some(view.now + interval);
        }
        self.lease.commit(Claim::default()).await?;
        Ok(true)
    }

    /// Returns the time from which the wait for the first copy is counted. Events may be days old by
    /// a job's first run, if version 0.1 stopped the subscription.
    async fn owed_since(&self, view: &View) -> Result<Timestamp> {
        let subscription = view.subscription();
        let progress = &self.lease.progress;
        let is_catching_up = subscription.catch_up.is_some_and(|id| progress.replays.contains(&id));
        // A subscription that keeps up is owed only new events, so it is spared the search.
        if subscription.is_active() && !is_catching_up && !self.health.is_down() {
            return Ok(view.now);
        }
        let oldest = self.repos.owed.in_log_since(subscription, progress).await?;
        Ok(oldest.unwrap_or(view.now))
    }

    /// A retry's events were copied when it failed, so only the rows that are ready need it.
    async fn keep_page_of_rows(&mut self) -> Result<bool> {
        let cursor = self.lease.progress.kept_rows_after.as_deref();
        let rows = self.repos.backlogs.ready_rows(self.id, cursor, PAGE_ROWS).await?.items;
        let Some(last) = rows.last() else { return Ok(false) };
        self.lease.progress.kept_rows_after = Some(last.sort_key());

        for row in &rows {
            let logged_at = row.deliveries[0].queued_at;
            let sequences = row.sequences().collect();
            let events = self.repos.events.find_by_sequence(&self.user, sequences).await?;
            let entry =
                |(sequence, event)| LogEntry { logged: Logged { sequence, event }, logged_at };
            let entries = events.into_iter().map(entry).collect();
            self.repos.events.keep_if_missing(&self.user, entries).await?;
        }
        Ok(true)
    }

    async fn keep_page_of_log(&mut self, view: &View) -> Result<bool> {
        let subscription = view.subscription();
        let progress = &mut self.lease.progress;
        let after = progress.cursor.max(progress.kept.through());
        // The end is fixed when the day's copying starts, so that a busy log cannot keep it going.
        let end = *progress.keeping_through.get_or_insert(view.last_sequence);
        let Some(range) = subscription.log_ranges().unread(after, end).next() else {
            progress.keeping_through = None;
            progress.kept_rows_after = None;
            return Ok(false);
        };

        let no_copies = KeptRanges::default();
        let page = self.repos.log.page(subscription, &no_copies, range, PAGE_EVENTS).await?;
        let copied = SequenceRange { through: page.through, ..range };
        if page.expired.is_empty() {
            self.repos.events.keep_if_missing(&self.user, page.entries).await?;
            progress.kept.add(copied, view.now + FAILURE_RETENTION, view.now);
        } else {
            // The range is recorded as copies that have expired, so that it is not read again.
            progress.kept.add(copied, view.now, view.now);
        }
        Ok(true)
    }

    async fn warn_of_expiry(&self, view: &View) -> Result<()> {
        let subscription = view.subscription();
        if subscription.is_active() && !subscription.ordered {
            return Ok(());
        }
        let oldest = self.repos.owed.oldest_owed_at(subscription, &self.lease.progress).await?;
        let Some(expires_at) = oldest.map(|time| time + FAILURE_RETENTION) else { return Ok(()) };
        if expires_at.since(view.now) > WARNING_TIME {
            return Ok(());
        }
        let notice = Notice::owed_events_expiring(subscription, expires_at, view.now);
        self.repos.publisher.publish_notice(notice).await
    }
}
