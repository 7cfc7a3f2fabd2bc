//! The queue port over SQLite. The file holds the messages, and each queue has a [`Schedule`] in
//! memory that orders them for dispatch.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use bellhook_ports::{
    Backlog, Clock, OutgoingMessage, Queue, QueueId, Result, Timestamp, check_messages,
};
use rusqlite::{Connection, params};
use tokio::sync::oneshot;

use crate::database::Database;
use crate::schedule::{Message, Schedule};
use crate::writer::{self, Task, TaskStatus, Urgency};

pub struct SqliteQueue {
    pub(crate) database: Arc<Database>,
    pub(crate) clock: Arc<dyn Clock>,
    schedules: HashMap<QueueId, Arc<Schedule>>,
    /// Ids are assigned here because SQLite would reuse the id of a message just deleted.
    last_id: AtomicI64,
    /// A message with a higher id has never been handed back, nor been in flight at a crash.
    pub(crate) untried_after: Arc<AtomicI64>,
}

#[async_trait]
impl Queue for SqliteQueue {
    async fn send(&self, queue: QueueId, messages: Vec<OutgoingMessage>) -> Result<()> {
        check_messages(queue, &messages)?;
        let now = self.clock.now();
        // All FIFO messages get the same due time, so that their ids alone order them, even if the
        // clock steps back.
        let sent_at = if queue.is_fifo { Timestamp::EPOCH } else { now };
        // The iterator is lazy on purpose: `admit` runs it under its lock, so that concurrent
        // senders get their ids in the order in which their messages are admitted.
        let messages = messages.into_iter().map(|message| Message {
            id: self.next_id(),
            group: message.group,
            due: sent_at + message.delay,
            body: message.body,
            original: message.original,
        });

        let schedule = &self.schedules[&queue];
        let (sender, receiver) = oneshot::channel();
        schedule.admit(messages, now, |messages, took_fast_path| {
            // The consumer of a fast-path message is about to write, and can share this commit.
            let urgency = if took_fast_path { Urgency::AwaitFollowUp } else { Urgency::Immediate };
            let insert = Insert {
                queue,
                schedule: schedule.clone(),
                messages,
                took_fast_path,
                reply: Some(sender),
            };
            self.database.writer.submit(urgency, insert);
        });
        receiver.await.map_err(writer::closed_error)?
    }

    async fn depth(&self, queue: QueueId) -> Result<u64> {
        Ok(self.schedules[&queue].lock().depth())
    }

    fn backlog(&self, queue: QueueId, group: &str) -> Backlog {
        self.schedules[&queue].lock().backlog(group)
    }

    async fn has_message(&self, tenant: &str, containing: &str) -> Result<bool> {
        self.find_message(tenant, containing).await
    }

    async fn end_delays(&self, tenant: &str) -> Result<()> {
        self.make_due(tenant).await
    }
}

impl SqliteQueue {
    pub(crate) fn load(
        database: Arc<Database>,
        queues: &[QueueId],
        clock: Arc<dyn Clock>,
    ) -> rusqlite::Result<Self> {
        let mut schedules = HashMap::new();
        for &queue in queues {
            let schedule = database.read_raw(|connection| load_schedule(connection, queue))?;
            schedules.insert(queue, Arc::new(schedule));
        }
        let last_id = database.read_raw(|connection| {
            connection.query_row("SELECT ifnull(max(id), 0) FROM messages", [], |row| row.get(0))
        })?;
        let untried_after = Arc::new(AtomicI64::new(last_id));
        Ok(Self { database, clock, schedules, last_id: AtomicI64::new(last_id), untried_after })
    }

    /// The data folder.
    pub fn folder(&self) -> &Path {
        self.database.folder()
    }

    pub(crate) fn schedule(&self, queue: QueueId) -> Arc<Schedule> {
        self.schedules[&queue].clone()
    }

    pub(crate) fn queue_ids(&self) -> Vec<QueueId> {
        self.schedules.keys().copied().collect()
    }

    fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}

fn load_schedule(connection: &Connection, queue: QueueId) -> rusqlite::Result<Schedule> {
    // Sizes are not in the index, so they are read only for a FIFO queue, whose backlog is limited.
    let needs_sizes = queue.is_fifo;
    let mut select_groups = connection.prepare_cached(
        "SELECT grp, min(due), count(*), sum(iif(?2, octet_length(body), 0))
         FROM messages WHERE queue = ?1 GROUP BY grp",
    )?;
    let schedule = Schedule::default();
    for row in select_groups.query_map(params![queue.name, needs_sizes], |row| row.try_into())? {
        let (group, due, count, bytes): (String, i64, u32, i64) = row?;
        let backlog = Backlog { messages: count.into(), bytes: bytes as u64 };
        schedule.update(|state| state.add_stored(&group, Timestamp::from_millis(due), backlog));
    }
    Ok(schedule)
}

/// The writer's task that stores the messages of one `send`.
struct Insert {
    queue: QueueId,
    schedule: Arc<Schedule>,
    messages: Vec<Message>,
    /// If this is true, a consumer may already be working on some of the messages.
    took_fast_path: bool,
    reply: Option<oneshot::Sender<Result<()>>>,
}

impl Task for Insert {
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let sql = "INSERT INTO messages (id, queue, grp, due, body) VALUES (?1, ?2, ?3, ?4, ?5)";
        let mut statement = connection.prepare_cached(sql)?;
        for Message { id, group, due, body, .. } in &self.messages {
            statement.execute(params![id, self.queue.name, group, due.millis(), body])?;
        }
        Ok(())
    }

    fn finish(&mut self, commit: Result<()>) -> TaskStatus {
        self.schedule.update(|state| match commit {
            Ok(()) => state.insert_succeeded(&self.messages),
            Err(_) => state.insert_failed(),
        });
        // A consumer's writes must never be stored without their message. After a crash, only the
        // message would make the consumer finish its work.
        let must_retry = self.took_fast_path && commit.is_err();
        if let Some(reply) = self.reply.take() {
            _ = reply.send(commit);
        }
        if must_retry { TaskStatus::Retry } else { TaskStatus::Done }
    }
}
