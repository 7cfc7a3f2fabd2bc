//! Values as `/api/events` has always spelt them.

use serde_json::{Value, json};
use stellar_xdr::ScVal;

use crate::value::{read, to_json};

/// Text as it is, small values as JSON, and anything that holds a wide integer as its XDR.
pub fn legacy_text(xdr: &str) -> String {
    match read(xdr).as_ref().and_then(small) {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => xdr.into(),
    }
}

fn small(value: &ScVal) -> Option<Value> {
    match value {
        ScVal::Bytes(bytes) => Some(json!({ "type": "Buffer", "data": bytes.as_slice() })),
        ScVal::Vec(items) => items.iter().flat_map(|items| items.iter()).map(small).collect(),
        ScVal::Map(entries) => {
            let name = |key| {
                small(key).map(|key| key.as_str().map_or_else(|| key.to_string(), String::from))
            };
            entries
                .iter()
                .flat_map(|entries| entries.iter())
                .map(|entry| name(&entry.key).zip(small(&entry.val)))
                .collect()
        }
        ScVal::Void
        | ScVal::Bool(_)
        | ScVal::U32(_)
        | ScVal::I32(_)
        | ScVal::Error(_)
        | ScVal::String(_)
        | ScVal::Symbol(_)
        | ScVal::Address(_) => Some(to_json(value)),
        _ => None,
    }
}
