//! One lock for each delivery queue on AWS. A copy of the queue's function holds it while it
//! finishes a long invocation, so that the other copies know to go on receiving.

use std::time::Duration;

use bellhook_model::QueueName;
use bellhook_ports::Result;

use crate::db::{Db, instance_key};
use crate::environment::Environment;
use crate::lock::Lock;

#[derive(Clone)]
pub struct FinishLockRepo {
    db: Db,
    env: Environment,
}

impl FinishLockRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        Self { db: db.clone(), env: env.clone() }
    }

    /// Returns `None` if another copy is finishing. The lock expires after `lifetime`.
    pub async fn try_acquire(&self, queue: QueueName, lifetime: Duration) -> Result<Option<Lock>> {
        let key = instance_key(&format!("finishing-{}", queue.name()));
        Lock::try_acquire(&self.db, key, self.env.now() + lifetime).await
    }

    pub async fn release(&self, lock: Lock) {
        lock.release(&self.db).await;
    }
}
