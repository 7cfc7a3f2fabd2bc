//! The `bellhook` binary: every function in one process, and a client for any instance.

mod client;
mod commands;
mod exit;
mod folder;
mod instance;
mod output;
pub mod service;

use std::process::ExitCode;

use clap::Parser;

pub use commands::Cli;

pub async fn run() -> ExitCode {
    match Cli::parse().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit::report(&error),
    }
}
