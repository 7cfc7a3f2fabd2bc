//! Adds a closed tally's deliveries to its user's statistics and its subscription's health.

use bellhook_core::deliveries::DeliveryRepo;
use bellhook_core::statistics::StatisticsRepo;
use bellhook_core::subscriptions::SubscriptionRepo;
use bellhook_core::{Core, Result};
use bellhook_model::UserId;
use bellhook_model::tally::Tally;

use crate::progress::Progress;
use crate::wake_backlog::BacklogNotifier;

pub struct TallyCounter {
    deliveries: DeliveryRepo,
    statistics: StatisticsRepo,
    subscriptions: SubscriptionRepo,
    backlog_notifier: BacklogNotifier,
}

impl TallyCounter {
    pub fn new(core: &Core) -> Self {
        Self {
            deliveries: core.deliveries.clone(),
            statistics: core.statistics.clone(),
            subscriptions: core.subscriptions.clone(),
            backlog_notifier: BacklogNotifier::new(core),
        }
    }

    /// Safe to repeat, because a tally's counts have a row of their own.
    pub async fn count(&self, user: &UserId, tally: &Tally) -> Result<Progress> {
        let totals = self.deliveries.count_tally(tally).await?;
        let Some(last_delivered_at) = totals.last_delivered_at else { return Ok(Progress::Done) };
        self.statistics.put(user, tally.id, tally.opened_at, totals.counts).await?;
        let id = tally.subscription_id;
        let recorded = self.subscriptions.record_late_success(user, id, last_delivered_at).await?;
        if recorded.has_recovered {
            return self.backlog_notifier.after_recovery(user, id).await;
        }
        Ok(Progress::Done)
    }
}
