//! `bellhook sources backfill`: starts a backfill, and shows its progress until it has ended.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bellhook_api::types::{BackfillView, LedgerRange, SourceView};
use bellhook_model::source::Gaps;
use serde_json::json;

use crate::client::Client;
use crate::commands::gap_advice::gap_advice;
use crate::output::{Output, note, print, progress_bar};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub async fn run(
    client: &Client,
    output: Output,
    id: &str,
    from: u32,
    to: Option<u32>,
) -> Result<()> {
    let range = LedgerRange { start_ledger: from, end_ledger: to };
    let answer = client.post(&["sources", id, "backfill"], range).json().await;
    let started: SourceView = answer.map_err(|failure| {
        failure.with_option_name("start_ledger", "--from").with_option_name("end_ledger", "--to")
    })?;
    let to = started.backfill.as_ref().context("the backfill did not start")?.end_ledger;
    let source = wait_until_done(client, started, from, to).await?;
    if output.is_json {
        print(json!(source))?;
    }

    let backfill = backfill_from(&source, from)?;
    let last_read = backfill.read_through_ledger;
    ensure!(!backfill.cancelled, "the backfill was cancelled after ledger {last_read}");
    let missed = backfill.missed_ledgers;
    ensure!(
        missed == 0,
        "the RPC does not have {missed} of the ledgers from {from} to {to}; most RPCs serve events \
         for 7 days, and `bellhook sources edit {id}` can give the source one that keeps more"
    );
    // The poller may have extended the range since `to` was read.
    let gaps = Gaps::from(source.missed_ranges.clone());
    if let Some(gap) = gaps.recurred_in(&(from..=backfill.end_ledger)) {
        bail!("{gap}; {}", gap_advice(source.source_id, gap));
    }
    if !output.is_json {
        print(format_args!("Read ledgers {from} to {to}."))?;
    }
    Ok(())
}

async fn wait_until_done(
    client: &Client,
    mut source: SourceView,
    from: u32,
    to: u32,
) -> Result<SourceView> {
    let id = source.source_id.to_string();
    let ledgers_through = |ledger: u32| u64::from((ledger + 1).saturating_sub(from));
    let bar = progress_bar(ledgers_through(to), "ledgers");
    let mut shown_error = None;
    loop {
        let backfill = backfill_from(&source, from)?;
        if backfill.done {
            bar.finish_and_clear();
            return Ok(source);
        }
        bar.set_position(ledgers_through(backfill.read_through_ledger));

        let source_error = source.last_error.as_ref().map(|error| &error.message);
        if let Some(error) = backfill.last_error.as_ref().or(source_error)
            && shown_error.as_ref() != Some(error)
        {
            bar.suspend(|| note(format_args!("Waiting for the RPC: {error}.")));
            shown_error = Some(error.clone());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        source = client.get(&["sources", &id]).with_retries().json().await?;
    }
}

/// A source has one backfill at a time, and its first ledger tells whether it is still this one.
fn backfill_from(source: &SourceView, from: u32) -> Result<&BackfillView> {
    match &source.backfill {
        Some(backfill) if backfill.start_ledger == from => Ok(backfill),
        _ => bail!("another backfill has taken this one's place"),
    }
}
