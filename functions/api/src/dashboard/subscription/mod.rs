//! The page of one subscription: its state first, and then one of four tabs.

mod charts;
mod history;
mod settings;
mod wording;

use askama::Template;
use axum::extract::{FromRef, State};
use axum::http::HeaderMap;
use bellhook_core::Environment;
use bellhook_core::deliveries::DeliveryRepo;
use bellhook_core::event_types::EventTypeRepo;
use bellhook_core::subscriptions::SubscriptionRepo;
use bellhook_core::users::UserRepo;
use bellhook_model::SubscriptionId;
use bellhook_model::backlog::WaitReason;
use bellhook_model::delivery::Outcome;
use bellhook_model::performance::Span;
use bellhook_model::replay::ReplayStatus;
use bellhook_model::subscription::{Method, Status};
use bellhook_model::time::HOUR;
use bellhook_web::{ApiError, ApiResult, Json, Path, Query, Viewer};
use serde::Deserialize;

use self::charts::Charts;
use self::history::HistoryEntry;
use self::settings::SettingGroup;
use super::context::PageContext;
use super::format::Format;
use super::prose;
use super::response::{PageResult, render};
use super::search::results::shortened;
use crate::App;
use crate::paging::Paging;
use crate::subscriptions;
use crate::subscriptions::deliveries::{
    DeliveryLister, DeliveryPage, DeliveryQuery, DeliveryView, list_deliveries,
};
use crate::subscriptions::manage::{get_subscription, subscription_history};
use crate::subscriptions::replays::{ReplayView, ReplayViews};
use crate::subscriptions::send_test::is_read_by_people;
use crate::subscriptions::view::{SubscriptionView, SubscriptionViews};

const ROWS_PER_PAGE: usize = 25;
const MAX_SUMMARY_LENGTH: usize = 140;
/// `live.js` sends this with most updates. They leave out the charts, the replays and the catalogue.
const BRIEF_UPDATE_HEADER: &str = "x-bellhook-brief-update";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tab {
    Overview,
    Settings,
    Replays,
    History,
}

#[derive(Deserialize)]
pub struct PageQuery {
    tab: Option<Tab>,
    span: Option<Span>,
    outcome: Option<Outcome>,
    event_id: Option<String>,
    cursor: Option<String>,
}

/// What the open tab shows.
enum Content {
    Overview { span: Span, charts: Option<Box<Charts>>, page: DeliveryPage },
    Settings { groups: Vec<SettingGroup> },
    Replays { replays: Vec<ReplayView> },
    History { entries: Vec<HistoryEntry>, next_cursor: Option<String> },
}

#[derive(Template)]
#[template(path = "subscription/page.html")]
struct SubscriptionTemplate {
    context: PageContext,
    subscription: SubscriptionView,
    /// The API's path for the subscription.
    api: String,
    tab: Tab,
    content: Content,
    is_brief: bool,
    is_channel_off: bool,
    /// Why the latest delivery that is still owed did not succeed.
    last_failure: Option<String>,
    recent_replay: Option<ReplayView>,
    /// The names of the event types whose example can be sent as a test.
    examples: Vec<String>,
}

impl SubscriptionTemplate {
    fn state_heading(&self) -> &'static str {
        match (self.subscription.status, self.subscription.owed.reason) {
            (Status::Paused, _) => "Paused",
            (Status::Tripped, _) => "Stopped, because deliveries failed",
            (_, Some(WaitReason::Blocked)) => "One event holds back the others",
            (_, Some(WaitReason::NeedsReplay)) => "Some deliveries need a replay",
            (_, Some(WaitReason::Throttled)) => "Waiting for a rate limit",
            (_, Some(WaitReason::Sending)) => "Events are waiting their turn",
            _ => "Deliveries are failing",
        }
    }

    fn state_tone(&self) -> &'static str {
        let subscription = &self.subscription;
        if subscription.status == Status::Tripped || subscription.owed.blocked_by.is_some() {
            "bad"
        } else if subscription.is_failing() || !subscription.active {
            "warn"
        } else {
            "info"
        }
    }

    fn span_start(&self, span: &Span) -> &'static str {
        match span {
            Span::Hour => "An hour ago",
            Span::Day => "A day ago",
            Span::Week => "A week ago",
        }
    }

    fn empty_list_heading(&self) -> &'static str {
        if !self.context.parameter("event_id").is_empty() {
            return "No delivery of that event";
        }
        match self.context.parameter("outcome") {
            "delivered" => "Nothing has been delivered",
            "retrying" => "Nothing is being retried",
            "failed" => "Nothing is listed as failed",
            "held" => "Nothing is held",
            _ => "Nothing was skipped",
        }
    }

    fn has_retries_waiting(&self) -> bool {
        let owed = &self.subscription.owed;
        let is_failing = matches!(owed.reason, Some(WaitReason::Failing | WaitReason::Blocked));
        is_failing && owed.next_attempt_at.is_some()
    }

    /// A replay would not move an event that only waits for its turn.
    fn can_replay_delivery(&self, delivery: &DeliveryView) -> bool {
        let is_waiting =
            delivery.outcome == Outcome::Held && waiting_reason(&self.subscription).is_some();
        self.can_replay() && delivery.outcome.is_unsent() && !is_waiting
    }

    fn can_change(&self) -> bool {
        self.context.can_manage() && self.subscription.status != Status::Deleted
    }

    fn can_replay(&self) -> bool {
        let subscription = &self.subscription;
        self.can_change() && subscription.active && subscription.delivery_method.is_outbound()
    }

    fn may_test_with_real_event(&self) -> bool {
        let subscription = &self.subscription;
        subscription.template.is_some() && is_read_by_people(subscription.delivery_method)
    }

    fn can_test(&self) -> bool {
        let method = self.subscription.delivery_method;
        let goes_to_peer = method == Method::Webhook && self.subscription.sync_peer_id.is_some();
        self.can_change() && method.is_outbound() && !goes_to_peer
    }
}

pub async fn show(
    State(reader): State<PageReader>,
    context: PageContext,
    Path(id): Path<SubscriptionId>,
    Query(query): Query<PageQuery>,
    headers: HeaderMap,
) -> PageResult {
    let is_brief = headers.contains_key(BRIEF_UPDATE_HEADER);
    let viewer: Viewer = context.access()?;
    let repo = State(reader.subscriptions.clone());
    let subscription = find(repo, State(reader.views.clone()), viewer.clone(), id).await?;
    let method = subscription.delivery_method;

    // A stream has no deliveries, so it opens at its settings.
    let first_tab = if method.is_outbound() { Tab::Overview } else { Tab::Settings };
    let tab = query.tab.unwrap_or(first_tab);
    let content = match tab {
        Tab::Overview => reader.overview(&viewer, &subscription, query, is_brief).await?,
        Tab::Settings => Content::Settings { groups: settings::groups(&subscription) },
        Tab::Replays => Content::Replays { replays: reader.latest_replays(&viewer, id).await? },
        Tab::History => reader.history(&viewer, id, query.cursor).await?,
    };
    let preferences = reader.users.preferences(&context.caller.user).await?;
    Ok(render(&SubscriptionTemplate {
        context,
        last_failure: reader.last_failure(&viewer, &subscription).await?,
        subscription,
        api: format!("/subscriptions/{id}"),
        tab,
        content,
        is_channel_off: !preferences.allows(method),
        is_brief,
        recent_replay: if is_brief { None } else { reader.recent_replay(&viewer, id).await? },
        examples: if is_brief {
            Vec::new()
        } else {
            reader.event_types.names_with_example().await?
        },
    }))
}

/// Says why an active subscription's events wait without an attempt, if they do.
fn waiting_reason(subscription: &SubscriptionView) -> Option<&'static str> {
    match subscription.owed.reason? {
        WaitReason::Blocked => Some("it waits behind an earlier event"),
        WaitReason::Throttled => Some("it waits for a rate limit"),
        WaitReason::Failing => Some("it waits for the receiver to recover"),
        _ => None,
    }
}

async fn find(
    subscription_repo: State<SubscriptionRepo>,
    views: State<SubscriptionViews>,
    viewer: Viewer,
    id: SubscriptionId,
) -> ApiResult<SubscriptionView> {
    let Json(found) = get_subscription(subscription_repo, views, viewer, Path(id)).await?;
    found.subscription.ok_or_else(|| ApiError::not_found("subscription"))
}

/// Reads the parts of the page, once the subscription is known to be the viewer's.
#[derive(Clone)]
pub struct PageReader {
    subscriptions: SubscriptionRepo,
    views: SubscriptionViews,
    deliveries: DeliveryRepo,
    delivery_lister: DeliveryLister,
    replay_views: ReplayViews,
    event_types: EventTypeRepo,
    users: UserRepo,
    env: Environment,
}

impl FromRef<App> for PageReader {
    fn from_ref(app: &App) -> Self {
        Self {
            subscriptions: FromRef::from_ref(app),
            views: FromRef::from_ref(app),
            deliveries: FromRef::from_ref(app),
            delivery_lister: FromRef::from_ref(app),
            replay_views: FromRef::from_ref(app),
            event_types: FromRef::from_ref(app),
            users: FromRef::from_ref(app),
            env: FromRef::from_ref(app),
        }
    }
}

impl PageReader {
    async fn overview(
        &self,
        viewer: &Viewer,
        subscription: &SubscriptionView,
        query: PageQuery,
        is_brief: bool,
    ) -> ApiResult<Content> {
        let id = subscription.subscription_id;
        let is_new = self.env.now().since(subscription.created_at) < HOUR;
        let span = query.span.unwrap_or(if is_new { Span::Hour } else { Span::Day });
        let mut charts = None;
        if !is_brief {
            charts = Some(Box::new(Charts::new(self.deliveries.performance(id, span).await?)));
        }
        let wanted = DeliveryQuery {
            outcome: query.outcome,
            event_id: query.event_id.filter(|event_id| !event_id.is_empty()),
            cursor: query.cursor,
            limit: Some(ROWS_PER_PAGE),
        };
        let lister = State(self.delivery_lister.with_waiting_reason(waiting_reason(subscription)));
        let Json(page) = list_deliveries(lister, viewer.clone(), Path(id), Query(wanted)).await?;
        Ok(Content::Overview { span, charts, page })
    }

    async fn last_failure(
        &self,
        viewer: &Viewer,
        subscription: &SubscriptionView,
    ) -> ApiResult<Option<String>> {
        let outcome = match subscription.owed.reason {
            _ if subscription.owed.failed > 0 => Outcome::Failed,
            Some(WaitReason::Failing | WaitReason::Blocked) => Outcome::Retrying,
            _ => return Ok(None),
        };
        let wanted = DeliveryQuery { outcome: Some(outcome), limit: Some(1), ..Default::default() };
        let lister = State(self.delivery_lister.clone());
        let path = Path(subscription.subscription_id);
        let Json(mut page) = list_deliveries(lister, viewer.clone(), path, Query(wanted)).await?;
        Ok(page.deliveries.pop().and_then(|mut delivery| delivery.attempts.pop()?.reason))
    }

    async fn history(
        &self,
        viewer: &Viewer,
        id: SubscriptionId,
        cursor: Option<String>,
    ) -> ApiResult<Content> {
        let repo = State(self.subscriptions.clone());
        let paging = Query(Paging { cursor, limit: Some(ROWS_PER_PAGE) });
        let Json(page) = subscription_history(repo, viewer.clone(), Path(id), paging).await?;
        let entries = page.history.into_iter().map(HistoryEntry::from).collect();
        Ok(Content::History { entries, next_cursor: page.next_cursor })
    }

    async fn latest_replays(
        &self,
        viewer: &Viewer,
        id: SubscriptionId,
    ) -> ApiResult<Vec<ReplayView>> {
        let subscription = subscriptions::find(&self.subscriptions, &viewer.0, id).await?;
        Ok(self.replay_views.latest(&subscription, ROWS_PER_PAGE).await?)
    }

    async fn recent_replay(
        &self,
        viewer: &Viewer,
        id: SubscriptionId,
    ) -> ApiResult<Option<ReplayView>> {
        let subscription = subscriptions::find(&self.subscriptions, &viewer.0, id).await?;
        Ok(self.replay_views.recent(&subscription, self.env.now()).await?)
    }
}

// The templates call these methods.
impl DeliveryView {
    /// Returns the summary with its addresses shortened, or else the event's id.
    fn short_summary(&self) -> String {
        let Some(summary) = self.summary.as_ref().filter(|summary| !summary.is_empty()) else {
            return self.event_id.clone();
        };
        let words: Vec<_> = summary.split(' ').map(shortened).collect();
        words.join(" ").truncated(MAX_SUMMARY_LENGTH)
    }
}

impl ReplayView {
    pub(crate) fn heading(&self) -> &'static str {
        match (self.is_catch_up, self.status == ReplayStatus::Done) {
            (true, true) => "The catch-up has ended",
            (true, false) => "Catching up",
            (false, true) => "The replay has ended",
            (false, false) => "Replaying",
        }
    }

    pub(crate) fn tone(&self) -> &'static str {
        let has_sent_nothing = self.delivered == 0 && !self.is_catch_up;
        if self.status != ReplayStatus::Done {
            "info"
        } else if self.not_delivered > 0 || !self.expired.is_empty() || has_sent_nothing {
            "warn"
        } else {
            "good"
        }
    }
}
