//! Work that goes on after the request that asked for it.

use std::time::Duration;

use bellhook_model::ids::Token;
use bellhook_model::{ReplayId, SubscriptionId, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::Envelope;
use crate::ports::QueueName;
use crate::{Result, Store};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// Queue the next events of a replay.
    Replay { subscription_id: SubscriptionId, replay_id: ReplayId, asked_at: Timestamp },
    /// Announce a trip of the breaker, and from then on probe the receiver.
    Trip { subscription_id: SubscriptionId, trip: Token, probes: u32, asked_at: Timestamp },
    /// Remove the members of a deleted list.
    EmptyList { name: String, asked_at: Timestamp },
}

impl Chore {
    /// A chore is queued before the record that it works on is written, so that no crash can leave
    /// the record without its chore. This gives the write time to land.
    pub const HEAD_START: Duration = Duration::from_millis(250);

    /// A record that has not appeared by now never will: the request that queued the chore failed.
    pub const PATIENCE: Duration = Duration::from_secs(120);

    pub fn asked_at(&self) -> Timestamp {
        let (Self::Replay { asked_at, .. }
        | Self::Trip { asked_at, .. }
        | Self::EmptyList { asked_at, .. }) = self;
        *asked_at
    }
}

impl Store {
    pub async fn queue_chore(&self, user: &UserId, chore: Chore, delay: Duration) -> Result<()> {
        let due = self.now() + delay;
        self.send(&[Envelope::new(QueueName::Replay, user.to_string(), user.clone(), due, chore)])
            .await
    }
}
