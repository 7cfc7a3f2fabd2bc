//! The deliveries that wait their turn or their retry. A row names its events by sequence number,
//! and the events themselves stay in the log.
//!
//! Rows that may be sent now are sorted by sequence number, and retries by their time.

use std::time::Duration;

use bellhook_model::time::DAY;
use bellhook_model::tries::Tries;
use bellhook_model::{SubscriptionId, Timestamp};
use bellhook_ports::{Key, KeyRange, Result, Write, rng};
use serde::{Deserialize, Serialize};

use super::BacklogRepo;
use crate::db::{Page, put, sortable};
use crate::deliveries::{Origin, PendingDelivery};
use crate::pack::pack;

const READY: &str = "ready";
const RETRY: &str = "retry";

/// An ordered subscription has one retry row. More exist only from before it was ordered.
const MAX_RETRY_ROWS_COMPARED: usize = 100;

/// A little longer than the copies of their events are kept.
const RETENTION: Duration = DAY.saturating_mul(32);

fn partition(id: SubscriptionId) -> String {
    format!("waiting/{id}")
}

/// A [`PendingDelivery`] without its events.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WaitingDelivery {
    /// One event, or those of a batch in order.
    pub sequences: Vec<u64>,
    pub origin: Origin,
    pub queued_at: Timestamp,
    #[serde(default, skip_serializing_if = "Tries::is_untried")]
    pub tries: Tries,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_sequence: Option<u64>,
}

impl From<&PendingDelivery> for WaitingDelivery {
    fn from(pending: &PendingDelivery) -> Self {
        Self {
            sequences: pending.events().map(|logged| logged.sequence).collect(),
            origin: pending.origin,
            queued_at: pending.queued_at,
            tries: pending.tries,
            retry_at: pending.retry_at,
            previous_sequence: pending.previous_sequence,
        }
    }
}

/// Up to 64 deliveries that are sent together.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WaitingRow {
    /// In order of sequence number, and never empty.
    pub deliveries: Vec<WaitingDelivery>,
    /// `None` if the row may be sent now.
    pub due: Option<Timestamp>,
    pub planned_at: Timestamp,
    /// A person has skipped the row's one event, and that has yet to be recorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_skipped: bool,
    /// Tells the row from others with the same first event and time.
    id: u32,
}

impl WaitingRow {
    pub fn new(
        mut deliveries: Vec<WaitingDelivery>,
        due: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        deliveries.sort_by_key(|delivery| delivery.sequences[0]);
        Self { deliveries, due, planned_at: now, is_skipped: false, id: rng::any() }
    }

    pub fn skipped(delivery: WaitingDelivery, now: Timestamp) -> Self {
        Self { is_skipped: true, ..Self::new(vec![delivery], None, now) }
    }

    /// Splits deliveries into rows of up to `per_row`, and returns each row with its deliveries.
    pub fn pack(
        deliveries: Vec<PendingDelivery>,
        per_row: usize,
        due: Option<Timestamp>,
        now: Timestamp,
    ) -> impl Iterator<Item = (Self, Vec<PendingDelivery>)> {
        pack(deliveries, per_row, PendingDelivery::bytes).map(move |group| {
            let waiting = group.iter().map(WaitingDelivery::from).collect();
            (Self::new(waiting, due, now), group)
        })
    }

    /// Returns a row with the first request's worth of this one, and a row with the rest. Returns
    /// `None` if there would be no rest.
    pub fn split_first(&self, batch_size: usize, now: Timestamp) -> Option<[Self; 2]> {
        let mut rest = self.deliveries.clone();
        let mut first = rest[0].clone();
        if first.sequences.len() > batch_size {
            rest[0].sequences = first.sequences.split_off(batch_size);
            rest[0].previous_sequence =
                first.previous_sequence.and(first.sequences.last().copied());
        } else {
            rest.remove(0);
        }
        if rest.is_empty() {
            return None;
        }
        Some([Self::new(vec![first], self.due, now), Self::new(rest, self.due, now)])
    }

    /// Like [`Self::split_first`], for the last delivery.
    pub fn split_last(&self, now: Timestamp) -> Option<[Self; 2]> {
        let (last, rest) = self.deliveries.split_last().filter(|(_, rest)| !rest.is_empty())?;
        Some([
            Self::new(vec![last.clone()], self.due, now),
            Self::new(rest.to_vec(), self.due, now),
        ])
    }

    pub fn first_sequence(&self) -> u64 {
        self.deliveries[0].sequences[0]
    }

    pub fn sequences(&self) -> impl Iterator<Item = u64> {
        self.deliveries.iter().flat_map(|delivery| delivery.sequences.iter().copied())
    }

    /// Identifies the row among its subscription's, and is the cursor for the rows after it.
    pub fn sort_key(&self) -> String {
        let position = format!("{}/{:08x}", sortable(self.first_sequence()), self.id);
        match self.due {
            None => format!("{READY}/{position}"),
            Some(due) => format!("{RETRY}/{}/{position}", sortable(due.millis() as u64)),
        }
    }
}

impl BacklogRepo {
    /// Lists the rows that may be sent now, in order of sequence number.
    pub async fn ready_rows(
        &self,
        id: SubscriptionId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<WaitingRow>> {
        let range = KeyRange::all(partition(id)).under(READY).after(cursor).limit(limit);
        self.db.full_page(range).await
    }

    pub async fn all_ready_rows(&self, id: SubscriptionId) -> Result<Vec<WaitingRow>> {
        self.db.all(KeyRange::all(partition(id)).under(READY)).await
    }

    pub async fn last_ready_row(&self, id: SubscriptionId) -> Result<Option<WaitingRow>> {
        let range = KeyRange::all(partition(id)).under(READY).descending().limit(1);
        Ok(self.db.page(range).await?.items.pop())
    }

    /// Lists the rows that wait for a time, soonest first.
    pub async fn retry_rows(
        &self,
        id: SubscriptionId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<WaitingRow>> {
        let range = KeyRange::all(partition(id)).under(RETRY).after(cursor).limit(limit);
        self.db.full_page(range).await
    }

    pub async fn all_rows(
        &self,
        id: SubscriptionId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<WaitingRow>> {
        self.db.partition_page(partition(id), cursor, limit).await
    }

    /// Returns the row with the earliest event, which is the next of an ordered subscription.
    pub async fn first_in_order(&self, id: SubscriptionId) -> Result<Option<WaitingRow>> {
        let mut rows = self.ready_rows(id, None, 1).await?.items;
        rows.extend(self.retry_rows(id, None, MAX_RETRY_ROWS_COMPARED).await?.items);
        Ok(rows.into_iter().min_by_key(WaitingRow::first_sequence))
    }

    /// Stores rows. The caller must then wake the backlog's job.
    pub async fn add_rows(&self, id: SubscriptionId, rows: &[WaitingRow]) -> Result<()> {
        self.db.write_all(self.replacement_writes(id, &[], rows)).await
    }

    /// Replaces a row that has been attempted with what is left of it, atomically.
    pub async fn replace_row(
        &self,
        id: SubscriptionId,
        old: &WaitingRow,
        new: &[WaitingRow],
    ) -> Result<()> {
        self.db.table.transact(self.replacement_writes(id, std::slice::from_ref(old), new)).await
    }

    pub(super) fn replacement_writes(
        &self,
        id: SubscriptionId,
        removed: &[WaitingRow],
        added: &[WaitingRow],
    ) -> Vec<Write> {
        let key = |row: &WaitingRow| Key::new(partition(id), row.sort_key());
        let expires_at = self.env.now() + RETENTION;
        let deletes = removed.iter().map(|row| Write::delete(key(row)));
        let puts = added.iter().map(|row| put(key(row), row).expiring_at(expires_at));
        deletes.chain(puts).collect()
    }
}
