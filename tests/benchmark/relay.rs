//! The limit: the same HTTP server and client, with a signature, and nothing parsed or stored.

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use bellhook_model::signing::{Signer, new_secret};
use futures_util::future::join_all;

#[tokio::main]
pub async fn run(receiver: &str, copies: usize) {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let shared = &*Box::leak(Box::new((
        http,
        receiver.parse::<reqwest::Url>().unwrap(),
        Signer::new(&new_secret()).unwrap(),
    )));
    let relay = async move |body: Bytes| {
        let (http, url, signer) = shared;
        let send = |_| {
            http.post(url.clone())
                .header("webhook-signature", signer.sign_standard("id", 0, &body))
                .body(body.clone())
                .send()
        };
        assert!(join_all((0..copies).map(send)).await.iter().all(Result::is_ok));
        StatusCode::ACCEPTED
    };
    println!("{}", bellhook_tests::serve(Router::new().fallback(relay)).await);
    std::future::pending().await
}
