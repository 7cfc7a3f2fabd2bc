//! Reads the events in a file's text. An error names the line to correct.

use std::collections::HashMap;

use bellhook_model::ids::{EventIdSeed, derived_event_id, digest};
use bellhook_model::json::{Canonical, Object};
use bellhook_model::publication::Publication;
use bellhook_model::{Invalid, Timestamp, UserId};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::syntax;
use crate::body::BYTE_ORDER_MARK;

/// The body of a batch request to `POST /events`, which a file may hold too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch<'a> {
    #[serde(borrow)]
    events: Vec<&'a RawValue>,
}

/// Parses and validates every event in `text`, and gives an id to each event that has none.
///
/// The ids are derived from the events and `salt`, so the same input gets the same ids again.
pub fn read_events(text: &str, salt: &str) -> Result<Vec<Canonical>, Invalid> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    let mut events = Events::default();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let unread = text[values.byte_offset()..].trim_start();
        let value = match values.next() {
            None => break,
            Some(Ok(value)) => value,
            Some(Err(error)) => {
                let error = syntax::explain(text, unread, &error);
                let problem = format!("is not valid JSON: {}", error.cause);
                return Err(error_at(text, error.location, &problem));
            }
        };
        for event in split_batch(value) {
            let event = event.get();
            events.add(event).map_err(|invalid| error_at(text, event, &invalid.to_string()))?;
        }
    }
    if events.list.is_empty() {
        return Err(Invalid::new("", "holds no events"));
    }
    Ok(add_missing_ids(events.list, salt))
}

/// Returns an error for the line on which `part` begins. `part` must be a slice of `text`.
fn error_at(text: &str, part: &str, problem: &str) -> Invalid {
    let offset = part.as_ptr().addr() - text.as_ptr().addr();
    let line = text[..offset].matches('\n').count() + 1;
    Invalid::new(format!("line {line}"), format!("{problem}; nothing was sent"))
}

/// Returns the events of an array or a [`Batch`]. Any other value is taken to be one event.
fn split_batch(value: &RawValue) -> Vec<&RawValue> {
    let text = value.get();
    let events = if text.starts_with('[') {
        serde_json::from_str(text)
    } else {
        serde_json::from_str::<Batch<'_>>(text).map(|batch| batch.events)
    };
    events.unwrap_or_else(|_| vec![value])
}

/// The events that have been read so far.
#[derive(Default)]
struct Events {
    list: Vec<Canonical>,
    /// The position in `list` of the first event with each id.
    positions: HashMap<UserEventId, usize>,
}

/// An event id is unique only among one user's events.
#[derive(PartialEq, Eq, Hash)]
struct UserEventId {
    user_id: Option<String>,
    event_id: String,
}

impl Events {
    fn add(&mut self, text: &str) -> Result<(), Invalid> {
        let event = validate(text)?;
        self.claim_id(&event)?;
        self.list.push(event);
        Ok(())
    }

    /// Fails if a different event has the same id, because the API would keep only the first.
    fn claim_id(&mut self, event: &Canonical) -> Result<(), Invalid> {
        let Some(event_id) = event.view().str_at("event_id") else { return Ok(()) };
        let user_id = event.view().str_at("user_id").map(String::from);
        let key = UserEventId { user_id, event_id: event_id.to_string() };
        let Some(&first) = self.positions.get(&key) else {
            self.positions.insert(key, self.list.len());
            return Ok(());
        };
        if self.list[first] == *event {
            return Ok(());
        }
        let problem =
            format!("another event has the event_id `{event_id}`, so this one would be dropped");
        Err(Invalid::new("", problem))
    }
}

/// Parses one event, and checks it by the rules that the API will apply.
fn validate(text: &str) -> Result<Canonical, Invalid> {
    let event = Canonical::parse(text).map_err(|error| Invalid::new("", error.to_string()))?;
    if event.view().get("event_type").is_none() {
        return Err(Invalid::new("", "an event is an object with an `event_type`"));
    }
    // Only the errors matter here, so any user and any time will do.
    let any_time = Timestamp::EPOCH;
    let publication = Publication::new(event.view())?;
    publication.events(&UserId::global(), EventIdSeed::new(any_time), any_time)?;
    Ok(event)
}

/// Derives each missing id from a digest of the whole file and the event's position in it.
fn add_missing_ids(mut events: Vec<Canonical>, salt: &str) -> Vec<Canonical> {
    let mut contents: Vec<_> = events.iter().map(|event| event.text().as_bytes()).collect();
    contents.push(salt.as_bytes());
    let file_digest = digest(&contents);

    for (position, event) in events.iter_mut().enumerate() {
        if event.view().str_at("event_id").is_none() {
            let id = derived_event_id(&[&file_digest, &(position as u64).to_be_bytes()]);
            let object = Object::new(event.view()).expect("the event was validated");
            *event = Canonical::extend(&object, &[("event_id", &id)]).expect("an id is a string");
        }
    }
    events
}
