//! Noticing that a test network has been reset, and following the new one.

use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::source::{
    BackfilledSpans, Cursor, Expiry, Gap, Ledger, ScanState, SourceErrorKind,
};

use super::{Attempts, TrackedSource};

/// Without close times, only a healthy node this far behind for this long counts as a reset.
const RESET_DISTANCE_LEDGERS: u32 = 720;
const RESET_AFTER: Duration = Duration::from_secs(600);

impl TrackedSource {
    /// On one network, a lower ledger never closes later. So a ledger that is no higher than the
    /// source's tip, and yet closed after it, belongs to a new network.
    pub fn is_of_newer_network(&self, ledger: Ledger) -> bool {
        let tip = self.source.tip;
        let Some(ledger_closed_at) = ledger.closed_at else { return false };
        let Some(tip_closed_at) = tip.closed_at else { return false };
        ledger.sequence <= tip.sequence && ledger_closed_at > tip_closed_at
    }

    /// Whether the ledger comes from a node that still serves the network from before a reset.
    pub fn is_of_older_network(&self, ledger: Ledger) -> bool {
        let tip = self.source.tip;
        let Some(ledger_closed_at) = ledger.closed_at else { return false };
        let Some(tip_closed_at) = tip.closed_at else { return false };
        self.source.resets > 0 && ledger.sequence > tip.sequence && ledger_closed_at < tip_closed_at
    }

    /// The weaker sign of a reset, for nodes that report no close times.
    pub fn has_long_been_far_above(&self, latest: Ledger, now: Timestamp) -> bool {
        let has_close_times = latest.closed_at.is_some() && self.source.tip.closed_at.is_some();
        let distance = self.source.cursor.ledger().saturating_sub(latest.sequence);
        let has_waited = self.source.last_error.as_ref().is_some_and(|error| {
            error.kind == SourceErrorKind::LaggingNode && now.since(error.since) >= RESET_AFTER
        });
        !has_close_times && distance >= RESET_DISTANCE_LEDGERS && has_waited
    }

    /// Starts again from the `oldest` ledger of the new network.
    pub fn follow_new_network(&mut self, oldest: u32, latest: Ledger, now: Timestamp) {
        let source = &mut self.source;
        let first_lost_ledger = source.cursor.complete_ledger() + 1;
        source.resets += 1;
        source.first_ledger = oldest;
        source.cursor = Cursor::before(oldest);
        source.tip = latest;
        source.tip_seen_at = Some(now);
        source.stuck_tip = None;
        source.scan = ScanState::default();
        source.last_error = None;
        source.in_transit = None;
        source.expiry = Expiry::default();
        source.backfilled = BackfilledSpans::default();
        if let Some(backfill) = source.backfill.as_mut().filter(|backfill| backfill.is_running()) {
            backfill.missed_ledgers += backfill.end_ledger - backfill.cursor.complete_ledger();
            backfill.cursor = Cursor::end_of(backfill.end_ledger);
        }
        self.live = Attempts::default();
        self.backfill = Attempts::default();
        self.record_gap(Gap::network_reset(first_lost_ledger, now), now);
    }
}
