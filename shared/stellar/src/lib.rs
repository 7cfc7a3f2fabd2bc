//! A client for Stellar RPC, and the decoding of contract events.
//!
//! [`Rpc`] fetches pages of events. [`ContractEvent`] turns each entry of a page into a Bellhook
//! event, with its XDR values as JSON and the common fields of a token event under `data.token`.
//! The contract's [`Spec`] names the values under `data.fields`, and its [`CodeHistory`] says which
//! spec applies to which event.

mod claim;
mod code_history;
mod contract_info;
mod entries;
mod event;
mod executable;
mod field_names;
mod join_pages;
mod legacy;
mod lifetimes;
mod mistakes;
mod network;
mod outline;
mod rpc;
mod selection;
mod spec;
mod survey;
mod target;
mod throttling;
mod token;
mod value;

pub use claim::TokenClaim;
pub use code_history::{CodeHistory, Span};
pub use contract_info::{ContractInfo, Naming};
pub use entries::{EntryKey, LedgerEntries, LedgerEntry};
pub use event::{ContractEvent, Unusable, check_name};
pub use executable::{CodeHash, Executable, ExecutableRef, Upgrade};
pub use legacy::legacy_text;
pub use mistakes::{SECRET_KEY_PROBLEM, holds_secret_key, length_problem, may_hold_secret_key};
pub use network::{Network, asset_contract, is_address, looks_like_address, parse_contract};
pub use outline::Outline;
pub use rpc::{EventsPage, MAX_PAGE_EVENTS, Rpc, RpcError, RpcTransport, Scan, Window};
pub use selection::{MAX_ADDRESSES, MAX_CONTRACTS, Selection};
pub use spec::Spec;
pub use survey::Activity;
pub use target::{ContractName, GivenTarget, parse_account};
pub use value::decode;
