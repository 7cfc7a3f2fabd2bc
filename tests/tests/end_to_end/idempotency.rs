//! `Idempotency-Key` on the routes that create something.

use bellhook_tests::xdr::XLM;

use crate::prelude::*;

fn webhook(receiver: &Receiver) -> Value {
    json!({ "event_types": ["a"], "delivery_method": "webhook", "webhook_url": receiver.url })
}

async fn count(api: &Api, kind: &str) -> usize {
    api.get(&format!("/{kind}")).await[kind].as_array().unwrap().len()
}

#[tokio::test]
async fn a_repeat_gets_the_first_answer_and_makes_nothing() {
    let app = App::start().await;
    let rpc = FakeRpc::start().await;
    let receiver = Receiver::start().await;
    for (path, kind, body) in [
        ("/subscribe", "subscriptions", webhook(&receiver)),
        ("/sources", "sources", json!({ "contract": XLM, "rpc_url": rpc.url })),
        ("/keys", "keys", json!({ "user_id": "global" })),
    ] {
        let first = app.send_idempotent(path, "once", &body).await;
        let again = app.send_idempotent(path, "once", &body).await;
        assert_eq!(first.headers["x-idempotent-replay"], "false");
        assert_eq!(again.headers["x-idempotent-replay"], "true");
        assert_eq!(again.status, first.status);
        assert_eq!(again.ok(), first.ok());
        let other = merged(body.clone(), json!({ "name": "other" }));
        app.send_idempotent(path, "once", other).await.is_error(409, "another body");
        assert_eq!(count(&app, kind).await, 1, "{kind}");

        let at_once = join_all((0..5).map(|_| app.send_idempotent(path, "race", &body))).await;
        let answers: Vec<_> = at_once.into_iter().map(Reply::ok).collect();
        for field in ["subscription_id", "webhook_secret", "source_id", "key_id", "key"] {
            assert!(answers.iter().all(|answer| answer[field] == answers[0][field]), "{field}");
        }
        assert_eq!(count(&app, kind).await, 2, "{kind}");
    }
}

#[tokio::test]
async fn a_retry_after_a_lost_answer_gets_the_secret_that_signs() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let body = webhook(&receiver);
    app.faults.fail("write subscriptions/global", Phase::After, 1);
    app.send_idempotent("/subscribe", "once", &body).await.is_error(503, "try again");
    assert_eq!(count(&app, "subscriptions").await, 1);

    let answer = app.send_idempotent("/subscribe", "once", &body).await.ok();
    assert_eq!(count(&app, "subscriptions").await, 1);
    app.publish(json!({ "event_type": "a" })).await;
    assert!(receiver.wait_for(1).await[0].is_signed_with(&text(&answer["webhook_secret"])));
}

#[tokio::test]
async fn a_refused_request_leaves_its_key_free() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let bad = merged(webhook(&receiver), json!({ "max_failures": 0 }));
    app.send_idempotent("/subscribe", "once", bad).await.is_error(400, "max_failures");
    app.send_idempotent("/subscribe", "once", webhook(&receiver)).await.ok();
}

#[tokio::test]
async fn a_repeat_brings_no_revoked_key_back_and_shows_none_to_its_user() {
    let app = App::start().await;
    let ann = app.user("ann").await;
    let body = json!({ "user_id": "ann", "scopes": ["publish_any"] });
    let key = app.send_idempotent("/keys", "once", &body).await.ok();
    ann.send_idempotent("/keys", "once", &body).await.is_error(409, "another body");

    app.delete(&format!("/keys/{}", text(&key["key_id"]))).await;
    app.send_idempotent("/keys", "once", &body).await.ok();
    assert_eq!(count(&ann, "keys").await, 1);
}

#[tokio::test]
async fn a_replay_and_a_rotation_happen_once() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.publish(json!({})).await;
    for (action, body) in [("replay", json!({ "from_sequence": 1 })), ("rotate_secret", json!({}))]
    {
        let path = format!("{}/{action}", hook.path);
        let first = app.send_idempotent(&path, "once", &body).await.ok();
        assert_eq!(app.send_idempotent(&path, "once", &body).await.ok(), first);
    }
    let replays = app.get(&format!("{}/replays", hook.path)).await;
    assert_eq!(replays["replays"].as_array().unwrap().len(), 1);
    let history = app.get(&format!("{}/history", hook.path)).await;
    assert_eq!(each(&history["history"], "action"), json!(["secret_rotated", "created"]));
}

#[tokio::test]
async fn the_secret_of_scheduled_webhooks_is_rotated_once() {
    let app = App::start().await;
    let body = json!({});
    let first = app.send_idempotent("/api/schedule/rotate_secret", "once", &body).await.ok();
    for path in ["/api/schedule/rotate_secret", "/api/v1/schedule/rotate_secret"] {
        assert_eq!(app.send_idempotent(path, "once", &body).await.ok(), first);
    }
}

#[tokio::test]
async fn the_lock_of_a_crashed_apply_holds_off_its_own_user_until_it_ends() {
    let app = App::start().await;
    let body = json!({ "configuration": { "lists": ["vip"] } });
    app.core.apply_locks.try_acquire(&"global".parse().unwrap()).await.unwrap().unwrap();
    app.send("POST", "/configuration", &body).await.is_error(429, "another request is applying");
    app.post("/configuration?user_id=ann", &body).await;

    app.clock.advance(Duration::from_secs(30));
    for action in ["create", "none"] {
        assert_eq!(app.post("/configuration", &body).await["steps"][0]["action"], action);
    }
}
