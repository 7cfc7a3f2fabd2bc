//! Which requests a round makes. Sources at the same place share them.

use std::collections::BTreeMap;

use bellhook_model::source::Cursor;
use bellhook_model::{SourceId, Timestamp};
use bellhook_stellar::{MAX_CONTRACTS, Start};

use crate::watched::{Track, Watched};

pub struct Request {
    pub track: Track,
    pub start: Start,
    pub contracts: BTreeMap<String, Vec<SourceId>>,
}

impl Request {
    pub fn sources(&self) -> impl Iterator<Item = SourceId> {
        self.contracts.values().flatten().copied()
    }
}

/// A page for whoever is behind `tip`: live sources before backfills, and the furthest behind first.
///
/// Those who have caught up have nothing to read until the tip moves, so when `probe` is set one of
/// their requests is made, to find out whether it has.
pub fn round<'a>(
    sources: impl Iterator<Item = &'a Watched>,
    tip: u32,
    probe: bool,
    now: Timestamp,
) -> Vec<Request> {
    let mut places = BTreeMap::<_, BTreeMap<&str, Vec<SourceId>>>::new();
    for watched in sources {
        for track in [Track::Live, Track::Backfill] {
            if let Some(start) = watched.next_start(track, now) {
                let has_caught_up =
                    track == Track::Live && watched.source.cursor == Cursor::end_of(tip);
                let contracts = places.entry((has_caught_up, track, start)).or_default();
                contracts.entry(&watched.source.contract).or_default().push(watched.source.id);
            }
        }
    }
    let mut requests = Vec::new();
    for ((has_caught_up, track, start), contracts) in places {
        let contracts: Vec<_> =
            contracts.into_iter().map(|(contract, ids)| (contract.to_owned(), ids)).collect();
        let wanted = if has_caught_up { usize::from(probe) } else { usize::MAX };
        for chunk in contracts.chunks(MAX_CONTRACTS).take(wanted) {
            requests.push(Request { track, start, contracts: chunk.iter().cloned().collect() });
        }
    }
    requests
}
