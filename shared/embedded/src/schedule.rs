//! Whose turn it is among one queue's groups.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bellhook_model::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// With this much in flight, only groups that have nothing in flight are served.
const CROWDED_BYTES: usize = 8 * 1024 * 1024;
const MAX_BATCHES: usize = 2_048;

/// A place in the line: when the group may go, then who has waited longest.
type Place = (Timestamp, u64);

#[derive(Default)]
struct Group {
    /// No message that has not been handed out is due sooner.
    next_due: Option<Timestamp>,
    not_before: Timestamp,
    /// Handed out, and not yet settled in the file.
    taken: HashSet<i64>,
    batches: usize,
    depth: u64,
    place: Option<Place>,
}

#[derive(Default)]
struct State {
    groups: HashMap<Arc<str>, Group>,
    /// The groups that have messages, and room for another batch.
    line: BTreeMap<Place, Arc<str>>,
    places_given: u64,
    batches_per_group: usize,
    batches: usize,
    bytes: usize,
    depth: u64,
}

#[derive(Default)]
pub struct Schedule {
    state: Mutex<State>,
    pub changed: Notify,
}

pub enum Turn {
    /// Read the group's next batch, leaving out what is taken, and report with `handed_out`.
    Go { group: Arc<str>, taken: HashSet<i64> },
    /// Until this time, or a change.
    Wait(Timestamp),
}

impl Group {
    fn expect(&mut self, due: Option<Timestamp>) {
        self.next_due = self.next_due.into_iter().chain(due).min();
    }
}

impl State {
    /// Changes a group, and then puts it in its place in the line.
    fn change<R>(&mut self, name: &str, change: impl FnOnce(&mut Group) -> R) -> R {
        let (name, mut group) =
            self.groups.remove_entry(name).unwrap_or_else(|| (name.into(), Group::default()));
        let result = change(&mut group);
        let has_room = group.batches < self.batches_per_group.max(1);
        let ready_at = group.next_due.filter(|_| has_room).map(|due| due.max(group.not_before));
        if ready_at != group.place.map(|(at, _)| at) {
            group.place.and_then(|place| self.line.remove(&place));
            self.places_given += 1;
            group.place = ready_at.map(|at| (at, self.places_given));
            self.line.extend(group.place.map(|place| (place, name.clone())));
        }
        if group.next_due.is_some() || group.batches > 0 || !group.taken.is_empty() {
            self.groups.insert(name, group);
        }
        result
    }
}

impl Schedule {
    fn update(&self, update: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        update(&mut state);
        if !state.line.is_empty() {
            self.changed.notify_one();
        }
    }

    pub fn allow_batches_per_group(&self, batches: usize) {
        self.state.lock().batches_per_group = batches;
    }

    pub fn depth(&self) -> u64 {
        self.state.lock().depth
    }

    pub fn backlog(&self, group: &str) -> u64 {
        self.state.lock().groups.get(group).map_or(0, |group| group.depth)
    }

    pub fn arrived(&self, group: &str, due: Timestamp, count: u64) {
        self.update(|state| {
            state.depth += count;
            state.change(group, |group| {
                group.depth += count;
                group.expect(Some(due));
            });
        });
    }

    pub fn next_turn(&self, now: Timestamp) -> Turn {
        let mut state = self.state.lock();
        let may_go = |name: &str| {
            state.batches < MAX_BATCHES
                && (state.bytes < CROWDED_BYTES || state.groups[name].batches == 0)
        };
        let first = state.line.iter().find(|((at, _), name)| *at > now || may_go(name));
        let group = match first {
            Some(((at, _), name)) if *at <= now => name.clone(),
            Some(((at, _), _)) => return Turn::Wait(*at),
            None => return Turn::Wait(Timestamp::MAX),
        };
        state.batches += 1;
        let taken = state.change(&group, |group| {
            // Going to the back of the line, so that a long backlog does not keep its early place.
            (group.next_due, group.not_before) = (None, now);
            group.batches += 1;
            group.taken.clone()
        });
        Turn::Go { group, taken }
    }

    pub fn handed_out(&self, group: &str, ids: &[i64], bytes: usize, next_due: Option<Timestamp>) {
        let mut state = self.state.lock();
        state.bytes += bytes;
        state.change(group, |group| {
            group.taken.extend(ids);
            group.expect(next_due);
        });
    }

    /// Frees the batch's place. Its messages stay taken until they are settled.
    pub fn batch_ended(&self, group: &str, bytes: usize) {
        self.update(|state| {
            (state.batches, state.bytes) = (state.batches - 1, state.bytes - bytes);
            state.change(group, |group| group.batches -= 1);
        });
    }

    pub fn pause(&self, group: &str, until: Timestamp) {
        self.update(|state| state.change(group, |group| group.not_before = until));
    }

    /// `gone` of the messages have left the queue, and the rest come again from `next_due`.
    pub fn settled(&self, group: &str, ids: &[i64], gone: usize, next_due: Option<Timestamp>) {
        self.update(|state| {
            state.depth -= gone as u64;
            state.change(group, |group| {
                group.depth = group.depth.saturating_sub(gone as u64);
                ids.iter().for_each(|id| _ = group.taken.remove(id));
                group.expect(next_due);
            });
        });
    }
}
