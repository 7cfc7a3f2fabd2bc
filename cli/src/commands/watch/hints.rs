//! What `watch` says when events are not coming, or are not getting through. Each thing once.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use bellhook_model::text::closest;
use serde_json::Value;

use super::Watch;
use crate::output::plain;

const FIRST_SILENCE: Duration = Duration::from_secs(8);

pub struct Hints<'a> {
    watch: &'a Watch,
    said: HashSet<String>,
    trouble: Option<String>,
    /// When each gap from before this run was noticed.
    old_gaps: Vec<Value>,
    started: Instant,
    next_silence: Duration,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Hints<'a> {
    pub fn new(watch: &'a Watch, source: &Value) -> Self {
        let gaps = items(&source["missed_ranges"]).iter();
        Self {
            watch,
            said: HashSet::new(),
            trouble: None,
            old_gaps: gaps.map(|gap| gap["noticed_at"].clone()).collect(),
            started: Instant::now(),
            next_silence: FIRST_SILENCE,
        }
    }

    pub fn about(&mut self, source: &Value, subscriptions: &[Value]) -> Vec<String> {
        let mut once = self.about_names(source);
        let is_new = |gap: &&Value| !self.old_gaps.contains(&gap["noticed_at"]);
        once.extend(items(&source["missed_ranges"]).iter().filter(is_new).map(|gap| {
            match gap["to_ledger"].as_u64() {
                Some(to) => format!(
                    "Ledgers {} to {to} are older than the RPC's history, and were missed.",
                    gap["from_ledger"]
                ),
                None => format!(
                    "The network was reset, at {}. Following the new one.",
                    plain(&gap["noticed_at"])
                ),
            }
        }));
        let failing = subscriptions.iter().filter(|found| {
            found["status"] == "tripped" || found["active"] == true && found["failed_in_a_row"] != 0
        });
        once.extend(failing.map(|found| {
            let (method, id) = (plain(&found["delivery_method"]), plain(&found["subscription_id"]));
            let state = found["status_reason"]
                .as_str()
                .map_or("are failing".into(), |reason| format!("have stopped: {reason}"));
            format!("Deliveries to --{method} {state}. See `bellhook deliveries {id}`.")
        }));
        once.retain(|hint| self.said.insert(hint.clone()));

        let trouble = source["last_error"]["kind"].as_str().map(String::from);
        if trouble != self.trouble {
            once.push(
                source["last_error"]["message"]
                    .as_str()
                    .map_or("The RPC is well again.".into(), |message| {
                        format!("Waiting for the RPC: {message}.")
                    }),
            );
            self.trouble = trouble;
        }
        once
    }

    fn about_names(&mut self, source: &Value) -> Vec<String> {
        let seen: Vec<_> = source["event_names_seen"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
            .collect();
        let missing = self
            .watch
            .events
            .iter()
            .filter(|name| !seen.is_empty() && !seen.contains(&name.as_str()));
        let mut hints: Vec<_> = missing
            .map(|name| {
                let likely = closest(name, seen.iter().copied())
                    .map(|likely| format!(" Did you mean `{likely}`?"))
                    .unwrap_or_default();
                format!(
                    "No `{name}` event yet. The names seen so far: {}.{likely}",
                    seen.join(", ")
                )
            })
            .collect();
        if seen.is_empty() && self.started.elapsed() >= self.next_silence {
            hints.push(format!(
                "No events from this contract on {} in {} s, up to ledger {}. If it is on another network, give --network or --rpc-url; for older events, --start-ledger.",
                plain(&source["network"]),
                self.next_silence.as_secs(),
                source["complete_through_ledger"],
            ));
            self.next_silence *= 8;
        }
        hints
    }
}
