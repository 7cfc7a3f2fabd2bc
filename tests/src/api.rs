//! A client for tests. Its short methods panic on any answer but a success.

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{Receiver, Stream, eventually, merged, text};

#[derive(Clone)]
pub struct Api {
    pub base: String,
    pub key: String,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

pub struct Subscribed {
    pub id: String,
    pub secret: String,
    /// `/subscriptions/{id}`
    pub path: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        Self { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text);
        self.body
    }

    /// Asserts an error of the usual shape, whose message holds `words`.
    #[track_caller]
    pub fn is_error(&self, status: u16, words: &str) {
        assert_eq!(self.status, status, "{}", self.text);
        assert!(
            self.body["error_code"].is_string() && self.body["timestamp"].is_string(),
            "{}",
            self.text
        );
        assert!(text(&self.body["message"]).contains(words), "{words:?} is not in {}", self.text);
    }
}

impl Api {
    pub fn new(base: &str, key: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { base: base.into(), key: key.into(), http }
    }

    pub fn anonymous(&self, method: &str, path: &str) -> RequestBuilder {
        self.http
            .request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{path}", self.base))
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.key)
    }

    pub async fn send(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(method, path).body(body.to_string())).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send("GET", path, "").await.ok()
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Value {
        self.send("POST", path, body).await.ok()
    }

    pub async fn patch(&self, path: &str, body: Value) -> Value {
        self.send("PATCH", path, body).await.ok()
    }

    /// Polls `path` until the value at the JSON pointer is `wanted`, and returns the whole answer.
    pub async fn until(&self, path: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        let wanted = wanted.into();
        let probe = async || {
            Some(self.send("GET", path, "").await.body)
                .filter(|body| body.pointer(pointer) == Some(&wanted))
        };
        eventually(&format!("{pointer} of {path} to be {wanted}"), probe).await
    }

    pub async fn user(&self, name: &str) -> Self {
        self.key_with(json!({ "user_id": name })).await
    }

    pub async fn key_with(&self, fields: Value) -> Self {
        Self { key: text(&self.post("/keys", fields).await["key"]), ..self.clone() }
    }

    /// By default, to `order.*`.
    pub async fn subscribe(&self, fields: Value) -> Subscribed {
        let answer =
            self.post("/subscribe", merged(json!({ "event_types": ["order.*"] }), fields)).await;
        let id = text(&answer["subscription_id"]);
        Subscribed {
            secret: answer["webhook_secret"].as_str().unwrap_or_default().into(),
            path: format!("/subscriptions/{id}"),
            id,
        }
    }

    pub async fn webhook(&self, receiver: &Receiver, fields: Value) -> Subscribed {
        self.subscribe(merged(
            json!({ "delivery_method": "webhook", "webhook_url": receiver.url }),
            fields,
        ))
        .await
    }

    pub async fn sse(&self) -> Subscribed {
        self.subscribe(json!({ "delivery_method": "sse" })).await
    }

    pub async fn stream(&self, subscription: &Subscribed, last_event_id: Option<&str>) -> Stream {
        let request =
            self.request("GET", &format!("/events/stream?subscription_id={}", subscription.id));
        Stream::open(
            last_event_id
                .into_iter()
                .fold(request, |request, id| request.header("last-event-id", id)),
        )
        .await
    }

    /// By default an `order.paid`. Returns its id once it is in the log.
    pub async fn publish(&self, fields: Value) -> String {
        let id = text(
            &self.post("/events", merged(json!({ "event_type": "order.paid" }), fields)).await["event_ids"]
                [0],
        );
        self.until(&format!("/events/{id}"), "/event/event_id", id.as_str()).await;
        id
    }

    /// An `order.paid` with each of these numbers as its `data.n`. Returns once they are in the log.
    pub async fn publish_numbers(&self, numbers: std::ops::Range<u64>) {
        let mut last = Value::Null;
        for some in numbers.collect::<Vec<_>>().chunks(1_000) {
            let events: Vec<_> = some
                .iter()
                .map(|n| json!({ "event_type": "order.paid", "data": { "n": n } }))
                .collect();
            last = self.post("/events", json!({ "events": events })).await["event_ids"]
                [some.len() - 1]
                .take();
        }
        self.until(&format!("/events/{}", text(&last)), "/event/event_id", last).await;
    }
}
