//! Reading a range of past ledgers beside the live ones.

use serde::{Deserialize, Serialize};

use super::{Cursor, ScanState};
use crate::Timestamp;

/// Keeps a source's row small. Forgetting a span only makes a later backfill count names again.
const MAX_SPANS: usize = 50;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backfill {
    pub start_ledger: u32,
    pub end_ledger: u32,
    /// The end that the user asked for, until the poller has [settled](Self::settle_end) `end_ledger`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_end: Option<u32>,
    pub cursor: Cursor,
    /// Also tells this backfill from the one before it.
    pub requested_at: Timestamp,
    /// How many of its ledgers no RPC had.
    #[serde(default)]
    pub missed_ledgers: u32,
    #[serde(default)]
    pub cancelled: bool,
    #[serde(default)]
    pub scan: ScanState,
    /// Why the last request for this backfill failed.
    #[serde(default)]
    pub last_error: Option<String>,
    /// When the first of the failures in a row happened.
    #[serde(default)]
    pub failing_since: Option<Timestamp>,
}

impl Backfill {
    pub fn new(start_ledger: u32, end_ledger: u32, now: Timestamp) -> Self {
        Self {
            start_ledger,
            end_ledger,
            requested_end: None,
            cursor: Cursor::before(start_ledger),
            requested_at: now,
            missed_ledgers: 0,
            cancelled: false,
            scan: ScanState::default(),
            last_error: None,
            failing_since: None,
        }
    }

    /// Extends a new backfill towards its requested end, over the ledgers that have been read live.
    ///
    /// The API ends a backfill at the stored tip, which on AWS may be a minute old. The ledgers since
    /// then were read without the member or token that the backfill is for.
    pub fn settle_end(&mut self, live_cursor: Cursor) {
        if !self.cancelled
            && let Some(requested_end) = self.requested_end.take()
        {
            self.end_ledger = self.end_ledger.max(requested_end.min(live_cursor.ledger()));
        }
    }

    /// Copies a user's cancellation from the stored row. The range stays as the user was shown it,
    /// although the poller may have extended its own copy meanwhile.
    pub fn copy_cancellation(&mut self, stored: &Self) {
        self.cancelled = stored.cancelled;
        if stored.cancelled {
            self.end_ledger = stored.end_ledger.max(self.cursor.complete_ledger());
        }
    }

    pub fn record_error(&mut self, message: &str, now: Timestamp) {
        self.last_error = Some(message.into());
        self.failing_since.get_or_insert(now);
    }

    pub fn clear_error(&mut self) {
        self.last_error = None;
        self.failing_since = None;
    }

    pub fn is_running(&self) -> bool {
        !self.cancelled && self.cursor < Cursor::end_of(self.end_ledger)
    }
}

/// The positions between two cursors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Span {
    pub after: Cursor,
    pub through: Cursor,
}

impl Span {
    pub fn contains(&self, position: Cursor) -> bool {
        self.after < position && position <= self.through
    }
}

/// What a source's backfills have read, so that an event that is read twice is counted once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BackfilledSpans(Vec<Span>);

impl BackfilledSpans {
    pub fn contains(&self, position: Cursor) -> bool {
        self.0.iter().any(|span| span.contains(position))
    }

    pub fn add(&mut self, after: Cursor, through: Cursor) {
        match self.0.last_mut() {
            Some(last) if last.through == after => last.through = through,
            _ => self.0.push(Span { after, through }),
        }
        if self.0.len() > MAX_SPANS {
            self.0.remove(0);
        }
    }
}
