//! How the poller reads Stellar RPC: paging, errors, lagging nodes, resets and restarts.
//!
//! A test whose comment names a public bug report reproduces the scenario of that report.

use bellhook_tests::xdr::{self, ScVal, XLM};

use crate::prelude::*;

/// OpenZeppelin/openzeppelin-monitor 241
#[tokio::test]
async fn paging_goes_on_through_empty_pages() {
    let watching = Watching::start(json!({})).await;
    watching.rpc.chain().close(25_000);
    watching.pay(7);
    assert_eq!(watching.values().await, json!(["7"]));
}

/// soma-enyi/Soroban-Pulse 22, and stellar/stellar-rpc 798
#[tokio::test]
async fn a_page_may_end_within_a_ledger_and_an_idle_tip_gives_no_errors() {
    let watching = Watching::start(json!({})).await;
    {
        let mut chain = watching.rpc.chain();
        chain.max_limit = 100;
        for n in 0..250 {
            chain.add(XLM, &xdr::transfer(1, 2), &ScVal::U32(n));
        }
        chain.close(1);
    }
    assert_eq!(watching.values().await, (0..250).collect::<Value>());

    let app = &watching.app;
    let errors_before = watching.rpc.chain().errors;
    let idle_until = app.now() + MINUTE * 10;
    let has_passed = async || (app.now() > idle_until).then_some(());
    app.fast_forward(SECOND * 20, "ten idle minutes", has_passed).await;
    let chain = watching.rpc.chain();
    assert_eq!(chain.errors, errors_before);
    assert_eq!(chain.count("getLatestLedger"), 0);
}

/// stellar/stellar-rpc 260
#[tokio::test]
async fn a_range_that_left_the_history_is_recorded_and_reading_resumes_inside_it() {
    let mut watching = Watching::start(json!({})).await;
    watching.app.stop().await;
    watching.rpc.chain().close(2_000);
    watching.pay(7);
    watching.rpc.chain().oldest = 601;
    watching.rpc.chain().oldest_rises_by = 2;
    watching.app.restart().await;

    let source = watching.until("/events_queued", 1).await;
    watching.rpc.chain().oldest_rises_by = 0;
    assert_eq!(each(&source["missed_ranges"], "from_ledger"), json!([101]));
    let last_missed = source["missed_ranges"][0]["to_ledger"].as_u64().unwrap();
    assert!((600..700).contains(&last_missed), "{source}");
    let notices = "/events?event_type=bellhook.source.gap";
    watching.app.until(notices, "/events/0/data/from_ledger", 101).await;
}

#[tokio::test]
async fn a_cursor_just_before_the_oldest_ledger_has_lost_nothing() {
    let mut watching = Watching::start(json!({})).await;
    watching.app.stop().await;
    watching.pay(7);
    watching.rpc.chain().oldest = 101;
    watching.app.restart().await;
    assert_eq!(watching.values().await, json!(["7"]));
    assert_eq!(watching.source().await["missed_ranges"], json!([]));
}

/// stellar/stellar-rpc 478
#[tokio::test]
async fn a_frozen_tip_is_reported_once_and_clears() {
    let watching = Watching::start(json!({})).await;
    let app = &watching.app;
    // A second request shows that the poller has handled the answer to the first.
    watching.rpc.until_polled(2).await;
    app.clock.advance(SECOND * 121);
    let source = watching.until("/status", "stalled").await;
    assert_eq!(source["last_error"]["kind"], "frozen_tip");
    assert_eq!(app.get("/api/indexing/health").await["status"], "degraded");
    let health = app.send("GET", "/health", "").await;
    assert_eq!(health.status, 503);
    assert_eq!(health.body["services"]["stellarRpc"]["status"], "error");
    assert_eq!(app.get("/admin/failing").await["sources"][0]["contract"], XLM);

    watching.pay(1);
    watching.until("/status", "following").await;
    assert_eq!(app.get("/api/indexing/health").await["status"], "synced");
    app.until_empty(&["events"]).await;
    let notices = app.get("/events?event_type=bellhook.*").await;
    assert_eq!(each(&notices["events"], "event_type"), json!(["bellhook.source.stalled"]));
}

/// stellar/js-stellar-sdk 1323
#[tokio::test]
async fn odd_entries_do_not_spoil_their_page() {
    let watching = Watching::start(json!({})).await;
    {
        let mut chain = watching.rpc.chain();
        let one = xdr::encode(&ScVal::U32(1));
        let named = |name| json!([xdr::encode(&xdr::symbol(name))]);
        chain.add(XLM, &[ScVal::U32(9), xdr::string("late name")], &ScVal::U32(0));
        chain.add(XLM, &[], &ScVal::U32(1));
        chain.add_raw(json!({ "contractId": XLM, "topic": named("future"), "value": "AAAAYw==" }));
        chain.add_raw(json!({ "contractId": XLM, "value": one, "ledgerClosedAt": "yesterday" }));
        chain.add_raw(json!({
            "contractId": XLM,
            "topic": named("transfer"),
            "value": one,
            "inSuccessfulContractCall": false,
        }));
        chain.add_raw(json!({
            "contractId": XLM,
            "topic": named("executable_update"),
            "value": one,
            "type": "system",
        }));
        chain.close(1);
    }
    let has_gap = async || (watching.source().await["status"] == "has_gap").then_some(());
    watching.app.fast_forward(SECOND / 5, "a gap", has_gap).await;
    watching.app.post(&format!("{}/dismiss_gaps", watching.path), "").await;
    let events = watching.events().await;
    assert_eq!(
        each(&events, "event_type"),
        json!([
            "stellar.late name",
            "stellar.unnamed",
            "stellar.future",
            "stellar.executable_update"
        ])
    );
    assert_eq!(events[1]["data"]["topics"], json!([]));
    assert_eq!(events[2]["data"]["undecoded"], json!(["value"]));
    assert_eq!(events[2]["data"]["xdr"]["value"], "AAAAYw==");
    assert_eq!(watching.source().await["events_malformed"], 1);
    let malformed = watching.app.get(&format!("{}/malformed", watching.path)).await;
    assert!(malformed["malformed"][0]["received"].to_string().contains("yesterday"));
}

/// stellar/stellar-rpc 358, and stellar/stellar-docs 2077
#[tokio::test]
async fn a_name_matches_any_number_of_topics_and_conditions_all_hold() {
    let watching = Watching::start(json!({ "events": ["transfer"] })).await;
    let receiver = Receiver::start().await;
    let filter = json!({
        "event_types": ["stellar.transfer"],
        "where": { "data.token.from": xdr::account(1) },
    });
    watching.app.webhook(&receiver, filter).await;
    watching.rpc.emit(XLM, &xdr::transfer(3, 1), xdr::amount(1));
    watching.rpc.emit(XLM, &xdr::transfer(1, 2)[..3], xdr::amount(2));
    watching.pay(3);
    assert_eq!(watching.values().await, json!(["1", "2", "3"]));

    let requests = receiver.wait_for(2).await;
    let mut delivered: Vec<_> =
        requests.iter().map(|request| text(&request.body["data"]["value"])).collect();
    delivered.sort();
    assert_eq!(delivered, ["2", "3"]);
}

/// stellar/stellar-rpc 468, and Soroban-Smart-Block-Explorer/Soroban-Smart-Block 285
#[tokio::test]
async fn errors_are_waited_out_and_lose_nothing() {
    let watching = Watching::start(json!({})).await;
    let timeout = Fault::Error(-32001, "[-32001] request exceeded processing limit threshold");
    watching.rpc.chain().faults.extend([
        timeout,
        timeout,
        timeout,
        Fault::Http(429, &[], "<html>slow down</html>"),
        Fault::Http(503, &[], ""),
        Fault::Error(-32600, "database is locked"),
        Fault::Http(200, &[], "not json"),
    ]);
    watching.pay(7);
    assert_eq!(watching.values().await, json!(["7"]));
    let source = watching.until("/status", "following").await;
    assert_eq!(source["last_error"], Value::Null);
    assert_eq!(source["missed_ranges"], json!([]));
}

#[tokio::test]
async fn an_rpc_that_asks_for_a_wait_gets_it() {
    let watching = Watching::start(json!({})).await;
    let app = &watching.app;
    let earliest_retry = app.now() + SECOND * 30;
    watching.rpc.chain().faults.push_back(Fault::Http(429, &[("retry-after", "30")], ""));
    let source = watching.until("/status", "waiting").await;
    assert_mentions(&source["last_error"]["message"], "429");

    // The clock advances in small steps, so that an early request is seen at an early time.
    let calls = watching.rpc.chain().count("getEvents");
    let pause_ends_by = app.now() + SECOND * 30;
    let retried_at = eventually("the next request", async || {
        if watching.rpc.chain().count("getEvents") > calls {
            return Some(app.now());
        }
        if app.now() < pause_ends_by {
            app.clock.advance(SECOND / 2);
        }
        None
    })
    .await;
    assert!(retried_at >= earliest_retry, "{retried_at} is before {earliest_retry}");
    watching.rpc.chain().close(6);
    watching.until("/status", "following").await;
}

/// Soroban-Smart-Block-Explorer/Soroban-Smart-Block 286
#[tokio::test]
async fn the_cursor_waits_for_the_queue_and_outlives_a_restart() {
    let mut watching = Watching::start(json!({})).await;
    watching.app.faults.fail("send events", Phase::After, u32::MAX);
    watching.pay(0);
    let source = watching.until("/status", "retrying").await;
    assert_eq!(source["complete_through_ledger"], 100);

    watching.app.stop().await;
    for units in 1..=50 {
        watching.pay(units);
    }
    watching.app.restart().await;
    let each_once: Value = (0..=50).map(|units| units.to_string()).collect();
    assert_eq!(watching.values().await, each_once);
}

#[tokio::test]
async fn a_lagging_node_causes_no_rewind_and_no_skip() {
    let watching = Watching::start(json!({})).await;
    watching.app.clock.advance(SECOND * 5);
    watching.rpc.chain().close(1_000);
    watching.pay(1);
    watching.events().await;
    watching.rpc.chain().lag = 1_050;
    watching.pay(2);
    watching.until("/last_error/kind", "lagging_node").await;
    watching.app.clock.advance(HOUR);
    let stalled = watching.until("/status", "stalled").await;
    assert_eq!(stalled["complete_through_ledger"], 1_101);

    watching.rpc.chain().lag = 0;
    assert_eq!(watching.values().await, json!(["1", "2"]));
    let source = watching.source().await;
    assert_eq!(source["network_resets"], 0);
    assert_eq!(source["events_queued"], 2);
}

#[tokio::test]
async fn a_reset_is_followed_and_a_recurring_id_is_a_new_event() {
    for (is_old_version, tip_before) in [(false, 100), (true, 5_000)] {
        let watching = Watching::start(json!({})).await;
        watching.pay(1);
        watching.rpc.chain().is_old_version = is_old_version;
        watching.rpc.chain().close(tip_before);
        watching.events().await;
        watching.app.clock.advance(SECOND * 5);
        watching.rpc.chain().reset(100);
        watching.pay(2);

        let after_reset = async || {
            let source = watching.source().await;
            (source["network_resets"] == 1).then_some(source)
        };
        let source = watching.app.fast_forward(SECOND * 20, "the reset", after_reset).await;
        assert_eq!(source["missed_ranges"][0]["cause"], "network_reset");
        let data = each(&watching.events().await, "data");
        assert_eq!(each(&data, "value"), json!(["1", "2"]));
        assert_eq!(data[0]["id"], data[1]["id"]);
    }
}

#[tokio::test]
async fn sources_at_one_cursor_share_requests_and_a_dead_rpc_holds_up_no_other() {
    let app = App::with(&[("BELLHOOK_POLL_INTERVAL_MS", "60000")]).await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    let dead_rpc = FakeRpc::start().await;
    add_source(&app, &dead_rpc, json!({})).await;
    dead_rpc.chain().is_down = true;

    // Each user's first source starts a ledger back. Once it has caught up, the poller for that
    // user's sources has made its first request, and is idle until the clock advances.
    let add_first_source = async |user: &Api, contract: u32| {
        let fields = json!({ "contract": xdr::contract(contract), "start_ledger": 100 });
        let path = add_source(user, &rpc, fields).await;
        user.until(&path, "/read_through_ledger", 100).await;
        path
    };
    let mut admins_sources = vec![add_first_source(&app, 0).await];
    for number in 1..100 {
        let fields = json!({ "contract": xdr::contract(number) });
        admins_sources.push(add_source(&app, &rpc, fields).await);
    }
    let ann = app.user("ann").await;
    add_first_source(&ann, 99).await;

    let calls_before = rpc.chain().count("getEvents");
    rpc.emit(&xdr::contract(99), &[xdr::symbol("ping")], ScVal::Void);
    app.clock.advance(MINUTE);
    for user in [&*app, &ann] {
        let pings = "/events?event_type=stellar.ping";
        user.until(pings, "/events/0/entity_id", xdr::contract(99)).await;
    }
    for path in &admins_sources {
        app.until(path, "/read_through_ledger", 101).await;
    }
    let calls = rpc.chain().count("getEvents") - calls_before;
    assert_eq!(calls, 4 + 1, "four for the admin's hundred, and one for a key with other rights");
}

/// Returns a stopped instance and its fallback RPC, whose history begins after a payment of 7.
async fn stopped_with_a_payment_that_the_fallback_lacks() -> (Watching, FakeRpc) {
    let mut watching = Watching::start(json!({})).await;
    let short_history = watching.rpc.start_other_node().await;
    watching.app.patch(&watching.path, json!({ "fallback_rpc_urls": [short_history.url] })).await;
    watching.app.stop().await;
    watching.pay(7);
    for rpc in [&watching.rpc, &short_history] {
        rpc.chain().close(500);
    }
    short_history.chain().oldest = 400;
    (watching, short_history)
}

#[tokio::test]
async fn ledgers_are_not_given_up_while_the_rpc_that_holds_them_is_briefly_down() {
    let (mut watching, _fallback) = stopped_with_a_payment_that_the_fallback_lacks().await;
    watching.rpc.chain().faults.extend((0..5).map(|_| Fault::Http(429, &[], "")));
    watching.app.restart().await;
    assert_eq!(watching.values().await, json!(["7"]));
}

#[tokio::test]
async fn a_quiet_sources_cursor_is_kept_without_writing_its_own_row() {
    let mut watching = Watching::start(json!({})).await;
    watching.app.faults.fail("write sources", Phase::Before, u32::MAX);
    watching.rpc.chain().close(50);
    assert_eq!(watching.values().await, json!([]));

    // If the cursor were lost, the source would report ledgers 101 to 139 as missed.
    watching.app.stop().await;
    watching.rpc.chain().oldest = 140;
    watching.app.restart().await;
    watching.pay(7);
    assert_eq!(watching.values().await, json!(["7"]));
    assert_eq!(watching.source().await["missed_ranges"], json!([]));
}

#[tokio::test]
async fn ledgers_are_not_given_up_while_the_rpc_that_holds_them_has_asked_for_a_pause() {
    let (mut watching, _fallback) = stopped_with_a_payment_that_the_fallback_lacks().await;
    watching.rpc.chain().faults.push_back(Fault::Http(429, &[("retry-after", "170")], ""));
    watching.app.restart().await;

    let has_moved = async || (watching.source().await["read_through_ledger"] != 100).then_some(());
    watching.app.fast_forward(SECOND * 2, "the cursor to move", has_moved).await;
    assert_eq!(watching.source().await["missed_ranges"], json!([]));
    assert_eq!(watching.values().await, json!(["7"]));
}

#[tokio::test]
async fn one_meeting_with_a_lagging_node_is_not_shown() {
    let watching = Watching::start(json!({})).await;
    watching.rpc.until_polled(2).await;
    // An error would be written to the source's row, which a quiet source does not write.
    watching.app.faults.fail("write sources", Phase::Before, u32::MAX);
    let lagging = Fault::Error(-32600, "startLedger must be within the ledger range: 1 - 97");
    watching.rpc.chain().faults.extend([lagging; 5]);
    watching.rpc.until_polled(10).await;
    assert_eq!(watching.app.faults.failure_count(), 0);
}

/// The other network's ledgers are below the cursor, around it, or far above it. The node fails to
/// name its network at first.
#[tokio::test]
async fn an_rpc_that_has_moved_to_another_network_moves_no_cursor() {
    for (oldest, latest) in [(2, 50), (2, 100), (5_000, 6_000)] {
        let mut watching = Watching::start(json!({})).await;
        watching.app.stop().await;
        watching.app.clock.advance(SECOND * 5);
        {
            let mut chain = watching.rpc.chain();
            chain.passphrase = xdr::MAINNET.into();
            chain.reset(latest);
            chain.oldest = oldest;
            let passing = [Fault::Http(503, &[], ""), Fault::Error(-32603, "internal error")];
            chain.network_faults.extend(passing.repeat(2));
        }
        watching.app.restart().await;

        let source = watching.until("/last_error/message", "the RPC is no longer on testnet").await;
        assert_eq!(source["read_through_ledger"], 100);
        assert_eq!(source["missed_ranges"], json!([]));
    }
}

/// The other network is as old as the source's, so its close times show no reset.
#[tokio::test]
async fn another_network_that_holds_the_cursor_and_is_far_ahead_moves_no_cursor() {
    let watching = Watching::start(json!({})).await;
    {
        let mut chain = watching.rpc.chain();
        chain.passphrase = xdr::MAINNET.into();
        chain.add(XLM, &xdr::transfer(1, 2), &xdr::amount(7));
        chain.close(5_000);
    }
    let source = watching.until("/last_error/message", "the RPC is no longer on testnet").await;
    assert_eq!(source["read_through_ledger"], 100);
    assert_eq!(source["events_queued"], 0);
}

#[tokio::test]
async fn a_provider_that_no_longer_names_its_network_does_not_stop_a_source() {
    for refusal in [Fault::Error(-32601, "method not found"), Fault::Http(403, &[], "")] {
        let watching = Watching::start(json!({})).await;
        {
            let mut chain = watching.rpc.chain();
            chain.network_faults.extend([refusal; 1_000]);
            chain.close(5_000);
            chain.oldest = 200;
        }
        let source = watching.until("/read_through_ledger", 5_100).await;
        assert_eq!(source["missed_ranges"][0]["from_ledger"], 101);
    }
}

/// The source's own network would have closed as many ledgers meanwhile.
#[tokio::test]
async fn another_network_that_took_the_url_during_downtime_moves_no_cursor() {
    let mut watching = Watching::start(json!({})).await;
    watching.app.stop().await;
    {
        let mut chain = watching.rpc.chain();
        chain.passphrase = xdr::MAINNET.into();
        chain.add(XLM, &xdr::transfer(1, 2), &xdr::amount(7));
        watching.app.clock.advance(HOUR);
        chain.close(720);
    }
    watching.app.restart().await;
    let source = watching.until("/last_error/message", "the RPC is no longer on testnet").await;
    assert_eq!(source["read_through_ledger"], 100);
    assert_eq!(source["events_queued"], 0);
}

#[tokio::test]
async fn a_malformed_entrys_ledger_comes_from_its_id_or_else_from_its_own_field() {
    for fields in [json!({ "txHash": 7, "ledger": 0 }), json!({ "id": "none" })] {
        let watching = Watching::start(json!({})).await;
        {
            let mut chain = watching.rpc.chain();
            chain.close(1);
            let entry = json!({ "contractId": XLM, "value": xdr::encode(&ScVal::Void) });
            chain.add_raw(merged(entry, fields));
            chain.close(2);
        }
        let source = watching.until("/missed_ranges/0/cause", "malformed").await;
        assert_eq!(source["missed_ranges"][0]["from_ledger"], 102);
        assert_eq!(source["missed_ranges"][0]["to_ledger"], 102);
    }
}
