//! A destination's rate limit, shared by every function that sends to it.

use bellhook_model::Timestamp;
use bellhook_model::time::HOUR;
use serde::{Deserialize, Serialize};

use crate::record::put;
use crate::{Result, Store, layout};

/// The rules that move it are in the delivery crate.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PaceState {
    /// The limit, per minute, that the line was booked under.
    pub rate: u32,
    pub window_ends: Timestamp,
    /// Messages let through in the current window.
    pub sent: u32,
    /// The last slot with a booking, and how many events it holds.
    pub line_ends: Timestamp,
    pub booked: u32,
}

impl Store {
    pub async fn change_pace<R>(
        &self,
        destination: &str,
        mut change: impl FnMut(&mut PaceState) -> R,
    ) -> Result<R> {
        let key = layout::pace(destination);
        self.update(&key, |before: Option<PaceState>| {
            let mut state = before.clone().unwrap_or_default();
            let result = change(&mut state);
            let expiry = state.window_ends.max(state.line_ends) + HOUR;
            (
                (before.as_ref() != Some(&state)).then(|| put(key.clone(), &state).until(expiry)),
                result,
            )
        })
        .await
    }
}
