//! The contract's sources: one for each network that it has been watched on.

use anyhow::Result;
use bellhook_model::Invalid;
use bellhook_model::source::{Gap, GapCause};
use serde_json::{Value, json};

use super::{OWNER, Place, Watch};
use crate::client::Client;
use crate::commands::without_unset;
use crate::output::{note, plain};

impl Watch {
    /// That of the last run comes first.
    pub(super) async fn sources(&self, client: &Client, before: &Place) -> Result<Vec<Value>> {
        let mut ours = client.all("sources").await?;
        ours.retain(|found| found["name"] == OWNER && found["contract"] == self.contract);
        ours.sort_by_key(|found| found["source_id"] != before.source_id);
        Ok(ours)
    }

    /// The one of `sources` that is on this run's network, moved to this run's RPC.
    pub(super) async fn resume_source(
        &self,
        client: &Client,
        sources: &[Value],
    ) -> Result<Option<Value>> {
        let may_fit =
            |source: &&Value| self.network.as_ref().is_none_or(|it| source["network"] == *it);
        for source in sources.iter().filter(may_fit) {
            let path = ["sources", &plain(&source["source_id"])];
            match client.patch(&path, json!({ "rpc_url": self.rpc_url })).value().await {
                Ok(source) => return Ok(Some(source)),
                // The RPC is on another network.
                Err(failure) if failure.status == Some(400) => {}
                // It is down, and is waited for.
                Err(failure) if failure.status == Some(422) => {
                    note(format_args!("Keeping the RPC of the last run. {failure}"));
                    return Ok(Some(source.clone()));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(None)
    }

    /// It keeps every name, so that what a misspelt `--event` passes over is still in the log.
    pub(super) async fn add_source(
        &self,
        client: &Client,
        start_ledger: Option<u32>,
    ) -> Result<Value> {
        let new = json!({
            "name": OWNER,
            "contract": self.contract,
            "network": self.network.as_deref().or(self.rpc_url.is_none().then_some("testnet")),
            "rpc_url": self.rpc_url,
            "start_ledger": start_ledger,
        });
        Ok(client.post(&["sources"], without_unset(new)).value().await?)
    }
}

pub(super) fn check_start(source: &Value, start_ledger: u32) -> Result<(), Invalid> {
    let next = source["latest_ledger"].as_u64().unwrap_or(0) + 1;
    Invalid::check_range("--start-ledger", start_ledger.into(), 1..=next).map(drop)
}

/// An earlier run asked for `start_ledger` too, but its RPC may have had a shorter history.
pub(super) async fn read_gap_again(
    client: &Client,
    source: &Value,
    start_ledger: u32,
) -> Result<()> {
    let gaps: Vec<Gap> = serde_json::from_value(source["missed_ranges"].clone())?;
    let since_reset = gaps.iter().rev().take_while(|gap| gap.cause == GapCause::Retention);
    match since_reset.filter(|gap| gap.to_ledger >= Some(start_ledger)).last() {
        Some(gap) if source["backfill"]["done"] != false => {
            backfill(client, source, gap.from_ledger.max(start_ledger), gap.to_ledger).await
        }
        _ => Ok(()),
    }
}

pub(super) async fn backfill(
    client: &Client,
    source: &Value,
    start_ledger: u32,
    end_ledger: Option<u32>,
) -> Result<()> {
    // The source has yet to come to it.
    if source["complete_through_ledger"].as_u64() < Some(start_ledger.into()) {
        return Ok(());
    }
    let path = ["sources", &plain(&source["source_id"]), "backfill"];
    let range = json!({ "start_ledger": start_ledger, "end_ledger": end_ledger });
    Ok(client.post(&path, range).text().await.map(drop)?)
}
