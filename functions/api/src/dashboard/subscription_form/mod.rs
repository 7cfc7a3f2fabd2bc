//! The form that creates or edits a subscription. Its script is `assets/builder/form.js`.

pub mod channel_choice;
pub mod field_labels;

use std::slice;

use askama::Template;
use axum::extract::{FromRef, State};
use bellhook_core::Environment;
use bellhook_core::lists::ListRepo;
use bellhook_core::sources::SourceRepo;
use bellhook_core::subscriptions::SubscriptionRepo;
use bellhook_core::users::UserRepo;
use bellhook_delivery::channels;
use bellhook_model::event::STELLAR_PREFIX;
use bellhook_model::filter::{Conditions, Filter};
use bellhook_model::source::{MOVEMENT_NAMES, Source};
use bellhook_model::subscription::Method;
use bellhook_model::subscription::health::SubscriptionHealth;
use bellhook_model::text::counted;
use bellhook_model::{Subscription, SubscriptionId};
use bellhook_web::{ApiResult, Json, Manager, Path};
use serde::Serialize;
use serde_json::{Value, json};

use super::context::PageContext;
use super::format::Format;
use super::response::{PageResult, render};
use crate::App;
use crate::sources::manage::get_source;
use crate::sources::view::{SourceView, SourceViews};
use crate::subscriptions::find;
use crate::subscriptions::read_owed::{CountingLimits, OwedReader};
use crate::subscriptions::urls;
use crate::subscriptions::view::SubscriptionView;
use channel_choice::ChannelChoice;
use field_labels::FIELD_LABELS;

/// The form offers this many sources and lists. Another contract can still be typed.
const MAX_OFFERED: usize = 200;

#[derive(Template)]
#[template(path = "subscription_form.html")]
struct FormTemplate {
    context: PageContext,
    subscription: SubscriptionView,
    is_new: bool,
    goes_to_peer: bool,
    channels: Vec<ChannelChoice>,
    contracts: Vec<WatchedContract>,
    /// The sources that watch an account or a list.
    account_sources: Vec<Source>,
    list_names: Vec<String>,
}

#[derive(Serialize)]
struct WatchedContract {
    address: String,
    name: Option<String>,
}

impl WatchedContract {
    fn of(source: &Source) -> Option<Self> {
        Some(Self { address: source.target.contract()?.into(), name: source.name.clone() })
    }
}

impl FormTemplate {
    fn field_labels_json(&self) -> String {
        FIELD_LABELS.as_slice().json_text()
    }

    /// Returns what to ask before a new filter is saved, if events may be waiting to meet it.
    fn filter_question(&self) -> Option<String> {
        let subscription = &self.subscription;
        let waiting = subscription.owed.events - subscription.owed.failed;
        let is_holding = !subscription.active && subscription.delivery_method.is_outbound();
        if waiting == 0 && !is_holding {
            return None;
        }
        let mut question = String::from(
            "Change the filter while events are waiting? Those that the new filter does not match \
             may never be sent.",
        );
        if waiting > 0 {
            let events = counted(waiting, "event was", "events were");
            question += &format!(" At least {events} waiting when you opened this page.");
        }
        Some(question)
    }

    fn is_current(&self, channel: &ChannelChoice) -> bool {
        channel.method == self.subscription.delivery_method
    }

    /// Returns the subscription's address if it is for this channel.
    fn address_for(&self, channel: &ChannelChoice) -> &str {
        let subscription = &self.subscription;
        let address = subscription.webhook_url.as_ref().or(subscription.recipient.as_ref());
        address.filter(|_| self.is_current(channel)).map_or("", String::as_str)
    }

    fn has_json_body(&self) -> bool {
        channels::of(self.subscription.delivery_method).has_payload_format()
    }

    fn json_template(&self) -> &str {
        self.subscription.template.as_deref().filter(|_| self.has_json_body()).unwrap_or_default()
    }

    fn text_template(&self) -> &str {
        self.subscription.template.as_deref().filter(|_| !self.has_json_body()).unwrap_or_default()
    }

    /// A template and a payload format exclude each other, so the form has one choice for both.
    fn body_is(&self, choice: &str) -> bool {
        if !self.json_template().is_empty() {
            return choice == "template";
        }
        self.subscription.payload_format.plain_text() == choice
    }
}

// Each method lists the channels for which one part of the form is shown, for its `data-when`.
impl FormTemplate {
    fn channels_that_send(&self) -> String {
        channel_names(|_| true)
    }

    fn channels_with_text(&self) -> String {
        channel_names(|method| !channels::of(method).has_payload_format())
    }

    fn channels_with_json(&self) -> String {
        channel_names(|method| channels::of(method).has_payload_format())
    }

    fn channels_with_timeout(&self) -> String {
        channel_names(|method| channels::of(method).uses_timeout())
    }

    fn channels_with_batches(&self) -> String {
        channel_names(|method| channels::of(method).takes_batches)
    }

    fn channels_with_headers(&self) -> String {
        channel_names(|method| channels::of(method).is_signed)
    }
}

fn channel_names(is_included: impl Fn(Method) -> bool) -> String {
    let included = Method::all_outbound().filter(|method| is_included(*method));
    let names: Vec<_> = included.map(Method::name).collect();
    names.join(" ")
}

/// Reads the choices that the form offers.
pub struct FormBuilder {
    sources: SourceRepo,
    lists: ListRepo,
    users: UserRepo,
    owed: OwedReader,
    env: Environment,
}

impl FromRef<App> for FormBuilder {
    fn from_ref(app: &App) -> Self {
        Self {
            sources: FromRef::from_ref(app),
            lists: FromRef::from_ref(app),
            users: FromRef::from_ref(app),
            owed: FromRef::from_ref(app),
            env: FromRef::from_ref(app),
        }
    }
}

impl FormBuilder {
    async fn form(
        &self,
        context: PageContext,
        mut subscription: Subscription,
        is_new: bool,
    ) -> ApiResult<FormTemplate> {
        let Manager(caller) = context.access()?;
        let sources = self.sources.first(&caller.user, MAX_OFFERED).await?;
        let lists = self.lists.list(&caller.user, None, MAX_OFFERED).await?.items;
        let preferences = self.users.preferences(&caller.user).await?;
        let choice_of =
            |method| ChannelChoice::new(method, &caller, self.env.settings(), &preferences);
        let methods = Method::all_outbound().chain([Method::Sse]);

        if let Some(address) = &mut subscription.address {
            address.shown = urls::shown_to(&self.env, &caller, subscription.method, address);
        }
        let goes_to_peer = subscription.goes_to_peer();
        let limits = CountingLimits::brief();
        let owed = self.owed.read_each(&caller.user, slice::from_ref(&subscription), &limits);
        let owed = owed.await?.pop().unwrap_or_default();
        let subscription = SubscriptionView::new(subscription, SubscriptionHealth::default(), owed);
        Ok(FormTemplate {
            context,
            subscription,
            is_new,
            goes_to_peer,
            channels: methods.map(choice_of).collect(),
            contracts: sources.iter().filter_map(WatchedContract::of).collect(),
            account_sources: sources
                .into_iter()
                .filter(|source| source.target.is_accounts())
                .collect(),
            list_names: lists
                .into_iter()
                .filter(|list| !list.deleted)
                .map(|list| list.name)
                .collect(),
        })
    }
}

/// Shows a form that the query may fill in: with an `event_type`, an `entity_id` or a `contract`,
/// or with the id of a `source`.
pub async fn new(
    State(builder): State<FormBuilder>,
    source_repo: State<SourceRepo>,
    source_views: State<SourceViews>,
    context: PageContext,
) -> PageResult {
    let user = context.caller.user.clone();
    let mut blank = Subscription::new(user, Method::Webhook, builder.env.now());
    if let Ok(id) = context.parameter("source").parse() {
        let Json(source) =
            get_source(source_repo, source_views, context.access()?, Path(id)).await?;
        blank.filter = filter_for_source(&source);
    }
    if let Ok(contract) = bellhook_stellar::parse_contract(context.parameter("contract")) {
        blank.filter.entity_ids = vec![contract];
    }
    let entity_id = context.parameter("entity_id");
    if !entity_id.is_empty() {
        blank.filter.entity_ids = vec![entity_id.into()];
    }
    let event_type = context.parameter("event_type");
    if !event_type.is_empty() {
        blank.filter.event_types = vec![event_type.into()];
    }
    Ok(render(&builder.form(context, blank, true).await?))
}

/// Returns a filter that matches the events that a source reads.
fn filter_for_source(source: &SourceView) -> Filter {
    let Some(contract) = &source.contract else {
        let conditions = source.target().conditions(&source.tokens, &source.network);
        let event_types = MOVEMENT_NAMES.map(|name| format!("{STELLAR_PREFIX}{name}")).into();
        let conditions = conditions.as_ref().and_then(to_conditions);
        return Filter { event_types, conditions, ..Filter::default() };
    };
    if source.children.is_none() {
        return Filter { entity_ids: vec![contract.clone()], ..Filter::default() };
    }
    let factory_or_child =
        json!({ "$or": [{ "entity_id": contract }, { "data.factory": contract }] });
    Filter {
        event_types: vec![format!("{STELLAR_PREFIX}*")],
        conditions: to_conditions(&factory_or_child),
        ..Filter::default()
    }
}

fn to_conditions(json: &Value) -> Option<Conditions> {
    serde_json::from_str(&json.to_string()).ok()
}

pub async fn edit(
    State(builder): State<FormBuilder>,
    State(subscription_repo): State<SubscriptionRepo>,
    context: PageContext,
    Path(id): Path<SubscriptionId>,
) -> PageResult {
    let subscription = find(&subscription_repo, &context.caller, id).await?;
    Ok(render(&builder.form(context, subscription, false).await?))
}
