//! The breaker's count. It has a row of its own, so that deliveries leave the subscription alone.

use bellhook_model::{SubscriptionId, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use crate::ports::Write;
use crate::record::put;
use crate::{Result, Store, layout};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Health {
    /// Deliveries that used up their retries since the last one that succeeded.
    pub consecutive_failures: u32,
    pub last_delivered_at: Option<Timestamp>,
}

impl Health {
    pub(super) fn forgiven(self, user: &UserId, id: SubscriptionId) -> Write {
        put(layout::health(user, id), &Self { consecutive_failures: 0, ..self })
    }
}

impl Store {
    pub async fn health(&self, user: &UserId, id: SubscriptionId) -> Result<Health> {
        Ok(self.read(&layout::health(user, id)).await?.unwrap_or_default())
    }

    pub async fn health_of_each(
        &self,
        user: &UserId,
        ids: &[SubscriptionId],
    ) -> Result<Vec<Health>> {
        let keys: Vec<_> = ids.iter().map(|id| layout::health(user, *id)).collect();
        Ok(self.read_many(&keys).await?.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// Notes a success, if there was one, and the failures that followed it. Returns the count.
    pub async fn note_outcomes(
        &self,
        user: &UserId,
        id: SubscriptionId,
        delivered_at: Option<Timestamp>,
        failures: u32,
    ) -> Result<u32> {
        let key = layout::health(user, id);
        if delivered_at.is_some() {
            let health = Health { consecutive_failures: failures, last_delivered_at: delivered_at };
            return self.write_all(vec![put(key, &health)]).await.map(|()| failures);
        }
        self.update(&key, |health: Option<Health>| {
            let mut health = health.unwrap_or_default();
            health.consecutive_failures += failures;
            (Some(put(key.clone(), &health)), health.consecutive_failures)
        })
        .await
    }
}
