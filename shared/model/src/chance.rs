//! Randomness for ids and jitter. Secrets do not come from here, so that no build can seed them.

use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::distr::{Distribution, StandardUniform};
use rand::{Rng, RngExt};

#[cfg(feature = "seeded")]
thread_local!(static SEEDED: std::cell::RefCell<Option<rand::rngs::StdRng>> = const { std::cell::RefCell::new(None) });

#[cfg(feature = "seeded")]
pub fn seed_this_thread(seed: u64) {
    SEEDED.set(Some(rand::SeedableRng::seed_from_u64(seed)));
}

fn draw<T>(from: impl FnOnce(&mut dyn Rng) -> T) -> T {
    #[cfg(feature = "seeded")]
    if SEEDED.with_borrow(Option::is_some) {
        return SEEDED.with_borrow_mut(|seeded| from(seeded.as_mut().expect("it was just seen")));
    }
    from(&mut rand::rng())
}

pub fn any<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    draw(|source| source.random())
}

pub fn between<T: SampleUniform>(range: impl SampleRange<T>) -> T {
    draw(|source| source.random_range(range))
}
