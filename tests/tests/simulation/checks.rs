//! The promises, checked once the trouble has stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use bellhook_model::scheduled::{Scheduled, Stage};
use bellhook_model::time::MINUTE;
use bellhook_tests::{Value, each, json, text};
use tokio::time::sleep;

use crate::network::CONTRACT_EVENTS;
use crate::users::{RECEIVERS, Story};
use crate::world::World;

fn texts(list: &Value, field: &str) -> Vec<String> {
    each(list, field).as_array().unwrap().iter().map(text).collect()
}

pub async fn all(world: &World, story: Story) {
    let api = &story.api;
    world.trouble.store(0, Relaxed);
    world.receivers_are_well.store(true, Relaxed);
    sleep(MINUTE * 5).await;
    story.network.stop_polling();
    let dead_letters = texts(&api.get("/dead_letters").await["dead_letters"], "id");
    for id in &dead_letters {
        api.call("POST", &format!("/dead_letters/{id}/resend"), json!({})).await.unwrap();
    }
    sleep(MINUTE * 3).await;
    for path in &story.subscriptions {
        api.call("PATCH", path, json!({ "active": true })).await.unwrap();
    }
    sleep(MINUTE * 15).await;

    the_log_has_each_event_once(&story, dead_letters.is_empty()).await;
    let mut owed = the_log_has_each_contract_event_once(&story, dead_letters.is_empty()).await;
    owed.extend(story.accepted.concat());
    each_event_is_delivered_or_listed_and_can_be_sent_again(world, &story, owed).await;
    notifications_keep_to_the_rules(world, &story).await;
}

async fn the_log_has_each_event_once(story: &Story, expects_order: bool) {
    let whole = story.api.get("/events?limit=1000").await;
    assert_eq!(
        whole["sequences"],
        (1..=whole["last_sequence"].as_u64().unwrap()).collect::<Value>(),
        "the log has a hole"
    );
    let ours = story.api.get("/events?limit=1000&event_type=simulated").await;
    let logged = texts(&ours["events"], "event_id");
    for (publisher, accepted) in story.accepted.iter().enumerate() {
        let mut of_publisher: Vec<_> =
            logged.iter().filter(|id| id.starts_with(&format!("{publisher}-"))).cloned().collect();
        // A dead letter that is sent again enters the log late.
        if !expects_order {
            of_publisher.sort();
        }
        assert_eq!(
            &of_publisher, accepted,
            "an accepted event is missing, repeated or out of order"
        );
    }
    assert_eq!(
        json!(*story.streamed.lock()),
        ours["sequences"],
        "the stream does not follow the log"
    );
}

/// Returns their ids.
async fn the_log_has_each_contract_event_once(
    story: &Story,
    expects_order: bool,
) -> BTreeSet<String> {
    let events = &story.api.get("/events?limit=1000&event_type=stellar.*").await["events"];
    let mut values = texts(&each(events, "data"), "value");
    if !expects_order {
        values.sort();
    }
    let emitted: Vec<_> = (0..CONTRACT_EVENTS).map(|n| n.to_string()).collect();
    assert_eq!(values, emitted, "a contract's event is missing, repeated or out of order");
    texts(events, "event_id").into_iter().collect()
}

async fn each_event_is_delivered_or_listed_and_can_be_sent_again(
    world: &World,
    story: &Story,
    owed: BTreeSet<String>,
) {
    let delivered = |address: &str| {
        world
            .sent
            .lock()
            .iter()
            .filter(|sent| sent.address == address && sent.was_accepted)
            .map(|sent| sent.id.clone())
            .collect::<BTreeSet<_>>()
    };
    for (path, address) in story.subscriptions.iter().zip(RECEIVERS) {
        let mut accounted_for = delivered(address);
        accounted_for.extend(texts(
            &story.api.get(&format!("{path}/deliveries?outcome=failed")).await["deliveries"],
            "event_id",
        ));
        assert_eq!(
            accounted_for, owed,
            "an event was neither delivered to {address} nor listed as failed"
        );
        story.api.call("POST", &format!("{path}/replay"), json!({ "failed": true })).await.unwrap();
        sleep(MINUTE * 3).await;
        assert_eq!(delivered(address), owed, "a failure at {address} could not be sent again");
    }
    let mut ids = BTreeMap::new();
    for sent in world.sent.lock().iter() {
        assert_eq!(
            *ids.entry((&sent.address, &sent.id)).or_insert(&sent.delivery_id),
            &sent.delivery_id,
            "a repeat had another id"
        );
    }
}

async fn notifications_keep_to_the_rules(world: &World, story: &Story) {
    use Stage::{Cancelled, Completed, Failed, Pending, Processing};
    let (mut stages, mut claims) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
    for (_, value) in
        world.table.history.lock().iter().filter(|(key, _)| key.partition.starts_with("scheduled/"))
    {
        let Scheduled { id, stage, archived_at, .. } = serde_json::from_slice(&value[1..]).unwrap();
        let is_legal = match (stages.insert(id.to_string(), stage), stage) {
            (None | Some(Pending), Pending)
            | (Some(Pending), Processing | Cancelled)
            | (Some(Processing), Pending | Completed | Failed) => archived_at.is_none(),
            (before, after) => before == Some(after) && after.is_final(),
        };
        assert!(is_legal, "{id} moved illegally to {stage:?}");
        *claims.entry(id.to_string()).or_default() += usize::from(stage == Processing);
    }
    assert!(stages.values().all(|stage| stage.is_final()), "a notification is stuck: {stages:?}");
    assert_eq!(
        story.api.get("/api/archive").await["total"],
        stages.len(),
        "the counts have drifted"
    );

    let sent = world.sent.lock();
    for notification in &story.notifications {
        let sends: Vec<_> = sent.iter().filter(|sent| sent.id == notification.id).collect();
        assert!(sends.iter().all(|sent| sent.at >= notification.due), "a notification was early");
        assert!(
            sends.iter().all(|sent| notification
                .cancelled_at
                .is_none_or(|cancelled_at| sent.at <= cancelled_at)),
            "a cancelled notification was sent"
        );
        assert!(
            sends.len() <= claims[&notification.id],
            "a notification was sent without a claim of its own"
        );
        assert!(
            stages[&notification.id] != Completed || sends.iter().any(|sent| sent.was_accepted),
            "completed, and never accepted"
        );
    }
}
