//! What became of each event at each subscription.
//!
//! A batch's attempts are packed into one row for each span of sequence numbers that it touches,
//! which makes them cheap to write and still quick to find. A delivery that ends unsent also gets
//! a row of its own, with the event in it.

use std::collections::{BTreeMap, BTreeSet};

use bellhook_model::chance;
use bellhook_model::{Logged, SubscriptionId, Timestamp};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::FAILURE_RETENTION;
use crate::layout::{self, ordered};
use crate::ports::{Key, Range, Write};
use crate::record::{decode, pack, put};
use crate::{Page, Result, Store};

const SPAN: u64 = 64;

/// How many deliveries one page of a filtered list may look through.
const MAX_SCANNED: usize = 5_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Delivered,
    Retrying,
    Failed,
    /// Kept for the catch-up, because the subscription was paused or tripped.
    Held,
    /// Left out on purpose, by a preference for instance.
    Skipped,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Delivered => "delivered",
            Self::Retrying => "retrying",
            Self::Failed => "failed",
            Self::Held => "held",
            Self::Skipped => "skipped",
        }
    }

    /// Whether the delivery has ended with its event still owed.
    pub fn is_unsent(self) -> bool {
        matches!(self, Self::Failed | Self::Held)
    }
}

/// One request to a receiver.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Exchange {
    pub status: Option<u16>,
    pub duration_ms: u64,
    /// The start of the answer.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub response: String,
}

/// One step of a delivery: an attempt, or a decision not to make one.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub at: Timestamp,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Exchange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_attempt_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Entry {
    sequence: u64,
    event_id: String,
    event_type: String,
    step: Step,
}

impl Entry {
    /// Of its text, were JSON to escape every character.
    fn most_bytes(&self) -> usize {
        let Step { exchange, reason, .. } = &self.step;
        let texts = [
            exchange.as_ref().map(|it| &it.response),
            reason.as_ref(),
            Some(&self.event_id),
            Some(&self.event_type),
        ];
        6 * texts.into_iter().flatten().map(String::len).sum::<usize>()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unsent {
    pub logged: Logged,
    pub step: Step,
}

#[derive(Debug, Clone)]
pub struct Delivery {
    pub sequence: u64,
    pub event_id: String,
    pub event_type: String,
    /// Oldest first, and never empty.
    pub steps: Vec<Step>,
}

impl Delivery {
    pub fn last_step(&self) -> &Step {
        self.steps.last().expect("a delivery is made of its steps")
    }
}

impl From<Unsent> for Delivery {
    fn from(Unsent { logged: Logged { sequence, event }, step }: Unsent) -> Self {
        let (event_id, event_type) = (event.id().into(), event.event_type().into());
        Self { sequence, event_id, event_type, steps: vec![step] }
    }
}

/// The steps of one batch, to be written together.
pub struct Ledger {
    subscription_id: SubscriptionId,
    spans: BTreeMap<u64, Vec<Entry>>,
    writes: Vec<Write>,
}

impl Ledger {
    pub fn new(subscription_id: SubscriptionId) -> Self {
        Self { subscription_id, spans: BTreeMap::new(), writes: Vec::new() }
    }

    /// `may_be_listed` says that an earlier delivery of the event may have ended unsent.
    pub fn note(&mut self, logged: &Logged, step: Step, may_be_listed: bool) {
        let Logged { sequence, event } = logged;
        let key = || Key::new(layout::failures(self.subscription_id), ordered(*sequence));
        if step.outcome.is_unsent() {
            let unsent = Unsent { logged: logged.clone(), step: step.clone() };
            self.writes.push(put(key(), &unsent).until(step.at + FAILURE_RETENTION));
        } else if may_be_listed && step.outcome == Outcome::Delivered {
            self.writes.push(Write::delete(key()));
        }
        let (event_id, event_type) = (event.id().into(), event.event_type().into());
        let entry = Entry { sequence: *sequence, event_id, event_type, step };
        self.spans.entry(sequence / SPAN).or_default().push(entry);
    }
}

fn gather(mut entries: Vec<Entry>) -> BTreeMap<u64, Delivery> {
    entries.sort_by_key(|entry| entry.step.at);
    let mut deliveries = BTreeMap::new();
    for Entry { sequence, event_id, event_type, step } in entries {
        let new = Delivery { sequence, event_id, event_type, steps: Vec::new() };
        deliveries.entry(sequence).or_insert(new).steps.push(step);
    }
    deliveries
}

impl Store {
    pub async fn write_ledger(&self, ledger: Ledger) -> Result<()> {
        let Ledger { subscription_id, spans, mut writes } = ledger;
        let now = self.now();
        for (span, entries) in spans {
            for entries in pack(entries, SPAN as usize, Entry::most_bytes) {
                let has_unsent = entries.iter().any(|entry| entry.step.outcome.is_unsent());
                let at_least = if has_unsent { FAILURE_RETENTION } else { Default::default() };
                let sort =
                    format!("{}/{:012x}{:08x}", ordered(span), now.millis(), chance::any::<u32>());
                let row = put(Key::new(layout::attempts(subscription_id), sort), &entries);
                writes.push(row.until(now + self.settings.event_retention.max(at_least)));
            }
        }
        self.write_all(writes).await
    }

    async fn deliveries_in_span(
        &self,
        id: SubscriptionId,
        span: u64,
    ) -> Result<BTreeMap<u64, Delivery>> {
        let packs: Vec<Vec<Entry>> =
            self.read_all(Range::all(layout::attempts(id)).under(ordered(span))).await?;
        Ok(gather(packs.into_iter().flatten().collect()))
    }

    /// `None` until the first attempt has ended.
    pub async fn delivery(&self, id: SubscriptionId, sequence: u64) -> Result<Option<Delivery>> {
        Ok(self.deliveries_in_span(id, sequence / SPAN).await?.remove(&sequence))
    }

    /// Those before the sequence number `before`, newest first. A filtered page may be short, even
    /// empty, and still have a next.
    pub async fn deliveries(
        &self,
        id: SubscriptionId,
        outcome: Option<Outcome>,
        before: u64,
        limit: usize,
    ) -> Result<Page<Delivery>> {
        if let Some(outcome) = outcome.filter(|outcome| outcome.is_unsent()) {
            return self.unsent_deliveries(id, outcome, before, limit).await;
        }
        let range = Range::all(layout::attempts(id)).through(ordered(before / SPAN + 1));
        let mut rows = self.rows(range.descending().limit(100));
        let (mut items, mut scanned, mut span_entries) = (Vec::new(), 0, Vec::<Entry>::new());
        loop {
            let entries: Vec<Entry> =
                rows.try_next().await?.as_ref().map_or(Ok(Vec::new()), decode)?;
            let span = |entries: &[Entry]| entries.first().map(|entry| entry.sequence / SPAN);
            if span(&entries) != span(&span_entries) {
                let whole_span = gather(std::mem::take(&mut span_entries));
                for (sequence, delivery) in
                    whole_span.into_iter().rev().filter(|(n, _)| *n < before)
                {
                    if items.len() == limit || scanned == MAX_SCANNED {
                        return Ok(Page { items, next: Some((sequence + 1).to_string()) });
                    }
                    scanned += 1;
                    if outcome.is_none_or(|wanted| wanted == delivery.last_step().outcome) {
                        items.push(delivery);
                    }
                }
            }
            if entries.is_empty() {
                return Ok(Page { items, next: None });
            }
            span_entries.extend(entries);
        }
    }

    async fn unsent_deliveries(
        &self,
        id: SubscriptionId,
        outcome: Outcome,
        before: u64,
        limit: usize,
    ) -> Result<Page<Delivery>> {
        let range = Range::all(layout::failures(id)).descending().after(Some(&ordered(before)));
        let mut rows = self.rows(range.limit(limit + 1));
        let (mut found, mut scanned, mut next) = (Vec::new(), 0, None);
        while let Some(row) = rows.try_next().await? {
            let unsent = Delivery::from(decode::<Unsent>(&row)?);
            if found.len() == limit || scanned == MAX_SCANNED {
                next = Some((unsent.sequence + 1).to_string());
                break;
            }
            scanned += 1;
            if unsent.last_step().outcome == outcome {
                found.push(unsent);
            }
        }
        let mut detailed = BTreeMap::new();
        for span in found.iter().map(|unsent| unsent.sequence / SPAN).collect::<BTreeSet<_>>() {
            detailed.append(&mut self.deliveries_in_span(id, span).await?);
        }
        let items =
            found.into_iter().map(|brief| detailed.remove(&brief.sequence).unwrap_or(brief));
        Ok(Page { items: items.collect(), next })
    }

    /// Failed and held deliveries in a range of sequence numbers, oldest first.
    pub async fn unsent(
        &self,
        id: SubscriptionId,
        after: u64,
        through: u64,
        limit: usize,
    ) -> Result<Vec<Unsent>> {
        if after >= through {
            return Ok(Vec::new());
        }
        let range =
            Range::all(layout::failures(id)).from(ordered(after + 1)).through(ordered(through));
        Ok(self.page(range.limit(limit)).await?.items)
    }
}
