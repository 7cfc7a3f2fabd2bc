//! Lists the fields on which a filter could have conditions, with examples of their values.

use std::collections::{BTreeMap, HashMap};

use axum::extract::State;
use bellhook_core::sources::SourceRepo;
use bellhook_model::Event;
use bellhook_model::event::STELLAR_PREFIX;
use bellhook_model::filter::{EVENT_FIELDS, Filter, type_matches};
use bellhook_model::json::Json as JsonView;
use bellhook_model::source::{KnownNames, MOVEMENT_NAMES};
use bellhook_stellar::is_address;
use bellhook_web::{ApiResult, Json, Reader};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::examples::ExampleFinder;
use crate::sources::check_names::NameChecker;
use crate::subscriptions::fields::SubscriptionFields;

/// Only this many events of a type are read, so that a rare type's fields are found too.
const MAX_EVENTS_OF_A_TYPE: usize = 50;
const MAX_FIELDS: usize = 200;
const MAX_PATH_BYTES: usize = 200;
const MAX_ITEMS_OF_A_LIST: usize = 8;
const MAX_EXAMPLES: usize = 5;
const MAX_EXAMPLE_BYTES: usize = 200;

/// These differ in every event, or are the same in all, so a condition on them is of no use.
const UNHELPFUL_FIELDS: [&str; 3] = ["event_id", "user_id", "timestamp"];
const UNHELPFUL_CONTRACT_FIELDS: [&str; 2] = ["data.xdr", "data.id"];

/// The fields of an asset's payments, which are offered before the first one has come.
const PAYMENT_FIELDS: [(&str, FieldKind); 6] = [
    ("data.token.from", FieldKind::Address),
    ("data.token.to", FieldKind::Address),
    ("data.token.units", FieldKind::Amount),
    ("data.token.amount", FieldKind::BaseUnits),
    ("data.token.asset", FieldKind::Text),
    ("data.token.memo", FieldKind::Text),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    Text,
    /// A number, or a string that spells one.
    Number,
    /// A token's amount in whole units.
    Amount,
    /// A token's amount in its smallest units.
    BaseUnits,
    /// A Stellar account or contract.
    Address,
    Boolean,
}

impl FieldKind {
    fn of_value(path: &str, value: JsonView<'_>) -> Self {
        match path {
            "data.token.units" | "data.token.claimed.units" => Self::Amount,
            "data.token.amount" => Self::BaseUnits,
            // The memo "007" is not 7.
            "data.token.memo" => Self::Text,
            _ if value.as_bool().is_some() => Self::Boolean,
            _ if value.as_decimal().is_some() => Self::Number,
            _ if value.as_str().is_some_and(|text| is_address(&text)) => Self::Address,
            _ => Self::Text,
        }
    }

    /// Returns `None` for a type that may be a list or an object. A contract's own type may be
    /// either, so its fields are learnt from events.
    fn of_declared_type(declared_type: &str) -> Option<Self> {
        let kind = match declared_type.trim_start_matches("Option<").trim_end_matches('>') {
            "Bool" => Self::Boolean,
            "Address" | "MuxedAddress" => Self::Address,
            "U32" | "I32" | "U64" | "I64" | "U128" | "I128" | "U256" | "I256" => Self::Number,
            "Timepoint" | "Duration" => Self::Number,
            "String" | "Symbol" | "Bytes" => Self::Text,
            other if other.starts_with("BytesN<") => Self::Text,
            _ => return None,
        };
        Some(kind)
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventField {
    /// The key for `where`, such as `data.token.to`.
    pub path: String,
    /// A field whose values are of several kinds is `text`.
    pub kind: FieldKind,
    /// Up to five different values, newest first, as text.
    pub examples: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FieldsPreview {
    /// At most 200, in order of path.
    pub fields: Vec<EventField>,
}

#[derive(Default)]
struct FieldsByPath(BTreeMap<String, EventField>);

impl FieldsByPath {
    /// Returns the field, which is added if it is new and there is room.
    fn entry(&mut self, path: &str, kind: FieldKind) -> Option<&mut EventField> {
        if self.0.len() < MAX_FIELDS && !self.0.contains_key(path) {
            self.0
                .insert(path.into(), EventField { path: path.into(), kind, examples: Vec::new() });
        }
        self.0.get_mut(path)
    }

    fn add_event(&mut self, event: &Event) {
        let skipped: &[&str] = match event.stellar_name() {
            Some(_) => &UNHELPFUL_CONTRACT_FIELDS,
            None => &[],
        };
        for (name, value) in event.json().members() {
            if EVENT_FIELDS.contains(&&*name) && !UNHELPFUL_FIELDS.contains(&&*name) {
                self.add_tree(&name, value, skipped);
            }
        }
    }

    /// Adds the value at `path`, or all the values within it.
    fn add_tree(&mut self, path: &str, value: JsonView<'_>, skipped: &[&str]) {
        if path.len() > MAX_PATH_BYTES || skipped.contains(&path) || value.is_null() {
            return;
        }
        if value.is_object() {
            for (name, member) in value.members().filter(|(name, _)| can_be_in_path(name)) {
                self.add_tree(&format!("{path}.{name}"), member, skipped);
            }
        } else if value.is_array() {
            for (position, item) in value.items().take(MAX_ITEMS_OF_A_LIST).enumerate() {
                self.add_tree(&format!("{path}.{position}"), item, skipped);
            }
        } else {
            self.add_value(path, value);
        }
    }

    fn add_value(&mut self, path: &str, value: JsonView<'_>) {
        let kind = FieldKind::of_value(path, value);
        let Some(field) = self.entry(path, kind) else { return };
        if field.kind != kind {
            field.kind = FieldKind::Text;
        }
        let text = value.plain();
        let has_room = field.examples.len() < MAX_EXAMPLES && text.len() <= MAX_EXAMPLE_BYTES;
        if has_room && !field.examples.iter().any(|example| *example == text) {
            field.examples.push(text.into());
        }
    }

    fn add_declared(&mut self, known: &KnownNames) {
        for field in known.fields().iter().filter(|field| can_be_in_path(field.name)) {
            if let Some(kind) = field.declared_type.and_then(FieldKind::of_declared_type) {
                self.entry(&format!("data.fields.{}", field.name), kind);
            }
        }
    }
}

fn can_be_in_path(name: &str) -> bool {
    !name.is_empty() && !name.contains(['.', '[', ']'])
}

fn allows_contract_event(filter: &Filter, name: &str) -> bool {
    let event_type = format!("{STELLAR_PREFIX}{name}");
    filter.event_types.is_empty()
        || filter.event_types.iter().any(|entry| type_matches(entry, &event_type))
}

fn is_for_payments(filter: &Filter) -> bool {
    !filter.event_types.is_empty()
        && MOVEMENT_NAMES.iter().any(|name| allows_contract_event(filter, name))
}

/// List the fields of the events that a filter would match
///
/// This takes the body of `/subscribe`, and uses only its filter. The fields are those of matching
/// events among the latest 1000, of the catalogue's examples, and of the specs of `entity_ids`.
/// A spec gives only fields of plain types, such as numbers, text and addresses, under the names
/// that they have once the source's `field_names` is applied.
#[utoipa::path(post, path = "/preview/fields", responses((status = 200, body = FieldsPreview)))]
pub async fn preview_fields(
    State(finder): State<ExampleFinder>,
    State(source_repo): State<SourceRepo>,
    State(name_checker): State<NameChecker>,
    Reader(caller): Reader,
    Json(request): Json<SubscriptionFields>,
) -> ApiResult<Json<FieldsPreview>> {
    let caller = caller.acting_as(request.user_id.clone())?;
    let user = &caller.user;
    let filter = finder.filter_of(user, &request).await?;
    let recent = finder.recent(user).await?;
    let real_events = finder.matching(user, &filter, recent).await?;
    let examples = finder.matching_catalogue_examples(user, &filter).await?;

    let mut fields = FieldsByPath::default();
    let mut counts_by_type = HashMap::new();
    for logged in real_events.iter().chain(&examples) {
        let count = counts_by_type.entry(logged.event.event_type()).or_insert(0);
        *count += 1;
        if *count <= MAX_EVENTS_OF_A_TYPE {
            fields.add_event(&logged.event);
        }
    }
    if filter.is_only_stellar() || !filter.entity_ids.is_empty() {
        let all_sources = source_repo.all(Some(user)).await?;
        let specs = name_checker.specs(&caller, &filter.entity_ids, &all_sources).await;
        let sources: Vec<_> = specs.iter().map(|&(source, _)| source).collect();
        let inherited = name_checker.inherited_names(&sources, &all_sources).await?;
        let mut known = KnownNames::new(&filter.event_types).inheriting(&inherited);
        for (source, spec) in &specs {
            known.add_source(source, spec);
        }
        fields.add_declared(&known);
    }
    if real_events.is_empty() && is_for_payments(&filter) {
        for (path, kind) in PAYMENT_FIELDS {
            fields.entry(path, kind);
        }
    }
    Ok(Json(FieldsPreview { fields: fields.0.into_values().collect() }))
}
