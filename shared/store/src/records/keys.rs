//! API keys: a row by hash to sign in with, one by user to list, and one by id to revoke.

use bellhook_model::key::{ApiKey, KeyHash};
use bellhook_model::{KeyId, UserId};

use super::users::registration;
use crate::ports::{Key, Range, Write};
use crate::record::put;
use crate::{Page, Result, Store, layout};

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

    pub async fn keys(
        &self,
        user: &UserId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<ApiKey>> {
        self.page(Range::all(layout::keys(user)).after(cursor).limit(limit)).await
    }

    pub async fn revoke_key(&self, key: &ApiKey) -> Result<()> {
        self.commit_with_new_version(&key.user_id, rows(key).map(Write::delete).into()).await
    }
}
