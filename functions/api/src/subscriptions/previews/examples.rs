//! Finds events that a filter matches, for a preview or a test.

use axum::extract::FromRef;
use bellhook_core::Environment;
use bellhook_core::event_types::EventTypeRepo;
use bellhook_core::events::EventRepo;
use bellhook_core::lists::{ListRepo, check_lists_exist, matching_events};
use bellhook_delivery::sample;
use bellhook_model::filter::Filter;
use bellhook_model::key::Scope;
use bellhook_model::{Event, Invalid, Logged, UserId};
use bellhook_ports::PAGE_BYTES;
use bellhook_web::{ApiError, ApiResult, Caller};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::App;
use crate::subscriptions::fields::SubscriptionFields;

const MAX_EXAMINED: usize = 1_000;
/// An example may take 64 KB, so only this many are held before they are matched.
const TYPES_AT_ONCE: usize = 50;

/// Where the event of a preview or a test came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventOrigin {
    /// A real event.
    Log,
    /// The example of a type in the catalogue.
    Catalogue,
    /// A made-up event. One that is sent has the type `bellhook.test`.
    Sample,
}

pub struct Examples {
    pub origin: EventOrigin,
    pub newest: Logged,
    /// The other real events that match, newest first.
    pub older: Vec<Logged>,
}

impl Examples {
    /// An event that is not in the log has the sequence number 0.
    fn made_up(origin: EventOrigin, event: Event) -> Self {
        Self { origin, newest: Logged { sequence: 0, event }, older: Vec::new() }
    }
}

#[derive(Clone)]
pub struct ExampleFinder {
    events: EventRepo,
    event_types: EventTypeRepo,
    lists: ListRepo,
    env: Environment,
}

impl FromRef<App> for ExampleFinder {
    fn from_ref(app: &App) -> Self {
        Self {
            events: FromRef::from_ref(app),
            event_types: FromRef::from_ref(app),
            lists: FromRef::from_ref(app),
            env: FromRef::from_ref(app),
        }
    }
}

impl ExampleFinder {
    /// Returns the filter in `fields`, if it is valid and its lists exist.
    pub async fn filter_of(&self, user: &UserId, fields: &SubscriptionFields) -> ApiResult<Filter> {
        let mut filter = Filter::default();
        fields.apply_to_filter(&mut filter)?;
        check_lists_exist(&self.lists, user, &filter).await??;
        Ok(filter)
    }

    /// Returns real events if any match, or else an example that matches, or else the sample.
    pub async fn best(&self, caller: &Caller, filter: &Filter) -> ApiResult<Examples> {
        let user = &caller.user;
        if caller.has(Scope::Read) {
            let mut recent = self.recent(user).await?;
            // An erased event is only a stub, which shows nothing of a real one.
            recent.retain(|logged| !logged.event.is_erased());
            let mut matching = self.matching(user, filter, recent).await?.into_iter();
            if let Some(newest) = matching.next() {
                return Ok(Examples {
                    origin: EventOrigin::Log,
                    newest,
                    older: matching.collect(),
                });
            }
        }
        match self.in_catalogue(user, filter).try_next().await? {
            Some(example) => Ok(Examples::made_up(EventOrigin::Catalogue, example.event)),
            None => Ok(self.sample(user, filter)),
        }
    }

    pub async fn latest_or_sample(&self, user: &UserId) -> ApiResult<Examples> {
        match self.events.latest(user, 1).await?.pop() {
            Some(newest) => Ok(Examples { origin: EventOrigin::Log, newest, older: Vec::new() }),
            None => Ok(self.sample(user, &Filter::default())),
        }
    }

    pub async fn with_id(&self, user: &UserId, event_id: &str) -> ApiResult<Examples> {
        let found = self.events.find(user, event_id).await?;
        let newest = found.ok_or_else(|| ApiError::not_found("event in the log"))?;
        Ok(Examples { origin: EventOrigin::Log, newest, older: Vec::new() })
    }

    /// Returns the catalogue's example of a type.
    pub async fn of_type(&self, user: &UserId, name: &str) -> ApiResult<Examples> {
        let Some(event_type) = self.event_types.get(name).await? else {
            let problem = "is not in the catalogue; see /event_types";
            return Err(Invalid::new("event_type", problem).into());
        };
        let Some(example) = event_type.example_event(user, self.env.now()) else {
            return Err(Invalid::new("event_type", "has no example in the catalogue").into());
        };
        Ok(Examples::made_up(EventOrigin::Catalogue, example))
    }

    pub fn sample(&self, user: &UserId, filter: &Filter) -> Examples {
        Examples::made_up(EventOrigin::Sample, sample::event(filter, user, self.env.now()))
    }

    /// Returns the latest events, newest first: at most 1000, or about a megabyte.
    pub async fn recent(&self, user: &UserId) -> ApiResult<Vec<Logged>> {
        Ok(self.events.latest(user, MAX_EXAMINED).await?)
    }

    pub async fn matching(
        &self,
        user: &UserId,
        filter: &Filter,
        events: Vec<Logged>,
    ) -> ApiResult<Vec<Logged>> {
        Ok(matching_events(&self.lists, user, filter, events).await?)
    }

    /// Returns the catalogue's examples that `filter` matches, up to about a megabyte of them.
    pub async fn matching_catalogue_examples(
        &self,
        user: &UserId,
        filter: &Filter,
    ) -> ApiResult<Vec<Logged>> {
        let mut found = Vec::new();
        let mut found_bytes = 0;
        let mut examples = self.in_catalogue(user, filter);
        while found_bytes < PAGE_BYTES
            && let Some(example) = examples.try_next().await?
        {
            found_bytes += example.event.text().len();
            found.push(example);
        }
        Ok(found)
    }

    /// Streams the catalogue's examples that `filter` matches.
    fn in_catalogue(
        &self,
        user: &UserId,
        filter: &Filter,
    ) -> impl Stream<Item = ApiResult<Logged>> + Send + Unpin {
        let now = self.env.now();
        let chunks = self.event_types.all().try_chunks(TYPES_AT_ONCE);
        let matches = chunks.map_err(|error| error.1.into()).and_then(move |event_types| {
            let examples = event_types.iter().filter_map(|entry| entry.example_event(user, now));
            let examples = examples.map(|event| Logged { sequence: 0, event }).collect();
            self.matching(user, filter, examples)
        });
        Box::pin(matches.map_ok(|found| stream::iter(found).map(Ok)).try_flatten())
    }
}
