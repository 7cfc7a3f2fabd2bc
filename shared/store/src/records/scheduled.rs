//! Scheduled notifications, and the one way in which they change.
//!
//! Each has a row of its own, which stays where it is when archived. What moves, in the same
//! transaction, are its entries in two indexes: its user's shelf, and the agenda of whichever
//! timer has to look at it next.

use bellhook_model::chance;
use bellhook_model::ids::ScheduleId;
use bellhook_model::scheduled::{Scheduled, Stage};
use bellhook_model::subscription::Method;
use bellhook_model::{Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::agenda::Agenda;
use super::shelves::Shelf;
use crate::layout::{self, ordered};
use crate::ports::{Condition, Counters, Key, Write};
use crate::record::put;
use crate::{Contention, Error, Result, Store};

/// A user's counts are spread over this many rows, so that transactions seldom meet on one.
const TALLY_ROWS: u8 = 32;

/// What an index says of a notification: enough to list it, or to queue it, without reading it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub user_id: UserId,
    pub id: ScheduleId,
    pub stage: Stage,
    pub generation: u64,
    pub at: Timestamp,
    pub priority: u8,
    pub method: Method,
    pub group: String,
    pub contract_address: Option<String>,
}

impl Entry {
    pub(super) fn of(scheduled: &Scheduled) -> Self {
        let Scheduled { id, stage, generation, priority, method, .. } = *scheduled;
        let at = scheduled.archived_at.or(scheduled.finished_at).unwrap_or(scheduled.due_at);
        let (user_id, group) = (scheduled.user_id.clone(), scheduled.group.clone());
        Self {
            user_id,
            id,
            stage,
            generation,
            at,
            priority,
            method,
            group,
            contract_address: scheduled.contract_address.clone(),
        }
    }
}

pub(super) fn time_key(time: Timestamp) -> String {
    ordered(time.millis() as u64)
}

fn index_keys(scheduled: &Scheduled) -> [Key; 2] {
    let Entry { at, priority, id, .. } = Entry::of(scheduled);
    let partitions = [
        Shelf::of(scheduled).partition(&scheduled.user_id),
        Agenda::of(scheduled).partition().into(),
    ];
    partitions.map(|partition| Key::new(partition, format!("{}/{priority:02}/{id}", time_key(at))))
}

/// Everything that has to be written for `before` to become `after`. Either may be nothing.
fn writes(
    before: Option<&Scheduled>,
    after: Option<&Scheduled>,
    unchanged: Condition,
) -> Vec<Write> {
    let Some(Scheduled { user_id, id, .. }) = after.or(before) else { return Vec::new() };
    let key = layout::scheduled(user_id, *id);
    let mut writes = vec![
        after
            .map_or_else(|| Write::delete(key.clone()), |after| put(key.clone(), after))
            .when(unchanged),
    ];
    writes.extend(
        after.iter().flat_map(|after| index_keys(after).map(|key| put(key, &Entry::of(after)))),
    );
    let stale: Vec<_> = before
        .into_iter()
        .flat_map(index_keys)
        .filter(|key| writes.iter().all(|write| write.key != *key))
        .collect();
    writes.extend(stale.into_iter().map(Write::delete));

    let [left, entered] =
        [before, after].map(|state| state.map(|state| Shelf::of(state).tally_name(state.stage)));
    if left != entered {
        let amounts: Counters =
            left.map(|name| (name, -1)).into_iter().chain(entered.map(|name| (name, 1))).collect();
        writes.push(Write::add(
            Key::new(layout::tallies(user_id), chance::between(0..TALLY_ROWS)),
            amounts,
        ));
    }
    writes
}

/// What a change asks to be done with the notification that it was shown.
pub enum Decision<R> {
    Save(R),
    Leave(R),
    Erase(R),
}

impl Store {
    pub async fn scheduled(&self, user: &UserId, id: ScheduleId) -> Result<Option<Scheduled>> {
        self.read(&layout::scheduled(user, id)).await
    }

    pub async fn scheduled_each(
        &self,
        user: &UserId,
        ids: impl Iterator<Item = ScheduleId>,
    ) -> Result<Vec<Scheduled>> {
        let keys: Vec<_> = ids.map(|id| layout::scheduled(user, id)).collect();
        Ok(self.read_many(&keys).await?.into_iter().flatten().collect())
    }

    /// False if there is one with this id already.
    pub async fn create_scheduled(&self, scheduled: &Scheduled) -> Result<bool> {
        match self.table.transact(writes(None, Some(scheduled), Condition::Absent)).await {
            Err(Error::Conflict) => return Ok(false),
            result => result?,
        }
        self.queue_if_near(scheduled).await;
        Ok(true)
    }

    /// `change` runs again after a race. `None` if there is no such notification.
    pub async fn change_scheduled<R>(
        &self,
        user: &UserId,
        id: ScheduleId,
        change: impl Fn(&mut Scheduled) -> Decision<R>,
    ) -> Result<Option<(Scheduled, R)>> {
        let mut contention = Contention::default();
        loop {
            let (Some(before), unchanged) =
                self.read_to_change::<Scheduled>(&layout::scheduled(user, id)).await?
            else {
                return Ok(None);
            };
            let mut after = before.clone();
            let (writes, result) = match change(&mut after) {
                Decision::Leave(result) => return Ok(Some((before, result))),
                Decision::Save(result) => (writes(Some(&before), Some(&after), unchanged), result),
                Decision::Erase(result) => (writes(Some(&before), None, unchanged), result),
            };
            if self.commit(writes, &mut contention).await? {
                if after.generation != before.generation {
                    self.queue_if_near(&after).await;
                }
                return Ok(Some((after, result)));
            }
        }
    }
}
