//! Asking for events to be sent again, and following how that goes.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use bellhook_model::subscription::Method;
use bellhook_model::{Invalid, ReplayId, Subscription, SubscriptionId, Timestamp, UserId};
use bellhook_store::records::replays::{Replay, Span};
use bellhook_store::{Page, Result, Store};
use bellhook_web::{ApiError, ApiResult, Json, Manager, Path, Query, Viewer};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::deliveries::sendable;
use super::owned;
use crate::paging::{self, Paging, page_of};

/// One event, or a range, or `failed`, which a range may narrow. Ranges include both ends.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayRequest {
    event_id: Option<String>,
    /// Only the deliveries that are listed as failed or held. These outlive the log.
    #[serde(default)]
    failed: bool,
    from_sequence: Option<u64>,
    to_sequence: Option<u64>,
    /// By when events entered the log.
    since: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl ReplayRequest {
    async fn span(&self, store: &Store, user: &UserId) -> ApiResult<Span> {
        let has_range = self.from_sequence.or(self.to_sequence).is_some()
            || self.since.or(self.until).is_some();
        if let Some(event_id) = &self.event_id {
            if has_range {
                return Err(Invalid::new("event_id", "cannot be given with a range").into());
            }
            let gone = || {
                ApiError::not_found(
                    r#"event in the log; a failed delivery can still be sent with {"failed":true}"#,
                )
            };
            let sequence = store.marker(user, event_id).await?.ok_or_else(gone)?.sequence;
            return Ok(Span { after: sequence - 1, through: sequence });
        }
        if !has_range && !self.failed {
            let problem = "say what to replay: event_id, \"failed\": true, \
                           from_sequence and to_sequence, or since and until";
            return Err(Invalid::new("", problem).into());
        }
        if self.to_sequence.is_some_and(|to| Some(to) < self.from_sequence)
            || self.until.is_some_and(|until| Some(until) < self.since)
        {
            return Err(Invalid::new(
                if self.until.is_some() { "until" } else { "to_sequence" },
                "is before the start of the range",
            )
            .into());
        }
        let last = store.head(user).await?.last_sequence;
        let mut span = Span {
            after: self.from_sequence.unwrap_or(0).saturating_sub(1).min(last),
            through: self.to_sequence.unwrap_or(last).min(last),
        };
        if let Some(since) = self.since {
            // Before the start of the log no time is known, so what has expired is kept in, to be reported.
            let before = store.sequence_before(user, since, last).await?;
            let is_in_the_log = since >= store.now() - store.settings().event_retention;
            span.after = span.after.max(if is_in_the_log { before } else { 0 });
        }
        if let Some(until) = self.until {
            span.through = span
                .through
                .min(store.sequence_before(user, until + Duration::from_millis(1), last).await?);
        }
        Ok(span)
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Replay)]
pub struct ReplayView {
    pub replay_id: ReplayId,
    /// `queueing`, then `delivering`, then `done`.
    pub status: &'static str,
    pub is_catch_up: bool,
    pub created_at: Timestamp,
    /// Events of the log that have yet to be looked at.
    pub remaining: u64,
    pub queued: u64,
    pub delivered: u64,
    pub not_delivered: u64,
    /// Ranges of sequence numbers that had left the log.
    pub expired: Vec<SequenceRange>,
}

#[derive(Serialize, ToSchema)]
pub struct SequenceRange {
    pub from_sequence: u64,
    pub to_sequence: u64,
}

impl ReplayView {
    pub async fn of(store: &Store, subscription: &Subscription, replay: Replay) -> Result<Self> {
        let ended = store.replayed(replay.id).await?;
        let (delivered, mut not_delivered) = (ended.delivered as u64, ended.not_delivered as u64);
        // What is still queued for it will be dropped.
        if !subscription.exists() || subscription.method == Method::Sse {
            not_delivered = not_delivered.max(replay.queued.saturating_sub(delivered));
        }
        let status = match replay.is_all_queued() {
            false => "queueing",
            true if delivered + not_delivered < replay.queued => "delivering",
            true => "done",
        };
        let Replay { id, is_catch_up, created_at, log, queued, .. } = replay;
        let expired = replay
            .expired
            .iter()
            .map(|span| SequenceRange { from_sequence: span.after + 1, to_sequence: span.through })
            .collect();
        Ok(Self {
            replay_id: id,
            status,
            is_catch_up,
            created_at,
            remaining: log.through.saturating_sub(log.after),
            queued,
            delivered,
            not_delivered,
            expired,
        })
    }
}

/// Send events again
///
/// Each keeps its delivery id. Events from the log have to match the filter as it is now.
#[utoipa::path(post, path = "/subscriptions/{id}/replay", responses((status = 202, body = ReplayView)))]
pub async fn start_replay(
    State(store): State<Store>,
    Manager(caller): Manager,
    Path(id): Path<SubscriptionId>,
    Json(request): Json<ReplayRequest>,
) -> ApiResult<(StatusCode, Json<ReplayView>)> {
    let subscription = sendable(&store, &caller, id).await?;
    if !subscription.is_active() {
        return Err(ApiError::conflict(
            "SUBSCRIPTION_INACTIVE",
            r#"the subscription is not active; resuming it also catches up: `bellhook subscriptions resume`, or PATCH {"active":true}"#,
        ));
    }
    let span = request.span(&store, &caller.user).await?;
    let is_one_failure = request.event_id.is_some()
        && !store.unsent(id, span.after, span.through, 1).await?.is_empty();
    let (unsent, log) = if request.failed || is_one_failure {
        (span, Span::default())
    } else {
        (Span::default(), span)
    };
    let replay = Replay::new(id, unsent, log, store.now());
    store.start_replay(&caller.user, &replay).await?;
    Ok((StatusCode::ACCEPTED, Json(ReplayView::of(&store, &subscription, replay).await?)))
}

page_of!(ReplayPage { replays: ReplayView });

/// List a subscription's replays
#[utoipa::path(get, path = "/subscriptions/{id}/replays", params(Paging), responses((status = 200, body = ReplayPage)))]
pub async fn list_replays(
    State(store): State<Store>,
    Viewer(caller): Viewer,
    Path(id): Path<SubscriptionId>,
    Query(query): Query<Paging>,
) -> ApiResult<Json<ReplayPage>> {
    let subscription = owned(&store, &caller, id).await?;
    let Page { items, next } =
        store.replays(id, query.cursor.as_deref(), paging::limit(query.limit)?).await?;
    let items =
        try_join_all(items.into_iter().map(|replay| ReplayView::of(&store, &subscription, replay)))
            .await?;
    Ok(Json(Page { items, next }.into()))
}

/// Follow a replay
#[utoipa::path(get, path = "/subscriptions/{id}/replays/{replay_id}", responses((status = 200, body = ReplayView)))]
pub async fn get_replay(
    State(store): State<Store>,
    Viewer(caller): Viewer,
    Path((id, replay_id)): Path<(SubscriptionId, ReplayId)>,
) -> ApiResult<Json<ReplayView>> {
    let subscription = owned(&store, &caller, id).await?;
    let claim = store.replay(id, replay_id).await?.ok_or_else(|| ApiError::not_found("replay"))?;
    Ok(Json(ReplayView::of(&store, &subscription, claim.replay).await?))
}
