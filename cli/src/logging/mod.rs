//! Sends the log to standard error: as text at a terminal, and otherwise as JSON.

mod span_fields;

use std::io::{IsTerminal, stderr};

use bellhook_model::Invalid;
use tracing_subscriber::EnvFilter;

use span_fields::SpanFields;

/// The filter for commands whose own output would be lost among log lines.
pub const ERRORS_ONLY: &str = "error";

const FILTER_VARIABLE: &str = "BELLHOOK_LOG";

pub fn start(filter: &str) -> Result<(), Invalid> {
    let filter = EnvFilter::try_new(filter)
        .map_err(|error| Invalid::new(FILTER_VARIABLE, error.to_string()))?;
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .log_internal_errors(false);
    if stderr().is_terminal() {
        logger.init();
    } else {
        logger.json().flatten_event(true).fmt_fields(SpanFields).init();
    }
    Ok(())
}

/// Whether the user has chosen a log filter.
pub fn is_filter_set() -> bool {
    std::env::var(FILTER_VARIABLE).is_ok_and(|filter| !filter.trim().is_empty())
}
