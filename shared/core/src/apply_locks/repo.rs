//! One row for each user whose configuration is being applied.

use std::time::Duration;

use bellhook_model::UserId;
use bellhook_ports::Result;

use crate::db::{Db, single_row_key};
use crate::environment::Environment;
use crate::lock::Lock;

/// The lock of a request that has crashed ends after this long, which is API Gateway's limit.
const LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct ApplyLockRepo {
    db: Db,
    env: Environment,
}

impl ApplyLockRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        Self { db: db.clone(), env: env.clone() }
    }

    /// Returns `None` if another request holds the user's lock.
    pub async fn try_acquire(&self, user: &UserId) -> Result<Option<Lock>> {
        let key = single_row_key(format!("apply-lock/{user}"));
        Lock::try_acquire(&self.db, key, self.env.now() + LIFETIME).await
    }

    pub async fn release(&self, lock: Lock) {
        lock.release(&self.db).await;
    }
}
