//! The two ports that a backend implements, and every record and message above them.

mod error;
mod layout;
mod record;
mod vault;

pub mod messages;
pub mod ports;
pub mod records;

use std::sync::Arc;

use bellhook_model::{Settings, Timestamp};

pub use error::{Error, Result};
pub use record::{Contention, Page};
pub use vault::Vault;

use ports::{Clock, Queue, Table};

/// All that a function needs of the world it runs in. Cheap to clone.
///
/// Each module of [`records`] adds the methods for its kind of record.
#[derive(Clone)]
pub struct Store {
    table: Arc<dyn Table>,
    queue: Arc<dyn Queue>,
    clock: Arc<dyn Clock>,
    vault: Arc<Vault>,
    settings: Arc<Settings>,
}

impl Store {
    pub fn new(
        table: Arc<dyn Table>,
        queue: Arc<dyn Queue>,
        clock: Arc<dyn Clock>,
        vault: Vault,
        settings: Settings,
    ) -> Self {
        Self { table, queue, clock, vault: Arc::new(vault), settings: Arc::new(settings) }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Removes up to `limit` expired rows where the backend does not, and says how many.
    pub async fn sweep(&self, limit: usize) -> Result<usize> {
        self.table.sweep(limit).await
    }
}
