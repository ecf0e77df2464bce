//! Series about tenants and tools live in the catalog, so they go when those do, and a call looks up no labels.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    register_int_counter_vec_with_registry, register_int_counter_with_registry, register_int_gauge_with_registry,
};

use crate::audit::Outcome;
use crate::catalog::Catalog;

const SECONDS: [f64; 14] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

pub struct Metrics {
    pub connections: IntGauge,
    pub notification_streams: IntGauge,
    pub operator_connected: IntGauge,
    pub audit_lines_lost: IntCounter,
    pub approvals: IntCounterVec,
    refusals: IntCounterVec,
}

impl Metrics {
    pub fn new(registry: &Registry, catalog: Arc<Catalog>) -> Self {
        Self::register(registry, catalog).expect("the names are valid, and registered once")
    }

    fn register(registry: &Registry, catalog: Arc<Catalog>) -> prometheus::Result<Self> {
        registry.register(Box::new(FromCatalog { catalog, identity: calls_family()? }))?;
        let gauge = |name: &str, help: &str| register_int_gauge_with_registry!(name, help, registry);
        Ok(Self {
            connections: gauge("toolberth_connections", "Open client connections.")?,
            notification_streams: gauge("toolberth_notification_streams", "Open streams of list changes.")?,
            operator_connected: gauge(
                "toolberth_table_stream_up",
                "1 while the gateway follows the operator's table.",
            )?,
            audit_lines_lost: register_int_counter_with_registry!(
                "toolberth_audit_lines_lost_total",
                "Audit lines that could not be written.",
                registry
            )?,
            approvals: register_int_counter_vec_with_registry!(
                "toolberth_approvals_total",
                "Requests for approval, and decisions on them.",
                &["state"],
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

    pub fn count_refusal(&self, status: http::StatusCode) {
        self.refusals.with_label_values(&[status.as_str()]).inc();
    }
}

/// For a store that is configured, so that an installation without it has no such series.
pub fn store_gauge(registry: &Registry, store: &str) -> IntGauge {
    let options = Opts::new("toolberth_store_up", "1 while the gateway can use the store.").const_label("store", store);
    register_int_gauge_with_registry!(options, registry).expect("the name is valid, and registered once for each store")
}

pub fn audit_records_lost(registry: &Registry) -> IntCounter {
    register_int_counter_with_registry!(
        "toolberth_audit_records_lost_total",
        "Records that the audit store never got.",
        registry
    )
    .expect("the name is valid, and registered once")
}

/// Counts one in a gauge for as long as it lives.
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

#[derive(Default)]
pub struct CallCounts([AtomicU64; Outcome::NAMES.len()]);

impl CallCounts {
    pub fn count(&self, outcome: Outcome) {
        self.0[outcome as usize].fetch_add(1, Ordering::Relaxed);
    }

    fn export(&self, family: &IntCounterVec, [tenant, tool, version]: [&str; 3]) {
        for (outcome, count) in Outcome::NAMES.iter().zip(&self.0) {
            if let count @ 1.. = count.load(Ordering::Relaxed) {
                family.with_label_values(&[tenant, tool, version, outcome]).inc_by(count);
            }
        }
    }
}

pub struct TenantMetrics {
    /// A name that a client made up never becomes a label.
    pub calls_to_no_tool: CallCounts,
    pub call_seconds: Histogram,
    pub backend_seconds: Histogram,
}

impl TenantMetrics {
    pub fn new(tenant: &str) -> Self {
        let histogram = |name: &str, help: &str| {
            Histogram::with_opts(HistogramOpts::new(name, help).const_label("tenant", tenant).buckets(SECONDS.to_vec()))
                .expect("the names are valid")
        };
        Self {
            calls_to_no_tool: CallCounts::default(),
            call_seconds: histogram(
                "toolberth_tool_call_duration_seconds",
                "Time that tool calls took, backend included.",
            ),
            backend_seconds: histogram(
                "toolberth_backend_duration_seconds",
                "Time that tool calls spent on their backend.",
            ),
        }
    }
}

fn calls_family() -> prometheus::Result<IntCounterVec> {
    IntCounterVec::new(
        Opts::new("toolberth_tool_calls_total", "Tool calls, refusals included."),
        &["tenant", "tool", "version", "outcome"],
    )
}

struct FromCatalog {
    catalog: Arc<Catalog>,
    identity: IntCounterVec,
}

impl Collector for FromCatalog {
    fn desc(&self) -> Vec<&Desc> {
        self.identity.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let tools = IntGaugeVec::new(Opts::new("toolberth_tools", "Tools that a tenant serves."), &["tenant"]);
        let deprecated = IntGaugeVec::new(
            Opts::new("toolberth_tool_deprecated", "1 for each deprecated version."),
            &["tenant", "tool", "version"],
        );
        let (Some(served), Ok(calls), Ok(tools), Ok(deprecated)) =
            (self.catalog.current().clone(), calls_family(), tools, deprecated)
        else {
            return Vec::new();
        };
        let mut families = Vec::new();
        for (name, tenant) in &served.tenants {
            let serving = tools.with_label_values(&[name]);
            tenant.metrics.calls_to_no_tool.export(&calls, [name, "", ""]);
            for (tool, versions) in &tenant.routes {
                serving.add(versions.0.iter().any(|route| route.is_listed()).into());
                for route in versions.0.iter() {
                    let labels = [name, &**tool, &route.tool.spec.version];
                    route.calls.export(&calls, labels);
                    if route.tool.spec.deprecation.is_some() {
                        deprecated.with_label_values(&labels).set(1);
                    }
                }
            }
            families.extend(tenant.metrics.call_seconds.collect());
            families.extend(tenant.metrics.backend_seconds.collect());
        }
        families.extend(calls.collect());
        families.extend(tools.collect());
        families.extend(deprecated.collect());
        families
    }
}
