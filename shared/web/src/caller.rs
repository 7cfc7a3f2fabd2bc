//! Who is calling, and what they may do. A handler names the access that it needs as an argument,
//! and so cannot forget to check it.

use std::collections::BTreeSet;

use axum::extract::{FromRef, FromRequestParts};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use bellhook_model::key::{KeyHash, Scope};
use bellhook_model::{Invalid, Secret, UserId};
use bellhook_store::Store;
use bellhook_store::records::history::Actor;

use crate::{ApiError, ApiResult, Session};

/// A page of another origin cannot send this header without asking first, and is not allowed to.
const FORGERY_GUARD: &str = "x-bellhook-dashboard";

#[derive(Debug, Clone)]
pub struct Caller {
    /// Whose things the request is about.
    pub user: UserId,
    pub actor: Actor,
    pub(crate) key_hash: KeyHash,
    scopes: BTreeSet<Scope>,
}

pub(crate) fn unknown_key() -> ApiError {
    ApiError::new(
        StatusCode::UNAUTHORIZED,
        "AUTH_INVALID",
        "the key is not known here, or was revoked",
    )
}

/// Hashes are compared, and not keys, so the time taken tells nothing of the admin key.
pub(crate) fn is_admin_key(store: &Store, hash: &KeyHash) -> bool {
    store.settings().admin_key.as_ref().is_some_and(|admin_key| KeyHash::of(admin_key) == *hash)
}

impl Caller {
    pub async fn with_key(store: &Store, key: &str) -> ApiResult<Self> {
        Self::with_hash(store, KeyHash::of(&Secret::new(key.trim()))).await
    }

    pub(crate) async fn with_hash(store: &Store, key_hash: KeyHash) -> ApiResult<Self> {
        if is_admin_key(store, &key_hash) {
            return Ok(Self {
                user: UserId::global(),
                actor: Actor::Admin,
                key_hash,
                scopes: BTreeSet::new(),
            });
        }
        let key = store.recent_key_by_hash(&key_hash).await?.ok_or_else(unknown_key)?;
        Ok(Self {
            user: key.user_id,
            actor: Actor::Key { key_id: key.id },
            key_hash,
            scopes: key.scopes,
        })
    }

    /// `None` if the request carries no credentials at all.
    pub async fn if_any(store: &Store, parts: &Parts) -> ApiResult<Option<Self>> {
        let header =
            |name: &str| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let bearer = header(AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let caller = if let Some(key) = bearer.map(|(_, key)| key).or(header("x-api-key")) {
            Self::with_key(store, key).await?
        } else if let Some(session) = Session::cookie(&parts.headers) {
            if !parts.method.is_safe() && header(FORGERY_GUARD).is_none() {
                return Err(ApiError::forbidden(
                    "a cookie alone does not allow changes; send a key",
                ));
            }
            Session::open(store, Session::COOKIE, session).await?
        } else {
            return Ok(None);
        };
        let mut query =
            url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let named = query
            .find(|(name, value)| name == "user_id" && !value.is_empty())
            .map(|(_, user)| user.parse::<UserId>());
        caller
            .acting_as(
                named.transpose().map_err(|error| Invalid::new("user_id", error.to_string()))?,
            )
            .map(Some)
    }

    pub fn is_admin(&self) -> bool {
        self.actor == Actor::Admin
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.is_admin() || self.scopes.contains(&scope)
    }

    pub fn require(&self, scope: Scope) -> ApiResult<()> {
        self.has(scope).then_some(()).ok_or_else(|| {
            ApiError::forbidden(format!("this needs a key with the scope `{}`", scope.name()))
        })
    }

    /// Only the admin key may name a user other than its own.
    pub fn acting_as(self, user: Option<UserId>) -> ApiResult<Self> {
        match user {
            Some(user) if user != self.user && !self.is_admin() => Err(ApiError::forbidden(
                "user_id: names another user, which only the admin key may do",
            )),
            Some(user) => Ok(Self { user, ..self }),
            None => Ok(self),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Caller
where
    Store: FromRef<S>,
{
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let missing = || {
            ApiError::new(
                StatusCode::UNAUTHORIZED,
                "AUTH_REQUIRED",
                "send a key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`",
            )
        };
        Self::if_any(&Store::from_ref(state), parts).await?.ok_or_else(missing)
    }
}

macro_rules! access {
    ($($(#[$doc:meta])* $name:ident: $check:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(pub Caller);

        impl TryFrom<Caller> for $name {
            type Error = ApiError;

            fn try_from(caller: Caller) -> ApiResult<Self> {
                let check: fn(&Caller) -> ApiResult<()> = $check;
                check(&caller).map(|()| Self(caller))
            }
        }

        impl<S: Sync> FromRequestParts<S> for $name
        where
            Store: FromRef<S>,
        {
            type Rejection = ApiError;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
                Caller::from_request_parts(parts, state).await?.try_into()
            }
        }
    )*};
}

access! {
    Publisher: |caller| caller.require(Scope::PublishAny).or_else(|_| caller.require(Scope::Publish));
    /// May see events.
    Reader: |caller| caller.require(Scope::Read);
    /// May see how things are set up, and how they are going.
    Viewer: |caller| caller.require(Scope::Manage).or_else(|_| caller.require(Scope::Read));
    Manager: |caller| caller.require(Scope::Manage);
    Admin: |caller| caller.is_admin().then_some(()).ok_or_else(|| ApiError::forbidden("this needs the admin key"));
}
