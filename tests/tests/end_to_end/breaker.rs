//! The circuit breaker: tripping, probing, resuming and catching up.

use crate::prelude::*;
use crate::support::passing_time::{accepts_within, pass_time, until_idle};

/// A subscription without retries, to a receiver that answers 500.
struct Failing {
    app: App,
    receiver: Receiver,
    hook: Subscribed,
}

async fn failing(fields: Value) -> Failing {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, merged(json!({ "retry_schedule": [] }), fields)).await;
    Failing { app, receiver, hook }
}

#[tokio::test]
async fn it_counts_overlapping_deliveries_exactly_and_a_success_clears_it() {
    let Failing { app, receiver, hook } = failing(json!({ "max_failures": 20 })).await;
    receiver.delay(Duration::from_millis(50));
    join_all((0..19).map(|_| app.publish(json!({})))).await;
    let nearly_tripped = app.until_field(&hook, "consecutive_failures", 19).await;
    assert_eq!(nearly_tripped["active"], true);

    receiver.answer(200);
    app.publish(json!({})).await;
    let cleared = app.until_field(&hook, "consecutive_failures", 0).await;
    assert!(cleared["last_delivered_at"].is_string());
    // The success revives the 19 failed deliveries, which would otherwise add to the next count.
    app.until(&format!("{}/deliveries?outcome=failed", hook.path), "/deliveries", json!([])).await;
    until_idle(&app).await;

    receiver.answer(500);
    join_all((0..20).map(|_| app.publish(json!({})))).await;
    let tripped = app.until_field(&hook, "active", false).await;
    assert_eq!(
        tripped["status_reason"],
        "20 deliveries in a row failed; the last: the receiver answered HTTP 500"
    );
}

#[tokio::test]
async fn one_patch_brings_back_ten_thousand_missed_events() {
    let Failing { app, receiver, hook } = failing(json!({ "max_failures": 3 })).await;
    app.publish_numbers(0..5).await;
    app.until_field(&hook, "status", "tripped").await;
    app.publish_numbers(5..10_005).await;
    assert_eq!(receiver.count(), 5);

    receiver.answer(200);
    let replay = app.patch(&hook.path, json!({ "active": true })).await["catch_up"].take();
    let replay_path = format!("{}/replays/{}", hook.path, text(&replay["replay_id"]));
    let done = app.until(&replay_path, "/status", "done").await;
    assert_eq!(done["delivered"], 10_005);
    assert_eq!(receiver.count(), 5 + 10_005);
    receiver.wait_for_numbers(0..10_005).await;
    let failures = app.get(&format!("{}/deliveries?outcome=failed", hook.path)).await;
    assert_eq!(failures["deliveries"], json!([]));
}

#[tokio::test]
async fn it_resumes_by_itself_when_the_receiver_is_back() {
    let Failing { app, receiver, hook } = failing(json!({ "max_failures": 1 })).await;
    app.publish_numbers(0..1).await;
    let notices = "/events?event_type=bellhook.subscription.*";
    app.until(notices, "/events/0/entity_id", hook.id.as_str()).await;
    app.publish_numbers(1..4).await;
    pass_time(&app, SECOND * 30, SECOND * 10).await;
    assert_eq!(receiver.count(), 1);
    pass_time(&app, SECOND * 30, SECOND * 10).await;
    assert_eq!(receiver.count(), 2);
    assert_eq!(app.get(&hook.path).await["subscription"]["status"], "tripped");

    receiver.answer(200);
    let has_all = async || (receiver.numbers().len() == 4).then_some(());
    app.fast_forward(MINUTE, "the catch-up", has_all).await;
    let history = app.get(&format!("{}/history", hook.path)).await;
    let latest = &history["history"][0];
    assert_eq!(latest["action"], "resumed");
    assert_eq!(latest["actor"]["type"], "breaker");
}

#[tokio::test]
async fn without_auto_resume_it_is_left_alone() {
    let Failing { app, receiver, hook } =
        failing(json!({ "max_failures": 1, "auto_resume": false })).await;
    app.publish_numbers(0..1).await;
    app.until_field(&hook, "status", "tripped").await;
    pass_time(&app, HOUR * 12, HOUR).await;
    assert_eq!(receiver.count(), 1);
}

#[tokio::test]
async fn a_pause_holds_retries_and_resuming_may_skip_the_catch_up() {
    let Failing { app, receiver, hook } =
        failing(json!({ "max_failures": 10, "retry_schedule": [60] })).await;
    app.publish_numbers(0..1).await;
    app.until("/statistics", "/total/retried", 1).await;
    until_idle(&app).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    app.clock.advance(MINUTE * 2);
    app.until(&format!("{}/deliveries", hook.path), "/deliveries/0/outcome", "held").await;
    receiver.answer(200);
    app.publish_numbers(1..2).await;
    app.patch(&hook.path, json!({ "active": true })).await;
    receiver.wait_for_numbers(0..2).await;

    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(50..51).await;
    app.patch(&hook.path, json!({ "active": true, "catch_up": false })).await;
    app.publish_numbers(2..3).await;
    receiver.wait_for_numbers(0..3).await;
    app.clock.advance(MINUTE);
    until_idle(&app).await;
    assert!(!receiver.numbers().contains(&50));
}

#[tokio::test]
async fn a_catch_up_reports_what_has_left_the_log() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(10..13).await;
    app.clock.advance(DAY * 8);
    app.publish_numbers(0..2).await;
    app.patch(&hook.path, json!({ "active": true })).await;
    let done = app.until(&format!("{}/replays", hook.path), "/replays/0/status", "done").await;
    assert_eq!(done["replays"][0]["expired"], json!([{ "from_sequence": 1, "to_sequence": 3 }]));
    receiver.wait_for_numbers(0..2).await;
}

#[tokio::test]
async fn notices_reach_the_owner_and_the_operator_without_a_loop_or_a_flood() {
    let app = App::start().await;
    let broken = Receiver::answering(500).await;
    let ann = app.user("ann").await;
    let discord = FakeDiscord::start().await;
    app.subscribe(json!({
        "event_types": ["bellhook.subscription.*"],
        "delivery_method": "discord",
        "webhook_url": discord.url(1),
    }))
    .await;
    ann.webhook(&broken, json!({ "event_types": ["bellhook.*"], "retry_schedule": [] })).await;
    ann.webhook(&broken, json!({ "name": "Orders", "retry_schedule": [] })).await;
    ann.publish_numbers(0..50).await;

    let embed = discord.wait_for_embeds(1).await[0].to_string();
    for expected in ["bellhook.subscription.deactivated", "Orders", "ann"] {
        assert!(embed.contains(expected), "{expected} is not in {embed}");
    }
    // Ann's notices go to her broken receiver, and those failures must cause no further notices.
    let trip_notices = "/events?event_type=bellhook.subscription.*";
    ann.until(trip_notices, "/events/0/event_type", "bellhook.subscription.deactivated").await;
    until_idle(&app).await;
    let notices = each(&ann.get("/events?event_type=bellhook.*").await["events"], "event_type");
    assert_eq!(notices, json!(["bellhook.delivery.failed", "bellhook.subscription.deactivated"]));
}

#[tokio::test]
async fn events_left_out_by_a_resumption_are_sent_by_no_probe_or_later_catch_up() {
    let Failing { app, receiver, hook } = failing(json!({ "max_failures": 1 })).await;
    let trip = async |number| {
        app.publish_numbers(number..number + 1).await;
        app.until_field(&hook, "status", "tripped").await;
    };
    trip(50).await;
    let missed = app.publish(json!({ "data": { "n": 51 } })).await;
    app.patch(&hook.path, json!({ "active": true, "catch_up": false })).await;
    app.until_outcome(&missed, "skipped").await;

    trip(0).await;
    receiver.answer(200);
    let caught_up = async || {
        let replays = app.get(&format!("{}/replays", hook.path)).await;
        (replays["replays"][0]["status"] == "done").then_some(())
    };
    app.fast_forward(MINUTE, "the catch-up", caught_up).await;
    assert_eq!(receiver.numbers(), [0].into());

    app.post(&format!("{}/replay", hook.path), json!({ "failed": true })).await;
    eventually("the replay", async || receiver.numbers().contains(&50).then_some(())).await;
}

#[tokio::test]
async fn messages_that_cannot_be_composed_need_attention_and_trip_nothing() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let fields = json!({ "max_failures": 1, "template": "[{{ data.n > 1 }}]" });
    let hook = app.webhook(&receiver, fields).await;
    app.publish(json!({ "data": { "n": "many" } })).await;
    let failing = app.until("/admin/failing", "/subscriptions/0/failed_in_a_row", 1).await;
    assert_eq!(failing["subscriptions"][0]["status"], "active");
    app.publish_numbers(0..1).await;
    app.until_field(&hook, "failed_in_a_row", 0).await;
}

#[tokio::test]
async fn a_success_that_is_recorded_late_does_not_clear_a_later_failure() {
    let Failing { app, receiver, hook } = failing(json!({ "max_failures": 10 })).await;
    receiver.answer(200);
    receiver.delay(SECOND * 2);
    app.publish(json!({})).await;
    receiver.wait_for(1).await;

    app.clock.advance(SECOND);
    receiver.answer(500);
    receiver.delay(Duration::ZERO);
    app.publish(json!({})).await;
    app.until_field(&hook, "consecutive_failures", 1).await;
    let after_the_success = eventually("the success to be recorded", async || {
        let subscription = app.get(&hook.path).await["subscription"].take();
        subscription["last_delivered_at"].is_string().then_some(subscription)
    })
    .await;
    assert_eq!(after_the_success["consecutive_failures"], 1);
}

#[tokio::test]
async fn it_resumes_by_itself_even_if_another_subscription_has_filled_the_cap() {
    let app = App::with(&[("BELLHOOK_MAX_SUBSCRIPTIONS_PER_USER", "1")]).await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, json!({ "max_failures": 1, "retry_schedule": [] })).await;
    app.publish_numbers(0..1).await;
    app.until_field(&hook, "status", "tripped").await;
    app.sse().await;
    app.publish_numbers(1..3).await;

    receiver.answer(200);
    let has_all = async || (receiver.numbers().len() == 3).then_some(());
    app.fast_forward(MINUTE, "the catch-up", has_all).await;
    assert_eq!(app.get(&hook.path).await["subscription"]["status"], "active");
}

#[tokio::test]
async fn a_retry_that_a_resumption_left_out_is_not_owed_and_only_a_replay_sends_it() {
    let Failing { app, receiver, hook } = failing(json!({ "retry_schedule": [3_600] })).await;
    let event_id = app.publish(json!({ "data": { "n": 0 } })).await;
    app.until_outcome(&event_id, "retrying").await;
    until_idle(&app).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    app.patch(&hook.path, json!({ "active": true, "catch_up": false })).await;
    app.until_outcome(&event_id, "skipped").await;
    app.until_field(&hook, "owed/events", 0).await;

    receiver.answer(200);
    app.patch(&hook.path, json!({ "active": false })).await;
    app.patch(&hook.path, json!({ "active": true })).await;
    pass_time(&app, HOUR * 2, HOUR).await;
    assert_eq!(receiver.count(), 1);

    app.post(&format!("{}/replay", hook.path), json!({ "failed": true })).await;
    receiver.wait_for_numbers(0..1).await;
}

#[tokio::test]
async fn probes_that_a_resumption_left_out_do_not_hide_what_is_owed_later() {
    let Failing { app, receiver, hook } = failing(json!({ "max_failures": 1 })).await;
    app.publish_numbers(0..1).await;
    app.until_field(&hook, "status", "tripped").await;
    app.publish_numbers(1..4).await;
    pass_time(&app, MINUTE * 10, MINUTE).await;
    assert!(receiver.all().iter().any(|request| request.numbers() == [3]));

    app.patch(&hook.path, json!({ "active": true, "catch_up": false })).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(4..6).await;
    app.until_field(&hook, "owed/events", 2).await;
}

#[tokio::test]
async fn an_event_far_from_the_end_of_the_log_is_probed_when_the_only_failure_is_refused() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    receiver.answer_with(|request, _| {
        if request.numbers() == [0] { StatusCode::BAD_REQUEST } else { StatusCode::OK }
    });
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [], "max_failures": 1 })).await;
    app.publish_numbers(0..1).await;
    app.until(&hook.path, "/subscription/status", "tripped").await;

    let mut events = vec![json!({ "event_type": "order.paid", "data": { "n": 1 } })];
    events.extend(vec![json!({ "event_type": "other" }); 300]);
    app.post("/events", json!({ "events": events })).await;
    accepts_within(&app, &receiver, 1, HOUR).await;
}

#[tokio::test]
async fn a_trip_that_the_last_delivery_has_overtaken_resets_with_nothing_to_probe() {
    use bellhook_model::ids::Token;
    use bellhook_model::subscription::history::Actor;
    use bellhook_model::subscription::transition::Transition;
    use bellhook_model::{Subscription, UserId};

    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "delivered").await;
    until_idle(&app).await;

    // A job does this when it records a failure just as another request succeeds.
    let trip = Transition::Trip {
        id: Token::random(),
        reason: "timed out".into(),
        is_receiver_gone: false,
    };
    let edit = |_: &mut Subscription| Ok(Some(trip.clone()));
    let id = hook.id.parse().unwrap();
    let user = UserId::global();
    let tripped = app.core.subscription_editor.change(&user, id, &Actor::Breaker, edit).await;
    assert!(!tripped.unwrap().subscription.is_active());

    pass_time(&app, MINUTE * 2, SECOND * 20).await;
    app.until_field(&hook, "status", "active").await;
    assert_eq!(receiver.count(), 1);
}
