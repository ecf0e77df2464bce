//! A rate limit, as tenants and tools both set it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Duration;

/// A token bucket: it holds `burst` calls and regains `requests` of them evenly over each `period`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    /// Calls allowed in each period.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub requests: u32,
    /// For example 1s, 1m or 24h.
    pub period: Duration,
    /// Calls allowed at once after a quiet spell. Default: `requests`.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub burst: Option<u32>,
    /// Who shares a bucket. Caller (default): each caller has one. Tenant: all callers of a tenant share one.
    /// Tool: on a tool, all of its tenants share one; on a tenant, each of its tools has one.
    pub per: Option<Per>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Per {
    #[default]
    Caller,
    Tenant,
    Tool,
}
