//! Puts a self-check's message on every queue.

use bellhook_model::ids::EventIdSeed;
use bellhook_model::{Event, QueueName, Timestamp, UserId};
use bellhook_ports::Result;
use futures_util::future::join_all;
use serde_json::json;

use super::repo::RefusedMessage;
use crate::deliveries::DeliveryJob;
use crate::events::AcceptedEvents;
use crate::queue::{BackgroundJob, Body, Envelope, Queues};

/// Returns the messages that could not be queued. One failure does not hold back the others.
pub async fn send_self_check(
    queues: &Queues,
    user: &UserId,
    now: Timestamp,
) -> Vec<RefusedMessage> {
    let sender = Sender { queues, user, now };
    let refusals = QueueName::ALL.map(|queue| sender.refusal_by(queue));
    join_all(refusals).await.into_iter().flatten().collect()
}

struct Sender<'a> {
    queues: &'a Queues,
    user: &'a UserId,
    now: Timestamp,
}

impl Sender<'_> {
    async fn refusal_by(&self, queue: QueueName) -> Option<RefusedMessage> {
        let error = self.send_to(queue).await.err()?;
        tracing::warn!(%error, queue = queue.name(), "a self-check's message was not queued");
        Some(RefusedMessage { queue, error: error.to_string() })
    }

    async fn send_to(&self, queue: QueueName) -> Result<()> {
        match queue {
            // The publisher is bypassed, because it would count the event in the metrics.
            QueueName::Events => {
                let events = vec![(self.user.clone(), self.event())];
                self.queues.send(&AcceptedEvents::envelopes(events, self.now)).await
            }
            QueueName::Webhook | QueueName::Discord | QueueName::Message => {
                self.send_body(queue, DeliveryJob::SelfCheck).await
            }
            QueueName::Replay => {
                self.send_body(queue, BackgroundJob::SelfCheck { asked_at: self.now }).await
            }
            QueueName::DeadLetters => self.send_body(queue, ()).await,
        }
    }

    async fn send_body(&self, queue: QueueName, body: impl Body) -> Result<()> {
        let group = self.user.to_string();
        self.queues.send(&[Envelope::new(queue, group, self.user.clone(), self.now, body)]).await
    }

    fn event(&self) -> Event {
        let event = json!({
            "event_id": EventIdSeed::new(self.now).id(0),
            "event_type": "bellhook.self_check",
            "user_id": self.user,
            "timestamp": self.now,
        });
        Event::of(&event).expect("the event is small and flat")
    }
}
