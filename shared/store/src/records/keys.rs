//! API keys: a row by hash to sign in with, one by user to list, and one by id to revoke.

use std::time::Duration;

use bellhook_model::key::{ApiKey, KeyHash};
use bellhook_model::{KeyId, UserId};
use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::users::registration;
use crate::ports::{Key, Range, Write};
use crate::record::put;
use crate::{Page, Result, Store, layout};

/// A key that was found is trusted for this long, and revoking one takes as long.
const TRUSTED_FOR: Duration = Duration::from_millis(100);

/// Each with the time just before it was read.
pub(crate) type RecentKeys = Cache<KeyHash, (ApiKey, Instant)>;

fn rows(key: &ApiKey) -> [Key; 3] {
    [
        layout::key_by_hash(&key.hash),
        Key::new(layout::keys(&key.user_id), key.id),
        layout::key_by_id(key.id),
    ]
}

impl Store {
    pub async fn create_key(&self, key: &ApiKey) -> Result<()> {
        let writes = rows(key).map(|row| put(row, key));
        self.table.transact(writes.into_iter().chain([registration(&key.user_id)]).collect()).await
    }

    pub async fn key(&self, id: KeyId) -> Result<Option<ApiKey>> {
        self.read(&layout::key_by_id(id)).await
    }

    pub async fn key_by_hash(&self, hash: &KeyHash) -> Result<Option<ApiKey>> {
        self.read(&layout::key_by_hash(hash)).await
    }

    /// Spares a busy key a read for each request. It may find a key whose revoking has not yet
    /// returned, so it will not do for a check that is not made again.
    pub async fn recent_key_by_hash(&self, hash: &KeyHash) -> Result<Option<ApiKey>> {
        let now = Instant::now();
        let is_trusted = |(_, read_at): &(_, Instant)| now - *read_at < TRUSTED_FOR;
        if let Some((key, _)) = self.recent_keys.get(hash).filter(is_trusted) {
            return Ok(Some(key));
        }
        let found = self.key_by_hash(hash).await?;
        Ok(found.inspect(|key| self.recent_keys.insert(hash.clone(), (key.clone(), now))))
    }

    pub async fn keys(
        &self,
        user: &UserId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<ApiKey>> {
        self.page(Range::all(layout::keys(user)).after(cursor).limit(limit)).await
    }

    pub async fn revoke_key(&self, key: &ApiKey) -> Result<()> {
        self.commit_with_new_version(&key.user_id, rows(key).map(Write::delete).into()).await?;
        tokio::time::sleep(TRUSTED_FOR).await;
        Ok(())
    }
}
