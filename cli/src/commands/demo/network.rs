//! Just enough of Stellar RPC for the poller: a network that closes a ledger every second, with
//! one token event in each.

use std::time::{Duration, SystemTime};

use axum::routing::post;
use axum::{Json, Router};
use bellhook_model::Timestamp;
use bellhook_model::ids::digest;
use bellhook_model::source::Cursor;
use serde_json::{Value, json};
use stellar_xdr::{
    AccountId, Int128Parts, Limits, PublicKey, ScAddress, ScString, ScSymbol, ScVal, Uint256,
    WriteXdr,
};

pub const FIRST_LEDGER: u32 = 1_000;
pub const LEDGER_INTERVAL: Duration = Duration::from_secs(1);

/// There are this many ledgers already at the start.
const HEAD_START: u32 = 3;
const PASSPHRASE: &str = "Bellhook demo network";

pub fn contract() -> String {
    bellhook_stellar::asset_contract(PASSPHRASE, "native").expect("`native` is an asset")
}

pub fn rpc() -> Router {
    let now = || Timestamp::from(SystemTime::now());
    let began = now() - LEDGER_INTERVAL * HEAD_START;
    let closed_at = move |ledger: u32| began + LEDGER_INTERVAL * (ledger - FIRST_LEDGER);
    Router::new().route("/", post(async move |Json(request): Json<Value>| {
        let latest = FIRST_LEDGER + now().since(began).div_duration_f64(LEDGER_INTERVAL) as u32;
        let params = &request["params"];
        let after = params["pagination"]["cursor"].as_str().and_then(|cursor| cursor.parse::<Cursor>().ok());
        let start = params["startLedger"].as_u64().unwrap_or(0) as u32;
            let from = after.map_or(start, |cursor| cursor.ledger() + 1).max(FIRST_LEDGER);
        let result = match request["method"].as_str() {
            Some("getNetwork") => json!({ "passphrase": PASSPHRASE }),
            Some("getHealth") => json!({
                "status": "healthy",
                "latestLedger": latest,
                "oldestLedger": FIRST_LEDGER,
            }),
            _ => json!({
                "events": (from..=latest).map(|ledger| event(ledger, closed_at(ledger))).collect::<Vec<_>>(),
                "cursor": Cursor::end_of(latest),
                "latestLedger": latest,
                "latestLedgerCloseTime": closed_at(latest).seconds().to_string(),
            }),
        };
        Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    }))
}

fn event(ledger: u32, closed_at: Timestamp) -> Value {
    let dice = digest(&[&ledger.to_be_bytes()]);
    let account = |number: u8| {
        ScVal::Address(ScAddress::Account(AccountId(PublicKey::PublicKeyTypeEd25519(Uint256(
            digest(&[&[number % 5]]),
        )))))
    };
    let (name, parties, stroops) = match dice[0] % 5 {
        0 => ("fee", vec![account(dice[1])], 100),
        _ => (
            "transfer",
            vec![account(dice[1]), account(dice[1] % 5 + 1)],
            (u64::from(dice[2]) + 1) * 12_500_000,
        ),
    };
    let short = "a short text fits";
    let asset =
        (name == "transfer").then(|| ScVal::String(ScString("native".try_into().expect(short))));
    let topics = [ScVal::Symbol(ScSymbol(name.try_into().expect(short)))]
        .into_iter()
        .chain(parties)
        .chain(asset);
    let xdr = |value: ScVal| value.to_xdr_base64(Limits::none()).expect("there is no limit");
    json!({
        "type": "contract",
        "ledgerClosedAt": closed_at,
        "contractId": contract(),
        "id": Cursor { operation: u64::from(ledger) << 32 | 1 << 12, index: 0 },
        "txHash": hex::encode(dice),
        "topic": topics.map(xdr).collect::<Vec<_>>(),
        "value": xdr(ScVal::I128(Int128Parts { hi: 0, lo: stroops })),
    })
}
