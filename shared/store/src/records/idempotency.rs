//! What the first request with an `Idempotency-Key` decided, so that a repeat decides the same.

use bellhook_model::UserId;
use bellhook_model::ids::digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::record::put;
use crate::{Result, Store, layout};

#[derive(Serialize, Deserialize)]
struct Remembered<T> {
    body_hash: String,
    decision: T,
}

pub struct Request<'a> {
    pub user: &'a UserId,
    pub route: &'a str,
    pub key: &'a str,
    /// In canonical form, so that spacing and the order of fields do not count.
    pub body: &'a str,
}

impl Store {
    pub async fn knows_request(&self, request: &Request<'_>) -> Result<bool> {
        Ok(self
            .table
            .get(&layout::idempotency(request.user, request.route, request.key))
            .await?
            .is_some())
    }

    /// The decision that goes with the key: `proposed` the first time. `None` if the key was first
    /// used with another body. Keys are remembered for as long as event ids are.
    pub async fn decide_once<T>(&self, request: Request<'_>, proposed: T) -> Result<Option<T>>
    where
        T: Clone + Serialize + DeserializeOwned,
    {
        let key = layout::idempotency(request.user, request.route, request.key);
        let body_hash = hex::encode(digest(&[request.body.as_bytes()]));
        let first = Remembered { body_hash, decision: proposed };
        let expiry = self.now() + self.settings.event_retention;
        self.update(&key, |earlier: Option<Remembered<T>>| match earlier {
            Some(earlier) => {
                (None, (earlier.body_hash == first.body_hash).then_some(earlier.decision))
            }
            None => (Some(put(key.clone(), &first).until(expiry)), Some(first.decision.clone())),
        })
        .await
    }
}
