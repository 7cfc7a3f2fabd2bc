//! What the poller does with a page: checks it, queues its events, and moves the cursors.
//!
//! A *page* is the RPC's answer to one `getEvents` request, for the events after a cursor.
//! `DecodedPage` turns it into each source's events, and passes them to the `EventPublisher` in
//! `shared/core/src/events/publish.rs`.

use bellhook_core::Result;
use bellhook_core::sources::confirm_logged_progress;
use bellhook_model::source::{BEHIND_NETWORK_AFTER, Cursor, Ledger, SourceErrorKind};
use bellhook_model::{SourceId, Timestamp};
use bellhook_stellar::EventsPage;

use super::RpcPoller;
use crate::fetch::FetchedPage;
use crate::page::DecodedPage;
use crate::plan::Request;
use crate::repos::Repos;
use crate::tracked::{Track, TrackedSource};

impl RpcPoller {
    pub(super) async fn on_page(&mut self, request: &Request, fetched: &FetchedPage) {
        let page = &fetched.events;
        self.nodes.record_answer(self.repos.env.now());
        // A reset moves cursors back, so a page that was requested before it would skip ledgers.
        if !request.sources().all(|id| self.sources[&id].is_at(request.track, request.cursor)) {
            return;
        }
        let latest = page.latest();
        if request.sources().any(|id| self.sources[&id].is_of_older_network(latest)) {
            let message = "the node still serves the network from before its reset";
            self.fail_request(request, SourceErrorKind::LaggingNode, message);
            return;
        }
        if !request.accounts.is_empty() && !page.is_from_node_with_payments() {
            let message = "the node does not report payments; accounts need version 23 or later";
            self.fail_request(request, SourceErrorKind::RpcError, message);
            return;
        }
        if self.sources.values().any(|tracked| shows_reset(page, tracked)) {
            if self.confirm_network(request).await {
                self.restart_sources_after_reset(page);
            }
            return;
        }
        if self.has_leapt(request, latest) && !self.confirm_network(request).await {
            return;
        }
        // The tip in a slow answer may be older than the one that later polls have seen.
        self.tip =
            if request.is_background { self.tip.max(latest.sequence) } else { latest.sequence };
        if page.cursor > Cursor::end_of(latest.sequence) {
            let message = "the node's cursor is past its own latest ledger";
            self.fail_request(request, SourceErrorKind::LaggingNode, message);
            return;
        }
        let has_more_to_read = request.cursor.complete_ledger() < latest.sequence;
        if has_more_to_read && page.cursor <= request.cursor {
            self.on_stuck_cursor(request);
            return;
        }

        let now = self.repos.env.now();
        self.for_each_source(request, |tracked| tracked.record_tip(latest, now));
        if let Err(error) = self.enqueue_and_advance(request, fetched).await {
            let message = format!("Bellhook could not queue the events: {error}");
            self.fail_request(request, SourceErrorKind::QueueError, &message);
            return;
        }
        // Background requests do not wait for the poll interval, so this one would repeat at once.
        if request.is_background && !has_more_to_read {
            let retry_at = now + self.poll_interval();
            self.for_each_source(request, |tracked| tracked.hold_until(request.track, retry_at));
        }
        if !self.nodes.is_backing_off(now) {
            self.record_good_answer(request, latest, now);
        }
    }

    async fn enqueue_and_advance(&mut self, request: &Request, page: &FetchedPage) -> Result<()> {
        self.prepare_sources(request).await?;
        let names = self.field_names.borrow().clone();
        let mut decoded =
            DecodedPage::decode(page, request, &self.sources, &names, &mut self.lists, &self.repos)
                .await?;
        let page_end = page.events.cursor;
        let read_to = decoded.stopped_at.unwrap_or(page_end).min(page_end);
        let mut reading_again = self.hold_backfills(request, &mut decoded, read_to);
        reading_again.extend(self.follow_announcements(&mut decoded, request.track).await?);
        let now = self.repos.env.now();
        let mut counts = decoded.enqueue(&self.repos).await?;
        self.for_each_source(request, |tracked| {
            if !reading_again.contains(&tracked.source.id) {
                let counts = counts.remove(&tracked.source.id).unwrap_or_default();
                tracked.advance(request.track, read_to, counts, now);
            }
        });
        Ok(())
    }

    /// Returns the sources whose backfills have to wait for the log and read the page again, and takes
    /// their events out of it.
    fn hold_backfills(
        &mut self,
        request: &Request,
        page: &mut DecodedPage,
        read_to: Cursor,
    ) -> Vec<SourceId> {
        let now = self.repos.env.now();
        let retry_at = now + self.poll_interval();
        let mut held = Vec::new();
        self.for_each_source(request, |tracked| {
            if request.track == Track::Backfill && tracked.must_backfill_wait(read_to, now) {
                tracked.hold_until(Track::Backfill, retry_at);
                page.discard(tracked.source.id);
                held.push(tracked.source.id);
            }
        });
        held
    }

    /// Brings the request's sources up to date with the log, and settles where their backfills end.
    async fn prepare_sources(&mut self, request: &Request) -> Result<()> {
        let Repos { events, env, .. } = &self.repos;
        for id in request.sources() {
            let Some(tracked) = self.sources.get_mut(&id) else { continue };
            let source = &mut tracked.source;
            // A source is complete only through the ledgers whose events have reached the log.
            confirm_logged_progress(events, env, source).await?;
            if request.track == Track::Backfill
                && let Some(backfill) = &mut source.backfill
            {
                backfill.settle_end(source.cursor);
            }
            tracked.replace_unlogged_events_by_gap(request.track, env.now());
        }
        Ok(())
    }

    /// Every source is checked, because those that have caught up rely on other sources' requests.
    fn restart_sources_after_reset(&mut self, page: &EventsPage) {
        let now = self.repos.env.now();
        let latest = page.latest();
        let oldest = page.oldest().unwrap_or(latest);
        self.tip = latest.sequence;
        for tracked in self.sources.values_mut().filter(|tracked| shows_reset(page, tracked)) {
            tracked.follow_new_network(oldest.sequence, latest, now);
        }
    }

    /// Handles a page that did not move the cursor, although there are more ledgers to read.
    fn on_stuck_cursor(&mut self, request: &Request) {
        if request.max_ledgers.is_some() {
            // The request named a range of ledgers. The next one gives a cursor in its place.
            self.for_each_source(request, |tracked| tracked.switch_to_cursor(request.track));
        } else {
            let message = "the node's cursor does not move";
            self.fail_request(request, SourceErrorKind::RpcError, message);
        }
    }

    /// Records that the RPC is working, on the sources that the answer moved and on all that are
    /// already at its tip.
    fn record_good_answer(&mut self, request: &Request, latest: Ledger, now: Timestamp) {
        let mut is_node_behind = false;
        for tracked in self.sources.values_mut() {
            let source = &tracked.source;
            let is_at_tip = source.cursor == Cursor::end_of(latest.sequence);
            let was_moved = request.track == Track::Live && request.is_for(source);
            if is_at_tip || was_moved {
                tracked.record_tip(latest, now);
                tracked.record_good_answer(now);
                tracked.record_rpc_in_use(self.nodes.position());
                is_node_behind |= now.since(tracked.source.tip_closed_at()) >= BEHIND_NETWORK_AFTER;
            }
        }
        if is_node_behind {
            self.nodes.try_for_a_fresher_node(now);
        }
    }
}

/// Whether the page is of a network that has begun since the source's tip.
fn shows_reset(page: &EventsPage, tracked: &TrackedSource) -> bool {
    tracked.is_of_newer_network(page.latest())
        || page.oldest().is_some_and(|oldest| tracked.is_of_newer_network(oldest))
}
