//! A new table and new queues for each test, behind the rig's proxy and the faults that it injects.

use std::sync::Arc;

use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType,
};
use aws_sdk_sqs::types::{MessageSystemAttributeName as Attribute, QueueAttributeName};
use bellhook_aws::{DynamoTable, SqsQueue, decode_body};
use bellhook_model::ids::Token;
use bellhook_store::ports::Incoming;
use bellhook_tests::TestClock;
use tokio::sync::mpsc;

use crate::Backend;

pub async fn backend() -> Backend {
    let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    assert!(
        endpoint.starts_with("http://127.0.0.1:"),
        "AWS_ENDPOINT_URL must be on loopback; run localstack/test"
    );
    let (config, name, clock) =
        (bellhook_aws::config().await, Token::random().to_string(), Arc::new(TestClock::default()));
    let (dynamodb, sqs) =
        (aws_sdk_dynamodb::Client::new(&config), aws_sdk_sqs::Client::new(&config));

    let mut create =
        dynamodb.create_table().table_name(&name).billing_mode(BillingMode::PayPerRequest);
    for (key, kind) in [("pk", KeyType::Hash), ("sk", KeyType::Range)] {
        create = create
            .attribute_definitions(
                AttributeDefinition::builder()
                    .attribute_name(key)
                    .attribute_type(ScalarAttributeType::S)
                    .build()
                    .unwrap(),
            )
            .key_schema(
                KeySchemaElement::builder().attribute_name(key).key_type(kind).build().unwrap(),
            );
    }
    create.send().await.unwrap();
    sqs.create_queue()
        .queue_name(format!("{name}-events.fifo"))
        .attributes(QueueAttributeName::FifoQueue, "true")
        .send()
        .await
        .unwrap();
    let url = sqs
        .create_queue()
        .queue_name(format!("{name}-webhook"))
        .send()
        .await
        .unwrap()
        .queue_url
        .unwrap();
    let queue = Arc::new(SqsQueue::new(sqs.clone(), url.trim_end_matches("webhook").into()));

    let urls = queue.clone();
    let receive = Box::new(move |name| {
        let ((sender, receiver), sqs, url) =
            (mpsc::unbounded_channel(), sqs.clone(), urls.url(name));
        tokio::spawn(async move {
            while !sender.is_closed() {
                let call = sqs
                    .receive_message()
                    .queue_url(&url)
                    .max_number_of_messages(10)
                    .wait_time_seconds(1);
                for message in call
                    .message_system_attribute_names(Attribute::MessageGroupId)
                    .send()
                    .await
                    .unwrap()
                    .messages
                    .unwrap_or_default()
                {
                    sqs.delete_message()
                        .queue_url(&url)
                        .set_receipt_handle(message.receipt_handle)
                        .send()
                        .await
                        .unwrap();
                    let group = message
                        .attributes
                        .unwrap_or_default()
                        .remove(&Attribute::MessageGroupId)
                        .unwrap_or_default();
                    _ = sender.send(Incoming {
                        id: message.message_id.unwrap(),
                        group,
                        body: decode_body(message.body.unwrap()),
                    });
                }
            }
        });
        receiver
    });
    Backend {
        table: Arc::new(DynamoTable::new(dynamodb, name, clock.clone())),
        queue,
        clock,
        receive,
    }
}
