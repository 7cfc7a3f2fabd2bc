//! The filters that a template may use. None makes a value much larger than it was.

use bellhook_model::text::shorten;
use minijinja::value::ValueKind;
use minijinja::{Environment, Value};

use super::is_nothing;
use crate::summary::with_decimals;

pub const FILTERS: &[&str] =
    &["decimals", "default", "join", "length", "lower", "short", "truncate", "upper"];
pub const TESTS: &[&str] = &["defined"];

/// What a filter looks at of a long text, in code points.
const MAX_TEXT: usize = 8_000;

pub fn add_to(environment: &mut Environment<'_>) {
    let text = |value: &Value| shorten(&to_text(value), MAX_TEXT).into_owned();
    environment.add_filter("decimals", move |value: Value, decimals: u8| {
        with_decimals(&text(&value), decimals)
    });
    environment.add_filter(
        "default",
        |value: Value, instead: Value| if is_nothing(&value) { instead } else { value },
    );
    environment.add_filter("length", |value: Value| value.len().unwrap_or(0));
    environment.add_filter("lower", move |value: Value| text(&value).to_lowercase());
    environment.add_filter("upper", move |value: Value| text(&value).to_uppercase());
    environment.add_filter("truncate", move |value: Value, length: usize| {
        shorten(&text(&value), length).into_owned()
    });
    environment.add_filter("join", move |value: Value, separator: Option<String>| {
        let items: Vec<_> =
            value.try_iter().into_iter().flatten().take(100).map(|item| text(&item)).collect();
        shorten(&items.join(&shorten(separator.as_deref().unwrap_or(", "), 10)), MAX_TEXT)
            .into_owned()
    });
    environment.add_filter("short", move |value: Value| {
        match &text(&value).chars().collect::<Vec<_>>()[..] {
            all if all.len() > 12 => {
                all[..4].iter().chain(&['…']).chain(&all[all.len() - 4..]).collect::<String>()
            }
            all => all.iter().collect(),
        }
    });
    environment.add_test("defined", |value: Value| !is_nothing(&value));
}

pub fn to_text(value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.into(),
        None if is_nothing(value) => String::new(),
        None => to_json(value),
    }
}

pub fn to_json(value: &Value) -> String {
    let items = || value.try_iter().into_iter().flatten();
    let member = |key: Value| {
        format!("{}:{}", to_json(&key), to_json(&value.get_item(&key).unwrap_or_default()))
    };
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => "null".into(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number => value.to_string(),
        ValueKind::String if value.is_safe() => value.to_string(),
        ValueKind::Seq | ValueKind::Iterable => {
            format!("[{}]", items().map(|item| to_json(&item)).collect::<Vec<_>>().join(","))
        }
        ValueKind::Map => format!("{{{}}}", items().map(member).collect::<Vec<_>>().join(",")),
        _ => serde_json::Value::from(value.to_string()).to_string(),
    }
}
