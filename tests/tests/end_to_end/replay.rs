//! Listing and explaining past deliveries, and replaying them.

use bellhook_core::backlogs::WaitingRow;
use bellhook_core::deliveries::Origin;

use crate::prelude::*;
use crate::support::passing_time::{accepts_within, pass_time, until_idle};

/// Starts a replay, and returns it once it is done.
async fn replay(app: &App, hook: &Subscribed, request: Value) -> Value {
    let reply = app.send("POST", &format!("{}/replay", hook.path), request).await;
    assert_eq!(reply.status, 202, "{}", reply.text);
    let path = format!("{}/replays/{}", hook.path, text(&reply.body["replay_id"]));
    app.until(&path, "/status", "done").await
}

#[tokio::test]
async fn deliveries_are_filtered_paged_and_replayed() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    receiver.answer_with(|request, _| {
        let n = request.body["data"]["n"].as_u64().unwrap();
        if n.is_multiple_of(50) { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    });
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [], "auto_resume": false })).await;
    app.publish_numbers(1..151).await;
    app.until("/statistics", "/total/delivered", 147).await;
    app.until("/statistics", "/total/failed", 3).await;
    until_idle(&app).await;

    let list = async |query: &str| app.get(&format!("{}/deliveries?{query}", hook.path)).await;
    let first = list("limit=100").await;
    assert_eq!(each(&first["deliveries"], "sequence"), (51..=150).rev().collect::<Value>());
    let second = list(&format!("limit=100&cursor={}", text(&first["next_cursor"]))).await;
    assert_eq!(each(&second["deliveries"], "sequence"), (1..=50).rev().collect::<Value>());
    assert_eq!(second["next_cursor"], Value::Null);

    let failed = list("outcome=failed").await["deliveries"].take();
    assert_eq!(each(&failed, "sequence"), json!([150, 100, 50]));
    let event_id = text(&failed[0]["event_id"]);
    let of_one_event = list(&format!("event_id={event_id}")).await;
    assert_eq!(of_one_event["deliveries"], json!([failed[0]]));

    receiver.answer(200);
    let one_event = replay(&app, &hook, json!({ "event_id": event_id })).await;
    assert_eq!(one_event["delivered"], 1);
    assert_eq!(receiver.all()[150].header("webhook-id"), failed[0]["delivery_id"]);
    let other_failures = replay(&app, &hook, json!({ "failed": true })).await;
    assert_eq!(other_failures["delivered"], 2);
    assert_eq!(receiver.count(), 153);
    assert_eq!(list("outcome=failed").await["deliveries"], json!([]));
}

#[tokio::test]
async fn a_range_replays_what_the_filter_matches() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    app.publish_numbers(0..3).await;
    app.clock.advance(HOUR);
    let since = app.now();
    app.publish_numbers(3..6).await;
    app.publish(json!({ "event_type": "other" })).await;
    let until = app.now();
    app.clock.advance(HOUR);
    app.publish_numbers(6..9).await;

    let hook = app.webhook(&receiver, json!({})).await;
    let by_time = replay(&app, &hook, json!({ "since": since, "until": until })).await;
    assert_eq!(by_time["queued"], 3);
    receiver.wait_for_numbers(3..6).await;
    let by_sequence = replay(&app, &hook, json!({ "from_sequence": 2, "to_sequence": 3 })).await;
    assert_eq!(by_sequence["queued"], 2);
    receiver.wait_for_numbers(1..6).await;

    let path = format!("{}/replay", hook.path);
    app.send("POST", &path, "").await.is_error(400, "say what to replay");
    let backwards = json!({ "from_sequence": 5, "to_sequence": 4 });
    app.send("POST", &path, backwards).await.is_error(400, "to_sequence");
    app.send("POST", &path, json!({ "event_id": "none" })).await.is_error(404, "event");
}

#[tokio::test]
async fn an_event_is_explained_at_each_subscription() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    app.webhook(&receiver, json!({})).await;
    let paused = app.webhook(&receiver, json!({})).await;
    app.patch(&paused.path, json!({ "active": false })).await;
    app.sse().await;
    app.webhook(&receiver, json!({ "where": { "data.n": { "gt": 5 } } })).await;
    let event_id = app.publish(json!({ "data": { "n": 5 } })).await;

    let path = format!("/events/{event_id}");
    let event = app.until(&path, "/deliveries/0/outcome", "delivered").await;
    let outcomes = each(&event["deliveries"], "outcome");
    assert_eq!(outcomes, json!(["delivered", "held", "streamed", "not_matched"]));
    assert_eq!(event["deliveries"][3]["reason"], "the condition on data.n does not hold");
}

#[tokio::test]
async fn a_failure_stays_listed_when_its_replay_is_skipped() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [], "auto_resume": false })).await;
    app.publish_numbers(0..1).await;
    app.until("/statistics", "/total/failed", 1).await;
    until_idle(&app).await;
    receiver.answer(200);
    app.put("/api/preferences/global", json!({ "categories": { "webhook": false } })).await;
    assert_eq!(replay(&app, &hook, json!({ "failed": true })).await["skipped"], 1);
    until_idle(&app).await;

    assert_eq!(app.get(&hook.path).await["subscription"]["owed"]["failed"], 1);
    let list = async |outcome: &str| {
        app.get(&format!("{}/deliveries?outcome={outcome}", hook.path)).await["deliveries"].take()
    };
    let failed = list("failed").await;
    assert_eq!(each(&failed, "outcome"), json!(["failed"]));
    assert_mentions(&failed[0]["reason"], "turned off");
    assert_eq!(list("skipped").await, json!([]));

    app.put("/api/preferences/global", json!({ "categories": { "webhook": true } })).await;
    assert_eq!(replay(&app, &hook, json!({ "failed": true })).await["delivered"], 1);
}

#[tokio::test]
async fn a_deleted_subscription_ends_its_replay_and_its_deliveries_are_still_explained() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [3_600] })).await;
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "delivered").await;
    receiver.answer(500);
    let started = app.post(&format!("{}/replay", hook.path), json!({ "from_sequence": 1 })).await;
    let deliveries = format!("{}/deliveries", hook.path);
    app.until(&deliveries, "/deliveries/0/replay_outcome", "retrying").await;

    app.delete(&hook.path).await;
    let path = format!("{}/replays/{}", hook.path, text(&started["replay_id"]));
    assert_eq!(app.until(&path, "/status", "done").await["not_delivered"], 1);
    let delivery = app.get(&format!("/events/{event_id}")).await["deliveries"][0].take();
    assert_eq!(each(&delivery["attempts"], "outcome"), json!(["delivered", "retrying"]));
    assert_mentions(&delivery["reason"], "deleted");
    assert_eq!(delivery["outcome"], "delivered");
}

#[tokio::test]
async fn a_replay_says_what_came_of_it_and_a_delivered_event_stays_delivered() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [], "auto_resume": false })).await;
    let event_id = app.publish(json!({ "data": { "n": 1 } })).await;
    app.until_outcome(&event_id, "delivered").await;
    let replay_event = async || {
        let done = replay(&app, &hook, json!({ "event_id": event_id })).await;
        until_idle(&app).await;
        done
    };
    let delivery =
        async || app.get(&format!("{}/deliveries", hook.path)).await["deliveries"][0].take();

    app.patch(&hook.path, json!({ "where": { "data.n": 2 } })).await;
    let summary = "Nothing was sent. 1 event does not match the filter as it is now.";
    assert_eq!(replay_event().await["summary"], summary);
    app.patch(&hook.path, json!({ "where": { "data.n": 1 } })).await;

    app.put("/api/preferences/global", json!({ "categories": { "webhook": false } })).await;
    let summary = "Delivered 0 of 1. 1 was skipped, because the webhook channel was turned off.";
    assert_eq!(replay_event().await["summary"], summary);
    let skipped = delivery().await;
    assert_eq!(skipped["outcome"], "delivered");
    assert_eq!(skipped["replay_outcome"], "skipped");
    assert_eq!(skipped["tries"], 1);
    app.put("/api/preferences/global", json!({ "categories": { "webhook": true } })).await;

    receiver.answer(500);
    assert_eq!(replay_event().await["summary"], "Delivered 0 of 1. 1 failed.");
    let failed = delivery().await;
    assert_eq!(failed["outcome"], "delivered");
    assert_mentions(&failed["reason"], "a later replay failed");
    assert_eq!(failed["tries"], receiver.count());
    app.until_outcome(&event_id, "delivered").await;
}

#[tokio::test]
async fn a_range_that_ends_at_a_minute_includes_the_whole_minute() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let seconds_into_minute = app.now().seconds() as u32 % 60;
    app.clock.advance(SECOND * (61 - seconds_into_minute));
    let minute = format!("{}Z", &app.now().to_string()[..16]);
    app.publish_numbers(0..1).await;
    app.clock.advance(MINUTE);
    app.publish_numbers(1..2).await;

    let hook = app.webhook(&receiver, json!({})).await;
    let done = replay(&app, &hook, json!({ "since": minute, "until": minute })).await;
    assert_eq!(done["summary"], "Delivered 1 of 1.");
    receiver.wait_for_numbers(0..1).await;
}

#[tokio::test]
async fn events_that_a_pause_holds_are_listed_and_counted() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.publish_numbers(0..2).await;
    app.until("/statistics", "/total/delivered", 2).await;
    until_idle(&app).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(2..300).await;
    app.publish(json!({ "event_type": "other" })).await;

    let list = async |query: &str| app.get(&format!("{}/deliveries?{query}", hook.path)).await;
    let first = list("limit=299").await;
    assert_eq!(each(&first["deliveries"], "sequence"), (2..=300).rev().collect::<Value>());
    let second = list(&format!("cursor={}", text(&first["next_cursor"]))).await;
    assert_eq!(each(&second["deliveries"], "sequence"), json!([1]));

    let held = list("outcome=held&limit=1000").await["deliveries"].take();
    assert_eq!(each(&held, "sequence"), (3..=300).rev().collect::<Value>());
    assert_eq!(held[0]["tries"], 0);
    let of_one_event = list(&format!("event_id={}", text(&held[5]["event_id"]))).await;
    assert_eq!(of_one_event["deliveries"], json!([held[5]]));
    assert_eq!(app.get(&hook.path).await["subscription"]["owed"]["events"], 298);

    app.patch(&hook.path, json!({ "active": true })).await;
    receiver.wait_for_numbers(0..300).await;
    assert_eq!(list("outcome=held").await["deliveries"], json!([]));
}

#[tokio::test]
async fn a_deleted_subscription_has_no_delivery_that_is_still_retrying() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [3_600] })).await;
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "retrying").await;
    app.delete(&hook.path).await;

    let outcomes = async |query: &str| {
        let page = app.get(&format!("{}/deliveries?{query}", hook.path)).await;
        each(&page["deliveries"], "outcome")
    };
    assert_eq!(outcomes("").await, json!(["skipped"]));
    assert_eq!(outcomes("outcome=skipped").await, json!(["skipped"]));
    assert_eq!(outcomes("outcome=retrying").await, json!([]));
}

/// Without `auto_resume`, only the schedule or a replay sends a delivery again.
fn hourly_retries() -> Value {
    json!({ "retry_schedule": [3_600, 3_600], "auto_resume": false })
}

#[tokio::test]
async fn replaying_an_event_that_waits_for_a_retry_sends_it_once_and_leaves_the_others() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, hourly_retries()).await;
    app.publish_numbers(0..3).await;
    app.until("/statistics", "/total/retried", 3).await;
    until_idle(&app).await;
    let second_event = json!({ "from_sequence": 2, "to_sequence": 2 });

    let summary = "Delivered 0 of 1. 1 failed. 1 was already being retried, and the retries go on.";
    assert_eq!(replay(&app, &hook, second_event.clone()).await["summary"], summary);
    until_idle(&app).await;
    assert_eq!(receiver.count(), 4);
    assert_eq!(app.get(&hook.path).await["subscription"]["owed"]["events"], 3);

    receiver.answer(200);
    assert_eq!(replay(&app, &hook, second_event).await["summary"], "Delivered 1 of 1.");
    assert_eq!(receiver.accepted(), [1]);
    pass_time(&app, HOUR * 3, HOUR).await;
    receiver.assert_accepted_once(3);
}

#[tokio::test]
async fn a_replay_sends_once_what_is_retrying_or_waits_in_the_log_and_again_what_was_delivered() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, merged(hourly_retries(), json!({ "ordered": true }))).await;
    app.publish_numbers(0..1).await;
    receiver.wait_for_accepted(1).await;
    receiver.answer(500);
    app.publish_numbers(1..5).await;
    app.until_field(&hook, "owed/reason", "blocked").await;
    until_idle(&app).await;

    receiver.answer(200);
    let done = replay(&app, &hook, json!({ "from_sequence": 1 })).await;
    assert_eq!(done["summary"], "Delivered 5 of 5.");
    pass_time(&app, HOUR * 3, HOUR).await;
    assert_eq!(receiver.accepted(), [0, 1, 2, 3, 4, 0]);
}

#[tokio::test]
async fn a_delivery_that_got_through_in_the_end_does_not_show_as_failed_later() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [] })).await;
    app.publish_numbers(0..1).await;
    app.until("/statistics", "/total/failed", 1).await;
    receiver.answer(200);
    accepts_within(&app, &receiver, 1, MINUTE * 5).await;

    // The log, and the attempts that never failed, are kept for a week.
    pass_time(&app, DAY * 10, DAY * 10).await;
    let deliveries = app.get(&format!("{}/deliveries", hook.path)).await;
    assert_eq!(each(&deliveries["deliveries"], "outcome"), json!(["delivered"]));
}

#[tokio::test]
async fn a_replay_that_was_skipped_in_the_end_does_not_show_as_retrying_later() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    app.publish_numbers(0..1).await;
    let hook = app.webhook(&receiver, hourly_retries()).await;
    app.post(&format!("{}/replay", hook.path), json!({ "from_sequence": 1 })).await;
    let deliveries = format!("{}/deliveries", hook.path);
    app.until(&deliveries, "/deliveries/0/outcome", "retrying").await;

    app.put("/api/preferences/global", json!({ "categories": { "webhook": false } })).await;
    pass_time(&app, HOUR * 2, HOUR).await;
    pass_time(&app, DAY * 10, DAY * 10).await;
    assert_eq!(each(&app.get(&deliveries).await["deliveries"], "outcome"), json!(["skipped"]));
}

#[tokio::test]
async fn a_replay_sends_a_retry_that_a_resumption_has_only_just_left_out() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, hourly_retries()).await;
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "retrying").await;
    until_idle(&app).await;
    receiver.answer(200);

    // The backlog job cannot skip the retry until the replay exists.
    app.faults.fail("write backlogs/", Phase::Before, u32::MAX);
    app.patch(&hook.path, json!({ "active": false })).await;
    app.patch(&hook.path, json!({ "active": true, "catch_up": false })).await;
    app.clock.advance(SECOND);
    let started = app.post(&format!("{}/replay", hook.path), json!({ "event_id": event_id })).await;
    app.faults.clear();

    let path = format!("{}/replays/{}", hook.path, text(&started["replay_id"]));
    assert_eq!(app.until(&path, "/status", "done").await["summary"], "Delivered 1 of 1.");
    assert_eq!(receiver.count(), 2);
}

#[tokio::test]
async fn events_that_were_waiting_their_turn_when_a_pause_began_are_listed_as_held() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({ "rate_limit_per_minute": 1 })).await;
    app.publish_numbers(0..10).await;
    app.until_field(&hook, "owed/reason", "throttled").await;
    app.patch(&hook.path, json!({ "active": false })).await;
    until_idle(&app).await;

    let held =
        app.get(&format!("{}/deliveries?outcome=held", hook.path)).await["deliveries"].take();
    assert_eq!(held.as_array().unwrap().len(), 10 - receiver.count());
    assert_mentions(&held[0]["reason"], "resuming it sends this");

    app.delete(&hook.path).await;
    let page = app.get(&format!("{}/deliveries?outcome=held", hook.path)).await;
    assert_eq!(page["deliveries"], json!([]));
}

#[tokio::test]
async fn the_held_list_has_the_events_of_every_waiting_row() {
    const ROWS: u64 = 120;
    let app = App::start().await;
    let receiver = Receiver::start().await;
    app.publish_numbers(0..ROWS).await;
    app.until("/events?limit=1", "/last_sequence", ROWS).await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    until_idle(&app).await;

    // Pushed jobs that find no room each leave a row like these.
    let now = app.core.env.now();
    let row_of = |sequence: u64| {
        let delivery = json!({ "sequences": [sequence], "origin": Origin::Live, "queued_at": now });
        WaitingRow::new(vec![serde_json::from_value(delivery).unwrap()], None, now)
    };
    let rows: Vec<_> = (1..=ROWS).map(row_of).collect();
    app.core.backlogs.add_rows(hook.id.parse().unwrap(), &rows).await.unwrap();

    let held = app.get(&format!("{}/deliveries?outcome=held&limit=1000", hook.path)).await;
    assert_eq!(each(&held["deliveries"], "sequence"), (1..=ROWS).rev().collect::<Value>());
}

#[tokio::test]
async fn an_event_whose_replay_did_not_get_through_stays_delivered_after_its_success_expires() {
    for replay_outcome in ["failed", "skipped"] {
        let app = App::start().await;
        let receiver = Receiver::start().await;
        let fields = json!({ "retry_schedule": [], "auto_resume": false });
        let hook = app.webhook(&receiver, fields).await;
        let event_id = app.publish(json!({})).await;
        app.until_outcome(&event_id, "delivered").await;

        receiver.answer(500);
        let is_on = replay_outcome == "failed";
        app.put("/api/preferences/global", json!({ "categories": { "webhook": is_on } })).await;
        replay(&app, &hook, json!({ "event_id": event_id })).await;

        pass_time(&app, DAY * 10, DAY * 10).await;
        let delivery = app.get(&format!("{}/deliveries", hook.path)).await["deliveries"][0].take();
        assert_eq!(each(&delivery["attempts"], "outcome"), json!([replay_outcome]));
        assert_eq!(delivery["outcome"], "delivered");
        assert_eq!(delivery["replay_outcome"], replay_outcome);
    }
}

#[tokio::test]
async fn a_delivered_event_stays_delivered_when_a_skip_outlives_its_failed_replay() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let fields = json!({ "ordered": true, "retry_schedule": [], "auto_resume": false });
    let hook = app.webhook(&receiver, fields).await;
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "delivered").await;
    receiver.answer(500);
    replay(&app, &hook, json!({ "event_id": event_id })).await;

    pass_time(&app, DAY * 20, DAY * 10).await;
    app.post(&format!("{}/skip", hook.path), json!({ "event_id": event_id })).await;
    pass_time(&app, DAY * 15, DAY * 15).await;

    let delivery = app.get(&format!("{}/deliveries", hook.path)).await["deliveries"][0].take();
    assert_eq!(each(&delivery["attempts"], "outcome"), json!(["skipped"]));
    assert_eq!(delivery["outcome"], "delivered");
}

#[tokio::test]
async fn a_replay_does_not_repeat_a_first_attempt_that_is_in_flight() {
    for is_ordered in [false, true] {
        let app = App::start().await;
        let receiver = Receiver::start().await;
        let fields = json!({ "ordered": is_ordered, "timeout_seconds": 30 });
        let hook = app.webhook(&receiver, fields).await;
        app.clock.advance(SECOND);
        let held_answer = receiver.hold_next_answer();
        app.publish_numbers(0..1).await;
        receiver.wait_for(1).await;

        let started =
            app.post(&format!("{}/replay", hook.path), json!({ "from_sequence": 1 })).await;
        // A request's duration is real time, and an answer within a second counts as given already.
        tokio::time::sleep(Duration::from_millis(1_200)).await;
        drop(held_answer);

        let path = format!("{}/replays/{}", hook.path, text(&started["replay_id"]));
        assert_eq!(app.until(&path, "/status", "done").await["summary"], "Delivered 1 of 1.");
        assert_eq!(receiver.count(), 1);
    }
}
