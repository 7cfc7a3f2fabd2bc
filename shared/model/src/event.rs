//! An event: its canonical JSON, and the few fields that route it.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::Invalid;
use crate::json::{Canonical, Json};

pub const MAX_EVENT_BYTES: usize = 256 * 1024;
pub const MAX_LABEL_BYTES: usize = 256;

pub const STELLAR_PREFIX: &str = "stellar.";
pub const STELLAR_ENTITY_TYPE: &str = "stellar_contract";
pub const NOTICE_PREFIX: &str = "bellhook.";

/// Cheap to clone, and serialised exactly as it was accepted.
#[derive(Debug, Clone)]
pub struct Event(Arc<Fields>);

#[derive(Debug)]
struct Fields {
    json: Canonical,
    id: String,
    event_type: String,
    entity_type: Option<String>,
    entity_id: Option<String>,
    source_peer_id: Option<String>,
}

impl Event {
    pub fn new(json: Canonical) -> Result<Self, Invalid> {
        let size = json.text().len();
        if size > MAX_EVENT_BYTES {
            let problem = format!("an event may be at most 256 KB, and this one is {size} bytes");
            return Err(Invalid::new("", problem));
        }
        let [mut id, mut event_type, mut entity_type, mut entity_id, mut source_peer_id] =
            [const { None }; 5];
        for (name, value) in json.view().members() {
            let field = match &*name {
                "event_id" => &mut id,
                "event_type" => &mut event_type,
                "entity_type" => &mut entity_type,
                "entity_id" => &mut entity_id,
                "source_peer_id" => &mut source_peer_id,
                _ => continue,
            };
            *field = value.as_str().map(String::from);
            if field.is_none() && !value.is_null() {
                return Err(Invalid::new(name, "must be a string"));
            }
        }
        let required = |name: &str, value: Option<String>| {
            let value = value.ok_or_else(|| Invalid::new(name, "is required"))?;
            Invalid::check_label(name, &value, MAX_LABEL_BYTES).map(|()| value)
        };
        let (id, event_type) = (required("event_id", id)?, required("event_type", event_type)?);
        Ok(Self(Arc::new(Fields { json, id, event_type, entity_type, entity_id, source_peer_id })))
    }

    pub fn of(value: &impl Serialize) -> Result<Self, Invalid> {
        Self::new(Canonical::of(value).map_err(|error| Invalid::new("", error.to_string()))?)
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn event_type(&self) -> &str {
        &self.0.event_type
    }

    pub fn entity_type(&self) -> Option<&str> {
        self.0.entity_type.as_deref()
    }

    pub fn entity_id(&self) -> Option<&str> {
        self.0.entity_id.as_deref()
    }

    pub fn source_peer_id(&self) -> Option<&str> {
        self.0.source_peer_id.as_deref()
    }

    /// The name of a contract event.
    pub fn stellar_name(&self) -> Option<&str> {
        self.event_type().strip_prefix(STELLAR_PREFIX)
    }

    /// Whether this is one of Bellhook's reports on itself.
    pub fn is_notice(&self) -> bool {
        self.event_type().starts_with(NOTICE_PREFIX)
    }

    pub fn json(&self) -> Json<'_> {
        self.0.json.view()
    }

    pub fn text(&self) -> &str {
        self.0.json.text()
    }
}

impl AsRef<[u8]> for Event {
    fn as_ref(&self) -> &[u8] {
        self.text().as_bytes()
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Canonical::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// An event with its place in its user's log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Logged {
    pub sequence: u64,
    pub event: Event,
}
