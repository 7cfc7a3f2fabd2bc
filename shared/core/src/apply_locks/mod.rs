//! Lets one request at a time apply a configuration for a user. Two at once would each find a name
//! missing, and each create a thing with it.

mod repo;

pub use repo::ApplyLockRepo;
