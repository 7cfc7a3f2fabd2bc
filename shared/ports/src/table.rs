//! The table port: the subset of DynamoDB that every backend provides.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::ops::Bound;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{MAX_ITEM_BYTES, MAX_ITEMS, Result, Timestamp, rng};

/// A page of query results ends once it holds about this many bytes.
pub const PAGE_BYTES: usize = 1024 * 1024;

/// A page of a scan holds at most this many rows.
pub const SCAN_PAGE_ROWS: usize = 1_000;

const DEFAULT_PAGE_ROWS: usize = 1_000;
const MAX_PARTITION_KEY_BYTES: usize = 2_048;
const MAX_SORT_KEY_BYTES: usize = 1_024;
const MAX_TRANSACTION_BYTES: usize = 4_000_000;

/// A strongly consistent key-value store: every read sees every write that has returned.
///
/// An expired row counts as absent, in reads and in conditions alike.
#[async_trait]
pub trait Table: Send + Sync {
    async fn get(&self, key: &Key) -> Result<Option<Row>>;

    /// Returns the rows that exist, in any order.
    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Row>>;

    /// Returns the first page of a range. [`KeyRange::after`] gives the range for the next page.
    ///
    /// DynamoDB may end a page after any row, so only [`RowPage::more`] shows where the range ends.
    async fn query(&self, range: &KeyRange) -> Result<RowPage>;

    /// Returns a page of the whole table, in an order of the backend's choice. A row that exists
    /// throughout a scan is in exactly one page.
    ///
    /// Unlike any other read, this includes the expired rows that are still stored.
    async fn scan(&self, after: Option<&Key>) -> Result<ScanPage>;

    /// Applies the writes atomically. If any condition fails, nothing is written and the error is
    /// [`Conflict`](crate::Error::Conflict).
    async fn transact(&self, writes: Vec<Write>) -> Result<()>;

    /// Applies unconditional puts and deletes. This is not atomic, and on DynamoDB it costs half as
    /// much as a transaction.
    async fn write_many(&self, writes: Vec<Write>) -> Result<()>;

    /// Applies the steps in order, and starts none until the one before it is durable. A step is one
    /// conditional write, or any number of unconditional puts and deletes. No row is written twice.
    ///
    /// If a condition fails, the error is [`Conflict`](crate::Error::Conflict), and no later step is
    /// applied. After any error, the earlier steps may or may not have been.
    async fn write_in_order(&self, steps: Vec<Vec<Write>>) -> Result<()> {
        check_steps(&steps)?;
        for mut step in steps {
            if step.iter().any(Write::is_conditional) {
                self.transact(step).await?;
                continue;
            }
            let mut batches = Vec::new();
            while !step.is_empty() {
                let batch = step.split_off(step.len().saturating_sub(MAX_ITEMS));
                batches.push(self.write_many(batch));
            }
            try_join_all(batches).await?;
        }
        Ok(())
    }

    /// Returns once the row no longer meets the condition `seen`, or after `timeout`.
    async fn wait_for_change(&self, key: &Key, seen: Condition, timeout: Duration) -> Result<()>;

    /// Deletes up to `limit` expired rows to free their space, and returns how many it deleted.
    async fn sweep(&self, limit: usize) -> Result<usize>;

    /// Gives a little free space back to the disk, if the backend has one. Returns true if another
    /// call may free more.
    async fn shrink(&self) -> Result<bool> {
        Ok(false)
    }

    /// Overwrites a little of what deleted and replaced rows have left on the disk, if the backend
    /// has one. The first call gives `None`, and each returns what to give the next, until the end.
    async fn scrub(&self, _from: Option<u32>) -> Result<Option<u32>> {
        Ok(None)
    }
}

/// The address of a row. The rows of one partition are ordered by their sort keys.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl ToString) -> Self {
        Self { partition: partition.into(), sort: sort.to_string() }
    }
}

/// Identifies one write of a row, for optimistic locking.
///
/// A version is random, not a counter, so that a writer can tell its own write from another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version(pub i64);

impl Version {
    pub fn random() -> Self {
        Self(rng::any())
    }
}

pub type Counters = BTreeMap<String, i64>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub key: Key,
    pub value: Vec<u8>,
    pub version: Version,
    pub counters: Counters,
    /// In whole seconds.
    pub expires_at: Option<Timestamp>,
}

impl Row {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|time| time.seconds() <= now.seconds())
    }
}

/// What must be true of a row for a write to be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Always,
    /// The row does not exist, or has expired.
    Absent,
    /// The row exists, and has this version.
    Is(Version),
}

#[derive(Debug, Clone)]
pub enum Action {
    Put {
        value: Vec<u8>,
        version: Version,
        expires_at: Option<Timestamp>,
    },
    Delete,
    /// Adds to a row's counters, which start at zero.
    ///
    /// In a transaction with other writes, an addition is applied exactly once. As the only write
    /// it may be applied twice, because the backend retries it without an idempotency token.
    Add {
        amounts: Counters,
        expires_at: Option<Timestamp>,
    },
}

#[derive(Debug, Clone)]
pub struct Write {
    pub key: Key,
    pub action: Action,
    pub condition: Condition,
}

impl Write {
    pub fn put(key: Key, value: Vec<u8>) -> Self {
        let action = Action::Put { value, version: Version::random(), expires_at: None };
        Self { key, action, condition: Condition::Always }
    }

    pub fn delete(key: Key) -> Self {
        Self { key, action: Action::Delete, condition: Condition::Always }
    }

    pub fn add(key: Key, amounts: Counters) -> Self {
        let action = Action::Add { amounts, expires_at: None };
        Self { key, action, condition: Condition::Always }
    }

    pub fn when(self, condition: Condition) -> Self {
        Self { condition, ..self }
    }

    /// Makes the row expire at `time`, rounded down to the second.
    pub fn expiring_at(mut self, time: Timestamp) -> Self {
        if let Action::Put { expires_at, .. } | Action::Add { expires_at, .. } = &mut self.action {
            *expires_at = Some(time);
        }
        self
    }

    /// Returns the condition that the row will meet once this write has been applied.
    pub fn postcondition(&self) -> Condition {
        match self.action {
            Action::Put { version, .. } => Condition::Is(version),
            Action::Delete => Condition::Absent,
            Action::Add { .. } => Condition::Always,
        }
    }

    fn is_addition(&self) -> bool {
        matches!(self.action, Action::Add { .. })
    }

    fn is_conditional(&self) -> bool {
        self.condition != Condition::Always
    }

    fn size(&self) -> usize {
        let value_bytes = match &self.action {
            Action::Put { value, .. } => value.len(),
            Action::Delete | Action::Add { .. } => 0,
        };
        self.key.partition.len() + self.key.sort.len() + value_bytes
    }
}

/// Selects rows of one partition, in the byte order of their sort keys.
#[derive(Debug, Clone)]
pub struct KeyRange {
    pub partition: String,
    pub lower: Bound<String>,
    pub upper: Bound<String>,
    pub descending: bool,
    /// The most rows in a page.
    pub limit: usize,
}

impl KeyRange {
    pub fn all(partition: impl Into<String>) -> Self {
        Self {
            partition: partition.into(),
            lower: Bound::Unbounded,
            upper: Bound::Unbounded,
            descending: false,
            limit: DEFAULT_PAGE_ROWS,
        }
    }

    /// Sets the lowest sort key, which is included.
    pub fn from(self, sort: impl Into<String>) -> Self {
        Self { lower: Bound::Included(sort.into()), ..self }
    }

    /// Sets the highest sort key, which is included.
    pub fn through(self, sort: impl Into<String>) -> Self {
        Self { upper: Bound::Included(sort.into()), ..self }
    }

    /// Selects the sort keys that begin with `prefix` and a slash.
    pub fn under(self, prefix: impl Display) -> Self {
        let lower = Bound::Included(format!("{prefix}/"));
        // `0` is the character after `/`.
        let upper = Bound::Excluded(format!("{prefix}0"));
        Self { lower, upper, ..self }
    }

    pub fn descending(self) -> Self {
        Self { descending: true, ..self }
    }

    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Returns the rest of the range after `cursor`, the sort key of the last row that was read.
    ///
    /// Cursors come from clients, so one that is invalid or would widen the range is ignored.
    pub fn after(mut self, cursor: Option<&str>) -> Self {
        let Some(cursor) = cursor.filter(|cursor| is_valid_sort_key(cursor)) else {
            return self;
        };
        let start = if self.descending { &mut self.upper } else { &mut self.lower };
        let narrows_range = match &*start {
            Bound::Included(old) | Bound::Excluded(old) if self.descending => {
                cursor <= old.as_str()
            }
            Bound::Included(old) | Bound::Excluded(old) => cursor >= old.as_str(),
            Bound::Unbounded => true,
        };
        if narrows_range {
            *start = Bound::Excluded(cursor.into());
        }
        self
    }
}

#[derive(Debug, Default)]
pub struct RowPage {
    pub rows: Vec<Row>,
    /// Whether the range may have more rows after this page. It is false for an empty page.
    pub more: bool,
}

#[derive(Debug, Default)]
pub struct ScanPage {
    pub rows: Vec<Row>,
    /// The key after which the next page starts, or `None` if this page is the last.
    pub last_key: Option<Key>,
}

fn is_valid_sort_key(sort: &str) -> bool {
    (1..=MAX_SORT_KEY_BYTES).contains(&sort.len())
}

fn is_valid_partition_key(partition: &str) -> bool {
    (1..=MAX_PARTITION_KEY_BYTES).contains(&partition.len())
}

/// Checks the limits of [`Table::get`] and [`Table::get_many`].
pub fn check_keys<'a>(keys: impl ExactSizeIterator<Item = &'a Key>) -> Result<()> {
    require(keys.len() <= MAX_ITEMS, "100 rows in a call")?;
    let mut seen = HashSet::with_capacity(keys.len());
    for key in keys {
        require(is_valid_partition_key(&key.partition), "a partition key of 1 to 2048 bytes")?;
        require(is_valid_sort_key(&key.sort), "a sort key of 1 to 1024 bytes")?;
        let is_first_use = seen.insert(key);
        require(is_first_use, "each row once in a call")?;
    }
    Ok(())
}

/// Checks the limits of [`Table::transact`].
pub fn check_transaction(writes: &[Write]) -> Result<()> {
    check_rows(writes)?;
    let has_conditional_addition =
        writes.iter().any(|write| write.is_addition() && write.is_conditional());
    require(!has_conditional_addition, "no condition on an addition")?;
    let total_bytes: usize = writes.iter().map(Write::size).sum();
    require(total_bytes <= MAX_TRANSACTION_BYTES, "4 MB in a transaction")
}

/// Checks the limits of [`Table::write_many`].
pub fn check_batch(writes: &[Write]) -> Result<()> {
    check_rows(writes)?;
    let needs_transaction =
        writes.iter().any(|write| write.is_addition() || write.is_conditional());
    require(!needs_transaction, "no condition or addition in a batch")
}

/// Checks the limits of [`Table::write_in_order`].
pub fn check_steps(steps: &[Vec<Write>]) -> Result<()> {
    for step in steps {
        match &step[..] {
            [write] if write.is_conditional() => check_transaction(step)?,
            writes => writes.chunks(MAX_ITEMS).try_for_each(check_batch)?,
        }
    }
    Ok(())
}

fn check_rows(writes: &[Write]) -> Result<()> {
    check_keys(writes.iter().map(|write| &write.key))?;
    require(writes.iter().all(|write| write.size() <= MAX_ITEM_BYTES), "400 KB in a row")
}
