//! Messages to Discord's webhooks. This file describes the channel and checks its addresses.

mod limits;
mod message;
mod scheduled;
mod transport;

use bellhook_model::address::{HIDDEN_PATH, as_url};
use url::Url;

use super::common::channel::{AddressRules, Channel, Service};
use super::common::http::query_value;
use crate::markup::Markup;
use limits::{MAX_TAGS, MAX_THREAD_NAME_LENGTH};
use message::{escape, preview};
use scheduled::check_scheduled;
use transport::Discord;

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
