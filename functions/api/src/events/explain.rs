//! `GET /events/{event_id}`: what became of an event at each subscription, and why.

use axum::extract::State;
use bellhook_model::filter::Memberships;
use bellhook_model::ids::DeliveryId;
use bellhook_model::subscription::Method;
use bellhook_model::{Event, Logged, Subscription, SubscriptionId};
use bellhook_store::Store;
use bellhook_store::records::deliveries::{Outcome, Step};
use bellhook_web::{ApiError, ApiResult, Json, Path, Reader};
use futures_util::future::try_join_all;
use serde::Serialize;
use utoipa::ToSchema;

/// Those that match come first.
const MAX_SUBSCRIPTIONS: usize = 200;

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    pub event: Event,
    pub sequence: u64,
    pub deliveries: Vec<Fate>,
}

#[derive(Serialize, ToSchema)]
pub struct Fate {
    pub subscription_id: SubscriptionId,
    pub name: Option<String>,
    pub delivery_method: Method,
    pub delivery_id: DeliveryId,
    /// A delivery's outcome, or else `queued`, `streamed` or `not_matched`.
    pub outcome: &'static str,
    pub reason: Option<String>,
    pub attempts: Vec<Step>,
}

/// For an event of which the subscription has no record. It is judged by the filter as it is now.
fn without_record(
    subscription: &Subscription,
    logged: &Logged,
    memberships: &Memberships,
) -> (&'static str, Option<String>) {
    if logged.sequence <= subscription.created_after {
        ("not_matched", Some("the event is older than the subscription".into()))
    } else if let Some(mismatch) = subscription.filter.first_mismatch(&logged.event, memberships) {
        ("not_matched", Some(mismatch.to_string()))
    } else if subscription.method == Method::Sse {
        ("streamed", None)
    } else if !subscription.was_live_at(logged.sequence) {
        (
            Outcome::Held.name(),
            Some("the subscription is not active; resuming it sends this".into()),
        )
    } else {
        let has_changed = subscription.revision > 0;
        let reason = "no attempt yet; or the subscription was stopped, \
                          or had another filter, when this came";
        ("queued", has_changed.then(|| reason.into()))
    }
}

/// Explain an event
#[utoipa::path(get, path = "/events/{event_id}", responses((status = 200, body = Explanation)))]
pub async fn explain_event(
    State(store): State<Store>,
    Reader(caller): Reader,
    Path(event_id): Path<String>,
) -> ApiResult<Json<Explanation>> {
    let logged = store.find_event(&caller.user, &event_id).await?.ok_or_else(|| {
        ApiError::not_found(&format!("event in the log of the user `{}`", caller.user))
    })?;
    let mut subscriptions = store.current_subscriptions(&caller.user).await?;
    let questions = subscriptions
        .iter()
        .flat_map(|subscription| subscription.filter.memberships_needed(&logged.event));
    let memberships = store.memberships(&caller.user, questions.collect()).await?;
    subscriptions.sort_by_cached_key(|subscription| {
        (!subscription.filter.matches(&logged.event, &memberships), subscription.created_at)
    });
    subscriptions.truncate(MAX_SUBSCRIPTIONS);

    let records = try_join_all(
        subscriptions.iter().map(|subscription| store.delivery(subscription.id, logged.sequence)),
    )
    .await?;
    let mut deliveries = Vec::new();
    for (subscription, record) in subscriptions.into_iter().zip(records) {
        let (outcome, reason) = match &record {
            Some(delivery) => {
                (delivery.last_step().outcome.name(), delivery.last_step().reason.clone())
            }
            None => without_record(&subscription, &logged, &memberships),
        };
        let (Subscription { id, name, method, .. }, attempts) =
            (subscription, record.map(|delivery| delivery.steps).unwrap_or_default());
        deliveries.push(Fate {
            subscription_id: id,
            name,
            delivery_method: method,
            delivery_id: id.delivery(&event_id),
            outcome,
            reason,
            attempts,
        });
    }
    Ok(Json(Explanation { event: logged.event, sequence: logged.sequence, deliveries }))
}
