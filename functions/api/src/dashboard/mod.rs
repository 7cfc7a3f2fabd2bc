//! The dashboard. Pages only read, and do so through the API's own handlers, so they cannot show
//! more than the key may see. Every change is a call to the API from `assets/dashboard.js`.

mod chart;
mod events;
mod frame;
mod overview;
mod scheduled;
pub mod session;
mod settings;
mod sources;
mod subscriptions;

use axum::Router;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use bellhook_web::ApiError;

use crate::App;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn pages() -> Router<App> {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([("content-type", kind)], text))
    };
    Router::new()
        .route("/", get(overview::overview))
        .route("/dashboard", get(Redirect::to("/")))
        .route("/dashboard/", get(Redirect::to("/")))
        .route("/dashboard/{*other}", get(async || ApiError::not_found("page")))
        .route("/dashboard/enter", get(session::enter))
        .route("/dashboard/events", get(events::events))
        .route("/dashboard/subscriptions", get(subscriptions::subscriptions))
        .route("/dashboard/subscriptions/new", get(subscriptions::new))
        .route("/dashboard/subscriptions/{id}", get(subscriptions::subscription))
        .route("/dashboard/subscriptions/{id}/edit", get(subscriptions::edit))
        .route("/dashboard/sources", get(sources::sources))
        .route("/dashboard/sources/{id}", get(sources::source))
        .route("/dashboard/scheduled", get(scheduled::scheduled))
        .route("/dashboard/scheduled/{id}", get(scheduled::notification))
        .route("/dashboard/archive", get(scheduled::archive))
        .route("/dashboard/dead-letters", get(settings::dead_letters))
        .route("/dashboard/settings", get(settings::settings))
        .route(
            "/dashboard/dashboard.css",
            asset("text/css; charset=utf-8", include_str!("../../assets/dashboard.css")),
        )
        .route(
            "/dashboard/dashboard.js",
            asset("text/javascript; charset=utf-8", include_str!("../../assets/dashboard.js")),
        )
        .route("/dashboard/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .layer(map_response(frame::as_page))
        .layer(map_response(async |response: Response| {
            let headers = [
                ("content-security-policy", POLICY),
                ("x-content-type-options", "nosniff"),
                ("referrer-policy", "no-referrer"),
                ("cache-control", "no-store"),
            ];
            (headers, response).into_response()
        }))
}
