//! What the timers and routes read from the table. No job runs in the background here, so that each
//! read can be counted.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use bellhook_api::Host;
use bellhook_archive::Archiver;
use bellhook_core::{Core, Hosting, Vault};
use bellhook_embedded::Embedded;
use bellhook_model::{QueueName, Secret, Settings};
use bellhook_outbound::Outbound;
use bellhook_ports::Budget;
use bellhook_purge::Purger;
use bellhook_scheduler::Scheduler;
use bellhook_tests::faults::{Faults, FaultyPorts};
use tempfile::TempDir;
use tower::ServiceExt;

use crate::prelude::*;

/// How long a process keeps what it has read about schemas.
const SCHEMA_CACHE_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
struct Reads {
    /// Gets, batches of gets and queries.
    calls: usize,
    rows_queried: usize,
}

struct Instance {
    core: Core,
    router: Router,
    faults: Arc<Faults>,
    clock: Arc<TestClock>,
}

impl Instance {
    fn open(embedded: &Embedded, clock: &Arc<TestClock>) -> Self {
        let settings = Settings::read(|name| match name {
            "BELLHOOK_ENV" => Some("development".into()),
            "BELLHOOK_ADMIN_KEY" => Some(ADMIN_KEY.into()),
            _ => None,
        });
        let settings = settings.unwrap();
        let faults = Arc::new(Faults::default());
        let ports = FaultyPorts::around(embedded, faults.clone());
        let outbound = Outbound::new(&settings);
        let vault = Vault::new(&Secret::new("the-encryption-key-of-the-tests"));
        let core = Core::new(ports.clone(), ports, clock.clone(), vault, settings, Hosting::Server);
        let router = bellhook_api::router(outbound, &core, Host::Server { streams: Router::new() });
        Self { core, router, faults, clock: clock.clone() }
    }

    async fn send(&self, method: &str, path: &str, body: Value) -> StatusCode {
        let request = Request::builder().method(method).uri(path).header("x-api-key", ADMIN_KEY);
        let request = request.body(Body::from(body.to_string())).unwrap();
        self.router.clone().oneshot(request).await.unwrap().status()
    }

    async fn call(&self, method: &str, path: &str, body: Value) {
        let status = self.send(method, path, body).await;
        assert!(status.is_success(), "{method} {path}: {status}");
    }

    fn take_reads(&self) -> Reads {
        Reads { calls: self.faults.take_reads(), rows_queried: self.faults.take_rows_read() }
    }

    /// Each user has a name and a subscription.
    async fn create_users(&self, numbers: Range<u32>) {
        let create = |number| async move {
            let name = json!({ "name": format!("Trading Company {number}") });
            self.call("PUT", &format!("/users/customer-{number}"), name).await;
            let fields = json!({ "event_types": ["order.*"], "delivery_method": "sse" });
            self.call("POST", &format!("/subscribe?user_id=customer-{number}"), fields).await;
        };
        join_all(numbers.map(create)).await;
    }

    async fn run_timers(&self) {
        let budget = Budget::of(HOUR);
        self.clock.advance(MINUTE);
        Scheduler::new(&self.core).run(&budget).await.unwrap();
        Archiver::new(&self.core).run(&budget).await.unwrap();
        Purger::new(&self.core).run(&budget).await.unwrap();
    }

    async fn reads_of_each_task(&self) -> Vec<(&'static str, Reads)> {
        self.take_reads();
        self.run_timers().await;
        let mut reads = vec![("the timers", self.take_reads())];
        for path in [
            "/metrics",
            "/health",
            "/",
            "/dashboard/dead-letters",
            "/users/customer-1",
            "/users?limit=5",
            "/users?limit=5&search=customer",
            "/users?limit=5&search=trading",
            "/users?search=nobody",
            "/users?unknown=true",
        ] {
            self.call("GET", path, Value::Null).await;
            reads.push((path, self.take_reads()));
        }
        reads
    }
}

fn open_folder(folder: &TempDir, clock: &Arc<TestClock>) -> Embedded {
    Embedded::open(folder.path(), &QueueName::ids(), clock.clone()).unwrap()
}

#[tokio::test]
async fn timers_lists_and_searches_read_no_more_with_a_thousand_users_than_with_ten() {
    let folder = TempDir::new().unwrap();
    let clock = Arc::default();
    let embedded = open_folder(&folder, &clock);
    let instance = Instance::open(&embedded, &clock);
    // The first purge finishes the migration, as it does when a new instance starts.
    instance.run_timers().await;

    instance.create_users(0..10).await;
    let with_ten = instance.reads_of_each_task().await;
    assert!(with_ten.iter().all(|(_, reads)| reads.calls > 0), "{with_ten:?}");
    instance.create_users(10..1_000).await;
    assert_eq!(instance.reads_of_each_task().await, with_ten);

    // A full page is one query, and a batch of gets each for heads and records.
    instance.call("GET", "/users", Value::Null).await;
    assert_eq!(instance.take_reads(), Reads { calls: 3, rows_queried: 100 });
    embedded.close().await;
}

#[tokio::test]
async fn publishing_does_not_read_the_catalogue_for_each_event_and_sees_a_change_in_5_seconds() {
    let folder = TempDir::new().unwrap();
    let clock = Arc::default();
    let embedded = open_folder(&folder, &clock);
    let publisher = Instance::open(&embedded, &clock);
    let other_process = Instance::open(&embedded, &clock);
    let event = json!({ "event_type": "order.paid", "data": 1 });

    for fields in [json!({ "description": "Paid" }), json!({ "schema": { "type": "integer" } })] {
        other_process.call("PUT", "/event_types/order.paid", fields).await;
        clock.advance(SCHEMA_CACHE_TIME);
        let started = Instant::now();
        publisher.call("POST", "/events", event.clone()).await;
        publisher.take_reads();
        for _ in 0..20 {
            publisher.call("POST", "/events", event.clone()).await;
        }
        let expiries = started.elapsed().div_duration_f64(SCHEMA_CACHE_TIME) as usize;
        assert!(publisher.take_reads().calls <= expiries);
    }

    let fields = json!({ "schema": { "type": "string" } });
    other_process.call("PUT", "/event_types/order.paid", fields).await;
    clock.advance(SCHEMA_CACHE_TIME);
    assert_eq!(publisher.send("POST", "/events", event).await, StatusCode::BAD_REQUEST);
    embedded.close().await;
}
