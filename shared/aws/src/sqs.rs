//! The queue port's sending end.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{QueueAttributeName, SendMessageBatchRequestEntry as Entry};
use base64::prelude::*;
use bellhook_model::ids::Token;
use bellhook_store::ports::{Outgoing, Queue, QueueName, check_messages};
use bellhook_store::{Error, Result};
use futures_util::future::try_join_all;

use crate::{Leftovers, unavailable};

const MAX_BATCH_ENTRIES: usize = 10;
const MAX_BATCH_BYTES: usize = 1_000_000;
const ENCODED: &str = "base64:";

pub struct SqsQueue {
    client: Client,
    url_prefix: String,
}

/// SQS refuses a few characters, two of which JSON leaves unescaped. Escaping them would change
/// a canonical body, so such a message is wrapped whole.
fn encode_body(body: String) -> String {
    let refused =
        |c: char| matches!(c, '\0'..' ' | '\u{fffe}' | '\u{ffff}') && !"\t\n\r".contains(c);
    if body.contains(refused) || body.starts_with(ENCODED) {
        return format!("{ENCODED}{}", BASE64_STANDARD.encode(body));
    }
    body
}

pub fn decode_body(body: String) -> String {
    let decode = |encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok();
    body.strip_prefix(ENCODED).and_then(decode).unwrap_or(body)
}

/// A batch may fail in part, so it holds at most one message of any FIFO group: each is then
/// confirmed before the next is sent.
fn rounds(queue: QueueName, entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    if !queue.is_fifo() {
        return vec![entries];
    }
    let (mut rounds, mut sent_of_group) = (Vec::new(), BTreeMap::<_, usize>::new());
    for entry in entries {
        let sent = sent_of_group.entry(entry.message_group_id.clone()).or_default();
        rounds.resize_with(rounds.len().max(*sent + 1), Vec::new);
        rounds[*sent].push(entry);
        *sent += 1;
    }
    rounds
}

fn batches(entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    let mut batches: Vec<Vec<Entry>> = Vec::new();
    for entry in entries {
        let bytes = |batch: &[Entry]| {
            batch.iter().chain([&entry]).map(|e| e.message_body.len()).sum::<usize>()
        };
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_BATCH_ENTRIES && bytes(batch) <= MAX_BATCH_BYTES => {
                batch.push(entry)
            }
            _ => batches.push(vec![entry]),
        }
    }
    batches
}

impl SqsQueue {
    pub fn new(client: Client, url_prefix: String) -> Self {
        Self { client, url_prefix }
    }

    pub fn url(&self, queue: QueueName) -> String {
        format!("{}{}{}", self.url_prefix, queue.name(), if queue.is_fifo() { ".fifo" } else { "" })
    }

    async fn send_batch(&self, queue: QueueName, mut entries: Vec<Entry>) -> Result<()> {
        let mut leftovers = Leftovers::default();
        loop {
            let call = self.client.send_message_batch().queue_url(self.url(queue));
            let answer =
                call.set_entries(Some(entries.clone())).send().await.map_err(unavailable)?;
            if let Some(refusal) = answer.failed.iter().find(|failure| failure.sender_fault) {
                return Err(Error::unavailable(format!("SQS refused a message: {}", refusal.code)));
            }
            entries.retain(|entry| !answer.successful.iter().any(|sent| sent.id == entry.id));
            if entries.is_empty() {
                return Ok(());
            }
            leftovers.back_off("failing entries of a batch").await?;
        }
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, queue: QueueName, messages: Vec<Outgoing>) -> Result<()> {
        check_messages(queue, &messages)?;
        let entry = |(position, Outgoing { body, group, delay }): (usize, Outgoing)| {
            let entry = Entry::builder().id(position.to_string()).message_body(encode_body(body));
            let entry = match queue.is_fifo() {
                // At random, so that only a retry of this very call counts as a duplicate.
                true => entry.message_deduplication_id(Token::random().to_string()),
                false => entry.delay_seconds(delay.as_millis().div_ceil(1_000) as i32),
            };
            entry.message_group_id(group).build().expect("the id and the body are set")
        };
        for round in rounds(queue, messages.into_iter().enumerate().map(entry).collect()) {
            try_join_all(batches(round).into_iter().map(|batch| self.send_batch(queue, batch)))
                .await?;
        }
        Ok(())
    }

    async fn depth(&self, queue: QueueName) -> Result<u64> {
        let call = (self.client.get_queue_attributes().queue_url(self.url(queue)))
            .attribute_names(QueueAttributeName::ApproximateNumberOfMessages)
            .attribute_names(QueueAttributeName::ApproximateNumberOfMessagesDelayed)
            .attribute_names(QueueAttributeName::ApproximateNumberOfMessagesNotVisible);
        let counts = call.send().await.map_err(unavailable)?.attributes.unwrap_or_default();
        Ok(counts.values().filter_map(|count| count.parse::<u64>().ok()).sum())
    }
}
