//! A contract, an RPC that fails and lags, and pollers whose runs overlap.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use bellhook_delivery::address::Checked;
use bellhook_model::source::{Ledger, Source};
use bellhook_model::time::MINUTE;
use bellhook_model::{UserId, chance};
use bellhook_outbound::{Answer, Post, SendError};
use bellhook_poller::{Poller, Tenure};
use bellhook_stellar::Transport;
use bellhook_store::ports::Budget;
use bellhook_tests::faults::{Moment, Saboteur};
use bellhook_tests::xdr;
use tokio::task::{JoinHandle, spawn_local};

use crate::users::pause;
use crate::world::{Process, World};

pub const CONTRACT_EVENTS: i128 = 8;

pub struct Network {
    timer: JoinHandle<()>,
}

struct Node(Arc<Process>);

#[async_trait]
impl Transport for Node {
    async fn post(&self, post: Post) -> Result<Answer, SendError> {
        let struck = self.0.strike("rpc", Moment::Before).await;
        struck.map_err(|error| SendError::Transport(error.to_string()))?;
        let world = &self.0.world;
        let response = {
            let mut chain = world.chain.lock();
            let is_lagging = chance::between(0..1_000) < world.trouble.load(Relaxed);
            chain.lag = if is_lagging { chance::between(1..4) } else { 0 };
            chain.answer(&serde_json::from_slice(&post.body).unwrap())
        };
        let (head, body) = response.into_parts();
        let body = axum::body::to_bytes(body, post.answer_limit).await.unwrap().into();
        Ok(Answer { status: head.status, headers: head.headers, body, is_whole: true })
    }
}

impl Network {
    pub async fn watch(world: &Arc<World>) -> Self {
        let ((_, store), user) = (world.process(), UserId::global());
        let rpc = Checked::open("https://rpc.invalid".into()).seal(&store, &user, true);
        let tip = Ledger { sequence: world.chain.lock().latest, closed_at: Some(store.now()) };
        let source =
            Source::new(user, xdr::XLM.into(), xdr::TESTNET.into(), vec![rpc], tip, store.now());
        assert!(store.create_source(&source).await.unwrap());
        // So that a page may end within a ledger.
        world.chain.lock().max_limit = chance::between(1..5);
        Self { timer: spawn_local(start_pollers(world.clone())) }
    }

    /// The values of the events count from zero.
    pub async fn emit(&self, world: &World) {
        for n in 0..CONTRACT_EVENTS {
            world.chain.lock().add(xdr::XLM, &[xdr::symbol("counted")], &xdr::amount(n));
            if chance::any() {
                pause(60.0).await;
                world.chain.lock().close(chance::between(1..4));
            }
        }
        world.chain.lock().close(1);
    }

    pub fn stop_polling(&self) {
        self.timer.abort();
    }
}

async fn start_pollers(world: Arc<World>) {
    loop {
        let (process, store) = world.process();
        let poller = Poller::new(Node(process.clone()), store, Tenure::UntilNextRun);
        spawn_local(async move { process.survive(poller.run(Budget::of(MINUTE * 2))).await });
        pause(150.0).await;
    }
}
