//! What the store holds of one call. Gateways of other releases read these records too.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::runtime::{ms, now_ms};
use crate::store::{Change, Stored};

/// The least time for which an idempotency record stays in the store, so that waiting duplicates can read its result.
pub const RESULT_PICKUP_TIME: Duration = Duration::from_secs(2);

/// The idempotency record of one call, as the store keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallRecord {
    /// Tells this call from a later one under the same name.
    pub run: String,
    pub gateway: String,
    /// A keyed digest of the arguments.
    pub arguments: String,
    /// In Unix milliseconds: when the stage must have ended, and until when repeats are suppressed.
    pub due: u64,
    pub expires: u64,
    pub stage: Stage,
    /// The result, once there is one. The stage stays readable, so a record that cannot be opened still counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
    /// The work that the service has accepted from a call that is still running, sealed. A repeat can go on waiting for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Only the next repeat is suppressed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_once: bool,
}

/// How far the call of an idempotency record has got.
#[derive(Clone, Serialize, Deserialize)]
pub enum Stage {
    Reserved,
    Running,
    Ended(Box<RawValue>),
    /// The call had no effect, so only those who waited for it get its result.
    Failed(Box<RawValue>),
}

impl CallRecord {
    /// Whether the call is still reserved or running, and its deadline has not passed. `now` is in Unix milliseconds.
    pub fn is_within_time(&self, now: u64) -> bool {
        matches!(self.stage, Stage::Reserved | Stage::Running) && now < self.due
    }

    /// How much longer this record keeps repeats of its call from running.
    pub fn time_left(&self) -> Duration {
        Duration::from_millis(self.expires.saturating_sub(now_ms()))
    }

    /// Sets for how long the record keeps repeats from running, and whether only the next one. A hold of no length ends
    /// at time zero, so that a gateway whose clock is behind suppresses nothing either.
    pub fn holding(self, time: Duration, holds_once: bool) -> Self {
        Self { expires: if time.is_zero() { 0 } else { now_ms() + ms(time) }, holds_once, ..self }
    }

    /// Builds the compare-and-swap that stores this record under `key` in place of `from`.
    pub fn replacing(&self, key: &str, from: Stored) -> Change {
        Change::set(key, from, self, self.time_left().max(RESULT_PICKUP_TIME))
    }
}
