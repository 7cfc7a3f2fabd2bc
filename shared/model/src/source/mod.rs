//! A Stellar contract, account or list of accounts that is being watched, and how far it has been read.

mod backfill;
mod children;
mod cursor;
mod expiry;
mod field_names;
mod gaps;
mod gauges;
mod in_transit;
mod known_names;
mod silence;
mod spec;
mod status;
mod target;
mod unseen_name;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use backfill::{Backfill, BackfilledSpans};
pub use children::{Child, ChildOrigin, ChildRule, Children};
pub use cursor::{Cursor, InvalidCursor, Ledger};
pub use expiry::{ContractPart, Deadline, Expiry, ExpiryThreshold, Lifetimes};
pub use field_names::{EventFieldNames, FieldNames, FieldPath};
pub use gaps::{Gap, GapCause, Gaps};
pub use gauges::SourceGauges;
pub use in_transit::{InTransit, Milestone, RECEIPT_RETENTION};
pub use known_names::{Doubt, InheritedNames, KnownField, KnownNames, NameKind, TypedName};
pub use silence::{SilenceLimit, silence_warning};
pub use spec::{ContractSpec, DeclaredEvent, DeclaredField, ExecutableKind, UPGRADE_EVENT};
pub use status::{BEHIND_NETWORK_AFTER, STALLED_AFTER, SourceStatus, StatusReport};
pub use target::{MOVEMENT_NAMES, Target, parties};
pub use unseen_name::UnseenName;

use crate::address::Address;
use crate::headers::SealedHeaders;
use crate::{SourceId, Timestamp, UserId};

/// Anyone can make a factory create a contract, so a source follows only this many.
pub const MAX_CHILDREN: usize = 10_000;

/// The name of every source that `bellhook watch` creates. It tells a reader nothing, so messages
/// leave it out.
pub const WATCH_SOURCE_NAME: &str = "watch";

/// A contract can make up event names without end, so only this many are counted.
const MAX_NAMES_SEEN: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceErrorKind {
    RpcError,
    /// The node has not reached the source's cursor.
    LaggingNode,
    /// The node answers, but gets no new ledgers.
    FrozenTip,
    /// The RPC answered, but Bellhook could not queue the events.
    QueueError,
    /// The RPC's URL cannot be decrypted with the present encryption key.
    UnreadableUrl,
}

/// What keeps a source's cursor from moving.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SourceError {
    /// `lagging_node` has not reached the source's cursor, and `frozen_tip` gets no new ledgers.
    /// `queue_error` and `unreadable_url` are on Bellhook's side: it could not queue the events, or
    /// decrypt the RPC's URL.
    pub kind: SourceErrorKind,
    pub message: String,
    /// When the first of these errors in a row happened.
    pub since: Timestamp,
    /// The errors have lasted long enough for `bellhook.source.stalled`.
    pub stalled: bool,
}

/// What the poller has learnt about reading from one cursor.
///
/// It is stored because a poller on AWS runs for a minute, and learning it can take longer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanState {
    /// How many steps narrower than usual a request has to be for the RPC to answer it.
    pub narrowing: u8,
    /// Until when no wider request is tried, because the last such try was refused.
    #[serde(default)]
    pub stay_narrow_until: Option<Timestamp>,
    #[serde(default)]
    pub widening: Option<Widening>,
    /// When an RPC first said that the cursor had left its history.
    pub too_old_since: Option<Timestamp>,
}

/// The poller's latest move to a wider request, which it takes back if the RPC refuses that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Widening {
    /// The [`ScanState::narrowing`] that worked before.
    pub from: u8,
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub id: SourceId,
    pub user_id: UserId,
    pub name: Option<String>,
    #[serde(flatten)]
    pub target: Target,
    /// The contracts, other than those of assets, whose events count for an account or a list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<String>,
    pub passphrase: String,
    /// The RPC, then its fallbacks.
    pub rpcs: Vec<Address>,
    /// For the first of `rpcs` only. They change only together with it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: SealedHeaders,
    /// The first of `rpcs`, with `headers`, is a copy of the operator's RPC for the network. The
    /// poller keeps the copy up to date.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_default_rpc: bool,
    /// Rises each time that `rpcs` changes.
    #[serde(default)]
    pub rpcs_version: u32,
    /// The event names or actions to keep. `None` keeps all.
    pub events: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "FieldNames::is_empty")]
    pub field_names: FieldNames,
    #[serde(default, skip_serializing_if = "Children::is_unused")]
    pub children: Children,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence_limit: Option<SilenceLimit>,
    pub created_at: Timestamp,

    /// From here to the cursor, each ledger was read or is in a gap.
    #[serde(default)]
    pub first_ledger: u32,
    pub cursor: Cursor,
    /// The lease epoch of the poller that last saved the source. An older poller may not save it.
    pub epoch: u64,
    /// The highest ledger that any node has shown.
    pub tip: Ledger,
    #[serde(default)]
    pub tip_seen_at: Option<Timestamp>,
    /// A ledger that was still the tip in an answer long after it had closed.
    #[serde(default)]
    pub stuck_tip: Option<u32>,
    pub in_transit: Option<InTransit>,
    pub backfill: Option<Backfill>,
    #[serde(default)]
    pub backfilled: BackfilledSpans,

    #[serde(default)]
    pub scan: ScanState,
    /// Until when each RPC, by its position in `rpcs`, has asked not to be called.
    #[serde(default)]
    pub rpc_pauses: BTreeMap<usize, Timestamp>,
    /// The position in `rpcs` of the one that gave the latest good answer.
    #[serde(default)]
    pub rpc_in_use: usize,
    #[serde(rename = "trouble")]
    pub last_error: Option<SourceError>,
    /// `bellhook.source.behind` has been published, and the RPC has not caught up since.
    #[serde(default)]
    pub is_reported_behind: bool,
    pub gaps: Gaps,
    pub resets: u32,

    #[serde(default, skip_serializing_if = "Expiry::is_unknown")]
    pub expiry: Expiry,
    /// When the ledger of the latest event that was kept closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_event_at: Option<Timestamp>,
    /// The start of the last silence for which `bellhook.source.silent` was published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_silence: Option<Timestamp>,

    /// How often each name came, whether or not `events` keeps it.
    pub names_seen: BTreeMap<String, u64>,
    /// The same for the actions that differ from their events' names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub actions_seen: BTreeMap<String, u64>,
    pub events_queued: u64,
    pub events_malformed: u64,
}

impl Source {
    /// A source that keeps every event from the ledger after `tip` on.
    pub fn new(
        user_id: UserId,
        target: Target,
        passphrase: String,
        rpcs: Vec<Address>,
        tip: Ledger,
        now: Timestamp,
    ) -> Self {
        Self {
            id: SourceId::random(),
            user_id,
            name: None,
            target,
            tokens: Vec::new(),
            passphrase,
            rpcs,
            headers: SealedHeaders::new(),
            has_default_rpc: false,
            rpcs_version: 0,
            events: None,
            field_names: FieldNames::default(),
            children: Children::default(),
            silence_limit: None,
            created_at: now,
            first_ledger: tip.sequence.saturating_add(1),
            cursor: Cursor::end_of(tip.sequence),
            epoch: 0,
            tip,
            tip_seen_at: Some(now),
            stuck_tip: None,
            in_transit: None,
            backfill: None,
            backfilled: BackfilledSpans::default(),
            scan: ScanState::default(),
            rpc_pauses: BTreeMap::new(),
            rpc_in_use: 0,
            last_error: None,
            is_reported_behind: false,
            gaps: Gaps::default(),
            resets: 0,
            expiry: Expiry::default(),
            last_event_at: None,
            reported_silence: None,
            names_seen: BTreeMap::new(),
            actions_seen: BTreeMap::new(),
            events_queued: 0,
            events_malformed: 0,
        }
    }

    /// Whether both sources name the same contract, on the same network.
    pub fn has_same_contract(&self, other: &Self) -> bool {
        self.target.contract() == other.target.contract() && self.passphrase == other.passphrase
    }

    pub fn has_same_rpcs(&self, other: &Self) -> bool {
        self.rpcs_version == other.rpcs_version && self.rpcs == other.rpcs
    }

    /// Forgets what is known of `rpcs` by position, which a change to them makes wrong.
    pub fn forget_rpc_state(&mut self) {
        self.rpc_pauses.clear();
        self.rpc_in_use = 0;
    }

    /// The headers to send to one of the source's `rpcs`. A fallback gets none.
    pub fn headers_for(&self, rpc: &Address) -> &SealedHeaders {
        static NONE: SealedHeaders = SealedHeaders::new();
        if self.rpcs.first() == Some(rpc) { &self.headers } else { &NONE }
    }

    pub fn keeps(&self, name: &str) -> bool {
        self.events.as_ref().is_none_or(|names| names.iter().any(|kept| kept == name))
    }

    /// Counts an event's name. A name that `events` lists is counted even past the limit.
    pub fn count_name(&mut self, name: &str) {
        let is_listed = self.events.is_some() && self.keeps(name);
        count(&mut self.names_seen, name, is_listed);
    }

    pub fn count_action(&mut self, action: &str) {
        let is_listed = self.events.is_some() && self.keeps(action);
        count(&mut self.actions_seen, action, is_listed);
    }

    /// Whether the live cursor or a backfill has already passed over the event at `position`.
    pub fn has_read(&self, position: Cursor) -> bool {
        let ledger = position.ledger();
        let was_read_live =
            ledger >= self.first_ledger && position <= self.cursor && !self.gaps.contains(ledger);
        was_read_live || self.backfilled.contains(position)
    }

    /// The last ledger that was read with no open gap before it.
    pub fn read_without_gaps(&self) -> u32 {
        let read_through = self.cursor.complete_ledger();
        match self.gaps.first_open_ledger() {
            // A gap may lie ahead of the cursor, because a backfill can come upon it first.
            Some(missing) => read_through.min(missing.saturating_sub(1)),
            None => read_through,
        }
    }

    /// The last ledger up to which every event is in the log, apart from dismissed gaps.
    pub fn complete_through_ledger(&self) -> u32 {
        let logged_through = self.in_transit.as_ref().map(|in_transit| in_transit.logged_through);
        self.read_without_gaps().min(logged_through.unwrap_or(u32::MAX))
    }

    /// Dismisses the gaps that a backfill of version 0.1 recorded for ledgers before the source
    /// began. Those ledgers were never owed.
    ///
    /// Such a backfill lowered `first_ledger` if it read up to it. Its gap then looks like a real
    /// loss, and is left for a person to dismiss.
    pub fn dismiss_gaps_of_old_backfills(&mut self) {
        let is_of_version_0_1 = self.tip_seen_at.is_none();
        if !is_of_version_0_1 {
            return;
        }
        let first_ledger = self.first_ledger;
        self.gaps.dismiss_where(|gap| gap.to_ledger.is_some_and(|last| last < first_ledger));
    }

    /// Copies what a user can change, other than the RPCs and children, from the stored row into a
    /// poller's copy.
    pub fn copy_user_changes(&mut self, stored: &Self) {
        self.name.clone_from(&stored.name);
        self.events.clone_from(&stored.events);
        self.field_names.clone_from(&stored.field_names);
        self.tokens.clone_from(&stored.tokens);
        self.has_default_rpc = stored.has_default_rpc;
        self.silence_limit = stored.silence_limit;
        self.gaps.copy_dismissals(&stored.gaps);
        match (&mut self.backfill, &stored.backfill) {
            (Some(ours), Some(theirs)) if ours.requested_at == theirs.requested_at => {
                ours.copy_cancellation(theirs);
            }
            _ => self.backfill.clone_from(&stored.backfill),
        }
    }
}

fn count(seen: &mut BTreeMap<String, u64>, name: &str, is_listed: bool) {
    if let Some(count) = seen.get_mut(name) {
        *count += 1;
    } else if is_listed || seen.len() < MAX_NAMES_SEEN {
        seen.insert(name.into(), 1);
    }
}
