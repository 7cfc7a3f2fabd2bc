//! `bellhook tail`, and following the log.

use anyhow::Result;
use bellhook_model::Event;
use clap::Args;
use serde::Deserialize;

use super::Context;
use crate::client::{Call, Client};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  bellhook tail --type 'order.*'\n  bellhook tail --last 100 --no-follow --json"
)]
pub struct Tail {
    /// Only this event type, which may end in .*
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only this entity or contract
    #[arg(long, alias = "contract")]
    entity: Option<String>,
    /// How many earlier events to print first, up to 1000
    #[arg(long, short = 'n', default_value_t = 10)]
    last: usize,
    /// Stop after the earlier events
    #[arg(long)]
    no_follow: bool,
}

#[derive(Deserialize)]
struct Page {
    events: Vec<Event>,
    next_cursor: Option<String>,
    last_sequence: u64,
}

/// The cursor from which only new events follow.
pub async fn end_of_log(client: &Client) -> Result<u64> {
    Ok(client.get(&["events"]).query("limit", Some(1)).json::<Page>().await?.last_sequence)
}

/// Waits for what follows `cursor` in the log, and moves `cursor` past it.
pub async fn next_events(filtered: Call<'_>, cursor: &mut u64) -> Result<Vec<Event>> {
    let page: Page = filtered
        .query("cursor", Some(*cursor))
        .query("limit", Some(1_000))
        .query("wait", Some(2))
        .patiently()
        .json()
        .await?;
    *cursor = page.next_cursor.and_then(|next| next.parse().ok()).unwrap_or(page.last_sequence);
    Ok(page.events)
}

impl Tail {
    fn filtered<'a>(&self, client: &'a Client) -> Call<'a> {
        client
            .get(&["events"])
            .query("event_type", self.event_type.as_ref())
            .query("entity_id", self.entity.as_ref())
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (client, output) = (context.client()?, context.output());
        // One request looks only so far back.
        let (mut earlier, mut before, mut end_of_log) = (Vec::new(), None, None);
        while end_of_log.is_none() || before.is_some() && earlier.len() < self.last {
            let call = self.filtered(&client).query("order", Some("desc")).query("cursor", before);
            let page: Page = call.query("limit", Some(self.last.max(1))).json().await?;
            earlier.extend(page.events);
            (before, end_of_log) = (page.next_cursor, end_of_log.or(Some(page.last_sequence)));
        }
        earlier.iter().take(self.last).rev().try_for_each(|event| output.event(event))?;
        if self.no_follow {
            return Ok(());
        }
        let mut cursor = end_of_log.unwrap_or_default();
        loop {
            next_events(self.filtered(&client), &mut cursor)
                .await?
                .iter()
                .try_for_each(|event| output.event(event))?;
        }
    }
}
