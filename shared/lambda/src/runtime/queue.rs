//! The entry points of the functions that consume SQS queues.

use std::sync::Arc;
use std::time::SystemTime;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use bellhook_aws::RawMessage;
use bellhook_core::Core;
use bellhook_model::QueueName;
use bellhook_ports::{Budget, Consumer, QueueId, Received};
use lambda_runtime::{LambdaEvent, service_fn};
use tokio::time::Instant;

use super::start::{Connection, start};
use super::timer::run_each_tick;
use crate::batch::{BatchRunner, Capacity};
use crate::{Error, Secrets, metrics};

/// Passes each batch to the consumer that `build` returns, and reports its failures to SQS.
///
/// The function's event source mapping must have `ReportBatchItemFailures`.
pub fn consume_queue<C: Consumer + 'static>(
    queue: QueueName,
    build: impl FnOnce(&Core) -> C,
) -> Result<(), Error> {
    start(Secrets::None, async |Connection { core, sqs }| {
        let runner = BatchRunner::new(&core, Arc::new(build(&core)), sqs.inbox(queue.id()));
        run_each_batch(&core, queue, &runner).await
    })
}

/// Is like [`consume_queue`], but an invocation goes on receiving while it waits for receivers.
/// `build` also returns how many requests the consumer may have in flight.
pub fn consume_deliveries<C: Consumer + 'static>(
    queue: QueueName,
    secrets: Secrets,
    build: impl AsyncFnOnce(&Core) -> anyhow::Result<(C, usize)>,
) -> Result<(), Error> {
    start(secrets, async |Connection { core, sqs }| {
        let (consumer, max_sockets) = build(&core).await?;
        let memory_mb = std::env::var("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")?.parse()?;
        let runner = BatchRunner::new(&core, Arc::new(consumer), sqs.inbox(queue.id()))
            .receiving_more(queue, Capacity::new(max_sockets, memory_mb));
        run_each_batch(&core, queue, &runner).await
    })
}

/// Empties both dead-letter queues at each tick of a timer. That costs a tenth as much as the idle
/// polling of two event source mappings would.
pub fn consume_dead_letters<C: Consumer + 'static>(
    build: impl FnOnce(&Core) -> C,
) -> Result<(), Error> {
    start(Secrets::None, async |Connection { core, sqs }| {
        let consumer = Arc::new(build(&core));
        let runner_for = |queue| BatchRunner::new(&core, consumer.clone(), sqs.inbox(queue));
        let standard = runner_for(QueueId::DEAD_LETTERS);
        let fifo = runner_for(QueueId { is_fifo: true, ..QueueId::DEAD_LETTERS });
        let drain_both = async |_: &Core, budget: Budget| {
            let (standard, fifo) = tokio::join!(standard.drain(&budget), fifo.drain(&budget));
            standard.and(fifo)
        };
        run_each_tick(&core, drain_both).await
    })
}

async fn run_each_batch(core: &Core, queue: QueueName, runner: &BatchRunner) -> Result<(), Error> {
    // A function has a whole core while it starts, so its first TLS connection is made now. A
    // failure here will show again in the first invocation.
    _ = core.queues.depth(queue).await;

    let handler = async |event: LambdaEvent<SqsEvent>| {
        let time_left = event.context.deadline().duration_since(SystemTime::now());
        let deadline = Instant::now() + time_left.unwrap_or_default();
        let batch = event.payload.records.into_iter().map(to_received).collect();
        let mut response = SqsBatchResponse::default();
        for id in runner.run(batch, deadline).await {
            response.add_failure(id);
        }
        metrics::flush(&core.env);
        Ok::<_, Error>(response)
    };
    lambda_runtime::run(service_fn(handler)).await
}

fn to_received(mut message: SqsMessage) -> Received {
    Received::from(RawMessage {
        id: message.message_id,
        body: message.body,
        receipt_handle: message.receipt_handle,
        group: message.attributes.remove("MessageGroupId"),
        receive_count: message.attributes.remove("ApproximateReceiveCount"),
    })
}
