use bellhook_tests::xdr::{self, ScVal, XLM};

use crate::prelude::*;
use crate::sources::Watching;

#[tokio::test]
async fn the_feed_has_the_listeners_shape() {
    let watching = Watching::start(json!({})).await;
    watching.rpc.emit(XLM, &[xdr::symbol("dropped")], ScVal::Void);
    watching.rpc.emit(
        XLM,
        &[xdr::symbol("task"), ScVal::Bytes(vec![1, 2].try_into().unwrap())],
        ScVal::U32(7),
    );
    watching.rpc.emit(XLM, &[ScVal::Void], xdr::amount(1));
    let hash = watching.events().await[1]["data"]["tx_hash"].take();

    let reply = Reply::to(
        watching.app.request("GET", "/api/v1/events?limit=2").header("x-request-id", "mine"),
    )
    .await;
    assert_eq!([&reply.headers["x-api-version"], &reply.headers["x-request-id"]], ["v1", "mine"]);
    let mut feed = reply.ok();
    assert!(feed["count"] == 3 && feed["events"][0]["receivedAt"].take().is_i64());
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
    assert_eq!(
        [&feed["events"][1]["eventName"], &feed["events"][1]["value"]],
        ["null", &xdr::encode(&xdr::amount(1))]
    );
}

#[tokio::test]
async fn only_listed_origins_may_call() {
    let app = App::with(&[("EVENTS_API_CORS_ORIGIN", "http://localhost:5173/")]).await;
    let ask = async |origin| {
        let request = app
            .anonymous("OPTIONS", "/api/events")
            .header("origin", origin)
            .header("access-control-request-method", "GET");
        Reply::to(request.header("access-control-request-headers", "x-api-key")).await.headers
    };
    let allowed = ask("http://localhost:5173").await;
    assert_eq!(
        [&allowed["access-control-allow-origin"], &allowed["access-control-allow-headers"]],
        ["http://localhost:5173", "x-api-key"]
    );
    assert!(!allowed.contains_key("access-control-allow-credentials"));
    assert!(!ask("https://other.example").await.contains_key("access-control-allow-origin"));
}

#[tokio::test]
async fn preferences_are_stored_and_gate_each_channel_but_not_the_log() {
    let (mut app, receiver, discord) =
        (App::start().await, Receiver::start().await, FakeDiscord::start().await);
    assert_eq!(
        app.get("/api/v1/preferences/global").await["categories"],
        json!({ "discord": true })
    );
    app.webhook(&receiver, json!({})).await;
    app.subscribe(json!({ "delivery_method": "discord", "webhook_url": discord.url(1) })).await;
    let stream = app.sse().await;
    let set = async |app: &App, categories: Value| {
        app.send("PUT", "/api/preferences/global", json!({ "categories": categories })).await
    };
    set(&app, json!({ "discord": false, "sse": false })).await.ok();
    set(&app, json!({ "Webhook": false })).await.is_error(400, "write `webhook`");
    set(&app, json!({ "discrod": false })).await.is_error(400, "write `discord`");
    app.restart().await;
    assert_eq!(
        set(&app, json!({ "webhook": false })).await.ok()["categories"],
        json!({ "discord": false, "sse": false, "webhook": false })
    );

    let mut stream = app.stream(&stream, None).await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    app.until(&path, "/deliveries/0/outcome", "skipped").await;
    app.until(&path, "/deliveries/1/outcome", "skipped").await;
    a_moment().await;
    set(&app, json!({ "webhook": true, "sse": true })).await.ok();
    app.publish_numbers(0..1).await;
    assert_eq!(stream.ids(1).await, [2]);
    assert_eq!((receiver.wait_for(1).await.len(), discord.embeds().len()), (1, 0));
}

#[tokio::test]
async fn health_has_detail_only_with_a_key() {
    let app = App::start().await;
    assert_eq!(Reply::to(app.anonymous("GET", "/health")).await.ok(), json!({ "status": "ok" }));
    app.publish(json!({})).await;
    let health = app.get("/health").await;
    assert_eq!(
        [
            &health["status"],
            &health["services"]["database"]["status"],
            &health["services"]["stellarRpc"]["status"]
        ],
        ["ok", "ok", "not_configured"]
    );
    assert_eq!(health["services"]["eventRegistry"]["eventCount"], 1);
    assert!(app.user("ann").await.get("/health").await.get("queues").is_none());
    assert!(
        app.send("GET", "/metrics", "").await.text.contains("\nbellhook_events_accepted_total 1\n")
    );
}

#[tokio::test]
async fn a_batch_is_validated() {
    let app = App::start().await;
    let validate = async |body: &dyn ToString| {
        app.send("POST", "/api/notifications/validate-batch", body.to_string()).await
    };
    let item = |recipient| json!({ "id": "1", "recipient": recipient, "channel": "discord", "message": "hi" });
    let good = validate(&json!({ "notifications": [item("a"), item("b")] })).await.ok();
    assert_eq!(
        [&good["valid"], &good["processedCount"], &good["errors"]],
        [&json!(true), &json!(2), &json!([])]
    );

    let bad =
        validate(&json!([item("a"), 5, { "recipient": " A ", "channel": "fax", "message": " " }]))
            .await;
    assert_eq!(
        (bad.status, &bad.body["validItemCount"], &bad.body["invalidItemCount"]),
        (400, &json!(0), &json!(5))
    );
    assert_eq!(
        each(&bad.body["errors"], "code"),
        json!([
            "INVALID_ITEM",
            "MISSING_FIELD",
            "DUPLICATE_RECIPIENT",
            "INVALID_CHANNEL",
            "EMPTY_FIELD"
        ])
    );
    for (body, code) in [("[", "PARSE_ERROR"), ("{}", "INVALID_STRUCTURE"), ("[]", "EMPTY_BATCH")] {
        let error = validate(&body).await.body["errors"][0].take();
        assert_eq!((&error["code"], &error["index"]), (&json!(code), &json!(-1)));
    }
}
