//! The ledgers that a source should have read and could not.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MAX_CHILDREN;
use crate::Timestamp;

/// Keeps a source's row small, however often it falls out of an RPC's history.
const MAX_GAPS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    /// The ledgers had left the RPC's history before they were read.
    Retention,
    /// The network began again. Whatever the old one held from `from_ledger` on is gone.
    NetworkReset,
    /// A child was announced in these ledgers, and the source had as many as it may have.
    ChildLimit,
    /// An announcement in these ledgers had no contract's address at `children.path`.
    ChildPath,
    /// These ledgers were read with a `children.event` that missed their announcements.
    ChildEvent,
    /// A backfill found a child, and these ledgers had been read without it.
    ChildFoundLate,
    /// Some events of these ledgers were queued, and never reached the log.
    NotLogged,
    /// The RPC sent an entry of these ledgers that could not be made into an event.
    Malformed,
}

impl GapCause {
    /// Whether the ledgers were read, and only some of their events are missing.
    pub fn were_ledgers_read(self) -> bool {
        !matches!(self, Self::Retention | Self::NetworkReset)
    }

    /// Whether a backfill can miss the same events again.
    fn may_recur(self) -> bool {
        matches!(self, Self::ChildLimit | Self::ChildPath | Self::ChildEvent | Self::Malformed)
    }

    /// What must be done before a backfill can fill such a gap. `None` if none ever can.
    pub fn remedy(self) -> Option<&'static str> {
        match self {
            Self::Retention => Some("give the source an RPC that still serves their events"),
            Self::NetworkReset => None,
            Self::ChildLimit => Some("remove some of the source's children"),
            Self::ChildPath => Some("correct children.path"),
            Self::Malformed => Some("give the source an RPC that sends those entries whole"),
            Self::ChildEvent | Self::ChildFoundLate | Self::NotLogged => {
                Some("make sure that the RPC still serves their events")
            }
        }
    }
}

/// Ledgers that could not be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub from_ledger: u32,
    /// Null after a network reset, since nobody knows how far the old network got.
    pub to_ledger: Option<u32>,
    /// `retention` if the ledgers had left the RPC's history, and `network_reset` if the network
    /// began again. `not_logged` if events were queued and never reached the log, and `malformed`
    /// if an entry could not be made into an event. The `child_` causes mean that a factory's child
    /// was not followed in these ledgers.
    pub cause: GapCause,
    pub noticed_at: Timestamp,
    /// A person has accepted the loss, so the gap no longer affects the source's status.
    #[serde(default)]
    pub dismissed: bool,
}

impl Gap {
    pub fn new(cause: GapCause, ledgers: RangeInclusive<u32>, now: Timestamp) -> Self {
        Self {
            from_ledger: *ledgers.start(),
            to_ledger: Some(*ledgers.end()),
            cause,
            noticed_at: now,
            dismissed: false,
        }
    }

    pub fn retention(ledgers: RangeInclusive<u32>, now: Timestamp) -> Self {
        Self::new(GapCause::Retention, ledgers, now)
    }

    pub fn network_reset(from_ledger: u32, now: Timestamp) -> Self {
        Self {
            from_ledger,
            to_ledger: None,
            cause: GapCause::NetworkReset,
            noticed_at: now,
            dismissed: false,
        }
    }

    fn ledgers(&self) -> RangeInclusive<u32> {
        self.from_ledger..=self.to_ledger.unwrap_or(u32::MAX)
    }

    fn overlaps(&self, ledgers: &RangeInclusive<u32>) -> bool {
        self.ledgers().contains(ledgers.start()) || ledgers.contains(&self.from_ledger)
    }

    fn is_open_retention_gap(&self) -> bool {
        self.cause == GapCause::Retention && !self.dismissed
    }

    /// One gap that covers both, and any ledgers between them.
    pub fn joined_with(self, other: Self) -> Self {
        Self {
            from_ledger: self.from_ledger.min(other.from_ledger),
            to_ledger: self.to_ledger.max(other.to_ledger),
            noticed_at: self.noticed_at.max(other.noticed_at),
            ..self
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from = self.from_ledger;
        let ledgers = format!("ledgers {from} to {}", self.to_ledger.unwrap_or(from));
        match self.cause {
            GapCause::Retention => write!(f, "{ledgers} had left the RPC's history unread"),
            GapCause::NetworkReset => {
                write!(f, "the network was reset, and its old ledgers from {from} on are gone")
            }
            GapCause::ChildLimit => write!(
                f,
                "{ledgers} announced contracts that are not followed, since a source may have only \
                 {MAX_CHILDREN} children"
            ),
            GapCause::ChildPath => {
                write!(f, "{ledgers} hold announcements in which no child was found")
            }
            GapCause::ChildEvent => {
                write!(f, "{ledgers} were read with a wrong children.event, and need a backfill")
            }
            GapCause::ChildFoundLate => {
                write!(f, "{ledgers} are still to be read for a child that a backfill found")
            }
            GapCause::NotLogged => write!(f, "{ledgers} hold events that did not reach the log"),
            GapCause::Malformed => write!(f, "{ledgers} hold entries that could not be read"),
        }
    }
}

/// A source's gaps, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Gaps(Vec<Gap>);

impl From<Vec<Gap>> for Gaps {
    fn from(oldest_first: Vec<Gap>) -> Self {
        Self(oldest_first)
    }
}

impl Gaps {
    pub fn all(&self) -> &[Gap] {
        &self.0
    }

    /// The gaps that nobody has dismissed.
    pub fn open(&self) -> impl Iterator<Item = &Gap> {
        self.0.iter().filter(|gap| !gap.dismissed)
    }

    /// The gaps since the last reset. Earlier ones number the ledgers of another network.
    fn on_current_network(&self) -> &[Gap] {
        let last_reset = self.0.iter().rposition(|gap| gap.cause == GapCause::NetworkReset);
        &self.0[last_reset.map_or(0, |position| position + 1)..]
    }

    /// The first ledger of the current network that is missing and has not been dismissed.
    pub fn first_open_ledger(&self) -> Option<u32> {
        let open = self.on_current_network().iter().filter(|gap| !gap.dismissed);
        open.map(|gap| gap.from_ledger).min()
    }

    /// Returns a gap whose cause a backfill met again, although it read all of these ledgers.
    pub fn recurred_in(&self, read: &RangeInclusive<u32>) -> Option<&Gap> {
        let mut gaps = self.on_current_network().iter();
        gaps.find(|gap| gap.overlaps(read) && gap.cause.may_recur() && !gap.dismissed)
    }

    /// Whether nothing of the ledger has been read.
    pub fn contains(&self, ledger: u32) -> bool {
        let mut gaps = self.on_current_network().iter();
        gaps.any(|gap| !gap.cause.were_ledgers_read() && gap.ledgers().contains(&ledger))
    }

    /// Whether the ledger's events were queued, and may never have reached the log.
    pub fn is_not_logged(&self, ledger: u32) -> bool {
        let mut gaps = self.on_current_network().iter();
        gaps.any(|gap| gap.cause == GapCause::NotLogged && gap.ledgers().contains(&ledger))
    }

    /// Adds a gap, joined to the last one if they touch. Returns the gap as it is now listed.
    pub fn record(&mut self, mut gap: Gap) -> Gap {
        if let Some(&last) = self.0.last()
            && last.is_open_retention_gap()
            && gap.is_open_retention_gap()
            && last.to_ledger == gap.from_ledger.checked_sub(1)
        {
            self.0.pop();
            gap = last.joined_with(gap);
        }
        // A factory can cause a gap in every ledger, so those of one cause are joined however far apart.
        if gap.cause.were_ledgers_read() {
            let cause = gap.cause;
            let is_alike = |other: &mut Gap| other.cause == cause && !other.dismissed;
            let first_current = self.0.len() - self.on_current_network().len();
            gap = self.0.extract_if(first_current.., is_alike).fold(gap, Gap::joined_with);
        }
        self.0.push(gap);
        self.enforce_limit();
        gap
    }

    /// Takes ledgers that a backfill has now read out of the gaps. An announcement or entry that has
    /// been skipped since the backfill was requested stays a gap, since this backfill may have skipped it.
    pub fn fill(&mut self, read: RangeInclusive<u32>, requested_at: Timestamp) {
        if read.is_empty() {
            return;
        }
        let first_current = self.0.len() - self.on_current_network().len();
        for gap in self.0.split_off(first_current) {
            if gap.cause.may_recur() && gap.noticed_at >= requested_at {
                self.0.push(gap);
                continue;
            }
            let last_before = read.start().saturating_sub(1);
            let before = Gap { to_ledger: gap.to_ledger.min(Some(last_before)), ..gap };
            let after = Gap { from_ledger: gap.from_ledger.max(read.end() + 1), ..gap };
            self.0.extend([before, after].into_iter().filter(|part| !part.ledgers().is_empty()));
        }
        self.enforce_limit();
    }

    pub fn dismiss_all(&mut self) {
        for gap in &mut self.0 {
            gap.dismissed = true;
        }
    }

    /// Dismisses those gaps of the current network that meet the condition.
    pub fn dismiss_where(&mut self, condition: impl Fn(&Gap) -> bool) {
        let first_current = self.0.len() - self.on_current_network().len();
        for gap in &mut self.0[first_current..] {
            gap.dismissed |= condition(gap);
        }
    }

    /// Dismisses what is dismissed in `stored`, but no gap that was noticed or has grown since.
    pub fn copy_dismissals(&mut self, stored: &Self) {
        for dismissed in stored.0.iter().filter(|gap| gap.dismissed) {
            for gap in &mut self.0 {
                gap.dismissed |=
                    gap.noticed_at <= dismissed.noticed_at && gap.overlaps(&dismissed.ledgers());
            }
        }
    }

    /// Forgets only gaps that no longer hold the source back, and otherwise joins two.
    fn enforce_limit(&mut self) {
        while self.0.len() > MAX_GAPS {
            // The latest reset has to stay for as long as any gap of an earlier network does.
            let last_reset = self.0.iter().rposition(|gap| gap.cause == GapCause::NetworkReset);
            let of_earlier_network = last_reset.is_some_and(|position| position > 0).then_some(0);
            match of_earlier_network.or_else(|| self.0.iter().position(|gap| gap.dismissed)) {
                Some(position) => {
                    self.0.remove(position);
                }
                None => self.join_oldest_of_one_cause(),
            }
        }
    }

    fn join_oldest_of_one_cause(&mut self) {
        let with_next_alike = |(position, gap): (usize, &Gap)| {
            let distance =
                self.0[position + 1..].iter().position(|next| next.cause == gap.cause)?;
            Some((position, position + 1 + distance))
        };
        let pair = self.0.iter().enumerate().find_map(with_next_alike);
        let (oldest, next) = pair.expect("there are more gaps than causes");
        let next = self.0.remove(next);
        self.0[oldest] = self.0[oldest].joined_with(next);
    }
}
