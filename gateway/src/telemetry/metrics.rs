//! Series about the gateway as a whole.

mod tenant;

use prometheus::{
    IntCounter, IntCounterVec, IntGauge, Opts, Registry, register_int_counter_vec_with_registry,
    register_int_counter_with_registry, register_int_gauge_with_registry,
};

use super::session::SessionEvent;

pub use tenant::{CallCounts, OPERATION_SECONDS, TenantMetrics};

/// The Prometheus metrics of the gateway as a whole.
pub struct Metrics {
    pub connections: IntGauge,
    pub notification_streams: IntGauge,
    pub lists_compressed: IntCounter,
    pub audit_lines_lost: IntCounter,
    pub approvals: IntCounterVec,
    pub tasks: IntCounterVec,
    sign_in_events: IntCounterVec,
    pub account_events: IntCounterVec,
    refusals: IntCounterVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let metrics = Self::register(registry).expect("the names are valid, and registered once");
        // Create these series at zero, so that Prometheus sees their first increase.
        metrics.refusals.with_label_values(&["503"]);
        for state in ["requested", "approved", "denied", "expired"] {
            metrics.approvals.with_label_values(&[state]);
        }
        metrics.sign_in_events.with_label_values(&[SessionEvent::PROVIDER_FAILED]);
        metrics
    }

    fn register(registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name: &str, help: &str| register_int_gauge_with_registry!(name, help, registry);
        Ok(Self {
            connections: gauge("toolberth_connections", "Open client connections.")?,
            notification_streams: gauge("toolberth_notification_streams", "Open streams of list changes.")?,
            lists_compressed: register_int_counter_with_registry!(
                "toolberth_lists_compressed_total",
                "Lists of tools that were compressed, and not found in the cache.",
                registry
            )?,
            audit_lines_lost: register_int_counter_with_registry!(
                "toolberth_audit_lines_lost_total",
                "Audit lines that could not be written.",
                registry
            )?,
            approvals: register_int_counter_vec_with_registry!(
                "toolberth_approvals_total",
                "Requests for approval, decisions on them, and expiries.",
                &["state"],
                registry
            )?,
            tasks: register_int_counter_vec_with_registry!(
                "toolberth_tasks_total",
                "MCP tasks that were created, and how they ended.",
                &["status"],
                registry
            )?,
            sign_in_events: register_int_counter_vec_with_registry!(
                "toolberth_sign_in_events_total",
                "Sign-ins, refreshes and ends of sessions, and failures of providers.",
                &["outcome"],
                registry
            )?,
            account_events: register_int_counter_vec_with_registry!(
                "toolberth_account_events_total",
                "Links of people's accounts at destinations, their refusals and their ends.",
                &["outcome"],
                registry
            )?,
            refusals: register_int_counter_vec_with_registry!(
                "toolberth_http_refusals_total",
                "Requests and connections refused with an HTTP error.",
                &["code"],
                registry
            )?,
        })
    }

    pub fn count_sign_in_event(&self, outcome: &str) {
        self.sign_in_events.with_label_values(&[outcome]).inc();
    }

    /// Counts a request or connection that was answered with an HTTP error, by its status code.
    pub fn count_refusal(&self, status: http::StatusCode) {
        self.refusals.with_label_values(&[status.as_str()]).inc();
    }
}

/// The Prometheus metrics of the table stream. Only a gateway that follows an operator has them.
pub struct FeedMetrics {
    pub is_up: IntGauge,
    pub confirmed: IntGauge,
}

impl FeedMetrics {
    pub fn new(registry: &Registry) -> Self {
        let gauge = |name: &str, help: &str| {
            register_int_gauge_with_registry!(name, help, registry).expect("the name is valid, and registered once")
        };
        Self {
            is_up: gauge("toolberth_table_stream_up", "1 while the gateway follows the operator's table."),
            confirmed: gauge(
                "toolberth_table_confirmed_timestamp_seconds",
                "When the operator last said that the table is current.",
            ),
        }
    }
}

/// Registers the `toolberth_store_up` gauge for one store. It is called only for a store that is configured, so that an
/// installation without it has no such series.
pub fn store_gauge(registry: &Registry, store: &str) -> IntGauge {
    let options = Opts::new("toolberth_store_up", "1 while the gateway can use the store.").const_label("store", store);
    register_int_gauge_with_registry!(options, registry).expect("the name is valid, and registered once for each store")
}

/// Registers the counter of audit records that never reached the audit store.
pub fn audit_records_lost(registry: &Registry) -> IntCounter {
    register_int_counter_with_registry!(
        "toolberth_audit_records_lost_total",
        "Records that the audit store never got.",
        registry
    )
    .expect("the name is valid, and registered once")
}

/// A guard that adds one to a gauge for as long as it lives.
pub struct Counted(IntGauge);

impl Counted {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
