//! What a bad neighbour costs a healthy subscriber, and what a backlog costs in memory.

use std::time::Duration;

use bellhook_tests::process::peak_megabytes;
use bellhook_tests::rpc::FakeRpc;
use bellhook_tests::{Api, json, xdr};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::load::{self, Publisher, Sink, listen};
use crate::{Server, millis, report};

async fn hang(mut socket: TcpStream) {
    _ = socket.read_to_end(&mut Vec::new()).await;
}

async fn answer_for_ever(mut socket: TcpStream, piece: &'static [u8], pause: Duration) {
    _ = socket.read(&mut [0; 8_192]).await;
    _ = socket.write_all(b"HTTP/1.1 500 No\r\n\r\n").await;
    while socket.write_all(piece).await.is_ok() {
        tokio::time::sleep(pause).await;
    }
}

async fn bury(api: &Api, url: &str, deliveries: u64) {
    api.subscribe(json!({
        "event_types": ["bad"],
        "delivery_method": "webhook",
        "webhook_url": url,
        "retry_schedule": [1, 3_600],
    }))
    .await;
    load::fill(api, "bad", deliveries).await;
}

pub async fn run() {
    let mut usual = Duration::ZERO;
    for neighbour in [
        "none",
        "a receiver that hangs",
        "a receiver that drips",
        "a receiver that answers without end",
        "a stream that is never read",
        "a dead RPC",
        "another user's flood",
    ] {
        let (Server { api, .. }, sink, mut kept) = (&Server::start().await, Sink::start(), None);
        api.subscribe(json!({
            "event_types": ["measured"],
            "delivery_method": "webhook",
            "webhook_url": sink.url,
        }))
        .await;
        let mut flooder = None;
        match neighbour {
            "a receiver that hangs" => bury(api, &listen(hang), 50_000).await,
            "a receiver that drips" => {
                bury(
                    api,
                    &listen(|socket| answer_for_ever(socket, b".", Duration::from_millis(200))),
                    50_000,
                )
                .await
            }
            "a receiver that answers without end" => {
                bury(
                    api,
                    &listen(|socket| answer_for_ever(socket, &[b'.'; 16_384], Duration::ZERO)),
                    50_000,
                )
                .await
            }
            "a stream that is never read" => {
                kept = Some(
                    api.stream(
                        &api.subscribe(
                            json!({ "event_types": ["bad", "measured"], "delivery_method": "sse" }),
                        )
                        .await,
                        None,
                    )
                    .await,
                );
                load::fill(api, "bad", 50_000).await;
            }
            "a dead RPC" => {
                let rpc = FakeRpc::start().await;
                for number in 0..100 {
                    api.post(
                        "/sources",
                        json!({ "contract": xdr::contract(number), "rpc_url": rpc.url }),
                    )
                    .await;
                }
                rpc.chain().is_down = true;
            }
            "another user's flood" => {
                let other = api.user("other").await;
                other
                    .subscribe(json!({
                        "event_types": ["bad"],
                        "delivery_method": "webhook",
                        "webhook_url": Sink::start().url,
                    }))
                    .await;
                flooder = Some(Publisher::of_events(&other, "bad"));
            }
            _ => {}
        }
        let healthy = Publisher::of_events(api, "measured");
        tokio::select! {
            () = healthy.trickle(600, 50) => {}
            () = async { flooder.as_ref().unwrap().flood(10_000_000).await }, if flooder.is_some() => {}
        }
        sink.take(600).await;
        let p99 = sink.latencies.take().1;
        usual = if neighbour == "none" { p99 } else { usual };
        report(
            &format!("A healthy subscriber's p99 beside {neighbour}"),
            millis(p99),
            &millis(usual * 2 + Duration::from_millis(50)),
        );
        drop(kept);
    }
}

pub async fn backlog() {
    let (server, url) = (Server::start().await, listen(hang));
    for _ in 0..9 {
        server
            .api
            .subscribe(
                json!({ "event_types": ["bad"], "delivery_method": "webhook", "webhook_url": url }),
            )
            .await;
    }
    bury(&server.api, &url, 100_000).await;
    tokio::time::sleep(Duration::from_secs(25)).await;
    report(
        "Peak memory with 1,000,000 deliveries waiting",
        format_args!("{} MB", peak_megabytes(server.process.id())),
        "under 150 MB",
    );
}
