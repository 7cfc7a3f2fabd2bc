//! The way in for other AWS services. Whoever IAM lets invoke it may publish for any user.
//!
//! It takes the body of `POST /events`, or an event as EventBridge delivers it.

use anyhow::{Result, ensure};
use bellhook_model::UserId;
use bellhook_model::ids::EventIdSeed;
use bellhook_model::json::{Canonical, Json};
use bellhook_model::publication::{BATCH_WRAPPING, Publication};
use bellhook_store::Store;

/// Answers as `POST /events` does.
pub async fn publish(store: &Store, payload: &str) -> Result<Canonical> {
    let mut body = Canonical::parse_wrapped(payload, BATCH_WRAPPING)?;
    if body.view().get("detail-type").is_some() {
        body = from_eventbridge(body.view())?;
    }
    let now = store.now();
    let events =
        Publication::new(body.view())?.events(&UserId::global(), EventIdSeed::new(now), now)?;
    let ids: Vec<_> = events.iter().map(|(_, event)| event.id()).collect();
    let answer = Canonical::of(&std::collections::BTreeMap::from([("event_ids", ids)]))?;
    store.accept(events).await?;
    Ok(answer)
}

/// EventBridge's id is kept, so that its retries are dropped as repeats.
fn from_eventbridge(event: Json<'_>) -> Result<Canonical> {
    ensure!(
        event.str_at("source").as_deref() != Some("bellhook"),
        "this event came from Bellhook, and would go round for ever; leave the source `bellhook` out of the rule"
    );
    let fields = [
        ("event_id", "id"),
        ("event_type", "detail-type"),
        ("timestamp", "time"),
        ("entity_type", "source"),
        ("entity_id", "resources.0"),
        ("data", "detail"),
    ];
    let members = fields
        .iter()
        .filter_map(|(ours, theirs)| Some(format!("\"{ours}\":{}", event.at(theirs)?.text())));
    Ok(Canonical::parse(&format!("{{{}}}", members.collect::<Vec<_>>().join(",")))?)
}
