//! With a great deal stored.

use std::time::{Duration, SystemTime};

use bellhook_model::Timestamp;
use bellhook_model::time::DAY;
use bellhook_tests::{Api, json, text};

use crate::load::{self, Publisher, Sink, cpu_seconds};
use crate::{Server, millis, report, throughput, timed};

/// The slowest of the paths, each by the median of five calls.
async fn slowest(api: &Api, paths: &[String]) -> String {
    let mut medians = Vec::new();
    for path in paths {
        let mut times = Vec::new();
        for _ in 0..5 {
            times.push(
                timed(async {
                    assert!(
                        api.request("GET", path)
                            .send()
                            .await
                            .unwrap()
                            .error_for_status()
                            .unwrap()
                            .bytes()
                            .await
                            .is_ok()
                    )
                })
                .await,
            );
        }
        times.sort();
        medians.push((times[2], path));
    }
    medians
        .into_iter()
        .max()
        .map(|(time, path)| {
            format!(
                "{} (`{}`)",
                millis(time),
                path.split('/').filter(|part| part.len() != 36).collect::<Vec<_>>().join("/")
            )
        })
        .unwrap()
}

pub async fn log() {
    let empty = throughput::bellhook(&Server::start().await, 100_000, 1).await.per_second;
    let (mut server, sink, mut stored) = (Server::start().await, Sink::start(), 0);
    let hook = server
        .api
        .subscribe(json!({
            "event_types": ["stored"],
            "delivery_method": "webhook",
            "webhook_url": sink.url,
        }))
        .await
        .path;
    for size in [100_000, 1_000_000] {
        while stored < size {
            load::fill(&server.api, "stored", 100_000).await;
            sink.take(100_000).await;
            stored += 100_000;
        }
        let id = text(
            &server.api.get(&format!("/events?limit=1&cursor={}", size / 2)).await["events"][0]["event_id"],
        );
        let pages = ["/events".into(), "/subscriptions".into(), hook.clone(), "/sources".into()];
        let mut paths: Vec<_> =
            pages.iter().flat_map(|path| [path.clone(), format!("/dashboard{path}")]).collect();
        paths.extend([format!("/events/{id}"), format!("/dashboard/events?event_id={id}")]);
        paths.extend(
            ["", "?outcome=failed", "?outcome=skipped", &format!("?event_id={id}")]
                .map(|query| format!("{hook}/deliveries{query}")),
        );
        paths.extend(
            [
                "/",
                "/health",
                "/api/events",
                "/events?order=desc&event_type=absent",
                "/events?tx_hash=absent",
                "/dashboard/events?search=absent",
            ]
            .map(String::from),
        );
        report(
            &format!("With {size} events: the slowest list, look-up or page"),
            slowest(&server.api, &paths).await,
            "under 50 ms",
        );
        report(
            &format!("With {size} events: `bellhook explain`"),
            millis(timed(server.here.run(&["explain", &id])).await),
            "",
        );
    }
    server.process.end("TERM").await;
    let started = std::time::Instant::now();
    (server.process, server.api) = server.here.serve().await;
    report("With 1000000 events: start-up", millis(started.elapsed()), "under 200 ms");
    let full = throughput::bellhook(&server, 100_000, 1).await.per_second;
    report(
        "With 1000000 events: throughput, to an empty store's",
        format_args!("{:.0}%", 100.0 * full / empty),
        "80%",
    );

    for lines in [10_000, 100_000] {
        std::fs::write(
            server.here.path().join("events"),
            (0..lines).map(|n| load::event("filed", n) + "\n").collect::<String>(),
        )
        .unwrap();
        let took =
            timed(async { server.here.run(&["publish", "--file", "events"]).await.ok() }).await;
        report(
            &format!("`bellhook publish` of {lines} lines"),
            format_args!("{:.0} events/s", lines as f64 / took.as_secs_f64()),
            "",
        );
    }
}

pub async fn schedule() {
    let (server, sink, mut stored) = (Server::start().await, Sink::start(), 0);
    let notifications = |from: Timestamp| {
        let url = sink.url.clone();
        let body = move |n| {
            json!({
                "executeAt": from + Duration::from_millis(n),
                "notificationType": "webhook",
                "targetRecipient": url,
                "payload": { "n": n },
            })
        };
        Publisher::new(&server.api, "/api/schedule", move |n| body(n).to_string())
    };
    for size in [10_000, 1_000_000] {
        let took =
            timed(notifications(Timestamp::from(SystemTime::now()) + DAY).flood(size - stored))
                .await;
        let (per_second, cpu_before) = (
            (size - std::mem::replace(&mut stored, size)) as f64 / took.as_secs_f64(),
            cpu_seconds(server.process.id()),
        );
        // Long enough for two runs of the scheduler.
        let due = Timestamp::from(SystemTime::now()) + Duration::from_secs(20);
        notifications(due).flood(1).await;
        sink.take(1).await;
        let (late, cpu) = (
            Timestamp::from(SystemTime::now()).since(due),
            cpu_seconds(server.process.id()) - cpu_before,
        );
        let paths =
            ["/api/schedule", "/api/schedule/stats", "/api/archive", "/dashboard/scheduled"]
                .map(String::from);
        let measured = format!(
            "made at {per_second:.0}/s; {cpu:.2} CPU s over two timer runs; one due meanwhile {} late; slowest list {}",
            millis(late),
            slowest(&server.api, &paths).await
        );
        report(&format!("{size} notifications due later"), measured, "no more work; within 1 s");
    }
}
