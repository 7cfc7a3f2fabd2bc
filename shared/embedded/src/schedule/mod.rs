//! The in-memory scheduler of one queue, which decides the group whose messages are dispatched
//! next.
//!
//! Tenants take turns first (`state.rs`), and then each tenant's groups (`tenant.rs`), whatever
//! their backlogs. `limits.rs` says when there is room for another batch.
//!
//! A batch is normally read from the file. But when no earlier message of its group is waiting
//! there, a new message takes the *fast path*: it is dispatched from memory at once, in parallel
//! with its write to disk.

mod group;
mod limits;
mod state;
mod tenant;
#[cfg(test)]
mod tests;
mod waiting_list;

use bellhook_ports::{Original, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::group::FastPathMessage;
pub use self::limits::Limits;
use self::state::State;
pub use self::state::{InFlightBatch, Next};

pub struct Message {
    pub id: i64,
    pub group: String,
    pub due: Timestamp,
    pub body: String,
    pub original: Option<Original>,
}

/// Shares a queue's [`State`] among its senders, its dispatcher and the writer.
#[derive(Default)]
pub struct Schedule {
    state: Mutex<State>,
    /// Wakes the dispatcher when there may be a batch to dispatch.
    pub changed: Notify,
}

impl Schedule {
    /// Locks the state without waking the dispatcher. Only the dispatcher may change it this way.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, and then wakes the dispatcher if any tenant is waiting.
    pub fn update(&self, update: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        update(&mut state);
        if state.has_waiting_tenants() {
            self.changed.notify_one();
        }
    }

    /// Puts as many leading messages as possible on the fast path. Then calls `submit_insert` with
    /// all the messages, and with whether any took the fast path.
    ///
    /// The schedule stays locked throughout. `messages` is therefore evaluated in the order in
    /// which inserts are submitted, and an insert is submitted before anything that the consumer of
    /// its messages writes.
    pub fn admit(
        &self,
        messages: impl Iterator<Item = Message>,
        now: Timestamp,
        submit_insert: impl FnOnce(Vec<Message>, bool),
    ) {
        self.update(|state| {
            let messages: Vec<_> = messages.collect();
            let mut took_fast_path = false;
            for message in &messages {
                if !state.try_fast_path(message, now) {
                    break;
                }
                took_fast_path = true;
            }
            submit_insert(messages, took_fast_path);
        });
    }
}
