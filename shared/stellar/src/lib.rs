//! Talking to Stellar RPC, and making events of what it answers.

mod event;
mod legacy;
mod network;
mod rpc;
mod token;
mod value;

pub use event::{ContractEvent, Unusable, check_name};
pub use legacy::legacy_text;
pub use network::{Network, asset_contract, is_address, looks_like_address, parse_contract};
pub use rpc::{EventsPage, MAX_CONTRACTS, Rpc, RpcError, Start, Transport, Window};
pub use value::decode;
