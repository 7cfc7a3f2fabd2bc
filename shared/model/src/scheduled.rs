//! A notification that is sent at a set time, and the moves that it can make.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::ScheduleId;
use crate::json::Canonical;
use crate::subscription::{Address, Method};
use crate::text::shorten;
use crate::tries::Tries;
use crate::{Settings, Timestamp, UserId};

pub const MAX_PAYLOAD_BYTES: usize = 64 * 1024;

/// Retrying by hand can go on without end, so only the latest executions are kept.
const MAX_EXECUTIONS: usize = 100;

/// Older ones keep only the start of their texts, so that all fit in a row beside the payload.
const WHOLE_EXECUTIONS: usize = 20;
const SHORTENED_LENGTH: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Stage {
    #[serde(alias = "pending")]
    Pending,
    #[serde(alias = "processing")]
    Processing,
    #[serde(alias = "completed")]
    Completed,
    #[serde(alias = "failed")]
    Failed,
    #[serde(alias = "cancelled")]
    Cancelled,
}

impl Stage {
    pub const ALL: [Self; 5] =
        [Self::Pending, Self::Processing, Self::Completed, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Processing => "PROCESSING",
            Self::Completed => "COMPLETED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Processing)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ExecutionStatus {
    Success,
    Retry,
    Failed,
    /// The user's preferences have the channel turned off.
    Skipped,
}

/// One entry of the execution log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    pub execution_attempt: u32,
    pub execution_time: Timestamp,
    pub status: ExecutionStatus,
    pub error_message: Option<String>,
    pub response_status: Option<u16>,
    /// The start of the answer.
    pub response_data: Option<String>,
    pub duration_ms: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scheduled {
    pub id: ScheduleId,
    pub user_id: UserId,
    pub method: Method,
    pub address: Address,
    /// The same for all of a user's notifications to one recipient.
    pub group: String,
    pub payload: Canonical,
    pub metadata: Option<Canonical>,
    pub event_id: Option<String>,
    pub contract_address: Option<String>,
    pub execute_at: Timestamp,
    /// From 1, the most urgent, to 10.
    pub priority: u8,
    /// Tries after the first.
    pub max_retries: u32,

    pub stage: Stage,
    /// A job may claim the notification only at the generation that it was queued for.
    pub generation: u64,
    /// While pending, when it is next tried. While processing, when the lock expires.
    pub due_at: Timestamp,
    pub tries: Tries,
    pub executions: Vec<Execution>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub acknowledged_at: Option<Timestamp>,
    pub archived_at: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
#[error("the notification is {}, and only one that is {} can be {}", .is.name(), .must_be.name(), .to_be)]
pub struct IllegalMove {
    is: Stage,
    must_be: Stage,
    to_be: &'static str,
}

impl Scheduled {
    fn require(&self, must_be: Stage, to_be: &'static str) -> Result<(), IllegalMove> {
        (self.stage == must_be).then_some(()).ok_or(IllegalMove { is: self.stage, must_be, to_be })
    }

    fn enter(&mut self, stage: Stage, due_at: Timestamp, now: Timestamp) {
        (self.stage, self.due_at, self.generation) = (stage, due_at, self.generation + 1);
        (self.finished_at, self.updated_at) = (stage.is_final().then_some(now), now);
    }

    pub fn cancel(&mut self, now: Timestamp) -> Result<(), IllegalMove> {
        if self.stage != Stage::Cancelled {
            self.require(Stage::Pending, "cancelled")?;
            self.enter(Stage::Cancelled, self.due_at, now);
        }
        Ok(())
    }

    pub fn reschedule(&mut self, execute_at: Timestamp, now: Timestamp) -> Result<(), IllegalMove> {
        self.require(Stage::Pending, "rescheduled")?;
        (self.execute_at, self.tries.ticket) = (execute_at, None);
        self.enter(Stage::Pending, execute_at, now);
        Ok(())
    }

    /// With all of its retries again, and out of the archive if it was there.
    pub fn retry(&mut self, now: Timestamp) -> Result<(), IllegalMove> {
        self.require(Stage::Failed, "retried")?;
        (self.tries, self.archived_at) = (Tries::default(), None);
        self.enter(Stage::Pending, now, now);
        Ok(())
    }

    /// A consumer may answer before the sender has written down that it was sent, or after the
    /// sender has given up waiting for it.
    pub fn acknowledge(&mut self, now: Timestamp) -> Result<(), IllegalMove> {
        if self.started_at.is_none() {
            self.require(Stage::Completed, "acknowledged")?;
        }
        self.acknowledged_at.get_or_insert(now);
        Ok(())
    }

    pub fn claim(&mut self, lock: Duration, now: Timestamp) {
        self.started_at = Some(now);
        self.enter(Stage::Processing, now + lock, now);
    }

    pub fn wait_until(&mut self, due_at: Timestamp, now: Timestamp) {
        self.enter(Stage::Pending, due_at, now);
    }

    pub fn finish(&mut self, stage: Stage, now: Timestamp) {
        self.enter(stage, self.due_at, now);
    }

    /// Whoever held the lock may have sent it, so this uses up an attempt.
    pub fn recover(&mut self, now: Timestamp) {
        self.tries.failures += 1;
        let has_retries = self.tries.failures <= self.max_retries;
        let status = if has_retries { ExecutionStatus::Retry } else { ExecutionStatus::Failed };
        self.log(status, Some("the lock expired before the attempt was recorded".into()), now);
        self.enter(if has_retries { Stage::Pending } else { Stage::Failed }, now, now);
    }

    pub fn log(
        &mut self,
        status: ExecutionStatus,
        error_message: Option<String>,
        at: Timestamp,
    ) -> &mut Execution {
        let execution_attempt = self.executions.last().map_or(1, |last| last.execution_attempt + 1);
        self.executions.drain(..self.executions.len().saturating_sub(MAX_EXECUTIONS - 1));
        for old in self.executions.iter_mut().rev().skip(WHOLE_EXECUTIONS - 1) {
            for text in old.error_message.iter_mut().chain(&mut old.response_data) {
                *text = shorten(text, SHORTENED_LENGTH).into();
            }
        }
        self.executions.push_mut(Execution {
            execution_attempt,
            execution_time: at,
            status,
            error_message,
            response_status: None,
            response_data: None,
            duration_ms: 0,
        })
    }

    /// The wait after `failures` failed attempts, before jitter, or `None` once the retries are used up.
    pub fn retry_delay(&self, failures: u32, settings: &Settings) -> Option<Duration> {
        let growth = settings.retry_multiplier.powi(failures.saturating_sub(1) as i32);
        let seconds = (settings.retry_base_delay.as_secs_f64() * growth)
            .min(settings.retry_max_delay.as_secs_f64());
        (failures <= self.max_retries).then(|| Duration::from_secs_f64(seconds))
    }
}
