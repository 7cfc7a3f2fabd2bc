//! Many streams at once, and one that resumes from far back.

use bellhook_tests::json;
use memchr::memmem::find_iter;

use crate::load::{self, Latencies, Publisher, peak_megabytes};
use crate::{Server, millis, report, timed};

/// Reads `count` events, and notes how old each is on arrival.
async fn read(mut response: reqwest::Response, mut count: usize, latencies: Latencies) {
    while count > 0 {
        let chunk = response.chunk().await.unwrap().expect("the stream was cut off");
        count -= memchr::memchr_iter(b'\n', &chunk)
            .filter(|at| *at > 0 && chunk[at - 1] == b'}' && chunk[at.saturating_sub(2)] == b'"')
            .count()
            .min(count);
        latencies
            .0
            .lock()
            .extend(find_iter(&chunk, br#""sent":"#).filter_map(|at| load::age(&chunk[at..])));
    }
}

pub async fn run() {
    for streams in [100, 1_000] {
        let (server, latencies, mut readers) =
            (Server::start().await, Latencies::default(), tokio::task::JoinSet::new());
        let subscription = server
            .api
            .subscribe(json!({ "event_types": ["measured"], "delivery_method": "sse" }))
            .await;
        for _ in 0..streams {
            readers.spawn(read(
                server.api.stream(&subscription, None).await.response,
                1_000,
                latencies.clone(),
            ));
        }
        Publisher::of_events(&server.api, "measured").trickle(1_000, 100).await;
        readers.join_all().await;
        let measured = format!(
            "p99 {}, {} MB",
            millis(latencies.take().1),
            peak_megabytes(server.process.id())
        );
        report(&format!("{streams} streams at 100 events/s"), measured, "p99 under 50 ms");
    }
    let server = Server::start().await;
    let subscription = server
        .api
        .subscribe(json!({ "event_types": ["measured"], "delivery_method": "sse" }))
        .await;
    load::fill(&server.api, "measured", 100_000).await;
    let took = timed(async {
        read(
            server.api.stream(&subscription, Some("0")).await.response,
            100_000,
            Latencies::default(),
        )
        .await
    })
    .await;
    report("Resuming 100,000 events back", millis(took), "under 2 s");
}
