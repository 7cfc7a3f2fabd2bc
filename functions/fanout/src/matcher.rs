//! From logged events to delivery jobs.

use std::collections::BTreeMap;

use bellhook_model::filter::Index;
use bellhook_model::{Logged, Subscription, UserId};
use bellhook_store::messages::{Envelope, Job, Origin, Pending, Route};
use bellhook_store::{Result, Store};

pub struct Matcher {
    pub version: u64,
    subscriptions: Vec<(Subscription, Route)>,
    index: Index,
}

impl Matcher {
    /// Paused and tripped subscriptions are kept: they may be owed an event from before they stopped.
    pub fn new(version: u64, subscriptions: Vec<Subscription>) -> Self {
        let routed =
            |subscription| Route::to(&subscription, version).map(|route| (subscription, route));
        let subscriptions: Vec<_> = subscriptions.into_iter().filter_map(routed).collect();
        let index = Index::new(subscriptions.iter().map(|(subscription, _)| &subscription.filter));
        Self { version, subscriptions, index }
    }

    pub async fn jobs(
        &self,
        store: &Store,
        user: &UserId,
        events: Vec<Logged>,
    ) -> Result<Vec<Envelope<Job>>> {
        let mut candidates = Vec::new();
        for logged in &events {
            let positions = self.index.candidates(&logged.event).into_iter();
            let live = positions
                .filter(|position| self.subscriptions[*position].0.was_live_at(logged.sequence));
            candidates.extend(live.map(|position| (position, logged)));
        }
        let filter = |position: usize| &self.subscriptions[position].0.filter;
        let questions = candidates
            .iter()
            .flat_map(|(position, logged)| filter(*position).memberships_needed(&logged.event));
        let memberships = store.memberships(user, questions.collect()).await?;

        let (now, mut owed) = (store.now(), BTreeMap::<_, Vec<_>>::new());
        for (position, logged) in candidates {
            if filter(position).matches(&logged.event, &memberships) {
                owed.entry(position).or_default().push(Pending::new(
                    logged.clone(),
                    Origin::Live,
                    now,
                ));
            }
        }
        Ok(owed
            .into_iter()
            .flat_map(|(position, owed)| self.subscriptions[position].1.jobs(owed, now))
            .collect())
    }
}
