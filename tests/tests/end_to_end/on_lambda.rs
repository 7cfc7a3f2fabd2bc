//! What the functions do differently on AWS: back-pressure through a row, and tallies.

use bellhook_model::UserId;
use bellhook_model::subscription::health::{BatchHealth, FailedAttempt};
use bellhook_model::time::MINUTE;

use crate::prelude::*;

#[tokio::test]
async fn a_user_whose_events_keep_being_late_gets_429_and_one_with_a_single_batch_does_not() {
    let app = App::as_on_lambda().await;
    let other = app.user("other").await;
    let event = json!({ "event_type": "order.paid" });
    let back_pressure = &app.core.back_pressure;
    back_pressure.note_wait(&"other".parse().unwrap(), 500, app.now() - MINUTE).await;
    for _ in 0..4 {
        app.clock.advance(Duration::from_secs(2));
        back_pressure.note_wait(&UserId::global(), 500, app.now() - MINUTE).await;
    }

    let refusal = app.send("POST", "/events", &event).await;
    assert_eq!(refusal.status, 429);
    let wait: u64 = refusal.headers["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((1..=12).contains(&wait), "{wait}");
    other.publish(json!({})).await;

    app.clock.advance(Duration::from_secs(wait));
    assert_eq!(app.send("POST", "/events", &event).await.status, 202);
}

/// Enough deliveries in a row to open a tally.
const EVENTS: u64 = 30;

/// Has `count` events delivered one by one, and returns the last delivery.
async fn trickle(app: &App, count: u64) -> Value {
    let mut last_delivery = Value::Null;
    for _ in 0..count {
        let id = app.publish(json!({})).await;
        last_delivery = app.until_outcome(&id, "delivered").await;
        app.until_empty(&["webhook"]).await;
    }
    assert_ne!(app.get("/health").await["queues"]["replay"], 0, "a tally waits to be counted");
    last_delivery
}

#[tokio::test]
async fn a_steady_trickle_is_counted_exactly_once_its_minute_is_over() {
    let app = App::as_on_lambda().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let last_delivery = trickle(&app, EVENTS).await;

    app.clock.advance(2 * MINUTE);
    app.until_empty(&["replay"]).await;
    assert_eq!(app.get("/statistics").await["total"]["delivered"], EVENTS);
    let subscription = &app.get(&hook.path).await["subscription"];
    assert_eq!(subscription["last_delivered_at"], last_delivery["attempts"][0]["at"]);
}

#[tokio::test]
async fn a_tally_that_is_counted_during_an_outage_sets_the_time_of_the_last_delivery() {
    let app = App::as_on_lambda().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [], "auto_resume": false })).await;
    let last_delivery = trickle(&app, EVENTS).await;
    app.clock.advance(SECOND);
    receiver.answer(500);
    app.publish(json!({})).await;
    app.until(&hook.path, "/subscription/failed_in_a_row", 1).await;

    app.clock.advance(2 * MINUTE);
    app.until_empty(&["replay"]).await;
    let subscription = &app.get(&hook.path).await["subscription"];
    assert_eq!(subscription["last_delivered_at"], last_delivery["attempts"][0]["at"]);
    assert_eq!(subscription["failed_in_a_row"], 1);
}

#[tokio::test]
async fn a_tally_clears_a_failure_that_came_before_its_last_delivery() {
    let app = App::as_on_lambda().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let last_delivery = trickle(&app, EVENTS).await;

    // Another copy of the function records a failure, which the copy with the tally does not see.
    let at = time(&last_delivery["attempts"][0]["at"]) - Duration::from_millis(1);
    let failure = BatchHealth {
        failed_at: vec![at],
        failed_attempts: vec![FailedAttempt { at, is_first: true }],
        ..BatchHealth::default()
    };
    let user = UserId::global();
    let id = hook.id.parse().unwrap();
    app.core.subscriptions.record_health(&user, id, &failure).await.unwrap();

    app.clock.advance(2 * MINUTE);
    app.until_empty(&["replay"]).await;
    assert_eq!(app.get(&hook.path).await["subscription"]["failed_in_a_row"], 0);
}
