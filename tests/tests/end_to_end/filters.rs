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
        app.post(
            "/events",
            format!(r#"{{"event_type":"order.paid","event_id":"{id}","data":{data}}}"#),
        )
        .await;
    }
    app.until("/events", "/last_sequence", 5).await;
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
        let preview = app
            .post(
                "/preview/filter",
                json!({ "event_types": ["order.*"], "where": { "data.v": condition } }),
            )
            .await;
        let ids: String = preview["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| text(&event["event_id"]))
            .collect();
        assert_eq!((ids.as_str(), &preview["examined"]), (wanted, &json!(5)), "{condition}");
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
        app.send(
            "POST",
            "/subscribe",
            json!({
                "event_types": ["stellar.transfer"],
                "delivery_method": "sse",
                "where": conditions,
            }),
        )
        .await
        .is_error(400, words);
    }
}

#[tokio::test]
async fn a_list_of_a_hundred_thousand_is_matched_without_being_read() {
    let (app, receiver) = (App::start().await, Receiver::start().await);
    for start in (0..100_000).step_by(10_000) {
        app.post(
            "/lists/customers",
            json!({ "add": (start..start + 10_000).map(|n| format!("G{n}")).collect::<Vec<_>>() }),
        )
        .await;
    }
    let edited = app
        .post("/lists/customers", json!({ "add": [" G1 ", "new"], "remove": ["G2", "absent"] }))
        .await;
    assert_eq!(edited, json!({ "name": "customers", "size": 100_000, "added": 1, "removed": 1 }));
    let hook =
        app.webhook(&receiver, json!({ "where": { "data.to": { "in_list": "customers" } } })).await;

    app.faults.take_rows_read();
    for (n, to) in [(9, "G2"), (8, "G100000"), (0, "G99999"), (1, "new")] {
        app.post("/events", json!({ "event_type": "order.paid", "data": { "n": n, "to": to } }))
            .await;
    }
    receiver.wait_for_numbers(0..2).await;
    assert!(app.faults.take_rows_read() < 10);
    app.send("DELETE", "/lists/customers", "").await.is_error(409, &hook.id);
}

#[tokio::test]
async fn a_deleted_list_leaves_nothing_for_the_next_of_its_name() {
    let app = App::start().await;
    app.post("/lists/vip", json!({ "add": (0..300).map(|n| n.to_string()).collect::<Vec<_>>() }))
        .await;
    assert_eq!(app.get("/lists/vip?limit=2").await["members"], json!(["0", "1"]));
    app.send("DELETE", "/lists/vip", "").await.ok();
    app.send("GET", "/lists/vip", "").await.is_error(404, "list");
    eventually("the name to be free", async || {
        (app.send("POST", "/lists/vip", json!({ "add": ["a"] })).await.status == 200).then_some(())
    })
    .await;
    assert_eq!(app.get("/lists/vip").await["members"], json!(["a"]));
}

#[tokio::test]
async fn an_address_that_no_event_could_have_is_an_error() {
    let (app, account) = (App::start().await, xdr::account(1));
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
