//! Extractors for a request's body, query and path. Unlike axum's, they reject bad input with an
//! [`ApiError`] that names the field at fault.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bellhook_model::Invalid;
use bellhook_model::json::{BadJson, CanonicalText};
use bellhook_model::publication::BATCH_WRAPPING;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use crate::body::read_body;
use crate::{ApiError, ApiResult, BodyMemory, deserialize};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A JSON body in canonical form. An empty body counts as `{}`. The content type is ignored,
/// because `curl -d` sends a wrong one.
pub struct RawJson(pub CanonicalText);

impl<S: Sync> FromRequest<S> for RawJson {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        read_json(request, CanonicalText::parse_wrapped).await
    }
}

/// A body that holds settings. It is read like [`RawJson`], but a repeated key is refused. In an
/// event or a payload, the last of two equal keys counts, as in JavaScript.
pub struct StrictJson(pub RawJson);

impl<S: Sync> FromRequest<S> for StrictJson {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        read_json(request, CanonicalText::parse_strictly).await.map(Self)
    }
}

async fn read_json(
    request: Request,
    parse: fn(&str, usize) -> Result<CanonicalText, BadJson>,
) -> ApiResult<RawJson> {
    let bytes = read_body(request).await?;
    let text = str::from_utf8(&bytes)
        .map_err(|error| Invalid::new("", format!("the body must be UTF-8: {error}")))?;
    let mut text = text.trim_start_matches(BYTE_ORDER_MARK);
    if text.trim().is_empty() {
        text = "{}";
    }
    let json = parse(text, BATCH_WRAPPING)
        .map_err(|error| Invalid::new("", format!("the body {error}")))?;
    Ok(RawJson(json))
}

impl RawJson {
    /// Deserializes the body into a struct.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        if !self.0.view().is_object() {
            return Err(Invalid::new("", "the body must be a JSON object"));
        }
        deserialize::from_json(self.0.text())
    }
}

/// The JSON body of a request or of a response. A request's body must be an object.
pub struct Json<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let memory = request.extensions().get::<BodyMemory>().cloned();
        let value = StrictJson::from_request(request, state).await?.0.parse()?;
        // The body's text is freed by now. Releasing its memory here keeps a handler that waits for
        // a user's slow server from holding up other requests.
        if let Some(memory) = memory {
            memory.release();
        }
        Ok(Self(value))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// A request's query parameters. A blank value counts as unset, because that is how a form sends an
/// empty field. `user_id` is left out, because [`Caller`](crate::Caller) reads it.
pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let query = parts.uri.query().unwrap_or_default();
        let mut kept = form_urlencoded::Serializer::new(String::new());
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            if name != "user_id" && !value.is_empty() {
                kept.append_pair(&name, &value);
            }
        }
        Ok(Self(deserialize::from_query(&kept.finish())?))
    }
}

/// The ids in a request's path. A malformed id gives 404, as an unknown one does.
pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(ids)) => Ok(Self(ids)),
            Err(_) => Err(ApiError::not_found("id; give the whole id, as its list shows it")),
        }
    }
}
