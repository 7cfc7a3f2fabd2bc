//! Ordered subscriptions: nothing is sent until all that precedes it is delivered or skipped.

use crate::prelude::*;
use crate::support::passing_time::{accepts_within, pass_time, until_idle};

struct Ordered {
    app: App,
    receiver: Receiver,
    hook: Subscribed,
}

async fn ordered(fields: Value) -> Ordered {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, merged(json!({ "ordered": true }), fields)).await;
    Ordered { app, receiver, hook }
}

fn refuse(receiver: &Receiver, number: u64) {
    receiver.answer_with(move |request, _| {
        if request.numbers() == [number] { StatusCode::BAD_REQUEST } else { StatusCode::OK }
    });
}

#[tokio::test]
async fn each_request_names_the_previous_event_that_matched() {
    let Ordered { app, receiver, hook } = ordered(json!({})).await;
    for number in 0..3 {
        app.publish(json!({ "event_type": "other" })).await;
        app.publish_numbers(number..number + 1).await;
    }
    let requests = receiver.wait_for(3).await;
    let headers = |name| requests.iter().map(|request| request.header(name)).collect::<Vec<_>>();
    assert_eq!(headers("bellhook-sequence"), ["2", "4", "6"]);
    assert_eq!(headers("bellhook-previous-sequence"), ["0", "2", "4"]);

    // A replay is outside the order, so it names no event and is named by none.
    let replay = json!({ "from_sequence": 2, "to_sequence": 2 });
    app.post(&format!("{}/replay", hook.path), replay).await;
    assert_eq!(receiver.wait_for(4).await[3].header("bellhook-previous-sequence"), "");
    app.publish_numbers(3..4).await;
    assert_eq!(receiver.wait_for(5).await[4].header("bellhook-previous-sequence"), "6");
}

#[tokio::test]
async fn order_is_kept_through_retries() {
    let Ordered { app, receiver, .. } = ordered(json!({})).await;
    receiver.answer_with(|_, earlier_requests| match earlier_requests % 10 {
        3 | 4 => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::OK,
    });
    app.publish_numbers(0..60).await;
    accepts_within(&app, &receiver, 60, MINUTE * 5).await;
    receiver.assert_accepted_in_order(60);
}

#[tokio::test]
async fn order_is_kept_through_a_restart_a_pause_and_edits() {
    let Ordered { mut app, receiver, hook } = ordered(json!({})).await;
    receiver.delay(Duration::from_millis(10));
    app.publish_numbers(0..150).await;

    receiver.wait_for(20).await;
    app.restart().await;

    receiver.wait_for(50).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(150..250).await;
    until_idle(&app).await;
    app.patch(&hook.path, json!({ "active": true })).await;

    let new_address = format!("{}/moved", receiver.url);
    let edits = [
        json!({ "name": "Ledger" }),
        json!({ "webhook_url": new_address }),
        json!({ "batch_size": 5 }),
        json!({ "batch_size": null }),
    ];
    for (edit, accepted) in edits.into_iter().zip([80, 110, 140, 170]) {
        receiver.wait_for_accepted(accepted).await;
        app.patch(&hook.path, edit).await;
    }
    app.publish_numbers(250..260).await;
    receiver.wait_for_accepted(260).await;
    until_idle(&app).await;
    receiver.assert_accepted_in_order(260);
    assert_eq!(receiver.all().last().unwrap().path, "/hook/moved");
}

#[tokio::test]
async fn a_blocking_event_stays_first_through_a_restart_a_pause_and_an_edit() {
    let Ordered { mut app, receiver, hook } = ordered(json!({ "retry_schedule": [3_600] })).await;
    refuse(&receiver, 1);
    app.publish_numbers(0..5).await;
    until_idle(&app).await;

    app.restart().await;
    let edits = [
        json!({ "active": false }),
        json!({ "active": true }),
        json!({ "headers": { "x-tenant": "a" } }),
    ];
    for edit in edits {
        app.patch(&hook.path, edit).await;
        pass_time(&app, HOUR * 2, HOUR).await;
        assert_eq!(receiver.accepted(), [0]);
    }

    receiver.answer(200);
    accepts_within(&app, &receiver, 5, MINUTE * 5).await;
    receiver.assert_accepted_in_order(5);
}

#[tokio::test]
async fn an_event_that_used_up_its_retries_blocks_until_the_receiver_is_back() {
    for max_failures in [1, 10] {
        let Ordered { app, receiver, .. } = ordered(json!({ "max_failures": max_failures })).await;
        receiver.answer(500);
        app.publish_numbers(0..20).await;
        pass_time(&app, MINUTE * 20, MINUTE).await;
        assert!(receiver.all().iter().all(|request| request.numbers() == [0]));

        receiver.answer(200);
        accepts_within(&app, &receiver, 20, MINUTE).await;
        receiver.assert_accepted_in_order(20);
    }
}

#[tokio::test]
async fn the_blocking_event_is_shown_and_only_that_one_can_be_skipped() {
    for retry_schedule in [json!([]), json!([3_600])] {
        let Ordered { app, receiver, hook } =
            ordered(json!({ "retry_schedule": retry_schedule })).await;
        refuse(&receiver, 1);
        let mut ids = Vec::new();
        for number in 0..4 {
            ids.push(app.publish(json!({ "data": { "n": number } })).await);
        }
        until_idle(&app).await;
        let owed = app.get(&hook.path).await["subscription"]["owed"].take();
        assert_eq!(owed["reason"], "blocked");
        assert_eq!(owed["blocked_by"], json!({ "event_id": ids[1], "sequence": 2 }));
        assert_eq!(owed["events"], 3);
        let waiting = app.get(&format!("/events/{}", ids[2])).await["deliveries"][0].take();
        assert_eq!(waiting["outcome"], "queued");
        assert_mentions(&waiting["reason"], &format!("blocked by the event `{}`", ids[1]));

        let path = format!("{}/skip", hook.path);
        let skip = async |id: &str| app.send("POST", &path, json!({ "event_id": id })).await.status;
        assert_eq!(skip(&ids[2]).await, 409);
        assert_eq!(skip(&ids[1]).await, 202);
        app.until_outcome(&ids[1], "skipped").await;
        receiver.wait_for_accepted(3).await;

        let requests = receiver.all();
        pass_time(&app, HOUR * 2, HOUR).await;
        assert_eq!(receiver.count(), requests.len());
        assert_eq!(receiver.accepted(), [0, 2, 3]);
        // The header names the skipped event, so that the receiver can tell that it missed one.
        let after_the_skip = requests.iter().find(|request| request.numbers() == [2]).unwrap();
        assert_eq!(after_the_skip.header("bellhook-previous-sequence"), "2");
        assert_eq!(skip(&ids[1]).await, 409);
        assert_eq!(app.get(&hook.path).await["subscription"]["owed"]["events"], 0);
    }
}

#[tokio::test]
async fn a_skip_that_is_interrupted_is_finished() {
    let fields = json!({ "retry_schedule": [], "auto_resume": false });
    let Ordered { app, receiver, hook } = ordered(fields).await;
    refuse(&receiver, 0);
    let event_id = app.publish(json!({ "data": { "n": 0 } })).await;
    app.publish_numbers(1..3).await;
    app.until_outcome(&event_id, "failed").await;
    until_idle(&app).await;

    app.faults.fail("write attempts/", Phase::Before, 1);
    app.post(&format!("{}/skip", hook.path), json!({ "event_id": event_id })).await;
    accepts_within(&app, &receiver, 2, MINUTE * 5).await;
    assert_eq!(app.faults.failure_count(), 1);
    assert_eq!(receiver.accepted(), [1, 2]);
    app.until_outcome(&event_id, "skipped").await;
}

#[tokio::test]
async fn an_event_that_waits_for_a_pause_is_explained() {
    let Ordered { app, receiver, hook } = ordered(json!({})).await;
    receiver.answer_with(|_, _| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "600")]));
    app.publish_numbers(0..1).await;
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "queued").await;
    app.until_field(&hook, "owed/reason", "throttled").await;

    let explanation = app.get(&format!("/events/{event_id}")).await;
    assert_mentions(&explanation["deliveries"][0]["reason"], "throttled until");
}

#[tokio::test]
async fn a_replay_counts_the_blocking_event_once_it_is_delivered_or_skipped() {
    for is_skipped in [false, true] {
        let fields = json!({ "retry_schedule": [], "auto_resume": false });
        let Ordered { app, receiver, hook } = ordered(fields).await;
        receiver.answer(500);
        let event_id = app.publish(json!({})).await;
        app.until_outcome(&event_id, "failed").await;
        until_idle(&app).await;

        receiver.answer(if is_skipped { 500 } else { 200 });
        let started = app.post(&format!("{}/replay", hook.path), json!({ "failed": true })).await;
        assert_eq!(started["queued"], 1);
        assert_eq!(started["delivered"], 0);
        receiver.wait_for(2).await;
        if is_skipped {
            until_idle(&app).await;
            app.post(&format!("{}/skip", hook.path), json!({ "event_id": event_id })).await;
        }

        let path = format!("{}/replays/{}", hook.path, text(&started["replay_id"]));
        let done = app.until(&path, "/status", "done").await;
        assert_eq!(done["queued"], 1);
        assert_eq!(done["delivered"], u64::from(!is_skipped));
        assert_eq!(done["not_delivered"], u64::from(is_skipped));
    }
}

#[tokio::test]
async fn a_replay_does_not_count_as_delivered_a_blocking_batch_that_was_left_out() {
    let fields = json!({ "retry_schedule": [], "auto_resume": false, "batch_size": 10 });
    let Ordered { app, receiver, hook } = ordered(fields).await;
    receiver.answer(500);
    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(0..3).await;
    app.patch(&hook.path, json!({ "active": true })).await;
    app.until_field(&hook, "owed/failed", 3).await;
    until_idle(&app).await;
    let started = app.post(&format!("{}/replay", hook.path), json!({ "failed": true })).await;
    pass_time(&app, SECOND, SECOND).await;

    app.patch(&hook.path, json!({ "active": false })).await;
    app.patch(&hook.path, json!({ "active": true, "catch_up": false })).await;
    let path = format!("{}/replays/{}", hook.path, text(&started["replay_id"]));
    let done = app.until(&path, "/status", "done").await;
    assert_eq!(done["delivered"], 0);
    assert_eq!(done["skipped"], 3);
}

#[tokio::test]
async fn what_failed_before_the_order_began_arrives_first_with_no_help() {
    // Three failures trip the first of these subscriptions, and leave the second active.
    for (max_failures, status) in [(3, "tripped"), (10, "active")] {
        for later_events in [0, 2] {
            let app = App::start().await;
            let receiver = Receiver::answering(500).await;
            let fields = json!({ "retry_schedule": [], "max_failures": max_failures });
            let hook = app.webhook(&receiver, fields).await;
            app.publish_numbers(0..3).await;
            app.until_field(&hook, "owed/failed", 3).await;
            app.until_field(&hook, "status", status).await;
            until_idle(&app).await;

            app.patch(&hook.path, json!({ "ordered": true })).await;
            let count = 3 + later_events;
            for number in 3..count {
                app.publish_numbers(number..number + 1).await;
            }
            pass_time(&app, MINUTE * 2, MINUTE).await;
            receiver.answer(200);
            accepts_within(&app, &receiver, count as usize, MINUTE * 5).await;
            assert_eq!(receiver.accepted(), Vec::from_iter(0..count));
            app.until_field(&hook, "status", "active").await;
            app.until_field(&hook, "owed/events", 0).await;
        }
    }
}

#[tokio::test]
async fn a_skip_within_a_batch_shows_although_the_rest_of_the_batch_still_fails() {
    let fields = json!({ "retry_schedule": [], "auto_resume": false, "batch_size": 10 });
    let Ordered { app, receiver, hook } = ordered(fields).await;
    receiver.answer(500);
    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(0..1).await;
    let second_id = app.publish(json!({ "data": { "n": 1 } })).await;
    app.patch(&hook.path, json!({ "active": true })).await;
    app.until_field(&hook, "owed/failed", 2).await;
    pass_time(&app, SECOND, SECOND).await;

    app.post(&format!("{}/skip", hook.path), json!({ "event_id": second_id })).await;
    app.until_outcome(&second_id, "skipped").await;
    app.until_field(&hook, "owed/events", 1).await;
}

#[tokio::test]
async fn a_replay_counts_once_a_blocking_event_that_a_resumption_has_only_just_left_out() {
    let fields = json!({ "retry_schedule": [], "auto_resume": false });
    let Ordered { app, receiver, hook } = ordered(fields).await;
    receiver.answer(500);
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "failed").await;
    until_idle(&app).await;
    receiver.answer(200);

    // The backlog job cannot skip the blocking event until the replay exists.
    app.faults.fail("write backlogs/", Phase::Before, u32::MAX);
    app.patch(&hook.path, json!({ "active": false })).await;
    app.patch(&hook.path, json!({ "active": true, "catch_up": false })).await;
    let started = app.post(&format!("{}/replay", hook.path), json!({ "failed": true })).await;
    app.faults.clear();

    let path = format!("{}/replays/{}", hook.path, text(&started["replay_id"]));
    let is_done = async || Some(app.get(&path).await).filter(|replay| replay["status"] == "done");
    let done = app.fast_forward(SECOND * 5, "the replay to end", is_done).await;
    assert_eq!(done["summary"], "Delivered 1 of 1.");
}
