//! Email through the operator's mail server.

use std::time::Duration;

use async_trait::async_trait;
use bellhook_delivery::channels::email;
use bellhook_delivery::{Attempt, Channel, Destination, Parcel, Verdict};
use bellhook_model::{Invalid, Secret, Timestamp};
use lettre::message::Mailbox;
use lettre::transport::smtp::AsyncSmtpTransportBuilder;
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Mail servers turn away a client with many connections.
const CONNECTIONS: usize = 8;

/// The server wants a login, or did not take ours. That is no fault of the message.
const LOGIN_CODES: [u16; 3] = [530, 534, 535];

/// Servers use the same codes for the sender, the content and policy, and tell those by an enhanced one.
fn is_about_the_mailbox(code: u16, reply: &str) -> bool {
    matches!(code, 550 | 551 | 553)
        && !["5.1.7 ", "5.1.8 ", " 5.6.", " 5.7."].iter().any(|other| reply.contains(other))
}

pub struct Smtp {
    builder: AsyncSmtpTransportBuilder,
    /// Each holds one connection. One that is given up on is dropped, since lettre would use it
    /// again with the late reply still to come.
    idle: Mutex<Vec<AsyncSmtpTransport<Tokio1Executor>>>,
    sender: Mailbox,
    connections: Semaphore,
}

impl Smtp {
    /// `smtp://` has to use STARTTLS, unless the server is on this machine or `?tls=` says otherwise.
    pub fn new(url: &Secret, sender: Mailbox) -> Result<Self, Invalid> {
        let invalid = || {
            Invalid::new(
                "BELLHOOK_SMTP_URL",
                "must be like smtps://user:password@host, with the password percent-encoded",
            )
        };
        let mut url: Url = url.expose().parse().map_err(|_| invalid())?;
        let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        match url.query() {
            None if url.scheme() == "smtp" && !is_local => url.set_query(Some("tls=required")),
            Some("tls=none") => url.set_query(None),
            _ => {}
        }
        let builder =
            AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).map_err(|_| invalid())?;
        Ok(Self {
            builder,
            idle: Mutex::default(),
            sender,
            connections: Semaphore::new(CONNECTIONS),
        })
    }
}

#[async_trait]
impl Channel for Smtp {
    async fn send(&self, to: &Destination, parcels: &[Parcel<'_>], _: Timestamp) -> Attempt {
        let message = match email::compose(&self.sender, to, parcels[0]) {
            Ok(message) => message,
            Err(invalid) => return invalid.into(),
        };
        let Ok(_connection) = tokio::time::timeout(TIMEOUT / 2, self.connections.acquire()).await
        else {
            return Verdict::NotTried(TIMEOUT / 2).into();
        };
        let transport = self.idle.lock().pop().unwrap_or_else(|| self.builder.clone().build());
        let Ok(answer) = tokio::time::timeout(TIMEOUT, transport.send(message)).await else {
            return Verdict::retry("the mail server did not answer within 10 s").into();
        };
        self.idle.lock().push(transport);
        let error = match answer {
            Ok(reply) => {
                let response = reply.message().collect::<Vec<_>>().join(" ");
                return Attempt {
                    status: Some(reply.code().into()),
                    response,
                    ..Verdict::Accepted.into()
                };
            }
            Err(error) => error,
        };
        let (status, reason) = (error.status().map(u16::from), format!("the mail server: {error}"));
        let verdict =
            match status.filter(|code| error.is_permanent() && !LOGIN_CODES.contains(code)) {
                Some(code) if is_about_the_mailbox(code, &reason) => Verdict::Bounced(reason),
                Some(_) => Verdict::Refused(reason),
                None => Verdict::retry(reason),
            };
        Attempt { status, ..verdict.into() }
    }
}
