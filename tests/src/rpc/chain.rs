//! The ledgers and events that the fake RPC serves, and the ways in which it can misbehave.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::ids::digest;
use bellhook_model::source::Cursor;
use bellhook_ports::Clock;
use serde_json::{Value, json};
use stellar_xdr::LedgerEntryData;
use tokio::sync::RwLock;

use crate::merged;
use crate::xdr::{self, ScVal};

/// The distance between the ids of two transactions in one ledger.
const TRANSACTION_STEP: u64 = 1 << 12;

#[derive(Clone, Copy)]
pub enum Fault {
    /// A status, headers and a body.
    Http(u16, &'static [(&'static str, &'static str)], &'static str),
    /// A JSON-RPC error's code and message.
    Error(i64, &'static str),
}

pub(super) struct StoredEvent {
    pub contract: String,
    /// `contract` or `system`.
    pub kind: String,
    /// As base64 XDR.
    pub topics: Vec<String>,
    pub json: String,
}

pub(super) struct StoredEntry {
    pub data: LedgerEntryData,
    pub last_modified: u32,
    pub live_until: u32,
}

pub struct Chain {
    pub passphrase: String,
    pub oldest: u32,
    pub latest: u32,
    /// The node serves a tip this far below `latest`.
    pub lag: u32,
    /// A ledger reaches the node this long after it closed.
    pub delay: Duration,
    /// The start of the history moves on by this much with each call.
    pub oldest_rises_by: u32,
    pub max_limit: u64,
    /// A proxy refuses a `limit` above this, in words of its own.
    pub max_limit_of_proxy: u64,
    pub pages_refused_by_proxy: Cell<usize>,
    /// The node gives up on a request for several contracts, or for a topic in any contract, that
    /// covers more ledgers than this.
    pub max_shared_scan: u32,
    /// Answers as version 22 does, without close times.
    pub is_old_version: bool,
    /// Gives close times, but not its oldest ledger.
    pub omits_oldest_ledger: bool,
    /// A proxy refuses each `getEvents` that asks only for system events.
    pub refuses_system_filters: bool,
    pub is_down: bool,
    /// A proxy answers 429 to a call that comes sooner than this after the last that it let through.
    pub min_call_interval: Duration,
    pub(super) last_call_at: Timestamp,
    /// How many `getEvents` calls came too soon.
    pub throttled_polls: usize,
    /// The `Authorization` header that each request must have.
    pub authorization: Option<&'static str>,
    /// Each answers one `getEvents`.
    pub faults: VecDeque<Fault>,
    /// Each answers one `getLedgerEntries`.
    pub entry_faults: VecDeque<Fault>,
    /// Each answers one `getNetwork`.
    pub network_faults: VecDeque<Fault>,
    /// What a contract's function returns, by the contract and then the function's name.
    pub functions: HashMap<String, HashMap<&'static str, ScVal>>,
    pub calls: HashMap<String, usize>,
    pub errors: usize,
    /// The most events that one answer has held.
    pub largest_page: Cell<usize>,
    pub(super) events: BTreeMap<Cursor, StoredEvent>,
    /// By their keys, as base64 XDR.
    pub(super) entries: HashMap<String, StoredEntry>,
    pub(super) entries_gate: Arc<RwLock<()>>,
    /// A ledger closed at the time of the first entry at or after it.
    close_times: BTreeMap<u32, Timestamp>,
    resets: u8,
    pub(super) clock: Arc<dyn Clock>,
}

impl Chain {
    /// Testnet, with ledgers 1 to 100.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            passphrase: xdr::TESTNET.into(),
            oldest: 1,
            latest: 100,
            lag: 0,
            delay: Duration::ZERO,
            oldest_rises_by: 0,
            max_limit: 10_000,
            max_limit_of_proxy: u64::MAX,
            pages_refused_by_proxy: Cell::new(0),
            max_shared_scan: u32::MAX,
            is_old_version: false,
            omits_oldest_ledger: false,
            refuses_system_filters: false,
            is_down: false,
            min_call_interval: Duration::ZERO,
            last_call_at: Timestamp::EPOCH,
            throttled_polls: 0,
            authorization: None,
            faults: VecDeque::new(),
            entry_faults: VecDeque::new(),
            network_faults: VecDeque::new(),
            functions: HashMap::new(),
            calls: HashMap::new(),
            errors: 0,
            largest_page: Cell::new(0),
            events: BTreeMap::new(),
            entries: HashMap::new(),
            entries_gate: Arc::default(),
            close_times: BTreeMap::from([(100, clock.now())]),
            resets: 0,
            clock,
        }
    }

    pub fn close(&mut self, ledgers: u32) {
        self.latest += ledgers;
        self.close_times.insert(self.latest, self.clock.now() - self.delay);
    }

    /// Adds an event to the ledger that closes next, in a transaction of its own.
    pub fn add(&mut self, contract: &str, topics: &[ScVal], value: &ScVal) {
        self.add_raw(json!({
            "contractId": contract,
            "topic": topics.iter().map(xdr::encode).collect::<Vec<_>>(),
            "value": xdr::encode(value),
        }));
    }

    pub fn add_raw(&mut self, fields: Value) {
        let ledger_start = u64::from(self.latest + 1) << 32;
        let last_operation = self.events.keys().next_back().map_or(0, |id| id.operation);
        let operation = last_operation.max(ledger_start) + TRANSACTION_STEP;
        self.add_at(Cursor { operation, index: 0 }, fields);
    }

    pub fn add_at(&mut self, id: Cursor, fields: Value) {
        let hash = hex::encode(digest(&[&id.operation.to_be_bytes(), &[self.resets]]));
        let whole_seconds = self.clock.now().to_string()[..19].to_owned() + "Z";
        let usual = json!({
            "type": "contract",
            "id": id,
            "ledger": id.ledger(),
            "ledgerClosedAt": whole_seconds,
            "txHash": hash,
            "inSuccessfulContractCall": true,
        });
        let mut event = merged(usual, fields);
        // A real node leaves out an empty list of topics.
        if event["topic"] == json!([]) {
            event.as_object_mut().unwrap().remove("topic");
        }
        let contract = event["contractId"].as_str().unwrap_or_default().into();
        let kind = event["type"].as_str().unwrap_or_default().into();
        let topics = serde_json::from_value(event["topic"].clone()).unwrap_or_default();
        self.events.insert(id, StoredEvent { contract, kind, topics, json: event.to_string() });
    }

    /// The id of the last event.
    pub fn last_position(&self) -> Cursor {
        *self.events.keys().next_back().expect("there are no events")
    }

    /// Begins a new network under the same passphrase.
    pub fn reset(&mut self, latest: u32) {
        self.events.clear();
        self.entries.clear();
        self.close_times.clear();
        self.oldest = 2;
        self.latest = 0;
        self.resets += 1;
        self.close(latest);
    }

    /// How often `method` has been called.
    pub fn count(&self, method: &str) -> usize {
        self.calls.get(method).copied().unwrap_or(0)
    }

    pub(super) fn served_tip(&self) -> u32 {
        self.latest - self.lag
    }

    /// In Unix seconds, as a string, which is how a node writes it.
    pub(super) fn copy_first_close_time(&mut self, other: &Self) {
        self.close_times.extend(other.close_times.first_key_value());
    }

    pub(super) fn close_time(&self, ledger: u32) -> String {
        let closed_at = self.close_times.range(ledger..).next();
        closed_at.map_or(0, |(_, time)| time.seconds()).to_string()
    }
}
