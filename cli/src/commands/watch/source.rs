//! Finds, creates and backfills the target's source. There is one for each network on which the
//! target has been watched.

use anyhow::Result;
use bellhook_api::types::{LedgerRange, SourceChange, SourceView};
use bellhook_model::headers::SecretHeaders;
use bellhook_model::source::{Gap, GapCause};
use bellhook_model::{Invalid, Secret};
use reqwest::StatusCode;

use super::saved_run::SavedRun;
use super::{OWNER, Watch};
use crate::body::Body;
use crate::client::Client;
use crate::commands::headers;
use crate::output::note;

pub(super) const DEFAULT_NETWORK: &str = "testnet";

impl Watch {
    /// Returns the sources that earlier runs created for this target. The last run's is first.
    pub(super) async fn sources(
        &self,
        client: &Client,
        last_run: &SavedRun,
    ) -> Result<Vec<SourceView>> {
        let mut sources = client.all_sources().await?;
        sources.retain(|source| source.name.as_deref() == Some(OWNER));
        sources.retain(|source| source.target() == *self.target());
        sources.sort_by_key(|source| !last_run.watched(source));
        Ok(sources)
    }

    /// Finds the source that is on this run's network, and switches it to this run's RPC.
    pub(super) async fn resume_source(
        &self,
        client: &Client,
        sources: &[SourceView],
    ) -> Result<Option<SourceView>> {
        for source in sources {
            if self.network.as_ref().is_some_and(|network| *network != source.network) {
                continue;
            }
            let path = ["sources", &source.source_id.to_string()];
            let rpc_url = self.rpc_url.as_ref().map(Secret::new);
            let tokens = self.target().is_accounts().then(|| Some(self.tokens.clone()));
            let headers = self.headers()?.map(Some);
            let change = SourceChange { rpc_url, headers, tokens, ..Default::default() };
            match client.patch(&path, change).json().await {
                Ok(changed) => {
                    self.note_dropped_tokens(source);
                    return Ok(Some(changed));
                }
                // The RPC is on another network than this source, so the next source is tried.
                Err(failure) if failure.status == Some(StatusCode::BAD_REQUEST) => {}
                // The RPC is down, which is no reason to stop watching.
                Err(failure) if failure.status == Some(StatusCode::UNPROCESSABLE_ENTITY) => {
                    note(format_args!("Keeping the RPC of the last run. {failure}"));
                    return Ok(Some(source.clone()));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(None)
    }

    /// Unlike a destination that is left out, a token does not catch up by itself.
    fn note_dropped_tokens(&self, before: &SourceView) {
        for token in before.tokens.iter().filter(|token| !self.tokens.contains(token)) {
            note(format_args!(
                "The token {token} is not read after ledger {}. If you give --token again, \
                 `bellhook sources backfill {}` finds what it missed.",
                before.read_through_ledger, before.source_id
            ));
        }
    }

    /// Gives a resumed source this run's rule for children and limit on silence. It keeps those of
    /// an earlier run if this one gives none, since removing a rule would forget the children.
    pub(super) async fn update_source(
        &self,
        client: &Client,
        source: SourceView,
    ) -> Result<SourceView> {
        if source.children.is_some() && !self.wants_children() {
            note(
                "Its children's events are logged, but shown and sent only with --children-event.",
            );
        }
        let children = self.source_options.child_rule().map(Some);
        let silent_after_seconds = self.source_options.silent_after.map(Some);
        if children.is_none() && silent_after_seconds.is_none() {
            return Ok(source);
        }
        let allow_undeclared = self.allow_undeclared;
        let change =
            SourceChange { children, silent_after_seconds, allow_undeclared, ..Default::default() };
        Ok(client.patch(&["sources", &source.source_id.to_string()], change).json().await?)
    }

    pub(super) fn headers(&self) -> Result<Option<SecretHeaders>, Invalid> {
        let Some(given) = headers::parse(&self.source_options.headers)? else { return Ok(None) };
        Ok(Some(given.into_iter().map(|(name, value)| (name.into(), Secret::new(value))).collect()))
    }

    /// Creates a source that keeps events of every name, so that a misspelt `--event` loses
    /// nothing.
    pub(super) async fn add_source(
        &self,
        client: &Client,
        start_ledger: Option<u32>,
    ) -> Result<SourceView> {
        let mut network = self.network.as_deref();
        if network.is_none() && self.rpc_url.is_none() {
            network = Some(DEFAULT_NETWORK);
        }
        let body = self
            .source_options
            .add_to(Body::new())?
            .with("name", OWNER)
            .with("allow_undeclared", self.allow_undeclared.then_some(true))
            .with(self.target().kind(), self.target().value())
            .with("tokens", &self.tokens)
            .with("network", network)
            .with("rpc_url", &self.rpc_url)
            .with("start_ledger", start_ledger);
        let created = client.post(&["sources"], body).json().await;
        Ok(created.map_err(|failure| failure.with_option_name("rpc_url", "--rpc-url"))?)
    }
}

pub(super) fn check_start(source: &SourceView, start_ledger: u32) -> Result<(), Invalid> {
    Invalid::check_range("--start-ledger", start_ledger, 1..=source.latest_ledger + 1)?;
    Ok(())
}

/// Backfills the ledgers from `start_ledger` on that an earlier run missed, because this run's RPC
/// may have a longer history.
pub(super) async fn read_missed_again(
    client: &Client,
    source: &SourceView,
    start_ledger: u32,
) -> Result<()> {
    if source.is_backfilling() {
        return Ok(());
    }
    if let Some(gap) = oldest_fillable_gap(source, start_ledger) {
        return backfill(client, source, gap.from_ledger.max(start_ledger), gap.to_ledger).await;
    }
    // No gap records the ledgers that a backfill missed before the source's first ledger.
    match &source.backfill {
        Some(last) if last.missed_ledgers > 0 && last.end_ledger >= start_ledger => {
            backfill(client, source, start_ledger, Some(last.end_ledger)).await
        }
        _ => Ok(()),
    }
}

/// Returns the oldest gap that ends at `start_ledger` or later, and that a backfill could fill.
fn oldest_fillable_gap(source: &SourceView, start_ledger: u32) -> Option<&Gap> {
    let mut oldest = None;
    for gap in source.missed_ranges.iter().rev() {
        // The ledgers from before a network reset no longer exist.
        if gap.cause == GapCause::NetworkReset {
            break;
        }
        if gap.to_ledger.is_some_and(|to_ledger| to_ledger >= start_ledger) {
            oldest = Some(gap);
        }
    }
    oldest
}

pub(super) async fn backfill(
    client: &Client,
    source: &SourceView,
    start_ledger: u32,
    end_ledger: Option<u32>,
) -> Result<()> {
    // A ledger that the poller has not reached yet needs no backfill.
    if source.read_through_ledger < start_ledger {
        return Ok(());
    }
    let path = ["sources", &source.source_id.to_string(), "backfill"];
    let range = LedgerRange { start_ledger, end_ledger };
    client.post(&path, range).send().await?;
    Ok(())
}
