//! Bellhook through its HTTP API, with every function running. Each file covers one subject, and
//! `webhooks.rs` is a good one to read first.

mod access;
mod accounts;
mod archive;
mod attempts;
mod backlog;
mod batches;
mod breaker;
mod channels;
mod contract_alerts;
mod cors;
mod customers;
mod dead_letters;
mod default_rpc;
mod delivery_fields;
mod discord;
mod discord_forums;
mod disk_space;
mod email;
mod encryption_key;
mod erasure;
mod event_types;
mod explaining;
mod factories;
mod fallbacks;
mod filters;
mod filters_with_or;
mod health;
mod idempotency;
mod large_pages;
mod limits;
mod log;
mod look_ups;
mod many_users;
mod messages;
mod notify_chain;
mod on_lambda;
mod ordered;
mod owed;
mod patching;
mod peers;
mod performance;
mod poller;
mod polling;
mod portal;
mod preferences;
mod previews;
mod publishing;
mod recovery;
mod replay;
mod rpc_headers;
mod scheduled_sending;
mod scheduling;
mod secrets;
mod slack;
mod source_status;
mod sources;
mod specs;
mod stored_data;
mod streams;
mod subscription_list;
mod subscriptions;
mod support;
mod telegram;
mod templates;
mod users;
mod webhooks;

mod prelude {
    pub use std::time::Duration;

    pub use axum::http::StatusCode;
    pub use bellhook_model::time::{DAY, HOUR, MINUTE};
    pub use bellhook_tests::discord::FakeDiscord;
    pub use bellhook_tests::faults::Phase;
    pub use bellhook_tests::rpc::{FakeRpc, Fault};
    pub use bellhook_tests::*;
    pub use futures_util::future::join_all;

    pub use crate::support::notifications::{LEAD_TIME, execution_statuses, schedule, webhook_at};
    pub use crate::support::watching::{Watching, add_source};
    pub use crate::support::{assert_mentions, time};

    pub const SECOND: Duration = Duration::from_secs(1);
}
