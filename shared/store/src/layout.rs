//! Where each record lives in the table. A key's last part is the only one that may hold a slash.

use std::fmt::Display;

use bellhook_model::ids::{ScheduleId, Token};
use bellhook_model::key::KeyHash;
use bellhook_model::{KeyId, ReplayId, SourceId, SubscriptionId, UserId};

use crate::ports::Key;

/// The sort key of a row that has its partition to itself, which spreads the load on DynamoDB.
const ALONE: &str = "-";

pub const USERS: &str = "users";
/// Sorted by user, then source, so that the poller reads them all with one query.
pub const SOURCES: &str = "sources";
/// Sorted by user too.
pub const PLACES: &str = "places";

/// A number as a sort key.
pub fn ordered(number: u64) -> String {
    format!("{number:020}")
}

pub fn instance(name: &str) -> Key {
    Key::new("instance", name)
}

pub fn head(user: &UserId) -> Key {
    Key::new(format!("user/{user}"), "head")
}

pub fn preferences(user: &UserId) -> Key {
    Key::new(format!("user/{user}"), "preferences")
}

/// Segments, by the sequence number of their last event.
pub fn log(user: &UserId) -> String {
    format!("log/{user}")
}

pub fn marker(user: &UserId, event_id: &str) -> Key {
    Key::new(format!("marker/{user}/{event_id}"), ALONE)
}

pub fn idempotency(user: &UserId, route: &str, key: &str) -> Key {
    Key::new(format!("idempotency/{user}/{route}/{key}"), ALONE)
}

pub fn subscriptions(user: &UserId) -> String {
    format!("subscriptions/{user}")
}

pub fn health(user: &UserId, id: SubscriptionId) -> Key {
    Key::new(format!("health/{user}"), id)
}

/// By revision.
pub fn history(id: SubscriptionId) -> String {
    format!("history/{id}")
}

/// Packs of attempts, by a span of sequence numbers and then by time.
pub fn attempts(id: SubscriptionId) -> String {
    format!("attempts/{id}")
}

/// By sequence number.
pub fn failures(id: SubscriptionId) -> String {
    format!("failures/{id}")
}

pub fn replays(id: SubscriptionId) -> String {
    format!("replays/{id}")
}

pub fn replay_counts(id: ReplayId) -> Key {
    Key::new(format!("replay-counts/{id}"), ALONE)
}

pub fn pace(destination: &str) -> Key {
    Key::new(format!("pace/{destination}"), ALONE)
}

pub fn source(user: &UserId, id: impl Display) -> Key {
    Key::new(SOURCES, format!("{user}/{id}"))
}

pub fn malformed(id: SourceId) -> String {
    format!("malformed/{id}")
}

pub fn key_by_hash(hash: &KeyHash) -> Key {
    Key::new(format!("key/{}", hash.0), ALONE)
}

pub fn key_by_id(id: KeyId) -> Key {
    Key::new(format!("key-id/{id}"), ALONE)
}

pub fn keys(user: &UserId) -> String {
    format!("keys/{user}")
}

pub fn ended_session(id: Token) -> Key {
    Key::new(format!("ended-session/{id}"), ALONE)
}

pub fn lists(user: &UserId) -> String {
    format!("lists/{user}")
}

pub fn members(user: &UserId, list: &str) -> String {
    format!("members/{user}/{list}")
}

pub fn peers(user: &UserId) -> String {
    format!("peers/{user}")
}

pub fn dead_letters(user: &UserId) -> String {
    format!("dead-letters/{user}")
}

/// By minute.
pub fn statistics(user: &UserId) -> String {
    format!("statistics/{user}")
}

pub fn trial(token: Token) -> Key {
    Key::new(format!("trial/{token}"), ALONE)
}

pub fn signing(user: &UserId) -> Key {
    Key::new(format!("user/{user}"), "signing")
}

pub fn scheduled(user: &UserId, id: ScheduleId) -> Key {
    Key::new(format!("scheduled/{user}/{id}"), ALONE)
}

/// By time, then priority.
pub fn shelf(user: &UserId, name: &str) -> String {
    format!("shelf/{user}/{name}")
}

pub fn tallies(user: &UserId) -> String {
    format!("tallies/{user}")
}

pub fn stream_slot(number: u32) -> Key {
    Key::new("stream-slots", number)
}
