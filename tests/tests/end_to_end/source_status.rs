//! What a source says about itself, in every place where it is shown.

use bellhook_tests::xdr::{self, ScVal, XLM};

use crate::prelude::*;

impl Watching {
    /// Waits for the source to have `status`, checks that every other view agrees, and returns it.
    async fn shows_everywhere(&self, status: &str) -> Value {
        let app = &self.app;
        let source = app.until(&self.path, "/status", status).await;
        let needs_attention = status != "following";

        let expected_health = match status {
            "following" => "ok",
            "stalled" => "error",
            _ => "degraded",
        };
        assert_eq!(app.send("GET", "/health", "").await.body["status"], expected_health);
        let indexing = app.get("/api/indexing/health").await;
        assert_eq!(indexing["status"], if needs_attention { "degraded" } else { "synced" });
        let failing = app.get("/admin/failing").await;
        assert_eq!(failing["sources"][0].is_object(), needs_attention);

        let metrics = app.send("GET", "/metrics", "").await.text;
        assert!(
            metrics.contains(&format!("bellhook_sources{{status=\"{status}\"}} 1")),
            "{metrics}"
        );
        let gauge = format!("bellhook_sources_needing_attention {}", u8::from(needs_attention));
        assert!(metrics.contains(&gauge), "{metrics}");

        let page = app.send("GET", &format!("/dashboard{}", self.path), "").await.text;
        assert!(page.contains(&format!("badge {status}")), "{page}");
        let overview = app.send("GET", "/", "").await.text;
        assert_eq!(overview.contains("Needs attention"), needs_attention);
        source
    }

    /// Makes a source whose ledgers 101 to 199 left the RPC's history while Bellhook was stopped.
    /// Ledger 101 has a payment of 1, and ledger 302 a payment of 2.
    async fn with_a_gap() -> Self {
        let mut watching = Self::start(json!({})).await;
        watching.app.stop().await;
        watching.pay(1);
        watching.rpc.chain().close(200);
        watching.pay(2);
        watching.rpc.chain().oldest = 200;
        watching.app.restart().await;
        watching.until("/read_through_ledger", 302).await;
        watching
    }
}

#[tokio::test]
async fn a_source_is_not_complete_past_a_gap_until_the_gap_is_filled() {
    let watching = Watching::with_a_gap().await;
    let source = watching.shows_everywhere("has_gap").await;
    assert_eq!(source["complete_through_ledger"], 100);
    assert!(text(&source["status_detail"]).contains("ledgers 101 to 199"), "{source}");
    let notices = "/events?event_type=bellhook.source.gap";
    watching.app.until(notices, "/events/0/data/status", "has_gap").await;

    watching.rpc.chain().oldest = 1;
    watching.backfill(101, 150).await;
    let source = watching.until("/complete_through_ledger", 150).await;
    assert_eq!(source["status"], "has_gap");

    watching.backfill(151, 199).await;
    assert_eq!(watching.values().await, json!(["2", "1"]));
    assert_eq!(watching.shows_everywhere("following").await["missed_ranges"], json!([]));
}

#[tokio::test]
async fn a_dismissed_gap_stays_listed_and_does_not_hide_a_later_one() {
    let mut watching = Watching::with_a_gap().await;
    let reader = watching.app.key_with(json!({ "user_id": "global", "scopes": ["read"] })).await;
    let dismiss = format!("{}/dismiss_gaps", watching.path);
    assert_eq!(reader.send("POST", &dismiss, "").await.status, 403);

    watching.app.post(&dismiss, "").await;
    watching.pay(3);
    assert_eq!(watching.values().await, json!(["2", "3"]));
    let source = watching.shows_everywhere("following").await;
    assert_eq!(each(&source["missed_ranges"], "dismissed"), json!([true]));

    watching.app.stop().await;
    watching.rpc.chain().close(100);
    watching.rpc.chain().oldest = 350;
    watching.app.restart().await;
    let source = watching.shows_everywhere("has_gap").await;
    assert_eq!(each(&source["missed_ranges"], "dismissed"), json!([true, false]));
    assert_eq!(source["complete_through_ledger"], 303);
}

#[tokio::test]
async fn an_rpc_that_advances_but_stays_behind_the_network_is_not_following() {
    let mut watching = Watching::start(json!({})).await;
    watching.app.stop().await;
    watching.app.clock.advance(SECOND * 500);
    watching.rpc.chain().delay = SECOND * 500;
    watching.pay(1);
    watching.app.restart().await;

    let source = watching.shows_everywhere("behind_network").await;
    assert!((100..=112).contains(&source["lag_ledgers"].as_u64().unwrap()), "{source}");
    assert!(source["lag_seconds"].as_u64().unwrap() >= 500, "{source}");
    let notices = "/events?event_type=bellhook.source.behind";
    watching.app.until(notices, "/events/0/data/status", "behind_network").await;

    watching.rpc.chain().delay = Duration::ZERO;
    watching.rpc.chain().close(100);
    assert_eq!(watching.shows_everywhere("following").await["lag_ledgers"], 0);
}

#[tokio::test]
async fn a_long_retry_after_is_shown_outlives_a_restart_and_ends_when_the_url_is_saved() {
    let mut watching = Watching::start(json!({})).await;
    watching.rpc.chain().faults.push_back(Fault::Http(429, &[("retry-after", "3600")], ""));
    let source = watching.shows_everywhere("waiting").await;
    assert!(source["waiting_until"].is_string(), "{source}");
    let calls = watching.rpc.chain().count("getEvents");

    watching.pay(1);
    watching.app.restart().await;
    watching.app.clock.advance(MINUTE * 10);
    let source = watching.shows_everywhere("stalled").await;
    assert!(source["lag_ledgers"].as_u64().unwrap() >= 120, "{source}");
    let notices = "/events?event_type=bellhook.source.stalled";
    watching.app.until(notices, "/events/0/data/status", "stalled").await;
    assert_eq!(watching.rpc.chain().count("getEvents"), calls);

    watching.pay(2);
    watching.app.patch(&watching.path, json!({ "rpc_url": watching.rpc.url })).await;
    watching.until("/events_queued", 2).await;
    watching.shows_everywhere("following").await;
}

#[tokio::test]
async fn each_rpcs_retry_after_is_honoured_when_there_is_a_fallback() {
    let mut watching = Watching::start(json!({})).await;
    let fallback = watching.rpc.start_other_node().await;
    watching.app.patch(&watching.path, json!({ "fallback_rpc_urls": [fallback.url] })).await;
    watching.app.stop().await;
    let rpcs = [watching.rpc.clone(), fallback];
    let calls = || rpcs.iter().map(|rpc| rpc.chain().count("getEvents")).sum::<usize>();
    let calls_before = calls();
    for rpc in &rpcs {
        rpc.chain().faults.push_back(Fault::Http(429, &[("retry-after", "100")], ""));
    }
    watching.app.restart().await;

    watching.until("/status", "waiting").await;
    watching.app.clock.advance(SECOND * 30);
    watching.shows_everywhere("waiting").await;
    assert_eq!(calls() - calls_before, 2);
    watching.app.clock.advance(SECOND * 71);
    rpcs.iter().for_each(|rpc| rpc.chain().close(1));
    watching.until("/status", "following").await;
}

#[tokio::test]
async fn a_source_that_no_poller_reads_is_stalled() {
    let watching = Watching::start(json!({})).await;
    watching.pay(1);
    watching.events().await;
    // A poller that can save nothing looks the same from outside as one that is not running.
    watching.app.faults.fail_any_of(&["write sources", "write places"], Phase::Before, u32::MAX);
    watching.app.clock.advance(MINUTE * 4);
    let source = watching.shows_everywhere("stalled").await;
    assert!(text(&source["status_detail"]).contains("no poller"), "{source}");
}

#[tokio::test]
async fn a_failure_of_our_queue_is_not_blamed_on_the_rpc() {
    let watching = Watching::start(json!({})).await;
    watching.app.faults.fail("send events", Phase::Before, u32::MAX);
    watching.pay(1);
    let source = watching.shows_everywhere("retrying").await;
    assert_eq!(source["last_error"]["kind"], "queue_error");
}

#[tokio::test]
async fn a_url_that_cannot_be_decrypted_is_reported_and_can_be_given_again() {
    let watching = Watching::start(json!({})).await;
    let app = &watching.app;
    let id = text(&app.get(&watching.path).await["source_id"]).parse().unwrap();
    let of_another_user = app.core.env.vault().seal(&"ann".parse().unwrap(), &watching.rpc.url);
    let spoil = |source: &mut bellhook_model::source::Source| {
        source.rpcs[0].sealed = of_another_user.clone();
        Ok::<(), bellhook_core::Error>(())
    };
    app.core.sources.edit(&"global".parse().unwrap(), id, spoil).await.unwrap();
    let source = watching.shows_everywhere("retrying").await;
    assert_eq!(source["last_error"]["kind"], "unreadable_url");

    watching.pay(1);
    app.patch(&watching.path, json!({ "rpc_url": watching.rpc.url })).await;
    assert_eq!(watching.values().await, json!(["1"]));
    watching.shows_everywhere("following").await;
}

#[tokio::test]
async fn completeness_moves_on_after_the_last_events_have_expired() {
    let mut watching = Watching::start(json!({})).await;
    // The poller then never learns that the payment has reached the log.
    watching.app.faults.fail("write marker/", Phase::Before, u32::MAX);
    watching.pay(1);
    watching.until("/events_queued", 1).await;
    watching.rpc.chain().is_down = true;
    watching.until("/status", "retrying").await;
    watching.app.faults.clear();
    watching.events().await;

    watching.app.stop().await;
    watching.app.clock.advance(watching.app.core.env.settings().event_retention + DAY);
    watching.rpc.chain().is_down = false;
    watching.rpc.chain().close(50);
    watching.app.restart().await;
    watching.until("/complete_through_ledger", 151).await;
}

#[tokio::test]
async fn a_list_of_names_never_drops_an_upgrade() {
    let watching = Watching::start(json!({ "events": ["swap"] })).await;
    let upgrade = json!({
        "contractId": XLM,
        "type": "system",
        "topic": [xdr::encode(&xdr::symbol("executable_update"))],
        "value": xdr::encode(&ScVal::Void),
    });
    watching.rpc.chain().add_raw(upgrade);
    // A contract can emit the same name itself, and that is no upgrade.
    watching.rpc.emit(XLM, &[xdr::symbol("executable_update")], ScVal::Void);
    let events = watching.events().await;
    assert_eq!(each(&each(&events, "data"), "type"), json!(["system"]));
}

#[tokio::test]
async fn a_backfill_counts_no_event_twice() {
    let watching = Watching::start(json!({ "events": ["transfer"] })).await;
    (1..=3).for_each(|units| watching.pay(units));
    watching.rpc.emit(XLM, &[xdr::symbol("mint")], xdr::amount(4));
    watching.events().await;
    for _ in 0..2 {
        let source = watching.backfill(1, 104).await;
        assert_eq!(source["events_queued"], 3);
        assert_eq!(source["event_names_seen"], json!({ "mint": 1, "transfer": 3 }));
    }

    watching.app.patch(&watching.path, json!({ "events": null })).await;
    let source = watching.backfill(1, 104).await;
    assert_eq!(source["events_queued"], 4);
    assert_eq!(source["event_names_seen"], json!({ "mint": 1, "transfer": 3 }));
}

#[tokio::test]
async fn a_backfill_counts_new_events_while_others_are_on_the_queue() {
    let watching = Watching::start(json!({ "events": ["transfer"] })).await;
    let app = &watching.app;
    app.faults.fail("write log/", Phase::Before, u32::MAX);
    watching.pay(1);
    watching.until("/events_queued", 1).await;
    watching.rpc.emit(XLM, &[xdr::symbol("mint")], xdr::amount(2));
    watching.until("/read_through_ledger", 102).await;

    app.patch(&watching.path, json!({ "events": null })).await;
    // The first backfill finds the mint, and the second finds it on the queue.
    let range = json!({ "start_ledger": 102, "end_ledger": 102 });
    app.post(&format!("{}/backfill", watching.path), range.clone()).await;
    assert_eq!(watching.until("/backfill/done", true).await["events_queued"], 2);
    app.clock.advance(MINUTE);
    app.post(&format!("{}/backfill", watching.path), range).await;
    assert_eq!(watching.until("/backfill/done", true).await["events_queued"], 2);
}

#[tokio::test]
async fn a_backfill_waits_for_the_queued_events_of_its_ledgers_and_counts_the_others() {
    let watching = Watching::start(json!({ "events": ["transfer"] })).await;
    let app = &watching.app;
    app.faults.fail("write log/", Phase::Before, u32::MAX);
    watching.rpc.chain().add(XLM, &[xdr::symbol("mint")], &xdr::amount(2));
    watching.pay(1);
    watching.until("/events_queued", 1).await;

    app.patch(&watching.path, json!({ "events": null })).await;
    app.post(&format!("{}/backfill", watching.path), json!({ "start_ledger": 101 })).await;
    watching.rpc.until_polled(4).await;
    app.faults.clear();
    assert_eq!(watching.until("/backfill/done", true).await["events_queued"], 2);
    assert_eq!(watching.values().await, json!(["1", "2"]));
}

#[tokio::test]
async fn a_backfill_from_before_the_source_began_leaves_no_gap() {
    let watching = Watching::start(json!({})).await;
    watching.rpc.chain().oldest = 60;
    let source = watching.backfill(1, 100).await;
    assert_eq!(source["backfill"]["missed_ledgers"], 59);
    assert_eq!(source["missed_ranges"], json!([]));
    assert_eq!(watching.shows_everywhere("following").await["complete_through_ledger"], 100);
}

#[tokio::test]
async fn only_one_of_several_backfills_starts_and_it_can_be_cancelled() {
    let watching = Watching::start(json!({})).await;
    let app = &watching.app;
    let path = format!("{}/backfill", watching.path);
    app.send("DELETE", &path, "").await.is_error(409, "no running backfill");

    watching.rpc.chain().is_down = true;
    let start = async |_| app.send("POST", &path, json!({ "start_ledger": 11 })).await.status;
    let mut statuses = join_all((0..5).map(start)).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [202, 409, 409, 409, 409]);

    let cancelled = app.delete(&path).await;
    assert_eq!(cancelled["backfill"]["cancelled"], true);
    assert_eq!(cancelled["backfill"]["missed_ledgers"], 90);

    watching.rpc.chain().is_down = false;
    watching.pay(1);
    watching.events().await;
    assert_eq!(app.get(&watching.path).await["backfill"], cancelled["backfill"]);
    assert_eq!(watching.backfill(11, 100).await["backfill"]["missed_ledgers"], 0);
}

/// projectkudu/kudu 1022
#[tokio::test]
async fn an_rpc_urls_password_is_sent_as_basic_authentication_and_never_shown() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    let token = "YW5uOmh1bnRlcjI=";
    rpc.chain().authorization = Some("Basic YW5uOmh1bnRlcjI=");
    let without_password = json!({ "contract": XLM, "rpc_url": rpc.url });
    app.send("POST", "/sources", without_password).await.is_error(422, "HTTP 401");

    let url = rpc.url.replace("://", "://ann:hunter2@");
    let source = app.post("/sources", json!({ "contract": XLM, "rpc_url": url })).await;
    let path = format!("/sources/{}", text(&source["source_id"]));
    rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(1));
    app.until(&path, "/events_queued", 1).await;

    let echo = Fault::Error(-32600, "ann:hunter2 (YW5uOmh1bnRlcjI=) has no credit");
    rpc.chain().faults.extend([echo; 100]);
    let shown = app.until(&path, "/status", "retrying").await.to_string();
    assert!(shown.contains("has no credit"), "{shown}");
    assert!(!shown.contains("hunter2") && !shown.contains(token), "{shown}");
}

#[tokio::test]
async fn a_tip_that_has_not_moved_for_thirty_seconds_is_behind_the_network() {
    let watching = Watching::start(json!({})).await;
    watching.app.clock.advance(SECOND * 45);
    let source = watching.shows_everywhere("behind_network").await;
    assert!(source["lag_ledgers"].as_u64().unwrap() >= 9, "{source}");

    watching.rpc.chain().close(9);
    assert_eq!(watching.shows_everywhere("following").await["lag_ledgers"], 0);
}

#[tokio::test]
async fn events_that_do_not_reach_the_log_stall_the_source_until_they_are_read_again() {
    let watching = Watching::start(json!({})).await;
    let app = &watching.app;
    app.faults.fail("write log/", Phase::Before, u32::MAX);
    watching.pay(1);
    watching.until("/events_queued", 1).await;
    app.until_dead_letter(app).await;
    app.faults.clear();
    app.clock.advance(MINUTE * 2);
    watching.rpc.chain().close(1);
    watching.until("/read_through_ledger", 102).await;
    watching.until("/last_error", Value::Null).await;
    let source = watching.shows_everywhere("stalled").await;
    assert_mentions(&source["status_detail"], "not yet in the log");
    assert_eq!(source["complete_through_ledger"], 100);

    watching.backfill(101, 102).await;
    watching.until("/complete_through_ledger", 102).await;
    assert_eq!(watching.until("/status", "following").await["events_queued"], 1);
}

#[tokio::test]
async fn a_backfill_does_not_wait_behind_an_event_that_version_0_1_queued() {
    use bellhook_model::source::Cursor;

    let watching = Watching::start(json!({})).await;
    let mut source = watching.app.core.sources.all(None).await.unwrap().remove(0);
    let now = watching.app.now();
    let after = Cursor::end_of(100);
    let through = Cursor::end_of(101);
    let receipt = bellhook_model::ids::Token::random();
    source.record_queued(receipt, after, through, 100, now);
    assert!(source.must_wait_for_log(after, through, now));

    let as_stored_by_0_1 =
        json!({ "logged_through": 99, "milestones": [{ "event_id": "lost", "ledger": 100 }] });
    source.in_transit = serde_json::from_value(as_stored_by_0_1).unwrap();
    source.record_queued(receipt, after, through, 99, now);
    assert!(!source.must_wait_for_log(after, through, now));
}

#[tokio::test]
async fn a_backfills_events_that_do_not_reach_the_log_become_a_gap() {
    let watching = Watching::start(json!({ "events": ["transfer"] })).await;
    let app = &watching.app;
    watching.rpc.emit(XLM, &[xdr::symbol("mint")], xdr::amount(1));
    watching.rpc.chain().close(1);
    watching.until("/complete_through_ledger", 102).await;

    app.patch(&watching.path, json!({ "events": null })).await;
    app.faults.fail("write log/", Phase::Before, u32::MAX);
    app.post(&format!("{}/backfill", watching.path), json!({ "start_ledger": 101 })).await;
    watching.until("/backfill/done", true).await;
    app.until_dead_letter(app).await;
    app.faults.clear();
    app.clock.advance(MINUTE * 2);
    watching.rpc.chain().close(1);
    watching.until("/read_through_ledger", 103).await;

    let source = watching.backfill(102, 103).await;
    assert_eq!(each(&source["missed_ranges"], "cause"), json!(["not_logged"]));
    assert_eq!(source["complete_through_ledger"], 100);
    watching.backfill(101, 101).await;
    assert_eq!(watching.values().await, json!(["1"]));
}

#[tokio::test]
async fn a_gap_that_an_old_backfill_recorded_before_the_source_began_is_dismissed() {
    use bellhook_model::source::{Gap, Source};

    let mut watching = Watching::start(json!({})).await;
    watching.pay(1);
    watching.until("/events_queued", 1).await;
    let repo = &watching.app.core.sources;
    let now = watching.app.now();
    let as_stored_by_0_1 = |source: &mut Source| {
        // The running poller would save over this row, but may not once it has a later epoch.
        source.epoch += 1;
        source.tip_seen_at = None;
        source.first_ledger = 61;
        source.gaps.record(Gap::retention(70..=79, now - HOUR));
        source.gaps.record(Gap::retention(1..=59, now));
        Ok::<(), bellhook_core::Error>(())
    };
    let source = repo.all(None).await.unwrap().remove(0);
    repo.edit(&source.user_id, source.id, as_stored_by_0_1).await.unwrap();
    assert_eq!(watching.source().await["complete_through_ledger"], 69);

    // The poller's next save keeps the dismissal, and does not extend it to the real gap.
    watching.app.restart().await;
    watching.pay(2);
    let source = watching.until("/events_queued", 2).await;
    assert_eq!(each(&source["missed_ranges"], "dismissed"), json!([false, true]));
}
