//! The members that were recently added to a list, numbered by the transaction that added them.
//! They let an index of the list stay current without reading the list again.

use std::time::Duration;

use bellhook_model::list::List;
use bellhook_model::time::DAY;
use bellhook_model::{Timestamp, UserId};
use bellhook_ports::{Key, KeyRange, Result, Write};
use serde::{Deserialize, Serialize};

use super::ListRepo;
use crate::db::{put, sortable};

/// An index that is further behind than this is built again.
pub(super) const RETENTION: Duration = DAY.saturating_mul(2);

fn partition(user: &UserId, name: &str) -> String {
    format!("list-additions/{user}/{name}")
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Addition {
    /// The list's count of additions, with this one.
    pub number: u64,
    /// Tells the addition from that of a deleted list with the same name, which may still be stored.
    #[serde(default)]
    list_created_at: Timestamp,
    pub members: Vec<String>,
}

impl ListRepo {
    /// Counts an addition in `list`, and returns the write that records its members.
    pub(super) fn record_addition(
        &self,
        user: &UserId,
        list: &mut List,
        members: Vec<String>,
    ) -> Write {
        list.additions += 1;
        list.last_added_at = Some(self.env.now());
        let key = Key::new(partition(user, &list.name), sortable(list.additions));
        let addition =
            Addition { number: list.additions, list_created_at: list.created_at, members };
        put(key, &addition).expiring_at(self.env.now() + RETENTION)
    }

    /// Returns the first page of the additions from `first` to the last that `list` has counted.
    /// Those that have expired are missing from it.
    pub(crate) async fn additions(
        &self,
        user: &UserId,
        list: &List,
        first: u64,
    ) -> Result<Vec<Addition>> {
        let all = KeyRange::all(partition(user, &list.name));
        let range = all.from(sortable(first)).through(sortable(list.additions));
        let mut additions: Vec<Addition> = self.db.page(range).await?.items;
        additions.retain(|addition| addition.list_created_at == list.created_at);
        Ok(additions)
    }
}
