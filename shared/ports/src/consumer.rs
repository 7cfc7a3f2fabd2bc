//! The receiving end of a queue, and the time budget under which background work runs.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Original;

#[derive(Debug, Clone)]
pub struct IncomingMessage {
    /// The id stays the same when the message is redelivered, or moves to the dead-letter queue.
    pub id: String,
    /// Only a FIFO queue is sure to give the group with which the message was sent.
    pub group: String,
    pub body: String,
    /// The sender's own value, if the message has not left the sender's process.
    pub original: Option<Original>,
    /// Whether a consumer may already have worked on this message.
    pub is_redelivery: bool,
}

#[async_trait]
pub trait Consumer: Send + Sync {
    /// Handles a batch, and returns the ids of the messages that failed and must be redelivered.
    ///
    /// Every other message is deleted, so its work must be finished, or queued again, by the time
    /// this returns. On a FIFO queue, a failed message must be returned with all that follow it in
    /// its group.
    async fn consume(&self, batch: Vec<IncomingMessage>, budget: Budget) -> Vec<String>;
}

/// The time during which a run may start new work. Work that has started is allowed to finish.
///
/// A budget ends at its deadline, or earlier if its token is cancelled, as it is at shutdown.
#[derive(Debug, Clone)]
pub struct Budget {
    deadline: Instant,
    cancellation: CancellationToken,
}

impl Budget {
    /// The budget for one batch of messages. A request that starts at the last moment can take ten
    /// seconds more, which still keeps the batch under half a minute.
    pub const FOR_BATCH: Duration = Duration::from_secs(10);

    pub fn new(time: Duration, cancellation: CancellationToken) -> Self {
        Self { deadline: Instant::now() + time, cancellation }
    }

    /// Returns a budget that only its deadline ends.
    pub fn of(time: Duration) -> Self {
        Self::new(time, CancellationToken::new())
    }

    /// Returns a copy of this budget, and a token that ends the copy early.
    pub fn revocable(&self) -> (Self, CancellationToken) {
        let token = self.cancellation.child_token();
        let budget = Self { deadline: self.deadline, cancellation: token.clone() };
        (budget, token)
    }

    pub fn is_spent(&self) -> bool {
        self.cancellation.is_cancelled() || Instant::now() >= self.deadline
    }

    /// Runs `work` to completion, or drops it and returns `None` if the budget ends first.
    pub async fn within<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.is_spent() {
            return None;
        }
        tokio::select! {
            biased;
            result = work => Some(result),
            () = self.cancellation.cancelled() => None,
            () = tokio::time::sleep_until(self.deadline) => None,
        }
    }
}
