//! The loop that polls all the sources of one RPC and its fallbacks.

mod background;
mod children;
mod confirm_network;
mod expiry;
mod main_rpc;
mod on_error;
mod on_page;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::source::{Source, SourceErrorKind};
use bellhook_model::{SourceId, Timestamp};
use bellhook_ports::Budget;
use bellhook_stellar::Rpc;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, watch};

use self::background::Background;
use self::expiry::ExpiryLookups;
use self::main_rpc::MainRpcProbes;
use crate::accounts::WatchedLists;
use crate::contracts::{ContractReader, PageScope};
use crate::naming::AllFieldNames;
use crate::nodes::Nodes;
use crate::plan::{self, Request};
use crate::repos::Repos;
use crate::tracked::TrackedSource;
use crate::{fetch, save};

const REQUESTS_AT_ONCE: usize = 6;

pub struct RpcPoller {
    repos: Repos,
    nodes: Nodes,
    background: Background,
    expiry_lookups: ExpiryLookups,
    main_rpc_probes: MainRpcProbes,
    sources: BTreeMap<SourceId, TrackedSource>,
    field_names: watch::Receiver<Arc<AllFieldNames>>,
    lists: WatchedLists,
    contract_reader: ContractReader,
    /// The lease epoch of this run of the poller.
    epoch: u64,
    /// How long a source that has only moved past empty ledgers may go unsaved.
    quiet_save_interval: Duration,
    /// The latest ledger in the last page.
    tip: u32,
}

impl RpcPoller {
    pub fn new(
        repos: Repos,
        rpcs: Vec<Rpc>,
        contract_reader: ContractReader,
        field_names: watch::Receiver<Arc<AllFieldNames>>,
        large_pages: Arc<Semaphore>,
        epoch: u64,
        quiet_save_interval: Duration,
    ) -> Self {
        Self {
            repos,
            nodes: Nodes::new(rpcs),
            background: Background::new(large_pages),
            expiry_lookups: ExpiryLookups::default(),
            main_rpc_probes: MainRpcProbes::default(),
            sources: BTreeMap::new(),
            field_names,
            lists: WatchedLists::default(),
            contract_reader,
            epoch,
            quiet_save_interval,
            tip: 0,
        }
    }

    /// Polls the `assigned` sources until the budget is spent or their sender is dropped.
    pub async fn run(mut self, mut assigned: watch::Receiver<Vec<Source>>, budget: Budget) {
        self.load_sources(&assigned.borrow_and_update());
        let mut next_tip_check = Timestamp::EPOCH;
        loop {
            budget.within(self.nodes.wait_for_quiet_period_to_end()).await;
            if budget.is_spent() {
                break;
            }
            match assigned.has_changed() {
                Ok(true) => self.reload_sources(&assigned.borrow_and_update()),
                Ok(false) => {}
                Err(_) => break,
            }
            self.load_children().await;
            self.handle_expiry_answer();
            self.handle_main_rpc_probe();
            let now = self.repos.env.now();
            let check_tip = now >= next_tip_check;
            if check_tip {
                next_tip_check = now + self.poll_interval();
            }

            let mut requests = plan::round(self.sources.values(), self.tip, check_tip, now);
            let mut slow: Vec<_> =
                requests.extract_if(.., |request| request.is_background).collect();
            slow.truncate(self.background.free_slots());
            let has_requests = !requests.is_empty() || !slow.is_empty();
            let can_read = has_requests && self.nodes.choose(now);
            if can_read {
                let node_limit = self.nodes.current().max_page_events;
                for request in requests.iter_mut().chain(&mut slow) {
                    request.max_events = request.max_events.min(node_limit);
                }
                self.start_in_background(slow);
                self.read(requests, &budget).await;
            }
            let had_answers = self.handle_background_answers(&budget).await;
            self.start_expiry_lookup();
            self.start_main_rpc_probe();
            self.raise_notices();
            self.save(self.quiet_save_interval).await;
            if !can_read && !had_answers {
                budget.within(self.wait(next_tip_check, &mut assigned)).await;
            }
        }
        self.save(Duration::ZERO).await;
    }

    /// Makes one round's requests, and stops early if the node turns out to be down.
    async fn read(&mut self, mut requests: Vec<Request>, budget: &Budget) {
        plan::bring_nearest_forward(&mut requests, REQUESTS_AT_ONCE);
        let mut has_answered = false;
        for batch in requests.chunks(REQUESTS_AT_ONCE) {
            let node = self.nodes.current();
            let fetches = join_all(batch.iter().map(|request| {
                let scope = PageScope::of(request, &self.sources);
                fetch::page(node, request, &self.contract_reader, scope)
            }));
            let Some(answers) = budget.within(fetches).await else { return };

            let mut failures = Vec::new();
            for (request, answer) in batch.iter().zip(answers) {
                has_answered |= answer.is_ok();
                match answer {
                    Ok(page) => self.on_page(request, &page).await,
                    Err(error) => failures.push((request, error)),
                }
            }
            let is_node_up = budget.within(self.on_errors(failures, has_answered)).await;
            if is_node_up != Some(true) {
                return;
            }
        }
    }

    fn load_sources(&mut self, stored: &[Source]) {
        let now = self.repos.env.now();
        for source in stored {
            self.sources.insert(source.id, TrackedSource::new(source.clone(), now));
        }
        if self.nodes.count() == 0 {
            self.report_unreadable_urls();
        }
        // A source that lacks a pause was saved by a user since, and its RPC answered then.
        for position in 0..self.nodes.count() {
            let pauses = stored.iter().map(|source| source.rpc_pauses.get(&position));
            if let Some(&until) = pauses.min().flatten()
                && until > now
            {
                self.nodes.pause(position, until);
            }
        }
    }

    fn reload_sources(&mut self, stored: &[Source]) {
        let now = self.repos.env.now();
        let mut before = std::mem::take(&mut self.sources);
        // The API has just had an answer from the RPC of any source that is new or has new URLs.
        let mut rpc_has_answered = false;
        for source in stored {
            let tracked = match before.remove(&source.id) {
                // The cursor was moved without the changed children, and could not be saved.
                Some(tracked) if tracked.source.children.version < source.children.version => {
                    TrackedSource::new(source.clone(), now)
                }
                Some(mut tracked) => {
                    rpc_has_answered |= tracked.apply_user_changes(source);
                    tracked
                }
                None => {
                    rpc_has_answered = true;
                    TrackedSource::new(source.clone(), now)
                }
            };
            self.sources.insert(source.id, tracked);
        }
        self.lists.keep_only(stored);
        if rpc_has_answered {
            self.nodes.reset();
            self.sources.values_mut().for_each(TrackedSource::forget_pauses);
        }
    }

    fn report_unreadable_urls(&mut self) {
        let message = "the RPC's URL cannot be decrypted; give the source its URL again";
        let now = self.repos.env.now();
        for tracked in self.sources.values_mut() {
            tracked.record_error(SourceErrorKind::UnreadableUrl, message, now);
        }
    }

    fn raise_notices(&mut self) {
        let now = self.repos.env.now();
        for tracked in self.sources.values_mut() {
            tracked.raise_notices(now);
        }
    }

    async fn save(&mut self, interval: Duration) {
        save::changes(&self.repos, &mut self.sources, self.epoch, interval).await;
    }

    /// Waits until `time`, or until the assigned sources change or a background request ends.
    async fn wait(&mut self, time: Timestamp, assigned: &mut watch::Receiver<Vec<Source>>) {
        tokio::select! {
            biased;
            _ = assigned.changed() => assigned.mark_changed(),
            () = self.background.wait_for_answer() => {}
            () = self.repos.env.clock().sleep_until(time) => {}
        }
    }

    fn poll_interval(&self) -> Duration {
        self.repos.env.settings().poll_interval
    }

    fn for_each_source(&mut self, request: &Request, mut change: impl FnMut(&mut TrackedSource)) {
        for id in request.sources() {
            if let Some(tracked) = self.sources.get_mut(&id) {
                change(tracked);
            }
        }
    }

    /// Backs off the request's sources. If the RPC is at fault, the next round tries another.
    fn fail_request(&mut self, request: &Request, kind: SourceErrorKind, message: &str) {
        let now = self.repos.env.now();
        let first_wait = self.poll_interval();
        self.for_each_source(request, |tracked| {
            tracked.fail(request.track, kind, message, first_wait, now);
        });
        if kind != SourceErrorKind::QueueError {
            self.nodes.use_next();
        }
    }
}
