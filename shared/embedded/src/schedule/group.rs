//! What the schedule knows of one group's messages.

use std::collections::{HashSet, VecDeque};

use bellhook_ports::{Backlog, Original, Timestamp};

use super::Message;
use super::limits::{Limits, Load};

pub struct FastPathMessage {
    pub id: i64,
    pub body: String,
    pub original: Option<Original>,
}

/// Where a group's next batch comes from.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Memory,
    #[default]
    File,
}

#[derive(Default)]
pub struct Group {
    pub in_flight: Load,
    pub recent: Load,
    pub backlog: Backlog,
    /// The group is not served before this time: that of its last turn, or the end of a pause.
    pub not_before: Timestamp,
    /// No unclaimed message in the file is due before this time.
    next_due: Option<Timestamp>,
    /// While the dispatcher reads the file, `next_due` is unknown.
    is_being_read: bool,
    /// These messages are dispatched before any in the file.
    fast_path: VecDeque<FastPathMessage>,
    fast_path_bytes: usize,
    /// The ids of the messages that are on the fast path or dispatched, and whose outcomes have not
    /// been written to the file yet.
    claimed: HashSet<i64>,
}

impl Group {
    pub fn fast_path_bytes(&self) -> usize {
        self.fast_path_bytes
    }

    pub fn source(&self) -> Source {
        if self.fast_path.is_empty() { Source::File } else { Source::Memory }
    }

    /// Returns when the group may next be served, or `None` if it has no message or no room for
    /// another batch.
    pub fn ready_at(&self, limits: Limits) -> Option<Timestamp> {
        if !limits.group_has_room(self.in_flight, self.recent) {
            return None;
        }
        match self.source() {
            Source::Memory => Some(self.not_before),
            Source::File => Some(self.next_due?.max(self.not_before)),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.next_due.is_none()
            && !self.is_being_read
            && self.in_flight.batches == 0
            && self.claimed.is_empty()
    }

    /// Notes that the file has an unclaimed message that is due at `due`.
    pub fn note_due(&mut self, due: Timestamp) {
        if self.next_due.is_none_or(|next_due| due < next_due) {
            self.next_due = Some(due);
        }
    }

    pub fn note_inserted(&mut self, message: &Message) {
        self.backlog.messages += 1;
        self.backlog.bytes += message.body.len() as u64;
        if !self.claimed.contains(&message.id) {
            self.note_due(message.due);
        }
    }

    /// Puts the message on the fast path, unless that is full or an earlier message is in the file.
    pub fn try_fast_path(&mut self, message: &Message, batch_bytes: usize, now: Timestamp) -> bool {
        let is_first = !self.is_being_read && self.next_due.is_none_or(|due| due > now);
        if !is_first || self.fast_path_bytes >= batch_bytes {
            return false;
        }
        if self.fast_path.is_empty() {
            // The group waits behind those whose messages came earlier.
            self.not_before = self.not_before.max(now);
        }
        self.claimed.insert(message.id);
        self.fast_path.push_back(FastPathMessage {
            id: message.id,
            body: message.body.clone(),
            original: message.original.clone(),
        });
        self.fast_path_bytes += message.body.len();
        true
    }

    /// Takes messages off the fast path until they come to at least `batch_bytes`.
    pub fn take_fast_path(&mut self, batch_bytes: usize) -> Vec<FastPathMessage> {
        let mut messages = Vec::new();
        let mut bytes = 0;
        while bytes < batch_bytes
            && let Some(message) = self.fast_path.pop_front()
        {
            bytes += message.body.len();
            messages.push(message);
        }
        self.fast_path_bytes -= bytes;
        messages
    }

    /// Returns the ids that the read must skip.
    pub fn start_reading(&mut self) -> HashSet<i64> {
        self.next_due = None;
        self.is_being_read = true;
        self.claimed.clone()
    }

    /// `next_due` is the due time of the first message that was left in the file.
    pub fn claim(&mut self, ids: &[i64], next_due: Option<Timestamp>) {
        self.is_being_read = false;
        self.claimed.extend(ids);
        if let Some(due) = next_due {
            self.note_due(due);
        }
    }

    pub fn release(&mut self, ids: &[i64], removed: Backlog, redeliver_at: Option<Timestamp>) {
        self.backlog.messages = self.backlog.messages.saturating_sub(removed.messages);
        self.backlog.bytes = self.backlog.bytes.saturating_sub(removed.bytes);
        for id in ids {
            self.claimed.remove(id);
        }
        if let Some(due) = redeliver_at {
            self.note_due(due);
            // Messages on the fast path must not overtake the one that is redelivered, so they are
            // read from the file instead.
            for message in self.take_fast_path(usize::MAX) {
                self.claimed.remove(&message.id);
                self.note_due(Timestamp::EPOCH);
            }
        }
    }
}
