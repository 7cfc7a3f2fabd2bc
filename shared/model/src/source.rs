//! A Stellar contract that is being watched, and how far it has been read.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::subscription::Address;
use crate::{SourceId, Timestamp, UserId};

const MAX_NAMES_SEEN: usize = 50;
const LEDGER_INTERVAL: Duration = Duration::from_secs(5);
const MAX_GAPS: usize = 20;

/// A place in a network's stream of events, as `getEvents` spells it. Reading resumes after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cursor {
    /// `ledger << 32 | transaction << 12 | operation`
    pub operation: u64,
    pub index: u32,
}

impl Cursor {
    pub fn end_of(ledger: u32) -> Self {
        Self { operation: u64::from(ledger) << 32 | u64::from(u32::MAX), index: u32::MAX }
    }

    pub fn before(ledger: u32) -> Self {
        Self::end_of(ledger.saturating_sub(1))
    }

    pub fn ledger(self) -> u32 {
        (self.operation >> 32) as u32
    }

    /// The last ledger that lies wholly behind the cursor.
    pub fn complete_ledger(self) -> u32 {
        self.ledger().saturating_sub((self != Self::end_of(self.ledger())).into())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not an event id or cursor")]
pub struct BadCursor;

impl FromStr for Cursor {
    type Err = BadCursor;

    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let (operation, index) = text.split_once('-').ok_or(BadCursor)?;
        let parts = operation.parse().ok().zip(index.parse().ok());
        parts.map(|(operation, index)| Self { operation, index }).ok_or(BadCursor)
    }
}

impl TryFrom<String> for Cursor {
    type Error = BadCursor;

    fn try_from(text: String) -> Result<Self, BadCursor> {
        text.parse()
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:019}-{:010}", self.operation, self.index)
    }
}

/// A ledger, and when it closed. Nodes before version 23 do not tell the time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ledger {
    pub sequence: u32,
    pub closed_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    /// The ledgers had left the RPC's history before they were read.
    Retention,
    /// The network began again. Whatever the old one held from `from_ledger` on is gone.
    NetworkReset,
}

/// Ledgers that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub from_ledger: u32,
    pub to_ledger: Option<u32>,
    pub cause: GapCause,
    pub noticed_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TroubleKind {
    RpcError,
    /// The node has not reached the place that the source has.
    LaggingNode,
    /// The node answers, but its latest ledger is old.
    FrozenTip,
}

/// What keeps a source from moving.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub message: String,
    pub since: Timestamp,
    /// It has lasted long enough for `bellhook.source.stalled`.
    pub stalled: bool,
}

/// A range of past ledgers that is read beside the live ones.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backfill {
    pub start_ledger: u32,
    pub end_ledger: u32,
    pub cursor: Cursor,
    pub requested_at: Timestamp,
    /// How many of its ledgers no RPC had.
    #[serde(default)]
    pub missed_ledgers: u32,
}

impl Backfill {
    pub fn is_done(&self) -> bool {
        self.cursor >= Cursor::end_of(self.end_ledger)
    }
}

/// Events that are queued, and not yet known to be in the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InTransit {
    pub logged_through: u32,
    /// The ids of an early event and of the latest, each with the ledger that is complete once it is
    /// logged. The early one stays put, or under steady load the one looked for would never have come.
    pub milestones: Vec<(String, u32)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub id: SourceId,
    pub user_id: UserId,
    pub name: Option<String>,
    pub contract: String,
    pub passphrase: String,
    /// The RPC, then its fallbacks.
    pub rpcs: Vec<Address>,
    /// The event names to keep; `None` keeps all.
    pub events: Option<Vec<String>>,
    pub created_at: Timestamp,

    /// From here to the cursor, each ledger was read or is in a gap.
    #[serde(default)]
    pub first_ledger: u32,
    pub cursor: Cursor,
    /// Of the poller that last moved the source. An older one may not.
    pub epoch: u64,
    /// The highest ledger that any node has shown.
    pub tip: Ledger,
    pub in_transit: Option<InTransit>,
    pub backfill: Option<Backfill>,

    pub trouble: Option<Trouble>,
    pub gaps: Vec<Gap>,
    pub resets: u32,
    /// How often each name came, whether or not `events` keeps it.
    pub names_seen: BTreeMap<String, u64>,
    pub events_queued: u64,
    pub events_malformed: u64,
}

impl Source {
    /// One that keeps every event from the ledger after `tip` on.
    pub fn new(
        user_id: UserId,
        contract: String,
        passphrase: String,
        rpcs: Vec<Address>,
        tip: Ledger,
        now: Timestamp,
    ) -> Self {
        Self {
            id: SourceId::random(),
            user_id,
            name: None,
            contract,
            passphrase,
            rpcs,
            events: None,
            created_at: now,
            first_ledger: tip.sequence.saturating_add(1),
            cursor: Cursor::end_of(tip.sequence),
            epoch: 0,
            tip,
            in_transit: None,
            backfill: None,
            trouble: None,
            gaps: Vec::new(),
            resets: 0,
            names_seen: BTreeMap::new(),
            events_queued: 0,
            events_malformed: 0,
        }
    }

    pub fn keeps(&self, name: &str) -> bool {
        self.events.as_ref().is_none_or(|names| names.iter().any(|kept| kept == name))
    }

    /// The last ledger whose events are known to be in the log, and not merely queued for it.
    pub fn complete_through_ledger(&self) -> u32 {
        let in_transit = self.in_transit.as_ref();
        in_transit.map_or(self.cursor.complete_ledger(), |in_transit| in_transit.logged_through)
    }

    /// To be called before the cursor moves on to `to`.
    pub fn note_queued(&mut self, last_event_id: String, to: Cursor) {
        let nothing =
            InTransit { logged_through: self.cursor.complete_ledger(), milestones: Vec::new() };
        let milestones = &mut self.in_transit.get_or_insert(nothing).milestones;
        milestones.truncate(1);
        milestones.push((last_event_id, to.complete_ledger()));
    }

    pub fn ledgers_behind(&self) -> u32 {
        self.tip.sequence.saturating_sub(self.cursor.complete_ledger())
    }

    /// Roughly how long ago the last ledger that was read closed.
    pub fn lag(&self, now: Timestamp) -> Duration {
        let known_until = self.tip.closed_at.or(self.trouble.as_ref().map(|trouble| trouble.since));
        now.since(known_until.unwrap_or(now)) + LEDGER_INTERVAL * self.ledgers_behind()
    }

    /// A contract can make up names without end, so only the first ones, and the wanted ones, count.
    pub fn count_name(&mut self, name: &str) {
        let is_wanted = self.events.is_some() && self.keeps(name);
        if let Some(count) = self.names_seen.get_mut(name) {
            *count += 1;
        } else if is_wanted || self.names_seen.len() < MAX_NAMES_SEEN {
            self.names_seen.insert(name.into(), 1);
        }
    }

    /// To be called before the backfill's cursor moves on to `to`.
    pub fn note_backfilled(&mut self, to: Cursor) {
        let Some(backfill) = &self.backfill else { return };
        let read =
            backfill.cursor.complete_ledger() + 1..=to.complete_ledger().min(backfill.end_ledger);
        if read.is_empty() {
            return;
        }
        if read.end() + 1 >= self.first_ledger {
            self.first_ledger = self.first_ledger.min(backfill.start_ledger);
        }
        self.fill_gaps(read);
    }

    /// Takes these ledgers out of the gaps. Gaps from before a reset are of another network.
    fn fill_gaps(&mut self, read: RangeInclusive<u32>) {
        let last_reset = self.gaps.iter().rposition(|gap| gap.cause == GapCause::NetworkReset);
        for gap in self.gaps.split_off(last_reset.map_or(0, |position| position + 1)) {
            let to_ledger = gap.to_ledger.min(Some(read.start() - 1));
            let from_ledger = gap.from_ledger.max(read.end() + 1);
            let parts = [Gap { to_ledger, ..gap.clone() }, Gap { from_ledger, ..gap }];
            self.gaps
                .extend(parts.into_iter().filter(|part| Some(part.from_ledger) <= part.to_ledger));
        }
    }

    /// Joins the gap to the last one if they touch, and returns the result.
    pub fn record_gap(&mut self, mut gap: Gap) -> Gap {
        // So that no ledger is listed twice.
        gap.to_ledger.into_iter().for_each(|to_ledger| self.fill_gaps(gap.from_ledger..=to_ledger));
        let touches = |last: &mut Gap| {
            let ends = last.to_ledger.zip(gap.to_ledger);
            ends.is_some_and(|(its, ours)| {
                gap.from_ledger <= its + 1 && last.from_ledger <= ours + 1
            })
        };
        if let Some(last) = self.gaps.pop_if(touches) {
            let from_ledger = gap.from_ledger.min(last.from_ledger);
            gap = Gap { from_ledger, to_ledger: gap.to_ledger.max(last.to_ledger), ..last };
        }
        self.gaps.drain(..self.gaps.len().saturating_sub(MAX_GAPS - 1));
        self.gaps.push(gap.clone());
        gap
    }
}
