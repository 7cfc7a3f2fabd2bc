//! Copies of the events that subscriptions are owed, which outlive the log.
//!
//! A copy is keyed by its user and sequence number, so there is one however many subscriptions are
//! owed it.

use std::collections::BTreeMap;

use bellhook_model::replay::SequenceRange;
use bellhook_model::{Event, UserId};
use bellhook_ports::{Key, KeyRange, Result};

use super::{EventRepo, LogEntry};
use crate::db::{FAILURE_RETENTION, Page, put, sortable};
use crate::environment::Hosting;

fn partition(user: &UserId) -> String {
    format!("kept/{user}")
}

pub(super) fn key(user: &UserId, sequence: u64) -> Key {
    Key::new(partition(user), sortable(sequence))
}

impl EventRepo {
    /// Keeps each event for 30 days from now.
    ///
    /// On AWS an erasure cannot wait for the queues, so an event that comes from one may have been
    /// erased since. Its stub is kept in its place.
    pub async fn keep(&self, user: &UserId, entries: &[LogEntry]) -> Result<()> {
        if self.env.hosting() == Hosting::Server {
            return self.write_copies(user, entries).await;
        }
        let sequences = entries.iter().map(|entry| entry.logged.sequence).collect();
        let stored = self.find_by_sequence(user, sequences).await?;
        let mut entries = entries.to_vec();
        for LogEntry { logged, .. } in &mut entries {
            if let Some(stub) = stored.get(&logged.sequence).filter(|event| event.is_erased()) {
                logged.event = stub.clone();
            }
        }
        self.write_copies(user, &entries).await
    }

    async fn write_copies(&self, user: &UserId, entries: &[LogEntry]) -> Result<()> {
        let expires_at = self.env.now() + FAILURE_RETENTION;
        let write =
            |entry: &LogEntry| put(key(user, entry.logged.sequence), entry).expiring_at(expires_at);
        self.db.write_all(entries.iter().map(write).collect()).await
    }

    /// Like [`Self::keep`], for events that were just read from the log. It leaves alone the copies
    /// that another subscription has made.
    pub async fn keep_if_missing(&self, user: &UserId, mut entries: Vec<LogEntry>) -> Result<()> {
        let keys: Vec<_> = entries.iter().map(|entry| key(user, entry.logged.sequence)).collect();
        let mut stored = self.db.get_many::<serde::de::IgnoredAny>(&keys).await?.into_iter();
        entries.retain(|_| stored.next().flatten().is_none());
        self.write_copies(user, &entries).await
    }

    /// Returns the first copies in `range`.
    pub async fn read_kept(
        &self,
        user: &UserId,
        range: SequenceRange,
        limit: usize,
    ) -> Result<Page<LogEntry>> {
        let keys = KeyRange::all(partition(user))
            .from(sortable(range.after + 1))
            .through(sortable(range.through));
        self.db.page(keys.limit(limit)).await
    }

    /// Finds events in the log, or else among the copies. Those that have expired are left out.
    pub async fn find_by_sequence(
        &self,
        user: &UserId,
        mut sequences: Vec<u64>,
    ) -> Result<BTreeMap<u64, Event>> {
        sequences.sort_unstable();
        sequences.dedup();
        let mut found = self.find_in_log(user, &sequences).await?;
        sequences.retain(|sequence| !found.contains_key(sequence));
        let keys: Vec<_> = sequences.iter().map(|&sequence| key(user, sequence)).collect();
        for entry in self.db.get_many::<LogEntry>(&keys).await?.into_iter().flatten() {
            found.insert(entry.logged.sequence, entry.logged.event);
        }
        Ok(found)
    }
}
