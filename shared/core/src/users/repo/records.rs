//! Each user's record, and the index that finds a user by name.

use std::collections::BTreeSet;

use bellhook_model::UserId;
use bellhook_model::user::{UserFields, UserRecord};
use bellhook_ports::{Error, Key, Result, Write};
use serde::{Deserialize, Serialize};

use super::{UserRepo, registration_write};
use crate::db::{Contention, Versioned, put};

pub(super) const NAMES_PARTITION: &str = "user-names";
pub(super) const UNKNOWN_PARTITION: &str = "unknown-users";

pub(super) fn record_key(user: &UserId) -> Key {
    Key::new(format!("user/{user}"), "record")
}

/// The row that marks a user who was sent events without having a record.
pub(super) fn unknown_key(user: &UserId) -> Key {
    Key::new(UNKNOWN_PARTITION, user)
}

fn name_key(term: &str, user: &UserId) -> Key {
    Key::new(NAMES_PARTITION, format!("{term}/{user}"))
}

/// A row of the index. A user has one for each of their search terms.
#[derive(Serialize, Deserialize)]
pub(super) struct NameEntry {
    pub term: String,
    pub user: UserId,
}

fn terms_of(record: Option<&UserRecord>, user: &UserId) -> BTreeSet<String> {
    record.map(|record| record.search_terms(user)).unwrap_or_default()
}

/// Returns the writes that bring the index from one state of a record to another.
fn index_writes(
    user: &UserId,
    before: Option<&UserRecord>,
    after: Option<&UserRecord>,
) -> Vec<Write> {
    let old_terms = terms_of(before, user);
    let new_terms = terms_of(after, user);
    let mut writes = Vec::new();
    for term in old_terms.difference(&new_terms) {
        writes.push(Write::delete(name_key(term, user)));
    }
    for term in new_terms.difference(&old_terms) {
        let entry = NameEntry { term: term.clone(), user: user.clone() };
        writes.push(put(name_key(term, user), &entry));
    }
    writes
}

impl UserRepo {
    /// A user has no record until the admin stores one, and works without it.
    pub async fn record(&self, user: &UserId) -> Result<Option<UserRecord>> {
        self.db.get(&record_key(user)).await
    }

    /// Adds or replaces the user's record. `edit` is given the stored one, and runs again after a
    /// conflict.
    pub async fn put_record<E: From<Error>>(
        &self,
        user: &UserId,
        edit: impl Fn(Option<&UserRecord>) -> Result<UserFields, E>,
    ) -> Result<(), E> {
        self.check_not_being_erased(user).await?;
        let key = record_key(user);
        let mut contention = Contention::default();
        loop {
            let Versioned { record: before, unchanged } =
                self.db.get_versioned::<UserRecord>(&key).await?;
            let fields = edit(before.as_ref())?;
            if let Some(stored) = &before
                && stored.name == fields.name
                && stored.metadata == fields.metadata
            {
                return Ok(());
            }
            let now = self.env.now();
            let after = UserRecord {
                name: fields.name,
                metadata: fields.metadata,
                created_at: before.as_ref().map_or(now, |stored| stored.created_at),
                updated_at: now,
            };
            let mut writes = index_writes(user, before.as_ref(), Some(&after));
            if before.is_none() {
                writes.push(registration_write(user));
                writes.push(Write::delete(unknown_key(user)));
            }
            writes.push(put(key.clone(), &after).when(unchanged));
            if self.db.commit(writes, &mut contention).await? {
                return Ok(());
            }
        }
    }

    /// Deletes the user's record, and takes them out of the index of names and of unknown users.
    pub async fn delete_record(&self, user: &UserId) -> Result<()> {
        let key = record_key(user);
        let mut contention = Contention::default();
        loop {
            let Versioned { record, unchanged } = self.db.get_versioned(&key).await?;
            let mut writes = index_writes(user, record.as_ref(), None);
            writes.push(Write::delete(unknown_key(user)));
            writes.push(Write::delete(key.clone()).when(unchanged));
            if self.db.commit(writes, &mut contention).await? {
                return Ok(());
            }
        }
    }
}
