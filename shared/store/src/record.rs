//! Rows as typed values: one byte of format version, then JSON.

use bellhook_model::chance;
use std::collections::HashMap;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ports::{Condition, Key, MAX_ITEMS, Range, Row, Write};
use crate::{Error, Result, Store};

const FORMAT: u8 = 1;

pub fn put(key: Key, record: &impl Serialize) -> Write {
    let mut value = Vec::with_capacity(128);
    value.push(FORMAT);
    serde_json::to_writer(&mut value, record).expect("records have string keys only");
    Write::put(key, value)
}

pub fn decode<T: DeserializeOwned>(row: &Row) -> Result<T> {
    let unreadable =
        |why: String| Error::Unreadable(format!("a row of {}: {why}", row.key.partition));
    match row.value.split_first() {
        Some((&FORMAT, json)) => {
            serde_json::from_slice(json).map_err(|e| unreadable(e.to_string()))
        }
        _ => Err(unreadable("it was written by a newer version of Bellhook".into())),
    }
}

/// Part of a list, and the cursor for the rest.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// Spaces out the tries of a compare-and-swap loop, and ends it if it never wins.
#[derive(Default)]
pub struct Contention {
    losses: u64,
}

impl Contention {
    const MAX_LOSSES: u64 = 300;

    pub async fn back_off(&mut self) -> Result<()> {
        self.losses += 1;
        if self.losses > Self::MAX_LOSSES {
            return Err(Error::unavailable("too many writers at once"));
        }
        let longest = 500 * self.losses.min(60);
        tokio::time::sleep(Duration::from_micros(chance::between(0..longest))).await;
        Ok(())
    }
}

impl Store {
    pub(crate) async fn read<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        Ok(self.read_to_change(key).await?.0)
    }

    /// The record, and the condition that it is still as it was read.
    pub(crate) async fn read_to_change<T: DeserializeOwned>(
        &self,
        key: &Key,
    ) -> Result<(Option<T>, Condition)> {
        Ok(match self.table.get(key).await? {
            Some(row) => (Some(decode(&row)?), Condition::Is(row.version)),
            None => (None, Condition::Absent),
        })
    }

    /// The record at each of `keys`, which must differ, in their order.
    pub(crate) async fn read_many<T: DeserializeOwned>(
        &self,
        keys: &[Key],
    ) -> Result<Vec<Option<T>>> {
        let mut found = HashMap::new();
        for keys in keys.chunks(MAX_ITEMS) {
            for row in self.table.get_many(keys).await? {
                let record = decode(&row)?;
                found.insert(row.key, record);
            }
        }
        Ok(keys.iter().map(|key| found.remove(key)).collect())
    }

    pub(crate) async fn page<T: DeserializeOwned>(&self, range: Range) -> Result<Page<T>> {
        let page = self.table.query(&range).await?;
        let next = page.rows.last().filter(|_| page.more).map(|row| row.key.sort.clone());
        Ok(Page { items: page.rows.iter().map(decode).collect::<Result<_>>()?, next })
    }

    /// Every row of the range, fetched `range.limit` at a time and only as they are wanted.
    pub(crate) fn rows(&self, range: Range) -> impl Stream<Item = Result<Row>> + Send + Unpin {
        let pages = stream::try_unfold(Some(range), move |range: Option<Range>| async move {
            let Some(range) = range else { return Ok(None) };
            let page = self.table.query(&range).await?;
            let last = page.rows.last().filter(|_| page.more);
            let rest = last.map(|last| range.after(Some(&last.key.sort)));
            Ok::<_, Error>(Some((stream::iter(page.rows.into_iter().map(Ok)), rest)))
        });
        Box::pin(pages.try_flatten())
    }

    pub(crate) async fn read_all<T: DeserializeOwned>(&self, range: Range) -> Result<Vec<T>> {
        let (mut rows, mut records) = (self.rows(range), Vec::new());
        while let Some(row) = rows.try_next().await? {
            records.push(decode(&row)?);
        }
        Ok(records)
    }

    /// Any number of unconditional writes. Of two to one row, the later counts.
    pub(crate) async fn write_all(&self, mut writes: Vec<Write>) -> Result<()> {
        writes.reverse();
        writes.sort_by(|a, b| a.key.cmp(&b.key));
        writes.dedup_by(|a, b| a.key == b.key);
        let batches = pack(writes, MAX_ITEMS, |_| 0).map(|batch| self.table.write_many(batch));
        futures_util::future::try_join_all(batches).await.map(drop)
    }

    /// One try of a compare-and-swap loop: false if it lost, and should read again.
    pub(crate) async fn commit(
        &self,
        writes: Vec<Write>,
        contention: &mut Contention,
    ) -> Result<bool> {
        match self.table.transact(writes).await {
            Err(Error::Conflict) => contention.back_off().await.map(|()| false),
            result => result.map(|()| true),
        }
    }

    /// Reads one record, lets `change` say what to write, and starts over if it changed meanwhile.
    pub(crate) async fn update<T: DeserializeOwned, R>(
        &self,
        key: &Key,
        mut change: impl FnMut(Option<T>) -> (Option<Write>, R),
    ) -> Result<R> {
        let mut contention = Contention::default();
        loop {
            let (record, unchanged) = self.read_to_change(key).await?;
            let (write, result) = change(record);
            let Some(write) = write else { return Ok(result) };
            if self.commit(vec![write.when(unchanged)], &mut contention).await? {
                return Ok(result);
            }
        }
    }
}

/// What events may take up in one row or message, leaving room for what goes around them.
const PACK_BYTES: usize = 350_000;

/// Splits items, in order, into groups that each fit a row or a message.
pub fn pack<T>(
    items: impl IntoIterator<Item = T>,
    max_count: usize,
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter().peekable();
    std::iter::from_fn(move || {
        let first = items.next()?;
        let mut bytes = size(&first);
        let mut group = vec![first];
        while let Some(item) =
            items.next_if(|item| group.len() < max_count && bytes + size(item) <= PACK_BYTES)
        {
            bytes += size(&item);
            group.push(item);
        }
        Some(group)
    })
}
