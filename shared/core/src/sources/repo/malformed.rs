//! What an RPC sent for a source that could not be decoded, kept for the user to inspect.

use bellhook_model::{SourceId, Timestamp};
use bellhook_ports::{Key, KeyRange, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::SourceRepo;
use crate::db::{FAILURE_RETENTION, Update, put};

fn partition(id: SourceId) -> String {
    format!("malformed/{id}")
}

/// Something from the RPC that could not be made into an event.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Malformed {
    pub noticed_at: Timestamp,
    pub reason: String,
    /// The start of what the RPC sent.
    pub received: String,
}

impl SourceRepo {
    /// Returns false if an entry with this `fingerprint` has been saved before.
    pub async fn save_malformed(
        &self,
        id: SourceId,
        fingerprint: &str,
        malformed: &Malformed,
    ) -> Result<bool> {
        let key = Key::new(partition(id), fingerprint);
        let expires_at = malformed.noticed_at + FAILURE_RETENTION;
        let save_if_new = |stored: Option<Malformed>| match stored {
            Some(_) => Update::Keep(false),
            None => Update::Write(put(key.clone(), malformed).expiring_at(expires_at), true),
        };
        self.db.update(&key, save_if_new).await
    }

    pub async fn malformed(&self, id: SourceId, limit: usize) -> Result<Vec<Malformed>> {
        let range = KeyRange::all(partition(id)).descending().limit(limit);
        Ok(self.db.full_page(range).await?.items)
    }
}
