//! Lists the event types that a user could subscribe to.

use std::collections::BTreeMap;

use axum::extract::State;
use bellhook_core::event_types::EventTypeRepo;
use bellhook_core::sources::SourceRepo;
use bellhook_model::event::STELLAR_PREFIX;
use bellhook_model::notice::NOTICE_TYPES;
use bellhook_model::source::MOVEMENT_NAMES;
use bellhook_model::text::shorten;
use bellhook_web::{ApiResult, Json, Reader};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::examples::ExampleFinder;
use crate::sources::check_names::NameChecker;

/// The whole descriptions of a full catalogue could pass the 6 MB that Lambda may answer with.
const MAX_DESCRIPTION_LENGTH: usize = 500;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownTypesRequest {
    /// The watched contracts whose specs are read: five at most. By default, the first five.
    #[serde(default)]
    pub entity_ids: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct KnownType {
    pub name: String,
    /// The catalogue's description, cut to 500 characters.
    pub description: Option<String>,
    pub in_catalogue: bool,
    /// Whether a watched contract's spec declares it, or a source of accounts reads it.
    pub declared: bool,
    /// Whether it is among the latest 1000 events, or a source has ever read one.
    pub seen: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct KnownTypes {
    /// In order of name. Bellhook's own notices are always among them.
    pub event_types: Vec<KnownType>,
}

#[derive(Default)]
struct TypesByName(BTreeMap<String, KnownType>);

impl TypesByName {
    fn entry(&mut self, name: &str) -> &mut KnownType {
        let new_type = || KnownType { name: name.into(), ..KnownType::default() };
        self.0.entry(name.into()).or_insert_with(new_type)
    }

    fn contract_entry(&mut self, name: &str) -> &mut KnownType {
        self.entry(&format!("{STELLAR_PREFIX}{name}"))
    }
}

/// List the event types that are seen, catalogued or declared
#[utoipa::path(post, path = "/preview/event_types", request_body = Option<KnownTypesRequest>, responses((status = 200, body = KnownTypes)))]
pub async fn preview_event_types(
    State(finder): State<ExampleFinder>,
    State(event_type_repo): State<EventTypeRepo>,
    State(source_repo): State<SourceRepo>,
    State(name_checker): State<NameChecker>,
    Reader(caller): Reader,
    Json(request): Json<KnownTypesRequest>,
) -> ApiResult<Json<KnownTypes>> {
    let mut types = TypesByName::default();
    for name in NOTICE_TYPES {
        types.entry(name);
    }
    let mut catalogue = event_type_repo.all();
    while let Some(catalogued) = catalogue.try_next().await? {
        let entry = types.entry(&catalogued.name);
        entry.in_catalogue = true;
        let description = catalogued.description.as_deref();
        entry.description = description.map(|text| shorten(text, MAX_DESCRIPTION_LENGTH).into());
    }
    for logged in finder.recent(&caller.user).await? {
        types.entry(logged.event.event_type()).seen = true;
    }

    let sources = source_repo.all(Some(&caller.user)).await?;
    for name in sources.iter().flat_map(|source| source.names_seen.keys()) {
        types.contract_entry(name).seen = true;
    }
    if sources.iter().any(|source| source.target.is_accounts()) {
        for name in MOVEMENT_NAMES {
            types.contract_entry(name).declared = true;
        }
    }
    for (_, spec) in name_checker.specs(&caller, &request.entity_ids, &sources).await {
        for event in &spec.events {
            types.contract_entry(&event.name).declared = true;
        }
    }
    Ok(Json(KnownTypes { event_types: types.0.into_values().collect() }))
}
