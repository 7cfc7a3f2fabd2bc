//! A dashboard's cookie or sign-in link. It stands for a key without holding it, so that it ends
//! when the key is revoked.

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use bellhook_model::ids::Token;
use bellhook_model::key::KeyHash;
use bellhook_model::{Sealed, Timestamp, UserId};
use bellhook_store::Store;
use serde::{Deserialize, Serialize};

use crate::caller::unknown_key;
use crate::{ApiResult, Caller};

pub const SESSION_COOKIE: &str = "bellhook_session";

#[derive(Serialize, Deserialize)]
pub struct Session {
    id: Token,
    key_hash: KeyHash,
    user: UserId,
    until: Timestamp,
}

impl Session {
    pub const COOKIE: &str = "dashboard session";
    pub const LINK: &str = "sign-in link";

    pub fn seal(store: &Store, purpose: &str, caller: &Caller, until: Timestamp) -> String {
        let (key_hash, user) = (caller.key_hash.clone(), caller.user.clone());
        let session = Self { id: Token::random(), key_hash, user, until };
        let text = serde_json::to_string(&session).expect("a session is flat");
        store.vault().seal_for(purpose, &text).0
    }

    fn unseal(store: &Store, purpose: &str, sealed: &str) -> Option<Self> {
        let text = store.vault().open_for(purpose, &Sealed(sealed.into())).ok()?;
        serde_json::from_str(text.expose()).ok().filter(|it: &Self| store.now() < it.until)
    }

    pub async fn open(store: &Store, purpose: &str, sealed: &str) -> ApiResult<Caller> {
        let session = Self::unseal(store, purpose, sealed).ok_or_else(unknown_key)?;
        if store.has_session_ended(session.id).await? {
            return Err(unknown_key());
        }
        Caller::with_hash(store, session.key_hash).await?.acting_as(Some(session.user))
    }

    /// From now on, no copy of the request's cookie works.
    pub async fn end(store: &Store, request: &HeaderMap) -> ApiResult<()> {
        match Self::cookie(request).and_then(|sealed| Self::unseal(store, Self::COOKIE, sealed)) {
            Some(session) => Ok(store.end_session(session.id, session.until).await?),
            None => Ok(()),
        }
    }

    pub(crate) fn cookie(request: &HeaderMap) -> Option<&str> {
        let lines = request.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies = lines.flat_map(|line| line.split(';'));
        cookies.find_map(|cookie| cookie.trim().strip_prefix(SESSION_COOKIE)?.strip_prefix('='))
    }
}
