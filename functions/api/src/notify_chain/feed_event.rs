//! An event in Notify-Chain's format.

use bellhook_model::json::Json;
use bellhook_model::{Event, Timestamp};
use bellhook_stellar::legacy_text;
use serde::Serialize;
use utoipa::ToSchema;

/// The most that an event's keys, numbers and punctuation take as JSON.
const MAX_FIXED_BYTES: usize = 140;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FeedEvent {
    #[serde(skip)]
    pub sequence: u64,
    /// For a contract event, the RPC's id for it, which is `data.id` in `GET /events`.
    pub event_id: String,
    /// Empty for an application's event.
    pub contract_address: String,
    /// A contract event's name, without `stellar.`, or an application's event type.
    pub event_name: Option<String>,
    /// 0 for an application's event.
    pub ledger: u32,
    /// `contract`, `system` or `application`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Each topic as text, or as base64 XDR if it has no such form, as with an integer of over 32
    /// bits. Empty for an application's event.
    topic: Vec<String>,
    /// For an application's event, its `data` as JSON text.
    value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub tx_hash: Option<String>,
    /// The event's timestamp, in Unix milliseconds.
    pub received_at: i64,
}

impl FeedEvent {
    pub(super) fn of_application(sequence: u64, event: &Event) -> Self {
        Self {
            sequence,
            event_id: event.id().into(),
            contract_address: String::new(),
            event_name: Some(event.event_type().into()),
            ledger: 0,
            kind: "application".into(),
            topic: Vec::new(),
            value: event.json().get("data").map_or("null", Json::text).into(),
            tx_hash: None,
            received_at: timestamp_millis(event).unwrap_or(0),
        }
    }

    /// Returns `None` unless a contract emitted the event. The event's type proves that, because
    /// applications cannot publish the types of contract events.
    pub(super) fn of_contract(sequence: u64, event: &Event) -> Option<Self> {
        let name = event.stellar_name()?;
        let data = event.json().get("data")?;
        let text_at = |path| data.str_at(path).map(String::from);

        let mut topics = Vec::new();
        if let Some(xdr_topics) = data.at("xdr.topics") {
            topics.extend(xdr_topics.items().map(|xdr| legacy_text(&xdr.plain())));
        }
        let event_name = match name {
            "unnamed" => topics.first().cloned(),
            name => Some(name.into()),
        };
        Some(Self {
            sequence,
            event_id: text_at("id")?,
            contract_address: event.entity_id()?.into(),
            event_name,
            ledger: data.get("ledger")?.text().parse().ok()?,
            kind: text_at("type").unwrap_or_else(|| "contract".into()),
            topic: topics,
            value: legacy_text(&text_at("xdr.value")?),
            tx_hash: text_at("tx_hash"),
            received_at: timestamp_millis(event)?,
        })
    }

    /// An upper bound on the size of the event's JSON. It is much quicker than serializing.
    pub(super) fn max_json_bytes(&self) -> usize {
        let texts = [&self.event_id, &self.contract_address, &self.kind, &self.value]
            .into_iter()
            .chain(&self.event_name)
            .chain(&self.tx_hash)
            .chain(&self.topic);
        MAX_FIXED_BYTES + texts.map(|text| max_string_bytes(text)).sum::<usize>()
    }
}

/// An upper bound on the size of `text` as a JSON string, with its quotes and a comma.
fn max_string_bytes(text: &str) -> usize {
    let escaped_bytes = |byte| match byte {
        b'"' | b'\\' => 2,
        0..b' ' => 6,
        _ => 1,
    };
    text.bytes().map(escaped_bytes).sum::<usize>() + 3
}

fn timestamp_millis(event: &Event) -> Option<i64> {
    let timestamp: Timestamp = event.json().str_at("timestamp")?.parse().ok()?;
    Some(timestamp.millis())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_on_the_size_holds_for_every_kind_of_character() {
        let characters = ('\0'..='\u{ff}').chain(['\u{2028}', '\u{1f514}']);
        for text in characters.map(|character| character.to_string().repeat(50)) {
            for event_name in [None, Some(text.clone())] {
                let event = FeedEvent {
                    sequence: 1,
                    event_id: text.clone(),
                    contract_address: text.clone(),
                    event_name,
                    ledger: u32::MAX,
                    kind: text.clone(),
                    topic: vec![text.clone(); 4],
                    value: text.clone(),
                    tx_hash: Some(text.clone()),
                    received_at: i64::MIN,
                };
                let json = serde_json::to_string(&event).unwrap();
                assert!(json.len() <= event.max_json_bytes(), "{json}");
            }
        }
    }
}
