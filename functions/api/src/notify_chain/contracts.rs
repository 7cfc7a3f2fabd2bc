//! `GET /api/status`: the watched contracts, and whether each has paused itself.

use std::collections::{BTreeSet, HashMap};

use axum::extract::State;
use bellhook_core::Environment;
use bellhook_core::sources::SourceRepo;
use bellhook_model::Timestamp;
use bellhook_web::{ApiResult, Json, Reader};
use serde::Serialize;
use utoipa::ToSchema;

use super::access::FeedAccess;
use super::feed_event::FeedEvent;
use super::feed_reader::FeedReader;

const PAUSED_EVENT: &str = "contract_paused";
const UNPAUSED_EVENT: &str = "contract_unpaused";
const STATE_UNKNOWN: &str =
    "not known: the latest events have no contract_paused or contract_unpaused from it";

#[derive(Serialize, ToSchema)]
pub struct ContractStatuses {
    timestamp: Timestamp,
    contracts: Vec<ContractStatus>,
}

#[derive(Serialize, ToSchema)]
struct ContractStatus {
    address: String,
    /// Whether the contract has paused itself. It is also false if that is not known.
    paused: bool,
    /// Present when Bellhook cannot tell whether the contract is paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    error: Option<&'static str>,
}

/// List the watched contracts, and whether each is paused
///
/// A contract's last `contract_paused` or `contract_unpaused` among the latest 10000 events, or 12 MB
/// of them, decides.
#[utoipa::path(get, path = "/api/status", responses((status = 200, body = ContractStatuses)))]
pub async fn contract_status(
    State(source_repo): State<SourceRepo>,
    State(feed_reader): State<FeedReader>,
    State(env): State<Environment>,
    access: FeedAccess<Reader>,
) -> ApiResult<Json<ContractStatuses>> {
    let sources = source_repo.all(Some(&access.user)).await?;
    let addresses: BTreeSet<_> =
        sources.iter().filter_map(|source| source.target.contract()).map(String::from).collect();
    let latest = feed_reader.contract_events(&access.user).await?;
    let paused_by_address = paused_by_address(&latest.events);

    let mut contracts = Vec::new();
    for address in addresses {
        contracts.push(match paused_by_address.get(address.as_str()) {
            Some(&paused) => ContractStatus { address, paused, error: None },
            None => ContractStatus { address, paused: false, error: Some(STATE_UNKNOWN) },
        });
    }
    Ok(Json(ContractStatuses { timestamp: env.now(), contracts }))
}

/// Says whether each contract is paused. A contract that has emitted neither event is left out.
fn paused_by_address(events: &[FeedEvent]) -> HashMap<&str, bool> {
    let mut changes: Vec<&FeedEvent> = events
        .iter()
        .filter(|event| matches!(event.event_name.as_deref(), Some(PAUSED_EVENT | UNPAUSED_EVENT)))
        .collect();
    // A backfill adds old events to the end of the log, but ids are always in the chain's order.
    changes.sort_by_key(|event| event.event_id.as_str());

    let mut paused_by_address = HashMap::new();
    for event in changes {
        let is_paused = event.event_name.as_deref() == Some(PAUSED_EVENT);
        paused_by_address.insert(event.contract_address.as_str(), is_paused);
    }
    paused_by_address
}
