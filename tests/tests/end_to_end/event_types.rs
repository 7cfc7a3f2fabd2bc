//! The catalogue of event types: its routes, its examples as tests, and its schemas.

use std::collections::BTreeSet;
use std::sync::Arc;

use bellhook_core::{Core, Hosting, Vault};
use bellhook_embedded::Embedded;
use bellhook_ingest::Ingest;
use bellhook_model::{QueueName, Secret, Settings};
use bellhook_tests::faults::{Faults, FaultyPorts};

use crate::prelude::*;

fn order_paid() -> Value {
    let line = json!({ "properties": { "price": { "type": "number", "minimum": 0 } } });
    json!({
        "description": "An order was paid",
        "example": { "lines": [{ "price": 42 }] },
        "schema": {
            "type": "object",
            "required": ["lines"],
            "properties": { "lines": { "type": "array", "items": line } },
        },
    })
}

fn order(price: impl Into<Value>) -> Value {
    json!({ "event_type": "order.paid", "data": { "lines": [{ "price": price.into() }] } })
}

#[tokio::test]
async fn the_admin_writes_the_catalogue_and_every_user_reads_it() {
    let app = App::start().await;
    let created = app.put("/event_types/order.paid", order_paid()).await;
    app.put("/event_types/order.cancelled", json!({})).await;
    app.clock.advance(HOUR);
    assert_eq!(app.put("/event_types/order.paid", created.clone()).await, created);

    let ann = app.key_with(json!({ "user_id": "ann", "scopes": ["publish"] })).await;
    assert_eq!(ann.get("/event_types/order.paid").await, created);
    let first = ann.get("/event_types?limit=1").await;
    assert_eq!(each(&first["event_types"], "name"), json!(["order.cancelled"]));
    let rest = ann.get(&format!("/event_types?cursor={}", text(&first["next_cursor"]))).await;
    assert_eq!(rest["event_types"], json!([created]));
    ann.send("PUT", "/event_types/order.paid", "").await.is_error(403, "admin");
    ann.send("DELETE", "/event_types/order.paid", "").await.is_error(403, "admin");

    app.delete("/event_types/order.paid").await;
    app.send("GET", "/event_types/order.paid", "").await.is_error(404, "event type");
    app.send("DELETE", "/event_types/order.paid", "").await.is_error(404, "event type");
}

#[tokio::test]
async fn a_wrong_entry_is_refused_with_its_field() {
    let app = App::start().await;
    let schema = &order_paid()["schema"];
    for (name, body, words) in [
        ("order.*", json!({}), "name: must be one event type"),
        ("a", json!({ "shema": {} }), "shema"),
        ("a", json!({ "schema": { "type": "text" } }), "schema.type: is not valid"),
        ("a", json!({ "schema": schema, "example": {} }), "example.lines: is required"),
        ("a", json!({ "example": "x".repeat(70_000) }), "example: may be at most 64 KB"),
        ("stellar.transfer", json!({ "schema": {} }), "schema: Bellhook's own"),
    ] {
        app.send("PUT", &format!("/event_types/{name}"), body).await.is_error(400, words);
    }
    assert_eq!(app.get("/event_types").await["event_types"], json!([]));
}

#[tokio::test]
async fn an_event_that_does_not_fit_is_refused_with_its_path_and_so_is_its_batch() {
    let app = App::start().await;
    app.publish(order(-1)).await;
    app.put("/event_types/order.paid", order_paid()).await;

    let refusal = app.send("POST", "/events", order(-1)).await;
    refusal.is_error(400, "data.lines.0.price: must be at least 0");
    let batch = json!({ "events": [order(1), order("1")] });
    let refusal = app.send("POST", "/events", batch).await;
    refusal.is_error(400, "events.1.data.lines.0.price: must be of type number, not string");
    let without_data = json!({ "event_type": "order.paid" });
    app.send("POST", "/events", without_data).await.is_error(400, "data: is required");

    app.publish(order(1)).await;
    let last_id = app.publish(json!({ "event_type": "outside.the.catalogue", "data": 1 })).await;
    assert_eq!(app.get(&format!("/events/{last_id}")).await["sequence"], 3);

    app.put("/event_types/order.paid", json!({ "schema": { "type": "string" } })).await;
    app.send("POST", "/events", order(1)).await.is_error(400, "data: must be of type string");
    app.delete("/event_types/order.paid").await;
    app.publish(order(-1)).await;
}

#[tokio::test]
async fn the_ingest_function_checks_schemas_too() {
    let app = App::as_on_lambda().await;
    app.put("/event_types/order.paid", order_paid()).await;
    let ingest = Ingest::new(&app.core);

    let from_eventbridge = json!({ "detail-type": "order.paid", "detail": {} }).to_string();
    let refusal = ingest.publish(&from_eventbridge).await.unwrap_err();
    assert_eq!(refusal.to_string(), "data.lines: is required");
    ingest.publish(&order(1).to_string()).await.unwrap();
    app.until("/users/global", "/events", 1).await;
}

/// No job runs here, so every call is the ingest function's.
#[tokio::test]
async fn the_ingest_function_reads_only_the_partition_that_its_role_allows() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(TestClock::default());
    let embedded = Embedded::open(folder.path(), &QueueName::ids(), clock.clone()).unwrap();
    let faults = Arc::new(Faults::default());
    let ports = FaultyPorts::around(&embedded, faults.clone());
    let vault = Vault::new(&Secret::new(ENCRYPTION_KEY));
    let settings = Settings::read(|_| None).unwrap();
    let core = Core::new(ports.clone(), ports, clock, vault, settings, Hosting::Lambda);
    let fields = order_paid().to_string();
    core.event_types.put("order.paid", |_| serde_json::from_str(&fields)).await.unwrap().unwrap();

    faults.take_calls();
    let event = merged(order(1), json!({ "user_id": "ann", "event_id": "1" }));
    Ingest::new(&core).publish(&event.to_string()).await.unwrap();
    let calls = BTreeSet::from_iter(faults.take_calls());
    assert_eq!(Vec::from_iter(calls), ["read event-types", "send events"]);
    let template = include_str!("../../../template.yaml");
    assert!(template.contains(r#"{"dynamodb:LeadingKeys": [event-types]}"#));
    embedded.close().await;
}

#[tokio::test]
async fn a_test_sends_a_types_example_unchanged() {
    let app = App::start().await;
    let body = r#"{"example":{"amount":170141183460469231731687303715884105727}}"#;
    app.send("PUT", "/event_types/invoice.sent", body).await.ok();
    app.put("/event_types/invoice.lost", json!({})).await;
    let ann = app.user("ann").await;
    let receiver = Receiver::start().await;
    let hook = ann.webhook(&receiver, json!({})).await;
    let path = format!("{}/test", hook.path);

    let result = ann.send("POST", &path, json!({ "event_type": "invoice.sent" })).await;
    assert!(result.text.contains("170141183460469231731687303715884105727"), "{}", result.text);
    let request = &receiver.wait_for(1).await[0];
    assert!(request.is_signed_with(&hook.secret));
    assert_eq!(request.body["event_type"], "invoice.sent");
    assert_eq!(request.body["user_id"], "ann");
    assert_eq!(request.body["test"], true);

    for (name, words) in [("invoice.lost", "no example"), ("other", "not in the catalogue")] {
        ann.send("POST", &path, json!({ "event_type": name })).await.is_error(400, words);
    }
    let page = ann.send("GET", &format!("/dashboard{}", hook.path), "").await.text;
    assert!(page.contains("<option>invoice.sent") && !page.contains("invoice.lost"), "{page}");
}

#[tokio::test]
async fn a_schemas_keyword_with_several_forms_is_explained_by_its_usual_one() {
    let app = App::start().await;
    let put = async |fields: Value| app.send("PUT", "/event_types/order.paid", fields).await;
    let misspelt = json!({ "schema": { "type": "objct" } });
    put(misspelt).await.is_error(400, "must be one of");
    let wrong_type = json!({ "schema": { "dependencies": { "total": 7 } } });
    put(wrong_type).await.is_error(400, "must be of type");
    let ambiguous = json!({ "schema": { "oneOf": [{}, {}] }, "example": { "total": 7 } });
    put(ambiguous).await.is_error(400, "fits more than one");
}

#[tokio::test]
async fn a_subscriptions_page_offers_the_examples_that_the_catalogue_has_now() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let is_offered = async || {
        let page = app.send("GET", &format!("/dashboard{}", hook.path), "").await.text;
        page.contains("<option>order.paid</option>")
    };

    assert!(!is_offered().await);
    app.put("/event_types/order.paid", json!({ "description": "Paid" })).await;
    assert!(!is_offered().await);
    app.put("/event_types/order.paid", json!({ "example": { "total": 7 } })).await;
    assert!(is_offered().await);
    app.delete("/event_types/order.paid").await;
    assert!(!is_offered().await);
}
