//! Messages that Bellhook itself could not process: how they are listed and sent again.

use bellhook_dead_letter::DeadLetterRecorder;

use crate::prelude::*;
use crate::support::passing_time::{accepts_within, until_idle};

async fn resend(app: &App, letter: &Value) {
    app.post(&format!("/dead_letters/{}/resend", text(&letter["id"])), "").await;
}

#[tokio::test]
async fn a_message_that_keeps_failing_is_listed_and_can_be_sent_again() {
    for (call, queue) in [("write marker/", "events"), ("read subscriptions/", "webhook")] {
        let app = App::start().await;
        let receiver = Receiver::start().await;
        app.webhook(&receiver, json!({})).await;
        // This event makes fanout cache the subscriptions, so only the delivery fails to read them.
        app.publish(json!({ "event_type": "other" })).await;
        app.until_empty(&["events"]).await;
        app.faults.fail(call, Phase::Before, u32::MAX);
        app.post("/events", json!({ "event_type": "order.paid", "data": { "n": 0 } })).await;

        let letter = app.until_dead_letter(&app).await;
        assert_eq!(letter["queue"], queue);
        assert!(letter["body"].to_string().contains("order.paid"), "{letter}");
        assert_eq!(letter["cause"], "storage is unavailable: broken by the test");

        app.faults.clear();
        resend(&app, &letter).await;
        receiver.wait_for_numbers(0..1).await;
        assert_eq!(app.get("/dead_letters").await["dead_letters"], json!([]));
    }
}

/// Publishes the event `lost`, and returns the dead letter that its delivery becomes.
async fn lose_a_delivery(app: &App) -> Value {
    app.publish(json!({ "event_type": "other" })).await;
    app.until_empty(&["events"]).await;
    app.faults.fail("read subscriptions/", Phase::Before, u32::MAX);
    let event = json!({ "event_type": "order.paid", "event_id": "lost", "data": { "n": 0 } });
    app.post("/events", event).await;
    let letter = app.until_dead_letter(app).await;
    app.faults.clear();
    letter
}

#[tokio::test]
async fn a_delivery_that_is_resent_after_its_event_left_the_log_can_wait_its_turn() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let letter = lose_a_delivery(&app).await;
    app.clock.advance(8 * DAY);
    assert_eq!(app.send("GET", "/events/lost", "").await.status, 404);

    app.patch(&hook.path, json!({ "active": false })).await;
    // The delivery worker's copy of the subscription has expired by then.
    app.clock.advance(MINUTE);
    resend(&app, &letter).await;
    until_idle(&app).await;
    assert_eq!(receiver.count(), 0);
    app.patch(&hook.path, json!({ "active": true })).await;
    accepts_within(&app, &receiver, 1, MINUTE).await;
}

#[tokio::test]
async fn only_the_admin_reads_a_refused_invocation_because_it_may_be_any_users() {
    let app = App::start().await;
    let record = json!({ "requestPayload": { "user_id": "ann", "data": "private-to-ann" } });
    DeadLetterRecorder::new(&app.core).record(&record.to_string(), None).await.unwrap();
    let id = text(&app.get("/dead_letters").await["dead_letters"][0]["id"]);
    let global = app.user("global").await;

    for path in ["/dead_letters".to_owned(), format!("/dashboard/dead-letters/{id}")] {
        assert!(app.send("GET", &path, "").await.text.contains("private-to-ann"), "{path}");
        let reply = global.send("GET", &path, "").await;
        assert_eq!(reply.status, 200, "{path}");
        assert!(!reply.text.contains("private-to-ann"), "{path}");
    }
}

#[tokio::test]
async fn an_invocation_that_lambda_gave_up_on_can_be_sent_again() {
    let app = App::start().await;
    let data = "x".repeat(100_000);
    let record = json!({
        "version": "1.0",
        "requestPayload": { "event_type": "a", "event_id": "1", "data": data },
        "responsePayload": { "errorMessage": "Task timed out" },
    });
    DeadLetterRecorder::new(&app.core).record(&record.to_string(), None).await.unwrap();

    let letter = app.get("/dead_letters").await["dead_letters"][0].take();
    assert_eq!(letter["cause"], "Task timed out");
    resend(&app, &letter).await;
    app.until("/events/1", "/event/data", data).await;
}

#[tokio::test]
async fn a_replay_that_keeps_failing_is_a_dead_letter_with_its_cause() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.publish_numbers(0..1).await;
    app.until("/statistics", "/total/delivered", 1).await;

    app.faults.fail("send webhook", Phase::Before, u32::MAX);
    let started = app.post(&format!("{}/replay", hook.path), json!({ "from_sequence": 1 })).await;
    let letter = app.until_dead_letter(&app).await;
    assert_eq!(letter["queue"], "replay");
    assert_eq!(letter["cause"], "storage is unavailable: broken by the test");

    app.faults.clear();
    resend(&app, &letter).await;
    let path = format!("{}/replays/{}", hook.path, text(&started["replay_id"]));
    assert_eq!(app.until(&path, "/status", "done").await["delivered"], 1);
}

#[tokio::test]
async fn a_cause_that_another_process_saved_is_shown_without_the_operators_details() {
    let mut app = App::start().await;
    app.core.failure_causes.remember("m-1", &"storage is unavailable: account 123 may not write");
    app.core.failure_causes.save(&["m-1"]).await.unwrap();
    app.restart().await;
    let cause = app.core.failure_causes.get("m-1").await.unwrap();
    app.core.dead_letters.insert("not ours", cause.as_deref()).await.unwrap();

    let cause_shown_to =
        async |api: &Api| api.get("/dead_letters").await["dead_letters"][0]["cause"].take();
    assert_eq!(cause_shown_to(&app).await, "storage is unavailable: account 123 may not write");
    assert_eq!(cause_shown_to(&app.user("global").await).await, "storage is unavailable");
    let page = app.send("GET", "/dashboard/dead-letters", "").await;
    assert!(page.text.contains("storage is unavailable"), "{}", page.text);
}

async fn discard(app: &App, letter: &Value) -> Value {
    app.delete(&format!("/dead_letters/{}", text(&letter["id"]))).await
}

#[tokio::test]
async fn the_deliveries_of_a_discarded_dead_letter_are_skipped() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let letter = lose_a_delivery(&app).await;
    assert_eq!(letter["summary"], "1 event could not be sent to a subscription.");
    assert_eq!(letter["subscription_id"], hook.id);
    assert_eq!(letter["event_ids"], json!(["lost"]));
    assert_mentions(&letter["if_discarded"], "only what is still in the log");

    assert_mentions(&discard(&app, &letter).await["summary"], "1 event is listed as skipped");
    let delivery = app.get("/events/lost").await["deliveries"][0].take();
    assert_eq!(delivery["outcome"], "skipped");
    assert_eq!(delivery["reason"], "its dead letter was discarded");
    assert_eq!(receiver.count(), 0);
}

#[tokio::test]
async fn a_discarded_dead_letter_leaves_a_finished_delivery_as_it_is() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [], "auto_resume": false })).await;
    let letter = lose_a_delivery(&app).await;
    // A replay waits this long for a first attempt that may be on the queue.
    app.clock.advance(MINUTE);
    app.post(&format!("{}/replay", hook.path), json!({ "event_id": "lost" })).await;
    app.until_outcome("lost", "failed").await;

    discard(&app, &letter).await;
    assert_eq!(app.get("/events/lost").await["deliveries"][0]["outcome"], "failed");
}

#[tokio::test]
async fn a_replay_ends_when_its_dead_letter_is_discarded() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    app.publish_numbers(0..1).await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.faults.fail("send webhook", Phase::Before, u32::MAX);
    let started = app.post(&format!("{}/replay", hook.path), json!({ "from_sequence": 1 })).await;
    let letter = app.until_dead_letter(&app).await;
    app.faults.clear();

    discard(&app, &letter).await;
    let replay = app.get(&format!("{}/replays/{}", hook.path, text(&started["replay_id"]))).await;
    assert_eq!(replay["status"], "done");
    assert_mentions(&replay["summary"], "its dead letter was discarded");
}
