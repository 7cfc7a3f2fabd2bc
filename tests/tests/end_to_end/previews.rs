//! Previews and tests use an event that the filter matches, and show what would really be sent.

use bellhook_ports::rng;

use crate::prelude::*;

/// Publishes an order of each total, and then a later event of another type.
async fn app_with_orders(totals: &[u32]) -> App {
    let app = App::start().await;
    for total in totals {
        let order = json!({ "event_id": format!("order-{total}"), "data": { "total": total } });
        app.publish(order).await;
    }
    app.publish(json!({ "event_type": "user.created", "data": { "name": "Ann" } })).await;
    app
}

fn named<'a>(entries: &'a Value, key: &str, name: &str) -> &'a Value {
    let found = entries.as_array().unwrap().iter().find(|entry| entry[key] == name);
    found.unwrap_or_else(|| panic!("no {name} in {entries}"))
}

#[tokio::test]
async fn a_preview_uses_a_real_match_or_else_an_example_or_else_the_sample() {
    let app = app_with_orders(&[500, 5]).await;
    app.put("/event_types/order.paid", json!({ "example": { "total": 9000 } })).await;
    let preview_above = async |total: u32| {
        let request = json!({
            "delivery_method": "sms",
            "template": "total {{ data.total }}",
            "event_types": ["order.*"],
            "where": { "data.total": { "gt": total } },
        });
        app.post("/preview/template", request).await
    };

    let real = preview_above(100).await;
    assert_eq!(real["event_origin"], "log");
    assert_eq!(real["message"], "total 500");
    let example = preview_above(1_000).await;
    assert_eq!(example["event_origin"], "catalogue");
    assert_eq!(example["message"], "total 9000");
    assert_eq!(preview_above(10_000).await["event_origin"], "sample");
}

#[tokio::test]
async fn a_preview_and_a_test_equal_the_delivery_in_every_format() {
    let app = App::start().await;
    let formats = [
        json!({ "payload_format": "event" }),
        json!({ "payload_format": "data" }),
        json!({ "payload_format": "envelope" }),
        json!({ "payload_format": "envelope", "batch_size": 10 }),
        json!({ "template": "[{{ data.total }}]", "batch_size": 10 }),
    ];
    for (position, format) in formats.into_iter().enumerate() {
        let event_type = format!("order.{position}");
        let settings = merged(format, json!({ "event_types": [event_type] }));
        let receiver = Receiver::start().await;
        let hook = app.webhook(&receiver, settings.clone()).await;
        app.publish(json!({ "event_type": event_type, "data": { "total": 7 } })).await;
        app.publish(json!({ "event_type": "user.created" })).await;
        let delivery = receiver.wait_for(1).await.remove(0);

        let request = json!({ "delivery_method": "webhook", "subscription_id": hook.id });
        let preview = app.post("/preview/template", merged(settings, request)).await;
        assert_eq!(preview["message"], delivery.body);
        assert_eq!(preview["headers"]["webhook-id"], delivery.header("webhook-id"));

        let result = app.post(&format!("{}/test", hook.path), json!({ "matching": true })).await;
        assert_eq!(result["event_origin"], "log");
        assert_eq!(receiver.wait_for(2).await[1].text, delivery.text);
    }
}

#[tokio::test]
async fn a_previewed_batch_has_the_latest_matches_in_order() {
    let app = app_with_orders(&[1, 2, 3, 4]).await;
    let request =
        json!({ "event_types": ["order.paid"], "payload_format": "data", "batch_size": 2 });
    let webhook = merged(request.clone(), json!({ "delivery_method": "webhook" }));
    let preview = app.post("/preview/template", webhook).await;
    assert_eq!(preview["message"], json!({ "events": [{ "total": 3 }, { "total": 4 }] }));

    let slack = merged(request, json!({ "delivery_method": "slack" }));
    app.send("POST", "/preview/template", slack).await.is_error(400, "does not apply");
}

#[tokio::test]
async fn a_webhook_is_tested_with_a_real_event_only_on_request() {
    let app = app_with_orders(&[500]).await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    let path = format!("{}/test", hook.path);
    assert_eq!(app.post(&path, "").await["event"]["event_type"], "bellhook.test");

    let template = "{% if data.total %}[{{ data.total }}]{% endif %}";
    let filter_and_template = json!({ "event_types": ["order.paid"], "template": template });
    app.patch(&hook.path, filter_and_template).await;
    let result = app.post(&path, "").await;
    assert_eq!(result["event_origin"], "sample");
    assert_eq!(result["delivered"], false);
    assert_mentions(&result["error"], "the sample lacks the fields of real events");
    assert_eq!(receiver.count(), 1);
    let page = app.send("GET", &format!("/dashboard{}", hook.path), "").await.text;
    assert!(page.contains("Send a test") && !page.contains("a matching event is sent"), "{page}");

    assert_eq!(app.post(&path, json!({ "matching": true })).await["delivered"], true);
    assert_eq!(receiver.wait_for(2).await[1].text, "[500]");

    let cannot_read = app.key_with(json!({ "user_id": "global", "scopes": ["manage"] })).await;
    let result = cannot_read.post(&path, json!({ "matching": true })).await;
    assert_eq!(result["event_origin"], "sample");
}

#[tokio::test]
async fn a_chat_is_tested_with_a_real_event_if_its_template_fails_on_the_sample() {
    let app = app_with_orders(&[500]).await;
    let slack = Receiver::start().await;
    let fields = json!({ "delivery_method": "slack", "event_types": ["order.paid"] });
    let chat = app.webhook(&slack, fields).await;
    let path = format!("{}/test", chat.path);
    assert_eq!(app.post(&path, "").await["event_origin"], "sample");

    let template = "{% if data.total %}Paid {{ data.total }}{% endif %}";
    app.patch(&chat.path, json!({ "template": template })).await;
    assert_eq!(app.post(&path, "").await["event_origin"], "log");
    assert!(slack.wait_for(2).await[1].text.contains("Paid 500"));
}

#[tokio::test]
async fn matches_come_with_their_summaries_and_the_filters_warnings() {
    let app = app_with_orders(&[500]).await;
    let filter = json!({ "event_types": ["order.paid", "a b", "transfer", "Object Created"] });
    let preview = app.post("/preview/filter", filter.clone()).await;
    assert_eq!(preview["summaries"][0]["title"], "order.paid");
    assert_eq!(preview["summaries"][0]["lines"], json!(["total: 500"]));
    assert_eq!(preview["warnings"].as_array().unwrap().len(), 2);
    assert_mentions(&preview["warnings"][0], "`a b` is taken as one type");
    assert_mentions(&preview["warnings"][1], "did you mean `stellar.transfer`?");

    let created = app.post("/subscribe", merged(filter, json!({ "delivery_method": "sse" }))).await;
    assert_eq!(created["warnings"], preview["warnings"]);
}

#[tokio::test]
async fn fields_have_the_kinds_and_values_of_matching_events() {
    let watching = Watching::start(json!({})).await;
    let app = &watching.app;
    let fields_of = async |event_type: &str| {
        app.post("/preview/fields", json!({ "event_types": [event_type] })).await["fields"].take()
    };
    let before_any_payment = fields_of("stellar.transfer").await;
    assert_eq!(named(&before_any_payment, "path", "data.token.units")["kind"], "amount");

    watching.pay(12_500_001);
    watching.events().await;
    app.publish(json!({ "data": { "paid": true, "lines": [{ "sku": "a" }], "a.b": 1 } })).await;

    let transfer = fields_of("stellar.transfer").await;
    assert_eq!(named(&transfer, "path", "data.token.units")["examples"], json!(["1.2500001"]));
    assert_eq!(named(&transfer, "path", "data.token.amount")["kind"], "base_units");
    assert_eq!(named(&transfer, "path", "data.token.to")["kind"], "address");
    let order = fields_of("order.*").await;
    assert_eq!(each(&order, "path"), json!(["data.lines.0.sku", "data.paid", "event_type"]));
    assert_eq!(each(&order, "kind"), json!(["text", "boolean", "text"]));
}

#[tokio::test]
async fn previews_read_a_catalogue_that_is_larger_than_a_page_of_the_table() {
    let app = App::start().await;
    // Rows are compressed, so the examples are random text.
    for number in 0..60 {
        let noise: String = (0..3_800).map(|_| format!("{:016x}", rng::any::<u64>())).collect();
        let fields = json!({ "example": { "noise": noise } });
        app.put(&format!("/event_types/large.{number}"), fields).await;
    }
    let order_paid = json!({ "description": "x".repeat(4_000), "example": { "total": 7 } });
    app.put("/event_types/order.paid", order_paid).await;

    let types = app.post("/preview/event_types", "").await["event_types"].take();
    let listed = named(&types, "name", "order.paid");
    assert_eq!(text(&listed["description"]).chars().count(), 500);
    let filter = json!({ "event_types": ["order.paid"] });
    let fields = app.post("/preview/fields", filter).await["fields"].take();
    assert_eq!(named(&fields, "path", "data.total")["path"], "data.total");
}

#[tokio::test]
async fn types_and_fields_are_known_from_the_log_the_catalogue_and_specs() {
    use bellhook_tests::rpc::spec::{self, Format, Type};
    const VAULT: &str = "CAAACAQDAQCQMBYIBEFAWDANBYHRAEISCMKBKFQXDAMRUGY4DUPB6N4O";

    let app = app_with_orders(&[1]).await;
    app.put("/event_types/invoice.sent", json!({ "description": "An invoice was sent" })).await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    let swap = spec::event(&["swap"], &[("by", Type::Address)], Format::Vec, &[("n", Type::I128)]);
    rpc.chain().deploy(VAULT, &spec::wasm(&[swap]));
    add_source(&app, &rpc, json!({ "contract": VAULT })).await;

    let types = app.post("/preview/event_types", "").await["event_types"].take();
    assert_eq!(named(&types, "name", "order.paid")["seen"], true);
    assert_eq!(named(&types, "name", "invoice.sent")["description"], "An invoice was sent");
    assert_eq!(named(&types, "name", "stellar.swap")["declared"], true);
    let fields =
        app.post("/preview/fields", json!({ "entity_ids": [VAULT] })).await["fields"].take();
    assert_eq!(each(&fields, "path"), json!(["data.fields.by", "data.fields.n"]));
    assert_eq!(each(&fields, "kind"), json!(["address", "number"]));

    let of_another_user = app.user("ann").await.post("/preview/event_types", "").await.to_string();
    assert!(!of_another_user.contains("order.paid") && !of_another_user.contains("swap"));
}

#[tokio::test]
async fn a_preview_without_a_real_event_makes_up_one_of_the_filters_type() {
    let app = App::start().await;
    let preview = async |event_type: &str| {
        let body = json!({
            "delivery_method": "discord",
            "template": "{{ title }}",
            "event_types": [event_type],
        });
        app.post("/preview/template", body).await
    };
    let transfer = preview("stellar.transfer").await;
    assert_eq!(transfer["event_type"], "stellar.transfer");
    assert_eq!(transfer["event_origin"], "sample");
    assert!(transfer["message"].to_string().contains("12.5 XLM"), "{transfer}");
    assert_eq!(preview("order.*").await["event_type"], "order.example");
}
