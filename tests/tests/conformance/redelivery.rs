//! Cases for messages that fail: redelivery, the receive limit, and dead letters.

use std::time::Duration;

use bellhook_ports::{IncomingMessage, MAX_RECEIVES, QueueId};
use tokio::time::Instant;

use crate::backend::{Backend, FIFO, MIN_REDELIVERY_DELAY, STANDARD, message};
use crate::recorder::Reaction;

const ALWAYS: u32 = u32::MAX;
const RECEIVE_LIMIT: usize = MAX_RECEIVES as usize;

/// Fails the message whose body is "bad" until it has been received more than `FAILURES` times.
fn fail_bad<const FAILURES: u32>(message: &IncomingMessage, receive_count: u32) -> Reaction {
    if message.body == "bad" && receive_count <= FAILURES {
        Reaction::Fail
    } else {
        Reaction::Succeed
    }
}

pub async fn a_message_in_flight_is_counted_and_not_delivered_again(backend: &Backend) {
    let consumer = backend.consume_with(STANDARD, |message, _| match message.body.as_str() {
        "slow" => Reaction::Hang,
        _ => Reaction::Succeed,
    });
    backend.send(STANDARD, [message("a", "slow")]).await;
    consumer.wait_for_receives(1).await;
    assert_eq!(backend.depth(STANDARD).await, 1);

    // By the time that this message arrives, a failed one would have been redelivered.
    let mut marker = message("a", "marker");
    marker.delay = MIN_REDELIVERY_DELAY * 2;
    backend.send(STANDARD, [marker]).await;
    consumer.wait_for_receives(2).await;
    assert_eq!(consumer.bodies(), ["slow", "marker"]);
}

pub async fn only_the_failed_message_is_redelivered_and_only_after_a_delay(backend: &Backend) {
    backend.send(STANDARD, [message("a", "bad"), message("a", "good")]).await;
    let started_at = Instant::now();
    let consumer = backend.consume_with(STANDARD, fail_bad::<1>);
    consumer.wait_for_receives(3).await;
    // Due times are rounded down to the millisecond.
    assert!(started_at.elapsed() >= MIN_REDELIVERY_DELAY - Duration::from_millis(1));

    backend.drain(STANDARD, &consumer, 3).await;
    let (bad, good): (Vec<_>, Vec<_>) =
        consumer.received().into_iter().partition(|message| message.body == "bad");
    assert_eq!(good.len(), 1);
    assert_eq!(bad.len(), 2);
    assert!(!bad[0].is_redelivery);
    assert!(bad[1].is_redelivery);
    assert_eq!(bad[1].id, bad[0].id);
    assert_eq!(bad[1].group, bad[0].group);
}

pub async fn a_message_is_redelivered_if_its_consumer_crashes(backend: &Backend) {
    backend.send(STANDARD, [message("a", "body")]).await;
    let consumer = backend.consume_with(STANDARD, |_, receive_count| match receive_count {
        1 => Reaction::Crash,
        _ => Reaction::Succeed,
    });
    backend.drain(STANDARD, &consumer, 2).await;
    assert_eq!(consumer.bodies(), ["body", "body"]);
}

pub async fn a_failure_in_a_fifo_group_holds_back_the_rest_of_it(backend: &Backend) {
    backend.send(FIFO, ["first", "bad", "third"].map(|body| message("ann", body))).await;
    let consumer = backend.consume_with(FIFO, fail_bad::<2>);
    consumer.wait_for_receives(2).await;
    backend.send(FIFO, [message("ann", "fourth"), message("bob", "other")]).await;

    backend.drain(FIFO, &consumer, 7).await;
    assert_eq!(consumer.bodies_of("ann"), ["first", "bad", "bad", "bad", "third", "fourth"]);
    assert_eq!(consumer.bodies_of("bob"), ["other"]);
}

pub async fn a_message_may_succeed_on_its_last_receive(backend: &Backend) {
    backend.send(STANDARD, [message("a", "bad")]).await;
    let consumer = backend.consume_with(STANDARD, fail_bad::<{ MAX_RECEIVES - 1 }>);
    backend.drain(STANDARD, &consumer, RECEIVE_LIMIT).await;
    assert_eq!(consumer.received().len(), RECEIVE_LIMIT);
    assert_eq!(backend.depth(QueueId::DEAD_LETTERS).await, 0);
}

pub async fn a_message_that_keeps_failing_becomes_a_dead_letter(backend: &Backend) {
    fail_into_dead_letters(backend, STANDARD).await;
}

pub async fn a_fifo_group_moves_on_after_a_dead_letter(backend: &Backend) {
    fail_into_dead_letters(backend, FIFO).await;
}

async fn fail_into_dead_letters(backend: &Backend, queue: QueueId) {
    backend.send(queue, [message("a", "bad")]).await;
    let consumer = backend.consume_with(queue, fail_bad::<ALWAYS>);
    backend.drain(queue, &consumer, RECEIVE_LIMIT).await;
    let receives = consumer.received();
    assert_eq!(receives.len(), RECEIVE_LIMIT);

    // The id must survive the move, because the cause of the failure is saved under it.
    let dead_letters = backend.consume(QueueId::DEAD_LETTERS);
    dead_letters.wait_for_receives(1).await;
    let [letter] = &dead_letters.received()[..] else { panic!("there is one dead letter") };
    assert_eq!(letter.id, receives[0].id);
    assert_eq!(letter.body, receives[0].body);

    backend.send(queue, [message("a", "next")]).await;
    consumer.wait_for_receives(receives.len() + 1).await;
    assert_eq!(consumer.bodies()[receives.len()..], ["next"]);
}

pub async fn a_dead_letter_is_redelivered_without_limit(backend: &Backend) {
    let queue = QueueId::DEAD_LETTERS;
    backend.send(queue, [message("a", "bad")]).await;
    let consumer = backend.consume_with(queue, fail_bad::<{ MAX_RECEIVES + 1 }>);
    backend.drain(queue, &consumer, RECEIVE_LIMIT + 2).await;
    assert_eq!(consumer.received().len(), RECEIVE_LIMIT + 2);
}

/// On AWS the limit is enforced by the template, which the cases above do not use.
#[test]
fn the_template_has_the_receive_limit_of_the_port() {
    let template = include_str!("../../../template.yaml");
    let policies: Vec<_> = template.lines().filter(|line| line.contains("RedrivePolicy")).collect();
    assert!(!policies.is_empty());
    for policy in policies {
        assert!(policy.ends_with(&format!("maxReceiveCount: {MAX_RECEIVES}}}")), "{policy}");
    }
}
