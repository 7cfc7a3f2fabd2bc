//! Sends a message, and reads Discord's answer.
//!
//! A forum takes messages only within a post, which is a thread. Unless the URL names one, the first
//! message starts a post, and its id is stored as the address's redirect.

use std::time::Duration;

use async_trait::async_trait;
use bellhook_core::redirects::Claim;
use bellhook_model::{Invalid, Timestamp};
use bellhook_outbound::Answer;
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::is_id;
use super::limits::{MAX_EMBEDS, MAX_EMBEDS_LENGTH};
use super::message::{embed_length, event_embed, without_mentions};
use super::scheduled::scheduled_message;
use crate::channels::common::channel::TransportContext;
use crate::channels::common::http::{Request, not_tried, query_value};
use crate::destination::Destination;
use crate::rate_limit::RateLimit;
use crate::transport::{AttemptResult, Content, Payload, Transport, Verdict};

const MESSAGES_PER_WINDOW: u32 = 5;
const RATE_WINDOW: Duration = Duration::from_secs(2);

/// Cloudflare, which is in front of Discord, blocks user agents that do not have this form.
const AGENT: &str = concat!("DiscordBot (bellhook, ", env!("CARGO_PKG_VERSION"), ")");

const UNKNOWN_CHANNEL_CODE: u64 = 10_003;
const TAG_REQUIRED_CODE: u64 = 40_067;
const TOO_MANY_THREADS_CODE: u64 = 160_006;
const TITLE_BLOCKED_CODE: u64 = 200_001;
const THREAD_REQUIRED_CODE: u64 = 220_001;
const NOT_A_FORUM_CODE: u64 = 220_003;
/// These error codes are about the channel or thread, which only the webhook's owner can fix. The
/// last two mean a locked thread, and a thread's name beside its id.
const BAD_CHANNEL_CODES: &[u64] =
    &[UNKNOWN_CHANNEL_CODE, THREAD_REQUIRED_CODE, NOT_A_FORUM_CODE, 160_005, 220_002];
/// These error codes mean that moderation or the harmful-link filter blocked the message.
const BLOCKED_MESSAGE_CODES: &[u64] = &[200_000, TITLE_BLOCKED_CODE, 240_000];
const CLOUDFLARE_BLOCK_CODE: u64 = 40_333;

const CLOUDFLARE_BLOCK_WAIT: Duration = Duration::from_secs(30);
const DEFAULT_THROTTLE_WAIT: Duration = Duration::from_secs(5);
/// Threads are archived as they fall idle, which makes room for new ones.
const TOO_MANY_THREADS_WAIT: Duration = Duration::from_mins(1);
/// A message waits this long while another worker starts the forum post.
const NEW_POST_WAIT: Duration = Duration::from_secs(1);

const DEFAULT_POST_NAME: &str = "Bellhook";

/// The answer repeats our message, and a new post's id may come after it.
const MAX_ANSWER_BYTES: usize = 256 * 1024;

pub struct Discord(pub TransportContext);

#[async_trait]
impl Transport for Discord {
    fn rate_limit(&self, to: &Destination) -> Option<RateLimit> {
        let limit = RateLimit::of_receiver(to, MESSAGES_PER_WINDOW, RATE_WINDOW);
        Some(limit.with_payloads_per_message(MAX_EMBEDS as u32))
    }

    async fn send(
        &self,
        to: &Destination,
        payloads: &[Payload<'_>],
        now: Timestamp,
    ) -> AttemptResult {
        let (message, sent_count) = match compose(to, payloads) {
            Ok(composed) => composed,
            Err(invalid) => return invalid.into(),
        };
        let mut attempt = self.send_to_channel(to, message, now).await.unwrap_or_else(not_tried);
        attempt.sent_count = sent_count;
        // A successful answer only repeats our message, so it is not worth storing.
        if attempt.verdict == Verdict::Accepted {
            attempt.response.clear();
        }
        attempt
    }
}

impl Discord {
    /// Nothing in a URL says that its channel is a forum, so that is learned from the answer.
    async fn send_to_channel(
        &self,
        to: &Destination,
        mut message: Value,
        now: Timestamp,
    ) -> bellhook_ports::Result<AttemptResult> {
        let url = to.http_url();
        if let Some(chosen_thread) = query_value(&url, "thread_id") {
            return Ok(self.post(to, Some(&chosen_thread), &message, now).await);
        }
        if message.get("thread_name").is_some() {
            add_default_tags(&mut message, &url);
            return Ok(self.post(to, None, &message, now).await);
        }

        let our_post = self.0.redirects.target(to).await?;
        let attempt = self.post(to, our_post.as_deref(), &message, now).await;
        let needs_new_post = match error_code(&attempt) {
            Some(THREAD_REQUIRED_CODE) => true,
            Some(UNKNOWN_CHANNEL_CODE) => our_post.is_some(),
            _ => false,
        };
        if !needs_new_post {
            return Ok(attempt);
        }
        Ok(match self.0.redirects.claim(to, our_post.as_deref()).await? {
            Claim::Granted => self.start_post(to, message, now).await,
            Claim::Exists(post) => {
                let mut attempt = self.post(to, Some(&post), &message, now).await;
                // That post was deleted. It is cached now, so the next attempt will replace it.
                if error_code(&attempt) == Some(UNKNOWN_CHANNEL_CODE) {
                    attempt.verdict = Verdict::NotTried(NEW_POST_WAIT);
                }
                attempt
            }
            Claim::Busy => Verdict::NotTried(NEW_POST_WAIT).into(),
        })
    }

    /// Starts a forum post with this message, and stores the post's id for later messages.
    async fn start_post(
        &self,
        to: &Destination,
        mut message: Value,
        now: Timestamp,
    ) -> AttemptResult {
        let url = to.http_url();
        let name = query_value(&url, "thread_name").unwrap_or_else(|| DEFAULT_POST_NAME.into());
        message["thread_name"] = name.into();
        add_default_tags(&mut message, &url);
        let mut attempt = self.post(to, None, &message, now).await;

        let answer: Value = attempt.response.parse().unwrap_or_default();
        let post_id = answer["channel_id"].as_str().filter(|id| is_id(id));
        self.0.redirects.set(to, post_id.map(String::from)).await;

        match error_code(&attempt) {
            // The title comes from the URL, so every message would fail in the same way.
            Some(TITLE_BLOCKED_CODE) => {
                let reason =
                    "Discord's moderation blocked the post's title; give another in the URL";
                attempt.verdict = Verdict::Gone(reason.into());
            }
            // The webhook was moved to an ordinary channel, where the next attempt will post.
            Some(NOT_A_FORUM_CODE) => attempt.verdict = Verdict::NotTried(NEW_POST_WAIT),
            _ => {}
        }
        attempt
    }

    async fn post(
        &self,
        to: &Destination,
        thread_id: Option<&str>,
        message: &Value,
        now: Timestamp,
    ) -> AttemptResult {
        let mut url = to.http_url();
        let thread = thread_id.map(|id| ("thread_id", id));
        url.query_pairs_mut().clear().append_pair("wait", "true").extend_pairs(thread);
        let headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(AGENT))]);
        let request = Request { url, headers, body: message.to_string() };
        let read_answer = |answer: &Answer| AttemptResult {
            pause: pause(answer),
            ..verdict(answer, message, now).into()
        };
        request.send_with_answer_limit(&self.0.outbound, to, MAX_ANSWER_BYTES, read_answer).await
    }
}

/// Returns a message with as many of the payloads as fit, and their number.
fn compose(to: &Destination, payloads: &[Payload<'_>]) -> Result<(Value, usize), Invalid> {
    let mut embeds = Vec::new();
    let mut total_length = 0;
    for payload in payloads.iter().take(MAX_EMBEDS) {
        let logged = match payload.content {
            Content::Event(logged) => logged,
            Content::Scheduled(scheduled) => {
                let message = scheduled_message(scheduled.payload.view())?;
                return Ok((message, 1));
            }
        };
        let embed = match event_embed(to.template.as_ref(), &logged.event) {
            Ok(embed) => embed,
            Err(invalid) if embeds.is_empty() => return Err(invalid),
            // This event will be first in the next message, where it fails alone.
            Err(_) => break,
        };
        total_length += embed_length(&embed);
        if total_length > MAX_EMBEDS_LENGTH && !embeds.is_empty() {
            break;
        }
        embeds.push(embed);
    }
    let message = without_mentions(json!({ "embeds": embeds }));
    Ok((message, embeds.len()))
}

/// Gives a message that starts a post the tags in the URL, unless it has tags of its own.
fn add_default_tags(message: &mut Value, url: &Url) {
    if message.get("applied_tags").is_none()
        && let Some(tags) = query_value(url, "applied_tags")
    {
        message["applied_tags"] = tags.split(',').collect();
    }
}

fn error_code(attempt: &AttemptResult) -> Option<u64> {
    if attempt.verdict == Verdict::Accepted {
        return None;
    }
    attempt.response.parse::<Value>().ok()?["code"].as_u64()
}

fn verdict(answer: &Answer, sent: &Value, now: Timestamp) -> Verdict {
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let status = answer.status.as_u16();
    let code = body["code"].as_u64();
    let message = body["message"].as_str().unwrap_or_default();
    let reason = format!("Discord answered HTTP {status} {message}");
    match (status, code) {
        (200..300, _) => Verdict::Accepted,
        (429, _) => {
            let seconds = body["retry_after"].as_f64();
            let in_body = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let in_header = answer.retry_after(now);
            Verdict::Throttled(in_body.or(in_header).unwrap_or(DEFAULT_THROTTLE_WAIT))
        }
        // A 403 without a code comes from Cloudflare, and says nothing about the webhook.
        (403, None | Some(CLOUDFLARE_BLOCK_CODE)) => {
            Verdict::Retry { reason, at_least: CLOUDFLARE_BLOCK_WAIT }
        }
        // This advice does not name the parameter, because the URL's words are hidden in a reason.
        (_, Some(TAG_REQUIRED_CODE)) if sent.get("applied_tags").is_some() => {
            Verdict::Gone(format!("{reason}; check that the tags' ids are those of this forum"))
        }
        (_, Some(TAG_REQUIRED_CODE)) => Verdict::Gone(format!(
            "{reason}; add `applied_tags=` and a tag's id to the URL's query"
        )),
        (_, Some(TOO_MANY_THREADS_CODE)) => {
            Verdict::Retry { reason, at_least: TOO_MANY_THREADS_WAIT }
        }
        (400, Some(code)) if BAD_CHANNEL_CODES.contains(&code) => Verdict::Gone(reason),
        (_, Some(code)) if BLOCKED_MESSAGE_CODES.contains(&code) => Verdict::MessageRefused(reason),
        (400 | 413, _) => Verdict::MessageRefused(reason),
        (401 | 403 | 404, _) => Verdict::Gone(reason),
        _ => Verdict::retry(reason),
    }
}

/// Returns the time until the rate limit resets, if this answer used it up.
fn pause(answer: &Answer) -> Option<Duration> {
    if answer.header("x-ratelimit-remaining") != Some("0") {
        return None;
    }
    answer.seconds("x-ratelimit-reset-after")
}
