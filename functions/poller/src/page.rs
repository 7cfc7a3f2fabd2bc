//! Decoding one page of `getEvents`, and putting its events on the event queue.

use std::collections::{BTreeMap, HashSet};

use bellhook_core::Result;
use bellhook_core::events::{ReceiptIds, SourceEvent};
use bellhook_core::sources::Malformed;
use bellhook_model::ids::derived_event_id;
use bellhook_model::source::{Cursor, Source};
use bellhook_model::text::shorten;
use bellhook_model::{Event, SourceId, Timestamp, UserId};
use bellhook_stellar::{ContractEvent, Naming, Outline, Selection, Unusable};

use crate::accounts::{WatchedLists, Watchers, check_is_readable};
use crate::fetch::FetchedPage;
use crate::naming::{AllFieldNames, Namer};
use crate::plan::{MAX_EVENT_COPIES, Request};
use crate::repos::Repos;
use crate::tracked::{FactoryEvent, PageCounts, TrackedSource};

const MAX_REASON_LENGTH: usize = 300;
const MAX_MALFORMED_LENGTH: usize = 4_000;

/// What one page holds for each of the sources that shared its request.
#[derive(Default)]
pub struct DecodedPage {
    /// In the order of the chain, which the queue then keeps for each user.
    events: Vec<DecodedEvent>,
    malformed: Vec<(SourceId, Malformed)>,
    counts: BTreeMap<SourceId, PageCounts>,
    /// The receipt that each source's first message of this page follows.
    previous_receipts: ReceiptIds,
    /// For each source that has a rule for children, its factory's own events.
    pub factory_events: BTreeMap<SourceId, Vec<FactoryEvent>>,
    /// The last position that was decoded, if the rest of the page has to be read again.
    pub stopped_at: Option<Cursor>,
}

struct DecodedEvent {
    source_id: SourceId,
    user_id: UserId,
    event: Event,
    closed_at: Timestamp,
    /// The source has read this position before, so the event may be in the log already.
    was_read_before: bool,
    /// An earlier read's events may still be on the queue, where they cannot be looked up.
    may_be_in_transit: bool,
}

impl DecodedPage {
    /// Decodes the entries that the request's sources want. This reads the watched `lists`.
    pub async fn decode(
        page: &FetchedPage,
        request: &Request,
        sources: &BTreeMap<SourceId, TrackedSource>,
        field_names: &AllFieldNames,
        lists: &mut WatchedLists,
        repos: &Repos,
    ) -> Result<Self> {
        let entries = page.events.entries();
        // A page for contracts alone holds nothing to pass over, so it needs no outlines.
        let is_all_wanted = matches!(request.selection, Selection::Contracts(_));
        let outline = |entry| if is_all_wanted { None } else { Outline::of(entry) };
        let outlines: Vec<_> = entries.iter().map(Box::as_ref).map(outline).collect();
        let accounts: Vec<_> = request.accounts.iter().map(|id| &sources[id].source).collect();
        let watchers = lists.find_watchers(repos, &accounts, &outlines).await?;

        let factories: Vec<_> = request.factories.iter().map(|id| &sources[id]).collect();
        let is_child = |id: &str| factories.iter().any(|tracked| tracked.children.contains(id));

        let namer = Namer::new(sources, field_names);

        let now = repos.env.now();
        let mut decoded = Self::default();
        for (entry, outline) in entries.iter().zip(&outlines) {
            // A large page takes a tenth of a second, and other tasks must not wait that long.
            tokio::task::coop::consume_budget().await;
            let mut source_ids = Vec::new();
            if let Some(outline) = outline {
                source_ids = watchers.of(outline);
                let contract = &*outline.contract;
                let is_watched = request.contracts.contains_key(contract) || is_child(contract);
                if source_ids.is_empty() && !is_watched {
                    continue;
                }
            }
            let event = match ContractEvent::parse(entry) {
                Ok(event) => event,
                Err(unusable) => {
                    let account_ids =
                        if outline.is_some() { &source_ids } else { &request.accounts };
                    for source_id in owners_of(&unusable, request, account_ids, &factories) {
                        decoded.add_malformed(source_id, &unusable, entry.get(), now);
                    }
                    continue;
                }
            };
            if !event.took_effect() {
                continue;
            }
            source_ids.extend(request.contracts.get(event.contract()).into_iter().flatten());
            let parents = factories.iter().filter(|tracked| tracked.follows(&event, request.track));
            source_ids.extend(parents.map(|tracked| tracked.source.id));
            for source_id in source_ids {
                let tracked = &sources[&source_id];
                if !tracked.wants(request.track, event.position()) {
                    continue;
                }
                decoded.add_factory_event(&tracked.source, &event);
                let naming = namer.naming(&tracked.source, &event, &page.contracts);
                let added = decoded.add_event(&tracked.source, &event, &watchers, naming);
                if let Err(unusable) = added {
                    decoded.add_malformed(source_id, &unusable, entry.get(), now);
                }
            }
            // No plan can tell how many lists will hold an address, or how many children will have
            // events, so the copies are counted here.
            let is_unplanned = !is_all_wanted || !factories.is_empty();
            if is_unplanned && decoded.events.len() >= MAX_EVENT_COPIES as usize {
                decoded.stopped_at = Some(event.position());
                break;
            }
        }
        Ok(decoded)
    }

    fn add_factory_event(&mut self, source: &Source, event: &ContractEvent) {
        if let Some(rule) = &source.children.rule
            && source.target.contract() == Some(event.contract())
        {
            self.factory_events.entry(source.id).or_default().push(FactoryEvent::of(event, rule));
        }
    }

    /// Drops all that the page holds for a source, which is going to read it again.
    pub fn discard(&mut self, id: SourceId) {
        self.events.retain(|decoded| decoded.source_id != id);
        self.malformed.retain(|(source_id, _)| *source_id != id);
        self.counts.remove(&id);
        self.factory_events.remove(&id);
        self.previous_receipts.remove(&id);
    }

    fn add_event(
        &mut self,
        source: &Source,
        event: &ContractEvent,
        watchers: &Watchers,
        naming: Naming<'_>,
    ) -> Result<(), Unusable> {
        // An upgrade can change what every other event means, so no list of names filters it out.
        let is_kept =
            source.keeps(event.name()) || source.keeps(event.action()) || event.is_upgrade();
        if !is_kept && !source.target.is_accounts() {
            self.count_name(source, event);
            return Ok(());
        }
        let built = event.to_event(&source.user_id, &source.passphrase, naming)?;
        if source.target.is_accounts() && !watchers.confirm(source, &built) {
            return check_is_readable(source, &built).map_err(|reason| event.unusable(reason));
        }
        self.count_name(source, event);
        if !is_kept {
            return Ok(());
        }

        if let Some(receipt) = source.latest_receipt() {
            self.previous_receipts.insert(source.id, receipt);
        }
        // The earlier read may have been made before this child was known.
        let is_of_child = source.target.contract().is_some_and(|own| own != event.contract());
        self.events.push(DecodedEvent {
            source_id: source.id,
            user_id: source.user_id.clone(),
            event: built,
            closed_at: event.closed_at(),
            was_read_before: source.has_read(event.position()),
            may_be_in_transit: !is_of_child && source.may_be_in_transit(event.position()),
        });
        Ok(())
    }

    fn count_name(&mut self, source: &Source, event: &ContractEvent) {
        if source.has_read(event.position()) {
            return;
        }
        let counts = self.counts.entry(source.id).or_default();
        counts.names.push(event.name().into());
        if event.action() != event.name() {
            counts.actions.push(event.action().into());
        }
    }

    fn add_malformed(&mut self, id: SourceId, unusable: &Unusable, entry: &str, now: Timestamp) {
        tracing::warn!(source_id = %id, reason = unusable.reason, "an event is malformed");
        let malformed = Malformed {
            noticed_at: now,
            reason: shorten(&unusable.reason, MAX_REASON_LENGTH).into(),
            received: shorten(entry, MAX_MALFORMED_LENGTH).into(),
        };
        self.malformed.push((id, malformed));
        self.counts.entry(id).or_default().malformed_ledgers.push(unusable.ledger);
    }

    /// Queues the events, and returns what is new to each source. The cursors may move only after
    /// this has succeeded.
    pub async fn enqueue(mut self, repos: &Repos) -> Result<BTreeMap<SourceId, PageCounts>> {
        let logged = self.already_logged(repos).await?;
        for decoded in &self.events {
            let is_repeat = decoded.was_read_before
                && (decoded.may_be_in_transit
                    || logged.contains(&(decoded.user_id.clone(), decoded.event.id().into())));
            if !is_repeat {
                let counts = self.counts.entry(decoded.source_id).or_default();
                counts.queued += 1;
                counts.last_event_at = Some(decoded.closed_at);
            }
        }

        // Repeats are queued too. Fanout drops them, and it alone can do so without a race.
        let mut events = Vec::new();
        for DecodedEvent { source_id, user_id, event, .. } in self.events {
            events.push(SourceEvent { source_id, user_id, event });
        }
        let receipts = repos.publisher.publish_from_sources(events, self.previous_receipts).await?;
        for (source_id, receipt) in receipts {
            self.counts.entry(source_id).or_default().receipt = Some(receipt);
        }

        for (source_id, malformed) in &self.malformed {
            let fingerprint = derived_event_id(&[malformed.received.as_bytes()]);
            if repos.sources.save_malformed(*source_id, &fingerprint, malformed).await? {
                self.counts.entry(*source_id).or_default().malformed += 1;
            }
        }
        Ok(self.counts)
    }

    /// Looks up the events that a source has read before, and returns those that are in the log.
    /// The others count as new, because the source's list of names left them out the first time.
    async fn already_logged(&self, repos: &Repos) -> Result<HashSet<(UserId, String)>> {
        let mut ids_by_user = BTreeMap::<&UserId, Vec<&str>>::new();
        for decoded in self.events.iter().filter(|decoded| decoded.was_read_before) {
            ids_by_user.entry(&decoded.user_id).or_default().push(decoded.event.id());
        }
        let mut logged = HashSet::new();
        for (user, mut ids) in ids_by_user {
            ids.sort_unstable();
            ids.dedup();
            let markers = repos.events.markers(user, &ids).await?;
            for (id, marker) in ids.into_iter().zip(markers) {
                if marker.is_some() {
                    logged.insert((user.clone(), id.to_owned()));
                }
            }
        }
        Ok(logged)
    }
}

/// The sources of the entry's contract and those of `account_ids`. If it is not known whose contract
/// the entry is of, all of the request's sources.
fn owners_of(
    unusable: &Unusable,
    request: &Request,
    account_ids: &[SourceId],
    factories: &[&TrackedSource],
) -> Vec<SourceId> {
    let Some(contract) = &unusable.contract else { return request.sources().collect() };
    let mut owners = request.contracts.get(contract).cloned().unwrap_or_default();
    let parents = factories.iter().filter(|tracked| tracked.children.contains(contract));
    owners.extend(parents.map(|tracked| tracked.source.id));
    if owners.is_empty() && matches!(request.selection, Selection::Contracts(_)) {
        return request.sources().collect();
    }
    [&owners, account_ids].concat()
}
