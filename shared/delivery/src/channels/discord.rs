//! Messages to Discord's webhooks. An event becomes an embed, and a message holds up to ten.
//!
//! A forum takes messages only within a post, which is a thread. Unless the URL names one, the first
//! message starts a post, and its id is stored as the address's redirect.

use std::time::Duration;

use async_trait::async_trait;
use bellhook_core::redirects::Claim;
use bellhook_model::address::{HIDDEN_PATH, as_url};
use bellhook_model::json::Json;
use bellhook_model::subscription::Method;
use bellhook_model::text::shorten;
use bellhook_model::{Event, Invalid, Timestamp};
use bellhook_outbound::Answer;
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::common::channel::{AddressRules, Channel, Service, TransportContext};
use super::common::http::{Request, not_tried, query_value};
use super::common::scheduled::{
    check_length, check_nothing_is_dropped, field, message_text, string_field,
};
use crate::defang;
use crate::destination::Destination;
use crate::markup::Markup;
use crate::rate_limit::RateLimit;
use crate::summary::Summary;
use crate::template::Template;
use crate::transport::{AttemptResult, Content, Payload, Transport, Verdict};

pub static CHANNEL: Channel = Channel {
    scope: None,
    address_placeholder: "URL",
    check_address,
    show_address,
    service: Some(Service { name: "Discord", owns_url }),
    is_signed: false,
    takes_batches: false,
    markup: Some(Markup::Chat { escape, escape_link: str::to_owned }),
    preview,
    check_scheduled,
    http_transport: Some(|context| Box::new(Discord(context))),
};

const MESSAGES_PER_WINDOW: u32 = 5;
const RATE_WINDOW: Duration = Duration::from_secs(2);

// Discord counts lengths in code points, with the markup included.
const MAX_CONTENT_LENGTH: usize = 2_000;
const MAX_USERNAME_LENGTH: usize = 80;
const MAX_THREAD_NAME_LENGTH: usize = 100;
const MAX_URL_LENGTH: usize = 2_048;
const MAX_TITLE_LENGTH: usize = 256;
const MAX_DESCRIPTION_LENGTH: usize = 4_096;
const MAX_FOOTER_LENGTH: usize = 2_048;
const MAX_AUTHOR_LENGTH: usize = 256;
const MAX_FIELD_NAME_LENGTH: usize = 256;
const MAX_FIELD_VALUE_LENGTH: usize = 1_024;
/// This limit is on the texts of all the embeds in a message together.
const MAX_EMBEDS_LENGTH: usize = 6_000;
const MAX_EMBEDS: usize = 10;
const MAX_FIELDS: usize = 25;
const MAX_TAGS: usize = 5;
const MAX_COLOR: u64 = 0xff_ffff;

const UNSUPPORTED_FIELDS: &[&str] = &[
    "embed",
    "components",
    "attachments",
    "files",
    "poll",
    "flags",
    "tts",
    "thread_id",
    "allowed_mentions",
];

// The address

fn owns_url(url: &Url) -> bool {
    let host = url
        .host_str()
        .unwrap_or_default()
        .trim_start_matches("ptb.")
        .trim_start_matches("canary.")
        .trim_start_matches("www.");
    matches!(host, "discord.com" | "discordapp.com")
}

fn check_address(text: &str, rules: &AddressRules<'_>) -> Result<String, String> {
    let given = rules.parse_url(text)?;
    let Some((id, token)) = webhook_id_and_token(&given) else {
        let problem = "must be a Discord webhook's URL, \
                       https://discord.com/api/webhooks/<id>/<token>; \
                       copy it from the channel's Integrations";
        return Err(problem.into());
    };
    let thread_parameters = thread_parameters(&given)?;

    let mut url = if owns_url(&given) {
        Url::parse("https://discord.com").expect("a valid URL")
    } else {
        given.clone()
    };
    // The version is pinned, because versions before 8 give waits in milliseconds.
    url.set_path(&format!("/api/v10/webhooks/{id}/{token}"));
    url.set_fragment(None);
    // Without `wait`, Discord answers 204 even for a message that it failed to post.
    url.query_pairs_mut().clear().append_pair("wait", "true").extend_pairs(thread_parameters);
    Ok(url.into())
}

/// Returns the parameters that choose a thread, or else those that describe a new forum post.
fn thread_parameters(url: &Url) -> Result<Vec<(&'static str, String)>, String> {
    if let Some(id) = query_value(url, "thread_id") {
        if !is_id(&id) {
            return Err("its `thread_id` must be a number; use Copy Thread ID in Discord".into());
        }
        return Ok(vec![("thread_id", id)]);
    }
    let mut parameters = Vec::new();
    if let Some(name) = query_value(url, "thread_name") {
        if !(1..=MAX_THREAD_NAME_LENGTH).contains(&name.trim().chars().count()) {
            return Err(format!(
                "its `thread_name` must be 1 to {MAX_THREAD_NAME_LENGTH} characters"
            ));
        }
        parameters.push(("thread_name", name));
    }
    if let Some(tags) = query_value(url, "applied_tags") {
        if tags.split(',').count() > MAX_TAGS || !tags.split(',').all(is_id) {
            return Err(format!(
                "its `applied_tags` must be the numeric ids of up to {MAX_TAGS} tags, with commas between"
            ));
        }
        parameters.push(("applied_tags", tags));
    }
    Ok(parameters)
}

fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn webhook_id_and_token(url: &Url) -> Option<(&str, &str)> {
    let segments: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
    // The path may name a version of the API.
    let (["api", "webhooks", rest @ ..] | ["api", _, "webhooks", rest @ ..]) = &segments[..] else {
        return None;
    };
    // A URL that was made for another tool ends in the name of that tool's format.
    let ([id, token] | [id, token, "slack" | "github"]) = *rest else { return None };
    is_id(id).then_some((id, token))
}

/// Shows the webhook's id, and hides its token.
fn show_address(address: &str) -> String {
    let Some(url) = as_url(address) else { return address.into() };
    let origin = url.origin().ascii_serialization();
    let id = url.path().rsplit('/').nth(1).unwrap_or_default();
    format!("{origin}/api/webhooks/{id}{HIDDEN_PATH}")
}

// The message

const BLUE: u32 = 0x3e63dd;
const AMBER: u32 = 0xf5a524;

/// Fields with values up to this long are shown side by side.
const MAX_INLINE_BYTES: usize = 30;

/// Escapes text from an event. Discord shows `https\://example\.com` without the backslashes, and
/// does not link it.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (position, character) in text.char_indices() {
        if "\\*_~`|>#-[]()<".contains(character) || defang::makes_link(text, position) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Shortens escaped text without leaving half of an escape at the end.
fn shorten_markup(markup: &str, max_length: usize) -> String {
    let short = shorten(markup, max_length);
    match short.strip_suffix('…') {
        Some(kept) if short != markup => format!("{}…", kept.trim_end_matches('\\')),
        _ => short.into(),
    }
}

fn without_mentions(mut message: Value) -> Value {
    message["allowed_mentions"] = json!({ "parse": [] });
    message
}

fn preview(template: Option<&Template>, event: &Event) -> Result<String, Invalid> {
    let embed = event_embed(template, event)?;
    Ok(without_mentions(json!({ "embeds": [embed] })).to_string())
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

fn event_embed(template: Option<&Template>, event: &Event) -> Result<Value, Invalid> {
    let summary = Summary::of(event);
    let Some(template) = template else {
        let color = if summary.needs_attention { AMBER } else { BLUE };
        return Ok(summary_embed(&summary, color));
    };
    let description = shorten_markup(&template.render(event)?, MAX_DESCRIPTION_LENGTH);
    Ok(json!({ "description": description, "color": BLUE, "timestamp": summary.time }))
}

fn summary_embed(summary: &Summary, color: u32) -> Value {
    let title = if summary.title.trim().is_empty() { "(blank)" } else { &summary.title };
    let title = shorten_markup(&escape(title), MAX_TITLE_LENGTH);
    let mut embed = json!({ "title": title, "color": color });
    if let Some(time) = summary.time {
        embed["timestamp"] = json!(time);
    }
    let mut lines = Vec::from_iter(summary.description.as_deref().map(escape));
    // A link is not the embed's `url`, because Discord shows only one of the embeds that share one.
    let links: Vec<_> =
        summary.links().iter().map(|(label, url)| format!("[{label}]({url})")).collect();
    if !links.is_empty() {
        lines.push(links.join(" · "));
    }
    if !lines.is_empty() {
        embed["description"] = lines.join("\n").into();
    }

    let mut total_length = embed_length(&embed);
    let mut fields = Vec::new();
    for (label, value) in &summary.facts {
        let name = shorten_markup(&escape(label), MAX_FIELD_NAME_LENGTH);
        let value = shorten_markup(&escape(value), MAX_FIELD_VALUE_LENGTH);
        let length = name.chars().count() + value.chars().count();
        // A later fact may be short enough to fit.
        if total_length + length > MAX_EMBEDS_LENGTH {
            continue;
        }
        total_length += length;
        let inline = value.len() <= MAX_INLINE_BYTES;
        fields.push(json!({ "name": name, "value": value, "inline": inline }));
    }
    embed["fields"] = fields.into();
    embed
}

/// One of the texts of an embed, with the limit on its length.
struct EmbedText<'a> {
    /// A JSON pointer from the embed to the text.
    pointer: String,
    value: &'a Value,
    max_length: usize,
}

fn embed_texts(embed: &Value) -> impl Iterator<Item = EmbedText<'_>> {
    const OPTIONAL_TEXTS: [(&str, usize); 4] = [
        ("/title", MAX_TITLE_LENGTH),
        ("/description", MAX_DESCRIPTION_LENGTH),
        ("/footer/text", MAX_FOOTER_LENGTH),
        ("/author/name", MAX_AUTHOR_LENGTH),
    ];
    const FIELD_TEXTS: [(&str, usize); 2] =
        [("name", MAX_FIELD_NAME_LENGTH), ("value", MAX_FIELD_VALUE_LENGTH)];

    let optional_texts = OPTIONAL_TEXTS.into_iter().filter_map(|(pointer, max_length)| {
        let value = embed.pointer(pointer).filter(|value| !value.is_null())?;
        Some(EmbedText { pointer: pointer.into(), value, max_length })
    });
    let fields = embed["fields"].as_array().into_iter().flatten();
    let field_texts = fields.enumerate().flat_map(|(position, field)| {
        FIELD_TEXTS.map(|(key, max_length)| EmbedText {
            pointer: format!("/fields/{position}/{key}"),
            value: &field[key],
            max_length,
        })
    });
    optional_texts.chain(field_texts)
}

fn embed_length(embed: &Value) -> usize {
    let texts = embed_texts(embed).filter_map(|text| text.value.as_str());
    texts.map(|text| text.trim().chars().count()).sum()
}

// A scheduled notification's message, which the user writes

fn check_scheduled(payload: Json<'_>) -> Result<(), Invalid> {
    scheduled_message(payload)?;
    check_nothing_is_dropped(payload, Method::Discord, UNSUPPORTED_FIELDS)
}

/// Returns the user's own message, or else a summary of the `event` in the payload.
fn scheduled_message(payload: Json<'_>) -> Result<Value, Invalid> {
    let mut message = json!({});
    if let Some(content) = message_text(payload)? {
        check_length("content", &content, MAX_CONTENT_LENGTH)?;
        message["content"] = content.into();
    }
    if let Some(embeds) = field(payload, "embeds")
        && embeds.text() != "[]"
    {
        message["embeds"] = parse_embeds(embeds).map_err(|invalid| invalid.within("embeds"))?;
    }
    if message == json!({}) {
        let Some(event) = payload.get("event") else {
            return Err(Invalid::new("", "Discord needs `content`, `embeds` or `event`"));
        };
        let mut summary = Summary { title: "Scheduled notification".into(), ..Summary::default() };
        if let Some(address) = payload.str_at("contractConfig.address") {
            summary.add("Contract", &address);
        }
        summary.describe(Some(event));
        message["embeds"] = json!([summary_embed(&summary, BLUE)]);
    }
    for (name, max_length) in [
        ("username", MAX_USERNAME_LENGTH),
        ("avatar_url", MAX_URL_LENGTH),
        ("thread_name", MAX_THREAD_NAME_LENGTH),
    ] {
        if let Some(text) = string_field(payload, name)?
            && !text.trim().is_empty()
        {
            check_length(name, &text, max_length)?;
            message[name] = text.into();
        }
    }
    if let Some(tags) = field(payload, "applied_tags")
        && tags.text() != "[]"
    {
        if message.get("thread_name").is_none() {
            return Err(Invalid::new("applied_tags", "needs a `thread_name`, for the post to tag"));
        }
        message["applied_tags"] = parse_tags(tags)?.into();
    }
    Ok(without_mentions(message))
}

fn parse_tags(tags: Json<'_>) -> Result<Vec<String>, Invalid> {
    let ids: Vec<String> = tags.items().map(|tag| tag.plain().into()).collect();
    if !(1..=MAX_TAGS).contains(&ids.len()) || !ids.iter().all(|id| is_id(id)) {
        let problem = format!("must be an array of the numeric ids of up to {MAX_TAGS} tags");
        return Err(Invalid::new("applied_tags", problem));
    }
    Ok(ids)
}

fn parse_embeds(embeds: Json<'_>) -> Result<Value, Invalid> {
    let Ok(embeds) = serde_json::from_str::<Vec<Value>>(embeds.text()) else {
        return Err(Invalid::new("", "must be an array of embeds"));
    };
    let total_length: usize = embeds.iter().map(embed_length).sum();
    if embeds.len() > MAX_EMBEDS || total_length > MAX_EMBEDS_LENGTH {
        let problem = format!(
            "Discord takes {MAX_EMBEDS} embeds, with {MAX_EMBEDS_LENGTH} characters between them"
        );
        return Err(Invalid::new("", problem));
    }
    for (position, embed) in embeds.iter().enumerate() {
        check_embed(embed).map_err(|invalid| invalid.within(&position.to_string()))?;
    }
    Ok(embeds.into())
}

fn check_embed(embed: &Value) -> Result<(), Invalid> {
    let has_picture = embed["image"]["url"].is_string() || embed["thumbnail"]["url"].is_string();
    if embed_length(embed) == 0 && !has_picture {
        let problem = "must be an object with a title, description, field or image";
        return Err(Invalid::new("", problem));
    }

    let given = |name: &str| embed.get(name).filter(|value| !value.is_null());
    if let Some(fields) = given("fields")
        && fields.as_array().is_none_or(|fields| fields.len() > MAX_FIELDS)
    {
        return Err(Invalid::new("fields", format!("must be an array of at most {MAX_FIELDS}")));
    }
    if let Some(color) = given("color")
        && color.as_u64().is_none_or(|color| color > MAX_COLOR)
    {
        return Err(Invalid::new("color", format!("must be a whole number up to {MAX_COLOR}")));
    }
    if let Some(time) = given("timestamp")
        && time.as_str().is_none_or(|time| time.parse::<Timestamp>().is_err())
    {
        return Err(Invalid::new("timestamp", "must be an RFC 3339 time"));
    }
    if let Some(url) = given("url")
        && url.as_str().is_none_or(|url| !url.starts_with("http") || url.len() > MAX_URL_LENGTH)
    {
        let problem = format!("must be a URL of at most {MAX_URL_LENGTH} characters");
        return Err(Invalid::new("url", problem));
    }

    for text in embed_texts(embed) {
        let path = text.pointer.trim_start_matches('/').replace('/', ".");
        let value = text.value.as_str().ok_or_else(|| Invalid::new(&path, "must be a string"))?;
        check_length(&path, value, text.max_length)?;
    }
    Ok(())
}

// Sending, and the answers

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

struct Discord(TransportContext);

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
