//! Reading from the RPC. The fake shares the machine, and its work is in these figures.

use std::time::Duration;

use bellhook_tests::rpc::FakeRpc;
use bellhook_tests::xdr::{self, XLM};
use bellhook_tests::{json, text};
use tokio::time::sleep;

use crate::load::{Latencies, Sink};
use crate::{Server, millis, report, timed};

pub async fn run() {
    for events in [20_000, 200_000] {
        let (server, rpc) = (Server::start().await, FakeRpc::start().await);
        for n in 0..events {
            rpc.chain().add(XLM, &xdr::transfer(n % 977, n % 499), &xdr::amount(n.into()));
            rpc.chain().close((n % 800 == 799).into());
        }
        let source = text(
            &server.api.post("/sources", json!({ "contract": XLM, "rpc_url": rpc.url })).await["source_id"],
        );
        server.api.post(&format!("/sources/{source}/backfill"), json!({ "start_ledger": 1 })).await;
        let took = timed(server.api.until("/events?limit=1", "/last_sequence", events)).await;
        report(
            &format!("Backfill of {events} events into the log"),
            format_args!("{:.0} events/s", f64::from(events) / took.as_secs_f64()),
            "20,000",
        );
    }

    let (server, rpc, sink, delays) =
        (Server::start().await, FakeRpc::start().await, Sink::start(), Latencies::default());
    server
        .api
        .subscribe(json!({
            "event_types": ["stellar.*"],
            "delivery_method": "webhook",
            "webhook_url": sink.url,
        }))
        .await;
    for number in 0..1_000 {
        server
            .api
            .post("/sources", json!({ "contract": xdr::contract(number), "rpc_url": rpc.url }))
            .await;
    }
    sleep(Duration::from_secs(2)).await;
    let (calls, ledgers) = (rpc.chain().count("getEvents"), 7);
    for ledger in 0..ledgers {
        let next_ledger = sleep(Duration::from_millis(5_143));
        rpc.emit(&xdr::contract(ledger * 100), &xdr::transfer(1, 2), xdr::amount(1));
        let delay = timed(sink.take(1)).await;
        delays.0.lock().push(delay);
        next_ledger.await;
    }
    report(
        "From a ledger's appearing to the webhook, median, with 1,000 contracts",
        millis(delays.take().0),
        "under 1 s",
    );
    report(
        "Requests a ledger for 1,000 contracts",
        (rpc.chain().count("getEvents") - calls) / ledgers as usize,
        "40, or little more",
    );
}
