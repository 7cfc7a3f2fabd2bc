//! Makes room for look-ups at a provider that allows about one call a second.
//!
//! Polling alone uses up such a limit, so a look-up would be refused however often it was repeated.
//! A throttled look-up is therefore repeated in a *quiet period*, during which polls wait.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

/// The time without a poll before and after the repeated call. It is a second, with a margin.
pub const GAP: Duration = Duration::from_millis(1_100);

/// The quiet periods of one RPC.
#[derive(Default)]
pub struct QuietPeriods {
    latest_ends_at: Mutex<Option<Instant>>,
    /// Held by the look-up whose period is the current one or the next.
    turn: tokio::sync::Mutex<()>,
}

impl QuietPeriods {
    /// Waits for the end of the current period only, so that look-ups cannot starve the polls.
    pub async fn wait_for_end(&self) {
        let ends_at = *self.latest_ends_at.lock();
        if let Some(ends_at) = ends_at.filter(|ends_at| *ends_at > Instant::now()) {
            sleep_until(ends_at).await;
        }
    }

    /// Makes the call in the middle of a new period.
    pub async fn run<T>(&self, call: impl Future<Output = T>) -> T {
        let turn = self.turn.lock().await;
        self.wait_for_end().await;
        *self.latest_ends_at.lock() = Some(Instant::now() + GAP * 2);
        drop(turn);
        sleep(GAP).await;
        call.await
    }
}
