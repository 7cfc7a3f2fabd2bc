use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::prelude::*;

#[tokio::test]
async fn the_demo_shows_verified_deliveries_and_a_link_that_signs_in() {
    let here = workplace();
    let mut demo = here.spawn(&["demo"]);
    let output = demo.wait_for("signature verified").await;
    assert!(output.contains(" XLM ") && !output.contains("REFUSED"), "{output}");
    let link = output.split_whitespace().find(|word| word.contains("/dashboard/enter")).unwrap();
    let once = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    assert!(once.get(link).send().await.unwrap().headers().contains_key("set-cookie"));
    assert!(demo.end("INT").await.success());
    assert!(!here.data().exists());
}

#[tokio::test]
async fn the_keys_are_private_and_a_second_process_is_refused() {
    let here = workplace().with("BELLHOOK_MAX_SUBSCRIPTION_PER_USER", "5");
    let (server, api) = here.serve().await;
    assert!(
        server.output().contains("did you mean BELLHOOK_MAX_SUBSCRIPTIONS_PER_USER")
            && !server.output().contains(&api.key)
    );
    let mode = |name| fs::metadata(here.data().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("admin-key"), mode("encryption-key")], [0o700, 0o600, 0o600]);
    here.run(&["serve"]).await.fails(1, "another Bellhook is using");
    api.publish(json!({})).await;
}

#[tokio::test]
async fn a_signal_lets_the_delivery_in_flight_finish() {
    for signal in ["INT", "TERM"] {
        let (here, receiver) = (workplace(), Receiver::start().await);
        receiver.delay(Duration::from_millis(700));
        let (mut server, api) = here.serve().await;
        api.webhook(&receiver, json!({})).await;
        let stream = api
            .stream(
                &api.subscribe(json!({ "delivery_method": "sse", "event_types": ["none"] })).await,
                None,
            )
            .await;
        let id = api.publish(json!({})).await;
        receiver.wait_for(1).await;
        assert!(server.end(signal).await.success());
        stream.ends().await;

        let (_server, api) = here.serve().await;
        assert_eq!(
            api.get(&format!("/events/{id}")).await["deliveries"][0]["outcome"],
            "delivered"
        );
        a_moment().await;
        assert_eq!(receiver.count(), 1);
    }
}

#[tokio::test]
async fn a_damaged_or_newer_file_is_refused_and_left_as_it_is() {
    let here = workplace();
    here.serve().await.0.end("TERM").await;
    let path = here.data().join("bellhook.db");
    let good = fs::read(&path).unwrap();
    let changed = |at: std::ops::Range<usize>, byte: u8| {
        let mut bytes = good.clone();
        bytes[at].fill(byte);
        bytes
    };
    let cases = [
        (changed(63..64, 9), "newer"),
        (changed(0..16, 0), "damaged"),
        (good[..5_000].to_vec(), "damaged"),
        (changed(4_096..good.len(), 0xab), "damaged"),
    ];
    for (bytes, words) in cases {
        fs::write(&path, &bytes).unwrap();
        here.run(&["serve"]).await.fails(1, words);
        assert!(fs::read(&path).unwrap() == bytes, "{words}");
    }
}

#[tokio::test]
async fn a_lost_encryption_key_or_a_bad_setting_stops_the_start() {
    let here = workplace();
    here.serve().await.0.end("TERM").await;
    here.clone()
        .with("BELLHOOK_ENCRYPTION_KEY", "not-the-one-that-was-used")
        .run(&["serve"])
        .await
        .fails(1, "another encryption key");
    here.clone().with("BELLHOOK_ENV", "prod").run(&["serve"]).await.fails(2, "BELLHOOK_ENV");
    here.clone()
        .with("BELLHOOK_SMTP_URL", "smtp://127.0.0.1:1")
        .run(&["serve"])
        .await
        .fails(2, "BELLHOOK_EMAIL_FROM");
    fs::remove_file(here.data().join("encryption-key")).unwrap();
    here.run(&["serve"]).await.fails(1, "restore its `encryption-key`");
    assert!(!here.data().join("encryption-key").exists());
}

#[tokio::test]
async fn a_backup_of_a_running_instance_can_be_served() {
    let (here, receiver) = (workplace(), Receiver::answering(500).await);
    let (_server, api) = here.serve().await;
    let hook = api.webhook(&receiver, json!({ "retry_schedule": [] })).await;
    api.publish_numbers(0..3).await;
    api.until("/statistics", "/total/failed", 3).await;
    let there = workplace();
    fs::create_dir(there.data()).unwrap();
    let here = here.with("BELLHOOK_URL", &api.base);
    here.run(&["backup", there.data().to_str().unwrap()]).await.ok();
    #[cfg(unix)]
    for folder in [here.data(), there.data()] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(
            fs::metadata(folder.join("bellhook.db")).unwrap().permissions().mode() & 0o77,
            0
        );
    }
    here.run(&["backup", there.data().to_str().unwrap()]).await.fails(1, "not empty");

    receiver.answer(200);
    let _restored = there.serve().await;
    assert_eq!(there.run(&["replay", &hook.id, "--failed"]).await.ok(), "Delivered 3 of 3.\n");
    assert!(receiver.all()[5].is_signed_with(&hook.secret));
}
