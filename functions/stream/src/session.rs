//! One client's stream: its cursor, the events that it is sent, and when it ends.

use std::sync::Arc;
use std::time::Duration;

use bellhook_core::lists::matching_events;
use bellhook_model::subscription::Method;
use bellhook_model::{Logged, Subscription, Timestamp};
use bellhook_ports::{Budget, rng};
use bellhook_web::stream_access::{StreamGrant, StreamRequest};
use tokio::time::{Instant, sleep, timeout};

use crate::feed::Feed;
use crate::output::{Output, SendPermit};
use crate::page::{Page, Position};
use crate::repos::Repos;
use crate::{SLOW_CLIENT_TIMEOUT, frames};

const PING_INTERVAL: Duration = Duration::from_secs(25);

/// How often an idle stream wakes, to see whether it should ping or its client has left.
const WAKE_INTERVAL: Duration = Duration::from_secs(1);

/// How often the key, the sign-in and the subscription are checked, whatever the stream is doing.
const ACCESS_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How long a client has to take the last bytes of a stream that is ending.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// How soon a client reconnects after a shutdown, or the end of a Lambda invocation.
const RECONNECT_MILLIS: u32 = 200;

pub struct Session {
    repos: Arc<Repos>,
    feed: Arc<Feed>,
    grant: Arc<StreamGrant>,
    subscription: Subscription,
    /// Whether the user's preferences have streams turned off.
    is_turned_off: bool,
    /// The version of the user's subscriptions and keys when `subscription` was loaded.
    loaded_version: Option<u64>,
    loaded_at: Instant,
    position: Position,
    /// The cursor that the client would resume from.
    client_cursor: Option<u64>,
    /// A cursor that the log does not reach, which the client has yet to be told about.
    gap: Option<String>,
    pinged_at: Timestamp,
    output: Output,
}

/// Why a stream ends. The client is not told: it reconnects, and gets any refusal then.
enum End {
    ClientStalled,
    Other,
}

impl<E: std::error::Error> From<E> for End {
    fn from(error: E) -> Self {
        tracing::debug!(%error, "an error ends the stream");
        Self::Other
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The client has taken everything, so the response can end in the usual way.
    Flushed,
    /// The client is not reading, so only closing its connection ends the response.
    Stalled,
}

impl Session {
    pub async fn new(
        repos: Arc<Repos>,
        feed: Arc<Feed>,
        request: StreamRequest,
        output: Output,
    ) -> bellhook_ports::Result<Self> {
        let StreamRequest { grant, subscription, last_event_id } = request;
        let last_sequence = repos.users.head(&grant.user).await?.last_sequence;
        let requested = last_event_id.as_ref().and_then(|id| id.parse::<u64>().ok());
        let client_cursor = requested.filter(|cursor| *cursor <= last_sequence);
        let gap = last_event_id.filter(|_| client_cursor.is_none());
        let cursor = match client_cursor {
            Some(cursor) => cursor,
            None if gap.is_some() => last_sequence,
            // A new client gets up to a buffer of recent events, but none from before it subscribed.
            None => {
                let buffer_size = repos.env.settings().stream_buffer.into();
                last_sequence.saturating_sub(buffer_size).max(subscription.created_after_sequence)
            }
        };
        let pinged_at = repos.env.now();
        Ok(Self {
            repos,
            feed,
            grant: Arc::new(grant),
            subscription,
            is_turned_off: false,
            loaded_version: None,
            loaded_at: Instant::now(),
            position: Position::after(cursor),
            client_cursor,
            gap,
            pinged_at,
            output,
        })
    }

    /// Streams until the client leaves or stalls, its access ends, or the budget runs out.
    pub async fn run(&mut self, budget: &Budget) -> Outcome {
        let access_lost = wait_for_loss_of_access(self.repos.clone(), self.grant.clone());
        let streaming = async {
            tokio::select! {
                biased;
                end = access_lost => end,
                end = self.send_all() => end,
            }
        };
        match budget.within(streaming).await {
            Some(End::ClientStalled) => return Outcome::Stalled,
            Some(End::Other) => {}
            None => _ = timeout(CLOSE_TIMEOUT, self.ask_to_reconnect()).await,
        }
        match self.output.reserve(CLOSE_TIMEOUT).await {
            Some(_) => Outcome::Flushed,
            None => Outcome::Stalled,
        }
    }

    async fn send_all(&mut self) -> End {
        while !self.output.is_closed() {
            if let Err(end) = self.step().await {
                return end;
            }
        }
        End::Other
    }

    /// Finishes the frame in progress, and then gives the client its cursor.
    async fn ask_to_reconnect(&mut self) -> Result<(), End> {
        while self.position.is_inside_frame() {
            self.send_events(self.position.cursor + 1).await?;
        }
        self.send(frames::cursor(self.position.cursor) + &frames::retry(RECONNECT_MILLIS)).await
    }

    /// Sends a page of events, or waits for one.
    ///
    /// This is cancel safe, because the position advances only past bytes that `output` has.
    async fn step(&mut self) -> Result<(), End> {
        if let Some(requested) = &self.gap {
            self.send(frames::gap(requested) + &frames::cursor(self.position.cursor)).await?;
            self.gap = None;
            self.client_cursor = Some(self.position.cursor);
        }
        let head = self.feed.head();
        let is_behind = self.position.cursor < head.last_sequence;
        // A recent head shows by its version whether the subscription has changed.
        let confirmed_ago = self.loaded_at.elapsed().min(self.feed.head_age());
        let may_be_stale = is_behind && confirmed_ago >= ACCESS_CHECK_INTERVAL;
        if self.loaded_version != Some(head.version) || may_be_stale {
            self.load_subscription(head.version).await?;
        }
        if is_behind {
            self.send_events(head.last_sequence).await?;
        } else {
            self.feed.wait(&head, WAKE_INTERVAL).await?;
        }
        self.keep_alive().await
    }

    async fn load_subscription(&mut self, version: u64) -> Result<(), End> {
        self.subscription = self.grant.check(&self.repos.auth, &self.repos.subscriptions).await?;
        self.is_turned_off =
            !self.repos.users.preferences(&self.grant.user).await?.allows(Method::Sse);
        self.loaded_version = Some(version);
        self.loaded_at = Instant::now();
        Ok(())
    }

    /// Sends a page of the events up to `last_sequence`, or as much as the client takes promptly.
    async fn send_events(&mut self, last_sequence: u64) -> Result<(), End> {
        // Nothing is read until the client is ready for it.
        drop(self.wait_for_client().await?);
        let events = self.feed.read(self.position.cursor, last_sequence).await?;
        let next = self.position.cursor + 1;
        // The next event is missing if the log's retention has passed.
        let has_expired = events.first().is_none_or(|first| first.sequence != next);
        if has_expired && self.position.is_inside_frame() {
            // The frame cannot be finished. Ending the stream makes the client discard it.
            return Err(End::Other);
        }
        if has_expired && let Some(requested) = self.client_cursor {
            self.gap = Some(requested.to_string());
            self.position = Position::after(last_sequence);
            return Ok(());
        }

        let page_end = events.last().map_or(last_sequence, |last| last.sequence);
        let mut page = Page::new(self.matching_events(events).await?);
        while !page.is_empty() {
            let Some(permit) = self.output.reserve(page.time_left()).await else { return Ok(()) };
            self.output.send(permit, page.next_chunk(&mut self.position));
            self.client_cursor = Some(self.position.cursor);
        }
        self.position = Position::after(page_end);
        Ok(())
    }

    async fn matching_events(&self, mut events: Vec<Logged>) -> Result<Vec<Logged>, End> {
        let mut matching = Vec::new();
        // A frame that has begun is finished, even if the filter has changed since.
        if self.position.is_inside_frame() {
            matching.push(events.remove(0));
        }
        if !self.is_turned_off {
            events.retain(|logged| !self.subscription.has_left_out_event(logged.sequence));
            let filter = &self.subscription.filter;
            matching.extend(
                matching_events(&self.repos.lists, &self.grant.user, filter, events).await?,
            );
        }
        Ok(matching)
    }

    /// Pings the client and updates its cursor. A client whose filter matches nothing would
    /// otherwise have no cursor, or one that the log no longer reaches.
    async fn keep_alive(&mut self) -> Result<(), End> {
        if self.position.is_inside_frame() {
            return Ok(());
        }
        let now = self.repos.env.now();
        let cursor = self.position.cursor;
        let since_ping = now.since(self.pinged_at);
        let is_ping_due = since_ping >= PING_INTERVAL;
        let needs_first_cursor = self.client_cursor.is_none() && since_ping >= WAKE_INTERVAL;
        let is_cursor_stale = self.client_cursor != Some(cursor) && self.gap.is_none();

        let mut text = String::new();
        if is_cursor_stale && (is_ping_due || needs_first_cursor) {
            text += &frames::cursor(cursor);
            self.client_cursor = Some(cursor);
        }
        if is_ping_due {
            text += &frames::ping(now);
            self.pinged_at = now;
        }
        if text.is_empty() { Ok(()) } else { self.send(text).await }
    }

    async fn send(&self, frames: String) -> Result<(), End> {
        let permit = self.wait_for_client().await?;
        self.output.send(permit, frames);
        Ok(())
    }

    async fn wait_for_client(&self) -> Result<SendPermit, End> {
        self.output.reserve(SLOW_CLIENT_TIMEOUT).await.ok_or(End::ClientStalled)
    }
}

async fn wait_for_loss_of_access(repos: Arc<Repos>, grant: Arc<StreamGrant>) -> End {
    // The first wait is random, so that streams that opened together are not checked together.
    sleep(ACCESS_CHECK_INTERVAL.mul_f64(rng::between(0.0..1.0))).await;
    loop {
        if let Err(refusal) = grant.check(&repos.auth, &repos.subscriptions).await {
            return refusal.into();
        }
        sleep(ACCESS_CHECK_INTERVAL).await;
    }
}
