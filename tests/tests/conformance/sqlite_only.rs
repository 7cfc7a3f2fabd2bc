//! Cases that only the embedded backend has: its fast path, and a restart.
//!
//! A message on the fast path is dispatched from memory while it is being stored. Apart from its
//! `original`, no consumer may be able to tell it from a message that was read from the file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellhook_embedded::{Embedded, Limits};
use bellhook_ports::{
    Budget, Consumer, IncomingMessage, Key, MAX_RECEIVES, OutgoingMessage, Queue, QueueId, Table,
    Write,
};
use bellhook_tests::TestClock;
use futures_util::future::join_all;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::backend::{FIFO, STANDARD, fast_forward_until, message};
use crate::recorder::{Reaction, Recorder};
use crate::sqlite;

const SENDERS: u32 = 6;
const MESSAGES_PER_SENDER: u32 = 60;

/// Takes a random time over each batch, and now and then fails a message and all that follow it.
struct FlakyConsumer {
    rng: Mutex<StdRng>,
    /// The numbers of the messages that succeeded, by sender.
    succeeded: Mutex<BTreeMap<u32, Vec<u32>>>,
}

#[async_trait]
impl Consumer for FlakyConsumer {
    async fn consume(&self, mut batch: Vec<IncomingMessage>, _: Budget) -> Vec<String> {
        // The delay varies how this consumer interleaves with the senders and the writer.
        let work_time = Duration::from_millis(self.rng.lock().random_range(0..4));
        tokio::time::sleep(work_time).await;

        // One batch in eight has a failure.
        let first_failure = self.rng.lock().random_range(0..batch.len() * 8);
        let failed = batch.split_off(first_failure.min(batch.len()));
        for message in batch {
            let (sender, number) = serde_json::from_str(&message.body).unwrap();
            self.succeeded.lock().entry(sender).or_default().push(number);
        }
        failed.into_iter().map(|message| message.id).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_message_succeeds_once_and_a_fifo_queue_keeps_each_senders_order() {
    let mut seed = 0;
    for batch_bytes in [10, 20, 40, 80] {
        for queue in [FIFO, STANDARD] {
            race_senders_with_a_flaky_consumer(queue, batch_bytes, seed).await;
            seed += 1;
        }
    }
}

async fn race_senders_with_a_flaky_consumer(queue: QueueId, batch_bytes: usize, seed: u64) {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(TestClock::default());
    let embedded = sqlite::open(folder.path(), &clock);
    let rng = Mutex::new(StdRng::seed_from_u64(seed));
    let consumer = Arc::new(FlakyConsumer { rng, succeeded: Mutex::default() });
    let limits = Limits { grows: true, ..Limits::new(2, batch_bytes) };
    tokio::spawn(embedded.queue.clone().dispatch(
        queue,
        consumer.clone(),
        limits,
        Default::default(),
    ));

    let send_all = async |sender: u32| {
        let group = (sender % 2).to_string();
        for number in 0..MESSAGES_PER_SENDER {
            let message = message(&group, format!("[{sender},{number}]"));
            embedded.queue.send(queue, vec![message]).await.unwrap();
            clock.advance(Duration::from_millis(300));
        }
    };
    join_all((0..SENDERS).map(send_all)).await;
    drain(&embedded, queue, &clock).await;

    let mut succeeded = consumer.succeeded.lock().clone();
    for sender in 0..SENDERS {
        let numbers = succeeded.entry(sender).or_default();
        if !queue.is_fifo {
            numbers.sort();
        }
        assert_eq!(*numbers, Vec::from_iter(0..MESSAGES_PER_SENDER), "seed {seed}");
    }
}

/// Otherwise a crash could leave an event in the log, with no message to queue its deliveries.
#[tokio::test]
async fn no_write_is_stored_without_a_message_that_was_dispatched_before_it() {
    let folder = tempfile::tempdir().unwrap();
    let embedded = sqlite::open(folder.path(), &Arc::default());
    let consumer = Arc::new(Recorder::new(FIFO, |_, _| Reaction::Hang));
    feed(&embedded, FIFO, &consumer, CancellationToken::new());
    // The fast path opens once the dispatcher has started.
    tokio::task::yield_now().await;
    let file = rusqlite::Connection::open(folder.path().join("bellhook.db")).unwrap();
    let refuse_messages =
        "CREATE TRIGGER no_room BEFORE INSERT ON messages BEGIN SELECT RAISE(ABORT, ''); END";
    file.execute_batch(refuse_messages).unwrap();
    let send = || embedded.queue.send(FIFO, vec![message("a", "b")]);
    let write = || embedded.table.transact(vec![Write::put(Key::new("a", "b"), vec![1])]);

    assert!(send().await.is_err());
    consumer.wait_for_receives(1).await;
    assert!(write().await.is_err());
    // The fast path is closed by now, so this message is neither dispatched nor retried.
    assert!(send().await.is_err());

    file.execute_batch("DROP TRIGGER no_room").unwrap();
    write().await.unwrap();
    assert_eq!(file.query_row("SELECT count(*) FROM messages", [], |row| row.get(0)), Ok(1));
}

#[tokio::test]
async fn a_message_comes_with_its_original_only_from_memory() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(TestClock::default());
    let embedded = sqlite::open(folder.path(), &clock);
    let fail_once =
        |_: &_, receives| if receives == 1 { Reaction::Fail } else { Reaction::Succeed };
    let consumer = Arc::new(Recorder::new(STANDARD, fail_once));
    feed(&embedded, STANDARD, &consumer, CancellationToken::new());
    tokio::task::yield_now().await;

    let seven = OutgoingMessage { original: Some(Arc::new(7_u8)), ..message("a", 7) };
    embedded.queue.send(STANDARD, vec![seven]).await.unwrap();
    drain(&embedded, STANDARD, &clock).await;

    let [from_memory, from_file] = consumer.received().try_into().unwrap();
    assert_eq!(from_memory.original.unwrap().downcast_ref(), Some(&7_u8));
    assert!(from_file.original.is_none());
    assert_eq!(from_file.body, "7");
}

#[tokio::test]
async fn a_receive_count_survives_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(TestClock::default());
    let consumer = Arc::new(Recorder::new(STANDARD, |_, _| Reaction::Fail));

    let embedded = sqlite::open(folder.path(), &clock);
    embedded.queue.send(STANDARD, vec![message("a", "b")]).await.unwrap();
    let shutdown = CancellationToken::new();
    let feeding = feed(&embedded, STANDARD, &consumer, shutdown.clone());
    consumer.wait_for_receives(1).await;
    shutdown.cancel();
    feeding.await.unwrap();
    embedded.close().await;

    let embedded = sqlite::open(folder.path(), &clock);
    feed(&embedded, STANDARD, &consumer, CancellationToken::new());
    drain(&embedded, STANDARD, &clock).await;
    assert_eq!(consumer.received().len(), MAX_RECEIVES as usize);
    assert_eq!(embedded.queue.depth(QueueId::DEAD_LETTERS).await.unwrap(), 1);
}

async fn drain(embedded: &Embedded, queue: QueueId, clock: &TestClock) {
    let is_empty = async || embedded.queue.depth(queue).await.unwrap() == 0;
    fast_forward_until(clock, "an empty queue", is_empty).await;
}

fn feed(
    embedded: &Embedded,
    queue: QueueId,
    consumer: &Arc<Recorder>,
    shutdown: CancellationToken,
) -> JoinHandle<()> {
    let limits = Limits::new(1, 1_000);
    tokio::spawn(embedded.queue.clone().dispatch(queue, consumer.clone(), limits, shutdown))
}
