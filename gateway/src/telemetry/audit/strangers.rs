//! Keeps callers who have no identity from filling the audit store with refusals.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use toolberth_audit::Record;

use crate::runtime::clock;

/// The period over which refusals of unidentified callers are counted and capped.
pub const PERIOD: Duration = Duration::from_mins(1);
/// How many refusals of unidentified callers are stored for each tenant in each period: enough to see who is
/// misconfigured, and what a probe was after.
const MAX_STORED_PER_PERIOD: u64 = 60;
/// The `outcome` of the audit record that says how many refusals were not stored.
const REFUSALS_OMITTED_OUTCOME: &str = toolberth_audit::Outcome::RefusalsOmitted.name();

/// Each tenant's count of refused calls with no verified caller in this period, which caps how many are stored.
#[derive(Default)]
pub struct AnonymousRefusalCap(Mutex<HashMap<Arc<str>, u64>>);

impl AnonymousRefusalCap {
    /// Counts a refusal, and says whether it is to be stored.
    pub fn admit(&self, tenant: &Arc<str>) -> bool {
        let mut counts = self.0.lock();
        let count = counts.entry(tenant.clone()).or_default();
        *count += 1;
        *count <= MAX_STORED_PER_PERIOD
    }

    /// Starts a new period. Returns a record for each tenant that had refusals which were not stored.
    pub fn end_period(&self) -> impl Iterator<Item = Record> {
        let now = clock::now();
        let counts = std::mem::take(&mut *self.0.lock());
        counts.into_iter().filter(|(_, count)| *count > MAX_STORED_PER_PERIOD).map(move |(tenant, count)| {
            let count = count - MAX_STORED_PER_PERIOD;
            let reason = format!("{count} more calls with no verified caller were refused, and are only on stdout");
            let line = json!({"time": format!("{now:.3}"), "event": "audit", "tenant": tenant, "outcome": REFUSALS_OMITTED_OUTCOME, "count": count, "reason": reason});
            Record {
                time_ms: now.as_millisecond(),
                tenant: tenant.to_string(),
                caller: String::new(),
                tool: String::new(),
                outcome: REFUSALS_OMITTED_OUTCOME.into(),
                json: line.to_string(),
            }
        })
    }
}
