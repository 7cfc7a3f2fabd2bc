//! A named set of strings, which filters test with `in_list` and sources watch.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Invalid, Timestamp};

pub const MAX_MEMBER_BYTES: usize = 256;

/// DynamoDB can write this many members within API Gateway's limit of 30 seconds for a request.
pub const MAX_MEMBERS_PER_EDIT: usize = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct List {
    pub name: String,
    pub size: u64,
    /// How many transactions have added members.
    #[serde(default)]
    pub additions: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_added_at: Option<Timestamp>,
    pub created_at: Timestamp,
    /// Set while the members of a deleted list are being removed. Until they are all gone, its name
    /// cannot be used again.
    pub deleted: bool,
}

impl List {
    pub fn new(name: &str, now: Timestamp) -> Self {
        Self {
            name: name.into(),
            size: 0,
            additions: 0,
            last_added_at: None,
            created_at: now,
            deleted: false,
        }
    }
}

pub fn check_name(name: &str) -> Result<(), Invalid> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=100).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Invalid::new("name", "must be 1 to 100 letters, digits, dots, dashes or underscores"))
}

/// Trims and checks the members that a request adds or removes. `field` is their name in it.
pub fn parse_members(field: &str, given: &[String]) -> Result<BTreeSet<String>, Invalid> {
    Invalid::check_range(&format!("{field}.length"), given.len(), 0..=MAX_MEMBERS_PER_EDIT)?;
    let mut members = BTreeSet::new();
    for (position, member) in given.iter().enumerate() {
        let member = parse_member(&format!("{field}.{position}"), member)?;
        members.insert(member.to_owned());
    }
    Ok(members)
}

pub fn parse_member<'a>(field: &str, given: &'a str) -> Result<&'a str, Invalid> {
    let member = given.trim();
    Invalid::check_label(field, member, MAX_MEMBER_BYTES)?;
    Ok(member)
}
