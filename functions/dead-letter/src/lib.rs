//! Moves messages from the dead-letter queue into the table, where they are listed and can be
//! sent again.

use async_trait::async_trait;
use bellhook_store::Store;
use bellhook_store::ports::{Budget, Consumer, Incoming};
use futures_util::future::join_all;

pub struct DeadLetters(pub Store);

#[async_trait]
impl Consumer for DeadLetters {
    async fn consume(&self, batch: Vec<Incoming>, _budget: Budget) -> Vec<String> {
        let store = async |Incoming { id, group, body }: Incoming| {
            let stored = self.0.store_dead_letter(&body).await;
            tracing::error!(
                group,
                is_stored = stored.is_ok(),
                "a message kept failing, and is now a dead letter"
            );
            stored.is_err().then_some(id)
        };
        join_all(batch.into_iter().map(store)).await.into_iter().flatten().collect()
    }
}
