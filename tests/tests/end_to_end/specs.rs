//! `data.fields`: the values of an event, under the names in its contract's spec or a user's own.

mod captured;
mod look_ups;
mod messages;
mod properties;
mod tokens;
mod typed_names;
mod upgrades;

use bellhook_tests::rpc::spec::{self, Format, Type};
use bellhook_tests::xdr::{ScVal, address, amount, list, record, string, symbol};

use crate::prelude::*;

const VAULT: &str = "CAAACAQDAQCQMBYIBEFAWDANBYHRAEISCMKBKFQXDAMRUGY4DUPB6N4O";

/// Watches [`VAULT`], which runs `wasm`. `fields` are added to the new source.
async fn watch_vault(wasm: &[u8], fields: Value) -> Watching {
    watch_vault_in(App::start().await, wasm, fields).await
}

async fn watch_vault_in(app: App, wasm: &[u8], fields: Value) -> Watching {
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    rpc.chain().deploy(VAULT, wasm);
    let path = add_source(&app, &rpc, merged(json!({ "contract": VAULT }), fields)).await;
    Watching { app, rpc, path }
}

/// Waits until the source has caught up, and returns this member of each event's `data`.
async fn data_of(watching: &Watching, member: &str) -> Value {
    each(&each(&watching.events().await, "data"), member)
}

fn deposit(watching: &Watching, units: i128) {
    watching.rpc.emit(VAULT, &[symbol("deposit")], amount(units));
}

fn orders_wasm() -> Vec<u8> {
    let topics = [("trader", Type::Address), ("side", spec::named("Side"))];
    let values = [("price", Type::I128), ("quantity", Type::U32)];
    spec::wasm(&[
        spec::enumeration("Side", &["Buy", "Sell"]),
        spec::event(&["order_placed"], &topics, Format::Vec, &values),
        spec::event(&["paused"], &[], Format::SingleValue, &[]),
    ])
}

fn place_order(watching: &Watching, side: u32, price: i128) {
    let topics = [symbol("order_placed"), address(&xdr::account(1)), ScVal::U32(side)];
    watching.rpc.emit(VAULT, &topics, list([amount(price), ScVal::U32(3)]));
}

#[tokio::test]
async fn filters_and_templates_use_the_names_in_the_spec() {
    let watching = watch_vault(&orders_wasm(), json!({})).await;
    let discord = FakeDiscord::start().await;
    let subscription = json!({
        "delivery_method": "discord",
        "webhook_url": discord.url(1),
        "event_types": ["stellar.*"],
        "entity_ids": [VAULT],
        "where": { "data.fields.side": "Sell", "data.fields.price": { "gt": 10 } },
        "template": "{{ data.fields.side }} {{ data.fields.quantity }} at {{ data.fields.price }}",
    });
    watching.app.subscribe(subscription).await;
    place_order(&watching, 0, 20);
    place_order(&watching, 1, 5);
    place_order(&watching, 1, 20);

    let data = each(&watching.events().await, "data");
    let fields = json!({ "trader": xdr::account(1), "side": "Buy", "price": "20", "quantity": 3 });
    assert_eq!(data[0]["fields"], fields);
    assert_eq!(data[0]["topics"][2], 0, "the topics and the value stay as they are");
    assert_eq!(data[0]["value"], json!(["20", 3]));
    discord.wait_for_embeds(1).await;
    assert!(discord.embeds()[0].to_string().contains("Sell 3 at 20"));
}

#[tokio::test]
async fn an_event_that_no_declaration_fits_gets_no_names() {
    let watching = watch_vault(&orders_wasm(), json!({})).await;
    place_order(&watching, 7, 20);
    watching.rpc.emit(VAULT, &[symbol("order_placed")], list([amount(1), ScVal::U32(3)]));
    watching.rpc.emit(VAULT, &[symbol("paused")], amount(1));
    watching.rpc.emit(VAULT, &[symbol("undeclared")], ScVal::Void);
    watching.rpc.emit(VAULT, &[string("paused"), symbol("extra")], ScVal::Void);

    assert_eq!(data_of(&watching, "fields").await, json!([null, null, null, null, {}]));
    assert_eq!(data_of(&watching, "spec_unavailable").await, json!([null, null, null, null, null]));
}

#[tokio::test]
async fn declarations_that_share_a_name_are_told_apart_or_not_used() {
    let single = |prefix: &[&str], name, declared| {
        spec::event(prefix, &[], Format::SingleValue, &[(name, declared)])
    };
    let wasm = spec::wasm(&[
        single(&["set"], "flag", Type::Bool),
        single(&["set"], "fee", Type::I128),
        single(&["set", "cap"], "cap", Type::I128),
        single(&["set"], "this", Type::U32),
        single(&["set"], "that", Type::U32),
    ]);
    let watching = watch_vault(&wasm, json!({})).await;
    watching.rpc.emit(VAULT, &[symbol("set")], amount(1));
    watching.rpc.emit(VAULT, &[symbol("set"), symbol("cap")], amount(2));
    watching.rpc.emit(VAULT, &[symbol("set")], ScVal::U32(3));

    assert_eq!(data_of(&watching, "fields").await, json!([{ "fee": "1" }, { "cap": "2" }, null]));
}

#[tokio::test]
async fn fields_that_would_make_an_event_too_large_are_left_out() {
    let declared = spec::event(&["note"], &[], Format::SingleValue, &[("text", Type::String)]);
    let watching = watch_vault(&spec::wasm(&[declared]), json!({})).await;
    let long_text = "a".repeat(100_000);
    watching.rpc.emit(VAULT, &[symbol("note")], string(&long_text));

    let data = watching.events().await[0]["data"].take();
    assert_eq!(data["value"], long_text);
    assert_eq!(data["fields"], Value::Null);
    assert_eq!(data["spec_unavailable"], true);
}

#[tokio::test]
async fn a_source_keeps_events_by_name_or_by_action() {
    let watching = watch_vault(b"no spec", json!({ "events": ["swap", "Router"] })).await;
    for (namespace, action) in [("Pair", "sync"), ("Pair", "swap"), ("Router", "add")] {
        watching.rpc.emit(VAULT, &[string(namespace), symbol(action)], ScVal::Void);
    }

    let events = watching.events().await;
    assert_eq!(each(&events, "event_type"), json!(["stellar.Pair", "stellar.Router"]));
    assert_eq!(data_of(&watching, "action").await, json!(["swap", "add"]));
    let source = watching.source().await;
    assert_eq!(source["event_names_seen"], json!({ "Pair": 2, "Router": 1 }));
    assert_eq!(source["event_actions_seen"], json!({ "add": 1, "swap": 1, "sync": 1 }));
}

#[tokio::test]
async fn a_user_names_the_fields_of_a_contract_without_a_spec() {
    let field_names = json!({
        "trade": { "buyer": "data.topics.1", "sold": "data.value.0", "absent": "data.value.9" },
        "swap": { "bought": "data.value.out" },
    });
    let watching = watch_vault(b"no spec", json!({ "field_names": field_names })).await;
    assert_eq!(watching.source().await["field_names"], field_names);
    let buyer = xdr::account(1);
    watching.rpc.emit(VAULT, &[symbol("trade"), address(&buyer)], list([amount(5), amount(6)]));
    let swapped = record([("in", amount(1)), ("out", amount(2))]);
    watching.rpc.emit(VAULT, &[string("Pair"), symbol("swap")], swapped);
    deposit(&watching, 1);

    let wanted = json!([{ "buyer": buyer, "sold": "5" }, { "in": "1", "bought": "2" }, null]);
    assert_eq!(data_of(&watching, "fields").await, wanted);

    let change = async |names: Value| {
        watching.app.send("PATCH", &watching.path, json!({ "field_names": names })).await
    };
    change(json!({ "trade": { "buyer": "topics[1]" } })).await.is_error(400, "data.topics.1");
    change(json!({ "trade": { "data.value.0": "sold" } })).await.is_error(400, "before its path");
    assert_eq!(change(Value::Null).await.ok()["field_names"], json!({}));
}

#[tokio::test]
async fn an_event_has_its_field_names_whichever_source_finds_it() {
    let watching = watch_vault(b"no spec", json!({})).await;
    let Watching { app, rpc, .. } = &watching;
    // This source keeps no `trade`, and its header gives it a poller of its own.
    let naming = json!({
        "contract": VAULT,
        "headers": { "X-Team": "ours" },
        "events": ["other"],
        "field_names": { "trade": { "sold": "data.value" } },
    });
    let path = add_source(app, rpc, naming).await;
    rpc.emit(VAULT, &[symbol("other")], amount(1));
    let is_read = async || (app.get(&path).await["events_queued"] == 1).then_some(());
    app.fast_forward(SECOND, "the second source", is_read).await;

    rpc.emit(VAULT, &[symbol("trade")], amount(5));
    assert_eq!(data_of(&watching, "fields").await, json!([null, { "sold": "5" }]));
}

#[tokio::test]
async fn a_childs_event_takes_the_names_for_its_action_from_another_source_of_its_factory() {
    let source = json!({
        "children": { "event": "deploy", "path": "data.value" },
        "field_names": { "Pair": { "any": "data.value" } },
    });
    let watching = watch_vault(b"no spec", source).await;
    let Watching { app, rpc, .. } = &watching;
    let naming = json!({ "contract": VAULT, "field_names": { "swap": { "sold": "data.value" } } });
    let path = add_source(app, rpc, naming).await;
    let pool = xdr::contract(2);
    rpc.chain().deploy(&pool, b"no spec");
    rpc.emit(VAULT, &[symbol("deploy")], address(&pool));
    let is_read = async || (app.get(&path).await["events_queued"] == 1).then_some(());
    app.fast_forward(SECOND, "the second source", is_read).await;

    rpc.emit(&pool, &[string("Pair"), symbol("swap")], amount(5));
    assert_eq!(data_of(&watching, "fields").await, json!([null, { "sold": "5" }]));
}

#[tokio::test]
async fn a_factorys_children_are_named_by_their_own_specs_or_by_its_field_names() {
    let source = json!({
        "children": { "event": "deploy", "path": "data.value" },
        "field_names": { "withdraw": { "sum": "data.value" } },
    });
    let watching = watch_vault(b"no spec", source).await;
    let pool = xdr::contract(2);
    {
        let mut chain = watching.rpc.chain();
        chain.deploy(&pool, &spec::deposit_wasm("shares"));
        chain.add(&pool, &[symbol("deposit")], &amount(1));
        chain.add(VAULT, &[symbol("deploy")], &address(&pool));
        chain.add(&pool, &[symbol("withdraw")], &amount(2));
        chain.close(1);
    }
    let wanted = json!([{ "shares": "1" }, null, { "sum": "2" }]);
    assert_eq!(data_of(&watching, "fields").await, wanted);

    watching.rpc.chain().upgrade(&pool, &spec::deposit_wasm("assets"));
    watching.rpc.emit(&pool, &[symbol("deposit")], amount(3));
    assert_eq!(data_of(&watching, "fields").await[4], json!({ "assets": "3" }));
}
