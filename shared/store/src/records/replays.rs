//! Requests to send events again, and how far each has come.

use bellhook_model::{ReplayId, SubscriptionId, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::FAILURE_RETENTION;
use crate::messages::Chore;
use crate::ports::{Condition, Counters, Key, Range, Write};
use crate::record::put;
use crate::{Error, Page, Result, Store, layout};

/// The sequence numbers after `after`, up to and including `through`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub after: u64,
    pub through: u64,
}

impl Span {
    pub fn is_empty(self) -> bool {
        self.after >= self.through
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replay {
    pub id: ReplayId,
    pub subscription_id: SubscriptionId,
    pub is_catch_up: bool,
    pub created_at: Timestamp,
    /// What is left to take from the failed and held deliveries. These go first.
    pub unsent: Span,
    /// What is left to take from the log.
    pub log: Span,
    pub queued: u64,
    /// Parts of `log` that had expired.
    pub expired: Vec<Span>,
}

impl Replay {
    pub fn new(subscription_id: SubscriptionId, unsent: Span, log: Span, now: Timestamp) -> Self {
        let (id, expired) = (ReplayId::random(), Vec::new());
        Self {
            id,
            subscription_id,
            is_catch_up: false,
            created_at: now,
            unsent,
            log,
            queued: 0,
            expired,
        }
    }

    pub(super) fn catch_up(
        id: ReplayId,
        subscription_id: SubscriptionId,
        missed_after: u64,
        last_sequence: u64,
        now: Timestamp,
    ) -> Self {
        let unsent = Span { after: 0, through: missed_after };
        let log = Span { after: missed_after, through: last_sequence };
        Self { id, is_catch_up: true, ..Self::new(subscription_id, unsent, log, now) }
    }

    pub fn is_all_queued(&self) -> bool {
        self.unsent.is_empty() && self.log.is_empty()
    }

    pub(super) fn write(&self) -> Write {
        put(key(self.subscription_id, self.id), self).until(self.created_at + FAILURE_RETENTION)
    }

    pub fn note_expired(&mut self, span: Span) {
        match self.expired.last_mut() {
            _ if span.is_empty() => {}
            // The log expires from its old end, so a slow replay meets one span that keeps growing.
            Some(last) if last.through == span.after => last.through = span.through,
            _ => self.expired.push(span),
        }
    }

    pub fn chore(&self) -> Chore {
        let (subscription_id, replay_id) = (self.subscription_id, self.id);
        Chore::Replay { subscription_id, replay_id, asked_at: self.created_at }
    }
}

fn key(subscription_id: SubscriptionId, id: ReplayId) -> Key {
    Key::new(layout::replays(subscription_id), id)
}

/// A replay as it was read, which only one worker can move on.
pub struct Claim {
    pub replay: Replay,
    unchanged: Condition,
}

/// How many of a replay's deliveries have ended, by how.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ended {
    pub delivered: i64,
    pub not_delivered: i64,
}

impl Store {
    pub async fn start_replay(&self, user: &UserId, replay: &Replay) -> Result<()> {
        self.queue_chore(user, replay.chore(), Chore::HEAD_START).await?;
        self.write_all(vec![replay.write()]).await
    }

    pub async fn replay(
        &self,
        subscription_id: SubscriptionId,
        id: ReplayId,
    ) -> Result<Option<Claim>> {
        let (replay, unchanged) = self.read_to_change(&key(subscription_id, id)).await?;
        Ok(replay.map(|replay| Claim { replay, unchanged }))
    }

    pub async fn replays(
        &self,
        id: SubscriptionId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Replay>> {
        self.page(Range::all(layout::replays(id)).after(cursor).limit(limit)).await
    }

    /// False if another worker has moved the replay on, and so is the one to finish it.
    pub async fn save_replay(&self, claim: &mut Claim) -> Result<bool> {
        let write = claim.replay.write().when(claim.unchanged);
        claim.unchanged = write.result();
        match self.table.transact(vec![write]).await {
            Err(Error::Conflict) => Ok(false),
            result => result.map(|()| true),
        }
    }

    pub async fn count_replayed(&self, id: ReplayId, ended: Ended) -> Result<()> {
        let amounts = Counters::from([
            ("delivered".into(), ended.delivered),
            ("not_delivered".into(), ended.not_delivered),
        ]);
        self.table
            .transact(vec![
                Write::add(layout::replay_counts(id), amounts)
                    .until(self.now() + FAILURE_RETENTION),
            ])
            .await
    }

    pub async fn replayed(&self, id: ReplayId) -> Result<Ended> {
        let counters = self.table.get(&layout::replay_counts(id)).await?.map(|row| row.counters);
        let count =
            |name: &str| counters.as_ref().and_then(|all| all.get(name)).copied().unwrap_or(0);
        Ok(Ended { delivered: count("delivered"), not_delivered: count("not_delivered") })
    }
}
