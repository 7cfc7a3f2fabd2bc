//! The commands for subscriptions and their deliveries.

use crate::prelude::*;

const CLEAR_SCREEN: &str = "\u{1b}[2J";

#[tokio::test]
async fn a_test_sends_a_real_event_only_with_matching() {
    let here = sandbox();
    let (_server, api) = here.serve().await;
    let event_id = api.publish(json!({ "event_type": "order.paid" })).await;
    let receiver = Receiver::start().await;
    let hook = api.webhook(&receiver, json!({ "event_types": ["order.paid"] })).await;

    here.run(&["subscriptions", "test", &hook.id]).await.ok();
    assert_eq!(receiver.all()[0].body["event_type"], "bellhook.test");
    let said = here.run(&["subscriptions", "test", &hook.id, "--matching"]).await.ok();
    assert_contains(&said, "the real event");
    assert_eq!(receiver.all()[1].body["event_id"], event_id);
}

#[tokio::test]
async fn a_failed_delivery_is_found_explained_and_replayed() {
    let here = sandbox();
    let receiver = Receiver::answering(410).await;
    let _serving = here.serve().await;
    let create = ["subscriptions", "create", "--json"];
    let filter = ["--type", "order.*", "--where", r#"{"data.n":{"gt":12345678901234567890122}}"#];
    let destination = ["--webhook", &receiver.url, "--header", "X-A: b"];
    let created = here.run(&[&create[..], &filter, &destination].concat()).await.json();
    let id = text(&created["subscription_id"]);

    let data = r#"{"n":12345678901234567890123,"t":"\u001b[2J"}"#;
    let published = here.run(&["publish", "order.paid", data, "--id", "a/b c"]).await.ok();
    assert_eq!(published, "a/b c\n");
    eventually("the breaker to trip", async || {
        let list = here.run(&["subscriptions", "list"]).await.ok();
        list.contains("tripped").then_some(())
    })
    .await;

    let explanation = here.run(&["explain", "a/b c"]).await.ok();
    assert_contains(&explanation, "failed: the receiver answered HTTP 410");
    assert_contains(&explanation, "said 410");
    assert_contains(&here.run(&["deliveries", &id, "--outcome", "failed"]).await.ok(), "a/b c");
    here.run(&["subscriptions", "test", &id]).await.fails(1, "HTTP 410");
    let doctor = here.run(&["doctor"]).await;
    assert_eq!(doctor.code, Some(1));
    assert_contains(&doctor.out, &format!("bellhook subscriptions resume {id}"));

    receiver.answer(200);
    here.run(&["subscriptions", "resume", &id, "--no-catch-up"]).await.ok();
    assert_eq!(here.run(&["replay", &id, "--event", "a/b c"]).await.ok(), "Delivered 1 of 1.\n");
    assert_contains(&here.run(&["doctor"]).await.ok(), "takes connections");
    let tail = here.run(&["tail", "--no-follow", "--type", "order.*"]).await.ok();
    assert_contains(&tail, "    n: 12345678901234567890123");
    assert_lacks(&tail, "\u{1b}");
    assert_contains(&here.run(&["subscriptions", "history", &id]).await.ok(), "breaker");
}

#[tokio::test]
async fn json_that_few_parsers_accept_is_shown_as_it_is() {
    let here = sandbox();
    let (_server, api) = here.serve().await;
    let conditions = r#"{"data.n":{"lt":1e1000,"gt":123456789012345678901234567890}}"#;
    let create =
        ["subscriptions", "create", "--type", "a", "--stream", "--where", conditions, "--json"];
    let id = text(&here.run(&create).await.json()["subscription_id"]);
    let data = r#"{"cut":"\ud83d","n":1e999}"#;
    here.run_with_input(&["publish", "a", "-", "--id", "stream"], data).await.ok();
    let explanation = eventually("the event", async || {
        let output = here.run(&["explain", "stream"]).await.out;
        (!output.is_empty()).then_some(output)
    })
    .await;
    assert_contains(&explanation, "streamed");

    here.run(&["doctor"]).await.ok();
    here.run(&["subscriptions", "history", &id]).await.ok();
    let shown = here.run(&["subscriptions", "show", &id]).await.ok();
    assert_contains(&shown, "123456789012345678901234567890");
    let listed = here.run(&["subscriptions", "list", "--json"]).await.ok();
    assert_eq!(listed.trim_end(), api.send("GET", "/subscriptions", "").await.text);

    let edited = here.run(&["subscriptions", "edit", &id, "--clear", "where"]).await.ok();
    assert_lacks(&edited, "data.n");
}

#[tokio::test]
async fn the_list_has_deleted_subscriptions_only_on_request() {
    let here = sandbox();
    let (_server, api) = here.serve().await;
    let deleted = api.sse().await;
    let current = api.sse().await;
    api.delete(&deleted.path).await;

    let listed = here.run(&["subscriptions", "list"]).await;
    assert_contains(&listed.err, "--all");
    assert_contains(&listed.out, &current.id);
    assert_lacks(&listed.out, &deleted.id);
    for option in ["--all", "--json"] {
        assert_contains(&here.run(&["subscriptions", "list", option]).await.ok(), &deleted.id);
    }
}

#[tokio::test]
async fn no_command_passes_an_escape_sequence_on_to_the_terminal() {
    let here = sandbox();
    let (_server, api) = here.serve().await;
    let receiver = Receiver::start().await;
    receiver.answer_with(|_, _| (reqwest::StatusCode::GONE, format!("gone{CLEAR_SCREEN}")));
    let fields = json!({ "template": format!("{{\"text\":1}}{{# {CLEAR_SCREEN} #}}") });
    let hook = api.webhook(&receiver, fields).await;
    let event_id = api.publish(json!({ "data": { "note": CLEAR_SCREEN } })).await;
    api.until_outcome(&event_id, "failed").await;

    let commands: [&[&str]; 8] = [
        &["subscriptions", "list"],
        &["subscriptions", "show", &hook.id],
        &["subscriptions", "history", &hook.id],
        &["subscriptions", "test", &hook.id],
        &["deliveries", &hook.id],
        &["explain", &event_id],
        &["tail", "--no-follow"],
        &["doctor", "--send"],
    ];
    for command in commands {
        let finished = here.run(command).await;
        assert!(!finished.out.is_empty(), "{command:?}: {}", finished.err);
        assert_lacks(&finished.out, "\u{1b}");
        assert_lacks(&finished.err, "\u{1b}");
    }
}

#[tokio::test]
async fn a_test_that_gets_no_answer_does_not_speak_of_one() {
    let here = sandbox();
    let (_server, api) = here.serve().await;
    // A socket that is bound and does not listen keeps its port, and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let receiver = Receiver::start().await;
    let hook = api.webhook(&receiver, json!({})).await;
    let url = format!("http://{}/", socket.local_addr().unwrap());
    api.patch(&hook.path, json!({ "webhook_url": url })).await;

    let tested = here.run(&["subscriptions", "test", &hook.id]).await;
    assert!(!tested.out.contains("Answered"), "{}", tested.out);
    tested.fails(1, "the test was not delivered");
}

#[tokio::test]
async fn a_filter_with_a_repeated_key_is_refused() {
    let here = sandbox();
    let _serving = here.serve().await;
    let receiver = Receiver::start().await;
    let create = ["subscriptions", "create", "--type", "a", "--webhook", &receiver.url];
    let conditions = ["--where", r#"{"$or":[{"data.a":1}],"$or":[{"data.b":1}]}"#];
    here.run(&[&create[..], &conditions].concat()).await.fails(2, r#"the key "$or" twice"#);
}
