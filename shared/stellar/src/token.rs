//! The fields that SEP-41 and CAP-67 token events have in common.

use serde_json::{Map, Value, json};
use stellar_xdr::ScVal;

use crate::network::asset_contract;
use crate::value::to_json;

const ASSET_DECIMALS: u32 = 7;

/// `None` unless the event has the shape of a token's.
pub fn token(
    name: &str,
    topics: &[ScVal],
    value: &ScVal,
    contract: &str,
    passphrase: &str,
) -> Option<Value> {
    let parties: Vec<_> =
        topics.iter().skip(1).take_while(|topic| matches!(topic, ScVal::Address(_))).collect();
    // Before protocol 23 the administrator came first in `mint`, `clawback` and `set_authorized`.
    let roles: &[(&str, &ScVal)] = match (name, &parties[..]) {
        ("transfer", &[from, to]) => &[("from", from), ("to", to)],
        ("approve", &[from, spender]) => &[("from", from), ("spender", spender)],
        ("mint", &[to] | &[_, to]) => &[("to", to)],
        ("burn" | "fee", &[from]) | ("clawback", &[from] | &[_, from]) => &[("from", from)],
        ("set_authorized", &[account] | &[_, account]) => &[("account", account)],
        _ => return None,
    };
    let mut fields: Map<_, _> =
        roles.iter().map(|(role, party)| ((*role).into(), to_json(party))).collect();
    let mut set = |field: &str, value: Value| fields.insert(field.into(), value);

    if name == "set_authorized" {
        let ScVal::Bool(authorized) = part(value, 0, &["authorize", "authorized"])? else {
            return None;
        };
        set("authorized", json!(authorized));
    } else {
        let ScVal::I128(amount) = part(value, 0, &["amount"])? else { return None };
        set("amount", amount.to_string().into());
    }
    if let ("approve", Some(ScVal::U32(ledger))) =
        (name, part(value, 1, &["live_until_ledger", "expiration_ledger"]))
    {
        set("expiration_ledger", json!(ledger));
    }
    let memo = member(value, &["to_muxed_id"]);
    let memo_type = match memo {
        Some(ScVal::U64(_)) => Some("id"),
        Some(ScVal::String(_)) => Some("text"),
        Some(ScVal::Bytes(_)) => Some("hash"),
        _ => None,
    };
    if let Some((memo, memo_type)) = memo.zip(memo_type) {
        set("memo", to_json(memo));
        set("memo_type", memo_type.into());
    }

    // Any contract can claim to be an asset, so the claim is checked against its address.
    let claimed = match topics.last() {
        Some(ScVal::String(asset)) => str::from_utf8(asset.as_ref()).ok(),
        _ => Some("native"),
    };
    if let Some(asset) =
        claimed.filter(|asset| asset_contract(passphrase, asset).as_deref() == Some(contract))
    {
        set("asset", asset.into());
        set("decimals", ASSET_DECIMALS.into());
    } else if name == "fee" {
        return None;
    }
    Some(fields.into())
}

/// Part of an event's data, which may be a map, a tuple, or its first part alone.
fn part<'a>(value: &'a ScVal, position: usize, names: &[&str]) -> Option<&'a ScVal> {
    match value {
        ScVal::Map(_) => member(value, names),
        ScVal::Vec(items) => items.as_ref()?.get(position),
        alone => (position == 0).then_some(alone),
    }
}

fn member<'a>(value: &'a ScVal, names: &[&str]) -> Option<&'a ScVal> {
    let ScVal::Map(Some(entries)) = value else { return None };
    let is_named = |key: &ScVal| match key {
        ScVal::Symbol(key) => names.iter().any(|name| name.as_bytes() == key.as_slice()),
        _ => false,
    };
    entries.iter().find(|entry| is_named(&entry.key)).map(|entry| &entry.val)
}
