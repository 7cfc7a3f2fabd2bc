//! A list is a header row and a row for each member, so its size does not slow matching.

mod additions;
mod saved_index;

use std::collections::{BTreeSet, HashSet};

use bellhook_model::UserId;
use bellhook_model::filter::{Membership, Memberships};
use bellhook_model::list::{List, MAX_MEMBER_BYTES, check_name};
use bellhook_ports::{Key, KeyRange, MAX_ITEMS, Result, Write};

use crate::db::{Contention, Db, Page, Versioned, put};
use crate::environment::Environment;

/// Every transaction on members also writes the header, and may record an addition.
const MEMBERS_PER_TRANSACTION: usize = MAX_ITEMS - 2;

fn headers_partition(user: &UserId) -> String {
    format!("lists/{user}")
}

fn header_key(user: &UserId, name: &str) -> Key {
    Key::new(headers_partition(user), name)
}

fn members_partition(user: &UserId, name: &str) -> String {
    format!("members/{user}/{name}")
}

fn member_key(user: &UserId, name: &str, member: &str) -> Key {
    Key::new(members_partition(user, name), member)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListEdit {
    Add,
    Remove,
}

pub struct EditedList {
    pub list: List,
    /// How many members were really added or removed.
    pub changed: u64,
}

/// The result of one step of removing a deleted list's members.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EmptyingProgress {
    /// The list is not marked as deleted, so nothing was removed.
    NotDeleted,
    MoreToRemove,
    Gone,
}

#[derive(Clone)]
pub struct ListRepo {
    db: Db,
    env: Environment,
}

impl ListRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        Self { db: db.clone(), env: env.clone() }
    }

    /// Returns `None` for a list that is being deleted, as for one that does not exist.
    pub async fn get(&self, user: &UserId, name: &str) -> Result<Option<List>> {
        if check_name(name).is_err() {
            return Ok(None);
        }
        let list = self.db.get::<List>(&header_key(user, name)).await?;
        Ok(list.filter(|list| !list.deleted))
    }

    pub async fn list(
        &self,
        user: &UserId,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<List>> {
        self.db.partition_page(headers_partition(user), cursor, limit).await
    }

    /// Returns the names of all the user's lists, other than those that are being deleted.
    pub async fn names(&self, user: &UserId) -> Result<BTreeSet<String>> {
        let lists: Vec<List> = self.db.all(KeyRange::all(headers_partition(user))).await?;
        Ok(lists.into_iter().filter(|list| !list.deleted).map(|list| list.name).collect())
    }

    pub async fn members(
        &self,
        user: &UserId,
        name: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<String>> {
        let range = KeyRange::all(members_partition(user, name)).after(cursor).limit(limit);
        self.db.full_page(range).await
    }

    /// Returns those of the `candidates` whose member is in its list.
    pub async fn memberships(
        &self,
        user: &UserId,
        candidates: HashSet<Membership>,
    ) -> Result<Memberships> {
        let candidates: Vec<_> = candidates
            .into_iter()
            .filter(|candidate| (1..=MAX_MEMBER_BYTES).contains(&candidate.member.len()))
            .collect();
        let keys: Vec<_> = candidates
            .iter()
            .map(|candidate| member_key(user, &candidate.list, &candidate.member))
            .collect();
        let rows = self.db.get_many::<String>(&keys).await?;
        let found = candidates.into_iter().zip(rows).filter(|(_, row)| row.is_some());
        Ok(found.map(|(membership, _)| membership).collect())
    }

    /// Adds or removes members, creating the list if needed. A list that is being deleted is
    /// returned unchanged.
    pub async fn edit(
        &self,
        user: &UserId,
        name: &str,
        edit: ListEdit,
        members: &BTreeSet<String>,
    ) -> Result<EditedList> {
        let keys: Vec<_> = members.iter().map(|member| member_key(user, name, member)).collect();
        let mut remaining = keys.as_slice();
        let mut changed = 0;
        loop {
            let (chunk, rest) = remaining.split_at(remaining.len().min(MEMBERS_PER_TRANSACTION));
            let edited = self.edit_chunk(user, name, edit, chunk).await?;
            changed += edited.changed;
            if edited.list.deleted || rest.is_empty() {
                return Ok(EditedList { list: edited.list, changed });
            }
            remaining = rest;
        }
    }

    /// Changes the members and the list's size in one transaction, which keeps the size exact.
    async fn edit_chunk(
        &self,
        user: &UserId,
        name: &str,
        edit: ListEdit,
        member_keys: &[Key],
    ) -> Result<EditedList> {
        let header_key = header_key(user, name);
        let mut contention = Contention::default();
        loop {
            let Versioned { record, unchanged } = self.db.get_versioned(&header_key).await?;
            let mut list = record.unwrap_or_else(|| List::new(name, self.env.now()));
            if list.deleted {
                return Ok(EditedList { list, changed: 0 });
            }

            let stored = self.db.get_many::<String>(member_keys).await?;
            let mut writes = Vec::new();
            for (key, member) in member_keys.iter().zip(stored) {
                match edit {
                    ListEdit::Add if member.is_none() => writes.push(put(key.clone(), &key.sort)),
                    ListEdit::Remove if member.is_some() => writes.push(Write::delete(key.clone())),
                    _ => {}
                }
            }
            let changed = writes.len() as u64;
            list.size = match edit {
                ListEdit::Add => list.size + changed,
                ListEdit::Remove => list.size.saturating_sub(changed),
            };
            if edit == ListEdit::Add && changed > 0 {
                let added = writes.iter().map(|write| write.key.sort.clone()).collect();
                writes.push(self.record_addition(user, &mut list, added));
            }
            writes.push(put(header_key.clone(), &list).when(unchanged));
            if self.db.commit(writes, &mut contention).await? {
                return Ok(EditedList { list, changed });
            }
        }
    }

    /// Returns the write that marks a list as deleted, or `None` if there is no list to delete.
    pub(crate) async fn mark_deleted_write(
        &self,
        user: &UserId,
        name: &str,
    ) -> Result<Option<Write>> {
        let key = header_key(user, name);
        let Versioned { record, unchanged } = self.db.get_versioned::<List>(&key).await?;
        let Some(mut list) = record.filter(|list| !list.deleted) else { return Ok(None) };
        list.deleted = true;
        Ok(Some(put(key, &list).when(unchanged)))
    }

    /// Removes some members of a deleted list or, once it has none, the list itself.
    pub async fn remove_some_members(&self, user: &UserId, name: &str) -> Result<EmptyingProgress> {
        let key = header_key(user, name);
        let Versioned { record, unchanged } = self.db.get_versioned::<List>(&key).await?;
        let Some(list) = record else { return Ok(EmptyingProgress::Gone) };
        if !list.deleted {
            return Ok(EmptyingProgress::NotDeleted);
        }

        let range = KeyRange::all(members_partition(user, name)).limit(MEMBERS_PER_TRANSACTION);
        let members = self.db.table.query(&range).await?.rows;
        let is_empty = members.is_empty();
        let mut writes: Vec<_> = members.into_iter().map(|row| Write::delete(row.key)).collect();
        // The condition on the header stops a late repeat of this step from emptying a new list
        // that has the same name.
        let header_write = if is_empty { Write::delete(key) } else { put(key, &list) };
        writes.push(header_write.when(unchanged));

        let is_committed = self.db.commit(writes, &mut Contention::default()).await?;
        if is_committed && is_empty {
            return Ok(EmptyingProgress::Gone);
        }
        Ok(EmptyingProgress::MoreToRemove)
    }
}
