//! Publishers and a receiver that speak just enough HTTP, so that they cost the machine little.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bellhook_tests::Api;
use futures_util::future::join_all;
use memchr::memmem::find;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

pub const PUBLISHERS: u64 = 32;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// About a kilobyte of ordinary fields, with the time at which it was made.
pub fn data(n: u64) -> String {
    static ITEMS: LazyLock<String> = LazyLock::new(|| {
        let item = |n| {
            format!(
                r#"{{"sku":"SKU-{n:06}","name":"An ordinary product, number {n}","quantity":{n},"price":"19.99"}}"#
            )
        };
        (0..10).map(item).collect::<Vec<_>>().join(",")
    });
    format!(
        r#"{{"sent":{},"order":{n},"customer":"customer-{}@example.com","paid":true,"items":[{}]}}"#,
        START.elapsed().as_micros(),
        n % 977,
        *ITEMS
    )
}

pub fn event(event_type: &str, n: u64) -> String {
    format!(r#"{{"event_type":"{event_type}","data":{}}}"#, data(n))
}

fn number_after(bytes: &[u8], label: &[u8]) -> Option<u64> {
    let digits =
        bytes[find(bytes, label)? + label.len()..].iter().take_while(|byte| byte.is_ascii_digit());
    Some(digits.fold(0, |number, digit| number * 10 + u64::from(digit - b'0')))
}

/// Since the [`data`] in `bytes` was made.
pub fn age(bytes: &[u8]) -> Option<Duration> {
    Some(START.elapsed() - Duration::from_micros(number_after(bytes, br#""sent":"#)?))
}

/// Reads one request or response into `buffer`. False once the other side has closed.
async fn read_message(socket: &mut TcpStream, buffer: &mut Vec<u8>) -> bool {
    buffer.clear();
    loop {
        if !socket.read_buf(buffer).await.is_ok_and(|read| read > 0) {
            return false;
        }
        let is_whole = |head| {
            buffer.len()
                >= head
                    + 4
                    + number_after(&buffer[..head], b"content-length: ").unwrap_or(0) as usize
        };
        if find(buffer, b"\r\n\r\n").is_some_and(is_whole) {
            return true;
        }
    }
}

#[derive(Clone, Default)]
pub struct Latencies(pub Arc<Mutex<Vec<Duration>>>);

impl Latencies {
    /// The median and the 99th percentile of what has come since the last time.
    pub fn take(&self) -> (Duration, Duration) {
        let mut all = std::mem::take(&mut *self.0.lock());
        all.sort();
        (all[all.len() / 2], all[all.len() * 99 / 100])
    }
}

pub struct Sink {
    pub url: String,
    pub latencies: Latencies,
    count: Arc<AtomicU64>,
}

/// Hands each connection to `talk`.
pub fn listen<F: Future<Output = ()> + Send + 'static>(
    talk: impl Fn(TcpStream) -> F + Send + 'static,
) -> String {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (url, listener) =
        (format!("http://{}/", socket.local_addr().unwrap()), socket.listen(4_096).unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            tokio::spawn(talk(socket));
        }
    });
    url
}

impl Sink {
    pub fn start() -> Self {
        let (count, latencies) = (Arc::new(AtomicU64::new(0)), Latencies::default());
        let shared = (count.clone(), latencies.clone());
        let url = listen(move |mut socket| {
            let ((count, latencies), mut request) = (shared.clone(), Vec::with_capacity(4_096));
            async move {
                while read_message(&mut socket, &mut request).await
                    && socket
                        .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
                        .await
                        .is_ok()
                {
                    latencies.0.lock().extend(age(&request));
                    count.fetch_add(1, Relaxed);
                }
            }
        });
        Self { url, latencies, count }
    }

    /// Waits for this many more than were waited for before.
    pub async fn take(&self, count: u64) {
        let deadline = Instant::now() + Duration::from_secs(600);
        while self.count.load(Relaxed) < count {
            assert!(Instant::now() < deadline, "only {:?} of {count} arrived", self.count);
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        self.count.fetch_sub(count, Relaxed);
    }
}

pub struct Publisher {
    address: String,
    head: String,
    body: Box<dyn Fn(u64) -> String>,
}

impl Publisher {
    pub fn new(api: &Api, path: &str, body: impl Fn(u64) -> String + 'static) -> Self {
        let address = api.base.trim_start_matches("http://").to_owned();
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {}\r\ncontent-type: application/json\r\ncontent-length: ",
            api.key
        );
        Self { address, head, body: Box::new(body) }
    }

    pub fn of_events(api: &Api, event_type: &'static str) -> Self {
        Self::new(api, "/events", move |n| event(event_type, n))
    }

    /// One request at a time, on one connection.
    async fn send(&self, numbers: impl Iterator<Item = u64>, interval: Option<Duration>) {
        let (mut socket, mut response) =
            (TcpStream::connect(&self.address).await.unwrap(), Vec::with_capacity(4_096));
        socket.set_nodelay(true).unwrap();
        let mut ticks = interval.map(tokio::time::interval);
        for n in numbers {
            if let Some(ticks) = &mut ticks {
                ticks.tick().await;
            }
            loop {
                let body = (self.body)(n);
                socket
                    .write_all(format!("{}{}\r\n\r\n{body}", self.head, body.len()).as_bytes())
                    .await
                    .unwrap();
                assert!(read_message(&mut socket, &mut response).await);
                match number_after(&response, b" ") {
                    Some(200..300) => break,
                    Some(429) => tokio::time::sleep(Duration::from_millis(100)).await,
                    _ => panic!("{}", String::from_utf8_lossy(&response)),
                }
            }
        }
    }

    /// As fast as [`PUBLISHERS`] connections can.
    pub async fn flood(&self, requests: u64) {
        join_all(
            (0..PUBLISHERS)
                .map(|first| self.send((first..requests).step_by(PUBLISHERS as usize), None)),
        )
        .await;
    }

    pub async fn trickle(&self, requests: u64, per_second: u32) {
        self.send(0..requests, Some(Duration::from_secs(1) / per_second)).await;
    }
}

/// `count` events, in requests of up to a thousand.
pub async fn fill(api: &Api, event_type: &'static str, count: u64) {
    let before = api.get("/events?limit=1").await["last_sequence"].as_u64().unwrap();
    let size = count.min(1_000);
    let batch = move |n: u64| {
        format!(
            r#"{{"events":[{}]}}"#,
            (0..size).map(|i| event(event_type, n * size + i)).collect::<Vec<_>>().join(",")
        )
    };
    Publisher::new(api, "/events", batch).send(0..count / size, None).await;
    api.until("/events?limit=1", "/last_sequence", before + count).await;
}

/// Of a process and its children, living and ended.
pub fn cpu_seconds(process: u32) -> f64 {
    let read =
        |file: &str| std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
    let (stat, children) = (read("stat"), read(&format!("task/{process}/children")));
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(4);
    let of_children = children.split_whitespace().map(|child| cpu_seconds(child.parse().unwrap()));
    ticks.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).chain(of_children).sum()
}
