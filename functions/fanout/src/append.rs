//! Getting each event into the log exactly once.

use std::collections::{BTreeMap, HashMap};

use bellhook_model::ids::Token;
use bellhook_model::{Logged, UserId};
use bellhook_store::records::log::Arrival;
use bellhook_store::{Contention, Error, Result, Store, TRAIL};

#[derive(Default)]
pub struct Appended {
    /// The events that are owed deliveries, by the version of the subscriptions that they met.
    pub by_version: BTreeMap<u64, Vec<Logged>>,
    pub duplicates: i64,
}

pub async fn all(store: &Store, user: &UserId, arrivals: Vec<Arrival>) -> Result<Appended> {
    let mut appended = Appended::default();
    // Any of the copies of an id may be the one that an earlier run put in the log.
    let (mut tokens, mut firsts) = (HashMap::<String, Vec<Token>>::new(), Vec::new());
    for arrival in arrivals {
        let seen = tokens.entry(arrival.event.id().into()).or_default();
        seen.push(arrival.token);
        if seen.len() == 1 { firsts.push(arrival) } else { appended.duplicates += 1 }
    }

    let mut head = store.head_to_change(user).await?;
    for mut segment in Arrival::segments(firsts) {
        let mut contention = Contention::default();
        // Repeats are rare, so the markers are read only when the write says that there is one.
        while !segment.is_empty() {
            match store.append(user, &mut head, &segment).await {
                Ok(logged) => {
                    let ids = || {
                        logged.iter().map(|logged| logged.event.id()).collect::<Vec<_>>().join(" ")
                    };
                    tracing::debug!(target: TRAIL, event_ids = ids(), last_sequence = head.last_sequence, "logged");
                    appended.by_version.entry(head.version).or_default().extend(logged);
                    break;
                }
                Err(Error::Conflict) => {}
                Err(error) => return Err(error),
            }
            let ids: Vec<_> = segment.iter().map(|arrival| arrival.event.id()).collect();
            let markers = store.markers(user, &ids).await?;
            if markers.iter().all(Option::is_none) {
                contention.back_off().await?;
            }
            head = store.head(user).await?;
            for (arrival, marker) in std::mem::take(&mut segment).into_iter().zip(markers) {
                match marker {
                    None => segment.push(arrival),
                    // The same message again: its deliveries may never have been queued.
                    Some(marker) if tokens[arrival.event.id()].contains(&marker.token) => {
                        let logged = match marker.token == arrival.token {
                            true => {
                                Some(Logged { sequence: marker.sequence, event: arrival.event })
                            }
                            false => store.find_event(user, arrival.event.id()).await?,
                        };
                        appended.by_version.entry(head.version).or_default().extend(logged);
                    }
                    Some(_) => appended.duplicates += 1,
                }
            }
        }
    }
    Ok(appended)
}
