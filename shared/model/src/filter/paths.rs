//! Catching a misspelt field in `where`, which would otherwise silently match nothing.

use crate::Invalid;
use crate::text::suggest;

pub const EVENT: &[&str] = &[
    "data",
    "event_id",
    "event_type",
    "action",
    "timestamp",
    "user_id",
    "entity_id",
    "entity_type",
    "observation_id",
    "source_id",
    "idempotency_key",
    "agent_thumbprint",
    "observation_source",
    "fields_changed",
    "relationship_type",
    "source_entity_id",
    "target_entity_id",
    "source_peer_id",
];
const STELLAR_DATA: &[&str] =
    &["network", "ledger", "id", "tx_hash", "type", "topics", "value", "token", "xdr", "undecoded"];
const TOKEN: &[&str] = &[
    "from",
    "to",
    "spender",
    "account",
    "amount",
    "authorized",
    "expiration_ledger",
    "asset",
    "decimals",
    "memo",
    "memo_type",
];
const XDR: &[&str] = &["topics", "value"];

/// An application's `data` may hold anything; that of a contract event has a known shape.
pub fn check(path: &str, only_stellar: bool) -> Result<(), Invalid> {
    let parts: Vec<&str> = path.split('.').collect();
    if parts.contains(&"") || path.contains(['[', ']']) {
        return Err(Invalid::new(path, "must be names or positions joined by dots: data.topics.1"));
    }
    let among = |name: &str, known: &[&str]| match known.contains(&name) {
        true => Ok(()),
        false => {
            Err(Invalid::new(path, format!("unknown field `{name}`; {}", suggest(name, known))))
        }
    };
    let no_parts = |name: &str| Err(Invalid::new(path, format!("`{name}` has no fields")));
    among(parts[0], EVENT)?;
    match parts[..] {
        [_] | ["fields_changed", _] => Ok(()),
        ["data", ..] if !only_stellar => Ok(()),
        ["data", "topics", position, ..] if position.parse::<usize>().is_err() => {
            Err(Invalid::new(path, "topics are numbered from 0, as in data.topics.1"))
        }
        ["data", "topics" | "value" | "undecoded", ..] => Ok(()),
        ["data", "token", name] => among(name, TOKEN),
        ["data", "xdr", name, ..] => among(name, XDR),
        ["data", name] => among(name, STELLAR_DATA),
        ["data", "token", name, ..] => among(name, TOKEN).and_then(|()| no_parts(name)),
        ["data", name, ..] => among(name, STELLAR_DATA).and_then(|()| no_parts(name)),
        _ => no_parts(parts[0]),
    }
}
