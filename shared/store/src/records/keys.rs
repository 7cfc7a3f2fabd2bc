//! API keys: a row by hash to sign in with, and one by user to list.

use bellhook_model::key::{ApiKey, KeyHash};
use bellhook_model::{KeyId, UserId};

use super::users::registration;
use crate::ports::{Key, Range, Write};
use crate::record::put;
use crate::{Page, Result, Store, layout};

fn by_user(user: &UserId, id: KeyId) -> Key {
    Key::new(layout::keys(user), id)
}

impl Store {
    pub async fn create_key(&self, key: &ApiKey) -> Result<()> {
        let rows =
            [layout::key_by_hash(&key.hash), by_user(&key.user_id, key.id)].map(|at| put(at, key));
        self.table.transact(rows.into_iter().chain([registration(&key.user_id)]).collect()).await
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

    /// False if there is no such key.
    pub async fn revoke_key(&self, user: &UserId, id: KeyId) -> Result<bool> {
        let Some(key) = self.read::<ApiKey>(&by_user(user, id)).await? else { return Ok(false) };
        let rows = [layout::key_by_hash(&key.hash), by_user(user, id)].map(Write::delete);
        self.table.transact(rows.into()).await.map(|()| true)
    }
}
