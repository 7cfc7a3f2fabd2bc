//! The wrapper around the body of every queue message.

use bellhook_model::{QueueName, Timestamp, UserId};
use bellhook_ports::{Error, IncomingMessage, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FORMAT: u8 = 1;

/// The same as [`FORMAT`], but version 0.1 refuses to read it.
const FENCED_FORMAT: u8 = 2;

/// What an envelope can carry. A consumer gets either a clone of the body or its parsed JSON, so
/// the two must be equal.
pub trait Body: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Body for T {}

/// Carries everything needed to queue the body again, so a dead letter of any kind can be resent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Envelope<T> {
    format: u8,
    pub queue: QueueName,
    pub group: String,
    pub user: UserId,
    /// When the message should be handled. This may be later than a queue can delay it, in which
    /// case [`Queues::receive`](crate::queue::Queues::receive) queues it again.
    pub due: Timestamp,
    /// Whether a consumer may already have worked on the body. It is stored only when a dead letter
    /// is resent; [`Envelope::of`] also sets it for a message that its queue has redelivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
    pub body: T,
}

impl<T> Envelope<T> {
    pub(crate) fn new(
        queue: QueueName,
        group: String,
        user: UserId,
        due: Timestamp,
        body: T,
    ) -> Self {
        Self { format: FORMAT, queue, group, user, due, is_repeat: false, body }
    }

    /// Makes a function of version 0.1 fail on the message, which leaves it to a newer one.
    pub(crate) fn fence(&mut self) {
        self.format = FENCED_FORMAT;
    }

    pub(crate) fn with_body<U>(self, body: U) -> Envelope<U> {
        let Self { format, queue, group, user, due, is_repeat, .. } = self;
        Envelope { format, queue, group, user, due, is_repeat, body }
    }
}

impl<T: Serialize> Envelope<T> {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("messages have string keys only")
    }
}

impl<T: Body> Envelope<T> {
    pub fn of(message: &IncomingMessage) -> Result<Self> {
        let original = message.original.as_deref().and_then(|value| value.downcast_ref::<Self>());
        let mut envelope = match original {
            Some(envelope) => envelope.clone(),
            None => Self::parse(&message.body)?,
        };
        envelope.is_repeat |= message.is_redelivery;
        Ok(envelope)
    }
}

impl<T: DeserializeOwned> Envelope<T> {
    pub fn parse(text: &str) -> Result<Self> {
        match serde_json::from_str::<Self>(text) {
            Ok(envelope) if matches!(envelope.format, FORMAT | FENCED_FORMAT) => Ok(envelope),
            Ok(_) => Err(Error::Unreadable("a message from a newer version of Bellhook".into())),
            Err(error) => Err(Error::Unreadable(format!("a message: {error}"))),
        }
    }
}
