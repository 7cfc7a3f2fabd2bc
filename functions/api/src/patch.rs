//! The body of a `PATCH`: either the fields to change, or an edited copy of what `GET` gave.

use bellhook_core::Environment;
use bellhook_model::{Invalid, UserId};
use bellhook_web::RawJson;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::read_only::parse_ignoring;
use crate::stored_fields::{
    Editable, Fields, StoredFields, field_names, fields_of, parse, to_request_form,
};

/// Returns `stored` with the fields that `body` gives. It suits a record that has no secrets.
pub fn with_changes<T: Serialize + DeserializeOwned>(
    stored: &T,
    body: &RawJson,
    read_only: &[&str],
) -> Result<T, Invalid> {
    let mut fields = fields_of(stored);
    fields.extend(parse_ignoring::<Fields>(body, read_only)?);
    parse(&fields)
}

#[derive(Deserialize)]
#[serde(from = "Fields")]
pub struct Patch(Fields);

impl From<Fields> for Patch {
    /// `GET /subscriptions/{id}` wraps its answer, so the wrapper is taken off.
    fn from(mut fields: Fields) -> Self {
        if let Some(wrapped) = fields.get("subscription")
            && let Ok(mut inner) = serde_json::from_str::<Fields>(wrapped.text())
        {
            fields.remove("subscription");
            inner.append(&mut fields);
            return Self(inner);
        }
        Self(fields)
    }
}

/// The user that a body names, whatever else it holds.
#[derive(Deserialize)]
pub struct Owner {
    pub user_id: Option<UserId>,
}

impl Patch {
    pub fn user_id(&self) -> Result<Option<UserId>, Invalid> {
        Ok(parse::<Owner>(&self.0)?.user_id)
    }

    /// Returns the change that the body asks of `current`. A masked secret keeps its stored value.
    pub fn change_of<T: Editable>(
        mut self,
        current: &T,
        env: &Environment,
    ) -> Result<T::Change, Invalid> {
        let mut stored = StoredFields::of(current, env);
        T::forget_secrets(&mut stored, &self.0);
        // Only a copy has the id. In any other body, a field that cannot be set is an error.
        if let Some(id) = self.0.remove(T::ID_FIELD) {
            if id.view().plain() != current.id() {
                return Err(Invalid::new(T::ID_FIELD, "differs from the id in the path"));
            }
            self.keep_only_edits::<T>(&stored)?;
        }
        stored.unmask(&mut self.0)?;
        parse(&self.0)
    }

    /// Removes from a copy its unchanged settings, and the figures that no request can set.
    fn keep_only_edits<T: Editable>(&mut self, stored: &StoredFields) -> Result<(), Invalid> {
        let shown = field_names::<T::View>();
        let settable = field_names::<T::New>();
        let changeable = field_names::<T::Change>();
        to_request_form(&mut self.0);
        self.0.retain(|name, value| {
            let is_read_only = shown.contains(name) && !settable.contains(name);
            let is_still_unset =
                shown.contains(name) && value.view().is_null() && !stored.shown.contains_key(name);
            !(is_read_only || is_still_unset || stored.has(name, value))
        });
        match self.0.keys().find(|name| settable.contains(*name) && !changeable.contains(*name)) {
            Some(name) => Err(Invalid::new(name, "cannot be changed")),
            None => Ok(()),
        }
    }
}
