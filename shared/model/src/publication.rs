//! Turns what an application publishes into events.

use std::fmt::Display;
use std::str::FromStr;

use crate::event::{NOTICE_PREFIX, STELLAR_PREFIX};
use crate::ids::EventIdSeed;
use crate::json::{BadJson, Canonical, CanonicalText, Json, MAX_DEPTH, Object};
use crate::{Event, Invalid, Timestamp, UserId};

pub const MAX_BATCH: usize = 1_000;

/// The levels that `{"events":[...]}` puts around an event.
pub const BATCH_WRAPPING: usize = 2;

/// Each field of a Bellhook event, with the path in an EventBridge event that supplies it.
const EVENTBRIDGE_FIELDS: [(&str, &str); 6] = [
    // EventBridge's id is kept, so that its retries are dropped as duplicates.
    ("event_id", "id"),
    ("event_type", "detail-type"),
    ("timestamp", "time"),
    ("entity_type", "source"),
    ("entity_id", "resources.0"),
    ("data", "detail"),
];

/// The body of `POST /events`: one event, or a batch as `{"events":[...]}`.
pub struct Publication<'a> {
    /// The events as they were sent, before validation and defaults.
    drafts: Vec<Object<'a>>,
    is_batch: bool,
}

impl<'a> Publication<'a> {
    /// `body` must come from [`CanonicalText::parse_wrapped`] with [`BATCH_WRAPPING`].
    pub fn new(body: Json<'a>) -> Result<Self, Invalid> {
        let Some(body) = Object::new(body) else {
            return Err(Invalid::new("", r#"send one event, or a batch as {"events":[...]}"#));
        };
        // A single event may have a field of its own called `events`.
        if body.get("event_type").is_none()
            && let Some(events) = body.get("events")
        {
            return Self::batch(&body, events);
        }
        Self::single(body)
    }

    fn single(event: Object<'a>) -> Result<Self, Invalid> {
        // Parsing allowed for a batch's extra levels, so the depth is checked again. Counting
        // brackets is much faster than measuring the depth, and settles it for most events.
        let json = event.json();
        let bracket_count = memchr::memchr2_iter(b'{', b'[', json.text().as_bytes()).count();
        if bracket_count > MAX_DEPTH && json.depth() > MAX_DEPTH {
            return Err(Invalid::new("", format!("the event {}", BadJson::TooDeep)));
        }
        Ok(Self { drafts: vec![event], is_batch: false })
    }

    fn batch(body: &Object<'a>, events: Json<'a>) -> Result<Self, Invalid> {
        if let Some((name, _)) = body.members().find(|(name, _)| name != "events") {
            return Err(Invalid::new(name, "belongs on each event, not beside `events`"));
        }
        let items: Vec<_> = events.items().take(MAX_BATCH + 1).collect();
        if !(1..=MAX_BATCH).contains(&items.len()) {
            let problem = format!("must be an array of 1 to {MAX_BATCH} events");
            return Err(Invalid::new("events", problem));
        }
        let mut drafts = Vec::with_capacity(items.len());
        for (position, item) in items.into_iter().enumerate() {
            let not_an_object = || Invalid::new(format!("events.{position}"), "must be an object");
            drafts.push(Object::new(item).ok_or_else(not_an_object)?);
        }
        Ok(Self { drafts, is_batch: true })
    }

    /// Whether the sender chose the id of any event.
    pub fn has_any_event_id(&self) -> bool {
        self.drafts.iter().any(|draft| draft.get("event_id").is_some_and(|id| !id.is_null()))
    }

    /// Validates the events and fills in their defaults. Each comes with its user, who is
    /// `default_user` unless the event names another.
    pub fn events(
        &self,
        default_user: &UserId,
        ids: EventIdSeed,
        now: Timestamp,
    ) -> Result<Vec<(UserId, Event)>, Invalid> {
        let now = now.to_string();
        let mut events = Vec::with_capacity(self.drafts.len());
        for (position, draft) in (0..).zip(&self.drafts) {
            let event = complete(draft, default_user, &ids.id(position), &now)
                .map_err(|invalid| self.locate(invalid, position))?;
            events.push(event);
        }
        Ok(events)
    }

    /// Makes an error say which event of a batch it is about.
    pub fn locate(&self, invalid: Invalid, position: u16) -> Invalid {
        if self.is_batch { invalid.within(&format!("events.{position}")) } else { invalid }
    }
}

/// Reads what another AWS service sent: the body of `POST /events`, or an EventBridge event.
pub fn from_aws(payload: &str, now: Timestamp) -> Result<Vec<(UserId, Event)>, Invalid> {
    let mut body = parse_body(payload)?;
    let is_from_eventbridge = body.view().get("detail-type").is_some();
    if is_from_eventbridge {
        body = convert_eventbridge_event(body.view())?;
    }
    let publication = Publication::new(body.view())?;
    publication.events(&UserId::global(), EventIdSeed::new(now), now)
}

fn parse_body(text: &str) -> Result<CanonicalText, Invalid> {
    CanonicalText::parse_wrapped(text, BATCH_WRAPPING)
        .map_err(|error| Invalid::new("", error.to_string()))
}

fn convert_eventbridge_event(event: Json<'_>) -> Result<CanonicalText, Invalid> {
    if event.str_at("source").as_deref() == Some("bellhook") {
        return Err(Invalid::new(
            "source",
            "is Bellhook, so this event would go round for ever; leave `bellhook` out of the rule",
        ));
    }
    let mut members = Vec::new();
    for (field, path) in EVENTBRIDGE_FIELDS {
        if let Some(value) = event.at(path) {
            members.push(format!(r#""{field}":{}"#, value.text()));
        }
    }
    parse_body(&format!("{{{}}}", members.join(",")))
}

/// Validates one event, and adds `event_id`, `timestamp` and `user_id` where they are absent or null.
fn complete(
    draft: &Object<'_>,
    default_user: &UserId,
    default_id: &str,
    now: &str,
) -> Result<(UserId, Event), Invalid> {
    let mut user = default_user.clone();
    let mut defaults =
        vec![("event_id", default_id), ("timestamp", now), ("user_id", default_user.as_str())];
    for (name, value) in draft.members().filter(|(_, value)| !value.is_null()) {
        if name == "user_id" {
            user = parse_field(&name, value)?;
        } else if name == "timestamp" {
            // The timestamp is only checked. The event keeps the text that was sent.
            parse_field::<Timestamp>(&name, value)?;
        }
        defaults.retain(|(field, _)| *field != name);
    }
    let json =
        Canonical::extend(draft, &defaults).map_err(|error| Invalid::new("", error.to_string()))?;
    let event = Event::new(json)?;
    check_not_reserved(event.event_type())?;
    Ok((user, event))
}

fn parse_field<T: FromStr<Err: Display>>(name: &str, value: Json<'_>) -> Result<T, Invalid> {
    let text = value.as_str().ok_or_else(|| Invalid::new(name, "must be a string"))?;
    text.parse::<T>().map_err(|error| Invalid::new(name, error.to_string()))
}

/// Stops an application from passing its event off as a contract event or a notice.
fn check_not_reserved(event_type: &str) -> Result<(), Invalid> {
    for prefix in [STELLAR_PREFIX, NOTICE_PREFIX] {
        if event_type.starts_with(prefix) {
            let problem =
                format!("types beginning `{prefix}` are Bellhook's own; use another prefix");
            return Err(Invalid::new("event_type", problem));
        }
    }
    Ok(())
}
