//! `bellhook listen`: webhooks for a machine that the instance cannot reach. The command creates a
//! temporary stream, reads events from it, and makes the webhook requests itself.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bellhook_api::types::{OneSubscription, Subscribed, SubscriptionView};
use bellhook_delivery::address::manager_form;
use bellhook_delivery::channels::compile_template;
use bellhook_delivery::channels::webhook::Webhook;
use bellhook_delivery::{Content, Destination, Payload, Transport, Verdict};
use bellhook_model::settings::EnvironmentKind;
use bellhook_model::signing::{Signer, new_secret};
use bellhook_model::subscription::Method;
use bellhook_model::{Invalid, Logged, Secret, Settings, SubscriptionId, UserId};
use bellhook_outbound::Outbound;
use clap::Args;
use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use serde::Serialize;
use serde_json::json;

use super::event_log;
use super::filter::Filter;
use crate::body::Body;
use crate::client::Client;
use crate::exit::FailureKind;
use crate::options::GlobalOptions;
use crate::output::{note, print, print_escaped};
use crate::signals::Signals;

const STREAM_NAME: &str = "bellhook listen";

/// A program under development restarts often, so an event that gets no answer is retried.
const MAX_ATTEMPTS: u32 = 30;
const RETRY_DELAY: Duration = Duration::from_secs(1);

const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// The developer chooses the URL, so it is checked as leniently as one from the admin key.
const BY_ADMIN: bool = true;

#[derive(Args)]
#[command(after_help = "Examples:
  bellhook listen --type 'order.*' --forward http://localhost:3000/hook
  bellhook listen --subscription ID --forward http://localhost:3000/hook --secret whsec_...")]
pub struct Listen {
    /// The program's URL
    #[arg(long, value_name = "URL")]
    forward: String,
    /// Take the filter and the format from this subscription, which is left as it is
    #[arg(long, value_name = "ID", conflicts_with = Filter::GROUP)]
    subscription: Option<String>,
    /// What to sign with [default: a new secret, which is printed]
    #[arg(long)]
    secret: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

impl Listen {
    pub async fn run(self, options: &GlobalOptions) -> Result<()> {
        let client = options.client()?;
        let mut signals = Signals::listen()?;
        let outbound = unrestricted_outbound()?;
        let secret = self.secret.as_ref().map_or_else(new_secret, Secret::new);
        let mut destination = self.destination(&outbound, &secret)?;

        let mut body = Body::new().with("name", STREAM_NAME).with("delivery_method", Method::Sse);
        let mut original_id = None;
        if let Some(given) = &self.subscription {
            let original = get_subscription(&client, given).await?;
            original_id = Some(original.subscription_id);
            body = copy_filter(&original, body);
            copy_format(&original, &mut destination)?;
        } else {
            body = self.filter.add_to(body)?;
        }
        let cursor = event_log::last_sequence(&client).await?;
        let stream: Subscribed = client.post(&["subscribe"], body).json().await?;
        let subscription_id = original_id.unwrap_or(stream.subscription_id);
        destination.subscription_id = Some(subscription_id);
        self.note_destination(&secret);

        let forwarder = Forwarder {
            transport: Webhook(outbound),
            destination,
            subscription_id,
            is_json: options.json,
        };
        let stream_id = stream.subscription_id.to_string();
        let result = signals.run_until_signal(forwarder.follow(&client, &stream_id, cursor)).await;
        client.delete(&["subscriptions", &stream_id]).send().await?;
        result
    }

    fn destination(&self, outbound: &Outbound, secret: &Secret) -> Result<Destination, Invalid> {
        let url = outbound
            .guard(BY_ADMIN)
            .parse(&self.forward)
            .map_err(|refusal| Invalid::new("--forward", refusal.to_string()))?;
        let signer =
            Signer::new(secret).map_err(|error| Invalid::new("--secret", error.to_string()))?;
        let mut destination =
            Destination::plain(UserId::global(), Method::Webhook, Secret::new(url), BY_ADMIN);
        destination.signer = Some(signer);
        Ok(destination)
    }

    /// Shows the secret only if it is new, because the program needs it to check signatures.
    fn note_destination(&self, secret: &Secret) {
        let url = manager_form(Method::Webhook, &self.forward);
        if self.secret.is_some() {
            note(format_args!("Forwarding to {url}"));
        } else {
            note(format_args!("Forwarding to {url}, signed with {}", secret.expose()));
        }
    }
}

/// The developer's program is on their own machine or network, so private addresses are allowed.
fn unrestricted_outbound() -> Result<Outbound> {
    let mut settings = Settings::read(|_| None)?;
    settings.environment = EnvironmentKind::Development;
    settings.allowed_networks = vec!["0.0.0.0/0".parse()?, "::/0".parse()?];
    Ok(Outbound::new(&settings))
}

async fn get_subscription(client: &Client, id_or_name: &str) -> Result<SubscriptionView> {
    let id = super::names::subscription_id(client, id_or_name).await?;
    let answer: OneSubscription = client.get(&["subscriptions", &id]).json().await?;
    answer.subscription.context("there is no such subscription")
}

fn copy_filter(original: &SubscriptionView, body: Body) -> Body {
    body.with("watch_event_types", &original.watch_event_types)
        .with("watch_entity_types", &original.watch_entity_types)
        .with("watch_entity_ids", &original.watch_entity_ids)
        .with("sync_peer_id", &original.sync_peer_id)
        .with("where", &original.conditions)
}

fn copy_format(original: &SubscriptionView, destination: &mut Destination) -> Result<()> {
    destination.payload_format = original.payload_format;
    destination.batch_size = original.batch_size;
    // Another channel's template makes a chat message or an email, and not a webhook's body.
    if original.delivery_method == Method::Webhook
        && let Some(source) = &original.template
    {
        destination.template = Some(compile_template(Method::Webhook, source)?);
    }
    Ok(())
}

/// Sends the events of a stream to the developer's program.
struct Forwarder {
    transport: Webhook,
    destination: Destination,
    /// The subscription that the requests appear to come from.
    subscription_id: SubscriptionId,
    is_json: bool,
}

/// How the forwarding of one event ended.
#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Status(u16),
    /// The reason why the program gave no status.
    Error(String),
    Unknown,
}

impl Forwarder {
    /// Forwards each event after `cursor`, and reconnects whenever the stream ends.
    async fn follow(&self, client: &Client, stream_id: &str, mut cursor: u64) -> Result<()> {
        loop {
            let request = client
                .get(&["events", "stream"])
                .query("subscription_id", stream_id)
                .query("last_event_id", cursor);
            match request.open().await {
                Ok(response) => self.forward_stream(response, &mut cursor).await?,
                Err(failure) if failure.kind == FailureKind::Unavailable => {
                    note(format_args!("{failure}; trying again"));
                }
                Err(failure) => return Err(failure.into()),
            }
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }

    async fn forward_stream(&self, response: reqwest::Response, cursor: &mut u64) -> Result<()> {
        let mut frames = response.bytes_stream().eventsource();
        while let Some(Ok(frame)) = frames.next().await {
            if let Ok(sequence) = frame.id.parse() {
                *cursor = sequence;
            }
            // A stream also has frames for pings and gaps, which do not parse as events.
            let Ok(event) = serde_json::from_str(&frame.data) else {
                if frame.event == "gap" {
                    note("Events may be missing: the log does not reach the last one forwarded.");
                }
                continue;
            };
            let logged = Logged { sequence: *cursor, event };
            let answer = self.send(&logged).await;
            self.print_answer(&logged, answer)?;
        }
        Ok(())
    }

    async fn send(&self, logged: &Logged) -> Answer {
        let id = self.subscription_id.delivery(logged.event.id());
        let payloads = [Payload { id, content: Content::Event(logged), previous_sequence: None }];
        let mut attempts = 0;
        loop {
            let now = SystemTime::now().into();
            let attempt = self.transport.send(&self.destination, &payloads, now).await;
            attempts += 1;
            if let Some(status) = attempt.status {
                return Answer::Status(status);
            }
            match attempt.verdict {
                Verdict::Retry { reason, .. } if attempts < MAX_ATTEMPTS => {
                    note(format_args!("{reason}; trying again"));
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                Verdict::Retry { reason, .. }
                | Verdict::MessageRefused(reason)
                | Verdict::OperatorFault(reason) => return Answer::Error(reason),
                _ => return Answer::Unknown,
            }
        }
    }

    fn print_answer(&self, logged: &Logged, answer: Answer) -> Result<()> {
        let event_id = logged.event.id();
        let event_type = logged.event.event_type();
        if self.is_json {
            let line = json!({ "answer": answer, "event_id": event_id, "event_type": event_type });
            return print(line);
        }
        let answer = match answer {
            Answer::Status(status) => status.to_string(),
            Answer::Error(reason) => reason,
            Answer::Unknown => String::new(),
        };
        print_escaped(format!("{answer}  {event_type}  {event_id}"))
    }
}
