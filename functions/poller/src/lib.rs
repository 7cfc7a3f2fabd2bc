//! Reads contract events from Stellar RPC, and puts them on the event queue.
//!
//! Each RPC has a [`follower`] of its own, so a dead one holds up no other. A follower
//! [`plan`]s a round of requests, [`harvest`]s the pages, moves each [`watched`] source, and
//! [`save`]s how far they have got.

mod follower;
mod harvest;
mod plan;
mod save;
mod watched;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::source::Source;
use bellhook_model::time::{HOUR, MINUTE};
use bellhook_stellar::{Rpc, Transport};
use bellhook_store::ports::Budget;
use bellhook_store::{Result, Store};
use tokio::sync::watch;
use tokio::task::JoinSet;

use follower::Follower;

/// A burst of changes to sources costs one reload, and not one each.
const RELOAD_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    /// Started by a timer and paid for by the second and the write.
    UntilNextRun,
    /// Part of `bellhook serve`, so it waits for sources to come.
    Resident,
}

pub struct Poller {
    transport: Arc<dyn Transport>,
    store: Store,
    tenure: Tenure,
}

/// The URLs of an RPC and its fallbacks, each with whether the admin gave it.
type Endpoint = Vec<(String, bool)>;

impl Poller {
    pub fn new(transport: impl Transport + 'static, store: Store, tenure: Tenure) -> Self {
        Self { transport: Arc::new(transport), store, tenure }
    }

    /// Follows every source until the budget is spent or a newer poller takes the lease.
    pub async fn run(&self, budget: Budget) -> Result<()> {
        if self.tenure == Tenure::UntilNextRun
            && self.store.sources(None, None, 1).await?.items.is_empty()
        {
            return Ok(());
        }
        let (budget, stop) = budget.revocable();
        let mut followers = JoinSet::new();
        let result = self.supervise(&mut followers, &budget).await;
        stop.cancel();
        followers.join_all().await;
        result
    }

    async fn supervise(&self, followers: &mut JoinSet<()>, budget: &Budget) -> Result<()> {
        let epoch = self.store.take_lease().await?;
        let quiet_saves = if self.tenure == Tenure::Resident { Duration::ZERO } else { MINUTE };
        let mut assignments = HashMap::<Endpoint, watch::Sender<Vec<Source>>>::new();
        while !budget.is_spent() {
            let lease = self.store.lease().await?;
            if lease.epoch != epoch {
                break;
            }
            let by_endpoint = self.by_endpoint(self.store.all_sources(None).await?);
            // A follower whose sender is dropped saves its place and ends.
            assignments.retain(|endpoint, sender| {
                by_endpoint.contains_key(endpoint) && !sender.is_closed()
            });
            while followers.try_join_next().is_some() {}
            for (endpoint, sources) in by_endpoint {
                let start = |endpoint: &Endpoint| {
                    let (sender, assigned) = watch::channel(Vec::new());
                    let follower = Follower::new(
                        self.store.clone(),
                        self.clients(endpoint),
                        epoch,
                        quiet_saves,
                    );
                    followers.spawn(follower.run(assigned, budget.clone()));
                    sender
                };
                assignments.entry(endpoint).or_insert_with_key(start).send_replace(sources);
            }
            budget.within(tokio::time::sleep(RELOAD_PAUSE)).await;
            budget.within(self.store.wait_for_sources(lease, HOUR)).await.transpose()?;
        }
        Ok(())
    }

    fn by_endpoint(&self, sources: Vec<Source>) -> HashMap<Endpoint, Vec<Source>> {
        let mut by_endpoint = HashMap::<_, Vec<_>>::new();
        for source in sources {
            let opened = source.rpcs.iter().map(|rpc| {
                Ok((
                    self.store.vault().open(&source.user_id, &rpc.sealed)?.expose().into(),
                    rpc.by_admin,
                ))
            });
            match opened.collect::<Result<Endpoint>>() {
                Ok(endpoint) => by_endpoint.entry(endpoint).or_default().push(source),
                Err(error) => {
                    tracing::error!(%error, source_id = %source.id, "cannot follow a source")
                }
            }
        }
        by_endpoint
    }

    fn clients(&self, endpoint: &Endpoint) -> Vec<Rpc> {
        let client = |(url, by_admin): &(String, bool)| {
            Rpc::new(
                self.transport.clone(),
                url.parse().expect("it was a URL when it was sealed"),
                *by_admin,
            )
        };
        endpoint.iter().map(client).collect()
    }
}
