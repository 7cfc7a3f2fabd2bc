//! Decides what a backlog job sends next.
//!
//! Everything goes out as a waiting row. So the planner either takes rows that are already stored
//! (`rows.rs`), or *claims* deliveries by storing them as rows: from the log (`claim_log.rs`), or
//! from those that are to be sent again (`claim_again.rs`). A claim and the progress that it makes
//! are one transaction, so a crash neither loses a delivery nor claims it twice.

mod already_owed;
mod claim_again;
mod claim_log;
mod expedite;
mod keep;
mod ordered;
mod probe;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

use bellhook_core::backlogs::{BacklogRepo, Claim, LeasedBacklog, LogReader, OwedCounter};
use bellhook_core::deliveries::DeliveryRepo;
use bellhook_core::events::{EventPublisher, EventRepo};
use bellhook_core::replays::ReplayRepo;
use bellhook_core::subscriptions::{SubscriptionEditor, SubscriptionRepo};
use bellhook_core::users::UserRepo;
use bellhook_core::{Core, Environment};
use bellhook_model::backlog::{Wait, WaitReason};
use bellhook_model::replay::SequenceRange;
use bellhook_model::subscription::Status;
use bellhook_model::subscription::health::SubscriptionHealth;
use bellhook_model::{ReplayId, Subscription, SubscriptionId, Timestamp, UserId};
use bellhook_ports::Result;
use tokio::sync::Mutex;

use super::work::Work;
use crate::subscription_cache::{LoadedSubscription, SubscriptionCache};

const MAX_READY_TURNS: usize = 3;

/// Everything that planning may touch.
pub struct PlannerRepos {
    backlogs: BacklogRepo,
    cache: Arc<SubscriptionCache>,
    deliveries: DeliveryRepo,
    editor: SubscriptionEditor,
    events: EventRepo,
    log: LogReader,
    owed: OwedCounter,
    publisher: EventPublisher,
    replays: ReplayRepo,
    subscriptions: SubscriptionRepo,
    users: UserRepo,
    env: Environment,
    /// Switches take turns, because thousands at once would starve fanout of their users' heads.
    switching: Mutex<()>,
}

impl PlannerRepos {
    pub fn new(core: &Core, cache: Arc<SubscriptionCache>) -> Self {
        Self {
            backlogs: core.backlogs.clone(),
            cache,
            deliveries: core.deliveries.clone(),
            editor: core.subscription_editor.clone(),
            events: core.events.clone(),
            log: core.log_reader.clone(),
            owed: core.owed_counter.clone(),
            publisher: core.publisher.clone(),
            replays: core.replays.clone(),
            subscriptions: core.subscriptions.clone(),
            users: core.users.clone(),
            env: core.env.clone(),
            switching: Mutex::new(()),
        }
    }
}

/// The subscription and the end of the log, as they were read together.
pub struct View {
    pub loaded: Arc<LoadedSubscription>,
    last_sequence: u64,
    pub now: Timestamp,
}

impl View {
    pub fn subscription(&self) -> &Subscription {
        &self.loaded.subscription
    }

    /// The most events in one delivery.
    fn batch_size(&self) -> usize {
        self.subscription().batch_size.unwrap_or(1) as usize
    }

    /// The part of the log that follows the last resumption without a catch-up.
    fn since_left_out(&self) -> SequenceRange {
        let after = self.subscription().left_out.last().map_or(0, |last| last.through_sequence);
        SequenceRange { after, through: self.last_sequence }
    }
}

/// How many more deliveries the job can take, and how many of them should share a row.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    pub deliveries: usize,
    pub per_row: usize,
}

impl Room {
    const ONE: Self = Self { deliveries: 1, per_row: 1 };
}

pub enum Step {
    Send(Vec<Work>),
    /// Something was done that sends nothing, and there may be more to do.
    Continue,
    Idle(Sleep),
}

/// When the job is to run next, and why new events need not wake it before then.
#[derive(Debug, Clone, Copy)]
pub struct Sleep {
    pub until: Option<Timestamp>,
    pub wait: Option<Wait>,
}

impl Sleep {
    pub fn until(time: Timestamp) -> Self {
        Self { until: Some(time), wait: None }
    }
}

/// A row that is being sent.
struct InHand {
    deliveries: usize,
    /// From its first event to its last.
    sequences: SequenceRange,
    /// Some of its deliveries may still be listed as failed or held.
    has_listed: bool,
}

/// Who is going through the failed and held deliveries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scan {
    Replay(ReplayId),
    Revival,
}

pub struct Planner<'a> {
    repos: &'a PlannerRepos,
    lease: &'a mut LeasedBacklog,
    user: UserId,
    id: SubscriptionId,
    /// The run ends when the subscription is changed, so that it never mixes two revisions.
    revision: u64,
    health: SubscriptionHealth,
    /// By sort key.
    in_hand: BTreeMap<String, InHand>,
    /// Pushed jobs have left first attempts to this run.
    has_overflowed: bool,
    has_looked_for_late_retries: bool,
    /// When a replay that waits for a pushed job is to look again.
    replay_waits_until: Option<Timestamp>,
    scan: Option<Scan>,
    /// Replays and the log take turns, so that a long replay does not hold back new events.
    is_logs_turn: bool,
    /// How often ready rows have been taken since the log last came first.
    ready_turns: usize,
    /// How many events of the log to look at for each that is wanted. A narrow filter raises it.
    scan_factor: usize,
}

impl<'a> Planner<'a> {
    pub fn new(
        repos: &'a PlannerRepos,
        lease: &'a mut LeasedBacklog,
        subscription: &Subscription,
    ) -> Self {
        Self {
            repos,
            lease,
            user: subscription.user_id.clone(),
            id: subscription.id,
            revision: subscription.revision,
            health: SubscriptionHealth::default(),
            in_hand: BTreeMap::new(),
            has_overflowed: false,
            has_looked_for_late_retries: false,
            replay_waits_until: None,
            scan: None,
            is_logs_turn: false,
            ready_turns: 0,
            scan_factor: 1,
        }
    }

    /// Returns `None` if the subscription has been changed since the run began.
    pub async fn look(&self) -> Result<Option<View>> {
        // The head is read first. The subscription's log ranges are then right up to its end.
        let read_at = self.repos.env.now();
        let head = self.repos.users.head(&self.user).await?;
        let loaded = self.repos.cache.get_for_head(&self.user, self.id, &head, read_at).await?;
        let unchanged = loaded.filter(|loaded| loaded.subscription.revision == self.revision);
        let now = self.repos.env.now();
        Ok(unchanged.map(|loaded| View { loaded, last_sequence: head.last_sequence, now }))
    }

    pub async fn next(&mut self, view: &View, room: Room) -> Result<Step> {
        self.lease.refresh().await?;
        self.health = self.repos.subscriptions.health(&self.user, self.id).await?;
        self.note_catch_up(view);
        // A replay that still waits sets this again, and one that has ended must not wake the job.
        self.replay_waits_until = None;
        if self.expedite_retries(view).await? || self.keep_owed_events(view).await? {
            return Ok(Step::Continue);
        }
        if self.reset_breaker_if_recovered(view).await? {
            return Ok(Step::Continue);
        }

        let step = if view.subscription().ordered {
            self.next_in_order(view).await?
        } else {
            self.next_in_any_order(view, room).await?
        };
        if let Some(Step::Send(works)) = &step {
            works.iter().for_each(|work| self.take_in_hand(work));
        }
        match step {
            Some(step) => Ok(step),
            None if self.keeps_up(room) && self.resume_pushing(view).await? => Ok(Step::Continue),
            None => Ok(Step::Idle(self.plan_sleep(view).await?)),
        }
    }

    async fn next_in_any_order(&mut self, view: &View, room: Room) -> Result<Option<Step>> {
        let subscription = view.subscription();
        // During a stop a due retry is recorded as held. A batch keeps waiting, so it stays whole.
        if (subscription.is_active() || !subscription.is_ordered_or_batched())
            && let Some(step) = self.take_due_retries(view, room).await?
        {
            return Ok(Some(step));
        }
        if self.health.is_down() {
            self.start_reading_log(view).await?;
        } else if subscription.is_active() {
            // Pushed jobs may never stop adding ready rows, so those cannot always go before the log.
            // They do go before a replay, which would claim again any that are still listed as failed.
            if self.ready_turns >= MAX_READY_TURNS && !subscription.is_reading_log() {
                self.ready_turns = 0;
                if let Some(step) = self.claim_from_log(view, room).await? {
                    return Ok(Some(step));
                }
            }
            if let Some(step) = self.take_ready_rows(view, room).await? {
                self.ready_turns += 1;
                return Ok(Some(step));
            }
            if let Some(step) = self.claim(view, room).await? {
                return Ok(Some(step));
            }
        }
        if self.has_rows_in_hand() { Ok(None) } else { self.probe(view).await }
    }

    async fn claim(&mut self, view: &View, room: Room) -> Result<Option<Step>> {
        for _ in 0..2 {
            let step = if self.is_logs_turn {
                self.claim_from_log(view, room).await?
            } else {
                self.claim_again(view, room).await?
            };
            self.is_logs_turn = !self.is_logs_turn;
            if step.is_some() {
                return Ok(step);
            }
        }
        Ok(None)
    }

    pub async fn start_reading_log(&self, view: &View) -> Result<()> {
        if view.subscription().is_reading_log() {
            return Ok(());
        }
        let _turn = self.repos.switching.lock().await;
        tracing::info!("the receiver is not keeping up, so new events wait in the log");
        let cursor = self.lease.progress.cursor;
        self.repos.editor.start_reading_log(&self.user, self.id, cursor).await
    }

    fn keeps_up(&self, room: Room) -> bool {
        // The room is three times the allowance, less what is in hand.
        2 * self.deliveries_in_hand() <= room.deliveries
    }

    /// Has new events pushed again, if nothing forbids that. Returns true if it did. This job still
    /// reads those that are already in the log.
    pub async fn resume_pushing(&mut self, view: &View) -> Result<bool> {
        let subscription = view.subscription();
        let may_be_pushed = subscription.is_active() && !subscription.always_reads_log();
        if !subscription.is_reading_log() || !may_be_pushed {
            return Ok(false);
        }
        self.health = self.repos.subscriptions.health(&self.user, self.id).await?;
        if self.health.is_down() {
            return Ok(false);
        }
        let _turn = self.repos.switching.lock().await;
        tracing::info!("the receiver is keeping up, so new events are pushed again");
        self.repos.editor.stop_reading_log(&self.user, self.id, self.lease.progress.cursor).await?;
        self.has_overflowed = false;
        Ok(true)
    }

    async fn plan_sleep(&mut self, view: &View) -> Result<Sleep> {
        let subscription = view.subscription();
        let first_retry = self.repos.backlogs.retry_rows(self.id, None, 1).await?.items.pop();
        let reason = match subscription.status {
            Status::Paused => Some(WaitReason::Paused),
            Status::Tripped => Some(WaitReason::Tripped),
            _ if subscription.ordered => first_retry.is_some().then_some(WaitReason::Blocked),
            _ => self.health.is_down().then_some(WaitReason::Failing),
        };
        let owes_events = reason.is_some() || first_retry.is_some();
        if !owes_events && !self.has_rows_in_hand() {
            self.lease.progress.keep_at = None;
        }

        let takes_retries = subscription.is_active() || !subscription.is_ordered_or_batched();
        // A retry that is due but was not taken waits behind an earlier event, which has its own time.
        let retry_at = first_retry.and_then(|row| row.due).filter(|due| *due > view.now);
        let times = [
            retry_at.filter(|due| takes_retries && *due < Timestamp::MAX),
            self.blocking_retry_at(view).await?,
            self.next_probe_at(view, owes_events),
            self.replay_waits_until,
            self.lease.progress.keep_at,
        ];
        let until = times.into_iter().flatten().min();
        let wait = reason.zip(until).map(|(reason, until)| Wait { reason, until });
        Ok(Sleep { until, wait })
    }

    /// Sleeps through a pause. Owed events are still copied on time, if the pauses go on for days.
    pub async fn sleep_until(
        &mut self,
        view: &View,
        until: Timestamp,
        reason: WaitReason,
    ) -> Result<Sleep> {
        if self.keep_owed_events(view).await? {
            return Ok(Sleep::until(view.now));
        }
        Ok(Sleep { until: Some(until), wait: Some(Wait { reason, until }) })
    }

    /// Stores what has changed in the progress since the last claim.
    pub async fn finish(self) -> Result<()> {
        if self.lease.has_unsaved_progress() {
            self.lease.commit(Claim::default()).await?;
        }
        Ok(())
    }

    fn take_in_hand(&mut self, work: &Work) {
        let deliveries = &work.row.deliveries;
        let has_listed = deliveries.iter().any(|delivery| delivery.origin.may_be_listed());
        let after = work.row.first_sequence() - 1;
        let through = work.row.sequences().fold(after, u64::max);
        let sequences = SequenceRange { after, through };
        let in_hand = InHand { deliveries: deliveries.len(), sequences, has_listed };
        self.in_hand.insert(work.row.sort_key(), in_hand);
    }

    pub fn put_down(&mut self, sort_key: &str) {
        self.in_hand.remove(sort_key);
    }

    pub fn deliveries_in_hand(&self) -> usize {
        self.in_hand.values().map(|row| row.deliveries).sum()
    }

    pub fn has_rows_in_hand(&self) -> bool {
        !self.in_hand.is_empty()
    }

    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }
}
