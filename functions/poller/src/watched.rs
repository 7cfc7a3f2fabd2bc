//! One source, and the rules by which it moves. Nothing here does I/O.

use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::notice::Notice;
use bellhook_model::source::{Cursor, Gap, GapCause, Ledger, Source, Trouble, TroubleKind};
use bellhook_stellar::{Start, Window};

use crate::harvest::Share;

const STALLED_AFTER: Duration = Duration::from_secs(120);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Without close times, only a healthy node this far behind for this long counts as a reset.
const RESET_DISTANCE: u32 = 720;
const RESET_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Live,
    Backfill,
}

/// What has changed since a source was last saved, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsaved {
    /// It has only moved past empty ledgers.
    Place,
    Details,
    Urgent,
}

/// A quiet source's own row is saved once in this many, which is about an hour.
const LEDGERS_PER_WHOLE_SAVE: u32 = 720;

/// One URL may stand for several nodes.
const REFUSALS_TO_BELIEVE: u32 = 3;

/// An RPC's place among a source's.
#[derive(Clone, Copy)]
pub struct Node {
    pub number: usize,
    pub of: usize,
}

/// How the last requests on a track went.
#[derive(Default)]
struct Luck {
    failures: u32,
    not_before: Timestamp,
    /// Times in a row that the cursor was too old.
    refusals: u32,
    /// A bit for each node that has said so.
    refused_by: u32,
    first_refused_at: Option<Timestamp>,
    /// A node refuses the cursor just before its oldest ledger, but takes that ledger's number.
    by_ledger: bool,
}

pub struct Watched {
    pub source: Source,
    /// To be announced before the source is next saved.
    pub notices: Vec<Notice>,
    pub unsaved: Option<Unsaved>,
    pub saved_at: Timestamp,
    tip_moved_at: Timestamp,
    luck: [Luck; 2],
}

/// Doubles from `first`, and never stops for good.
pub fn backoff(first: Duration, failures: u32) -> Duration {
    (first * (1 << failures.saturating_sub(1).min(12))).min(LONGEST_BACKOFF)
}

impl Watched {
    pub fn new(source: Source, now: Timestamp) -> Self {
        Self {
            source,
            notices: Vec::new(),
            unsaved: None,
            saved_at: now,
            tip_moved_at: now,
            luck: Default::default(),
        }
    }

    /// Takes up what the user has changed, and keeps the place.
    pub fn adopt(&mut self, stored: &Source) {
        let asked_at =
            |source: &Source| source.backfill.as_ref().map(|backfill| backfill.requested_at);
        if asked_at(stored) != asked_at(&self.source) {
            self.source.backfill.clone_from(&stored.backfill);
            self.luck[Track::Backfill as usize] = Luck::default();
        }
        self.source.events.clone_from(&stored.events);
        // The same URLs were given again. A save may have been turned down meanwhile.
        if self.source.rpcs != stored.rpcs {
            self.source.rpcs.clone_from(&stored.rpcs);
            self.changed(Unsaved::Urgent);
        }
    }

    fn cursor(&self, track: Track) -> Option<Cursor> {
        match track {
            Track::Live => Some(self.source.cursor),
            Track::Backfill => {
                self.source.backfill.as_ref().filter(|b| !b.is_done()).map(|b| b.cursor)
            }
        }
    }

    fn last_ledger(&self, track: Track) -> u32 {
        self.source
            .backfill
            .as_ref()
            .filter(|_| track == Track::Backfill)
            .map_or(u32::MAX, |b| b.end_ledger)
    }

    /// Never backwards.
    fn move_to(&mut self, track: Track, to: Cursor) {
        let to = to.min(Cursor::end_of(self.last_ledger(track)));
        let cursor = match (track, &mut self.source.backfill) {
            (Track::Backfill, Some(backfill)) => &mut backfill.cursor,
            _ => &mut self.source.cursor,
        };
        if to > *cursor {
            let stretch = |cursor: Cursor| cursor.ledger() / LEDGERS_PER_WHOLE_SAVE;
            let is_same_stretch = stretch(std::mem::replace(cursor, to)) == stretch(to);
            self.changed(match track {
                Track::Live if is_same_stretch => Unsaved::Place,
                Track::Live => Unsaved::Details,
                Track::Backfill => Unsaved::Urgent,
            });
        }
    }

    fn changed(&mut self, what: Unsaved) {
        self.unsaved = self.unsaved.max(Some(what));
    }

    /// `None` if the track has nothing to read, or is backing off.
    pub fn next_start(&self, track: Track, now: Timestamp) -> Option<Start> {
        let luck = &self.luck[track as usize];
        let cursor = self.cursor(track).filter(|_| luck.not_before <= now)?;
        Some(if luck.by_ledger { Start::Ledger(cursor.ledger() + 1) } else { Start::After(cursor) })
    }

    pub fn wants(&self, track: Track, position: Cursor) -> bool {
        self.cursor(track).is_some_and(|cursor| cursor < position)
            && position.ledger() <= self.last_ledger(track)
    }

    /// The page's events are on the queue.
    pub fn advance(&mut self, track: Track, to: Cursor, share: Share) {
        self.luck[track as usize] = Luck::default();
        if track == Track::Backfill {
            self.source.note_backfilled(to);
        }
        self.move_to(track, to);
        share.names.iter().for_each(|name| self.source.count_name(name));
        self.source.events_queued += share.queued;
        self.source.events_malformed += share.malformed;
        if share.queued + share.malformed > 0 {
            self.changed(Unsaved::Urgent);
        } else if !share.names.is_empty() {
            self.changed(Unsaved::Details);
        }
    }

    /// Notes a node's tip after a good answer. True if the tip has been still for too long.
    pub fn see_tip(&mut self, latest: Ledger, now: Timestamp) -> bool {
        if latest.sequence > self.source.tip.sequence {
            (self.source.tip, self.tip_moved_at) = (latest, now);
            self.changed(Unsaved::Place);
        }
        let still_since = self.source.tip.closed_at.unwrap_or(self.tip_moved_at);
        let is_frozen = now.since(still_since) >= STALLED_AFTER
            && now.since(self.tip_moved_at) >= LONGEST_BACKOFF;
        if is_frozen {
            let message =
                format!("the node answers, but has had no new ledger since {still_since}");
            self.note_trouble(TroubleKind::FrozenTip, message, still_since, now);
        } else if self
            .source
            .trouble
            .take_if(|trouble| {
                trouble.kind != TroubleKind::FrozenTip || now.since(still_since) < STALLED_AFTER
            })
            .is_some()
        {
            self.changed(Unsaved::Urgent);
        }
        is_frozen
    }

    pub fn fail(
        &mut self,
        track: Track,
        kind: TroubleKind,
        message: &str,
        first_wait: Duration,
        now: Timestamp,
    ) {
        let luck = &mut self.luck[track as usize];
        luck.failures += 1;
        luck.not_before = now + backoff(first_wait, luck.failures);
        self.note_trouble(kind, message.into(), now, now);
    }

    pub fn note_trouble(
        &mut self,
        kind: TroubleKind,
        message: String,
        since: Timestamp,
        now: Timestamp,
    ) {
        let before = self.source.trouble.take();
        let since = before.as_ref().map_or(since, |trouble| trouble.since);
        let stalled = now.since(since) >= STALLED_AFTER;
        let is_news = before
            .as_ref()
            .is_none_or(|trouble| trouble.kind != kind || trouble.stalled != stalled);
        if is_news {
            tracing::warn!(source_id = %self.source.id, stalled, "{message}");
        }
        if stalled && !before.is_some_and(|trouble| trouble.stalled) {
            self.notices.push(Notice::source_stalled(&self.source, since, &message));
        }
        self.source.trouble = Some(Trouble { kind, message, since, stalled });
        self.changed(if is_news { Unsaved::Urgent } else { Unsaved::Details });
    }

    /// The node no longer holds the place. Another may, so ledgers are given up only once every
    /// RPC has refused them, or those that have not have been out of reach for minutes.
    pub fn too_old(&mut self, track: Track, window: Window, node: Node, now: Timestamp) {
        let Some(cursor) = self.cursor(track) else { return };
        let luck = &mut self.luck[track as usize];
        if cursor == Cursor::before(window.oldest) && !luck.by_ledger {
            luck.by_ledger = true;
            return;
        }
        luck.refused_by |= 1 << node.number;
        let first_refused_at = *luck.first_refused_at.get_or_insert(now);
        if luck.refused_by.count_ones() < node.of as u32
            && now.since(first_refused_at) < STALLED_AFTER
        {
            luck.not_before = now + Duration::from_millis(100);
            return;
        }
        luck.refusals += 1;
        let Some(gaps_in_a_row) = luck.refusals.checked_sub(REFUSALS_TO_BELIEVE) else { return };
        // The window moves on while we ask, so each further try lands deeper inside it.
        let resume_at =
            window.oldest.saturating_add((1 << gaps_in_a_row.min(10)) - 1).min(window.latest);
        luck.by_ledger = true;
        let mut to_ledger = resume_at.saturating_sub(1).min(self.last_ledger(track));
        let from_ledger = cursor.complete_ledger() + 1;
        if let (Track::Backfill, Some(backfill)) = (track, &mut self.source.backfill) {
            backfill.missed_ledgers += (to_ledger + 1).saturating_sub(from_ledger);
            to_ledger = to_ledger.min(self.source.first_ledger.saturating_sub(1));
        }
        if from_ledger <= to_ledger {
            let (to_ledger, cause) = (Some(to_ledger), GapCause::Retention);
            self.record_gap(Gap { from_ledger, to_ledger, cause, noticed_at: now });
        }
        self.move_to(track, Cursor::before(resume_at));
    }

    fn record_gap(&mut self, gap: Gap) {
        let gap = self.source.record_gap(gap);
        tracing::warn!(source_id = %self.source.id, ?gap, "some ledgers cannot be read");
        self.notices.push(Notice::source_gap(&self.source, &gap));
        self.changed(Unsaved::Urgent);
    }

    /// On one network, a later ledger never closed earlier. So a ledger that is no higher than our
    /// tip and yet closed after it belongs to a new one.
    pub fn is_of_newer_network(&self, ledger: Ledger) -> bool {
        let tip = self.source.tip;
        ledger.sequence <= tip.sequence
            && ledger.closed_at.zip(tip.closed_at).is_some_and(|(theirs, ours)| theirs > ours)
    }

    /// A node that has not yet heard of a reset that we have.
    pub fn is_of_older_network(&self, ledger: Ledger) -> bool {
        let tip = self.source.tip;
        self.source.resets > 0
            && ledger.sequence > tip.sequence
            && ledger.closed_at.zip(tip.closed_at).is_some_and(|(theirs, ours)| theirs < ours)
    }

    /// The weaker sign of a reset, for nodes that tell no close times.
    pub fn has_long_been_far_above(&self, latest: Ledger, now: Timestamp) -> bool {
        let has_waited = |trouble: &Trouble| {
            trouble.kind == TroubleKind::LaggingNode && now.since(trouble.since) >= RESET_PATIENCE
        };
        latest.closed_at.zip(self.source.tip.closed_at).is_none()
            && self.source.cursor.ledger().saturating_sub(latest.sequence) >= RESET_DISTANCE
            && self.source.trouble.as_ref().is_some_and(has_waited)
    }

    /// Starts again from the beginning of the new network.
    pub fn reset(&mut self, oldest: u32, latest: Ledger, now: Timestamp) {
        let from_ledger = self.source.cursor.complete_ledger() + 1;
        let source = &mut self.source;
        (source.cursor, source.tip, source.resets) =
            (Cursor::before(oldest), latest, source.resets + 1);
        (source.trouble, source.in_transit, source.first_ledger) = (None, None, oldest);
        if let Some(backfill) = &mut source.backfill {
            backfill.missed_ledgers +=
                backfill.end_ledger.saturating_sub(backfill.cursor.complete_ledger());
            backfill.cursor = Cursor::end_of(backfill.end_ledger);
        }
        (self.luck, self.tip_moved_at) =
            ([Luck { by_ledger: true, ..Luck::default() }, Luck::default()], now);
        self.record_gap(Gap {
            from_ledger,
            to_ledger: None,
            cause: GapCause::NetworkReset,
            noticed_at: now,
        });
    }
}
