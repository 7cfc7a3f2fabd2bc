//! Encrypts again the secrets in a record, without knowing the record's type.
//!
//! Encryption is authenticated, so a string that the secondary key decrypts for the record's user
//! is certainly a secret. A new field or kind of row therefore cannot be forgotten.

use bellhook_model::UserId;
use bellhook_model::address::Address;
use serde::Deserialize;

use crate::vault::Vault;

/// Returns the record with each secret under the primary key, or `None` if they all are already.
pub(super) fn reseal(vault: &Vault, user: &UserId, record: &str) -> Option<String> {
    // A secret is a whole JSON string with no escapes, so it lies between two quotation marks.
    let mut pieces = Vec::new();
    let mut has_changed = false;
    for piece in record.split('"') {
        let resealed = vault.reseal(user, piece);
        has_changed |= resealed.is_some();
        pieces.push(resealed.map_or_else(|| piece.to_owned(), |sealed| sealed.0));
    }
    has_changed.then(|| pieces.join("\""))
}

/// The addresses of a subscription, a peer, a notification or a source.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Addresses {
    address: Option<Address>,
    rpcs: Vec<Address>,
}

/// Whether the record has an [`Address`] that neither key decrypts. That shows that some third key
/// is still needed.
///
/// Only the record's own fields count, because a user's payload may look like an address.
pub(super) fn has_unreadable_address(vault: &Vault, user: &UserId, record: &str) -> bool {
    let Addresses { address, rpcs } = serde_json::from_str(record).unwrap_or_default();
    address.iter().chain(&rpcs).any(|address| !vault.can_open(user, &address.sealed.0))
}
