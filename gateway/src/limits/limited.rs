//! Which limit has refused a call, in words for the model, and how long to wait.

use std::time::Duration;

use toolberth_table::{Per, RateLimit};

use super::breaker::PROBE_EVERY;

/// The limit that has refused a call, in words for the model.
#[derive(Debug, thiserror::Error)]
pub enum Limited {
    #[error("rate limit reached. {}", describe_rate(tool.as_deref(), limit, seconds_rounded_up(*wait)))]
    Rate {
        /// `None` if the limit is on all of the tenant's tools together.
        tool: Option<String>,
        limit: RateLimit,
        wait: Duration,
    },
    #[error("{tool} is limited to {most} at once. Wait a second, then call again.")]
    AtOnce { tool: String, most: u32 },
    #[error(
        "the gateway's store is filling up, and this caller or tenant has used its share of idempotency keys. Try again \
         later."
    )]
    /// The caller or tenant has used its quota of idempotency records in a crowded store, and must wait this long.
    Ration(Duration),
    #[error("you have withdrawn too many requests for approval of late. Wait {} seconds before you ask again.", .0.as_secs() + 1)]
    Churn(Duration),
    #[error("too many calls are in progress. Wait a second, then call again.")]
    Overloaded,
    #[error("the service keeps failing to answer, so calls to it are paused. Try again later.")]
    CircuitOpen,
}

impl Limited {
    /// How long the refused caller should wait before it retries.
    pub fn wait(&self) -> Duration {
        match self {
            Self::Rate { wait, .. } => Duration::from_secs(seconds_rounded_up(*wait)),
            Self::Ration(wait) | Self::Churn(wait) => *wait + Duration::from_secs(1),
            Self::AtOnce { .. } | Self::Overloaded => Duration::from_secs(1),
            Self::CircuitOpen => PROBE_EVERY,
        }
    }
}

fn seconds_rounded_up(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_nanos() > 0)
}

/// Writes the sentences that tell the model which rate limit it has reached, and how long to wait.
fn describe_rate(tool: Option<&str>, limit: &RateLimit, seconds: u64) -> String {
    format!(
        "Calls to {} are limited to {} per {} {}. Wait {seconds} second{}, then call again.",
        tool.unwrap_or("this tenant's tools"),
        limit.requests,
        humantime::format_duration(limit.period),
        if limit.per == Per::Caller { "for each caller" } else { "for all callers together" },
        if seconds == 1 { "" } else { "s" },
    )
}
