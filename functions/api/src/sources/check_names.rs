//! Checks the event and field names that a user types against what the contract declares.
//!
//! A name is checked only if the spec can be read, so an RPC's failure never fails the request.

use std::sync::Arc;

use axum::extract::FromRef;
use bellhook_core::Environment;
use bellhook_core::sources::SourceRepo;
use bellhook_model::Invalid;
use bellhook_model::filter::Filter;
use bellhook_model::source::{
    ContractSpec, Doubt, FieldNames, InheritedNames, KnownNames, NameKind, Source, TypedName,
};
use bellhook_outbound::Outbound;
use bellhook_web::{ApiResult, Caller};
use futures_util::future::join_all;

use super::rpcs::Candidate;
use super::{impossible_values, seen_names};
use crate::App;
use crate::spec_cache::{CachedSpec, SpecCache};

/// A filter on more sources than this is not checked against their specs.
const MAX_SOURCES: usize = 5;

pub struct NameChecker {
    sources: SourceRepo,
    cache: SpecCache,
    outbound: Outbound,
    env: Environment,
}

impl FromRef<App> for NameChecker {
    fn from_ref(app: &App) -> Self {
        Self {
            sources: FromRef::from_ref(app),
            cache: FromRef::from_ref(app),
            outbound: FromRef::from_ref(app),
            env: FromRef::from_ref(app),
        }
    }
}

/// Each check returns its warnings. It checks only the names that are new since `before`.
impl NameChecker {
    pub async fn check_source(
        &self,
        caller: &Caller,
        source: &Source,
        before: Option<&Source>,
        allow_undeclared: bool,
    ) -> ApiResult<Vec<String>> {
        let old_names = before.map(TypedName::all_of_source).unwrap_or_default();
        let mut names = TypedName::all_of_source(source);
        names.retain(|name| !old_names.contains(name));
        if allow_undeclared || source.target.is_accounts() {
            return Ok(Vec::new());
        }
        self.check(caller, &[source], &InheritedNames::new(), &names, &[]).await
    }

    /// Checks a filter's values and names, unless the filter is unchanged.
    pub async fn check_filter(
        &self,
        caller: &Caller,
        filter: &Filter,
        before: Option<&Filter>,
        allow_undeclared: bool,
    ) -> ApiResult<Vec<String>> {
        if before == Some(filter) {
            return Ok(Vec::new());
        }
        let mut warnings = impossible_values::check(filter)?;
        if allow_undeclared {
            return Ok(warnings);
        }
        for entry in &filter.event_types {
            warnings.extend(seen_names::missing_prefix(entry));
            warnings.extend(seen_names::several_in_one(entry));
        }

        let same_contracts = before.filter(|before| before.entity_ids == filter.entity_ids);
        let old_names = same_contracts.map(TypedName::all_of_filter).unwrap_or_default();
        let mut names = TypedName::all_of_filter(filter);
        names.retain(|name| !old_names.contains(name));
        warnings.extend(self.check_names_of_filter(caller, filter, &names).await?);
        Ok(warnings)
    }

    /// Returns the specs that can be read, of the first few watched contracts among `contracts`.
    /// An empty list stands for all of the caller's. Each spec comes with its source.
    pub async fn specs<'a>(
        &self,
        caller: &Caller,
        contracts: &[String],
        all_sources: &'a [Source],
    ) -> Vec<(&'a Source, Arc<ContractSpec>)> {
        let is_wanted = |source: &&Source| match source.target.contract() {
            Some(contract) => contracts.is_empty() || contracts.iter().any(|id| id == contract),
            None => false,
        };
        let sources: Vec<_> = all_sources.iter().filter(is_wanted).take(MAX_SOURCES).collect();
        let reads: Vec<_> =
            sources.iter().map(|source| self.cached_or_read(caller, source)).collect();
        let specs = join_all(reads).await;
        let pairs = sources.into_iter().zip(specs);
        pairs.filter_map(|(source, cached)| Some((source, cached.spec?))).collect()
    }

    /// Returns the names that the contracts of `sources` get from the factories in `all_sources`.
    pub async fn inherited_names(
        &self,
        sources: &[&Source],
        all_sources: &[Source],
    ) -> ApiResult<InheritedNames> {
        let mut inherited = InheritedNames::new();
        for factory in all_sources.iter().filter(|source| source.children.count > 0) {
            let names = field_names_of_contract(factory, all_sources);
            if names.is_empty() {
                continue;
            }
            for child in self.sources.children(factory.id).await? {
                let watches_child = |source: &&Source| {
                    source.target.contract() == Some(&child.contract)
                        && source.passphrase == factory.passphrase
                };
                if sources.iter().any(watches_child) {
                    inherited.insert(child.contract, names.clone());
                }
            }
        }
        Ok(inherited)
    }

    async fn cached_or_read(&self, caller: &Caller, source: &Source) -> CachedSpec {
        match self.cache.get(source.id, self.env.now()) {
            Some(cached) => cached,
            None => self.read(caller, source).await,
        }
    }

    /// Checks `names` against the contracts' specs, or else against what the sources have seen.
    async fn check_names_of_filter(
        &self,
        caller: &Caller,
        filter: &Filter,
        names: &[TypedName],
    ) -> ApiResult<Vec<String>> {
        let contracts = &filter.entity_ids;
        let may_have_specs = !names.is_empty() && (1..=MAX_SOURCES).contains(&contracts.len());
        if !may_have_specs && !names.iter().any(seen_names::needs_sources) {
            return Ok(Vec::new());
        }

        let all_sources = self.sources.all(Some(&caller.user)).await?;
        let compare_with_seen =
            || names.iter().filter_map(|name| seen_names::warning(name, &all_sources)).collect();
        let Some(sources) = sources_of(contracts, &all_sources).filter(|_| may_have_specs) else {
            return Ok(compare_with_seen());
        };

        let inherited = self.inherited_names(&sources, &all_sources).await?;
        let mut warnings =
            self.check(caller, &sources, &inherited, names, &filter.event_types).await?;
        if warnings.is_empty() && !sources.iter().all(|source| self.declares_events(source)) {
            warnings = compare_with_seen();
        }
        if names.iter().any(|name| name.kind == NameKind::Field) {
            warnings.extend(inheritance_warning(&sources, &inherited));
        }
        Ok(warnings)
    }

    fn declares_events(&self, source: &Source) -> bool {
        let cached = self.cache.get(source.id, self.env.now());
        cached.and_then(|cached| cached.spec).is_some_and(|spec| !spec.events.is_empty())
    }

    async fn check(
        &self,
        caller: &Caller,
        sources: &[&Source],
        inherited: &InheritedNames,
        names: &[TypedName],
        event_types: &[String],
    ) -> ApiResult<Vec<String>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let now = self.env.now();
        let cached: Option<Vec<_>> =
            sources.iter().map(|source| self.cache.get(source.id, now)).collect();
        if let Some(specs) = cached
            && let Ok(warnings) = judge(sources, &specs, inherited, names, event_types)
        {
            return Ok(warnings);
        }
        // A cached spec refuses no name, because an upgrade may just have added it.
        let reads: Vec<_> = sources.iter().map(|source| self.read(caller, source)).collect();
        Ok(judge(sources, &join_all(reads).await, inherited, names, event_types)?)
    }

    async fn read(&self, caller: &Caller, source: &Source) -> CachedSpec {
        let read = async {
            let rpc = source.rpcs.first()?;
            let candidate =
                Candidate::stored(&self.outbound, &self.env, caller, source, rpc).ok()?;
            candidate.spec(source.target.contract()?).await.ok()
        };
        let spec = tokio::time::timeout(self.env.settings().spec_wait, read).await.ok().flatten();
        let cached = CachedSpec { spec: spec.map(Arc::new), read_at: self.env.now() };
        self.cache.insert(source.id, cached.clone());
        cached
    }
}

/// Returns the `field_names` that any source gives for the contract of `source`.
fn field_names_of_contract(source: &Source, all_sources: &[Source]) -> Vec<FieldNames> {
    let gives_names =
        |other: &&Source| other.has_same_contract(source) && !other.field_names.is_empty();
    all_sources.iter().filter(gives_names).map(|other| other.field_names.clone()).collect()
}

/// Warns of a child whose source has no names of its own. The poller finds a child's factory only
/// among the sources that have the same RPC.
fn inheritance_warning(sources: &[&Source], inherited: &InheritedNames) -> Option<String> {
    let relies_on_factory = |source: &&&Source| {
        let inherits = source.target.contract().is_some_and(|child| inherited.contains_key(child));
        inherits && source.field_names.is_empty()
    };
    let id = sources.iter().find(relies_on_factory)?.id;
    Some(format!(
        "the source {id} watches a factory's child; if its RPC, fallbacks or headers differ from \
         the factory's, give it the factory's field_names too"
    ))
}

/// Returns the sources of `contracts`, if each has one and they are few enough to check.
fn sources_of<'a>(contracts: &[String], all_sources: &'a [Source]) -> Option<Vec<&'a Source>> {
    let mut sources = Vec::new();
    for contract in contracts {
        let watches_it = |source: &&Source| source.target.contract() == Some(contract);
        if !all_sources.iter().any(|source| watches_it(&source)) {
            return None;
        }
        sources.extend(all_sources.iter().filter(watches_it));
    }
    (sources.len() <= MAX_SOURCES).then_some(sources)
}

/// Returns the warnings about `names`, or refuses the first that is a mistake.
fn judge(
    sources: &[&Source],
    specs: &[CachedSpec],
    inherited: &InheritedNames,
    names: &[TypedName],
    event_types: &[String],
) -> Result<Vec<String>, Invalid> {
    let mut known = KnownNames::new(event_types).inheriting(inherited);
    for (source, cached) in sources.iter().zip(specs) {
        let Some(spec) = &cached.spec else {
            return Ok(vec!["the names were not checked, because the RPC gave no spec".into()]);
        };
        known.add_source(source, spec);
    }
    let mut warnings = Vec::new();
    for name in names {
        match known.doubt(name) {
            Some(Doubt::Mistake(problem)) => return Err(Doubt::refusal(&name.field, &problem)),
            Some(Doubt::Warning(problem)) => warnings.push(format!("{}: {problem}", name.field)),
            None => {}
        }
    }
    Ok(warnings)
}
