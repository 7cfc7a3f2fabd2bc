//! Decides when a long invocation stops receiving, so that it can finish before its timeout.
//!
//! A copy that is finishing receives nothing, and may wait half a minute for a receiver that hangs.
//! If every copy did that at once, healthy subscribers would wait too. So the copies take turns,
//! by holding a lock while they finish.

use std::time::Duration;

use bellhook_core::Lock;
use bellhook_core::queue::FinishLockRepo;
use bellhook_model::QueueName;
use bellhook_ports::rng;
use tokio::time::{Instant, sleep, sleep_until};

/// The last batch needs time for its budget of 10 s, a request of 30 s, and recording that.
const TIME_TO_FINISH: Duration = Duration::from_secs(55);

/// This is longer than another copy can hold the lock, so in a stack of two copies each gets it.
const MAX_WAIT_FOR_LOCK: Duration = Duration::from_secs(60);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// With many copies, not all can get the lock, so their times to stop are spread over this long.
const STOP_SPREAD: Duration = Duration::from_secs(60);

/// When one invocation stops receiving.
#[derive(Clone, Copy)]
pub struct StopTimes {
    /// From this time, it stops as soon as it has the lock.
    pub earliest: Instant,
    /// At this time, it stops without the lock.
    pub latest: Instant,
}

impl StopTimes {
    /// Chooses the times for an invocation that times out at `deadline`.
    pub fn before(deadline: Instant) -> Self {
        let now = Instant::now();
        let usable_time = deadline.saturating_duration_since(now).saturating_sub(TIME_TO_FINISH);
        let spread = STOP_SPREAD.min(usable_time / 2).mul_f64(rng::between(0.0..1.0));
        let latest = now + usable_time - spread;
        let earliest = latest - MAX_WAIT_FOR_LOCK.min(usable_time / 2);
        Self { earliest, latest }
    }
}

/// Waits until the invocation should stop receiving. Returns the lock, or `None` if that was not
/// acquired by `times.latest`.
pub async fn wait_to_stop(
    locks: &FinishLockRepo,
    queue: QueueName,
    times: StopTimes,
) -> Option<Lock> {
    sleep_until(times.earliest).await;
    while Instant::now() < times.latest {
        match locks.try_acquire(queue, TIME_TO_FINISH).await {
            Ok(Some(lock)) => return Some(lock),
            Ok(None) => {}
            Err(error) => tracing::warn!(%error, "cannot acquire the lock for finishing"),
        }
        sleep(LOCK_RETRY_INTERVAL).await;
    }
    None
}
