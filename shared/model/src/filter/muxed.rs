//! Lets a condition on an event's recipient match a muxed address.

use super::{Filter, type_matches};
use crate::Invalid;
use crate::json::Json;

/// Only these events can pay a muxed address.
const PAYMENT_TYPES: [&str; 2] = ["stellar.transfer", "stellar.mint"];

/// The usual names of a sender in `data.fields`.
const SENDER_FIELDS: [&str; 2] = ["from", "sender"];

/// Whether a token event may have its recipient at `path`.
fn may_hold_recipient(path: &str) -> bool {
    match path.strip_prefix("data.fields.") {
        // Only its name tells the sender from the recipient when an account pays itself.
        Some(name) => !SENDER_FIELDS.contains(&name),
        None => matches!(path, "data.token.to" | "data.topics.1" | "data.topics.2"),
    }
}

/// Returns the muxed address that the event pays, if the field at `path` holds the recipient.
pub(super) fn recipient_at(event: Json<'_>, path: &str) -> Option<String> {
    if !may_hold_recipient(path) {
        return None;
    }
    let token = event.at("data.token")?;
    // Topic 1 is the recipient of a mint, but the sender of a transfer, even of one to itself.
    let is_sender = path == "data.topics.1" && token.get("from").is_some();
    if is_sender || event.str_at(path)? != token.str_at("to")? {
        return None;
    }
    crate::muxed::recipient(token)
}

impl Filter {
    /// Finds the muxed addresses in `where` that a contract event is unlikely to match.
    ///
    /// They are not errors, because a contract may write a muxed address into an event itself.
    pub fn unlikely_muxed_addresses(&self) -> Vec<Invalid> {
        let Some(conditions) = &self.conditions else { return Vec::new() };
        let mut problems = Vec::new();
        for (path, text) in conditions.texts() {
            if crate::muxed::shared_address(text).is_some() && !self.may_find_recipient_at(path) {
                let problem = "a muxed address is unlikely to match here, because events give one \
                               only for the recipient of a transfer or a mint; \
                               use the underlying account or contract";
                problems.push(Invalid::new(path, problem).within("where"));
            }
        }
        problems
    }

    fn may_find_recipient_at(&self, path: &str) -> bool {
        let allows = |event_type: &str| {
            self.event_types.is_empty()
                || self.event_types.iter().any(|entry| type_matches(entry, event_type))
        };
        match path {
            "data.topics.1" => allows("stellar.mint"),
            _ => may_hold_recipient(path) && PAYMENT_TYPES.into_iter().any(allows),
        }
    }
}
