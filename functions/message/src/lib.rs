//! Takes jobs off the message queue, and sends them by whichever channels are set up.

#[cfg(feature = "aws")]
mod aws;
mod smtp;

use bellhook_delivery::Courier;
use bellhook_delivery::channels::slack::Slack;
use bellhook_model::subscription::Method;
use bellhook_model::{Invalid, Settings};
use bellhook_outbound::Outbound;
use bellhook_store::Store;
use lettre::message::Mailbox;

/// Fails, naming the setting, if a channel is set up in a way that cannot work.
pub async fn courier(store: Store, outbound: Outbound) -> Result<Courier, Invalid> {
    let settings = store.settings().clone();
    let bad_sender = |_| {
        Invalid::new(
            "BELLHOOK_EMAIL_FROM",
            "must be an address, as in `Bellhook <hooks@example.com>`",
        )
    };
    let mut sender: Option<Mailbox> =
        settings.email_from.as_deref().map(str::parse).transpose().map_err(bad_sender)?;
    let mut courier = Courier::new(store).with(Method::Slack, Slack(outbound));
    if let Some(url) = &settings.smtp_url {
        let sender = sender.take().ok_or_else(|| {
            Invalid::new("BELLHOOK_EMAIL_FROM", "is needed beside BELLHOOK_SMTP_URL")
        })?;
        courier = courier.with(Method::Email, smtp::Smtp::new(url, sender)?);
    }
    match first_setting_for_aws(&settings, sender.is_some()) {
        None => Ok(courier),
        #[cfg(feature = "aws")]
        Some(_) => Ok(aws::add_channels(courier, &settings, sender).await),
        #[cfg(not(feature = "aws"))]
        Some(setting) => {
            let problem =
                "sends through AWS, which this build leaves out; install with `--features aws`";
            std::future::ready(Err(Invalid::new(setting, problem))).await
        }
    }
}

fn first_setting_for_aws(settings: &Settings, uses_ses: bool) -> Option<&'static str> {
    let uses = [
        (uses_ses, "BELLHOOK_EMAIL_FROM without BELLHOOK_SMTP_URL"),
        (settings.sms_enabled, "BELLHOOK_SMS_ENABLED"),
        (!settings.sqs_queues.is_empty(), "BELLHOOK_SQS_QUEUES"),
        (!settings.event_buses.is_empty(), "BELLHOOK_EVENT_BUSES"),
    ];
    uses.into_iter().find_map(|(is_used, setting)| is_used.then_some(setting))
}
