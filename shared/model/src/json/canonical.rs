//! Canonical JSON that can be part of a stored row, a message or an answer.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::rewrite::write_object;
use super::{BadJson, CanonicalText, Json, Object};

/// How much room to reserve for each member that [`Canonical::extend`] adds.
const TYPICAL_MEMBER_BYTES: usize = 64;

/// JSON text in canonical form.
///
/// Deserializing does not rewrite the text, so it is only for text that Bellhook stored. Input from
/// outside goes through [`Canonical::parse`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Canonical(Box<RawValue>);

impl Canonical {
    pub fn parse(text: &str) -> Result<Self, BadJson> {
        Self::parse_wrapped(text, 0)
    }

    /// See [`CanonicalText::parse_wrapped`].
    pub fn parse_wrapped(text: &str, wrapping: usize) -> Result<Self, BadJson> {
        let CanonicalText(text) = CanonicalText::parse_wrapped(text, wrapping)?;
        Ok(Self(RawValue::from_string(text)?))
    }

    /// See [`CanonicalText::parse_strictly`].
    pub fn parse_strictly(text: &str, wrapping: usize) -> Result<Self, BadJson> {
        let CanonicalText(text) = CanonicalText::parse_strictly(text, wrapping)?;
        Ok(Self(RawValue::from_string(text)?))
    }

    pub fn of(value: &impl Serialize) -> Result<Self, BadJson> {
        Self::parse(&serde_json::to_string(value)?)
    }

    /// Copies an object and adds string members. Each replaces any member of the same name.
    pub fn extend(object: &Object<'_>, added: &[(&str, &str)]) -> Result<Self, BadJson> {
        let mut quoted = Vec::with_capacity(added.len());
        for (key, value) in added {
            quoted.push((serde_json::to_string(key)?, serde_json::to_string(value)?));
        }
        let mut members: Vec<(&str, &str)> = Vec::with_capacity(object.members.len() + added.len());
        members.extend_from_slice(&object.members);
        members.extend(quoted.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let capacity = object.json.text().len() + TYPICAL_MEMBER_BYTES * added.len();
        let mut out = String::with_capacity(capacity);
        write_object(&mut out, &mut members, |member| *member);
        Ok(Self(RawValue::from_string(out)?))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn view(&self) -> Json<'_> {
        Json::new(self.text())
    }
}

impl PartialEq for Canonical {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl From<Canonical> for CanonicalText {
    fn from(json: Canonical) -> Self {
        Self(Box::<str>::from(json.0).into())
    }
}
