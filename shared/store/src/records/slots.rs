//! On AWS each open stream holds a function, so there is a set number of places for them.

use bellhook_model::Timestamp;
use bellhook_model::chance;

use crate::ports::{Condition, Key, Write};
use crate::record::put;
use crate::{Error, Result, Store, layout};

/// How many of the slots one request looks at.
const SAMPLE: u32 = 50;

pub struct Slot {
    key: Key,
    ours: Condition,
}

impl Store {
    /// `None` if all are taken. A slot that is not given back is free again from `until`.
    pub async fn take_slot(&self, until: Timestamp) -> Result<Option<Slot>> {
        let slots = self.settings.stream_slots;
        let first = chance::between(0..slots);
        let keys: Vec<_> =
            (0..slots.min(SAMPLE)).map(|n| layout::stream_slot((first + n) % slots)).collect();
        let taken = self.read_many::<()>(&keys).await?;
        for (key, _) in keys.into_iter().zip(taken).filter(|(_, taken)| taken.is_none()) {
            let write = put(key.clone(), &()).until(until).when(Condition::Absent);
            let ours = write.result();
            match self.table.transact(vec![write]).await {
                Err(Error::Conflict) => {}
                result => return result.map(|()| Some(Slot { key, ours })),
            }
        }
        Ok(None)
    }

    pub async fn give_back(&self, slot: Slot) {
        if let Err(error) = self.table.transact(vec![Write::delete(slot.key).when(slot.ours)]).await
        {
            tracing::warn!(%error, "a stream's slot is left to expire");
        }
    }
}
