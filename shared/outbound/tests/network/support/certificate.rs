//! Makes a certificate with the `openssl` command, and serves TLS with it. The benchmark includes
//! this file too.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Writes `NAME.pem` and `NAME.key` in `folder`. `options` are added to those of `openssl req`.
pub fn create(folder: &Path, name: &str, options: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 \
         -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
    );
    let mut command = Command::new("openssl");
    command.args(arguments.split_whitespace()).current_dir(folder);
    let output = command.output().expect("OpenSSL 3 is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Returns the server's side of TLS, with a certificate that [`create`] has made.
pub fn acceptor(folder: &Path, name: &str) -> TlsAcceptor {
    let path = folder.join(name);
    let certificate = CertificateDer::from_pem_file(path.with_extension("pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(path.with_extension("key")).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .unwrap();
    Arc::new(config).into()
}
