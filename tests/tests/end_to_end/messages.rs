//! Slack and email. A test that names a public bug report plays out what it describes.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::prelude::*;
use crate::scheduling::schedule;

/// prometheus/alertmanager 2111
#[tokio::test]
async fn slack_is_waited_for_and_an_events_text_stays_text() {
    let (app, slack) = (App::start().await, Receiver::start().await);
    slack.answer_with(|_, before| {
        (
            if before == 0 { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK },
            [("retry-after", "1")],
            "ok",
        )
    });
    let subscription = app
        .subscribe(
            json!({ "delivery_method": "slack", "webhook_url": slack.url, "retry_schedule": [] }),
        )
        .await;
    app.publish(json!({ "data": { "note": "<!channel> & *bold*" } })).await;
    let section = &slack.wait_for(2).await[1].body["blocks"][1]["text"];
    assert_eq!(
        [&section["type"], &section["text"]],
        ["plain_text", "note: &lt;!channel&gt; &amp; *bold*"]
    );
    assert!(
        !text(&app.get(&subscription.path).await["subscription"]["webhook_url"]).contains("hook")
    );

    schedule(
        &app,
        json!({
            "executeAt": app.now() + SECOND,
            "notificationType": "slack",
            "targetRecipient": slack.url,
            "payload": { "text": "hi" },
        }),
    )
    .await;
    assert_eq!(slack.wait_for(3).await[2].body, json!({ "text": "hi" }));
    slack.answer(410);
    app.publish(json!({})).await;
    app.until(&subscription.path, "/subscription/status", "tripped").await;
}

/// aiosmtpd, which prints each message that it accepts.
struct MailServer {
    _process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl MailServer {
    async fn with_app() -> (Self, App) {
        let python = std::env::var("TEST_PYTHON").unwrap_or_else(|_| "python3".into());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/fakes/mail_server.py");
        let mut process = Command::new(python)
            .arg(script)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = format!(
            "smtp://127.0.0.1:{}",
            lines.next_line().await.unwrap().expect("the mail server did not start")
        );
        (
            Self { _process: process, lines },
            App::with(&[
                ("BELLHOOK_SMTP_URL", &url),
                ("BELLHOOK_EMAIL_FROM", "Bellhook <hooks@example.com>"),
            ])
            .await,
        )
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(
            &tokio::time::timeout(PATIENCE, self.lines.next_line())
                .await
                .unwrap()
                .unwrap()
                .unwrap(),
        )
        .unwrap()
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn email_arrives_whole_and_needs_its_scope() {
    let (mut server, app) = MailServer::with_app().await;
    let fields = json!({
        "event_types": ["order.*"],
        "delivery_method": "email",
        "recipient": " Ann <ann@example.com> ",
        "template": "Paid: {{ data.note }}\n.\n{{ data.long }}",
    });
    app.user("ann").await.send("POST", "/subscribe", &fields).await.is_error(403, "`email`");
    app.send(
        "POST",
        "/subscribe",
        merged(fields.clone(), json!({ "recipient": "a@example.com\r\nBcc: b@example.com" })),
    )
    .await
    .is_error(400, "recipient");
    let ann = app
        .key_with(json!({ "user_id": "ann", "scopes": ["manage", "publish", "read", "email"] }))
        .await;
    ann.subscribe(fields).await;
    ann.publish(
        json!({ "data": { "note": "é\r\nBcc: eve@example.com", "long": "x".repeat(3_000) } }),
    )
    .await;
    let mail = server.next().await;
    assert_eq!(
        [&mail["to"], &mail["subject"], &mail["text"]],
        [
            &json!(["ann@example.com"]),
            &json!("Paid: é  Bcc: eve@example.com"),
            &json!(format!(".\n{}", "x".repeat(3_000)))
        ]
    );

    let payload = json!({ "subject": "Reminder", "text": "Plain", "html": "<b>Rich</b>" });
    schedule(
        &ann,
        json!({
            "executeAt": app.now() + SECOND,
            "notificationType": "email",
            "targetRecipient": "bob@example.com",
            "payload": payload,
        }),
    )
    .await;
    let mail = server.next().await;
    assert_eq!(
        [&mail["subject"], &mail["text"], &mail["type"]],
        ["Reminder", "Plain", "multipart/alternative"]
    );
}

/// prometheus/alertmanager 4006
#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn a_refusal_after_the_final_dot_is_not_a_delivery() {
    let (_server, app) = MailServer::with_app().await;
    for code in [451, 554] {
        app.subscribe(json!({
            "delivery_method": "email",
            "recipient": format!("answer-{code}@example.com"),
            "retry_schedule": [600],
        }))
        .await;
    }
    let path = format!("/events/{}", app.publish(json!({})).await);
    app.until(&path, "/deliveries/0/outcome", "retrying").await;
    let fates = app.until(&path, "/deliveries/1/outcome", "failed").await["deliveries"].take();
    assert_eq!(
        [
            &fates[0]["attempts"][0]["exchange"]["status"],
            &fates[1]["attempts"][0]["exchange"]["status"]
        ],
        [451, 554]
    );
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn a_missing_mailbox_counts_towards_the_breaker_and_refused_content_does_not() {
    let (_server, app) = MailServer::with_app().await;
    for (reply, counted) in [("550", 1), ("550-5.1.1", 1), ("550-5.7.1", 0)] {
        let recipient = format!("answer-{reply}@example.com");
        let fields =
            json!({ "delivery_method": "email", "recipient": recipient, "event_types": [reply] });
        let path = app.subscribe(fields).await.path;
        app.publish(json!({ "event_type": reply })).await;
        let failed = app.until(&path, "/subscription/failed_in_a_row", 1).await;
        assert_eq!(failed["subscription"]["consecutive_failures"], counted, "{reply}");
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn a_reply_that_comes_too_late_is_not_taken_for_the_next_emails() {
    let (_server, app) = MailServer::with_app().await;
    for (name, outcome) in [("slow-11", "failed"), ("next", "delivered")] {
        let recipient = format!("{name}@example.com");
        let fields = json!({ "delivery_method": "email", "recipient": recipient, "event_types": [name], "retry_schedule": [] });
        app.subscribe(fields).await;
        let path = format!("/events/{}", app.publish(json!({ "event_type": name })).await);
        app.until(&path, "/deliveries/0/outcome", outcome).await;
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd; .ci/run installs it"]
async fn waiting_for_one_of_our_own_connections_is_no_attempt() {
    let (_server, app) = MailServer::with_app().await;
    let fields = json!({ "delivery_method": "email", "recipient": "slow-6@example.com" });
    app.subscribe(fields).await;
    app.publish_numbers(0..9).await;
    let counts = app.until("/statistics", "/total/delivered", 9).await;
    assert_eq!(counts["total"]["retried"], 0);
}
