//! Catches a misspelt event or field name, which would otherwise silently match nothing.
//!
//! A spec may omit events that the contract emits. So an event's name is a mistake only if it is
//! almost a declared one, and any other undeclared name gets a warning.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    ContractSpec, DeclaredEvent, EventFieldNames, ExecutableKind, FieldNames, Source, UPGRADE_EVENT,
};
use crate::Invalid;
use crate::event::STELLAR_PREFIX;
use crate::filter::{Filter, type_matches};
use crate::text::{closest, is_misspelling_of};

const MAX_NAMES_IN_ADVICE: usize = 30;

const UPGRADE_FIELDS: [&str; 2] = ["old", "new"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameKind {
    /// An event's name or action.
    Event,
    /// An event's name, as the end of its type.
    EventType,
    /// A member of `data.fields`.
    Field,
}

/// A name that a user has typed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TypedName {
    pub kind: NameKind,
    pub name: String,
    /// Where in the request it was given.
    pub field: String,
}

impl TypedName {
    pub fn new(kind: NameKind, name: &str, field: impl Into<String>) -> Self {
        Self { kind, name: name.into(), field: field.into() }
    }

    pub fn all_of_source(source: &Source) -> Vec<Self> {
        // A factory's other names may be its children's, of which its own spec says nothing.
        if let Some(rule) = &source.children.rule {
            return vec![Self::new(NameKind::Event, &rule.event, "children.event")];
        }
        let mut names = Vec::new();
        for name in source.events.iter().flatten() {
            names.push(Self::new(NameKind::Event, name, "events"));
        }
        for (name, _) in source.field_names.iter() {
            names.push(Self::new(NameKind::Event, name, "field_names"));
        }
        names
    }

    pub fn all_of_filter(filter: &Filter) -> Vec<Self> {
        let mut names = Vec::new();
        for entry in filter.event_types.iter().filter(|entry| !entry.ends_with('*')) {
            if let Some(name) = entry.strip_prefix(STELLAR_PREFIX) {
                names.push(Self::new(NameKind::EventType, name, "event_types"));
            }
        }
        let Some(conditions) = &filter.conditions else { return names };
        for (_, action) in conditions.texts().filter(|(path, _)| *path == "data.action") {
            names.push(Self::new(NameKind::Event, action, "where.data.action"));
        }
        for path in conditions.paths() {
            if let ["data", "fields", name, ..] = Vec::from_iter(path.split('.'))[..] {
                names.push(Self::new(NameKind::Field, name, format!("where.{path}")));
            }
        }
        names
    }
}

/// Why a name may never match an event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Doubt {
    /// The name is refused, unless the user insists.
    Mistake(String),
    Warning(String),
}

impl Doubt {
    /// The error for a mistake. It says how to use the name all the same.
    pub fn refusal(field: &str, problem: &str) -> Invalid {
        let way_forward = "If the name is right, set allow_undeclared (--allow-undeclared).";
        Invalid::new(field, format!("{problem} {way_forward}"))
    }
}

/// A member of `data.fields`.
pub struct KnownField<'a> {
    pub name: &'a str,
    /// Is `None` if `field_names` names a part of an event that is not a declared field.
    pub declared_type: Option<&'a str>,
}

/// The `field_names` of factories, by the contract of each child that they apply to.
pub type InheritedNames = BTreeMap<String, Vec<FieldNames>>;

/// The names that the events of some contracts are known to have.
#[derive(Default)]
pub struct KnownNames<'a> {
    /// A field is looked for only in the events that these select, if there are any.
    event_types: &'a [String],
    declared: Vec<&'a DeclaredEvent>,
    has_contract_without_declarations: bool,
    has_undeployed_contract: bool,
    names_seen: BTreeSet<&'a str>,
    actions_seen: BTreeSet<&'a str>,
    sources: Vec<(&'a Source, &'a ContractSpec)>,
    inherited: Option<&'a InheritedNames>,
}

impl<'a> KnownNames<'a> {
    pub fn new(event_types: &'a [String]) -> Self {
        Self { event_types, ..Self::default() }
    }

    pub fn inheriting(self, names: &'a InheritedNames) -> Self {
        Self { inherited: Some(names), ..self }
    }

    pub fn add_spec(&mut self, spec: &'a ContractSpec) {
        self.declared.extend(&spec.events);
        self.has_contract_without_declarations |= spec.events.is_empty();
        self.has_undeployed_contract |= spec.executable == ExecutableKind::NotDeployed;
    }

    pub fn add_source(&mut self, source: &'a Source, spec: &'a ContractSpec) {
        self.add_spec(spec);
        self.add_seen(source.names_seen.keys(), source.actions_seen.keys());
        self.sources.push((source, spec));
    }

    pub fn add_seen(
        &mut self,
        names: impl Iterator<Item = &'a String>,
        actions: impl Iterator<Item = &'a String>,
    ) {
        self.names_seen.extend(names.map(String::as_str));
        self.actions_seen.extend(actions.map(String::as_str));
    }

    pub fn doubt(&self, typed: &TypedName) -> Option<Doubt> {
        let name = typed.name.as_str();
        let is_action = self.actions_seen.contains(name);
        match typed.kind {
            NameKind::Field => self.doubt_field(name),
            _ if self.is_event_name(name) => None,
            NameKind::Event if is_action => None,
            NameKind::EventType if is_action => Some(Doubt::Warning(format!(
                "`{name}` is an action, which is not part of an event's type; \
                 add a condition that `data.action` is `{name}`"
            ))),
            NameKind::Event | NameKind::EventType => self.doubt_event(name),
        }
    }

    fn is_event_name(&self, name: &str) -> bool {
        name == UPGRADE_EVENT
            || self.names_seen.contains(name)
            || self.declared.iter().any(|event| event.name == name)
    }

    fn doubt_event(&self, name: &str) -> Option<Doubt> {
        if self.has_contract_without_declarations {
            return None;
        }
        let problem = format!("the contract declares no event `{name}`");
        // A second topic is an action only after a String, and a spec does not say if it is one.
        let has_it_second =
            |event: &DeclaredEvent| event.prefix_topics.get(1).is_some_and(|topic| topic == name);
        if let Some(event) = self.declared.iter().find(|event| has_it_second(event)) {
            let meant = &event.name;
            let advice = format!("it is the second topic of `{meant}`, so that may be the name");
            return Some(Doubt::Warning(format!("{problem}; {advice}")));
        }
        let declared = self.declared.iter().map(|event| event.name.as_str()).collect();
        Some(match misspelt(name, &declared) {
            Some(meant) => Doubt::Mistake(format!("{problem}; did you mean `{meant}`?")),
            None => Doubt::Warning(format!("{problem}; {}", advice(name, &declared))),
        })
    }

    /// Returns the fields that the sources' selected events have, once `field_names` is applied.
    pub fn fields(&self) -> Vec<KnownField<'a>> {
        let mut fields = Vec::new();
        for &(source, spec) in &self.sources {
            for event in spec.events.iter().filter(|event| self.selects(&event.name)) {
                fields.extend(fields_of_event(event, self.given_names(source, event)));
            }
            let given = self.inherited_by(source).iter().chain([&source.field_names]);
            for (key, names) in given.flat_map(FieldNames::iter) {
                let is_declared = spec.events.iter().any(|event| event.name == key);
                // Any other key may be an action, which an event of any type may have.
                if !is_declared || self.actions_seen.contains(key) {
                    fields
                        .extend(names.keys().map(|name| KnownField { name, declared_type: None }));
                }
            }
        }
        fields
    }

    /// Returns the `field_names` for a declared event, which any source of its contract may give, or
    /// its factory.
    fn given_names(&self, source: &Source, event: &DeclaredEvent) -> Option<&'a EventFieldNames> {
        let all_sources = self.sources.iter().map(|&(other, _)| other);
        let sources = all_sources.filter(|other| other.has_same_contract(source));
        // A spec does not say whether a second topic is an action. Only the events seen so far do.
        let action =
            event.prefix_topics.get(1).filter(|topic| self.actions_seen.contains(topic.as_str()));
        let candidates = sources.map(|other| &other.field_names).chain(self.inherited_by(source));
        FieldNames::first_for_event(candidates, &event.name, action.unwrap_or(&event.name))
    }

    fn inherited_by(&self, source: &Source) -> &'a [FieldNames] {
        let inherited = source.target.contract().and_then(|child| self.inherited?.get(child));
        inherited.map_or(&[], Vec::as_slice)
    }

    fn declares_field(&self, name: &str) -> bool {
        let selected = self.declared.iter().filter(|event| self.selects(&event.name));
        selected.flat_map(|event| &event.fields).any(|field| field.name == name)
    }

    fn doubt_field(&self, name: &str) -> Option<Doubt> {
        let known: BTreeSet<&str> = self.fields().iter().map(|field| field.name).collect();
        let is_of_upgrade = self.selects(UPGRADE_EVENT) && UPGRADE_FIELDS.contains(&name);
        if known.contains(name) || is_of_upgrade || self.has_undeployed_contract {
            return None;
        }

        let problem = format!("these events have no field `{name}`");
        if self.declares_field(name) {
            let reason = "the source's field_names replaces the names in the spec.";
            return Some(Doubt::Mistake(format!("{problem}; {reason}")));
        }
        // With `field_names`, a value that is a map adds its own keys, which cannot be known here.
        let has_names = |source: &Source| {
            !source.field_names.is_empty() || !self.inherited_by(source).is_empty()
        };
        if self.sources.iter().any(|(source, _)| has_names(source)) {
            let meant = misspelt(name, &known)?;
            return Some(Doubt::Mistake(format!("{problem}; did you mean `{meant}`?")));
        }
        if known.is_empty() {
            let advice = "no spec names their fields, so use data.token, data.topics or \
                          data.value, or give the source field_names.";
            return Some(Doubt::Mistake(format!("{problem}; {advice}")));
        }
        Some(Doubt::Mistake(format!("{problem}; {}", advice(name, &known))))
    }

    fn selects(&self, event_name: &str) -> bool {
        let event_type = format!("{STELLAR_PREFIX}{event_name}");
        self.event_types.is_empty()
            || self.event_types.iter().any(|entry| type_matches(entry, &event_type))
    }
}

/// Given names replace the declared ones. A value that is a map also keeps its unnamed members.
fn fields_of_event<'a>(
    event: &'a DeclaredEvent,
    given_names: Option<&'a EventFieldNames>,
) -> Vec<KnownField<'a>> {
    let mut fields = Vec::new();
    for field in &event.fields {
        let keeps_its_name = given_names.is_none_or(|names| {
            let is_map_member = field.path.strip_prefix("data.value.") == Some(field.name.as_str());
            let is_renamed = names.values().any(|path| *path == field.path);
            is_map_member && !is_renamed && !names.contains_key(&field.name)
        });
        if keeps_its_name {
            fields
                .push(KnownField { name: &field.name, declared_type: Some(&field.declared_type) });
        }
    }
    for (name, path) in given_names.into_iter().flatten() {
        let declared = event.fields.iter().find(|field| field.path == *path);
        let declared_type = declared.map(|field| field.declared_type.as_str());
        fields.push(KnownField { name, declared_type });
    }
    fields
}

fn misspelt<'a>(name: &str, known: &BTreeSet<&'a str>) -> Option<&'a str> {
    let near: Vec<_> = known.iter().copied().filter(|each| is_misspelling_of(name, each)).collect();
    closest(name, near.iter().copied()).or(near.first().copied())
}

/// The likely spelling, or else the known names.
fn advice(name: &str, known: &BTreeSet<&str>) -> String {
    if let Some(meant) = closest(name, known.iter().copied()) {
        return format!("did you mean `{meant}`?");
    }
    let listed: Vec<&str> = known.iter().copied().take(MAX_NAMES_IN_ADVICE).collect();
    let ending = if known.len() > listed.len() { " and more." } else { "." };
    format!("the declared names are {}{ending}", listed.join(", "))
}
