//! Making the instance agree with this run's arguments. No run deletes what an earlier one made.

use anyhow::Result;
use serde_json::Value;

use super::{Place, Watch, source};
use crate::client::Client;
use crate::commands::tail;
use crate::output::{note, plain};

impl Watch {
    pub(super) async fn set_up(&self, client: &Client, before: Place) -> Result<(Place, Value)> {
        let end_of_log = tail::end_of_log(client).await?;
        let (subscriptions, sources) =
            (self.subscriptions(client).await?, self.sources(client, &before).await?);

        // New subscriptions come before the source, to see its first event. Changes come after it,
        // in case it is refused, and so its past ledgers have to wait for them.
        let start_ledger = self.start_ledger.filter(|_| subscriptions.is_empty());
        let (mut made, mut added) = (Vec::new(), None);
        let result = async {
            self.subscribe(client, &subscriptions, &mut made).await?;
            let (source, read_from) = match self.resume_source(client, &sources).await? {
                Some(old) if old["source_id"] == before.source_id => (old, before.start_ledger),
                Some(old) => (old, None),
                None => (
                    added.insert(self.add_source(client, start_ledger).await?).clone(),
                    start_ledger,
                ),
            };
            let earlier = self.start_ledger.filter(|new| read_from.is_none_or(|old| *new < old));
            if let Some(start) = earlier.filter(|_| added.is_some()) {
                source::check_start(&source, start)?;
            }
            self.change_subscriptions(client, &subscriptions).await?;
            match (earlier, self.start_ledger) {
                (Some(start), _) => source::backfill(client, &source, start, None).await?,
                (None, Some(start)) => source::read_gap_again(client, &source, start).await?,
                (None, None) => {}
            }
            anyhow::Ok((source, earlier.or(read_from)))
        };
        let result = result.await;
        if result.is_err() {
            let ids =
                made.iter().map(|made| ["subscriptions".into(), plain(&made["subscription_id"])]);
            for [kind, id] in
                ids.chain(added.map(|added| ["sources".into(), plain(&added["source_id"])]))
            {
                client.delete(&[&kind, &id]).text().await?;
            }
        }
        let (source, start_ledger) = result?;
        for secret in made.iter().filter_map(|made| made["webhook_secret"].as_str()) {
            note(format_args!("The webhook's signing secret, shown only now: {secret}"));
        }
        self.say_what_is_watched(&source, &sources);

        let has_run_before = sources.iter().any(|old| old["source_id"] == before.source_id);
        let cursor = if has_run_before { before.cursor } else { end_of_log };
        let wants_more =
            self.events.is_empty() || self.events.iter().any(|name| !before.events.contains(name));
        if has_run_before && !before.events.is_empty() && wants_more {
            note(
                "Earlier events that the last run passed over are in the log. `bellhook tail` prints \
                 them, and `bellhook replay` sends them.",
            );
        }
        let (source_id, events) = (plain(&source["source_id"]), self.events.clone());
        Ok((Place { source_id, cursor, start_ledger, events }, source))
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
