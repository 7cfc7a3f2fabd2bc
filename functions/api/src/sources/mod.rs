//! The contracts that are watched.

mod rpcs;
pub mod view;

use axum::extract::State;
use axum::http::StatusCode;
use bellhook_model::event::STELLAR_PREFIX;
use bellhook_model::source::{Backfill, Cursor, Ledger, Source};
use bellhook_model::subscription::Address;
use bellhook_model::{Invalid, Secret, SourceId, UserId};
use bellhook_stellar::{Network, check_name, parse_contract};
use bellhook_store::records::sources::Malformed;
use bellhook_store::{Page, Store};
use bellhook_web::{ApiError, ApiResult, Caller, Json, Manager, Path, Query, Viewer};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::paging::{self, Paging, SUCCESS, Success, page_of};
use crate::subscriptions::given;
use crate::{App, Routes};
use rpcs::Candidate;
use view::SourceView;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_source, list_sources))
        .routes(routes!(get_source, change_source, delete_source))
        .routes(routes!(backfill_source))
        .routes(routes!(check_source))
        .routes(routes!(list_malformed))
}

async fn owned(store: &Store, caller: &Caller, id: SourceId) -> ApiResult<Source> {
    store.source(&caller.user, id).await?.ok_or_else(|| ApiError::not_found("source"))
}

/// `None` keeps all. A name may be given as its event type.
fn kept_names(given: Option<Vec<String>>) -> Result<Option<Vec<String>>, Invalid> {
    let Some(names) = given else { return Ok(None) };
    if !(1..=100).contains(&names.len()) {
        return Err(Invalid::new("events", "must hold 1 to 100 names; leave it out to keep all"));
    }
    let names: Vec<String> =
        names.iter().map(|name| name.trim().trim_start_matches(STELLAR_PREFIX).into()).collect();
    names.iter().try_for_each(|name| check_name("events", name))?;
    Ok(Some(names).filter(|names| names.iter().all(|name| name != "*")))
}

fn check_source_name(name: Option<&String>) -> Result<(), Invalid> {
    name.map_or(Ok(()), |name| Invalid::check_label("name", name, 200))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewSource {
    contract: String,
    /// `testnet`, `mainnet` or `futurenet`. Beside `rpc_url`, it is checked.
    #[schema(value_type = Option<String>)]
    network: Option<Network>,
    rpc_url: Option<Secret>,
    #[serde(default)]
    fallback_rpc_urls: Vec<Secret>,
    /// The event names to keep. All by default.
    events: Option<Vec<String>>,
    /// By default, the next ledger to close.
    start_ledger: Option<u32>,
    name: Option<String>,
    user_id: Option<UserId>,
}

/// Watch a contract
#[utoipa::path(post, path = "/sources", responses((status = 201, body = SourceView)))]
async fn create_source(
    State(app): State<App>,
    Manager(caller): Manager,
    Json(new): Json<NewSource>,
) -> ApiResult<(StatusCode, Json<SourceView>)> {
    let (store, caller) = (&app.store, caller.acting_as(new.user_id)?);
    let contract =
        parse_contract(&new.contract).map_err(|problem| Invalid::new("contract", problem))?;
    let events = kept_names(new.events)?;
    check_source_name(new.name.as_ref())?;
    let main = Candidate::main(&app, &caller, new.rpc_url.as_ref(), new.network)?;
    let passphrase = main.passphrase(new.network.map(Network::passphrase)).await?;
    let fallbacks = rpcs::fallbacks(&app, &caller, &new.fallback_rpc_urls, &passphrase).await?;
    let tip = main.tip(&contract).await?;
    let next = tip.sequence.saturating_add(1);
    let cursor = Cursor::before(Invalid::check_range(
        "start_ledger",
        new.start_ledger.unwrap_or(next),
        1..=next,
    )?);

    let rpcs = [main.address].into_iter().chain(fallbacks).collect();
    let source = Source {
        name: new.name,
        events,
        first_ledger: cursor.ledger() + 1,
        cursor,
        ..Source::new(caller.user, contract, passphrase, rpcs, tip, store.now())
    };
    if !store.create_source(&source).await? {
        return Err(ApiError::conflict(
            "SOURCE_LIMIT",
            format!(
                "a user may have {} sources; delete one first",
                store.settings().max_sources_per_user
            ),
        ));
    }
    Ok((StatusCode::CREATED, Json(SourceView::of(store, source).await?)))
}

page_of!(SourcePage { sources: SourceView });

/// List the sources
#[utoipa::path(get, path = "/sources", params(Paging), responses((status = 200, body = SourcePage)))]
pub async fn list_sources(
    State(store): State<Store>,
    Viewer(caller): Viewer,
    Query(query): Query<Paging>,
) -> ApiResult<Json<SourcePage>> {
    let Page { items, next } = store
        .sources(Some(&caller.user), query.cursor.as_deref(), paging::limit(query.limit)?)
        .await?;
    Ok(Json(Page { items: SourceView::of_each(&store, items).await?, next }.into()))
}

/// Get a source
#[utoipa::path(get, path = "/sources/{id}", responses((status = 200, body = SourceView)))]
pub async fn get_source(
    State(store): State<Store>,
    Viewer(caller): Viewer,
    Path(id): Path<SourceId>,
) -> ApiResult<Json<SourceView>> {
    Ok(Json(SourceView::of(&store, owned(&store, &caller, id).await?).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SourceChange {
    rpc_url: Option<Secret>,
    fallback_rpc_urls: Option<Vec<Secret>>,
    /// Null keeps all.
    #[serde(default, deserialize_with = "given")]
    events: Option<Option<Vec<String>>>,
    #[serde(default, deserialize_with = "given")]
    name: Option<Option<String>>,
}

/// Change a source, and keep its place
#[utoipa::path(patch, path = "/sources/{id}", responses((status = 200, body = SourceView)))]
async fn change_source(
    State(app): State<App>,
    Manager(caller): Manager,
    Path(id): Path<SourceId>,
    Json(change): Json<SourceChange>,
) -> ApiResult<Json<SourceView>> {
    let passphrase = owned(&app.store, &caller, id).await?.passphrase;
    let events = change.events.map(kept_names).transpose()?;
    check_source_name(change.name.iter().flatten().next())?;
    let main =
        change.rpc_url.map(|url| Candidate::main(&app, &caller, Some(&url), None)).transpose()?;
    if let Some(main) = &main {
        main.passphrase(Some(&passphrase)).await?;
    }
    let fallbacks = match &change.fallback_rpc_urls {
        Some(urls) => Some(rpcs::fallbacks(&app, &caller, urls, &passphrase).await?),
        None => None,
    };
    let edit = |source: &mut Source| {
        main.iter().for_each(|main| source.rpcs[0] = main.address.clone());
        fallbacks.iter().for_each(|fallbacks| drop(source.rpcs.splice(1.., fallbacks.clone())));
        events.iter().for_each(|events| source.events.clone_from(events));
        change.name.iter().for_each(|name| source.name.clone_from(name));
    };
    edited(&app.store, &caller, id, edit).await
}

async fn edited(
    store: &Store,
    caller: &Caller,
    id: SourceId,
    edit: impl Fn(&mut Source),
) -> ApiResult<Json<SourceView>> {
    let source = store
        .edit_source(&caller.user, id, edit)
        .await?
        .ok_or_else(|| ApiError::not_found("source"))?;
    Ok(Json(SourceView::of(store, source).await?))
}

/// Stop watching
#[utoipa::path(delete, path = "/sources/{id}", responses((status = 200, body = Success)))]
async fn delete_source(
    State(store): State<Store>,
    Manager(caller): Manager,
    Path(id): Path<SourceId>,
) -> ApiResult<Json<Success>> {
    store
        .delete_source(&caller.user, id)
        .await?
        .then_some(Json(SUCCESS))
        .ok_or_else(|| ApiError::not_found("source"))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LedgerRange {
    #[serde(alias = "from_ledger")]
    start_ledger: u32,
    /// Included. By default, as far as the source has read.
    #[serde(alias = "to_ledger")]
    end_ledger: Option<u32>,
}

/// Read a range of past ledgers
///
/// Events that the log already has are not delivered again.
#[utoipa::path(post, path = "/sources/{id}/backfill", responses((status = 202, body = SourceView)))]
async fn backfill_source(
    State(store): State<Store>,
    Manager(caller): Manager,
    Path(id): Path<SourceId>,
    Json(range): Json<LedgerRange>,
) -> ApiResult<(StatusCode, Json<SourceView>)> {
    let source = owned(&store, &caller, id).await?;
    if source.backfill.is_some_and(|backfill| !backfill.is_done()) {
        return Err(ApiError::conflict(
            "BACKFILL_RUNNING",
            "the source is still reading another range; wait until that is done",
        ));
    }
    let start_ledger =
        Invalid::check_range("start_ledger", range.start_ledger, 1..=source.tip.sequence)?;
    let end_ledger = Invalid::check_range(
        "end_ledger",
        range.end_ledger.unwrap_or(source.tip.sequence),
        start_ledger..=u32::MAX,
    )?;
    // Later ledgers are the live cursor's.
    let backfill = Backfill {
        start_ledger,
        end_ledger: end_ledger.min(source.tip.sequence),
        cursor: Cursor::before(start_ledger),
        requested_at: store.now(),
        missed_ledgers: 0,
    };
    Ok((
        StatusCode::ACCEPTED,
        edited(&store, &caller, id, |source| source.backfill = Some(backfill.clone())).await?,
    ))
}

#[derive(Serialize, ToSchema)]
struct RpcChecks {
    rpcs: Vec<RpcCheck>,
}

#[derive(Serialize, ToSchema)]
struct RpcCheck {
    rpc_url: String,
    latest_ledger: Option<u32>,
    error: Option<String>,
}

/// Ask a source's RPC, and each fallback, for its latest ledger
#[utoipa::path(post, path = "/sources/{id}/check", responses((status = 200, body = RpcChecks)))]
async fn check_source(
    State(app): State<App>,
    Manager(caller): Manager,
    Path(id): Path<SourceId>,
) -> ApiResult<Json<RpcChecks>> {
    let source = owned(&app.store, &caller, id).await?;
    let tip = async |rpc: &Address| {
        let candidate = Candidate::new(
            &app,
            &caller,
            "rpc_url",
            &app.store.vault().open(&caller.user, &rpc.sealed)?,
            rpc.by_admin,
        )?;
        candidate.passphrase(Some(&source.passphrase)).await?;
        candidate.tip(&source.contract).await
    };
    let tips = join_all(source.rpcs.iter().map(tip)).await;
    let check = |(rpc, tip): (&Address, ApiResult<Ledger>)| RpcCheck {
        rpc_url: rpc.shown.clone(),
        latest_ledger: tip.as_ref().ok().map(|tip| tip.sequence),
        error: tip.err().map(|error| error.to_string()),
    };
    Ok(Json(RpcChecks { rpcs: source.rpcs.iter().zip(tips).map(check).collect() }))
}

#[derive(Serialize, ToSchema)]
struct SetAside {
    malformed: Vec<Malformed>,
}

/// List what the RPC sent that could not be made into events
#[utoipa::path(get, path = "/sources/{id}/malformed", responses((status = 200, body = SetAside)))]
async fn list_malformed(
    State(store): State<Store>,
    Viewer(caller): Viewer,
    Path(id): Path<SourceId>,
) -> ApiResult<Json<SetAside>> {
    owned(&store, &caller, id).await?;
    Ok(Json(SetAside { malformed: store.malformed(id, 100).await? }))
}
