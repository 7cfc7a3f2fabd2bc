//! What can be done to a data folder from outside, whether or not a process is serving it.

use std::fs::{File, TryLockError};
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use crate::OpenError;
use crate::database::{FILE_NAME, LOCK_NAME, create_private};

pub fn has_data(folder: &Path) -> bool {
    folder.join(FILE_NAME).exists()
}

pub fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join(LOCK_NAME))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn read_only(folder: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(folder.join(FILE_NAME), OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Copies the data as it stood at one moment, queues included.
pub fn copy(folder: &Path, to_folder: &Path) -> Result<(), OpenError> {
    let target = to_folder.join(FILE_NAME);
    create_private(&target).map_err(|error| OpenError::Other(target.clone(), error.into()))?;
    let copied = read_only(folder)
        .and_then(|source| source.execute("VACUUM INTO ?1", [target.to_string_lossy()]));
    copied.map_err(|error| OpenError::sqlite(folder, error))?;
    // SQLite does not wait for this copy to reach the disk.
    File::open(&target)
        .and_then(|file| file.sync_all())
        .map_err(|error| OpenError::Other(target, error.into()))
}

/// Reads every page.
pub fn verify(folder: &Path) -> Result<(), OpenError> {
    let verdict = read_only(folder).and_then(|data| {
        data.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))
    });
    match verdict.map_err(|error| OpenError::sqlite(folder, error))?.as_str() {
        "ok" => Ok(()),
        _ => Err(OpenError::Damaged(folder.join(FILE_NAME))),
    }
}
