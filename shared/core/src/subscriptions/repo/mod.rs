//! A subscription's own row. Its health and its history have rows of their own.

mod health;
mod history;
mod past;

use std::future::ready;
use std::time::Duration;

use bellhook_model::subscription::history::Actor;
use bellhook_model::time::DAY;
use bellhook_model::{Subscription, SubscriptionId, UserId};
use bellhook_ports::{Key, KeyRange, Result, Write};
use futures_util::TryStreamExt;

pub use health::RecordedHealth;
pub use past::Moment;

use crate::db::{Db, Page, put};
use crate::environment::Environment;
use crate::row_kinds::id_in_sort_key;

/// Deleted subscriptions have another prefix in the sort key, so that matching never reads them.
const CURRENT: &str = "current";
const DELETED: &str = "deleted";

/// How long a deleted subscription, and each entry of a history, is kept.
const RETENTION: Duration = DAY.saturating_mul(90);

const PARTITION_PREFIX: &str = "subscriptions/";

fn partition(user: &UserId) -> String {
    format!("{PARTITION_PREFIX}{user}")
}

fn key(user: &UserId, prefix: &str, id: SubscriptionId) -> Key {
    Key::new(partition(user), format!("{prefix}/{id}"))
}

#[derive(Clone)]
pub struct SubscriptionRepo {
    db: Db,
    env: Environment,
}

impl SubscriptionRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        Self { db: db.clone(), env: env.clone() }
    }

    /// Finds a subscription, even a deleted one.
    pub async fn get(&self, user: &UserId, id: SubscriptionId) -> Result<Option<Subscription>> {
        if let Some(current) = self.db.get(&key(user, CURRENT, id)).await? {
            return Ok(Some(current));
        }
        self.db.get(&key(user, DELETED, id)).await
    }

    /// Returns all of the user's subscriptions that are not deleted.
    pub async fn current(&self, user: &UserId) -> Result<Vec<Subscription>> {
        self.db.all(KeyRange::all(partition(user)).under(CURRENT)).await
    }

    pub async fn deleted(&self, user: &UserId, limit: usize) -> Result<Vec<Subscription>> {
        let range = KeyRange::all(partition(user)).under(DELETED).limit(limit);
        Ok(self.db.full_page(range).await?.items)
    }

    /// Lists the current subscriptions, and then the deleted ones.
    pub async fn list(
        &self,
        user: &UserId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Subscription>> {
        self.db.partition_page(partition(user), cursor, limit).await
    }

    /// Returns the first `limit` subscriptions of [`Self::list`], however many pages they take.
    pub async fn first(&self, user: &UserId, limit: usize) -> Result<Vec<Subscription>> {
        Ok(self.db.full_page(Self::rows_of(user).limit(limit)).await?.items)
    }

    /// The rows of the user's subscriptions, current and deleted.
    pub(crate) fn rows_of(user: &UserId) -> KeyRange {
        KeyRange::all(partition(user))
    }

    /// Returns the rows of a subscription's history, if `key` is that of a subscription.
    pub(crate) fn history_rows_of(key: &Key) -> Option<KeyRange> {
        if !key.partition.starts_with(PARTITION_PREFIX) {
            return None;
        }
        let id = id_in_sort_key(key).parse().ok()?;
        Some(KeyRange::all(history::partition(id)))
    }

    pub(super) async fn count_current(&self, user: &UserId) -> Result<u32> {
        let rows = self.db.rows(KeyRange::all(partition(user)).under(CURRENT));
        rows.try_fold(0, |count, _| ready(Ok(count + 1))).await
    }

    /// Returns the writes that store `after`, and add the change to its history.
    pub(super) async fn change_writes(
        &self,
        before: Option<&Subscription>,
        after: &Subscription,
        actor: &Actor,
        last_sequence: u64,
    ) -> Result<Vec<Write>> {
        let current_key = key(&after.user_id, CURRENT, after.id);
        let mut writes = vec![history::entry_write(before, after, actor, last_sequence)];
        if !after.is_deleted() {
            writes.push(self.row_write(after));
        } else {
            writes.push(Write::delete(current_key));
            writes.extend(self.deleted_writes(after).await?);
        }
        Ok(writes)
    }

    /// Returns the write that stores a subscription which is not deleted.
    pub(super) fn row_write(&self, subscription: &Subscription) -> Write {
        put(key(&subscription.user_id, CURRENT, subscription.id), subscription)
    }

    /// Returns the writes that keep a deleted subscription, and its health, until they expire.
    async fn deleted_writes(&self, deleted: &Subscription) -> Result<Vec<Write>> {
        let user = &deleted.user_id;
        let expires_at = self.env.now() + RETENTION;
        Ok(vec![
            self.expire_health_write(user, deleted.id, expires_at).await?,
            put(key(user, DELETED, deleted.id), deleted).expiring_at(expires_at),
        ])
    }

    /// Stores a subscription and its history again, with expiries and without unencrypted URLs.
    pub(crate) async fn migrate(&self, subscription: &Subscription) -> Result<()> {
        let user = &subscription.user_id;
        // Fail if the encryption key is wrong. The history's URLs would be sealed beyond recovery.
        if let Some(address) = &subscription.address {
            self.env.vault().open(user, &address.sealed)?;
        }
        self.migrate_history(subscription).await?;
        if !subscription.is_deleted() {
            self.db.rewrite::<Subscription>(&key(user, CURRENT, subscription.id)).await
        } else {
            let writes = self.deleted_writes(subscription).await?;
            self.db.write_all(writes).await
        }
    }
}
