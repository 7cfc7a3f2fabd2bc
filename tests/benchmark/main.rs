//! The benchmark. It prints a Markdown table of measurements and their targets.
//!
//! `cargo bench` runs every section, and `cargo bench -- streams` runs one section.
//!
//! - `BELLHOOK` names the server binary to measure, so that two builds can be compared.
//! - `STELLAR_CAPTURES` names the folder of real events that `mainnet` needs.
//! - With `SVIX_URL`, `SVIX_TOKEN` and `SVIX_PIDS`, `throughput` also measures that Svix server.

mod accounts;
mod apply;
#[path = "../../shared/outbound/tests/network/support/certificate.rs"]
mod certificate;
mod commands;
mod dashboard;
mod events;
mod http;
mod large;
mod measure;
mod neighbours;
mod publisher;
mod receivers;
mod relay;
mod server;
mod sink;
mod spread;
mod stellar;
mod streams;
mod throughput;
mod tls;
mod users;

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Some sections hold thousands of connections open.
const OPEN_FILE_LIMIT: u64 = 65_536;

fn main() {
    // Cargo adds flags of its own, such as `--bench`.
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    _ = rlimit::increase_nofile_limit(OPEN_FILE_LIMIT);

    // The `throughput` section starts this program a second time, as the relay.
    if let [command, receiver_url, copies] = arguments.as_slice()
        && command == "relay"
    {
        return relay::run(receiver_url, copies.parse().unwrap());
    }

    // The benchmark uses one thread, to leave the rest of the machine to the server.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(run_sections(&arguments));
}

async fn run_sections(requested: &[String]) {
    let sections: [(&str, LocalBoxFuture<'_, ()>); _] = [
        ("throughput", Box::pin(throughput::run())),
        ("https", Box::pin(throughput::https())),
        ("spread", Box::pin(spread::run())),
        ("matching", Box::pin(throughput::matching())),
        ("stellar", Box::pin(stellar::run())),
        ("mainnet", Box::pin(stellar::mainnet())),
        ("accounts", Box::pin(accounts::run())),
        ("streams", Box::pin(streams::run())),
        ("large", Box::pin(large::log())),
        ("scheduled", Box::pin(large::schedule())),
        ("users", Box::pin(users::run())),
        ("apply", Box::pin(apply::run())),
        ("neighbours", Box::pin(neighbours::run())),
        ("backlog", Box::pin(neighbours::backlog())),
        ("distant", Box::pin(receivers::distant::run())),
        ("slow", Box::pin(receivers::distant::run_slow())),
        ("weak", Box::pin(receivers::weak::run())),
        ("hanging", Box::pin(receivers::hanging::run())),
        ("throttled", Box::pin(receivers::throttled::run())),
        ("dead", Box::pin(receivers::dead::run())),
        ("ordered", Box::pin(receivers::ordered::run())),
    ];
    println!("| What | Measured | Target |\n|---|---|---|");
    for (name, section) in sections {
        let is_requested = requested.iter().any(|requested| requested == name);
        if is_requested || requested.is_empty() {
            section.await;
        }
    }
}

/// Prints one row of the table.
fn report(what: &str, measured: impl Display, target: &str) {
    println!("| {what} | {measured} | {target} |");
}

fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}
