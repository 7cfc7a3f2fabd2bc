//! API keys, and what they allow.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::digest;
use crate::{KeyId, Secret, Timestamp, UserId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Publish,
    /// Publishing for whichever user an event names.
    PublishAny,
    Read,
    Manage,
    Email,
    Sms,
    Sqs,
    Eventbridge,
}

impl Scope {
    pub const DEFAULT: [Self; 3] = [Self::Publish, Self::Read, Self::Manage];

    pub fn name(self) -> &'static str {
        match self {
            Self::Publish => "publish",
            Self::PublishAny => "publish_any",
            Self::Read => "read",
            Self::Manage => "manage",
            Self::Email => "email",
            Self::Sms => "sms",
            Self::Sqs => "sqs",
            Self::Eventbridge => "eventbridge",
        }
    }
}

/// Everything about a key but the key itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApiKey {
    pub id: KeyId,
    pub user_id: UserId,
    pub name: Option<String>,
    pub scopes: BTreeSet<Scope>,
    pub created_at: Timestamp,
    pub hash: KeyHash,
}

/// Keys are long and random, so a fast hash is enough.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyHash(pub String);

impl KeyHash {
    pub fn of(key: &Secret) -> Self {
        Self(hex::encode(digest(&[key.expose().as_bytes()])))
    }
}
