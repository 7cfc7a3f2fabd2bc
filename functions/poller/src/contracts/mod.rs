//! Reads the specs and token metadata that name the parts of a page's events.
//!
//! Nothing is read for a page without events, for an asset, or for what the cache has (`cache.rs`).
//! Otherwise `needs.rs` works out what is missing, and `look_up.rs` reads it. A page waits only so
//! long for that, and then goes on without names, while the look-up fills the cache for later pages.

mod cache;
mod gate;
mod look_up;
mod needs;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bellhook_core::Environment;
use bellhook_model::source::Cursor;
use bellhook_model::{SourceId, Timestamp};
use bellhook_stellar::{Activity, ContractInfo, EventsPage, Rpc, Selection, Span};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use self::cache::ContractCache;
use self::cache::{Code, ContractKey, Known};
use self::gate::Gate;
use self::look_up::LookUp;
use self::needs::PageContract;
use crate::plan::Request;
use crate::tracked::{FollowedChildren, TrackedSource};

/// A page of old ledgers waits this many times as long for a look-up as a page near the tip. It
/// delays no other page, and may need a search of all the ledgers since.
const BACKGROUND_WAIT_FACTOR: u32 = 10;

/// What a page was asked for.
#[derive(Default)]
pub struct PageScope {
    contracts: BTreeSet<String>,
    children: Vec<Arc<FollowedChildren>>,
    /// Set if the page has every event of those contracts from this cursor on.
    complete_after: Option<Cursor>,
    passphrase: String,
    network_resets: u32,
    is_background: bool,
}

impl PageScope {
    pub fn of(request: &Request, sources: &BTreeMap<SourceId, TrackedSource>) -> Self {
        let is_complete = !matches!(request.selection, Selection::Addresses(_));
        let mut scope = Self {
            contracts: request.contracts.keys().cloned().collect(),
            complete_after: is_complete.then_some(request.cursor),
            is_background: request.is_background,
            ..Self::default()
        };
        for tracked in request.sources().filter_map(|id| sources.get(&id)) {
            let source = &tracked.source;
            scope.contracts.extend(source.tokens.iter().cloned());
            scope.passphrase.clone_from(&source.passphrase);
            scope.network_resets = scope.network_resets.max(source.resets);
        }
        let factories = request.factories.iter().filter_map(|id| sources.get(id));
        scope.children = factories.map(|tracked| tracked.children.clone()).collect();
        scope
    }

    fn all_contracts(&self) -> impl Iterator<Item = &String> {
        let children = self.children.iter().flat_map(|children| children.all());
        self.contracts.iter().chain(children.map(|child| &child.contract))
    }
}

/// What is known of a page's contracts, by address. One without Wasm is not in it.
pub type PageContracts = HashMap<String, ContractInfo>;

/// Reads for the sources of one RPC and its fallbacks.
#[derive(Clone)]
pub struct ContractReader {
    cache: ContractCache,
    rpcs_digest: [u8; 32],
    env: Environment,
    live_gate: Arc<Mutex<Gate>>,
    background_gate: Arc<Mutex<Gate>>,
    /// Dropping the last clone of the reader cancels these look-ups.
    running: Arc<Mutex<JoinSet<()>>>,
}

impl ContractReader {
    pub fn new(cache: ContractCache, rpcs_digest: [u8; 32], env: Environment) -> Self {
        Self {
            cache,
            rpcs_digest,
            env,
            live_gate: Arc::default(),
            background_gate: Arc::default(),
            running: Arc::default(),
        }
    }

    /// Never fails. What cannot be read in time is missing from the contract's information.
    pub async fn read(&self, rpc: &Rpc, scope: &PageScope, page: &EventsPage) -> PageContracts {
        // Most pages only show that there is no new ledger, and a scope may have thousands of children.
        if scope.complete_after == Some(page.cursor) && page.entries().is_empty() {
            return PageContracts::new();
        }
        // The poller refuses a page that ends past the node's own tip.
        let is_sound = page.cursor <= Cursor::end_of(page.latest().sequence);
        let after = scope.complete_after.filter(|_| is_sound);
        let span = after.map(|after| Span { after, through: page.cursor });
        let activities = self.survey(scope, page, span);
        let load = || {
            let contracts = activities.iter().map(|(contract, activity)| {
                let key = self.key(scope, contract);
                PageContract::load(&self.cache, key, activity.clone(), span, page.latest().sequence)
            });
            contracts.collect::<Vec<_>>()
        };

        let now = self.env.now();
        let mut contracts = load();
        let mut infos = infos_of(&contracts);
        contracts.retain(|contract| contract.needs_look_up(now));
        if contracts.is_empty() || !self.may_look_up(scope, now) {
            return infos;
        }
        let Some(looked_up) = self.look_up(rpc, scope, contracts).await else {
            return infos_of(&load());
        };
        for contract in &looked_up {
            infos.remove(&contract.key.contract);
        }
        infos.extend(infos_of(&looked_up));
        infos
    }

    /// Whether look-ups are neither slow nor failing, so that one for another purpose may be made.
    pub fn is_working(&self) -> bool {
        let now = self.env.now();
        self.live_gate.lock().is_open(now) && self.background_gate.lock().is_open(now)
    }

    /// Makes no look-up for as long as the `Retry-After` of another one has asked.
    pub fn pause(&self, asked: Duration) {
        let now = self.env.now();
        self.live_gate.lock().pause(asked, now);
        self.background_gate.lock().pause(asked, now);
    }

    /// Adds what the page shows to the cache, and returns the contracts that have events to name.
    fn survey(
        &self,
        scope: &PageScope,
        page: &EventsPage,
        span: Option<Span>,
    ) -> BTreeMap<String, Arc<Activity>> {
        let now = self.env.now();
        let mut may_have_wasm = HashMap::new();
        for contract in scope.all_contracts() {
            let known = self.cache.get(&self.key(scope, contract));
            let has_no_wasm = known.as_ref().is_some_and(|known| {
                let known = known.lock();
                known.has_no_wasm() && !known.is_stale(now)
            });
            if !has_no_wasm {
                may_have_wasm.insert(contract.as_str(), known);
            }
        }
        if may_have_wasm.is_empty() {
            return BTreeMap::new();
        }

        let activities = page.survey(&scope.passphrase, |id| may_have_wasm.contains_key(id));
        for (contract, known) in may_have_wasm {
            let activity = activities.get(contract);
            if activity.is_some_and(|activity| activity.is_asset) {
                let asset = Known { code: Code::BuiltIn, ..Known::default() };
                self.cache.save(self.key(scope, contract), asset);
            } else if let Some(known) = known
                && let Some(span) = span
            {
                let upgrades = activity.map_or(&[][..], |activity| &activity.upgrades);
                known.lock().add_span(span, upgrades);
            }
        }
        activities
            .into_iter()
            .filter(|(_, activity)| !activity.is_asset && !activity.positions.is_empty())
            .map(|(contract, activity)| (contract, Arc::new(activity)))
            .collect()
    }

    /// Returns `None` if the look-up takes longer than the page may wait.
    async fn look_up(
        &self,
        rpc: &Rpc,
        scope: &PageScope,
        contracts: Vec<PageContract>,
    ) -> Option<Vec<PageContract>> {
        let look_up = LookUp {
            rpc: rpc.for_look_ups(),
            cache: self.cache.clone(),
            env: self.env.clone(),
            passphrase: scope.passphrase.clone(),
            contracts,
        };
        let mut wait = self.env.settings().spec_wait;
        if scope.is_background {
            wait *= BACKGROUND_WAIT_FACTOR;
        }
        let (sender, receiver) = oneshot::channel();
        let task = run_look_up(look_up, self.gate(scope).clone(), wait, sender);
        {
            let mut running = self.running.lock();
            while running.try_join_next().is_some() {}
            running.spawn(task);
        }
        receiver.await.ok()
    }

    /// A page of old ledgers takes up an overdue search, or a whole backfill would pass unnamed.
    fn may_look_up(&self, scope: &PageScope, now: Timestamp) -> bool {
        let gate = self.gate(scope).lock();
        if scope.is_background { !gate.is_paused(now) } else { gate.is_open(now) }
    }

    fn gate(&self, scope: &PageScope) -> &Arc<Mutex<Gate>> {
        if scope.is_background { &self.background_gate } else { &self.live_gate }
    }

    fn key(&self, scope: &PageScope, contract: &str) -> ContractKey {
        ContractKey {
            rpcs_digest: self.rpcs_digest,
            network_resets: scope.network_resets,
            contract: contract.into(),
        }
    }
}

/// Sends the contracts to the `page` if the look-up ends within `wait`. Otherwise it lets the page
/// go on, and finishes with the gate shut.
async fn run_look_up(
    mut look_up: LookUp,
    gate: Arc<Mutex<Gate>>,
    wait: Duration,
    page: oneshot::Sender<Vec<PageContract>>,
) {
    let mut page = Some(page);
    let result = {
        let mut run = pin!(look_up.run());
        match timeout(wait, &mut run).await {
            Ok(result) => result,
            Err(_) => {
                tracing::warn!("a contract's spec is slow to read, so events go without names");
                gate.lock().begin_overdue();
                page = None;
                let result = run.await;
                gate.lock().end_overdue();
                result
            }
        }
    };
    if let Err(error) = &result {
        tracing::warn!(%error, "a contract's spec could not be read, so events go without names");
    }
    gate.lock().record(&result, look_up.env.now());
    if let Some(page) = page {
        // The page has gone if the poller is stopping.
        drop(page.send(look_up.contracts));
    }
}

fn infos_of(contracts: &[PageContract]) -> PageContracts {
    let info_of = |contract: &PageContract| Some((contract.key.contract.clone(), contract.info()?));
    contracts.iter().filter_map(info_of).collect()
}
