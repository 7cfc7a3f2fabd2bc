//! A source's events that are on the queue, and not yet known to be in the log.
//!
//! A queue message's receipt shows that it and all of the source's messages before it are in the
//! log. So only two receipts need to be kept.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backfill::Span;
use super::status::SLOW_QUEUE_AFTER;
use super::{Cursor, Gap, GapCause, Source};
use crate::Timestamp;
use crate::ids::Token;
use crate::time::DAY;

/// Queued events that have not reached the log in this time become a gap.
const GIVE_UP_AFTER: Duration = DAY.saturating_mul(7);

/// This is longer than [`GIVE_UP_AFTER`], so that a poller notices a missing receipt before it could
/// be taken for an expired one.
pub const RECEIPT_RETENTION: Duration = DAY.saturating_mul(14);

/// Keeps a source's row small. The live cursor and a backfill need one span each.
const MAX_SPANS_PER_MILESTONE: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Milestone {
    /// Version 0.1 stored the last event that it had queued, and had no receipts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_id: Option<String>,
    /// The ledger that is complete once the milestone is passed.
    pub ledger: u32,
    /// Missing in rows of version 0.1.
    #[serde(default)]
    pub queued_at: Option<Timestamp>,
    #[serde(default)]
    pub receipt: Option<Token>,
    /// Covers the pages that were queued since the milestone before. Missing in rows of version 0.1.
    #[serde(default)]
    spans: Vec<Span>,
}

impl Milestone {
    /// Takes over the pages of a milestone that this one replaces.
    fn absorb(&mut self, earlier: Self) {
        let spans = &mut self.spans;
        spans.extend(earlier.spans);
        spans.sort_unstable_by_key(|span| span.after);
        // Joining the two nearest spans covers the fewest ledgers that are not on the queue.
        let distance_to_previous = |&index: &usize| {
            spans[index].after.ledger().saturating_sub(spans[index - 1].through.ledger())
        };
        if spans.len() > MAX_SPANS_PER_MILESTONE
            && let Some(index) = (1..spans.len()).min_by_key(distance_to_previous)
        {
            let later = spans.remove(index);
            spans[index - 1].through = spans[index - 1].through.max(later.through);
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InTransit {
    pub logged_through: u32,
    /// An early message, and then the latest if there is another.
    pub milestones: Vec<Milestone>,
}

impl InTransit {
    /// The early milestone is kept. Under steady load, the latest message alone would always be one
    /// that has not arrived yet.
    fn add(&mut self, mut latest: Milestone) {
        while self.milestones.len() > 1 {
            latest.absorb(self.milestones.remove(1));
        }
        self.milestones.push(latest);
    }

    /// Keeps the queued events from vouching for any ledger after this one, which has turned out to
    /// hold more events.
    pub(super) fn limit_to(&mut self, ledger: u32) {
        self.logged_through = self.logged_through.min(ledger);
        for milestone in &mut self.milestones {
            milestone.ledger = milestone.ledger.min(ledger);
        }
    }
}

impl Source {
    /// Records that a page's events are on the queue, once the cursor has moved past them.
    /// The move was from `after` to `through`, and `complete_before` is what
    /// [`Self::complete_through_ledger`] was before it.
    pub fn record_queued(
        &mut self,
        receipt: Token,
        after: Cursor,
        through: Cursor,
        complete_before: u32,
        now: Timestamp,
    ) {
        let milestone = Milestone {
            event_id: None,
            ledger: self.read_without_gaps(),
            queued_at: Some(now),
            receipt: Some(receipt),
            spans: vec![Span { after, through }],
        };
        let empty = InTransit { logged_through: complete_before, milestones: Vec::new() };
        self.in_transit.get_or_insert(empty).add(milestone);
    }

    /// The earliest milestone that has not been passed.
    pub fn next_milestone(&self) -> Option<&Milestone> {
        self.in_transit.as_ref()?.milestones.first()
    }

    /// The receipt of the source's latest message, unless that is known to be in the log.
    pub fn latest_receipt(&self) -> Option<Token> {
        self.in_transit.as_ref()?.milestones.last()?.receipt
    }

    /// Records that the events up to [`Self::next_milestone`] have reached the log.
    pub fn pass_milestone(&mut self) {
        let Some(in_transit) = &mut self.in_transit else { return };
        in_transit.logged_through = in_transit.milestones.remove(0).ledger;
        if in_transit.milestones.is_empty() {
            self.in_transit = None;
        }
    }

    /// Whether the event at `position` is in a page whose events may still be on the queue, or in
    /// a dead letter.
    pub fn may_be_in_transit(&self, position: Cursor) -> bool {
        self.spans_in_transit().any(|span| span.contains(position))
            || self.gaps.is_not_logged(position.ledger())
    }

    /// Whether a backfill has to wait before it reads from `after` to `through` again. While events
    /// of that range are on the queue, the log cannot tell which ones the earlier read left out.
    /// It does not wait for late events, since they may never come.
    pub fn must_wait_for_log(&self, after: Cursor, through: Cursor, now: Timestamp) -> bool {
        let overlaps = |span: &Span| span.after < through && after < span.through;
        // A milestone of version 0.1 has no time, and counts as late.
        let queued_at = self.next_milestone().and_then(|milestone| milestone.queued_at);
        let is_on_time = queued_at.is_some_and(|queued_at| now.since(queued_at) < SLOW_QUEUE_AFTER);
        is_on_time && self.spans_in_transit().any(overlaps)
    }

    fn spans_in_transit(&self) -> impl Iterator<Item = &Span> {
        let milestones = self.in_transit.iter().flat_map(|in_transit| &in_transit.milestones);
        milestones.flat_map(|milestone| &milestone.spans)
    }

    /// Whether queued events have been missing from the log for so long that they will not come.
    pub fn has_lost_events(&self, now: Timestamp) -> bool {
        self.has_waited_for_log(GIVE_UP_AFTER, now)
    }

    /// Whether the backfill was requested while queued events were late, and is going to read the
    /// first ledger that they hold back.
    pub fn is_backfill_for_late_events(&self) -> bool {
        let Some(backfill) = &self.backfill else { return false };
        let Some(in_transit) = &self.in_transit else { return false };
        self.has_waited_for_log(SLOW_QUEUE_AFTER, backfill.requested_at)
            && backfill.cursor <= Cursor::end_of(in_transit.logged_through)
            && backfill.end_ledger > in_transit.logged_through
    }

    /// Stops waiting for the queued events, and returns the gap that has to stand for them.
    pub fn stop_waiting_for_log(&mut self, now: Timestamp) -> Option<Gap> {
        // A backfill's events may be of ledgers that counted as complete already.
        let before_pages = self.spans_in_transit().map(|span| span.after.complete_ledger());
        let logged_through = before_pages.fold(self.in_transit.as_ref()?.logged_through, u32::min);
        self.in_transit = None;
        let ledgers = logged_through + 1..=self.cursor.ledger();
        (!ledgers.is_empty()).then(|| Gap::new(GapCause::NotLogged, ledgers, now))
    }

    fn has_waited_for_log(&self, limit: Duration, at: Timestamp) -> bool {
        let queued_at = self.next_milestone().and_then(|milestone| milestone.queued_at);
        queued_at.is_some_and(|queued_at| at.since(queued_at) >= limit)
    }
}
