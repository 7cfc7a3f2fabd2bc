//! The limits that decide whether another batch may start.
//!
//! They protect two things. Memory is used by every batch *in flight*. Processors and the writer are
//! used mostly by *recent* batches, because an older batch is waiting for something outside the
//! process. Recent batches are therefore kept few, and the others are limited only by their bytes.

use std::time::Duration;

use bellhook_ports::Budget;

const KILOBYTE: usize = 1024;
const MEGABYTE: usize = 1024 * KILOBYTE;

/// A batch is recent for this long by the [`IdleClock`](crate::idle_clock::IdleClock).
pub const RECENT_FOR: Duration = Duration::from_millis(20);

/// A batch is charged this much more than its messages, for the task that runs it.
pub const BATCH_OVERHEAD_BYTES: usize = 8 * KILOBYTE;

/// A growing group stops once it has reached both of these, so large messages may take more bytes.
pub const FULL_GROUP: Load = Load { batches: 256, bytes: 16 * MEGABYTE };

/// A tenant stops once its recent batches reach either of these. That is the most work that it can
/// put ahead of another tenant's.
pub const MAX_RECENT_PER_TENANT: Load = Load { batches: 64, bytes: 768 * KILOBYTE };

/// A tenant may have this many recent batches whatever their size. With fewer, large events would
/// start too slowly to keep a distant receiver busy.
const MIN_RECENT_BATCHES_PER_TENANT: usize = 8;

/// A tenant may hold [`SHARE_OF_FREE_BYTES`] times as much of these bytes as is still free. One
/// tenant alone gets four fifths of them, and several always leave some for a newcomer.
const SHARED_BYTES: usize = 40 * MEGABYTE;
const SHARE_OF_FREE_BYTES: usize = 4;

/// Up to this total, a tenant with nothing in flight may start a batch although no bytes are free.
pub const MAX_QUEUE_BYTES: usize = 72 * MEGABYTE;

pub const MAX_FAST_PATH_BYTES: usize = 4 * MEGABYTE;
pub const MAX_FAST_PATH_BYTES_PER_TENANT: usize = 2 * MEGABYTE;

/// How a queue's messages are batched. The messages of a batch all belong to one group.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The most batches that a group may have in flight. On a FIFO queue it is always one.
    pub batches_per_group: usize,
    /// If true, a batch that takes long stops counting towards `batches_per_group`. A slow consumer
    /// then gets as many batches as memory allows, and a fast one no more than it needs.
    pub grows: bool,
    /// A batch takes no more messages once it holds this many bytes.
    pub batch_bytes: usize,
    /// For how long the consumer of a batch may start new work.
    pub budget: Duration,
}

impl Limits {
    /// Returns limits that do not grow, with the usual budget.
    pub fn new(batches_per_group: usize, batch_bytes: usize) -> Self {
        Self { batches_per_group, grows: false, batch_bytes, budget: Budget::FOR_BATCH }
    }

    pub(super) fn group_has_room(&self, in_flight: Load, recent: Load) -> bool {
        if !self.grows {
            return in_flight.batches < self.batches_per_group;
        }
        let is_full =
            in_flight.batches >= FULL_GROUP.batches && in_flight.bytes >= FULL_GROUP.bytes;
        !is_full && recent.batches < self.batches_per_group
    }
}

impl Default for Limits {
    /// These apply until a dispatcher starts. With no room in a batch, the fast path is closed.
    fn default() -> Self {
        Self::new(1, 0)
    }
}

pub fn tenant_has_room(recent: Load) -> bool {
    if recent.batches < MIN_RECENT_BATCHES_PER_TENANT {
        return true;
    }
    recent.batches < MAX_RECENT_PER_TENANT.batches && recent.bytes < MAX_RECENT_PER_TENANT.bytes
}

/// Whether a tenant that has `tenant_bytes` of the `queue_bytes` in flight may start a batch.
pub fn queue_has_room(queue_bytes: usize, tenant_bytes: usize) -> bool {
    if tenant_bytes == 0 {
        return queue_bytes < MAX_QUEUE_BYTES;
    }
    tenant_bytes < SHARE_OF_FREE_BYTES * SHARED_BYTES.saturating_sub(queue_bytes)
}

/// Some batches, and the bytes that they are charged.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub batches: usize,
    pub bytes: usize,
}

impl Load {
    pub fn add_batch(&mut self, bytes: usize) {
        self.batches += 1;
        self.bytes += bytes;
    }

    pub fn remove_batch(&mut self, bytes: usize) {
        self.batches -= 1;
        self.bytes -= bytes;
    }
}
