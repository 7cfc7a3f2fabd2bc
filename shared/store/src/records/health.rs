//! The breaker's count. It has a row of its own, so that deliveries leave the subscription alone.

use bellhook_model::{SubscriptionId, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use crate::ports::Write;
use crate::record::put;
use crate::{Result, Store, layout};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// Deliveries that used up their retries since the last one that succeeded.
    pub consecutive_failures: u32,
    /// Those that failed meanwhile through no fault of the receiver's, and so trip nothing.
    #[serde(default)]
    pub refusals: u32,
    pub last_delivered_at: Option<Timestamp>,
}

impl Health {
    pub(super) fn forgiven(self, user: &UserId, id: SubscriptionId) -> Write {
        put(layout::health(user, id), &Self { consecutive_failures: 0, refusals: 0, ..self })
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

    /// Notes a batch's last success, if it had one, and what followed. Returns the breaker's count.
    pub async fn note_outcomes(
        &self,
        user: &UserId,
        id: SubscriptionId,
        batch: Health,
    ) -> Result<u32> {
        let key = layout::health(user, id);
        if batch.last_delivered_at.is_some() {
            return self
                .write_all(vec![put(key, &batch)])
                .await
                .map(|()| batch.consecutive_failures);
        }
        self.update(&key, |health: Option<Health>| {
            let mut health = health.unwrap_or_default();
            health.consecutive_failures += batch.consecutive_failures;
            health.refusals += batch.refusals;
            (Some(put(key.clone(), &health)), health.consecutive_failures)
        })
        .await
    }
}
