//! Fault injection: the table and queue ports, wrapped so that a test can fail any call.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellhook_core::{Error, Result, RowKind};
use bellhook_embedded::Embedded;
use bellhook_ports::{
    Backlog, Condition, Key, KeyRange, OutgoingMessage, Queue, QueueId, Row, RowPage, ScanPage,
    Table, Write,
};
use parking_lot::Mutex;

/// When a call fails, relative to its effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The call has no effect.
    Before,
    /// The call takes effect and still returns an error, as when a response is lost.
    After,
}

/// Decides which calls to the ports fail.
#[async_trait]
pub trait FaultInjector: Send + Sync {
    /// Runs before and after each call, and fails the call by returning an error. `call` is a verb
    /// and a partition or queue, such as `write marker/global/1` or `send webhook`.
    async fn inject(&self, call: &str, phase: Phase) -> Result<()>;

    /// Runs when a caller starts to wait for a row to change.
    fn on_wait(&self, _key: &Key) {}
}

/// The injector that a test controls. It also records what tests need to know about the calls.
#[derive(Default)]
pub struct Faults {
    rule: Mutex<Option<Rule>>,
    rows_read: Mutex<usize>,
    reads: Mutex<usize>,
    /// `None` until a test asks for the calls.
    calls: Mutex<Option<Vec<String>>>,
    awaited_partitions: Mutex<HashSet<String>>,
}

struct Rule {
    call_prefixes: Vec<String>,
    phase: Phase,
    max_failures: u32,
    failures: u32,
}

impl Faults {
    /// Fails the next `times` calls that start with `call_prefix`. This replaces any earlier rule.
    pub fn fail(&self, call_prefix: &str, phase: Phase, times: u32) {
        self.fail_any_of(&[call_prefix], phase, times);
    }

    /// Is like [`Self::fail`], for calls of several kinds.
    pub fn fail_any_of(&self, call_prefixes: &[&str], phase: Phase, times: u32) {
        let call_prefixes = call_prefixes.iter().map(ToString::to_string).collect();
        let rule = Rule { call_prefixes, phase, max_failures: times, failures: 0 };
        *self.rule.lock() = Some(rule);
    }

    pub fn clear(&self) {
        *self.rule.lock() = None;
    }

    /// Returns how many calls the current rule has failed.
    pub fn failure_count(&self) -> u32 {
        self.rule.lock().as_ref().map_or(0, |rule| rule.failures)
    }

    /// Returns how many rows queries have read, and resets the count.
    pub fn take_rows_read(&self) -> usize {
        std::mem::take(&mut self.rows_read.lock())
    }

    /// Returns how many gets, batches of gets and queries there have been, and resets the count.
    pub fn take_reads(&self) -> usize {
        std::mem::take(&mut self.reads.lock())
    }

    /// Returns the calls that have been made since this was last called.
    pub fn take_calls(&self) -> Vec<String> {
        self.calls.lock().replace(Vec::new()).unwrap_or_default()
    }

    /// Whether any caller has started to wait for a row of `partition` to change.
    pub fn has_seen_wait_on(&self, partition: &str) -> bool {
        self.awaited_partitions.lock().contains(partition)
    }
}

#[async_trait]
impl FaultInjector for Faults {
    async fn inject(&self, call: &str, phase: Phase) -> Result<()> {
        if let Some(count) = call.strip_prefix("found ") {
            *self.rows_read.lock() += count.parse::<usize>().unwrap();
        }
        if phase == Phase::Before && call.starts_with("read ") {
            *self.reads.lock() += 1;
        }
        if phase == Phase::Before
            && let Some(calls) = &mut *self.calls.lock()
        {
            calls.push(call.into());
        }
        if let Some(rule) = &mut *self.rule.lock()
            && rule.phase == phase
            && rule.call_prefixes.iter().any(|prefix| call.starts_with(prefix))
            && rule.failures < rule.max_failures
        {
            rule.failures += 1;
            return Err(Error::unavailable("broken by the test"));
        }
        Ok(())
    }

    fn on_wait(&self, key: &Key) {
        self.awaited_partitions.lock().insert(key.partition.clone());
    }
}

/// A table and a queue that ask `injector` before and after each call.
pub struct FaultyPorts {
    pub table: Arc<dyn Table>,
    pub queue: Arc<dyn Queue>,
    pub injector: Arc<dyn FaultInjector>,
}

impl FaultyPorts {
    pub fn around(embedded: &Embedded, injector: Arc<dyn FaultInjector>) -> Arc<Self> {
        Arc::new(Self { table: embedded.table.clone(), queue: embedded.queue.clone(), injector })
    }

    async fn with_faults<T>(
        &self,
        call: String,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.injector.inject(&call, Phase::Before).await?;
        let result = work.await?;
        self.injector.inject(&call, Phase::After).await?;
        Ok(result)
    }
}

/// Erasure would leave behind a kind of row that it does not know.
fn assert_kinds_are_listed(writes: &[Write]) {
    for Write { key, .. } in writes {
        assert!(
            RowKind::of(key).is_some(),
            "add the kind of {key:?} to shared/core/src/row_kinds.rs"
        );
    }
}

fn call_name(verb: &str, key: Option<&Key>) -> String {
    format!("{verb} {}", key.map_or("", |key| &key.partition))
}

#[async_trait]
impl Table for FaultyPorts {
    async fn get(&self, key: &Key) -> Result<Option<Row>> {
        self.with_faults(call_name("read", Some(key)), self.table.get(key)).await
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Row>> {
        self.with_faults(call_name("read", keys.first()), self.table.get_many(keys)).await
    }

    async fn query(&self, range: &KeyRange) -> Result<RowPage> {
        let call = format!("read {}", range.partition);
        let page = self.with_faults(call, self.table.query(range)).await?;
        // This second call tells the injector how many rows were read.
        self.injector.inject(&format!("found {}", page.rows.len()), Phase::After).await?;
        Ok(page)
    }

    async fn scan(&self, after: Option<&Key>) -> Result<ScanPage> {
        self.with_faults("scan".into(), self.table.scan(after)).await
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<()> {
        assert_kinds_are_listed(&writes);
        let call = call_name("write", writes.last().map(|write| &write.key));
        self.with_faults(call, self.table.transact(writes)).await
    }

    async fn write_many(&self, writes: Vec<Write>) -> Result<()> {
        assert_kinds_are_listed(&writes);
        let call = call_name("write", writes.first().map(|write| &write.key));
        self.with_faults(call, self.table.write_many(writes)).await
    }

    async fn wait_for_change(&self, key: &Key, seen: Condition, timeout: Duration) -> Result<()> {
        self.injector.on_wait(key);
        self.table.wait_for_change(key, seen, timeout).await
    }

    async fn sweep(&self, limit: usize) -> Result<usize> {
        self.table.sweep(limit).await
    }

    async fn shrink(&self) -> Result<bool> {
        self.table.shrink().await
    }

    async fn scrub(&self, from: Option<u32>) -> Result<Option<u32>> {
        self.with_faults("scrub".into(), self.table.scrub(from)).await
    }
}

#[async_trait]
impl Queue for FaultyPorts {
    async fn send(&self, queue: QueueId, messages: Vec<OutgoingMessage>) -> Result<()> {
        self.with_faults(format!("send {}", queue.name), self.queue.send(queue, messages)).await
    }

    async fn depth(&self, queue: QueueId) -> Result<u64> {
        self.queue.depth(queue).await
    }

    fn backlog(&self, queue: QueueId, group: &str) -> Backlog {
        self.queue.backlog(queue, group)
    }

    async fn has_message(&self, tenant: &str, containing: &str) -> Result<bool> {
        self.queue.has_message(tenant, containing).await
    }

    async fn end_delays(&self, tenant: &str) -> Result<()> {
        self.queue.end_delays(tenant).await
    }
}
