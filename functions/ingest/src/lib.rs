//! The way in for other AWS services. Whoever IAM lets invoke it may publish for any user.

use std::collections::BTreeMap;

use bellhook_model::json::Canonical;
use bellhook_model::publication::from_aws;
use bellhook_store::Store;

/// Answers as `POST /events` does.
pub async fn publish(store: &Store, payload: &str) -> anyhow::Result<Canonical> {
    let events = from_aws(payload, store.now())?;
    let ids: Vec<_> = events.iter().map(|(_, event)| event.id()).collect();
    let answer = Canonical::of(&BTreeMap::from([("event_ids", ids)]))?;
    store.accept(events).await?;
    Ok(answer)
}
