//! Scenarios for the Lambda functions alone: their AWS channels, and the faults that AWS can cause.

use std::collections::BTreeSet;
use std::time::Duration;

use bellhook_tests::*;

use crate::{Deployment, rig, soon};

/// Like [`Api::until`], but messages that have failed return to their queues without delay.
async fn until_without_visibility_timeouts(
    api: &Api,
    path: &str,
    pointer: &str,
    wanted: &str,
) -> Value {
    eventually(&format!("{pointer} of {path} to be {wanted}"), async || {
        rig().post("/end-visibility-timeouts", "").await;
        let body = api.send("GET", path, "").await.body;
        body.pointer(pointer).is_some_and(|found| found == wanted).then_some(body)
    })
    .await
}

async fn until_dead_letter(user: &Api, queue: &str) -> Value {
    let pointer = "/dead_letters/0/queue";
    let mut page = until_without_visibility_timeouts(user, "/dead_letters", pointer, queue).await;
    page["dead_letters"][0].take()
}

#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn other_services_publish_by_invocation_and_an_event_is_followed_in_the_logs() {
    let Deployment { admin, .. } = &Deployment::get().await;
    let receiver = Receiver::start().await;
    admin.webhook(&receiver, json!({ "event_types": ["Object Created", "invoked"] })).await;
    let example = include_str!("../../../infra/examples/eventbridge-event.json");
    let id = text(&rig().post("/invoke/Ingest", example).await["event_ids"][0]);
    // The same event again is a duplicate, so the next delivery is that of the next event.
    rig().post("/invoke/Ingest", example).await;
    let event = &receiver.wait_for(1).await[0].body;
    assert_eq!(event["entity_type"], "aws.s3");
    assert_eq!(event["data"]["object"]["key"], "invoices/17.pdf");
    rig().post("/invoke/Ingest", json!({ "event_type": "invoked" })).await;
    assert_eq!(receiver.wait_for(2).await[1].body["event_type"], "invoked");
    let refusal = rig().send("POST", "/invoke/Ingest", json!({ "no": "type" })).await;
    assert!(refusal.text.contains("event_type: is required"));

    let lines = eventually("the delivery's log line", async || {
        let lines = rig().get(&format!("/logs?holding={id}")).await;
        lines.to_string().contains("delivered").then_some(lines)
    })
    .await;
    let functions: BTreeSet<_> =
        lines.as_array().unwrap().iter().map(|line| text(&line["function"])).collect();
    assert_eq!(Vec::from_iter(functions), ["Fanout", "Ingest", "Webhook"]);

    let metric_lines = rig().get("/logs?holding=deliveries_succeeded").await;
    let metrics = &metric_lines[0]["line"]["_aws"]["CloudWatchMetrics"];
    assert_eq!(metrics[0]["Namespace"], "Bellhook");
}

/// A message id from AWS is reported as acceptance, because it does not prove that the message
/// arrived. See also prometheus/alertmanager 3427.
#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn email_sms_a_queue_and_a_bus_are_delivered_to() {
    let Deployment { user, .. } = &Deployment::get().await;
    for (method, recipient) in [
        ("email", "ann@example.com"),
        ("sms", "+1 (415) 555-0123"),
        ("sqs", "outbox"),
        ("eventbridge", "outbus"),
    ] {
        user.subscribe(json!({ "delivery_method": method, "recipient": recipient })).await;
        let body = json!({
            "executeAt": soon(),
            "notificationType": method,
            "targetRecipient": recipient,
            "payload": { "message": "on schedule" },
        });
        user.post("/api/schedule", body).await;
    }
    let unlisted = json!({ "event_types": ["a"], "delivery_method": "sqs", "recipient": "other" });
    user.send("POST", "/subscribe", unlisted).await.is_error(400, "operator lists");

    let event_id = user.publish(json!({ "data": { "note": "from an event" } })).await;
    let path = format!("/events/{event_id}");
    for position in 0..4 {
        let outcome = format!("/deliveries/{position}/outcome");
        let explanation = user.until(&path, &outcome, "delivered").await;
        let attempt = &explanation["deliveries"][position]["attempts"][0];
        assert!(text(&attempt["exchange"]["response"]).starts_with("accepted by AWS"));
    }
    for destination in ["email", "sms", "queue", "bus"] {
        eventually(destination, async || {
            let sent = rig().get("/outbox").await[destination].to_string();
            (sent.contains("from an event") && sent.contains("on schedule")).then_some(())
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn a_delivery_to_a_bus_that_does_not_exist_fails() {
    let Deployment { user, .. } = &Deployment::get().await;
    let fields =
        json!({ "delivery_method": "eventbridge", "recipient": "missing", "retry_schedule": [] });
    user.subscribe(fields).await;
    let path = format!("/events/{}", user.publish(json!({})).await);
    let explanation = user.until(&path, "/deliveries/0/outcome", "failed").await;
    assert!(explanation.to_string().contains("ResourceNotFoundException"), "{explanation}");
}

#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn a_function_killed_in_mid_delivery_loses_nothing() {
    let Deployment { user, .. } = &Deployment::get().await;
    let receiver = Receiver::start().await;
    receiver.delay(Duration::from_secs(8));
    user.webhook(&receiver, json!({})).await;
    let path = format!("/events/{}", user.publish(json!({})).await);
    receiver.wait_for(1).await;
    receiver.delay(Duration::ZERO);
    rig().post("/time-out/Webhook", "").await;
    until_without_visibility_timeouts(user, &path, "/deliveries/0/outcome", "delivered").await;
    assert_eq!(receiver.all()[0].header("webhook-id"), receiver.all()[1].header("webhook-id"));
}

/// The event queue's visibility timeout is three minutes, and this test does not skip it.
#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn the_events_of_a_failed_fanout_arrive_in_order_long_before_the_visibility_timeout() {
    let Deployment { user, .. } = &Deployment::get().await;
    let receiver = Receiver::start().await;
    let hook = user.webhook(&receiver, json!({})).await;
    let user_id = text(&user.get(&hook.path).await["subscription"]["user_id"]);
    let publish = async |n: u64| {
        let event =
            json!({ "event_type": "order.paid", "event_id": n.to_string(), "data": { "n": n } });
        user.post("/events", event).await
    };

    rig().post("/faults", json!({ "broken": "Fanout" })).await;
    publish(0).await;
    eventually("fanout to fail", async || {
        let lines = rig().get(&format!("/logs?holding={user_id}")).await;
        lines.to_string().contains("fanout failed").then_some(())
    })
    .await;
    rig().post("/faults", "{}").await;
    publish(1).await;

    receiver.wait_for_numbers(0..2).await;
    assert_eq!(each(&user.get("/events").await["events"], "event_id"), json!(["0", "1"]));
}

/// The rig gives each function 1,024 descriptors, as Lambda does. A function that kept a connection
/// for each of these 1,280 requests would run out.
#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn two_bursts_to_ten_hosts_each_fit_in_a_functions_descriptors() {
    const HOSTS: usize = 10;
    const EVENTS: u64 = 64;
    for _burst in 0..2 {
        let Deployment { user, .. } = &Deployment::get().await;
        let mut hooks = Vec::new();
        for _ in 0..HOSTS {
            let receiver = Receiver::start().await;
            // Slow answers keep the requests in flight together.
            receiver.delay(Duration::from_millis(300));
            // Without retries, a request that found no descriptor would not be made good.
            hooks.push(
                user.webhook(&receiver, json!({ "retry_schedule": [], "timeout_seconds": 30 }))
                    .await,
            );
        }
        user.publish_numbers(0..EVENTS).await;
        for hook in &hooks {
            let last_outcome = format!("/deliveries/{}/outcome", EVENTS - 1);
            let path = format!("{}/deliveries", hook.path);
            let page = user.until(&path, &last_outcome, "delivered").await;
            assert_eq!(
                each(&page["deliveries"], "outcome"),
                json!(vec!["delivered"; EVENTS as usize])
            );
        }
    }
    assert_eq!(rig().get("/logs?holding=Too many open files").await, json!([]));
}

#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn a_message_that_keeps_failing_becomes_a_dead_letter() {
    for (function, queue) in [("Fanout", "events"), ("Webhook", "webhook")] {
        // Each case has its own user, since its fault may also fail the end of the last case's job.
        let Deployment { user, .. } = &Deployment::get().await;
        let receiver = Receiver::start().await;
        user.webhook(&receiver, json!({})).await;
        rig().post("/faults", json!({ "broken": function })).await;
        let event = json!({ "event_type": "order.paid", "event_id": "1", "data": { "n": 0 } });
        user.post("/events", event).await;
        let id = text(&until_dead_letter(user, queue).await["id"]);
        rig().post("/faults", "{}").await;
        user.post(&format!("/dead_letters/{id}/resend"), "").await;
        receiver.wait_for_numbers(0..1).await;
        user.until_outcome("1", "delivered").await;
    }
}

#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn a_dead_letter_carries_its_cause_from_the_function_that_failed() {
    let Deployment { user, .. } = &Deployment::get().await;
    let receiver = Receiver::start().await;
    user.webhook(&receiver, json!({})).await;
    rig().post("/faults", json!({ "broken": "Fanout", "service": "sqs" })).await;
    user.post("/events", json!({ "event_type": "order.paid" })).await;
    let letter = until_dead_letter(user, "events").await;
    rig().post("/faults", "{}").await;
    assert_eq!(letter["cause"], "storage is unavailable");
}

/// The rig has filled the table with rows of release 0.1.0. Each of their URLs holds
/// `private-path`.
#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn the_first_releases_rows_are_read_and_lose_their_clear_urls() {
    let Deployment { admin, .. } = &Deployment::get().await;
    let answers = include_str!("../../../tests/stored/release-0.1.0/answers.json");
    let recorded: Value = answers.parse().unwrap();
    let ann = Api::new(&admin.base, &text(&recorded["key"]));
    rig().until("/rows?holding=private-path", "", json!([])).await;

    // The recorded history expires under a real clock, so only the end-to-end tests compare it.
    for (path, list, field) in [
        ("/subscriptions", "subscriptions", "webhook_url"),
        ("/subscriptions", "subscriptions", "status"),
        ("/peers", "peers", "peer_url"),
    ] {
        let expected = each(&recorded["answers"][path][list], field);
        assert_ne!(expected, json!([]), "{path}");
        assert_eq!(each(&ann.get(path).await[list], field), expected, "{path}");
    }
}

#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn streams_take_slots_and_end_before_their_deadline() {
    let Deployment { user, .. } = &Deployment::get().await;
    let subscription = user.sse().await;
    let mut first = user.stream(&subscription, None).await;
    let mut second = user.stream(&subscription, None).await;
    // There are two slots, so the third stream is told to come back later.
    let mut third = user.stream(&subscription, None).await;
    assert!(third.next_frame().await.unwrap().raw.starts_with("retry: "));
    assert!(third.next_frame().await.is_none());

    user.publish_numbers(0..2).await;
    assert_eq!(first.ids(2).await, [1, 2]);
    assert_eq!(second.ids(2).await, [1, 2]);
    first.ends().await;
    second.ends().await;
    user.publish_numbers(0..1).await;
    assert_eq!(user.stream(&subscription, Some("2")).await.ids(1).await, [3]);
    user.send("DELETE", &subscription.path, "").await.ok();
}

#[tokio::test]
#[ignore = "needs LocalStack; localstack/test runs it"]
async fn nothing_is_lost_while_aws_misbehaves() {
    let Deployment { user, .. } = &Deployment::get().await;
    let receiver = Receiver::start().await;
    let hook = user.webhook(&receiver, json!({})).await;
    rig().post("/faults", json!({ "rate": 0.25 })).await;
    for n in 0..40 {
        let event =
            json!({ "event_type": "order.paid", "event_id": n.to_string(), "data": { "n": n } });
        eventually("a 202", async || {
            (user.send("POST", "/events", &event).await.status == 202).then_some(())
        })
        .await;
    }
    eventually("every event", async || {
        rig().post("/end-visibility-timeouts", "").await;
        (receiver.numbers() == (0..40).collect()).then_some(())
    })
    .await;
    // A running webhook function may have received every job itself, without Lambda's poller. A
    // replay's job always passes through that poller, which is what reorders batches.
    eventually("a reordered batch", async || {
        user.send("POST", &format!("{}/replay", hook.path), json!({ "failed": true })).await;
        let unmet = rig().get("/unmet-faults").await;
        (!unmet.as_array()?.contains(&json!("reordered batch"))).then_some(())
    })
    .await;
    rig().post("/faults", "{}").await;
    let logged_ids = each(&user.get("/events").await["events"], "event_id");
    let published_ids: Value = (0..40).map(|n| n.to_string()).collect();
    assert_eq!(logged_ids, published_ids);
}
