//! Builds each function from its library, as its `main.rs` does, and connects it to its triggers.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use bellhook_core::Core;
use bellhook_core::sources::source_gauges;
use bellhook_dead_letter::DeadLetterRecorder;
use bellhook_delivery::DeliveryWorker;
use bellhook_fanout::Fanout;
use bellhook_lambda::batch::{BatchRunner, Capacity};
use bellhook_model::QueueName;
use bellhook_model::subscription::Method;
use bellhook_outbound::{Lookup, LookupFuture, Outbound};
use bellhook_poller::{Poller, RunMode};
use bellhook_ports::{Consumer, QueueId};
use bellhook_replay::BackgroundWorker;
use bellhook_scheduler::Scheduler;

use crate::lambda::{Function, Instance, StartUp, mapping, timer};
use crate::quiet_rpc::QuietRpc;
use crate::receivers::{Receivers, ReceiversClient};
use crate::region::Region;
use crate::sqs::SqsInbox;

const NO_CALLS: StartUp = StartUp { secret_count: 0, queue: None };

/// Deploys every function that a queue or a minute timer invokes.
pub(crate) fn deploy_workers(region: &Rc<Region>, receivers: &Arc<Receivers>) -> Result<()> {
    let fanout = deploy_consumer(region, "fanout", QueueName::Events, Fanout::new)?;
    mapping::start(&fanout, region.setup.cpu_costs.fanout_kilobyte)?;
    let replay = deploy_consumer(region, "replay", QueueName::Replay, BackgroundWorker::new)?;
    mapping::start(&replay, 0.0)?;
    for queue in [QueueName::Webhook, QueueName::Discord, QueueName::Message] {
        // The cost of a delivery includes that of its job's bytes.
        mapping::start(&deploy_delivery(region, queue, receivers.clone())?, 0.0)?;
    }
    start_dead_letter(region)?;
    start_scheduler(region)?;
    start_poller(region)
}

fn deploy_consumer<C: Consumer + 'static>(
    region: &Rc<Region>,
    name: &'static str,
    queue: QueueName,
    build: fn(&Core) -> C,
) -> Result<Rc<Function<BatchRunner>>> {
    let sqs = region.sqs.clone();
    let start_up = StartUp { secret_count: 0, queue: Some(queue) };
    Function::deploy(region, name, start_up, move |core, process| {
        let inbox = SqsInbox::new(&sqs, queue.id(), process);
        BatchRunner::new(core, Arc::new(build(core)), Arc::new(inbox))
    })
}

fn deploy_delivery(
    region: &Rc<Region>,
    queue: QueueName,
    receivers: Arc<Receivers>,
) -> Result<Rc<Function<BatchRunner>>> {
    let sqs = region.sqs.clone();
    let start_up = StartUp { secret_count: 1, queue: Some(queue) };
    Function::deploy(region, queue.name(), start_up, move |core, process| {
        let client = ReceiversClient { receivers: receivers.clone(), process: process.clone() };
        let worker =
            DeliveryWorker::new(core, process.max_sockets).with_transport(Method::Webhook, client);
        let inbox = SqsInbox::new(&sqs, queue.id(), process);
        let capacity = Capacity::new(process.max_sockets, process.memory_mb as usize);
        BatchRunner::new(core, Arc::new(worker), Arc::new(inbox)).receiving_more(queue, capacity)
    })
}

fn start_dead_letter(region: &Rc<Region>) -> Result<()> {
    let sqs = region.sqs.clone();
    let function = Function::deploy(region, "dead-letter", NO_CALLS, move |core, process| {
        let recorder = Arc::new(DeadLetterRecorder::new(core));
        [false, true].map(|is_fifo| {
            let inbox = SqsInbox::new(&sqs, QueueId { is_fifo, ..QueueId::DEAD_LETTERS }, process);
            BatchRunner::new(core, recorder.clone(), Arc::new(inbox))
        })
    })?;
    timer::start(function, async |instance: &Instance<[BatchRunner; 2]>, budget| {
        let [standard, fifo] = &instance.handler;
        let (standard, fifo) = tokio::join!(standard.drain(&budget), fifo.drain(&budget));
        standard.and(fifo)
    })
}

fn start_scheduler(region: &Rc<Region>) -> Result<()> {
    let function = Function::deploy(region, "scheduler", NO_CALLS, |_, _| ())?;
    timer::start(function, async |instance: &Instance<()>, budget| {
        Scheduler::new(&instance.core).run(&budget).await
    })
}

fn start_poller(region: &Rc<Region>) -> Result<()> {
    let rpc = QuietRpc { clock: region.clock.clone() };
    let start_up = StartUp { secret_count: 1, queue: None };
    let function = Function::deploy(region, "poller", start_up, |_, _| ())?;
    timer::start(function, async move |Instance { core, .. }: &Instance<()>, budget| {
        Poller::new(rpc.clone(), core, RunMode::Lambda).run(budget).await?;
        source_gauges(&core.sources, &core.events, &core.env).await?;
        Ok(())
    })
}

pub(crate) fn api_router(core: &Core) -> Router {
    let outbound = Outbound::with_lookup(core.env.settings(), Arc::new(NoLookup));
    bellhook_api::router(outbound, core, bellhook_api::Host::Lambda)
}

/// Keeps the API off the network.
struct NoLookup;

impl Lookup for NoLookup {
    fn lookup(&self, _name: String) -> LookupFuture {
        Box::pin(async { Err(io::Error::other("the model has no DNS")) })
    }
}
