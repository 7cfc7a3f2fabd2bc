//! A source's own row. The sources of all users share a partition, sorted by user, so that the
//! poller reads them with one query.

mod children;
mod cursors;
mod erase;
mod lease;
mod malformed;

use bellhook_model::source::Source;
use bellhook_model::{SourceId, UserId};
use bellhook_ports::{Error, Key, KeyRange, Result, Write};

use self::children::delete_unused_rows;
pub use self::lease::Lease;
pub use self::malformed::Malformed;
use crate::db::{Contention, Db, Page, Update, Versioned, put};
use crate::environment::Environment;
use crate::lists::ListRepo;
use crate::users::UserRepo;

const PARTITION: &str = "sources";

fn key(user: &UserId, id: SourceId) -> Key {
    Key::new(PARTITION, format!("{user}/{id}"))
}

/// The rows of one user, or of all users, in a partition whose sort keys begin with the user.
fn range_of(partition: &str, user: Option<&UserId>) -> KeyRange {
    match user {
        Some(user) => KeyRange::all(partition).under(user),
        None => KeyRange::all(partition),
    }
}

fn may_replace(stored: &Source, progress: &Source, epoch: u64) -> bool {
    let has_same_children = stored.children.version == progress.children.version;
    stored.epoch <= epoch && stored.has_same_rpcs(progress) && has_same_children
}

/// The poller's `progress` with the user's changes, or `None` if the poller may not store it.
fn merge_progress(stored: Option<Source>, progress: &Source, epoch: u64) -> Option<Source> {
    let stored = stored.filter(|stored| may_replace(stored, progress, epoch))?;
    let mut merged = Source { epoch, ..progress.clone() };
    merged.copy_user_changes(&stored);
    Some(merged)
}

/// What a change to a source comes to, and what it returns to its caller.
enum Edit<T> {
    Keep(T),
    /// The source is stored in one transaction with `writes`.
    Store {
        source: Box<Source>,
        writes: Vec<Write>,
        outcome: T,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceCreation {
    Done,
    /// The user already has as many sources as are allowed.
    TooMany,
    /// The list that the source would watch does not exist.
    NoSuchList,
}

#[derive(Clone)]
pub struct SourceRepo {
    db: Db,
    users: UserRepo,
    lists: ListRepo,
    env: Environment,
}

impl SourceRepo {
    pub(crate) fn new(db: &Db, users: &UserRepo, lists: &ListRepo, env: &Environment) -> Self {
        Self { db: db.clone(), users: users.clone(), lists: lists.clone(), env: env.clone() }
    }

    pub async fn get(&self, user: &UserId, id: SourceId) -> Result<Option<Source>> {
        let mut source = self.db.get(&key(user, id)).await?;
        self.finish_loading(Some(user), source.as_mut_slice()).await?;
        Ok(source)
    }

    /// Lists the sources of one user or, with `None`, of all users.
    pub async fn list(
        &self,
        user: Option<&UserId>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Source>> {
        let mut page = self.db.page(range_of(PARTITION, user).limit(limit).after(cursor)).await?;
        self.finish_loading(user, &mut page.items).await?;
        Ok(page)
    }

    /// Returns the user's first `limit` sources, however many pages they take.
    pub async fn first(&self, user: &UserId, limit: usize) -> Result<Vec<Source>> {
        let range = range_of(PARTITION, Some(user)).limit(limit);
        let mut sources = self.db.full_page(range).await?.items;
        self.finish_loading(Some(user), &mut sources).await?;
        Ok(sources)
    }

    /// Returns every source of one user or, with `None`, of all users.
    pub async fn all(&self, user: Option<&UserId>) -> Result<Vec<Source>> {
        let mut sources = self.db.all(range_of(PARTITION, user)).await?;
        self.finish_loading(user, &mut sources).await?;
        Ok(sources)
    }

    /// Brings sources up to date after their own rows have been read.
    async fn finish_loading(&self, user: Option<&UserId>, sources: &mut [Source]) -> Result<()> {
        sources.iter_mut().for_each(Source::dismiss_gaps_of_old_backfills);
        self.apply_saved_cursors(user, sources).await
    }

    /// Returns one of the user's sources that watches the list, if any does.
    pub async fn watching_list(&self, user: &UserId, name: &str) -> Result<Option<SourceId>> {
        let sources: Vec<Source> = self.db.all(range_of(PARTITION, Some(user))).await?;
        Ok(sources.iter().find(|source| source.target.list() == Some(name)).map(|source| source.id))
    }

    pub async fn create(&self, source: &Source) -> Result<SourceCreation> {
        let user = &source.user_id;
        let mut contention = Contention::default();
        loop {
            let mut head = self.users.head_for_update(user).await?;
            // An earlier try of the same request may have stored it.
            if self.db.exists(&key(user, source.id)).await? {
                return Ok(SourceCreation::Done);
            }
            if head.sources >= self.env.settings().max_sources_per_user {
                return Ok(SourceCreation::TooMany);
            }
            if let Some(name) = source.target.list() {
                if self.lists.get(user, name).await?.is_none() {
                    return Ok(SourceCreation::NoSuchList);
                }
                // A deletion of the list that is under way then checks the sources again.
                head.version += 1;
            }
            head.sources += 1;
            let writes = vec![put(key(user, source.id), source), self.wake_poller_write().await?];
            if self.users.commit_with_head(user, &mut head, writes, &mut contention).await? {
                return Ok(SourceCreation::Done);
            }
        }
    }

    /// Returns false if there is no such source.
    pub async fn delete(&self, user: &UserId, id: SourceId) -> Result<bool> {
        let mut contention = Contention::default();
        loop {
            let mut head = self.users.head(user).await?;
            // This is read before the source, so that the commit fails if a child is saved meanwhile.
            let wake_poller = self.wake_poller_write().await?;
            let Some(source) = self.get(user, id).await? else { return Ok(false) };
            head.sources = head.sources.saturating_sub(1);
            let mut writes = delete_unused_rows(id, source.children.count, 0);
            writes.extend([Write::delete(key(user, id)), wake_poller]);
            if self.users.commit_with_head(user, &mut head, writes, &mut contention).await? {
                return Ok(true);
            }
        }
    }

    /// Stores a user's change, and wakes the poller. Returns `None` if there is no such source.
    ///
    /// `edit` sees the source as it is at the moment of writing, and may refuse the change.
    pub async fn edit<E: From<Error>>(
        &self,
        user: &UserId,
        id: SourceId,
        edit: impl Fn(&mut Source) -> Result<(), E>,
    ) -> Result<Option<Source>, E> {
        let edit = &edit;
        let change = move |mut source: Source| async move {
            let rpcs_before = source.rpcs.clone();
            let children_before = source.children.count;
            edit(&mut source)?;
            if source.rpcs != rpcs_before {
                source.rpcs_version += 1;
            }
            let mut writes = delete_unused_rows(id, children_before, source.children.count);
            writes.push(self.wake_poller_write().await?);
            Ok(Edit::Store { outcome: source.clone(), source: Box::new(source), writes })
        };
        self.edit_with_writes(user, id, change).await
    }

    /// Runs `change` on the stored source, and again if someone else has written it meanwhile.
    async fn edit_with_writes<T, E: From<Error>, F: Future<Output = Result<Edit<T>, E>>>(
        &self,
        user: &UserId,
        id: SourceId,
        change: impl Fn(Source) -> F,
    ) -> Result<Option<T>, E> {
        let key = key(user, id);
        let mut contention = Contention::default();
        loop {
            let Versioned { record, unchanged } = self.db.get_versioned(&key).await?;
            let Some(mut source) = record else { return Ok(None) };
            self.finish_loading(Some(user), std::slice::from_mut(&mut source)).await?;
            let (source, mut writes, outcome) = match change(source).await? {
                Edit::Keep(outcome) => return Ok(Some(outcome)),
                Edit::Store { source, writes, outcome } => (source, writes, outcome),
            };
            writes.push(put(key.clone(), &source).when(unchanged));
            if self.db.commit(writes, &mut contention).await? {
                return Ok(Some(outcome));
            }
        }
    }

    /// Whether [`Self::save_progress`] would store `progress` now.
    pub async fn accepts_progress(&self, progress: &Source, epoch: u64) -> Result<bool> {
        let stored: Option<Source> = self.db.get(&key(&progress.user_id, progress.id)).await?;
        Ok(stored.is_some_and(|stored| may_replace(&stored, progress, epoch)))
    }

    /// Stores how far the poller has read, and keeps whatever the user has changed meanwhile.
    ///
    /// Returns false, having stored nothing, if the source was deleted, has other RPCs or children
    /// now, or was saved by a poller with a later epoch.
    pub async fn save_progress(&self, progress: &Source, epoch: u64) -> Result<bool> {
        let key = key(&progress.user_id, progress.id);
        let merge = |stored: Option<Source>| match merge_progress(stored, progress, epoch) {
            Some(merged) => Update::Write(put(key.clone(), &merged), true),
            None => Update::Keep(false),
        };
        self.db.update(&key, merge).await
    }
}
