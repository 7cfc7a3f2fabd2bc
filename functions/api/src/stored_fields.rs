//! The settings of a source or a subscription, in the form in which a request gives them.
//!
//! The fields are found from the types' OpenAPI schemas. So a new one that the view and the request
//! both have is handled by `PATCH`, `bellhook apply` and `bellhook export` with no change here.

use std::collections::{BTreeMap, BTreeSet};

use bellhook_core::Environment;
use bellhook_model::address::is_partly_hidden;
use bellhook_model::json::{Canonical, Json};
use bellhook_model::source::ChildRule;
use bellhook_model::subscription::history::Change;
use bellhook_model::text::HIDDEN;
use bellhook_model::{Invalid, Sealed, UserId};
use bellhook_web::RawJson;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::PartialSchema;
use utoipa::openapi::{RefOr, Schema};

/// The members of a JSON object. They are held as text, so that no number is rounded.
pub type Fields = BTreeMap<String, Canonical>;

/// The true values of the fields that hold secrets, each in the shape that a request gives it.
pub type Secrets = BTreeMap<&'static str, Value>;

/// Something that the API creates, shows and changes.
pub trait Editable {
    /// The name of its id in its view.
    const ID_FIELD: &'static str;

    type View: PartialSchema + Serialize;
    type New: PartialSchema;
    type Change: PartialSchema + DeserializeOwned;

    fn id(&self) -> String;

    /// Returns a view that shows no secret. Its figures and status need not be current.
    fn view(&self, env: &Environment) -> Self::View;

    fn secrets(&self, env: &Environment) -> Secrets;

    /// Takes out of `stored` any secret that must not outlast the change that `given` asks for.
    fn forget_secrets(_stored: &mut StoredFields, _given: &Fields) {}
}

#[derive(Default)]
pub struct StoredFields {
    /// Every setting, with its secrets masked.
    pub shown: Fields,
    pub secrets: Secrets,
}

impl StoredFields {
    pub fn of<T: Editable>(stored: &T, env: &Environment) -> Self {
        let settable = field_names::<T::New>();
        let mut shown = fields_of(&stored.view(env));
        to_request_form(&mut shown);
        shown.retain(|name, _| settable.contains(name));
        let secrets = stored.secrets(env);
        for name in secrets.keys() {
            shown.entry(name.to_string()).or_insert_with(|| json(HIDDEN));
        }
        Self { shown, secrets }
    }

    /// Whether `given` is the field's present value, whole or as it is shown.
    pub fn has(&self, name: &str, given: &Canonical) -> bool {
        let is_the_secret = self.secrets.get(name).is_some_and(|secret| json(secret) == *given);
        is_the_secret || self.shown.get(name) == Some(given)
    }

    /// Puts the stored secrets in place of their masks. A field that is wholly as it was shown is
    /// removed, so that it stays as it is.
    pub fn unmask(&self, fields: &mut Fields) -> Result<(), Invalid> {
        for (&name, secret) in &self.secrets {
            let Some(given) = fields.get(name).filter(|given| holds_mask(given.view())) else {
                continue;
            };
            let shown = &self.shown[name];
            if given == shown {
                fields.remove(name);
                continue;
            }
            let mut value = to_value(given);
            unmask_value(&mut value, &to_value(shown), secret);
            fields.insert(name.into(), json(value));
        }
        refuse_masks(fields)
    }

    /// Returns the fields that differ in `after`, with their secrets masked.
    pub fn changes_to(&self, after: &Self) -> BTreeMap<String, Change> {
        let mut changes = BTreeMap::new();
        for name in self.shown.keys().chain(after.shown.keys()) {
            let from = self.shown.get(name).cloned();
            let to = after.shown.get(name).cloned();
            if from != to || self.secrets.get(name.as_str()) != after.secrets.get(name.as_str()) {
                changes.insert(name.clone(), Change { from, to });
            }
        }
        changes
    }
}

/// Respells the fields that a view names or shapes differently from a request.
pub fn to_request_form(fields: &mut Fields) {
    for name in ["entity_types", "entity_ids", "event_types"] {
        if let Some(list) = fields.remove(&format!("watch_{name}")) {
            fields.entry(name.into()).or_insert(list);
        }
    }
    if let Some(names) = fields.remove("header_names") {
        let masked: BTreeMap<_, _> =
            names.view().items().map(|name| (name.plain(), HIDDEN)).collect();
        fields.entry("headers".into()).or_insert(json(masked));
    }
    // A view's `children` also says what the rule has found.
    if let Some(children) = fields.get_mut("children").filter(|value| value.view().is_object()) {
        let settable = field_names::<ChildRule>();
        let mut rule = fields_of(children);
        rule.retain(|name, _| settable.contains(name));
        *children = json(rule);
    }
}

/// Returns the names of a struct's fields, as its JSON has them.
pub fn field_names<T: PartialSchema>() -> BTreeSet<String> {
    let RefOr::T(Schema::Object(object)) = T::schema() else {
        unreachable!("the schema of a struct without flattened fields is an object");
    };
    object.properties.into_keys().collect()
}

pub fn json(value: impl Serialize) -> Canonical {
    // A request may nest a little deeper than a stored value, and a view adds a level of its own.
    const WRAPPING: usize = 8;
    let text = serde_json::to_string(&value).expect("the API's types have string keys only");
    Canonical::parse_wrapped(&text, WRAPPING).expect("the depth was checked when it was given")
}

/// Returns the fields of a struct that are not null.
pub fn fields_of(value: &impl Serialize) -> Fields {
    let mut fields: Fields = serde_json::from_str(json(value).text()).unwrap_or_default();
    fields.retain(|_, value| !value.view().is_null());
    fields
}

/// Reads the fields as a request's type, with the errors that its route would give.
pub fn parse<T: DeserializeOwned>(fields: &Fields) -> Result<T, Invalid> {
    RawJson(json(fields).into()).parse()
}

/// Returns a secret's text, or null if it cannot be decrypted, so that any value replaces it.
pub fn open(env: &Environment, owner: &UserId, sealed: &Sealed) -> Value {
    env.vault().open(owner, sealed).map_or(Value::Null, |secret| secret.expose().into())
}

/// Whether `text` is what the API shows in place of a secret, or of a URL that holds one.
pub fn is_mask(text: &str) -> bool {
    text == HIDDEN || is_partly_hidden(text)
}

fn holds_mask(value: Json<'_>) -> bool {
    let mut parts = value.items().chain(value.members().map(|(_, member)| member));
    value.as_str().is_some_and(|text| is_mask(&text)) || parts.any(holds_mask)
}

fn to_value(json: &Canonical) -> Value {
    serde_json::from_str(json.text()).unwrap_or_else(|_| json.text().into())
}

fn unmask_value(given: &mut Value, shown: &Value, secret: &Value) {
    match given {
        Value::Object(members) => {
            for (name, member) in members {
                unmask_value(member, &shown[name], &secret[name]);
            }
        }
        Value::Array(items) => {
            let shown_items = shown.as_array().map_or(&[][..], Vec::as_slice);
            let has_fewer = items.len() < shown_items.len();
            for (position, item) in items.iter_mut().enumerate() {
                let alike: Vec<_> =
                    (0..shown_items.len()).filter(|&index| shown_items[index] == *item).collect();
                let stored_position = match alike[..] {
                    [only] => only,
                    // Two URLs on one host look alike, so nothing says which of them was removed.
                    _ if has_fewer => continue,
                    _ => position,
                };
                unmask_value(item, &shown[stored_position], &secret[stored_position]);
            }
        }
        _ if *given == *shown && secret.is_string() => given.clone_from(secret),
        _ => {}
    }
}

/// Refuses a mask that stands for no stored secret. A masked URL is refused by the check of URLs.
fn refuse_masks(fields: &Fields) -> Result<(), Invalid> {
    let problem =
        format!("is `{HIDDEN}`, but no stored secret can stand in for it; give its value");
    let is_hidden = |value: Json<'_>| value.as_str().is_some_and(|text| text == HIDDEN);
    if fields.get("webhook_secret").is_some_and(|secret| is_hidden(secret.view())) {
        return Err(Invalid::new("webhook_secret", problem));
    }
    if let Some(headers) = fields.get("headers")
        && let Some((name, _)) = headers.view().members().find(|(_, value)| is_hidden(*value))
    {
        return Err(Invalid::new(name, problem).within("headers"));
    }
    Ok(())
}
