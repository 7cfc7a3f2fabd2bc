//! Puts the scheduled notifications that are nearly due on their channels' queues, with a delay,
//! and recovers those whose sender has died.
//!
//! Runs may overlap or repeat: whatever is queued twice can still be claimed only once.

use std::ops::Range;
use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::scheduled::{Scheduled, Stage};
use bellhook_store::ports::Budget;
use bellhook_store::records::agenda::{Agenda, HORIZON};
use bellhook_store::records::scheduled::Decision;
use bellhook_store::{Result, Store};

/// Still pending this long after its time, a notification may have lost its job.
const OVERDUE_AFTER: Duration = Duration::from_secs(5);
const PAGE: usize = 2_000;

pub async fn run(store: &Store, budget: &Budget) -> Result<()> {
    if !store.settings().scheduler_enabled {
        return Ok(());
    }
    let now = store.now();
    let (overdue, horizon) = (now - OVERDUE_AFTER, now + HORIZON);
    // The upcoming go first, so that a long backlog cannot make them late as well.
    let queued_until = store.queued_until().await?;
    // One that is overdue is mostly just waiting in a backlog, so it is queued again ever more rarely.
    let is_worth_queueing = |at| {
        at >= queued_until
            || reminders(now.since(at)) > reminders((queued_until - HORIZON).since(at))
    };
    if queue(store, queued_until.clamp(overdue, horizon)..horizon, |_| true, budget).await?
        && queue(store, Timestamp::EPOCH..overdue, is_worth_queueing, budget).await?
    {
        store.set_queued_until(horizon).await?;
    }
    Ok(())
}

/// How often a notification is to have been queued again by this age: at each doubling, and from
/// ten minutes on, every ten.
fn reminders(age: Duration) -> u64 {
    let doublings =
        (age.as_secs() / OVERDUE_AFTER.as_secs()).checked_ilog2().map_or(0, |power| power + 1);
    u64::from(doublings.min(7)) + age.as_secs() / 600
}

/// False if the budget ran out first.
async fn queue(
    store: &Store,
    times: Range<Timestamp>,
    is_wanted: impl Fn(Timestamp) -> bool,
    budget: &Budget,
) -> Result<bool> {
    let mut cursor = None;
    while !budget.is_spent() {
        let (page, now) =
            (store.agenda(Agenda::Due, times.clone(), cursor.as_deref(), PAGE).await?, store.now());
        let (pending, mut locked): (Vec<_>, Vec<_>) =
            page.items.into_iter().partition(|entry| entry.stage == Stage::Pending);
        store
            .queue_scheduled(pending.into_iter().filter(|entry| is_wanted(entry.at)).collect())
            .await?;
        locked.retain(|entry| entry.at <= now);
        // Every run finds an expired lock again, so one that cannot be recovered need hold up no other.
        if let Err(error) = store.change_each(locked, |scheduled| recover(scheduled, now)).await {
            tracing::error!(%error, "an expired lock could not be recovered");
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn recover(scheduled: &mut Scheduled, now: Timestamp) -> Decision<bool> {
    if scheduled.stage != Stage::Processing || scheduled.due_at > now {
        return Decision::Leave(false);
    }
    tracing::warn!(notification_id = %scheduled.id, "recovering an expired lock");
    scheduled.recover(now);
    Decision::Save(true)
}
