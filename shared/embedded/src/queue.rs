//! The queue port's sending end. The file holds the messages; memory holds only whose turn it is.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use bellhook_model::Timestamp;
use bellhook_store::Result;
use bellhook_store::ports::{Clock, Outgoing, Queue, QueueName, check_messages};
use rusqlite::{Connection, params};

use crate::database::Database;
use crate::schedule::Schedule;

pub struct SqliteQueue {
    pub(crate) database: Arc<Database>,
    pub(crate) clock: Arc<dyn Clock>,
    schedules: HashMap<QueueName, Arc<Schedule>>,
    /// SQLite would reuse the id of a message that was deleted a moment ago.
    last_id: Arc<AtomicI64>,
}

impl SqliteQueue {
    pub(crate) fn load(database: Arc<Database>, clock: Arc<dyn Clock>) -> rusqlite::Result<Self> {
        let schedules: HashMap<_, Arc<Schedule>> =
            QueueName::ALL.map(|name| (name, Arc::default())).into();
        let last_id = database.read_raw(|connection| {
            let sql = "SELECT grp, min(due), count(*) FROM messages WHERE queue = ?1 GROUP BY grp";
            for (queue, schedule) in &schedules {
                for group in connection
                    .prepare_cached(sql)?
                    .query_map([queue.name()], |row| row.try_into())?
                {
                    let (group, due, count): (String, i64, u32) = group?;
                    schedule.arrived(&group, Timestamp::from_millis(due), count.into());
                }
            }
            connection.query_row("SELECT ifnull(max(id), 0) FROM messages", [], |row| row.get(0))
        })?;
        Ok(Self { database, clock, schedules, last_id: Arc::new(AtomicI64::new(last_id)) })
    }

    pub(crate) fn schedule(&self, queue: QueueName) -> Arc<Schedule> {
        self.schedules[&queue].clone()
    }
}

#[async_trait]
impl Queue for SqliteQueue {
    async fn send(&self, queue: QueueName, messages: Vec<Outgoing>) -> Result<()> {
        check_messages(queue, &messages)?;
        // With one time for all, a FIFO queue is ordered by id even if the clock steps back.
        let start = if queue.is_fifo() { Timestamp::EPOCH } else { self.clock.now() };
        let (last_id, schedule) = (self.last_id.clone(), self.schedule(queue));
        let insert = move |connection: &Connection| {
            let sql =
                "INSERT INTO messages (id, queue, grp, due, body) VALUES (?1, ?2, ?3, ?4, ?5)";
            let mut statement = connection.prepare_cached(sql)?;
            for Outgoing { body, group, delay } in &messages {
                let id = last_id.fetch_add(1, Ordering::Relaxed) + 1;
                statement.execute(params![
                    id,
                    queue.name(),
                    group,
                    (start + *delay).millis(),
                    body
                ])?;
            }
            Ok(messages)
        };
        let announce = move |messages: Vec<Outgoing>| {
            messages
                .iter()
                .for_each(|message| schedule.arrived(&message.group, start + message.delay, 1));
        };
        self.database.writer.write(insert, announce).await
    }

    async fn depth(&self, queue: QueueName) -> Result<u64> {
        Ok(self.schedules[&queue].depth())
    }

    fn backlog(&self, queue: QueueName, group: &str) -> u64 {
        self.schedules[&queue].backlog(group)
    }
}
