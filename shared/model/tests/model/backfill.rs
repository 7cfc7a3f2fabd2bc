//! A page of a backfill may still be on its way when the user cancels it.

use bellhook_model::Timestamp;
use bellhook_model::source::{Backfill, Cursor};

#[test]
fn a_cancelled_backfill_keeps_its_end_whenever_the_poller_learns_of_it() {
    let running =
        Backfill { requested_end: Some(u32::MAX), ..Backfill::new(11, 100, Timestamp::EPOCH) };
    let cancelled = Backfill { cancelled: true, ..running.clone() };
    let live_cursor = Cursor::end_of(101);

    let mut learns_first = running.clone();
    learns_first.copy_cancellation(&cancelled);
    learns_first.settle_end(live_cursor);
    assert_eq!(learns_first.end_ledger, 100);

    let mut learns_late = running;
    learns_late.settle_end(live_cursor);
    assert_eq!(learns_late.end_ledger, 101);
    learns_late.copy_cancellation(&cancelled);
    assert_eq!(learns_late.end_ledger, 100);
}
