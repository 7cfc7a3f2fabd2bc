//! `GET /api/events`: the latest events, in Notify-Chain's format.

use axum::extract::State;
use bellhook_core::events::EventRepo;
use bellhook_model::Invalid;
use bellhook_model::text::count_fitting;
use bellhook_web::{ApiResult, Json, Query, Reader};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::FeedAccess;
use super::feed_event::FeedEvent;
use super::feed_reader::{FeedReader, MAX_EVENTS};

/// The response ends with the event that passes this size. Lambda allows 6 MB, but counts them
/// after escaping the JSON once more, which can double it.
const MAX_RESPONSE_BYTES: usize = 2_500_000;

#[derive(Deserialize, IntoParams)]
pub struct FeedQuery {
    /// By default, and at most, 10000 events or about 2.5 MB.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Feed {
    /// How many events the log holds. Without a key, how many of its latest 10000, or 12 MB, are
    /// contract events.
    count: u64,
    events: Vec<FeedEvent>,
}

/// The latest events, oldest first
///
/// The public feed has only contract events.
#[utoipa::path(get, path = "/api/events", params(FeedQuery), responses((status = 200, body = Feed)))]
pub async fn recent_events(
    State(feed_reader): State<FeedReader>,
    State(event_repo): State<EventRepo>,
    access: FeedAccess<Reader>,
    Query(query): Query<FeedQuery>,
) -> ApiResult<Json<Feed>> {
    let requested = query.limit.unwrap_or(MAX_EVENTS);
    let limit = Invalid::check_range("limit", requested, 1..=usize::MAX)?.min(MAX_EVENTS);

    let mut feed = if access.is_public {
        // The public count must leave out application events, so this reads past `limit`.
        let events = feed_reader.contract_events(&access.user).await?.events;
        Feed { count: events.len() as u64, events }
    } else {
        let events = feed_reader.all_events(&access.user, limit, MAX_RESPONSE_BYTES).await?.events;
        Feed { count: event_repo.count(&access.user).await?, events }
    };
    let sizes = feed.events.iter().take(limit).map(FeedEvent::max_json_bytes);
    let fitting = count_fitting(sizes, MAX_RESPONSE_BYTES);
    feed.events.truncate(fitting);
    feed.events.reverse();
    Ok(Json(feed))
}
