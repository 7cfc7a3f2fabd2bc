//! What the tests share.

mod certificate;
pub mod pki;
pub mod process;
pub mod server;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bellhook_model::Settings;
use bellhook_outbound::{Lookup, LookupFuture, Outbound, Post, SendError};

/// Resolves every name to loopback, except those that begin with `unknown`.
struct LoopbackDns;

impl Lookup for LoopbackDns {
    fn lookup(&self, name: String) -> LookupFuture {
        Box::pin(async move {
            if name.starts_with("unknown") {
                return Err(io::Error::other("no such host"));
            }
            Ok(vec![Ipv4Addr::LOCALHOST.into()])
        })
    }
}

/// Settings under which only the admin may reach loopback, and names may use plain HTTP.
pub fn settings(variables: &[(&str, &str)]) -> Settings {
    let settings = Settings::read(|name| {
        let mut variables = variables.iter().chain(&[("BELLHOOK_ALLOWED_NETWORKS", "127.0.0.1")]);
        variables.find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
    });
    settings.unwrap()
}

pub fn outbound(variables: &[(&str, &str)]) -> Outbound {
    Outbound::with_lookup(&settings(variables), Arc::new(LoopbackDns))
}

pub fn request(url: &str) -> Post {
    Post {
        url: url.parse().unwrap(),
        by_admin: true,
        user: None,
        headers: Default::default(),
        body: "{}".into(),
        timeout: Duration::from_secs(20),
        answer_limit: 1_024,
    }
}

/// Posts to `url`, and returns the status.
pub async fn post(outbound: &Outbound, url: &str) -> Result<u16, SendError> {
    Ok(outbound.post(request(url)).await?.status.as_u16())
}
