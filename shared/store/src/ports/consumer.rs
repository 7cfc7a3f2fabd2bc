//! The receiving end of a queue.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Debug, Clone)]
pub struct Incoming {
    pub id: String,
    pub group: String,
    pub body: String,
}

#[async_trait]
pub trait Consumer: Send + Sync {
    /// Returns the ids of the messages that are to come again. All others are deleted, so their
    /// work must be done or handed on by then.
    async fn consume(&self, batch: Vec<Incoming>, budget: Budget) -> Vec<String>;
}

/// For how long a run may start new work. What it has started, it finishes.
#[derive(Debug, Clone)]
pub struct Budget {
    deadline: Instant,
    shutdown: CancellationToken,
}

impl Budget {
    /// With one request of up to ten seconds on top, a batch takes less than half a minute.
    pub const FOR_BATCH: Duration = Duration::from_secs(10);

    pub fn new(time: Duration, shutdown: CancellationToken) -> Self {
        Self { deadline: Instant::now() + time, shutdown }
    }

    pub fn of(time: Duration) -> Self {
        Self::new(time, CancellationToken::new())
    }

    /// A budget that also ends when the returned token is cancelled.
    pub fn revocable(&self) -> (Self, CancellationToken) {
        let token = self.shutdown.child_token();
        (Self { deadline: self.deadline, shutdown: token.clone() }, token)
    }

    pub fn is_spent(&self) -> bool {
        self.shutdown.is_cancelled() || Instant::now() >= self.deadline
    }

    /// `None` if the budget runs out first, in which case `work` is dropped.
    pub async fn within<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.is_spent() {
            return None;
        }
        tokio::select! {
            biased;
            result = work => Some(result),
            () = self.shutdown.cancelled() => None,
            () = tokio::time::sleep_until(self.deadline) => None,
        }
    }
}
