//! Requests for old ledgers: those of backfills, and of sources that are far behind. A node can
//! take ten seconds over one, so they run beside the rounds, and their answers are handled between.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bellhook_ports::Budget;
use bellhook_stellar::RpcError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinError, JoinSet};

use super::{REQUESTS_AT_ONCE, RpcPoller};
use crate::contracts::PageScope;
use crate::fetch::{self, FetchedPage};
use crate::plan::Request;

/// A node that is up has answered a round within the poll interval and this much more.
const ANSWER_MARGIN: Duration = Duration::from_secs(5);

/// After a node has failed a request for a large page, it gets only usual ones for this long.
const PAUSE_IN_LARGE_PAGES: Duration = Duration::from_mins(10);

struct Answer {
    number: u64,
    request: Request,
    node_position: usize,
    result: Result<FetchedPage, RpcError>,
    _large_page_permit: Option<OwnedSemaphorePermit>,
}

pub(super) struct Background {
    large_pages: Arc<Semaphore>,
    running: JoinSet<Answer>,
    answers: Vec<Answer>,
    last_number: u64,
}

impl Background {
    pub(super) fn new(large_pages: Arc<Semaphore>) -> Self {
        Self { large_pages, running: JoinSet::new(), answers: Vec::new(), last_number: 0 }
    }

    pub(super) fn free_slots(&self) -> usize {
        REQUESTS_AT_ONCE.saturating_sub(self.running.len() + self.answers.len())
    }

    /// Never returns if no request is running.
    pub(super) async fn wait_for_answer(&mut self) {
        match self.running.join_next().await {
            Some(ended) => self.keep(ended),
            None => std::future::pending().await,
        }
    }

    fn take_answers(&mut self) -> Vec<Answer> {
        while let Some(ended) = self.running.try_join_next() {
            self.keep(ended);
        }
        std::mem::take(&mut self.answers)
    }

    fn keep(&mut self, ended: Result<Answer, JoinError>) {
        match ended.map_err(JoinError::try_into_panic) {
            Ok(answer) => self.answers.push(answer),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // A request is cancelled only when the runtime shuts down.
            Err(Err(_)) => {}
        }
    }
}

impl RpcPoller {
    pub(super) fn start_in_background(&mut self, requests: Vec<Request>) {
        for mut request in requests {
            let large_page_permit = self.permit_large_page(&mut request);
            self.background.last_number += 1;
            let number = self.background.last_number;
            self.for_each_source(&request, |tracked| tracked.await_request(request.track, number));
            let node = self.nodes.current().clone();
            let node_position = self.nodes.position();
            let reader = self.contract_reader.clone();
            let scope = PageScope::of(&request, &self.sources);
            self.background.running.spawn(async move {
                let result = fetch::page(&node, &request, &reader, scope).await;
                Answer {
                    number,
                    request,
                    node_position,
                    result,
                    _large_page_permit: large_page_permit,
                }
            });
        }
    }

    /// Takes the permit that a large page needs, or else gives the request a page of the usual size.
    fn permit_large_page(&self, request: &mut Request) -> Option<OwnedSemaphorePermit> {
        if !request.has_large_page {
            return None;
        }
        if self.nodes.current().no_large_page_before <= self.repos.env.now()
            && let Ok(permit) = self.background.large_pages.clone().try_acquire_owned()
        {
            return Some(permit);
        }
        request.give_up_large_page();
        None
    }

    /// Returns false if no request has ended.
    pub(super) async fn handle_background_answers(&mut self, budget: &Budget) -> bool {
        let answers = self.background.take_answers();
        let had_answers = !answers.is_empty();
        for mut answer in answers {
            self.drop_changed_sources(&mut answer.request, answer.number);
            if answer.request.sources().next().is_none() {
                continue;
            }
            let choice = self.nodes.turn_to(answer.node_position);
            match answer.result {
                Ok(page) => self.on_page(&answer.request, &page).await,
                // The next round repeats the request with a usual page, and reports any error then.
                Err(error) if answer.request.has_large_page && error.may_be_about_page_size() => {
                    let until = self.repos.env.now() + PAUSE_IN_LARGE_PAGES;
                    self.nodes.current_mut().no_large_page_before = until;
                }
                Err(error) => {
                    let silence = self.repos.env.now().since(self.nodes.current().answered_at);
                    let has_answered = silence < self.poll_interval() + ANSWER_MARGIN;
                    let failures = vec![(&answer.request, error)];
                    budget.within(self.on_errors(failures, has_answered)).await;
                }
            }
            if let Some(choice) = choice {
                self.nodes.restore(choice);
            }
        }
        had_answers
    }

    /// Leaves in the request only the sources that still wait for its answer.
    fn drop_changed_sources(&mut self, request: &mut Request, number: u64) {
        for ids in request.contracts.values_mut().chain([&mut request.accounts]) {
            ids.retain(|id| {
                let tracked = self.sources.get_mut(id);
                tracked.is_some_and(|tracked| tracked.stop_awaiting(request.track, number))
            });
        }
        request.contracts.retain(|_, ids| !ids.is_empty());
        let remaining: HashSet<_> = request.sources().collect();
        request.factories.retain(|id| remaining.contains(id));
    }
}
