//! What can go wrong in a backend.

use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// A condition did not hold, and nothing was written.
    #[error("another writer got there first")]
    Conflict,
    /// The request breaks a limit of the port, and would on every backend.
    #[error("over a storage limit: {0}")]
    Limit(&'static str),
    /// A write that fails this way may have been applied all the same.
    #[error("storage is unavailable: {0}")]
    Unavailable(Arc<dyn std::error::Error + Send + Sync>),
    #[error("cannot read {0}")]
    Unreadable(String),
}

impl Error {
    pub fn unavailable(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Unavailable(cause.into().into())
    }
}
