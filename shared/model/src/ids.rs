//! Identifiers, each a type of its own so that one cannot stand in for another.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Timestamp;
use crate::chance;

/// SHA-256 over parts that cannot run into each other.
pub fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

fn uuid_from(bytes: &[u8; 32]) -> Uuid {
    uuid::Builder::from_random_bytes(std::array::from_fn(|i| bytes[i])).into_uuid()
}

/// The 40 hex digits of an event id that follows from `parts`.
pub fn derived_event_id(parts: &[&[u8]]) -> String {
    hex::encode(&digest(parts)[..20])
}

/// Where the ids of events published without one come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventIdSeed {
    at: Timestamp,
    entropy: [u8; 12],
}

impl EventIdSeed {
    pub fn new(at: Timestamp) -> Self {
        Self { at, entropy: chance::any() }
    }

    /// Ids begin with the time, so that an ordered index of them grows at one end.
    pub fn id(&self, position: u16) -> String {
        let time = &self.at.millis().to_be_bytes()[2..];
        hex::encode([time, &self.entropy, &position.to_be_bytes()].concat())
    }
}

macro_rules! uuid_ids {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        pub struct $name(Uuid);

        impl $name {
            pub fn random() -> Self {
                Self(uuid_from(&chance::any()))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, uuid::Error> {
                text.trim().parse().map(Self)
            }
        }
    )*};
}

uuid_ids!(SubscriptionId, SourceId, KeyId, ReplayId, DeliveryId, ScheduleId, Token);

impl ScheduleId {
    /// A notification is delivered under its own id.
    pub fn delivery(self) -> DeliveryId {
        DeliveryId(self.0)
    }
}

impl SubscriptionId {
    /// The id of this subscription's delivery of an event, the same on every retry and replay.
    pub fn delivery(&self, event_id: &str) -> DeliveryId {
        DeliveryId(uuid_from(&digest(&[self.0.as_bytes(), event_id.as_bytes()])))
    }

    pub fn entity_id(&self) -> String {
        format!("ent_{}", hex::encode(&digest(&[self.0.as_bytes()])[..12]))
    }
}

/// Safe to use in a row key and as an SQS message group.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct UserId(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("must be 1 to 100 letters, digits or any of . _ - @ : + | =")]
pub struct BadUserId;

impl UserId {
    /// The user that the admin key acts as.
    pub fn global() -> Self {
        Self("global".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for UserId {
    type Err = BadUserId;

    fn from_str(text: &str) -> Result<Self, BadUserId> {
        let allowed = |b: u8| b.is_ascii_alphanumeric() || b"._-@:+|=".contains(&b);
        let valid = (1..=100).contains(&text.len()) && text.bytes().all(allowed);
        valid.then(|| Self(text.into())).ok_or(BadUserId)
    }
}

impl TryFrom<String> for UserId {
    type Error = BadUserId;

    fn try_from(text: String) -> Result<Self, BadUserId> {
        text.parse()
    }
}

impl fmt::Display for UserId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
