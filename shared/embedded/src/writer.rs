//! The only thread that writes to the file.
//!
//! It uses group commit: all the tasks that are waiting run in one transaction, so a hundred
//! requests share one `fsync`.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bellhook_ports::{Error, Result};
use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use crate::checkpoint::Checkpointer;

/// The longest that a background write waits for another write to share a commit with.
const MAX_BACKGROUND_DELAY: Duration = Duration::from_millis(50);

/// The longest that a write is delayed to share a commit while a caller is waiting for it.
const MAX_FOREGROUND_DELAY: Duration = Duration::from_millis(1);

pub trait Task: Send {
    /// Runs inside the shared transaction. An error fails the commit for every task in it.
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()>;

    /// Receives the result of the commit. This runs on the writer's thread, so it happens even if
    /// the task's caller has been cancelled.
    fn finish(&mut self, commit: Result<()>) -> TaskStatus;
}

/// Work that needs the writer's connection outside a transaction.
type Maintenance = Box<dyn FnOnce(&Connection, &mut Checkpointer) + Send>;

#[derive(PartialEq, Eq)]
pub enum TaskStatus {
    Done,
    /// The task runs again at the start of the next commit, so no later write is stored without it.
    Retry,
}

/// How long a task may wait for others to share its commit.
#[derive(Clone, Copy)]
pub enum Urgency {
    Immediate,
    /// A caller is waiting, but a related write is about to follow and is worth a short delay.
    AwaitFollowUp,
    /// No caller is waiting.
    Background,
}

pub struct Writer {
    inbox: Arc<Inbox>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Writer {
    pub fn start(connection: Connection, checkpointer: Checkpointer) -> std::io::Result<Self> {
        let inbox = Arc::new(Inbox::default());
        let thread_inbox = inbox.clone();
        let thread = std::thread::Builder::new()
            .name("sqlite-writer".into())
            .spawn(move || commit_until_closed(connection, checkpointer, &thread_inbox))?;
        Ok(Self { inbox, thread: Mutex::new(Some(thread)) })
    }

    /// Queues a task. Tasks run in the order in which they are submitted, and one that is submitted
    /// after [`Self::stop`] is dropped.
    pub fn submit(&self, urgency: Urgency, task: impl Task + 'static) {
        let mut state = self.inbox.state.lock();
        if state.is_closed {
            return;
        }
        state.tasks.push(Box::new(task));
        let delay = match urgency {
            Urgency::Immediate => Duration::ZERO,
            // The follow-up may never come, so the delay is only half of what sharing would save.
            Urgency::AwaitFollowUp => (state.last_commit_time / 2).min(MAX_FOREGROUND_DELAY),
            Urgency::Background => MAX_BACKGROUND_DELAY,
        };
        self.inbox.commit_within(&mut state, delay);
    }

    /// Runs `work` in the next commit, and returns its output once that is durable.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_then(work, std::convert::identity).await
    }

    /// Is like [`Self::write`], but passes the output through `on_commit` on the writer's thread,
    /// which happens even if the caller is cancelled.
    pub async fn write_then<T: Send + 'static, R: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
        on_commit: impl FnOnce(T) -> R + Send + 'static,
    ) -> Result<R> {
        let (sender, receiver) = oneshot::channel();
        let finish = move |output: Result<T>| {
            let result = output.map(on_commit);
            _ = sender.send(result);
        };
        self.submit(Urgency::Immediate, ClosureTask::new(work, finish));
        receiver.await.map_err(closed_error)?
    }

    /// Queues `work` without waiting for it. This suits a write whose loss in a crash only causes
    /// some work to be repeated.
    pub fn write_in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
        finish: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        self.submit(Urgency::Background, ClosureTask::new(work, finish));
    }

    /// Runs `work` after the next commit. Every write waits for it, so it must be short.
    pub async fn between_commits<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &mut Checkpointer) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.submit_maintenance(Box::new(move |connection, checkpointer| {
            _ = sender.send(work(connection, checkpointer));
        }));
        receiver.await.map_err(closed_error)
    }

    fn submit_maintenance(&self, work: Maintenance) {
        let mut state = self.inbox.state.lock();
        if !state.is_closed {
            state.maintenance.push(work);
            self.inbox.commit_within(&mut state, Duration::ZERO);
        }
    }

    /// Asks for the write-ahead log to be checkpointed and truncated, in the background.
    pub fn truncate_wal(&self) {
        let mut state = self.inbox.state.lock();
        state.should_truncate_wal = true;
        self.inbox.commit_within(&mut state, MAX_BACKGROUND_DELAY);
    }

    /// Commits the waiting tasks, and waits for the thread to end.
    pub fn stop(&self) {
        self.inbox.close();
        if let Some(thread) = self.thread.lock().take() {
            thread.join().expect("the writer does not panic");
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

/// The error for a task that was dropped without a reply because the writer had stopped.
pub fn closed_error(_: oneshot::error::RecvError) -> Error {
    Error::unavailable("the database is closed")
}

/// A task made of two closures, each of which runs at most once.
struct ClosureTask<T, W, F> {
    work: Option<W>,
    output: Option<T>,
    finish: Option<F>,
}

impl<T, W, F> ClosureTask<T, W, F> {
    fn new(work: W, finish: F) -> Self {
        Self { work: Some(work), output: None, finish: Some(finish) }
    }
}

impl<T: Send, W, F> Task for ClosureTask<T, W, F>
where
    W: FnOnce(&Connection) -> rusqlite::Result<T> + Send,
    F: FnOnce(Result<T>) + Send,
{
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let work = self.work.take().expect("this task is never retried");
        self.output = Some(work(connection)?);
        Ok(())
    }

    fn finish(&mut self, commit: Result<()>) -> TaskStatus {
        let finish = self.finish.take().expect("this task is never retried");
        match commit {
            Ok(()) => finish(Ok(self.output.take().expect("a committed task has run"))),
            Err(error) => finish(Err(error)),
        }
        TaskStatus::Done
    }
}

/// What callers share with the writer's thread.
#[derive(Default)]
struct Inbox {
    state: Mutex<InboxState>,
    /// Wakes the writer when `commit_at` moves earlier, or when the inbox closes.
    wake_writer: Condvar,
}

#[derive(Default)]
struct InboxState {
    tasks: Vec<Box<dyn Task>>,
    maintenance: Vec<Maintenance>,
    /// The earliest deadline among the waiting tasks.
    commit_at: Option<Instant>,
    last_commit_time: Duration,
    should_truncate_wal: bool,
    is_closed: bool,
}

impl Inbox {
    /// Blocks until a commit is due, and moves the waiting tasks to the end of `tasks`. Returns
    /// false once the inbox is closed, when no more tasks can come.
    fn receive(&self, tasks: &mut Vec<Box<dyn Task>>) -> bool {
        let mut state = self.state.lock();
        while !state.is_closed {
            match state.commit_at {
                Some(time) if time <= Instant::now() => break,
                Some(time) => {
                    self.wake_writer.wait_until(&mut state, time);
                }
                None => self.wake_writer.wait(&mut state),
            }
        }
        tasks.append(&mut state.tasks);
        state.commit_at = None;
        !state.is_closed
    }

    fn commit_within(&self, state: &mut InboxState, delay: Duration) {
        let deadline = Instant::now() + delay;
        if state.commit_at.is_none_or(|commit_at| deadline < commit_at) {
            state.commit_at = Some(deadline);
            self.wake_writer.notify_one();
        }
    }

    fn close(&self) {
        self.state.lock().is_closed = true;
        self.wake_writer.notify_one();
    }
}

/// The main loop of the writer's thread.
fn commit_until_closed(connection: Connection, mut checkpointer: Checkpointer, inbox: &Inbox) {
    let mut tasks = Vec::new();
    let mut is_open = true;
    while is_open {
        is_open = inbox.receive(&mut tasks);

        let started_at = Instant::now();
        let result = commit(&connection, &mut tasks);
        let commit_time = started_at.elapsed();
        // The space is reclaimed before the callers hear of the failure, so that a retry finds it.
        if result.as_ref().is_err_and(may_be_lack_of_space) {
            checkpointer.empty_wal(&connection);
        }
        let should_truncate_wal = {
            let mut state = inbox.state.lock();
            state.last_commit_time = commit_time;
            std::mem::take(&mut state.should_truncate_wal)
        };
        finish_tasks(&mut tasks, &result.map_err(Error::unavailable));

        if should_truncate_wal {
            checkpointer.request_truncation();
        }
        let maintenance = std::mem::take(&mut inbox.state.lock().maintenance);
        for work in maintenance {
            work(&connection, &mut checkpointer);
        }
        checkpointer.between_commits(&connection);
        // The checkpointer advances only between commits, so an idle service has to make empty ones.
        if checkpointer.is_truncation_pending() {
            inbox.commit_within(&mut inbox.state.lock(), MAX_BACKGROUND_DELAY);
        }
    }
    checkpointer.close(connection);
}

fn commit(connection: &Connection, tasks: &mut [Box<dyn Task>]) -> rusqlite::Result<()> {
    // A reader sometimes holds the write lock for a moment. SQLite waits for that lock only at the
    // start of a transaction, and fails one that has already read.
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    for task in tasks {
        task.run(&transaction)?;
    }
    transaction.commit()
}

/// SQLite reports an exceeded quota, and a full disk that only a sync notices, as I/O errors.
fn may_be_lack_of_space(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

/// Gives each task the result of the commit, and keeps only those that ask to be retried.
fn finish_tasks(tasks: &mut Vec<Box<dyn Task>>, commit: &Result<()>) {
    tasks.retain_mut(|task| task.finish(commit.clone()) == TaskStatus::Retry);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rusqlite::Connection;

    use crate::database::Database;

    #[tokio::test]
    async fn a_write_that_reads_first_waits_for_the_write_lock() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path()).unwrap();
        let other = Connection::open(folder.path().join("bellhook.db")).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();

        let write = database.writer.write(|writer| {
            writer.execute_batch("SELECT count(*) FROM messages; DELETE FROM messages")
        });
        let release_lock = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            other.execute_batch("ROLLBACK").unwrap();
        };
        let (written, ()) = tokio::join!(write, release_lock);

        written.unwrap();
        database.close();
    }
}
