//! Sending scheduled notifications: timing, order, retries, cancelling and expired locks.

use std::collections::{BTreeSet, HashSet};

use bellhook_ports::Budget;
use bellhook_scheduler::Scheduler;
use futures_util::{StreamExt, stream};

use crate::prelude::*;
use crate::support::passing_time::pass_time;

#[tokio::test]
async fn a_notification_goes_out_signed_on_time_and_through_each_status() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let held_answer = receiver.hold_next_answer();
    let due = app.now() + SECOND * 30;
    let fields = json!({ "eventId": "e", "metadata": { "source": "manual" } });
    let reply = app.send("POST", "/api/schedule", webhook_at(&receiver, due, fields)).await;
    assert_eq!(reply.status, 201);
    let id = text(&reply.body["id"]);
    let secret = text(&reply.body["webhookSecret"]);
    let path = format!("/api/schedule/{id}");
    let ack_path = format!("/api/notifications/{id}/ack");

    let pending = app.get(&path).await;
    assert_eq!(pending["status"], "PENDING");
    assert_eq!(pending["priority"], 5);
    assert_eq!(pending["maxRetries"], 3);
    assert_eq!(pending["metadata"], json!({ "source": "manual" }));
    app.send("POST", &ack_path, "").await.is_error(409, "PENDING");

    // The last second passes in real time, so that an early send would show.
    app.clock.advance((due - SECOND).since(app.now()));
    let processing = app.until(&path, "/status", "PROCESSING").await;
    assert!(processing["processorId"].is_string());
    assert!(time(&processing["lockExpiresAt"]) > due);
    app.send("POST", &format!("{path}/cancel"), "").await.is_error(409, "PROCESSING");

    drop(held_answer);
    let completed = app.until(&path, "/status", "COMPLETED").await;
    assert!(time(&completed["processingStartedAt"]) >= due);
    let request = &receiver.all()[0];
    assert!(request.is_signed_with(&secret));
    assert_eq!(request.header("webhook-id"), id);
    assert_eq!(request.body, json!({ "hello": "world", "version": 1 }));
    assert_eq!(execution_statuses(&app, &path).await, json!(["SUCCESS"]));

    let reader = app.key_with(json!({ "user_id": "global", "scopes": ["read"] })).await;
    reader.send("POST", &ack_path, "").await.is_error(403, "manage");
    let first_ack = app.post(&ack_path, "").await;
    let second_ack = app.post(&ack_path, "").await;
    assert_eq!(time(&first_ack["acknowledgedAt"]), time(&second_ack["acknowledgedAt"]));

    // The secret is shown only with a user's first scheduled webhook.
    let next = app.post("/api/schedule", webhook_at(&receiver, due + DAY, json!({}))).await;
    assert!(next.get("webhookSecret").is_none());
}

#[tokio::test]
async fn discord_takes_the_specs_example_content_or_embeds_and_two_for_one_recipient() {
    let app = App::start().await;
    let discord = FakeDiscord::start().await;
    let payloads = [
        json!({ "event": { "id": "evt_123" }, "contractConfig": { "address": "CA..." } }),
        json!({ "content": "**hi** @everyone" }),
        json!({ "embeds": [{ "title": "mine" }] }),
    ];
    for (priority, payload) in (1..).zip(payloads) {
        let body = json!({
            "executeAt": app.now() + LEAD_TIME,
            "targetRecipient": discord.url(1),
            "payload": payload,
            "priority": priority,
        });
        schedule(&app, body).await;
    }
    app.clock.advance(LEAD_TIME);
    app.until("/api/schedule/stats", "/completed", 3).await;

    let messages = discord.channel().messages.clone();
    assert_eq!(each(&messages[0]["embeds"][0]["fields"], "value"), json!(["CA...", r"evt\_123"]));
    assert_eq!(messages[1]["content"], "**hi** @everyone");
    assert_eq!(messages[2]["embeds"][0]["title"], "mine");
}

#[tokio::test]
async fn failures_back_off_end_as_failed_and_can_be_retried() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let body = webhook_at(&receiver, app.now() + LEAD_TIME, json!({ "maxRetries": 3 }));
    let path = schedule(&app, body).await;
    app.clock.advance(LEAD_TIME);
    for (retry_count, seconds) in [(1, 5.0), (2, 10.0), (3, 20.0)] {
        let waiting = app.until(&path, "/retryCount", retry_count).await;
        assert_eq!(waiting["attemptCount"], retry_count);
        assert_eq!(waiting["retriesLeft"], 4 - retry_count);
        assert_eq!(waiting["status"], "PENDING");
        let backoff = time(&waiting["nextRetryAt"]).since(time(&waiting["updatedAt"]));
        // The backoff has up to 25% of jitter either way.
        let expected = seconds * 0.74..seconds * 1.26;
        assert!(expected.contains(&backoff.as_secs_f64()), "{waiting}");
        app.clock.advance(backoff);
    }

    let failed = app.until(&path, "/status", "FAILED").await;
    assert_eq!(failed["retryCount"], 3);
    assert_eq!(failed["attemptCount"], 4);
    assert_eq!(failed["retriesLeft"], 0);
    assert!(failed["processingCompletedAt"].is_string());
    assert_mentions(&failed["lastError"], "500");
    let stats = json!({
        "pending": 0,
        "processing": 0,
        "completed": 0,
        "failed": 1,
        "cancelled": 0,
        "overdue": 0,
        "deadLetterQueue": 1,
    });
    assert_eq!(app.get("/api/schedule/stats").await, stats);

    receiver.answer(200);
    app.post(&format!("{path}/retry"), "").await;
    app.until(&path, "/status", "COMPLETED").await;
    let statuses = execution_statuses(&app, &path).await;
    assert_eq!(statuses, json!(["RETRY", "RETRY", "RETRY", "FAILED", "SUCCESS"]));
    app.send("POST", &format!("{path}/retry"), "").await.is_error(409, "COMPLETED");
}

#[tokio::test]
async fn the_most_urgent_of_those_due_together_goes_first_after_downtime() {
    let mut app = App::start().await;
    let receiver = Receiver::start().await;
    let due = app.now() + DAY;
    for priority in [7, 1, 10, 4] {
        let fields = json!({ "priority": priority, "payload": { "p": priority } });
        schedule(&app, webhook_at(&receiver, due, fields)).await;
    }
    app.restart_with(|settings| settings.scheduler_enabled = false).await;
    app.clock.advance(DAY * 20);
    app.send("POST", "/api/schedule", "{}").await.is_error(503, "SCHEDULER_ENABLED");
    assert_eq!(app.get("/api/schedule/stats").await["overdue"], 4);
    assert_eq!(receiver.count(), 0);

    app.restart_with(|settings| settings.scheduler_enabled = true).await;
    let requests = receiver.wait_for(4).await;
    let priorities: Value = requests.iter().map(|request| request.body["p"].clone()).collect();
    assert_eq!(priorities, json!([1, 4, 7, 10]));
}

#[tokio::test]
async fn a_rescheduled_notification_goes_only_at_its_new_time() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let path = schedule(&app, webhook_at(&receiver, app.now() + MINUTE, json!({}))).await;
    let later = app.now() + HOUR;
    app.post(&format!("{path}/reschedule"), json!({ "executeAt": later })).await;

    // A step during the send would expire its lock, and so cause a second send.
    pass_time(&app, HOUR, MINUTE).await;
    let completed = app.until(&path, "/status", "COMPLETED").await;
    assert!(time(&completed["processingStartedAt"]) >= later);
    assert_eq!(receiver.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_that_succeeds_is_never_followed_by_a_send() {
    const COUNT: u64 = 120;
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let due = app.now() + LEAD_TIME;
    let create = |n: u64| {
        schedule(&app, webhook_at(&receiver, due, json!({ "payload": { "data": { "n": n } } })))
    };
    let paths = join_all((0..COUNT).map(create)).await;
    app.clock.advance((due - SECOND).since(app.now()));

    // Returns `n` if the cancel came too late.
    let cancel = async |n: u64| {
        let path = &paths[n as usize];
        // The race is under test, so the cancels are spread from before the due time to after it.
        tokio::time::sleep(Duration::from_millis(400 + n * 10)).await;
        let reply = app.send("POST", &format!("{path}/cancel"), "").await;
        (reply.status == 409).then_some(n)
    };
    let outcomes = join_all((0..COUNT).map(cancel)).await;
    let too_late: BTreeSet<u64> = outcomes.into_iter().flatten().collect();

    let stats = app.until("/api/schedule/stats", "/completed", too_late.len()).await;
    app.until_empty(&["webhook"]).await;
    assert_eq!(receiver.numbers(), too_late);
    assert_eq!(stats["cancelled"], COUNT - too_late.len() as u64);
}

#[tokio::test]
async fn an_expired_lock_is_recovered_and_uses_up_an_attempt() {
    for (max_retries, statuses) in [(1, json!(["RETRY", "SUCCESS"])), (0, json!(["FAILED"]))] {
        let app = App::start().await;
        let receiver = Receiver::start().await;
        let due = app.now() + SECOND * 30;
        let body = webhook_at(&receiver, due, json!({ "maxRetries": max_retries }));
        let path = schedule(&app, body).await;
        // The worker's lock is written, but the worker gets an error, and so never sends.
        app.faults.fail("write tallies/", Phase::After, 1);
        app.clock.advance(due.since(app.now()));
        app.until(&path, "/status", "PROCESSING").await;

        // Each step waits for the worker, so that the second lock does not expire too.
        eventually("the notification to end", async || {
            pass_time(&app, SECOND * 5, SECOND * 5).await;
            app.get(&path).await["processingCompletedAt"].is_string().then_some(())
        })
        .await;
        assert_eq!(execution_statuses(&app, &path).await, statuses);
        if max_retries == 0 {
            app.until("/statistics", "/total/failed", 1).await;
            let is_listed = async || app.core.users.maybe_owed(None, 1).await.unwrap().items.pop();
            eventually("the user to be listed for the admin's overview", is_listed).await;
        } else {
            app.until("/statistics", "/total/retried", 1).await;
        }
    }
}

#[tokio::test]
async fn a_channel_that_is_turned_off_skips_the_notification() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    app.put("/api/preferences/global", json!({ "categories": { "webhook": false } })).await;
    let path = schedule(&app, webhook_at(&receiver, app.now() + LEAD_TIME, json!({}))).await;
    app.clock.advance(LEAD_TIME);

    let cancelled = app.until(&path, "/status", "CANCELLED").await;
    assert_mentions(&cancelled["lastError"], "preferences");
    assert_eq!(receiver.count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_schedulers_racing_ten_thousand_due_in_a_minute_go_out_once_each() {
    // The test advances the clock by 75 s. A shorter lock would expire, and its send be repeated.
    let app = App::with(&[("SCHEDULER_LOCK_TIMEOUT_MS", "600000")]).await;
    let receiver = Receiver::start().await;
    let first_due = app.now() + HOUR;
    let create = |n: u64| {
        let due = first_due + Duration::from_millis(n * 6);
        schedule(&app, webhook_at(&receiver, due, json!({ "payload": { "data": { "n": n } } })))
    };
    stream::iter(0..10_000).map(create).buffer_unordered(64).count().await;

    app.faults.take_rows_read();
    let scheduler = Scheduler::new(&app.core);
    let run_scheduler = async || scheduler.run(&Budget::of(WAIT_TIMEOUT)).await;
    run_scheduler().await.unwrap();
    assert_eq!(app.faults.take_rows_read(), 0, "a run does not read what is due later");

    app.clock.advance(first_due.since(app.now()) - SECOND);
    for _ in 0..3 {
        tokio::try_join!(run_scheduler(), run_scheduler()).unwrap();
        app.clock.advance(SECOND * 25);
    }
    // Each thousand has a wait of its own, so that a slow machine passes and a stall still fails.
    for thousands in 1..=10 {
        receiver.wait_for(thousands * 1_000).await;
    }
    app.until("/api/schedule/stats", "/completed", 10_000).await;
    app.until_empty(&["webhook"]).await;

    let requests = receiver.all();
    let ids: HashSet<_> = requests.iter().map(|request| request.header("webhook-id")).collect();
    assert_eq!(requests.len(), 10_000);
    assert_eq!(ids.len(), 10_000);
}

#[tokio::test]
async fn the_largest_notification_has_room_for_all_of_its_longest_answers() {
    let app = App::with(&[("RETRY_MAX_DELAY_MS", "1")]).await;
    let receiver = Receiver::start().await;
    // A control character takes six bytes in JSON, which is the most that any character takes.
    receiver.answer_with(|_, _| (StatusCode::BAD_GATEWAY, "\u{1}".repeat(600)));
    let metadata: Value = (0..20).map(|n| (n.to_string(), "\u{1}".repeat(256))).collect();
    let largest =
        json!({ "payload": { "a": "x".repeat(65_000) }, "metadata": metadata, "maxRetries": 50 });
    let path = schedule(&app, webhook_at(&receiver, app.now() + LEAD_TIME, largest)).await;
    app.clock.advance(LEAD_TIME);
    for _ in 0..2 {
        let has_failed = async || (app.get(&path).await["status"] == "FAILED").then_some(());
        app.fast_forward(SECOND, "the last retry", has_failed).await;
        app.post(&format!("{path}/retry"), "").await;
    }
    let statuses = execution_statuses(&app, &path).await;
    assert_eq!(statuses.as_array().unwrap().len(), 100);
}
