//! The transports that call AWS: SES, SNS, SQS and EventBridge.

mod answer;
mod eventbridge;
mod ses;
mod sns;
mod sqs;

use aws_config::retry::RetryConfig;
use bellhook_delivery::DeliveryWorker;
use bellhook_model::Settings;
use bellhook_model::subscription::Method;
use lettre::message::Mailbox;

use eventbridge::EventBridge;
use ses::Ses;
use sns::Sns;
use sqs::Sqs;

pub async fn add_transports(
    mut worker: DeliveryWorker,
    settings: &Settings,
    ses_sender: Option<Mailbox>,
) -> DeliveryWorker {
    // None of these calls is idempotent, so the SDK must not retry behind the attempt loop's back.
    let config = bellhook_aws::config().await;
    let config = config.to_builder().retry_config(RetryConfig::disabled()).build();

    if let Some(sender) = ses_sender {
        let ses = Ses::new(aws_sdk_sesv2::Client::new(&config), sender).await;
        worker = worker.with_transport(Method::Email, ses);
    }
    if settings.sms_enabled {
        worker = worker.with_transport(Method::Sms, Sns(aws_sdk_sns::Client::new(&config)));
    }
    let sqs = Sqs {
        client: aws_sdk_sqs::Client::new(&config),
        allowed_queues: settings.sqs_queues.clone(),
    };
    let eventbridge =
        EventBridge::new(aws_sdk_eventbridge::Client::new(&config), &settings.event_buses);
    worker.with_transport(Method::Sqs, sqs).with_transport(Method::Eventbridge, eventbridge)
}
