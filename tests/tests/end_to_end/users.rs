//! Keys and their scopes, and the isolation of one user from another.

use crate::prelude::*;
use crate::support::passing_time::until_idle;

/// Returns every method and path in the OpenAPI document.
pub async fn routes(app: &App) -> Vec<(String, String)> {
    let document = Reply::to(app.anonymous("GET", "/openapi.json")).await.ok();
    let mut routes = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            routes.push((method.to_uppercase(), path.clone()));
        }
    }
    routes
}

#[tokio::test]
async fn the_routes_are_these_and_each_but_health_needs_a_key() {
    let app = App::start().await;
    let routes = routes(&app).await;
    let listing: String =
        routes.iter().map(|(method, path)| format!("{method} {path}\n")).collect();
    insta::assert_snapshot!(listing);

    for (method, path) in routes.iter().filter(|(_, path)| path != "/health") {
        let missing = Reply::to(app.anonymous(method, path)).await;
        assert_eq!(missing.body["error_code"], "AUTH_REQUIRED", "{method} {path}");
        let wrong = Reply::to(app.anonymous(method, path).header("x-api-key", "wrong")).await;
        assert_eq!(wrong.body["error_code"], "AUTH_INVALID", "{method} {path}");
    }
}

/// The ids of one resource of each kind that Ann owns. Those that she can name are named `of-ann`.
struct AnnsResources {
    subscription: String,
    replay: String,
    source: String,
    key: String,
    dead_letter: String,
    pending_notification: String,
    archived_notification: String,
}

impl AnnsResources {
    async fn create(app: &App, ann: &Api, receiver: &Receiver, rpc: &FakeRpc) -> Self {
        let hook = ann.webhook(receiver, json!({ "name": "of-ann" })).await;
        ann.publish(json!({ "event_id": "of-ann" })).await;
        let replay =
            ann.post(&format!("{}/replay", hook.path), json!({ "from_sequence": 1 })).await;
        let source_path = add_source(ann, rpc, json!({ "name": "of-ann" })).await;
        ann.post("/lists/of-ann", json!({ "add": ["of-ann-too"] })).await;
        let peer = json!({
            "peer_url": "https://b.invalid/of-ann-too",
            "entity_types": ["a"],
            "sync_target_user_id": "b",
        });
        ann.put("/peers/of-ann", peer).await;

        let payload = json!({ "payload": { "is": "of-ann" } });
        let notification = webhook_at(receiver, app.now() + DAY, payload);
        let pending = text(&ann.post("/api/schedule", &notification).await["id"]);
        let archived = text(&ann.post("/api/schedule", &notification).await["id"]);
        ann.post(&format!("/api/schedule/{archived}/cancel"), "").await;

        // The clock is about to run fast, which could expire the lease of a replay and repeat it.
        ann.until(&format!("{}/replays", hook.path), "/replays/0/status", "done").await;
        until_idle(app).await;
        app.faults.fail("write marker/ann", Phase::Before, u32::MAX);
        ann.post("/events", json!({ "event_type": "of-ann" })).await;
        let letter = app.until_dead_letter(ann).await;
        app.faults.clear();

        app.post("/api/archive/run", "").await;
        Self {
            subscription: hook.id,
            replay: text(&replay["replay_id"]),
            source: source_path.replace("/sources/", ""),
            key: ann.key_id().await,
            dead_letter: text(&letter["id"]),
            pending_notification: pending,
            archived_notification: archived,
        }
    }

    /// Fills the parameters of a route's path with Ann's ids.
    fn path_for(&self, route: &str) -> String {
        let id_by_prefix = [
            ("/subscriptions", &self.subscription),
            ("/sources", &self.source),
            ("/keys", &self.key),
            ("/admin", &self.key),
            ("/dead_letters", &self.dead_letter),
            ("/api/archive", &self.archived_notification),
            ("/api/", &self.pending_notification),
        ];
        let found = id_by_prefix.iter().find(|(prefix, _)| route.starts_with(prefix));
        let id = found.map_or("", |(_, id)| id.as_str());
        route
            .replace("{id}", id)
            .replace("{replay_id}", &self.replay)
            .replace("{user}", "ann")
            .replace("{user_id}", "ann")
            .replace("{event_id}", "of-ann")
            .replace("{name}", "of-ann")
            .replace("{peer_id}", "of-ann")
            .replace("{rpc_id}", "of-ann")
    }

    fn query_for(&self, route: &str) -> String {
        match route {
            "/events/stream" => format!("subscription_id={}", self.subscription),
            "/lists/{name}/contains" => "member=a".into(),
            "/explain" => "event_id=of-ann".into(),
            _ => String::new(),
        }
    }

    /// Returns a body that is valid for the route, so that a refusal is about access.
    fn body_for(&self, route: &str, app: &App) -> Value {
        match route {
            "/unsubscribe" | "/get_subscription_status" => {
                json!({ "subscription_id": self.subscription })
            }
            "/preview/filter" | "/preview/fields" => json!({ "event_types": ["order.*"] }),
            "/preview/template" => json!({ "delivery_method": "webhook" }),
            "/api/preferences/{user}" => json!({ "categories": {} }),
            "/api/schedule/{id}/reschedule" => json!({ "executeAt": app.now() + HOUR }),
            "/subscriptions/{id}/skip" => json!({ "event_id": "of-ann" }),
            "/sources/{id}/backfill" => json!({ "start_ledger": 1 }),
            "/sources/{id}/fallbacks" => json!({ "rpc_url": "http://127.0.0.1:1" }),
            _ => json!({}),
        }
    }
}

async fn list_resources(user: &Api) -> Vec<Value> {
    let paths = [
        "/subscriptions",
        "/lists",
        "/peers",
        "/keys",
        "/dead_letters",
        "/api/schedule",
        "/api/archive",
    ];
    join_all(paths.map(|path| user.get(path))).await
}

#[tokio::test]
async fn a_user_can_neither_see_nor_touch_anothers_things_by_any_route() {
    let app = App::with(&[
        ("BELLHOOK_LOCAL_PEER_ID", "a"),
        ("BELLHOOK_LOCAL_PEER_URL", "https://a.example"),
        ("ARCHIVE_AFTER_MS", "0"),
    ])
    .await;
    let ann = app.user("ann").await;
    let eve = app.user("eve").await;
    let receiver = Receiver::start().await;
    let rpc = FakeRpc::start().await;
    let resources = AnnsResources::create(&app, &ann, &receiver, &rpc).await;
    assert_eq!(app.get("/admin/failing").await["users_with_dead_letters"], json!(["ann"]));
    assert!(app.send("GET", "/dashboard/dead-letters", "").await.text.contains("Act as ann"));
    let before = list_resources(&ann).await;

    for (method, route) in routes(&app).await {
        let path = resources.path_for(&route);
        let query = resources.query_for(&route);
        let body = resources.body_for(&route, &app);
        let reply = eve.send(&method, &format!("{path}?{query}"), &body).await;
        let context = format!("{method} {path}: {}", reply.text);

        // Users choose the names of lists and peers, so these two routes make one of Eve's own.
        let creates_her_own = matches!(
            (method.as_str(), route.as_str()),
            ("POST", "/lists/{name}") | ("PUT", "/peers/{peer_id}")
        );
        let names_a_resource = route.contains('{') || !query.is_empty() || route == "/unsubscribe";
        if creates_her_own {
            eve.send("DELETE", &path, "").await;
        } else if names_a_resource {
            let is_forbidden = route.contains("{user")
                || route.starts_with("/admin")
                || (route.starts_with("/event_types") && method != "GET");
            let refusal = if is_forbidden { 403 } else { 404 };
            assert_eq!(reply.status, refusal, "{context}");
        }
        let private_text = if creates_her_own { "of-ann-too" } else { "of-ann" };
        assert!(!reply.text.contains(private_text), "{context}");
        assert!(!reply.text.contains(r#""ann""#), "{context}");

        let as_ann = eve.send(&method, &format!("{path}?user_id=ann&{query}"), &body).await;
        assert_eq!(as_ann.status, 403, "{method} {path}");
    }
    for (path, body) in [
        ("/subscribe", json!({ "user_id": "ann" })),
        ("/events", json!({ "event_type": "a", "user_id": "ann" })),
        ("/list_subscriptions", json!({ "user_id": "ann" })),
    ] {
        eve.send("POST", path, body).await.is_error(403, "user_id");
    }

    eve.publish(json!({})).await;
    app.until_empty(&["events", "webhook"]).await;
    assert_eq!(list_resources(&ann).await, before);
    assert_eq!(receiver.count(), 2, "only Ann's own event and its replay were delivered");
}

#[tokio::test]
async fn scopes_allow_what_they_name() {
    let app = App::start().await;
    let calls = [
        ("POST", "/events", json!({ "event_type": "a" })),
        ("GET", "/events", json!({})),
        ("POST", "/subscribe", json!({ "event_types": ["a"], "delivery_method": "sse" })),
        ("GET", "/admin/users", json!({})),
    ];
    for (scope, wanted) in [
        ("publish", [202, 403, 403, 403]),
        ("read", [403, 200, 403, 403]),
        ("manage", [403, 403, 200, 403]),
        ("publish_any", [202, 403, 403, 403]),
    ] {
        let key = app.key_with(json!({ "user_id": "ann", "scopes": [scope] })).await;
        let replies =
            join_all(calls.iter().map(|(method, path, body)| key.send(method, path, body))).await;
        let statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
        assert_eq!(statuses, wanted, "{scope}");
    }
    let ann = app.user("ann").await;
    ann.send("POST", "/keys", json!({ "user_id": "ann" })).await.is_error(403, "admin");
}

#[tokio::test]
async fn one_key_publishes_for_many_users_and_the_admin_sees_who_is_failing() {
    let app = App::start().await;
    let broken = Receiver::answering(500).await;
    let ann = app.user("ann").await;
    let backend = app.key_with(json!({ "user_id": "backend", "scopes": ["publish_any"] })).await;
    let hook = ann.webhook(&broken, json!({ "retry_schedule": [] })).await;
    let events = ["ann", "bob"].map(|user| json!({ "event_type": "order.paid", "user_id": user }));
    backend.post("/events", json!({ "events": events })).await;

    let failing = app.until("/admin/failing", "/subscriptions/0/subscription_id", hook.id).await;
    assert_eq!(failing["subscriptions"][0]["user_id"], "ann");
    app.until("/events?user_id=bob", "/sequences", json!([1])).await;
    let users = app.until("/admin/users", "/users/3/user_id", "global").await;
    assert_eq!(each(&users["users"], "user_id"), json!(["ann", "backend", "bob", "global"]));
}

#[tokio::test]
async fn a_patch_of_a_user_or_an_event_type_is_checked_and_creates_nothing() {
    let app = App::start().await;
    app.send("PATCH", "/users/acme", json!({ "name": "Acme" })).await.is_error(404, "user");
    app.put("/users/acme", json!({ "name": "Acme" })).await;
    app.send("PATCH", "/users/acme", json!({ "metadata": 1 })).await.is_error(400, "metadata");
    app.send("PATCH", "/users/acme", json!({ "nmae": "A" })).await.is_error(400, "nmae");

    let path = "/event_types/order.paid";
    app.send("PATCH", path, json!({ "example": 1 })).await.is_error(404, "event type");
    app.put(path, json!({ "schema": { "type": "object" } })).await;
    app.send("PATCH", path, json!({ "example": 1 })).await.is_error(400, "example");
}

#[tokio::test]
async fn patches_of_different_fields_that_come_at_once_are_both_kept() {
    let app = App::start().await;
    for round in 0..10 {
        let user = format!("/users/user-{round}");
        let event_type = format!("/event_types/type.{round}");
        app.put(&user, json!({})).await;
        app.put(&event_type, json!({})).await;
        tokio::join!(
            app.patch(&user, json!({ "name": "Acme" })),
            app.patch(&user, json!({ "metadata": { "plan": "gold" } })),
            app.patch(&event_type, json!({ "description": "Paid" })),
            app.patch(&event_type, json!({ "example": 1 })),
        );

        let user = app.get(&user).await;
        assert_eq!(user["name"], "Acme");
        assert_eq!(user["metadata"]["plan"], "gold");
        let event_type = app.get(&event_type).await;
        assert_eq!(event_type["description"], "Paid");
        assert_eq!(event_type["example"], 1);
    }
}
