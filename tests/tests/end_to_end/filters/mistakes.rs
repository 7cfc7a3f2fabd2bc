//! A mistake in a filter or a list is caught when it is typed.

use bellhook_tests::xdr::{XLM, account, amount, string, symbol};

use crate::prelude::*;

/// The secret key whose bytes are all zero.
const SECRET_KEY: &str = "SAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABSU2";

async fn subscribe(app: &App, event_types: &[&str], conditions: Value) -> Reply {
    let body = json!({ "delivery_method": "sse", "event_types": event_types, "where": conditions });
    app.send("POST", "/subscribe", body).await
}

#[tokio::test]
async fn a_filter_that_can_never_match_is_refused_with_what_would_be_right() {
    let app = App::start().await;
    app.post("/lists/deposits", json!({ "add": [account(1)] })).await;
    let me = account(1);
    let mistyped = format!("{}{}", &me[..55], if me.ends_with('A') { 'B' } else { 'A' });
    let cases = [
        (json!({ "data.token.asset": "XLM" }), "`native`"),
        (json!({ "data.token.asset": "USDC" }), "needs its issuer"),
        (json!({ "data.token.asset": format!("USDC:{mistyped}") }), "wrong checksum"),
        (json!({ "data.token.asset": format!("USDC:{SECRET_KEY}") }), "like a secret key"),
        (json!({ "data.token.to": SECRET_KEY }), "like a secret key"),
        (json!({ "data.token.to": &me[..55] }), "wrong length"),
        (json!({ "data.network": "pubnet" }), "`mainnet`"),
        (json!({ "$or": [{ "data.network": "pubnet" }, { "data.network": "public" }] }), "mainnet"),
        (json!({ "": [{ "data.ledger": 1 }] }), "where: a key is empty; the shell may have"),
        (json!({ "data.token.to": { "in_list": "deposit" } }), "did you mean `deposits`?"),
    ];
    for (conditions, words) in cases {
        let refusal = subscribe(&app, &["stellar.transfer"], conditions).await;
        refusal.is_error(400, words);
        assert!(!refusal.text.contains(SECRET_KEY));
    }
    let refusal = subscribe(&app, &["bellhook.contract.expired"], Value::Null).await;
    refusal.is_error(400, "did you mean `bellhook.contract.expiring`?");
}

#[tokio::test]
async fn a_filter_that_could_still_match_gets_a_warning() {
    let app = App::start().await;
    let transfer = vec!["stellar.transfer"];
    let customer = bellhook_model::muxed::address(&account(1), 7).unwrap();
    let in_a_branch = json!({ "$or": [{ "data.network": "pubnet" }, { "data.ledger": 1 }] });
    let cases = [
        (transfer.clone(), json!({ "data.token.asset": { "ne": "XLM" } }), "`native`"),
        (transfer.clone(), json!({ "data.token.asset": { "in": ["native", "USDC"] } }), "issuer"),
        (transfer.clone(), json!({ "data.fields.from": customer }), "unlikely to match"),
        (transfer.clone(), in_a_branch, "`mainnet`"),
        (vec!["stellar.mint", "order.paid"], json!({ "data.network": "pubnet" }), "`mainnet`"),
        (vec!["bellhook.source.*", "bellhook.contract.expired"], Value::Null, "no notice"),
        (vec!["stellar.tranfer"], Value::Null, "did you mean `stellar.transfer`?"),
        (vec!["transfer"], Value::Null, "did you mean `stellar.transfer`?"),
    ];
    for (event_types, conditions, words) in cases {
        let created = subscribe(&app, &event_types, conditions).await.ok();
        assert_mentions(&created["warnings"][0], words);
    }

    let right = json!({ "data.token.asset": "native", "data.network": "mainnet" });
    assert_eq!(subscribe(&app, &transfer, right).await.ok()["warnings"], Value::Null);
    let own = json!({ "data.token.asset": "XLM" });
    assert_eq!(subscribe(&app, &["order.paid"], own).await.ok()["warnings"], Value::Null);
}

#[tokio::test]
async fn names_are_compared_with_those_that_a_source_has_seen() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    let path = add_source(&app, &rpc, json!({ "contract": XLM })).await;
    let watching = Watching { app, rpc, path };
    watching.rpc.emit(XLM, &[string("SoroswapPair"), symbol("swap")], amount(1));
    watching.events().await;
    let app = &watching.app;

    let by_type = subscribe(app, &["stellar.swap"], Value::Null).await.ok();
    assert_mentions(&by_type["warnings"][0], "use `stellar.SoroswapPair` with the condition");
    let pair = ["stellar.SoroswapPair"];
    let misspelt = subscribe(app, &pair, json!({ "data.action": "swpa" })).await.ok();
    assert_mentions(&misspelt["warnings"][0], "did you mean `swap`?");
    let right = subscribe(app, &pair, json!({ "data.action": "swap" })).await.ok();
    assert_eq!(right["warnings"], Value::Null);
}

#[tokio::test]
async fn no_list_takes_a_secret_key_and_no_error_quotes_it() {
    let app = App::start().await;
    for member in [SECRET_KEY.to_owned(), format!("\"{SECRET_KEY}\",ann")] {
        let refusal = app.send("POST", "/lists/fresh", json!({ "add": ["ann", member] })).await;
        refusal.is_error(400, "add.1: looks like a secret key");
        assert!(!refusal.text.contains(SECRET_KEY));
    }
    app.send("GET", "/lists/fresh", "").await.is_error(404, "list");
    let not_a_key = "S".repeat(56);
    assert_eq!(app.post("/lists/fresh", json!({ "add": [not_a_key] })).await["added"], 1);
}
