//! Erasing a user, and the payload of one event.

use std::collections::BTreeSet;

use bellhook_embedded::maintenance;
use bellhook_tests::traces::count_in_folder;

use crate::prelude::*;
use crate::support::everything::{Everything, PEER_SETTINGS, event_messages, store_dead_letter};
use crate::support::passing_time::{data_file, pass_time, until_idle};

/// No random id contains these, so finding one in a file is no accident.
const ANN: &str = "ann@gone.example.org";
const ANNS_LABEL: &str = "private-to-ann";
const ANNS_PATH: &str = "/users/ann@gone.example.org";
/// Ann's id begins with Bob's.
const BOB: &str = "ann@gone.example";

async fn erase_ann(app: &App) {
    assert_eq!(app.send("DELETE", ANNS_PATH, "").await.status, 202);
}

async fn until_ann_is_gone(app: &App, step: Duration) {
    let is_gone = async || (app.send("GET", ANNS_PATH, "").await.status == 404).then_some(());
    app.fast_forward(step, "the erasure", is_gone).await;
}

#[track_caller]
fn assert_no_trace(app: &App, text: &str) {
    assert_eq!(count_in_folder(app.folder.path(), text), 0, "{text} is in the data folder");
}

fn select(app: &App, query: &str) -> BTreeSet<String> {
    let file = data_file(app);
    let mut statement = file.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Returns the key of every row but those that are about the installation, or are `global`'s.
fn rows_of_users(app: &App) -> BTreeSet<String> {
    let mut keys = select(app, "SELECT partition || ' ' || sort FROM rows");
    let shared = ["instance ", "tombstone/", "flow/", "pace/", "places "];
    keys.retain(|key| !key.contains("global") && !shared.iter().any(|kind| key.starts_with(kind)));
    keys
}

#[tokio::test]
async fn an_erased_user_leaves_no_row_and_no_byte_and_others_lose_nothing() {
    let app = App::with(&PEER_SETTINGS).await;
    let bob = Everything::create(&app, BOB, "private-to-bob").await;
    until_idle(&app).await;
    let bobs_rows = rows_of_users(&app);
    let ann = Everything::create(&app, ANN, ANNS_LABEL).await;
    assert!(count_in_folder(app.folder.path(), ANNS_LABEL) > 0);

    erase_ann(&app).await;
    until_ann_is_gone(&app, SECOND / 10).await;
    for text in [ANN, ANNS_LABEL].into_iter().chain(ann.ids.iter().map(String::as_str)) {
        assert_no_trace(&app, text);
    }
    maintenance::verify(app.folder.path()).unwrap();

    // Bob's failing subscription goes on being retried, which adds rows.
    let is_bobs = |key: &str| key.contains(BOB) || bob.ids.iter().any(|id| key.contains(id));
    let rows = rows_of_users(&app);
    let left: Vec<_> = rows.difference(&bobs_rows).filter(|key| !is_bobs(key)).collect();
    assert_eq!(left, Vec::<&String>::new());
    // His retries replace their rows, and a job removes the backlog of the subscription that he deleted.
    let is_deleted_backlog =
        |key: &str| key.starts_with("backlogs/") && key.contains(&bob.deleted_subscription_id);
    let may_go = |key: &str| key.starts_with("waiting/") || is_deleted_backlog(key);
    let lost: Vec<_> = bobs_rows.difference(&rows).filter(|key| !may_go(key)).collect();
    assert_eq!(lost, Vec::<&String>::new());
    let id = bob.api.publish(json!({})).await;
    bob.api.until_outcome(&id, "delivered").await;

    // The notice about Ann keeps its place in the operator's log.
    let log = app.get("/events?event_type=bellhook.delivery.failed").await;
    assert_eq!(log["events"][0]["data"]["name"], "private-to-bob");
    assert_eq!(log["events"][1]["erased"], true);
    assert_eq!(each(&app.get("/users").await["users"], "user_id"), json!([BOB, "global"]));
}

#[tokio::test]
async fn a_user_is_stopped_at_once_even_while_their_rows_cannot_be_removed() {
    let app = App::with(&PEER_SETTINGS).await;
    let ann = Everything::create(&app, ANN, ANNS_LABEL).await;
    let stream = ann.api.stream(&ann.api.sse().await, None).await;
    let publisher = app.key_with(json!({ "user_id": "shop", "scopes": ["publish_any"] })).await;
    let cookie = sign_in_by_link(&app).await;
    let customer = open_portal(&app).await;
    schedule(&ann.api, webhook_at(&ann.receiver, app.now() + LEAD_TIME, json!({}))).await;
    until_idle(&app).await;
    let requests = ann.receiver.count();

    app.faults.fail("scan", Phase::Before, u32::MAX);
    erase_ann(&app).await;
    assert_eq!(app.get(ANNS_PATH).await["erasing"], true);
    assert_eq!(status_with_cookie(&app, &cookie).await, 401);
    assert_eq!(portal_status(&customer).await, 401);
    ann.api.until("/subscriptions", "/error_code", "AUTH_INVALID").await;
    stream.ends().await;
    for (method, path, body) in [
        ("PUT", ANNS_PATH, json!({})),
        ("POST", "/keys", json!({ "user_id": ANN })),
        ("POST", "/lists/new?user_id=ann@gone.example.org", json!({ "add": ["a"] })),
        (
            "POST",
            "/subscribe",
            json!({ "user_id": ANN, "event_types": ["a"], "delivery_method": "sse" }),
        ),
    ] {
        app.send(method, path, body).await.is_error(409, "being erased");
    }
    let link_path = format!("{ANNS_PATH}/portal_link");
    app.send("POST", &link_path, "").await.is_error(409, "being erased");
    let notification = webhook_at(&ann.receiver, app.now() + DAY, json!({ "user_id": ANN }));
    app.send("POST", "/api/schedule", notification).await.is_error(409, "being erased");

    // A request that is refused must not leave its Idempotency-Key behind.
    let key = "sent-during-the-erasure";
    let events_path = format!("/events?user_id={ANN}");
    let reply = publisher.send_idempotent(&events_path, key, json!({ "event_type": "a" })).await;
    reply.is_error(409, "being erased");
    app.send_idempotent("/keys", key, json!({ "user_id": ANN })).await.is_error(409, "erased");
    assert_no_trace(&app, key);

    // Another user's source shows that the poller has run since.
    let other_rpc = FakeRpc::with_clock(app.clock.clone()).await;
    add_source(&app, &other_rpc, json!({})).await;
    other_rpc.until_polled(3).await;
    let polls = ann.rpc.chain().count("getEvents");
    app.post("/events", json!({ "event_type": "order.paid", "user_id": ANN })).await;
    pass_time(&app, MINUTE, LEAD_TIME).await;
    other_rpc.until_polled(3).await;
    assert_eq!(ann.rpc.chain().count("getEvents"), polls);
    assert_eq!(ann.receiver.count(), requests);
}

#[tokio::test]
async fn retries_stop_even_while_the_subscription_cannot_be_deleted() {
    let app = App::start().await;
    let ann = app.user(ANN).await;
    let receiver = Receiver::answering(500).await;
    let hook = ann.webhook(&receiver, json!({ "retry_schedule": [600] })).await;
    let id = ann.publish(json!({})).await;
    ann.until(&format!("{}/deliveries", hook.path), "/deliveries/0/event_id", id).await;
    until_idle(&app).await;

    app.faults.fail("write erased-ids", Phase::Before, u32::MAX);
    erase_ann(&app).await;
    until_idle(&app).await;
    let requests = receiver.count();
    pass_time(&app, MINUTE, MINUTE * 12).await;
    assert_eq!(receiver.count(), requests);
}

/// Returns a client whose key is the token of a new link to Ann's portal.
async fn open_portal(app: &App) -> Api {
    let url = text(&app.post(&format!("{ANNS_PATH}/portal_link"), "").await["url"]);
    let customer = Api::new(&app.base, url.split_once("#token=").unwrap().1);
    assert_eq!(portal_status(&customer).await, 200);
    customer
}

async fn portal_status(customer: &Api) -> u16 {
    customer.send("GET", "/portal/pages/endpoints", "").await.status
}

/// Returns the cookie of a session that the admin has made for Ann.
async fn sign_in_by_link(app: &App) -> String {
    let link = app.post(&format!("/dashboard/link?user_id={ANN}"), "").await;
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let http = http.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let signed_in = Reply::to(http.get(format!("{}{}", app.base, text(&link["path"])))).await;
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!(status_with_cookie(app, cookie).await, 200);
    cookie.into()
}

async fn status_with_cookie(app: &App, cookie: &str) -> u16 {
    Reply::to(app.anonymous("GET", "/subscriptions").header("cookie", cookie)).await.status
}

#[tokio::test]
async fn a_delivery_that_ends_long_after_the_request_brings_nothing_back() {
    let app = App::start().await;
    let ann = app.user(ANN).await;
    let receiver = Receiver::answering(500).await;
    let hook = ann.webhook(&receiver, json!({ "retry_schedule": [], "timeout_seconds": 30 })).await;
    let held_answer = receiver.hold_next_answer();
    ann.publish(json!({ "data": ANNS_LABEL })).await;
    receiver.wait_for(1).await;

    erase_ann(&app).await;
    let asked_at = app.now();
    let is_long_after = async || (app.now() > asked_at + MINUTE).then_some(());
    app.fast_forward(SECOND, "a minute", is_long_after).await;
    drop(held_answer);
    until_ann_is_gone(&app, SECOND).await;
    until_idle(&app).await;
    for text in [ANN, ANNS_LABEL, &hook.id] {
        assert_no_trace(&app, text);
    }
}

#[tokio::test]
async fn an_erasure_finishes_after_any_failure_and_a_restart() {
    for (call, phase) in [
        ("send replay", Phase::Before),
        ("write attempts/", Phase::After),
        ("write erased-ids", Phase::After),
        ("scan", Phase::Before),
        ("scrub", Phase::After),
    ] {
        let mut app = App::start().await;
        let ann = app.user(ANN).await;
        let hook = ann.webhook(&Receiver::start().await, json!({})).await;
        let id = ann.publish(json!({ "data": ANNS_LABEL })).await;
        ann.until_outcome(&id, "delivered").await;

        app.faults.fail(call, phase, u32::MAX);
        app.send("DELETE", ANNS_PATH, "").await;
        let has_failed = async || (app.faults.failure_count() > 0).then_some(());
        app.fast_forward(SECOND, call, has_failed).await;
        app.restart().await;
        until_ann_is_gone(&app, LEAD_TIME).await;
        for text in [ANN, ANNS_LABEL, &hook.id] {
            assert_no_trace(&app, text);
        }
    }
}

#[tokio::test]
async fn a_new_user_with_the_same_id_gets_nothing_of_the_old_ones() {
    let app = App::as_on_lambda().await;
    let old_receiver = Receiver::start().await;
    let old_ann = app.user(ANN).await;
    old_ann.webhook(&old_receiver, json!({})).await;
    old_ann.publish_numbers(0..3).await;
    old_receiver.wait_for(3).await;
    let old_cookie = sign_in_by_link(&app).await;
    let old_customer = open_portal(&app).await;
    let before = app.now();
    erase_ann(&app).await;
    until_ann_is_gone(&app, SECOND).await;

    // SQS may deliver a message days after it was sent.
    app.clock.advance(MINUTE * 2);
    let late = event_messages(ANN, json!({ "event_id": "late" }), before);
    app.core.queues.send(&late).await.unwrap();
    app.core.dead_letters.insert(&late[0].to_json(), None).await.unwrap();
    app.until_empty(&["events"]).await;
    assert_eq!(app.send("GET", ANNS_PATH, "").await.status, 404);
    assert_eq!(rows_of_users(&app).iter().find(|key| key.contains(ANN)), None);

    let receiver = Receiver::start().await;
    let ann = app.user(ANN).await;
    ann.webhook(&receiver, json!({})).await;
    app.core.queues.send(&late).await.unwrap();
    ann.publish_numbers(7..8).await;
    receiver.wait_for_numbers(7..8).await;
    assert_eq!(ann.get("/events").await["sequences"], json!([1]));
    assert_eq!(old_receiver.count(), 3);
    assert_eq!(status_with_cookie(&app, &old_cookie).await, 401);
    assert_eq!(portal_status(&old_customer).await, 401);
    sign_in_by_link(&app).await;
    open_portal(&app).await;
}

#[tokio::test]
async fn a_dead_letter_that_could_not_be_read_loses_its_text_if_that_may_be_the_users() {
    let app = App::start().await;
    app.user(ANN).await;
    let too_long_to_keep = ANNS_LABEL.repeat(10_000);
    for (user, data) in [(ANN, ANNS_LABEL), (ANN, too_long_to_keep.as_str()), (BOB, "of-bob")] {
        let message = format!(r#"{{"requestPayload":{{"data":"{data}","user_id":"{user}"}}}}"#);
        app.core.dead_letters.insert(&message, None).await.unwrap();
    }
    let event = json!({ "data": ANNS_LABEL, "user_id": ANN });
    let from_sns = json!({ "requestPayload": { "Message": event.to_string() } });
    app.core.dead_letters.insert(&from_sns.to_string(), None).await.unwrap();

    erase_ann(&app).await;
    until_ann_is_gone(&app, SECOND).await;
    let letters = app.get("/dead_letters").await["dead_letters"].take();
    assert_eq!(letters.as_array().unwrap().len(), 4);
    assert!(letters.to_string().contains("of-bob"));
    assert_no_trace(&app, ANNS_LABEL);
}

#[tokio::test]
async fn the_operators_own_user_cannot_be_erased() {
    let app = App::start().await;
    app.send("DELETE", "/users/global", "").await.is_error(400, "cannot be erased");
}

#[tokio::test]
async fn an_events_payload_is_erased_everywhere_and_its_neighbours_stay() {
    for app in [App::start().await, App::as_on_lambda().await] {
        let ann = app.user("ann").await;
        let bob = app.user("bob").await;
        let receiver = Receiver::answering(500).await;
        let hook = ann
            .webhook(&receiver, json!({ "event_types": ["order.c"], "retry_schedule": [] }))
            .await;
        let event = |id: &str, data: String| json!({ "event_type": format!("order.{}", &id[..1]), "event_id": id, "data": data });
        // The first batch is stored in parts, and the second in one row.
        let large = [event("a", "stays".repeat(9_000)), event("b \"é", ANNS_LABEL.repeat(3_000))];
        ann.post("/events", json!({ "events": large })).await;
        ann.until("/events", "/sequences", json!([1, 2])).await;
        let small = [event("c", ANNS_LABEL.into()), event("d", "stays".into())];
        ann.post("/events", json!({ "events": small })).await;
        bob.publish(event("c", "stays".into())).await;
        ann.until_outcome("c", "failed").await;
        store_dead_letter(&app, "ann", event("c", ANNS_LABEL.into())).await;

        for (id, was_in_log) in [("b \"é", true), ("c", true), ("unknown", false)] {
            let answer =
                app.post("/admin/erase_event", json!({ "user_id": "ann", "event_id": id })).await;
            assert_eq!(answer["was_in_log"], was_in_log);
        }
        let log = ann.get("/events?event_type=order.*").await;
        let data = json!(["stays".repeat(9_000), null, null, "stays"]);
        assert_eq!(each(&log["events"], "data"), data);
        assert_eq!(each(&log["events"], "erased"), json!([null, true, true, null]));
        assert_eq!(bob.get("/events/c").await["event"]["data"], "stays");
        assert_eq!(ann.send("GET", "/dashboard/events", "").await.status, 200);

        let query = "SELECT sort FROM rows WHERE partition = 'erasures'";
        app.fast_forward(SECOND, "the erasures", async || {
            select(&app, query).is_empty().then_some(())
        })
        .await;
        assert_no_trace(&app, ANNS_LABEL);
        let letters = ann.get("/dead_letters").await;
        assert_eq!(letters["dead_letters"][0]["body"]["events"][0]["erased"], true);

        // The log expires, so the replay sends the copy that was kept for the failed delivery.
        app.clock.advance(DAY * 8);
        until_idle(&app).await;
        receiver.answer(200);
        ann.post(&format!("{}/replay", hook.path), json!({ "failed": true })).await;
        let is_stub =
            |request: &Received| request.answered == 200 && request.body["event_id"] == "c";
        let stub_arrived = async || receiver.all().into_iter().find(is_stub);
        assert_eq!(eventually("the replay", stub_arrived).await.body["erased"], true);
    }
}

#[tokio::test]
async fn on_aws_an_event_that_is_erased_during_its_delivery_is_not_stored_again() {
    let app = App::as_on_lambda().await;
    let receiver = Receiver::answering(500).await;
    app.webhook(&receiver, json!({ "retry_schedule": [], "timeout_seconds": 30 })).await;
    let held_answer = receiver.hold_next_answer();
    let event_id = app.publish(json!({ "data": ANNS_LABEL })).await;
    receiver.wait_for(1).await;

    app.post("/admin/erase_event", json!({ "event_id": event_id })).await;
    drop(held_answer);
    let query = "SELECT CAST(value AS TEXT) FROM rows WHERE partition = 'kept/global'";
    let copy = eventually("the copy", async || select(&app, query).pop_first()).await;
    assert!(copy.contains(r#""erased":true"#) && !copy.contains(ANNS_LABEL), "{copy}");
}
