//! Keeps recently used subscriptions in memory, so that a busy one is not read for every job.

use std::sync::Arc;
use std::time::Duration;

use bellhook_core::peers::PeerRepo;
use bellhook_core::subscriptions::SubscriptionRepo;
use bellhook_core::users::{UserHead, UserRepo};
use bellhook_core::{Core, Environment};
use bellhook_model::peer::Peer;
use bellhook_model::{Subscription, SubscriptionId, Timestamp, UserId};
use bellhook_ports::Result;
use quick_cache::sync::Cache;

use crate::load_destination::{self, DestinationOrReason};

/// A change to a subscription has to reach queued work within five seconds.
const FRESH_FOR: Duration = Duration::from_secs(2);

/// A subscription with everything else that its deliveries need.
pub struct LoadedSubscription {
    pub subscription: Subscription,
    /// The subscription was read at this version of its user's subscriptions, or a later one.
    pub version: u64,
    pub destination: DestinationOrReason,
    pub peer: Option<Peer>,
    /// Whether the user's preferences have the channel turned off.
    pub is_turned_off: bool,
    read_at: Timestamp,
}

impl LoadedSubscription {
    fn is_usable(&self, min_version: u64, current_at: Timestamp, now: Timestamp) -> bool {
        let unchanged_at = self.read_at.max(current_at);
        let is_fresh = (unchanged_at..unchanged_at + FRESH_FOR).contains(&now);
        // A stopped subscription is always read again, so that nothing is held after it resumes.
        is_fresh && self.version >= min_version && self.subscription.is_active()
    }
}

pub struct SubscriptionCache {
    subscriptions: SubscriptionRepo,
    peers: PeerRepo,
    users: UserRepo,
    env: Environment,
    cache: Cache<SubscriptionId, Arc<LoadedSubscription>>,
}

impl SubscriptionCache {
    pub fn new(core: &Core) -> Self {
        Self {
            subscriptions: core.subscriptions.clone(),
            peers: core.peers.clone(),
            users: core.users.clone(),
            env: core.env.clone(),
            cache: Cache::new(core.env.hosting().cached_subscriptions()),
        }
    }

    /// Returns the subscription as it is now, or `None` if it was deleted.
    pub async fn get_latest(
        &self,
        user: &UserId,
        id: SubscriptionId,
    ) -> Result<Option<Arc<LoadedSubscription>>> {
        let now = self.env.now();
        let head = self.users.head(user).await?;
        self.get_for_head(user, id, &head, now).await
    }

    /// Returns the subscription at the version of a head that was read at `read_at`.
    pub async fn get_for_head(
        &self,
        user: &UserId,
        id: SubscriptionId,
        head: &UserHead,
        read_at: Timestamp,
    ) -> Result<Option<Arc<LoadedSubscription>>> {
        // An erasure deletes subscriptions with no further version, so a cached one would never go.
        if head.is_being_erased() {
            return Ok(None);
        }
        self.get(user, id, head.version, read_at).await
    }

    /// Returns the subscription at `version` or later, or `None` if it was deleted. `current_at` is a
    /// time at which the user's head had that version.
    pub async fn get(
        &self,
        user: &UserId,
        id: SubscriptionId,
        version: u64,
        current_at: Timestamp,
    ) -> Result<Option<Arc<LoadedSubscription>>> {
        let now = self.env.now();
        if let Some(cached) = self.cache.get(&id)
            && cached.is_usable(version, current_at, now)
        {
            return Ok(Some(cached));
        }

        let stored = self.subscriptions.get(user, id).await?;
        let Some(subscription) = stored.filter(|stored| !stored.is_deleted()) else {
            return Ok(None);
        };
        let mut peer = None;
        let destination = match &subscription.filter.sync_peer_id {
            Some(peer_id) if subscription.goes_to_peer() => {
                peer = self.peers.get(user, peer_id).await?;
                load_destination::for_peer(&self.env, &subscription, peer.as_ref())?
            }
            _ => load_destination::for_subscription(self.env.vault(), &subscription)?,
        };
        let is_turned_off = !self.users.preferences(user).await?.allows(subscription.method);

        let loaded = Arc::new(LoadedSubscription {
            subscription,
            version,
            destination,
            peer,
            is_turned_off,
            read_at: now,
        });
        self.cache.insert(id, loaded.clone());
        Ok(Some(loaded))
    }
}
