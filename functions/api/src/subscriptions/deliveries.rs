//! Lists a subscription's deliveries, each with its attempts.

use std::collections::BTreeMap;

use axum::extract::{FromRef, State};
use bellhook_core::Environment;
use bellhook_core::backlogs::{BacklogRepo, HeldPage, LogReader, list_held};
use bellhook_core::deliveries::DeliveryRepo;
use bellhook_core::events::EventRepo;
use bellhook_core::subscriptions::SubscriptionRepo;
use bellhook_core::users::UserRepo;
use bellhook_model::delivery::{DeliveryRecord, Outcome, Step};
use bellhook_model::ids::DeliveryId;
use bellhook_model::{Subscription, SubscriptionId};
use bellhook_web::{ApiResult, Caller, Json, Path, Query, Viewer};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::attempts::old_answers;
use super::event_summaries::read_summaries;
use super::find;
use super::untried::list_untried;
use crate::App;
use crate::paging::{self, page_of};

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct DeliveryQuery {
    /// `held` deliveries wait for a paused or tripped subscription. `skipped` ones were left out on
    /// purpose, by a preference for instance.
    #[param(inline)]
    #[serde(alias = "status")]
    pub outcome: Option<Outcome>,
    /// Gives only the delivery of this event, if the event is still in the log.
    pub event_id: Option<String>,
    /// The `next_cursor` of the previous page.
    pub cursor: Option<String>,
    /// From 1 to 1000; 100 by default.
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    pub delivery_id: DeliveryId,
    /// The event's sequence number in the log.
    pub sequence: u64,
    pub event_id: String,
    pub event_type: String,
    /// What the event is about, in one line. It is null without the scope `read`, once the event
    /// has expired, and after the first 100 deliveries of a page.
    #[serde(default)]
    pub summary: Option<String>,
    /// It stays `delivered`, whatever a later replay does.
    pub outcome: Outcome,
    /// Why it has that outcome, in words.
    pub reason: Option<String>,
    /// What came of the last replay of a delivered event, if that was not delivered too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_outcome: Option<Outcome>,
    /// How many of `attempts` made a request. A hold or a skip makes none.
    #[serde(default)]
    pub tries: usize,
    /// Oldest first.
    pub attempts: Vec<Step>,
}

impl DeliveryView {
    pub(crate) fn new(record: DeliveryRecord, subscription: &Subscription) -> Self {
        let state = record.state(subscription);
        let latest_outcome = record.latest(subscription).outcome;
        Self {
            delivery_id: subscription.id.delivery(&record.event_id),
            outcome: state.outcome,
            reason: state.reason,
            replay_outcome: (latest_outcome != state.outcome).then_some(latest_outcome),
            tries: record.steps.iter().filter(|step| step.is_attempt()).count(),
            sequence: record.sequence,
            event_id: record.event_id,
            event_type: record.event_type,
            summary: None,
            attempts: record.steps,
        }
    }
}

page_of!(DeliveryPage { deliveries: DeliveryView });

/// List a subscription's deliveries, newest first
///
/// A page may be short or empty and still have a `next_cursor`.
#[utoipa::path(get, path = "/subscriptions/{id}/deliveries", params(DeliveryQuery), responses((status = 200, body = DeliveryPage)))]
pub async fn list_deliveries(
    State(lister): State<DeliveryLister>,
    Viewer(caller): Viewer,
    Path(id): Path<SubscriptionId>,
    Query(query): Query<DeliveryQuery>,
) -> ApiResult<Json<DeliveryPage>> {
    let subscription = find(&lister.subscriptions, &caller, id).await?;
    let before = paging::sequence(query.cursor.as_deref())?.unwrap_or(u64::MAX);
    let limit = paging::limit(query.limit)?;
    let Some(event_id) = &query.event_id else {
        let mut page = lister.page(&subscription, query.outcome, before, limit).await?;
        lister.add_summaries(&caller, &mut page.deliveries).await?;
        return Ok(Json(page));
    };

    // A subscription has at most one delivery of each event.
    let mut deliveries = Vec::new();
    if let Some(sequence) = lister.events.sequence_of(&caller.user, event_id).await?
        && let Some(record) = lister.get(&subscription, sequence).await?
        && query.outcome.is_none_or(|wanted| record.is_listed_as(wanted, &subscription))
    {
        deliveries.push(DeliveryView::new(record, &subscription));
    }
    lister.add_summaries(&caller, &mut deliveries).await?;
    Ok(Json(DeliveryPage { deliveries, next_cursor: None }))
}

/// Finds the deliveries that have records, and those that a stopped subscription has not tried.
#[derive(Clone)]
pub struct DeliveryLister {
    subscriptions: SubscriptionRepo,
    events: EventRepo,
    deliveries: DeliveryRepo,
    backlogs: BacklogRepo,
    log: LogReader,
    users: UserRepo,
    env: Environment,
    /// If this is set, an active subscription's waiting events are listed as held, with this reason.
    waiting_reason: Option<&'static str>,
}

impl FromRef<App> for DeliveryLister {
    fn from_ref(app: &App) -> Self {
        Self {
            subscriptions: FromRef::from_ref(app),
            events: FromRef::from_ref(app),
            deliveries: FromRef::from_ref(app),
            backlogs: FromRef::from_ref(app),
            log: FromRef::from_ref(app),
            users: FromRef::from_ref(app),
            env: FromRef::from_ref(app),
            waiting_reason: None,
        }
    }
}

impl DeliveryLister {
    pub fn with_waiting_reason(&self, waiting_reason: Option<&'static str>) -> Self {
        Self { waiting_reason, ..self.clone() }
    }

    pub async fn get(
        &self,
        subscription: &Subscription,
        sequence: u64,
    ) -> ApiResult<Option<DeliveryRecord>> {
        if let Some(mut record) = self.deliveries.get(subscription.id, sequence).await? {
            let steps = record.steps.iter_mut().collect();
            old_answers::hide_paths(&self.subscriptions, &self.env, subscription, steps).await?;
            return Ok(Some(record));
        }
        let held = self.held(subscription, sequence.saturating_add(1), 1).await?;
        Ok(held.deliveries.into_iter().find(|record| record.sequence == sequence))
    }

    async fn add_summaries(
        &self,
        caller: &Caller,
        deliveries: &mut [DeliveryView],
    ) -> ApiResult<()> {
        let sequences = deliveries.iter().map(|delivery| delivery.sequence).collect();
        let mut summaries = read_summaries(&self.events, caller, sequences).await?;
        for delivery in deliveries {
            delivery.summary = summaries.remove(&delivery.sequence);
        }
        Ok(())
    }

    async fn page(
        &self,
        subscription: &Subscription,
        outcome: Option<Outcome>,
        before: u64,
        limit: usize,
    ) -> ApiResult<DeliveryPage> {
        let mut recorded = self.deliveries.list(subscription, outcome, before, limit).await?;
        let steps = recorded.items.iter_mut().flat_map(|record| &mut record.steps).collect();
        old_answers::hide_paths(&self.subscriptions, &self.env, subscription, steps).await?;
        let held = match outcome {
            None | Some(Outcome::Held) => self.held(subscription, before, limit).await?,
            Some(_) => HeldPage::default(),
        };

        // Before this sequence number, one of the two lists has not been read.
        let mut next = held.next.max(paging::sequence(recorded.next.as_deref())?);
        let mut by_sequence = BTreeMap::new();
        for record in held.deliveries.into_iter().chain(recorded.items) {
            if Some(record.sequence) >= next {
                by_sequence.insert(record.sequence, record);
            }
        }
        let mut deliveries = Vec::new();
        for record in by_sequence.into_values().rev() {
            if deliveries.len() == limit {
                next = Some(record.sequence + 1);
                break;
            }
            deliveries.push(DeliveryView::new(record, subscription));
        }
        Ok(DeliveryPage { deliveries, next_cursor: next.map(|sequence| sequence.to_string()) })
    }

    async fn held(
        &self,
        subscription: &Subscription,
        before: u64,
        wanted: usize,
    ) -> ApiResult<HeldPage> {
        let has_reason_to_wait = !subscription.is_active() || self.waiting_reason.is_some();
        if !has_reason_to_wait || !subscription.can_have_deliveries() {
            return Ok(HeldPage::default());
        }
        let mut page =
            list_held(&self.backlogs, &self.log, &self.users, subscription, before, wanted).await?;
        // One more than is wanted shows that there is a next page.
        let untried = list_untried(&self.backlogs, &self.events, subscription, before, wanted + 1);
        page.deliveries.extend(untried.await?);

        let Some(reason) = self.waiting_reason else { return Ok(page) };
        for step in page.deliveries.iter_mut().flat_map(|record| &mut record.steps) {
            step.reason = Some(reason.into());
        }
        Ok(page)
    }
}
