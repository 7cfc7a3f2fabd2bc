//! Slack, email and templates. A test that names a public bug report plays out what it describes.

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

#[tokio::test]
async fn a_template_is_previewed_on_a_real_event_with_values_escaped_for_the_channel() {
    let app = App::start().await;
    app.post("/events", r#"{"event_type":"order.paid","event_id":"1","data":{"who":"*<b>\"\n","big":12345678901234567890123,"tags":["a","b"]}}"#).await;
    app.until("/events", "/last_sequence", 1).await;
    let preview = async |method: &str, template: &str| {
        app.send(
            "POST",
            "/preview/template",
            json!({ "delivery_method": method, "template": template, "event_id": "1" }),
        )
        .await
    };
    let template = "**{{ data.who }}** {{ data.big | decimals(7) }}{% for tag in data.tags %} {{ tag | upper }}{% endfor %}{{ data.no.such }}";
    let cases = [
        ("discord", "/embeds/0/description", "**\\*\\<b\\>\"\n** 1234567890123456.7890123 A B"),
        ("slack", "/text", "***&lt;b&gt;\"\n** 1234567890123456.7890123 A B"),
        ("email", "/subject", "***<b>\" ** 1234567890123456.7890123 A B"),
        ("sms", "", "***<b>\" ** 1234567890123456.7890123 A B"),
    ];
    for (method, pointer, wanted) in cases {
        assert_eq!(
            preview(method, template).await.ok()["message"].pointer(pointer).unwrap(),
            wanted,
            "{method}"
        );
    }
    let as_json = preview(
        "webhook",
        r#"{"who": {{ data.who }}, "big": {{ data.big }}, "tags": {{ data.tags }}}"#,
    )
    .await;
    assert!(
        as_json
            .text
            .contains(r#"{"big":12345678901234567890123,"tags":["a","b"],"who":"*<b>\"\n"}"#),
        "{}",
        as_json.text
    );
}

#[tokio::test]
async fn a_template_is_checked_when_saved_and_bounded_when_run() {
    let (app, receiver) = (App::start().await, Receiver::start().await);
    let cases = [
        ("{{ data", "syntax error"),
        ("{{ data | uper }}", "did you mean `upper`"),
        ("{% set a = 1 %}", "can be used"),
        ("{{ 'a' * 999999999 }}", "arithmetic"),
        ("{% for a in [data, data] %}{% endfor %}", "lists"),
        ("{{ range(9) }}", "calls"),
        (r#"{"id": "No. {{ data.id }}"}"#, "their own quotes"),
        ("{{ dta.total }}", "did you mean `data`"),
        ("{ {{ title }} }", "not valid JSON"),
    ];
    for (template, words) in cases {
        let body = json!({
            "event_types": ["a"],
            "delivery_method": "webhook",
            "webhook_url": receiver.url,
            "template": template,
        });
        app.send("POST", "/subscribe", body).await.is_error(400, words);
    }

    app.webhook(&receiver, json!({ "template": "[{% for a in data.n %}{% for b in data.n %}{{ data.pad }},{% endfor %}{% endfor %}0]" })).await;
    for (data, reason) in [
        (json!({ "n": vec![0; 5_000], "pad": 1 }), "too many steps"),
        (json!({ "n": [0, 0], "pad": "x".repeat(20_000) }), "64 KB"),
    ] {
        let path = format!("/events/{}", app.publish(json!({ "data": data })).await);
        assert!(text(&app.until(&path, "/deliveries/0/outcome", "failed").await["deliveries"][0]["reason"]).contains(reason));
    }
    app.publish(json!({ "data": { "n": [0], "pad": "x" } })).await;
    assert_eq!(receiver.wait_for(1).await[0].text, r#"["x",0]"#);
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
