//! An object whose members have been found once.
//!
//! [`Json::get`] scans all the members before the one that it wants. An event's `data` is one of
//! the first, and most of its text, so code that reads several members uses [`Object`] instead.

use std::borrow::Cow;

use super::Json;
use super::view::decode;

pub struct Object<'a> {
    pub(super) json: Json<'a>,
    /// Each key and value as JSON text, so a key still has its quotes and escapes.
    pub(super) members: Vec<(&'a str, &'a str)>,
}

impl<'a> Object<'a> {
    /// Returns `None` for any other kind of value.
    pub fn new(json: Json<'a>) -> Option<Self> {
        json.is_object().then(|| Self { json, members: json.raw_members().collect() })
    }

    pub fn json(&self) -> Json<'a> {
        self.json
    }

    pub fn members(&self) -> impl Iterator<Item = (Cow<'a, str>, Json<'a>)> {
        self.members.iter().map(|&(key, value)| (decode(key), Json::new(value)))
    }

    pub fn get(&self, key: &str) -> Option<Json<'a>> {
        self.members().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}
