//! A lock that is held for as long as its row exists. The row expires, in case its holder crashes.

use bellhook_model::Timestamp;
use bellhook_ports::{Condition, Key, Result, Write};

use crate::db::{Db, put};

pub struct Lock {
    key: Key,
    /// This condition fails once the lock has expired, so a late release cannot free the next holder's.
    still_held: Condition,
}

impl Lock {
    /// Returns `None` if someone holds the lock.
    pub(crate) async fn try_acquire(
        db: &Db,
        key: Key,
        expires_at: Timestamp,
    ) -> Result<Option<Self>> {
        let write = put(key.clone(), &()).expiring_at(expires_at).when(Condition::Absent);
        let still_held = write.postcondition();
        let is_acquired = db.try_transact(vec![write]).await?;
        Ok(is_acquired.then_some(Self { key, still_held }))
    }

    /// A failure is only logged, because the lock then expires.
    pub(crate) async fn release(self, db: &Db) {
        let write = Write::delete(self.key.clone()).when(self.still_held);
        if let Err(error) = db.try_transact(vec![write]).await {
            let Key { partition, sort } = self.key;
            tracing::warn!(%error, partition, sort, "cannot release a lock; it will expire");
        }
    }
}
