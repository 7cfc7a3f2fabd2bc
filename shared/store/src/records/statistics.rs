//! Counts by user and minute. They are for people to look at, so losing one fails nothing.

use std::ops::AddAssign;
use std::time::Duration;

use bellhook_model::{Timestamp, UserId};
use futures_util::TryStreamExt;
use serde::Serialize;
use utoipa::ToSchema;

use crate::layout::{self, ordered};
use crate::metrics::Metric;
use crate::ports::{Counters, Key, Range, Write};
use crate::{Result, Store};

const RETENTION: Duration = Duration::from_secs(25 * 3_600);

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident),*) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
        pub struct Counts { $($(#[$doc])* pub $name: i64),* }

        impl Counts {
            fn to_counters(self) -> Counters {
                let all = [$((stringify!($name), self.$name)),*].into_iter();
                all.filter(|(_, count)| *count != 0).map(|(name, count)| (name.into(), count)).collect()
            }

            fn from_counters(counters: &Counters) -> Self {
                Self { $($name: counters.get(stringify!($name)).copied().unwrap_or(0)),* }
            }
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counts!(
    /// Events left out of the log because it had their id.
    duplicates_skipped,
    delivered,
    /// From the queueing of each delivered event to the receiver's answer, summed.
    latency_ms,
    retried,
    failed
);

impl Store {
    pub async fn count(&self, user: &UserId, counts: Counts) {
        if counts == Counts::default() {
            return;
        }
        self.metrics.add(Metric::DeliveriesSucceeded, counts.delivered as u64);
        self.metrics.add(Metric::DeliveriesFailed, counts.failed as u64);
        let now = self.now();
        let key = Key::new(layout::statistics(user), ordered(now.seconds() as u64 / 60));
        if let Err(error) = self
            .table
            .transact(vec![Write::add(key, counts.to_counters()).until(now + RETENTION)])
            .await
        {
            tracing::warn!(%error, "statistics were not saved");
        }
    }

    /// Each minute since `since` in which something happened.
    pub async fn counts_by_minute(
        &self,
        user: &UserId,
        since: Timestamp,
    ) -> Result<Vec<(Timestamp, Counts)>> {
        let range = Range::all(layout::statistics(user)).from(ordered(since.seconds() as u64 / 60));
        let minute = |sort: &str| Timestamp::from_seconds(sort.parse::<i64>().unwrap_or(0) * 60);
        self.rows(range)
            .map_ok(|row| (minute(&row.key.sort), Counts::from_counters(&row.counters)))
            .try_collect()
            .await
    }
}
