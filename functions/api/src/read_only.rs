//! Lets a `PUT` accept what `GET` gave, by ignoring the fields that only an answer has.

use std::collections::BTreeMap;

use bellhook_model::Invalid;
use bellhook_model::json::Canonical;
use bellhook_web::RawJson;
use serde::de::DeserializeOwned;

pub fn parse_ignoring<T: DeserializeOwned>(
    body: &RawJson,
    read_only: &[&str],
) -> Result<T, Invalid> {
    let mut fields: BTreeMap<String, Canonical> = body.parse()?;
    fields.retain(|name, _| !read_only.contains(&name.as_str()));
    let writable =
        Canonical::of(&fields).map_err(|error| Invalid::new("", format!("the body {error}")))?;
    RawJson(writable.into()).parse()
}
