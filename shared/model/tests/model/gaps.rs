//! A source keeps only so many gaps, and must forget no missing ledger to stay within that.

use bellhook_model::Timestamp;
use bellhook_model::source::{Gap, GapCause, Gaps};

const NOW: Timestamp = Timestamp::EPOCH;

/// Records gaps of one ledger each, at 1,000, 1,010 and so on.
fn record_many(gaps: &mut Gaps) {
    for ledger in (1_000..1_500).step_by(10) {
        gaps.record(Gap::retention(ledger..=ledger, NOW));
    }
}

#[test]
fn the_oldest_gap_is_kept_although_the_next_has_another_cause() {
    let mut gaps = Gaps::default();
    gaps.record(Gap::retention(10..=19, NOW));
    gaps.record(Gap::new(GapCause::NotLogged, 30..=39, NOW));
    record_many(&mut gaps);

    assert_eq!(gaps.all().len(), 20);
    assert_eq!(gaps.first_open_ledger(), Some(10));
    assert!(gaps.open().any(|gap| gap.cause == GapCause::NotLogged));
    assert!((1_000..1_500).step_by(10).all(|ledger| gaps.contains(ledger)));
}

#[test]
fn a_gap_of_an_earlier_network_never_counts_for_the_present_one() {
    let mut gaps = Gaps::default();
    gaps.record(Gap::new(GapCause::ChildPath, 5..=5, NOW));
    gaps.record(Gap::network_reset(50, NOW));
    record_many(&mut gaps);

    assert_eq!(gaps.first_open_ledger(), Some(1_000));
    assert_eq!(gaps.all()[0].cause, GapCause::NetworkReset);
}

#[test]
fn only_an_open_gap_of_the_present_network_has_recurred_in_a_backfill() {
    let mut gaps = Gaps::default();
    gaps.record(Gap::new(GapCause::Malformed, 5..=6, NOW));
    assert!(gaps.recurred_in(&(6..=9)).is_some());
    assert!(gaps.recurred_in(&(7..=9)).is_none());

    gaps.record(Gap::network_reset(50, NOW));
    assert!(gaps.recurred_in(&(1..=60)).is_none());

    gaps.record(Gap::new(GapCause::ChildPath, 8..=8, NOW));
    gaps.dismiss_all();
    assert!(gaps.recurred_in(&(1..=60)).is_none());
}
