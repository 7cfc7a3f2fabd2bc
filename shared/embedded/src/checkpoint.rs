//! Copying the write-ahead log into the file. That takes as long as dozens of commits, so another
//! thread does all but the end of it, and the writer goes on meanwhile.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use rusqlite::Connection;

/// Queue pages are rewritten many times between rare checkpoints, and then copied only once.
const LOG_PAGES: i64 = 6_000;

pub struct Checkpointer {
    path: PathBuf,
    /// Closing this would drop SQLite's locks on the same file, so it outlives the connections.
    file: Arc<File>,
    copying: Option<JoinHandle<()>>,
}

impl Checkpointer {
    pub fn new(path: &Path) -> std::io::Result<Self> {
        let file = Arc::new(File::options().write(true).open(path)?);
        Ok(Self { path: path.into(), file, copying: None })
    }

    /// A copy that fails loses nothing: the log keeps its pages, and the next commit tries again.
    pub fn between_commits(&mut self, writer: &Connection) {
        if self.copying.take_if(|thread| thread.is_finished()).is_some() {
            // The log starts over only once it has been copied whole, with no commit in between.
            _ = checkpoint(writer, "PASSIVE");
        } else if self.copying.is_none()
            && checkpoint(writer, "NOOP").is_ok_and(|pages| pages >= LOG_PAGES)
        {
            let (path, file) = (self.path.clone(), self.file.clone());
            let thread = std::thread::Builder::new().name("sqlite-checkpoint".into());
            self.copying = thread.spawn(move || _ = copy_most(&path, &file)).ok();
        }
    }

    pub fn close_with(self, writer: Connection) {
        self.copying.map(JoinHandle::join);
        drop(writer);
    }
}

/// The second pass takes what came during the first, and so leaves very little.
fn copy_most(path: &Path, file: &File) -> Result<(), Box<dyn std::error::Error>> {
    let connection = Connection::open(path)?;
    for _ in 0..2 {
        checkpoint(&connection, "PASSIVE")?;
        // SQLite leaves this to the pass that reaches the end, which would be the writer's.
        file.sync_data()?;
    }
    Ok(())
}

/// Returns how many pages the log holds.
fn checkpoint(connection: &Connection, mode: &str) -> rusqlite::Result<i64> {
    connection
        .prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?
        .query_row([], |row| row.get(1))
}
