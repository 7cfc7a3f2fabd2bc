//! `bellhook demo`: the real pipeline, between a made-up network and a built-in receiver.

mod network;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use bellhook_delivery::Summary;
use bellhook_model::Event;
use bellhook_model::settings::Environment;
use bellhook_model::signing::{Signer, new_secret};
use clap::Args;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::{Context, sign_in_link};
use crate::folder::Folder;
use crate::instance::{self, Instance, Signals};
use crate::output::print;

/// The receiver fails one request in this many, to show a retry.
const HICCUP_EVERY: u64 = 7;

#[derive(Args)]
pub struct Demo {
    /// Stop after this many deliveries
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Where to listen [default: 127.0.0.1:8787, or any free port]
    #[arg(long, env = "BELLHOOK_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
}

struct Received {
    line: String,
    was_accepted: bool,
}

/// Checks both signatures, as a real receiver would check one.
fn receiver(signer: Signer, report: mpsc::UnboundedSender<Received>) -> Router {
    let requests = Arc::new(std::sync::atomic::AtomicU64::new(0));
    Router::new().route(
        "/hook",
        post(async move |headers: HeaderMap, body: String| {
            let header =
                |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
            let standard = signer.sign_standard(
                header("webhook-id"),
                header("webhook-timestamp").parse().unwrap_or(0),
                body.as_bytes(),
            );
            let is_verified =
                header("webhook-signature").split(' ').any(|signature| signature == standard)
                    && header("x-neotoma-signature-256") == signer.sign_body(body.as_bytes());
            let is_hiccup = requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
                % HICCUP_EVERY
                == HICCUP_EVERY - 1;
            let (status, verdict) = match (is_verified, is_hiccup) {
                (false, _) => (StatusCode::UNAUTHORIZED, "REFUSED    bad signature"),
                (true, true) => {
                    (StatusCode::SERVICE_UNAVAILABLE, "503        on purpose; a retry follows")
                }
                (true, false) => (StatusCode::OK, "delivered  signature verified"),
            };
            let title = serde_json::from_str::<Event>(&body)
                .map(|event| Summary::of(&event).title)
                .unwrap_or_default();
            _ = report.send(Received {
                line: format!("#{:<4} {title:<30} {verdict}", header("bellhook-sequence")),
                was_accepted: status.is_success(),
            });
            status
        }),
    )
}

impl Demo {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (mut signals, scratch) =
            (Signals::new()?, tempfile::Builder::new().prefix("bellhook-demo-").tempdir()?);
        let mut settings = instance::settings()?;
        (settings.environment, settings.poll_interval) =
            (Environment::Development, network::LEDGER_INTERVAL / 4);
        instance::start_logging("error")?;
        let instance =
            Instance::start(&Folder(scratch.path().into()), self.listen.as_deref(), settings)
                .await?;
        let result = signals.interrupt(self.show(&instance, scratch.path(), context)).await;
        instance.stop(&mut signals).await;
        result
    }

    async fn show(
        &self,
        instance: &Instance,
        folder: &std::path::Path,
        context: &Context,
    ) -> Result<()> {
        let (secret, (report, mut received)) = (new_secret(), mpsc::unbounded_channel());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let outside = format!("http://{}", listener.local_addr()?);
        tokio::spawn(
            axum::serve(listener, receiver(Signer::new(&secret)?, report).merge(network::rpc()))
                .into_future(),
        );

        let (client, contract) = (instance.client()?, network::contract());
        let subscription = json!({
            "name": "Demo receiver",
            "entity_ids": [contract],
            "delivery_method": "webhook",
            "webhook_url": format!("{outside}/hook"),
            "webhook_secret": secret.expose(),
        });
        client.post(&["subscribe"], subscription).text().await?;
        let source = json!({
            "name": "Demo token",
            "contract": contract,
            "rpc_url": outside,
            "start_ledger": network::FIRST_LEDGER,
        });
        client.post(&["sources"], source).text().await?;

        print(format_args!(
            "Made-up contract events are going through the real pipeline to a built-in receiver. Nothing is kept.\n\n  Dashboard  {}\n  Commands   bellhook --data {} tail\n",
            sign_in_link(&client).await?,
            folder.display(),
        ))?;
        let mut delivered = 0;
        while self.count != Some(delivered)
            && let Some(Received { line, was_accepted }) = received.recv().await
        {
            if context.json {
                print(json!({ "delivered": was_accepted, "line": line }))
            } else {
                print(line)
            }?;
            delivered += u64::from(was_accepted);
        }
        Ok(())
    }
}
