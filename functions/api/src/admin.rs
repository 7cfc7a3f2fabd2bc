//! What the operator sees across users.

use axum::extract::State;
use bellhook_model::UserId;
use bellhook_store::metrics::{Metric, POLLER_LAG};
use bellhook_store::{Page, Store};
use bellhook_web::{Admin, ApiError, ApiResult, Json, Query};
use futures_util::future::try_join_all;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::paging::{self, Paging, page_of};
use crate::sources::view::SourceView;
use crate::subscriptions::view::SubscriptionView;
use crate::{App, Host, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_users)).routes(routes!(list_failing)).routes(routes!(metrics))
}

#[derive(Serialize, ToSchema)]
#[schema(as = User)]
pub struct UserView {
    pub user_id: UserId,
    /// All that have ever entered the log.
    pub events: u64,
    pub active_subscriptions: u32,
    pub sources: u32,
}

page_of!(UserPage { users: UserView });

/// List the users
#[utoipa::path(get, path = "/admin/users", params(Paging), responses((status = 200, body = UserPage)))]
pub async fn list_users(
    State(store): State<Store>,
    _: Admin,
    Query(query): Query<Paging>,
) -> ApiResult<Json<UserPage>> {
    let Page { items, next } =
        store.users(query.cursor.as_deref(), paging::limit(query.limit)?).await?;
    let heads = try_join_all(items.iter().map(|user| store.head(user))).await?;
    let users = items.into_iter().zip(heads).map(|(user_id, head)| UserView {
        user_id,
        events: head.last_sequence,
        active_subscriptions: head.active_subscriptions,
        sources: head.sources,
    });
    Ok(Json(Page { items: users.collect(), next }.into()))
}

#[derive(Default, Serialize, ToSchema)]
pub struct Failing {
    pub subscriptions: Vec<SubscriptionView>,
    pub sources: Vec<SourceView>,
    pub users_with_dead_letters: Vec<UserId>,
    /// The pages are of users.
    pub next_cursor: Option<String>,
}

impl Failing {
    pub async fn of(store: &Store, user: &UserId) -> ApiResult<Self> {
        let mut subscriptions =
            SubscriptionView::of_each(store, user, store.current_subscriptions(user).await?)
                .await?;
        subscriptions.retain(SubscriptionView::is_failing);
        let mut sources = store.all_sources(Some(user)).await?;
        sources.retain(|source| source.trouble.is_some());
        Ok(Self {
            subscriptions,
            sources: SourceView::of_each(store, sources).await?,
            users_with_dead_letters: store.with_dead_letters(vec![user.clone()]).await?,
            next_cursor: None,
        })
    }
}

/// List failing subscriptions and sources, and who has dead letters, across users
#[utoipa::path(get, path = "/admin/failing", params(Paging), responses((status = 200, body = Failing)))]
pub async fn list_failing(
    State(store): State<Store>,
    _: Admin,
    Query(query): Query<Paging>,
) -> ApiResult<Json<Failing>> {
    let users = store.users(query.cursor.as_deref(), paging::limit(query.limit)?).await?;
    let mut all = Failing { next_cursor: users.next, ..Failing::default() };
    for of_user in try_join_all(users.items.iter().map(|user| Failing::of(&store, user))).await? {
        all.subscriptions.extend(of_user.subscriptions);
        all.sources.extend(of_user.sources);
        all.users_with_dead_letters.extend(of_user.users_with_dead_letters);
    }
    Ok(Json(all))
}

/// Metrics for Prometheus
///
/// Only in `bellhook serve`. On AWS the same ones are in CloudWatch.
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
async fn metrics(State(App { store, host, .. }): State<App>, _: Admin) -> ApiResult<String> {
    if matches!(*host, Host::Lambda) {
        return Err(ApiError::not_found("route on AWS; the metrics are in CloudWatch"));
    }
    let line = |name: &str, kind: &str, value: u64| {
        format!("# TYPE bellhook_{name} {kind}\nbellhook_{name} {value}\n")
    };
    let counters = Metric::ALL.map(|metric| {
        line(&format!("{}_total", metric.name()), "counter", store.metrics().get(metric))
    });
    Ok(counters.concat()
        + &line(POLLER_LAG, "gauge", store.poller_lag().await?.unwrap_or_default().as_secs()))
}
