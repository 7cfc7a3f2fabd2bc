//! Discord's embeds, and their limits. Lengths are in code points, with the markup counted.

use bellhook_model::json::Json;
use bellhook_model::text::shorten;
use bellhook_model::{Event, Invalid, Timestamp};
use serde_json::{Value, json};

use super::check_length;
use super::discord::escape;
use crate::Summary;
use crate::template::Template;

pub const MAX_EMBEDS: usize = 10;

/// Over all the embeds of one message.
pub const MAX_TEXT: usize = 6_000;

const MAX_FIELDS: usize = 25;
const TEXTS: [(&str, usize); 4] =
    [("/title", 256), ("/description", 4_096), ("/footer/text", 2_048), ("/author/name", 256)];
const FIELD_TEXTS: [(&str, usize); 2] = [("/name", 256), ("/value", 1_024)];

const BLUE: u32 = 0x3e63dd;
const AMBER: u32 = 0xf5a524;

pub fn of_event(template: Option<&Template>, event: &Event) -> Result<Value, Invalid> {
    let summary = Summary::of(event);
    let Some(template) = template else { return Ok(of_summary(&summary, event.is_notice())) };
    Ok(
        json!({ "description": fit(&template.render(event)?, 4_096), "color": BLUE, "timestamp": summary.time }),
    )
}

/// The link goes in the description: embeds that share a `url` are merged, and all but one hidden.
pub fn of_summary(summary: &Summary, is_warning: bool) -> Value {
    let title = if summary.title.trim().is_empty() { "(blank)" } else { &summary.title };
    let mut embed = json!({ "title": fit(&escape(title), 256), "color": if is_warning { AMBER } else { BLUE } });
    if let Some(time) = summary.time {
        embed["timestamp"] = json!(time);
    }
    if let Some(link) = &summary.link {
        embed["description"] = format!("[View the transaction]({link})").into();
    }
    let (mut room, mut fields) = (MAX_TEXT - length(&embed), Vec::new());
    for (label, value) in &summary.facts {
        let (name, value) = (fit(&escape(label), 256), fit(&escape(value), 1_024));
        let Some(left) = room.checked_sub(name.chars().count() + value.chars().count()) else {
            break;
        };
        fields.push(json!({ "name": name, "value": value, "inline": value.len() <= 30 }));
        room = left;
    }
    embed["fields"] = fields.into();
    embed
}

/// Cuts markup short, and leaves no backslash dangling.
fn fit(markup: &str, max: usize) -> String {
    let short = shorten(markup, max);
    match short.strip_suffix('…').filter(|_| short != markup) {
        Some(kept) => format!("{}…", kept.trim_end_matches('\\')),
        None => short.into(),
    }
}

fn fields(embed: &Value) -> &[Value] {
    embed["fields"].as_array().map_or(&[], Vec::as_slice)
}

/// Each text with its path and its limit.
fn texts(embed: &Value) -> impl Iterator<Item = (String, &Value, usize)> {
    let own = TEXTS
        .iter()
        .filter_map(|(path, max)| Some(((*path).to_owned(), embed.pointer(path)?, *max)));
    let of_fields = fields(embed).iter().enumerate().flat_map(|(position, field)| {
        FIELD_TEXTS
            .iter()
            .map(move |(path, max)| (format!("/fields/{position}{path}"), &field[&path[1..]], *max))
    });
    own.filter(|(_, text, _)| !text.is_null()).chain(of_fields)
}

pub fn length(embed: &Value) -> usize {
    texts(embed)
        .filter_map(|(_, text, _)| text.as_str())
        .map(|text| text.trim().chars().count())
        .sum()
}

/// Embeds that a user wrote.
pub fn check(embeds: Json<'_>) -> Result<Value, Invalid> {
    let embeds: Vec<Value> = serde_json::from_str(embeds.text())
        .map_err(|_| Invalid::new("", "must be an array of embeds"))?;
    if embeds.len() > MAX_EMBEDS || embeds.iter().map(length).sum::<usize>() > MAX_TEXT {
        return Err(Invalid::new("", "Discord takes 10 embeds, with 6000 characters between them"));
    }
    for (position, embed) in embeds.iter().enumerate() {
        check_one(embed).map_err(|invalid| invalid.within(&position.to_string()))?;
    }
    Ok(embeds.into())
}

fn check_one(embed: &Value) -> Result<(), Invalid> {
    let unless = |is_fine: bool, field: &str, problem: &str| {
        is_fine.then_some(()).ok_or_else(|| Invalid::new(field, problem))
    };
    let optional = |field: &str, is_fine: &dyn Fn(&Value) -> bool, problem| {
        unless(embed[field].is_null() || is_fine(&embed[field]), field, problem)
    };
    let has_picture =
        ["image", "thumbnail"].iter().any(|picture| embed[picture]["url"].is_string());
    unless(
        length(embed) > 0 || has_picture,
        "",
        "must be an object with a title, description, field or image",
    )?;
    optional(
        "fields",
        &|fields| fields.as_array().is_some_and(|fields| fields.len() <= MAX_FIELDS),
        "must be an array of at most 25",
    )?;
    optional(
        "color",
        &|color| color.as_u64().is_some_and(|color| color <= 0xff_ffff),
        "must be a whole number up to 16777215",
    )?;
    optional(
        "timestamp",
        &|time| time.as_str().is_some_and(|time| time.parse::<Timestamp>().is_ok()),
        "must be an RFC 3339 time",
    )?;
    optional(
        "url",
        &|url| url.as_str().is_some_and(|url| url.starts_with("http") && url.len() <= 2_048),
        "must be a URL of at most 2048 characters",
    )?;
    texts(embed).try_for_each(|(path, text, max)| {
        let field = path[1..].replace('/', ".");
        check_length(
            &field,
            text.as_str().ok_or_else(|| Invalid::new(&field, "must be a string"))?,
            max,
        )
    })
}
