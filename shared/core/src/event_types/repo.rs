//! One row for each event type, and a summary row that changes with any of them.
//!
//! Publishing reads only the summary, and only once in [`SUMMARY_CACHE_TIME`]. A type's own row is
//! read when the summary says that there are schemas, and again only after a change.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_model::event::MAX_LABEL_BYTES;
use bellhook_model::event_type::{EventType, EventTypeFields};
use bellhook_model::ids::Token;
use bellhook_ports::{Condition, Error, Key, KeyRange, Result, Write};
use bellhook_schema::Schema;
use futures_util::{Stream, TryStreamExt};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::db::{Contention, Db, Page, Versioned, put};
use crate::environment::Environment;

/// The ingest function's role in `template.yaml` may read this partition, and no other.
const PARTITION: &str = "event-types";
const TYPE_PREFIX: &str = "type";

const MAX_EVENT_TYPES: u32 = 1_000;

/// A change reaches other processes within this time. The process that makes it sees it at once.
const SUMMARY_CACHE_TIME: Duration = Duration::from_secs(5);

/// This leaves room to remember types that are outside the catalogue.
const CACHED_TYPES: usize = 2 * MAX_EVENT_TYPES as usize;

fn type_key(name: &str) -> Key {
    Key::new(PARTITION, format!("{TYPE_PREFIX}/{name}"))
}

fn summary_key() -> Key {
    Key::new(PARTITION, "summary")
}

#[derive(Debug, thiserror::Error)]
pub enum CatalogueError {
    #[error("the catalogue may have {MAX_EVENT_TYPES} event types; delete one first")]
    Full,
    #[error(transparent)]
    Storage(#[from] Error),
}

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    types: u32,
    schemas: u32,
    /// Replaced whenever a schema changes. It is `None` while no type has a schema.
    schema_revision: Option<Token>,
}

impl Summary {
    fn count_change(&mut self, before: Option<&EventType>, after: Option<&EventType>) {
        // A summary that was read just before another change may be too low. Its write then fails.
        self.types += u32::from(after.is_some());
        self.types = self.types.saturating_sub(before.is_some().into());
        let old_schema = before.and_then(|event_type| event_type.schema.as_ref());
        let new_schema = after.and_then(|event_type| event_type.schema.as_ref());
        if old_schema != new_schema {
            self.schemas += u32::from(new_schema.is_some());
            self.schemas = self.schemas.saturating_sub(old_schema.is_some().into());
            self.schema_revision = (self.schemas > 0).then(Token::random);
        }
    }
}

/// One read of the summary, which the requests of the next few seconds share.
#[derive(Default)]
struct CachedSummary {
    expires_at: Timestamp,
    schema_revision: OnceCell<Option<Token>>,
}

#[derive(Clone)]
struct CachedSchema {
    revision: Token,
    schema: Option<Arc<Schema>>,
}

struct CachedNames {
    /// The names are current for as long as the summary row meets this condition.
    summary_unchanged: Condition,
    names: Vec<String>,
}

#[derive(Clone)]
pub struct EventTypeRepo {
    db: Db,
    env: Environment,
    summary: Arc<Mutex<Arc<CachedSummary>>>,
    schemas: Arc<Cache<String, CachedSchema>>,
    names_with_example: Arc<Mutex<Option<CachedNames>>>,
}

impl EventTypeRepo {
    pub(crate) fn new(db: &Db, env: &Environment) -> Self {
        Self {
            db: db.clone(),
            env: env.clone(),
            summary: Arc::default(),
            schemas: Arc::new(Cache::new(CACHED_TYPES)),
            names_with_example: Arc::default(),
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<EventType>> {
        if name.len() > MAX_LABEL_BYTES {
            return Ok(None);
        }
        self.db.get(&type_key(name)).await
    }

    /// Lists the event types in the order of their names.
    pub async fn list(&self, cursor: Option<&str>, limit: usize) -> Result<Page<EventType>> {
        self.db.page(KeyRange::all(PARTITION).under(TYPE_PREFIX).after(cursor).limit(limit)).await
    }

    /// Streams every event type, because a catalogue may be too large to hold at once.
    pub fn all(&self) -> impl Stream<Item = Result<EventType>> + Send + Unpin {
        self.db.records(KeyRange::all(PARTITION).under(TYPE_PREFIX))
    }

    /// Returns the names of the types that have an example. They are cached, because finding them
    /// reads the whole catalogue.
    pub async fn names_with_example(&self) -> Result<Vec<String>> {
        let summary_unchanged = self.db.get_versioned::<Summary>(&summary_key()).await?.unchanged;
        if let Some(cached) = &*self.names_with_example.lock()
            && cached.summary_unchanged == summary_unchanged
        {
            return Ok(cached.names.clone());
        }
        let mut names = Vec::new();
        let mut event_types = self.all();
        while let Some(event_type) = event_types.try_next().await? {
            if event_type.example.is_some() {
                names.push(event_type.name);
            }
        }
        let cached = CachedNames { summary_unchanged, names: names.clone() };
        *self.names_with_example.lock() = Some(cached);
        Ok(names)
    }

    /// Adds or replaces an event type. `edit` is given the stored one, and runs again after a conflict.
    /// It returns fields that have passed `check_event_type`, or a refusal, which is handed back.
    pub async fn put<Refusal>(
        &self,
        name: &str,
        edit: impl Fn(Option<&EventType>) -> Result<EventTypeFields, Refusal>,
    ) -> Result<Result<EventType, Refusal>, CatalogueError> {
        let mut contention = Contention::default();
        loop {
            let Versioned { record, unchanged } = self.db.get_versioned(&summary_key()).await?;
            let mut summary: Summary = record.unwrap_or_default();
            let before = self.get(name).await?;
            let fields = match edit(before.as_ref()) {
                Ok(fields) => fields,
                Err(refusal) => return Ok(Err(refusal)),
            };
            if let Some(stored) = &before
                && stored.fields() == fields
            {
                return Ok(Ok(stored.clone()));
            }
            let now = self.env.now();
            let after = EventType {
                name: name.into(),
                description: fields.description,
                example: fields.example,
                schema: fields.schema,
                created_at: before.as_ref().map_or(now, |stored| stored.created_at),
                updated_at: now,
            };
            summary.count_change(before.as_ref(), Some(&after));
            if summary.types > MAX_EVENT_TYPES {
                return Err(CatalogueError::Full);
            }
            let writes =
                vec![put(summary_key(), &summary).when(unchanged), put(type_key(name), &after)];
            if self.commit(writes, &mut contention).await? {
                return Ok(Ok(after));
            }
        }
    }

    /// Returns false if there was no such event type.
    pub async fn delete(&self, name: &str) -> Result<bool> {
        let mut contention = Contention::default();
        loop {
            let Versioned { record, unchanged } = self.db.get_versioned(&summary_key()).await?;
            let mut summary: Summary = record.unwrap_or_default();
            let Some(before) = self.get(name).await? else { return Ok(false) };
            summary.count_change(Some(&before), None);
            let writes =
                vec![put(summary_key(), &summary).when(unchanged), Write::delete(type_key(name))];
            if self.commit(writes, &mut contention).await? {
                return Ok(true);
            }
        }
    }

    async fn commit(&self, writes: Vec<Write>, contention: &mut Contention) -> Result<bool> {
        let result = self.db.commit(writes, contention).await;
        // Even a write that failed may have been applied.
        *self.summary.lock() = Arc::default();
        result
    }

    /// Returns `None` if no event type has a schema.
    pub(super) async fn schema_revision(&self) -> Result<Option<Token>> {
        let read = async || {
            let summary: Option<Summary> = self.db.get(&summary_key()).await?;
            Ok::<_, Error>(summary.and_then(|summary| summary.schema_revision))
        };
        let cached = self.cached_summary();
        cached.schema_revision.get_or_try_init(read).await.copied()
    }

    fn cached_summary(&self) -> Arc<CachedSummary> {
        let now = self.env.now();
        let mut cached = self.summary.lock();
        if cached.expires_at <= now {
            let expires_at = now + SUMMARY_CACHE_TIME;
            *cached = Arc::new(CachedSummary { expires_at, schema_revision: OnceCell::new() });
        }
        cached.clone()
    }

    /// Returns the schemas of those of `names` that have one, as of `revision` or later.
    pub(super) async fn schemas<'a>(
        &self,
        revision: Token,
        names: BTreeSet<&'a str>,
    ) -> Result<HashMap<&'a str, Arc<Schema>>> {
        let mut schemas = HashMap::new();
        let mut unknown_names = Vec::new();
        for name in names {
            match self.schemas.get(name).filter(|cached| cached.revision == revision) {
                Some(cached) => schemas.extend(cached.schema.map(|schema| (name, schema))),
                None => unknown_names.push(name),
            }
        }
        let keys: Vec<_> = unknown_names.iter().map(|name| type_key(name)).collect();
        let stored = self.db.get_many::<EventType>(&keys).await?;
        for (name, event_type) in unknown_names.into_iter().zip(stored) {
            let schema = event_type.as_ref().map(compile).transpose()?.flatten();
            self.schemas.insert(name.into(), CachedSchema { revision, schema: schema.clone() });
            schemas.extend(schema.map(|schema| (name, schema)));
        }
        Ok(schemas)
    }
}

fn compile(event_type: &EventType) -> Result<Option<Arc<Schema>>> {
    let Some(source) = &event_type.schema else { return Ok(None) };
    let schema = Schema::compile(source).map_err(|invalid| {
        Error::Unreadable(format!("the schema of {}: {invalid}", event_type.name))
    })?;
    Ok(Some(Arc::new(schema)))
}
