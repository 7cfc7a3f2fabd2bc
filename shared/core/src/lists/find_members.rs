//! Finds a list's members among thousands of strings, with few reads however long the list is.
//!
//! An index in memory rules out nearly every string, and the rest are looked up. The list's header
//! is read each time, so the answer is never staler than a look-up of every string would be. Each
//! call also builds a little more of the index, and looks up what that does not cover yet. A list
//! whose index does not fit in memory has none, and every string is looked up.

use std::time::Duration;

use bellhook_model::UserId;
use bellhook_model::bloom::BloomHash;
use bellhook_model::filter::Membership;
use bellhook_model::list::List;
use bellhook_ports::Result;

use super::index::{Coverage, ListIndex, MembersRead};
use super::index_memory::IndexMemory;
use super::repo::ListRepo;
use crate::environment::{Environment, Hosting};

const MEMBERS_PER_READ: usize = 1_000;

/// The index is stored again after this many members or additions, which a poller that starts
/// afresh would otherwise have to read.
const MAX_UNSAVED_MEMBERS: u64 = 20_000;
const MAX_UNSAVED_ADDITIONS: u64 = 500;

/// An index that is in use is stored again long before its rows expire.
const SAVE_INTERVAL: Duration = Duration::from_hours(12);

/// This is far longer than DynamoDB takes to apply a transaction.
const ADDITION_IS_RECENT_FOR: Duration = Duration::from_mins(5);

/// A string to look for in any number of lists.
pub struct PossibleMember<'a> {
    text: &'a str,
    hash: BloomHash,
}

impl<'a> PossibleMember<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, hash: BloomHash::of(text) }
    }
}

/// Searches one list, and keeps its index between searches.
pub struct MemberFinder {
    lists: ListRepo,
    env: Environment,
    memory: IndexMemory,
    user: UserId,
    name: String,
    index: Option<ListIndex>,
    /// What the stored copy of the index covers.
    saved: Option<Coverage>,
}

impl MemberFinder {
    pub fn new(
        lists: &ListRepo,
        env: &Environment,
        memory: &IndexMemory,
        user: &UserId,
        name: &str,
    ) -> Self {
        Self {
            lists: lists.clone(),
            env: env.clone(),
            memory: memory.clone(),
            user: user.clone(),
            name: name.into(),
            index: None,
            saved: None,
        }
    }

    /// Returns those of the `candidates` that are members now.
    pub async fn find(&mut self, candidates: &[PossibleMember<'_>]) -> Result<Vec<String>> {
        let Some(list) = self.lists.get(&self.user, &self.name).await? else {
            return Ok(Vec::new());
        };
        self.index = self.updated_index(&list).await?;

        let is_ruled_out = |candidate: &PossibleMember| {
            let index = self.index.as_ref();
            index.is_some_and(|index| index.rules_out(&list, candidate.text, candidate.hash))
        };
        let to_look_up = candidates
            .iter()
            .filter(|candidate| !is_ruled_out(candidate))
            .map(|candidate| Membership { list: self.name.clone(), member: candidate.text.into() })
            .collect();
        let found = self.lists.memberships(&self.user, to_look_up).await?;
        Ok(found.into_iter().map(|membership| membership.member).collect())
    }

    /// Returns `None` if there is no room for an index.
    async fn updated_index(&mut self, list: &List) -> Result<Option<ListIndex>> {
        let mut index = self.take_index(list).await?;
        if let Some(known) = &mut index
            && !self.read_additions(known, list).await?
        {
            index = None;
        }
        if index.is_none() {
            index = self.start_again(list).await?;
        }
        let Some(mut index) = index else { return Ok(None) };
        self.read_more_members(&mut index).await?;
        self.save_if_due(&mut index).await;
        Ok(Some(index))
    }

    /// Returns the index that is in memory, or else the stored one, if it suits the list.
    async fn take_index(&mut self, list: &List) -> Result<Option<ListIndex>> {
        let mut index = self.index.take();
        if index.is_none() && self.memory.has_room_for(Coverage::empty(list).filter_bytes()) {
            index = self.lists.saved_index(&self.user, &self.name, &self.memory).await?;
            self.saved = index.as_ref().map(|index| index.coverage.clone());
        }
        Ok(index.filter(|index| index.suits(list)))
    }

    async fn start_again(&mut self, list: &List) -> Result<Option<ListIndex>> {
        self.saved = None;
        let Some(mut index) = ListIndex::empty(list, &self.memory) else { return Ok(None) };
        // A query may see only part of a transaction, so a recent addition is read from its own row.
        let now = self.env.now();
        if list.last_added_at.is_some_and(|time| now.since(time) < ADDITION_IS_RECENT_FOR) {
            index.coverage.additions -= 1;
            self.read_additions(&mut index, list).await?;
        }
        Ok(Some(index))
    }

    /// Takes in one page of the additions that the index lacks. Returns false if some have expired.
    async fn read_additions(&self, index: &mut ListIndex, list: &List) -> Result<bool> {
        if index.coverage.additions == list.additions {
            return Ok(true);
        }
        let first = index.coverage.additions + 1;
        let additions = self.lists.additions(&self.user, list, first).await?;
        let is_unbroken =
            (first..).zip(&additions).all(|(number, addition)| addition.number == number);
        if additions.is_empty() || !is_unbroken {
            return Ok(false);
        }
        for addition in additions {
            index.insert(&addition.members);
            index.coverage.additions = addition.number;
        }
        Ok(true)
    }

    /// Reads on through the list, for a fraction of a second.
    async fn read_more_members(&self, index: &mut ListIndex) -> Result<()> {
        let reads = match self.env.hosting() {
            Hosting::Lambda => 5,
            Hosting::Server => 50,
        };
        for _ in 0..reads {
            let after = match &index.coverage.members_read {
                MembersRead::None => None,
                MembersRead::Through(last) => Some(last.as_str()),
                MembersRead::All => break,
            };
            let page = self.lists.members(&self.user, &self.name, after, MEMBERS_PER_READ).await?;
            index.insert(&page.items);
            index.coverage.members_read = page.next.map_or(MembersRead::All, MembersRead::Through);
        }
        Ok(())
    }

    /// A failure is only logged, because an index can always be built again.
    async fn save_if_due(&mut self, index: &mut ListIndex) {
        if !self.is_save_due(&index.coverage) {
            return;
        }
        index.coverage.saved_at = self.env.now();
        match self.lists.save_index(&self.user, &self.name, index).await {
            Ok(()) => self.saved = Some(index.coverage.clone()),
            Err(error) => tracing::warn!(%error, list = self.name, "a list's index was not saved"),
        }
    }

    fn is_save_due(&self, coverage: &Coverage) -> bool {
        let Some(saved) = &self.saved else { return true };
        let is_newly_whole =
            coverage.members_read == MembersRead::All && saved.members_read != MembersRead::All;
        is_newly_whole
            || coverage.inserted >= saved.inserted + MAX_UNSAVED_MEMBERS
            || coverage.additions >= saved.additions + MAX_UNSAVED_ADDITIONS
            || self.env.now().since(saved.saved_at) >= SAVE_INTERVAL
    }
}
