//! Changing the encryption key.

use bellhook_model::Secret;
use bellhook_tests::traces::count_in_folder;
use bellhook_tests::xdr::{self, XLM};

use crate::prelude::*;
use crate::support::everything::{Everything, PEER_SETTINGS};

const NEW_KEY: &str = "the-new-encryption-key";

async fn restart_with_keys(app: &mut App, primary: &str, secondary: Option<&str>) {
    app.restart_with(|settings| {
        settings.encryption_key = Some(Secret::new(primary));
        settings.secondary_encryption_key = secondary.map(Secret::new);
    })
    .await;
}

async fn step(app: &App, progress: &Value) -> Value {
    app.clock.advance(SECOND * progress["wait_seconds"].as_u64().unwrap_or(0) as u32);
    app.post("/admin/reencrypt", json!({ "cursor": progress["cursor"] })).await
}

/// Continues from `progress`, or starts if that is null, and returns the last answer.
async fn reencrypt(app: &App, mut progress: Value) -> Value {
    for _ in 0..100 {
        progress = step(app, &progress).await;
        if progress["status"] != "working" {
            return progress;
        }
    }
    panic!("the re-encryption did not end: {progress}");
}

#[tokio::test]
async fn every_secret_works_before_during_and_after_a_change_of_key() {
    let mut app = App::with(&PEER_SETTINGS).await;
    let ann = Everything::create(&app, "ann", "of-ann").await;
    let rotated = ann.api.post(&format!("{}/rotate_secret", ann.hook.path), json!({})).await;
    let moved_url = format!("{}/moved", ann.receiver.url);
    ann.api.patch(&ann.hook.path, json!({ "webhook_url": moved_url })).await;
    let history = ann.api.get(&format!("{}/history", ann.hook.path)).await;
    let peers = ann.api.get("/peers").await;
    let new_key = json!({ "user_id": "ann" });
    let first_answer = app.send_idempotent("/keys", "once", &new_key).await.ok();
    let stored = app.core.subscriptions.current(&"ann".parse().unwrap()).await.unwrap();
    let old_ciphertext = stored[0].address.clone().unwrap().sealed.0;

    let check_delivery = async || {
        let id = ann.api.publish(json!({})).await;
        let find = async || ann.receiver.all().into_iter().find(|it| it.body["event_id"] == *id);
        let request = eventually("the delivery", find).await;
        assert_eq!(request.path, "/hook/moved");
        assert_eq!(request.header("x-is"), "of-ann");
        assert!(request.is_signed_with(&ann.hook.secret));
        assert!(request.is_signed_with(&text(&rotated["webhook_secret"])));
    };
    restart_with_keys(&mut app, NEW_KEY, Some(ENCRYPTION_KEY)).await;
    check_delivery().await;
    let done = reencrypt(&app, Value::Null).await;
    assert_eq!(done["status"], "done");
    check_delivery().await;
    ann.rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(1));
    ann.api.until("/sources", "/sources/0/complete_through_ledger", 101).await;
    let is_scrubbed =
        async || (count_in_folder(app.folder.path(), &old_ciphertext) == 0).then_some(());
    eventually("the old ciphertext to leave the folder", is_scrubbed).await;

    restart_with_keys(&mut app, NEW_KEY, None).await;
    assert!(app.core.instance.verify_encryption_key().await.unwrap());
    check_delivery().await;
    assert_eq!(ann.api.get(&format!("{}/history", ann.hook.path)).await, history);
    assert_eq!(ann.api.get("/peers").await, peers);
    assert_eq!(app.send_idempotent("/keys", "once", &new_key).await.ok(), first_answer);
    ann.rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(2));
    ann.api.until("/sources", "/sources/0/complete_through_ledger", 102).await;
    // A verifier refuses a signature whose time is far from its own, so the clock cannot skip a day.
    let reschedule = format!("/api/schedule/{}/reschedule", text(&ann.notification["id"]));
    ann.api.post(&reschedule, json!({ "executeAt": app.now() + LEAD_TIME })).await;
    app.clock.advance(LEAD_TIME);
    let find =
        async || ann.receiver.all().into_iter().find(|it| it.text.contains(r#""is":"of-ann""#));
    let notification = eventually("the notification", find).await;
    assert!(notification.is_signed_with(&text(&ann.notification["webhookSecret"])));
    assert_eq!(reencrypt(&app, Value::Null).await["rewritten_rows"], 0);
}

#[tokio::test]
async fn a_secret_that_is_stored_under_the_old_key_meanwhile_is_found() {
    let mut app = App::start().await;
    let receiver = Receiver::start().await;
    restart_with_keys(&mut app, NEW_KEY, Some(ENCRYPTION_KEY)).await;
    let started = step(&app, &Value::Null).await;
    let waiting = step(&app, &started).await;
    assert_eq!(waiting["status"], "working");

    // On AWS, a function that has not been given the new settings yet would do this.
    restart_with_keys(&mut app, ENCRYPTION_KEY, Some(NEW_KEY)).await;
    let cursor = json!({ "cursor": waiting["cursor"] });
    app.send("POST", "/admin/reencrypt", cursor).await.is_error(400, "start again");
    let hook = app.webhook(&receiver, json!({})).await;
    restart_with_keys(&mut app, NEW_KEY, Some(ENCRYPTION_KEY)).await;

    let again = step(&app, &waiting).await;
    assert_eq!(again["status"], "working");
    assert_eq!(reencrypt(&app, again).await["status"], "done");
    restart_with_keys(&mut app, NEW_KEY, None).await;
    app.publish(json!({})).await;
    assert!(receiver.wait_for(1).await[0].is_signed_with(&hook.secret));
}

#[tokio::test]
async fn the_old_key_is_not_declared_unneeded_if_it_is_missing() {
    let mut app = App::start().await;
    let receiver = Receiver::start().await;
    let rpc = FakeRpc::start().await;
    app.webhook(&receiver, json!({})).await;
    add_source(&app, &rpc, json!({})).await;
    schedule_for_tomorrow(&app, &receiver, json!({ "n": 1 })).await;
    restart_with_keys(&mut app, NEW_KEY, Some("some-other-encryption-key")).await;
    let result = reencrypt(&app, Value::Null).await;
    assert_eq!(result["status"], "unreadable");
    assert_eq!(result["unreadable_rows"], 3);
}

#[tokio::test]
async fn a_users_data_that_looks_like_a_secret_does_not_stop_a_change_of_key() {
    let mut app = App::start().await;
    let lookalike = json!({ "sealed": "yes", "shown": "no" });
    schedule_for_tomorrow(&app, &Receiver::start().await, lookalike.clone()).await;
    app.put("/users/ann", json!({ "metadata": lookalike })).await;
    restart_with_keys(&mut app, NEW_KEY, Some(ENCRYPTION_KEY)).await;
    assert_eq!(reencrypt(&app, Value::Null).await["status"], "done");
}

async fn schedule_for_tomorrow(app: &App, receiver: &Receiver, payload: Value) {
    let notification = json!({
        "executeAt": app.now() + DAY,
        "notificationType": "webhook",
        "targetRecipient": receiver.url,
        "payload": payload,
    });
    app.post("/api/schedule", notification).await;
}

#[tokio::test]
async fn both_keys_are_required_until_every_secret_has_moved() {
    let mut app = App::start().await;
    let accepts = async |app: &mut App, primary: &str, secondary: Option<&str>| {
        restart_with_keys(app, primary, secondary).await;
        app.core.instance.verify_encryption_key().await.unwrap()
    };
    assert!(accepts(&mut app, ENCRYPTION_KEY, None).await);
    assert!(accepts(&mut app, NEW_KEY, Some(ENCRYPTION_KEY)).await);
    assert!(!accepts(&mut app, NEW_KEY, None).await);
    assert!(!accepts(&mut app, ENCRYPTION_KEY, None).await);
    assert!(accepts(&mut app, NEW_KEY, Some(ENCRYPTION_KEY)).await);
    reencrypt(&app, Value::Null).await;
    assert!(accepts(&mut app, NEW_KEY, None).await);
    assert!(!accepts(&mut app, ENCRYPTION_KEY, None).await);
}
