//! Streams of server-sent events.

use bellhook_tests::Stream;
use eventsource_client::{Client, ClientBuilder, ReconnectOptions, SSE};
use futures_util::StreamExt;

use crate::prelude::*;

#[tokio::test]
async fn frames_and_headers_are_as_clients_expect() {
    let app = App::start().await;
    let mut stream = app.stream(&app.sse().await, None).await;
    let headers = ["content-type", "cache-control", "x-accel-buffering"]
        .map(|name| stream.response.headers()[name].to_str().unwrap());
    assert_eq!(headers, ["text/event-stream; charset=utf-8", "no-cache, no-transform", "no"]);

    app.publish(json!({ "event_type": "other" })).await;
    app.publish(
        json!({ "event_id": "a", "timestamp": "2030-01-01T00:00:00Z", "data": "x\n\nid: 9" }),
    )
    .await;
    let data = r#"{"data":"x\n\nid: 9","event_id":"a","event_type":"order.paid","timestamp":"2030-01-01T00:00:00Z","user_id":"global"}"#;
    assert_eq!(stream.next().await.raw, format!("id: 2\nevent: order.paid\ndata: {data}\n\n"));

    // The stream passes over this event silently, so ask for pings until one brings its cursor.
    app.publish(json!({ "event_type": "other" })).await;
    let cursor = eventually("a frame that moves the cursor", async || {
        app.clock.advance(SECOND * 25);
        stream.next_frame().await.filter(|frame| frame.event.is_none())
    })
    .await;
    assert_eq!(cursor.raw, "id: 3\n\n");
    let ping = stream.next_frame().await.unwrap();
    assert_eq!(ping.event.as_deref(), Some("ping"));
    assert_eq!(ping.id, None);
    assert!(ping.data["t"].is_i64());
}

#[tokio::test]
async fn only_an_active_sse_subscription_can_be_streamed_and_only_with_a_key() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let webhook = app.webhook(&receiver, json!({})).await;
    let paused = app.sse().await;
    app.patch(&paused.path, json!({ "active": false })).await;
    let cases = [
        ("", 400, "VALIDATION_ERROR"),
        ("nothing", 404, "NOT_FOUND"),
        (&paused.id, 410, "SUBSCRIPTION_INACTIVE"),
        (&webhook.id, 400, "INVALID_DELIVERY"),
    ];
    for (id, status, code) in cases {
        let reply = app.send("GET", &format!("/events/stream?subscription_id={id}"), "").await;
        assert_eq!(reply.status, status, "{code}");
        assert_eq!(reply.body["error_code"], code);
    }
    Reply::to(app.anonymous("GET", &format!("/events/stream?subscription_id={}", paused.id)))
        .await
        .is_error(401, "key");
}

#[tokio::test]
async fn a_stream_without_a_cursor_starts_at_the_subscription_and_at_most_a_buffer_back() {
    let app = App::with(&[("NEOTOMA_SSE_EVENT_BUFFER", "1")]).await;
    app.publish_numbers(0..5).await;
    let subscription = app.sse().await;
    app.publish_numbers(0..2).await;
    assert_eq!(app.stream(&subscription, None).await.ids(2).await, [6, 7]);
    app.publish_numbers(0..300).await;
    assert_eq!(
        app.stream(&subscription, None).await.ids(1).await,
        [208],
        "the buffer is clamped to 100"
    );
}

#[tokio::test]
async fn a_stream_resumes_from_the_ring_and_from_the_log_after_a_restart() {
    let mut app = App::with(&[("NEOTOMA_SSE_EVENT_BUFFER", "100")]).await;
    let subscription = app.sse().await;
    let mut live = app.stream(&subscription, None).await;
    app.publish_numbers(0..1_200).await;
    app.publish_numbers(0..10).await;
    assert_eq!(live.ids(1_210).await, Vec::from_iter(1..=1_210));
    assert_eq!(app.stream(&subscription, Some("1207")).await.ids(3).await, [1_208, 1_209, 1_210]);

    app.restart().await;
    live.ends().await;
    assert_eq!(
        app.stream(&subscription, Some("7")).await.ids(1_203).await,
        Vec::from_iter(8..=1_210)
    );
    let by_query = app.request(
        "GET",
        &format!("/events/stream?subscription_id={}&last_event_id=1209", subscription.id),
    );
    assert_eq!(Stream::open(by_query).await.ids(1).await, [1_210]);
}

#[tokio::test]
async fn a_cursor_that_the_log_cannot_reach_gives_one_gap_and_then_live_events() {
    let app = App::start().await;
    let subscription = app.sse().await;
    app.publish_numbers(0..3).await;
    app.clock.advance(DAY * 8);
    app.publish_numbers(0..2).await;
    assert_eq!(app.stream(&subscription, Some("3")).await.ids(2).await, [4, 5]);

    for (next, cursor) in (6..).zip(["2", "999", "words"]) {
        let mut stream = app.stream(&subscription, Some(cursor)).await;
        let gap = stream.next().await;
        assert_eq!(gap.event.as_deref(), Some("gap"));
        assert_eq!(gap.id, None);
        assert_eq!(gap.data["reason"], "cursor_beyond_retention");
        assert_eq!(gap.data["requested_last_event_id"], cursor);
        app.publish(json!({})).await;
        assert_eq!(stream.ids(1).await, [next]);
    }
}

#[tokio::test]
async fn a_token_reads_one_subscription_until_its_key_is_revoked() {
    let app = App::start().await;
    let ann = app.user("ann").await;
    let subscription = ann.sse().await;
    let other = ann.sse().await;
    let made = ann.post(&format!("{}/stream_token", subscription.path), "").await;
    let url = text(&made["url"]);
    let mut stream = Stream::open(app.anonymous("GET", &url)).await;
    ann.publish(json!({})).await;
    assert_eq!(stream.ids(1).await, [1]);
    Reply::to(app.anonymous("GET", &format!("{url}&subscription_id={}", other.id)))
        .await
        .is_error(404, "subscription");
    Reply::to(app.anonymous("GET", "/events").bearer_auth(text(&made["token"])))
        .await
        .is_error(401, "key");

    let key_id = text(&ann.get("/keys").await["keys"][0]["key_id"]);
    app.delete(&format!("/keys/{key_id}")).await;
    app.post("/events", json!({ "event_type": "order.paid", "user_id": "ann" })).await;
    stream.ends().await;
    Reply::to(app.anonymous("GET", &url)).await.is_error(401, "revoked");
}

#[tokio::test]
async fn a_change_of_filter_applies_and_unsubscribing_ends_the_stream() {
    let app = App::start().await;
    let subscription = app.sse().await;
    let mut stream = app.stream(&subscription, None).await;
    app.patch(&subscription.path, json!({ "event_types": ["other"] })).await;
    app.publish(json!({})).await;
    app.publish(json!({ "event_type": "other" })).await;
    assert_eq!(stream.ids(1).await, [2]);
    app.post("/unsubscribe", json!({ "subscription_id": subscription.id })).await;
    app.publish(json!({ "event_type": "other" })).await;
    stream.ends().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standard_client_sees_every_event_once_and_in_order_across_restarts() {
    const RESTARTS: usize = 3;
    const PUBLISHERS: usize = 8;
    const EVENTS_PER_PUBLISHER: usize = 40;

    let mut app = App::with(&[("BELLHOOK_SSE_EVENT_BUFFER", "100")]).await;
    let subscription = app.sse().await;
    let token = app.post(&format!("{}/stream_token", subscription.path), "").await;
    let url = text(&token["url"]);
    let transport =
        launchdarkly_sdk_transport::HyperTransport::builder().disable_proxy().build_http().unwrap();
    let reconnect = ReconnectOptions::reconnect(true)
        .retry_initial(true)
        .delay(Duration::from_millis(50))
        .backoff_factor(1)
        .build();
    let client = ClientBuilder::for_url(&format!("{}{url}&last_event_id=0", app.base))
        .unwrap()
        .reconnect(reconnect)
        .build_with_transport(transport);
    let id_of_order = |item| match item {
        Ok(SSE::Event(event)) if event.event_type == "order.paid" => event.id?.parse::<u64>().ok(),
        _ => None,
    };
    // An async closure here crashes the incremental compilation of Rust 1.100.
    let ids = client.stream().map(id_of_order).filter_map(std::future::ready);
    let total = RESTARTS * PUBLISHERS * EVENTS_PER_PUBLISHER;
    let reading = tokio::spawn(ids.take(total).collect::<Vec<_>>());
    for _ in 0..RESTARTS {
        let publisher = async |_| {
            for _ in 0..EVENTS_PER_PUBLISHER {
                app.post("/events", json!({ "event_type": "order.paid" })).await;
            }
        };
        join_all((0..PUBLISHERS).map(publisher)).await;
        app.restart().await;
    }
    let received = tokio::time::timeout(WAIT_TIMEOUT, reading).await.unwrap().unwrap();
    assert_eq!(received, Vec::from_iter(1..=total as u64));
}

#[tokio::test]
async fn resuming_without_a_catch_up_skips_the_events_of_the_pause() {
    let app = App::start().await;
    let subscription = app.sse().await;
    app.publish_numbers(0..1).await;
    app.patch(&subscription.path, json!({ "active": false })).await;
    app.publish_numbers(1..2).await;
    app.patch(&subscription.path, json!({ "active": true, "catch_up": false })).await;
    app.publish_numbers(2..3).await;
    assert_eq!(app.stream(&subscription, Some("0")).await.ids(2).await, [1, 3]);
}
