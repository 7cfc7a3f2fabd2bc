//! A scheduled notification's message, which the user writes.

use bellhook_model::json::Json;
use bellhook_model::subscription::Method;
use bellhook_model::{Invalid, Timestamp};
use serde_json::{Value, json};

use super::is_id;
use super::limits::{
    MAX_COLOR, MAX_CONTENT_LENGTH, MAX_EMBEDS, MAX_EMBEDS_LENGTH, MAX_FIELDS, MAX_TAGS,
    MAX_THREAD_NAME_LENGTH, MAX_URL_LENGTH, MAX_USERNAME_LENGTH,
};
use super::message::{BLUE, embed_length, embed_texts, summary_embed, without_mentions};
use crate::channels::common::scheduled::{
    check_length, check_nothing_is_dropped, field, message_text, string_field,
};
use crate::summary::Summary;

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

pub fn check_scheduled(payload: Json<'_>) -> Result<(), Invalid> {
    scheduled_message(payload)?;
    check_nothing_is_dropped(payload, Method::Discord, UNSUPPORTED_FIELDS)
}

/// Returns the user's own message, or else a summary of the `event` in the payload.
pub fn scheduled_message(payload: Json<'_>) -> Result<Value, Invalid> {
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
