//! The admin's routes that create, name, list and search users.

use axum::extract::State;
use bellhook_core::erasure::{Eraser, ErasureStage};
use bellhook_core::users::{UserRepo, UserSummary};
use bellhook_model::json::Canonical;
use bellhook_model::user::{MAX_NAME_BYTES, UserFields, UserRecord};
use bellhook_model::{Invalid, Timestamp, UserId};
use bellhook_web::{Admin, ApiError, ApiResult, Json, Path, Query, StrictJson};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::Routes;
use crate::paging::{self, page_of};
use crate::patch::with_changes;
use crate::put_mode::PutMode;
use crate::read_only::parse_ignoring;

const READ_ONLY_FIELDS: [&str; 9] = [
    "user_id",
    "created_at",
    "updated_at",
    "events",
    "active_subscriptions",
    "sources",
    "is_unknown",
    "erasing",
    "erasure_stage",
];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(search_users)).routes(routes!(put_user, patch_user, get_user))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = User)]
pub struct UserView {
    pub user_id: UserId,
    pub name: Option<String>,
    /// What the admin stored in the user's record.
    pub metadata: Option<Canonical>,
    /// When the user's record was made. Null for a user who has none.
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    /// How many events have ever entered the user's log.
    pub events: u64,
    pub active_subscriptions: u32,
    pub sources: u32,
    /// The user has events, and no record, subscription or source. That is usually a typo.
    pub is_unknown: bool,
    /// The user is being erased. The other fields are then empty.
    #[serde(default)]
    pub erasing: bool,
    /// What the erasure is doing now. Null unless `erasing`.
    pub erasure_stage: Option<ErasureStage>,
}

impl From<UserSummary> for UserView {
    fn from(user: UserSummary) -> Self {
        let record = user.record.as_ref();
        Self {
            name: record.and_then(|record| record.name.clone()),
            metadata: record.and_then(|record| record.metadata.clone()),
            created_at: record.map(|record| record.created_at),
            updated_at: record.map(|record| record.updated_at),
            events: user.head.last_sequence,
            active_subscriptions: user.head.active_subscriptions,
            sources: user.head.sources,
            is_unknown: user.is_unknown(),
            erasing: false,
            erasure_stage: None,
            user_id: user.id,
        }
    }
}

impl UserView {
    fn being_erased(user_id: UserId, stage: ErasureStage) -> Self {
        Self {
            user_id,
            name: None,
            metadata: None,
            created_at: None,
            updated_at: None,
            events: 0,
            active_subscriptions: 0,
            sources: 0,
            is_unknown: false,
            erasing: true,
            erasure_stage: Some(stage),
        }
    }
}

page_of!(UserPage { users: UserView });

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct UserQuery {
    /// The start of an id, or of a word in a name.
    pub search: Option<String>,
    /// Only users who have events, and no record, subscription or source.
    pub unknown: Option<bool>,
    /// The `next_cursor` of the previous page.
    pub cursor: Option<String>,
    /// From 1 to 1000; 100 by default.
    pub limit: Option<usize>,
}

/// List or search the users
#[utoipa::path(get, path = "/users", params(UserQuery), responses((status = 200, body = UserPage)))]
pub async fn search_users(
    State(user_repo): State<UserRepo>,
    _: Admin,
    Query(query): Query<UserQuery>,
) -> ApiResult<Json<UserPage>> {
    let limit = paging::limit(query.limit)?;
    let cursor = query.cursor.as_deref();
    let only_unknown = query.unknown.unwrap_or(false);
    let page = match query.search.as_deref().map(str::trim) {
        Some(_) if only_unknown => {
            return Err(Invalid::new("search", "cannot be combined with `unknown`").into());
        }
        Some(text) => {
            Invalid::check_label("search", text, MAX_NAME_BYTES)?;
            user_repo.search(text, cursor, limit).await?
        }
        None if only_unknown => user_repo.list_unknown(cursor, limit).await?,
        None => user_repo.list_summaries(cursor, limit).await?,
    };
    Ok(Json(page.into()))
}

/// Create a user, or replace their name and metadata
#[utoipa::path(put, path = "/users/{user_id}", params(PutMode), request_body = UserFields, responses((status = 200, body = UserView)))]
async fn put_user(
    State(user_repo): State<UserRepo>,
    _: Admin,
    Path(id): Path<String>,
    Query(mode): Query<PutMode>,
    StrictJson(body): StrictJson,
) -> ApiResult<Json<UserView>> {
    let user = id.parse::<UserId>().map_err(|error| Invalid::new("user_id", error.to_string()))?;
    let fields: UserFields = parse_ignoring(&body, &READ_ONLY_FIELDS)?;
    fields.validate()?;
    let replace = |stored: Option<&UserRecord>| -> ApiResult<UserFields> {
        if stored.is_some() {
            mode.check_may_replace("a user with this id")?;
        }
        Ok(fields.clone())
    };
    user_repo.put_record(&user, replace).await?;
    view_of(&user_repo, &user).await
}

/// Change a user's name or metadata
///
/// A field that is left out keeps its value, and null clears it.
#[utoipa::path(patch, path = "/users/{user_id}", request_body = UserFields, responses((status = 200, body = UserView)))]
async fn patch_user(
    State(user_repo): State<UserRepo>,
    _: Admin,
    Path(user): Path<UserId>,
    StrictJson(body): StrictJson,
) -> ApiResult<Json<UserView>> {
    user_repo.check_not_being_erased(&user).await?;
    // A user may be known by their events or subscriptions alone, and have no record yet.
    user_repo.summary(&user).await?.ok_or_else(|| ApiError::not_found("user"))?;
    let change = |stored: Option<&UserRecord>| -> ApiResult<UserFields> {
        let name = stored.and_then(|record| record.name.clone());
        let metadata = stored.and_then(|record| record.metadata.clone());
        let fields = with_changes(&UserFields { name, metadata }, &body, &READ_ONLY_FIELDS)?;
        fields.validate()?;
        Ok(fields)
    };
    user_repo.put_record(&user, change).await?;
    view_of(&user_repo, &user).await
}

/// Show a user
#[utoipa::path(get, path = "/users/{user_id}", responses((status = 200, body = UserView)))]
pub async fn get_user(
    State(user_repo): State<UserRepo>,
    State(eraser): State<Eraser>,
    _: Admin,
    Path(user): Path<UserId>,
) -> ApiResult<Json<UserView>> {
    if let Some(stage) = eraser.stage_of(&user).await? {
        return Ok(Json(UserView::being_erased(user, stage)));
    }
    view_of(&user_repo, &user).await
}

async fn view_of(user_repo: &UserRepo, user: &UserId) -> ApiResult<Json<UserView>> {
    let summary = user_repo.summary(user).await?.ok_or_else(|| ApiError::not_found("user"))?;
    Ok(Json(summary.into()))
}
