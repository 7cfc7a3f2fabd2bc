//! The one thread that writes. It commits everything that is waiting together, so a hundred
//! requests share one `fsync`.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bellhook_store::{Error, Result};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

/// How long a write that nobody is waiting for may wait for a commit to share.
const LINGER: Duration = Duration::from_millis(50);
const MAX_GROUP: usize = 1_000;

trait Task: Send {
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()>;

    fn finish(self: Box<Self>, commit: Result<()>);
}

struct Steps<T, W, F> {
    work: Option<W>,
    output: Option<T>,
    finish: F,
}

impl<T: Send, W, F> Task for Steps<T, W, F>
where
    W: FnOnce(&Connection) -> rusqlite::Result<T> + Send,
    F: FnOnce(Result<T>) + Send,
{
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.output = self.work.take().map(|work| work(connection)).transpose()?;
        Ok(())
    }

    fn finish(self: Box<Self>, commit: Result<()>) {
        let Self { output, finish, .. } = *self;
        finish(commit.map(|()| output.expect("a committed task has run")));
    }
}

enum Request {
    Now(Box<dyn Task>),
    Soon(Box<dyn Task>),
    Stop,
}

pub struct Writer {
    requests: Sender<Request>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Writer {
    pub fn start(connection: Connection) -> std::io::Result<Self> {
        let (requests, inbox) = channel();
        let thread = std::thread::Builder::new().name("sqlite-writer".into());
        let thread = thread.spawn(move || serve(&connection, &inbox))?;
        Ok(Self { requests, thread: Mutex::new(Some(thread)) })
    }

    /// Runs `work` in the next commit. `committed` then runs on the writer's thread, so it does
    /// even if the caller has gone.
    pub async fn write<T: Send + 'static, R: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
        committed: impl FnOnce(T) -> R + Send + 'static,
    ) -> Result<R> {
        let (reply, answer) = oneshot::channel();
        let finish = move |result: Result<T>| _ = reply.send(result.map(committed));
        _ = self.requests.send(Request::Now(Box::new(Steps {
            work: Some(work),
            output: None,
            finish,
        })));
        answer.await.map_err(|_| Error::unavailable("the database is closed"))?
    }

    /// For a write that costs only a repeat if a crash loses it.
    pub fn write_soon<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
        finish: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        _ = self.requests.send(Request::Soon(Box::new(Steps {
            work: Some(work),
            output: None,
            finish,
        })));
    }

    pub fn stop(&self) {
        _ = self.requests.send(Request::Stop);
        if let Some(thread) = self.thread.lock().take() {
            thread.join().expect("the writer does not panic");
        }
    }
}

fn serve(connection: &Connection, inbox: &Receiver<Request>) {
    let mut is_stopping = false;
    while !is_stopping {
        let mut next = Some(inbox.recv().unwrap_or(Request::Stop));
        let (mut tasks, mut commit_at) = (Vec::new(), Instant::now() + LINGER);
        while let Some(request) = next.take() {
            match request {
                Request::Soon(task) => tasks.push(task),
                Request::Now(task) => {
                    tasks.push(task);
                    commit_at = Instant::now();
                }
                Request::Stop => is_stopping = true,
            }
            if !is_stopping && tasks.len() < MAX_GROUP {
                next = inbox.recv_timeout(commit_at.saturating_duration_since(Instant::now())).ok();
            }
        }
        let commit = commit(connection, &mut tasks).map_err(Error::unavailable);
        tasks.into_iter().for_each(|task| task.finish(commit.clone()));
    }
}

fn commit(connection: &Connection, tasks: &mut [Box<dyn Task>]) -> rusqlite::Result<()> {
    let transaction = connection.unchecked_transaction()?;
    tasks.iter_mut().try_for_each(|task| task.run(&transaction))?;
    transaction.commit()
}
