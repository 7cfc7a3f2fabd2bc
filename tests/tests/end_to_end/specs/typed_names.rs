//! A source lists what its contract declares, and a misspelt name is caught when it is typed.

use stellar_xdr::ScSpecTypeVec;

use super::*;

async fn subscribe(watching: &Watching, filter: Value) -> Reply {
    let usual = json!({ "delivery_method": "sse", "entity_ids": [VAULT] });
    watching.app.send("POST", "/subscribe", merged(usual, filter)).await
}

async fn edit_source(watching: &Watching, change: Value) -> Reply {
    watching.app.send("PATCH", &watching.path, change).await
}

#[tokio::test]
async fn a_source_lists_the_events_and_fields_of_its_present_code() {
    let watching = watch_vault(&orders_wasm(), json!({})).await;
    let path = format!("{}/spec", watching.path);
    let listed = watching.app.get(&path).await;
    assert_eq!(listed["executable"], "wasm");
    assert_eq!(each(&listed["events"], "name"), json!(["order_placed", "paused"]));
    let fields = &listed["events"][0]["fields"];
    assert_eq!(each(fields, "name"), json!(["trader", "side", "price", "quantity"]));
    assert_eq!(each(fields, "type"), json!(["Address", "Side", "I128", "U32"]));

    let hash = watching.rpc.chain().upgrade(VAULT, &spec::deposit_wasm("shares"));
    let listed = watching.app.get(&path).await;
    assert_eq!(listed["code_hash"], hash.to_string());
    assert_eq!(each(&listed["events"], "name"), json!(["deposit"]));

    let of_xlm = format!("{path}?contract={}", xdr::XLM);
    assert_eq!(watching.app.get(&of_xlm).await["executable"], "not_deployed");
    watching.rpc.chain().deploy_asset(xdr::XLM);
    assert_eq!(watching.app.get(&of_xlm).await["executable"], "asset");
}

#[tokio::test]
async fn a_misspelt_event_is_refused_and_an_undeclared_one_gets_a_warning() {
    let watching = watch_vault(&orders_wasm(), json!({})).await;
    for name in ["order_plaecd", "OrderPlaced", "order_placed_"] {
        let new = json!({ "contract": VAULT, "rpc_url": watching.rpc.url, "events": [name] });
        let reply = watching.app.send("POST", "/sources", new).await;
        reply.is_error(
            400,
            "did you mean `order_placed`? If the name is right, set allow_undeclared",
        );
    }
    let names = json!({ "field_names": { "pause": {} } });
    edit_source(&watching, names).await.is_error(400, "did you mean `paused`?");

    let omitted = json!({ "events": ["paused", "rebalanced", "executable_update"] });
    let warning = "events: the contract declares no event `rebalanced`; \
                   the declared names are order_placed, paused.";
    assert_eq!(edit_source(&watching, omitted).await.ok()["warnings"], json!([warning]));

    edit_source(&watching, json!({ "events": ["pause"], "allow_undeclared": true })).await.ok();
    let unchanged = json!({ "events": ["pause"], "name": "vault" });
    assert_eq!(edit_source(&watching, unchanged).await.ok()["warnings"], Value::Null);
}

#[tokio::test]
async fn a_name_that_has_come_or_that_an_upgrade_adds_is_accepted() {
    let watching = watch_vault(&orders_wasm(), json!({})).await;
    edit_source(&watching, json!({ "events": ["pause"] })).await.is_error(400, "paused");
    watching.rpc.emit(VAULT, &[symbol("pause")], ScVal::Void);
    watching.events().await;
    edit_source(&watching, json!({ "events": ["pause"] })).await.ok();

    watching.rpc.chain().upgrade(VAULT, &spec::deposit_wasm("shares"));
    subscribe(&watching, json!({ "where": { "data.fields.shares": 1 } })).await.ok();
}

#[tokio::test]
async fn a_filter_on_a_watched_contract_is_checked() {
    let watching = watch_vault(&orders_wasm(), json!({})).await;
    let misspelt_type = json!({ "event_types": ["stellar.order_plced"] });
    subscribe(&watching, misspelt_type.clone()).await.is_error(400, "`order_placed`");
    let in_a_branch = json!({ "$or": [{ "data.action": "pausd" }, { "data.ledger": 1 }] });
    subscribe(&watching, json!({ "where": in_a_branch })).await.is_error(400, "`paused`");
    let misspelt_field = json!({ "where": { "data.fields.pirce": 1 } });
    subscribe(&watching, misspelt_field.clone()).await.is_error(400, "did you mean `price`?");
    let unknown_field = json!({ "where": { "data.fields.cost": 1 } });
    subscribe(&watching, unknown_field).await.is_error(400, "price, quantity, side, trader");
    let of_other_event =
        json!({ "event_types": ["stellar.paused"], "where": { "data.fields.price": 1 } });
    subscribe(&watching, of_other_event).await.is_error(400, "no field `price`");

    subscribe(&watching, merged(misspelt_field.clone(), json!({ "allow_undeclared": true })))
        .await
        .ok();
    let unwatched = json!({ "entity_ids": [VAULT, xdr::contract(2)] });
    subscribe(&watching, merged(misspelt_type, unwatched)).await.ok();

    let created = subscribe(&watching, json!({ "where": { "data.fields.price": 1 } })).await.ok();
    assert_eq!(created["warnings"], Value::Null);
    let path = format!("/subscriptions/{}", text(&created["subscription_id"]));
    watching.app.send("PATCH", &path, misspelt_field).await.is_error(400, "`price`");
}

#[tokio::test]
async fn a_contract_without_a_spec_takes_any_event_but_only_named_fields() {
    let watching = watch_vault(b"no spec", json!({ "events": ["swap"] })).await;
    let on_field = |name: &str| json!({ "where": { format!("data.fields.{name}"): 1 } });
    subscribe(&watching, on_field("amount")).await.is_error(400, "give the source field_names");
    edit_source(&watching, json!({ "field_names": { "swap": { "amount": "data.value" } } }))
        .await
        .ok();
    subscribe(&watching, on_field("amount")).await.ok();
    subscribe(&watching, on_field("amuont")).await.is_error(400, "did you mean `amount`?");

    watching.rpc.emit(VAULT, &[string("Pair"), symbol("swap")], amount(1));
    watching.events().await;
    let by_type = subscribe(&watching, json!({ "event_types": ["stellar.swap"] })).await.ok();
    assert_mentions(&by_type["warnings"][0], "`data.action` is `swap`");
}

#[tokio::test]
async fn names_are_accepted_unchecked_while_the_spec_cannot_be_read() {
    let watching = watch_vault(&orders_wasm(), json!({})).await;
    watching.rpc.chain().entry_faults.extend([Fault::Error(-32601, "method not found"); 20]);

    let source = edit_source(&watching, json!({ "events": ["pausd"] })).await.ok();
    assert_mentions(&source["warnings"][0], "not checked");
    let listing = watching.app.send("GET", &format!("{}/spec", watching.path), "").await;
    listing.is_error(422, "method not found");
}

/// Returns the kind of each member of `data.fields` that the preview offers, by its name.
async fn offered_fields(watching: &Watching) -> Value {
    let preview = watching.app.post("/preview/fields", json!({ "entity_ids": [VAULT] })).await;
    let mut kinds = json!({});
    for field in preview["fields"].as_array().unwrap() {
        if let Some(name) = text(&field["path"]).strip_prefix("data.fields.") {
            kinds[name] = field["kind"].clone();
        }
    }
    kinds
}

#[tokio::test]
async fn the_fields_that_are_offered_and_accepted_are_those_that_field_names_leaves() {
    let topics = [("trader", Type::Address)];
    let values = [("fee", Type::I128), ("out", Type::I128)];
    let wasm = spec::wasm(&[spec::event(&["swap"], &topics, Format::Map, &values)]);
    let names = json!({ "swap": { "who": "data.topics.1", "bought": "data.value.out" } });
    let watching = watch_vault(&wasm, json!({ "field_names": names })).await;

    let wanted = json!({ "who": "address", "bought": "number", "fee": "number" });
    assert_eq!(offered_fields(&watching).await, wanted);
    let on_field = |name: &str| json!({ "where": { format!("data.fields.{name}"): 1 } });
    for name in ["who", "bought", "fee"] {
        subscribe(&watching, on_field(name)).await.ok();
    }
    for name in ["trader", "out"] {
        subscribe(&watching, on_field(name)).await.is_error(400, "field_names replaces");
    }

    let trader = xdr::account(1);
    let value = record([("fee", amount(1)), ("out", amount(2))]);
    watching.rpc.emit(VAULT, &[symbol("swap"), address(&trader)], value);
    let carried = json!([{ "who": trader, "bought": "2", "fee": "1" }]);
    assert_eq!(data_of(&watching, "fields").await, carried);
}

#[tokio::test]
async fn the_fields_of_a_child_that_is_watched_by_itself_have_its_factorys_names() {
    use bellhook_tests::factory::{FACTORY, pairs_rule};

    let topics = [("to", Type::Address)];
    let wasm = spec::wasm(&[spec::event(&["swap"], &topics, Format::Vec, &[])]);
    let watching = watch_vault(&wasm, json!({})).await;
    let names = json!({ "swap": { "trader": "data.topics.1" } });
    // Any source of the factory's contract may give the names.
    let with_names = json!({ "contract": FACTORY, "field_names": names });
    add_source(&watching.app, &watching.rpc, with_names).await;
    let with_children = json!({ "contract": FACTORY, "children": pairs_rule() });
    let factory = add_source(&watching.app, &watching.rpc, with_children).await;
    watching.app.post(&format!("{factory}/children"), json!({ "add": [VAULT] })).await;

    assert_eq!(offered_fields(&watching).await, json!({ "trader": "address" }));
    let on_given = subscribe(&watching, json!({ "where": { "data.fields.trader": 1 } })).await;
    assert_mentions(&on_given.ok()["warnings"][0], "give it the factory's field_names too");
    let on_replaced = subscribe(&watching, json!({ "where": { "data.fields.to": 1 } })).await;
    on_replaced.is_error(400, "field_names replaces");
}

#[tokio::test]
async fn the_warning_about_a_childs_names_hides_none_about_a_misspelt_event() {
    use bellhook_tests::factory::{FACTORY, pairs_rule};

    let watching = watch_vault(&spec::wasm(&[]), json!({})).await;
    let names = json!({ "swap": { "trader": "data.topics.1" } });
    let factory = json!({ "contract": FACTORY, "children": pairs_rule(), "field_names": names });
    let factory = add_source(&watching.app, &watching.rpc, factory).await;
    watching.app.post(&format!("{factory}/children"), json!({ "add": [VAULT] })).await;
    watching.rpc.emit(VAULT, &[symbol("swap")], amount(1));
    watching.until("/event_names_seen/swap", 1).await;

    let filter = json!({ "event_types": ["stellar.swapp"], "where": { "data.fields.trader": 1 } });
    let warnings = subscribe(&watching, filter).await.ok()["warnings"].take();
    assert_mentions(&warnings[0], "did you mean");
    assert_mentions(&warnings[1], "give it the factory's field_names too");
}

#[tokio::test]
async fn a_declared_container_is_offered_only_as_the_values_that_events_have_in_it() {
    let list_type = Type::Vec(Box::new(ScSpecTypeVec { element_type: Box::new(Type::I128) }));
    let values = [("note", Type::Symbol), ("order", spec::named("Order")), ("fees", list_type)];
    let wasm = spec::wasm(&[
        spec::structure("Order", &[("price", Type::I128)]),
        spec::event(&["filled"], &[], Format::Vec, &values),
    ]);
    let watching = watch_vault(&wasm, json!({})).await;
    assert_eq!(offered_fields(&watching).await, json!({ "note": "text" }));

    let value = list([symbol("first"), record([("price", amount(5))]), list([amount(1)])]);
    watching.rpc.emit(VAULT, &[symbol("filled")], value);
    watching.events().await;
    let wanted = json!({ "note": "text", "order.price": "number", "fees.0": "number" });
    assert_eq!(offered_fields(&watching).await, wanted);
}
