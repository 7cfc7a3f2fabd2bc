//! `bellhook backup`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bellhook_embedded::maintenance;
use clap::Args;

use super::{Context, DEFAULT_DATA};
use crate::folder::{ADMIN_KEY, ENCRYPTION_KEY, Folder};
use crate::output::{note, print};

#[derive(Args)]
#[command(after_help = "The copy is a data folder, keys included. To restore, serve it.

Example:
  bellhook backup /backups/monday
  bellhook serve --data /backups/monday")]
pub struct Backup {
    /// A folder that is new or empty
    to: PathBuf,
}

impl Backup {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let (from, to) = (context.folder(), Folder(self.to));
        ensure!(
            context.url.is_none()
                || context.data != Path::new(DEFAULT_DATA)
                || context.names_local_url()?,
            "a backup is made on the instance's own machine, with --data; on AWS, use the table's point-in-time recovery"
        );
        ensure!(
            maintenance::has_data(from.path()),
            "there is no data in {}; name the folder with --data",
            from.path().display()
        );
        to.create()?;
        ensure!(
            to.path().read_dir()?.next().is_none(),
            "{} is not empty; name a new folder",
            to.path().display()
        );
        for name in [ADMIN_KEY, ENCRYPTION_KEY] {
            from.read(name)?.map(|key| to.write(name, &key)).transpose()?;
        }
        maintenance::copy(from.path(), to.path())?;
        maintenance::verify(to.path())?;
        if to.read(ENCRYPTION_KEY)?.is_none() {
            note(
                "The encryption key is not in the folder, so keep BELLHOOK_ENCRYPTION_KEY too: the copy is of no use without it.",
            );
        }
        if context.json {
            print(serde_json::json!({ "folder": to.path() }))
        } else {
            print(format_args!("Copied to {}.", to.path().display()))
        }
    }
}
