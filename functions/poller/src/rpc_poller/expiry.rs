//! Looking up when the sources' contracts expire. A look-up runs beside the rounds, so one that is
//! slow or fails holds no cursor. Only one that is throttled delays the next round.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::source::Lifetimes;
use bellhook_model::time::MINUTE;
use bellhook_stellar::RpcError;
use tokio::task::JoinSet;

use super::RpcPoller;
use crate::nodes::is_far_past_tip;

/// One request can read this many instances.
const CONTRACTS_PER_LOOKUP: usize = 80;

const PAUSE_AFTER_FAILURE: Duration = MINUTE.saturating_mul(5);

struct Answer {
    contracts: Vec<String>,
    result: Result<HashMap<String, Lifetimes>, RpcError>,
}

#[derive(Default)]
pub(super) struct ExpiryLookups {
    /// Holds at most one.
    running: JoinSet<Answer>,
    not_before: Timestamp,
}

impl RpcPoller {
    /// Starts a look-up for some of the sources that are due one, if the node is working.
    pub(super) fn start_expiry_lookup(&mut self) {
        let now = self.repos.env.now();
        let lookups = &self.expiry_lookups;
        let is_free = lookups.running.is_empty() && lookups.not_before <= now;
        let has_node_answered = self.tip > 0 && !self.nodes.is_backing_off(now);
        if !is_free || !has_node_answered || !self.contract_reader.is_working() {
            return;
        }
        // Contracts whose look-up has failed come last, so that they cannot keep the others waiting.
        let mut due = BTreeSet::new();
        for tracked in self.sources.values() {
            if let Some(contract) = tracked.contract_due_for_expiry_lookup() {
                due.insert((tracked.source.expiry.last_error.is_some(), contract));
            }
        }
        let first_due = due.into_iter().take(CONTRACTS_PER_LOOKUP);
        let contracts: Vec<String> = first_due.map(|(_, contract)| contract.into()).collect();
        if contracts.is_empty() {
            return;
        }

        let rpc = self.nodes.current().rpc.for_look_ups();
        let contract_reader = self.contract_reader.clone();
        self.expiry_lookups.running.spawn(async move {
            let result = rpc.lifetimes(&contracts, now).await;
            if let Some(asked) = result.as_ref().err().and_then(RpcError::retry_after) {
                contract_reader.pause(asked);
            }
            Answer { contracts, result }
        });
    }

    pub(super) fn handle_expiry_answer(&mut self) {
        let Some(ended) = self.expiry_lookups.running.try_join_next() else { return };
        let now = self.repos.env.now();
        if !matches!(ended, Ok(Answer { result: Ok(_), .. })) {
            self.expiry_lookups.not_before = now + PAUSE_AFTER_FAILURE;
        }
        // A look-up that panicked has been reported by the panic hook.
        let Ok(Answer { contracts, result }) = ended else { return };
        // After a reset, one node may still serve the old network. The look-up stays due.
        let mut found = result.iter().flat_map(HashMap::values);
        if found.any(|lifetimes| is_far_past_tip(lifetimes.ledger, self.tip)) {
            self.expiry_lookups.not_before = now + self.poll_interval();
            return;
        }
        for tracked in self.sources.values_mut() {
            let Some(contract) = tracked.contract_due_for_expiry_lookup() else { continue };
            if !contracts.iter().any(|asked| asked == contract) {
                continue;
            }
            match &result {
                Ok(found) => tracked.record_lifetimes(found[contract], now),
                Err(error) => tracked.record_failed_expiry_lookup(&error.to_string()),
            }
        }
    }
}
