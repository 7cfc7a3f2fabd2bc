//! Which requests a round makes. Sources with the same cursor share them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bellhook_model::source::{Cursor, Source};
use bellhook_model::{SourceId, Timestamp, muxed};
use bellhook_stellar::Selection;

use crate::narrowing;
use crate::tracked::{Track, TrackedSource};

/// Each source of a contract gets its own copy of each event, and a page's copies are held at once.
pub const MAX_EVENT_COPIES: u32 = 10_000;

/// A request for a source that is further behind than this may keep a node busy for seconds.
const NEAR_TIP_LEDGERS: u32 = 100;

/// A node has no index of addresses, and reads every event of the ledgers in which it looks for one.
const MAX_SEARCHED_LEDGERS: u32 = 200;

/// A factory with more children than this many calls can name is read without a filter, which
/// costs one call for each ledger however many there are.
const MAX_CALLS_PER_PAGE: usize = 10;

/// One page to read, and the sources that it is for. It takes one `getEvents` call, or several if it
/// names more than `contracts_per_call`.
pub struct Request {
    pub track: Track,
    pub cursor: Cursor,
    /// `None` reads from the cursor, as far as the node will go.
    pub max_ledgers: Option<u32>,
    pub max_events: u32,
    /// Whether `max_events` has been raised above the usual, to catch up sooner.
    pub has_large_page: bool,
    /// The request reads old ledgers and may be slow, so no round waits for it.
    pub is_background: bool,
    pub selection: Selection,
    /// The sources that get every event of a contract, by that contract.
    pub contracts: BTreeMap<String, Vec<SourceId>>,
    /// The sources that watch an account or a list.
    pub accounts: Vec<SourceId>,
    /// Those sources in `contracts` that also get every event of their children.
    pub factories: Vec<SourceId>,
    pub contracts_per_call: usize,
}

impl Request {
    pub fn sources(&self) -> impl Iterator<Item = SourceId> {
        self.contracts.values().flatten().chain(&self.accounts).copied()
    }

    pub fn is_for(&self, source: &Source) -> bool {
        let ids = match source.target.contract() {
            Some(contract) => self.contracts.get(contract),
            None => Some(&self.accounts),
        };
        ids.is_some_and(|ids| ids.contains(&source.id))
    }

    pub fn give_up_large_page(&mut self) {
        self.has_large_page = false;
        self.max_events = self.max_events.min(narrowing::USUAL_PAGE_EVENTS);
    }

    fn new(group: &Group, selection: Selection, ledgers: Option<u32>, events: u32) -> Self {
        Self {
            track: group.track,
            cursor: group.cursor,
            // A node refuses a range that begins after its tip.
            max_ledgers: ledgers.filter(|_| !group.has_caught_up),
            is_background: group.track == Track::Backfill,
            max_events: events,
            has_large_page: false,
            selection,
            contracts: BTreeMap::new(),
            accounts: Vec::new(),
            factories: Vec::new(),
            contracts_per_call: narrowing::shape(group.narrowing).contracts,
        }
    }

    fn add_contracts(&mut self, contracts: &[ContractSources], tip: u32) {
        for (contract, sources) in contracts {
            let copies = sources.len() as u32;
            self.max_events = self.max_events.min(MAX_EVENT_COPIES.div_ceil(copies));
            for tracked in sources {
                self.adapt_to(tracked, tip);
                if tracked.source.children.count > 0 {
                    self.factories.push(tracked.source.id);
                }
            }
            let ids = sources.iter().map(|tracked| tracked.source.id).collect();
            self.contracts.insert((*contract).to_owned(), ids);
        }
    }

    /// Keeps to the source's size of page, and goes to the background if the source is far behind.
    fn adapt_to(&mut self, tracked: &TrackedSource, tip: u32) {
        self.max_events = self.max_events.min(tracked.max_page_events(self.track));
        let known_tip = tip.max(tracked.source.tip.sequence);
        let ledgers_behind = known_tip.saturating_sub(self.cursor.ledger());
        self.is_background |= ledgers_behind > NEAR_TIP_LEDGERS;
    }
}

/// What sources must have in common to share a request. Requests are made in this order too, so
/// live sources come before backfills, and those furthest behind come first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    has_caught_up: bool,
    track: Track,
    cursor: Cursor,
    narrowing: u8,
}

impl Group {
    fn suits_large_page(&self, tip: u32) -> bool {
        let ledger = self.cursor.ledger();
        // A cursor stops inside a ledger only after a full page.
        let was_page_full = self.cursor != Cursor::end_of(ledger);
        let is_far_behind = tip.saturating_sub(ledger) > NEAR_TIP_LEDGERS;
        let is_catching_up = self.track == Track::Backfill || is_far_behind;
        was_page_full && is_catching_up && self.narrowing == 0
    }
}

/// A contract, and the sources that watch it.
type ContractSources<'a> = (&'a str, Vec<&'a TrackedSource>);

/// Plans one page for every source that is behind the ledger `tip`, which is 0 until it is known.
///
/// Sources that have caught up have nothing to read until the tip moves. If `check_tip` is set, one
/// of their requests is made to find out whether it has.
pub fn round<'a>(
    sources: impl Iterator<Item = &'a TrackedSource>,
    tip: u32,
    check_tip: bool,
    now: Timestamp,
) -> Vec<Request> {
    let mut groups = BTreeMap::<Group, Vec<&TrackedSource>>::new();
    for tracked in sources {
        for track in [Track::Live, Track::Backfill] {
            let Some(cursor) = tracked.cursor_to_read(track, now) else { continue };
            // A cursor past the tip counts too. Otherwise two sources could keep each other polling
            // without a pause, on nodes that answer by turns with different tips.
            let has_caught_up = track == Track::Live && tip > 0 && cursor >= Cursor::end_of(tip);
            if has_caught_up && !check_tip {
                continue;
            }
            let group = Group { has_caught_up, track, cursor, narrowing: tracked.narrowing(track) };
            groups.entry(group).or_default().push(tracked);
        }
    }

    let mut requests = Vec::new();
    for (group, sources) in groups {
        requests.extend(group_requests(&group, sources, tip, now));
    }
    requests
}

/// Moves the request that is nearest to the tip into the first batch. It is the least work for a
/// node, so its answer tells a node that is down from one that refuses the other requests.
pub fn bring_nearest_forward(requests: &mut [Request], batch_size: usize) {
    let nearest = (0..requests.len()).max_by_key(|&position| requests[position].cursor);
    if let Some(position) = nearest.filter(|&position| position >= batch_size) {
        requests[batch_size - 1..=position].rotate_right(1);
    }
}

/// Plans the requests of one group. A group that has caught up needs only one, to check the tip.
fn group_requests(
    group: &Group,
    sources: Vec<&TrackedSource>,
    tip: u32,
    now: Timestamp,
) -> Vec<Request> {
    let (accounts, mut others): (Vec<_>, Vec<_>) =
        sources.into_iter().partition(|tracked| tracked.source.target.is_accounts());
    // A user's contracts join the request for their accounts. An event that is of both is logged
    // once, so only one page for both can keep each in the order of the chain.
    let users: HashSet<_> = accounts.iter().map(|tracked| &tracked.source.user_id).collect();
    let mut unfiltered: Vec<_> =
        others.extract_if(.., |tracked| users.contains(&tracked.source.user_id)).collect();

    let contracts_per_call = narrowing::shape(group.narrowing).contracts;
    let mut contracts = by_contract(&others);
    let mut factory_requests = Vec::new();
    for factory in contracts.extract_if(.., |(_, sources)| has_children(sources)) {
        match factory_and_children(&factory, contracts_per_call * MAX_CALLS_PER_PAGE) {
            Some(ids) => factory_requests.push(request_for_contracts(group, ids, &[factory], tip)),
            None => unfiltered.extend(factory.1),
        }
    }

    let mut requests = Vec::new();
    if !accounts.is_empty() || !unfiltered.is_empty() {
        requests.push(request_for_accounts(group, &accounts, &by_contract(&unfiltered), tip, now));
    }
    for chunk in contracts.chunks(contracts_per_call) {
        let ids = chunk.iter().map(|(contract, _)| (*contract).to_owned()).collect();
        requests.push(request_for_contracts(group, ids, chunk, tip));
    }
    requests.extend(factory_requests);
    if group.has_caught_up {
        requests.truncate(1);
    }
    requests
}

fn has_children(sources: &[&TrackedSource]) -> bool {
    sources.iter().any(|tracked| tracked.source.children.count > 0)
}

/// The contracts that a factory's sources follow, or `None` if there are more than `limit`.
fn factory_and_children((factory, sources): &ContractSources, limit: usize) -> Option<Vec<String>> {
    let mut contracts = BTreeSet::from([*factory]);
    for child in sources.iter().flat_map(|tracked| tracked.children.all()) {
        contracts.insert(&child.contract);
        if contracts.len() > limit {
            return None;
        }
    }
    Some(contracts.into_iter().map(String::from).collect())
}

fn by_contract<'a>(sources: &[&'a TrackedSource]) -> Vec<ContractSources<'a>> {
    let mut by_contract = BTreeMap::<&str, Vec<&TrackedSource>>::new();
    for &tracked in sources {
        if let Some(contract) = tracked.source.target.contract() {
            by_contract.entry(contract).or_default().push(tracked);
        }
    }
    by_contract.into_iter().collect()
}

fn request_for_contracts(
    group: &Group,
    ids: Vec<String>,
    contracts: &[ContractSources],
    tip: u32,
) -> Request {
    let shape = narrowing::shape(group.narrowing);
    let has_large_page = ids.len() <= shape.contracts && group.suits_large_page(tip);
    let events = if has_large_page { narrowing::LARGE_PAGE_EVENTS } else { shape.events };
    let mut request = Request::new(group, Selection::Contracts(ids), shape.ledgers, events);
    request.has_large_page = has_large_page;
    request.add_contracts(contracts, tip);
    request
}

/// All sources of accounts, lists and large factories share one request. The node looks for a few
/// addresses itself. Otherwise it sends every event, so the number of addresses does not matter to it.
fn request_for_accounts(
    group: &Group,
    accounts: &[&TrackedSource],
    contracts: &[ContractSources],
    tip: u32,
    now: Timestamp,
) -> Request {
    let shape = narrowing::account_shape(group.narrowing);
    let selection = match topic_addresses(accounts) {
        Some(addresses) if addresses.len() <= shape.addresses && contracts.is_empty() => {
            Selection::Addresses(addresses.into_iter().collect())
        }
        _ => Selection::Everything,
    };
    let mut request = Request::new(group, selection, shape.ledgers, shape.events);
    request.add_contracts(contracts, tip);
    for tracked in accounts {
        request.adapt_to(tracked, tip);
        request.accounts.push(tracked.source.id);
    }

    // After Bellhook has been stopped, only the clock shows how far behind a source is.
    let is_far_behind = request.is_background
        || accounts.iter().any(|tracked| tracked.source.lag_ledgers(now) > NEAR_TIP_LEDGERS);
    let searches_topics = matches!(request.selection, Selection::Addresses(_));
    if searches_topics && is_far_behind && !group.has_caught_up {
        request.max_ledgers.get_or_insert(MAX_SEARCHED_LEDGERS);
    }
    request
}

/// The sources' addresses as topics have them. `None` if one of the sources watches a list.
fn topic_addresses(accounts: &[&TrackedSource]) -> Option<BTreeSet<String>> {
    let mut addresses = BTreeSet::new();
    for tracked in accounts {
        let account = tracked.source.target.account()?;
        addresses.insert(muxed::shared_address(account).unwrap_or_else(|| account.into()));
    }
    Some(addresses)
}
