//! Subscriptions, and the one way in which they change.

use bellhook_model::ids::Token;
use bellhook_model::subscription::{LeftOut, Method, Status, Stop};
use bellhook_model::{Invalid, ReplayId, Subscription, SubscriptionId, Timestamp, UserId};

use super::history::{self, Actor};
use super::replays::Replay;
use super::users::Head;
use crate::messages::Chore;
use crate::ports::{Key, Range, Write};
use crate::record::put;
use crate::{Contention, Error, Page, Result, Store, layout};

/// Deleted subscriptions are kept apart, so that matching never reads them.
const CURRENT: &str = "current";
const DELETED: &str = "deleted";

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("there is no such subscription")]
    NotFound,
    #[error("the subscription was deleted; subscribe again")]
    Deleted,
    #[error("a user may have {0} active subscriptions; pause or delete one first")]
    CapReached(u32),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] Error),
}

#[derive(Debug, Clone)]
pub enum Transition {
    Pause,
    Resume {
        catch_up: bool,
    },
    /// A receiver that is gone for good is not worth probing.
    Trip {
        reason: String,
        for_good: bool,
    },
    Delete,
}

pub struct Changed {
    pub subscription: Subscription,
    pub catch_up: Option<Replay>,
}

fn key(user: &UserId, folder: &str, id: SubscriptionId) -> Key {
    Key::new(layout::subscriptions(user), format!("{folder}/{id}"))
}

impl Transition {
    /// One that does not apply, such as a trip while paused, changes nothing.
    fn apply(&self, subscription: &mut Subscription, head: &Head, trip: Token, now: Timestamp) {
        let stop = subscription.stop.clone();
        let stop = stop.unwrap_or(Stop {
            at: now,
            after_sequence: head.last_sequence,
            trip: None,
            for_good: false,
        });
        let (status, reason, stop) = match self {
            Self::Trip { .. } if !subscription.is_active() => return,
            Self::Trip { reason, for_good } => {
                let stop = Stop { trip: Some(trip), for_good: *for_good, ..stop };
                (Status::Tripped, Some(reason.clone()), Some(stop))
            }
            Self::Pause => (
                Status::Paused,
                Some("paused on request".into()),
                Some(Stop { trip: None, ..stop }),
            ),
            Self::Resume { catch_up } => {
                if !catch_up && !subscription.is_active() {
                    subscription.leave_out(LeftOut {
                        after_sequence: stop.after_sequence,
                        through_sequence: head.last_sequence,
                        resumed_at: now,
                    });
                }
                (Status::Active, None, None)
            }
            Self::Delete => {
                (subscription.secret, subscription.retiring_secret) = (None, None);
                subscription.headers.clear();
                (Status::Deleted, Some("unsubscribed".into()), None)
            }
        };
        (subscription.status, subscription.status_reason, subscription.stop) =
            (status, reason, stop);
    }
}

impl Store {
    pub async fn subscription(
        &self,
        user: &UserId,
        id: SubscriptionId,
    ) -> Result<Option<Subscription>> {
        match self.read(&key(user, CURRENT, id)).await? {
            None => self.read(&key(user, DELETED, id)).await,
            found => Ok(found),
        }
    }

    /// All that are not deleted.
    pub async fn current_subscriptions(&self, user: &UserId) -> Result<Vec<Subscription>> {
        self.read_all(Range::all(layout::subscriptions(user)).under(CURRENT)).await
    }

    pub async fn deleted_subscriptions(
        &self,
        user: &UserId,
        limit: usize,
    ) -> Result<Vec<Subscription>> {
        let range = Range::all(layout::subscriptions(user)).under(DELETED).limit(limit);
        Ok(self.page(range).await?.items)
    }

    /// Deleted ones come last.
    pub async fn subscriptions(
        &self,
        user: &UserId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Subscription>> {
        self.page(Range::all(layout::subscriptions(user)).after(cursor).limit(limit)).await
    }

    pub async fn create_subscription(
        &self,
        mut subscription: Subscription,
        actor: &Actor,
    ) -> Result<Subscription, ChangeError> {
        let mut contention = Contention::default();
        loop {
            let mut head = self.head_to_change(&subscription.user_id).await?;
            subscription.created_after = head.last_sequence;
            let writes = self.writes_for(&mut head, None, &subscription, actor)?;
            if self.commit(writes, &mut contention).await? {
                return Ok(subscription);
            }
        }
    }

    /// `edit` changes the fields and may ask for a change of status. It runs again after a race.
    pub async fn change_subscription(
        &self,
        user: &UserId,
        id: SubscriptionId,
        actor: &Actor,
        edit: impl Fn(&mut Subscription) -> Result<Option<Transition>, Invalid>,
    ) -> Result<Changed, ChangeError> {
        let (trip, replay_id) = (Token::random(), ReplayId::random());
        let (mut contention, mut chore_is_queued) = (Contention::default(), false);
        loop {
            let mut head = self.head(user).await?;
            let before = self.subscription(user, id).await?.ok_or(ChangeError::NotFound)?;
            if before.status == Status::Deleted {
                return Err(ChangeError::Deleted);
            }
            let (now, mut after) = (self.now(), before.clone());
            let transition = edit(&mut after)?;
            if let Some(transition) = &transition {
                transition.apply(&mut after, &head, trip, now);
            }
            if after == before {
                return Ok(Changed { subscription: after, catch_up: None });
            }
            (after.revision, after.updated_at) = (before.revision + 1, now);
            let mut writes = self.writes_for(&mut head, Some(&before), &after, actor)?;

            let wants_catch_up = matches!(transition, Some(Transition::Resume { catch_up: true }));
            let missed_after = before.stop.as_ref().map(|stop| stop.after_sequence);
            let catch_up = missed_after
                .filter(|_| wants_catch_up && after.method != Method::Sse)
                .map(|missed_after| {
                    Replay::catch_up(replay_id, id, missed_after, head.last_sequence, now)
                });
            writes.extend(catch_up.iter().map(Replay::write));
            let tripped = after.stop.as_ref().is_some_and(|stop| stop.trip == Some(trip));
            let chore = catch_up.as_ref().map(Replay::chore).or_else(|| {
                tripped.then_some(Chore::Trip {
                    subscription_id: id,
                    trip,
                    probes: 0,
                    asked_at: now,
                })
            });
            if let Some(chore) = chore.filter(|_| !chore_is_queued) {
                self.queue_chore(user, chore, Chore::HEAD_START).await?;
                chore_is_queued = true;
            }
            if after.is_active() && !before.is_active() {
                writes.push(self.health(user, id).await?.forgiven(user, id));
            }
            if self.commit(writes, &mut contention).await? {
                return Ok(Changed { subscription: after, catch_up });
            }
        }
    }

    /// The head's swap guards the rest, which is what makes the cap exact.
    fn writes_for(
        &self,
        head: &mut Head,
        before: Option<&Subscription>,
        after: &Subscription,
        actor: &Actor,
    ) -> Result<Vec<Write>, ChangeError> {
        let (user, cap) = (&after.user_id, self.settings.max_subscriptions_per_user);
        match (before.is_some_and(Subscription::is_active), after.is_active()) {
            (false, true) if head.active_subscriptions >= cap => {
                return Err(ChangeError::CapReached(cap));
            }
            (false, true) => head.active_subscriptions += 1,
            (true, false) => {
                head.active_subscriptions = head.active_subscriptions.saturating_sub(1)
            }
            _ => {}
        }
        head.version += 1;
        let mut writes = vec![head.swap(user), history::entry(before, after, actor)];
        if after.status == Status::Deleted {
            writes.push(Write::delete(key(user, CURRENT, after.id)));
            writes.push(put(key(user, DELETED, after.id), after));
        } else {
            writes.push(put(key(user, CURRENT, after.id), after));
        }
        Ok(writes)
    }
}
