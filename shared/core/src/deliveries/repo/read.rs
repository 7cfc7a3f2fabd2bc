//! Finds and lists deliveries.

use std::collections::{BTreeMap, BTreeSet};

use bellhook_model::delivery::{DeliveryRecord, Outcome, UnsentDelivery};
use bellhook_model::{Subscription, SubscriptionId};
use bellhook_ports::{KeyRange, Result};
use futures_util::TryStreamExt;

use super::{
    DeliveryRepo, StoredStep, StoredUnsent, attempts_partition, block_of, unsent_partition,
};
use crate::db::{Page, decode, sortable};

/// How many deliveries one page of a filtered list may examine.
const MAX_SCANNED: usize = 5_000;

/// Groups steps into deliveries, by sequence number.
fn assemble(mut steps: Vec<StoredStep>) -> BTreeMap<u64, DeliveryRecord> {
    steps.sort_by_key(|stored| stored.step.at);
    let mut deliveries = BTreeMap::new();
    for StoredStep { sequence, event_id, event_type, step, was_delivered_earlier, .. } in steps {
        let new = DeliveryRecord {
            sequence,
            event_id,
            event_type,
            steps: Vec::new(),
            was_delivered_earlier,
        };
        let record = deliveries.entry(sequence).or_insert(new);
        record.steps.push(step);
        record.was_delivered_earlier |= was_delivered_earlier;
    }
    deliveries
}

/// Fills one page from deliveries that are offered newest first.
struct PageBuilder<'a> {
    subscription: &'a Subscription,
    outcome: Option<Outcome>,
    limit: usize,
    scanned: usize,
    page: Page<DeliveryRecord>,
}

impl<'a> PageBuilder<'a> {
    fn new(subscription: &'a Subscription, outcome: Option<Outcome>, limit: usize) -> Self {
        Self {
            subscription,
            outcome,
            limit,
            scanned: 0,
            page: Page { items: Vec::new(), next: None },
        }
    }

    /// Keeps the delivery if it has the wanted outcome. Returns false if the page was already
    /// complete, in which case the next page starts with this delivery.
    fn offer(&mut self, delivery: DeliveryRecord) -> bool {
        if self.page.items.len() == self.limit || self.scanned == MAX_SCANNED {
            self.page.next = Some((delivery.sequence + 1).to_string());
            return false;
        }
        self.scanned += 1;
        if self.outcome.is_none_or(|wanted| delivery.is_listed_as(wanted, self.subscription)) {
            self.page.items.push(delivery);
        }
        true
    }
}

impl DeliveryRepo {
    /// Returns `None` until the delivery's first attempt has ended.
    pub async fn get(&self, id: SubscriptionId, sequence: u64) -> Result<Option<DeliveryRecord>> {
        Ok(self.read_block(id, block_of(sequence)).await?.remove(&sequence))
    }

    /// Returns the deliveries of those of `sequences` that have one, by sequence number.
    pub async fn get_many(
        &self,
        id: SubscriptionId,
        sequences: &BTreeSet<u64>,
    ) -> Result<BTreeMap<u64, DeliveryRecord>> {
        let blocks: BTreeSet<_> = sequences.iter().copied().map(block_of).collect();
        let mut records = BTreeMap::new();
        for block in blocks {
            let in_block = self.read_block(id, block).await?.into_iter();
            records.extend(in_block.filter(|(sequence, _)| sequences.contains(sequence)));
        }
        Ok(records)
    }

    /// Lists the deliveries before the sequence number `before`, newest first. When filtered by
    /// outcome, a page may be short, or even empty, and still have a next page.
    pub async fn list(
        &self,
        subscription: &Subscription,
        outcome: Option<Outcome>,
        before: u64,
        limit: usize,
    ) -> Result<Page<DeliveryRecord>> {
        let id = subscription.id;
        let builder = PageBuilder::new(subscription, outcome, limit);
        if outcome.is_some_and(Outcome::is_unsent) {
            self.list_from_unsent(id, before, builder).await
        } else {
            self.list_from_attempts(id, before, builder).await
        }
    }

    /// Returns the failed and held deliveries in `after + 1..=through`, oldest first.
    pub async fn unsent(
        &self,
        id: SubscriptionId,
        after: u64,
        through: u64,
        limit: usize,
    ) -> Result<Vec<UnsentDelivery>> {
        if after >= through {
            return Ok(Vec::new());
        }
        let range = KeyRange::all(unsent_partition(id))
            .from(sortable(after + 1))
            .through(sortable(through))
            .limit(limit);
        let page = self.db.full_page::<StoredUnsent>(range).await?;
        Ok(page.items.into_iter().map(UnsentDelivery::from).collect())
    }

    async fn list_from_attempts(
        &self,
        id: SubscriptionId,
        before: u64,
        mut builder: PageBuilder<'_>,
    ) -> Result<Page<DeliveryRecord>> {
        let range = KeyRange::all(attempts_partition(id)).through(sortable(block_of(before) + 1));
        let mut rows = self.db.rows(range.descending().limit(100));
        let block_of_steps =
            |steps: &[StoredStep]| steps.first().map(|step| block_of(step.sequence));
        // A delivery's steps may be in any row of its block, so a block is offered only once all
        // of its rows have been read.
        let mut block_steps = Vec::new();
        loop {
            let row_steps: Vec<StoredStep> = match rows.try_next().await? {
                Some(row) => decode(&row)?,
                None => Vec::new(),
            };
            if block_of_steps(&row_steps) != block_of_steps(&block_steps) {
                let deliveries = assemble(std::mem::take(&mut block_steps));
                for delivery in deliveries.into_values().rev() {
                    if delivery.sequence < before && !builder.offer(delivery) {
                        return Ok(builder.page);
                    }
                }
            }
            if row_steps.is_empty() {
                return Ok(builder.page);
            }
            block_steps.extend(row_steps);
        }
    }

    async fn list_from_unsent(
        &self,
        id: SubscriptionId,
        before: u64,
        mut builder: PageBuilder<'_>,
    ) -> Result<Page<DeliveryRecord>> {
        let range = KeyRange::all(unsent_partition(id)).descending().after(Some(&sortable(before)));
        let mut rows = self.db.rows(range.limit(builder.limit + 1));
        while let Some(row) = rows.try_next().await? {
            let unsent = UnsentDelivery::from(decode::<StoredUnsent>(&row)?);
            if !builder.offer(unsent.into()) {
                break;
            }
        }

        // An unsent row has only the last step. The packed attempts have them all.
        let mut page = builder.page;
        let sequences = page.items.iter().map(|delivery| delivery.sequence).collect();
        let mut complete = self.get_many(id, &sequences).await?;
        for delivery in &mut page.items {
            if let Some(with_all_steps) = complete.remove(&delivery.sequence) {
                *delivery = with_all_steps;
            }
        }
        Ok(page)
    }

    async fn read_block(
        &self,
        id: SubscriptionId,
        block: u64,
    ) -> Result<BTreeMap<u64, DeliveryRecord>> {
        let range = KeyRange::all(attempts_partition(id)).under(sortable(block));
        let rows: Vec<Vec<StoredStep>> = self.db.all(range).await?;
        Ok(assemble(rows.into_iter().flatten().collect()))
    }
}
