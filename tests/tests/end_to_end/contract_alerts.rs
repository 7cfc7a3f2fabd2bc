//! The notices that no event gives: a contract about to expire, and a source that has gone silent.

use bellhook_stellar::EntryKey;
use bellhook_tests::factory::{FACTORY, pairs_rule};
use bellhook_tests::xdr::{XLM, contract};

use crate::prelude::*;

const LEDGERS_PER_HOUR: u32 = 720;
const LEDGERS_PER_DAY: u32 = 24 * LEDGERS_PER_HOUR;

const EXPIRING: &str = "bellhook.contract.expiring";
const SILENT: &str = "bellhook.source.silent";

/// Returns the `data` of each notice of this type, once all that were queued are in the log.
async fn notices(watching: &Watching, event_type: &str) -> Value {
    watching.app.until_empty(&["events"]).await;
    each(&watching.app.get(&format!("/events?event_type={event_type}")).await["events"], "data")
}

/// Returns the kinds of item that need attention.
async fn attention_kinds(watching: &Watching) -> Vec<Value> {
    let kinds = each(&watching.app.get("/attention").await["items"], "kind");
    kinds.as_array().unwrap().clone()
}

/// A watched contract whose instance and code a test can extend.
struct Rented {
    watching: Watching,
    instance: EntryKey,
    code: EntryKey,
}

impl Rented {
    async fn start() -> Self {
        let app = App::start().await;
        let rpc = FakeRpc::with_clock(app.clock.clone()).await;
        let code = EntryKey::Code(rpc.chain().deploy(&contract(1), b"code"));
        let path =
            add_source(&app, &rpc, json!({ "contract": contract(1), "name": "Vault" })).await;
        let watching = Watching { app, rpc, path };
        let rented = Self { watching, instance: EntryKey::instance(&contract(1)).unwrap(), code };
        rented.until_checked_since(rented.watching.app.now() - HOUR).await;
        rented
    }

    fn leave_days(&self, entry: &EntryKey, days: u32) -> u32 {
        let mut chain = self.watching.rpc.chain();
        let live_until = chain.latest + days * LEDGERS_PER_DAY;
        chain.set_live_until(entry, live_until);
        live_until
    }

    /// Closes ledgers, waits for the look-up that follows, and returns every notice's threshold.
    async fn thresholds_after(&self, ledgers: u32) -> Value {
        self.watching.app.clock.advance(SECOND);
        let before = self.watching.app.now();
        self.watching.rpc.chain().close(ledgers);
        self.until_checked_since(before - SECOND / 2).await;
        each(&notices(&self.watching, EXPIRING).await, "threshold")
    }

    async fn until_checked_since(&self, since: bellhook_model::Timestamp) {
        eventually("a look-up", async || {
            let checked_at = self.watching.source().await["expiry"]["checked_at"].take();
            (checked_at.is_string() && time(&checked_at) >= since).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn each_threshold_is_reported_once_and_again_after_an_extension() {
    let mut rented = Rented::start().await;
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!([]));

    assert!(!attention_kinds(&rented.watching).await.contains(&json!("contract_expiring")));

    let live_until = rented.leave_days(&rented.instance, 14);
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!(["14_days"]));
    let notice = notices(&rented.watching, EXPIRING).await[0].take();
    assert_eq!(notice["contract"], contract(1));
    assert_eq!(notice["name"], "Vault");
    assert_eq!(notice["entry"], "instance");
    assert_eq!(notice["live_until_ledger"], live_until);
    assert_eq!(notice["ledgers_left"], 14 * LEDGERS_PER_DAY - LEDGERS_PER_HOUR);
    let source = rented.watching.source().await;
    assert_eq!(source["expiry"]["instance_live_until_ledger"], live_until);
    assert_mentions(&source["status_detail"], "instance will be archived in under 14 days");
    assert!(attention_kinds(&rented.watching).await.contains(&json!("contract_expiring")));

    rented.watching.app.restart().await;
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!(["14_days"]));

    // Only the nearest threshold is reported when two are passed at once.
    let mut wanted = vec!["14_days", "1_day"];
    assert_eq!(rented.thresholds_after(13 * LEDGERS_PER_DAY).await, json!(wanted));
    wanted.push("archived");
    assert_eq!(rented.thresholds_after(LEDGERS_PER_DAY).await, json!(wanted));
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!(wanted));

    // This extension clears three thresholds, and stays within the one of 14 days.
    rented.leave_days(&rented.instance, 5);
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!(wanted));
    wanted.push("3_days");
    assert_eq!(rented.thresholds_after(2 * LEDGERS_PER_DAY).await, json!(wanted));
}

#[tokio::test]
async fn code_that_was_forgotten_when_the_instance_was_extended_is_reported() {
    let rented = Rented::start().await;
    rented.leave_days(&rented.instance, 2);
    rented.leave_days(&rented.code, 2);
    rented.thresholds_after(LEDGERS_PER_HOUR).await;
    rented.leave_days(&rented.instance, 100);
    rented.leave_days(&rented.code, 3);
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!(["3_days", "3_days"]));
    let entries = each(&notices(&rented.watching, EXPIRING).await, "entry");
    assert_eq!(entries, json!(["instance", "code"]));
}

#[tokio::test]
async fn parts_that_take_turns_at_expiring_first_are_each_reported_once() {
    let rented = Rented::start().await;
    rented.leave_days(&rented.instance, 7);
    for _ in 0..3 {
        for extended in [&rented.code, &rented.instance] {
            rented.thresholds_after(LEDGERS_PER_HOUR).await;
            rented.leave_days(extended, 7);
        }
    }
    let entries = each(&notices(&rented.watching, EXPIRING).await, "entry");
    assert_eq!(entries, json!(["instance", "code"]));
}

#[tokio::test]
async fn the_code_behind_another_contracts_tag_is_checked() {
    let rented = Rented::start().await;
    let hash = rented.watching.rpc.chain().point_tag(&contract(2), "pool", b"tagged");
    rented.watching.rpc.chain().deploy_external(&contract(1), &contract(2), "pool");
    rented.leave_days(&EntryKey::Code(hash), 1);
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!(["1_day"]));
}

#[tokio::test]
async fn a_crash_between_the_notice_and_its_save_does_not_repeat_it() {
    let mut rented = Rented::start().await;
    rented.leave_days(&rented.code, 2);
    rented.watching.app.faults.fail("write sources", Phase::Before, u32::MAX);
    rented.watching.rpc.chain().close(LEDGERS_PER_HOUR);
    let path = format!("/events?event_type={EXPIRING}");
    rented.watching.app.until(&path, "/events/0/data/entry", "code").await;
    rented.watching.app.restart().await;
    assert_eq!(rented.thresholds_after(LEDGERS_PER_HOUR).await, json!(["3_days"]));
}

#[tokio::test]
async fn a_failed_look_up_is_shown_and_holds_no_cursor() {
    let rented = Rented::start().await;
    let watching = &rented.watching;
    rented.leave_days(&rented.instance, 2);
    watching.rpc.chain().entry_faults.extend([Fault::Http(500, &[], ""); 100]);
    watching.rpc.chain().close(LEDGERS_PER_HOUR);
    watching.until("/expiry/last_error", "the RPC answered HTTP 500 Internal Server Error").await;
    watching.rpc.emit(&contract(1), &[xdr::symbol("deposit")], xdr::amount(1));
    assert_eq!(watching.values().await, json!(["1"]));
    assert_eq!(watching.status_at_a_new_ledger().await, "following");

    watching.rpc.chain().entry_faults.clear();
    watching.app.clock.advance(5 * MINUTE);
    watching.rpc.chain().close(1);
    watching.until("/expiry/last_error", Value::Null).await;
    assert_eq!(each(&notices(watching, EXPIRING).await, "threshold"), json!(["3_days"]));
}

#[tokio::test]
async fn an_answer_from_the_network_before_a_reset_does_not_end_the_look_ups() {
    const OLD_NETWORK: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"latestLedger":9000000}}"#;
    let rented = Rented::start().await;
    let watching = &rented.watching;
    rented.leave_days(&rented.instance, 2);
    watching.rpc.chain().entry_faults.push_back(Fault::Http(200, &[], OLD_NETWORK));
    watching.rpc.chain().close(LEDGERS_PER_HOUR);

    let path = format!("/events?event_type={EXPIRING}");
    watching.app.until(&path, "/events/0/data/threshold", "3_days").await;
    assert_eq!(watching.source().await["expiry"]["last_error"], Value::Null);
}

/// Closes a ledger after `wait`, and waits until the source has read it.
async fn close_after(watching: &Watching, wait: Duration) {
    watching.app.clock.advance(wait);
    watching.status_at_a_new_ledger().await;
    // The notices of the round that read the ledger are published before the next round.
    watching.rpc.until_polled(2).await;
}

#[tokio::test]
async fn each_silence_is_reported_once() {
    let fields = json!({ "silent_after_seconds": 3_600, "events": ["transfer"] });
    let mut watching = Watching::start(fields).await;
    close_after(&watching, 30 * MINUTE).await;
    watching.pay(1);
    close_after(&watching, 45 * MINUTE).await;
    assert_eq!(notices(&watching, SILENT).await, json!([]));

    // An event that the source does not keep breaks no silence.
    watching.rpc.emit(XLM, &[xdr::symbol("mint")], xdr::amount(1));
    close_after(&watching, 20 * MINUTE).await;
    let paid_at = watching.events().await[0]["timestamp"].take();
    let notice = notices(&watching, SILENT).await[0].take();
    assert_eq!(notice["since"], paid_at);
    assert_eq!(notice["silent_after_seconds"], 3_600);
    let source = watching.source().await;
    assert_eq!(source["silent_since"], paid_at);
    assert_mentions(&source["status_detail"], "no event since");
    assert!(attention_kinds(&watching).await.contains(&json!("contract_silent")));

    watching.app.restart().await;
    close_after(&watching, 2 * HOUR).await;
    assert_eq!(each(&notices(&watching, SILENT).await, "since"), json!([paid_at]));

    watching.pay(2);
    watching.events().await;
    assert_eq!(watching.source().await["silent_since"], Value::Null);
    assert!(!attention_kinds(&watching).await.contains(&json!("contract_silent")));
    close_after(&watching, 2 * HOUR).await;
    assert_eq!(notices(&watching, SILENT).await.as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn filling_a_gap_does_not_repeat_a_silence() {
    let wrong = json!({ "event": "new_pair", "path": "data.value.pool" });
    let fields = json!({
        "contract": FACTORY,
        "children": wrong,
        "events": ["swap"],
        "silent_after_seconds": 3_600,
    });
    let watching = Watching::start(fields).await;
    watching.app.clock.advance(MINUTE);
    watching.rpc.chain().announce_pair(&contract(1));
    close_after(&watching, SECOND).await;
    close_after(&watching, 2 * HOUR).await;
    let reported = notices(&watching, SILENT).await;
    assert_eq!(reported.as_array().unwrap().len(), 1);

    watching.app.patch(&watching.path, json!({ "children": pairs_rule() })).await;
    assert_eq!(watching.backfill(101, 101).await["missed_ranges"], json!([]));
    close_after(&watching, SECOND).await;
    assert_eq!(notices(&watching, SILENT).await, reported);
    assert!(watching.source().await["silent_since"].is_string());
}

#[tokio::test]
async fn a_source_that_cannot_read_or_is_catching_up_is_not_called_silent() {
    let watching = Watching::start(json!({ "silent_after_seconds": 3_600 })).await;
    watching.rpc.chain().is_down = true;
    watching.until("/status", "retrying").await;
    watching.app.clock.advance(2 * HOUR);
    watching.until("/last_error/stalled", true).await;

    // The event lies behind several pages of empty ledgers.
    watching.rpc.chain().close(30_000);
    watching.pay(1);
    watching.rpc.chain().is_down = false;
    watching.events().await;
    close_after(&watching, SECOND).await;
    assert_eq!(notices(&watching, SILENT).await, json!([]));

    // A node that answers, but gets no new ledgers, says nothing about the contract either.
    watching.app.clock.advance(2 * HOUR);
    watching.until("/last_error/kind", "frozen_tip").await;
    assert_eq!(notices(&watching, SILENT).await, json!([]));
}

#[tokio::test]
async fn the_limit_on_silence_counts_from_when_it_is_set_and_can_be_cleared() {
    let watching = Watching::start(json!({})).await;
    let set = async |seconds: Value| {
        watching.app.send("PATCH", &watching.path, json!({ "silent_after_seconds": seconds })).await
    };
    set(json!(0)).await.is_error(400, "must be between 10 and");
    close_after(&watching, 2 * HOUR).await;
    assert_eq!(set(json!(3_600)).await.ok()["silent_after_seconds"], 3_600);
    close_after(&watching, 30 * MINUTE).await;
    assert_eq!(notices(&watching, SILENT).await, json!([]));

    watching.app.clock.advance(HOUR);
    watching.rpc.chain().close(1);
    let path = format!("/events?event_type={SILENT}");
    watching.app.until(&path, "/events/0/data/last_event_at", Value::Null).await;
    let source = set(Value::Null).await.ok();
    assert_eq!(source["silent_after_seconds"], Value::Null);
    assert_eq!(source["silent_since"], Value::Null);
}
