//! The CAs and certificates of the test servers.

use std::path::Path;

use tokio_rustls::TlsAcceptor;

use super::certificate;
use super::process::certificate_folder;

/// Makes the CAs `trusted` and `untrusted`, and a server's certificate from each.
pub fn create(folder: &Path) {
    for ca in ["trusted", "untrusted"] {
        certificate::create(folder, &format!("{ca}-ca"), "");
        let options = format!(
            "-CA {ca}-ca.pem -CAkey {ca}-ca.key -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=DNS:receiver.test,DNS:unknown.test,DNS:proxy.test"
        );
        certificate::create(folder, ca, &options);
    }
}

/// Returns the server's side of TLS, with the certificate that the named CA issued.
pub fn acceptor(ca: &str) -> TlsAcceptor {
    certificate::acceptor(&certificate_folder(), ca)
}
