use std::sync::atomic::Ordering;

use crate::prelude::*;

async fn pair() -> (App, Receiver) {
    (App::start().await, Receiver::start().await)
}

#[tokio::test]
async fn a_delivery_is_canonical_and_carries_both_signatures() {
    let (app, receiver) = pair().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let body = r#"{"timestamp":"2030-01-02T03:04:05Z","event_type":"order.paid","event_id":"1","data":{"z":1.50,"big":123456789012345678901234567890,"a":"é\u0041"}}"#;
    app.post("/events", body).await;

    let request = &receiver.wait_for(1).await[0];
    assert_eq!(
        request.text,
        r#"{"data":{"a":"éA","big":123456789012345678901234567890,"z":1.5},"event_id":"1","event_type":"order.paid","timestamp":"2030-01-02T03:04:05Z","user_id":"global"}"#
    );
    assert!(hook.secret.starts_with("whsec_") && request.is_signed_with(&hook.secret));
    assert_eq!(request.header("x-neotoma-signature-256"), request.body_signature(&hook.secret));
    assert_eq!(request.header("x-neotoma-delivery"), request.header("webhook-id"));
    let headers = ["content-type", "x-neotoma-event", "bellhook-sequence", "user-agent"]
        .map(|name| request.header(name));
    assert_eq!(
        headers,
        [
            "application/json",
            "order.paid",
            "1",
            &format!("neotoma-webhook/{0} bellhook/{0}", bellhook_model::VERSION)
        ]
    );
}

#[tokio::test]
async fn a_secret_of_the_users_own_signs_as_its_text() {
    let (app, receiver) = pair().await;
    assert_eq!(
        app.webhook(&receiver, json!({ "webhook_secret": "00ff00ff" })).await.secret,
        "00ff00ff"
    );
    app.publish(json!({ "event_type": "order.für" })).await;
    let request = &receiver.wait_for(1).await[0];
    assert!(request.is_signed_with("00ff00ff"));
    assert_eq!(request.header("x-neotoma-event"), "order.f%C3%BCr");
}

#[tokio::test]
async fn formats_and_extra_headers() {
    let app = App::start().await;
    let [envelope, data] = [Receiver::start().await, Receiver::start().await];
    let hook = app
        .webhook(
            &envelope,
            json!({ "payload_format": "envelope", "headers": { "Authorization": "Bearer tok" } }),
        )
        .await;
    app.webhook(&data, json!({ "payload_format": "data" })).await;
    let id = app.publish(json!({ "data": [1, 2] })).await;

    let request = &envelope.wait_for(1).await[0];
    assert_eq!(
        request.body,
        json!({
            "delivery_id": request.header("webhook-id"),
            "event": app.get(&format!("/events/{id}")).await["event"],
            "subscription_id": hook.id,
        })
    );
    assert_eq!(request.header("authorization"), "Bearer tok");
    assert_eq!(data.wait_for(1).await[0].text, "[1,2]");
}

#[tokio::test]
async fn retries_follow_the_default_schedule_under_one_id_and_are_recorded() {
    let (app, receiver) = (App::start().await, Receiver::answering(404).await);
    let hook = app.webhook(&receiver, json!({})).await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    let time = |value: &Value| text(value).parse::<bellhook_model::Timestamp>().unwrap();
    for (done, wait) in [1.0, 5.0, 30.0, 300.0].into_iter().enumerate() {
        let step = app
            .until(&path, &format!("/deliveries/0/attempts/{done}/outcome"), "retrying")
            .await["deliveries"][0]["attempts"][done]
            .take();
        let waits = time(&step["next_attempt_at"]).since(time(&step["at"]));
        assert!((wait..wait * 1.1 + 1.0).contains(&waits.as_secs_f64()), "{waits:?}");
        assert_eq!(
            (&step["exchange"]["status"], &step["exchange"]["response"]),
            (&json!(404), &json!("said 404"))
        );
        app.clock.advance(waits);
    }
    app.until(&path, "/deliveries/0/outcome", "failed").await;
    let requests = receiver.all();
    assert_eq!(requests.len(), 5);
    assert!(
        requests
            .iter()
            .all(|request| request.header("webhook-id") == requests[0].header("webhook-id")
                && request.text == requests[0].text)
    );
    assert_ne!(requests[0].header("webhook-timestamp"), requests[4].header("webhook-timestamp"));
    app.until(&hook.path, "/subscription/consecutive_failures", 1).await;
}

#[tokio::test]
async fn a_wait_of_days_is_chained_and_survives_a_restart() {
    let (mut app, receiver) = (App::start().await, Receiver::answering(500).await);
    app.webhook(&receiver, json!({ "retry_schedule": [2 * 86_400] })).await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    app.until(&path, "/deliveries/0/outcome", "retrying").await;
    let failed_at = app.now();
    receiver.answer(200);
    app.restart().await;
    app.fast_forward(HOUR, "the retry", async || (receiver.count() == 2).then_some(())).await;
    assert!(app.now().since(failed_at) >= DAY * 2 - SECOND);
}

#[tokio::test]
async fn retry_after_is_obeyed_and_a_429_uses_no_retry() {
    for (status, schedule) in [(429, json!([])), (503, json!([1]))] {
        let (app, receiver) = pair().await;
        receiver.answer_with(move |_, before| {
            (
                StatusCode::from_u16(if before == 0 { status } else { 200 }).unwrap(),
                [("retry-after", "120")],
            )
        });
        app.webhook(&receiver, json!({ "retry_schedule": schedule })).await;
        let path = format!("/events/{}", app.publish(json!({})).await);
        app.until(&path, "/deliveries/0/outcome", "retrying").await;
        app.clock.advance(SECOND * 110);
        a_moment().await;
        assert_eq!(receiver.count(), 1);
        app.clock.advance(SECOND * 11);
        app.until(&path, "/deliveries/0/outcome", "delivered").await;
    }
}

#[tokio::test]
async fn a_410_stops_the_subscription_at_once_and_for_good() {
    let (app, receiver) = (App::start().await, Receiver::answering(410).await);
    let hook = app.webhook(&receiver, json!({})).await;
    app.publish(json!({})).await;
    assert!(text(&app.until(&hook.path, "/subscription/status", "tripped").await["subscription"]["status_reason"]).contains("410"));
    app.until(
        "/events?event_type=bellhook.subscription.deactivated",
        "/events/0/entity_id",
        hook.id.as_str(),
    )
    .await;
    app.clock.advance(HOUR);
    a_moment().await;
    assert_eq!(receiver.count(), 1);
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let (app, receiver) = pair().await;
    let elsewhere = Receiver::start().await;
    let url = elsewhere.url.clone();
    receiver.answer_with(move |_, _| axum::response::Redirect::temporary(&url));
    app.webhook(&receiver, json!({ "retry_schedule": [] })).await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    assert!(
        text(&app.until(&path, "/deliveries/0/outcome", "failed").await["deliveries"][0]["reason"])
            .contains("redirects are not followed")
    );
    assert_eq!(elsewhere.count(), 0);
}

#[tokio::test]
async fn a_receiver_has_ten_seconds() {
    let (app, receiver) = pair().await;
    receiver.delay(MINUTE);
    app.webhook(&receiver, json!({ "retry_schedule": [] })).await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    let attempt =
        app.until(&path, "/deliveries/0/outcome", "failed").await["deliveries"][0]["attempts"][0]
            .take();
    assert_eq!(attempt["reason"], "no answer within 10 s");
    assert!(attempt["exchange"]["duration_ms"].as_u64().unwrap() >= 10_000);
}

#[tokio::test]
async fn an_answer_without_end_is_cut_short_and_still_counts() {
    let (app, receiver) = pair().await;
    receiver.answer_with(|_, _| {
        axum::body::Body::from_stream(futures_util::stream::repeat(
            Ok::<_, std::convert::Infallible>("more "),
        ))
    });
    app.webhook(&receiver, json!({})).await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    let attempt =
        app.until(&path, "/deliveries/0/outcome", "delivered").await["deliveries"][0]["attempts"]
            [0]
        .take();
    assert_eq!(text(&attempt["exchange"]["response"]).chars().count(), 500);
}

/// hookdeck/outpost 314
#[tokio::test]
async fn a_failed_name_lookup_is_retried() {
    let (app, receiver) = pair().await;
    app.names.failures_left.store(1, Ordering::Relaxed);
    app.webhook(
        &receiver,
        json!({ "webhook_url": receiver.url.replace("127.0.0.1", "localhost") }),
    )
    .await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    let attempts =
        app.until(&path, "/deliveries/0/outcome", "delivered").await["deliveries"][0]["attempts"]
            .take();
    assert_eq!(each(&attempts, "outcome"), json!(["retrying", "delivered"]));
}

#[tokio::test]
async fn a_rate_limit_defers_and_drops_nothing() {
    let (app, receiver) = pair().await;
    let hook =
        app.webhook(&receiver, json!({ "rate_limit_per_minute": 2, "retry_schedule": [] })).await;
    app.publish_numbers(0..4).await;
    for sent in 1..=4 {
        receiver.wait_for(sent).await;
        a_moment().await;
        assert_eq!(receiver.count(), sent);
        app.clock.advance(SECOND * 30);
    }
    assert_eq!(app.get(&hook.path).await["subscription"]["consecutive_failures"], 0);
    assert_eq!(
        receiver.all().iter().map(|request| request.body["data"]["n"].clone()).collect::<Value>(),
        json!([0, 1, 2, 3])
    );
}

#[tokio::test]
async fn a_change_reaches_work_that_is_already_queued() {
    let (app, broken) = (App::start().await, Receiver::answering(500).await);
    let [moved, deleted] = [
        app.webhook(&broken, json!({ "retry_schedule": [60] })).await,
        app.webhook(&broken, json!({ "retry_schedule": [60] })).await,
    ];
    app.publish(json!({})).await;
    app.until("/statistics", "/total/retried", 2).await;
    let mended = Receiver::start().await;
    app.patch(&moved.path, json!({ "webhook_url": mended.url })).await;
    app.post("/unsubscribe", json!({ "subscription_id": deleted.id })).await;
    app.clock.advance(MINUTE * 2);
    mended.wait_for(1).await;
    app.until("/health", "/queues/webhook", 0).await;
    assert_eq!(broken.count(), 2);
}

#[tokio::test]
async fn the_address_is_checked_again_at_delivery() {
    let (mut app, receiver) = pair().await;
    app.webhook(&receiver, json!({ "retry_schedule": [] })).await;
    app.restart_with(|settings| {
        settings.environment = bellhook_model::settings::Environment::Production
    })
    .await;
    let path = format!("/events/{}", app.publish(json!({})).await);
    assert!(
        text(&app.until(&path, "/deliveries/0/outcome", "failed").await["deliveries"][0]["reason"])
            .contains("production")
    );
    assert_eq!(receiver.count(), 0);
}

#[tokio::test]
async fn a_delivery_that_grows_too_old_is_listed_as_failed() {
    let (mut app, receiver) = (App::start().await, Receiver::answering(500).await);
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [600] })).await;
    app.publish_numbers(0..1).await;
    app.until("/statistics", "/total/retried", 1).await;
    app.stop().await;
    app.clock.advance(DAY * 13);
    app.restart().await;
    app.until(
        &format!("{}/deliveries?outcome=failed", hook.path),
        "/deliveries/0/reason",
        "it was not delivered within 12 days",
    )
    .await;
    receiver.answer(200);
    app.post(&format!("{}/replay", hook.path), json!({ "failed": true })).await;
    receiver.wait_for_numbers(0..1).await;
}

#[tokio::test]
async fn a_pause_that_one_receiver_asked_for_does_not_follow_to_a_new_address() {
    let ((app, busy), well) = (pair().await, Receiver::start().await);
    busy.answer_with(|_, _| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]));
    let hook = app.webhook(&busy, json!({ "rate_limit_per_minute": 600 })).await;
    app.publish_numbers(7..8).await;
    app.until("/statistics", "/total/retried", 1).await;
    app.patch(&hook.path, json!({ "webhook_url": well.url })).await;
    app.publish_numbers(0..1).await;
    well.wait_for_numbers(0..1).await;
}
