//! A replay has one row for its progress, and one for the counts that deliveries add to.

use bellhook_model::replay::Replay;
use bellhook_model::replay_counts::ReplayCounts;
use bellhook_model::{ReplayId, SubscriptionId};
use bellhook_ports::{Counters, Key, KeyRange, Result, Write};

use crate::db::{Db, FAILURE_RETENTION, Page, put, single_row_key};
use crate::environment::Environment;

const DELIVERED: &str = "delivered";
const NOT_DELIVERED: &str = "not_delivered";
const HELD: &str = "held";
const SKIPPED: &str = "skipped";
const CHANNEL_OFF: &str = "channel_off";

fn partition(subscription_id: SubscriptionId) -> String {
    format!("replays/{subscription_id}")
}

fn key(subscription_id: SubscriptionId, id: ReplayId) -> Key {
    Key::new(partition(subscription_id), id)
}

fn counts_key(id: ReplayId) -> Key {
    single_row_key(format!("replay-counts/{id}"))
}

/// Returns the write that stores a replay.
pub(crate) fn replay_write(replay: &Replay) -> Write {
    let expires_at = replay.created_at + FAILURE_RETENTION;
    put(key(replay.subscription_id, replay.id), replay).expiring_at(expires_at)
}

#[derive(Clone)]
pub struct ReplayRepo {
    db: Db,
    env: Environment,
}

impl ReplayRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        Self { db: db.clone(), env: env.clone() }
    }

    pub(crate) async fn insert(&self, replay: &Replay) -> Result<()> {
        self.db.write(replay_write(replay)).await
    }

    pub async fn get(
        &self,
        subscription_id: SubscriptionId,
        id: ReplayId,
    ) -> Result<Option<Replay>> {
        self.db.get(&key(subscription_id, id)).await
    }

    pub async fn list(
        &self,
        subscription_id: SubscriptionId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Replay>> {
        let range = KeyRange::all(partition(subscription_id)).after(cursor).limit(limit);
        self.db.full_page(range).await
    }

    pub async fn add_counts(&self, id: ReplayId, counts: ReplayCounts) -> Result<()> {
        let amounts = Counters::from([
            (DELIVERED.into(), counts.delivered),
            (NOT_DELIVERED.into(), counts.not_delivered),
            (HELD.into(), counts.held),
            (SKIPPED.into(), counts.skipped),
            (CHANNEL_OFF.into(), counts.channel_off),
        ]);
        let expires_at = self.env.now() + FAILURE_RETENTION;
        let write = Write::add(counts_key(id), amounts).expiring_at(expires_at);
        self.db.table.transact(vec![write]).await
    }

    pub async fn counts(&self, id: ReplayId) -> Result<ReplayCounts> {
        let row = self.db.table.get(&counts_key(id)).await?;
        let counters = row.map(|row| row.counters).unwrap_or_default();
        let count = |name: &str| counters.get(name).copied().unwrap_or(0);
        Ok(ReplayCounts {
            delivered: count(DELIVERED),
            not_delivered: count(NOT_DELIVERED),
            held: count(HELD),
            skipped: count(SKIPPED),
            channel_off: count(CHANNEL_OFF),
        })
    }
}
