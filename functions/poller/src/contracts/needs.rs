//! One contract of a page, and what is still to be read about it. Nothing here does I/O.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::source::Cursor;
use bellhook_stellar::{
    Activity, CodeHash, CodeHistory, ContractInfo, Executable, ExecutableRef, LedgerEntry, Span,
    Spec, TokenClaim,
};

use super::cache::{Code, ContractCache, ContractKey, Known};
use crate::nodes::is_far_past_tip;

/// The most ledgers that a node searches in one call.
pub(super) const MAX_SEARCHED_LEDGERS: u32 = 10_000;

/// The wait before a contract is looked up again, if a look-up could not tell all that was needed.
const INCOMPLETE_LOOK_UP_BACKOFF: Duration = Duration::from_secs(5);

pub(super) struct PageContract {
    pub key: ContractKey,
    pub known: Known,
    activity: Arc<Activity>,
    /// The page's span, if the page has all of the contract's events in it.
    page_span: Option<Span>,
    specs: HashMap<CodeHash, Arc<Spec>>,
}

impl PageContract {
    pub fn load(
        cache: &ContractCache,
        key: ContractKey,
        activity: Arc<Activity>,
        page_span: Option<Span>,
        tip: u32,
    ) -> Self {
        let mut known = cache.get(&key).map(|known| known.lock().clone()).unwrap_or_default();
        let start = known.history().map_or(0, |history| history.span().after.ledger());
        if is_far_past_tip(start, tip) {
            known = Known::default();
        }
        let mut contract = Self { key, known, activity, page_span, specs: HashMap::new() };
        contract.add_page();
        contract.add_cached_specs(cache);
        contract
    }

    /// Returns `None` if the contract has no Wasm, and so nothing to name its events with.
    pub fn info(&self) -> Option<ContractInfo> {
        (!self.known.has_no_wasm()).then(|| ContractInfo {
            history: self.known.history().cloned(),
            specs: self.specs.clone(),
            claim: self.known.claim.clone(),
        })
    }

    pub fn needs_look_up(&self, now: Timestamp) -> bool {
        (now >= self.known.not_before && self.lacks_code(now)) || self.needs_claim(now)
    }

    pub fn back_off_if_incomplete(&mut self, now: Timestamp) {
        if now >= self.known.not_before && self.lacks_code(now) {
            self.known.not_before = now + INCOMPLETE_LOOK_UP_BACKOFF;
        }
    }

    pub fn lacks_code(&self, now: Timestamp) -> bool {
        self.needs_instance(now)
            || self.unsearched_ledgers().is_some()
            || !self.unread_tags().is_empty()
            || !self.unread_hashes().is_empty()
    }

    /// After a long time without events, reading the instance is less work than a search.
    pub fn needs_instance(&self, now: Timestamp) -> bool {
        let is_far_behind = |history: &CodeHistory| {
            let known_through = history.span().through.ledger();
            self.last_ledger().saturating_sub(known_through) > MAX_SEARCHED_LEDGERS
        };
        self.known.is_stale(now) || self.known.history().is_some_and(is_far_behind)
    }

    /// The ledgers between the history and the page's events, in which an upgrade may lie.
    pub fn unsearched_ledgers(&self) -> Option<RangeInclusive<u32>> {
        let known = self.known.history()?.span();
        let first_ledger = self.activity.positions.first()?.ledger();
        if known.through < *self.activity.positions.last()? {
            return Some(known.through.complete_ledger() + 1..=self.last_ledger());
        }
        if known.after <= Cursor::before(first_ledger) {
            return None;
        }
        let start = match self.page_span {
            Some(page) if page.through < known.after => page.through.ledger(),
            _ => first_ledger,
        };
        Some(start..=known.after.ledger())
    }

    pub fn unread_tags(&self) -> BTreeSet<ExecutableRef> {
        let Some(history) = self.known.history() else { return BTreeSet::new() };
        self.activity.positions.iter().flat_map(|&position| history.unread_tags(position)).collect()
    }

    pub fn unread_hashes(&self) -> BTreeSet<CodeHash> {
        let Some(history) = self.known.history() else { return BTreeSet::new() };
        let positions = self.activity.positions.iter();
        let hashes = positions.filter_map(|&position| history.hashes_at(position)).flatten();
        hashes.filter(|hash| !self.specs.contains_key(hash)).collect()
    }

    pub fn needs_claim(&self, now: Timestamp) -> bool {
        self.activity.has_token_events
            && self.known.history().is_some()
            && self.known.claim.is_none()
            && now >= self.known.claim_not_before
    }

    /// `instance` is `None` if a node that had reached `latest_ledger` did not have it.
    pub fn add_instance(
        &mut self,
        instance: Option<&LedgerEntry>,
        latest_ledger: u32,
        now: Timestamp,
    ) {
        let code = match instance.map(|instance| (instance, instance.executable())) {
            Some((_, Some(Executable::Asset))) => Code::BuiltIn,
            Some((instance, Some(executable))) => {
                let mut history = CodeHistory::new(instance, executable);
                if let Some(earlier) = self.known.history() {
                    history.merge(earlier);
                }
                Code::Wasm(history)
            }
            None if latest_ledger >= self.last_ledger() => Code::NotDeployed,
            // The instance is of an unknown kind, or the node has yet to see it deployed.
            _ => return,
        };
        let claim = instance.and_then(TokenClaim::stored_in);
        self.known = Known { code, read_at: Some(now), claim, ..Known::default() };
        self.add_page();
    }

    pub fn add_search(&mut self, searched: Span, found: Option<&Activity>) {
        self.known.add_span(searched, found.map_or(&[], |activity| &activity.upgrades));
        self.add_page();
    }

    pub fn add_spec(&mut self, hash: CodeHash, spec: &Arc<Spec>) {
        self.specs.insert(hash, spec.clone());
    }

    pub fn add_cached_specs(&mut self, cache: &ContractCache) {
        for hash in self.unread_hashes() {
            self.specs.extend(cache.spec(hash).map(|spec| (hash, spec)));
        }
    }

    fn add_page(&mut self) {
        if let Some(span) = self.page_span
            && let Some(history) = self.known.history_mut()
        {
            history.extend(span, &self.activity.upgrades);
        }
    }

    fn last_ledger(&self) -> u32 {
        self.activity.positions.last().map_or(0, |position| position.ledger())
    }
}
