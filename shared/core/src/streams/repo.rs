//! A fixed number of numbered slots. A slot has a row for as long as a stream holds it.

use bellhook_model::Timestamp;
use bellhook_ports::{Key, Result, rng};

use crate::db::Db;
use crate::environment::Environment;
use crate::lock::Lock;

/// How many slots one request examines, starting from a random one.
const SLOTS_EXAMINED: u32 = 50;

fn key(number: u32) -> Key {
    Key::new("stream-slots", number)
}

#[derive(Clone)]
pub struct StreamSlotRepo {
    db: Db,
    env: Environment,
}

impl StreamSlotRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        Self { db: db.clone(), env: env.clone() }
    }

    /// Returns `None` if no free slot is found. A slot that is never released expires at `expires_at`.
    pub async fn acquire(&self, expires_at: Timestamp) -> Result<Option<Lock>> {
        let slot_count = self.env.settings().stream_slots;
        let first = rng::between(0..slot_count);
        let offsets = 0..slot_count.min(SLOTS_EXAMINED);
        let keys: Vec<_> = offsets.map(|offset| key((first + offset) % slot_count)).collect();
        let holders = self.db.get_many::<()>(&keys).await?;
        for (key, holder) in keys.into_iter().zip(holders) {
            if holder.is_some() {
                continue;
            }
            if let Some(slot) = Lock::try_acquire(&self.db, key, expires_at).await? {
                return Ok(Some(slot));
            }
        }
        Ok(None)
    }

    pub async fn release(&self, slot: Lock) {
        slot.release(&self.db).await;
    }
}
