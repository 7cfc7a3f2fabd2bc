//! Making the instance's source and subscriptions agree with this run's arguments.

use anyhow::Result;
use bellhook_model::event::STELLAR_PREFIX;
use serde_json::{Value, json};

use super::{Place, Watch};
use crate::client::Client;
use crate::commands::{tail, without_unset};
use crate::output::{note, plain};

/// Marks what `watch` made, and so may change.
const OWNER: &str = "watch";

impl Watch {
    fn subscription_name(&self, method: &str) -> String {
        format!("{OWNER}:{}:{method}", self.contract)
    }

    pub(super) async fn subscriptions(&self, client: &Client) -> Result<Vec<Value>> {
        let mut ours = client.all("subscriptions").await?;
        ours.retain(|found| {
            found["status"] != "deleted"
                && found["name"] == self.subscription_name(&plain(&found["delivery_method"]))
        });
        Ok(ours)
    }

    pub(super) async fn set_up(&self, client: &Client, before: Place) -> Result<(Place, Value)> {
        let end_of_log = client
            .get(&["events"])
            .query("limit", Some(1))
            .json::<tail::Page>()
            .await?
            .last_sequence;
        // The subscriptions come first, so that they see the source's first event.
        let mut made = Vec::new();
        let source = async {
            self.subscribe(client, &mut made).await?;
            self.source(client, &before).await
        };
        let source = source.await;
        for subscribed in &made {
            if source.is_err() {
                client
                    .delete(&["subscriptions", &plain(&subscribed["subscription_id"])])
                    .text()
                    .await?;
            } else if let Some(secret) = subscribed["webhook_secret"].as_str() {
                note(format_args!("The webhook's signing secret, shown only now: {secret}"));
            }
        }
        let source = source?;
        let source_id = plain(&source["source_id"]);
        let is_resumed = source_id == before.source_id;
        let (network, from) = (
            plain(&source["network"]),
            source["complete_through_ledger"].as_u64().unwrap_or(0) + 1,
        );
        note(format_args!(
            "{} {} on {network}, from ledger {from}.",
            if is_resumed { "Resuming" } else { "Watching" },
            self.contract
        ));
        let start_ledger =
            self.start_ledger.into_iter().chain(before.start_ledger.filter(|_| is_resumed)).min();
        Ok((
            Place {
                source_id,
                cursor: if is_resumed { before.cursor } else { end_of_log },
                start_ledger,
            },
            source,
        ))
    }

    async fn subscribe(&self, client: &Client, made: &mut Vec<Value>) -> Result<()> {
        let existing = self.subscriptions(client).await?;
        let types: Vec<_> =
            self.events.iter().map(|name| format!("{STELLAR_PREFIX}{name}")).collect();
        for (method, url) in [("discord", &self.discord), ("webhook", &self.webhook)] {
            let id = existing
                .iter()
                .find(|found| found["delivery_method"] == method)
                .map(|found| plain(&found["subscription_id"]));
            let wanted = json!({
                "name": self.subscription_name(method),
                "delivery_method": method,
                "webhook_url": url,
                "entity_ids": [self.contract],
                "event_types": types,
                "active": true,
            });
            let result = match (id, url) {
                (None, None) => continue,
                (None, Some(_)) => client
                    .post(&["subscribe"], wanted)
                    .json()
                    .await
                    .map(|subscribed| made.push(subscribed)),
                (Some(id), Some(_)) => {
                    client.patch(&["subscriptions", &id], wanted).text().await.map(drop)
                }
                (Some(id), None) => {
                    note(format_args!(
                        "--{method} was not given this time, so events no longer go there."
                    ));
                    client.delete(&["subscriptions", &id]).text().await.map(drop)
                }
            };
            anyhow::Context::with_context(result, || format!("--{method}"))?;
        }
        Ok(())
    }

    /// It keeps every name, so that a misspelt `--event` costs no one an event.
    async fn source(&self, client: &Client, before: &Place) -> Result<Value> {
        let old = client
            .all("sources")
            .await?
            .into_iter()
            .find(|found| found["name"] == OWNER && found["contract"] == self.contract);
        let old_id = old.as_ref().map(|old| plain(&old["source_id"]));
        let is_on_network =
            |old: &Value| self.network.as_ref().is_none_or(|network| old["network"] == *network);
        if let Some(id) = old_id.as_ref().filter(|_| old.as_ref().is_some_and(is_on_network)) {
            let path = ["sources", id];
            let moved = client.patch(&path, json!({ "rpc_url": self.rpc_url })).text().await;
            // An RPC that is down is waited for. One that is refused may be on another network.
            if moved.as_ref().err().is_none_or(|failure| failure.status == Some(422)) {
                moved.err().inspect(|failure| {
                    note(format_args!("Keeping the RPC of the last run. {failure}"))
                });
                let source = client.get(&path).json().await?;
                let is_earlier = |start: &u32| {
                    before.source_id != *id || before.start_ledger.is_none_or(|old| *start < old)
                };
                if let Some(start) = self.start_ledger.filter(is_earlier) {
                    client
                        .post(&["sources", id, "backfill"], json!({ "start_ledger": start }))
                        .text()
                        .await?;
                }
                return Ok(source);
            }
        }
        let new = json!({
            "name": OWNER,
            "contract": self.contract,
            "network": self.network,
            "rpc_url": self.rpc_url,
            "start_ledger": self.start_ledger,
        });
        let source = client.post(&["sources"], without_unset(new)).json().await?;
        if let Some(id) = &old_id {
            client.delete(&["sources", id]).text().await?;
        }
        Ok(source)
    }
}
