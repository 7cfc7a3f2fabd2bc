//! Many streams at once, and one that resumes from far back.

use bellhook_tests::process::peak_megabytes;
use bellhook_tests::{Api, Subscribed, json};
use memchr::memmem::{Finder, FinderRev};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::load::{self, Latencies, Publisher};
use crate::{Server, millis, report, timed};

/// A bare socket, since a thousand HTTP clients would cost as much as the server that they measure.
async fn open(api: &Api, subscription: &Subscribed) -> TcpStream {
    let (address, key, id) = (api.base.trim_start_matches("http://"), &api.key, &subscription.id);
    let request = format!(
        "GET /events/stream?subscription_id={id} HTTP/1.1\r\n\
         host: {address}\r\nx-api-key: {key}\r\nlast-event-id: 0\r\n\r\n"
    );
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.readable().await.unwrap();
    socket
}

/// Reads `count` events, and notes how old each is on arrival.
async fn read(mut socket: TcpStream, mut count: usize, latencies: Latencies) {
    let (sent, frame_end) = (Finder::new(br#""sent":"#), FinderRev::new(b"\n\n"));
    let mut buffer = Vec::with_capacity(16 * 1024);
    while count > 0 {
        assert!(socket.read_buf(&mut buffer).await.unwrap() > 0, "the stream was cut off");
        let whole = frame_end.rfind(&buffer).unwrap_or(0);
        for at in sent.find_iter(&buffer[..whole]) {
            latencies.0.lock().extend(load::age(&buffer[at..]));
            count -= 1;
        }
        buffer.drain(..whole);
    }
}

async fn start() -> (Server, Subscribed) {
    let server = Server::start().await;
    let fields = json!({ "event_types": ["measured"], "delivery_method": "sse" });
    let subscription = server.api.subscribe(fields).await;
    (server, subscription)
}

pub async fn run() {
    for streams in [100, 1_000] {
        let (server, subscription) = start().await;
        let (latencies, mut readers) = (Latencies::default(), tokio::task::JoinSet::new());
        for _ in 0..streams {
            readers.spawn(read(open(&server.api, &subscription).await, 1_000, latencies.clone()));
        }
        Publisher::of_events(&server.api, "measured").trickle(1_000, 100).await;
        readers.join_all().await;
        let ((p50, p99), megabytes) = (latencies.take(), peak_megabytes(server.process.id()));
        let measured = format!("p50 {}, p99 {}, {megabytes} MB", millis(p50), millis(p99));
        report(&format!("{streams} streams at 100 events/s"), measured, "p99 under 50 ms");
    }
    let (server, subscription) = start().await;
    load::fill(&server.api, "measured", 100_000).await;
    let resume =
        async { read(open(&server.api, &subscription).await, 100_000, Latencies::default()).await };
    report("Resuming 100,000 events back", millis(timed(resume).await), "under 2 s");
}
