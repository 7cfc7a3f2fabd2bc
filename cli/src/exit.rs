//! How a failure is told: one line, and a code that a script can act on.

use std::io::ErrorKind;
use std::process::ExitCode;

use bellhook_model::Invalid;
use bellhook_model::text::one_line;

pub const HELP: &str = "Exit codes:
  0 done   1 failed   2 bad input   3 instance unreachable or busy   4 key refused   5 not found";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Failed = 1,
    BadInput = 2,
    Unavailable = 3,
    Refused = 4,
    NotFound = 5,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: Kind,
    pub status: Option<u16>,
    message: String,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into() }
    }

    pub fn of_status(status: u16, message: String) -> Self {
        let kind = match status {
            400 | 413 | 422 => Kind::BadInput,
            401 | 403 => Kind::Refused,
            404 | 410 => Kind::NotFound,
            429 | 502..=504 => Kind::Unavailable,
            _ => Kind::Failed,
        };
        Self { kind, status: Some(status), message }
    }
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // As when the output goes to `head`.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", one_line(&format!("{error:#}")));
    let of_input = error.downcast_ref::<Invalid>().map(|_| Kind::BadInput);
    ExitCode::from(
        error
            .downcast_ref::<Failure>()
            .map(|failure| failure.kind)
            .or(of_input)
            .unwrap_or(Kind::Failed) as u8,
    )
}
