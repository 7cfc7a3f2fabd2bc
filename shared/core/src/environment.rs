//! What any part of a process may use without touching storage.

use std::sync::Arc;

use bellhook_model::{Settings, Timestamp};
use bellhook_ports::Clock;

use crate::metrics::Metrics;
use crate::vault::Vault;

/// Where Bellhook runs. Code asks this only where AWS's limits or prices call for another way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hosting {
    /// Any number of copies run at once over DynamoDB and SQS, and each may die unnoticed.
    Lambda,
    /// `bellhook serve`: one process has the data to itself.
    Server,
}

impl Hosting {
    /// How many users a cache on an event's path holds. A server meets all users in turn, whereas a
    /// function may have only 128 MB.
    pub fn cached_users(self) -> usize {
        match self {
            Self::Lambda => 1_000,
            Self::Server => 10_000,
        }
    }

    /// How many subscriptions a delivery worker caches. A user may have several.
    pub fn cached_subscriptions(self) -> usize {
        match self {
            Self::Lambda => 5_000,
            Self::Server => 20_000,
        }
    }
}

/// The clock, settings, vault and metrics of this process. Cheap to clone.
#[derive(Clone)]
pub struct Environment(Arc<Shared>);

struct Shared {
    clock: Arc<dyn Clock>,
    settings: Settings,
    vault: Vault,
    metrics: Metrics,
    hosting: Hosting,
}

impl Environment {
    pub fn new(clock: Arc<dyn Clock>, vault: Vault, settings: Settings, hosting: Hosting) -> Self {
        Self(Arc::new(Shared { clock, settings, vault, metrics: Metrics::default(), hosting }))
    }

    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.0.clock
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn hosting(&self) -> Hosting {
        self.0.hosting
    }

    pub fn vault(&self) -> &Vault {
        &self.0.vault
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }
}
