//! Stellar RPC, as strict as version 28 is about ranges, cursors, filters and limits.

mod chain;
mod entries;
mod filters;
mod get_events;
mod methods;
mod simulate;
pub mod spec;

use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::{Json, Router};
use bellhook_ports::{Clock, SystemClock};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::OwnedRwLockWriteGuard;

use crate::serve;
use crate::xdr::ScVal;
pub use chain::{Chain, Fault};

#[derive(Clone)]
pub struct FakeRpc {
    pub url: String,
    chain: Arc<Mutex<Chain>>,
}

impl FakeRpc {
    pub async fn start() -> Self {
        Self::with_clock(Arc::new(SystemClock)).await
    }

    pub async fn with_clock(clock: Arc<dyn Clock>) -> Self {
        let chain = Arc::new(Mutex::new(Chain::new(clock)));
        let served = chain.clone();
        let handler = async move |headers: HeaderMap, Json(request): Json<Value>| {
            let gate = served.lock().entries_gate.clone();
            if request["method"] == "getLedgerEntries" {
                drop(gate.read().await);
            }
            let mut chain = served.lock();
            let authorization = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
            if authorization != chain.authorization {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            chain.answer(&request)
        };
        Self { url: serve(Router::new().fallback(handler)).await, chain }
    }

    /// Starts another node of the same network, with ledgers 1 to 100. If it gave those a later close
    /// time than this node does, the poller would take it for a network that has been reset.
    pub async fn start_other_node(&self) -> Self {
        let clock = self.chain().clock.clone();
        let other = Self::with_clock(clock).await;
        other.chain().copy_first_close_time(&self.chain());
        other
    }

    pub fn chain(&self) -> MutexGuard<'_, Chain> {
        self.chain.lock()
    }

    /// Leaves each `getLedgerEntries` unanswered until the guard is dropped.
    pub async fn hold_entries(&self) -> OwnedRwLockWriteGuard<()> {
        let gate = self.chain().entries_gate.clone();
        gate.write_owned().await
    }

    /// Closes a ledger with this one event in it.
    pub fn emit(&self, contract: &str, topics: &[ScVal], value: ScVal) {
        let mut chain = self.chain();
        chain.add(contract, topics, &value);
        chain.close(1);
    }
}
