//! The routes of the catalogue of event types. The admin writes it, and every user reads it.

use axum::extract::State;
use bellhook_core::event_types::{CatalogueError, EventTypeRepo, check_event_type};
use bellhook_model::event_type::{EventType, EventTypeFields};
use bellhook_web::{Admin, ApiError, ApiResult, Caller, Json, Path, Query, StrictJson};
use utoipa_axum::routes;

use crate::Routes;
use crate::paging::{self, Paging, page_of};
use crate::patch::with_changes;
use crate::put_mode::PutMode;
use crate::read_only::parse_ignoring;
use crate::success::{SUCCESS, Success};

const READ_ONLY_FIELDS: [&str; 3] = ["name", "created_at", "updated_at"];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_event_types)).routes(routes!(
        put_event_type,
        patch_event_type,
        get_event_type,
        delete_event_type
    ))
}

page_of!(EventTypePage { event_types: EventType });

/// List the catalogue of event types
#[utoipa::path(get, path = "/event_types", params(Paging), responses((status = 200, body = EventTypePage)))]
pub async fn list_event_types(
    State(event_type_repo): State<EventTypeRepo>,
    _: Caller,
    Query(query): Query<Paging>,
) -> ApiResult<Json<EventTypePage>> {
    let limit = paging::limit(query.limit)?;
    let page = event_type_repo.list(query.cursor.as_deref(), limit).await?;
    Ok(Json(page.into()))
}

/// Add an event type to the catalogue, or replace it
///
/// With a `schema`, an event of this type is refused unless its `data` fits.
#[utoipa::path(put, path = "/event_types/{name}", params(PutMode), request_body = EventTypeFields, responses((status = 200, body = EventType)))]
async fn put_event_type(
    State(event_type_repo): State<EventTypeRepo>,
    _: Admin,
    Path(name): Path<String>,
    Query(mode): Query<PutMode>,
    StrictJson(body): StrictJson,
) -> ApiResult<Json<EventType>> {
    let fields: EventTypeFields = parse_ignoring(&body, &READ_ONLY_FIELDS)?;
    check_event_type(&name, &fields)?;
    let replace = |stored: Option<&EventType>| {
        if stored.is_some() {
            mode.check_may_replace("an event type with this name")?;
        }
        Ok(fields.clone())
    };
    store(&event_type_repo, &name, replace).await
}

/// Change some fields of an event type
///
/// A field that is left out keeps its value, and null clears it.
#[utoipa::path(patch, path = "/event_types/{name}", request_body = EventTypeFields, responses((status = 200, body = EventType)))]
async fn patch_event_type(
    State(event_type_repo): State<EventTypeRepo>,
    _: Admin,
    Path(name): Path<String>,
    StrictJson(body): StrictJson,
) -> ApiResult<Json<EventType>> {
    let change = |stored: Option<&EventType>| {
        let stored = stored.ok_or_else(|| ApiError::not_found("event type"))?;
        let fields = with_changes(&stored.fields(), &body, &READ_ONLY_FIELDS)?;
        check_event_type(&name, &fields)?;
        Ok(fields)
    };
    store(&event_type_repo, &name, change).await
}

async fn store(
    event_type_repo: &EventTypeRepo,
    name: &str,
    edit: impl Fn(Option<&EventType>) -> ApiResult<EventTypeFields>,
) -> ApiResult<Json<EventType>> {
    match event_type_repo.put(name, edit).await {
        Ok(edited) => edited.map(Json),
        Err(CatalogueError::Storage(error)) => Err(error.into()),
        Err(full @ CatalogueError::Full) => {
            Err(ApiError::conflict("TOO_MANY_EVENT_TYPES", full.to_string()))
        }
    }
}

/// Show an event type
#[utoipa::path(get, path = "/event_types/{name}", responses((status = 200, body = EventType)))]
pub async fn get_event_type(
    State(event_type_repo): State<EventTypeRepo>,
    _: Caller,
    Path(name): Path<String>,
) -> ApiResult<Json<EventType>> {
    let event_type = event_type_repo.get(&name).await?;
    event_type.map(Json).ok_or_else(|| ApiError::not_found("event type"))
}

/// Take an event type out of the catalogue
///
/// Events of that type can still be published and subscribed to.
#[utoipa::path(delete, path = "/event_types/{name}", responses((status = 200, body = Success)))]
async fn delete_event_type(
    State(event_type_repo): State<EventTypeRepo>,
    _: Admin,
    Path(name): Path<String>,
) -> ApiResult<Json<Success>> {
    if !event_type_repo.delete(&name).await? {
        return Err(ApiError::not_found("event type"));
    }
    Ok(Json(SUCCESS))
}
