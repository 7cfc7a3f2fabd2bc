//! Another instance that a user's entities are mirrored to.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::subscription::Address;
use crate::{Event, Invalid, Sealed, Timestamp};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Push,
    Pull,
    #[default]
    Bidirectional,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SyncScope {
    #[default]
    All,
    Tagged,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Peer {
    pub id: String,
    pub address: Address,
    pub direction: Direction,
    pub entity_types: Vec<String>,
    pub sync_scope: SyncScope,
    pub shared_secret: Sealed,
    pub target_user_id: String,
    pub active: bool,
    pub updated_at: Timestamp,
}

pub fn check_peer_id(field: &str, id: &str) -> Result<(), Invalid> {
    Invalid::check_label(field, id, 200)
}

impl Peer {
    /// Why this peer is not told of `event`, if it is not.
    pub fn reason_to_skip(&self, event: &Event) -> Option<&'static str> {
        let wanted = |kind: &str| self.entity_types.iter().any(|wanted| wanted == kind);
        let tagged = || {
            let tags = event.json().at("data.sync_peers");
            tags.is_some_and(|tags| tags.items().any(|tag| tag.plain() == self.id))
        };
        if !self.active {
            Some("the peer is inactive")
        } else if self.direction == Direction::Pull {
            Some("the peer only pulls")
        } else if event.entity_id().is_none() || !event.entity_type().is_some_and(wanted) {
            Some("the peer does not take this entity type")
        } else if self.sync_scope == SyncScope::Tagged && !tagged() {
            Some("data.sync_peers does not name the peer")
        } else {
            None
        }
    }
}
