//! A row as a DynamoDB item. Attribute names are short because they are billed with every item.

use std::collections::HashMap;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use bellhook_model::Timestamp;
use bellhook_store::ports::{Condition, Counters, Key, Row, Version};

pub type Item = HashMap<String, AttributeValue>;

pub const COUNTER_PREFIX: &str = "n:";

pub fn number(value: i64) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

pub fn text(value: &str) -> AttributeValue {
    AttributeValue::S(value.into())
}

pub fn key(key: &Key) -> Item {
    Item::from([("pk".into(), text(&key.partition)), ("sk".into(), text(&key.sort))])
}

pub fn whole(at: &Key, value: Vec<u8>, version: Version, expires_at: Option<Timestamp>) -> Item {
    let mut item = key(at);
    item.insert("val".into(), AttributeValue::B(Blob::new(value)));
    item.insert("ver".into(), number(version.0));
    item.extend(expires_at.map(|time| ("expires".into(), number(time.seconds()))));
    item
}

fn integer(attribute: &AttributeValue) -> Option<i64> {
    attribute.as_n().ok()?.parse().ok()
}

pub fn version(item: &Item) -> Option<Version> {
    item.get("ver").and_then(integer).map(Version)
}

/// `None` for an expired item, which DynamoDB may go on returning for days.
pub fn to_row(mut item: Item, now: Timestamp) -> Option<Row> {
    if item.get("expires").and_then(integer).is_some_and(|expiry| expiry <= now.seconds()) {
        return None;
    }
    let value = match item.remove("val") {
        Some(AttributeValue::B(blob)) => blob.into_inner(),
        _ => Vec::new(),
    };
    let counter = |(name, count): (&String, _)| {
        Some((name.strip_prefix(COUNTER_PREFIX)?.into(), integer(count)?))
    };
    Some(Row {
        key: Key::new(item.get("pk")?.as_s().ok()?, item.get("sk")?.as_s().ok()?),
        value,
        version: version(&item).unwrap_or(Version(0)),
        counters: item.iter().filter_map(counter).collect(),
    })
}

/// A condition expression and its values.
pub fn expression(condition: Condition, now: Timestamp) -> (Option<String>, Option<Item>) {
    let mut values = Item::from([(":now".into(), number(now.seconds()))]);
    let expression = match condition {
        Condition::Always => return (None, None),
        Condition::Absent => "attribute_not_exists(pk) OR expires <= :now",
        Condition::Is(version) => {
            values.insert(":ver".into(), number(version.0));
            "ver = :ver AND (attribute_not_exists(expires) OR expires > :now)"
        }
    };
    (Some(expression.into()), Some(values))
}

/// An update expression, with its names and values.
pub fn addition(
    amounts: &Counters,
    expires_at: Option<Timestamp>,
) -> (String, Option<HashMap<String, String>>, Option<Item>) {
    let (mut terms, mut names, mut values) = (Vec::new(), HashMap::new(), Item::new());
    for (n, (name, amount)) in amounts.iter().enumerate() {
        terms.push(format!("#n{n} :n{n}"));
        names.insert(format!("#n{n}"), format!("{COUNTER_PREFIX}{name}"));
        values.insert(format!(":n{n}"), number(*amount));
    }
    values.extend(expires_at.map(|time| (":expires".into(), number(time.seconds()))));
    let expiry = if expires_at.is_some() { "SET expires = :expires " } else { "" };
    (format!("{expiry}ADD {}", terms.join(", ")), Some(names), Some(values))
}
