//! The wire format. An event's type and its canonical JSON hold no line break, so neither can
//! start a frame of its own.

use bellhook_model::text::shorten;
use bellhook_model::{Logged, Timestamp};
use serde_json::json;

pub const COMMENT: &str = ":\n\n";

pub fn events(all: &[Logged]) -> String {
    let mut frames =
        String::with_capacity(all.iter().map(|logged| logged.event.text().len() + 80).sum());
    for Logged { sequence, event } in all {
        frames.extend([
            "id: ",
            &sequence.to_string(),
            "\nevent: ",
            event.event_type(),
            "\ndata: ",
            event.text(),
            "\n\n",
        ]);
    }
    frames
}

/// Moves the client's cursor, and fires no event.
pub fn cursor(sequence: u64) -> String {
    format!("id: {sequence}\n\n")
}

pub fn ping(now: Timestamp) -> String {
    format!("event: ping\ndata: {{\"t\":{}}}\n\n", now.millis())
}

pub fn gap(requested: &str) -> String {
    let data = json!({
        "reason": "cursor_beyond_retention",
        "requested_last_event_id": shorten(requested, 100),
        "message": "The log does not reach this cursor, so events may be missing. The stream goes on from now.",
    });
    format!("event: gap\ndata: {data}\n\n")
}

pub fn retry(millis: u32) -> String {
    format!("retry: {millis}\n\n")
}
