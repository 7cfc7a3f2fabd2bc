//! Does the work that outlasts a request: replays, probing tripped subscriptions, and emptying
//! deleted lists. Each chore saves its place, and queues itself again if there is more.

mod probe;
mod replay;

use std::time::Duration;

use async_trait::async_trait;
use bellhook_model::UserId;
use bellhook_store::messages::{Chore, Envelope};
use bellhook_store::ports::{Budget, Consumer, Incoming};
use bellhook_store::{Result, Store};
use futures_util::future::join_all;

pub struct Chores(pub Store);

enum Progress {
    Done,
    /// Go on with this, after this long.
    Later(Chore, Duration),
    /// The record that the chore is about is not there, or not there yet.
    Missing,
}

impl Chores {
    async fn run(&self, user: &UserId, chore: Chore, budget: &Budget) -> Result<()> {
        let store = &self.0;
        let progress = match &chore {
            Chore::Replay { subscription_id, replay_id, .. } => {
                replay::run(store, user, *subscription_id, *replay_id, budget).await?
            }
            Chore::Trip { subscription_id, trip, probes, asked_at } => {
                probe::run(store, user, *subscription_id, *trip, *probes, *asked_at).await?
            }
            Chore::EmptyList { name, .. } => loop {
                match store.empty_list(user, name).await? {
                    None => break Progress::Missing,
                    Some(true) => break Progress::Done,
                    Some(false) if budget.is_spent() => {
                        break Progress::Later(chore.clone(), Duration::ZERO);
                    }
                    Some(false) => {}
                }
            },
        };
        let age = store.now().since(chore.asked_at());
        match progress {
            Progress::Later(next, delay) => store.queue_chore(user, next, delay).await,
            Progress::Missing if age < Chore::PATIENCE => {
                store.queue_chore(user, chore, age.max(Chore::HEAD_START)).await
            }
            Progress::Done | Progress::Missing => Ok(()),
        }
    }
}

#[async_trait]
impl Consumer for Chores {
    async fn consume(&self, batch: Vec<Incoming>, budget: Budget) -> Vec<String> {
        let mut opened = self.0.open::<Chore>(batch).await;
        let run = async |(id, envelope): (String, Envelope<Chore>)| {
            let error = self.run(&envelope.user, envelope.body, &budget).await.err()?;
            tracing::warn!(%error, "a chore failed, and will be tried again");
            Some(id)
        };
        opened.failed.extend(join_all(opened.due.into_iter().map(run)).await.into_iter().flatten());
        opened.failed
    }
}
