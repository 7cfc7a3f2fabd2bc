//! The model's rules, against test vectors and generated input.

mod backfill;
mod canonical;
mod filter;
mod filter_or;
mod gaps;
mod health;
mod settings;
mod signing;

use proptest::test_runner::{Config, RngSeed};

/// A fixed seed makes each run try the same cases.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
