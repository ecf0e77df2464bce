//! What makes a later call a repeat of this one, and for how long repeats are suppressed.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::Shaping;
use crate::store::{TenantStamp, Vault};

/// How long after a call an identical call without an idempotency key may count as its retry.
pub const RETRY_WINDOW: Duration = Duration::from_mins(1);

/// A call's idempotency terms: which later calls count as its repeats, and which of them are suppressed.
pub struct CallIdentity {
    pub key: String,
    pub arguments: String,
    pub hold: Hold,
    pub timeout: Duration,
    pub vault: Arc<Vault>,
    pub stamp: TenantStamp,
    /// A repeat by another principal is suppressed too, but does not get the result.
    pub principal: String,
    /// A repeat that lacks one of these scopes does not get the result either, since the service may have shown more
    /// with them.
    pub scopes: std::collections::BTreeSet<String>,
    /// The tool's `response` settings, which a replay obeys as they are at that time.
    pub shaping: Arc<Shaping>,
}

/// The deduplication policy of a call: which of its repeats are kept from running after it has ended. While the call
/// runs, all are.
#[derive(Clone, Copy)]
pub enum Hold {
    /// Every repeat, for this long.
    All(Duration),
    /// For a minute: every repeat if the outcome is unknown, and the next one if the client may have missed the result.
    Retries,
}

impl Hold {
    /// The longest time after a call for which this policy keeps a repeat from running.
    pub fn longest(self) -> Duration {
        match self {
            Self::All(window) => window,
            Self::Retries => RETRY_WINDOW,
        }
    }
}
