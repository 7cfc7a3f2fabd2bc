//! The fake RPC's `getEvents`.

use bellhook_model::source::Cursor;
use serde_json::{Value, json};

use super::Chain;
use super::filters::Filters;
use super::methods::{JsonRpcError, invalid_params};

/// The most ledgers that one call looks through.
const SCAN_LIMIT: u32 = 10_000;
const DEFAULT_LIMIT: u64 = 100;
const INVALID_REQUEST: i64 = -32600;
const PROCESSING_LIMIT: i64 = -32001;

impl Chain {
    pub(super) fn get_events(&self, params: &Value) -> Result<String, JsonRpcError> {
        let filters = Filters::parse(&params["filters"])?;
        if self.is_old_version && filters.need_version_23() {
            return Err(invalid_params("invalid parameters"));
        }
        let given_limit = params["pagination"]["limit"].as_u64().filter(|limit| *limit > 0);
        let limit = given_limit.unwrap_or(DEFAULT_LIMIT);
        if limit > self.max_limit_of_proxy {
            self.pages_refused_by_proxy.update(|count| count + 1);
            return Err(invalid_params("this plan does not include such large pages"));
        }
        if limit > self.max_limit {
            return Err(invalid_params(format!("limit must not exceed {}", self.max_limit)));
        }
        let start = first_position(params)?;
        let tip = self.served_tip();
        if !(self.oldest..=tip).contains(&start.ledger()) {
            let message =
                format!("startLedger must be within the ledger range: {} - {tip}", self.oldest);
            return Err(JsonRpcError { code: INVALID_REQUEST, message });
        }

        // The scan ends before `endLedger`.
        let end_ledger = params["endLedger"].as_u64().map_or(u32::MAX, |end| end as u32);
        let end_ledger = end_ledger.min(start.ledger() + SCAN_LIMIT).min(tip + 1);
        let ledgers = end_ledger.saturating_sub(start.ledger());
        if filters.scan_whole_range() && ledgers > self.max_shared_scan {
            let message = "[-32001] request exceeded processing limit threshold".into();
            return Err(JsonRpcError { code: PROCESSING_LIMIT, message });
        }
        let end = Cursor::before(end_ledger);

        let mut cursor = end;
        let mut events = Vec::new();
        for (&id, event) in self.events.range(start..).take_while(|(id, _)| **id <= end) {
            if filters.matches(event) {
                events.push(event.json.as_str());
            }
            if events.len() as u64 == limit {
                cursor = id;
                break;
            }
        }
        self.largest_page.update(|largest| largest.max(events.len()));
        Ok(self.page(&events, cursor))
    }

    /// The events are joined as text, so that the benchmark does not measure this fake's parsing.
    fn page(&self, events: &[&str], cursor: Cursor) -> String {
        let tip = self.served_tip();
        let mut other_fields = json!({ "cursor": cursor, "latestLedger": tip });
        if !self.is_old_version {
            other_fields["latestLedgerCloseTime"] = json!(self.close_time(tip));
        }
        if !self.is_old_version && !self.omits_oldest_ledger {
            other_fields["oldestLedger"] = json!(self.oldest);
            other_fields["oldestLedgerCloseTime"] = json!(self.close_time(self.oldest));
        }
        let after_brace = &other_fields.to_string()[1..];
        format!(r#"{{"events":[{}],{after_brace}"#, events.join(","))
    }
}

/// The first position that the request asks for.
fn first_position(params: &Value) -> Result<Cursor, JsonRpcError> {
    let start_ledger = params["startLedger"].as_u64().filter(|start| *start > 0);
    let Some(cursor) = params["pagination"].get("cursor") else {
        let ledger = start_ledger.ok_or_else(|| invalid_params("startLedger must be positive"))?;
        return Ok(Cursor { operation: ledger << 32, index: 0 });
    };
    let parsed = cursor.as_str().unwrap_or_default().parse::<Cursor>();
    let cursor = parsed.map_err(|_| invalid_params("invalid cursor"))?;
    if start_ledger.is_some() || params["endLedger"].is_u64() {
        return Err(invalid_params("ledger ranges and cursor cannot both be set"));
    }
    // A real node's index wraps, and does not carry into the operation.
    Ok(Cursor { index: cursor.index.wrapping_add(1), ..cursor })
}
