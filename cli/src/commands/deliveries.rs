//! `bellhook deliveries`, `replay` and `explain`.

use std::time::Duration;

use anyhow::{Result, ensure};
use bellhook_model::Timestamp;
use clap::Args;
use serde_json::{Value, json};

use super::{Context, Paging, without_unset};
use crate::output::{Column, note, plain, print, progress};

const COLUMNS: &[Column] = &[
    ("SEQUENCE", "/sequence"),
    ("EVENT", "/event_id"),
    ("TYPE", "/event_type"),
    ("FIRST TRIED", "/attempts/0/at"),
    ("OUTCOME", "/outcome"),
    ("REASON", "/reason"),
];

#[derive(Args)]
#[command(after_help = "Example:\n  bellhook deliveries SUBSCRIPTION --outcome failed")]
pub struct Deliveries {
    subscription: String,
    #[arg(long, value_parser = ["delivered", "retrying", "failed", "held", "skipped"])]
    outcome: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

impl Deliveries {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let call = self
            .paging
            .of(client.get(&["subscriptions", &self.subscription, "deliveries"]))
            .query("outcome", self.outcome);
        context.output().list(call, "deliveries", COLUMNS, "No such deliveries.").await
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  bellhook replay SUBSCRIPTION --failed
  bellhook replay SUBSCRIPTION --since 2030-01-02T09:00Z --until 2030-01-02T10:00Z")]
#[command(group = clap::ArgGroup::new("what")
    .args(["event", "failed", "since", "until", "from", "to"]).required(true).multiple(true))]
pub struct Replay {
    subscription: String,
    /// One event
    #[arg(long, value_name = "ID")]
    event: Option<String>,
    /// Only deliveries that failed
    #[arg(long)]
    failed: bool,
    #[arg(long, value_name = "TIME")]
    since: Option<Timestamp>,
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
    #[arg(long, value_name = "SEQUENCE")]
    from: Option<u64>,
    #[arg(long, value_name = "SEQUENCE")]
    to: Option<u64>,
    /// Do not wait for the deliveries to end
    #[arg(long)]
    no_wait: bool,
}

impl Replay {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (client, id) = (context.client()?, self.subscription.as_str());
        let request = json!({
            "event_id": self.event,
            "failed": self.failed,
            "since": self.since,
            "until": self.until,
            "from_sequence": self.from,
            "to_sequence": self.to,
        });
        let start = client.post(&["subscriptions", id, "replay"], without_unset(request));
        if self.no_wait {
            return context.output().record(start).await;
        }
        let (mut replay, bar) = (start.value().await?, progress(0, "deliveries"));
        let count = |replay: &Value, field: &str| replay[field].as_u64().unwrap_or(0);
        while replay["status"] != "done" {
            tokio::time::sleep(Duration::from_millis(200)).await;
            replay = client
                .get(&["subscriptions", id, "replays", &plain(&replay["replay_id"])])
                .patiently()
                .value()
                .await?;
            bar.set_length(count(&replay, "queued") + count(&replay, "remaining"));
            bar.set_position(count(&replay, "delivered") + count(&replay, "not_delivered"));
        }
        bar.finish_and_clear();
        if count(&replay, "queued") == 0 {
            note(if self.failed {
                "Nothing there is listed as failed."
            } else {
                "Nothing there matches the subscription's filter."
            });
        }
        for range in replay["expired"].as_array().into_iter().flatten() {
            note(format_args!(
                "Events {} to {} have left the log.",
                range["from_sequence"], range["to_sequence"]
            ));
        }
        if context.json {
            print(&replay)
        } else {
            print(format_args!("Delivered {} of {}.", replay["delivered"], replay["queued"]))
        }?;
        ensure!(
            count(&replay, "not_delivered") == 0,
            "{} were not delivered; see `bellhook deliveries {id}`",
            replay["not_delivered"]
        );
        Ok(())
    }
}

pub(super) async fn explain(context: &Context, event_id: &str) -> Result<()> {
    let describe = |explanation: &Value| {
        let event = &explanation["event"];
        print(format_args!(
            "{} of {}, number {} in the log",
            plain(&event["event_type"]),
            plain(&event["timestamp"]),
            explanation["sequence"]
        ))?;
        let fates = explanation["deliveries"].as_array().map_or(&[][..], Vec::as_slice);
        if fates.is_empty() {
            print("\nThere are no subscriptions, so it went nowhere.")?;
        }
        for fate in fates {
            let [id, name, method, outcome, reason] =
                ["subscription_id", "name", "delivery_method", "outcome", "reason"]
                    .map(|field| plain(&fate[field]));
            print(format!("\n{id}  {method}  {name}").trim_end())?;
            print(format_args!(
                "  {}{}{reason}",
                outcome.replace('_', " "),
                if reason.is_empty() { "" } else { ": " }
            ))?;
            for step in fate["attempts"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|step| step["exchange"].is_object())
            {
                let exchange = &step["exchange"];
                let answer = exchange["status"].as_u64().map_or_else(
                    || plain(&step["reason"]),
                    |status| format!("{status} {}", plain(&exchange["response"])),
                );
                print(
                    format!("    {}  {} ms  {answer}", plain(&step["at"]), exchange["duration_ms"])
                        .trim_end(),
                )?;
            }
            match outcome.as_str() {
                "failed" => {
                    print(format_args!("  To send it again: bellhook replay {id} --failed"))
                }
                "held" => print(format_args!("  To send it: bellhook subscriptions resume {id}")),
                _ => Ok(()),
            }?;
        }
        Ok(())
    };
    let client = context.client()?;
    let call = client.get(&["explain"]).query("event_id", Some(event_id));
    context.output().show(call, describe).await.map(drop)
}
