//! The commands that bring events in and follow them: `sources`, `tail` and `listen`.

use crate::prelude::*;

#[tokio::test]
async fn sources_are_added_and_backfilled_while_tail_follows() {
    let here = sandbox();
    let rpc = FakeRpc::start().await;
    rpc.emit(XLM, &xdr::transfer(1, 2), xdr::amount(5));
    let _serving = here.serve().await;
    let tail = here.spawn(&["tail", "--json"]);

    let names = "transfers,transfer";
    let add = ["sources", "add", XLM, "--rpc-url", &rpc.url, "--event", names, "--json"];
    let id = text(&here.run(&add).await.json()["source_id"]);
    let backfill = here.run(&["sources", "backfill", &id, "--from", "50"]).await;
    assert_eq!(backfill.ok(), "Read ledgers 50 to 101.\n");
    tail.wait_for(r#""amount":"5""#).await;
    let lower_case = XLM.to_lowercase();
    let of_contract = here.run(&["tail", "--no-follow", "--contract", &lower_case]).await;
    assert_contains(&of_contract.ok(), "transfer");

    rpc.chain().oldest = 40;
    here.run(&["sources", "backfill", &id, "--from", "30"]).await.fails(1, "does not have 10 of");
    let findings = here.run(&["doctor"]).await.out;
    assert_contains(&findings, "No `transfers` event yet. Did you mean `transfer`?");
    assert_contains(&findings, "is at ledger 101");

    here.run(&["sources", "edit", &id, "--name", "Lumens"]).await.ok();
    assert_contains(&here.run(&["sources", "list"]).await.ok(), "Lumens");
    let without_id = here.run(&["sources", "show", ""]).await;
    assert_contains(&without_id.err, "a value is required for '<ID>'");
}

#[tokio::test]
async fn a_backfill_that_skips_an_unreadable_entry_fails() {
    let here = sandbox();
    let rpc = FakeRpc::start().await;
    rpc.emit(XLM, &xdr::transfer(2, 1), xdr::symbol("not_an_amount"));
    rpc.emit(XLM, &xdr::transfer(3, 4), xdr::amount(5));
    let (_server, api) = here.serve().await;
    let source = json!({ "account": xdr::account(1), "rpc_url": rpc.url });
    let id = text(&api.post("/sources", source).await["source_id"]);

    let backfill = here.run(&["sources", "backfill", &id, "--from", "50"]).await;
    backfill.fails(1, "hold entries that could not be read");
}

#[tokio::test]
async fn tail_looks_as_far_back_as_it_has_to() {
    let here = sandbox();
    let (_server, api) = here.serve().await;
    api.publish(json!({ "event_type": "rare" })).await;
    api.publish_numbers(0..6_000).await;
    assert_eq!(here.run(&["tail", "--no-follow", "--type", "rare"]).await.ok().lines().count(), 1);
}

#[tokio::test]
async fn listen_keeps_the_body_format_of_a_batched_subscription() {
    let here = sandbox();
    let deployed = Receiver::start().await;
    let local = Receiver::start().await;
    let (_server, api) = here.serve().await;
    let hook = api.webhook(&deployed, json!({ "batch_size": 10 })).await;
    let listening = here.spawn(&["listen", "--subscription", &hook.id, "--forward", &local.url]);
    listening.wait_for("Forwarding").await;

    api.publish_numbers(0..1).await;
    assert_eq!(local.wait_for(1).await[0].text, deployed.wait_for(1).await[0].text);
}

#[tokio::test]
async fn listen_relays_a_subscriptions_events_signed_and_cleans_up() {
    let here = sandbox();
    let deployed = Receiver::start().await;
    let local = Receiver::start().await;
    let (_server, api) = here.serve().await;
    let fields = json!({ "where": { "data.n": { "gte": 1 } }, "payload_format": "envelope" });
    let hook = api.webhook(&deployed, fields).await;
    let listen =
        ["listen", "--subscription", &hook.id, "--forward", &local.url, "--secret", &hook.secret];
    let mut listening = here.spawn(&listen);
    listening.wait_for("Forwarding").await;

    api.publish_numbers(0..2).await;
    listening.wait_for("200  order.paid").await;
    let relayed = &local.all()[0];
    let original = &deployed.wait_for(1).await[0];
    assert!(relayed.is_signed_with(&hook.secret));
    assert_eq!(relayed.text, original.text);
    assert_eq!(local.count(), 1);

    assert!(listening.end("INT").await.success());
    let remaining = api.post("/list_subscriptions", "").await;
    assert_eq!(each(&remaining["subscriptions"], "subscription_id"), json!([hook.id]));
}

#[tokio::test]
async fn a_backfill_with_a_bad_range_names_the_option() {
    let here = sandbox();
    let rpc = FakeRpc::start().await;
    let _serving = here.serve().await;
    let add = ["sources", "add", XLM, "--rpc-url", &rpc.url, "--json"];
    let id = text(&here.run(&add).await.json()["source_id"]);

    let too_late = here.run(&["sources", "backfill", &id, "--from", "9999"]).await;
    too_late.fails(2, "error: --from: must be between 1 and");
    let reversed = here.run(&["sources", "backfill", &id, "--from", "50", "--to", "40"]).await;
    reversed.fails(2, "error: --to: must be between 50 and");
}
