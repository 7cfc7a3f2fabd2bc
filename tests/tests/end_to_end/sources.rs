//! Creating, changing, backfilling and deleting sources.

use bellhook_tests::xdr::{self, XLM};

use crate::prelude::*;

#[tokio::test]
async fn a_source_starts_at_the_tip_and_its_events_have_the_documented_shape() {
    let app = App::start().await;
    let rpc = FakeRpc::start().await;
    let receiver = Receiver::start().await;
    rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(1));
    let filter = json!({
        "event_types": ["stellar.transfer"],
        "entity_ids": [format!(" {} ", XLM.to_lowercase())],
    });
    app.webhook(&receiver, filter).await;
    let source = json!({
        "contract": format!(" {}\n", XLM.to_lowercase()),
        "network": "testnet",
        "rpc_url": rpc.url,
    });
    let reply = app.send("POST", "/sources", source).await;
    assert_eq!(reply.status, 201);
    assert_eq!(reply.body["complete_through_ledger"], 101);

    let topics: Vec<_> = xdr::transfer(1, 2).iter().map(xdr::encode).collect();
    let value = xdr::encode(&xdr::with_memo(3_000_000_000, xdr::string("invoice 42")));
    rpc.chain().add_raw(json!({
        "contractId": XLM,
        "topic": topics,
        "value": value,
        "ledgerClosedAt": "2026-07-21T18:01:10Z",
    }));
    rpc.chain().close(1);
    insta::assert_json_snapshot!(receiver.wait_for(1).await[0].body);
}

#[tokio::test]
async fn a_source_that_could_not_work_is_refused() {
    let app = App::start().await;
    let rpc = FakeRpc::start().await;
    let not_an_rpc = Receiver::start().await;
    let cases = [
        (json!({ "contract": "CDLZ" }), 400, "contract: must be a contract address"),
        (json!({ "contract": XLM.replace("YSC", "YSD") }), 400, "checksum"),
        (json!({ "contract": xdr::account(1) }), 400, "account"),
        (json!({ "rpc_url": null }), 400, "give `network`"),
        (json!({ "rpc_url": null, "network": "mainnet" }), 400, "rpc_url: is required"),
        (json!({ "network": "mainnet" }), 400, "is on testnet, not mainnet"),
        (json!({ "rpc_url": "https://192.168.0.1" }), 400, "private"),
        (json!({ "rpc_url": not_an_rpc.url }), 422, "not Stellar RPC's"),
        (json!({ "events": [] }), 400, "events"),
        (json!({ "start_ledger": 102 }), 400, "start_ledger: must be between 1 and 101"),
    ];
    for (fields, status, words) in cases {
        let source = merged(json!({ "contract": XLM, "rpc_url": rpc.url }), fields);
        app.send("POST", "/sources", source).await.is_error(status, words);
    }
    assert_eq!(app.get("/sources").await["sources"], json!([]));
}

#[tokio::test]
async fn an_allow_list_keeps_its_names_and_the_others_are_counted() {
    let watching = Watching::start(json!({ "events": ["mint"] })).await;
    watching.pay(1);
    watching.rpc.emit(XLM, &[xdr::symbol("mint")], xdr::amount(2));
    assert_eq!(watching.values().await, json!(["2"]));
    assert_eq!(watching.source().await["event_names_seen"], json!({ "mint": 1, "transfer": 1 }));

    watching.app.patch(&watching.path, json!({ "events": null })).await;
    // These ledgers are empty. The backfill only shows that the poller has reloaded the source.
    watching.backfill(1, 100).await;
    watching.pay(3);
    assert_eq!(watching.values().await, json!(["2", "3"]));
}

#[tokio::test]
async fn a_fallback_takes_over_and_a_new_rpc_keeps_the_cursor() {
    let mut watching = Watching::start(json!({})).await;
    let app = &watching.app;
    let other = FakeRpc::with_clock(app.clock.clone()).await;
    other.chain().passphrase = xdr::MAINNET.into();
    let refused = app.send("PATCH", &watching.path, json!({ "rpc_url": other.url })).await;
    refused.is_error(400, "is on mainnet, not testnet");

    other.chain().passphrase = xdr::TESTNET.into();
    let fallback_url = format!("{}/v1/secret-key", other.url);
    let shown = app.patch(&watching.path, json!({ "fallback_rpc_urls": [fallback_url] })).await;
    assert_eq!(shown["fallback_rpc_urls"], json!([format!("{}/…", other.url)]));

    watching.rpc.chain().is_down = true;
    other.emit(XLM, &xdr::transfer(1, 2), xdr::amount(1));
    watching.until("/complete_through_ledger", 101).await;
    let checks = app.post(&format!("{}/check", watching.path), "").await;
    assert_eq!(each(&checks["rpcs"], "latest_ledger"), json!([null, 101]));

    other.emit(XLM, &xdr::transfer(1, 2), xdr::amount(2));
    app.patch(&watching.path, json!({ "rpc_url": other.url, "fallback_rpc_urls": [] })).await;
    watching.rpc = other;
    assert_eq!(watching.values().await, json!(["1", "2"]));
}

#[tokio::test]
async fn a_backfill_reads_its_range_and_repeats_nothing() {
    let app = App::start().await;
    let rpc = FakeRpc::start().await;
    for ledger in 101..=106 {
        rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(ledger));
    }
    let path = add_source(&app, &rpc, json!({ "start_ledger": 104 })).await;
    let watching = Watching { app, rpc, path };
    assert_eq!(watching.values().await, json!(["104", "105", "106"]));

    watching.backfill(102, 104).await;
    watching.app.until("/statistics", "/total/duplicates_skipped", 1).await;
    assert_eq!(watching.values().await, json!(["104", "105", "106", "102", "103"]));
}

#[tokio::test]
async fn a_source_is_complete_only_as_far_as_the_log_and_a_deleted_one_is_left_alone() {
    let watching = Watching::start(json!({})).await;
    let app = &watching.app;
    app.faults.fail("write marker/", Phase::Before, u32::MAX);
    watching.pay(1);
    let source = watching.until("/events_queued", 1).await;
    assert_eq!(source["complete_through_ledger"], 100);
    app.faults.clear();
    assert_eq!(watching.values().await, json!(["1"]));

    app.delete(&watching.path).await;
    // The poller cannot read a newer source without having seen the deletion.
    let other_rpc = FakeRpc::with_clock(app.clock.clone()).await;
    add_source(app, &other_rpc, json!({ "contract": xdr::contract(1) })).await;
    other_rpc.until_polled(5).await;
    let calls = watching.rpc.chain().count("getEvents");
    other_rpc.until_polled(10).await;
    assert_eq!(watching.rpc.chain().count("getEvents"), calls);
    app.send("GET", &watching.path, "").await.is_error(404, "source");
}

#[tokio::test]
async fn a_backfill_counts_what_it_missed_and_takes_what_it_read_out_of_the_gaps() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    rpc.chain().oldest = 60;
    let path = add_source(&app, &rpc, json!({ "start_ledger": 10 })).await;
    app.until(&path, "/read_through_ledger", 100).await;
    let watching = Watching { app, rpc, path };

    let missed_and_gaps = async |start_ledger, end_ledger| {
        let source = watching.backfill(start_ledger, end_ledger).await;
        let gaps = source["missed_ranges"].as_array().unwrap().iter();
        let gaps: Value = gaps.map(|gap| json!([gap["from_ledger"], gap["to_ledger"]])).collect();
        json!({ "missed": source["backfill"]["missed_ledgers"], "gaps": gaps })
    };
    assert_eq!(missed_and_gaps(20, 70).await, json!({ "missed": 40, "gaps": [[10, 59]] }));
    watching.rpc.chain().oldest = 1;
    assert_eq!(missed_and_gaps(30, 39).await, json!({ "missed": 0, "gaps": [[10, 29], [40, 59]] }));
    assert_eq!(missed_and_gaps(5, 100).await, json!({ "missed": 0, "gaps": [] }));
    watching.rpc.chain().oldest = 60;
    assert_eq!(missed_and_gaps(2, 70).await, json!({ "missed": 58, "gaps": [] }));
}

#[tokio::test]
async fn progress_made_at_the_old_rpc_is_not_saved_over_the_new_ones() {
    let watching = Watching::start(json!({})).await;
    let new_rpc = FakeRpc::start().await;
    let app = &watching.app;
    let repo = &app.core.sources;
    let id = text(&watching.source().await["source_id"]).parse().unwrap();
    let stale = repo.get(&"global".parse().unwrap(), id).await.unwrap().unwrap();

    new_rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(1));
    app.patch(&watching.path, json!({ "rpc_url": new_rpc.url })).await;
    watching.until("/events_queued", 1).await;
    let epoch = repo.lease().await.unwrap().epoch;
    let was_saved = repo.save_progress(&stale, epoch).await.unwrap();
    assert!(!was_saved);

    app.patch(&watching.path, json!({ "rpc_url": new_rpc.url })).await;
    new_rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(2));
    watching.until("/events_queued", 2).await;
}

#[tokio::test]
async fn a_gap_found_at_the_old_rpc_skips_nothing_at_the_new_one() {
    let mut watching = Watching::start(json!({})).await;
    let new_rpc = watching.rpc.start_other_node().await;
    new_rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(7));
    new_rpc.chain().close(199);
    new_rpc.chain().faults.push_back(Fault::Http(429, &[("retry-after", "3600")], ""));

    // The poller finds a gap and reads on past it, but cannot save the gap before the RPC changes.
    watching.app.faults.fail("send events", Phase::Before, u32::MAX);
    {
        let mut chain = watching.rpc.chain();
        chain.close(200);
        chain.oldest = 200;
    }
    watching.rpc.until_polled(25).await;
    watching.app.patch(&watching.path, json!({ "rpc_url": new_rpc.url })).await;
    watching.until("/status", "waiting").await;

    watching.app.restart().await;
    watching.app.patch(&watching.path, json!({ "rpc_url": new_rpc.url })).await;
    watching.rpc = new_rpc;
    assert_eq!(watching.values().await, json!(["7"]));
    assert_eq!(watching.source().await["missed_ranges"], json!([]));
    let notices = watching.app.get("/events?event_type=bellhook.source.gap").await;
    assert_eq!(notices["events"], json!([]));
}

#[tokio::test]
async fn a_shared_cursor_from_the_old_rpc_is_ignored() {
    let watching = Watching::start(json!({})).await;
    let repo = &watching.app.core.sources;
    let mut stale = repo.all(None).await.unwrap().remove(0);
    watching.app.patch(&watching.path, json!({ "rpc_url": watching.rpc.url })).await;

    stale.cursor = bellhook_model::source::Cursor::end_of(500);
    let epoch = repo.lease().await.unwrap().epoch;
    repo.save_cursors(&stale.user_id, stale.id, &[&stale], epoch).await.unwrap();
    assert_eq!(watching.source().await["read_through_ledger"], 100);
}
