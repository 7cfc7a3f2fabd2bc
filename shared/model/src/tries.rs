//! What the attempt loop remembers of one thing that it is sending.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tries {
    /// Attempts that failed.
    pub failures: u32,
    /// Attempts that the receiver answered by asking us to wait.
    pub waits: u32,
    pub ticket: Option<Ticket>,
    /// A message that it shared was refused, so it now gets one of its own.
    pub alone: bool,
}

impl Tries {
    pub fn is_untried(&self) -> bool {
        *self == Self::default()
    }
}

/// A reserved send time under a rate limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub at: Timestamp,
    /// The limit that it was issued under, per minute.
    pub rate: u32,
}
