//! The data folder: the database, the two keys, and where the running instance listens.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bellhook_embedded::maintenance;
use bellhook_model::Secret;

pub const ADMIN_KEY: &str = "admin-key";
pub const ENCRYPTION_KEY: &str = "encryption-key";
pub const URL: &str = "url";

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn create(&self) -> Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(&self.0)
            .with_context(|| format!("cannot make the folder {}", self.0.display()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn read(&self, name: &str) -> Result<Option<String>> {
        let path = self.0.join(name);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(
                read.with_context(|| format!("cannot read {}", path.display()))?
                    .trim_start_matches('\u{feff}')
                    .trim()
                    .into(),
            )),
        }
    }

    /// Whole or not at all, and readable only by its owner.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            writeln!(file, "{text}")?;
            file.as_file().sync_all()?;
            file.persist(self.0.join(name)).map(drop).map_err(|failure| failure.error)
        };
        write().with_context(|| format!("cannot write {}", self.0.join(name).display()))
    }

    pub fn key(&self, name: &str) -> Result<Option<Secret>> {
        let key = self.read(name)?;
        ensure!(
            key.as_ref().is_none_or(|key| key.len() >= 16),
            "{} must hold at least 16 characters",
            self.0.join(name).display()
        );
        Ok(key.map(Secret::new))
    }

    /// The `url` file outlives a crash, and a key must not go to whatever has that port now.
    pub fn running_url(&self) -> Result<Option<String>> {
        if maintenance::is_in_use(&self.0) { self.read(URL) } else { Ok(None) }
    }
}
