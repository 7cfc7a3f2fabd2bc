//! Queues a replay's events: first those that failed or were held, then a range of the log.

use std::time::Duration;

use bellhook_model::{Logged, ReplayId, Subscription, SubscriptionId, UserId};
use bellhook_store::messages::{Origin, Pending, Route};
use bellhook_store::ports::Budget;
use bellhook_store::records::deliveries::Unsent;
use bellhook_store::records::replays::{Replay, Span};
use bellhook_store::{Result, Store};

use crate::Progress;

const PAGE: usize = 1_000;

pub async fn run(
    store: &Store,
    user: &UserId,
    subscription_id: SubscriptionId,
    id: ReplayId,
    budget: &Budget,
) -> Result<Progress> {
    let Some(mut claim) = store.replay(subscription_id, id).await? else {
        return Ok(Progress::Missing);
    };
    while !claim.replay.is_all_queued() {
        if budget.is_spent() {
            return Ok(Progress::Later(claim.replay.chore(), Duration::ZERO));
        }
        let version = store.head(user).await?.version;
        let subscription = store.subscription(user, subscription_id).await?;
        let routed = subscription
            .filter(Subscription::exists)
            .and_then(|found| Some((Route::to(&found, version)?, found)));
        let replay = &mut claim.replay;
        match routed {
            // If it has stopped again, these are held when they run, and so are not lost.
            Some((route, subscription)) => {
                let (events, now) = (next_events(store, &subscription, replay).await?, store.now());
                replay.queued += events.len() as u64;
                let deliveries =
                    events.into_iter().map(|logged| Pending::new(logged, Origin::Replay(id), now));
                store.send(&route.jobs(deliveries.collect(), now)).await?;
            }
            None => (replay.unsent, replay.log) = Default::default(),
        }
        if !store.save_replay(&mut claim).await? {
            break;
        }
    }
    Ok(Progress::Done)
}

/// Moves `replay` past the events that it returns.
async fn next_events(
    store: &Store,
    subscription: &Subscription,
    replay: &mut Replay,
) -> Result<Vec<Logged>> {
    if !replay.unsent.is_empty() {
        let Span { after, through } = replay.unsent;
        let unsent = store.unsent(subscription.id, after, through, PAGE).await?;
        replay.unsent.after = unsent.last().map_or(through, |last| last.logged.sequence);
        let wanted = unsent.into_iter().filter(|Unsent { logged, step }| {
            !(replay.is_catch_up && subscription.has_left_out_failure(logged.sequence, step.at))
        });
        return Ok(wanted.map(|unsent| unsent.logged).collect());
    }
    let Span { after, through } = replay.log;
    let events = store.read_log(&subscription.user_id, after, through, PAGE).await?;
    replay.note_expired(Span {
        after,
        through: events.first().map_or(through, |first| first.sequence - 1),
    });
    replay.log.after = events.last().map_or(through, |last| last.sequence);
    store.matching(&subscription.user_id, &subscription.filter, events).await
}
