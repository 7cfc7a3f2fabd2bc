//! Turning what an application posts into events.

use crate::event::{NOTICE_PREFIX, STELLAR_PREFIX};
use crate::ids::EventIdSeed;
use crate::json::{BadJson, Canonical, Json, MAX_DEPTH};
use crate::{Event, Invalid, Timestamp, UserId};

pub const MAX_BATCH: usize = 1_000;

/// The levels that `{"events":[...]}` puts around an event.
pub const BATCH_WRAPPING: usize = 2;

/// One event, or `{"events":[...]}`, whose events are complete but for their defaults.
pub struct Publication<'a> {
    drafts: Vec<Json<'a>>,
    is_batch: bool,
}

impl<'a> Publication<'a> {
    /// `body` is to be parsed with [`BATCH_WRAPPING`].
    pub fn new(body: Json<'a>) -> Result<Self, Invalid> {
        if !body.is_object() {
            return Err(Invalid::new("", r#"send one event, or a batch as {"events":[...]}"#));
        }
        let batch = body.get("event_type").map_or_else(|| body.get("events"), |_| None);
        let Some(batch) = batch else {
            let containers = memchr::memchr2_iter(b'{', b'[', body.text().as_bytes());
            if containers.count() > MAX_DEPTH && body.depth() > MAX_DEPTH {
                return Err(Invalid::new("", format!("the event {}", BadJson::TooDeep)));
            }
            return Ok(Self { drafts: vec![body], is_batch: false });
        };
        if let Some((name, _)) = body.members().find(|(name, _)| name != "events") {
            return Err(Invalid::new(name, "belongs on each event, not beside `events`"));
        }
        let drafts: Vec<_> = batch.items().take(MAX_BATCH + 1).collect();
        if !(1..=MAX_BATCH).contains(&drafts.len()) {
            let problem = format!("must be an array of 1 to {MAX_BATCH} events");
            return Err(Invalid::new("events", problem));
        }
        Ok(Self { drafts, is_batch: true })
    }

    /// Each event with its owner, which is `default_user` unless the event names one.
    pub fn events(
        &self,
        default_user: &UserId,
        ids: EventIdSeed,
        now: Timestamp,
    ) -> Result<Vec<(UserId, Event)>, Invalid> {
        let now = now.to_string();
        let complete = |(position, draft): (u16, &Json<'_>)| {
            complete(*draft, default_user, &ids.id(position), &now).map_err(|invalid| {
                if self.is_batch { invalid.within(&format!("events.{position}")) } else { invalid }
            })
        };
        (0..).zip(&self.drafts).map(complete).collect()
    }
}

/// What another AWS service sent: the body of `POST /events`, or an event from EventBridge.
pub fn from_aws(payload: &str, now: Timestamp) -> Result<Vec<(UserId, Event)>, Invalid> {
    let parse = |text: &str| {
        Canonical::parse_wrapped(text, BATCH_WRAPPING)
            .map_err(|error| Invalid::new("", error.to_string()))
    };
    let mut body = parse(payload)?;
    if body.view().get("detail-type").is_some() {
        if body.view().str_at("source").as_deref() == Some("bellhook") {
            return Err(Invalid::new(
                "source",
                "is Bellhook, so this event would go round for ever; leave `bellhook` out of the rule",
            ));
        }
        // EventBridge's id is kept, so that its retries are dropped as repeats.
        let fields = [
            ("event_id", "id"),
            ("event_type", "detail-type"),
            ("timestamp", "time"),
            ("entity_type", "source"),
            ("entity_id", "resources.0"),
            ("data", "detail"),
        ];
        let members = fields.iter().filter_map(|(ours, theirs)| {
            Some(format!("\"{ours}\":{}", body.view().at(theirs)?.text()))
        });
        body = parse(&format!("{{{}}}", members.collect::<Vec<_>>().join(",")))?;
    }
    Publication::new(body.view())?.events(&UserId::global(), EventIdSeed::new(now), now)
}

fn complete(
    draft: Json<'_>,
    default_user: &UserId,
    default_id: &str,
    now: &str,
) -> Result<(UserId, Event), Invalid> {
    if !draft.is_object() {
        return Err(Invalid::new("", "must be an object"));
    }
    let mut user = default_user.clone();
    let mut defaults =
        vec![("event_id", default_id), ("timestamp", now), ("user_id", default_user.as_str())];
    for (name, value) in draft.members().filter(|(_, value)| !value.is_null()) {
        let text = || value.as_str().ok_or_else(|| Invalid::new(&*name, "must be a string"));
        let invalid = |problem: &dyn std::error::Error| Invalid::new(&*name, problem.to_string());
        match &*name {
            "user_id" => user = text()?.parse().map_err(|problem| invalid(&problem))?,
            "timestamp" => _ = text()?.parse::<Timestamp>().map_err(|problem| invalid(&problem))?,
            _ => {}
        }
        defaults.retain(|(default, _)| *default != name);
    }
    let json = Canonical::extend(draft, &defaults).map_err(|e| Invalid::new("", e.to_string()))?;
    let event = Event::new(json)?;
    let reserved = [STELLAR_PREFIX, NOTICE_PREFIX];
    if let Some(prefix) = reserved.iter().find(|prefix| event.event_type().starts_with(**prefix)) {
        let problem = format!("types beginning `{prefix}` are Bellhook's own; use another prefix");
        return Err(Invalid::new("event_type", problem));
    }
    Ok((user, event))
}
