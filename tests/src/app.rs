//! `bellhook serve` inside the test's process, with a clock and faults that the test controls.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use bellhook::service::Service;
use bellhook_core::{Core, EncryptionKeys, Hosting, Vault};
use bellhook_embedded::Embedded;
use bellhook_model::{QueueName, Secret, Settings, Timestamp};
use bellhook_outbound::Outbound;
use bellhook_ports::Clock;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::dns::FakeDns;
use crate::faults::{Faults, FaultyPorts};
use crate::{Api, TestClock, eventually};

pub const ADMIN_KEY: &str = "the-admin-key-of-the-tests";
pub const ENCRYPTION_KEY: &str = "the-encryption-key-of-the-tests";

/// A running Bellhook on a temporary folder. It dereferences to a client with the admin key.
pub struct App {
    api: Api,
    pub clock: Arc<TestClock>,
    pub faults: Arc<Faults>,
    pub core: Core,
    pub folder: Arc<TempDir>,
    pub dns: Arc<FakeDns>,
    address: SocketAddr,
    running: Option<(Service, Embedded)>,
}

impl Deref for App {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl App {
    pub async fn start() -> Self {
        Self::with(&[]).await
    }

    /// Starts with these environment variables, on top of the defaults for tests.
    pub async fn with(variables: &[(&str, &str)]) -> Self {
        Self::in_folder(TempDir::new().unwrap(), Arc::default(), variables).await
    }

    /// Starts with the choices that the functions make on AWS, though still over SQLite.
    pub async fn as_on_lambda() -> Self {
        Self::hosted(Hosting::Lambda, TempDir::new().unwrap(), Arc::default(), &[]).await
    }

    /// Starts on a data folder that may already hold data.
    pub async fn in_folder(
        folder: TempDir,
        clock: Arc<TestClock>,
        variables: &[(&str, &str)],
    ) -> Self {
        Self::hosted(Hosting::Server, folder, clock, variables).await
    }

    async fn hosted(
        hosting: Hosting,
        folder: TempDir,
        clock: Arc<TestClock>,
        variables: &[(&str, &str)],
    ) -> Self {
        let defaults = [
            ("BELLHOOK_ENV", "development"),
            ("BELLHOOK_ADMIN_KEY", ADMIN_KEY),
            ("BELLHOOK_POLL_INTERVAL_MS", "20"),
            // Events get their names even on a loaded machine.
            ("BELLHOOK_SPEC_WAIT_MS", "30000"),
            ("BELLHOOK_TESTNET_RPC_URL", "http://127.0.0.1:1"),
        ];
        let variables: HashMap<_, _> = defaults.iter().chain(variables).copied().collect();
        let settings =
            Settings::read(|name| variables.get(name).map(|value| (*value).into())).unwrap();
        Self::open(Arc::new(folder), clock, settings, hosting, ([127, 0, 0, 1], 0).into()).await
    }

    async fn open(
        folder: Arc<TempDir>,
        clock: Arc<TestClock>,
        settings: Settings,
        hosting: Hosting,
        address: SocketAddr,
    ) -> Self {
        let embedded = Embedded::open(folder.path(), &QueueName::ids(), clock.clone()).unwrap();
        let faults = Arc::new(Faults::default());
        let dns = Arc::new(FakeDns::default());
        let ports = FaultyPorts::around(&embedded, faults.clone());
        let outbound = Outbound::with_lookup(&settings, dns.clone());
        let vault = Vault::with_keys(&EncryptionKeys {
            primary: settings.encryption_key.clone().unwrap_or(Secret::new(ENCRYPTION_KEY)),
            secondary: settings.secondary_encryption_key.clone(),
        });
        let core = Core::new(ports.clone(), ports, clock.clone(), vault, settings, hosting);
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap();
        let mut service =
            Service::start(core.clone(), embedded.queue.clone(), outbound, listener).await.unwrap();
        service.start_poller();
        Self {
            api: Api::new(&format!("http://{address}"), ADMIN_KEY),
            clock,
            faults,
            core,
            folder,
            dns,
            address,
            running: Some((service, embedded)),
        }
    }

    pub async fn stop(&mut self) {
        if let Some((service, embedded)) = self.running.take() {
            service.stop().await;
            embedded.close().await;
        }
    }

    /// Starts again on the same folder and port. Injected faults are cleared.
    pub async fn restart(&mut self) {
        self.restart_with(|_| {}).await;
    }

    pub async fn restart_with(&mut self, change: impl FnOnce(&mut Settings)) {
        self.stop().await;
        let mut settings = self.core.env.settings().clone();
        change(&mut settings);
        let hosting = self.core.env.hosting();
        *self =
            Self::open(self.folder.clone(), self.clock.clone(), settings, hosting, self.address)
                .await;
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Advances the clock by `step` after each call of `probe`, until `probe` returns a value.
    pub async fn fast_forward<T>(
        &self,
        step: Duration,
        what: &str,
        mut probe: impl AsyncFnMut() -> Option<T>,
    ) -> T {
        eventually(what, async || {
            let found = probe().await;
            if found.is_none() {
                self.clock.advance(step);
            }
            found
        })
        .await
    }
}
