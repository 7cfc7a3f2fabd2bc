//! The routes that Notify-Chain's dashboard and clients call, with a key and through the public feed.

use bellhook_tests::xdr::{self, ScVal, XLM};

use crate::prelude::*;

const PUBLIC_ROUTES: [&str; 7] = [
    "/api/analytics",
    "/api/events",
    "/api/indexing/health",
    "/api/notifications/search",
    "/api/schedule/retry-statistics",
    "/api/schedule/stats",
    "/api/status",
];

async fn without_key(app: &App, path: &str) -> Reply {
    Reply::to(app.anonymous("GET", path)).await
}

/// Turns the public feed on. The app has one contract event, which is public, and an application's
/// event and a notification, which are not. Whatever must not leak contains the word `private`.
async fn with_public_feed() -> Watching {
    let mut watching = Watching::start(json!({ "name": "private" })).await;
    watching.app.restart_with(|settings| settings.public_feed = true).await;
    watching.pay(1);
    watching.events().await;
    let app = &watching.app;
    let disguised = json!({
        "event_id": "private",
        "entity_type": "stellar_contract",
        "entity_id": XLM,
        "data": { "id": "private", "ledger": 1, "type": "contract" },
    });
    app.publish(disguised).await;
    let notification = json!({
        "executeAt": app.now() + DAY,
        "notificationType": "webhook",
        "targetRecipient": "http://127.0.0.1:1/private",
        "eventId": "private",
        "payload": { "word": "private" },
    });
    schedule(app, notification).await;
    watching
}

#[tokio::test]
async fn the_feed_has_notify_chains_shape() {
    let watching = Watching::start(json!({})).await;
    watching.rpc.emit(XLM, &[xdr::symbol("dropped")], ScVal::Void);
    let bytes = ScVal::Bytes(vec![1, 2].try_into().unwrap());
    watching.rpc.emit(XLM, &[xdr::symbol("task"), bytes], ScVal::U32(7));
    watching.rpc.emit(XLM, &[ScVal::Void], xdr::amount(1));
    let hash = watching.events().await[1]["data"]["tx_hash"].take();

    let request = watching.app.request("GET", "/api/v1/events?limit=2");
    let reply = Reply::to(request.header("x-request-id", "mine")).await;
    assert_eq!(reply.headers["x-api-version"], "v1");
    assert_eq!(reply.headers["x-request-id"], "mine");
    let mut feed = reply.ok();
    assert_eq!(feed["count"], 3);
    let received_at = feed["events"][0]["receivedAt"].take();
    assert!(received_at.is_i64());
    let topic = json!(["task", r#"{"data":[1,2],"type":"Buffer"}"#]);
    let wanted = json!({
        "eventId": "0000000438086668288-0000000000",
        "contractAddress": XLM,
        "eventName": "task",
        "ledger": 102,
        "type": "contract",
        "topic": topic,
        "value": "7",
        "txHash": hash,
        "receivedAt": null,
    });
    assert_eq!(feed["events"][0], wanted);
    assert_eq!(feed["events"][1]["eventName"], "null");
    assert_eq!(feed["events"][1]["value"], xdr::encode(&xdr::amount(1)));
}

#[tokio::test]
async fn the_public_feed_opens_only_its_own_routes_and_shows_nothing_private() {
    let watching = with_public_feed().await;
    let app = &watching.app;
    let document = app.get("/openapi.json").await;
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            let reply = Reply::to(app.anonymous(&method.to_uppercase(), path)).await;
            let is_public = PUBLIC_ROUTES.contains(&path.as_str()) || path == "/health";
            assert_eq!(reply.status, if is_public { 200 } else { 401 }, "{method} {path}");
            let leaks = reply.text.contains("private") || reply.text.contains("127.0.0.1");
            assert!(!leaks, "{path}: {}", reply.text);
        }
    }
    for path in PUBLIC_ROUTES {
        without_key(app, &format!("{path}?user_id=ann")).await.is_error(401, "key");
        let wrong_key = app.anonymous("GET", path).header("x-api-key", "wrong");
        Reply::to(wrong_key).await.is_error(401, "not known");
    }

    let feed = without_key(app, "/api/events?limit=1").await.ok();
    assert_eq!(feed["count"], 1);
    assert_eq!(each(&feed["events"], "eventName"), json!(["transfer"]));
    assert_eq!(without_key(app, "/api/notifications/search").await.ok()["total"], 1);
    assert_eq!(without_key(app, "/api/notifications/search?q=private").await.ok()["total"], 0);
    assert_eq!(without_key(app, "//api/schedule/stats").await.ok()["pending"], 1);
    let of_ann = app.user("ann").await.get("/api/events").await;
    assert_eq!(of_ann["events"], json!([]));
}

#[tokio::test]
async fn with_a_key_an_applications_event_has_the_types_of_a_contracts() {
    let app = App::start().await;
    let timestamp = "1970-01-01T00:00:01Z";
    app.publish(json!({ "event_id": "e", "timestamp": timestamp, "data": { "n": 1 } })).await;
    let wanted = json!([{
        "eventId": "e",
        "contractAddress": "",
        "eventName": "order.paid",
        "ledger": 0,
        "type": "application",
        "topic": [],
        "value": r#"{"n":1}"#,
        "receivedAt": 1_000,
    }]);
    assert_eq!(app.get("/api/events").await["events"], wanted);
    let publisher = app.key_with(json!({ "user_id": "global", "scopes": ["publish"] })).await;
    publisher.send("GET", "/api/events", "").await.is_error(403, "read");
}

#[tokio::test]
async fn a_feed_of_heavily_escaped_events_fits_in_a_lambda_answer() {
    const LAMBDA_ANSWER_BYTES: usize = 6 * 1024 * 1024;
    let app = App::start().await;
    for _ in 0..20 {
        app.publish(json!({ "data": "\"".repeat(50_000) })).await;
    }
    app.publish(json!({ "event_id": "latest" })).await;

    let reply = app.send("GET", "/api/events", "").await;
    let as_lambda_sends_it = json!(reply.text).to_string();
    assert!(as_lambda_sends_it.len() < LAMBDA_ANSWER_BYTES, "{}", as_lambda_sends_it.len());
    let feed = reply.ok();
    assert_eq!(feed["count"], 21);
    assert_eq!(feed["events"].as_array().unwrap().last().unwrap()["eventId"], "latest");
}

#[tokio::test]
async fn a_feed_does_not_read_far_beyond_what_fits_in_its_answer() {
    let app = App::start().await;
    let event = json!({ "event_type": "order.paid", "data": "x".repeat(120_000) });
    for _ in 0..8 {
        app.post("/events", json!({ "events": vec![&event; 10] })).await;
    }
    app.until("/users/global", "/events", 80).await;

    app.faults.take_calls();
    let feed = app.get("/api/events").await;
    assert_eq!(feed["count"], 80);
    assert_eq!(feed["events"].as_array().unwrap().len(), 21);
    // Each of these reads fetches a megabyte, and the log holds over nine.
    let calls = app.faults.take_calls();
    let page_count = calls.iter().filter(|call| call.starts_with("read log-part/")).count();
    assert!((1..=3).contains(&page_count), "{calls:?}");
}

#[tokio::test]
async fn search_finds_contract_events_and_with_a_key_notifications() {
    let watching = with_public_feed().await;
    let app = &watching.app;
    let hash = text(&watching.events().await[0]["data"]["tx_hash"]).to_uppercase();
    let today = &app.now().to_string()[..10];
    let cases = [
        ("q=PRIVATE".into(), json!(["scheduled"])),
        ("sender=127.0.0.1&type=webhook&status=pending".into(), json!(["scheduled"])),
        (format!("txHash={}", &hash[2..20]), json!(["processed"])),
        (format!("q={XLM}&status=PROCESSED"), json!(["processed"])),
        (format!("eventId=private&endDate={today}"), json!(["scheduled"])),
        ("sortBy=status".into(), json!(["scheduled", "processed"])),
        ("sortBy=status&limit=1&offset=1".into(), json!(["processed"])),
        ("endDate=2001-01-01".into(), json!([])),
    ];
    for (query, sources) in cases {
        let page = app.get(&format!("/api/notifications/search?{query}")).await;
        assert_eq!(each(&page["results"], "source"), sources, "{query}");
        assert_eq!(page["isComplete"], true);
    }
    app.send("GET", "/api/notifications/search?status=sent", "").await.is_error(400, "PROCESSED");

    app.publish_numbers(0..10_000).await;
    assert_eq!(app.get("/api/notifications/search").await["isComplete"], false);
}

#[tokio::test]
async fn a_contract_is_paused_or_not_by_its_last_event_and_otherwise_unknown() {
    let watching = Watching::start(json!({})).await;
    let unknown = watching.app.get("/api/status").await;
    assert!(text(&unknown["contracts"][0]["error"]).starts_with("not known"));
    for (name, paused) in [("contract_paused", true), ("contract_unpaused", false)] {
        watching.rpc.emit(XLM, &[xdr::symbol(name)], ScVal::Void);
        watching.events().await;
        let wanted = json!([{ "address": XLM, "paused": paused }]);
        watching.app.until("/api/status", "/contracts", wanted).await;
    }
}

#[tokio::test]
async fn the_statistics_count_each_attempt_also_in_the_archive() {
    let app = App::with(&[("RETRY_BASE_DELAY_MS", "1"), ("ARCHIVE_AFTER_MS", "0")]).await;
    let healthy = Receiver::start().await;
    let broken = Receiver::answering(500).await;
    let soon = || app.now() + LEAD_TIME;
    let delivered = schedule(&app, webhook_at(&healthy, soon(), json!({}))).await;
    let failed = schedule(&app, webhook_at(&broken, soon(), json!({ "maxRetries": 2 }))).await;
    let recovered = schedule(&app, webhook_at(&broken, soon(), json!({ "maxRetries": 0 }))).await;
    schedule(&app, webhook_at(&healthy, app.now() + DAY, json!({ "priority": 2 }))).await;
    schedule(&app, webhook_at(&healthy, app.now() + HOUR, json!({ "priority": 7 }))).await;
    app.clock.advance(LEAD_TIME);
    app.until(&delivered, "/status", "COMPLETED").await;
    app.until(&failed, "/status", "FAILED").await;
    app.until(&recovered, "/status", "FAILED").await;
    app.post("/api/archive/run", "").await;
    broken.answer(200);
    app.post(&format!("{recovered}/retry"), "").await;
    app.until(&recovered, "/status", "COMPLETED").await;

    let wanted = json!({
        "totalNotifications": 3,
        "totalRetryAttempts": 3,
        "notificationsWithRetries": 2,
        "permanentFailures": 1,
        "recoveredAfterRetry": 1,
        "averageRetriesPerNotification": 1.0,
        "maxObservedRetryCount": 2,
        "retryRate": 2.0 / 3.0,
        "distribution": [
            { "retryCount": 0, "count": 1, "successCount": 1, "failureCount": 0 },
            { "retryCount": 1, "count": 1, "successCount": 1, "failureCount": 0 },
            { "retryCount": 2, "count": 1, "successCount": 0, "failureCount": 1 },
        ],
        "isComplete": true,
    });
    assert_eq!(app.get("/api/schedule/retry-statistics").await, wanted);

    let metrics = app.get("/api/schedule/execution-metrics").await;
    assert_eq!(metrics["successfulFirstAttempt"], 1);
    assert_eq!(metrics["successfulAfterRetry"], 1);

    let jobs = app.get("/api/schedule/jobs?limit=2").await;
    assert_eq!(jobs["activeCount"], 0);
    assert_eq!(jobs["completedCount"], 2);
    assert_eq!(jobs["failedCount"], 4);
    assert_eq!(jobs["recentJobs"][0]["status"], "completed");
    assert_eq!(each(&jobs["recentFailures"], "status"), json!(["failed", "failed"]));

    let queue = app.get("/api/schedule/queue").await;
    assert_eq!(each(&queue["jobs"], "priority"), json!([7, 2]));

    let analytics = app.until("/api/analytics", "/overall/total", 6).await;
    let overall = &analytics["overall"];
    assert_eq!(overall["success"], 2);
    assert_eq!(overall["failure"], 2);
    assert_eq!(overall["retry"], 2);
    assert_eq!(overall["successRate"], 0.5);
}

#[tokio::test]
async fn a_batch_is_validated() {
    let app = App::start().await;
    let path = "/api/notifications/validate-batch";
    let item = |recipient| json!({ "id": "1", "recipient": recipient, "channel": "discord", "message": "hi" });
    let good = app.post(path, json!({ "notifications": [item("a"), item("b")] })).await;
    assert_eq!(good["valid"], true);
    assert_eq!(good["processedCount"], 2);
    assert_eq!(good["errors"], json!([]));

    let mistakes = json!([item("a"), 5, { "recipient": " A ", "channel": "fax", "message": " " }]);
    let bad = app.send("POST", path, mistakes).await;
    assert_eq!(bad.status, 400);
    assert_eq!(bad.body["validItemCount"], 0);
    assert_eq!(bad.body["invalidItemCount"], 5);
    let codes =
        ["INVALID_ITEM", "MISSING_FIELD", "DUPLICATE_RECIPIENT", "INVALID_CHANNEL", "EMPTY_FIELD"];
    assert_eq!(each(&bad.body["errors"], "code"), json!(codes));

    for (body, code) in [("[", "PARSE_ERROR"), ("{}", "INVALID_STRUCTURE"), ("[]", "EMPTY_BATCH")] {
        let reply = app.send("POST", path, body).await;
        let error = &reply.body["errors"][0];
        assert_eq!(error["code"], code);
        assert_eq!(error["index"], -1);
    }
}
