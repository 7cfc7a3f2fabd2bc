//! The poller reads contract events from Stellar RPC and puts them on the event queue, where
//! `bellhook-fanout` picks them up.
//!
//! [`Poller`] starts one `RpcPoller` for each RPC, so that a dead RPC holds up no other. Start
//! reading at `rpc_poller/mod.rs`. Its loop plans a round of requests (`plan.rs`), sends them
//! (`fetch.rs`), handles each page (`rpc_poller/on_page.rs`), and saves the cursors (`save.rs`).
//! Handling a page queues its events (`page.rs`), and then moves the cursors (`tracked/`).
//! For sources that watch accounts, `accounts.rs` first finds the events that concern them.
//! A page comes with the specs that name its events (`contracts/`).
//! A factory's source also reads its children (`rpc_poller/children.rs`), and each contract's expiry
//! is looked up beside the rounds (`rpc_poller/expiry.rs`).

mod accounts;
mod backoff;
mod contracts;
mod default_rpc;
mod fetch;
mod naming;
mod narrowing;
mod nodes;
mod page;
mod plan;
mod repos;
mod rpc_poller;
mod rpc_url;
mod save;
mod tracked;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bellhook_core::sources::Lease;
use bellhook_core::{Core, Result};
use bellhook_model::ids::digest;
use bellhook_model::source::Source;
use bellhook_model::time::{HOUR, MINUTE};
use bellhook_ports::Budget;
use bellhook_stellar::RpcTransport;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

pub use contracts::ContractCache;
use contracts::ContractReader;
use default_rpc::DefaultRpc;
use naming::AllFieldNames;
use rpc_poller::RpcPoller;
use rpc_url::RpcUrl;

use crate::repos::Repos;

/// Lets a burst of changes to sources cause one reload, and not one for each change.
const RELOAD_PAUSE: Duration = Duration::from_millis(100);

/// A task may panic again on the same page, and must not flood its RPC meanwhile.
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunMode {
    /// A Lambda function that a timer starts. It pays for each second and each write.
    Lambda,
    /// Part of `bellhook serve`. It keeps running while there are no sources.
    Server,
}

impl RunMode {
    /// How long a source that has only moved past empty ledgers may go unsaved.
    fn quiet_save_interval(self) -> Duration {
        match self {
            Self::Lambda => MINUTE,
            Self::Server => Duration::ZERO,
        }
    }
}

pub struct Poller {
    transport: Arc<dyn RpcTransport>,
    repos: Repos,
    mode: RunMode,
    contract_cache: ContractCache,
    /// Shared by the tasks of all RPCs, because sources on different RPCs may find the same event.
    field_names: watch::Sender<Arc<AllFieldNames>>,
    /// Lets one task at a time hold a large page. Several could fill a small Lambda function.
    large_pages: Arc<Semaphore>,
}

/// What sources must have in common to share an [`RpcPoller`].
#[derive(PartialEq, Eq, Hash)]
struct Group {
    /// An RPC and its fallbacks.
    urls: Vec<RpcUrl>,
    /// One URL may have led to one network, and later to another.
    passphrase: String,
}

impl Poller {
    pub fn new(transport: impl RpcTransport + 'static, core: &Core, mode: RunMode) -> Self {
        Self {
            transport: Arc::new(transport),
            repos: Repos::new(core),
            mode,
            contract_cache: ContractCache::default(),
            field_names: watch::Sender::default(),
            large_pages: Arc::new(Semaphore::new(1)),
        }
    }

    /// Starts with what an earlier poller has read about contracts.
    pub fn with_cache(self, contract_cache: ContractCache) -> Self {
        Self { contract_cache, ..self }
    }

    /// Polls every source until the budget is spent or a newer poller takes the lease.
    pub async fn run(&self, budget: Budget) -> Result<()> {
        if self.mode == RunMode::Lambda
            && self.repos.sources.list(None, None, 1).await?.items.is_empty()
        {
            return Ok(());
        }
        let (budget, stop) = budget.revocable();
        let mut tasks = JoinSet::new();
        let result = self.assign_sources(&mut tasks, &budget).await;
        stop.cancel();
        tasks.join_all().await;
        result
    }

    /// Gives each source to the task for its RPCs, and does so again whenever a source changes.
    async fn assign_sources(&self, tasks: &mut JoinSet<()>, budget: &Budget) -> Result<()> {
        // The epoch numbers the lease. Each save carries it, so a replaced poller cannot save.
        let epoch = self.repos.sources.take_lease().await?;
        let mut assignments = HashMap::<Group, watch::Sender<Vec<Source>>>::new();
        let defaults = DefaultRpc::all(self.repos.env.settings());
        // Holds at most one task, which ends when this function does.
        let mut updates = JoinSet::new();
        while !budget.is_spent() {
            let lease = self.repos.sources.lease().await?;
            if lease.epoch != epoch {
                break;
            }
            let sources = self.repos.sources.all(None).await?;
            self.field_names.send_replace(Arc::new(AllFieldNames::of(&sources)));

            let mut needs_update = false;
            let mut groups = HashMap::<Group, Vec<Source>>::new();
            for source in sources {
                // With no URLs, the source's task has nothing to call, and reports that as its error.
                let urls = RpcUrl::all_of(&source, self.repos.env.vault()).unwrap_or_default();
                needs_update |= defaults.iter().any(|rpc| rpc.has_to_update(&source, urls.first()));
                let group = Group { urls, passphrase: source.passphrase.clone() };
                groups.entry(group).or_default().push(source);
            }
            updates.try_join_next();
            if needs_update && updates.is_empty() {
                updates
                    .spawn(default_rpc::update_sources(self.repos.clone(), self.transport.clone()));
            }

            // Removing an assignment makes its task save its cursors and end.
            assignments
                .retain(|group, assignment| groups.contains_key(group) && !assignment.is_closed());

            for (group, sources) in groups {
                if let Some(assignment) = assignments.get(&group) {
                    assignment.send_replace(sources);
                } else {
                    let (assignment, assigned) = watch::channel(sources);
                    tasks.spawn(self.rpc_poller(&group.urls, epoch).run(assigned, budget.clone()));
                    assignments.insert(group, assignment);
                }
            }

            budget.within(tokio::time::sleep(RELOAD_PAUSE)).await;
            budget.within(self.wait_for_reload(lease, tasks)).await.transpose()?;
        }
        Ok(())
    }

    /// Returns once a source has changed, or a task has panicked and has to be started again.
    async fn wait_for_reload(&self, lease: Lease, tasks: &mut JoinSet<()>) -> Result<()> {
        let after_panic = async {
            while tasks.join_next().await?.is_ok() {}
            let env = &self.repos.env;
            env.clock().sleep_until(env.now() + PAUSE_AFTER_PANIC).await;
            Some(())
        };
        tokio::select! {
            biased;
            Some(()) = after_panic => Ok(()),
            result = self.repos.sources.wait_for_change(lease, HOUR) => result,
        }
    }

    fn rpc_poller(&self, urls: &[RpcUrl], epoch: u64) -> RpcPoller {
        let rpcs = urls.iter().map(|url| url.client(&self.transport)).collect();
        let mut identity = Vec::new();
        for rpc in urls {
            identity.push(rpc.url.as_str().as_bytes());
            for (name, value) in &rpc.headers {
                identity.extend([name.as_bytes(), value.expose().as_bytes()]);
            }
        }
        let reader = ContractReader::new(
            self.contract_cache.clone(),
            digest(&identity),
            self.repos.env.clone(),
        );
        let field_names = self.field_names.subscribe();
        let save_interval = self.mode.quiet_save_interval();
        let repos = self.repos.clone();
        let large_pages = self.large_pages.clone();
        RpcPoller::new(repos, rpcs, reader, field_names, large_pages, epoch, save_interval)
    }
}
