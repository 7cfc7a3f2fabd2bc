//! What a case needs from the backend under test.

use std::sync::Arc;
use std::time::Duration;

use bellhook_aws_model::MemoryTable;
use bellhook_ports::{Consumer, IncomingMessage, OutgoingMessage, Queue, QueueId, Table};
use bellhook_tests::{TestClock, eventually};

use crate::recorder::{Reaction, Recorder};

pub const STANDARD: QueueId = QueueId { name: "standard", is_fifo: false };
pub const FIFO: QueueId = QueueId { name: "ordered", is_fifo: true };

/// No backend under test redelivers a failed message sooner than this.
pub const MIN_REDELIVERY_DELAY: Duration = Duration::from_secs(1);

/// The receiving end of a backend's queues.
pub trait Dispatcher {
    /// Passes the queue's messages to `consumer` until the test ends.
    fn start(&self, queue: QueueId, consumer: Arc<dyn Consumer>);
}

pub struct Backend {
    pub table: Arc<dyn Table>,
    pub queue: Arc<dyn Queue>,
    pub clock: Arc<TestClock>,
    pub dispatcher: Box<dyn Dispatcher>,
}

impl Backend {
    pub fn with_memory_table(self) -> Self {
        Self { table: Arc::new(MemoryTable::new(self.clock.clone())), ..self }
    }

    pub async fn send(&self, queue: QueueId, messages: impl IntoIterator<Item = OutgoingMessage>) {
        self.queue.send(queue, messages.into_iter().collect()).await.unwrap();
    }

    pub async fn depth(&self, queue: QueueId) -> u64 {
        self.queue.depth(queue).await.unwrap()
    }

    /// Starts a consumer for which every message succeeds.
    pub fn consume(&self, queue: QueueId) -> Arc<Recorder> {
        self.consume_with(queue, |_, _| Reaction::Succeed)
    }

    /// Starts a consumer that calls `react` with each message and its receive count.
    pub fn consume_with(
        &self,
        queue: QueueId,
        react: fn(&IncomingMessage, u32) -> Reaction,
    ) -> Arc<Recorder> {
        let recorder = Arc::new(Recorder::new(queue, react));
        self.dispatcher.start(queue, recorder.clone());
        recorder
    }

    /// Waits until `consumer` has had at least this many receives, and the queue is empty.
    ///
    /// The depth alone would not do: on SQS it is approximate, and can miss a message that is just
    /// becoming visible again.
    pub async fn drain(&self, queue: QueueId, consumer: &Recorder, receives: usize) {
        fast_forward_until(
            &self.clock,
            &format!("{receives} receives and an empty queue"),
            async || consumer.received().len() >= receives && self.depth(queue).await == 0,
        )
        .await;
    }
}

/// Waits for a condition. Meanwhile the clock is put forward, which skips the redelivery delays on
/// a backend that follows it.
pub async fn fast_forward_until(clock: &TestClock, what: &str, is_met: impl AsyncFn() -> bool) {
    eventually(what, async || {
        clock.advance(Duration::from_mins(1));
        is_met().await.then_some(())
    })
    .await;
}

pub fn message(group: &str, body: impl ToString) -> OutgoingMessage {
    OutgoingMessage {
        body: body.to_string(),
        original: None,
        group: group.into(),
        delay: Duration::ZERO,
    }
}
