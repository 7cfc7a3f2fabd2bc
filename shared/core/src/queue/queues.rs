//! Sends envelopes, and decodes the batches that consumers receive.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::ids::digest;
use bellhook_model::{QueueName, Timestamp, UserId};
use bellhook_ports::{
    Backlog, IncomingMessage, MAX_DELAY, MAX_ITEMS, Original, OutgoingMessage, Queue, Result,
};

use super::background::BackgroundJob;
use super::envelope::{Body, Envelope};
use super::failure_causes::FailureCauseRepo;
use crate::Hosting;
use crate::environment::Environment;
use crate::users::UserRepo;

/// Jobs share their events until they are serialized, so limiting the bytes in one call limits the
/// memory that a wide fanout takes.
const MAX_CALL_BYTES: usize = 3 * 1024 * 1024;

const TENANT_HASH_BYTES: usize = 8;

/// A decoded batch from a standard queue.
pub struct ReceivedBatch<T> {
    /// The messages to handle now, each with its message id.
    pub due: Vec<(String, Envelope<T>)>,
    /// The ids of the messages that the consumer must report as failed.
    pub failed: Vec<String>,
}

#[derive(Clone)]
pub struct Queues {
    queue: Arc<dyn Queue>,
    failure_causes: FailureCauseRepo,
    users: UserRepo,
    env: Environment,
}

impl Queues {
    pub(crate) fn new(
        queue: Arc<dyn Queue>,
        failure_causes: &FailureCauseRepo,
        users: &UserRepo,
        env: &Environment,
    ) -> Self {
        Self {
            queue,
            failure_causes: failure_causes.clone(),
            users: users.clone(),
            env: env.clone(),
        }
    }

    /// Sends each envelope to the queue that it names. Order within a queue is kept, because each
    /// call is confirmed before the next is made.
    pub async fn send<T: Body>(&self, envelopes: &[Envelope<T>]) -> Result<()> {
        let now = self.env.now();
        for queue in QueueName::ALL {
            let mut batch = Vec::new();
            let mut bytes = 0;
            for envelope in envelopes {
                if envelope.queue != queue {
                    continue;
                }
                let message = to_message(envelope, now, self.env.hosting());
                bytes += message.body.len();
                batch.push(message);
                if batch.len() == MAX_ITEMS || bytes >= MAX_CALL_BYTES {
                    self.queue.send(queue.id(), std::mem::take(&mut batch)).await?;
                    bytes = 0;
                }
            }
            if !batch.is_empty() {
                self.queue.send(queue.id(), batch).await?;
            }
        }
        Ok(())
    }

    pub async fn send_background_job(
        &self,
        user: &UserId,
        job: BackgroundJob,
        delay: Duration,
    ) -> Result<()> {
        let due = self.env.now() + delay;
        let envelope = Envelope::new(QueueName::Replay, user.to_string(), user.clone(), due, job);
        self.send(&[envelope]).await
    }

    /// Decodes a batch. Messages that are not yet due are queued again with a further delay,
    /// unless their user is being erased.
    pub async fn receive<T: Body>(&self, batch: Vec<IncomingMessage>) -> ReceivedBatch<T> {
        let now = self.env.now();
        let mut received = ReceivedBatch { due: Vec::new(), failed: Vec::new() };
        let mut early_ids = Vec::new();
        let mut early_envelopes = Vec::new();
        for message in batch {
            let parsed = Envelope::<T>::of(&message);
            let id = message.id;
            match parsed {
                Ok(envelope) if envelope.due <= now => received.due.push((id, envelope)),
                Ok(envelope) => {
                    early_ids.push(id);
                    early_envelopes.push(envelope);
                }
                Err(error) => {
                    tracing::error!(%error, "leaving a message for the dead-letter queue");
                    self.failure_causes.remember(&id, &error);
                    received.failed.push(id);
                }
            }
        }
        self.drop_if_being_erased(&mut early_envelopes).await;
        if let Err(error) = self.send(&early_envelopes).await {
            tracing::warn!(%error, "cannot queue again the messages that are not yet due");
            for id in &early_ids {
                self.failure_causes.remember(id, &error);
            }
            received.failed.extend(early_ids);
        }
        received
    }

    /// If the check fails, the message is kept. It will find nothing to do once it is due.
    async fn drop_if_being_erased<T>(&self, envelopes: &mut Vec<Envelope<T>>) {
        let users: BTreeSet<_> = envelopes.iter().map(|envelope| envelope.user.clone()).collect();
        for user in users {
            if self.users.is_being_erased(&user).await.unwrap_or(false) {
                envelopes.retain(|envelope| envelope.user != user);
            }
        }
    }

    /// Whether a message of the user's, with this text in it, is known to be queued or in flight.
    pub(crate) async fn has_message(&self, user: &UserId, containing: &str) -> Result<bool> {
        Ok(self.queue.has_message(user.as_str(), containing).await?
            || self.queue.has_message(&hashed_tenant(user), containing).await?)
    }

    /// Has the user's delayed messages delivered now, if the backend can.
    pub(crate) async fn end_delays(&self, user: &UserId) -> Result<()> {
        self.queue.end_delays(user.as_str()).await?;
        self.queue.end_delays(&hashed_tenant(user)).await
    }

    /// Returns roughly how many messages are waiting, delayed or in flight.
    pub async fn depth(&self, queue: QueueName) -> Result<u64> {
        self.queue.depth(queue.id()).await
    }

    pub(crate) fn backlog(&self, queue: QueueName, group: &str) -> Backlog {
        self.queue.backlog(queue.id(), group)
    }
}

fn to_message<T: Body>(
    envelope: &Envelope<T>,
    now: Timestamp,
    hosting: Hosting,
) -> OutgoingMessage {
    let delay = if envelope.queue.is_fifo() {
        Duration::ZERO
    } else {
        envelope.due.since(now).min(MAX_DELAY)
    };
    let original: Option<Original> = match hosting {
        Hosting::Server => Some(Arc::new(envelope.clone())),
        // The consumer is another process, so it has only the body.
        Hosting::Lambda => None,
    };
    OutgoingMessage {
        body: envelope.to_json(),
        original,
        group: group_with_tenant(envelope),
        delay,
    }
}

/// Returns the group's name on the queue, in which the envelope's user is the
/// [tenant](bellhook_ports::tenant_of). The tenant is a hash, because a user's id and a group may be
/// too long together.
fn group_with_tenant<T>(envelope: &Envelope<T>) -> String {
    let Envelope { user, group, .. } = envelope;
    if group == user.as_str() {
        return group.clone();
    }
    format!("{}/{group}", hashed_tenant(user))
}

fn hashed_tenant(user: &UserId) -> String {
    let hash = digest(&[user.as_str().as_bytes()]);
    hex::encode(&hash[..TENANT_HASH_BYTES])
}
