//! A user's feed: a ring buffer of the latest events, read from the log once for all of the
//! user's streams.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bellhook_core::users::UserHead;
use bellhook_model::{Logged, UserId};
use bellhook_ports::Result;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::repos::Repos;

const MAX_RING_BYTES: usize = 8 * 1024 * 1024;
const MAX_PAGE_EVENTS: usize = 500;

/// The pause between reads of the log, for each stream. It is a little more than a write to one
/// client costs, so many clients get several events in each write instead of falling behind.
const PAUSE_PER_STREAM: Duration = Duration::from_micros(20);

/// The feeds by user. A feed is dropped when its last stream ends.
#[derive(Default)]
pub struct Feeds(Mutex<HashMap<UserId, Weak<Feed>>>);

pub struct Feed {
    repos: Arc<Repos>,
    user: UserId,
    ring: RwLock<Ring>,
    /// Whether one stream is watching the log on behalf of the others, which wake when it stops.
    is_watched: watch::Sender<bool>,
    /// A user's streams read the log one at a time, so that they cannot occupy every thread.
    log_reader: tokio::sync::Mutex<()>,
}

/// Held by the stream that is watching the log. Dropping it wakes the other streams.
struct WatchGuard<'a>(&'a watch::Sender<bool>);

impl Drop for WatchGuard<'_> {
    fn drop(&mut self) {
        self.0.send_replace(false);
    }
}

struct Ring {
    head: UserHead,
    /// Consecutive events, of which the last is at `head`.
    events: VecDeque<Logged>,
    bytes: usize,
    head_read_at: Instant,
}

impl Feeds {
    pub fn stream_count(&self) -> usize {
        self.0.lock().values().map(Weak::strong_count).sum()
    }

    pub async fn get_or_create(&self, repos: &Arc<Repos>, user: &UserId) -> Result<Arc<Feed>> {
        let head = repos.users.head(user).await?;
        let mut feeds = self.0.lock();
        if let Some(feed) = feeds.get(user).and_then(Weak::upgrade) {
            return Ok(feed);
        }
        let ring = RwLock::new(Ring {
            head,
            events: VecDeque::new(),
            bytes: 0,
            head_read_at: Instant::now(),
        });
        let feed = Arc::new(Feed {
            repos: repos.clone(),
            user: user.clone(),
            ring,
            is_watched: watch::Sender::default(),
            log_reader: tokio::sync::Mutex::default(),
        });
        feeds.retain(|_, feed| feed.strong_count() > 0);
        feeds.insert(user.clone(), Arc::downgrade(&feed));
        Ok(feed)
    }
}

impl Feed {
    pub fn stream_count(self: &Arc<Self>) -> usize {
        Arc::strong_count(self)
    }

    pub fn head(&self) -> UserHead {
        self.ring.read().head.clone()
    }

    /// How long ago [`Self::head`] was read. It is read only while some stream is waiting for it.
    pub fn head_age(&self) -> Duration {
        self.ring.read().head_read_at.elapsed()
    }

    /// Reads a page of the events after `cursor`, up to the sequence number `through`.
    pub async fn read(&self, cursor: u64, through: u64) -> Result<Vec<Logged>> {
        if let Some(events) = self.ring.read().page(cursor, through) {
            return Ok(events);
        }
        let _guard = self.log_reader.lock().await;
        self.repos.events.read(&self.user, cursor, through, MAX_PAGE_EVENTS).await
    }

    /// Returns when the head has moved on from `seen`, or within about `timeout`.
    pub async fn wait(self: &Arc<Self>, seen: &UserHead, timeout: Duration) -> Result<()> {
        // Subscribing comes first, so that a watcher that stops right after the attempt is noticed.
        let mut watcher_stopped = self.is_watched.subscribe();
        let watch_guard = self.try_to_become_watcher();
        let known = self.head();
        if known.last_sequence != seen.last_sequence || known.version != seen.version {
            return Ok(());
        }
        if watch_guard.is_none() {
            _ = watcher_stopped.changed().await;
            return Ok(());
        }
        self.repos.users.wait_for_head_change(&self.user, &known, timeout).await?;
        self.extend_ring(&known).await
    }

    /// Returns `None` if another stream is already watching the log.
    fn try_to_become_watcher(&self) -> Option<WatchGuard<'_>> {
        let mut was_watched = false;
        self.is_watched.send_if_modified(|is_watched| {
            was_watched = std::mem::replace(is_watched, true);
            // The other streams are woken only when a watcher stops.
            false
        });
        if was_watched { None } else { Some(WatchGuard(&self.is_watched)) }
    }

    /// Reads the events after `known` from the log into the ring.
    async fn extend_ring(self: &Arc<Self>, known: &UserHead) -> Result<()> {
        let pause = PAUSE_PER_STREAM * self.stream_count() as u32;
        let next_read_at = self.ring.read().head_read_at + pause;
        if next_read_at > Instant::now() {
            tokio::time::sleep_until(next_read_at).await;
        }
        let head_read_at = Instant::now();
        let head = self.repos.users.head(&self.user).await?;
        let capacity = self.repos.env.settings().stream_buffer as usize;
        let new_events = self
            .repos
            .events
            .read(&self.user, known.last_sequence, head.last_sequence, capacity)
            .await?;
        self.ring.write().extend(head, head_read_at, new_events, capacity);
        Ok(())
    }
}

impl Ring {
    /// Returns `None` if the event after `cursor` is no longer in the ring.
    fn page(&self, cursor: u64, through: u64) -> Option<Vec<Logged>> {
        let oldest = self.events.front()?;
        let start = (cursor + 1).checked_sub(oldest.sequence)?;
        let page = self.events.iter().skip(start as usize).take(MAX_PAGE_EVENTS);
        Some(page.take_while(|logged| logged.sequence <= through).cloned().collect())
    }

    fn extend(
        &mut self,
        head: UserHead,
        head_read_at: Instant,
        new_events: Vec<Logged>,
        capacity: usize,
    ) {
        // The head goes back to zero when its user is erased.
        let growth = head.last_sequence.checked_sub(self.head.last_sequence);
        let reaches_head = growth == Some(new_events.len() as u64);
        self.head = head;
        self.head_read_at = head_read_at;
        self.bytes += new_events.iter().map(|logged| logged.event.text().len()).sum::<usize>();
        self.events.extend(new_events);
        // A burst that does not fit empties the ring, and streams read the log until it refills.
        while (!reaches_head || self.events.len() > capacity || self.bytes > MAX_RING_BYTES)
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= oldest.event.text().len();
        }
    }
}
