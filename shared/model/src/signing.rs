//! The two webhook signatures.

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Secret;

const PREFIX: &str = "whsec_";

#[derive(Debug, thiserror::Error)]
#[error("begins with `whsec_`, so the rest must be standard base64")]
pub struct BadSigningSecret;

pub fn new_secret() -> Secret {
    Secret::new(format!("{PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>())))
}

fn keyed(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

#[derive(Clone)]
pub struct Signer {
    by_text: Hmac<Sha256>,
    by_decoded_bytes: Hmac<Sha256>,
}

impl Signer {
    pub fn new(secret: &Secret) -> Result<Self, BadSigningSecret> {
        let text = secret.expose();
        let decoded = match text.strip_prefix(PREFIX) {
            Some("") => return Err(BadSigningSecret),
            Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|_| BadSigningSecret)?,
            None => text.into(),
        };
        Ok(Self { by_text: keyed(text.as_bytes()), by_decoded_bytes: keyed(&decoded) })
    }

    /// The value of `X-Neotoma-Signature-256`.
    pub fn sign_body(&self, body: &[u8]) -> String {
        let signature = self.by_text.clone().chain_update(body).finalize().into_bytes();
        format!("sha256={}", hex::encode(signature))
    }

    /// One entry of Standard Webhooks' `webhook-signature`.
    pub fn sign_standard(&self, id: &str, unix_seconds: i64, body: &[u8]) -> String {
        let mac = self.by_decoded_bytes.clone().chain_update(format!("{id}.{unix_seconds}."));
        format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(body).finalize().into_bytes()))
    }
}
