//! A self-signed certificate for a receiver on loopback.

use std::path::PathBuf;

use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;

use crate::certificate;

const NAME: &str = "receiver";
const OPTIONS: &str = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";

pub struct Certificate {
    folder: TempDir,
}

impl Certificate {
    pub fn create() -> Self {
        let folder = TempDir::new().unwrap();
        certificate::create(folder.path(), NAME, OPTIONS);
        Self { folder }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(NAME).with_extension("pem")
    }

    /// Returns the receiver's side of TLS.
    pub fn acceptor(&self) -> TlsAcceptor {
        certificate::acceptor(self.folder.path(), NAME)
    }
}
