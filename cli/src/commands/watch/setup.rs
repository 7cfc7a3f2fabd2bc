//! Making the instance agree with this run's arguments. No run deletes what an earlier one made.

use anyhow::Result;
use serde_json::Value;

use super::{Place, Watch};
use crate::client::Client;
use crate::commands::tail;
use crate::output::{note, plain};

impl Watch {
    pub(super) async fn set_up(&self, client: &Client, before: Place) -> Result<(Place, Value)> {
        let newest: tail::Page = client.get(&["events"]).query("limit", Some(1)).json().await?;
        let (subscriptions, sources) =
            (self.subscriptions(client).await?, self.sources(client, &before).await?);

        // New subscriptions come before the source, to see its first event. Changes come after it,
        // in case it is refused, and so its past ledgers have to wait for them.
        let start_ledger = self.start_ledger.filter(|_| subscriptions.is_empty());
        let mut made = Vec::new();
        let source = async {
            self.subscribe(client, &subscriptions, &mut made).await?;
            let source = match self.resume_source(client, &sources).await? {
                Some(source) => source,
                None => self.add_source(client, start_ledger).await?,
            };
            self.change_subscriptions(client, &subscriptions).await.map(|()| source)
        };
        let source = source.await;
        for subscribed in &made {
            if source.is_err() {
                let id = plain(&subscribed["subscription_id"]);
                client.delete(&["subscriptions", &id]).text().await?;
            } else if let Some(secret) = subscribed["webhook_secret"].as_str() {
                note(format_args!("The webhook's signing secret, shown only now: {secret}"));
            }
        }
        let source = source?;

        let source_id = plain(&source["source_id"]);
        let is_resumed = sources.iter().any(|old| old["source_id"] == source_id);
        let read_from = match is_resumed {
            true => before.start_ledger.filter(|_| before.source_id == source_id),
            false => start_ledger,
        };
        if let Some(start) = self.start_ledger.filter(|new| read_from.is_none_or(|old| *new < old))
        {
            super::source::backfill(client, &source, start).await?;
        }
        self.say_what_is_watched(&source, &sources);

        let has_run_before = sources.iter().any(|old| old["source_id"] == before.source_id);
        let cursor = if has_run_before { before.cursor } else { newest.last_sequence };
        let start_ledger = self.start_ledger.into_iter().chain(read_from).min();
        Ok((Place { source_id, cursor, start_ledger }, source))
    }

    fn say_what_is_watched(&self, source: &Value, earlier: &[Value]) {
        let (same, others): (Vec<_>, Vec<_>) =
            earlier.iter().partition(|old| old["source_id"] == source["source_id"]);
        for other in others {
            let (network, id) = (plain(&other["network"]), plain(&other["source_id"]));
            note(format_args!(
                "It is still watched on {network} too. `bellhook sources delete {id}` ends that."
            ));
        }
        note(format_args!(
            "{} {} on {}, from ledger {}.",
            if same.is_empty() { "Watching" } else { "Resuming" },
            self.contract,
            plain(&source["network"]),
            source["complete_through_ledger"].as_u64().unwrap_or(0) + 1,
        ));
    }
}
