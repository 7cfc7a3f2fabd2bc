//! Stores the attempts of one batch.

use std::collections::{BTreeMap, BTreeSet};

use bellhook_model::delivery::{DeliveryRecord, Outcome, Resending, Step, UnsentDelivery};
use bellhook_model::tally::Tally;
use bellhook_model::{Logged, Subscription, SubscriptionId};
use bellhook_ports::{Key, Result, Write, rng};

use super::{
    BLOCK_SIZE, DeliveryRepo, StoredStep, StoredUnsent, TallyMark, attempts_partition, block_of,
    unsent_partition,
};
use crate::db::{FAILURE_RETENTION, put, sortable};
use crate::pack::pack;

fn unsent_key(id: SubscriptionId, sequence: u64) -> Key {
    Key::new(unsent_partition(id), sortable(sequence))
}

/// The steps of one subscription's deliveries, collected so that they are written together.
pub struct AttemptBatch {
    subscription_id: SubscriptionId,
    steps_by_group: BTreeMap<StepGroup, Vec<StoredStep>>,
    unsent_writes: Vec<Write>,
}

/// The steps that may share a row.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StepGroup {
    block: u64,
    /// A failure outlives the log. So must each step that follows one, or the delivery would show
    /// as failed again once that step had expired.
    outlives_log: bool,
}

impl AttemptBatch {
    pub fn new(subscription_id: SubscriptionId) -> Self {
        Self { subscription_id, steps_by_group: BTreeMap::new(), unsent_writes: Vec::new() }
    }

    /// Lists the delivery as failed or held. The caller must keep its event.
    pub fn list_as_unsent(&mut self, logged: &Logged, step: Step, resending: Resending) {
        let expires_at = step.at + FAILURE_RETENTION;
        let unsent = StoredUnsent {
            step,
            sequence: logged.sequence,
            event_id: logged.event.id().into(),
            event_type: logged.event.event_type().into(),
            resending,
            logged: None,
        };
        let write = put(unsent_key(self.subscription_id, logged.sequence), &unsent);
        self.unsent_writes.push(write.expiring_at(expires_at));
    }

    /// Takes the delivery off the list of failed and held ones, if it is there.
    pub fn unlist(&mut self, sequence: u64) {
        self.unsent_writes.push(Write::delete(unsent_key(self.subscription_id, sequence)));
    }

    pub fn add(&mut self, logged: &Logged, step: Step) {
        let outlives_log = step.outcome.is_unsent();
        self.add_to_group(logged, step, outlives_log);
    }

    /// Adds a step of a delivery that is being sent again, and so may have failed before.
    pub fn add_resent(&mut self, logged: &Logged, step: Step) {
        self.add_to_group(logged, step, true);
    }

    fn add_to_group(&mut self, logged: &Logged, step: Step, outlives_log: bool) {
        let Logged { sequence, event } = logged;
        let group = StepGroup { block: block_of(*sequence), outlives_log };
        self.steps_by_group.entry(group).or_default().push(StoredStep {
            sequence: *sequence,
            event_id: event.id().into(),
            event_type: event.event_type().into(),
            step,
            mark: None,
            was_delivered_earlier: false,
        });
    }

    /// Leaves it to `tally` to count the batch's delivery.
    pub fn mark(&mut self, tally: &Tally, latency_ms: i64) {
        for stored in self.steps_by_group.values_mut().flatten() {
            stored.mark = Some(TallyMark { tally: tally.id, latency_ms });
        }
    }
}

/// The bytes that a step's texts would take if JSON escaped every character as `\u0000`.
fn max_text_bytes(stored: &StoredStep) -> usize {
    let response = stored.step.exchange.as_ref().map_or(0, |exchange| exchange.response.len());
    let reason = stored.step.reason.as_ref().map_or(0, String::len);
    6 * (response + reason + stored.event_id.len() + stored.event_type.len())
}

impl DeliveryRepo {
    /// A delivery that is listed as failed or held is still owed after its resending was skipped. So
    /// that step of `batch` takes the listed outcome, and only its reason tells of the skip.
    pub async fn keep_listed_outcomes(
        &self,
        subscription: &Subscription,
        batch: &mut AttemptBatch,
    ) -> Result<()> {
        let key_of = |stored: &StoredStep| unsent_key(subscription.id, stored.sequence);
        let resent = batch.steps_by_group.iter_mut().filter(|(group, _)| group.outlives_log);
        let mut skips: Vec<_> = resent
            .flat_map(|(_, steps)| steps)
            .filter(|stored| stored.step.outcome == Outcome::Skipped)
            .collect();
        // A skip that a person chose changes the listing itself.
        skips.retain(|stored| {
            let key = key_of(stored);
            !batch.unsent_writes.iter().any(|write| write.key == key)
        });

        let keys: Vec<_> = skips.iter().map(|stored| key_of(stored)).collect();
        let listings = self.db.get_many::<StoredUnsent>(&keys).await?;
        for (stored, listing) in skips.into_iter().zip(listings) {
            if let Some(listing) = listing {
                let listed = DeliveryRecord::from(UnsentDelivery::from(listing));
                stored.step.outcome = listed.latest(subscription).outcome;
            }
        }
        Ok(())
    }

    /// A replay's step outlives the success that came before it. So the steps of `batch` for these
    /// `sequences` note any such success, and the event goes on showing as delivered.
    pub async fn note_earlier_successes(
        &self,
        batch: &mut AttemptBatch,
        sequences: &BTreeSet<u64>,
    ) -> Result<()> {
        if sequences.is_empty() {
            return Ok(());
        }
        let records = self.get_many(batch.subscription_id, sequences).await?;
        for stored in batch.steps_by_group.values_mut().flatten() {
            let record = records.get(&stored.sequence);
            stored.was_delivered_earlier = record.is_some_and(DeliveryRecord::was_delivered);
        }
        Ok(())
    }

    pub async fn save_attempts(&self, batch: AttemptBatch) -> Result<()> {
        let now = self.env.now();
        let mut writes = batch.unsent_writes;
        for (StepGroup { block, outlives_log }, steps) in batch.steps_by_group {
            let mut retention = self.env.settings().event_retention;
            if outlives_log {
                retention = retention.max(FAILURE_RETENTION);
            }
            for steps in pack(steps, BLOCK_SIZE as usize, max_text_bytes) {
                // The random suffix keeps apart the rows that are written in the same millisecond.
                let suffix: u32 = rng::any();
                let sort = format!("{}/{:012x}{suffix:08x}", sortable(block), now.millis());
                let key = Key::new(attempts_partition(batch.subscription_id), sort);
                writes.push(self.db.put_large(key, &steps).expiring_at(now + retention));
            }
        }
        self.db.write_all(writes).await
    }
}
