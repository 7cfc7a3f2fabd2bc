//! Tests that the poller keeps up with an RPC that lags, throttles or limits requests.
//! No other faults are injected, so these tests can set deadlines.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use axum::http::{HeaderMap, StatusCode};
use bellhook_core::{Core, Error};
use bellhook_model::source::{Backfill, Cursor, Source, SourceStatus};
use bellhook_model::time::{HOUR, MINUTE};
use bellhook_outbound::{Answer, Post, SendError};
use bellhook_poller::{ContractCache, Poller, RunMode};
use bellhook_ports::{Budget, rng};
use bellhook_stellar::RpcTransport;
use bellhook_tests::rpc::spec;
use bellhook_tests::xdr;
use parking_lot::Mutex;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use crate::contracts::add_source;
use crate::node::{Balancer, Node, Provider, Proxy};
use crate::world::World;
use crate::{for_each_seed, in_virtual_time};

const LEDGER_INTERVAL: Duration = Duration::from_secs(5);
const SEED_COUNT: u64 = 20;

struct Scenario {
    world: Arc<World>,
    core: Core,
    provider: Arc<Mutex<Provider>>,
    contracts: Vec<String>,
}

impl Scenario {
    async fn new(source_count: u32, provider: Provider) -> Self {
        let world = World::with_poll_interval(Duration::from_secs(1));
        let contracts: Vec<_> = (0..source_count).map(xdr::contract).collect();
        for contract in &contracts {
            add_source(&world, contract).await;
        }
        let (_, core) = world.new_process();
        Self { world, core, provider: Arc::new(Mutex::new(provider)), contracts }
    }

    fn start_poller(&self) {
        let (process, core) = self.world.new_process();
        let node = Node { process, provider: self.provider.clone() };
        let poller = Poller::new(node, &core, RunMode::Server);
        spawn_local(async move { poller.run(Budget::of(HOUR)).await.unwrap() });
    }

    /// Closes `ledger_count` ledgers, with an event from each contract in the first.
    fn emit(&self, ledger_count: u32) {
        let mut chain = self.world.chain.lock();
        for contract in &self.contracts {
            chain.add(contract, &[xdr::symbol("counted")], &xdr::amount(1));
        }
        chain.close(ledger_count);
    }

    async fn sources(&self) -> Vec<Source> {
        self.core.sources.all(None).await.unwrap()
    }

    async fn edit(&self, source: &Source, change: impl Fn(&mut Source)) {
        let edit = |source: &mut Source| {
            change(source);
            Ok::<(), Error>(())
        };
        self.core.sources.edit(&source.user_id, source.id, edit).await.unwrap();
    }

    /// Closes a ledger, and returns the sources as they are when the next one is due.
    async fn after_next_ledger(&self) -> Vec<Source> {
        self.world.chain.lock().close(1);
        sleep(LEDGER_INTERVAL).await;
        self.sources().await
    }

    fn is_at_tip(&self, source: &Source) -> bool {
        source.cursor == Cursor::end_of(self.world.chain.lock().latest)
    }

    /// Returns how many `getEvents` calls are made in the next twenty seconds.
    async fn calls_in_twenty_seconds(&self) -> usize {
        let calls = || self.world.chain.lock().count("getEvents");
        let calls_before = calls();
        sleep(Duration::from_secs(20)).await;
        calls() - calls_before
    }

    fn status(&self, source: &Source) -> SourceStatus {
        source.status(self.core.env.now()).status
    }

    /// Closes a ledger every five seconds until each source has queued `events` events. Fails if
    /// that takes longer than `limit`, or if a cursor moves backwards or past a gap.
    async fn expect_queued(&self, events: u64, limit: Duration) {
        let started = Instant::now();
        let mut lowest_cursor = Cursor::before(1);
        loop {
            sleep(LEDGER_INTERVAL).await;
            self.world.chain.lock().close(1);
            let sources = self.sources().await;
            let cursor = sources.iter().map(|source| source.cursor).min().unwrap();
            assert!(cursor >= lowest_cursor, "a cursor moved backwards");
            lowest_cursor = cursor;
            assert!(sources.iter().all(|source| source.gaps.all().is_empty()));
            if sources.iter().all(|source| source.events_queued == events) {
                return;
            }
            assert!(started.elapsed() < limit, "event {events} was not read within {limit:?}");
        }
    }
}

/// Public RPC providers balance one URL over nodes that are not all at the same ledger.
#[test]
fn nodes_at_different_heights_delay_no_event_by_more_than_two_ledgers() {
    for balancer in [Balancer::RoundRobin, Balancer::Random] {
        for_each_seed(0..SEED_COUNT, |seed| {
            in_virtual_time(seed, async {
                let provider = Provider { balancer, ..Provider::default() };
                let scenario = Scenario::new(rng::between(1..4), provider).await;
                scenario.start_poller();
                for events in 1..=20 {
                    scenario.emit(1);
                    scenario.expect_queued(events, LEDGER_INTERVAL * 2).await;
                }
            });
        });
    }
}

#[test]
fn sources_far_behind_catch_up_on_a_node_that_refuses_wide_requests() {
    for_each_seed(0..SEED_COUNT, |seed| {
        in_virtual_time(seed, async {
            let scenario = Scenario::new(5, Provider::default()).await;
            let scan_limits = [0, 50, 500, 5_000];
            let scan_limit = scan_limits[seed as usize % scan_limits.len()];
            scenario.world.chain.lock().max_shared_scan = scan_limit;
            for _ in 0..4 {
                scenario.emit(3_000);
            }
            scenario.start_poller();
            scenario.expect_queued(4, LEDGER_INTERVAL * 2).await;
            scenario.emit(1);
            scenario.expect_queued(5, LEDGER_INTERVAL * 2).await;
        });
    });
}

#[test]
fn a_throttling_rpc_is_obeyed_and_every_event_is_read() {
    for_each_seed(0..SEED_COUNT, |seed| {
        in_virtual_time(seed, async {
            let provider = Provider { throttled_percent: 20, ..Provider::default() };
            let scenario = Scenario::new(3, provider).await;
            scenario.start_poller();
            for events in 1..=20 {
                scenario.emit(1);
                scenario.expect_queued(events, MINUTE * 2).await;
            }
            assert_eq!(scenario.provider.lock().early_requests, 0);
        });
    });
}

#[test]
fn cursors_advance_on_an_rpc_that_lags_throttles_and_limits_requests() {
    for_each_seed(0..SEED_COUNT, |seed| {
        in_virtual_time(seed, async {
            let scenario = Scenario::new(5, Provider::random()).await;
            scenario.world.chain.lock().max_shared_scan = rng::between(0..2_000);
            scenario.world.chain.lock().max_limit = rng::between(1..5);
            for _ in 0..4 {
                scenario.emit(500);
            }
            scenario.start_poller();
            scenario.expect_queued(4, MINUTE * 10).await;
        });
    });
}

fn behind_proxy(max_ledgers: u32, max_contracts: usize, status: u16, delay: Duration) -> Provider {
    let status = StatusCode::from_u16(status).unwrap();
    let proxy = Proxy { max_ledgers, max_contracts, status, delay };
    Provider { proxy: Some(proxy), ..Provider::default() }
}

#[test]
fn wide_requests_that_get_http_errors_are_narrowed_and_hold_up_no_other_source() {
    for status in [400, 500, 502, 524] {
        in_virtual_time(status.into(), async {
            let scenario = Scenario::new(0, behind_proxy(2_000, 25, status, Duration::ZERO)).await;
            for number in 1..=7 {
                add_source(&scenario.world, &xdr::contract(number)).await;
                scenario.world.chain.lock().close(1);
            }
            scenario.world.chain.lock().close(12_000);
            add_source(&scenario.world, xdr::XLM).await;
            scenario.start_poller();

            for _ in 0..6 {
                let sources = scenario.after_next_ledger().await;
                let healthy = sources
                    .iter()
                    .find(|source| source.target.contract() == Some(xdr::XLM))
                    .unwrap();
                assert!(scenario.is_at_tip(healthy));
                assert_eq!(scenario.status(healthy), SourceStatus::Following);
            }
            assert!(scenario.sources().await.iter().all(|source| scenario.is_at_tip(source)));
        });
    }
}

#[test]
fn a_slow_failing_backfill_delays_no_live_source_and_is_reported() {
    in_virtual_time(0, async {
        let provider = behind_proxy(50, 25, 502, Duration::from_secs(10));
        let scenario = Scenario::new(2, provider).await;
        let now = scenario.core.env.now();
        let source = scenario.sources().await.remove(0);
        scenario.edit(&source, |source| source.backfill = Some(Backfill::new(1, 100, now))).await;
        scenario.start_poller();
        for _ in 0..3 {
            let sources = scenario.after_next_ledger().await;
            assert!(sources.iter().all(|source| scenario.is_at_tip(source)));
        }
        let backfill = scenario.sources().await.remove(0).backfill.unwrap();
        let failing_since = backfill.failing_since.unwrap();

        let source = scenario.sources().await.remove(0);
        assert_eq!(scenario.status(&source), SourceStatus::Following);
        let later = source.status(failing_since + MINUTE * 2);
        assert_eq!(later.status, SourceStatus::Retrying);
        assert!(later.detail.contains("backfill"), "{}", later.detail);
    });
}

#[test]
fn a_node_that_takes_one_contract_a_request_is_followed_without_errors() {
    in_virtual_time(0, async {
        let scenario = Scenario::new(5, behind_proxy(u32::MAX, 1, 400, Duration::ZERO)).await;
        scenario.start_poller();
        for _ in 0..12 {
            scenario.after_next_ledger().await;
        }
        scenario.provider.lock().refusals = 0;
        for _ in 0..60 {
            for source in scenario.after_next_ledger().await {
                assert!(scenario.is_at_tip(&source));
                assert_eq!(scenario.status(&source), SourceStatus::Following);
            }
        }
        let refusals = scenario.provider.lock().refusals;
        assert!((1..=10).contains(&refusals), "{refusals} refusals in five minutes");
    });
}

#[test]
fn short_runs_of_the_poller_widen_requests_again() {
    in_virtual_time(0, async {
        let scenario = Scenario::new(1, Provider::default()).await;
        let source = scenario.sources().await.remove(0);
        let until = scenario.core.env.now() + MINUTE;
        let narrow = |source: &mut Source| {
            source.scan.narrowing = 6;
            source.scan.stay_narrow_until = Some(until);
        };
        scenario.edit(&source, narrow).await;

        let mut steps = Vec::new();
        for _ in 0..4 {
            scenario.world.chain.lock().close(1);
            let (process, core) = scenario.world.new_process();
            let node = Node { process, provider: scenario.provider.clone() };
            let poller = Poller::new(node, &core, RunMode::Lambda);
            poller.run(Budget::of(Duration::from_secs(25))).await.unwrap();
            steps.push(scenario.sources().await[0].scan.narrowing);
        }
        assert_eq!(steps, [6, 6, 6, 0]);
    });
}

#[test]
fn runs_of_a_warm_function_read_the_contracts_of_a_page_once() {
    in_virtual_time(0, async {
        let scenario = Scenario::new(20, Provider::default()).await;
        for contract in &scenario.contracts {
            scenario.world.chain.lock().deploy(contract, &spec::deposit_wasm("shares"));
        }
        let cache = ContractCache::default();
        for run in 1..=3 {
            scenario.emit(12);
            let (process, core) = scenario.world.new_process();
            let node = Node { process, provider: scenario.provider.clone() };
            let poller = Poller::new(node, &core, RunMode::Lambda).with_cache(cache.clone());
            poller.run(Budget::of(MINUTE)).await.unwrap();
            assert_eq!(scenario.sources().await[0].events_queued, run);
        }
        let look_ups = scenario.world.chain.lock().count("getLedgerEntries");
        assert_eq!(look_ups, 4, "the instances and their code, for their specs and their expiry");
    });
}

/// A connection to the RPC that panics on its first request.
struct PanicsOnce {
    node: Node,
    has_panicked: AtomicBool,
}

#[async_trait]
impl RpcTransport for PanicsOnce {
    async fn post(&self, post: Post) -> Result<Answer, SendError> {
        assert!(self.has_panicked.swap(true, Ordering::Relaxed), "this panic is part of the test");
        self.node.post(post).await
    }
}

#[test]
fn a_task_that_has_panicked_is_started_again_within_seconds() {
    in_virtual_time(0, async {
        let scenario = Scenario::new(1, Provider::default()).await;
        let (process, core) = scenario.world.new_process();
        let node = Node { process, provider: scenario.provider.clone() };
        let transport = PanicsOnce { node, has_panicked: AtomicBool::new(false) };
        let poller = Poller::new(transport, &core, RunMode::Server);
        spawn_local(async move { poller.run(Budget::of(HOUR)).await.unwrap() });

        scenario.emit(1);
        scenario.expect_queued(1, LEDGER_INTERVAL * 2).await;
    });
}

/// A provider that refuses any request within a second of the last one that it took.
struct OneCallASecond {
    node: Node,
    next_call_at: Mutex<Instant>,
}

#[async_trait]
impl RpcTransport for OneCallASecond {
    async fn post(&self, post: Post) -> Result<Answer, SendError> {
        if Instant::now() < *self.next_call_at.lock() {
            let status = StatusCode::TOO_MANY_REQUESTS;
            let headers = HeaderMap::new();
            return Ok(Answer { status, headers, body: b"slow down".into(), is_whole: true });
        }
        *self.next_call_at.lock() = Instant::now() + Duration::from_secs(1);
        self.node.post(post).await
    }
}

/// Before a cursor jumps, the poller repeats its request and asks for the node's network.
#[test]
fn a_source_gets_past_a_gap_or_a_reset_on_an_rpc_that_allows_one_call_a_second() {
    for is_reset in [false, true] {
        in_virtual_time(0, async {
            let scenario = Scenario::new(1, Provider::default()).await;
            sleep(LEDGER_INTERVAL).await;
            if is_reset {
                scenario.world.chain.lock().reset(50);
            } else {
                scenario.world.chain.lock().close(300);
                scenario.world.chain.lock().oldest = 200;
            }
            let (process, core) = scenario.world.new_process();
            let node = Node { process, provider: scenario.provider.clone() };
            let transport = OneCallASecond { node, next_call_at: Mutex::new(Instant::now()) };
            let poller = Poller::new(transport, &core, RunMode::Server);
            poller.run(Budget::of(MINUTE * 5)).await.unwrap();

            let source = scenario.sources().await.remove(0);
            assert!(scenario.is_at_tip(&source), "{source:?}");
            assert_eq!(source.gaps.all().len(), 1);
        });
    }
}

/// The sources take two requests, and the new network has already passed their cursor.
#[test]
fn every_source_reads_a_new_network_from_its_start() {
    in_virtual_time(0, async {
        let scenario = Scenario::new(26, Provider::default()).await;
        sleep(LEDGER_INTERVAL).await;
        scenario.world.chain.lock().reset(10);
        scenario.emit(140);
        scenario.start_poller();
        sleep(MINUTE).await;

        for source in scenario.sources().await {
            assert!(scenario.is_at_tip(&source), "{source:?}");
            assert_eq!((source.resets, source.events_queued), (1, 1));
        }
    });
}

#[test]
fn the_poller_goes_back_to_one_call_a_second_after_a_reset() {
    in_virtual_time(0, async {
        let scenario = Scenario::new(100, Provider::default()).await;
        scenario.world.chain.lock().close(5_000);
        scenario.start_poller();
        sleep(MINUTE).await;
        scenario.world.chain.lock().reset(50);
        sleep(MINUTE).await;

        assert!(scenario.sources().await.iter().all(|source| scenario.is_at_tip(source)));
        let calls = scenario.calls_in_twenty_seconds().await;
        assert!(calls <= 21, "{calls}");
    });
}

/// A backfill ends at the highest ledger that any node has shown, which this one has yet to reach.
#[test]
fn a_backfill_that_waits_for_its_node_makes_one_call_a_second() {
    in_virtual_time(0, async {
        let scenario = Scenario::new(1, Provider::default()).await;
        let backfill = Backfill::new(50, 105, scenario.core.env.now());
        let source = scenario.sources().await.remove(0);
        scenario.edit(&source, |source| source.backfill = Some(backfill.clone())).await;
        scenario.start_poller();
        sleep(LEDGER_INTERVAL).await;

        let calls = scenario.calls_in_twenty_seconds().await;
        assert!(calls <= 2 * 21, "{calls}, with those of the live cursor");
        scenario.world.chain.lock().close(5);
        let source = scenario.after_next_ledger().await.remove(0);
        assert!(!source.backfill.unwrap().is_running());
    });
}
