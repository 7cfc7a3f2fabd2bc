//! Real mainnet events, from a capture that is not part of this repository.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use bellhook_model::source::Cursor;
use serde_json::{Value, json};

use crate::rpc::FakeRpc;
use crate::{Received, text, xdr};

const TRANSACTIONS_PER_LEDGER: u64 = 5;

pub fn capture(name: &str) -> Value {
    let folder = std::env::var("STELLAR_CAPTURES")
        .expect("STELLAR_CAPTURES must name the folder of captured events");
    serde_json::from_slice(&std::fs::read(PathBuf::from(folder).join(name)).unwrap()).unwrap()
}

/// Each row by the id that it was given.
pub struct Capture(HashMap<String, Value>);

impl Capture {
    /// Makes `rpc` mainnet, with the events in ledgers from 101 on that have yet to close.
    pub fn load(rpc: &FakeRpc) -> Self {
        let (mut chain, mut hashes, mut rows) = (rpc.chain(), Vec::new(), HashMap::new());
        chain.passphrase = xdr::MAINNET.into();
        for row in capture("mainnet-2026-08-events-from-meta.json").as_array().unwrap() {
            if hashes.last() != Some(&row["txHash"]) {
                hashes.push(row["txHash"].clone());
            }
            let number = hashes.len() as u64 - 1;
            let (ledger, transaction) =
                (101 + number / TRANSACTIONS_PER_LEDGER, 1 + number % TRANSACTIONS_PER_LEDGER);
            let (transaction, operation, index) = match row["stage"].as_str().unwrap() {
                "Operation" => (
                    transaction,
                    row["operationIndex"].as_u64().unwrap(),
                    row["eventIndex"].as_u64().unwrap(),
                ),
                "BeforeAllTxes" => (0, 0, transaction),
                _ => (transaction, 4_095, rows.len() as u64),
            };
            let id = Cursor {
                operation: ledger << 32 | transaction << 12 | operation,
                index: index as u32,
            };
            chain.add_at(
                id,
                json!({
                    "contractId": row["contractId"],
                    "txHash": row["txHash"],
                    "topic": row["topic"],
                    "value": row["value"],
                }),
            );
            rows.insert(id.to_string(), row.clone());
        }
        assert_eq!(rows.len(), 213);
        Self(rows)
    }

    pub fn contracts(&self) -> BTreeSet<String> {
        self.0.values().map(|row| text(&row["contractId"])).collect()
    }

    pub fn ids_in(requests: &[Received]) -> BTreeSet<String> {
        requests.iter().map(|request| text(&request.body["data"]["id"])).collect()
    }

    /// Against what the JavaScript SDK made of the same XDR.
    pub fn check(&self, event: &Value) {
        let (data, token) = (&event["data"], &event["data"]["token"]);
        let row = &self.0[&text(&data["id"])];
        let (topics, value) = (&row["nativeTopic"], &row["nativeValue"]);
        assert_eq!((&data["topics"], &data["value"]), (topics, value));
        assert_eq!(
            (&data["xdr"]["topics"], &data["xdr"]["value"], &data["tx_hash"]),
            (&row["topic"], &row["value"], &row["txHash"])
        );
        assert_eq!(
            (&event["entity_id"], &data["network"]),
            (&row["contractId"], &json!("mainnet"))
        );
        assert_eq!(event["event_type"], format!("stellar.{}", text(&topics[0])));
        assert_eq!(
            (&token["amount"], &token["decimals"]),
            (value.get("amount").unwrap_or(value), &json!(7))
        );
        assert_eq!(token["memo"], value["to_muxed_id"]);
        let (from, to, asset) = match topics[0].as_str().unwrap() {
            "transfer" => (&topics[1], &topics[2], &topics[3]),
            "mint" => (&Value::Null, &topics[1], &topics[2]),
            _ => (&topics[1], &Value::Null, &json!("native")),
        };
        assert_eq!((&token["from"], &token["to"], &token["asset"]), (from, to, asset));
    }
}
