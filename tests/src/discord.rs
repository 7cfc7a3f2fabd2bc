//! Discord's execute-webhook, with its limits on size and on rate. All its webhooks share a channel.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, RawQuery};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use bellhook_model::Timestamp;
use bellhook_store::ports::{Clock, SystemClock};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::{eventually, serve};

pub const TOKEN: &str = "a-discord-token-that-must-stay-secret";

#[derive(Default)]
pub struct Channel {
    pub messages: Vec<Value>,
    pub queries: Vec<String>,
    /// The status of every answer.
    pub answers: Vec<u16>,
    pub deleted: HashSet<u64>,
    pub blocked_by_cloudflare: bool,
    /// A message that holds this is refused by moderation.
    pub banned_word: Option<&'static str>,
    per_webhook: HashMap<u64, Window>,
    per_channel: Window,
}

#[derive(Default)]
struct Window {
    ends: Timestamp,
    used: u32,
}

impl Window {
    /// How many are left after this one, or `None` if there was no room; and the time to the reset.
    fn take(&mut self, limit: u32, length: Duration, now: Timestamp) -> (Option<u32>, f64) {
        if now >= self.ends {
            *self = Self { ends: now + length, used: 0 };
        }
        self.used += 1;
        (limit.checked_sub(self.used), self.ends.since(now).as_secs_f64())
    }
}

#[derive(Clone)]
pub struct FakeDiscord {
    base: String,
    channel: Arc<Mutex<Channel>>,
}

impl FakeDiscord {
    pub async fn start() -> Self {
        Self::with_clock(Arc::new(SystemClock)).await
    }

    pub async fn with_clock(clock: Arc<dyn Clock>) -> Self {
        let channel = Arc::<Mutex<Channel>>::default();
        let shared = channel.clone();
        let execute = async move |Path((id, token)): Path<(u64, String)>,
                                  RawQuery(query): RawQuery,
                                  headers: HeaderMap,
                                  Json(message): Json<Value>| {
            let mut channel = shared.lock();
            let response = channel.execute(
                id,
                &token,
                query.unwrap_or_default(),
                &headers,
                message,
                clock.now(),
            );
            channel.answers.push(response.status().as_u16());
            response
        };
        // Older versions count their waits in milliseconds, so only this one is served.
        Self {
            base: serve(Router::new().route("/api/v10/webhooks/{id}/{token}", post(execute))).await,
            channel,
        }
    }

    /// As a person would paste it.
    pub fn url(&self, id: u64) -> String {
        format!("{}/api/webhooks/{id}/{TOKEN}", self.base)
    }

    pub fn channel(&self) -> MutexGuard<'_, Channel> {
        self.channel.lock()
    }

    pub fn embeds(&self) -> Vec<Value> {
        self.channel()
            .messages
            .iter()
            .flat_map(|message| list(&message["embeds"]))
            .cloned()
            .collect()
    }

    pub async fn wait_for_embeds(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} embeds"), async || {
            Some(self.embeds()).filter(|embeds| embeds.len() >= count)
        })
        .await
    }
}

fn refuse(status: u16, code: u64, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "message": message, "code": code })))
        .into_response()
}

impl Channel {
    fn execute(
        &mut self,
        id: u64,
        token: &str,
        query: String,
        headers: &HeaderMap,
        message: Value,
        now: Timestamp,
    ) -> Response {
        if self.blocked_by_cloudflare
            || !headers
                .get("user-agent")
                .is_some_and(|agent| agent.as_bytes().starts_with(b"DiscordBot ("))
        {
            return (StatusCode::FORBIDDEN, "error code: 1010").into_response();
        } else if self.deleted.contains(&id) {
            return refuse(404, 10015, "Unknown Webhook");
        } else if token != TOKEN {
            return refuse(401, 50027, "Invalid Webhook Token");
        }
        let (remaining, reset_after) =
            self.per_webhook.entry(id).or_default().take(5, Duration::from_secs(2), now);
        let limits = [
            ("x-ratelimit-limit", "5".into()),
            ("x-ratelimit-remaining", remaining.unwrap_or(0).to_string()),
            ("x-ratelimit-reset-after", format!("{reset_after:.3}")),
        ];
        // The headers say nothing of the channel's limit.
        let (room, wait) = if remaining.is_some() {
            self.per_channel.take(30, Duration::from_secs(60), now)
        } else {
            (None, reset_after)
        };
        let response = if room.is_none() {
            let body = json!({ "message": "You are being rate limited.", "retry_after": wait, "global": false });
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait.ceil().to_string())], Json(body))
                .into_response()
        } else if let Err(fault) = check(&message) {
            refuse(400, 50035, &format!("Invalid Form Body: {fault}"))
        } else if self.banned_word.is_some_and(|word| message.to_string().contains(word)) {
            refuse(400, 200_000, "Message was blocked by automatic moderation")
        } else {
            let response = if query.contains("wait=true") {
                Json(message.clone()).into_response()
            } else {
                StatusCode::NO_CONTENT.into_response()
            };
            self.messages.push(message);
            self.queries.push(query);
            response
        };
        (limits, response).into_response()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Also refuses what Discord would accept and then get wrong: mentions, and embeds that merge.
pub fn check(message: &Value) -> Result<(), &'static str> {
    let require = |holds: bool, fault| holds.then_some(()).ok_or(fault);
    let length = |text: &Value| text.as_str().map_or(0, |text| text.trim().chars().count());
    let (embeds, mut total, mut urls) = (list(&message["embeds"]), 0, HashSet::new());
    require(message["allowed_mentions"] == json!({ "parse": [] }), "mentions are on")?;
    require(length(&message["content"]) <= 2_000 && embeds.len() <= 10, "too much")?;
    require(length(&message["content"]) + embeds.len() > 0, "empty message")?;
    for embed in embeds {
        let fields = list(&embed["fields"]);
        let own = [
            (&embed["title"], 256),
            (&embed["description"], 4_096),
            (&embed["footer"]["text"], 2_048),
            (&embed["author"]["name"], 256),
        ];
        let texts: Vec<_> = own
            .into_iter()
            .chain(
                fields.iter().flat_map(|field| [(&field["name"], 256), (&field["value"], 1_024)]),
            )
            .collect();
        require(*embed != json!({}) && fields.len() <= 25, "empty embed, or too many fields")?;
        require(texts.iter().all(|(text, max)| length(text) <= *max), "a text is too long")?;
        require(
            fields.iter().all(|field| length(&field["name"]) > 0 && length(&field["value"]) > 0),
            "a field is blank",
        )?;
        require(embed["url"].as_str().is_none_or(|url| urls.insert(url)), "embeds would merge")?;
        total += texts.iter().map(|(text, _)| length(text)).sum::<usize>();
    }
    require(total <= 6_000, "over 6000 characters")
}
