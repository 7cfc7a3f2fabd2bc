//! The fake RPC's JSON-RPC envelope, and its small methods.

use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::{Value, json};

use super::{Chain, Fault};

const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

pub(super) struct JsonRpcError {
    pub code: i64,
    pub message: String,
}

pub(super) fn invalid_params(message: impl Into<String>) -> JsonRpcError {
    JsonRpcError { code: INVALID_PARAMS, message: message.into() }
}

impl Chain {
    pub fn answer(&mut self, request: &Value) -> Response {
        let method = request["method"].as_str().unwrap_or_default();
        *self.calls.entry(method.into()).or_default() += 1;
        self.oldest = (self.oldest + self.oldest_rises_by).min(self.latest);
        if self.is_down {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        let now = self.clock.now();
        if now.since(self.last_call_at) < self.min_call_interval {
            self.throttled_polls += usize::from(method == "getEvents");
            return StatusCode::TOO_MANY_REQUESTS.into_response();
        }
        self.last_call_at = now;

        let fault = match method {
            "getEvents" => self.faults.pop_front(),
            "getLedgerEntries" => self.entry_faults.pop_front(),
            "getNetwork" => self.network_faults.pop_front(),
            _ => None,
        };
        let result = match fault {
            Some(Fault::Http(status, headers, body)) => {
                let status = StatusCode::from_u16(status).unwrap();
                return (status, AppendHeaders(headers.iter().copied()), body).into_response();
            }
            Some(Fault::Error(code, message)) => {
                Err(JsonRpcError { code, message: message.into() })
            }
            None => self.call(method, request),
        };
        let outcome = match result {
            Ok(result) => format!(r#""result":{result}"#),
            Err(error) => {
                self.errors += 1;
                let error = json!({ "code": error.code, "message": error.message });
                format!(r#""error":{error}"#)
            }
        };
        format!(r#"{{"jsonrpc":"2.0","id":{},{outcome}}}"#, request["id"]).into_response()
    }

    /// Returns the result as JSON text.
    fn call(&self, method: &str, request: &Value) -> Result<String, JsonRpcError> {
        if request["jsonrpc"] != "2.0" || request["params"].is_array() {
            return Err(invalid_params("invalid parameters"));
        }
        if self.refuses_system_filters && request["params"]["filters"][0]["type"] == "system" {
            return Err(invalid_params("this plan does not include system events"));
        }
        let result = match method {
            "getEvents" => return self.get_events(&request["params"]),
            "getLedgerEntries" => self.get_ledger_entries(&request["params"])?,
            "simulateTransaction" => self.simulate_transaction(&request["params"])?,
            "getNetwork" => json!({ "passphrase": self.passphrase, "protocolVersion": 28 }),
            "getHealth" => json!({
                "status": "healthy",
                "latestLedger": self.served_tip(),
                "oldestLedger": self.oldest,
            }),
            _ => {
                let message = "method not found".into();
                return Err(JsonRpcError { code: METHOD_NOT_FOUND, message });
            }
        };
        Ok(result.to_string())
    }
}
