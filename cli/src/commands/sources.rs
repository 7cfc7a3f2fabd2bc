//! `bellhook sources`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{Context, Paging, without_unset};
use crate::output::{Column, note, plain, print, progress};

const ROOT: &str = "sources";
const COLUMNS: &[Column] = &[
    ("ID", "/source_id"),
    ("CONTRACT", "/contract"),
    ("NETWORK", "/network"),
    ("STATUS", "/status"),
    ("COMPLETE TO", "/complete_through_ledger"),
    ("EVENTS", "/events_queued"),
];

#[derive(Subcommand)]
pub enum Sources {
    /// List them
    List(Paging),
    /// Watch a contract
    #[command(
        after_help = "Example:\n  bellhook sources add CDLZ...CYSC --network testnet --event transfer --event mint"
    )]
    Add {
        contract: String,
        /// testnet or mainnet; or give --rpc-url
        #[arg(long)]
        network: Option<String>,
        /// Where to begin [default: the next ledger]
        #[arg(long, value_name = "N")]
        start_ledger: Option<u32>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Show one
    Show { id: String },
    /// Change the fields that are given, and keep the place
    Edit {
        id: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Read a range of past ledgers, and wait until that is done
    Backfill {
        id: String,
        #[arg(long, value_name = "LEDGER")]
        from: u32,
        /// [default: the latest]
        #[arg(long, value_name = "LEDGER")]
        to: Option<u32>,
    },
    /// Stop watching
    Delete { id: String },
}

#[derive(Args)]
pub struct Fields {
    #[arg(long)]
    name: Option<String>,
    #[arg(long, value_name = "URL")]
    rpc_url: Option<String>,
    /// An RPC to try when the first fails; may be repeated
    #[arg(long = "fallback", value_name = "URL")]
    fallbacks: Vec<String>,
    /// Keep only events of this name, or * for all; may be repeated
    #[arg(long = "event", value_name = "NAME", value_delimiter = ',')]
    events: Vec<String>,
}

impl Fields {
    fn with(&self, mut body: Value) -> Value {
        (body["name"], body["rpc_url"]) = (json!(self.name), json!(self.rpc_url));
        (body["fallback_rpc_urls"], body["events"]) = (json!(self.fallbacks), json!(self.events));
        without_unset(body)
    }
}

impl Sources {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (client, output) = (context.client()?, context.output());
        match self {
            Self::List(paging) => {
                let if_none = "No sources. Add one with `bellhook sources add`.";
                output.list(paging.of(client.get(&[ROOT])), ROOT, COLUMNS, if_none).await
            }
            Self::Add { contract, network, start_ledger, fields } => {
                let new = json!({ "contract": contract, "network": network, "start_ledger": start_ledger });
                output.record(client.post(&[ROOT], fields.with(new))).await
            }
            Self::Show { id } => output.record(client.get(&[ROOT, &id])).await,
            Self::Edit { id, fields } => {
                output.record(client.patch(&[ROOT, &id], fields.with(json!({})))).await
            }
            Self::Delete { id } => output.say(client.delete(&[ROOT, &id]), "Deleted.").await,
            Self::Backfill { id, from, to } => backfill(context, &id, from, to).await,
        }
    }
}

async fn backfill(context: &Context, id: &str, from: u32, to: Option<u32>) -> Result<()> {
    let (client, range) = (context.client()?, json!({ "start_ledger": from, "end_ledger": to }));
    let mut source = client.post(&[ROOT, id, "backfill"], range).value().await?;
    let ledgers = |source: &Value, field: &str| {
        (source["backfill"][field].as_u64().unwrap_or(0) + 1).saturating_sub(from.into())
    };
    let (bar, mut trouble) = (progress(ledgers(&source, "end_ledger"), "ledgers"), String::new());
    while source["backfill"]["done"] == false {
        tokio::time::sleep(Duration::from_millis(200)).await;
        source = client.get(&[ROOT, id]).patiently().value().await?;
        bar.set_position(ledgers(&source, "read_through_ledger"));
        let message = plain(&source["last_error"]["message"]);
        if !message.is_empty() && message != trouble {
            bar.suspend(|| note(format_args!("Waiting for the RPC: {message}.")));
            trouble = message;
        }
    }
    bar.finish_and_clear();
    if context.json {
        print(&source)?;
    }
    let (to, missed) = (&source["backfill"]["end_ledger"], &source["backfill"]["missed_ledgers"]);
    ensure!(
        missed == 0,
        "the RPC does not have {missed} of the ledgers from {from} to {to}; `bellhook sources show {id}` \
         says which, and `edit` can give it an RPC with a longer history"
    );
    if context.json { Ok(()) } else { print(format_args!("Read ledgers {from} to {to}.")) }
}
