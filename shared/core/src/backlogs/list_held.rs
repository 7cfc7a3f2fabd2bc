//! Lists the events that wait in the log for a subscription. Nothing is stored about them,
//! so they are found by reading the log.

use bellhook_model::Subscription;
use bellhook_model::backlog::Progress;
use bellhook_model::delivery::{DeliveryRecord, NOT_ACTIVE, Outcome, Step};
use bellhook_model::replay::SequenceRange;
use bellhook_ports::Result;

use super::read_log::LogReader;
use super::repo::BacklogRepo;
use crate::events::LogEntry;
use crate::users::UserRepo;

/// The log is read forwards, so it is gone through backwards in windows of this many events.
const WINDOW: u64 = 250;
const MAX_WINDOWS: usize = 12;

#[derive(Default)]
pub struct HeldPage {
    /// Newest first.
    pub deliveries: Vec<DeliveryRecord>,
    /// The events before this sequence number have not been looked at.
    pub next: Option<u64>,
}

/// Returns held events before the sequence number `before`. It stops once it has `wanted` or more.
pub async fn list_held(
    backlogs: &BacklogRepo,
    log: &LogReader,
    users: &UserRepo,
    subscription: &Subscription,
    before: u64,
    wanted: usize,
) -> Result<HeldPage> {
    let mut page = HeldPage::default();
    if !subscription.can_have_deliveries() {
        return Ok(page);
    }
    let user = &subscription.user_id;
    let progress = backlogs.get(user, subscription.id).await?.unwrap_or_default().progress;
    let mut through = users.head(user).await?.last_sequence.min(before.saturating_sub(1));
    let ranges = subscription.log_ranges();
    let mut windows_read = 0;
    while let Some(range) = ranges.unread(progress.cursor, through).last() {
        if page.deliveries.len() >= wanted || windows_read == MAX_WINDOWS {
            page.next = Some(range.through + 1);
            break;
        }
        let after = range.after.max(range.through.saturating_sub(WINDOW));
        let window = SequenceRange { after, through: range.through };
        let entries = read_window(log, subscription, &progress, window).await?;
        page.deliveries.extend(entries.into_iter().rev().map(held_delivery));
        through = after;
        windows_read += 1;
    }
    Ok(page)
}

async fn read_window(
    log: &LogReader,
    subscription: &Subscription,
    progress: &Progress,
    mut window: SequenceRange,
) -> Result<Vec<LogEntry>> {
    let mut entries = Vec::new();
    while !window.is_empty() {
        let page = log.page(subscription, &progress.kept, window, WINDOW as usize).await?;
        window.after = page.through;
        entries.extend(page.entries);
    }
    // A probe has taken these, so they have records of their own.
    entries.retain(|entry| !progress.claimed_ahead.contains(&entry.logged.sequence));
    Ok(entries)
}

/// Returns the record that stands for an event that waits.
pub fn held_delivery(entry: LogEntry) -> DeliveryRecord {
    let step = Step {
        at: entry.logged_at,
        outcome: Outcome::Held,
        exchange: None,
        reason: Some(NOT_ACTIVE.into()),
        next_attempt_at: None,
    };
    DeliveryRecord {
        sequence: entry.logged.sequence,
        event_id: entry.logged.event.id().into(),
        event_type: entry.logged.event.event_type().into(),
        steps: vec![step],
        was_delivered_earlier: false,
    }
}
