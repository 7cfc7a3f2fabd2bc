//! A URL may come to lead to another network, whose ledgers look like a reset, a gap or a leap
//! forward. So the node is asked for its network before a cursor jumps.

use bellhook_model::source::{Ledger, SourceErrorKind};
use bellhook_stellar::Network;

use super::RpcPoller;
use crate::fetch::follow_up;
use crate::plan::Request;

/// The tip moves this far between two answers only after minutes without one, so asking costs little.
const LEAP_LEDGERS: u32 = 100;

impl RpcPoller {
    /// Whether the node's `latest` ledger is far above the last one that the poller has seen.
    pub(super) fn has_leapt(&self, request: &Request, latest: Ledger) -> bool {
        request.sources().any(|id| {
            let known_tip = self.tip.max(self.sources[&id].source.tip.sequence);
            latest.sequence.saturating_sub(known_tip) > LEAP_LEDGERS
        })
    }

    /// Returns false if the cursors must stay where they are. The request is then made again later.
    pub(super) async fn confirm_network(&mut self, request: &Request) -> bool {
        let Some(id) = request.sources().next() else { return true };
        if self.nodes.is_backing_off(self.repos.env.now()) {
            return false;
        }
        let expected = self.sources[&id].source.passphrase.clone();
        let rpc = &self.nodes.current().rpc;
        let answer = follow_up(|| rpc.passphrase()).await;
        let message = match answer {
            Ok(actual) if actual == expected => return true,
            Ok(_) => format!("the RPC is no longer on {}", Network::label(&expected)),
            // A provider that refuses this method must not stop the source for good.
            Err(error) if error.refuses_method() => return true,
            Err(error) => {
                self.honour_retry_after(self.nodes.position(), &error);
                format!("the RPC did not say which network it is on: {error}")
            }
        };
        self.fail_request(request, SourceErrorKind::RpcError, &message);
        false
    }
}
