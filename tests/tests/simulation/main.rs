//! Several copies of the real functions, over ports that crash between any two calls, fail,
//! duplicate, reorder and delay. Time is virtual, and everything follows from the seed.
//!
//! `SEEDS=100000` runs more seeds, and `SEED=17` one.

mod checks;
mod network;
mod queue;
mod users;
mod world;

use std::panic::catch_unwind;

use world::World;

/// Returns a digest of everything that was written and sent.
fn run(seed: u64) -> u64 {
    bellhook_model::chance::seed_this_thread(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let world = World::start();
        let story = tokio::time::timeout(bellhook_model::time::DAY, users::act(&world))
            .await
            .expect("a user is stuck");
        checks::all(&world, story).await;
        world.digest()
    })
}

#[test]
fn every_promise_holds_for_every_seed() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(300), |seed| seed..seed + 1);
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for first in 0..threads {
            let share = seeds.clone().skip(first).step_by(threads);
            scope.spawn(move || {
                share.for_each(|seed| {
                    assert!(catch_unwind(|| run(seed)).is_ok(), "failed with SEED={seed}")
                })
            });
        }
    });
}

#[test]
fn a_seed_plays_out_the_same_way_again() {
    for seed in 0..5 {
        assert_eq!(run(seed), run(seed));
    }
    assert_ne!(run(0), run(1));
}
