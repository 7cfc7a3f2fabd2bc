//! Turns an entry of a `getEvents` response into a Bellhook event.

use std::borrow::Cow;

use bellhook_model::event::{STELLAR_ENTITY_TYPE, STELLAR_PREFIX};
use bellhook_model::ids::derived_event_id;
use bellhook_model::json::Canonical;
use bellhook_model::source::{Cursor, UPGRADE_EVENT};
use bellhook_model::text::{one_line, shorten};
use bellhook_model::{Event, Invalid, Timestamp, UserId};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use stellar_xdr::ScVal;

use crate::Network;
use crate::contract_info::{ContractInfo, Naming};
use crate::executable::{Executable, Upgrade};
use crate::field_names::named_fields;
use crate::spec::Spec;
use crate::token::{token_fields, verified_asset};
use crate::value::{UNNAMED_EVENT, parse_xdr, text_of, to_json};

/// The longest event name, in code points. At four bytes each, the event's type fits in 256 bytes.
const MAX_NAME_LENGTH: usize = 60;

/// Checks an event name that a user has given.
pub fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    Invalid::check_label(field, name, MAX_NAME_LENGTH * char::MAX_LEN_UTF8)
}

/// An event as the RPC sends it. The topics and the value are base64 XDR.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RpcEntry<'a> {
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
    /// The contract that emitted the entry, if that much can be read.
    pub contract: Option<String>,
    /// The entry's ledger, if that much can be read.
    pub ledger: Option<u32>,
    pub reason: String,
}

/// An entry with its topics decoded, which is enough to decide whether any source wants it.
pub struct ContractEvent<'a> {
    entry: RpcEntry<'a>,
    /// A topic that cannot be decoded is `None`.
    topics: Vec<Option<ScVal>>,
    /// The first topic that is text, such as `transfer`.
    name: String,
    /// The second part of a two-part name.
    action: Option<String>,
}

/// The parts of an event that are given as JSON. A part that is `None` is given only as XDR.
struct Decoded {
    topics: Vec<Option<Value>>,
    value: Option<Value>,
    token: Option<Value>,
    fields: Option<Value>,
    factory: Option<String>,
    source_name: Option<String>,
    /// The event may have `fields` or a claim that could not be given.
    is_spec_unavailable: bool,
}

/// The JSON of a contract event, as subscribers get it.
#[derive(Serialize)]
struct EventBody<'a> {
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
    action: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    factory: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_name: Option<&'a str>,
    topics: &'a [Option<Value>],
    value: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<&'a Value>,
    xdr: Xdr<'a>,
    /// The parts that are null because they could not be decoded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    undecoded: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    spec_unavailable: bool,
}

#[derive(Serialize)]
struct Xdr<'a> {
    topics: &'a [String],
    value: &'a str,
}

impl<'a> ContractEvent<'a> {
    pub fn parse(json: &'a RawValue) -> Result<Self, Unusable> {
        let entry: RpcEntry<'a> = serde_json::from_str(json.get()).map_err(|error| {
            let entry: Value = serde_json::from_str(json.get()).unwrap_or_default();
            let position = Cursor::deserialize(&entry["id"]).ok();
            let named_ledger = u32::deserialize(&entry["ledger"]).ok();
            Unusable {
                contract: entry["contractId"].as_str().map(String::from),
                ledger: position.map(Cursor::ledger).or(named_ledger),
                reason: error.to_string(),
            }
        })?;
        let topics: Vec<Option<ScVal>> =
            entry.topic.iter().flatten().map(|topic| parse_xdr(topic)).collect();
        let name = topics
            .iter()
            .flatten()
            .find_map(name_from_topic)
            .unwrap_or_else(|| UNNAMED_EVENT.into());
        let action = match topics.as_slice() {
            [Some(ScVal::String(_)), Some(action @ ScVal::Symbol(_)), ..] => {
                name_from_topic(action)
            }
            _ => None,
        };
        Ok(Self { entry, topics, name, action })
    }

    pub fn position(&self) -> Cursor {
        self.entry.id
    }

    pub fn closed_at(&self) -> Timestamp {
        self.entry.ledger_closed_at
    }

    pub fn contract(&self) -> &str {
        &self.entry.contract_id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The Symbol that follows a String namespace, as `swap` follows `"SoroswapPair"`, or else the
    /// name.
    pub fn action(&self) -> &str {
        self.action.as_deref().unwrap_or(&self.name)
    }

    /// Whether the network itself reports that the contract's code was replaced. A contract can
    /// emit the same topics, but not with this type.
    pub fn is_upgrade(&self) -> bool {
        self.entry.kind == "system" && self.name == UPGRADE_EVENT
    }

    /// The code before and after, if the event [is an upgrade](Self::is_upgrade).
    pub fn upgrade(&self) -> Option<Upgrade> {
        let executable =
            |position: usize| Executable::from_topic(self.topics.get(position)?.as_ref()?);
        self.is_upgrade().then(|| Upgrade { old: executable(1), new: executable(2) })
    }

    /// RPC nodes before version 23 also list diagnostics, and the events of calls that were rolled
    /// back. Neither took effect, except that a failed transaction still pays its fee.
    pub fn took_effect(&self) -> bool {
        self.entry.kind != "diagnostic"
            && (self.entry.in_successful_contract_call != Some(false) || self.name == "fee")
    }

    /// The asset whose built-in contract emitted the event, if its address proves that.
    pub(crate) fn proven_asset(&self, passphrase: &str) -> Option<&str> {
        verified_asset(&self.all_topics()?, self.contract(), passphrase)
    }

    /// The event with only `data.topics` and `data.value`, which depend on no look-up. `None` if
    /// they are too deep.
    pub fn topics_and_value(&self) -> Option<Canonical> {
        let topics: Vec<_> = self.topics.iter().map(|topic| topic.as_ref().map(to_json)).collect();
        let value = parse_xdr::<ScVal>(&self.entry.value).as_ref().map(to_json);
        Canonical::of(&json!({ "data": { "topics": topics, "value": value } })).ok()
    }

    pub fn to_event(
        &self,
        user: &UserId,
        passphrase: &str,
        naming: Naming,
    ) -> Result<Event, Unusable> {
        let mut decoded = self.decode(passphrase, naming);
        let mut event = Event::of(&self.body(user, passphrase, &decoded));
        // If the event is too deep or too large, leave out its fields. Then give its value only as
        // XDR, and then its topics too.
        if event.is_err() && decoded.fields.take().is_some() {
            decoded.is_spec_unavailable = true;
            event = Event::of(&self.body(user, passphrase, &decoded));
        }
        if event.is_err() {
            decoded.value = None;
            event = Event::of(&self.body(user, passphrase, &decoded));
        }
        if event.is_err() {
            decoded.topics.fill(None);
            decoded.token = None;
            event = Event::of(&self.body(user, passphrase, &decoded));
        }
        event.map_err(|invalid| self.unusable(invalid.to_string()))
    }

    pub fn unusable(&self, reason: String) -> Unusable {
        let contract = Some(self.contract().into());
        Unusable { contract, ledger: Some(self.position().ledger()), reason }
    }

    fn decode(&self, passphrase: &str, naming: Naming) -> Decoded {
        let value: Option<ScVal> = parse_xdr(&self.entry.value);
        let mut decoded = Decoded {
            topics: self.topics.iter().map(|topic| topic.as_ref().map(to_json)).collect(),
            value: value.as_ref().map(to_json),
            token: value.as_ref().and_then(|value| self.token(value, passphrase)),
            fields: None,
            factory: naming.factory.map(String::from),
            source_name: naming.source_name.map(String::from),
            is_spec_unavailable: false,
        };
        if let Some(contract) = naming.contract {
            decoded.add_claim(contract);
        }
        if let Some(upgrade) = self.upgrade() {
            decoded.fields = Some(upgrade.to_json());
        } else if let Some(names) = naming.field_names {
            let fields = named_fields(names, &decoded.topics, decoded.value.as_ref());
            decoded.fields = Some(fields.into());
        } else if let Some(contract) = naming.contract {
            match contract.specs_at(self.position()) {
                Some(specs) => decoded.fields = self.declared_fields(&specs, value.as_ref()),
                None => decoded.is_spec_unavailable = true,
            }
        }
        decoded
    }

    /// If the event may be from any of several codes, their specs must all read it alike.
    fn declared_fields(&self, specs: &[&Spec], value: Option<&ScVal>) -> Option<Value> {
        let topics = self.all_topics()?;
        let value = value?;
        let mut readings = specs.iter().map(|spec| spec.fields(&topics, value));
        let fields = readings.next()??;
        readings.all(|other| other.as_ref() == Some(&fields)).then_some(fields.into())
    }

    fn token(&self, value: &ScVal, passphrase: &str) -> Option<Value> {
        token_fields(&self.name, &self.all_topics()?, value, self.contract(), passphrase)
    }

    /// Returns `None` if any topic cannot be decoded.
    fn all_topics(&self) -> Option<Vec<&ScVal>> {
        self.topics.iter().map(Option::as_ref).collect()
    }

    fn body<'s>(
        &'s self,
        user: &'s UserId,
        passphrase: &'s str,
        decoded: &'s Decoded,
    ) -> EventBody<'s> {
        let RpcEntry { kind, id, tx_hash, .. } = &self.entry;
        EventBody {
            // The RPC's ids recur after a network reset, so the transaction's hash is included.
            event_id: derived_event_id(&[passphrase, tx_hash, &id.to_string()].map(str::as_bytes)),
            event_type: format!("{STELLAR_PREFIX}{}", self.name),
            entity_type: STELLAR_ENTITY_TYPE,
            entity_id: self.contract(),
            user_id: user,
            timestamp: self.entry.ledger_closed_at,
            data: Data {
                network: Network::label(passphrase),
                ledger: id.ledger(),
                id: *id,
                tx_hash,
                kind: (kind != "contract").then_some(kind),
                action: self.action(),
                factory: decoded.factory.as_deref(),
                source_name: decoded.source_name.as_deref(),
                fields: decoded.fields.as_ref(),
                topics: &decoded.topics,
                value: decoded.value.as_ref(),
                token: decoded.token.as_ref(),
                xdr: Xdr {
                    topics: self.entry.topic.as_deref().unwrap_or_default(),
                    value: &self.entry.value,
                },
                undecoded: decoded.missing_paths(),
                spec_unavailable: decoded.is_spec_unavailable,
            },
        }
    }
}

impl Decoded {
    fn add_claim(&mut self, contract: &ContractInfo) {
        let Some(token) = self.token.as_mut().filter(|token| token.get("asset").is_none()) else {
            return;
        };
        match &contract.claim {
            Some(claim) => claim.add_to(token),
            None => self.is_spec_unavailable = true,
        }
    }

    /// The paths within `data` of the parts that are given only as XDR.
    fn missing_paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (position, topic) in self.topics.iter().enumerate() {
            if topic.is_none() {
                paths.push(format!("topics.{position}"));
            }
        }
        if self.value.is_none() {
            paths.push("value".into());
        }
        paths
    }
}

fn name_from_topic(topic: &ScVal) -> Option<String> {
    let bytes = text_of(topic)?;
    if bytes.is_empty() {
        return None;
    }
    let name = String::from_utf8_lossy(bytes);
    Some(one_line(&shorten(&name, MAX_NAME_LENGTH)).into())
}
