//! A contract's values as JSON that a person can read, and from which nothing is missing.

use serde_json::{Map, Value, json};
use stellar_xdr::{ContractExecutable, Limits, ReadXdr, ScError, ScMapEntry, ScVal, WriteXdr};

/// Enough for any value that fits within an event's 64 levels.
const XDR_DEPTH: u32 = 256;

/// `None` for base64 XDR that this version cannot read.
pub fn decode(xdr: &str) -> Option<Value> {
    read(xdr).as_ref().map(to_json)
}

pub(crate) fn read(xdr: &str) -> Option<ScVal> {
    ScVal::from_xdr_base64(xdr, Limits { depth: XDR_DEPTH, len: xdr.len() }).ok()
}

pub(crate) fn to_json(value: &ScVal) -> Value {
    match value {
        ScVal::Void => Value::Null,
        ScVal::Bool(value) => json!(value),
        ScVal::U32(number) => json!(number),
        ScVal::I32(number) => json!(number),
        ScVal::U64(number) => number.to_string().into(),
        ScVal::I64(number) => number.to_string().into(),
        ScVal::Timepoint(seconds) => seconds.0.to_string().into(),
        ScVal::Duration(seconds) => seconds.0.to_string().into(),
        ScVal::U128(number) => number.to_string().into(),
        ScVal::I128(number) => number.to_string().into(),
        ScVal::U256(number) => number.to_string().into(),
        ScVal::I256(number) => number.to_string().into(),
        ScVal::Bytes(bytes) => hex::encode(bytes).into(),
        ScVal::String(bytes) | ScVal::ExecutableTag(bytes) => text(bytes.as_ref()),
        ScVal::Symbol(bytes) => text(bytes.as_ref()),
        ScVal::Address(address) => address.to_string().into(),
        ScVal::Vec(items) => items.iter().flat_map(|items| items.iter()).map(to_json).collect(),
        ScVal::Map(entries) => map(entries.as_ref().map_or(&[], |entries| entries.as_slice())),
        ScVal::Error(error) => host_error(error),
        ScVal::LedgerKeyContractInstance => json!({ "ledger_key": "contract_instance" }),
        ScVal::LedgerKeyNonce(key) => {
            json!({ "ledger_key": "nonce", "nonce": key.nonce.to_string() })
        }
        ScVal::ContractInstance(instance) => json!({
            "executable": executable(&instance.executable),
            "storage": map(instance.storage.as_ref().map_or(&[], |entries| entries.as_slice())),
        }),
    }
}

/// A contract's strings are any bytes at all.
fn text(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| json!({ "hex": hex::encode(bytes) }), Value::from)
}

/// An object if each key has a spelling of its own, and otherwise a list of entries.
fn map(entries: &[ScMapEntry]) -> Value {
    let pairs: Vec<_> =
        entries.iter().map(|entry| (to_json(&entry.key), to_json(&entry.val))).collect();
    let names: Option<Vec<_>> = pairs.iter().map(|(key, _)| spell(key)).collect();
    let distinct = |names: &Vec<String>| {
        names.iter().collect::<std::collections::HashSet<_>>().len() == names.len()
    };
    match names.filter(distinct) {
        Some(names) => names
            .into_iter()
            .zip(pairs)
            .map(|(name, (_, value))| (name, value))
            .collect::<Map<_, _>>()
            .into(),
        None => {
            pairs.into_iter().map(|(key, value)| json!({ "key": key, "value": value })).collect()
        }
    }
}

fn spell(key: &Value) -> Option<String> {
    match key {
        Value::Object(_) => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => Some(items.iter().map(spell).collect::<Option<Vec<_>>>()?.join(",")),
        scalar => Some(scalar.to_string()),
    }
}

fn host_error(error: &ScError) -> Value {
    match error {
        ScError::Contract(code) => json!({ "type": "contract", "code": code }),
        ScError::WasmVm(code)
        | ScError::Context(code)
        | ScError::Storage(code)
        | ScError::Object(code)
        | ScError::Crypto(code)
        | ScError::Events(code)
        | ScError::Budget(code)
        | ScError::Value(code)
        | ScError::Auth(code) => {
            json!({ "type": "system", "code": *code as i32, "value": format!("scec{}", code.name()) })
        }
    }
}

fn executable(executable: &ContractExecutable) -> Value {
    match executable {
        ContractExecutable::Wasm(hash) => json!({ "wasm": hash.to_string() }),
        ContractExecutable::StellarAsset => json!("stellar_asset"),
        other => json!({ "xdr": other.to_xdr_base64(Limits::none()).ok() }),
    }
}
