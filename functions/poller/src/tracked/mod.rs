//! A source while the poller is reading it, and the rules by which it moves. Nothing here does I/O.

mod alerts;
mod children;
mod errors;
mod reset;
mod retention;
mod unlogged;
mod width;

use std::sync::Arc;

use bellhook_model::Timestamp;
use bellhook_model::ids::Token;
use bellhook_model::notice::Notice;
use bellhook_model::source::{Cursor, Gap, GapCause, ScanState, Source};

pub use children::{FactoryEvent, FollowedChildren};
pub use retention::Refusal;
use retention::Refusals;

/// A quiet source's own row is saved once in this many ledgers, which is about an hour.
const LEDGERS_PER_ROW_SAVE: u32 = 720;

/// Which of a source's two cursors is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Live,
    Backfill,
}

/// What has changed since a source was last saved, from the least important to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsaved {
    /// The cursor has only moved past empty ledgers.
    Cursor,
    /// Something else in the source's row has changed, and can wait.
    Details,
    /// The change must be saved after this round.
    Urgent,
}

/// What was new to one source in one page.
#[derive(Default)]
pub struct PageCounts {
    pub names: Vec<String>,
    pub actions: Vec<String>,
    pub queued: u64,
    pub last_event_at: Option<Timestamp>,
    /// The receipt of the last message with one of the source's events, even one that is a repeat.
    pub receipt: Option<Token>,
    pub malformed: u64,
    /// The ledger of each malformed entry, even one that is a repeat. `None` if it is unknown.
    pub malformed_ledgers: Vec<Option<u32>>,
}

/// How the latest requests on one track went.
#[derive(Default)]
struct Attempts {
    failures_in_a_row: u32,
    not_before: Timestamp,
    /// The number of the background request that is reading this track.
    awaited_request: Option<u64>,
    /// Set after an answer that was too large to read.
    max_page_events: Option<u32>,
    refusals: Refusals,
}

pub struct TrackedSource {
    pub source: Source,
    /// Published just before the source is next saved.
    pub notices: Vec<Notice>,
    pub unsaved: Option<Unsaved>,
    pub saved_at: Timestamp,
    pub children: Arc<FollowedChildren>,
    are_children_loaded: bool,
    live: Attempts,
    backfill: Attempts,
}

impl TrackedSource {
    pub fn new(source: Source, now: Timestamp) -> Self {
        Self {
            source,
            notices: Vec::new(),
            unsaved: None,
            saved_at: now,
            children: Arc::default(),
            are_children_loaded: false,
            live: Attempts::default(),
            backfill: Attempts::default(),
        }
    }

    /// Takes up what the user has changed, and keeps the cursor. Returns true if the user has saved
    /// the RPC URLs again, which asks for a new try at once.
    pub fn apply_user_changes(&mut self, stored: &Source) -> bool {
        let backfill_id =
            |source: &Source| source.backfill.as_ref().map(|backfill| backfill.requested_at);
        if backfill_id(stored) != backfill_id(&self.source) {
            self.backfill = Attempts::default();
        }
        self.source.copy_user_changes(stored);

        let has_new_urls = !self.source.has_same_rpcs(stored);
        if has_new_urls {
            self.source.rpcs.clone_from(&stored.rpcs);
            self.source.headers.clone_from(&stored.headers);
            self.source.rpcs_version = stored.rpcs_version;
            self.live = Attempts::default();
            self.backfill = Attempts::default();
            // Any save since the user's change was refused, because it held the old URLs.
            self.mark_unsaved(Unsaved::Urgent);
        }
        has_new_urls
    }

    /// `None` if the track has nothing to read, is backing off, or is being read already.
    pub fn cursor_to_read(&self, track: Track, now: Timestamp) -> Option<Cursor> {
        let is_being_read = self.attempts(track).awaited_request.is_some();
        if is_being_read || self.is_backing_off(track, now) || self.lacks_children() {
            return None;
        }
        self.cursor(track)
    }

    pub fn is_at(&self, track: Track, cursor: Cursor) -> bool {
        self.cursor(track) == Some(cursor)
    }

    pub fn is_backing_off(&self, track: Track, now: Timestamp) -> bool {
        self.attempts(track).not_before > now
    }

    /// Backs the track off, without counting that as a failure.
    pub fn hold_until(&mut self, track: Track, time: Timestamp) {
        self.attempts_mut(track).not_before = time;
    }

    pub fn await_request(&mut self, track: Track, number: u64) {
        self.attempts_mut(track).awaited_request = Some(number);
    }

    /// Returns false if the request's answer is of no use any more, because the backfill, the
    /// RPCs or the network have changed since it was sent.
    pub fn stop_awaiting(&mut self, track: Track, number: u64) -> bool {
        let awaited = self.attempts_mut(track).awaited_request.take_if(|ours| *ours == number);
        awaited.is_some() && self.cursor(track).is_some()
    }

    pub fn narrowing(&self, track: Track) -> u8 {
        self.scan(track).narrowing
    }

    pub fn max_page_events(&self, track: Track) -> u32 {
        self.attempts(track).max_page_events.unwrap_or(u32::MAX)
    }

    /// Whether the event at `position` is still to be read on this track.
    pub fn wants(&self, track: Track, position: Cursor) -> bool {
        let is_after_cursor = self.cursor(track).is_some_and(|cursor| cursor < position);
        is_after_cursor && position.ledger() <= self.last_ledger(track)
    }

    /// Whether the backfill has to wait for the log before it takes a page that ends at `to`.
    pub fn must_backfill_wait(&self, to: Cursor, now: Timestamp) -> bool {
        let through = self.within_range(Track::Backfill, to);
        let from = self.cursor(Track::Backfill);
        from.is_some_and(|from| self.source.must_wait_for_log(from, through, now))
    }

    /// Moves the track past a page whose events are now on the queue.
    pub fn advance(&mut self, track: Track, to: Cursor, counts: PageCounts, now: Timestamp) {
        let complete_before = self.source.complete_through_ledger();
        let from = self.cursor(track).unwrap_or(to);
        if track == Track::Backfill {
            self.record_backfilled(to);
        }
        self.record_malformed(track, to, &counts.malformed_ledgers, now);
        if self.cursor(track).is_some_and(|cursor| cursor < to) {
            self.widen(track, to, now);
        }
        self.move_cursor(track, to);
        self.record_success(track);

        if let Some(receipt) = counts.receipt {
            let through = self.within_range(track, to);
            self.source.record_queued(receipt, from, through, complete_before, now);
        }
        for name in &counts.names {
            self.source.count_name(name);
        }
        for action in &counts.actions {
            self.source.count_action(action);
        }
        self.source.last_event_at = self.source.last_event_at.max(counts.last_event_at);
        self.source.events_queued += counts.queued;
        self.source.events_malformed += counts.malformed;
        if counts.receipt.is_some() || counts.malformed > 0 {
            self.mark_unsaved(Unsaved::Urgent);
        } else if !counts.names.is_empty() {
            self.mark_unsaved(Unsaved::Details);
        }
    }

    /// Makes a gap of the ledgers with malformed entries, since each may have been an event.
    fn record_malformed(
        &mut self,
        track: Track,
        to: Cursor,
        entry_ledgers: &[Option<u32>],
        now: Timestamp,
    ) {
        let Some(from) = self.cursor(track).filter(|from| *from < to) else { return };
        // A page that several sources share may reach beyond the ledgers that this one is reading.
        let read = from.complete_ledger() + 1..=to.ledger().min(self.last_ledger(track));
        let ledgers_of_entry = |ledger: &Option<u32>| match *ledger {
            Some(ledger) => read.contains(&ledger).then_some(ledger..=ledger),
            None => Some(read.clone()),
        };
        let ranges = entry_ledgers.iter().filter_map(ledgers_of_entry);
        let gaps = ranges.map(|ledgers| Gap::new(GapCause::Malformed, ledgers, now));
        if let Some(gap) = gaps.reduce(Gap::joined_with) {
            self.record_gap(gap, now);
        }
    }

    fn record_backfilled(&mut self, to: Cursor) {
        let Some(from) = self.cursor(Track::Backfill) else { return };
        let to = self.within_range(Track::Backfill, to);
        if to > from
            && let Some(backfill) = &self.source.backfill
        {
            let ledgers = from.complete_ledger() + 1..=to.complete_ledger();
            self.source.gaps.fill(ledgers, backfill.requested_at);
            self.source.backfilled.add(from, to);
        }
    }

    /// Ends the backoff, and goes back towards the usual size of page.
    fn record_success(&mut self, track: Track) {
        let before = std::mem::take(self.attempts_mut(track));
        let attempts = self.attempts_mut(track);
        attempts.max_page_events = before.max_page_events.map(|events| events.saturating_mul(2));

        self.scan_mut(track).too_old_since = None;
        if track == Track::Backfill
            && let Some(backfill) = &mut self.source.backfill
        {
            backfill.clear_error();
        }
    }

    /// Never moves a cursor backwards, or a backfill past its end.
    fn move_cursor(&mut self, track: Track, to: Cursor) {
        let to = self.within_range(track, to);
        let Some(from) = self.cursor(track).filter(|&from| from < to) else { return };
        if track == Track::Backfill
            && let Some(backfill) = &mut self.source.backfill
        {
            backfill.cursor = to;
            self.mark_unsaved(Unsaved::Urgent);
            return;
        }
        self.source.cursor = to;
        let is_row_due = from.ledger() / LEDGERS_PER_ROW_SAVE != to.ledger() / LEDGERS_PER_ROW_SAVE;
        self.mark_unsaved(if is_row_due { Unsaved::Details } else { Unsaved::Cursor });
    }

    fn record_gap(&mut self, gap: Gap, now: Timestamp) {
        let gap = self.source.gaps.record(gap);
        tracing::warn!(source_id = %self.source.id, "{gap}");
        self.notices.push(Notice::source_gap(&self.source, &gap, now));
        self.mark_unsaved(Unsaved::Urgent);
    }

    pub fn mark_saved(&mut self, now: Timestamp) {
        self.unsaved = None;
        self.saved_at = now;
    }

    pub fn mark_unsaved(&mut self, change: Unsaved) {
        self.unsaved = self.unsaved.max(Some(change));
    }

    /// `None` for the backfill track while no backfill is running.
    fn cursor(&self, track: Track) -> Option<Cursor> {
        match (track, &self.source.backfill) {
            (Track::Live, _) => Some(self.source.cursor),
            (Track::Backfill, Some(backfill)) if backfill.is_running() => Some(backfill.cursor),
            (Track::Backfill, _) => None,
        }
    }

    /// A page may reach past the end of a backfill.
    fn within_range(&self, track: Track, position: Cursor) -> Cursor {
        position.min(Cursor::end_of(self.last_ledger(track)))
    }

    fn last_ledger(&self, track: Track) -> u32 {
        match (track, &self.source.backfill) {
            (Track::Backfill, Some(backfill)) => backfill.end_ledger,
            _ => u32::MAX,
        }
    }

    fn scan(&self, track: Track) -> &ScanState {
        match (track, &self.source.backfill) {
            (Track::Backfill, Some(backfill)) => &backfill.scan,
            _ => &self.source.scan,
        }
    }

    fn scan_mut(&mut self, track: Track) -> &mut ScanState {
        match (track, &mut self.source.backfill) {
            (Track::Backfill, Some(backfill)) => &mut backfill.scan,
            _ => &mut self.source.scan,
        }
    }

    fn attempts(&self, track: Track) -> &Attempts {
        match track {
            Track::Live => &self.live,
            Track::Backfill => &self.backfill,
        }
    }

    fn attempts_mut(&mut self, track: Track) -> &mut Attempts {
        match track {
            Track::Live => &mut self.live,
            Track::Backfill => &mut self.backfill,
        }
    }
}
