//! `POST /configuration`: makes what a user has set up match a configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};
use bellhook_model::source::Source;
use bellhook_model::{Invalid, Subscription};
use bellhook_web::{ApiError, ApiResult, Caller, Json, Manager};
use futures_util::future::join_all;

use super::event_types;
use super::inner_api::{InnerApi, Refusal};
use super::named::{self, Existing, Named};
use super::types::{Action, Applied, ApplyRequest, Kind, Problem, Step};
use crate::App;
use crate::stored_fields::Fields;

/// Checking a source waits for its RPC, and a request has to end within API Gateway's 30 seconds.
const SOURCES_AT_ONCE: usize = 8;

/// Apply a configuration
///
/// Everything is tried first, and nothing is changed if that finds `problems`. A field that is left
/// out goes back to its default, except an address, a signing secret and `active`. The answer is 429
/// while another request is applying a configuration for the same user.
#[utoipa::path(post, path = "/configuration", responses((status = 200, body = Applied)))]
pub(super) async fn apply_configuration(
    State(app): State<App>,
    Manager(caller): Manager,
    headers: HeaderMap,
    Json(request): Json<ApplyRequest>,
) -> ApiResult<Json<Applied>> {
    // A single change is either made or refused, so it needs no trial.
    let is_single_change = request.configuration.count() == 1 && !request.prune;
    if request.dry_run || !is_single_change {
        let api = InnerApi::new(app.dry_run(), &caller.user, &headers);
        let tried = Run::new(api, true).apply(&caller, &request).await?;
        if request.dry_run || !tried.problems.is_empty() {
            return Ok(Json(tried));
        }
    }

    let locks = app.core().apply_locks.clone();
    let lock = locks.try_acquire(&caller.user).await?.ok_or_else(another_is_applying)?;
    let api = InnerApi::new(app, &caller.user, &headers);
    let applied = Run::new(api, false).apply(&caller, &request).await;
    locks.release(lock).await;
    Ok(Json(applied?))
}

fn another_is_applying() -> ApiError {
    let message = "another request is applying this user's configuration, or was interrupted while \
                   it did so; try again shortly";
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "APPLY_IN_PROGRESS", message)
        .retry_after(Duration::from_secs(1))
}

/// One pass over a configuration, either dry or real.
struct Run {
    api: InnerApi,
    applied: Applied,
}

impl Run {
    fn new(api: InnerApi, dry_run: bool) -> Self {
        Self { api, applied: Applied { dry_run, ..Applied::default() } }
    }

    async fn apply(mut self, caller: &Caller, request: &ApplyRequest) -> ApiResult<Applied> {
        let wanted = &request.configuration;
        let core = self.api.core.clone();
        let user = &caller.user;
        let lists = core.lists.names(user).await?;
        let event_types = event_types::declarations(&core, caller).await?;
        let sources = Existing::new(Source::all(&core, user).await?);
        let subscriptions = Existing::new(Subscription::all(&core, user).await?);

        for name in &wanted.lists {
            let result = self.make_list(name, &lists).await;
            self.record(Kind::List, name, result);
        }
        for (name, fields) in &wanted.event_types {
            let result = event_types::make_match(&self.api, name, fields).await;
            self.record(Kind::EventType, name, result);
        }
        // A real run adds sources last, so that the subscriptions get their first events. A dry run
        // adds them first, so that the subscriptions' names are checked against their contracts.
        let (early_sources, late_sources): (Vec<_>, Vec<_>) = wanted
            .sources
            .iter()
            .partition(|(key, _)| self.applied.dry_run || !matches!(sources.find(key), Ok(None)));
        self.refuse_repeats(&sources, &wanted.sources);
        self.refuse_repeats(&subscriptions, &wanted.subscriptions);
        self.make_each_match(&sources, &early_sources, SOURCES_AT_ONCE).await;
        self.make_each_match(&subscriptions, &Vec::from_iter(&wanted.subscriptions), 1).await;
        self.make_each_match(&sources, &late_sources, SOURCES_AT_ONCE).await;

        let watched = sources.all.iter().filter_map(|source| source.target.list());
        self.applied.watched_lists.extend(watched.map(String::from));
        let to_be_watched = wanted.sources.values().filter_map(|new| named::text_in(new, "list"));
        self.applied.watched_lists.extend(to_be_watched);

        // Deletions come last, so that a failure before them loses nothing. A list can be deleted
        // only after whatever uses it.
        let mut unlisted = unlisted_steps(&sources, &wanted.sources);
        unlisted.extend(unlisted_steps(&subscriptions, &wanted.subscriptions));
        for name in event_types.keys().filter(|name| !wanted.event_types.contains_key(*name)) {
            unlisted.push(Step::new(Kind::EventType, name, Action::Unlisted));
        }
        for name in lists.difference(&wanted.lists) {
            unlisted.push(Step::new(Kind::List, name, Action::Unlisted));
        }
        if request.prune && self.applied.problems.is_empty() {
            self.delete_each(unlisted).await;
        } else {
            self.applied.steps.append(&mut unlisted);
        }
        Ok(self.applied)
    }

    async fn make_list(&self, name: &str, existing: &BTreeSet<String>) -> Result<Step, Refusal> {
        if existing.contains(name) {
            return Ok(Step::new(Kind::List, name, Action::None));
        }
        self.api.call(Method::POST, &["lists", name], &Fields::new()).await?;
        Ok(Step::new(Kind::List, name, Action::Create))
    }

    /// A thing that is listed under both its id and its name would change on every run.
    fn refuse_repeats<T: Named>(
        &mut self,
        existing: &Existing<T>,
        wanted: &BTreeMap<String, Fields>,
    ) {
        for item in &existing.all {
            let id = item.id();
            let key = existing.key_of(item);
            if key != id && wanted.contains_key(&key) && wanted.contains_key(&id) {
                let problem =
                    format!("is also listed under its name, `{key}`; keep one of the two");
                self.record(T::KIND, &id, Err(Invalid::new("", problem).into()));
            }
        }
    }

    async fn make_each_match<T: Named>(
        &mut self,
        existing: &Existing<T>,
        wanted: &[(&String, &Fields)],
        at_once: usize,
    ) {
        for chunk in wanted.chunks(at_once) {
            let mut calls = Vec::new();
            for (key, fields) in chunk {
                calls.push(named::make_match(&self.api, existing, key, fields));
            }
            let results = join_all(calls).await;
            for ((key, _), result) in chunk.iter().zip(results) {
                self.record(T::KIND, key, result);
            }
        }
    }

    async fn delete_each(&mut self, unlisted: Vec<Step>) {
        for step in unlisted {
            let kind = step.kind;
            let name = step.name.clone();
            let path = [kind.plural(), step.id.as_deref().unwrap_or(&name)];
            let result = self.api.call(Method::DELETE, &path, &Fields::new()).await;
            self.record(kind, &name, result.map(|_| Step { action: Action::Delete, ..step }));
        }
    }

    fn record(&mut self, kind: Kind, name: &str, result: Result<Step, Refusal>) {
        match result {
            Ok(mut step) => {
                // The ids and secrets that a dry run makes up are never stored.
                if self.applied.dry_run {
                    step.webhook_secret = None;
                    step.id.take_if(|_| step.action == Action::Create);
                }
                self.applied.steps.push(step);
            }
            Err(Refusal { status, invalid }) => self.applied.problems.push(Problem {
                kind,
                name: name.into(),
                field: invalid.field,
                message: invalid.problem,
                status: status.as_u16(),
            }),
        }
    }
}

/// Returns a step for each source or subscription that `wanted` does not list.
fn unlisted_steps<T: Named>(
    existing: &Existing<T>,
    wanted: &BTreeMap<String, Fields>,
) -> Vec<Step> {
    let mut steps = Vec::new();
    for item in &existing.all {
        let id = item.id();
        let name = item.name().unwrap_or(&id);
        if !wanted.contains_key(&id) && !wanted.contains_key(name) {
            let step = Step::new(T::KIND, name, Action::Unlisted);
            steps.push(Step { id: Some(id), ..step });
        }
    }
    steps
}
