//! Typed messages over the queue port. Every message is an [`Envelope`], sent through [`Queues`].
//!
//! There are three kinds of body: [`AcceptedEvents`](crate::events::AcceptedEvents),
//! [`DeliveryJob`](crate::deliveries::DeliveryJob) and [`BackgroundJob`].

mod background;
mod envelope;
mod failure_causes;
mod finish_locks;
mod queues;

pub use background::BackgroundJob;
pub use envelope::{Body, Envelope};
pub use failure_causes::FailureCauseRepo;
pub(crate) use failure_causes::shorten_cause;
pub use finish_locks::FinishLockRepo;
pub use queues::{Queues, ReceivedBatch};
