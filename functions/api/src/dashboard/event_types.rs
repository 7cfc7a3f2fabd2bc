//! The pages of the catalogue of event types.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use bellhook_core::event_types::EventTypeRepo;
use bellhook_core::sources::SourceRepo;
use bellhook_model::event_type::EventType;
use bellhook_web::{Json, Path, Query};

use super::context::PageContext;
use super::format::Format;
use super::pretty_json::pretty_json_or_empty;
use super::response::{PageResult, render};
use crate::App;
use crate::event_types::{EventTypePage, get_event_type, list_event_types};
use crate::paging::Paging;
use crate::sources::check_names::NameChecker;
use crate::subscriptions::previews::event_types::{KnownTypesRequest, preview_event_types};
use crate::subscriptions::previews::examples::ExampleFinder;

const MAX_UNCATALOGUED_SHOWN: usize = 100;

pub fn pages() -> Router<App> {
    Router::new()
        .route("/dashboard/event-types", get(list))
        .route("/dashboard/event-types/{name}", get(show))
        .route("/dashboard/uncatalogued-event-types", get(list_uncatalogued))
}

#[derive(Template)]
#[template(path = "event_types/list.html")]
struct EventTypesTemplate {
    context: PageContext,
    page: EventTypePage,
}

async fn list(
    event_type_repo: State<EventTypeRepo>,
    context: PageContext,
    paging: Query<Paging>,
) -> PageResult {
    let Json(page) = list_event_types(event_type_repo, context.caller.clone(), paging).await?;
    Ok(render(&EventTypesTemplate { context, page }))
}

#[derive(Template)]
#[template(path = "event_types/show.html")]
struct EventTypeTemplate {
    context: PageContext,
    event_type: EventType,
}

async fn show(
    event_type_repo: State<EventTypeRepo>,
    context: PageContext,
    name: Path<String>,
) -> PageResult {
    let Json(event_type) = get_event_type(event_type_repo, context.caller.clone(), name).await?;
    Ok(render(&EventTypeTemplate { context, event_type }))
}

#[derive(Template)]
#[template(path = "event_types/uncatalogued.html")]
struct UncataloguedTemplate {
    names: Vec<String>,
}

/// The page loads this part afterwards, because it reads the log and may ask an RPC.
async fn list_uncatalogued(
    finder: State<ExampleFinder>,
    event_type_repo: State<EventTypeRepo>,
    source_repo: State<SourceRepo>,
    name_checker: State<NameChecker>,
    context: PageContext,
) -> PageResult {
    let request = Json(KnownTypesRequest::default());
    let reader = context.access()?;
    let Json(known) =
        preview_event_types(finder, event_type_repo, source_repo, name_checker, reader, request)
            .await?;
    let missing = known.event_types.into_iter().filter(|known| known.seen && !known.in_catalogue);
    let names = missing.map(|known| known.name).take(MAX_UNCATALOGUED_SHOWN).collect();
    Ok(render(&UncataloguedTemplate { names }))
}
