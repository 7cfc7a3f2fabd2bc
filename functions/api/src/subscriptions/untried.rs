//! Lists the events in a backlog's waiting rows that have had no attempt yet.

use std::collections::BTreeMap;

use bellhook_core::Result;
use bellhook_core::backlogs::{BacklogRepo, held_delivery};
use bellhook_core::events::{EventRepo, LogEntry};
use bellhook_model::delivery::DeliveryRecord;
use bellhook_model::{Logged, Subscription};

/// Returns the last `limit` of them before the sequence number `before`, as held deliveries.
pub(super) async fn list_untried(
    backlog_repo: &BacklogRepo,
    event_repo: &EventRepo,
    subscription: &Subscription,
    before: u64,
    limit: usize,
) -> Result<Vec<DeliveryRecord>> {
    // Ready rows are few, because events wait in the log once a receiver falls behind.
    let rows = backlog_repo.all_ready_rows(subscription.id).await?;
    let mut queued_times = BTreeMap::new();
    for delivery in rows.iter().flat_map(|row| &row.deliveries) {
        // A delivery that is being retried or sent again has a record of its own.
        if delivery.retry_at.is_none() && !delivery.origin.may_be_listed() {
            for sequence in &delivery.sequences {
                queued_times.insert(*sequence, delivery.queued_at);
            }
        }
    }

    let newest_first = queued_times.range(..before).rev();
    let sequences = newest_first.take(limit).map(|(sequence, _)| *sequence).collect();
    let mut records = Vec::new();
    for (sequence, event) in event_repo.find_by_sequence(&subscription.user_id, sequences).await? {
        let logged = Logged { sequence, event };
        records.push(held_delivery(LogEntry { logged, logged_at: queued_times[&sequence] }));
    }
    Ok(records)
}
