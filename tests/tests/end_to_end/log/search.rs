//! `GET /search`, over events and notifications.

use bellhook_model::muxed;
use reqwest::Url;

use crate::prelude::*;

async fn search(api: &Api, text: &str, more: &str) -> Value {
    let url = Url::parse_with_params(&api.base, [("q", text)]).unwrap();
    api.get(&format!("/search?{}{more}", url.query().unwrap())).await
}

/// Follows the cursor to the end, and returns every page.
async fn all_pages(api: &Api, text: &str, more: &str) -> Vec<Value> {
    let mut pages = vec![search(api, text, more).await];
    while let Some(cursor) = pages[pages.len() - 1]["next_cursor"].as_str() {
        assert!(pages.len() < 500, "the search does not end");
        let next = search(api, text, &format!("{more}&cursor={cursor}")).await;
        pages.push(next);
    }
    pages
}

fn strings_at(pages: &[Value], list: &str, pointer: &str) -> Vec<String> {
    let items = pages.iter().flat_map(|page| page[list].as_array().unwrap());
    items.map(|item| text(item.pointer(pointer).unwrap())).collect()
}

async fn event_ids(api: &Api, text: &str) -> Vec<String> {
    strings_at(&all_pages(api, text, "").await, "events", "/event/event_id")
}

async fn notification_ids(api: &Api, text: &str, more: &str) -> Vec<String> {
    strings_at(&all_pages(api, text, more).await, "notifications", "/id")
}

/// Schedules a notification for tomorrow, and returns its id.
async fn notify(app: &App, method: &str, recipient: &str) -> String {
    let body = json!({
        "executeAt": app.now() + DAY,
        "notificationType": method,
        "targetRecipient": recipient,
        "payload": { "message": "hello" },
    });
    text(&app.post("/api/schedule", body).await["id"])
}

#[tokio::test]
async fn an_event_is_found_by_id_type_entity_account_or_transaction_however_it_is_pasted() {
    let app = App::start().await;
    let account = xdr::account(7);
    let holder = xdr::account(8);
    let customer = muxed::address(&account, 42).unwrap();
    let hash = "ab12".repeat(16);
    let token = json!({ "to": account, "memo": "42", "memo_type": "id" });
    let data = json!({ "token": token, "tx_hash": hash, "shares": { &holder: 1 } });
    app.publish(json!({ "event_id": "Paid-1", "entity_id": "ord_1", "data": data })).await;
    let note = json!({ "about": "paid-1", "note": "Émile said \"hi\"" });
    let refund = json!({ "event_id": "r", "event_type": "refund.made", "entity_id": "ord_10" });
    app.publish(merged(refund, json!({ "data": note }))).await;

    for (pasted, expected) in [
        (" \"Paid-1\", ", &["Paid-1", "r"][..]),
        ("ORDER.PAID", &["Paid-1"]),
        ("refund.*", &["r"]),
        ("ord_1", &["Paid-1"]),
        (&format!("`{}`", account.to_lowercase()), &["Paid-1"]),
        (&account[..10], &["Paid-1"]),
        (&holder, &["Paid-1"]),
        (&customer, &["Paid-1"]),
        (&muxed::address(&account, 43).unwrap(), &[]),
        (&format!("“{}”\n", hash.to_uppercase()), &["Paid-1"]),
        ("émile said \"hi", &["r"]),
        ("tx_hash", &[]),
    ] {
        assert_eq!(event_ids(&app, pasted).await, expected, "{pasted}");
    }
    assert_eq!(search(&app, &account, "").await["events"][0]["found_in"], "data.token.to");
    let one_by_one = all_pages(&app, "Paid-1", "&limit=1").await;
    assert_eq!(strings_at(&one_by_one, "events", "/event/event_id"), ["Paid-1", "r"]);
    assert!(event_ids(&app.user("ann").await, "Paid-1").await.is_empty());
}

#[tokio::test]
async fn a_search_has_a_cursor_until_it_has_seen_the_whole_log() {
    for app in [App::start().await, App::as_on_lambda().await] {
        app.publish(json!({ "event_id": "oldest", "entity_id": "rare" })).await;
        // These are more than one request reads, and are stored in parts.
        let large = json!({ "event_type": "noise", "data": "x".repeat(100_000) });
        for _ in 0..20 {
            app.post("/events", json!({ "events": vec![&large; 9] })).await;
        }
        app.publish(json!({})).await;

        let pages = all_pages(&app, "rare", "&only=events").await;
        assert_eq!(pages[0]["events"], json!([]));
        assert!(pages[0]["event_progress"]["searched"].as_u64().unwrap() < 182);
        assert_eq!(strings_at(&pages, "events", "/event/event_id"), ["oldest"]);
        let progress = &pages[pages.len() - 1]["event_progress"];
        assert_eq!(progress["searched"], 182);
        assert_eq!(progress["total"], 182);

        let by_id = search(&app, "oldest", "&limit=1").await;
        assert_eq!(by_id["events"][0]["sequence"], 1);
    }
}

#[tokio::test]
async fn pages_of_results_neither_miss_nor_repeat_an_event() {
    let app = App::start().await;
    app.publish_numbers(0..400).await;
    app.publish_numbers(400..403).await;
    let pages = all_pages(&app, "order.paid", "&limit=67").await;
    let events = pages.iter().flat_map(|page| page["events"].as_array().unwrap());
    let sequences: Vec<_> = events.map(|found| found["sequence"].as_u64().unwrap()).collect();
    assert_eq!(sequences, Vec::from_iter((1..=403).rev()));
}

#[tokio::test]
async fn a_notification_is_found_by_id_or_recipient_even_in_the_archive() {
    let app = App::with(&[("ARCHIVE_AFTER_MS", "0")]).await;
    let archived = notify(&app, "webhook", "https://ann.example/hook").await;
    let pending = notify(&app, "webhook", "https://ann.example/hook").await;
    notify(&app, "webhook", "https://bob.example/hook").await;
    app.post(&format!("/api/schedule/{archived}/cancel"), "").await;
    app.clock.advance(SECOND);
    app.post("/api/archive/run", "").await;
    app.until("/api/archive", "/total", 1).await;

    let both = [pending.as_str(), &archived];
    assert_eq!(notification_ids(&app, "ANN.example", "").await, both);
    assert_eq!(notification_ids(&app, "<https://ann.example/hook>", "&limit=1").await, both);
    assert_eq!(notification_ids(&app, "ann.example", "&only=archive").await, [archived.as_str()]);
    assert_eq!(notification_ids(&app, &archived.to_uppercase(), "").await, [archived.as_str()]);
    assert!(notification_ids(&app.user("ann").await, &archived, "").await.is_empty());
}

#[tokio::test]
async fn a_search_tells_nothing_about_the_secret_parts_of_a_recipient() {
    let app = App::start().await;
    let id = notify(&app, "webhook", "https://ann:swordfish@ann.example/private").await;
    let reader = app.key_with(json!({ "user_id": "global", "scopes": ["read"] })).await;

    assert_eq!(notification_ids(&app, "private", "").await, [id.as_str()]);
    assert!(notification_ids(&reader, "private", "").await.is_empty());
    assert!(notification_ids(&app, "swordfish", "").await.is_empty());
    // A right guess and a wrong one get the same answer.
    for password in ["swordfish", "wrong"] {
        let url = format!("https://ann:{password}@ann.example/private");
        assert_eq!(notification_ids(&app, &url, "").await, [id.as_str()]);
    }
    for path in ["private", "wrong"] {
        let answer = search(&reader, &format!("https://ann.example/{path}"), "").await;
        assert_eq!(answer["notifications"][0]["targetRecipient"], "https://ann.example/…");
    }
}

#[tokio::test]
async fn a_search_refuses_bad_input_and_a_key_that_may_not_read() {
    let app = App::start().await;
    app.send("GET", "/search?q=+", "").await.is_error(400, "is required");
    for cursor in ["1", "~", "x~", "~0/6/"] {
        app.send("GET", &format!("/search?q=a&cursor={cursor}"), "").await.is_error(400, "cursor");
    }
    let manager = app.key_with(json!({ "user_id": "ann", "scopes": ["manage"] })).await;
    manager.send("GET", "/search?q=a", "").await.is_error(403, "`read`");
    assert_eq!(search(&manager, "a", "&only=notifications").await["next_cursor"], Value::Null);
}

#[tokio::test]
async fn an_event_is_found_by_its_number_and_by_the_id_that_its_receiver_saw() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.publish(json!({ "event_id": "first" })).await;
    app.publish(json!({ "event_id": "second" })).await;
    app.until_outcome("second", "delivered").await;

    for number in ["2", "#2", "No. 2"] {
        assert_eq!(event_ids(&app, number).await.first().unwrap(), "second", "{number}");
    }
    assert!(event_ids(&app, "#99").await.is_empty());

    let deliveries = app.get(&format!("{}/deliveries?event_id=second", hook.path)).await;
    let webhook_id = text(&deliveries["deliveries"][0]["delivery_id"]);
    app.publish(json!({ "event_id": "mention", "data": { "about": webhook_id } })).await;
    assert_eq!(event_ids(&app, &webhook_id).await, ["mention", "second"]);
}

#[tokio::test]
async fn a_delivery_is_found_among_subscriptions_that_fill_more_than_a_page_of_the_table() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let headers: serde_json::Map<_, _> =
        (0..20).map(|number| (format!("x-large-{number}"), "a".repeat(4_000).into())).collect();
    let mut hooks = Vec::new();
    for _ in 0..15 {
        hooks.push(app.webhook(&receiver, json!({ "headers": headers })).await);
    }
    app.publish(json!({ "event_id": "wanted" })).await;

    for hook in hooks {
        let path = format!("{}/deliveries?event_id=wanted", hook.path);
        let deliveries = app.until(&path, "/deliveries/0/outcome", "delivered").await;
        let webhook_id = text(&deliveries["deliveries"][0]["delivery_id"]);
        assert_eq!(event_ids(&app, &webhook_id).await, ["wanted"]);
    }
}
