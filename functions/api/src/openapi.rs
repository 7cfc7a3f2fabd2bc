//! `/openapi.json`, gathered from the handlers' annotations.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use bellhook_web::{ErrorBody, Json};
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use crate::{App, Routes};

#[derive(OpenApi)]
#[openapi(
    info(title = "Bellhook", description = "Events in; webhooks, streams and messages out.", license(name = "MIT OR Apache-2.0")),
    components(schemas(ErrorBody)),
    security(("bearer" = []), ("header" = [])),
)]
struct Base;

pub fn with_document(routes: Routes) -> Router<App> {
    let (router, routes) = routes.split_for_parts();
    let routes = Arc::new(routes);
    router.route("/openapi.json", get(async move || Json(complete(&routes))))
}

/// Adds what is true of every route.
fn complete(routes: &utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let mut document = Base::openapi().merge_from(routes.clone());
    let components = document.components.get_or_insert_default();
    components
        .add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.add_security_scheme(
        "header",
        SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("X-API-Key"))),
    );

    let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
    let error =
        ResponseBuilder::new().description("An error").content("application/json", body).build();
    let user = (ParameterBuilder::new().name("user_id").parameter_in(ParameterIn::Query))
        .description(Some("The user that the admin key acts as"))
        .schema(Some(String::schema()))
        .build();
    for (path, item) in &mut document.paths.paths {
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]
                .into_iter()
                .flatten()
        {
            for response in operation.responses.responses.values_mut() {
                // OpenAPI requires a description.
                if let RefOr::T(response) = response
                    && response.description.is_empty()
                {
                    response.description = "The answer".into();
                }
            }
            operation.responses.responses.insert("default".into(), error.clone().into());
            // Only a tuple of path parameters is inferred from a handler.
            let names: Vec<_> = path
                .split('/')
                .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
                .collect();
            let parameters = operation.parameters.get_or_insert_default();
            if let [name] = names[..] {
                let lone = ParameterBuilder::new()
                    .name(name)
                    .parameter_in(ParameterIn::Path)
                    .required(Required::True);
                parameters.push(lone.schema(Some(String::schema())).build().into());
            }
            parameters.push(user.clone().into());
            let tag = path.trim_start_matches("/api").split('/').nth(1).unwrap_or_default();
            operation.tags =
                Some(vec![if tag.contains("subscri") { "subscriptions" } else { tag }.into()]);
        }
    }
    document
}
