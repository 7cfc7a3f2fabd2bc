//! A healthy subscriber beside a hundred receivers that never answer.
//!
//! Each receiver has a user of its own, so that fair queues have no one tenant to hold back. They
//! recover at the end, and must then get what they missed.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bellhook_model::time::MINUTE;
use tokio::time::Instant;

use super::offer::{Offer, drain};
use super::outcome::{Figure, Unit};
use crate::load::tracker::{Answer, TrackedEvent};
use crate::receivers::Behaviour;
use crate::stack::Stack;

const HANGING_COUNT: usize = 100;
const WINDOW: Duration = Duration::from_mins(10);
const HEALTHY_EVENTS_PER_SECOND: f64 = 2.0;

/// Each hanging receiver gets one event in every `interval`.
pub(super) async fn run(stack: &Rc<Stack>, interval: Duration) -> Result<Vec<Figure>> {
    let healthy = measure_healthy(stack, Some(interval)).await?;
    let name = format!("Beside {HANGING_COUNT} that hang, each sent an event in {interval:?}");
    let target = stack.by_quota("under 2 s", "under 1.5 s");
    Ok(vec![
        Figure::new(format!("{name}: p99"), healthy.p99, Unit::Seconds).with_target(Some(target)),
        Figure::new(format!("{name}: p50"), healthy.p50, Unit::Seconds),
        Figure::new(format!("{name}: longest"), healthy.longest, Unit::Seconds),
        Figure::new(format!("{name}: refused"), healthy.refused_percent, Unit::Percent),
    ])
}

/// The same healthy subscriber with no neighbour, which shows how much of its delay is AWS's own.
pub(super) async fn run_alone(stack: &Rc<Stack>) -> Result<Vec<Figure>> {
    let healthy = measure_healthy(stack, None).await?;
    Ok(vec![Figure::new("Beside none that hang: p99", healthy.p99, Unit::Seconds)])
}

/// How the healthy subscriber fared. The delays are in seconds.
struct Measured {
    p50: f64,
    p99: f64,
    longest: f64,
    refused_percent: f64,
}

/// Without a `hanging_interval` there are no hanging receivers.
async fn measure_healthy(
    stack: &Rc<Stack>,
    hanging_interval: Option<Duration>,
) -> Result<Measured> {
    let start = Instant::now() + stack.scaled(MINUTE);
    let end = start + stack.scaled(WINDOW);
    let healthy = [stack.add_user([Behaviour::Healthy]).await?];
    let mut hanging = Vec::new();
    if hanging_interval.is_some() {
        for _ in 0..HANGING_COUNT {
            hanging.push(stack.add_user([Behaviour::HangsUntil(end)]).await?);
        }
    }

    let offer_to_hanging = async {
        if let Some(interval) = hanging_interval {
            let rate = HANGING_COUNT as f64 / interval.as_secs_f64();
            Offer::singles(rate).until(end, stack, &hanging).await;
        }
    };
    tokio::join!(
        biased;
        Offer::singles(HEALTHY_EVENTS_PER_SECOND).until(end, stack, &healthy),
        offer_to_hanging,
    );
    drain(stack).await;

    let is_measured =
        |event: &TrackedEvent| event.user == healthy[0].number && event.sent_at >= start;
    Ok(Measured {
        p50: stack.tracker.delay_quantile(0.5, is_measured),
        p99: stack.tracker.delay_quantile(0.99, is_measured),
        longest: stack.tracker.delay_quantile(1.0, is_measured),
        refused_percent: 100.0 - stack.tracker.percent_with(Answer::Accepted, is_measured),
    })
}
