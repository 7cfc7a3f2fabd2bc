//! How long the commands take against a server whose log has a million events.

use bellhook_tests::Subscribed;

use crate::measure::timed;
use crate::server::Server;
use crate::sink::Sink;
use crate::{events, millis, report};

const REPLAYED_EVENTS: u64 = 100_000;

/// `subscription` has delivered the log's first events to `sink`.
pub async fn report_all(server: &Server, subscription: &Subscribed, sink: &Sink) {
    report_slowest_read(server, &subscription.id).await;
    report_time(server, "`bellhook doctor`", &["doctor"]).await;
    report_time(server, "`bellhook backup`", &["backup", "copy"]).await;
    std::fs::remove_dir_all(server.sandbox.path().join("copy")).unwrap();

    report_time(server, "a whole search for a text that no event holds", &["search", "absent"])
        .await;
    // Every event holds `custom` as part of a word, so none can be passed over unparsed.
    let what = "a whole search for a text that every event nearly matches";
    report_time(server, what, &["search", "custom"]).await;

    report_replay(server, &subscription.id, sink).await;
    for line_count in [10_000, 100_000] {
        report_publish(server, line_count).await;
    }
}

async fn report_time(server: &Server, what: &str, arguments: &[&str]) {
    let elapsed = timed(async { server.sandbox.run(arguments).await.ok() }).await;
    report(&format!("With 1000000 events: {what}"), millis(elapsed), "");
}

async fn report_slowest_read(server: &Server, subscription_id: &str) {
    let commands: [&[&str]; _] = [
        &["subscriptions", "list"],
        &["subscriptions", "show", subscription_id],
        &["deliveries", subscription_id],
        &["deliveries", subscription_id, "--outcome", "failed"],
        &["sources", "list"],
        &["schedule", "list"],
        &["users", "list"],
        &["export"],
    ];
    let mut times = Vec::new();
    for arguments in commands {
        let elapsed = timed(async { server.sandbox.run(arguments).await.ok() }).await;
        times.push((elapsed, arguments[0]));
    }
    let (time, name) = times.into_iter().max().unwrap();
    let measured = format_args!("{} (`bellhook {name}`)", millis(time));
    report("With 1000000 events: the slowest command that lists or shows", measured, "");
}

async fn report_replay(server: &Server, subscription_id: &str, sink: &Sink) {
    let last = REPLAYED_EVENTS.to_string();
    let elapsed = timed(async {
        server.sandbox.run(&["replay", subscription_id, "--from", "1", "--to", &last]).await.ok();
        sink.wait_for(REPLAYED_EVENTS).await;
    })
    .await;
    report(
        &format!("`bellhook replay` of {REPLAYED_EVENTS} events"),
        format_args!("{:.0} deliveries/s", REPLAYED_EVENTS as f64 / elapsed.as_secs_f64()),
        "",
    );
}

async fn report_publish(server: &Server, line_count: u64) {
    let lines: String =
        (0..line_count).map(|number| events::single("filed", number) + "\n").collect();
    std::fs::write(server.sandbox.path().join("events"), lines).unwrap();
    let publish = async { server.sandbox.run(&["publish", "--file", "events"]).await.ok() };
    let elapsed = timed(publish).await;
    report(
        &format!("`bellhook publish` of {line_count} lines"),
        format_args!("{:.0} events/s", line_count as f64 / elapsed.as_secs_f64()),
        "",
    );
}
