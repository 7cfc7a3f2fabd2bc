//! On SQLite a message comes from memory or from the file, and nobody may be able to tell which.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellhook_embedded::{Embedded, Limits};
use bellhook_store::ports::{Budget, Consumer, Incoming, Outgoing, Queue, QueueName};
use bellhook_tests::{TestClock, eventually};
use futures_util::future::join_all;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const SENDERS: u32 = 6;
const EACH: u32 = 60;

/// Dawdles, and now and then fails a message with all that follow it.
struct Fitful {
    chance: Mutex<StdRng>,
    done: Mutex<BTreeMap<u32, Vec<u32>>>,
}

#[async_trait]
impl Consumer for Fitful {
    async fn consume(&self, mut batch: Vec<Incoming>, _: Budget) -> Vec<String> {
        let (dawdle, fails_at) = {
            let mut chance = self.chance.lock();
            (chance.random_range(0..4), chance.random_range(0..batch.len() * 8))
        };
        tokio::time::sleep(Duration::from_millis(dawdle)).await;
        let failed = batch.split_off(fails_at.min(batch.len()));
        for message in batch {
            let (sender, number) = serde_json::from_str(&message.body).unwrap();
            self.done.lock().entry(sender).or_default().push(number);
        }
        failed.into_iter().map(|message| message.id).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_message_is_done_once_and_a_fifo_queue_keeps_each_senders_order() {
    for seed in 0..8 {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(TestClock::default()));
        let embedded = Embedded::open(folder.path(), clock.clone()).unwrap();
        let name = [QueueName::Events, QueueName::Webhook][seed % 2];
        let chance = Mutex::new(StdRng::seed_from_u64(seed as u64));
        let consumer = Arc::new(Fitful { chance, done: Mutex::default() });
        let limits = Limits { batches_per_group: 2, batch_bytes: 10 << (seed / 2) };
        tokio::spawn(embedded.queue.clone().feed(
            name,
            consumer.clone(),
            limits,
            Default::default(),
        ));

        let send_all = async |sender: u32| {
            for number in 0..EACH {
                let (body, group) = (format!("[{sender},{number}]"), (sender % 2).to_string());
                let message = Outgoing { body, group, delay: Duration::ZERO };
                embedded.queue.send(name, vec![message]).await.unwrap();
                clock.advance(Duration::from_millis(300));
            }
        };
        join_all((0..SENDERS).map(send_all)).await;
        eventually("an empty queue", async || {
            clock.advance(Duration::from_secs(10));
            (embedded.queue.depth(name).await.unwrap() == 0).then_some(())
        })
        .await;

        let mut done = consumer.done.lock().clone();
        if !name.is_fifo() {
            done.values_mut().for_each(|numbers| numbers.sort());
        }
        assert_eq!(
            done,
            (0..SENDERS).map(|sender| (sender, (0..EACH).collect())).collect(),
            "seed {seed}"
        );
    }
}
