//! Filters: which events a subscription matches.

mod mistakes;

use crate::prelude::*;

#[tokio::test]
async fn each_operator_matches_what_it_should_in_a_dry_run() {
    let app = App::start().await;
    let data = [
        r#"{"v":"170141183460469231731687303715884105727"}"#,
        r#"{"v":170141183460469231731687303715884105726}"#,
        r#"{"v":5}"#,
        r#"{"v":"abc"}"#,
        "{}",
    ];
    for (id, data) in data.iter().enumerate() {
        let event = format!(r#"{{"event_type":"order.paid","event_id":"{id}","data":{data}}}"#);
        app.post("/events", event).await;
    }
    app.until("/events", "/last_sequence", 5).await;
    // Each condition, with the ids of the events that it matches, newest first.
    let cases = [
        (json!(5), "2"),
        (json!({ "eq": "abc" }), "3"),
        (json!({ "ne": 5 }), "310"),
        (json!({ "gt": "170141183460469231731687303715884105726" }), "0"),
        (json!({ "gte": "170141183460469231731687303715884105726" }), "10"),
        (json!({ "lt": 5 }), ""),
        (json!({ "lte": 5, "gt": 4.5 }), "2"),
        (json!({ "in": ["abc", 5] }), "32"),
        (json!({ "prefix": "ab" }), "3"),
        (json!({ "exists": false }), "4"),
    ];
    for (condition, wanted) in cases {
        let filter = json!({ "event_types": ["order.*"], "where": { "data.v": condition } });
        let preview = app.post("/preview/filter", filter).await;
        let matched = preview["events"].as_array().unwrap();
        let ids: String = matched.iter().map(|event| text(&event["event_id"])).collect();
        assert_eq!(ids, wanted, "{condition}");
        assert_eq!(preview["examined"], 5);
    }
}

#[tokio::test]
async fn an_unknown_operator_field_or_list_is_an_error() {
    let app = App::start().await;
    let cases = [
        (json!({ "data.token.amount": { "gtee": 1 } }), "did you mean `gte`"),
        (json!({ "data.token.ammount": 1 }), "did you mean `amount`"),
        (json!({ "token.to": "G" }), "unknown field `token`"),
        (json!({ "data.topics[1]": "a" }), "data.topics.1"),
        (json!({ "data.value": { "gt": "many" } }), "must be a number"),
        (json!({ "data.value": [1, 2] }), r#"use {"in""#),
        (json!({ "data.value": {} }), "needs a value"),
        (json!({ "data.token.to": { "in_list": "nobody" } }), "there is no list `nobody`"),
    ];
    for (conditions, words) in cases {
        let subscription = json!({
            "event_types": ["stellar.transfer"],
            "delivery_method": "sse",
            "where": conditions,
        });
        app.send("POST", "/subscribe", subscription).await.is_error(400, words);
    }
}

#[tokio::test]
async fn a_list_of_a_hundred_thousand_is_matched_without_being_read() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    for start in (0..100_000).step_by(10_000) {
        let members: Vec<_> = (start..start + 10_000).map(|n| format!("G{n}")).collect();
        app.post("/lists/customers", json!({ "add": members })).await;
    }
    let edited = app
        .post("/lists/customers", json!({ "add": [" G1 ", "new"], "remove": ["G2", "absent"] }))
        .await;
    assert_eq!(edited, json!({ "name": "customers", "size": 100_000, "added": 1, "removed": 1 }));
    let hook =
        app.webhook(&receiver, json!({ "where": { "data.to": { "in_list": "customers" } } })).await;

    app.faults.take_rows_read();
    // Only the events numbered 0 and 1 are to members.
    for (n, to) in [(9, "G2"), (8, "G100000"), (0, "G99999"), (1, "new")] {
        app.post("/events", json!({ "event_type": "order.paid", "data": { "n": n, "to": to } }))
            .await;
    }
    receiver.wait_for_numbers(0..2).await;
    assert!(app.faults.take_rows_read() < 10);
    app.send("DELETE", "/lists/customers", "").await.is_error(409, &hook.id);
}

#[tokio::test]
async fn a_new_list_has_no_members_of_a_deleted_list_of_the_same_name() {
    let app = App::start().await;
    app.post("/lists/vip", json!({ "add": (0..300).map(|n| n.to_string()).collect::<Vec<_>>() }))
        .await;
    assert_eq!(app.get("/lists/vip?limit=2").await["members"], json!(["0", "1"]));
    app.delete("/lists/vip").await;
    app.send("GET", "/lists/vip", "").await.is_error(404, "list");
    eventually("the name to be free", async || {
        (app.send("POST", "/lists/vip", json!({ "add": ["a"] })).await.status == 200).then_some(())
    })
    .await;
    assert_eq!(app.get("/lists/vip").await["members"], json!(["a"]));
}

#[tokio::test]
async fn an_address_that_no_event_could_have_is_an_error() {
    let app = App::start().await;
    let account = xdr::account(1);
    let mistyped = |address: &str| format!("{}AAAA", &address[..52]);
    let transfers = |more| merged(json!({ "event_types": ["stellar.transfer"] }), more);
    let cases = [
        (json!({ "entity_ids": [mistyped(xdr::XLM)] }), "entity_ids.0: has a wrong checksum"),
        (
            transfers(json!({ "entity_ids": [xdr::XLM, account] })),
            "entity_ids.1: must be a contract",
        ),
        (transfers(json!({ "where": { "data.token.to": mistyped(&account) } })), "wrong checksum"),
        (
            transfers(json!({ "where": { "data.topics.1": { "in": [account.to_lowercase()] } } })),
            "capitals",
        ),
    ];
    for (filter, words) in cases {
        let body = merged(json!({ "delivery_method": "sse" }), filter);
        app.send("POST", "/subscribe", body).await.is_error(400, words);
    }
    app.send("POST", "/lists/a", json!({ "add": [account.to_lowercase()] }))
        .await
        .is_error(400, "capitals");
    app.subscribe(json!({ "delivery_method": "sse", "entity_ids": [mistyped(xdr::XLM)] })).await;
}

fn muxed(account: &str, id: u64) -> String {
    let stellar_xdr::MuxedAccount::Ed25519(ed25519) = account.parse().unwrap() else {
        panic!("{account} is not a plain account");
    };
    stellar_xdr::MuxedAccountMed25519 { id, ed25519 }.to_string()
}

#[tokio::test]
async fn a_muxed_address_matches_the_payments_to_it_and_no_others() {
    let app = App::start().await;
    let rpc = FakeRpc::start().await;
    let account = xdr::account(2);
    let customer = muxed(&account, u64::MAX);
    app.post("/lists/customers", json!({ "add": [customer] })).await;
    // Each condition, with the amounts of the payments below that it matches.
    let cases = [
        (json!({ "data.token.to": customer }), "5"),
        (json!({ "data.token.to": { "in": [customer, xdr::account(9)] } }), "5"),
        (json!({ "data.token.to": { "in_list": "customers" } }), "5"),
        (json!({ "data.topics.2": customer }), "5"),
        (json!({ "data.token.to": { "ne": customer } }), "1234"),
        (json!({ "data.token.to": account }), "1235"),
        (json!({ "data.fields.payee": customer }), "5"),
        (json!({ "data.fields.payee": { "in_list": "customers" } }), "5"),
        (json!({ "data.fields.payee": { "ne": customer } }), "1234"),
        (json!({ "data.fields.payer": { "ne": customer } }), "12345"),
    ];
    let mut receivers = Vec::new();
    for (conditions, _) in &cases {
        let receiver = Receiver::start().await;
        app.webhook(&receiver, json!({ "event_types": ["stellar.*"], "where": conditions })).await;
        receivers.push(receiver);
    }

    let names = json!({ "transfer": { "payer": "data.topics.1", "payee": "data.topics.2" } });
    let source = json!({ "contract": xdr::XLM, "rpc_url": rpc.url, "field_names": names });
    app.post("/sources", source).await;
    let payments = [
        (2, xdr::amount(1)),
        (2, xdr::with_memo(2, xdr::ScVal::U64(7))),
        (2, xdr::with_memo(3, xdr::string(&u64::MAX.to_string()))),
        (3, xdr::with_memo(4, xdr::ScVal::U64(u64::MAX))),
        (2, xdr::with_memo(5, xdr::ScVal::U64(u64::MAX))),
    ];
    for (recipient, value) in payments {
        rpc.emit(xdr::XLM, &xdr::transfer(1, recipient), value);
    }
    app.until("/statistics", "/total/delivered", 23).await;
    for ((conditions, wanted), receiver) in cases.iter().zip(receivers) {
        let amount = |request: &Received| text(&request.body["data"]["token"]["amount"]);
        let mut amounts: Vec<_> = receiver.all().iter().map(amount).collect();
        amounts.sort();
        assert_eq!(amounts.concat(), *wanted, "{conditions}");
    }
}

#[tokio::test]
async fn a_muxed_address_does_not_match_the_sender_of_a_payment_to_itself() {
    let names = json!({ "transfer": { "from": "data.topics.1", "to": "data.topics.2" } });
    let watching = Watching::start(json!({ "field_names": names })).await;
    watching.rpc.emit(xdr::XLM, &xdr::transfer(2, 2), xdr::with_memo(1, xdr::ScVal::U64(7)));
    watching.events().await;

    let customer = muxed(&xdr::account(2), 7);
    for (path, matched) in [("data.fields.to", 1), ("data.fields.from", 0)] {
        let filter = json!({ "event_types": ["stellar.*"], "where": { path: customer } });
        let preview = watching.app.post("/preview/filter", filter).await;
        assert_eq!(preview["matched"], matched, "{path}");
    }
}

#[test]
fn a_muxed_address_is_unlikely_anywhere_but_at_a_recipient() {
    let customer = muxed(&xdr::account(2), 1);
    for (event_type, path, is_unlikely) in [
        ("stellar.*", "data.fields.to", false),
        ("stellar.transfer", "data.token.to", false),
        ("stellar.mint", "data.topics.1", false),
        ("stellar.transfer", "data.topics.1", true),
        ("stellar.transfer", "data.fields.from", true),
        ("stellar.deposit", "data.fields.to", true),
        ("stellar.*", "data.value", true),
    ] {
        let filter = json!({
            "entity_types": [],
            "entity_ids": [],
            "event_types": [event_type],
            "where": { path: customer },
        });
        let filter: bellhook_model::filter::Filter =
            serde_json::from_str(&filter.to_string()).unwrap();
        let problems = filter.unlikely_muxed_addresses();
        assert_eq!(!problems.is_empty(), is_unlikely, "{event_type} at {path}");
    }
}

#[tokio::test]
async fn a_muxed_address_that_could_never_match_is_an_error() {
    let app = App::start().await;
    let customer = muxed(&xdr::account(2), 1);
    let cases = [
        (json!({ "data.token.from": customer }), "only for the recipient"),
        (json!({ "data.token.to": format!("{}AAAA", &customer[..65]) }), "wrong checksum"),
    ];
    for (conditions, words) in cases {
        let body = json!({ "event_types": ["stellar.*"], "where": conditions });
        app.send("POST", "/preview/filter", body).await.is_error(400, words);
    }
}

/// Conditions that each list a thousand values of the length of an address, in 59 KB.
fn large_conditions(paths: std::ops::Range<u32>) -> Value {
    let values: Vec<_> = (0..1_000).map(|n| format!("v{n:055}")).collect();
    paths.map(|path| (format!("data.{path}"), json!({ "in": values }))).collect()
}

#[tokio::test]
async fn a_large_filter_is_stored_and_can_be_changed_or_is_refused_with_the_limit() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({ "where": large_conditions(0..6) })).await;
    let changed = app.patch(&hook.path, json!({ "where": large_conditions(1..7) })).await;
    assert_eq!(changed["subscription"]["where"], large_conditions(1..7));

    let headers: Value = (0..20).map(|n| (format!("x-{n}"), "a".repeat(4_096))).collect();
    let long_ids = vec!["a".repeat(400); 1_000];
    for (too_much, field) in [
        (json!({ "where": large_conditions(0..32) }), "where"),
        (json!({ "headers": headers }), "where"),
        (json!({ "entity_ids": long_ids }), "entity_ids"),
    ] {
        let reply = app.send("PATCH", &hook.path, too_much).await;
        reply.is_error(400, "may take 380 KB");
        assert_eq!(reply.body["details"]["issues"][0]["path"], json!([field]));
    }
    app.delete(&hook.path).await;
}

#[tokio::test]
async fn when_deleting_a_list_races_with_subscribing_to_it_exactly_one_succeeds() {
    let app = App::start().await;
    for round in 0..30 {
        let path = format!("/lists/{round}");
        app.post(&path, json!({ "add": ["a"] })).await;
        let subscription = json!({
            "event_types": ["a"],
            "delivery_method": "sse",
            "where": { "data.to": { "in_list": round.to_string() } },
        });
        let (deleted, subscribed) = tokio::join!(
            app.send("DELETE", &path, ""),
            app.send("POST", "/subscribe", subscription)
        );
        let statuses = (deleted.status, subscribed.status);
        assert!(matches!(statuses, (200, 400) | (409, 200)), "{statuses:?}");
    }
}
