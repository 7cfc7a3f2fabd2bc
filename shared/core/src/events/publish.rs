//! Accepts events by putting them on the event queue. Every source of events goes through here.
//!
//! The fanout function takes them off that queue, in `functions/fanout/src/fan_out.rs`.

use std::collections::{BTreeMap, VecDeque};

use bellhook_model::ids::Token;
use bellhook_model::notice::Notice;
use bellhook_model::{Event, QueueName, SourceId, Timestamp, UserId};
use bellhook_ports::Result;
use serde::{Deserialize, Serialize};

use super::receipt::{Receipt, ReceiptIds};
use crate::EVENT_TRAIL;
use crate::environment::Environment;
use crate::metrics::Metric;
use crate::pack::pack;
use crate::queue::{Envelope, Queues};

const MAX_EVENTS_PER_MESSAGE: usize = 500;

/// The body of a message on the event queue. All of its events belong to one user.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AcceptedEvents {
    /// Identifies the message, so that fanout can tell a redelivery from a duplicate event id.
    pub token: Token,
    pub events: Vec<Event>,
    /// Whether Bellhook generated every id for this message, so that none can be in the log yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_new_ids: bool,
    /// Set for the events of sources. Fanout stores it once they are in the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
}

/// An event that a source has read.
pub struct SourceEvent {
    pub source_id: SourceId,
    pub user_id: UserId,
    pub event: Event,
}

impl AcceptedEvents {
    /// Packs events into messages. Each user is one FIFO group, which keeps their events in order.
    pub fn envelopes(events: Vec<(UserId, Event)>, now: Timestamp) -> Vec<Envelope<Self>> {
        let mut by_user = BTreeMap::<UserId, Vec<Event>>::new();
        for (user, event) in events {
            by_user.entry(user).or_default().push(event);
        }
        let mut envelopes = Vec::new();
        for (user, events) in by_user {
            for events in pack(events, MAX_EVENTS_PER_MESSAGE, |event| event.text().len()) {
                let body =
                    Self { token: Token::random(), events, has_new_ids: false, receipt: None };
                let group = user.to_string();
                envelopes.push(Envelope::new(QueueName::Events, group, user.clone(), now, body));
            }
        }
        envelopes
    }

    fn joined_ids(&self) -> String {
        self.events.iter().map(Event::id).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Clone)]
pub struct EventPublisher {
    queues: Queues,
    env: Environment,
}

impl EventPublisher {
    pub(crate) fn new(queues: &Queues, env: &Environment) -> Self {
        Self { queues: queues.clone(), env: env.clone() }
    }

    /// Once this succeeds, each event will reach its user's log, in the order given.
    pub async fn publish(&self, events: Vec<(UserId, Event)>) -> Result<()> {
        self.send(AcceptedEvents::envelopes(events, self.env.now())).await
    }

    /// Is like [`Self::publish`], for events whose ids have just been drawn at random.
    pub async fn publish_with_new_ids(&self, events: Vec<(UserId, Event)>) -> Result<()> {
        let mut envelopes = AcceptedEvents::envelopes(events, self.env.now());
        for envelope in &mut envelopes {
            envelope.body.has_new_ids = true;
        }
        self.send(envelopes).await
    }

    /// Is like [`Self::publish`], and gives each message a [`Receipt`]. Takes each source's `latest`
    /// receipt, and returns them as they are after these messages.
    pub async fn publish_from_sources(
        &self,
        events: Vec<SourceEvent>,
        mut latest: ReceiptIds,
    ) -> Result<ReceiptIds> {
        // Messages keep each user's events in order, so these ids line up with them.
        let mut source_ids = BTreeMap::<UserId, VecDeque<SourceId>>::new();
        let mut user_events = Vec::new();
        for SourceEvent { source_id, user_id, event } in events {
            source_ids.entry(user_id.clone()).or_default().push_back(source_id);
            user_events.push((user_id, event));
        }

        let mut envelopes = AcceptedEvents::envelopes(user_events, self.env.now());
        for envelope in &mut envelopes {
            let of_user = source_ids.entry(envelope.user.clone()).or_default();
            let of_message = of_user.drain(..envelope.body.events.len()).collect();
            envelope.body.receipt = Some(Receipt::next(of_message, &mut latest));
            // During an upgrade, a fanout of version 0.1 would log the events and store no receipt.
            envelope.fence();
        }
        self.send(envelopes).await?;
        Ok(latest)
    }

    async fn send(&self, envelopes: Vec<Envelope<AcceptedEvents>>) -> Result<()> {
        self.queues.send(&envelopes).await?;
        for Envelope { user, body, .. } in &envelopes {
            tracing::debug!(target: EVENT_TRAIL, event_ids = body.joined_ids(), user_id = %user, "accepted");
            self.env.metrics().add(Metric::EventsAccepted, body.events.len() as u64);
        }
        Ok(())
    }

    /// Publishes one of Bellhook's own events.
    pub async fn publish_notice(&self, notice: Notice) -> Result<()> {
        self.publish(notice.events(self.env.now())).await
    }
}
