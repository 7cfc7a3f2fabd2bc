//! The latest events and the state of indexing, in the listener's shapes.

use axum::extract::State;
use bellhook_model::json::Json as View;
use bellhook_model::{Event, Invalid, Timestamp};
use bellhook_stellar::legacy_text;
use bellhook_store::Store;
use bellhook_web::{ApiResult, Json, Query, Reader, Viewer};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::sources::view::SourceView;

const MAX_EVENTS: usize = 10_000;

/// Of the events as they are stored. It keeps the answer within Lambda's 6 MB.
const MAX_BYTES: usize = 3 * 1024 * 1024;

#[derive(Deserialize, IntoParams)]
pub struct FeedQuery {
    /// By default, and at most, 10000 or 3 MB.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Feed {
    /// How many the log holds.
    count: u64,
    events: Vec<FeedEvent>,
}

/// An application's event has no ledger or transaction, and its `data` as the value.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct FeedEvent {
    event_id: String,
    contract_address: Option<String>,
    event_name: Option<String>,
    ledger: Option<u32>,
    #[serde(rename = "type")]
    kind: String,
    topic: Vec<String>,
    value: String,
    tx_hash: Option<String>,
    /// The event's timestamp, in Unix milliseconds.
    received_at: i64,
}

impl From<&Event> for FeedEvent {
    fn from(event: &Event) -> Self {
        let json = event.json();
        let data = event.stellar_name().and(json.get("data"));
        let text = |path| data.and_then(|data| data.str_at(path)).map(String::from);
        let topics = data.and_then(|data| data.at("xdr.topics")).into_iter().flat_map(View::items);
        let topic: Vec<_> = topics.map(|xdr| legacy_text(&xdr.plain())).collect();
        Self {
            event_id: text("id").unwrap_or_else(|| event.id().into()),
            contract_address: data.and(event.entity_id()).map(String::from),
            event_name: match event.stellar_name() {
                Some("unnamed") => topic.first().cloned(),
                name => Some(name.unwrap_or(event.event_type()).into()),
            },
            ledger: data.and_then(|data| data.get("ledger")?.text().parse().ok()),
            kind: text("type")
                .unwrap_or_else(|| if data.is_some() { "contract" } else { "application" }.into()),
            value: text("xdr.value").map_or_else(
                || json.get("data").map_or("null", View::text).into(),
                |xdr| legacy_text(&xdr),
            ),
            topic,
            tx_hash: text("tx_hash"),
            received_at: json
                .str_at("timestamp")
                .and_then(|time| time.parse().ok())
                .map_or(0, Timestamp::millis),
        }
    }
}

/// The latest events, oldest first
#[utoipa::path(get, path = "/api/events", params(FeedQuery), responses((status = 200, body = Feed)))]
pub async fn recent_events(
    State(store): State<Store>,
    Reader(caller): Reader,
    Query(query): Query<FeedQuery>,
) -> ApiResult<Json<Feed>> {
    let limit = Invalid::check_range("limit", query.limit.unwrap_or(MAX_EVENTS), 1..=usize::MAX)?
        .min(MAX_EVENTS);
    let (mut from, mut events, mut bytes) =
        (store.head(&caller.user).await?.last_sequence, Vec::new(), 0);
    while events.len() < limit && bytes < MAX_BYTES {
        let some = store.read_log_backwards(&caller.user, from, limit - events.len()).await?;
        let Some(oldest) = some.last() else { break };
        from = oldest.sequence - 1;
        bytes += some.iter().map(|logged| logged.event.text().len()).sum::<usize>();
        events.extend(some.iter().map(|logged| FeedEvent::from(&logged.event)));
    }
    events.reverse();
    Ok(Json(Feed { count: store.events_held(&caller.user).await?, events }))
}

/// Of the source that is doing worst.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IndexingHealth {
    /// `synced`, `syncing` or `degraded`.
    status: &'static str,
    timestamp: Timestamp,
    indexed_ledger: Option<u32>,
    network_tip_ledger: Option<u32>,
    ledger_lag: Option<u32>,
    processing_delay_ms: Option<u64>,
    last_ingested_at: Option<Timestamp>,
    detail: String,
}

/// How far the contracts have been read
#[utoipa::path(get, path = "/api/indexing/health", responses((status = 200, body = IndexingHealth)))]
pub async fn indexing_health(
    State(store): State<Store>,
    Viewer(caller): Viewer,
) -> ApiResult<Json<IndexingHealth>> {
    let (now, sources) = (store.now(), store.all_sources(Some(&caller.user)).await?);
    let worst =
        sources.into_iter().max_by_key(|source| (source.trouble.is_some(), source.lag(now)));
    let worst = SourceView::of_each(&store, worst.into_iter().collect()).await?.pop();
    let (status, detail) = match &worst {
        None => ("synced", "no contract is being watched".into()),
        Some(SourceView { last_error: Some(trouble), contract, .. }) => {
            ("degraded", format!("{contract}: {}", trouble.message))
        }
        Some(source) if source.status == "catching_up" => {
            ("syncing", format!("{} is {} ledgers behind", source.contract, source.lag_ledgers))
        }
        Some(_) => ("synced", "every source is at its network's tip".into()),
    };
    let worst = worst.as_ref();
    Ok(Json(IndexingHealth {
        status,
        timestamp: now,
        indexed_ledger: worst.map(|source| source.complete_through_ledger),
        network_tip_ledger: worst.map(|source| source.latest_ledger),
        ledger_lag: worst.map(|source| source.lag_ledgers),
        processing_delay_ms: worst.map(|source| source.lag_seconds * 1_000),
        last_ingested_at: worst
            .map(|source| now - std::time::Duration::from_secs(source.lag_seconds)),
        detail,
    }))
}
