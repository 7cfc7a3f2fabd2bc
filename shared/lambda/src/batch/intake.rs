//! Decides when an invocation receives more messages from its queue.
//!
//! It does so in two cases: one of its batches is waiting for a slow receiver, or the last batch
//! was full, which shows that more are waiting. Otherwise it ends, so a quiet queue costs nothing
//! extra.

use std::collections::BTreeMap;
use std::time::Duration;

use bellhook_ports::{MAX_INBOX_BATCH, Received};
use tokio::time::Instant;

/// A batch that has run for this long is waiting for a slow receiver.
const SLOW_AFTER: Duration = Duration::from_millis(500);

/// A batch this old has stopped competing for the processor and for sockets. It counts only
/// against memory, so that receivers that hang cannot stop the intake.
const IDLE_AFTER: Duration = Duration::from_millis(2_500);

/// How soon to ask [`Intake::may_receive`] again, if nothing ends before then.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(100);

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const MAX_RECEIVES_AT_ONCE: usize = 4;

/// How much work one copy of a function may hold.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    active: Load,
    total_bytes: usize,
}

impl Capacity {
    /// `max_sockets` is how many requests the copy may have in flight.
    pub fn new(max_sockets: usize, memory_mb: usize) -> Self {
        Self {
            // That is about three events of 1 KB for each socket, which are sent within a second.
            active: Load { messages: max_sockets / 2, bytes: max_sockets * 4 * 1024 },
            // A message takes several times its size once it is decoded and being sent.
            total_bytes: memory_mb * 1024 * 1024 / 16,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Load {
    messages: usize,
    bytes: usize,
}

pub type BatchId = u64;

struct RunningBatch {
    started: Instant,
    load: Load,
}

pub struct Intake {
    capacity: Capacity,
    /// Ids rise, so the oldest batch is first.
    batches: BTreeMap<BatchId, RunningBatch>,
    /// Counts the invocation's own batch, and each receive that has ended.
    receive_count: u64,
    is_queue_busy: bool,
    /// Each receive that is under way is expected to bring this much.
    latest_batch_bytes: usize,
    paused_until: Instant,
    stop_at: Instant,
}

impl Intake {
    /// The intake receives nothing from `stop_at` on.
    pub fn new(capacity: Capacity, stop_at: Instant) -> Self {
        Self {
            capacity,
            batches: BTreeMap::new(),
            receive_count: 0,
            is_queue_busy: false,
            latest_batch_bytes: 0,
            paused_until: Instant::now(),
            stop_at,
        }
    }

    pub fn add_batch(&mut self, batch: &[Received]) -> BatchId {
        self.receive_count += 1;
        self.is_queue_busy = batch.len() >= MAX_INBOX_BATCH;
        let bytes = batch.iter().map(|received| received.message.body.len()).sum();
        self.latest_batch_bytes = bytes;
        let load = Load { messages: batch.len(), bytes };
        self.batches.insert(self.receive_count, RunningBatch { started: Instant::now(), load });
        self.receive_count
    }

    pub fn remove_batch(&mut self, id: BatchId) {
        self.batches.remove(&id);
    }

    pub fn note_empty_receive(&mut self) {
        self.receive_count += 1;
        self.is_queue_busy = false;
    }

    pub fn note_failed_receive(&mut self) {
        self.note_empty_receive();
        self.paused_until = Instant::now() + PAUSE_AFTER_FAILURE;
    }

    pub fn stop_receiving(&mut self) {
        self.stop_at = Instant::now();
    }

    /// Whether the invocation has asked for more than the batch that it was given.
    pub fn has_received(&self) -> bool {
        self.receive_count > 1
    }

    /// Whether another receive should start beside those that are `under_way`.
    pub fn may_receive(&self, under_way: usize) -> bool {
        let now = Instant::now();
        let is_open = (self.paused_until..self.stop_at).contains(&now);
        is_open && under_way < self.wanted_receives(now) && self.has_room(under_way, now)
    }

    fn wanted_receives(&self, now: Instant) -> usize {
        if self.is_queue_busy {
            return MAX_RECEIVES_AT_ONCE;
        }
        let oldest = self.batches.values().next();
        usize::from(oldest.is_some_and(|batch| now - batch.started >= SLOW_AFTER))
    }

    fn has_room(&self, under_way: usize, now: Instant) -> bool {
        let expected_bytes = under_way * self.latest_batch_bytes;
        let mut active = Load { messages: under_way * MAX_INBOX_BATCH, bytes: expected_bytes };
        let mut total_bytes = expected_bytes;
        for batch in self.batches.values() {
            total_bytes += batch.load.bytes;
            if now - batch.started < IDLE_AFTER {
                active.messages += batch.load.messages;
                active.bytes += batch.load.bytes;
            }
        }
        active.messages < self.capacity.active.messages
            && active.bytes < self.capacity.active.bytes
            && total_bytes < self.capacity.total_bytes
    }
}
