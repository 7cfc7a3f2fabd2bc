//! A healthy subscriber's latency beside thousands of hanging receivers, and beside a burst of
//! scheduled notifications. The server may open only 1,024 files.

use std::future::ready;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bellhook_tests::json;
use bellhook_tests::process::peak_megabytes;
use tokio::time::sleep;

use crate::http::{OK_RESPONSE, answer_requests_on, listen_on, never_respond};
use crate::measure::now;
use crate::publisher::Publisher;
use crate::server::{Server, subscribe_webhook};
use crate::sink::Sink;
use crate::{events, millis, report};

const DESCRIPTOR_LIMIT: u32 = 1_024;
const RECEIVER_COUNT: u32 = 2_000;
const HEALTHY_EVENTS_PER_SECOND: u32 = 50;

const BASELINE_TIME: Duration = Duration::from_secs(5);
/// This covers the first requests, their timeouts after 10 s, and the first retries.
const HANGING_TIME: Duration = Duration::from_secs(20);
/// A neighbour's load lasts at most this long.
const MAX_NOISE_TIME: Duration = Duration::from_secs(60);

pub async fn run() {
    let baseline = Scenario::start().await.healthy_p99(BASELINE_TIME, || false).await;
    let target = millis(baseline * 2 + Duration::from_millis(50));
    let report_beside = |neighbour: &str, measured: String| {
        report(&format!("A healthy subscriber's p99 beside {neighbour}"), measured, &target);
    };
    report_beside("nothing, with `ulimit -n 1024`", millis(baseline));

    let hanging: Vec<_> = hosts().map(|host| listen_on(host, never_respond)).collect();
    report_beside("2,000 hanging receivers of one user", beside_one_user(&hanging).await);
    report_beside("2,000 hanging receivers of 2,000 users", beside_many_users(&hanging).await);
    report_beside("6,000 notifications that hang", beside_hanging_notifications(hanging).await);
    report_beside("100,000 notifications to different URLs", beside_notifications().await);
}

/// Each receiver has a loopback address of its own, so that no two share an origin.
fn hosts() -> impl Iterator<Item = Ipv4Addr> {
    let first = Ipv4Addr::new(127, 0, 1, 0).to_bits();
    (0..RECEIVER_COUNT).map(move |offset| Ipv4Addr::from_bits(first + offset))
}

/// Each receiver gets an event a second.
async fn beside_one_user(urls: &[String]) -> String {
    let scenario = Scenario::start().await;
    let user = scenario.server.api.user("noisy").await;
    for url in urls {
        subscribe_webhook(&user, "noise", url).await;
    }
    let publisher = Publisher::of_events(&user, "noise");
    scenario.measure_beside(publisher.send_at_rate(MAX_NOISE_TIME.as_secs(), 1)).await
}

/// Each receiver gets an event a second.
async fn beside_many_users(urls: &[String]) -> String {
    let scenario = Scenario::start().await;
    let admin = &scenario.server.api;
    for (number, url) in urls.iter().enumerate() {
        let user = admin.user(&format!("noisy-{number}")).await;
        subscribe_webhook(&user, "noise", url).await;
    }
    let user_count = u64::from(RECEIVER_COUNT);
    let publisher = Publisher::with_paths(
        admin,
        move |number| format!("/events?user_id=noisy-{}", number % user_count),
        |number| events::single("noise", number),
    );
    let request_count = user_count * MAX_NOISE_TIME.as_secs();
    scenario.measure_beside(publisher.send_at_high_rate(request_count, RECEIVER_COUNT)).await
}

async fn beside_hanging_notifications(urls: Vec<String>) -> String {
    let scenario = Scenario::start().await;
    scenario.schedule_and_wait_until_due(6_000, urls).await;
    scenario.measure_beside(sleep(MAX_NOISE_TIME)).await
}

/// The measurement lasts only as long as the burst, so that quiet time does not flatter it.
async fn beside_notifications() -> String {
    const COUNT: u64 = 100_000;

    let arrived = Arc::new(AtomicU64::new(0));
    let start_receiver = |host| {
        let arrived = arrived.clone();
        answer_requests_on(host, move |_request| {
            arrived.fetch_add(1, Relaxed);
            ready(OK_RESPONSE)
        })
    };
    let scenario = Scenario::start().await;
    scenario.schedule_and_wait_until_due(COUNT, hosts().map(start_receiver).collect()).await;

    let started = Instant::now();
    let p99 = scenario.healthy_p99(MAX_NOISE_TIME, || arrived.load(Relaxed) >= COUNT).await;
    let seconds = started.elapsed().as_secs();
    format!("{}; {} arrived in {seconds} s", scenario.describe(p99), arrived.load(Relaxed))
}

/// A new server, on which one user has a healthy subscriber.
struct Scenario {
    server: Server,
    healthy_publisher: Publisher,
    healthy_sink: Sink,
}

impl Scenario {
    async fn start() -> Self {
        let server = Server::start_with_descriptor_limit(DESCRIPTOR_LIMIT).await;
        let user = server.api.user("healthy").await;
        let healthy_sink = Sink::start();
        subscribe_webhook(&user, "measured", &healthy_sink.url).await;
        Self { server, healthy_publisher: Publisher::of_events(&user, "measured"), healthy_sink }
    }

    /// Schedules notifications for one moment, each to a path of its own under one of `urls`.
    async fn schedule_and_wait_until_due(&self, count: u64, urls: Vec<String>) {
        /// Notifications are assumed to be created at least this fast.
        const CREATED_PER_SECOND: u64 = 1_250;

        let user = self.server.api.user("noisy").await;
        let due = now() + Duration::from_secs(count / CREATED_PER_SECOND + 1);
        let publisher = Publisher::new(&user, "/api/schedule", move |number| {
            let notification = json!({
                "executeAt": due,
                "notificationType": "webhook",
                "targetRecipient": format!("{}{number}", urls[number as usize % urls.len()]),
                "payload": { "n": number },
            });
            notification.to_string()
        });
        publisher.send_at_full_speed(count).await;
        assert!(now() < due, "the notifications were not all created before they were due");
        sleep(due.since(now())).await;
    }

    async fn measure_beside(&self, noise: impl Future<Output = ()>) -> String {
        tokio::select! {
            p99 = self.healthy_p99(HANGING_TIME, || false) => self.describe(p99),
            () = noise => format!("**not all delivered in {} s**", MAX_NOISE_TIME.as_secs()),
        }
    }

    /// Publishes to the healthy subscriber a second at a time, for `time` or until `is_over`.
    async fn healthy_p99(&self, time: Duration, is_over: impl Fn() -> bool) -> Duration {
        let events_per_round = u64::from(HEALTHY_EVENTS_PER_SECOND);
        let started = Instant::now();
        let mut published = 0;
        while published == 0 || (started.elapsed() < time && !is_over()) {
            self.healthy_publisher.send_at_rate(events_per_round, HEALTHY_EVENTS_PER_SECOND).await;
            published += events_per_round;
        }
        self.healthy_sink.wait_for(published).await;
        self.healthy_sink.latencies.take_percentiles().p99
    }

    fn describe(&self, p99: Duration) -> String {
        format!("{}, in {} MB", millis(p99), peak_megabytes(self.server.process.id()))
    }
}
