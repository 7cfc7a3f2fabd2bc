//! One client's stream.

use std::sync::Arc;
use std::time::Duration;

use bellhook_model::subscription::Method;
use bellhook_model::text::count_fitting;
use bellhook_model::{Subscription, Timestamp};
use bellhook_store::Store;
use bellhook_store::ports::Budget;
use bellhook_web::stream_access::{Pass, StreamRequest};
use tokio::sync::mpsc;

use crate::feed::Feed;
use crate::frames;

const PING_EVERY: Duration = Duration::from_secs(25);
const WAKE_EVERY: Duration = Duration::from_secs(1);

/// A client that takes nothing for this long is cut off. It can resume.
const SLOW_CLIENT: Duration = Duration::from_secs(15);
const CHUNK_BYTES: usize = 64 * 1024;

pub struct Session {
    store: Store,
    feed: Arc<Feed>,
    pass: Pass,
    subscription: Subscription,
    is_turned_off: bool,
    /// The version of the user's subscriptions and keys at which the pass was last checked.
    checked_at: Option<u64>,
    /// The last event that has been looked at.
    cursor: u64,
    /// The cursor that the client would resume from.
    client_cursor: Option<u64>,
    /// What the client asked for, if the log cannot give it.
    gap: Option<String>,
    pinged_at: Timestamp,
    out: mpsc::Sender<String>,
}

/// Why does not matter: the client reconnects, and is told then if it is refused.
struct End;

impl<E: std::error::Error> From<E> for End {
    fn from(error: E) -> Self {
        tracing::debug!(%error, "a stream ends");
        Self
    }
}

impl Session {
    pub async fn new(
        store: Store,
        feed: Arc<Feed>,
        request: StreamRequest,
        out: mpsc::Sender<String>,
    ) -> bellhook_store::Result<Self> {
        let StreamRequest { pass, subscription, last_event_id } = request;
        let last = store.head(&pass.user).await?.last_sequence;
        let client_cursor =
            last_event_id.as_ref().and_then(|id| id.parse().ok()).filter(|cursor| *cursor <= last);
        let gap = last_event_id.filter(|_| client_cursor.is_none());
        let a_buffer_back = last.saturating_sub(store.settings().stream_buffer.into());
        let cursor = client_cursor.unwrap_or(if gap.is_some() {
            last
        } else {
            subscription.created_after.max(a_buffer_back)
        });
        let pinged_at = store.now();
        Ok(Self {
            store,
            feed,
            pass,
            subscription,
            is_turned_off: false,
            checked_at: None,
            cursor,
            client_cursor,
            gap,
            pinged_at,
            out,
        })
    }

    pub async fn run(&mut self, budget: &Budget) {
        let steps = async { while self.step().await.is_ok() && !self.out.is_closed() {} };
        if budget.within(steps).await.is_some() {
            return;
        }
        let farewell = frames::cursor(self.cursor) + &frames::retry(200);
        _ = self.out.send_timeout(farewell, WAKE_EVERY).await;
    }

    /// May be dropped at any await: the cursor moves only past what has been handed over.
    async fn step(&mut self) -> Result<(), End> {
        if let Some(requested) = &self.gap {
            self.send(frames::gap(requested) + &frames::cursor(self.cursor)).await?;
            (self.gap, self.client_cursor) = (None, Some(self.cursor));
        }
        let head = self.feed.head();
        if self.checked_at != Some(head.version) {
            self.subscription = self.pass.check(&self.store).await?;
            self.is_turned_off =
                !self.store.preferences(&self.pass.user).await?.allows(Method::Sse);
            self.checked_at = Some(head.version);
        }
        if self.cursor < head.last_sequence {
            self.send_events(head.last_sequence).await?;
        } else {
            self.feed.wait(&head, WAKE_EVERY).await?;
        }
        self.keep_alive().await
    }

    async fn send_events(&mut self, last: u64) -> Result<(), End> {
        let mut events = self.feed.read(self.cursor, last).await?;
        let has_expired = events.first().is_none_or(|first| first.sequence != self.cursor + 1);
        if let Some(requested) = self.client_cursor.filter(|_| has_expired) {
            (self.gap, self.cursor) = (Some(requested.to_string()), last);
            return Ok(());
        }
        let through = events.last().map_or(last, |last| last.sequence);
        events.retain(|logged| !self.subscription.has_left_out_event(logged.sequence));
        let wanted = if self.is_turned_off {
            Vec::new()
        } else {
            self.store.matching(&self.pass.user, &self.subscription.filter, events).await?
        };
        let mut rest = &wanted[..];
        while !rest.is_empty() {
            let fitting =
                count_fitting(rest.iter().map(|logged| logged.event.text().len()), CHUNK_BYTES);
            let (chunk, after) = rest.split_at(fitting);
            self.send(frames::events(chunk)).await?;
            (self.cursor, rest) = (chunk[fitting - 1].sequence, after);
            self.client_cursor = Some(self.cursor);
        }
        self.cursor = through;
        Ok(())
    }

    /// A quiet client's cursor would otherwise fall out of the log, or never be set.
    async fn keep_alive(&mut self) -> Result<(), End> {
        let (now, mut quiet) = (self.store.now(), String::new());
        let since_ping = now.since(self.pinged_at);
        let is_ping_due = since_ping >= PING_EVERY;
        if self.client_cursor != Some(self.cursor)
            && self.gap.is_none()
            && (is_ping_due || self.client_cursor.is_none() && since_ping >= WAKE_EVERY)
        {
            quiet = frames::cursor(self.cursor);
            self.client_cursor = Some(self.cursor);
        }
        if is_ping_due {
            quiet += &frames::ping(now);
            self.pinged_at = now;
        }
        if quiet.is_empty() { Ok(()) } else { self.send(quiet).await }
    }

    async fn send(&self, frames: String) -> Result<(), End> {
        Ok(self.out.send_timeout(frames, SLOW_CLIENT).await?)
    }
}
