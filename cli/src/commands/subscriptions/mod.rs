//! `bellhook subscriptions`: creates, lists, changes and tests subscriptions.

mod fields;
mod tables;

use anyhow::{Result, ensure};
use bellhook_api::types::{
    EventOrigin, HistoryPage, Rotation, SkipRequest, Subscribed, SubscriptionFields,
    SubscriptionPage, TestRequest, TestResult,
};
use bellhook_model::subscription::Status;
use clap::Subcommand;

use super::names;
use super::paging::Paging;
use crate::client::Client;
use crate::options::GlobalOptions;
use crate::output::{Output, note, print, print_escaped, print_rows};
use fields::{CLEARABLE, Fields};
use tables::{HISTORY, SUBSCRIPTIONS};

#[derive(Subcommand)]
pub enum Subscriptions {
    /// List them
    List {
        /// Show the deleted ones too, as --json always does
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        paging: Paging,
    },
    /// Make one
    #[command(after_help = "Examples:
  bellhook subscriptions create --type 'order.*' --webhook https://example.com/hook
  bellhook subscriptions create --type stellar.transfer --discord URL --where '{\"data.token.amount\":{\"gte\":\"1000000000\"}}'
  bellhook subscriptions create --type 'bellhook.*' --email ops@example.com")]
    Create(Box<Fields>),
    /// Show one
    Show {
        /// The subscription's id or name
        id: String,
    },
    /// Change the fields that are given
    Edit {
        /// The subscription's id or name
        id: String,
        /// Put a field back to its default; may be repeated
        #[arg(long, value_name = "FIELD", value_parser = CLEARABLE)]
        clear: Vec<String>,
        #[command(flatten)]
        fields: Box<Fields>,
    },
    /// Stop sending for now
    Pause {
        /// The subscription's id or name
        id: String,
    },
    /// Send again, beginning with what failed and what was missed
    Resume {
        /// The subscription's id or name
        id: String,
        /// Send only new events
        #[arg(long)]
        no_catch_up: bool,
    },
    /// Give up on the event that blocks an ordered subscription
    Skip {
        /// The subscription's id or name
        id: String,
        /// The event that `show` names under owed.blocked_by, or another of its batch
        event_id: String,
    },
    /// Send a sample, and show the receiver's answer
    Test {
        /// The subscription's id or name
        id: String,
        /// Send the example of this type in the catalogue
        #[arg(long = "type", value_name = "TYPE")]
        event_type: Option<String>,
        /// Send the latest real event that matches; the receiver may act on it again
        #[arg(long, conflicts_with = "event_type")]
        matching: bool,
    },
    /// Make a new signing secret; the old one signs beside it for a while
    RotateSecret {
        /// The subscription's id or name
        id: String,
        /// How long the old secret goes on signing, up to 30 days [default: 86400]
        #[arg(long, value_name = "SECONDS")]
        overlap: Option<u64>,
    },
    /// List its changes
    History {
        /// The subscription's id or name
        id: String,
        #[command(flatten)]
        paging: Paging,
    },
    /// Unsubscribe
    Delete {
        /// The subscription's id or name
        id: String,
    },
}

impl Subscriptions {
    /// Returns the argument that has the subscription's id or name.
    fn id_argument(&mut self) -> Option<&mut String> {
        match self {
            Self::List { .. } | Self::Create(_) => None,
            Self::Show { id }
            | Self::Edit { id, .. }
            | Self::Pause { id }
            | Self::Resume { id, .. }
            | Self::Skip { id, .. }
            | Self::Test { id, .. }
            | Self::RotateSecret { id, .. }
            | Self::History { id, .. }
            | Self::Delete { id } => Some(id),
        }
    }

    pub async fn run(mut self, options: &GlobalOptions) -> Result<()> {
        let client = options.client()?;
        if let Some(id) = self.id_argument() {
            *id = names::subscription_id(&client, id).await?;
        }
        let output = options.output();
        match self {
            Self::List { all, paging } => {
                let request = paging.apply(client.get(&["subscriptions"]));
                output.show(request, |page| print_list(page, all)).await
            }
            Self::Create(fields) => {
                fields.require_destination()?;
                output.show(client.post(&["subscribe"], fields.body()?), print_created).await?;
                names::warn_of_shared_subscription_name(&client, fields.name.as_deref()).await;
                Ok(())
            }
            Self::Show { id } => output.show_fields(client.get(&["subscriptions", &id])).await,
            Self::Edit { id, clear, fields } => {
                let mut body = fields.body()?;
                for field in &clear {
                    body = body.with_null(field);
                }
                output.show_fields(client.patch(&["subscriptions", &id], body)).await?;
                names::warn_of_shared_subscription_name(&client, fields.name.as_deref()).await;
                Ok(())
            }
            Self::Pause { id } => {
                let body = SubscriptionFields { active: Some(false), ..Default::default() };
                let request = client.patch(&["subscriptions", &id], body);
                output.confirm(request, "Paused. Resuming sends what it misses.").await
            }
            Self::Resume { id, no_catch_up } => {
                let body = SubscriptionFields {
                    active: Some(true),
                    catch_up: Some(!no_catch_up),
                    ..Default::default()
                };
                let message = if no_catch_up { "Resumed." } else { "Resumed, and catching up." };
                output.confirm(client.patch(&["subscriptions", &id], body), message).await
            }
            Self::Skip { id, event_id } => {
                let request =
                    client.post(&["subscriptions", &id, "skip"], SkipRequest { event_id });
                output.confirm(request, "Skipping it. The later events follow.").await
            }
            Self::Test { id, event_type, matching } => {
                let request = TestRequest { event_type, matching: matching.then_some(true) };
                send_test(&client, output, &id, request).await
            }
            Self::RotateSecret { id, overlap } => {
                let body = Rotation { overlap_seconds: overlap, ..Default::default() };
                let request = client.post(&["subscriptions", &id, "rotate_secret"], body);
                output.show_fields(request).await
            }
            Self::History { id, paging } => {
                let request = paging.apply(client.get(&["subscriptions", &id, "history"]));
                let print = |page: HistoryPage| HISTORY.print_page(&page.history, page.next_cursor);
                output.show(request, print).await
            }
            Self::Delete { id } => {
                output.confirm(client.delete(&["subscriptions", &id]), "Deleted.").await
            }
        }
    }
}

fn print_list(page: SubscriptionPage, include_deleted: bool) -> Result<()> {
    let SubscriptionPage { subscriptions, next_cursor } = page;
    // The API lists the deleted ones last, so no current one follows the first of them.
    match subscriptions.iter().position(|subscription| subscription.status == Status::Deleted) {
        Some(first_deleted) if !include_deleted => {
            SUBSCRIPTIONS.print(&subscriptions[..first_deleted])?;
            note("To see the deleted ones too, add --all");
            Ok(())
        }
        _ => SUBSCRIPTIONS.print_page(&subscriptions, next_cursor),
    }
}

/// The answer's `entity_id` is left out, because no command takes it.
fn print_created(created: Subscribed) -> Result<()> {
    print_rows([
        ("subscription_id", created.subscription_id.to_string()),
        ("webhook_secret", created.webhook_secret.unwrap_or_default()),
        ("warnings", created.warnings.join(", ")),
    ])
}

fn describe_test_event(result: &TestResult) -> String {
    let event_type = result.event.event_type();
    match result.event_origin {
        EventOrigin::Log => format!("the real event {} ({event_type})", result.event.id()),
        EventOrigin::Catalogue => format!("the catalogue's example of {event_type}"),
        EventOrigin::Sample => format!("a sample of the type {event_type}"),
    }
}

/// Sends a test event, and fails if the receiver does not accept it.
async fn send_test(client: &Client, output: Output, id: &str, request: TestRequest) -> Result<()> {
    let answer = client.post(&["subscriptions", id, "test"], request).raw_json().await?;
    let result: TestResult = client.parse(answer.get())?;
    if output.is_json {
        print(answer)?;
    } else {
        print_escaped(format!("Sent {}.", describe_test_event(&result)))?;
        let milliseconds = result.duration_ms;
        // Without an answer, a failure is explained by the error below.
        if let Some(status) = result.status {
            print_escaped(format!("Answered {status} in {milliseconds} ms. {}", result.response))?;
        } else if result.delivered {
            print(format_args!("Accepted in {milliseconds} ms."))?;
        }
    }
    ensure!(result.delivered, "the test was not delivered: {}", result.error.unwrap_or_default());
    Ok(())
}
