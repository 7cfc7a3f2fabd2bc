//! Sources that follow the contracts which a factory announces.

mod crashes;
mod overlap;
mod scale;

use std::ops::Range;

use bellhook_tests::factory::{FACTORY, pairs_rule};
use bellhook_tests::xdr::{XLM, contract};

use crate::prelude::*;

async fn watch_factory(fields: Value) -> Watching {
    Watching::start(merged(json!({ "contract": FACTORY, "children": pairs_rule() }), fields)).await
}

impl Watching {
    /// Waits until the source has caught up, and returns the number of each swap in the log.
    async fn swaps(&self) -> Vec<u64> {
        let events = self.events().await;
        let swaps = events.as_array().unwrap().iter().filter(|e| e["data"]["action"] == "swap");
        swaps.map(|swap| text(&swap["data"]["value"]).parse().unwrap()).collect()
    }

    fn children_path(&self) -> String {
        format!("{}/children", self.path)
    }

    async fn add_children(&self, numbers: Range<u32>) -> Value {
        let contracts: Vec<_> = numbers.map(contract).collect();
        self.app.post(&self.children_path(), json!({ "add": contracts })).await
    }

    /// Closes a ledger in which pair `number` is announced, and then has a swap of that number.
    fn create_pair(&self, number: u32) {
        let mut chain = self.rpc.chain();
        chain.announce_pair(&contract(number));
        chain.swap(&contract(number), number.into());
        chain.close(1);
    }

    fn swap(&self, pair: u32, number: i128) {
        let mut chain = self.rpc.chain();
        chain.swap(&contract(pair), number);
        chain.close(1);
    }
}

#[tokio::test]
async fn a_child_is_followed_from_the_start_of_the_announcing_ledger_in_chain_order() {
    let watching = watch_factory(json!({})).await;
    let pair = contract(1);
    {
        let mut chain = watching.rpc.chain();
        chain.swap(&pair, 0);
        chain.close(1);
        chain.swap(&pair, 1);
        chain.announce_pair(&pair);
        chain.swap(&pair, 2);
        // The announcement also names XLM's contract, which is no child.
        chain.swap(XLM, 100);
        chain.close(1);
        chain.announce_pair(&pair);
        chain.swap(&pair, 3);
        chain.close(1);
    }
    assert_eq!(watching.swaps().await, [1, 2, 3]);

    let events = watching.events().await;
    assert_eq!(each(&events, "entity_id"), json!([pair, FACTORY, pair, FACTORY, pair]));
    let factories = each(&each(&events, "data"), "factory");
    assert_eq!(factories, json!([FACTORY, null, FACTORY, null, FACTORY]));
    let source = watching.source().await;
    assert_eq!(watching.status_at_a_new_ledger().await, "following");
    assert_eq!(source["events_queued"], 5);
    let summary = json!({ "count": 1, "limit": 10_000, "warning": null });
    assert_eq!(source["children"], merged(pairs_rule(), summary));
    let child = json!({ "contract": pair, "origin": "announced", "from_ledger": 102 });
    assert_eq!(watching.app.get(&watching.children_path()).await["children"], json!([child]));
}

#[tokio::test]
async fn a_page_that_ends_before_the_announcement_loses_and_counts_nothing_twice() {
    let watching = watch_factory(json!({})).await;
    watching.create_pair(1);
    watching.events().await;
    {
        let mut chain = watching.rpc.chain();
        chain.max_limit = 2;
        chain.swap(&contract(2), 2);
        (3..=6).for_each(|number| chain.swap(&contract(1), number));
        chain.announce_pair(&contract(2));
        chain.close(1);
    }
    let mut swaps = watching.swaps().await;
    swaps.sort_unstable();
    assert_eq!(swaps, [1, 2, 3, 4, 5, 6]);
    assert_eq!(watching.source().await["event_names_seen"]["SoroswapFactory"], 2);
}

#[tokio::test]
async fn a_list_of_names_hides_neither_an_announcement_nor_a_childs_upgrade() {
    let by_name = json!({ "event": "SoroswapFactory", "path": "data.value.pair" });
    let watching = watch_factory(json!({ "events": ["swap"], "children": by_name })).await;
    watching.rpc.chain().deploy(&contract(1), b"old");
    watching.create_pair(1);
    watching.rpc.chain().upgrade(&contract(1), b"new");
    watching.rpc.chain().close(1);
    let data = each(&watching.events().await, "data");
    assert_eq!(each(&data, "action"), json!(["swap", "executable_update"]));
    assert_eq!(each(&data, "factory"), json!([FACTORY, FACTORY]));
}

#[tokio::test]
async fn a_subscription_can_ask_for_one_factorys_children() {
    let watching = watch_factory(json!({})).await;
    let receiver = Receiver::start().await;
    let filter = json!({ "event_types": ["stellar.*"], "where": { "data.factory": FACTORY } });
    watching.app.webhook(&receiver, filter).await;
    watching.create_pair(1);
    watching.events().await;
    watching.app.until_empty(&["events", "webhook"]).await;
    assert_eq!(receiver.wait_for(1).await[0].body["entity_id"], contract(1));
    assert_eq!(receiver.count(), 1);
}

#[tokio::test]
async fn an_added_child_is_followed_from_then_on_and_a_backfill_finds_its_past() {
    let watching = watch_factory(json!({})).await;
    watching.swap(1, 1);
    watching.events().await;
    let edited = watching.add_children(1..4).await;
    assert_eq!(edited, json!({ "count": 3, "added": 3, "removed": 0 }));
    watching.swap(1, 2);
    assert_eq!(watching.swaps().await, [2]);
    watching.backfill(1, 102).await;
    assert_eq!(watching.swaps().await, [2, 1]);

    let path = watching.children_path();
    let first = watching.app.get(&format!("{path}?limit=2")).await;
    let cursor = text(&first["next_cursor"]);
    let second = watching.app.get(&format!("{path}?limit=2&cursor={cursor}")).await;
    let mut sorted = [1, 2, 3].map(contract);
    sorted.sort();
    assert_eq!(each(&first["children"], "contract"), json!(sorted[..2]));
    let last = json!({ "contract": sorted[2], "origin": "added", "from_ledger": 102 });
    assert_eq!(second, json!({ "children": [last], "next_cursor": null }));

    let edit = json!({ "add": [contract(2)], "remove": [contract(1)] });
    let edited = watching.app.post(&path, edit).await;
    assert_eq!(edited, json!({ "count": 2, "added": 0, "removed": 1 }));
    watching.create_pair(4);
    watching.events().await;
    watching.swap(1, 5);
    watching.swap(2, 6);
    assert_eq!(watching.swaps().await, [2, 1, 4, 6]);
}

/// Pair 1 is announced in ledger 101 and swaps in 101 and 102. The source starts at 103.
async fn watch_after_an_announcement() -> Watching {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    let mut watching = Watching { app, rpc, path: String::new() };
    watching.create_pair(1);
    watching.swap(1, 2);
    let fields = json!({ "contract": FACTORY, "children": pairs_rule() });
    watching.path = add_source(&watching.app, &watching.rpc, fields).await;
    watching
}

#[tokio::test]
async fn a_backfill_that_finds_a_child_reads_on_to_the_present() {
    let watching = watch_after_an_announcement().await;
    watching.swap(1, 3);
    assert!(watching.swaps().await.is_empty());

    let source = watching.backfill(101, 101).await;
    assert_eq!(source["backfill"]["end_ledger"], 103);
    assert_eq!(source["missed_ranges"], json!([]));
    watching.swap(1, 4);
    assert_eq!(watching.swaps().await, [1, 2, 3, 4]);
    assert_eq!(watching.status_at_a_new_ledger().await, "following");
}

#[tokio::test]
async fn a_late_child_is_a_gap_until_its_past_has_been_read() {
    let watching = watch_after_an_announcement().await;
    watching.swap(1, 3);
    watching.events().await;
    // The child can be saved, but its events cannot be queued.
    watching.app.faults.fail("send events", Phase::Before, u32::MAX);
    let backfill = format!("{}/backfill", watching.path);
    watching.app.post(&backfill, json!({ "start_ledger": 101, "end_ledger": 101 })).await;
    let source = watching.until("/children/count", 1).await;
    assert_eq!(watching.status_at_a_new_ledger().await, "catching_up");
    assert_eq!(source["complete_through_ledger"], 100);

    let source = watching.app.delete(&backfill).await;
    assert_eq!(source["status"], "has_gap");
    assert_eq!(source["missed_ranges"][0]["cause"], "child_found_late");
    assert_mentions(&source["status_detail"], "ledgers 101 to 103");

    watching.app.faults.clear();
    watching.backfill(101, 103).await;
    assert_eq!(watching.swaps().await, [1, 2, 3]);
}

#[tokio::test]
async fn a_wrong_path_is_a_gap_that_names_the_right_one() {
    let wrong = json!({ "event": "new_pair", "path": "data.value.pool" });
    let watching = watch_factory(json!({ "children": wrong })).await;
    watching.create_pair(1);
    let source = watching.until("/status", "has_gap").await;
    assert_eq!(source["complete_through_ledger"], 100);
    assert_eq!(source["missed_ranges"][0]["cause"], "child_path");
    assert_mentions(&source["status_detail"], "at data.value.pool, but has one at data.value.pair");
    let notices = "/events?event_type=bellhook.source.gap";
    watching.app.until(notices, "/events/0/data/cause", "child_path").await;
    let page = format!("/dashboard{}", watching.path);
    let html = watching.app.send("GET", &page, "").await.text;
    assert!(html.contains("path of the child") && html.contains("has one at data.value.pair"));

    // A backfill under the same rule fills nothing.
    assert_eq!(watching.backfill(101, 101).await["status"], "has_gap");

    watching.app.patch(&watching.path, json!({ "children": pairs_rule() })).await;
    watching.swap(1, 2);
    watching.until("/read_through_ledger", 102).await;
    watching.backfill(101, 101).await;
    assert_eq!(watching.swaps().await, [1, 2]);
    let source = watching.source().await;
    assert_eq!(watching.status_at_a_new_ledger().await, "following");
    assert_eq!(source["children"]["warning"], Value::Null);
}

#[tokio::test]
async fn a_gap_does_not_vouch_for_the_queued_events_before_it() {
    let wrong = json!({ "event": "new_pair", "path": "data.value.pool" });
    let watching = watch_factory(json!({ "children": wrong })).await;
    watching.app.faults.fail("write log/", Phase::Before, u32::MAX);
    {
        // One page then holds both ledgers.
        let mut chain = watching.rpc.chain();
        chain.swap(FACTORY, 1);
        chain.close(1);
        chain.announce_pair(&contract(1));
        chain.close(1);
    }

    let source = watching.until("/read_through_ledger", 102).await;
    assert_eq!(source["missed_ranges"][0]["from_ledger"], 102);
    assert_eq!(source["complete_through_ledger"], 100);
    watching.app.faults.clear();
    watching.until("/complete_through_ledger", 101).await;
}

#[tokio::test]
async fn filling_the_gap_of_a_child_that_was_added_by_hand_reads_all_of_its_past() {
    let wrong = json!({ "event": "new_pair", "path": "data.value.pool" });
    let watching = watch_factory(json!({ "children": wrong })).await;
    watching.create_pair(1);
    watching.swap(1, 2);
    watching.until("/read_through_ledger", 102).await;
    watching.add_children(1..2).await;
    watching.app.patch(&watching.path, json!({ "children": pairs_rule() })).await;

    // The gap is only the announcing ledger, but the child's events are missing from the next too.
    watching.backfill(101, 101).await;
    assert_eq!(watching.swaps().await, [1, 2]);
    let child = json!({ "contract": contract(1), "origin": "announced", "from_ledger": 101 });
    assert_eq!(watching.app.get(&watching.children_path()).await["children"], json!([child]));
}

#[tokio::test]
async fn deleting_a_factorys_source_during_a_shared_request_stops_no_other_source() {
    let watching = watch_factory(json!({})).await;
    let Watching { app, rpc, .. } = &watching;
    let twin = add_source(app, rpc, json!({ "contract": FACTORY, "children": pairs_rule() })).await;
    rpc.chain().announce_pair(&contract(2));
    watching.create_pair(1);
    watching.events().await;
    app.until(&twin, "/complete_through_ledger", 101).await;

    // The second page is read in the background, and waits for the spec of pair 2.
    let held_look_ups = rpc.hold_entries().await;
    {
        let mut chain = rpc.chain();
        chain.close(15_000);
        chain.swap(&contract(2), 2);
        chain.close(1);
    }
    let has_read_a_page = async || {
        let read_through = watching.source().await["read_through_ledger"].as_u64()?;
        (read_through > 101).then_some(())
    };
    eventually("the first page", has_read_a_page).await;
    app.delete(&twin).await;
    // Once the poller reads a newer source, it knows of the deletion too.
    let newer = add_source(app, rpc, json!({})).await;
    rpc.chain().close(1);
    app.until(&newer, "/read_through_ledger", 15_103).await;

    drop(held_look_ups);
    assert_eq!(watching.swaps().await, [1, 2]);
}

#[tokio::test]
async fn a_wrong_event_name_is_shown_with_the_names_that_came() {
    let wrong = json!({ "event": "newpair", "path": "data.value.pair" });
    let watching = watch_factory(json!({ "children": wrong })).await;
    watching.create_pair(1);
    watching.events().await;
    let source = watching.source().await;
    assert_mentions(&source["children"]["warning"], "children.event may have to be `new_pair`");
    assert_mentions(&source["status_detail"], "has emitted no `newpair`, only new_pair");
    assert_mentions(&source["status_detail"], "then backfill from ledger 101");
}

#[tokio::test]
async fn a_corrected_event_name_leaves_a_gap_until_a_backfill() {
    let wrong = |event: &str| json!({ "children": { "event": event, "path": "data.value.pair" } });
    let watching = watch_factory(wrong("newpair")).await;
    watching.create_pair(1);
    watching.swap(1, 2);
    watching.until("/read_through_ledger", 102).await;
    watching.app.patch(&watching.path, wrong("newpairs")).await;
    assert_eq!(watching.source().await["missed_ranges"], json!([]));

    watching.app.patch(&watching.path, json!({ "children": pairs_rule() })).await;
    watching.swap(1, 3);
    let source = watching.until("/read_through_ledger", 103).await;
    assert_eq!(source["status"], "has_gap");
    assert_eq!(source["complete_through_ledger"], 100);
    assert_eq!(source["missed_ranges"][0]["cause"], "child_event");

    watching.backfill(101, 103).await;
    assert_eq!(watching.swaps().await, [1, 2, 3]);
    assert_eq!(watching.status_at_a_new_ledger().await, "following");
}

#[tokio::test]
async fn a_misspelt_action_is_shown_in_the_status() {
    let watching = watch_factory(json!({ "events": ["swpa"] })).await;
    watching.create_pair(1);
    let source = watching.until("/event_actions_seen/swap", 1).await;
    assert_mentions(&source["status_detail"], "No `swpa` event yet. Did you mean `swap`?");
}

#[tokio::test]
async fn a_factory_that_is_not_deployed_is_shown_until_an_event_comes() {
    let watching = watch_factory(json!({})).await;
    let is_reported = async || text(&watching.source().await["status_detail"]).contains("deployed");
    eventually("the warning", async || is_reported().await.then_some(())).await;
    watching.create_pair(1);
    watching.events().await;
    assert!(!is_reported().await);
}

#[tokio::test]
async fn a_rule_or_child_that_cannot_be_right_is_refused() {
    let watching = Watching::start(json!({ "contract": FACTORY })).await;
    let app = &watching.app;
    let children = watching.children_path();
    let add = async |child: &str| app.send("POST", &children, json!({ "add": [child] })).await;
    add(XLM).await.is_error(409, "first give it `children`");

    for (event, path, words) in [
        ("new_pair", "value.pair", "must begin with `data.`: data.value.pair"),
        ("new_pair", "pair", "as in data.value.pair"),
        ("new_pair", "data.value[0]", "as in data.value.0"),
        ("new_pair", "data.topics.pair", "numbered from 0"),
        ("new_pair", "data.fields.pair", "data.value or data.topics"),
        ("*", "data.value", "one event's name"),
        ("", "data.value", "children.event"),
    ] {
        let change = json!({ "children": { "event": event, "path": path } });
        app.send("PATCH", &watching.path, change).await.is_error(400, words);
    }

    app.patch(&watching.path, json!({ "children": pairs_rule() })).await;
    add(&xdr::account(1)).await.is_error(400, "add.0");
    add(FACTORY).await.is_error(400, "the factory itself");
}

#[tokio::test]
async fn clearing_the_rule_or_deleting_the_source_forgets_the_children() {
    let watching = watch_factory(json!({})).await;
    let id = watching.path.replace("/sources/", "").parse().unwrap();
    let stored = async || watching.app.core.sources.children(id).await.unwrap().len();
    watching.add_children(1..600).await;
    let source = watching.app.patch(&watching.path, json!({ "children": null })).await;
    assert_eq!(source["children"], Value::Null);
    assert_eq!(stored().await, 0);

    watching.app.patch(&watching.path, json!({ "children": pairs_rule() })).await;
    watching.create_pair(1_000);
    watching.events().await;
    watching.swap(1, 1);
    assert_eq!(watching.swaps().await, [1_000]);
    assert_eq!(stored().await, 1);
    watching.app.delete(&watching.path).await;
    assert_eq!(stored().await, 0);
}

#[tokio::test]
async fn children_are_still_followed_after_a_network_reset() {
    let watching = watch_factory(json!({})).await;
    watching.create_pair(1);
    watching.events().await;
    watching.app.clock.advance(5 * SECOND);
    watching.rpc.chain().reset(10);
    watching.until("/network_resets", 1).await;
    watching.swap(1, 2);
    assert_eq!(watching.swaps().await, [1, 2]);
}

#[tokio::test]
async fn only_the_announcing_name_is_checked_against_the_factorys_spec() {
    let watching = Watching::start(json!({ "contract": FACTORY })).await;
    watching.rpc.chain().deploy(FACTORY, &rpc::spec::deposit_wasm("pool"));
    // The misspelling in `events` may be a child's real name.
    let change = |event: &str| {
        let rule = json!({ "event": event, "path": "data.value" });
        json!({ "events": ["depsoit"], "children": rule })
    };
    let refused = watching.app.send("PATCH", &watching.path, change("deposti")).await;
    refused.is_error(400, "children.event: the contract declares no event `deposti`");
    watching.app.patch(&watching.path, change("deposit")).await;
}

#[tokio::test]
#[ignore = "needs STELLAR_CAPTURES; .ci/run sets it"]
async fn the_manuals_rules_find_the_pools_in_real_announcements() {
    let captured = mainnet::capture("../stellar-contracts/factories.events.json");
    for (announcement, event, path, pointer) in [
        (&captured[0], "add_pool", "data.value.0", "/0/data/value/0"),
        (&captured[1], "deploy", "data.value", "/0/data/value"),
    ] {
        let rule = json!({ "event": event, "path": path });
        let fields = json!({ "contract": announcement["contractId"], "children": rule });
        let watching = Watching::start(fields).await;
        watching.rpc.chain().add_raw(announcement.clone());
        watching.rpc.chain().close(1);
        let events = watching.events().await;
        let children = watching.app.get(&watching.children_path()).await;
        assert_eq!(each(&children["children"], "contract"), json!([events.pointer(pointer)]));
    }
}
