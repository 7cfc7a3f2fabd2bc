//! What look-ups cost, and that a failed or slow one does not stop the events.

use bellhook_stellar::{CodeHash, EntryKey};
use stellar_xdr::{ContractCodeEntry, LedgerEntryData, Limits, WriteXdr};

use super::*;

async fn start() -> Watching {
    let watching = watch_vault(&spec::deposit_wasm("shares"), json!({})).await;
    skip_expiry_check(&watching, &watching.path).await;
    watching
}

/// A new source's check of expiry reads entries too, so look-ups are counted from its end.
async fn skip_expiry_check(watching: &Watching, source_path: &str) {
    let has_ended = async || {
        let source = watching.app.get(source_path).await;
        source["expiry"]["checked_at"].is_string().then_some(())
    };
    eventually("the check of expiry", has_ended).await;
    watching.rpc.chain().calls.remove("getLedgerEntries");
}

fn look_ups(watching: &Watching) -> usize {
    watching.rpc.chain().count("getLedgerEntries")
}

/// Emits deposits until one has names, which it does once the poller looks the contract up again.
async fn until_named(watching: &Watching) {
    let is_named = async || {
        deposit(watching, 9);
        let fields = data_of(watching, "fields").await;
        (fields.as_array()?.last()? == &json!({ "shares": "9" })).then_some(())
    };
    watching.app.fast_forward(SECOND * 5, "a named deposit", is_named).await;
}

#[tokio::test]
async fn a_quiet_contract_and_an_asset_cost_no_look_up_and_a_busy_contract_two() {
    let watching = start().await;
    watching.rpc.chain().deploy_asset(xdr::XLM);
    let asset = add_source(&watching.app, &watching.rpc, json!({})).await;
    skip_expiry_check(&watching, &asset).await;
    watching.pay(1);
    watching.app.until(&asset, "/events_queued", 1).await;
    watching.events().await;
    assert_eq!(look_ups(&watching), 0);

    for units in 0..5 {
        deposit(&watching, units);
        watching.rpc.chain().close(3);
        watching.events().await;
    }
    assert_eq!(look_ups(&watching), 2, "one for the instance, and one for the code");
}

#[tokio::test]
async fn contracts_with_the_same_code_share_one_read_of_it() {
    let watching = start().await;
    deposit(&watching, 1);
    watching.events().await;
    let twin = xdr::contract(2);
    watching.rpc.chain().deploy(&twin, &spec::deposit_wasm("shares"));
    let path = add_source(&watching.app, &watching.rpc, json!({ "contract": twin })).await;
    skip_expiry_check(&watching, &path).await;
    watching.rpc.emit(&twin, &[symbol("deposit")], amount(2));

    watching.app.until(&path, "/complete_through_ledger", 102).await;
    assert_eq!(data_of(&watching, "fields").await[1], json!({ "shares": "2" }));
    assert_eq!(look_ups(&watching), 1, "only its instance is read");
}

#[tokio::test]
async fn one_failure_is_retried_and_lasting_failures_cost_only_the_names() {
    let watching = start().await;
    let failure = Fault::Error(-32603, "could not query captive core");
    watching.rpc.chain().entry_faults.extend([failure; 3]);
    deposit(&watching, 1);

    let data = watching.events().await[0]["data"].take();
    assert_eq!(data["value"], "1");
    assert_eq!(data["spec_unavailable"], true);
    assert_eq!(watching.source().await["last_error"], Value::Null);
    assert_eq!(look_ups(&watching), 2);
    until_named(&watching).await;
    assert_eq!(look_ups(&watching), 5);
}

#[tokio::test]
async fn a_retry_after_stops_the_look_ups_and_not_the_events() {
    let watching = start().await;
    let throttled = Fault::Http(429, &[("retry-after", "1800")], "");
    watching.rpc.chain().entry_faults.push_back(throttled);
    for units in 0..3 {
        deposit(&watching, units);
        watching.events().await;
        watching.app.clock.advance(MINUTE);
    }
    assert_eq!(watching.values().await, json!(["0", "1", "2"]));
    assert_eq!(look_ups(&watching), 1);

    watching.app.clock.advance(HOUR / 2);
    until_named(&watching).await;
}

/// Watches the vault at the usual poll interval, which uses up what the RPC allows.
async fn start_with_one_call_a_second(tip: u32) -> Watching {
    let settings = [("BELLHOOK_POLL_INTERVAL_MS", "1000"), ("BELLHOOK_SPEC_WAIT_MS", "30000")];
    let app = App::with(&settings).await;
    let watching = watch_vault_in(app, &spec::deposit_wasm("shares"), json!({})).await;
    skip_expiry_check(&watching, &watching.path).await;
    watching.rpc.chain().close(tip - 100);
    watching.until("/complete_through_ledger", tip).await;
    watching.rpc.chain().min_call_interval = Duration::from_millis(500);
    watching
}

/// Waits for two more polls first, because they are the ones that follow a look-up.
async fn assert_no_poll_is_throttled(watching: &Watching) {
    let polls = || watching.rpc.chain().count("getEvents");
    let wanted = polls() + 2;
    eventually("two more polls", async || (polls() >= wanted).then_some(())).await;
    assert_eq!(watching.rpc.chain().throttled_polls, 0);
}

#[tokio::test]
async fn events_get_names_from_an_rpc_that_allows_one_call_a_second() {
    let watching = start_with_one_call_a_second(101).await;
    deposit(&watching, 1);

    assert_eq!(data_of(&watching, "fields").await, json!([{ "shares": "1" }]));
    assert_no_poll_is_throttled(&watching).await;
}

#[tokio::test]
async fn expiry_is_checked_on_an_rpc_that_allows_one_call_a_second() {
    // The next check of expiry is due at ledger 720.
    let watching = start_with_one_call_a_second(719).await;
    let checked_at = watching.source().await["expiry"]["checked_at"].take();
    watching.rpc.chain().close(1);

    let next_check = async || {
        let expiry = watching.source().await["expiry"].take();
        (expiry["checked_at"] != checked_at || !expiry["last_error"].is_null()).then_some(expiry)
    };
    let expiry = eventually("the next check of expiry", next_check).await;
    assert_eq!(expiry["last_error"], Value::Null);
    assert_no_poll_is_throttled(&watching).await;
}

#[tokio::test]
async fn events_go_on_while_a_look_up_hangs() {
    let app = App::with(&[("BELLHOOK_SPEC_WAIT_MS", "100")]).await;
    let watching = watch_vault_in(app, &spec::deposit_wasm("shares"), json!({})).await;
    let hold = watching.rpc.hold_entries().await;
    for units in 1..=3 {
        deposit(&watching, units);
        watching.until("/events_queued", units as u64).await;
    }
    assert_eq!(data_of(&watching, "spec_unavailable").await, json!([true, true, true]));

    drop(hold);
    until_named(&watching).await;
}

#[tokio::test]
async fn code_that_does_not_have_its_hash_names_nothing() {
    let wasm = spec::deposit_wasm("shares");
    let watching = watch_vault(&wasm, json!({})).await;
    let forged = LedgerEntryData::ContractCode(ContractCodeEntry {
        code: spec::deposit_wasm("forged").try_into().unwrap(),
        ..Default::default()
    });
    let forged = forged.to_xdr_base64(Limits::none());
    let key = EntryKey::Code(CodeHash::of(&wasm)).to_xdr();
    watching.rpc.chain().add_entry(&json!({ "key": key, "xdr": forged.unwrap() }));
    deposit(&watching, 1);

    assert_eq!(data_of(&watching, "fields").await, json!([null]));
}

#[tokio::test]
async fn archived_code_still_names_events() {
    let wasm = spec::deposit_wasm("shares");
    let watching = watch_vault(&wasm, json!({})).await;
    watching.rpc.chain().set_live_until(&EntryKey::Code(CodeHash::of(&wasm)), 1);
    deposit(&watching, 1);

    assert_eq!(data_of(&watching, "fields").await, json!([{ "shares": "1" }]));
}
