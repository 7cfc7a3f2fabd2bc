//! Whether Bellhook is up, and with a key, how it is doing.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use bellhook_model::subscription::{Method, Status};
use bellhook_model::time::DAY;
use bellhook_model::{Timestamp, VERSION};
use bellhook_store::ports::QueueName;
use bellhook_store::records::statistics::Counts;
use bellhook_store::{Result, Store};
use bellhook_web::{ApiResult, Caller, Json, Viewer};
use futures_util::future::try_join_all;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::Routes;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(statistics))
}

#[derive(Default, Serialize, ToSchema)]
pub struct Health {
    /// `ok`, `degraded` or `error`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    services: Option<Services>,
    /// The messages in each queue. Only for the admin key.
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<BTreeMap<&'static str, u64>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Services {
    stellar_rpc: Service,
    discord: Service,
    database: Service,
    event_registry: Service,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Service {
    /// `ok`, `error` or `not_configured`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_count: Option<u64>,
}

impl Service {
    fn new(is_configured: bool, trouble: Option<String>) -> Self {
        let status = if trouble.is_some() {
            "error"
        } else if is_configured {
            "ok"
        } else {
            "not_configured"
        };
        Self { status, detail: trouble, ..Self::default() }
    }
}

pub async fn queue_depths(store: &Store) -> Result<BTreeMap<&'static str, u64>> {
    let depths = try_join_all(QueueName::ALL.map(|queue| store.queue_depth(queue))).await?;
    Ok(QueueName::ALL.map(QueueName::name).into_iter().zip(depths).collect())
}

/// Check the service
///
/// Without a key, only that it is up. With one, also the caller's sources and Discord subscriptions.
#[utoipa::path(get, path = "/health", security((), ("bearer" = []), ("header" = [])), responses((status = 200, body = Health), (status = 503, body = Health)))]
async fn health(State(store): State<Store>, parts: Parts) -> ApiResult<(StatusCode, Json<Health>)> {
    let Some(Viewer(caller)) =
        Caller::if_any(&store, &parts).await?.and_then(|caller| caller.try_into().ok())
    else {
        return Ok((StatusCode::OK, Json(Health { status: "ok", ..Health::default() })));
    };
    let started = std::time::Instant::now();
    let event_count = store.events_held(&caller.user).await?;
    let database = Service {
        latency_ms: Some(started.elapsed().as_millis() as u64),
        ..Service::new(true, None)
    };

    let sources = store.all_sources(Some(&caller.user)).await?;
    let stall =
        sources.iter().filter_map(|source| source.trouble.as_ref()).find(|trouble| trouble.stalled);
    let mut on_discord = store.current_subscriptions(&caller.user).await?;
    on_discord.retain(|subscription| subscription.method == Method::Discord);
    let trip = on_discord.iter().find(|subscription| subscription.status == Status::Tripped);
    let (code, status) = match (stall, trip) {
        (Some(_), _) => (StatusCode::SERVICE_UNAVAILABLE, "error"),
        (None, Some(_)) => (StatusCode::OK, "degraded"),
        (None, None) => (StatusCode::OK, "ok"),
    };
    let services = Services {
        stellar_rpc: Service::new(
            !sources.is_empty(),
            stall.map(|trouble| trouble.message.clone()),
        ),
        discord: Service::new(
            !on_discord.is_empty(),
            trip.and_then(|tripped| tripped.status_reason.clone()),
        ),
        database,
        event_registry: Service { event_count: Some(event_count), ..Service::new(true, None) },
    };
    let queues = if caller.is_admin() { Some(queue_depths(&store).await?) } else { None };
    Ok((
        code,
        Json(Health {
            status,
            timestamp: Some(store.now()),
            version: Some(VERSION),
            services: Some(services),
            queues,
        }),
    ))
}

#[derive(Serialize, ToSchema)]
pub struct Statistics {
    pub total: Counts,
    /// Those in which something happened.
    pub minutes: Vec<Minute>,
}

#[derive(Serialize, ToSchema)]
pub struct Minute {
    pub at: Timestamp,
    pub counts: Counts,
}

/// Count the last 24 hours' deliveries
#[utoipa::path(get, path = "/statistics", responses((status = 200, body = Statistics)))]
pub async fn statistics(
    State(store): State<Store>,
    Viewer(caller): Viewer,
) -> ApiResult<Json<Statistics>> {
    let mut statistics = Statistics { total: Counts::default(), minutes: Vec::new() };
    for (at, counts) in store.counts_by_minute(&caller.user, store.now() - DAY).await? {
        statistics.total += counts;
        statistics.minutes.push(Minute { at, counts });
    }
    Ok(Json(statistics))
}
