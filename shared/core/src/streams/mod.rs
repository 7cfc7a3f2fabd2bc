//! The limit on open streams on AWS, where each stream occupies a Lambda instance.

mod repo;

pub use repo::StreamSlotRepo;
