//! Many stalled clients take a bounded amount of memory, and do not delay a healthy client.

use std::time::Instant;

use bellhook_tests::process::{open_sockets, peak_data_megabytes};
use bellhook_tests::raw::{RawClient, batch};
use futures_util::future::join_all;

use crate::prelude::*;

/// This is long enough for a debug build on a busy machine, and shorter than any client deadline.
const MAX_PUBLISH_TIME: Duration = Duration::from_secs(8);

/// Publishes `body`, asserts that it was quick, and returns how long it took.
async fn time_publishing(api: &Api, body: &str) -> Duration {
    let started_at = Instant::now();
    api.post("/events", body).await;
    let took = started_at.elapsed();
    assert!(took < MAX_PUBLISH_TIME, "publishing {} bytes took {took:?}", body.len());
    took
}

/// Announces a body of 5 MB, and sends only the first part of it.
async fn stalled_upload(api: &Api, sent: &[u8]) -> RawClient {
    let mut client = RawClient::connect(api).await;
    client.send_head("POST", "/events", 5_000_000).await;
    client.send(sent).await;
    client
}

#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_stalled_clients_take_little_memory_and_delay_nobody() {
    let descriptors = rlimit::increase_nofile_limit(16_384).unwrap();
    assert!(descriptors >= 16_384, "this test needs `ulimit -n 16384`");
    let here = sandbox();
    let (server, api) = here.serve().await;
    let other = api.user("other").await;
    let subscription = api.sse().await;
    api.post("/events", batch(200, 2_000)).await;
    api.post("/events", batch(10, 200_000)).await;
    api.publish(json!({})).await;

    let mut stalled = Vec::new();
    // Each idle client makes one request first, because that makes the server allocate its buffers.
    for _ in 0..5_000 {
        let mut client = RawClient::connect(&api).await;
        client.send_head("GET", "/nothing", 0).await;
        client.read_answer().await;
        stalled.push(client);
    }
    let most_of_a_body = vec![b' '; 4_900_000];
    for _ in 0..200 {
        stalled.push(stalled_upload(&api, &most_of_a_body).await);
    }
    let mut streams = Vec::new();
    let streams_opened_at = Instant::now();
    for _ in 0..20 {
        let opening = (0..100).map(|_| RawClient::unread_stream(&api, &subscription));
        streams.extend(join_all(opening).await);
    }
    // The clients are counted now, because the server closes an unread stream after 15 s.
    let sockets = open_sockets(server.id());
    assert!(sockets >= 7_200, "only {sockets} clients were connected at once");

    for publisher in [&api, &other] {
        let small = time_publishing(publisher, &batch(1, 10)).await;
        let large = time_publishing(publisher, &batch(20, 200_000)).await;
        println!("a small publish took {small:?}, and one of 4 MB {large:?}");
    }
    let sockets = open_sockets(server.id());
    if streams_opened_at.elapsed() < bellhook_stream::SLOW_CLIENT_TIMEOUT {
        assert!(sockets >= 7_200, "only {sockets} clients were still connected");
    } else {
        println!("skipped the second count of clients, because the streams' deadline has passed");
    }

    for stream in &streams {
        stream.wait_for_reset().await;
    }
    let megabytes = peak_data_megabytes(server.id());
    println!("the peak was {megabytes} MB");
    assert!(megabytes < 250, "{megabytes} MB");
}

#[tokio::test(flavor = "multi_thread")]
async fn thirty_oversized_requests_at_once_take_little_memory() {
    let here = sandbox();
    let (server, api) = here.serve().await;
    let members: Vec<_> = (0..280_000).map(|n| format!(r#""data.{n:06}":"a""#)).collect();
    let bodies = [
        batch(1, 6_000_000),
        batch(1, 5_000_000),
        format!(r#"{{"event_type":"a",{}}}"#, members.join(",")),
    ];
    for body in &bodies {
        for reply in join_all((0..30).map(|_| api.send("POST", "/events", body))).await {
            assert!(matches!(reply.status, 400 | 413), "{}", reply.text);
        }
    }
    let megabytes = peak_data_megabytes(server.id());
    println!("the peak was {megabytes} MB");
    assert!(megabytes < 150, "{megabytes} MB");
}

#[tokio::test]
async fn with_few_descriptors_stalled_clients_make_way_for_new_ones_and_for_deliveries() {
    let here = sandbox().with_descriptor_limit(256);
    let receiver = Receiver::start().await;
    let (server, api) = here.serve().await;
    api.webhook(&receiver, json!({})).await;
    let mut stream = api.stream(&api.sse().await, None).await;

    let mut stalled = Vec::new();
    for _ in 0..100 {
        stalled.push(stalled_upload(&api, &[b' '; 20_000]).await);
    }
    for _ in 0..400 {
        stalled.push(RawClient::connect(&api).await);
    }
    let newcomer = Api::new(&api.base, &api.key);
    time_publishing(&newcomer, &batch(1, 100_000)).await;
    receiver.wait_for(1).await;
    assert_eq!(stream.ids(1).await, [1], "a quiet stream is not an idle connection");
    assert!(!server.output().contains("Too many open files"), "{}", server.output());
}

#[tokio::test]
async fn one_user_cannot_take_every_connection_for_streams() {
    let here = sandbox().with_descriptor_limit(256);
    let (_server, api) = here.serve().await;
    let subscription = api.sse().await;
    let mut stalled = Vec::new();
    for _ in 0..150 {
        stalled.push(RawClient::unread_stream(&api, &subscription).await);
    }
    let refused = api.stream(&subscription, None).await.next_frame().await.unwrap();
    assert!(refused.raw.starts_with("retry: "), "{}", refused.raw);

    let other = Api::new(&api.base, &api.key).user("other").await;
    let mut stream = other.stream(&other.sse().await, None).await;
    other.publish(json!({})).await;
    assert_eq!(stream.ids(1).await, [1]);
}

#[tokio::test]
async fn long_polls_cannot_take_every_connection() {
    let here = sandbox().with_descriptor_limit(256);
    let (_server, api) = here.serve().await;
    let mut stalled = Vec::new();
    for _ in 0..200 {
        let mut client = RawClient::connect(&api).await;
        client.send_head("GET", "/events?wait=25", 0).await;
        stalled.push(client);
    }
    let newcomer = Api::new(&api.base, &api.key);
    time_publishing(&newcomer, r#"{"event_type":"order.paid","user_id":"other"}"#).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_that_are_never_read_take_little_memory() {
    let here = sandbox();
    let (server, api) = here.serve().await;
    api.post("/events", batch(5, 200_000)).await;
    api.publish(json!({})).await;
    let mut stalled = Vec::new();
    for _ in 0..300 {
        let mut client = RawClient::connect(&api).await;
        client.send_head("GET", "/events", 0).await;
        assert!(client.read_head().await.contains("content-length: 100"));
        stalled.push(client);
    }
    let megabytes = peak_data_megabytes(server.id());
    assert!(megabytes < 150, "{megabytes} MB");
    assert_eq!(api.get("/events").await["last_sequence"], 6);
}
