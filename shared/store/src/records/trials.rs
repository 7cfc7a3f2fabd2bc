//! A sample sent on request. It goes through the real queue, and its result comes back in a row.

use std::time::Duration;

use bellhook_model::ids::Token;
use bellhook_model::time::HOUR;
use bellhook_model::{Event, Logged, Subscription};

use super::deliveries::Step;
use crate::messages::{Origin, Pending, Route};
use crate::ports::Condition;
use crate::record::put;
use crate::{Result, Store, layout};

impl Store {
    /// `None` if there is no result within `patience`.
    pub async fn try_out(
        &self,
        subscription: &Subscription,
        event: Event,
        patience: Duration,
    ) -> Result<Option<Step>> {
        let (token, now) = (Token::random(), self.now());
        let Some(route) = Route::to(subscription, self.head(&subscription.user_id).await?.version)
        else {
            return Ok(None);
        };
        let sample = Pending::new(Logged { sequence: 0, event }, Origin::Test(token), now);
        self.send(&route.jobs(vec![sample], now)).await?;
        self.table.wait_for_change(&layout::trial(token), Condition::Absent, patience).await?;
        self.read(&layout::trial(token)).await
    }

    pub async fn report_trial(&self, token: Token, step: &Step) -> Result<()> {
        self.write_all(vec![put(layout::trial(token), step).until(step.at + HOUR)]).await
    }
}
