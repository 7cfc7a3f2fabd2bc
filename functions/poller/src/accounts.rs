//! Finds the entries of a page that name a watched account, or a member of a watched list.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bellhook_core::Result;
use bellhook_core::lists::{MemberFinder, PossibleMember};
use bellhook_model::source::{Source, Target, parties};
use bellhook_model::{Event, SourceId, UserId};
use bellhook_stellar::{Outline, asset_contract};
use futures_util::future::try_join_all;

use crate::repos::Repos;

const LISTS_AT_ONCE: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ListId {
    user: UserId,
    name: String,
}

impl ListId {
    fn of(source: &Source) -> Option<Self> {
        Some(Self { user: source.user_id.clone(), name: source.target.list()?.into() })
    }
}

/// The sources that watch each address, for the addresses of one page.
#[derive(Default)]
pub struct Watchers(HashMap<String, Vec<SourceId>>);

impl Watchers {
    /// The sources that watch an address in the entry, each once.
    pub fn of(&self, outline: &Outline) -> Vec<SourceId> {
        let watched = outline.addresses.iter().filter_map(|address| self.0.get(address));
        let mut ids: Vec<_> = watched.flatten().copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Whether the event really moves a token that the source trusts, for an address that it watches.
    pub fn confirm(&self, source: &Source, event: &Event) -> bool {
        let parties = parties(event, &source.tokens);
        parties.iter().filter_map(|party| self.0.get(party)).any(|ids| ids.contains(&source.id))
    }

    fn add(&mut self, address: &str, ids: &[SourceId]) {
        self.0.entry(address.into()).or_default().extend(ids);
    }
}

/// Fails for an event that names a watched address and comes from a contract that the source trusts,
/// but has no `data.token`. It may be a payment in a newer form, so it must not be dropped unseen.
pub fn check_is_readable(source: &Source, event: &Event) -> Result<(), String> {
    let json = event.json();
    let Some(contract) = event.entity_id() else { return Ok(()) };
    if json.at("data.token").is_some() {
        return Ok(());
    }
    let last_topic = json.at("data.topics").and_then(|topics| topics.items().last()?.as_str());
    let named_asset = last_topic.and_then(|asset| asset_contract(&source.passphrase, &asset));
    let is_proven = named_asset.as_deref() == Some(contract);
    let is_trusted = source.tokens.iter().any(|token| token == contract);
    if !is_proven && !is_trusted {
        return Ok(());
    }
    Err("it names a watched address, but its parties or amount cannot be read".into())
}

/// Keeps the index of each watched list from one page to the next.
#[derive(Default)]
pub struct WatchedLists(BTreeMap<ListId, MemberFinder>);

impl WatchedLists {
    /// Frees the indexes of the lists that none of `sources` watches.
    pub fn keep_only(&mut self, sources: &[Source]) {
        let watched: BTreeSet<_> = sources.iter().filter_map(ListId::of).collect();
        self.0.retain(|list, _| watched.contains(list));
    }

    /// Call this only once the page has come. A member that was added before one of the page's
    /// ledgers closed is then sure to be found.
    pub async fn find_watchers(
        &mut self,
        repos: &Repos,
        sources: &[&Source],
        outlines: &[Option<Outline<'_>>],
    ) -> Result<Watchers> {
        let mut addresses = HashSet::<&str>::new();
        for outline in outlines.iter().flatten() {
            addresses.extend(outline.addresses.iter().map(String::as_str));
        }

        let mut watchers = Watchers::default();
        let mut sources_by_list = BTreeMap::<ListId, Vec<SourceId>>::new();
        for source in sources {
            if let Target::Account(account) = &source.target {
                watchers.add(account, &[source.id]);
            } else if let Some(list) = ListId::of(source) {
                sources_by_list.entry(list).or_default().push(source.id);
            }
        }
        if addresses.is_empty() || sources_by_list.is_empty() {
            return Ok(watchers);
        }

        let Repos { lists, env, index_memory, .. } = repos;
        for list in sources_by_list.keys() {
            let new = || MemberFinder::new(lists, env, index_memory, &list.user, &list.name);
            self.0.entry(list.clone()).or_insert_with(new);
        }
        let candidates: Vec<_> = addresses.into_iter().map(PossibleMember::new).collect();
        let mut searches = Vec::new();
        for (list, finder) in &mut self.0 {
            if let Some(source_ids) = sources_by_list.get(list) {
                searches.push(Search { finder, source_ids });
            }
        }
        for batch in searches.chunks_mut(LISTS_AT_ONCE) {
            let finds = batch.iter_mut().map(|search| search.finder.find(&candidates));
            let found = try_join_all(finds.collect::<Vec<_>>()).await?;
            for (search, members) in batch.iter().zip(found) {
                for member in members {
                    watchers.add(&member, search.source_ids);
                }
            }
        }
        Ok(watchers)
    }
}

/// One list to search, and the sources that watch it.
struct Search<'a> {
    finder: &'a mut MemberFinder,
    source_ids: &'a [SourceId],
}
