//! `GET /api/events`: the latest events, in Notify-Chain's format.

use axum::extract::State;
use bellhook_core::events::EventRepo;
use bellhook_model::Invalid;
use bellhook_web::{ApiResult, Json, Query, Reader};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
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
    #[schema(value_type = Vec<FeedEvent>)]
    events: Vec<Box<RawValue>>,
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

    let (count, events) = if access.is_public {
        // The public count must leave out application events, so this reads past `limit`.
        let events = feed_reader.contract_events(&access.user).await?.events;
        (events.len() as u64, events)
    } else {
        let events = feed_reader.all_events(&access.user, limit, MAX_RESPONSE_BYTES).await?.events;
        (event_repo.count(&access.user).await?, events)
    };
    let mut events = serialize_fitting(events.iter().take(limit));
    events.reverse();
    Ok(Json(Feed { count, events }))
}

/// Returns the JSON of as many events as the response has room for.
fn serialize_fitting<'a>(events: impl Iterator<Item = &'a FeedEvent>) -> Vec<Box<RawValue>> {
    let mut serialized = Vec::new();
    let mut bytes = 0;
    for event in events {
        let json = to_raw_value(event).expect("texts and numbers are JSON");
        bytes += json.get().len();
        serialized.push(json);
        if bytes >= MAX_RESPONSE_BYTES {
            break;
        }
    }
    serialized
}
