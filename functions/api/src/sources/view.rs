//! A source as the API shows it. An RPC's URL may hold a key, so only its origin is there.

use std::collections::BTreeMap;

use bellhook_model::source::{Gap, Source, Trouble};
use bellhook_model::{SourceId, Timestamp, UserId};
use bellhook_stellar::Network;
use bellhook_store::{Result, Store};
use serde::Serialize;
use utoipa::ToSchema;

/// More than this many ledgers behind, a source is catching up.
const IN_STEP: u32 = 5;

#[derive(Serialize, ToSchema)]
#[schema(as = Source)]
pub struct SourceView {
    pub source_id: SourceId,
    pub user_id: UserId,
    pub name: Option<String>,
    pub contract: String,
    pub network: String,
    pub rpc_url: String,
    pub fallback_rpc_urls: Vec<String>,
    /// Null if all are kept.
    pub events: Option<Vec<String>>,
    /// `following`, `catching_up`, `retrying` or, after two minutes of that, `stalled`.
    pub status: &'static str,
    pub latest_ledger: u32,
    pub latest_ledger_closed_at: Option<Timestamp>,
    /// Every event up to this ledger is in the log, but for those in `missed_ranges`.
    pub complete_through_ledger: u32,
    pub lag_ledgers: u32,
    pub lag_seconds: u64,
    pub last_error: Option<Trouble>,
    pub missed_ranges: Vec<Gap>,
    pub network_resets: u32,
    /// How often each name came, whether or not `events` keeps it.
    pub event_names_seen: BTreeMap<String, u64>,
    pub events_queued: u64,
    pub events_malformed: u64,
    pub backfill: Option<BackfillView>,
    pub created_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Backfill)]
pub struct BackfillView {
    pub start_ledger: u32,
    pub end_ledger: u32,
    pub read_through_ledger: u32,
    /// How many of its ledgers no RPC had. Those that were never read are among `missed_ranges`.
    pub missed_ledgers: u32,
    pub done: bool,
}

impl SourceView {
    pub async fn of(store: &Store, mut source: Source) -> Result<Self> {
        store.note_arrival(&mut source).await?;
        let mut rpcs = source.rpcs.iter().map(|rpc| rpc.shown.clone());
        Ok(Self {
            source_id: source.id,
            network: Network::label(&source.passphrase).into(),
            rpc_url: rpcs.next().unwrap_or_default(),
            fallback_rpc_urls: rpcs.collect(),
            status: match &source.trouble {
                Some(trouble) if trouble.stalled => "stalled",
                Some(_) => "retrying",
                None if source.ledgers_behind() > IN_STEP => "catching_up",
                None => "following",
            },
            latest_ledger: source.tip.sequence,
            latest_ledger_closed_at: source.tip.closed_at,
            complete_through_ledger: source.complete_through_ledger(),
            lag_ledgers: source.ledgers_behind(),
            lag_seconds: source.lag(store.now()).as_secs(),
            backfill: source.backfill.map(|backfill| BackfillView {
                start_ledger: backfill.start_ledger,
                end_ledger: backfill.end_ledger,
                read_through_ledger: backfill.cursor.complete_ledger(),
                missed_ledgers: backfill.missed_ledgers,
                done: backfill.is_done(),
            }),
            user_id: source.user_id,
            name: source.name,
            contract: source.contract,
            events: source.events,
            last_error: source.trouble,
            missed_ranges: source.gaps,
            network_resets: source.resets,
            event_names_seen: source.names_seen,
            events_queued: source.events_queued,
            events_malformed: source.events_malformed,
            created_at: source.created_at,
        })
    }

    pub async fn of_each(store: &Store, sources: Vec<Source>) -> Result<Vec<Self>> {
        futures_util::future::try_join_all(
            sources.into_iter().map(|source| Self::of(store, source)),
        )
        .await
    }
}
