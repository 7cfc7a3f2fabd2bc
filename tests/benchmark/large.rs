//! How the server performs with a million stored events, or a million scheduled notifications.

use std::time::{Duration, Instant};

use bellhook_model::Timestamp;
use bellhook_model::time::DAY;
use bellhook_tests::rpc::FakeRpc;
use bellhook_tests::{Api, Value, json, text};

use crate::measure::{cpu_seconds, now, timed};
use crate::publisher::{Publisher, fill_log};
use crate::server::{Server, subscribe_webhook};
use crate::sink::Sink;
use crate::{commands, dashboard, millis, report, throughput};

const CALLS_PER_PATH: usize = 5;
const UUID_LENGTH: usize = 36;

pub async fn log() {
    const THROUGHPUT_EVENTS: u64 = 100_000;
    const FILL_STEP: u64 = 100_000;

    let when_empty = throughput::measure_new_server(THROUGHPUT_EVENTS, 1).await;

    let mut server = Server::start().await;
    let sink = Sink::start();
    let subscription = subscribe_webhook(&server.api, "stored", &sink.url).await;
    let mut stored_count = 0;
    for size in [100_000, 1_000_000] {
        while stored_count < size {
            fill_log(&server.api, "stored", FILL_STEP).await;
            sink.wait_for(FILL_STEP).await;
            stored_count += FILL_STEP;
        }
        report_reads(&server, &subscription.path, size).await;
    }

    server.process.end("TERM").await;
    let started = Instant::now();
    (server.process, server.api) = server.sandbox.serve().await;
    report("With 1000000 events: start-up", millis(started.elapsed()), "under 200 ms");

    let when_full = throughput::measure_server(&server, THROUGHPUT_EVENTS, 1).await;
    let percent = 100.0 * when_full.deliveries_per_second / when_empty.deliveries_per_second;
    report(
        "With 1000000 events: throughput, to an empty store's",
        format_args!("{percent:.0}%"),
        "80%",
    );

    commands::report_all(&server, &subscription, &sink).await;
    report_dashboard(&server).await;
}

/// Reports how long reads take in a log of `size` events. Look-ups ask for the middle event.
async fn report_reads(server: &Server, subscription_path: &str, size: u64) {
    let middle_page = server.api.get(&format!("/events?limit=1&cursor={}", size / 2)).await;
    let event_id = text(&middle_page["events"][0]["event_id"]);

    let paths = read_paths(subscription_path, &event_id);
    report(
        &format!("With {size} events: the slowest list or look-up"),
        describe_slowest(&server.api, &paths).await,
        "under 50 ms",
    );

    let elapsed = timed(server.sandbox.run(&["explain", &event_id])).await;
    report(&format!("With {size} events: `bellhook explain`"), millis(elapsed), "");
}

fn read_paths(subscription_path: &str, event_id: &str) -> Vec<String> {
    vec![
        "/events".into(),
        "/subscriptions".into(),
        subscription_path.into(),
        "/sources".into(),
        format!("/events/{event_id}"),
        format!("{subscription_path}/deliveries"),
        format!("{subscription_path}/deliveries?outcome=failed"),
        format!("{subscription_path}/deliveries?outcome=skipped"),
        format!("{subscription_path}/deliveries?event_id={event_id}"),
        "/health".into(),
        "/api/events".into(),
        "/events?order=desc&event_type=absent".into(),
        "/events?tx_hash=absent".into(),
    ]
}

/// Reports the slowest of all the dashboard's pages, and of the subscription form's previews.
async fn report_dashboard(server: &Server) {
    let api = &server.api;
    let rpc = FakeRpc::start().await;
    dashboard::add_one_of_each(api, &rpc).await;

    let mut medians = Vec::new();
    for (name, path) in dashboard::find_pages(api).await {
        // The rest of a search takes as long as it needs, and is reported by itself.
        if !name.contains("/more?") {
            medians.push((median_response_time(api, "GET", &path, "").await, name));
        }
    }
    for (path, body) in previews() {
        let median = median_response_time(api, "POST", path, &body.to_string()).await;
        medians.push((median, format!("{path} {body}")));
    }
    medians.sort();
    for (time, name) in &medians {
        eprintln!("{:>9}  {name}", millis(*time));
    }
    let (time, name) = medians.last().unwrap();
    report(
        "With 1000000 events: the slowest dashboard page or preview",
        format_args!("{} (`{name}`), of {}", millis(*time), medians.len()),
        "under 100 ms",
    );

    let source_id = text(&api.get("/sources").await["sources"][0]["source_id"]);
    api.delete(&format!("/sources/{source_id}")).await;
}

fn previews() -> Vec<(&'static str, Value)> {
    let mut previews = vec![("/preview/event_types", json!({}))];
    for types in [["stored"], ["absent"]] {
        previews.push(("/preview/fields", json!({ "event_types": types })));
        previews.push(("/preview/filter", json!({ "event_types": types })));
        let message = json!({ "event_types": types, "delivery_method": "discord" });
        previews.push(("/preview/template", message));
    }
    previews
}

/// Reports whether notifications that are due tomorrow slow down one that is due soon.
pub async fn schedule() {
    /// The scheduler runs twice in this time.
    const DUE_SOON: Duration = Duration::from_secs(20);

    let server = Server::start().await;
    let sink = Sink::start();
    let list_paths = [
        "/api/schedule",
        "/api/schedule/stats",
        "/api/archive",
        "/dashboard/scheduled",
        "/dashboard/search?q=absent",
    ]
    .map(String::from);
    let mut stored_count = 0;
    for size in [10_000, 1_000_000] {
        let added_count = size - stored_count;
        let publisher = notification_publisher(&server.api, &sink, now() + DAY);
        let elapsed = timed(publisher.send_at_full_speed(added_count)).await;
        let per_second = added_count as f64 / elapsed.as_secs_f64();
        stored_count = size;

        let cpu_before = cpu_seconds(server.process.id());
        let due = now() + DUE_SOON;
        notification_publisher(&server.api, &sink, due).send_at_full_speed(1).await;
        sink.wait_for(1).await;
        let lateness = millis(now().since(due));
        let cpu_used = cpu_seconds(server.process.id()) - cpu_before;

        let slowest_list = describe_slowest(&server.api, &list_paths).await;
        let measured = format!(
            "made at {per_second:.0}/s; {cpu_used:.2} CPU s over two timer runs; \
             one due meanwhile {lateness} late; slowest list {slowest_list}"
        );
        report(&format!("{size} notifications due later"), measured, "no more work; within 1 s");
    }
}

/// Returns a publisher of notifications that are due a millisecond apart, from `first_due` on.
fn notification_publisher(api: &Api, sink: &Sink, first_due: Timestamp) -> Publisher {
    let url = sink.url.clone();
    Publisher::new(api, "/api/schedule", move |number| {
        let notification = json!({
            "executeAt": first_due + Duration::from_millis(number),
            "notificationType": "webhook",
            "targetRecipient": url,
            "payload": { "n": number },
        });
        notification.to_string()
    })
}

/// Returns the median response time and the name of the slowest of `paths`.
async fn describe_slowest(api: &Api, paths: &[String]) -> String {
    let mut medians = Vec::new();
    for path in paths {
        medians.push((median_response_time(api, "GET", path, "").await, path));
    }
    let (time, path) = medians.into_iter().max().unwrap();
    // Ids are left out, so that two reports can be compared.
    let segments: Vec<_> = path.split('/').filter(|segment| segment.len() != UUID_LENGTH).collect();
    format!("{} (`{}`)", millis(time), segments.join("/"))
}

async fn median_response_time(api: &Api, method: &str, path: &str, body: &str) -> Duration {
    let mut times = Vec::new();
    for _ in 0..CALLS_PER_PATH {
        let started = Instant::now();
        let response = api.request(method, path).body(body.to_owned()).send().await.unwrap();
        response.error_for_status().unwrap().bytes().await.unwrap();
        times.push(started.elapsed());
    }
    times.sort();
    times[CALLS_PER_PATH / 2]
}
