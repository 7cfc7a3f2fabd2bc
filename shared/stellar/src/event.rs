//! From an entry of `getEvents` to a Bellhook event.

use std::borrow::Cow;

use bellhook_model::event::{STELLAR_ENTITY_TYPE, STELLAR_PREFIX};
use bellhook_model::ids::derived_event_id;
use bellhook_model::source::Cursor;
use bellhook_model::text::{one_line, shorten};
use bellhook_model::{Event, Invalid, Timestamp, UserId};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use stellar_xdr::ScVal;

use crate::Network;
use crate::token::token;
use crate::value::{read, to_json};

/// In code points, so that the event's type stays within its 256 bytes.
const MAX_NAME_LENGTH: usize = 60;

pub fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    Invalid::check_label(field, name, 4 * MAX_NAME_LENGTH)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    id: Cursor,
    ledger_closed_at: Timestamp,
    #[serde(borrow)]
    contract_id: Cow<'a, str>,
    #[serde(borrow)]
    tx_hash: Cow<'a, str>,
    in_successful_contract_call: Option<bool>,
    topic: Option<Vec<String>>,
    #[serde(borrow)]
    value: Cow<'a, str>,
}

/// An entry that cannot become an event.
#[derive(Debug)]
pub struct Unusable {
    /// Whose it is, if even that can be told.
    pub contract: Option<String>,
    pub reason: String,
}

pub struct ContractEvent<'a> {
    wire: Wire<'a>,
    topics: Vec<Option<ScVal>>,
    name: String,
}

#[derive(Serialize)]
struct Shape<'a> {
    event_id: String,
    event_type: String,
    entity_type: &'a str,
    entity_id: &'a str,
    user_id: &'a UserId,
    timestamp: Timestamp,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
    network: &'a str,
    ledger: u32,
    id: Cursor,
    tx_hash: &'a str,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    topics: Vec<Option<Value>>,
    value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<Value>,
    xdr: Xdr<'a>,
    /// The parts that are null because they could not be decoded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    undecoded: Vec<String>,
}

#[derive(Serialize)]
struct Xdr<'a> {
    topics: &'a [String],
    value: &'a str,
}

impl<'a> ContractEvent<'a> {
    pub fn parse(entry: &'a RawValue) -> Result<Self, Unusable> {
        let wire: Wire<'a> = serde_json::from_str(entry.get()).map_err(|error| {
            let entry: Value = serde_json::from_str(entry.get()).unwrap_or_default();
            Unusable {
                contract: entry["contractId"].as_str().map(String::from),
                reason: error.to_string(),
            }
        })?;
        let topics: Vec<_> = wire.topic.iter().flatten().map(|topic| read(topic)).collect();
        let name = topics.iter().flatten().find_map(name_in).unwrap_or_else(|| "unnamed".into());
        Ok(Self { wire, topics, name })
    }

    pub fn position(&self) -> Cursor {
        self.wire.id
    }

    pub fn contract(&self) -> &str {
        &self.wire.contract_id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Nodes before version 23 also list diagnostics, and the events of calls that were rolled
    /// back. A failed transaction does pay its fee.
    pub fn took_effect(&self) -> bool {
        self.wire.kind != "diagnostic"
            && (self.wire.in_successful_contract_call != Some(false) || self.name == "fee")
    }

    pub fn to_event(&self, user: &UserId, passphrase: &str) -> Result<Event, Unusable> {
        let value = read(&self.wire.value);
        let token = self.topics.iter().cloned().collect::<Option<Vec<_>>>().zip(value.as_ref());
        let token = token.and_then(|(topics, value)| {
            self::token(&self.name, &topics, value, self.contract(), passphrase)
        });
        let topics = self.topics.iter().map(|topic| topic.as_ref().map(to_json));

        // A value too deep or too large for an event is left to its XDR, and then the topics are.
        Event::of(&self.shape(
            user,
            passphrase,
            topics.clone().collect(),
            value.as_ref().map(to_json),
            token.clone(),
        ))
        .or_else(|_| Event::of(&self.shape(user, passphrase, topics.collect(), None, token)))
        .or_else(|_| {
            Event::of(&self.shape(user, passphrase, vec![None; self.topics.len()], None, None))
        })
        .map_err(|invalid| Unusable {
            contract: Some(self.contract().into()),
            reason: invalid.to_string(),
        })
    }

    fn shape<'s>(
        &'s self,
        user: &'s UserId,
        passphrase: &'s str,
        topics: Vec<Option<Value>>,
        value: Option<Value>,
        token: Option<Value>,
    ) -> Shape<'s> {
        let Wire { kind, id, tx_hash, .. } = &self.wire;
        let missing_topics = topics.iter().enumerate().filter(|(_, topic)| topic.is_none());
        let mut undecoded: Vec<_> =
            missing_topics.map(|(position, _)| format!("topics.{position}")).collect();
        undecoded.extend(value.is_none().then(|| "value".into()));
        Shape {
            // Ids recur after a network reset, and the hash tells them apart.
            event_id: derived_event_id(&[passphrase, tx_hash, &id.to_string()].map(str::as_bytes)),
            event_type: format!("{STELLAR_PREFIX}{}", self.name),
            entity_type: STELLAR_ENTITY_TYPE,
            entity_id: self.contract(),
            user_id: user,
            timestamp: self.wire.ledger_closed_at,
            data: Data {
                network: Network::label(passphrase),
                ledger: id.ledger(),
                id: *id,
                tx_hash,
                kind: (kind != "contract").then_some(kind),
                topics,
                value,
                token,
                xdr: Xdr {
                    topics: self.wire.topic.as_deref().unwrap_or_default(),
                    value: &self.wire.value,
                },
                undecoded,
            },
        }
    }
}

fn name_in(topic: &ScVal) -> Option<String> {
    let bytes: &[u8] = match topic {
        ScVal::Symbol(name) => name.as_ref(),
        ScVal::String(name) => name.as_ref(),
        _ => return None,
    };
    let name = String::from_utf8_lossy(bytes);
    (!name.is_empty()).then(|| one_line(&shorten(&name, MAX_NAME_LENGTH)).into())
}
