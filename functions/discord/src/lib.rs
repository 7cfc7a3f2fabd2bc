//! Sends the jobs on the Discord queue.
//!
//! The work is the same for every channel, so it is in `bellhook_delivery`. Start at its
//! `worker.rs`. The message and the meaning of each answer are in its `channels/discord/`.

use bellhook_core::Core;
use bellhook_delivery::DeliveryWorker;
use bellhook_model::QueueName;
use bellhook_outbound::Outbound;

pub fn worker(core: &Core, outbound: Outbound) -> DeliveryWorker {
    DeliveryWorker::new(core, outbound.max_sockets() / 4)
        .with_http_channels(QueueName::Discord, &outbound)
}
