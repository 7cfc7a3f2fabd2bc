//! Signing in. The cookie stands for a key and does not hold it.

use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use bellhook_model::time::{DAY, HOUR};
use bellhook_store::Store;
use bellhook_web::{ApiResult, Caller, Json, Query, SESSION_COOKIE, Session, Viewer};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::frame::PageError;
use crate::Routes;
use crate::paging::{SUCCESS, Success};

const SESSION_LENGTH: Duration = DAY.saturating_mul(7);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(sign_in, sign_out)).routes(routes!(sign_in_link))
}

fn cookie(
    value: &str,
    lasts: Duration,
    request: &HeaderMap,
) -> impl IntoResponse + axum::response::IntoResponseParts + use<> {
    let secure = if request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https") {
        "; Secure"
    } else {
        ""
    };
    [(
        SET_COOKIE,
        format!(
            "{SESSION_COOKIE}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
            lasts.as_secs()
        ),
    )]
}

fn session(store: &Store, caller: &Caller) -> String {
    Session::seal(store, Session::COOKIE, caller, store.now() + SESSION_LENGTH)
}

/// Sign in to the dashboard
#[utoipa::path(post, path = "/dashboard/session", responses((status = 200, body = Success)))]
async fn sign_in(
    State(store): State<Store>,
    Viewer(caller): Viewer,
    headers: HeaderMap,
) -> impl IntoResponse {
    (cookie(&session(&store, &caller), SESSION_LENGTH, &headers), Json(SUCCESS))
}

/// Sign out of the dashboard
#[utoipa::path(delete, path = "/dashboard/session", responses((status = 200, body = Success)))]
async fn sign_out(
    State(store): State<Store>,
    _: Caller,
    headers: HeaderMap,
) -> ApiResult<impl IntoResponse> {
    Session::end(&store, &headers).await?;
    Ok((cookie("", Duration::ZERO, &headers), Json(SUCCESS)))
}

#[derive(Serialize, ToSchema)]
struct SignInLink {
    /// Goes after the base URL. It works for an hour.
    path: String,
}

/// Make a link that signs in to the dashboard with this key
#[utoipa::path(post, path = "/dashboard/link", responses((status = 200, body = SignInLink)))]
async fn sign_in_link(State(store): State<Store>, Viewer(caller): Viewer) -> Json<SignInLink> {
    Json(SignInLink {
        path: format!(
            "/dashboard/enter?link={}",
            Session::seal(&store, Session::LINK, &caller, store.now() + HOUR)
        ),
    })
}

#[derive(Deserialize)]
pub struct Link {
    link: String,
}

pub async fn enter(
    State(store): State<Store>,
    headers: HeaderMap,
    Query(Link { link }): Query<Link>,
) -> Result<Response, PageError> {
    let caller = Session::open(&store, Session::LINK, &link).await.ok();
    Ok((
        caller.map(|caller| cookie(&session(&store, &caller), SESSION_LENGTH, &headers)),
        Redirect::to("/"),
    )
        .into_response())
}
