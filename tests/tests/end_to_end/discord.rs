//! A test that names a public bug report plays out what that report describes.

use bellhook_tests::discord::TOKEN;
use bellhook_tests::xdr::{self, ScVal, XLM};

use crate::prelude::*;
use crate::sources::Watching;

async fn subscribed(app: &App, fields: Value) -> (FakeDiscord, Subscribed) {
    let discord = FakeDiscord::with_clock(app.clock.clone()).await;
    let usual = json!({
        "event_types": ["order.*", "stellar.*"],
        "delivery_method": "discord",
        "webhook_url": discord.url(1),
    });
    let subscription = app.subscribe(merged(usual, fields)).await;
    (discord, subscription)
}

/// jayktaylor/mw-discord 42
#[tokio::test]
async fn a_transfer_reads_well_and_its_memo_stays_text() {
    let watching = Watching::start(json!({})).await;
    let (discord, _) = subscribed(&watching.app, json!({})).await;
    watching.rpc.emit(
        XLM,
        &xdr::transfer(1, 2),
        xdr::with_memo(3_000_000_000, xdr::string("@everyone <@1> [x](https://example.com)")),
    );
    discord.wait_for_embeds(1).await;
    let mut message = discord.channel().messages[0].clone();
    assert_eq!(message["embeds"][0]["timestamp"].take(), watching.events().await[0]["timestamp"]);
    insta::assert_json_snapshot!(message);
}

/// grafana/alerting 425, and matthew1232/discord-webhook-node 34
#[tokio::test]
async fn long_blank_and_void_values_are_accepted() {
    let watching = Watching::start(json!({})).await;
    let (discord, _) = subscribed(&watching.app, json!({})).await;
    watching.rpc.emit(XLM, &[xdr::string(&"🚀".repeat(300))], ScVal::Void);
    watching.rpc.emit(XLM, &[xdr::symbol("blank"), xdr::string(" ")], xdr::string(""));
    let wide: serde_json::Map<_, _> =
        (0..40).map(|n| (format!("{n}{}", "_".repeat(300)), json!("*".repeat(3_000)))).collect();
    watching
        .app
        .publish(json!({ "event_type": format!("order.{}", "*".repeat(250)), "data": wide }))
        .await;
    discord.wait_for_embeds(3).await;
    assert!(discord.channel().answers.iter().all(|status| *status == 200));
}

/// OpenZeppelin/compound-monitoring 111
#[tokio::test]
async fn a_burst_is_packed_and_paced() {
    let app = App::start().await;
    let (discord, _) = subscribed(&app, json!({})).await;
    join_all(
        (0..28).map(|n| {
            app.post("/events", json!({ "event_type": "order.paid", "data": { "n": n } }))
        }),
    )
    .await;
    app.publish_numbers(28..128).await;
    assert_eq!(discord.wait_for_embeds(128).await.len(), 128);
    let channel = discord.channel();
    assert!(
        channel.messages.len() <= 20 && !channel.answers.contains(&429),
        "{:?}",
        channel.answers
    );
}

/// discord/discord-api-docs 4043
#[tokio::test]
async fn a_hidden_limit_of_the_channel_is_waited_out() {
    let app = App::start().await;
    let (discord, _) = subscribed(&app, json!({ "retry_schedule": [] })).await;
    app.subscribe(json!({
        "delivery_method": "discord",
        "webhook_url": discord.url(2),
        "retry_schedule": [],
    }))
    .await;
    app.publish_numbers(0..200).await;
    app.fast_forward(Duration::from_millis(500), "every event, twice", async || {
        (discord.embeds().len() == 400).then_some(())
    })
    .await;
    let refusals = discord.channel().answers.iter().filter(|status| **status == 429).count();
    assert!((1..=4).contains(&refusals), "{refusals}");
}

#[tokio::test]
async fn a_refused_event_fails_alone_with_discords_answer_kept() {
    let app = App::start().await;
    let (discord, subscription) = subscribed(&app, json!({})).await;
    discord.channel().banned_word = Some("forbidden");
    let events = ["fine", "forbidden", "good"]
        .map(|word| json!({ "event_type": "order.paid", "data": word }));
    app.post("/events", json!({ "events": events })).await;
    assert_eq!(discord.wait_for_embeds(2).await.len(), 2);
    let failed = app
        .until(
            &format!("{}/deliveries?outcome=failed", subscription.path),
            "/deliveries/0/sequence",
            2,
        )
        .await;
    assert!(
        failed["deliveries"][0]["attempts"][1]["exchange"]["response"]
            .to_string()
            .contains("moderation")
    );
    assert_eq!(app.get(&subscription.path).await["subscription"]["consecutive_failures"], 0);
}

/// Suwayomi/Suwayomi-Tsumiru 339
#[tokio::test]
async fn cloudflare_is_waited_out_and_a_deleted_webhook_is_never_called_again() {
    let app = App::start().await;
    let (discord, subscription) = subscribed(&app, json!({})).await;
    discord.channel().blocked_by_cloudflare = true;
    app.publish(json!({})).await;
    app.until("/statistics", "/total/retried", 1).await;
    discord.channel().blocked_by_cloudflare = false;
    app.clock.advance(MINUTE);
    discord.wait_for_embeds(1).await;

    discord.channel().deleted.insert(1);
    app.publish_numbers(0..30).await;
    assert!(
        text(
            &app.until(&subscription.path, "/subscription/status", "tripped").await["subscription"]
                ["status_reason"]
        )
        .contains("Unknown Webhook")
    );
    assert_eq!(app.get("/health").await["status"], "degraded");
    app.clock.advance(HOUR);
    a_moment().await;
    assert_eq!(discord.channel().answers, [403, 200, 404]);
}

#[tokio::test]
async fn a_pasted_url_works_in_any_form_and_is_never_shown_again() {
    let app = App::start().await;
    let discord = FakeDiscord::start().await;
    let forms = [
        format!(" <{}/> ", discord.url(1)),
        discord.url(2).replace("/api/", "/api/v6/"),
        discord.url(3) + "/slack",
        discord.url(4) + "?wait=false&thread_id=9",
    ];
    for url in forms {
        app.subscribe(json!({ "delivery_method": "discord", "webhook_url": url })).await;
    }
    app.publish(json!({})).await;
    discord.wait_for_embeds(4).await;
    assert!(discord.channel().queries.contains(&"wait=true&thread_id=9".into()));
    assert!(!app.get("/subscriptions").await.to_string().contains(TOKEN));

    for host in ["discordapp.com", "canary.discord.com", "ptb.discord.com"] {
        let never_sent = app
            .subscribe(json!({
                "event_types": ["never"],
                "delivery_method": "discord",
                "webhook_url": format!("https://{host}/api/webhooks/5/{TOKEN}"),
            }))
            .await;
        assert_eq!(
            app.get(&never_sent.path).await["subscription"]["webhook_url"],
            "https://discord.com/api/webhooks/5/…"
        );
    }
    let channel_link = json!({
        "event_types": ["a"],
        "delivery_method": "discord",
        "webhook_url": "https://discord.com/channels/1/2",
    });
    app.send("POST", "/subscribe", channel_link).await.is_error(400, "Discord webhook's URL");
}

#[tokio::test]
async fn subscriptions_with_limits_of_their_own_still_share_their_webhooks() {
    let app = App::start().await;
    let discord = FakeDiscord::start().await;
    for _ in 0..8 {
        app.subscribe(json!({
            "delivery_method": "discord",
            "webhook_url": discord.url(1),
            "rate_limit_per_minute": 100,
        }))
        .await;
    }
    app.publish(json!({})).await;
    discord.wait_for_embeds(5).await;
    a_moment().await;
    assert!(!discord.channel().answers.contains(&429));
    discord.wait_for_embeds(8).await;
}
