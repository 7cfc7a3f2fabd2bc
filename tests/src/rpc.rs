//! Stellar RPC, as strict as version 28 is about ranges, cursors, filters and limits.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bellhook_model::Timestamp;
use bellhook_model::ids::digest;
use bellhook_model::source::Cursor;
use bellhook_store::ports::{Clock, SystemClock};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::xdr::{self, ScVal};
use crate::{merged, serve};

const SCAN_LIMIT: u32 = 10_000;
const INVALID_REQUEST: i64 = -32600;
const INVALID_PARAMS: i64 = -32602;

type Refusal = (i64, String);

pub enum Fault {
    Http(u16, &'static [(&'static str, &'static str)], &'static str),
    Error(i64, &'static str),
}

pub struct Chain {
    pub passphrase: String,
    pub oldest: u32,
    pub latest: u32,
    /// The node serves a tip this far below `latest`.
    pub lag: u32,
    /// The start of the history moves on by this much with each call.
    pub oldest_rises_by: u32,
    pub max_limit: u64,
    /// As version 22, which tells no close times.
    pub is_old_version: bool,
    pub is_down: bool,
    /// Each answers one `getEvents`.
    pub faults: VecDeque<Fault>,
    pub calls: HashMap<String, usize>,
    pub errors: usize,
    /// Each with its contract, and as JSON.
    events: BTreeMap<Cursor, (String, String)>,
    /// A ledger closed at the time of the first entry at or after it.
    closes: BTreeMap<u32, Timestamp>,
    resets: u8,
    clock: Arc<dyn Clock>,
}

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
        let shared = chain.clone();
        Self {
            url: serve(
                Router::new().fallback(async move |Json(request): Json<Value>| {
                    shared.lock().answer(&request)
                }),
            )
            .await,
            chain,
        }
    }

    pub fn chain(&self) -> MutexGuard<'_, Chain> {
        self.chain.lock()
    }

    /// Closes a ledger with this one event in it.
    pub fn emit(&self, contract: &str, topics: &[ScVal], value: ScVal) {
        let mut chain = self.chain();
        chain.add(contract, topics, &value);
        chain.close(1);
    }
}

impl Chain {
    /// Testnet, with ledgers 1 to 100.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            passphrase: xdr::TESTNET.into(),
            oldest: 1,
            latest: 100,
            lag: 0,
            oldest_rises_by: 0,
            max_limit: 10_000,
            is_old_version: false,
            is_down: false,
            faults: VecDeque::new(),
            calls: HashMap::new(),
            errors: 0,
            events: BTreeMap::new(),
            closes: BTreeMap::from([(100, clock.now())]),
            resets: 0,
            clock,
        }
    }

    pub fn close(&mut self, ledgers: u32) {
        self.latest += ledgers;
        self.closes.insert(self.latest, self.clock.now());
    }

    /// To the ledger that closes next, in a transaction of its own.
    pub fn add(&mut self, contract: &str, topics: &[ScVal], value: &ScVal) {
        self.add_raw(json!({
            "contractId": contract,
            "topic": topics.iter().map(xdr::encode).collect::<Vec<_>>(),
            "value": xdr::encode(value),
        }));
    }

    pub fn add_raw(&mut self, fields: Value) {
        let start = u64::from(self.latest + 1) << 32;
        let last =
            self.events.last_key_value().map_or(start, |(last, _)| last.operation.max(start));
        self.add_at(Cursor { operation: last + (1 << 12), index: 0 }, fields);
    }

    pub fn add_at(&mut self, id: Cursor, fields: Value) {
        let hash = hex::encode(digest(&[&id.operation.to_be_bytes(), &[self.resets]]));
        let time = self.clock.now().to_string()[..19].to_owned() + "Z";
        let usual = json!({
            "type": "contract",
            "id": id,
            "ledger": id.ledger(),
            "ledgerClosedAt": time,
            "txHash": hash,
            "inSuccessfulContractCall": true,
        });
        let mut event = merged(usual, fields);
        event.as_object_mut().unwrap().retain(|name, value| name != "topic" || *value != json!([]));
        self.events.insert(
            id,
            (event["contractId"].as_str().unwrap_or_default().into(), event.to_string()),
        );
    }

    /// Begins again under the same passphrase.
    pub fn reset(&mut self, latest: u32) {
        (self.events, self.closes, self.oldest, self.latest, self.resets) =
            (BTreeMap::new(), BTreeMap::new(), 2, 0, self.resets + 1);
        self.close(latest);
    }

    pub fn count(&self, method: &str) -> usize {
        self.calls.get(method).copied().unwrap_or(0)
    }

    fn close_time(&self, ledger: u32) -> String {
        self.closes.range(ledger..).next().map_or(0, |(_, time)| time.seconds()).to_string()
    }

    pub fn answer(&mut self, request: &Value) -> Response {
        let method = request["method"].as_str().unwrap_or_default();
        *self.calls.entry(method.into()).or_default() += 1;
        self.oldest = (self.oldest + self.oldest_rises_by).min(self.latest);
        let fault = if self.is_down {
            Some(Fault::Http(503, &[], ""))
        } else {
            self.faults.pop_front_if(|_| method == "getEvents")
        };
        let result = match (fault, method) {
            (Some(Fault::Http(status, headers, body)), _) => {
                let headers = axum::response::AppendHeaders(headers.iter().copied());
                return (StatusCode::from_u16(status).unwrap(), headers, body).into_response();
            }
            (Some(Fault::Error(code, message)), _) => Err((code, message.into())),
            _ if request["jsonrpc"] != "2.0" || request["params"].is_array() => {
                Err((INVALID_PARAMS, "invalid parameters".into()))
            }
            (None, "getNetwork") => {
                Ok(json!({ "passphrase": self.passphrase, "protocolVersion": 28 }).to_string())
            }
            (None, "getHealth") => Ok(json!({
                "status": "healthy",
                "latestLedger": self.latest - self.lag,
                "oldestLedger": self.oldest,
            })
            .to_string()),
            (None, "getEvents") => self.get_events(&request["params"]),
            _ => Err((-32601, "method not found".into())),
        };
        self.errors += usize::from(result.is_err());
        let outcome = result.map_or_else(
            |(code, message)| format!(r#""error":{}"#, json!({ "code": code, "message": message })),
            |result| format!(r#""result":{result}"#),
        );
        format!(r#"{{"jsonrpc":"2.0","id":{},{outcome}}}"#, request["id"]).into_response()
    }

    fn get_events(&self, params: &Value) -> Result<String, Refusal> {
        let invalid = |message: &str| (INVALID_PARAMS, message.to_owned());
        let contracts = named_contracts(&params["filters"]).map_err(|message| invalid(&message))?;
        let limit =
            params["pagination"]["limit"].as_u64().filter(|limit| *limit > 0).unwrap_or(100);
        if limit > self.max_limit {
            return Err(invalid(&format!("limit must not exceed {}", self.max_limit)));
        }
        let cursor = params["pagination"]
            .get("cursor")
            .map(|cursor| cursor.as_str().unwrap_or_default().parse::<Cursor>())
            .transpose()
            .map_err(|_| invalid("invalid cursor"))?;
        let (start_ledger, end_ledger) = (
            params["startLedger"].as_u64().filter(|start| *start > 0),
            params["endLedger"].as_u64(),
        );
        let start = match (cursor, start_ledger) {
            (Some(_), _) if start_ledger.or(end_ledger).is_some() => {
                return Err(invalid("ledger ranges and cursor cannot both be set"));
            }
            // The index wraps, and does not carry.
            (Some(cursor), _) => Cursor { index: cursor.index.wrapping_add(1), ..cursor },
            (None, Some(ledger)) => Cursor { operation: ledger << 32, index: 0 },
            (None, None) => return Err(invalid("startLedger must be positive")),
        };
        let latest = self.latest - self.lag;
        if !(self.oldest..=latest).contains(&start.ledger()) {
            return Err((
                INVALID_REQUEST,
                format!("startLedger must be within the ledger range: {} - {latest}", self.oldest),
            ));
        }
        let last = Cursor::end_of(
            (start.ledger() + SCAN_LIMIT)
                .min(latest + 1)
                .min(end_ledger.map_or(u32::MAX, |end| end as u32))
                - 1,
        );
        let in_range = self
            .events
            .range((Bound::Included(start), Bound::Unbounded))
            .take_while(|(id, _)| **id <= last);
        let found: Vec<_> = in_range
            .filter(|(_, (contract, _))| {
                contracts.is_empty() || contracts.contains(&contract.as_str())
            })
            .take(limit as usize)
            .collect();

        let mut rest = json!({
            "cursor": if found.len() as u64 == limit { *found[found.len() - 1].0 } else { last },
            "latestLedger": latest,
        });
        if !self.is_old_version {
            rest = merged(
                rest,
                json!({
                    "oldestLedger": self.oldest,
                    "latestLedgerCloseTime": self.close_time(latest),
                    "oldestLedgerCloseTime": self.close_time(self.oldest),
                }),
            );
        }
        let events: Vec<_> = found.iter().map(|(_, (_, json))| json.as_str()).collect();
        Ok(format!(r#"{{"events":[{}],{}"#, events.join(","), &rest.to_string()[1..]))
    }
}

fn named_contracts(filters: &Value) -> Result<Vec<&str>, String> {
    let filters = filters.as_array().map_or(&[][..], Vec::as_slice);
    if filters.len() > 5 {
        return Err("maximum 5 filters per request".into());
    }
    let mut contracts = Vec::new();
    for (number, filter) in (1..).zip(filters) {
        assert_eq!(filter.as_object().unwrap().len(), 1, "this fake filters by contract only");
        let ids: Vec<_> = filter["contractIds"]
            .as_array()
            .unwrap()
            .iter()
            .map(|id| id.as_str().unwrap())
            .collect();
        if ids.len() > 5 {
            return Err(format!("filter {number} invalid: maximum 5 contract IDs per filter"));
        }
        if let Some(position) =
            ids.iter().position(|id| id.parse::<stellar_xdr::ContractId>().is_err())
        {
            return Err(format!("filter {number} invalid: contract ID {} invalid", position + 1));
        }
        contracts.extend(ids);
    }
    Ok(contracts)
}
