//! The names that a user gives to the parts of events that a contract's spec does not declare.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Invalid;
use crate::event::STELLAR_PREFIX;

/// They are stored in the source's row, which is written after each page of events.
const MAX_TOTAL_BYTES: usize = 8 * 1024;
const MAX_EVENT_NAME_BYTES: usize = 240;
const MAX_FIELD_NAME_BYTES: usize = 60;

/// The path of each field of one event, by the field's name.
pub type EventFieldNames = BTreeMap<String, String>;

/// For each event's name or action, the path of each field by its name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(example = json!({ "add_pool": { "tokens": "data.topics.1", "pool": "data.value.0" } }))]
pub struct FieldNames(BTreeMap<String, BTreeMap<String, String>>);

/// Where a named field is, with the names and positions that lead further into that part.
pub enum FieldPath<'a> {
    Topic(usize, Vec<&'a str>),
    Value(Vec<&'a str>),
}

impl<'a> FieldPath<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let steps: Vec<&str> = path.split('.').collect();
        if steps.contains(&"") || path.contains(['[', ']', ' ']) {
            return None;
        }
        match &steps[..] {
            ["data", "topics", position, rest @ ..] => {
                Some(Self::Topic(position.parse().ok()?, rest.into()))
            }
            ["data", "value", rest @ ..] => Some(Self::Value(rest.into())),
            _ => None,
        }
    }
}

impl FieldNames {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &EventFieldNames)> {
        self.0.iter().map(|(event, names)| (event.as_str(), names))
    }

    /// The names for an event, from the first of `candidates` that has any. Those for its action
    /// come before those for its namespace.
    pub fn first_for_event<'a>(
        candidates: impl Iterator<Item = &'a Self> + Clone,
        name: &str,
        action: &str,
    ) -> Option<&'a EventFieldNames> {
        let find = |key: &str| candidates.clone().find_map(|candidate| candidate.0.get(key));
        find(action).or_else(|| find(name))
    }

    /// Checks what a user has given. An event may be given as its type.
    pub fn checked(self) -> Result<Self, Invalid> {
        let mut checked = BTreeMap::new();
        let mut total_bytes = 0;
        for (event, names) in self.0 {
            let event = event.trim().trim_start_matches(STELLAR_PREFIX);
            Invalid::check_label("field_names", event, MAX_EVENT_NAME_BYTES)?;
            total_bytes += event.len();
            for (name, path) in &names {
                check_field(name, path)
                    .map_err(|invalid| invalid.within(event).within("field_names"))?;
                total_bytes += name.len() + path.len();
            }
            checked.insert(event.to_owned(), names);
        }
        if total_bytes > MAX_TOTAL_BYTES {
            let problem = format!("may hold {MAX_TOTAL_BYTES} bytes of names and paths");
            return Err(Invalid::new("field_names", problem));
        }
        Ok(Self(checked))
    }
}

fn check_field(name: &str, path: &str) -> Result<(), Invalid> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !(1..=MAX_FIELD_NAME_BYTES).contains(&name.len()) {
        let problem = format!(
            "a field's name is 1 to {MAX_FIELD_NAME_BYTES} letters, digits or underscores, \
             and comes before its path, as in {{\"pool\":\"data.value.0\"}}"
        );
        return Err(Invalid::new("", problem));
    }
    if FieldPath::parse(path).is_none() {
        let problem = "must be the path of a topic or of a part of the value, \
                       such as data.topics.1, data.value or data.value.0";
        return Err(Invalid::new(name, problem));
    }
    Ok(())
}
