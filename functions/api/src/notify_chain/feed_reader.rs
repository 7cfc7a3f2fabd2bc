//! Reads the end of a user's event log, for the routes that list or search the latest events.

use axum::extract::FromRef;
use bellhook_core::Result;
use bellhook_core::events::EventRepo;
use bellhook_core::users::UserRepo;
use bellhook_model::UserId;

use super::feed_event::FeedEvent;
use crate::App;

/// How many of the log's latest events one request reads.
pub const MAX_EVENTS: usize = 10_000;

/// How many bytes of stored events one request reads.
const MAX_BYTES_READ: usize = 12 * 1024 * 1024;

pub struct LatestEvents {
    /// The events, newest first.
    pub events: Vec<FeedEvent>,
    /// Whether the whole log was read.
    pub is_complete: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Include {
    AllEvents,
    ContractEvents,
}

struct Wanted {
    include: Include,
    /// How many events to read, whether or not they are included.
    limit: usize,
    /// Reading stops once the included events may be this large as JSON.
    enough_bytes: usize,
}

pub struct FeedReader {
    event_repo: EventRepo,
    user_repo: UserRepo,
}

impl FromRef<App> for FeedReader {
    fn from_ref(app: &App) -> Self {
        Self { event_repo: EventRepo::from_ref(app), user_repo: UserRepo::from_ref(app) }
    }
}

impl FeedReader {
    /// Returns the contract events among the latest [`MAX_EVENTS`] events.
    pub async fn contract_events(&self, user: &UserId) -> Result<LatestEvents> {
        let include = Include::ContractEvents;
        self.read(user, Wanted { include, limit: MAX_EVENTS, enough_bytes: usize::MAX }).await
    }

    /// Returns the latest `limit` events, from contracts and from applications. It may leave out
    /// those that come after the first `enough_bytes` of JSON.
    pub async fn all_events(
        &self,
        user: &UserId,
        limit: usize,
        enough_bytes: usize,
    ) -> Result<LatestEvents> {
        self.read(user, Wanted { include: Include::AllEvents, limit, enough_bytes }).await
    }

    async fn read(&self, user: &UserId, wanted: Wanted) -> Result<LatestEvents> {
        let Wanted { include, limit, enough_bytes } = wanted;
        let mut next_sequence = self.user_repo.head(user).await?.last_sequence;
        let mut events = Vec::new();
        let mut events_read = 0;
        let mut bytes_read = 0;
        let mut bytes_included = 0;
        while events_read < limit && bytes_read < MAX_BYTES_READ && bytes_included < enough_bytes {
            let remaining = limit - events_read;
            let page = self.event_repo.read_backwards(user, next_sequence, remaining).await?;
            let Some(oldest) = page.last() else {
                return Ok(LatestEvents { events, is_complete: true });
            };
            next_sequence = oldest.sequence - 1;
            events_read += page.len();
            for logged in &page {
                bytes_read += logged.event.text().len();
                let event = match FeedEvent::of_contract(logged.sequence, &logged.event) {
                    Some(event) => event,
                    None if include == Include::ContractEvents => continue,
                    None => FeedEvent::of_application(logged.sequence, &logged.event),
                };
                bytes_included += event.max_json_bytes();
                events.push(event);
            }
        }
        Ok(LatestEvents { events, is_complete: next_sequence == 0 })
    }
}
