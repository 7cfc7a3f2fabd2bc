//! Stores the collected outcomes, and hands what is unfinished to the backlog.
//!
//! A delivery that is to be retried, or that found no room, is stored in a *waiting row*. The
//! subscription's backlog job is then woken to send it.

use bellhook_core::backlogs::{BacklogRepo, BacklogWaker, WaitingRow, Wake};
use bellhook_core::deliveries::{DeliveryRepo, MAX_DELIVERIES_PER_JOB};
use bellhook_core::events::{EventPublisher, EventRepo};
use bellhook_core::replays::ReplayRepo;
use bellhook_core::statistics::{Counts, StatisticsRepo};
use bellhook_core::subscriptions::{SubscriptionEditor, SubscriptionRepo};
use bellhook_core::{Core, Environment};
use bellhook_model::Timestamp;
use bellhook_model::backlog::BacklogRequests;
use bellhook_model::time::HOUR;
use bellhook_ports::Result;
use futures_util::future::{FutureExt, try_join_all};

use super::Outcomes;
use super::tallies::Tallies;
use crate::breaker::Breaker;

/// Everything that recording outcomes may touch.
pub struct OutcomeRepos {
    backlogs: BacklogRepo,
    waker: BacklogWaker,
    deliveries: DeliveryRepo,
    events: EventRepo,
    replays: ReplayRepo,
    statistics: StatisticsRepo,
    subscriptions: SubscriptionRepo,
    subscription_editor: SubscriptionEditor,
    publisher: EventPublisher,
    tallies: Tallies,
    env: Environment,
}

impl OutcomeRepos {
    pub fn new(core: &Core) -> Self {
        Self {
            backlogs: core.backlogs.clone(),
            waker: core.backlog_waker.clone(),
            deliveries: core.deliveries.clone(),
            events: core.events.clone(),
            replays: core.replays.clone(),
            statistics: core.statistics.clone(),
            subscriptions: core.subscriptions.clone(),
            subscription_editor: core.subscription_editor.clone(),
            publisher: core.publisher.clone(),
            tallies: Tallies::new(core),
            env: core.env.clone(),
        }
    }
}

impl Outcomes<'_> {
    /// Stores the outcomes of a pushed job. Once this succeeds, the job's messages may be deleted.
    pub async fn record_pushed_job(mut self, repos: &OutcomeRepos) -> Result<()> {
        let id = self.subscription.id;
        let now = repos.env.now();
        self.keep_long_queued_events(now);
        self.leave_counting_to_tally(&repos.tallies).await;
        let new_rows = self.take_waiting_rows(now);
        let has_retries = new_rows.iter().any(|row| row.due.is_some());
        let has_deferred = self.deferred_until.is_some();
        // An event is kept when its delivery has failed or is held, and the backlog job sees to those.
        let has_events_to_keep = !self.events_to_keep.is_empty();
        let is_repeat = self.is_repeat;
        let requests = self.backlog_requests();
        let route = self.route.clone();

        let has_recovered = self.store(repos).await?;
        repos.backlogs.add_rows(id, &new_rows).await?;

        if has_deferred {
            repos.waker.wake(&route, Wake::ForNewEvents, &BacklogRequests::default()).await?;
        }
        // The backlog job runs at once after any failure, because it plans the probes.
        let mut must_wake = has_retries || has_recovered || has_events_to_keep;
        // An earlier run of the pushed job may have stored rows, and crashed before it woke the backlog.
        if is_repeat && !must_wake && !has_deferred {
            must_wake = repos.backlogs.first_in_order(id).await?.is_some();
        }
        if must_wake {
            repos.waker.wake(&route, Wake::At(now), &requests).await?;
        }
        Ok(())
    }

    /// Stores the outcomes of one of the backlog's waiting rows, and replaces the row with what is
    /// left of it. Returns the time until which a rate limit or a pause holds that back.
    pub async fn record_backlog_row(
        mut self,
        repos: &OutcomeRepos,
        row: &WaitingRow,
    ) -> Result<Option<Timestamp>> {
        let id = self.subscription.id;
        let now = repos.env.now();
        let new_rows = self.take_waiting_rows(now);
        let deferred_until = self.deferred_until;
        let requests = self.backlog_requests();
        let route = self.route.clone();

        self.store(repos).await?;
        if requests.revivable.is_some() {
            repos.waker.wake(&route, Wake::At(now), &requests).await?;
        }
        // The row goes last, so that a crash before this point makes the backlog job repeat it.
        repos.backlogs.replace_row(id, row, &new_rows).await?;
        Ok(deferred_until)
    }

    /// Names the deliveries that have just used up their retries. The backlog job *revives* them, by
    /// sending them once more, after the next delivery that succeeds.
    fn backlog_requests(&self) -> BacklogRequests {
        let revivable = self.revivable.filter(|_| self.subscription.auto_resume);
        BacklogRequests { revivable, ..BacklogRequests::default() }
    }

    /// On AWS, a steady trickle of successful deliveries is counted once a minute by a *tally*, which
    /// then updates the statistics and the breaker in this job's place.
    async fn leave_counting_to_tally(&mut self, tallies: &Tallies) {
        let counts = self.report.counts;
        if self.reported_count != 1 || counts.delivered != 1 || self.is_probe {
            return tallies.interrupt(self.subscription.id);
        }
        if let Some(tally) = tallies.join(self.subscription, self.last_sequence).await {
            self.attempts.mark(&tally, counts.latency_ms);
            self.report.counts = Counts::default();
            self.breaker = Breaker::default();
        }
    }

    /// A message may have waited on its queue until the log no longer has its events.
    fn keep_long_queued_events(&mut self, now: Timestamp) {
        let deferred = std::mem::take(&mut self.deferred);
        for pending in deferred.iter().filter(|pending| now.since(pending.queued_at) > HOUR) {
            self.keep_events(pending);
        }
        self.deferred = deferred;
    }

    fn take_waiting_rows(&mut self, now: Timestamp) -> Vec<WaitingRow> {
        let mut deferred = std::mem::take(&mut self.deferred);
        deferred.sort_by_key(|pending| pending.logged.sequence);
        let mut groups = vec![(None, deferred)];
        for retries in std::mem::take(&mut self.retries_by_slot).into_values() {
            groups.push((Some(retries.due), retries.deliveries));
        }

        let mut rows = Vec::new();
        for (due, deliveries) in groups {
            let packed = WaitingRow::pack(deliveries, MAX_DELIVERIES_PER_JOB, due, now);
            rows.extend(packed.map(|(row, _deliveries)| row));
        }
        rows
    }

    /// Returns whether a success has just followed failed attempts.
    async fn store(mut self, repos: &OutcomeRepos) -> Result<bool> {
        let subscription = self.subscription;
        repos.deliveries.keep_listed_outcomes(subscription, &mut self.attempts).await?;
        repos
            .deliveries
            .note_earlier_successes(&mut self.attempts, &self.undelivered_resends)
            .await?;
        let user = &subscription.user_id;
        let report = self.report;
        report.log_delivered();
        for latency in report.latencies {
            repos.env.metrics().latency.observe(latency);
        }

        let notice_events = report.notice.map(|notice| notice.events(repos.env.now()));
        let replay_updates = report
            .replay_counts
            .into_iter()
            .map(|(id, counts)| repos.replays.add_counts(id, counts));
        let test_reports = self
            .test_results
            .iter()
            .map(|(token, step)| repos.deliveries.save_test_result(subscription.id, *token, step));
        // The writes run concurrently, so that the embedded backend commits them together.
        let (has_recovered, ..) = tokio::try_join!(
            self.breaker.record(&repos.subscriptions, &repos.subscription_editor, subscription),
            repos.deliveries.save_attempts(self.attempts),
            repos.events.keep(user, &self.events_to_keep),
            repos.publisher.publish(notice_events.unwrap_or_default()),
            try_join_all(replay_updates),
            try_join_all(test_reports),
            repos.statistics.add(user, report.counts).map(Ok),
        )?;

        // The probe's attempt is written first, so that the catch-up does not send its event again.
        self.breaker.reset_if_recovered(&repos.subscription_editor, subscription).await?;
        Ok(has_recovered)
    }
}
