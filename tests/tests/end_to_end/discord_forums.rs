//! Discord's forums and threads.

use bellhook_model::{Secret, UserId};
use bellhook_tests::discord::{LOCKED_THREAD, OPEN_THREAD, TAG};

use crate::prelude::*;
use crate::support::passing_time::until_idle;

async fn start_with_forum() -> (App, FakeDiscord) {
    let app = App::start().await;
    let discord = FakeDiscord::with_clock(app.clock.clone()).await;
    discord.channel().is_forum = true;
    (app, discord)
}

async fn subscribe(app: &App, url: &str) -> Subscribed {
    let fields = json!({ "delivery_method": "discord", "webhook_url": url, "retry_schedule": [] });
    app.subscribe(fields).await
}

fn post_names(discord: &FakeDiscord) -> Vec<String> {
    discord.channel().posts.values().cloned().collect()
}

/// The scenario of the bug report louislam/uptime-kuma#4096.
#[tokio::test]
async fn a_forum_gets_one_post_however_many_send_at_once_and_after_a_restart() {
    let (mut app, discord) = start_with_forum().await;
    for _ in 0..3 {
        subscribe(&app, &discord.url(1)).await;
    }
    // The answer to so long a message has the post's id after its first few kilobytes.
    let data: Value = (0..12).map(|n| (n.to_string(), "é".repeat(400))).collect();
    app.publish(json!({ "data": data })).await;
    app.until("/statistics", "/total/delivered", 3).await;
    until_idle(&app).await;
    let refusal_count =
        || discord.channel().answers.iter().filter(|status| **status == 400).count();
    let refusals_before = refusal_count();

    app.restart().await;
    app.publish(json!({})).await;
    discord.wait_for_embeds(6).await;
    assert_eq!(post_names(&discord), ["Bellhook"]);
    assert_eq!(refusal_count(), refusals_before);
}

#[tokio::test]
async fn a_deleted_post_is_started_again_unless_the_webhook_has_left_the_forum() {
    let (app, discord) = start_with_forum().await;
    subscribe(&app, &format!("{}?thread_name=Large+orders", discord.url(1))).await;
    app.publish(json!({})).await;
    discord.wait_for_embeds(1).await;
    discord.channel().posts.clear();
    app.publish(json!({})).await;
    discord.wait_for_embeds(2).await;
    assert_eq!(post_names(&discord), ["Large orders"]);

    discord.channel().posts.clear();
    discord.channel().is_forum = false;
    app.publish(json!({})).await;
    discord.wait_for_embeds(3).await;
    assert!(post_names(&discord).is_empty());
}

#[tokio::test]
async fn a_deleted_post_that_another_worker_started_is_started_again() {
    let (app, discord) = start_with_forum().await;
    // The first message makes the worker remember that this webhook has no post.
    discord.channel().is_forum = false;
    subscribe(&app, &discord.url(1)).await;
    app.publish(json!({})).await;
    discord.wait_for_embeds(1).await;

    discord.channel().is_forum = true;
    let address = Secret::new(discord.url(1).replace("/api/", "/api/v10/") + "?wait=true");
    let deleted_post = Some("404".into());
    app.core.redirects.set(&UserId::global(), &address, deleted_post).await.unwrap();
    app.publish(json!({})).await;
    discord.wait_for_embeds(2).await;
    assert_eq!(post_names(&discord), ["Bellhook"]);
    let refusals = discord.channel().answers.iter().filter(|status| **status == 400).count();
    assert_eq!(refusals, 3, "one without a post, and two for the deleted post");
}

#[tokio::test]
async fn a_scheduled_post_gets_the_tags_of_the_url_unless_it_has_its_own() {
    let (app, discord) = start_with_forum().await;
    discord.channel().requires_tag = true;
    let untagged = json!({ "content": "hi", "thread_name": "Weekly" });
    let tagged = json!({ "content": "hi", "thread_name": "Daily", "applied_tags": [TAG] });
    for (tag_in_url, payload) in [(TAG, untagged), ("55", tagged)] {
        let url = format!("{}?applied_tags={tag_in_url}", discord.url(1));
        let due = app.now() + MINUTE;
        schedule(&app, json!({ "executeAt": due, "targetRecipient": url, "payload": payload }))
            .await;
    }
    let has_both = async || (discord.channel().messages.len() == 2).then_some(());
    app.fast_forward(SECOND * 5, "both messages", has_both).await;
    for message in &discord.channel().messages {
        assert_eq!(message["applied_tags"], json!([TAG]));
    }
}

#[tokio::test]
async fn the_advice_is_readable_when_a_forum_does_not_count_the_tags_of_the_url() {
    let app = App::start().await;
    let refuse = async |axum::Json(message): axum::Json<Value>| {
        let answer = match message.get("thread_name") {
            Some(_) => json!({ "code": 40_067, "message": "A tag is required" }),
            None => json!({ "code": 220_001, "message": "Must have a thread_name or thread_id" }),
        };
        (axum::http::StatusCode::BAD_REQUEST, axum::Json(answer))
    };
    let base = bellhook_tests::serve(axum::Router::new().fallback(refuse)).await;
    let subscription =
        subscribe(&app, &format!("{base}/api/webhooks/1/token?applied_tags=55")).await;
    app.publish(json!({})).await;
    let tripped = app.until_field(&subscription, "status", "tripped").await;
    assert_mentions(&tripped["status_reason"], "check that the tags' ids are those of this forum");
}

#[tokio::test]
async fn a_forum_that_requires_a_tag_stops_the_subscription_until_the_url_has_one() {
    let (app, discord) = start_with_forum().await;
    discord.channel().requires_tag = true;
    let subscription = subscribe(&app, &discord.url(1)).await;
    app.publish(json!({})).await;
    let tripped = app.until_field(&subscription, "status", "tripped").await;
    assert_mentions(&tripped["status_reason"], "add `applied_tags=`");

    let with_tag = format!("{}?applied_tags={TAG}", discord.url(1));
    app.patch(&subscription.path, json!({ "webhook_url": with_tag, "active": true })).await;
    discord.wait_for_embeds(1).await;
    assert_eq!(discord.channel().messages[0]["applied_tags"], json!([TAG]));
}

#[tokio::test]
async fn a_thread_that_the_url_names_is_used_and_never_replaced() {
    let (app, discord) = start_with_forum().await;
    let in_thread = |id: &str| format!("{}?thread_id={id}&thread_name=Ignored", discord.url(1));
    subscribe(&app, &in_thread(OPEN_THREAD)).await;
    let locked = subscribe(&app, &in_thread(LOCKED_THREAD)).await;
    let missing = subscribe(&app, &in_thread("404")).await;
    app.publish(json!({})).await;

    discord.wait_for_embeds(1).await;
    for (subscription, words) in [(locked, "locked"), (missing, "Unknown Channel")] {
        let tripped = app.until_field(&subscription, "status", "tripped").await;
        assert_mentions(&tripped["status_reason"], words);
    }
    assert!(post_names(&discord).is_empty());
}

#[tokio::test]
async fn a_blocked_title_stops_the_subscription_and_a_full_server_is_tried_again() {
    let (app, discord) = start_with_forum().await;
    discord.channel().banned_word = Some("forbidden");
    let blocked = subscribe(&app, &format!("{}?thread_name=forbidden", discord.url(1))).await;
    app.publish(json!({})).await;
    let tripped = app.until_field(&blocked, "status", "tripped").await;
    assert_mentions(&tripped["status_reason"], "title");

    discord.channel().has_too_many_threads = true;
    app.subscribe(json!({ "delivery_method": "discord", "webhook_url": discord.url(2) })).await;
    app.publish(json!({})).await;
    app.until("/statistics", "/total/retried", 1).await;
    discord.channel().has_too_many_threads = false;
    let has_arrived = async || (discord.embeds().len() == 1).then_some(());
    app.fast_forward(SECOND * 10, "the retry", has_arrived).await;
}

#[tokio::test]
async fn a_scheduled_message_with_a_thread_name_starts_its_own_post() {
    let (app, discord) = start_with_forum().await;
    let notification = |payload: Value| json!({ "executeAt": app.now() + MINUTE, "targetRecipient": discord.url(1), "payload": payload });
    let untitled = notification(json!({ "content": "hi", "applied_tags": [TAG] }));
    app.send("POST", "/api/schedule", untitled).await.is_error(400, "needs a `thread_name`");

    let titled = json!({ "content": "hi", "thread_name": "Weekly", "applied_tags": [TAG] });
    schedule(&app, notification(titled)).await;
    schedule(&app, notification(json!({ "content": "hi" }))).await;
    let has_both = async || (discord.channel().messages.len() == 2).then_some(());
    app.fast_forward(SECOND * 5, "both messages", has_both).await;
    let mut names = post_names(&discord);
    names.sort();
    assert_eq!(names, ["Bellhook", "Weekly"]);
}

#[tokio::test]
async fn a_wrong_thread_name_or_tag_in_a_url_is_refused() {
    let (app, discord) = start_with_forum().await;
    for (query, words) in [
        ("thread_id=general".into(), "must be a number"),
        (format!("thread_name={}", "a".repeat(101)), "1 to 100 characters"),
        ("applied_tags=alerts".into(), "numeric ids"),
    ] {
        let url = format!("{}?{query}", discord.url(1));
        let body =
            json!({ "event_types": ["a"], "delivery_method": "discord", "webhook_url": url });
        app.send("POST", "/subscribe", body).await.is_error(400, words);
    }
}
