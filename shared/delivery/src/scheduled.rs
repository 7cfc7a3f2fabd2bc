//! Delivering scheduled notifications: claim, send, and write down the move.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use bellhook_model::UserId;
use bellhook_model::chance;
use bellhook_model::ids::ScheduleId;
use bellhook_model::scheduled::{ExecutionStatus, Scheduled, Stage};
use bellhook_model::tries::Tries;
use bellhook_store::ports::Budget;
use bellhook_store::records::scheduled::Decision;
use bellhook_store::records::statistics::Counts;
use bellhook_store::{Result, Store};
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use crate::attempt::{Ended, Errand, Next, Run};
use crate::{Content, Courier, Destination, Parcel};

struct Call<'a> {
    scheduled: Scheduled,
    store: &'a Store,
}

impl Call<'_> {
    /// Changes the notification unless someone else has since we read it.
    async fn change(&self, change: impl Fn(&mut Scheduled)) -> Result<Option<Scheduled>> {
        let Scheduled { user_id, id, generation, .. } = &self.scheduled;
        let if_ours = |stored: &mut Scheduled| {
            if stored.generation != *generation {
                return Decision::Leave(false);
            }
            stored.tries = self.scheduled.tries;
            change(stored);
            Decision::Save(true)
        };
        let changed = self.store.change_scheduled(user_id, *id, if_ours).await?;
        Ok(changed.filter(|(_, was_ours)| *was_ours).map(|(scheduled, _)| scheduled))
    }
}

#[async_trait]
impl Errand for Call<'_> {
    fn parcel(&self) -> Parcel<'_> {
        Parcel { id: self.scheduled.id.delivery(), content: Content::Scheduled(&self.scheduled) }
    }

    fn tries(&mut self) -> &mut Tries {
        &mut self.scheduled.tries
    }

    fn retry_delay(&self) -> Option<Duration> {
        let settings = self.store.settings();
        let delay = self.scheduled.retry_delay(self.scheduled.tries.failures, settings)?;
        Some(if settings.retry_jitter { delay.mul_f64(chance::between(0.75..1.25)) } else { delay })
    }

    /// If the claim cannot be written, the notification is left for the scheduler to find overdue.
    async fn claim(&mut self) -> bool {
        let (lock, now) = (self.store.settings().scheduler_lock, self.store.now());
        let claimed = self.change(|scheduled| scheduled.claim(lock, now)).await;
        let claimed = claimed
            .inspect_err(|error| tracing::warn!(%error, "a notification could not be claimed"));
        claimed.ok().flatten().map(|claimed| self.scheduled = claimed).is_some()
    }
}

impl Courier {
    /// `calls` are all to one recipient.
    pub(crate) async fn deliver_scheduled(
        &self,
        user: &UserId,
        calls: Vec<(ScheduleId, u64)>,
        lane: &Semaphore,
        budget: &Budget,
    ) -> Result<()> {
        let (store, calls) = (&self.store, calls.into_iter().collect::<HashSet<_>>());
        let ids: HashSet<_> = calls.iter().map(|(id, _)| *id).collect();
        let mut due = store.scheduled_each(user, ids.into_iter()).await?;
        due.retain(|found| {
            found.stage == Stage::Pending && calls.contains(&(found.id, found.generation))
        });
        due.sort_by_key(|scheduled| (scheduled.priority, scheduled.due_at, scheduled.created_at));
        let Some(first) = due.first().filter(|_| store.settings().scheduler_enabled) else {
            return Ok(());
        };
        let to = Destination::of_scheduled(store, first).await?;
        let is_turned_off = !store.preferences(user).await?.allows(to.method);

        let run = Run {
            store,
            channel: self.channel(to.method),
            to: &to,
            lane,
            budget,
            obeys_pace: true,
        };
        for tier in due.chunk_by(|a, b| a.priority == b.priority) {
            let call = |scheduled: &Scheduled| Call {
                scheduled: Scheduled {
                    tries: Tries { alone: true, ..scheduled.tries },
                    ..scheduled.clone()
                },
                store,
            };
            let recorded = match is_turned_off {
                true => join_all(tier.iter().map(call).map(skip)).await,
                false => {
                    join_all(
                        run.attempt(tier.iter().map(call).collect()).await?.into_iter().map(record),
                    )
                    .await
                }
            };
            let mut counts = Counts::default();
            for one in recorded {
                counts += one?;
            }
            store.count(user, counts).await;
        }
        Ok(())
    }
}

async fn skip(call: Call<'_>) -> Result<Counts> {
    let now = call.store.now();
    call.change(|scheduled| {
        scheduled.log(
            ExecutionStatus::Skipped,
            Some(format!("the user's preferences have {} turned off", scheduled.method)),
            now,
        );
        scheduled.finish(Stage::Cancelled, now);
    })
    .await?;
    Ok(Counts::default())
}

async fn record(Ended { errand: call, at, exchange, next }: Ended<Call<'_>>) -> Result<Counts> {
    let (now, mut counts) = (call.store.now(), Counts::default());
    let (status, reason) = match &next {
        Next::Deferred(due) => {
            return call.change(|scheduled| scheduled.wait_until(*due, now)).await.map(|_| counts);
        }
        Next::Delivered => {
            (counts.delivered, counts.latency_ms) =
                (1, now.since(call.scheduled.execute_at).as_millis() as i64);
            (ExecutionStatus::Success, None)
        }
        Next::Again { reason, .. } => {
            counts.retried = 1;
            (ExecutionStatus::Retry, Some(reason))
        }
        Next::Failed { reason, .. } => {
            tracing::warn!(notification_id = %call.scheduled.id, reason, "a scheduled notification failed");
            counts.failed = 1;
            (ExecutionStatus::Failed, Some(reason))
        }
    };
    let exchange = exchange.unwrap_or_default();
    call.change(|scheduled| {
        let execution = scheduled.log(status, reason.cloned(), at);
        (execution.response_status, execution.duration_ms) =
            (exchange.status, exchange.duration_ms);
        execution.response_data =
            Some(exchange.response.clone()).filter(|response| !response.is_empty());
        match &next {
            Next::Again { at, .. } => scheduled.wait_until(*at, now),
            Next::Delivered => scheduled.finish(Stage::Completed, now),
            _ => scheduled.finish(Stage::Failed, now),
        }
    })
    .await?;
    Ok(counts)
}
