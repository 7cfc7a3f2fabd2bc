//! Searches a user's log, newest first.

use axum::extract::FromRef;
use bellhook_core::events::{EventRepo, LogEntry};
use bellhook_core::lists::ListRepo;
use bellhook_core::sources::SourceRepo;
use bellhook_core::subscriptions::SubscriptionRepo;
use bellhook_core::users::UserRepo;
use bellhook_model::{Event, Logged, SubscriptionId, UserId};
use bellhook_web::{ApiResult, Reader};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::allowance::Allowance;
use super::progress::Findings;
use super::text::SearchText;
use super::wanted::Wanted;
use crate::events::of_source::watched_sequences;
use crate::{App, paging};

/// A search for a delivery's id computes one hash for each event and each of these.
const MAX_SUBSCRIPTIONS_TRIED: usize = 100;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FoundEvent {
    pub sequence: u64,
    /// The path of a field that matched, such as `data.token.to`, or else `sequence` or `webhook-id`.
    pub found_in: String,
    pub event: Event,
}

#[derive(Clone)]
pub struct EventFinder {
    events: EventRepo,
    lists: ListRepo,
    sources: SourceRepo,
    subscriptions: SubscriptionRepo,
    users: UserRepo,
}

impl FromRef<App> for EventFinder {
    fn from_ref(app: &App) -> Self {
        Self {
            events: FromRef::from_ref(app),
            lists: FromRef::from_ref(app),
            sources: FromRef::from_ref(app),
            subscriptions: FromRef::from_ref(app),
            users: FromRef::from_ref(app),
        }
    }
}

impl EventFinder {
    /// A source's id finds the events that the source watches, and a delivery's id finds its event.
    pub async fn interpret<'a>(
        &self,
        user: &UserId,
        text: &'a SearchText,
    ) -> ApiResult<Wanted<'a>> {
        if let Ok(id) = text.lowercase().parse()
            && let Some(source) = self.sources.get(user, id).await?
        {
            return Ok(Wanted::Source(Box::new(source)));
        }
        // A delivery's id is always written with hyphens, unlike many other ids that parse as one.
        if let Ok(id) = text.lowercase().parse()
            && text.lowercase().contains('-')
            && self.find_by_id(user, text).await?.is_none()
        {
            let subscriptions = self.sending_subscriptions(user).await?;
            return Ok(Wanted::Delivery { text, id, subscriptions });
        }
        Ok(Wanted::of_text(text))
    }

    async fn sending_subscriptions(&self, user: &UserId) -> ApiResult<Vec<SubscriptionId>> {
        let tried = self.subscriptions.first(user, MAX_SUBSCRIPTIONS_TRIED).await?;
        let sending = tried.iter().filter(|subscription| subscription.method.is_outbound());
        Ok(sending.map(|subscription| subscription.id).collect())
    }

    /// An event that has the text as its id, or else as its number, comes first, however old it is.
    pub async fn find(
        &self,
        Reader(caller): &Reader,
        wanted: &Wanted<'_>,
        cursor: Option<&str>,
        limit: usize,
        mut allowance: Allowance,
    ) -> ApiResult<Findings<FoundEvent>> {
        let user = &caller.user;
        let before = paging::sequence(cursor)?;
        let end = self.users.head(user).await?.last_sequence + 1;
        let start = before.map_or(end, |before| before.min(end));
        let mut findings = Findings::new(limit, self.events.count(user).await?);
        move_to(&mut findings, start, end);

        let exact = self.find_exact(user, wanted, end).await?;
        let exact_sequence = exact.as_ref().map(|(logged, _)| logged.sequence);
        if let Some((logged, found_in)) = exact.filter(|_| cursor.is_none()) {
            add(&mut findings, logged, found_in.into());
            if findings.is_full() {
                return Ok(findings);
            }
        }

        let required_text = wanted.required_text();
        let from = start.saturating_sub(1);
        let mut scan = self.events.scan_backwards(user, from, &required_text).await?;
        while let Some(mut range) = scan.next_range().await? {
            range.candidates.retain(|entry| Some(entry.logged.sequence) != exact_sequence);
            self.keep_those_of_source(wanted, &mut range.candidates).await?;
            for LogEntry { logged, logged_at } in range.candidates {
                let Some(found_in) = wanted.find_in(&logged.event) else { continue };
                move_to(&mut findings, logged.sequence, end);
                findings.progress.back_to = Some(logged_at);
                add(&mut findings, logged, found_in);
                if findings.is_full() {
                    return Ok(findings);
                }
            }
            move_to(&mut findings, range.first, end);
            findings.progress.back_to = Some(range.first_logged_at);
            allowance.spend(range.bytes);
            if allowance.is_spent() {
                return Ok(findings);
            }
        }
        findings.finish();
        Ok(findings)
    }

    /// Returns the event that the text names, and what names it. The log stops before `end`.
    async fn find_exact(
        &self,
        user: &UserId,
        wanted: &Wanted<'_>,
        end: u64,
    ) -> ApiResult<Option<(Logged, &'static str)>> {
        let Wanted::Text(text) = wanted else { return Ok(None) };
        if let Some(logged) = self.find_by_id(user, text).await? {
            return Ok(Some((logged, "event_id")));
        }
        let Some(sequence) = text.sequence().filter(|sequence| *sequence < end) else {
            return Ok(None);
        };
        let numbered = self.events.read(user, sequence - 1, sequence, 1).await?.pop();
        Ok(numbered.map(|logged| (logged, "sequence")))
    }

    pub async fn last_sequence(&self, user: &UserId) -> ApiResult<u64> {
        Ok(self.users.head(user).await?.last_sequence)
    }

    /// Looks at up to `limit` events after the sequence number `after`. Returns the wanted ones,
    /// newest first, and the number to go on after.
    pub async fn find_after(
        &self,
        Reader(caller): &Reader,
        wanted: &Wanted<'_>,
        after: u64,
        limit: usize,
    ) -> ApiResult<(Vec<Logged>, u64)> {
        let last_sequence = self.last_sequence(&caller.user).await?;
        if after >= last_sequence {
            return Ok((Vec::new(), after));
        }
        let mut events = self.events.read(&caller.user, after, last_sequence, limit).await?;
        let through = events.last().map_or(last_sequence, |logged| logged.sequence);
        events.retain(|logged| wanted.find_in(&logged.event).is_some());
        events.reverse();
        Ok((events, through))
    }

    async fn find_by_id(&self, user: &UserId, text: &SearchText) -> ApiResult<Option<Logged>> {
        for id in text.possible_ids() {
            if let Some(logged) = self.events.find(user, id).await? {
                return Ok(Some(logged));
            }
        }
        Ok(None)
    }

    async fn keep_those_of_source(
        &self,
        wanted: &Wanted<'_>,
        entries: &mut Vec<LogEntry>,
    ) -> ApiResult<()> {
        let Wanted::Source(source) = wanted else { return Ok(()) };
        let events: Vec<_> = entries.iter().map(|entry| entry.logged.clone()).collect();
        let watched = watched_sequences(&self.lists, source, &events).await?;
        entries.retain(|entry| watched.contains(&entry.logged.sequence));
        Ok(())
    }
}

fn add(findings: &mut Findings<FoundEvent>, logged: Logged, found_in: String) {
    let Logged { sequence, event } = logged;
    let bytes = event.text().len();
    findings.push(FoundEvent { sequence, found_in, event }, bytes);
}

/// Records that the events from `position` up to `end` have been examined.
fn move_to(findings: &mut Findings<FoundEvent>, position: u64, end: u64) {
    findings.progress.searched = end.saturating_sub(position);
    findings.next_cursor = Some(position.to_string());
    if findings.progress.searched >= findings.progress.total {
        findings.finish();
    }
}
