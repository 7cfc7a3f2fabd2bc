//! The two ports over DynamoDB and SQS, and the ways in which Lambda calls a function.

mod dynamodb;
mod item;
pub mod lambda;
pub mod metrics;
mod sqs;
mod start;

use bellhook_model::chance;
use std::time::Duration;

use bellhook_store::{Error, Result};

pub use dynamodb::DynamoTable;
pub use sqs::{SqsQueue, decode_body};
pub use start::{Secrets, config};

/// The SDK's errors say what happened only in their sources.
fn unavailable(error: impl std::error::Error) -> Error {
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    Error::unavailable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// For what AWS leaves undone in an answer that counts as a success, which the SDK does not retry.
#[derive(Default)]
struct Leftovers {
    tries: u32,
}

impl Leftovers {
    async fn back_off(&mut self, what: &str) -> Result<()> {
        self.tries += 1;
        if self.tries > 7 {
            return Err(Error::unavailable(format!("AWS kept {what}")));
        }
        tokio::time::sleep(Duration::from_millis(chance::between(0..10 << self.tries))).await;
        Ok(())
    }
}
