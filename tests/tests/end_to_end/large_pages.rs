//! A busy contract that is far behind is read in large pages, if its RPC allows them.

use bellhook_tests::xdr::{self, XLM};

use crate::prelude::*;

/// Closes ledgers that hold `count` events. No page of 1,000 ends where a ledger does.
fn add_events(rpc: &FakeRpc, count: i128) {
    let mut chain = rpc.chain();
    for number in 1..=count {
        chain.add(XLM, &xdr::transfer(1, 2), &xdr::amount(number));
        chain.close(u32::from(number % 700 == 0));
    }
    chain.close(200);
}

/// Backfills `count` events, and returns the most that one page held.
async fn backfill(app: &App, rpc: &FakeRpc, count: u32) -> usize {
    add_events(rpc, count.into());
    let path = add_source(app, rpc, json!({})).await;
    app.post(&format!("{path}/backfill"), json!({ "start_ledger": 1 })).await;
    app.until(&path, "/events_queued", count).await;
    app.until("/events?limit=1", "/last_sequence", count).await;
    rpc.chain().largest_page.get()
}

#[tokio::test]
async fn a_backfill_asks_for_a_large_page_after_a_full_one() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    assert_eq!(backfill(&app, &rpc, 6_100).await, 5_000);
}

#[tokio::test]
async fn a_source_that_is_far_behind_asks_for_a_large_page_too() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    let path = add_source(&app, &rpc, json!({})).await;
    add_events(&rpc, 2_500);

    app.until(&path, "/events_queued", 2_500).await;
    assert_eq!(rpc.chain().largest_page.get(), 1_500);
}

#[tokio::test]
async fn a_node_that_states_its_limit_is_asked_for_that_many() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    rpc.chain().max_limit = 1_200;
    assert_eq!(backfill(&app, &rpc, 2_500).await, 1_200);
}

#[tokio::test]
async fn a_proxy_that_refuses_a_large_page_is_not_asked_again() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    rpc.chain().max_limit_of_proxy = 1_000;
    assert_eq!(backfill(&app, &rpc, 4_500).await, 1_000);
    assert_eq!(rpc.chain().pages_refused_by_proxy.get(), 1);
}
