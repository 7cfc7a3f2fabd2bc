//! Receipts, which show that a source's events have reached the log.
//!
//! Finding a source's last event in the log would not show that. Another source may have put it
//! there, and an earlier message may have become a dead letter. So each message of the poller has a
//! receipt, which names the one before it. `repo/receipts.rs` stores them and follows those links.

use std::collections::{BTreeMap, BTreeSet};

use bellhook_model::SourceId;
use bellhook_model::ids::Token;
use serde::{Deserialize, Serialize};

/// The id of one receipt for each of some sources.
pub type ReceiptIds = BTreeMap<SourceId, Token>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub id: Token,
    /// The receipt of each source's message before this one, unless that is known to be logged.
    pub previous: ReceiptIds,
}

impl Receipt {
    /// Makes the receipt for a message with events of these `sources`, and records it as their `latest`.
    pub(super) fn next(sources: BTreeSet<SourceId>, latest: &mut ReceiptIds) -> Self {
        let id = Token::random();
        let mut previous = ReceiptIds::new();
        for source in sources {
            if let Some(replaced) = latest.insert(source, id) {
                previous.insert(source, replaced);
            }
        }
        Self { id, previous }
    }
}
