//! An event in Notify-Chain's format.

use bellhook_model::json::Json;
use bellhook_model::{Event, Timestamp};
use bellhook_stellar::legacy_text;
use serde::Serialize;
use utoipa::ToSchema;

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

    /// Is less than [`Self::json_bytes`], and takes no time to work out.
    pub(super) fn content_bytes(&self) -> usize {
        self.value.len() + self.topic.iter().map(String::len).sum::<usize>()
    }

    pub(super) fn json_bytes(&self) -> usize {
        serde_json::to_vec(self).expect("texts and numbers are JSON").len()
    }
}

fn timestamp_millis(event: &Event) -> Option<i64> {
    let timestamp: Timestamp = event.json().str_at("timestamp")?.parse().ok()?;
    Some(timestamp.millis())
}
