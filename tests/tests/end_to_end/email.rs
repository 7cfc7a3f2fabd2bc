//! The email channel, through a real SMTP server.

use std::process::Stdio;

use bellhook_model::Timestamp;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::prelude::*;

const SENDER: &str = "Bellhook <hooks@example.com>";

/// A real SMTP server, `fakes/mail_server.py`. An address tells it how to answer: mail to
/// `answer-550-No-such-user@` gets that reply after the content, and `refuse-...@` before it.
struct MailServer {
    _process: Child,
    url: String,
    lines: Lines<BufReader<ChildStdout>>,
}

impl MailServer {
    async fn start() -> Self {
        let python = std::env::var("TEST_PYTHON").unwrap_or_else(|_| "python3".into());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/fakes/mail_server.py");
        let mut process = Command::new(python)
            .arg(script)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = lines.next_line().await.unwrap().expect("the mail server did not start");
        Self { _process: process, url: format!("smtp://127.0.0.1:{port}"), lines }
    }

    /// Starts a Bellhook that sends through this server.
    async fn start_app(&self, sender: &str) -> App {
        App::with(&[("BELLHOOK_SMTP_URL", &self.url), ("BELLHOOK_EMAIL_FROM", sender)]).await
    }

    /// Waits for the next message that the server accepts.
    async fn next(&mut self) -> Value {
        let read = tokio::time::timeout(WAIT_TIMEOUT, self.lines.next_line()).await;
        let line = read.expect("no email arrived").unwrap().expect("the mail server stopped");
        serde_json::from_str(&line).unwrap()
    }
}

struct Sent {
    subscription: Subscribed,
    event_id: String,
}

/// Sends one event to `name@example.com`, by a subscription of its own with these `fields`.
async fn send_email(app: &App, name: &str, fields: Value) -> Sent {
    let recipient = format!("{name}@example.com");
    let usual =
        json!({ "delivery_method": "email", "recipient": recipient, "event_types": [name] });
    let subscription = app.subscribe(merged(usual, fields)).await;
    let event_id = app.publish(json!({ "event_type": name })).await;
    Sent { subscription, event_id }
}

/// The fields of a subscription that trips as soon as its recipient is blamed for a failure.
fn trips_at_once() -> Value {
    json!({ "retry_schedule": [], "max_failures": 1 })
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn email_arrives_whole_and_needs_its_scope() {
    let mut server = MailServer::start().await;
    let app = server.start_app(SENDER).await;
    let fields = json!({
        "event_types": ["order.*"],
        "delivery_method": "email",
        "recipient": " Ann <ann@example.com> ",
        "template": "Paid: {{ data.note }}\n.\n{{ data.long }}",
    });
    app.user("ann").await.send("POST", "/subscribe", &fields).await.is_error(403, "`email`");
    let with_header = json!({ "recipient": "a@example.com\r\nBcc: b@example.com" });
    let reply = app.send("POST", "/subscribe", merged(fields.clone(), with_header)).await;
    reply.is_error(400, "recipient");

    let ann = app
        .key_with(json!({ "user_id": "ann", "scopes": ["manage", "publish", "read", "email"] }))
        .await;
    ann.subscribe(fields).await;
    let long_line = "x".repeat(3_000);
    let data = json!({ "note": "é\r\nBcc: eve@example.com", "long": long_line });
    ann.publish(json!({ "data": data })).await;
    let mail = server.next().await;
    assert_eq!(mail["to"], json!(["ann@example.com"]));
    assert_eq!(mail["subject"], "Paid: é  Bcc: eve@example.com");
    assert_eq!(mail["text"], format!(".\n{long_line}"));
    assert_eq!(mail["hello"], "example.com");

    let notification = json!({
        "executeAt": app.now() + LEAD_TIME,
        "notificationType": "email",
        "targetRecipient": "bob@example.com",
        "payload": { "subject": "Reminder", "text": "Plain", "html": "<b>Rich</b>" },
    });
    schedule(&ann, notification).await;
    app.clock.advance(LEAD_TIME);
    let mail = server.next().await;
    assert_eq!(mail["subject"], "Reminder");
    assert_eq!(mail["text"], "Plain");
    assert_eq!(mail["type"], "multipart/alternative");
}

/// The scenario of the bug report prometheus/alertmanager#4006.
#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn a_refusal_after_the_final_dot_is_not_a_delivery() {
    let server = MailServer::start().await;
    let app = server.start_app(SENDER).await;
    for (code, outcome) in [(451, "retrying"), (552, "failed")] {
        let name = format!("answer-{code}");
        let sent = send_email(&app, &name, json!({ "retry_schedule": [600] })).await;
        let delivery = app.until_outcome(&sent.event_id, outcome).await;
        assert_eq!(delivery["attempts"][0]["exchange"]["status"], code);
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn a_missing_mailbox_counts_towards_the_breaker_and_refused_content_does_not() {
    let server = MailServer::start().await;
    let app = server.start_app(SENDER).await;
    let cases = [
        ("answer-550", 1),
        ("refuse-550-5.1.1-unknown-in-relay-recipient-table", 1),
        ("refuse-550-No-such-user", 1),
        ("answer-550-5.7.1-Rejected-as-spam", 0),
        ("answer-552-5.3.4-Too-large", 0),
        ("answer-554-5.6.0-Malformed", 0),
    ];
    for (reply, counted) in cases {
        let sent = send_email(&app, reply, json!({})).await;
        let failed = app.until_field(&sent.subscription, "failed_in_a_row", 1).await;
        assert_eq!(failed["consecutive_failures"], counted, "{reply}");
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn the_operators_faults_are_retried_and_trip_no_breaker() {
    let server = MailServer::start().await;
    let app = server.start_app(SENDER).await;
    let replies = [
        "answer-554-Message-rejected-Email-address-is-not-verified",
        "answer-550-The-from-address-is-not-a-verified-Sender-Identity",
        "answer-550-5.4.5-Daily-user-sending-limit-exceeded",
        "answer-454-Throttling-failure",
        "answer-554-5.2.2-mailbox-full-STOREDRV.Submission.Exception",
        "refuse-550-5.7.1-Relaying-denied",
        "refuse-550-relay-not-permitted",
        "refuse-530-5.7.0-Authentication-required",
    ];
    for reply in replies {
        let sent = send_email(&app, reply, trips_at_once()).await;
        app.until_outcome(&sent.event_id, "retrying").await;
        assert_eq!(
            app.get(&sent.subscription.path).await["subscription"]["failed_in_a_row"],
            0,
            "{reply}"
        );
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn an_email_arrives_once_the_operators_fault_is_fixed() {
    let mut server = MailServer::start().await;
    let app = server.start_app(SENDER).await;
    let sent = send_email(&app, "once-550-5.7.1-Relaying-denied", trips_at_once()).await;
    app.until_outcome(&sent.event_id, "retrying").await;
    app.clock.advance(MINUTE);
    app.until_outcome(&sent.event_id, "delivered").await;
    assert_eq!(server.next().await["to"][0], "once-550-5.7.1-Relaying-denied@example.com");
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn a_refused_sender_is_retried_for_days_and_never_blamed_on_the_recipient() {
    let server = MailServer::start().await;
    let app = server.start_app("refuse-550-No@example.com").await;
    let started_at = app.now();
    let sent = send_email(&app, "ann", trips_at_once()).await;
    eventually("the last attempt", async || {
        let delivery = app.get(&format!("/events/{}", sent.event_id)).await["deliveries"][0].take();
        let last_attempt = delivery["attempts"].as_array()?.last()?;
        if let Some(due) = last_attempt["next_attempt_at"].as_str() {
            app.clock.advance(due.parse::<Timestamp>().unwrap().since(app.now()));
        }
        (delivery["outcome"] == "failed").then_some(())
    })
    .await;
    assert!(app.now().since(started_at) > DAY * 5);
    let failed = app.until_field(&sent.subscription, "failed_in_a_row", 1).await;
    assert_eq!(failed["status"], "active");
    assert_eq!(failed["consecutive_failures"], 0);
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn a_server_that_is_slow_after_the_final_dot_gets_one_copy() {
    let mut server = MailServer::start().await;
    let app = server.start_app(SENDER).await;
    let slow = send_email(&app, "slow-12", json!({})).await;
    assert_eq!(server.next().await["to"][0], "slow-12@example.com");
    let too_slow = send_email(&app, "slow-40", json!({})).await;
    assert_eq!(server.next().await["to"][0], "slow-40@example.com");
    app.until_outcome(&slow.event_id, "delivered").await;
    let unconfirmed = app.until_outcome(&too_slow.event_id, "failed").await;
    assert_mentions(&unconfirmed["reason"], "may have been delivered");

    // No second copy comes before the next email, and the late reply is not read as its answer.
    let sent = send_email(&app, "next", trips_at_once()).await;
    assert_eq!(server.next().await["to"][0], "next@example.com");
    app.until_outcome(&sent.event_id, "delivered").await;
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn waiting_for_one_of_our_own_connections_is_no_attempt() {
    let server = MailServer::start().await;
    let app = server.start_app(SENDER).await;
    let fields = json!({ "delivery_method": "email", "recipient": "slow-6@example.com" });
    app.subscribe(fields).await;
    app.publish_numbers(0..9).await;
    let counts = app.until("/statistics", "/total/delivered", 9).await;
    assert_eq!(counts["total"]["retried"], 0);
}
