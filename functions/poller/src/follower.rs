//! Follows all the sources of one RPC.

use std::collections::BTreeMap;
use std::time::Duration;

use bellhook_model::chance;
use bellhook_model::source::{Cursor, Source, TroubleKind};
use bellhook_model::time::HOUR;
use bellhook_model::{SourceId, Timestamp};
use bellhook_stellar::{EventsPage, Rpc, RpcError, Start, Window};
use bellhook_store::ports::Budget;
use bellhook_store::{Result, Store};
use futures_util::future::join_all;
use tokio::sync::watch;

use crate::harvest::Harvest;
use crate::plan::{self, Request};
use crate::save;
use crate::watched::{Node, Track, Watched, backoff};

const PAGE_LIMIT: u32 = 1_000;
const MAX_COPIES: u32 = 10_000;
const REQUESTS_AT_ONCE: usize = 6;

pub struct Follower {
    store: Store,
    rpcs: Vec<Rpc>,
    /// Which of them is in use.
    node: usize,
    epoch: u64,
    /// How long a source that has only moved past empty ledgers may go unsaved.
    quiet_saves: Duration,
    sources: BTreeMap<SourceId, Watched>,
    /// The latest ledger in the last answer.
    tip: u32,
    page_limit: u32,
    largest_page: u32,
    /// Rounds in a row in which the RPC could not be reached.
    outages: u32,
    wants_another_node: bool,
}

impl Follower {
    pub fn new(store: Store, rpcs: Vec<Rpc>, epoch: u64, quiet_saves: Duration) -> Self {
        let (page_limit, largest_page, sources) = (PAGE_LIMIT, PAGE_LIMIT, BTreeMap::new());
        Self {
            store,
            rpcs,
            epoch,
            quiet_saves,
            sources,
            node: 0,
            tip: 0,
            page_limit,
            largest_page,
            outages: 0,
            wants_another_node: false,
        }
    }

    pub async fn run(mut self, mut assigned: watch::Receiver<Vec<Source>>, budget: Budget) {
        let (mut next_probe, mut not_before) = (Timestamp::EPOCH, Timestamp::EPOCH);
        while !budget.is_spent() {
            match assigned.has_changed() {
                Ok(true) => self.reassign(&assigned.borrow_and_update()),
                Ok(false) => {}
                Err(_) => break,
            }
            let now = self.store.now();
            let probe = now >= next_probe;
            if probe {
                next_probe = now + self.store.settings().poll_interval;
            }
            let requests = plan::round(self.sources.values(), self.tip, probe, now);
            if requests.is_empty() || now < not_before {
                let wake = self.store.clock().sleep_until(next_probe.max(not_before));
                let wake_or_change = async {
                    tokio::select! {
                        biased;
                        _ = assigned.changed() => assigned.mark_changed(),
                        () = wake => {}
                    }
                };
                budget.within(wake_or_change).await;
                continue;
            }
            let pause = self.round(&requests, &budget).await;
            not_before = self.store.now() + pause;
            if std::mem::take(&mut self.wants_another_node) {
                self.node = (self.node + 1) % self.rpcs.len();
            }
            self.save(self.quiet_saves).await;
        }
        self.save(Duration::ZERO).await;
    }

    fn reassign(&mut self, stored: &[Source]) {
        let (mut before, now) = (std::mem::take(&mut self.sources), self.store.now());
        for source in stored {
            let mut watched =
                before.remove(&source.id).unwrap_or_else(|| Watched::new(source.clone(), now));
            watched.adopt(source);
            self.sources.insert(source.id, watched);
        }
    }

    /// Returns how long to leave the RPC alone.
    async fn round(&mut self, requests: &[Request], budget: &Budget) -> Duration {
        for requests in requests.chunks(REQUESTS_AT_ONCE) {
            let fetch = async |request: &Request| {
                let contracts: Vec<_> = request.contracts.keys().map(String::as_str).collect();
                self.rpcs[self.node]
                    .events(request.start, &contracts, self.limit_for(request))
                    .await
            };
            let Some(answers) = budget.within(join_all(requests.iter().map(fetch))).await else {
                break;
            };
            let mut outage = None;
            for (request, answer) in requests.iter().zip(answers) {
                match answer {
                    Ok(page) => self.take_page(request, &page).await,
                    Err(RpcError::OutOfRange(window)) => {
                        _ = budget.within(self.out_of_range(request, window)).await
                    }
                    Err(RpcError::PageLimit(limit)) if (1..self.largest_page).contains(&limit) => {
                        (self.page_limit, self.largest_page) = (limit, limit);
                    }
                    Err(error @ (RpcError::Http { .. } | RpcError::Send(_))) => {
                        outage = Some(error)
                    }
                    Err(error) => {
                        if matches!(error, RpcError::TooMuchWork) {
                            self.page_limit = self.page_limit.div_ceil(4);
                        }
                        self.fail(request, TroubleKind::RpcError, &error.to_string());
                    }
                }
            }
            if let Some(error) = outage {
                return self.outage(&error);
            }
            self.outages = 0;
        }
        Duration::ZERO
    }

    /// Each source that watches a contract gets its own copy of each event, all held at once.
    fn limit_for(&self, request: &Request) -> u32 {
        let copies = request.contracts.values().map(Vec::len).max().unwrap_or(1) as u32;
        self.page_limit.min(MAX_COPIES.div_ceil(copies))
    }

    /// The fault is the RPC's and not a request's, so every source waits.
    fn outage(&mut self, error: &RpcError) -> Duration {
        let now = self.store.now();
        for watched in self.sources.values_mut() {
            watched.note_trouble(TroubleKind::RpcError, error.to_string(), now, now);
        }
        (self.outages, self.wants_another_node) = (self.outages + 1, true);
        let rounds_of_fallbacks = self.outages.div_ceil(self.rpcs.len() as u32);
        let pause = backoff(self.store.settings().poll_interval, rounds_of_fallbacks)
            .mul_f64(chance::between(0.8..=1.0));
        match error {
            RpcError::Http { retry_after: Some(asked), .. } if self.rpcs.len() == 1 => {
                pause.max(HOUR.min(*asked))
            }
            _ => pause,
        }
    }

    fn each(&mut self, request: &Request, mut change: impl FnMut(&mut Watched)) {
        request.sources().for_each(|id| _ = self.sources.get_mut(&id).map(&mut change));
    }

    fn fail(&mut self, request: &Request, kind: TroubleKind, message: &str) {
        let (now, wait) = (self.store.now(), self.store.settings().poll_interval);
        self.each(request, |watched| watched.fail(request.track, kind, message, wait, now));
        self.wants_another_node = true;
    }

    async fn take_page(&mut self, request: &Request, page: &EventsPage) {
        let (now, latest) = (self.store.now(), page.latest());
        if request.sources().any(|id| self.sources[&id].is_of_older_network(latest)) {
            return self.fail(
                request,
                TroubleKind::LaggingNode,
                "the node still serves the network from before its reset",
            );
        }
        self.tip = latest.sequence;
        let (oldest, mut was_reset) = (page.oldest().unwrap_or(latest), false);
        // All are asked, since those that have caught up share this answer without being in it.
        for watched in self.sources.values_mut() {
            if watched.is_of_newer_network(latest) || watched.is_of_newer_network(oldest) {
                watched.reset(oldest.sequence, latest, now);
                was_reset = true;
            }
        }
        if was_reset {
            return;
        }
        if page.cursor > Cursor::end_of(latest.sequence) {
            return self.fail(
                request,
                TroubleKind::LaggingNode,
                "the node's cursor is past its own latest ledger",
            );
        }
        if let Start::After(from) = request.start
            && page.cursor <= from
            && from.complete_ledger() < latest.sequence
        {
            return self.fail(request, TroubleKind::RpcError, "the node's cursor does not move");
        }
        if let Err(error) = self.hand_on(request, page).await {
            return self.fail(
                request,
                TroubleKind::RpcError,
                &format!("the events could not be queued: {error}"),
            );
        }
        self.page_limit = (self.page_limit * 2).min(self.largest_page);
        for watched in self.sources.values_mut() {
            let is_in_step = watched.source.cursor.ledger() == latest.sequence;
            if is_in_step
                || request.contracts.contains_key(&watched.source.contract)
                    && request.track == Track::Live
            {
                self.wants_another_node |= watched.see_tip(latest, now);
            }
        }
    }

    async fn hand_on(&mut self, request: &Request, page: &EventsPage) -> Result<()> {
        let harvest = Harvest::of(page, request, &self.sources, self.store.now());
        let mut shares = harvest.hand_on(&self.store).await?;
        for id in request.sources() {
            let Some(watched) = self.sources.get_mut(&id) else { continue };
            let mut share = shares.remove(&id).unwrap_or_default();
            if request.track == Track::Live {
                self.store.note_arrival(&mut watched.source).await?;
                if let Some(event_id) = share.last_event_id.take() {
                    watched.source.note_queued(event_id, page.cursor);
                }
            }
            watched.advance(request.track, page.cursor, share);
        }
        Ok(())
    }

    async fn out_of_range(&mut self, request: &Request, window: Window) {
        let (now, node) = (self.store.now(), Node { number: self.node, of: self.rpcs.len() });
        let from = match request.start {
            Start::After(cursor) => cursor.ledger(),
            Start::Ledger(ledger) => ledger,
        };
        if from < window.oldest && window.oldest <= window.latest {
            self.wants_another_node = true;
            return self.each(request, |watched| watched.too_old(request.track, window, node, now));
        }
        let (rpc, contract) = (
            &self.rpcs[self.node],
            request.contracts.keys().next().expect("a request names a contract"),
        );
        if let Ok(latest) = rpc.tip(window, contract).await {
            let is_far_behind =
                self.sources.values().any(|watched| watched.has_long_been_far_above(latest, now));
            let is_healthy = is_far_behind && rpc.health().await.is_ok();
            let was_reset = |watched: &Watched| {
                watched.is_of_newer_network(latest)
                    || (is_healthy && watched.has_long_been_far_above(latest, now))
            };
            let reset = self.sources.values_mut().filter(|watched| was_reset(watched));
            if reset.map(|watched| watched.reset(window.oldest, latest, now)).count() > 0 {
                return;
            }
        }
        let message = format!(
            "the node is lagging: it is at ledger {}, and this source at {from}",
            window.latest
        );
        self.fail(request, TroubleKind::LaggingNode, &message);
    }

    async fn save(&mut self, quiet_saves: Duration) {
        save::due(&self.store, self.sources.values_mut().collect(), self.epoch, quiet_saves).await;
    }
}
