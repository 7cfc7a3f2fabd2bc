//! HTTP requests to addresses that users supply, which must not reach what is ours.

mod client;
mod guard;

pub use client::{Answer, Lookup, Outbound, Post, SendError, SystemLookup};
pub use guard::{Guard, Refusal};
