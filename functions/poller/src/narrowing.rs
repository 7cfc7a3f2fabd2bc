//! The narrower requests that the poller falls back on when a node refuses the usual one.
//!
//! A request for several contracts makes a node sort every match in up to 10,000 ledgers, and a
//! smaller `limit` does not reduce that work. Fewer ledgers or fewer contracts do.

use bellhook_stellar::{MAX_ADDRESSES, MAX_CONTRACTS, MAX_PAGE_EVENTS};

pub const USUAL_PAGE_EVENTS: u32 = 1_000;

/// The page for a busy contract that is far behind. It saves four requests in five.
pub const LARGE_PAGE_EVENTS: u32 = 5_000;

/// The most that one request may ask for.
#[derive(Debug, Clone, Copy)]
pub struct RequestShape {
    pub contracts: usize,
    /// `None` reads from the cursor, as far as the node will go.
    pub ledgers: Option<u32>,
    pub events: u32,
}

/// Each refusal moves a source one step down this list, and from the last back to the first.
///
/// A refusal also moves on to the next RPC. The length is a prime above the number of RPCs that a
/// source can have, so that every shape is tried on every RPC.
const SHAPES: [RequestShape; 7] = [
    RequestShape { contracts: MAX_CONTRACTS, ledgers: None, events: USUAL_PAGE_EVENTS },
    RequestShape { contracts: MAX_CONTRACTS, ledgers: Some(1_000), events: USUAL_PAGE_EVENTS },
    RequestShape { contracts: MAX_CONTRACTS, ledgers: Some(100), events: USUAL_PAGE_EVENTS },
    RequestShape { contracts: MAX_CONTRACTS, ledgers: Some(10), events: USUAL_PAGE_EVENTS },
    RequestShape { contracts: 1, ledgers: None, events: USUAL_PAGE_EVENTS },
    RequestShape { contracts: 1, ledgers: Some(1), events: MAX_PAGE_EVENTS },
    RequestShape { contracts: 1, ledgers: None, events: 1 },
];

/// Mainnet has about a thousand events in a ledger, and a page of this many is about 3 MB.
const UNFILTERED_PAGE_EVENTS: u32 = 5_000;

/// The most that one request for accounts may ask for.
#[derive(Debug, Clone, Copy)]
pub struct AccountShape {
    /// With more addresses than this, the request has no filter.
    pub addresses: usize,
    pub ledgers: Option<u32>,
    pub events: u32,
}

/// The same steps for sources that watch accounts. Each reads from the cursor if that step of
/// [`SHAPES`] does. The last three send no filter, for an RPC that refuses to search topics.
const ACCOUNT_SHAPES: [AccountShape; SHAPES.len()] = [
    AccountShape { addresses: MAX_ADDRESSES, ledgers: None, events: UNFILTERED_PAGE_EVENTS },
    AccountShape { addresses: MAX_ADDRESSES, ledgers: Some(50), events: UNFILTERED_PAGE_EVENTS },
    AccountShape { addresses: MAX_ADDRESSES, ledgers: Some(10), events: UNFILTERED_PAGE_EVENTS },
    AccountShape { addresses: MAX_ADDRESSES, ledgers: Some(2), events: UNFILTERED_PAGE_EVENTS },
    AccountShape { addresses: 0, ledgers: None, events: USUAL_PAGE_EVENTS },
    AccountShape { addresses: 0, ledgers: Some(1), events: MAX_PAGE_EVENTS },
    AccountShape { addresses: 0, ledgers: None, events: 100 },
];

pub const STEPS: u8 = SHAPES.len() as u8;

pub fn shape(step: u8) -> RequestShape {
    SHAPES[usize::from(step % STEPS)]
}

pub fn account_shape(step: u8) -> AccountShape {
    ACCOUNT_SHAPES[usize::from(step % STEPS)]
}

pub fn next_step(step: u8) -> u8 {
    (step + 1) % STEPS
}

/// The next step that reads from the cursor. A range of ledgers cannot start in the middle of one,
/// so it cannot get through a ledger that holds more events than a page.
pub fn next_step_with_cursor(step: u8) -> u8 {
    let mut next = next_step(step);
    while shape(next).ledgers.is_some() {
        next = next_step(next);
    }
    next
}
