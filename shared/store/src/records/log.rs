//! Each user's event log: segments of events, and a marker for each event id.

use bellhook_model::event::MAX_LABEL_BYTES;
use bellhook_model::ids::Token;
use bellhook_model::{Event, Logged, Timestamp, UserId};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::users::Head;
use crate::layout::{self, ordered};
use crate::ports::{Condition, Key, MAX_ITEMS, PAGE_BYTES, Range};
use crate::record::{decode, pack, put};
use crate::{Result, Store};

/// A transaction also holds the head and the segment.
const MAX_SEGMENT_EVENTS: usize = MAX_ITEMS - 2;

/// An event with the token of the message that brought it.
#[derive(Debug, Clone)]
pub struct Arrival {
    pub token: Token,
    pub event: Event,
}

impl Arrival {
    /// Splits arrivals into the groups that [`Store::append`] takes.
    pub fn segments(arrivals: Vec<Self>) -> impl Iterator<Item = Vec<Self>> {
        pack(arrivals, MAX_SEGMENT_EVENTS, |arrival| arrival.event.text().len())
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Marker {
    pub token: Token,
    pub sequence: u64,
}

#[derive(Serialize, Deserialize)]
struct Segment<E = Event> {
    first: u64,
    logged_at: Timestamp,
    events: Vec<E>,
}

impl Segment {
    fn into_logged(self) -> impl DoubleEndedIterator<Item = Logged> {
        let first = self.first;
        let number = move |(offset, event)| Logged { sequence: first + offset as u64, event };
        self.events.into_iter().enumerate().map(number)
    }
}

impl Store {
    /// Appends one segment, and moves `head` past it.
    ///
    /// Gives `Conflict`, after which `head` must be read again, if the head had moved or if the log
    /// has one of the ids already.
    pub async fn append(
        &self,
        user: &UserId,
        head: &mut Head,
        arrivals: &[Arrival],
    ) -> Result<Vec<Logged>> {
        let now = self.now();
        let expiry = now + self.settings.event_retention;
        let events = arrivals.iter().map(|arrival| arrival.event.clone()).collect();
        let segment = Segment { first: head.last_sequence + 1, logged_at: now, events };
        head.last_sequence += arrivals.len() as u64;

        let segment_key = Key::new(layout::log(user), ordered(head.last_sequence));
        let mut writes = vec![head.swap(user), put(segment_key, &segment).until(expiry)];
        writes.extend(arrivals.iter().zip(segment.first..).map(|(arrival, sequence)| {
            let marker = Marker { token: arrival.token, sequence };
            put(layout::marker(user, arrival.event.id()), &marker)
                .until(expiry)
                .when(Condition::Absent)
        }));
        self.table.transact(writes).await?;
        Ok(segment.into_logged().collect())
    }

    /// The marker of each of `event_ids`, which must differ.
    pub async fn markers(&self, user: &UserId, event_ids: &[&str]) -> Result<Vec<Option<Marker>>> {
        let keys: Vec<_> = event_ids.iter().map(|id| layout::marker(user, id)).collect();
        self.read_many(&keys).await
    }

    pub async fn marker(&self, user: &UserId, event_id: &str) -> Result<Option<Marker>> {
        if event_id.len() > MAX_LABEL_BYTES {
            return Ok(None);
        }
        self.read(&layout::marker(user, event_id)).await
    }

    pub async fn find_event(&self, user: &UserId, event_id: &str) -> Result<Option<Logged>> {
        let Some(Marker { sequence, .. }) = self.marker(user, event_id).await? else {
            return Ok(None);
        };
        Ok(self.read_log(user, sequence - 1, sequence, 1).await?.pop())
    }

    /// Up to `limit` events after `after`, consecutive and rising. If the first is not the next
    /// after `after`, or there is none, those before it have expired.
    ///
    /// `through` must not be past a head that was read earlier: a query may see a later
    /// transaction and miss the one before it.
    pub async fn read_log(
        &self,
        user: &UserId,
        after: u64,
        through: u64,
        limit: usize,
    ) -> Result<Vec<Logged>> {
        if after >= through {
            return Ok(Vec::new());
        }
        let wanted = limit.min(usize::try_from(through - after).unwrap_or(limit));
        let range = Range::all(layout::log(user)).from(ordered(after + 1)).limit(wanted);
        let mut events: Vec<Logged> = Vec::new();
        for row in self.table.query(&range).await?.rows {
            let segment: Segment = decode(&row)?;
            let follows = events.last().is_none_or(|last| last.sequence + 1 == segment.first);
            if !follows || events.len() >= wanted {
                break;
            }
            events.extend(
                segment.into_logged().filter(|e| (after + 1..=through).contains(&e.sequence)),
            );
        }
        events.truncate(wanted);
        Ok(events)
    }

    /// Up to `limit` events from `from` backwards. None means that there are no more.
    pub async fn read_log_backwards(
        &self,
        user: &UserId,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Logged>> {
        let furthest_end = ordered(from.saturating_add(MAX_SEGMENT_EVENTS as u64));
        let range =
            Range::all(layout::log(user)).through(furthest_end).descending().limit(limit.max(32));
        let (mut rows, mut events, mut bytes) = (self.rows(range), Vec::new(), 0);
        while events.len() < limit && bytes < PAGE_BYTES {
            let Some(row) = rows.try_next().await? else { break };
            events.extend(
                decode::<Segment>(&row)?.into_logged().rev().filter(|e| e.sequence <= from),
            );
            bytes += if events.is_empty() { 0 } else { row.value.len() };
        }
        events.truncate(limit);
        Ok(events)
    }

    /// How many events the log has that have not expired.
    pub async fn events_held(&self, user: &UserId) -> Result<u64> {
        let last = self.head(user).await?.last_sequence;
        Ok(self
            .read_log(user, 0, last, 1)
            .await?
            .first()
            .map_or(0, |oldest| last + 1 - oldest.sequence))
    }

    /// The last sequence number, up to `last`, of those logged before `time` or expired.
    pub async fn sequence_before(&self, user: &UserId, time: Timestamp, last: u64) -> Result<u64> {
        let (mut low, mut high) = (0, last);
        while low < high {
            let middle = low + (high - low).div_ceil(2);
            let range = Range::all(layout::log(user)).from(ordered(middle)).limit(1);
            let holder = self.page::<Segment<serde::de::IgnoredAny>>(range).await?.items.pop();
            match holder {
                Some(segment) if segment.first <= middle && segment.logged_at >= time => {
                    high = segment.first - 1;
                }
                _ => low = middle,
            }
        }
        Ok(low.min(high))
    }
}
