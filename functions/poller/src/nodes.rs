//! An RPC and its fallbacks: which one is in use, and which must be left alone for now.

use std::time::Duration;

use bellhook_model::Timestamp;
use bellhook_stellar::{MAX_PAGE_EVENTS, Rpc};

use crate::backoff::{MAX_BACKOFF, backoff};

/// No node lags further behind another than this many ledgers.
const MAX_NODE_LAG: u32 = 1_000;

/// The position of the main RPC.
pub const MAIN: usize = 0;

/// How often to look for a better node while the one in use answers with old ledgers.
const COMPARE_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Node {
    pub rpc: Rpc,
    /// The largest `limit` that the node accepts, as far as is known.
    pub max_page_events: u32,
    /// The node has failed a request for a large page, and gets no other before this time.
    pub no_large_page_before: Timestamp,
    /// Rounds in a row in which the node could not be reached.
    outages: u32,
    not_before: Timestamp,
    pub answered_at: Timestamp,
}

/// Which node the next round would use.
#[derive(Clone, Copy)]
pub struct Choice {
    position: usize,
    wants_next: bool,
}

pub struct Nodes {
    nodes: Vec<Node>,
    current: usize,
    wants_next: bool,
    compared_at: Timestamp,
}

impl Nodes {
    pub fn new(rpcs: Vec<Rpc>) -> Self {
        let node = |rpc| Node {
            rpc,
            max_page_events: MAX_PAGE_EVENTS,
            no_large_page_before: Timestamp::EPOCH,
            outages: 0,
            not_before: Timestamp::EPOCH,
            answered_at: Timestamp::EPOCH,
        };
        Self {
            nodes: rpcs.into_iter().map(node).collect(),
            current: MAIN,
            wants_next: false,
            compared_at: Timestamp::EPOCH,
        }
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// The position of the node in use among the source's RPCs.
    pub fn position(&self) -> usize {
        self.current
    }

    pub fn current(&self) -> &Node {
        &self.nodes[self.current]
    }

    pub fn current_mut(&mut self) -> &mut Node {
        &mut self.nodes[self.current]
    }

    /// Waits while a look-up that the current node has throttled is being repeated.
    pub async fn wait_for_quiet_period_to_end(&self) {
        if let Some(node) = self.nodes.get(self.current) {
            node.rpc.wait_for_quiet_period_to_end().await;
        }
    }

    /// Chooses the node for the next round. Returns false if none may be called yet.
    pub fn choose(&mut self, now: Timestamp) -> bool {
        let first = self.current + usize::from(self.wants_next);
        let mut in_turn = (first..first + self.count()).map(|position| position % self.count());
        let Some(chosen) = in_turn.find(|&position| self.nodes[position].not_before <= now) else {
            return false;
        };
        self.current = chosen;
        self.wants_next = false;
        true
    }

    /// The main RPC, unless it is being left alone.
    pub fn main_if_callable(&self, now: Timestamp) -> Option<&Rpc> {
        let main = &self.nodes[MAIN];
        (main.not_before <= now).then_some(&main.rpc)
    }

    pub fn use_main(&mut self) {
        self.current = MAIN;
        self.wants_next = false;
    }

    pub fn use_next(&mut self) {
        self.wants_next = true;
    }

    /// Like [`Self::use_next`], but seldom, because the next node may be even further behind.
    pub fn try_for_a_fresher_node(&mut self, now: Timestamp) {
        if now.since(self.compared_at) >= COMPARE_INTERVAL {
            self.compared_at = now;
            self.use_next();
        }
    }

    /// Makes a node the current one while its late answer is handled. Returns the choice to
    /// [`Self::restore`] afterwards, if another node was in use.
    pub fn turn_to(&mut self, position: usize) -> Option<Choice> {
        let choice = Choice { position: self.current, wants_next: self.wants_next };
        self.current = position;
        (choice.position != position).then_some(choice)
    }

    pub fn restore(&mut self, choice: Choice) {
        self.current = choice.position;
        self.wants_next = choice.wants_next;
    }

    /// Whether the current node is being left alone. Its late answers do not change that.
    pub fn is_backing_off(&self, now: Timestamp) -> bool {
        self.current().not_before > now
    }

    pub fn record_answer(&mut self, now: Timestamp) {
        if !self.is_backing_off(now) {
            let node = self.current_mut();
            node.outages = 0;
            node.answered_at = now;
        }
    }

    pub fn record_outage(&mut self, first_wait: Duration, now: Timestamp) {
        if !self.is_backing_off(now) {
            let node = self.current_mut();
            node.outages += 1;
            node.not_before = now + backoff(first_wait, node.outages, MAX_BACKOFF);
        }
        self.use_next();
    }

    /// Leaves a node alone until the time that it asked for.
    pub fn pause(&mut self, position: usize, until: Timestamp) {
        let node = &mut self.nodes[position];
        node.outages = node.outages.max(1);
        node.not_before = node.not_before.max(until);
    }

    pub fn all_are_down(&self) -> bool {
        self.nodes.iter().all(|node| node.outages > 0)
    }

    /// Ends every backoff and pause, and goes back to the main RPC.
    pub fn reset(&mut self) {
        for node in &mut self.nodes {
            node.outages = 0;
            node.not_before = Timestamp::EPOCH;
        }
        self.use_main();
    }
}

/// Whether `ledger` is so far past `tip` that it must be from before a reset of the network.
pub fn is_far_past_tip(ledger: u32, tip: u32) -> bool {
    ledger > tip.saturating_add(MAX_NODE_LAG)
}
