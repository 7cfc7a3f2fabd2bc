//! Passes a queue's messages to its consumer, as Lambda's event source mapping does on AWS.
//!
//! Dispatching a message writes nothing to the file. Only its outcome is written, so a message that
//! was in flight at a crash is delivered again.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bellhook_ports::{
    Backlog, Budget, Consumer, IncomingMessage, MAX_RECEIVES, QueueId, Result, Timestamp,
};
use futures_util::FutureExt;
use rusqlite::{Connection, params};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::idle_clock::IdleClock;
use crate::queue::SqliteQueue;
use crate::schedule::{FastPathMessage, InFlightBatch, Limits, Next};

const PAUSE_AFTER_STORAGE_ERROR: Duration = Duration::from_secs(1);
const MAX_REDELIVERY_DELAY: Duration = Duration::from_secs(64);

/// Messages of one group. The three vectors have an element for each message, in the same order.
#[derive(Default)]
struct Batch {
    ids: Vec<i64>,
    /// How often each message has failed before.
    failures: Vec<u32>,
    messages: Vec<IncomingMessage>,
    bytes: usize,
    /// The due time of the group's first message that was left in the file.
    next_due: Option<Timestamp>,
}

impl Batch {
    fn push(&mut self, id: i64, failures: u32, message: IncomingMessage) {
        self.bytes += message.body.len();
        self.ids.push(id);
        self.failures.push(failures);
        self.messages.push(message);
    }
}

fn incoming(id: i64, group: &str, body: String, is_redelivery: bool) -> IncomingMessage {
    IncomingMessage { id: id.to_string(), group: group.into(), body, original: None, is_redelivery }
}

enum Outcome {
    Delete,
    Redeliver { failures: u32, due: Timestamp },
    DeadLetter,
}

struct MessageOutcome {
    id: i64,
    bytes: u64,
    outcome: Outcome,
}

impl SqliteQueue {
    /// Passes batches to `consumer` until `shutdown`, and then waits for the batches in flight.
    pub async fn dispatch(
        self: Arc<Self>,
        queue: QueueId,
        consumer: Arc<dyn Consumer>,
        limits: Limits,
        shutdown: CancellationToken,
    ) {
        let schedule = self.schedule(queue);
        let limits = if queue.is_fifo {
            Limits { batches_per_group: 1, grows: false, ..limits }
        } else {
            limits
        };
        schedule.lock().limits = limits;
        let idle_clock = IdleClock::start();
        let tasks = TaskTracker::new();
        while !shutdown.is_cancelled() {
            let now = self.clock.now();
            let idle_time = idle_clock.read();
            let next = schedule.lock().next(now, idle_time);
            let (group, batch) = match next {
                Next::FromMemory { group, messages } => {
                    let mut batch = Batch::default();
                    for FastPathMessage { id, body, original } in messages {
                        let message = incoming(id, &group, body, false);
                        batch.push(id, 0, IncomingMessage { original, ..message });
                    }
                    (group, batch)
                }
                Next::FromFile { group, claimed } => {
                    let untried_after = self.untried_after.load(Ordering::Relaxed);
                    let read = self.database.read(|connection| {
                        read_batch(connection, queue, &group, &claimed, limits, now, untried_after)
                    });
                    let batch = match read {
                        Ok(batch) => batch,
                        Err(error) => {
                            tracing::error!(%error, queue = queue.name, "cannot read the queue");
                            schedule.lock().pause(&group, now + PAUSE_AFTER_STORAGE_ERROR);
                            Batch { next_due: Some(now), ..Batch::default() }
                        }
                    };
                    (group, batch)
                }
                Next::Wait { until, idle_time } => {
                    // The idle clock is no faster than a real one, so this sleep is never too long.
                    let batch_ages = tokio::time::sleep(idle_time.unwrap_or_default());
                    tokio::select! {
                        () = schedule.changed.notified() => {}
                        () = self.clock.sleep_until(until) => {}
                        () = batch_ages, if idle_time.is_some() => {}
                        () = shutdown.cancelled() => {}
                    }
                    continue;
                }
            };
            let in_flight =
                schedule.lock().start_batch(&group, &batch.ids, batch.bytes, batch.next_due);
            if batch.ids.is_empty() {
                schedule.lock().end_batch(in_flight);
                continue;
            }
            let budget = Budget::new(limits.budget, shutdown.clone());
            let consumer = consumer.clone();
            tasks.spawn(self.clone().run_batch(queue, group, batch, in_flight, consumer, budget));
            // With a backlog this loop never waits, so it has to yield to other tasks now and then.
            tokio::task::coop::consume_budget().await;
        }
        tasks.close();
        tasks.wait().await;
    }

    /// Runs the consumer on one batch, and decides the outcome of each message.
    async fn run_batch(
        self: Arc<Self>,
        queue: QueueId,
        group: Arc<str>,
        batch: Batch,
        in_flight: InFlightBatch,
        consumer: Arc<dyn Consumer>,
        budget: Budget,
    ) {
        let sizes: Vec<u64> =
            batch.messages.iter().map(|message| message.body.len() as u64).collect();
        let consuming = AssertUnwindSafe(consumer.consume(batch.messages, budget));
        let failed_ids: HashSet<i64> = match consuming.catch_unwind().await {
            Ok(failed_ids) => failed_ids.iter().filter_map(|id| id.parse().ok()).collect(),
            Err(_panic) => batch.ids.iter().copied().collect(),
        };

        let now = self.clock.now();
        let schedule = self.schedule(queue);
        // The first failure in a FIFO batch blocks the messages after it.
        let mut is_blocked = false;
        let mut outcomes = Vec::with_capacity(batch.ids.len());
        for (index, &id) in batch.ids.iter().enumerate() {
            let failures = batch.failures[index];
            let retry_at = now + redelivery_delay(failures);
            let outcome = if !failed_ids.contains(&id) {
                Outcome::Delete
            } else if is_blocked {
                // The consumer never tried this message, so the failure does not count against it.
                Outcome::Redeliver { failures, due: Timestamp::EPOCH }
            } else if failures + 1 >= MAX_RECEIVES && queue != QueueId::DEAD_LETTERS {
                is_blocked = queue.is_fifo;
                Outcome::DeadLetter
            } else if queue.is_fifo {
                // A later due time would reorder the group, so the whole group waits instead.
                is_blocked = true;
                schedule.update(|state| state.pause(&group, retry_at));
                Outcome::Redeliver { failures: failures + 1, due: Timestamp::EPOCH }
            } else {
                Outcome::Redeliver { failures: failures + 1, due: retry_at }
            };
            outcomes.push(MessageOutcome { id, bytes: sizes[index], outcome });
        }

        if queue.is_fifo && !failed_ids.is_empty() {
            // The group must not move on until its failed messages can be read again, so its batch
            // stays in flight until the outcomes are written.
            self.save_outcomes(queue, group, outcomes, Some(in_flight));
        } else {
            schedule.update(|state| state.end_batch(in_flight));
            self.save_outcomes(queue, group, outcomes, None);
        }
    }

    /// Writes the outcomes in the background, and then tells the schedule. A batch that is still
    /// `in_flight` is ended after the write.
    fn save_outcomes(
        &self,
        queue: QueueId,
        group: Arc<str>,
        outcomes: Vec<MessageOutcome>,
        in_flight: Option<InFlightBatch>,
    ) {
        let schedule = self.schedule(queue);
        let dead_letters = self.schedule(QueueId::DEAD_LETTERS);
        let ids: Vec<i64> = outcomes.iter().map(|message| message.id).collect();
        let highest_id = ids.iter().copied().max().unwrap_or_default();
        let now = self.clock.now();
        // The consumer may have begun on the messages that follow a failed one in a FIFO batch.
        if outcomes.iter().any(|message| !matches!(message.outcome, Outcome::Delete)) {
            self.untried_after.fetch_max(highest_id, Ordering::Relaxed);
        }
        let untried_after = self.untried_after.clone();

        let write = move |connection: &Connection| {
            write_outcomes(connection, &outcomes)?;
            Ok(outcomes)
        };
        let update_schedule = move |written: Result<Vec<MessageOutcome>>| {
            match written {
                Ok(outcomes) => {
                    let mut removed = Backlog::default();
                    let mut redeliver_at: Option<Timestamp> = None;
                    for MessageOutcome { bytes, outcome, .. } in outcomes {
                        if let Outcome::Redeliver { due, .. } = outcome {
                            redeliver_at =
                                Some(redeliver_at.map_or(due, |earliest| earliest.min(due)));
                            continue;
                        }
                        removed.messages += 1;
                        removed.bytes += bytes;
                        if matches!(outcome, Outcome::DeadLetter) {
                            let added = Backlog { messages: 1, bytes };
                            dead_letters
                                .update(|state| state.add_stored(&group, Timestamp::EPOCH, added));
                        }
                    }
                    schedule.update(|state| state.release(&group, &ids, removed, redeliver_at));
                }
                Err(error) => {
                    tracing::error!(
                        %error,
                        queue = queue.name,
                        "cannot save the outcome of a batch; its messages will be redelivered"
                    );
                    untried_after.fetch_max(highest_id, Ordering::Relaxed);
                    schedule.update(|state| {
                        state.pause(&group, now + PAUSE_AFTER_STORAGE_ERROR);
                        state.release(&group, &ids, Backlog::default(), Some(Timestamp::EPOCH));
                    });
                }
            }
            if let Some(batch) = in_flight {
                schedule.update(|state| state.end_batch(batch));
            }
        };
        self.database.writer.write_in_background(write, update_schedule);
    }
}

/// The delay starts at one second, and doubles with each earlier failure.
fn redelivery_delay(earlier_failures: u32) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(earlier_failures)).min(MAX_REDELIVERY_DELAY)
}

fn read_batch(
    connection: &Connection,
    queue: QueueId,
    group: &str,
    claimed: &HashSet<i64>,
    limits: Limits,
    now: Timestamp,
    untried_after: i64,
) -> rusqlite::Result<Batch> {
    // The index alone answers the first statement, so skipping claimed messages reads no bodies.
    let mut select_ids = connection.prepare_cached(
        "SELECT id, due FROM messages WHERE queue = ?1 AND grp = ?2 ORDER BY due, id",
    )?;
    let mut select_body =
        connection.prepare_cached("SELECT failures, body FROM messages WHERE id = ?1")?;
    let mut batch = Batch::default();
    for message in select_ids.query_map([queue.name, group], |row| row.try_into())? {
        let (id, due): (i64, i64) = message?;
        if claimed.contains(&id) {
            continue;
        }
        if due > now.millis() || batch.bytes >= limits.batch_bytes {
            batch.next_due = Some(Timestamp::from_millis(due));
            break;
        }
        let (failures, body): (u32, String) = select_body.query_row([id], |row| row.try_into())?;
        let is_redelivery = id <= untried_after;
        batch.push(id, failures, incoming(id, group, body, is_redelivery));
    }
    Ok(batch)
}

fn write_outcomes(connection: &Connection, outcomes: &[MessageOutcome]) -> rusqlite::Result<()> {
    let mut delete = connection.prepare_cached("DELETE FROM messages WHERE id = ?1")?;
    let mut redeliver =
        connection.prepare_cached("UPDATE messages SET failures = ?2, due = ?3 WHERE id = ?1")?;
    let mut move_to_queue = connection
        .prepare_cached("UPDATE messages SET queue = ?2, failures = 0, due = 0 WHERE id = ?1")?;
    for MessageOutcome { id, outcome, .. } in outcomes {
        match outcome {
            Outcome::Delete => delete.execute([id])?,
            Outcome::Redeliver { failures, due } => {
                redeliver.execute(params![id, failures, due.millis()])?
            }
            Outcome::DeadLetter => {
                move_to_queue.execute(params![id, QueueId::DEAD_LETTERS.name])?
            }
        };
    }
    Ok(())
}
