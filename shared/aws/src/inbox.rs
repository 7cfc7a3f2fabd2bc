//! The inbox port over SQS.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry,
    DeleteMessageBatchRequestEntry, Message, MessageSystemAttributeName as Attribute,
    QueueAttributeName,
};
use bellhook_ports::{Error, Inbox, IncomingMessage, MAX_INBOX_BATCH, Received, Result};

use crate::body::decode_body;
use crate::retry::Backoff;
use crate::unavailable;

pub struct SqsInbox {
    client: Client,
    url: String,
}

impl SqsInbox {
    pub(crate) fn new(client: Client, url: String) -> Self {
        Self { client, url }
    }
}

/// A message as SQS gives it, whether in a response or in a Lambda event.
pub struct RawMessage {
    pub id: Option<String>,
    pub body: Option<String>,
    pub receipt_handle: Option<String>,
    pub group: Option<String>,
    pub receive_count: Option<String>,
}

impl From<RawMessage> for Received {
    fn from(raw: RawMessage) -> Self {
        let receive_count = raw.receive_count.and_then(|count| count.parse().ok());
        let message = IncomingMessage {
            id: raw.id.unwrap_or_default(),
            group: raw.group.unwrap_or_default(),
            body: decode_body(raw.body.unwrap_or_default()),
            original: None,
            is_redelivery: receive_count != Some(1),
        };
        Self {
            message,
            receipt: raw.receipt_handle.unwrap_or_default(),
            receive_count: receive_count.unwrap_or(1),
        }
    }
}

fn to_received(message: Message) -> Received {
    let mut attributes = message.attributes.unwrap_or_default();
    Received::from(RawMessage {
        id: message.message_id,
        body: message.body,
        receipt_handle: message.receipt_handle,
        group: attributes.remove(&Attribute::MessageGroupId),
        receive_count: attributes.remove(&Attribute::ApproximateReceiveCount),
    })
}

#[async_trait]
impl Inbox for SqsInbox {
    async fn receive(&self, wait: Duration) -> Result<Vec<Received>> {
        let request = self
            .client
            .receive_message()
            .queue_url(&self.url)
            .max_number_of_messages(MAX_INBOX_BATCH as i32)
            .wait_time_seconds(wait.as_secs() as i32)
            .message_system_attribute_names(Attribute::MessageGroupId)
            .message_system_attribute_names(Attribute::ApproximateReceiveCount);
        let response = request.send().await.map_err(unavailable)?;
        Ok(response.messages.unwrap_or_default().into_iter().map(to_received).collect())
    }

    async fn has_messages(&self) -> Result<bool> {
        Ok(depth(&self.client, &self.url).await? > 0)
    }

    async fn delete(&self, receipts: Vec<String>) -> Result<()> {
        let to_entry = |(index, receipt): (usize, String)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
            entry.receipt_handle(receipt).build().expect("the id and the receipt are set")
        };
        let mut entries: Vec<_> = receipts.into_iter().enumerate().map(to_entry).collect();
        let mut backoff = Backoff::default();
        while !entries.is_empty() {
            let request = self.client.delete_message_batch().queue_url(&self.url);
            let request = request.set_entries(Some(entries.clone()));
            let response = request.send().await.map_err(unavailable)?;
            entries.retain(|entry| is_worth_retrying(&entry.id, &response.failed));
            if !entries.is_empty() {
                backoff.wait("SQS still failed to delete a message").await?;
            }
        }
        Ok(())
    }

    async fn release(&self, receipts: Vec<(String, Duration)>) -> Result<()> {
        if receipts.is_empty() {
            return Ok(());
        }
        let mut request = self.client.change_message_visibility_batch().queue_url(&self.url);
        for (index, (receipt, delay)) in receipts.into_iter().enumerate() {
            let entry = ChangeMessageVisibilityBatchRequestEntry::builder()
                .id(index.to_string())
                .receipt_handle(receipt)
                .visibility_timeout(delay.as_secs() as i32);
            request = request.entries(entry.build().expect("the id and the receipt are set"));
        }
        let response = request.send().await.map_err(unavailable)?;
        match response.failed.first() {
            Some(failure) => Err(Error::unavailable(format!("SQS answered {}", failure.code))),
            None => Ok(()),
        }
    }
}

/// A sender's fault, such as a receipt that has expired, would only be refused again.
fn is_worth_retrying(entry_id: &str, failures: &[BatchResultErrorEntry]) -> bool {
    failures.iter().any(|failure| failure.id == entry_id && !failure.sender_fault)
}

/// Returns roughly how many messages are waiting, delayed or in flight.
pub(crate) async fn depth(client: &Client, url: &str) -> Result<u64> {
    let request = client
        .get_queue_attributes()
        .queue_url(url)
        .attribute_names(QueueAttributeName::ApproximateNumberOfMessages)
        .attribute_names(QueueAttributeName::ApproximateNumberOfMessagesDelayed)
        .attribute_names(QueueAttributeName::ApproximateNumberOfMessagesNotVisible);
    let response = request.send().await.map_err(unavailable)?;
    let counts = response.attributes.unwrap_or_default();
    Ok(counts.values().filter_map(|count| count.parse::<u64>().ok()).sum())
}
