//! Turns an event into an embed, within Discord's limits.

use bellhook_model::text::shorten;
use bellhook_model::{Event, Invalid};
use serde_json::{Value, json};

use super::limits::{
    MAX_AUTHOR_LENGTH, MAX_DESCRIPTION_LENGTH, MAX_EMBEDS_LENGTH, MAX_FIELD_NAME_LENGTH,
    MAX_FIELD_VALUE_LENGTH, MAX_FOOTER_LENGTH, MAX_TITLE_LENGTH,
};
use crate::defang;
use crate::summary::Summary;
use crate::template::Template;

pub const BLUE: u32 = 0x3e63dd;
const AMBER: u32 = 0xf5a524;

/// Fields with values up to this long are shown side by side.
const MAX_INLINE_BYTES: usize = 30;

/// Escapes text from an event. Discord shows `https\://example\.com` without the backslashes, and
/// does not link it.
pub fn escape(text: &str) -> String {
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

pub fn without_mentions(mut message: Value) -> Value {
    message["allowed_mentions"] = json!({ "parse": [] });
    message
}

pub fn preview(template: Option<&Template>, event: &Event) -> Result<String, Invalid> {
    let embed = event_embed(template, event)?;
    Ok(without_mentions(json!({ "embeds": [embed] })).to_string())
}

pub fn event_embed(template: Option<&Template>, event: &Event) -> Result<Value, Invalid> {
    let summary = Summary::of(event);
    let Some(template) = template else {
        let color = if summary.needs_attention { AMBER } else { BLUE };
        return Ok(summary_embed(&summary, color));
    };
    let description = shorten_markup(&template.render(event)?, MAX_DESCRIPTION_LENGTH);
    Ok(json!({ "description": description, "color": BLUE, "timestamp": summary.time }))
}

pub fn summary_embed(summary: &Summary, color: u32) -> Value {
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
pub struct EmbedText<'a> {
    /// A JSON pointer from the embed to the text.
    pub pointer: String,
    pub value: &'a Value,
    pub max_length: usize,
}

pub fn embed_texts(embed: &Value) -> impl Iterator<Item = EmbedText<'_>> {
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

pub fn embed_length(embed: &Value) -> usize {
    let texts = embed_texts(embed).filter_map(|text| text.value.as_str());
    texts.map(|text| text.trim().chars().count()).sum()
}
