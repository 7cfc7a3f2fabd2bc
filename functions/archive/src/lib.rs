//! Moves scheduled notifications that ended long enough ago to the archive.

use bellhook_store::ports::Budget;
use bellhook_store::{Result, Store};

pub async fn run(store: &Store, budget: &Budget) -> Result<()> {
    if store.settings().archive_enabled {
        let archived = store.archive_finished(budget).await?;
        tracing::debug!(archived, "archive run");
    }
    Ok(())
}
