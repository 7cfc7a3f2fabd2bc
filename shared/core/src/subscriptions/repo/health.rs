//! The breaker's counts have their own row, so that deliveries never write the subscription's.

use bellhook_model::subscription::health::{BatchHealth, SubscriptionHealth};
use bellhook_model::{SubscriptionId, Timestamp, UserId};
use bellhook_ports::{Key, Result, Write};

use super::SubscriptionRepo;
use crate::db::{Update, Versioned, put};

fn key(user: &UserId, id: SubscriptionId) -> Key {
    Key::new(format!("health/{user}"), id)
}

fn health_write(key: Key, health: &SubscriptionHealth) -> Write {
    let write = put(key, health);
    match health.expires_at {
        Some(time) => write.expiring_at(time),
        None => write,
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct RecordedHealth {
    pub consecutive_failures: u32,
    /// The batch had the first success after some failed attempts.
    pub has_recovered: bool,
}

/// Returns the health that results from adding `batch` to `stored`, and what that changed.
fn with_batch(
    stored: &SubscriptionHealth,
    batch: &BatchHealth,
) -> (SubscriptionHealth, RecordedHealth) {
    let mut health = stored.clone();
    health.record(batch);
    let has_recovered =
        stored.outage.is_some_and(|outage| Some(outage.since) <= health.last_delivered_at);
    let recorded =
        RecordedHealth { consecutive_failures: health.consecutive_failures, has_recovered };
    (health, recorded)
}

impl SubscriptionRepo {
    pub async fn health(&self, user: &UserId, id: SubscriptionId) -> Result<SubscriptionHealth> {
        Ok(self.db.get(&key(user, id)).await?.unwrap_or_default())
    }

    /// Returns the health of each subscription, in the order of `ids`.
    pub async fn health_of_each(
        &self,
        user: &UserId,
        ids: &[SubscriptionId],
    ) -> Result<Vec<SubscriptionHealth>> {
        let keys: Vec<_> = ids.iter().map(|id| key(user, *id)).collect();
        let rows = self.db.get_many(&keys).await?;
        Ok(rows.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// Adds a batch's outcomes to the health.
    pub async fn record_health(
        &self,
        user: &UserId,
        id: SubscriptionId,
        batch: &BatchHealth,
    ) -> Result<RecordedHealth> {
        let key = key(user, id);
        let add_batch = |stored: Option<SubscriptionHealth>| {
            let stored = stored.unwrap_or_default();
            let (health, recorded) = with_batch(&stored, batch);
            // A success that follows a failure is always stored, because it is what revives that one.
            if health.differs_notably_from(&stored) || !batch.failed_attempts.is_empty() {
                Update::Write(health_write(key.clone(), &health), recorded)
            } else {
                Update::Keep(recorded)
            }
        };
        self.db.update(&key, add_batch).await
    }

    /// Records a success that is counted after the fact, which clears only the failures before it.
    /// A missing row is not created, because its user may have been erased meanwhile.
    pub async fn record_late_success(
        &self,
        user: &UserId,
        id: SubscriptionId,
        at: Timestamp,
    ) -> Result<RecordedHealth> {
        let key = key(user, id);
        let success = BatchHealth { last_delivered_at: Some(at), ..BatchHealth::default() };
        let add_success = |stored: Option<SubscriptionHealth>| {
            let Some(stored) = stored else { return Update::Keep(RecordedHealth::default()) };
            let (health, recorded) = with_batch(&stored, &success);
            if health == stored {
                Update::Keep(recorded)
            } else {
                Update::Write(health_write(key.clone(), &health), recorded)
            }
        };
        self.db.update(&key, add_success).await
    }

    /// Returns the write that clears the counts of a subscription that is being resumed.
    pub(in crate::subscriptions) async fn reset_health_write(
        &self,
        user: &UserId,
        id: SubscriptionId,
    ) -> Result<Write> {
        let key = key(user, id);
        let Versioned { record, unchanged } = self.db.get_versioned(&key).await?;
        let stored: SubscriptionHealth = record.unwrap_or_default();
        Ok(health_write(key, &stored.without_failures()).when(unchanged))
    }

    /// Returns the write that makes the row expire together with its deleted subscription.
    pub(super) async fn expire_health_write(
        &self,
        user: &UserId,
        id: SubscriptionId,
        expires_at: Timestamp,
    ) -> Result<Write> {
        let mut health = self.health(user, id).await?;
        health.expires_at = Some(expires_at);
        Ok(health_write(key(user, id), &health))
    }
}
