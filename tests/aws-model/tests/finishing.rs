//! The two copies of a delivery function must not both stop receiving at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellhook_aws_model::process::Process;
use bellhook_aws_model::sqs::{Sqs, SqsClient, SqsInbox};
use bellhook_aws_model::template::Template;
use bellhook_aws_model::{Conditions, CpuCosts, Latencies, MemoryTable, VirtualClock};
use bellhook_core::{Core, Hosting, Vault};
use bellhook_lambda::batch::{BatchRunner, Capacity};
use bellhook_model::{QueueName, Secret, Settings};
use bellhook_ports::{Budget, Consumer, Inbox, IncomingMessage, OutgoingMessage, Queue, rng};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const TEMPLATE: &str = include_str!("../../../template.yaml");
const QUEUE: QueueName = QueueName::Webhook;
const MEMORY_MB: u32 = 128;

/// Sent a second apart, these take about fifteen invocations of each copy.
const MESSAGE_COUNT: usize = 3_600;

/// Every message is for a receiver that hangs until the longest timeout.
#[derive(Default)]
struct HangingConsumer {
    starts: Mutex<Vec<Instant>>,
}

#[async_trait]
impl Consumer for HangingConsumer {
    async fn consume(&self, batch: Vec<IncomingMessage>, _budget: Budget) -> Vec<String> {
        self.starts.lock().extend(batch.iter().map(|_| Instant::now()));
        sleep(Duration::from_secs(30)).await;
        Vec::new()
    }
}

/// Invokes one copy again and again, as an event source mapping does.
async fn invoke_repeatedly(runner: BatchRunner, inbox: Arc<SqsInbox>, timeout: Duration) {
    loop {
        let batch = inbox.receive(Duration::from_secs(20)).await.unwrap();
        if batch.is_empty() {
            return;
        }
        let receipts = batch.iter().map(|received| received.receipt.clone()).collect();
        let deadline = Instant::now() + timeout;
        runner.run(batch, deadline).await;
        assert!(Instant::now() < deadline, "the invocation timed out");
        inbox.delete(receipts).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn one_copy_goes_on_receiving_while_the_other_finishes() {
    rng::seed_this_thread(0);
    let template = Template::for_quota(TEMPLATE, 10, BTreeMap::new()).unwrap();
    let timeout = Duration::from_secs(template.functions[QUEUE.name()].timeout);
    let latencies = Latencies::LISTED;
    let conditions = Conditions { latencies, has_fair_queues: false };
    let sqs = Arc::new(Sqs::start(&template.queues, conditions, &Arc::default()));
    let process = Process::new(MEMORY_MB, CpuCosts::read().unwrap(), latencies, Arc::default());
    let process = Arc::new(process);
    let queue = Arc::new(SqsClient { sqs: sqs.clone(), process: process.clone() });
    let clock = Arc::new(VirtualClock::start());
    let table = Arc::new(MemoryTable::new(clock.clone()));
    let vault = Vault::new(&Secret::new("modelled"));
    let settings = Settings::read(|_| None).unwrap();
    let core = Core::new(table, queue.clone(), clock, vault, settings, Hosting::Lambda);

    let consumer = Arc::new(HangingConsumer::default());
    let run_copy = || {
        let inbox = Arc::new(SqsInbox::new(&sqs, QUEUE.id(), &process));
        let capacity = Capacity::new(100, MEMORY_MB as usize);
        let runner = BatchRunner::new(&core, consumer.clone(), inbox.clone());
        invoke_repeatedly(runner.receiving_more(QUEUE, capacity), inbox, timeout)
    };
    let send_messages = async {
        for _ in 0..MESSAGE_COUNT {
            let message = OutgoingMessage {
                body: "{}".into(),
                original: None,
                group: "user".into(),
                delay: Duration::ZERO,
            };
            queue.send(QUEUE.id(), vec![message]).await.unwrap();
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::join!(biased; send_messages, run_copy(), run_copy());

    let starts = consumer.starts.lock();
    assert_eq!(starts.len(), MESSAGE_COUNT);
    let gaps = starts.array_windows().map(|[earlier, later]| *later - *earlier);
    let longest_gap = gaps.max().unwrap();
    assert!(longest_gap < Duration::from_secs(3), "nothing was received for {longest_gap:?}");
}
