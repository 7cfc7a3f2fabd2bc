//! What one invocation of a queue's function does with its batch.
//!
//! Lambda gives a copy of a function one batch at a time, so one receiver that hangs would block
//! the whole copy. A delivery function therefore goes on receiving from its queue by itself while
//! it waits, and while the queue is busy. `intake.rs` decides when it receives, and
//! `finish.rs` decides when it stops receiving.

mod finish;
mod intake;

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bellhook_core::Core;
use bellhook_core::queue::{FailureCauseRepo, FinishLockRepo};
use bellhook_model::QueueName;
use bellhook_ports::{Budget, Consumer, Inbox, IncomingMessage, MAX_DELAY, MAX_RECEIVES, Received};
use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::{Instant, sleep_until, timeout};

use self::finish::{StopTimes, wait_to_stop};
pub use self::intake::Capacity;
use self::intake::{BatchId, CHECK_INTERVAL, Intake};

/// The shortest long poll. An invocation cannot end while one is under way.
const RECEIVE_WAIT: Duration = Duration::from_secs(1);

/// How long a failed message waits, by its receive count. The first waits are short, because on a
/// FIFO queue the message blocks its group. Together they outlast a half-hour outage of the table.
const RETRY_DELAY_SECONDS: [u64; MAX_RECEIVES as usize] = [1, 1, 2, 5, 15, 60, 300, 600, 900, 1];

/// The cause of a failure is saved from this receive on. The last receive alone is not enough,
/// because it may time out or find the table unavailable.
const SAVE_CAUSES_FROM_RECEIVE: u32 = MAX_RECEIVES - 2;

/// This is short because SQS redelivers the whole batch if the function times out.
const SAVE_CAUSES_TIMEOUT: Duration = Duration::from_secs(2);

/// This is short because the invocation is near its timeout, and the lock expires anyway.
const RELEASE_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs a consumer on the messages of one queue.
pub struct BatchRunner {
    consumer: Arc<dyn Consumer>,
    inbox: Arc<dyn Inbox>,
    failure_causes: FailureCauseRepo,
    finish_locks: FinishLockRepo,
    /// `None` for a function that takes only the batches that Lambda gives it.
    receives_more: Option<(QueueName, Capacity)>,
}

/// What became of a batch's messages.
#[derive(Default)]
struct Outcome {
    /// The receipts of the messages that are to be deleted.
    done_receipts: Vec<String>,
    failed_ids: Vec<String>,
}

impl BatchRunner {
    pub fn new(core: &Core, consumer: Arc<dyn Consumer>, inbox: Arc<dyn Inbox>) -> Self {
        Self {
            consumer,
            inbox,
            failure_causes: core.failure_causes.clone(),
            finish_locks: core.finish_locks.clone(),
            receives_more: None,
        }
    }

    /// Lets each invocation receive further messages from `queue`, up to `capacity`.
    pub fn receiving_more(self, queue: QueueName, capacity: Capacity) -> Self {
        Self { receives_more: Some((queue, capacity)), ..self }
    }

    /// Handles the batch of an invocation that times out at `deadline`. Returns the ids of the
    /// messages that failed; Lambda deletes the others.
    pub async fn run(&self, batch: Vec<Received>, deadline: Instant) -> Vec<String> {
        let Some((queue, capacity)) = self.receives_more else {
            // A message that is handed back uses up a receive, so the batch gets ample time.
            let time = deadline.saturating_duration_since(Instant::now()) / 2;
            return self.consume(batch, time).await.failed_ids;
        };
        let stop_times = StopTimes::before(deadline);
        let mut waiting_to_stop = pin!(wait_to_stop(&self.finish_locks, queue, stop_times).fuse());
        let mut finish_lock = None;
        let mut intake = Intake::new(capacity, stop_times.latest);
        let first_id = intake.add_batch(&batch);
        let mut first_failed_ids = Vec::new();
        let mut consuming = FuturesUnordered::from_iter([self.consume_as(first_id, batch)]);
        let mut receiving = FuturesUnordered::new();
        let mut deleting = FuturesUnordered::new();
        loop {
            while intake.may_receive(receiving.len()) {
                receiving.push(self.receive());
            }
            let next_check = Instant::now() + CHECK_INTERVAL;
            tokio::select! {
                biased;
                Some((id, outcome)) = consuming.next() => {
                    intake.remove_batch(id);
                    if id == first_id {
                        first_failed_ids = outcome.failed_ids;
                        // An invocation that ends now can leave the deletion to Lambda.
                        if !intake.has_received() && receiving.is_empty() {
                            break;
                        }
                    }
                    deleting.push(self.delete(outcome.done_receipts));
                }
                Some(()) = deleting.next() => {}
                Some(received) = receiving.next() => match received {
                    Some(batch) if batch.is_empty() => intake.note_empty_receive(),
                    Some(batch) => consuming.push(self.consume_as(intake.add_batch(&batch), batch)),
                    None => intake.note_failed_receive(),
                },
                // An invocation with no batch left just ends. A lock that it was acquiring expires.
                acquired = &mut waiting_to_stop, if !consuming.is_empty() => {
                    finish_lock = acquired;
                    intake.stop_receiving();
                }
                () = sleep_until(next_check), if !consuming.is_empty() => {}
                else => break,
            }
        }
        if let Some(lock) = finish_lock {
            _ = timeout(RELEASE_LOCK_TIMEOUT, self.finish_locks.release(lock)).await;
        }
        first_failed_ids
    }

    /// Receives and handles batches until the queue is empty or `budget` is spent. This is for a
    /// function that a timer invokes.
    pub async fn drain(&self, budget: &Budget) -> bellhook_ports::Result<()> {
        // A long poll of an empty queue would be most of the cost, and a short one can miss messages.
        if !self.inbox.has_messages().await? {
            return Ok(());
        }
        while !budget.is_spent() {
            let batch = self.inbox.receive(RECEIVE_WAIT).await?;
            if batch.is_empty() {
                break;
            }
            let outcome = self.consume(batch, Budget::FOR_BATCH).await;
            self.inbox.delete(outcome.done_receipts).await?;
        }
        Ok(())
    }

    async fn consume_as(&self, id: BatchId, batch: Vec<Received>) -> (BatchId, Outcome) {
        (id, self.consume(batch, Budget::FOR_BATCH).await)
    }

    /// Runs the consumer with a budget of `time`, and hands the failed messages back to the queue.
    async fn consume(&self, mut batch: Vec<Received>, time: Duration) -> Outcome {
        // Only the bodies are large, and only the consumer needs them.
        let take_message = |received: &mut Received| {
            let body = std::mem::take(&mut received.message.body);
            IncomingMessage { body, ..received.message.clone() }
        };
        let messages = batch.iter_mut().map(take_message).collect();
        let budget = Budget::of(time);
        let failed_ids = self.consumer.consume(messages, budget.clone()).await;
        let failed_ids: HashSet<String> = failed_ids.into_iter().collect();
        // What is left when the time runs out was probably never started. That is not so in a
        // delivery function, which starts every message at once and often uses up its time.
        let has_progressed = failed_ids.len() < batch.len();
        let ran_out_of_time = self.receives_more.is_none() && has_progressed && budget.is_spent();

        let mut outcome = Outcome::default();
        let mut releases = Vec::new();
        let mut ids_near_limit = Vec::new();
        for Received { message, receipt, receive_count } in batch {
            if !failed_ids.contains(&message.id) {
                outcome.done_receipts.push(receipt);
                continue;
            }
            if receive_count >= SAVE_CAUSES_FROM_RECEIVE {
                ids_near_limit.push(message.id.clone());
            }
            let delay = if ran_out_of_time { Duration::ZERO } else { retry_delay(receive_count) };
            releases.push((receipt, delay));
            outcome.failed_ids.push(message.id);
        }
        self.save_failure_causes(&ids_near_limit).await;
        if !releases.is_empty()
            && let Err(error) = self.inbox.release(releases).await
        {
            tracing::warn!(%error, "failed messages will wait for the queue's visibility timeout");
        }
        outcome
    }

    async fn receive(&self) -> Option<Vec<Received>> {
        let received = self.inbox.receive(RECEIVE_WAIT).await;
        received.inspect_err(|error| tracing::warn!(%error, "cannot receive more messages")).ok()
    }

    async fn delete(&self, receipts: Vec<String>) {
        if !receipts.is_empty()
            && let Err(error) = self.inbox.delete(receipts).await
        {
            tracing::warn!(%error, "cannot delete finished messages, so they will be repeated");
        }
    }

    /// SQS moves a message to the dead-letter queue without saying why it failed. So the cause is
    /// saved in the table, where the dead-letter function looks it up.
    async fn save_failure_causes(&self, message_ids: &[String]) {
        if message_ids.is_empty() {
            return;
        }
        let ids: Vec<&str> = message_ids.iter().map(String::as_str).collect();
        match timeout(SAVE_CAUSES_TIMEOUT, self.failure_causes.save(&ids)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "cannot save why messages failed"),
            Err(_elapsed) => tracing::warn!("timed out saving why messages failed"),
        }
    }
}

/// A dead letter has no limit on its receives, so it goes on with the longest delay.
fn retry_delay(receive_count: u32) -> Duration {
    let index = receive_count.saturating_sub(1) as usize;
    RETRY_DELAY_SECONDS.get(index).map_or(MAX_DELAY, |it| Duration::from_secs(*it))
}
