//! The messages of one queue, and which of them a receive gets.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bellhook_ports::{IncomingMessage, Received};
use tokio::time::Instant;

use super::fairness::Fairness;
use crate::template::QueueSettings;

/// A FIFO queue looks no further than this, and a standard queue has no more than this in flight.
const LOOK_AHEAD: usize = 120_000;

pub(super) struct Message {
    pub id: String,
    /// Empty if the message has no `MessageGroupId`.
    pub group: Arc<str>,
    pub body: String,
    pub sent_at: Instant,
    pub visible_at: Instant,
    pub receive_count: u32,
    /// Set while the message is in flight.
    pub received_at: Option<Instant>,
}

/// Numbers a queue's messages in the order of their arrival.
type Number = u64;

/// The lowest position is received first.
type Position = u64;

#[derive(Default)]
struct Group {
    visible: BTreeMap<Position, Number>,
    message_count: usize,
    in_flight: usize,
    last_visible_at: Option<Instant>,
    /// The group's entry in [`Messages::receivable`], if it has one.
    listed_at: Option<Position>,
}

pub(super) struct Messages {
    settings: QueueSettings,
    is_fifo: bool,
    fairness: Option<Fairness>,
    by_number: HashMap<Number, Message>,
    beyond_look_ahead: VecDeque<Message>,
    /// The messages that are delayed or in flight, by the time when they become visible.
    hidden: BTreeSet<(Instant, Number)>,
    groups: HashMap<Arc<str>, Group>,
    /// Each group from which a message can be received, at the position of its first.
    receivable: BTreeMap<Position, Arc<str>>,
    in_flight: usize,
    counter: u64,
    /// Messages that the owner has to move to the dead-letter queue.
    pub dead_letters: Vec<Message>,
    pub expired_count: u64,
    /// The longest that a visible message has waited for a receive.
    pub longest_wait: Duration,
}

impl Messages {
    pub fn new(settings: QueueSettings, is_fifo: bool, is_fair: bool) -> Self {
        Self {
            settings,
            is_fifo,
            fairness: (is_fair && !is_fifo).then(Fairness::new),
            by_number: HashMap::new(),
            beyond_look_ahead: VecDeque::new(),
            hidden: BTreeSet::new(),
            groups: HashMap::new(),
            receivable: BTreeMap::new(),
            in_flight: 0,
            counter: 0,
            dead_letters: Vec::new(),
            expired_count: 0,
            longest_wait: Duration::ZERO,
        }
    }

    pub fn depth(&self) -> usize {
        self.by_number.len() + self.beyond_look_ahead.len()
    }

    pub fn next_visible_at(&self) -> Option<Instant> {
        self.hidden.first().map(|(time, _)| *time)
    }

    pub fn has_receivable(&mut self) -> bool {
        self.reveal_due();
        !self.receivable.is_empty()
    }

    pub fn push(&mut self, mut message: Message) {
        if self.is_fifo && self.by_number.len() >= LOOK_AHEAD {
            self.beyond_look_ahead.push_back(message);
            return;
        }
        let group = self.groups.entry(message.group.clone()).or_default();
        group.message_count += 1;
        if self.is_fifo {
            // A message cannot overtake an earlier one of its group.
            group.last_visible_at = group.last_visible_at.max(Some(message.visible_at));
            message.visible_at = group.last_visible_at.unwrap_or(message.visible_at);
        }
        self.counter += 1;
        self.hidden.insert((message.visible_at, self.counter));
        self.by_number.insert(self.counter, message);
    }

    pub fn receive(&mut self, limit: usize) -> Vec<Received> {
        self.reveal_due();
        let mut batch = Vec::new();
        while batch.len() < limit
            && self.in_flight < LOOK_AHEAD
            && let Some(name) = self.next_group()
        {
            // A FIFO receive takes all that it can from one group, which is then blocked.
            let count = if self.is_fifo { limit - batch.len() } else { 1 };
            for _ in 0..count {
                let group = self.groups.get_mut(&name);
                let Some((_, number)) = group.and_then(|group| group.visible.pop_first()) else {
                    break;
                };
                batch.extend(self.deliver(number));
            }
            self.relist(&name);
        }
        batch
    }

    /// A receipt is of no use once the message has become visible again.
    pub fn delete(&mut self, receipt: &str) {
        if let Some(number) = self.in_flight_number(receipt) {
            self.hidden.remove(&(self.by_number[&number].visible_at, number));
            self.end_flight(number);
            let message = self.remove(number);
            self.relist(&message.group);
        }
    }

    pub fn change_visibility(&mut self, receipt: &str, timeout: Duration) {
        if let Some(number) = self.in_flight_number(receipt) {
            let message = self.by_number.get_mut(&number).expect("it is in flight");
            self.hidden.remove(&(message.visible_at, number));
            message.visible_at = Instant::now() + timeout;
            self.hidden.insert((message.visible_at, number));
        }
    }

    pub fn has_group(&self, receipt: &str) -> bool {
        self.in_flight_number(receipt)
            .is_some_and(|number| !self.by_number[&number].group.is_empty())
    }

    fn in_flight_number(&self, receipt: &str) -> Option<Number> {
        let (number, receive_count) = receipt.split_once('/')?;
        let number = number.parse().ok()?;
        let message = self.by_number.get(&number)?;
        let is_current = receive_count.parse() == Ok(message.receive_count);
        (is_current && message.received_at.is_some()).then_some(number)
    }

    fn next_group(&self) -> Option<Arc<str>> {
        let quiet = self.fairness.as_ref().and_then(|fairness| {
            let mut names = self.receivable.values();
            names
                .find(|name| !fairness.is_noisy(name, self.groups[*name].in_flight, self.in_flight))
        });
        quiet.or(self.receivable.values().next()).cloned()
    }

    /// Puts a visible message in flight, unless it has expired or been received too often.
    fn deliver(&mut self, number: Number) -> Option<Received> {
        let now = Instant::now();
        let message = self.by_number.get_mut(&number).expect("a visible message is stored");
        if now - message.sent_at >= self.settings.retention {
            self.remove(number);
            self.expired_count += 1;
            return None;
        }
        let redrive = self.settings.redrive.as_ref();
        if redrive.is_some_and(|redrive| message.receive_count >= redrive.max_receives) {
            let dead_letter = self.remove(number);
            self.dead_letters.push(dead_letter);
            return None;
        }
        self.longest_wait = self.longest_wait.max(now - message.visible_at);
        message.receive_count += 1;
        message.received_at = Some(now);
        message.visible_at = now + self.settings.visibility_timeout;
        self.hidden.insert((message.visible_at, number));
        self.groups.get_mut(&message.group).expect("it has a message").in_flight += 1;
        self.in_flight += 1;
        Some(Received {
            message: IncomingMessage {
                id: message.id.clone(),
                group: message.group.to_string(),
                body: message.body.clone(),
                original: None,
                is_redelivery: message.receive_count > 1,
            },
            receipt: format!("{number}/{}", message.receive_count),
            receive_count: message.receive_count,
        })
    }

    fn reveal_due(&mut self) {
        while let Some(&(visible_at, number)) = self.hidden.first()
            && visible_at <= Instant::now()
        {
            self.hidden.pop_first();
            self.end_flight(number);
            // On a standard queue a message joins the end of the line when it becomes visible.
            self.counter += 1;
            let position = if self.is_fifo { number } else { self.counter };
            let name = self.by_number[&number].group.clone();
            self.groups.get_mut(&name).expect("it has a message").visible.insert(position, number);
            self.relist(&name);
        }
    }

    fn end_flight(&mut self, number: Number) {
        let message = self.by_number.get_mut(&number).expect("a hidden message is stored");
        let Some(received_at) = message.received_at.take() else { return };
        self.groups.get_mut(&message.group).expect("it has a message").in_flight -= 1;
        self.in_flight -= 1;
        if let Some(fairness) = &mut self.fairness {
            fairness.add_processing_time(&message.group, received_at.elapsed());
        }
    }

    fn remove(&mut self, number: Number) -> Message {
        let message = self.by_number.remove(&number).expect("only a stored message is removed");
        self.groups.get_mut(&message.group).expect("it has a message").message_count -= 1;
        if let Some(next) = self.beyond_look_ahead.pop_front() {
            self.push(next);
        }
        message
    }

    /// Brings a group's entry in `receivable` up to date, and forgets a group that is empty.
    fn relist(&mut self, name: &Arc<str>) {
        let group = self.groups.get_mut(name).expect("only this function removes a group");
        if let Some(position) = group.listed_at.take() {
            self.receivable.remove(&position);
        }
        let is_blocked = self.is_fifo && group.in_flight > 0;
        if !is_blocked && let Some((&position, _)) = group.visible.first_key_value() {
            group.listed_at = Some(position);
            self.receivable.insert(position, name.clone());
        }
        if group.message_count == 0 {
            self.groups.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(is_fifo: bool, is_fair: bool) -> Messages {
        let settings = QueueSettings {
            name: String::new(),
            visibility_timeout: Duration::from_secs(30),
            retention: Duration::from_secs(60),
            redrive: None,
            has_high_throughput: true,
        };
        Messages::new(settings, is_fifo, is_fair)
    }

    fn push(queue: &mut Messages, group: &str, count: usize) {
        for _ in 0..count {
            queue.push(Message {
                id: String::new(),
                group: group.into(),
                body: String::new(),
                sent_at: Instant::now(),
                visible_at: Instant::now(),
                receive_count: 0,
                received_at: None,
            });
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_fifo_backlog_hides_the_groups_beyond_the_look_ahead() {
        let mut queue = queue(true, false);
        push(&mut queue, "busy", LOOK_AHEAD);
        push(&mut queue, "other", 1);
        let batch = queue.receive(10);
        assert!(queue.receive(10).is_empty());
        queue.delete(&batch[0].receipt);
        assert_eq!(queue.receive(10)[0].message.group, "other");
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_fair_queue_serves_a_noisy_group_last() {
        for (is_fair, expected) in [(false, "noisy"), (true, "quiet")] {
            let mut queue = queue(false, is_fair);
            push(&mut queue, "noisy", 100);
            push(&mut queue, "quiet", 1);
            queue.receive(30);
            assert_eq!(queue.receive(1)[0].message.group, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_expires_at_the_end_of_its_retention() {
        let mut queue = queue(false, false);
        push(&mut queue, "group", 1);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert!(queue.receive(10).is_empty());
        assert_eq!(queue.expired_count, 1);
    }
}
