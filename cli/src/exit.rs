//! Reports a failed command as one line of text and an exit code that a script can act on.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use bellhook_model::Invalid;
use bellhook_model::text::one_line;
use reqwest::StatusCode;

pub const HELP: &str = "Exit codes:
  0 done   1 failed   2 bad input   3 instance unreachable or busy   4 key refused   5 not found";

/// The value of each variant is its exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Failed = 1,
    BadInput = 2,
    Unavailable = 3,
    KeyRefused = 4,
    NotFound = 5,
}

/// An error that decides its own exit code.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The status of the API's answer, if the failure came from one.
    pub status: Option<StatusCode>,
    message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into() }
    }

    pub fn from_status(status: StatusCode, message: String) -> Self {
        let kind = match status.as_u16() {
            400 | 413 | 422 => FailureKind::BadInput,
            401 | 403 => FailureKind::KeyRefused,
            404 | 410 => FailureKind::NotFound,
            429 | 502..=504 => FailureKind::Unavailable,
            _ => FailureKind::Failed,
        };
        Self { kind, status: Some(status), message }
    }

    /// The API's error begins with the name of a field, which the user knows as an option.
    pub fn with_option_name(mut self, field: &str, option: &str) -> Self {
        if let Some(problem) = self.message.strip_prefix(&format!("{field}: ")) {
            self.message = format!("{option}: {problem}");
        }
        self
    }
}

/// Prints the error to standard error, and returns its exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    // A reader such as `head` closes the pipe once it has read enough, which is not a failure.
    if let Some(io_error) = error.downcast_ref::<io::Error>()
        && io_error.kind() == ErrorKind::BrokenPipe
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", one_line(&format!("{error:#}")));
    ExitCode::from(kind_of(error) as u8)
}

fn kind_of(error: &anyhow::Error) -> FailureKind {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        failure.kind
    } else if error.is::<Invalid>() {
        FailureKind::BadInput
    } else {
        FailureKind::Failed
    }
}
