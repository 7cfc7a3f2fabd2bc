//! Tests of the schedule alone, with a map in place of the file and clocks that a test moves.

mod harness;
mod properties;

use std::time::Duration;

use self::harness::Harness;
use super::Limits;
use super::limits::{MAX_QUEUE_BYTES, MAX_RECENT_PER_TENANT, RECENT_FOR};

const GROWING: Limits = Limits {
    batches_per_group: 8,
    grows: true,
    batch_bytes: 64 * 1024,
    budget: Duration::from_secs(10),
};

#[test]
fn a_slow_group_gets_over_a_thousand_batches_of_one_small_message() {
    let mut queue = Harness::new(GROWING);
    for _ in 0..1_500 {
        queue.send("user/slow", 1_300);
        assert_eq!(queue.start_all(), 1);
        queue.idle_for(RECENT_FOR / 4);
    }
}

#[test]
fn ten_slow_groups_each_get_thousands_of_small_messages() {
    let mut queue = Harness::new(GROWING);
    let groups: Vec<_> = (0..10).map(|number| format!("user/{number}")).collect();
    for group in &groups {
        queue.store(group, 5_000, 1_300);
    }
    queue.fill();
    for group in &groups {
        assert!(queue.messages_in_flight(group) > 2_000);
    }
}

#[test]
fn a_slow_group_gets_over_a_hundred_large_messages() {
    let mut queue = Harness::new(GROWING);
    queue.store("user/slow", 1_000, 200_000);
    queue.fill();
    assert!((150..=170).contains(&queue.messages_in_flight("user/slow")));
}

#[test]
fn large_messages_start_as_many_batches_at_once_as_small_ones() {
    let mut queue = Harness::new(GROWING);
    queue.store("user/slow", 100, 200_000);
    assert_eq!(queue.start_all(), GROWING.batches_per_group);
}

#[test]
fn a_group_whose_batches_end_quickly_does_not_grow() {
    let mut queue = Harness::new(GROWING);
    queue.store("user/fast", 5_000, 1_300);
    for _ in 0..10 {
        assert_eq!(queue.start_all(), GROWING.batches_per_group);
        queue.idle_for(RECENT_FOR / 2);
        assert_eq!(queue.start_all(), 0);
        queue.finish_all();
    }
}

#[test]
fn a_group_with_fixed_limits_does_not_grow() {
    let mut queue = Harness::new(Limits::new(1, 1_000));
    queue.store("user/slow", 10, 1_000);
    queue.fill();
    assert_eq!(queue.running.len(), 1);
}

#[test]
fn a_burst_of_groups_starts_few_batches_and_another_tenant_goes_next() {
    let mut queue = Harness::new(GROWING);
    for number in 0..10_000 {
        queue.store(&format!("noisy/{number}"), 1, 200);
    }
    assert_eq!(queue.start_all(), MAX_RECENT_PER_TENANT.batches);

    queue.idle_for(RECENT_FOR);
    queue.send("quiet/only", 1_300);
    assert_eq!(&*queue.start_next().unwrap(), "quiet/only");
}

#[test]
fn a_new_message_does_not_wait_for_the_burst_of_its_own_tenant() {
    let mut queue = Harness::new(GROWING);
    for number in 0..1_000 {
        queue.store(&format!("user/{number}"), 1, 200);
    }
    queue.idle_for(RECENT_FOR);
    queue.send("user/live", 1_300);
    assert_eq!(&*queue.start_next().unwrap(), "user/live");
}

#[test]
fn tenants_whose_batches_hang_leave_room_for_another() {
    for tenants in [1, 20, 2_000] {
        let mut queue = Harness::new(GROWING);
        for number in 0..20_000 {
            queue.store(&format!("{}/{number}", number % tenants), 1, 1_300);
        }
        queue.fill();
        assert!(queue.running.len() < 20_000);
        assert!(queue.bytes_in_flight() < MAX_QUEUE_BYTES);

        queue.send("quiet/only", 1_300);
        assert_eq!(&*queue.start_next().unwrap(), "quiet/only", "{tenants} tenants");
    }
}

#[test]
fn two_busy_tenants_come_to_share_the_queue_equally() {
    let mut queue = Harness::new(GROWING);
    for number in 0..2_000 {
        queue.store(&format!("first/{number}"), 1, 200_000);
    }
    queue.fill();
    queue.store("second/only", 2_000, 200_000);
    for _ in 0..400 {
        queue.finish(0, None);
        queue.fill();
    }
    let second = queue.messages_in_flight("second/only");
    let first = queue.running.len() - second;
    assert!(first.abs_diff(second) <= 10, "{first} and {second}");
}

#[test]
fn a_message_waits_again_if_the_clock_steps_back() {
    let mut queue = Harness::new(Limits::new(1, 1_000));
    assert_eq!(queue.start_all(), 0);
    queue.store("user/only", 1, 100);
    queue.now = queue.now - Duration::from_secs(1);
    assert_eq!(queue.start_all(), 0);
    queue.idle_for(Duration::from_secs(1));
    assert_eq!(queue.start_all(), 1);
}
