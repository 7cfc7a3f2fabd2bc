//! A user's scheduled notifications, listed and counted by where they stand.

use bellhook_model::scheduled::{Scheduled, Stage};
use bellhook_model::{Timestamp, UserId};
use futures_util::{Stream, TryStreamExt};

use super::scheduled::{Entry, time_key};
use crate::ports::{Counters, Range};
use crate::record::decode;
use crate::{Result, Store, layout};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    Active(Stage),
    Archive,
}

impl Shelf {
    pub(super) fn of(scheduled: &Scheduled) -> Self {
        if scheduled.archived_at.is_some() { Self::Archive } else { Self::Active(scheduled.stage) }
    }

    pub(super) fn partition(self, user: &UserId) -> String {
        layout::shelf(user, if let Self::Active(stage) = self { stage.name() } else { "ARCHIVE" })
    }

    pub(super) fn tally_name(self, stage: Stage) -> String {
        format!("{}{}", if self == Self::Archive { "ARCHIVED_" } else { "" }, stage.name())
    }
}

pub struct Tally(Counters);

impl Tally {
    pub fn count(&self, shelf: Shelf, stage: Stage) -> u64 {
        self.0.get(&shelf.tally_name(stage)).map_or(0, |count| (*count).max(0) as u64)
    }
}

impl Store {
    pub async fn tally(&self, user: &UserId) -> Result<Tally> {
        let (mut rows, mut sum) = (self.rows(Range::all(layout::tallies(user))), Counters::new());
        while let Some(row) = rows.try_next().await? {
            row.counters
                .into_iter()
                .for_each(|(name, count)| *sum.entry(name).or_default() += count);
        }
        Ok(Tally(sum))
    }

    /// The entries whose time lies in `times`, each with the cursor for what follows it. Those
    /// still to be sent come soonest first, and the others latest first.
    pub fn shelf(
        &self,
        user: &UserId,
        shelf: Shelf,
        times: std::ops::RangeInclusive<Timestamp>,
        cursor: Option<&str>,
    ) -> impl Stream<Item = Result<(String, Entry)>> + Send + Unpin + use<'_> {
        let range = Range::all(shelf.partition(user))
            .from(time_key(*times.start()))
            .through(time_key(*times.end()) + "0");
        let is_upcoming = matches!(shelf, Shelf::Active(stage) if !stage.is_final());
        let range = if is_upcoming { range } else { range.descending() };
        self.rows(range.after(cursor).limit(200))
            .and_then(|row| std::future::ready(decode(&row).map(|entry| (row.key.sort, entry))))
    }
}
