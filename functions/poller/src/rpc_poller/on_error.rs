//! What the poller does when a request fails.

use std::time::Duration;

use bellhook_model::source::SourceErrorKind;
use bellhook_stellar::{RpcError, Window};

use super::RpcPoller;
use crate::backoff::MAX_PAUSE;
use crate::fetch::follow_up;
use crate::plan::Request;
use crate::tracked::{Refusal, Track, TrackedSource};

/// Storing a pause costs a write for each source, and a short one ends before the next run starts.
const MIN_STORED_PAUSE: Duration = Duration::from_secs(5);

impl RpcPoller {
    /// Handles the failures of one batch of requests. `has_answered` says whether the node has just
    /// answered some other request. Returns false if the node is down.
    pub(super) async fn on_errors(
        &mut self,
        failures: Vec<(&Request, RpcError)>,
        has_answered: bool,
    ) -> bool {
        let outages = failures
            .iter()
            .filter(|(request, error)| self.is_outage(request, error, has_answered))
            .map(|(_, error)| error);
        let Some(outage) = outages.max_by_key(|error| error.retry_after()) else {
            for (request, error) in failures {
                if let Err(outage) = self.on_error(request, error).await {
                    self.on_outage(&outage);
                    return false;
                }
            }
            return true;
        };

        self.on_outage(outage);
        let now = self.repos.env.now();
        for (request, error) in &failures {
            if error.may_be_too_wide() {
                self.for_each_source(request, |tracked| tracked.narrow(request.track, now));
            }
            // The node may go on answering the live requests, which clears the sources' own errors.
            if request.track == Track::Backfill {
                self.fail_request(request, SourceErrorKind::RpcError, &error.to_string());
            }
        }
        false
    }

    /// A proxy gives the same errors for a node that is down as for a request that is too wide. So
    /// such an error is put down to the request if the node answers others, or if the poller has
    /// just widened it.
    fn is_outage(&self, request: &Request, error: &RpcError, has_answered: bool) -> bool {
        if !error.may_be_too_wide() || error.retry_after().is_some() {
            return error.is_outage();
        }
        let now = self.repos.env.now();
        let is_trial =
            request.sources().any(|id| self.sources[&id].is_trying_wider(request.track, now));
        !has_answered && !is_trial
    }

    /// Handles an error that is about one request. Fails if the node goes down meanwhile.
    async fn on_error(&mut self, request: &Request, error: RpcError) -> Result<(), RpcError> {
        let now = self.repos.env.now();
        let first_wait = self.poll_interval();
        if !error.is_outage() {
            self.nodes.record_answer(now);
        }
        let track = request.track;
        let asked_for = request.max_events;
        match error {
            RpcError::OutOfRange(window) => self.on_out_of_range(request, window).await?,
            RpcError::PageLimit(limit) if (1..asked_for).contains(&limit) => {
                self.nodes.current_mut().max_page_events = limit;
            }
            RpcError::AnswerTooLarge if asked_for > 1 => {
                let smaller = asked_for.div_ceil(4);
                self.for_each_source(request, |tracked| tracked.limit_page_events(track, smaller));
            }
            RpcError::TooMuchWork => {
                let message = error.to_string();
                self.for_each_source(request, |tracked| {
                    tracked.fail_as_too_wide(track, &message, first_wait, now);
                });
                self.nodes.use_next();
            }
            // Providers refuse wide requests with errors of their own, so a narrower one may work.
            _ => {
                let message = error.to_string();
                self.for_each_source(request, |tracked| {
                    tracked.fail_as_refused(track, &message, first_wait, now);
                });
                self.nodes.use_next();
            }
        }
        Ok(())
    }

    /// Backs off the node as a whole. Its sources show an error only if no fallback is working.
    fn on_outage(&mut self, error: &RpcError) {
        let now = self.repos.env.now();
        let position = self.nodes.position();
        self.nodes.record_outage(self.poll_interval(), now);
        self.honour_retry_after(position, error);
        if self.nodes.all_are_down() {
            let message = error.to_string();
            for tracked in self.sources.values_mut() {
                tracked.record_error(SourceErrorKind::RpcError, &message, now);
            }
        }
    }

    /// Leaves the node at `position` alone for as long as its error asks.
    pub(super) fn honour_retry_after(&mut self, position: usize, error: &RpcError) {
        let Some(asked) = error.retry_after() else { return };
        let until = self.repos.env.now() + asked.min(MAX_PAUSE);
        self.nodes.pause(position, until);
        if asked >= MIN_STORED_PAUSE {
            for tracked in self.sources.values_mut() {
                tracked.record_pause(position, until);
            }
        }
    }

    /// The node gives one error whether the cursor is too old, too new, or of another network.
    async fn on_out_of_range(&mut self, request: &Request, window: Window) -> Result<(), RpcError> {
        let next_ledger = request.cursor.complete_ledger() + 1;
        if next_ledger < window.oldest && window.oldest <= window.latest {
            if !self.confirm_network(request).await {
                return Ok(());
            }
            let now = self.repos.env.now();
            let first_wait = self.poll_interval();
            let refusal = Refusal { rpc_position: self.nodes.position(), window };
            self.for_each_source(request, |tracked| {
                tracked.record_too_old(request.track, refusal, first_wait, now);
            });
            self.nodes.use_next();
        } else if !self.follow_reset(request, window).await? {
            let message = format!(
                "the node is lagging: it is at ledger {}, and this source at {}",
                window.latest,
                request.cursor.ledger()
            );
            self.fail_request(request, SourceErrorKind::LaggingNode, &message);
        }
        Ok(())
    }

    /// Asks a node that seems to be lagging for its tip. Returns true if that shows a new network,
    /// whether or not the sources may follow it.
    async fn follow_reset(&mut self, request: &Request, window: Window) -> Result<bool, RpcError> {
        let rpc = &self.nodes.current().rpc;
        let contract = request.contracts.keys().next().map(String::as_str);
        let latest = match follow_up(|| rpc.tip(window, contract)).await {
            Ok(latest) => latest,
            Err(error) if error.is_outage() => return Err(error),
            Err(_) => return Ok(false),
        };

        let now = self.repos.env.now();
        let is_far_below =
            self.sources.values().any(|tracked| tracked.has_long_been_far_above(latest, now));
        let is_healthy_far_below = is_far_below && follow_up(|| rpc.health()).await.is_ok();
        let was_reset = |tracked: &TrackedSource| {
            tracked.is_of_newer_network(latest)
                || (is_healthy_far_below && tracked.has_long_been_far_above(latest, now))
        };
        if !self.sources.values().any(was_reset) {
            return Ok(false);
        }
        if self.confirm_network(request).await {
            self.tip = latest.sequence;
            for tracked in self.sources.values_mut().filter(|tracked| was_reset(tracked)) {
                tracked.follow_new_network(window.oldest, latest, now);
            }
        }
        Ok(true)
    }
}
