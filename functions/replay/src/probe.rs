//! After the breaker trips: tell the owner, then try the receiver now and then. A probe that gets
//! through resumes the subscription.

use std::time::Duration;

use bellhook_model::ids::Token;
use bellhook_model::notice::Notice;
use bellhook_model::time::{DAY, HOUR, MINUTE};
use bellhook_model::{Logged, Subscription, SubscriptionId, Timestamp, UserId};
use bellhook_store::messages::{Chore, Origin, Pending, Route};
use bellhook_store::{Result, Store};

use crate::Progress;

const FIRST_WAIT: Duration = MINUTE.saturating_mul(5);
const GIVE_UP_AFTER: Duration = DAY.saturating_mul(5);

pub async fn run(
    store: &Store,
    user: &UserId,
    id: SubscriptionId,
    trip: Token,
    probes: u32,
    tripped_at: Timestamp,
) -> Result<Progress> {
    let version = store.head(user).await?.version;
    let Some(subscription) = store.subscription(user, id).await? else { return Ok(Progress::Done) };
    let Some(stop) = subscription.stop.as_ref().filter(|stop| stop.trip == Some(trip)) else {
        return Ok(Progress::Missing);
    };
    let now = store.now();
    if probes == 0 {
        tracing::warn!(subscription_id = %id, reason = subscription.status_reason, "the breaker tripped");
        store.announce(Notice::subscription_deactivated(&subscription, trip.to_string())).await?;
    } else if subscription.auto_resume
        && let Some(route) = Route::to(&subscription, version)
        && let Some(logged) =
            event_to_probe_with(store, &subscription, stop.after_sequence, probes).await?
    {
        store.send(&route.jobs(vec![Pending::new(logged, Origin::Probe(trip), now)], now)).await?;
    }
    if stop.for_good || now.since(tripped_at) >= GIVE_UP_AFTER {
        return Ok(Progress::Done);
    }
    let next = Chore::Trip { subscription_id: id, trip, probes: probes + 1, asked_at: tripped_at };
    Ok(Progress::Later(next, (FIRST_WAIT * (1 << probes.min(4))).min(HOUR)))
}

/// A different one each time, lest the receiver be well and only unable to take that one.
async fn event_to_probe_with(
    store: &Store,
    subscription: &Subscription,
    through: u64,
    probes: u32,
) -> Result<Option<Logged>> {
    let left_out_through = subscription.left_out.last().map_or(0, |it| it.through_sequence);
    let mut unsent = store.unsent(subscription.id, left_out_through, through, 100).await?;
    if unsent.is_empty() {
        unsent = store.unsent(subscription.id, 0, left_out_through, 1_000).await?;
        unsent.retain(|it| !subscription.has_left_out_failure(it.logged.sequence, it.step.at));
    }
    let position = (probes as usize - 1).checked_rem(unsent.len());
    Ok(position.map(|position| unsent.swap_remove(position).logged))
}
