//! What one page holds for each source that shared its request.

use std::collections::{BTreeMap, HashMap};

use bellhook_model::ids::derived_event_id;
use bellhook_model::text::shorten;
use bellhook_model::{Event, SourceId, Timestamp, UserId};
use bellhook_stellar::{ContractEvent, EventsPage, Unusable};
use bellhook_store::records::sources::Malformed;
use bellhook_store::{Result, Store};

use crate::plan::Request;
use crate::watched::Watched;

/// One source's part of a page.
#[derive(Default)]
pub struct Share {
    pub names: Vec<String>,
    pub queued: u64,
    pub last_event_id: Option<String>,
    pub malformed: u64,
}

#[derive(Default)]
pub struct Harvest {
    events: Vec<(UserId, Event)>,
    malformed: Vec<(SourceId, Malformed)>,
    shares: HashMap<SourceId, Share>,
}

impl Harvest {
    pub fn of(
        page: &EventsPage,
        request: &Request,
        sources: &BTreeMap<SourceId, Watched>,
        now: Timestamp,
    ) -> Self {
        let mut harvest = Self::default();
        for entry in page.entries() {
            let event = match ContractEvent::parse(entry) {
                Ok(event) => event,
                Err(unusable) => {
                    let named = unusable
                        .contract
                        .as_ref()
                        .and_then(|contract| request.contracts.get(contract));
                    for id in named.cloned().unwrap_or_else(|| request.sources().collect()) {
                        harvest.set_aside(id, &unusable, entry.get(), now);
                    }
                    continue;
                }
            };
            let readers = request
                .contracts
                .get(event.contract())
                .into_iter()
                .flatten()
                .map(|id| &sources[id]);
            for watched in readers.filter(|watched| {
                event.took_effect() && watched.wants(request.track, event.position())
            }) {
                let source = &watched.source;
                let share = harvest.shares.entry(source.id).or_default();
                share.names.push(event.name().into());
                if !source.keeps(event.name()) {
                    continue;
                }
                match event.to_event(&source.user_id, &source.passphrase) {
                    Ok(event) => {
                        share.queued += 1;
                        share.last_event_id = Some(event.id().into());
                        harvest.events.push((source.user_id.clone(), event));
                    }
                    Err(unusable) => harvest.set_aside(source.id, &unusable, entry.get(), now),
                }
            }
        }
        harvest
    }

    fn set_aside(&mut self, id: SourceId, unusable: &Unusable, entry: &str, now: Timestamp) {
        tracing::warn!(source_id = %id, reason = unusable.reason, "setting a malformed event aside");
        self.shares.entry(id).or_default().malformed += 1;
        let (reason, received) =
            (shorten(&unusable.reason, 300).into(), shorten(entry, 4_000).into());
        self.malformed.push((id, Malformed { noticed_at: now, reason, received }));
    }

    /// Only once this has succeeded may the cursors move.
    pub async fn hand_on(self, store: &Store) -> Result<HashMap<SourceId, Share>> {
        for (id, malformed) in &self.malformed {
            store
                .set_aside(*id, &derived_event_id(&[malformed.received.as_bytes()]), malformed)
                .await?;
        }
        store.accept(self.events).await?;
        Ok(self.shares)
    }
}
