//! Typed access to the table, for the repositories. A row is one byte of [`Format`], then JSON.
//!
//! Keys are made of parts joined by slashes. Only a key's last part may contain a slash itself.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::time::DAY;
use bellhook_ports::{Condition, Error, Key, KeyRange, MAX_ITEMS, Result, Row, Table, Write, rng};
use futures_util::future::try_join_all;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::environment::Hosting;
use crate::pack::pack;

/// The first byte of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Format {
    Json = 1,
    /// Plain JSON too, but version 0.1 refuses to read it, and so cannot change the row.
    FencedJson = 2,
    /// JSON compressed with Zstandard.
    Compressed = 3,
}

impl Format {
    pub fn of(row: &Row) -> Option<Self> {
        Self::from_repr(*row.value.first()?)
    }
}

/// DynamoDB bills each started kilobyte. A smaller value fits in one, with its key and attributes.
const COMPRESS_FROM_BYTES: usize = 800;
const COMPRESSION_LEVEL: i32 = 1;

/// How long failed deliveries, dead letters and replays are kept. No queue keeps a message as long.
pub const FAILURE_RETENTION: Duration = DAY.saturating_mul(30);

/// The key of a row that has a partition to itself, which spreads the load on DynamoDB.
pub fn single_row_key(partition: String) -> Key {
    Key::new(partition, "-")
}

/// The key of a row that belongs to the whole installation, and not to a user.
pub fn instance_key(name: &str) -> Key {
    Key::new("instance", name)
}

/// Pads a number with zeros, so that sort keys order numerically.
pub fn sortable(number: u64) -> String {
    format!("{number:020}")
}

/// Returns the write that stores `record` at `key`.
pub fn put(key: Key, record: &impl Serialize) -> Write {
    Write::put(key, encode(Format::Json, record))
}

/// Is like [`put`], for a row that version 0.1 must no longer read.
pub fn put_fenced(key: Key, record: &impl Serialize) -> Write {
    Write::put(key, encode(Format::FencedJson, record))
}

fn encode(format: Format, record: &impl Serialize) -> Vec<u8> {
    let mut value = Vec::with_capacity(128);
    value.push(format as u8);
    serde_json::to_writer(&mut value, record).expect("records have string keys only");
    value
}

fn compress(json: &[u8]) -> Vec<u8> {
    let compressed = zstd::bulk::compress(json, COMPRESSION_LEVEL);
    let mut value = vec![Format::Compressed as u8];
    value.extend(compressed.expect("compressing in memory cannot fail"));
    value
}

pub fn decode<T: DeserializeOwned>(row: &Row) -> Result<T> {
    serde_json::from_slice(&json_bytes(row)?).map_err(|error| unreadable(row, error))
}

/// Returns a row's record as text.
pub fn json_of(row: &Row) -> Result<String> {
    String::from_utf8(json_bytes(row)?.into_owned()).map_err(|error| unreadable(row, error))
}

fn json_bytes(row: &Row) -> Result<Cow<'_, [u8]>> {
    match Format::of(row) {
        Some(Format::Json | Format::FencedJson) => Ok(Cow::Borrowed(&row.value[1..])),
        Some(Format::Compressed) => {
            let json = zstd::decode_all(&row.value[1..]).map_err(|error| unreadable(row, error))?;
            Ok(Cow::Owned(json))
        }
        None => Err(unreadable(row, "it was written by a newer version of Bellhook")),
    }
}

fn unreadable(row: &Row, reason: impl Display) -> Error {
    Error::Unreadable(format!("a row of {}: {reason}", row.key.partition))
}

/// Returns the write that gives an unchanged row another record, and keeps its format and expiry.
fn replacement_write(row: &Row, json: &str) -> Write {
    let value = match Format::of(row) {
        Some(Format::Compressed) => compress(json.as_bytes()),
        _ => [&row.value[..1], json.as_bytes()].concat(),
    };
    let write = Write::put(row.key.clone(), value).when(Condition::Is(row.version));
    match row.expires_at {
        Some(time) => write.expiring_at(time),
        None => write,
    }
}

/// Part of a list.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The cursor for the next page, if there may be one.
    pub next: Option<String>,
}

/// A record as it was read for a compare-and-swap.
pub struct Versioned<T> {
    pub record: Option<T>,
    /// Holds for as long as nobody else writes the row.
    pub unchanged: Condition,
}

/// What the closure given to [`Db::update`] decided, with the value for `update` to return.
pub enum Update<R> {
    Write(Write, R),
    Keep(R),
}

/// The backoff of a compare-and-swap loop.
#[derive(Default)]
pub struct Contention {
    conflicts: u64,
}

impl Contention {
    const MAX_CONFLICTS: u64 = 300;

    /// Waits a short random time after a conflict, and fails once there have been too many.
    pub async fn back_off(&mut self) -> Result<()> {
        self.conflicts += 1;
        if self.conflicts > Self::MAX_CONFLICTS {
            return Err(Error::unavailable("too many writers at once"));
        }
        let max_micros = 500 * self.conflicts.min(60);
        tokio::time::sleep(Duration::from_micros(rng::between(0..max_micros))).await;
        Ok(())
    }
}

#[derive(Clone)]
pub struct Db {
    pub table: Arc<dyn Table>,
    hosting: Hosting,
}

impl Db {
    pub fn new(table: Arc<dyn Table>, hosting: Hosting) -> Self {
        Self { table, hosting }
    }

    /// Is like [`put`], for a record that may be large. On AWS, where bytes cost more than the time
    /// to compress them, a large one is compressed.
    pub fn put_large(&self, key: Key, record: &impl Serialize) -> Write {
        let plain = encode(Format::Json, record);
        if self.hosting == Hosting::Server || plain.len() < COMPRESS_FROM_BYTES {
            return Write::put(key, plain);
        }
        Write::put(key, compress(&plain[1..]))
    }

    pub async fn exists(&self, key: &Key) -> Result<bool> {
        Ok(self.table.get(key).await?.is_some())
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        Ok(self.get_versioned(key).await?.record)
    }

    pub async fn get_versioned<T: DeserializeOwned>(&self, key: &Key) -> Result<Versioned<T>> {
        let Some(row) = self.table.get(key).await? else {
            return Ok(Versioned { record: None, unchanged: Condition::Absent });
        };
        Ok(Versioned { record: Some(decode(&row)?), unchanged: Condition::Is(row.version) })
    }

    /// Returns the record at each key, in the order of `keys`. The keys must be distinct.
    pub async fn get_many<T: DeserializeOwned>(&self, keys: &[Key]) -> Result<Vec<Option<T>>> {
        self.get_many_where(keys, |_| Ok(true)).await
    }

    /// Is like [`Self::get_many`]. A row that is not wanted counts as absent, and is not parsed.
    pub async fn get_many_where<T: DeserializeOwned>(
        &self,
        keys: &[Key],
        is_wanted: impl Fn(&Row) -> Result<bool>,
    ) -> Result<Vec<Option<T>>> {
        let mut found = HashMap::new();
        let reads = keys.chunks(MAX_ITEMS).map(|keys| self.table.get_many(keys));
        for row in try_join_all(reads).await?.into_iter().flatten() {
            if is_wanted(&row)? {
                let record = decode(&row)?;
                found.insert(row.key, record);
            }
        }
        Ok(keys.iter().map(|key| found.remove(key)).collect())
    }

    /// Returns the first page of a range. It may be short of `range.limit` though more rows follow.
    pub async fn page<T: DeserializeOwned>(&self, range: KeyRange) -> Result<Page<T>> {
        let page = self.table.query(&range).await?;
        let items = page.rows.iter().map(decode).collect::<Result<_>>()?;
        let next = page.rows.last().filter(|_| page.more).map(|row| row.key.sort.clone());
        Ok(Page { items, next })
    }

    /// Is like [`Self::page`], but reads on until it has `range.limit` records or the range ends.
    pub async fn full_page<T: DeserializeOwned>(&self, range: KeyRange) -> Result<Page<T>> {
        let mut page = self.page(range.clone()).await?;
        while page.next.is_some() && page.items.len() < range.limit {
            let missing = range.limit - page.items.len();
            let rest = self.page(range.clone().after(page.next.as_deref()).limit(missing)).await?;
            page.items.extend(rest.items);
            page.next = rest.next;
        }
        Ok(page)
    }

    /// Returns up to `limit` records of a partition, from just after `cursor`.
    pub async fn partition_page<T: DeserializeOwned>(
        &self,
        partition: impl Into<String>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<T>> {
        self.page(KeyRange::all(partition).after(cursor).limit(limit)).await
    }

    /// Streams every row of a range, fetching `range.limit` rows at a time as they are needed.
    pub fn rows(&self, range: KeyRange) -> impl Stream<Item = Result<Row>> + Send + Unpin {
        let pages = stream::try_unfold(Some(range), move |range: Option<KeyRange>| async move {
            let Some(range) = range else { return Ok(None) };
            let page = self.table.query(&range).await?;
            let last_row = page.rows.last().filter(|_| page.more);
            let next_range = last_row.map(|row| range.after(Some(&row.key.sort)));
            let rows = stream::iter(page.rows.into_iter().map(Ok));
            Ok::<_, Error>(Some((rows, next_range)))
        });
        Box::pin(pages.try_flatten())
    }

    /// Is like [`Self::rows`], and decodes each row.
    pub fn records<T: DeserializeOwned>(
        &self,
        range: KeyRange,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin {
        self.rows(range).map(|row| decode(&row?))
    }

    /// Returns every record of a range.
    pub async fn all<T: DeserializeOwned>(&self, range: KeyRange) -> Result<Vec<T>> {
        self.records(range).try_collect().await
    }

    /// Applies one unconditional write.
    pub async fn write(&self, write: Write) -> Result<()> {
        self.table.write_many(vec![write]).await
    }

    /// Applies any number of unconditional writes, not atomically. If several are to the same row,
    /// the last one wins.
    pub async fn write_all(&self, mut writes: Vec<Write>) -> Result<()> {
        // The sort is stable, and `dedup_by` keeps the first of each run.
        writes.reverse();
        writes.sort_by(|a, b| a.key.cmp(&b.key));
        writes.dedup_by(|a, b| a.key == b.key);
        let batches = pack(writes, MAX_ITEMS, |_| 0);
        try_join_all(batches.map(|batch| self.table.write_many(batch))).await?;
        Ok(())
    }

    /// Deletes every row of a range, not atomically.
    pub async fn delete_range(&self, range: KeyRange) -> Result<()> {
        loop {
            let rows = self.table.query(&range).await?.rows;
            if rows.is_empty() {
                return Ok(());
            }
            self.write_all(rows.into_iter().map(|row| Write::delete(row.key)).collect()).await?;
        }
    }

    /// Applies the writes atomically. Returns false, having written nothing, if a condition failed.
    pub async fn try_transact(&self, writes: Vec<Write>) -> Result<bool> {
        match self.table.transact(writes).await {
            Ok(()) => Ok(true),
            Err(Error::Conflict) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Makes one try of a compare-and-swap loop. After a conflict it backs off and returns false,
    /// and the caller should read again.
    pub async fn commit(&self, writes: Vec<Write>, contention: &mut Contention) -> Result<bool> {
        let is_committed = self.try_transact(writes).await?;
        if !is_committed {
            contention.back_off().await?;
        }
        Ok(is_committed)
    }

    /// Runs a compare-and-swap loop on one row. `decide` runs again after each conflict.
    pub async fn update<T: DeserializeOwned, R>(
        &self,
        key: &Key,
        mut decide: impl FnMut(Option<T>) -> Update<R>,
    ) -> Result<R> {
        let mut contention = Contention::default();
        loop {
            let Versioned { record, unchanged } = self.get_versioned(key).await?;
            match decide(record) {
                Update::Keep(result) => return Ok(result),
                Update::Write(write, result) => {
                    if self.commit(vec![write.when(unchanged)], &mut contention).await? {
                        return Ok(result);
                    }
                }
            }
        }
    }

    /// Is like [`Self::update`], for the text of a record of any type. `edit` returns `None` to
    /// leave the row alone. Returns whether it was written.
    pub async fn edit_json(
        &self,
        mut row: Row,
        edit: impl Fn(&str) -> Option<String>,
    ) -> Result<bool> {
        let mut contention = Contention::default();
        loop {
            let Some(edited) = edit(&json_of(&row)?) else { return Ok(false) };
            if self.commit(vec![replacement_write(&row, &edited)], &mut contention).await? {
                return Ok(true);
            }
            let Some(current) = self.table.get(&row.key).await? else { return Ok(false) };
            row = current;
        }
    }

    /// Decodes a record and stores it again, which brings an old row into the current form.
    pub async fn rewrite<T: Serialize + DeserializeOwned>(&self, key: &Key) -> Result<()> {
        let write_back = |record: Option<T>| match record {
            Some(record) => Update::Write(put(key.clone(), &record), ()),
            None => Update::Keep(()),
        };
        self.update(key, write_back).await
    }
}
