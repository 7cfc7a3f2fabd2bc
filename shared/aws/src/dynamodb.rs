//! The table port.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::types::{
    Delete, DeleteRequest, KeysAndAttributes, Put, PutRequest, ReturnValuesOnConditionCheckFailure,
    TransactWriteItem, Update, WriteRequest,
};
use aws_sdk_dynamodb::{Client, Error as Dynamo};
use bellhook_store::ports::{
    Action, Clock, Condition, Key, Range, Row, Rows, Table, Write, check_batch, check_keys,
    check_transaction,
};
use bellhook_store::{Error, Result};
use futures_util::future::try_join_all;
use tokio::time::Instant;

use crate::item::{self, Item};
use crate::{Leftovers, unavailable};

const MAX_BATCH_WRITE: usize = 25;

/// Waiting for a change is polling, which slows down while nothing happens.
const FIRST_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

pub struct DynamoTable {
    client: Client,
    name: String,
    clock: Arc<dyn Clock>,
}

impl DynamoTable {
    pub fn new(client: Client, name: String, clock: Arc<dyn Clock>) -> Self {
        Self { client, name, clock }
    }

    fn live_rows(&self, items: Vec<Item>) -> impl Iterator<Item = Row> + use<> {
        let now = self.clock.now();
        items.into_iter().filter_map(move |item| item::to_row(item, now))
    }

    /// A plain write, which costs half of what a transaction of one does.
    async fn write_one(&self, write: &Write) -> Result<(), Dynamo> {
        if let Action::Add { amounts, expires_at } = &write.action {
            let (expression, names, values) = item::addition(amounts, *expires_at);
            let update = self
                .client
                .update_item()
                .table_name(&self.name)
                .set_key(Some(item::key(&write.key)));
            update
                .update_expression(expression)
                .set_expression_attribute_names(names)
                .set_expression_attribute_values(values)
                .send()
                .await?;
            return Ok(());
        }
        let (condition, values) = item::expression(write.condition, self.clock.now());
        let Action::Put { value, version, expires_at } = &write.action else {
            let delete = self
                .client
                .delete_item()
                .table_name(&self.name)
                .set_key(Some(item::key(&write.key)));
            delete
                .set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .send()
                .await?;
            return Ok(());
        };
        let put = (self.client.put_item().table_name(&self.name))
            .set_item(Some(item::whole(&write.key, value.clone(), *version, *expires_at)))
            .set_condition_expression(condition)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        match put.send().await.map_err(Dynamo::from) {
            // The SDK retried a write that had gone through, and tripped over its own first try.
            Err(Dynamo::ConditionalCheckFailedException(failed))
                if failed.item().and_then(item::version) == Some(*version) =>
            {
                Ok(())
            }
            result => result.map(drop),
        }
    }

    async fn write_together(&self, writes: &[Write]) -> Result<(), Dynamo> {
        let now = self.clock.now();
        let entry = |Write { key, action, condition }: &Write| {
            let (condition, values) = item::expression(*condition, now);
            let entry = TransactWriteItem::builder();
            match action {
                Action::Put { value, version, expires_at } => (Put::builder()
                    .table_name(&self.name))
                .set_item(Some(item::whole(key, value.clone(), *version, *expires_at)))
                .set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .build()
                .map(|put| entry.put(put)),
                Action::Delete => (Delete::builder().table_name(&self.name))
                    .set_key(Some(item::key(key)))
                    .set_condition_expression(condition)
                    .set_expression_attribute_values(values)
                    .build()
                    .map(|delete| entry.delete(delete)),
                Action::Add { amounts, expires_at } => {
                    let (expression, names, values) = item::addition(amounts, *expires_at);
                    (Update::builder().table_name(&self.name))
                        .set_key(Some(item::key(key)))
                        .update_expression(expression)
                        .set_expression_attribute_names(names)
                        .set_expression_attribute_values(values)
                        .build()
                        .map(|update| entry.update(update))
                }
            }
            .expect("the table and the key are set")
            .build()
        };
        let entries = writes.iter().map(entry).collect();
        self.client.transact_write_items().set_transact_items(Some(entries)).send().await?;
        Ok(())
    }

    async fn write_batch(&self, writes: &[Write]) -> Result<()> {
        let request = |Write { key, action, .. }: &Write| {
            let request = WriteRequest::builder();
            match action {
                Action::Put { value, version, expires_at } => {
                    let item = item::whole(key, value.clone(), *version, *expires_at);
                    PutRequest::builder()
                        .set_item(Some(item))
                        .build()
                        .map(|put| request.put_request(put))
                }
                Action::Add { .. } => unreachable!("a batch is checked to hold no addition"),
                Action::Delete => {
                    let delete = DeleteRequest::builder().set_key(Some(item::key(key)));
                    delete.build().map(|delete| request.delete_request(delete))
                }
            }
            .expect("the key is set")
            .build()
        };
        let (mut requests, mut leftovers) =
            (writes.iter().map(request).collect::<Vec<_>>(), Leftovers::default());
        loop {
            let call = self.client.batch_write_item().request_items(&self.name, requests);
            let unprocessed = call.send().await.map_err(unavailable)?.unprocessed_items;
            requests =
                unprocessed.into_iter().flatten().flat_map(|(_, requests)| requests).collect();
            if requests.is_empty() {
                return Ok(());
            }
            leftovers.back_off("leaving writes unprocessed").await?;
        }
    }
}

#[async_trait]
impl Table for DynamoTable {
    async fn get(&self, key: &Key) -> Result<Option<Row>> {
        check_keys([key].into_iter())?;
        let call = self.client.get_item().table_name(&self.name).set_key(Some(item::key(key)));
        let found = call.consistent_read(true).send().await.map_err(unavailable)?.item;
        Ok(found.and_then(|item| item::to_row(item, self.clock.now())))
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Row>> {
        check_keys(keys.iter())?;
        let mut wanted: Vec<Item> = keys.iter().map(item::key).collect();
        let (mut rows, mut leftovers) = (Vec::new(), Leftovers::default());
        while !wanted.is_empty() {
            let asked = wanted.len();
            let request = KeysAndAttributes::builder().set_keys(Some(wanted)).consistent_read(true);
            let call = self
                .client
                .batch_get_item()
                .request_items(&self.name, request.build().map_err(unavailable)?);
            let answer = call.send().await.map_err(unavailable)?;
            rows.extend(
                answer.responses.into_iter().flatten().flat_map(|(_, items)| self.live_rows(items)),
            );
            wanted = answer
                .unprocessed_keys
                .into_iter()
                .flatten()
                .flat_map(|(_, left)| left.keys)
                .collect();
            if wanted.len() == asked {
                leftovers.back_off("leaving reads unprocessed").await?;
            }
        }
        Ok(rows)
    }

    async fn query(&self, range: &Range) -> Result<Rows> {
        // DynamoDB has only an inclusive BETWEEN, so excluded ends are asked for and then dropped.
        let end = |bound: &Bound<String>| match bound {
            Bound::Included(sort) | Bound::Excluded(sort) => Some(sort.clone()),
            Bound::Unbounded => None,
        };
        let (lower, upper) = (end(&range.lower), end(&range.upper));
        let condition = match (&lower, &upper) {
            (Some(lower), Some(upper)) if lower > upper => return Ok(Rows::default()),
            (Some(_), Some(_)) => "pk = :pk AND sk BETWEEN :lower AND :upper",
            (Some(_), None) => "pk = :pk AND sk >= :lower",
            (None, Some(_)) => "pk = :pk AND sk <= :upper",
            (None, None) => "pk = :pk",
        };
        let values = [(":pk", Some(range.partition.clone())), (":lower", lower), (":upper", upper)];
        let values =
            values.into_iter().filter_map(|(name, value)| Some((name.into(), item::text(&value?))));
        let call = (self.client.query().table_name(&self.name).consistent_read(true))
            .key_condition_expression(condition)
            .set_expression_attribute_values(Some(values.collect()))
            .scan_index_forward(!range.descending);

        let bounds = (range.lower.as_ref(), range.upper.as_ref());
        let limit = range.limit.clamp(1, 10_000);
        let start = if range.descending { &range.upper } else { &range.lower };
        let mut asked = limit + usize::from(matches!(start, Bound::Excluded(_)));
        let mut resume_after = None;
        loop {
            let page = call.clone().limit(asked as i32).set_exclusive_start_key(resume_after);
            let page = page.send().await.map_err(unavailable)?;
            let mut rows: Vec<Row> = self
                .live_rows(page.items.unwrap_or_default())
                .filter(|row| bounds.contains(&&row.key.sort))
                .collect();
            resume_after = page.last_evaluated_key;
            if !rows.is_empty() || resume_after.is_none() {
                let more = resume_after.is_some() || rows.len() > limit;
                rows.truncate(limit);
                return Ok(Rows { rows, more });
            }
            // Days of expired rows may lie ahead, and are not to be crossed one at a time.
            asked = (asked * 4).min(10_000);
        }
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<()> {
        check_transaction(&writes)?;
        let mut leftovers = Leftovers::default();
        loop {
            let result = match &writes[..] {
                [] => Ok(()),
                [write] => self.write_one(write).await,
                writes => self.write_together(writes).await,
            };
            match result {
                Err(Dynamo::ConditionalCheckFailedException(_)) => return Err(Error::Conflict),
                Err(Dynamo::TransactionCanceledException(cancelled)) => {
                    let mut codes =
                        cancelled.cancellation_reasons().iter().filter_map(|reason| reason.code());
                    if codes.any(|code| code == "ConditionalCheckFailed") {
                        return Err(Error::Conflict);
                    }
                    leftovers.back_off(&format!("cancelling a transaction: {cancelled}")).await?;
                }
                Err(
                    Dynamo::TransactionConflictException(_)
                    | Dynamo::TransactionInProgressException(_),
                ) => {
                    leftovers.back_off("finding a transaction in the way").await?;
                }
                result => return result.map_err(unavailable),
            }
        }
    }

    async fn write_many(&self, writes: Vec<Write>) -> Result<()> {
        check_batch(&writes)?;
        try_join_all(writes.chunks(MAX_BATCH_WRITE).map(|writes| self.write_batch(writes)))
            .await
            .map(drop)
    }

    async fn wait_for_change(&self, key: &Key, seen: Condition, timeout: Duration) -> Result<()> {
        let (deadline, mut pause) = (Instant::now() + timeout, FIRST_POLL);
        loop {
            tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
            if Instant::now() >= deadline
                || self.get(key).await?.map_or(Condition::Absent, |row| Condition::Is(row.version))
                    != seen
            {
                return Ok(());
            }
            pause = (pause * 2).min(SLOWEST_POLL);
        }
    }

    /// DynamoDB's time to live does this, free of charge.
    async fn sweep(&self, _limit: usize) -> Result<usize> {
        Ok(0)
    }
}
