//! Plays the dispatcher, the writer and the file for a [`State`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bellhook_ports::{Backlog, Timestamp};

use crate::schedule::limits::{BATCH_OVERHEAD_BYTES, RECENT_FOR};
use crate::schedule::state::State;
use crate::schedule::{InFlightBatch, Limits, Message, Next};

struct StoredMessage {
    due: Timestamp,
    bytes: usize,
}

pub struct RunningBatch {
    pub group: Arc<str>,
    pub ids: Vec<i64>,
    /// The reading of the idle clock when the batch started.
    pub started_at: Duration,
    bytes: usize,
    in_flight: InFlightBatch,
}

pub struct Harness {
    pub state: State,
    pub now: Timestamp,
    pub idle_time: Duration,
    /// The batches in flight, oldest first.
    pub running: Vec<RunningBatch>,
    pub last_id: i64,
    /// The messages by group and id.
    file: HashMap<String, BTreeMap<i64, StoredMessage>>,
}

impl Harness {
    pub fn new(limits: Limits) -> Self {
        let mut state = State::default();
        state.limits = limits;
        Self {
            state,
            now: Timestamp::from_seconds(1_000),
            idle_time: Duration::ZERO,
            running: Vec::new(),
            last_id: 0,
            file: HashMap::new(),
        }
    }

    pub fn idle_for(&mut self, time: Duration) {
        self.now = self.now + time;
        self.idle_time += time;
    }

    pub fn send(&mut self, group: &str, bytes: usize) {
        self.send_delayed(group, bytes, Duration::ZERO);
    }

    pub fn send_delayed(&mut self, group: &str, bytes: usize, delay: Duration) {
        let due = self.now + delay;
        let id = self.insert(group, due, bytes);
        let message =
            Message { id, group: group.into(), due, body: "x".repeat(bytes), original: None };
        self.state.try_fast_path(&message, self.now);
        self.state.insert_succeeded(&[message]);
    }

    /// Adds messages that are due, as if they were found at start-up.
    pub fn store(&mut self, group: &str, count: u64, bytes: usize) {
        for _ in 0..count {
            self.insert(group, self.now, bytes);
        }
        let added = Backlog { messages: count, bytes: count * bytes as u64 };
        self.state.add_stored(group, self.now, added);
    }

    /// Starts the batch that the schedule chooses, if any, and returns its group.
    pub fn start_next(&mut self) -> Option<Arc<str>> {
        let mut ids = Vec::new();
        let mut next_due = None;
        let group = match self.state.next(self.now, self.idle_time) {
            Next::Wait { .. } => return None,
            Next::FromMemory { group, messages } => {
                ids.extend(messages.iter().map(|message| message.id));
                group
            }
            Next::FromFile { group, claimed } => {
                next_due = self.read(&group, &claimed, &mut ids);
                group
            }
        };
        let stored = &self.file[&*group];
        assert!(ids.iter().all(|id| stored[id].due <= self.now), "a message is early");
        let bytes = ids.iter().map(|id| stored[id].bytes).sum();
        let in_flight = self.state.start_batch(&group, &ids, bytes, next_due);
        let started_at = self.idle_time;
        self.running.push(RunningBatch { group: group.clone(), ids, started_at, bytes, in_flight });
        Some(group)
    }

    /// Starts batches until the schedule says to wait, and counts them.
    pub fn start_all(&mut self) -> usize {
        std::iter::from_fn(|| self.start_next()).count()
    }

    /// Lets time pass, with no batch ending, until no more can start.
    pub fn fill(&mut self) {
        self.idle_for(RECENT_FOR);
        while self.start_all() > 0 {
            self.idle_for(RECENT_FOR);
        }
    }

    /// Ends a running batch, and returns its ids. They leave the queue unless they are redelivered.
    pub fn finish(&mut self, index: usize, redeliver_at: Option<Timestamp>) -> Vec<i64> {
        let RunningBatch { group, ids, bytes, in_flight, .. } = self.running.remove(index);
        let stored = self.file.get_mut(&*group).unwrap();
        let mut removed = Backlog::default();
        if let Some(due) = redeliver_at {
            for id in &ids {
                stored.get_mut(id).unwrap().due = due;
            }
        } else {
            for id in &ids {
                stored.remove(id).expect("a message succeeds only once");
            }
            removed = Backlog { messages: ids.len() as u64, bytes: bytes as u64 };
        }
        self.state.end_batch(in_flight);
        self.state.release(&group, &ids, removed, redeliver_at);
        ids
    }

    pub fn finish_all(&mut self) -> Vec<i64> {
        (0..self.running.len()).flat_map(|_| self.finish(0, None)).collect()
    }

    pub fn messages_in_flight(&self, group: &str) -> usize {
        let of_group = self.running.iter().filter(|batch| &*batch.group == group);
        of_group.map(|batch| batch.ids.len()).sum()
    }

    pub fn bytes_in_flight(&self) -> usize {
        self.running.iter().map(|batch| batch.bytes + BATCH_OVERHEAD_BYTES).sum()
    }

    /// Returns the groups that have a message that is due.
    pub fn groups_with_due_messages(&self) -> impl Iterator<Item = &str> {
        self.file
            .iter()
            .filter(|(_group, stored)| stored.values().any(|message| message.due <= self.now))
            .map(|(group, _stored)| group.as_str())
    }

    fn insert(&mut self, group: &str, due: Timestamp, bytes: usize) -> i64 {
        self.last_id += 1;
        let stored = self.file.entry(group.into()).or_default();
        stored.insert(self.last_id, StoredMessage { due, bytes });
        self.last_id
    }

    /// Adds a batch's ids to `ids`, and returns the due time of the first message that is left.
    fn read(&self, group: &str, claimed: &HashSet<i64>, ids: &mut Vec<i64>) -> Option<Timestamp> {
        let mut unclaimed: Vec<_> =
            self.file[group].iter().filter(|(id, _message)| !claimed.contains(id)).collect();
        unclaimed.sort_by_key(|(_id, message)| message.due);
        let mut bytes = 0;
        for (&id, message) in unclaimed {
            if message.due > self.now || bytes >= self.state.limits.batch_bytes {
                return Some(message.due);
            }
            bytes += message.bytes;
            ids.push(id);
        }
        None
    }
}
