//! What became of each event at each subscription.
//!
//! Sequence numbers are divided into blocks of 64. A batch's attempts are packed into one row for
//! each block that the batch touches, which makes them cheap to write and still quick to find. A
//! delivery that ends unsent also gets a row of its own.

mod performance;
mod read;
mod tally;
mod test_results;
mod write;

use std::sync::Arc;

use bellhook_model::delivery::{Resending, Step, UnsentDelivery};
use bellhook_model::performance::{Performance, Span};
use bellhook_model::{Logged, SubscriptionId};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use self::tally::TallyMark;
pub use self::write::AttemptBatch;
use crate::db::Db;
use crate::environment::Environment;

const BLOCK_SIZE: u64 = 64;
const CACHED_PERFORMANCES: usize = 100;

fn block_of(sequence: u64) -> u64 {
    sequence / BLOCK_SIZE
}

/// The partition of the packed attempts, sorted by block and then by time.
fn attempts_partition(id: SubscriptionId) -> String {
    format!("attempts/{id}")
}

/// The partition of the failed and held deliveries, sorted by sequence number.
fn unsent_partition(id: SubscriptionId) -> String {
    format!("failures/{id}")
}

/// One element of a row of packed attempts.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct StoredStep {
    sequence: u64,
    event_id: String,
    event_type: String,
    step: Step,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mark: Option<TallyMark>,
    /// The step is that of a replay which did not get through, and an earlier attempt did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_delivered_earlier: bool,
}

/// The row of a failed or held delivery.
#[derive(Serialize, Deserialize)]
struct StoredUnsent {
    step: Step,
    #[serde(default)]
    sequence: u64,
    #[serde(default)]
    event_id: String,
    #[serde(default)]
    event_type: String,
    #[serde(default)]
    resending: Resending,
    /// Version 0.1 stored the whole event, in place of the four fields above.
    #[serde(default, skip_serializing)]
    logged: Option<Logged>,
}

impl From<StoredUnsent> for UnsentDelivery {
    fn from(stored: StoredUnsent) -> Self {
        let StoredUnsent { step, sequence, event_id, event_type, resending, logged } = stored;
        let mut unsent = Self { sequence, event_id, event_type, step, resending, event: None };
        if let Some(Logged { sequence, event }) = logged {
            unsent.sequence = sequence;
            unsent.event_id = event.id().into();
            unsent.event_type = event.event_type().into();
            unsent.event = Some(event);
        }
        unsent
    }
}

#[derive(Clone)]
pub struct DeliveryRepo {
    db: Db,
    env: Environment,
    performances: Arc<Cache<(SubscriptionId, Span), Performance>>,
}

impl DeliveryRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        let performances = Arc::new(Cache::new(CACHED_PERFORMANCES));
        Self { db: db.clone(), env: env.clone(), performances }
    }
}
