//! `tests/stored/release-0.1.0` is a whole data folder that the released binary wrote, with the
//! keys of the tests. It has a queued retry, a dead letter, a source with a gap, rotated secrets,
//! and subscriptions in every status. Each of its URLs has `private-path` in it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bellhook_core::deliveries::{DeliveryRoute, PendingDelivery};
use bellhook_core::{Core, Hosting, Vault};
use bellhook_embedded::Embedded;
use bellhook_model::address::{Address, public_form};
use bellhook_model::settings::EnvironmentKind;
use bellhook_model::subscription::history::Actor;
use bellhook_model::{QueueName, Secret, Settings, Subscription, UserId};
use bellhook_ports::Budget;
use bellhook_tests::faults::{Faults, FaultyPorts};
use tempfile::TempDir;

use super::{IDENTITY, still_holds};
use crate::prelude::*;
use crate::support::passing_time::until_idle;

fn original(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("stored/release-0.1.0").join(name)
}

/// Returns the answers that the release gave, and the keys, paths and secrets that go with them.
fn recorded() -> Value {
    serde_json::from_slice(&fs::read(original("answers.json")).unwrap()).unwrap()
}

fn path_of(what: &str) -> String {
    text(&recorded()["paths"][what])
}

fn copy_of_the_folder() -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for name in ["bellhook.db", "admin-key", "encryption-key"] {
        fs::copy(original(name), copy.path().join(name)).unwrap();
    }
    copy
}

fn clock_at_recording() -> Arc<TestClock> {
    Arc::new(TestClock::starting_at(time(&recorded()["at"])))
}

/// Opens the folder, and returns the app and Ann's client. Production mode refuses the stored
/// loopback URLs, whose ports may now be another program's.
async fn open(folder: TempDir) -> (App, Api) {
    let settings = [IDENTITY, &[("BELLHOOK_ENV", "production")]].concat();
    let app = App::in_folder(folder, clock_at_recording(), &settings).await;
    let ann = Api::new(&app.base, &text(&recorded()["key"]));
    (app, ann)
}

async fn assert_answers_still_hold(ann: &Api) {
    for (path, then) in recorded()["answers"].as_object().unwrap() {
        let now = ann.get(path).await;
        assert!(still_holds(&now, then), "{path} was {then}, and is {now}");
    }
}

#[tokio::test]
async fn it_opens_whole_and_its_retry_and_dead_letter_arrive_signed_with_both_secrets() {
    let (mut app, ann) = open(copy_of_the_folder()).await;
    assert_answers_still_hold(&ann).await;

    ann.delete(&path_of("source")).await;
    ann.post(&format!("{}/cancel", path_of("pending")), "").await;
    app.restart_with(|settings| settings.environment = EnvironmentKind::Development).await;
    let ann = Api::new(&app.base, &ann.key);
    let receiver = Receiver::start().await;
    ann.patch(&path_of("retrying"), json!({ "webhook_url": receiver.url })).await;
    let dead_letter = text(&ann.get("/dead_letters").await["dead_letters"][0]["id"]);
    ann.post(&format!("/dead_letters/{dead_letter}/resend"), "").await;
    app.clock.advance(HOUR * 2);
    receiver.wait_for_numbers(0..2).await;

    // The official library refuses such an old timestamp, so the other signatures are checked.
    let secrets = &recorded()["secrets"]["subscription"];
    let headers = ["x-neotoma-signature-256-previous", "x-neotoma-signature-256"];
    for request in receiver.all() {
        for (position, header) in headers.into_iter().enumerate() {
            assert_eq!(request.header(header), request.body_signature(&text(&secrets[position])));
        }
    }
}

#[tokio::test]
async fn its_users_are_listed_found_and_named_and_their_dead_letters_shown_to_the_admin() {
    let (app, _) = open(copy_of_the_folder()).await;
    for path in ["/users", "/users?search=an"] {
        let ann = &app.get(path).await["users"][0];
        assert_eq!(ann["user_id"], "ann");
        assert_eq!(ann["created_at"], Value::Null);
    }
    let named = app.put("/users/ann", json!({ "name": "Ann" })).await;
    assert_ne!(named["events"], 0);

    eventually("the migration to list Ann's dead letter", async || {
        let page = app.send("GET", "/dashboard/dead-letters", "").await;
        page.text.contains("Act as ann").then_some(())
    })
    .await;
}

/// `messages.jsonl` has each kind of message in format 1 that the folder's own queues lack.
#[tokio::test]
async fn every_kind_of_queued_message_is_consumed_and_none_becomes_a_dead_letter() {
    let folder = copy_of_the_folder();
    let database = rusqlite::Connection::open(folder.path().join("bellhook.db")).unwrap();
    let insert = "INSERT INTO messages (queue, grp, due, body)
                  VALUES (?1 ->> 'queue', ?1 ->> 'group', 0, ?1) RETURNING id";
    let mut ids = Vec::<i64>::new();
    for message in include_str!("../../../stored/format-1/messages.jsonl").lines() {
        ids.push(database.query_row(insert, [message], |row| row.get(0)).unwrap());
    }

    let (app, ann) = open(folder).await;
    let mut find = database.prepare("SELECT 1 FROM messages WHERE id = ?1").unwrap();
    app.fast_forward(MINUTE, "the messages to leave their queues", async || {
        ids.iter().all(|id| !find.exists([id]).unwrap()).then_some(())
    })
    .await;
    assert_eq!(ann.get("/events/queued").await["event"]["data"]["to"], "a");
    let letters = ann.get("/dead_letters").await;
    assert_eq!(letters["dead_letters"].as_array().unwrap().len(), 1, "{letters}");
    assert!(still_holds(&letters, &recorded()["answers"]["/dead_letters"]), "{letters}");
    // A message that cannot be read at all has no user, and would be listed for `global`.
    assert_eq!(app.get("/dead_letters").await["dead_letters"], json!([]));
}

#[tokio::test]
async fn a_key_without_manage_sees_none_of_its_paths() {
    let (app, _) = open(copy_of_the_folder()).await;
    let reader = Api::new(&app.base, &text(&recorded()["read_key"]));
    app.core.migration.run(&Budget::of(WAIT_TIMEOUT)).await.unwrap();

    let mut paths: Vec<_> = recorded()["answers"].as_object().unwrap().keys().cloned().collect();
    paths.retain(|path| path != "/keys");
    paths.extend([
        "/events/paid".into(),
        format!("{}/deliveries", path_of("tripped")),
        format!("{}/executions", path_of("failed")),
    ]);
    for path in paths {
        let answer = reader.get(&path).await.to_string();
        assert!(!answer.contains("private-path") && !answer.contains("/webhooks/5"), "{answer}");
    }
}

#[tokio::test]
async fn its_recorded_answers_hide_the_old_path_after_the_url_is_changed() {
    let (app, _) = open(copy_of_the_folder()).await;
    let reader = Api::new(&app.base, &text(&recorded()["read_key"]));
    // The API would refuse a loopback URL in production mode.
    let receiver = Receiver::start().await;
    let user = "ann".parse().unwrap();
    let sealed = app.core.env.vault().seal(&user, &receiver.url);
    let change_url = |subscription: &mut Subscription| {
        let shown = public_form(&receiver.url);
        subscription.address = Some(Address { sealed: sealed.clone(), shown, by_admin: false });
        Ok(None)
    };
    let id = path_of("tripped").trim_start_matches("/subscriptions/").parse().unwrap();
    app.core.subscription_editor.change(&user, id, &Actor::Admin, change_url).await.unwrap();

    let deliveries_path = format!("{}/deliveries", path_of("tripped"));
    let deliveries = reader.get(&deliveries_path).await["deliveries"].take();
    let oldest = deliveries.as_array().unwrap().last().unwrap();
    let event_id = text(&oldest["event_id"]);
    for path in [
        format!("{deliveries_path}/{}/attempts/1", oldest["sequence"]),
        format!("{deliveries_path}?event_id={event_id}"),
        format!("/events/{event_id}"),
        deliveries_path,
    ] {
        let answer = reader.get(&path).await.to_string();
        assert!(answer.contains("(hidden)") && !answer.contains("private-path"), "{answer}");
    }
}

#[tokio::test]
async fn its_paused_and_tripped_subscriptions_count_towards_the_limit() {
    let (mut app, ann) = open(copy_of_the_folder()).await;
    app.restart_with(|settings| settings.max_subscriptions_per_user = 1).await;
    let ann = Api::new(&app.base, &ann.key);
    ann.patch(&path_of("retrying"), json!({ "active": false })).await;
    let fourth = ann.sse().await;
    ann.patch(&fourth.path, json!({ "active": false })).await;
    let fifth = json!({ "event_types": ["a"], "delivery_method": "sse" });
    ann.send("POST", "/subscribe", fifth).await.is_error(409, "4 subscriptions");
}

/// Returns the kinds of row that hold a URL's path unencrypted.
fn rows_with_a_clear_path(folder: &TempDir) -> Vec<String> {
    let query = "SELECT DISTINCT substr(partition, 1, instr(partition, '/') - 1) FROM rows
                 WHERE instr(CAST(value AS TEXT), 'private-path') ORDER BY 1";
    let database = rusqlite::Connection::open(folder.path().join("bellhook.db")).unwrap();
    let mut statement = database.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// These rows quote a receiver's answer, which repeated its path. The migration leaves them, because
/// the API hides the path and the rows expire.
const RECORDED_ANSWERS: [&str; 2] = ["attempts", "failures"];

#[tokio::test]
async fn the_migration_removes_clear_urls_despite_failures_and_a_wrong_key() {
    let folder = copy_of_the_folder();
    let before = rows_with_a_clear_path(&folder);
    assert_eq!(before, ["attempts", "failures", "history", "peers", "scheduled", "subscriptions"]);

    let clock = clock_at_recording();
    let embedded = Embedded::open(folder.path(), &QueueName::ids(), clock.clone()).unwrap();
    let faults = Arc::new(Faults::default());
    let ports = FaultyPorts::around(&embedded, faults.clone());
    let core_with_key = |key: &str| {
        let vault = Vault::new(&Secret::new(key));
        let settings = Settings::read(|_| None).unwrap();
        Core::new(ports.clone(), ports.clone(), clock.clone(), vault, settings, Hosting::Server)
    };
    let budget = Budget::of(WAIT_TIMEOUT);
    assert!(core_with_key("another key").migration.run(&budget).await.is_err());

    let core = core_with_key(fs::read_to_string(original("encryption-key")).unwrap().trim());
    for call in ["write history", "write subscriptions", "write peers", "write agenda"] {
        for phase in [Phase::Before, Phase::After] {
            faults.fail(call, phase, 1);
            assert!(core.migration.run(&budget).await.is_err(), "{call}");
        }
    }
    // The subscriptions were finished by an earlier run, so this one does not read them again.
    faults.fail("read subscriptions/ann", Phase::Before, 1);
    core.migration.run(&budget).await.unwrap();
    embedded.close().await;
    assert_eq!(rows_with_a_clear_path(&folder), RECORDED_ANSWERS);

    let (app, ann) = open(folder).await;
    assert_answers_still_hold(&ann).await;
    app.clock.advance(DAY * 91);
    ann.send("GET", &path_of("deleted"), "").await.is_error(404, "subscription");
    assert_eq!(ann.get(&format!("{}/history", path_of("discord"))).await["history"], json!([]));
}

#[tokio::test]
async fn the_migration_runs_unaided() {
    let (app, _) = open(copy_of_the_folder()).await;
    let is_done = async || (rows_with_a_clear_path(&app.folder) == RECORDED_ANSWERS).then_some(());
    eventually("the migration", is_done).await;
}

#[tokio::test]
async fn the_migration_runs_the_backlog_job_of_each_stopped_subscription() {
    let (app, ann) = open(copy_of_the_folder()).await;
    for name in ["tripped", "discord"] {
        let subscription = ann.get(&path_of(name)).await["subscription"].take();
        let user = text(&subscription["user_id"]).parse().unwrap();
        let id = text(&subscription["subscription_id"]).parse().unwrap();
        let time_to_copy =
            async || app.core.backlogs.get(&user, id).await.unwrap()?.progress.keep_at;
        eventually("the job to plan its copies", time_to_copy).await;
    }
    let owed = &ann.get(&path_of("tripped")).await["subscription"]["owed"];
    assert_eq!(owed["reason"], "tripped");
    assert!(owed["failed"].as_u64() >= Some(1), "{owed}");
}

#[tokio::test]
async fn events_that_are_six_days_old_at_the_upgrade_are_copied_before_they_leave_the_log() {
    let mut app = App::start().await;
    let receiver = Receiver::start().await;
    let hook = app.webhook(&receiver, json!({})).await;
    app.patch(&hook.path, json!({ "active": false })).await;
    app.publish_numbers(0..3).await;
    app.until("/events?limit=1", "/last_sequence", 3).await;
    until_idle(&app).await;

    // Version 0.1 had no backlog jobs, and no migration.
    app.stop().await;
    let database = rusqlite::Connection::open(app.folder.path().join("bellhook.db")).unwrap();
    let forget_backlogs = "DELETE FROM messages;
                           DELETE FROM rows WHERE partition LIKE 'backlog%' OR sort = 'migration-1'";
    database.execute_batch(forget_backlogs).unwrap();
    app.clock.advance(DAY * 6);
    app.restart().await;
    let user = UserId::global();
    let id = hook.id.parse().unwrap();
    let time_to_copy = async || app.core.backlogs.get(&user, id).await.unwrap()?.progress.keep_at;
    eventually("the job to plan its copies", time_to_copy).await;
    until_idle(&app).await;

    app.clock.advance(DAY * 2);
    app.patch(&hook.path, json!({ "active": true })).await;
    receiver.wait_for_numbers(0..3).await;
}

#[tokio::test]
async fn a_delivery_that_it_released_is_retried_and_leaves_the_list_once_delivered() {
    let app = App::start().await;
    let receiver = Receiver::answering(500).await;
    let hook = app.webhook(&receiver, json!({ "retry_schedule": [], "auto_resume": false })).await;
    // Held and failed deliveries share one list, and a failure is the simpler way onto it.
    let event_id = app.publish(json!({})).await;
    app.until_outcome(&event_id, "failed").await;
    app.patch(&hook.path, json!({ "retry_schedule": [1] })).await;
    until_idle(&app).await;

    let user = UserId::global();
    let id = hook.id.parse().unwrap();
    let subscription = app.core.subscriptions.get(&user, id).await.unwrap().unwrap();
    let version = app.core.users.head(&user).await.unwrap().version;
    let route = DeliveryRoute::to(&subscription, version).unwrap();
    let mut events = app.core.events.read_entries(&user, 0, 1, 1).await.unwrap();
    let origin = serde_json::from_value(json!("released")).unwrap();
    let released = PendingDelivery::new(events.remove(0).logged, origin, app.now());
    app.core.queues.send(&route.jobs(vec![released], app.now())).await.unwrap();
    receiver.wait_for(2).await;
    until_idle(&app).await;

    receiver.answer(200);
    app.clock.advance(MINUTE);
    app.until_outcome(&event_id, "delivered").await;
    let failed = format!("{}/deliveries?outcome=failed", hook.path);
    app.until(&failed, "/deliveries", json!([])).await;
}
