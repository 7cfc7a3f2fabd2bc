use crate::prelude::*;

const IDENTITY: &[(&str, &str)] =
    &[("NEOTOMA_LOCAL_PEER_ID", "peer-a"), ("NEOTOMA_PUBLIC_BASE_URL", "https://a.example")];

async fn register(app: &App, peer: &Receiver, more: Value) -> Value {
    let fields = json!({
        "peer_url": format!("{}/", peer.url),
        "entity_types": ["task"],
        "shared_secret": "between-peers",
        "sync_target_user_id": "user-b",
    });
    app.send("PUT", "/peers/peer-b", merged(fields, more)).await.ok()
}

fn task(more: Value) -> Value {
    merged(
        json!({ "event_type": "entity.created", "entity_type": "task", "entity_id": "ent_1" }),
        more,
    )
}

fn syncing() -> Value {
    json!({ "event_types": ["entity.*"], "delivery_method": "webhook", "sync_peer_id": "peer-b" })
}

#[tokio::test]
async fn a_peer_gets_a_signed_pointer_with_retries_and_never_its_own_events() {
    let (app, peer, own) =
        (App::with(IDENTITY).await, Receiver::start().await, Receiver::start().await);
    peer.answer_with(
        |_, before| if before == 0 { StatusCode::BAD_GATEWAY } else { StatusCode::OK },
    );
    assert!(
        register(&app, &peer, json!({ "auth_method": "shared_secret" }))
            .await
            .get("shared_secret")
            .is_none()
    );
    app.webhook(&own, syncing()).await;
    let mut stream = app
        .stream(&app.subscribe(merged(syncing(), json!({ "delivery_method": "sse" }))).await, None)
        .await;
    app.publish(task(json!({ "source_peer_id": "peer-b" }))).await;
    app.publish(task(json!({ "source_peer_id": "peer-c", "observation_id": "obs_1" }))).await;

    let request = &peer.wait_for(2).await[1];
    assert_eq!(request.path, "/hook/sync/webhook");
    assert_eq!(
        request.text,
        r#"{"entity_id":"ent_1","sender_peer_id":"peer-a","sender_peer_url":"https://a.example","source_observation_id":"obs_1","target_user_id":"user-b"}"#
    );
    assert_eq!(
        request.header("x-neotoma-sync-signature-256"),
        request.body_signature("between-peers")
    );
    assert_eq!((stream.ids(1).await, own.count(), peer.count()), (vec![2], 0, 2));
}

#[tokio::test]
async fn what_a_peer_does_not_take_shows_as_skipped() {
    let (app, peer) = (App::with(IDENTITY).await, Receiver::start().await);
    app.subscribe(syncing()).await;
    let outcome = async |fields: Value, wanted: &str| {
        app.until(
            &format!("/events/{}", app.publish(task(fields)).await),
            "/deliveries/0/outcome",
            wanted,
        )
        .await
    };
    assert!(outcome(json!({}), "failed").await.to_string().contains("not registered"));
    for change in [
        json!({ "active": false }),
        json!({ "direction": "pull" }),
        json!({ "entity_types": ["issue"] }),
        json!({ "sync_scope": "tagged" }),
    ] {
        register(&app, &peer, change).await;
        outcome(json!({}), "skipped").await;
    }
    outcome(json!({ "event_id": "e1", "data": { "sync_peers": ["peer-b"] } }), "delivered").await;
    assert_eq!(
        peer.all().iter().map(|request| &request.body["source_observation_id"]).collect::<Vec<_>>(),
        ["e1"]
    );
}

#[tokio::test]
async fn a_peer_that_could_never_be_reached_is_refused() {
    let fields = json!({ "peer_url": "https://b.invalid", "entity_types": ["task"], "sync_target_user_id": "u" });
    App::start()
        .await
        .send("PUT", "/peers/b", &fields)
        .await
        .is_error(400, "BELLHOOK_LOCAL_PEER_ID");
    App::with(IDENTITY)
        .await
        .send("PUT", "/peers/b", merged(fields, json!({ "auth_method": "aauth" })))
        .await
        .is_error(400, "auth_method");
}

#[tokio::test]
async fn what_a_pointer_cannot_carry_is_refused() {
    let app = App::with(IDENTITY).await;
    let shaped = merged(syncing(), json!({ "payload_format": "data" }));
    app.send("POST", "/subscribe", shaped).await.is_error(400, "sync_peer_id: decides the body");
    let path = app.subscribe(syncing()).await.path;
    app.send("POST", &format!("{path}/test"), "").await.is_error(400, "no sample");
}
