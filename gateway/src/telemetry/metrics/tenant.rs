//! Series about tenants and tools live in the catalog, so they go when those do, and a call looks up no labels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts};

use crate::telemetry::control::Control;
use toolberth_audit::{Outcome, OutcomeKind};

const LATENCY_BUCKETS_SECONDS: [f64; 14] =
    [0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];
/// The Prometheus name of the histogram of MCP request durations, from OpenTelemetry's conventions for MCP.
pub const OPERATION_SECONDS: &str = "mcp_server_operation_duration_seconds";
/// The histogram buckets that OpenTelemetry's conventions give for MCP request durations.
const MCP_OPERATION_BUCKETS_SECONDS: [f64; 14] =
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

/// Counters of tool calls, one for each outcome.
pub struct CallCounts([AtomicU64; Outcome::OF_CALLS.len()]);

impl Default for CallCounts {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }
}

impl CallCounts {
    pub fn count(&self, outcome: Outcome) {
        self.0[outcome as usize].fetch_add(1, Ordering::Relaxed);
    }

    /// The counts by the names of their outcomes, which two outcomes may share. Those in `from_zero` are never left out.
    pub fn by_name(&self, from_zero: &[Outcome]) -> BTreeMap<&'static str, u64> {
        let mut counts: BTreeMap<_, _> = from_zero.iter().map(|outcome| (outcome.name(), 0)).collect();
        for (outcome, count) in Outcome::OF_CALLS.iter().zip(&self.0) {
            if let count @ 1.. = count.load(Ordering::Relaxed) {
                *counts.entry(outcome.name()).or_default() += count;
            }
        }
        counts
    }

    pub fn refusals(&self) -> u64 {
        let refused =
            Outcome::OF_CALLS.iter().zip(&self.0).filter(|(outcome, _)| outcome.kind() == OutcomeKind::Refused);
        refused.map(|(_, count)| count.load(Ordering::Relaxed)).sum()
    }
}

/// The Prometheus metrics of one tenant.
pub struct TenantMetrics {
    pub name: Arc<str>,
    /// Counts calls to unknown tools together, so that a name that a client made up never becomes a label.
    pub calls_to_no_tool: CallCounts,
    pub answers_cut: IntCounter,
    pub indexes_built: IntCounter,
    pub guard_seconds: HistogramVec,
    searches: IntCounterVec,
    verdicts: IntCounterVec,
    refusals: IntCounterVec,
    operation_seconds: HistogramVec,
    /// The series of `operation_seconds` for calls that succeed, which saves looking it up.
    call_seconds: Histogram,
    backend_seconds: Histogram,
    gateway_seconds: Histogram,
}

impl TenantMetrics {
    pub fn new(tenant: &str) -> Self {
        let options = |name: &str, help: &str, buckets: &[f64]| {
            HistogramOpts::new(name, help).const_label("tenant", tenant).buckets(buckets.to_vec())
        };
        let histogram = |options: HistogramOpts| Histogram::with_opts(options).expect("the name is valid");
        let operation =
            options(OPERATION_SECONDS, "Time from an MCP request to its answer.", &MCP_OPERATION_BUCKETS_SECONDS);
        let operation_seconds =
            HistogramVec::new(operation, &["mcp_method_name", "error_type"]).expect("the names are valid");
        let of_tenant = |name: &str, help: &str| Opts::new(name, help).const_label("tenant", tenant);
        let counter = |options: Opts| IntCounter::with_opts(options).expect("the name is valid");
        let searches = of_tenant("toolberth_searches_total", "Searches for tools, by whether they found any.");
        let verdicts =
            of_tenant("toolberth_policy_verdicts_total", "What blocks, rules and guards have decided, or would have.");
        let guards = options("toolberth_guard_duration_seconds", "Time that guards took.", &LATENCY_BUCKETS_SECONDS);
        let refusals =
            of_tenant("toolberth_call_refusals_total", "Tool calls that the gateway has refused, by the cause.");
        let refusals = IntCounterVec::new(refusals, &["outcome"]).expect("the names are valid");
        // These start at zero, so that Prometheus sees their first increase.
        for outcome in Outcome::OF_CALLS.iter().filter(|outcome| outcome.kind() == OutcomeKind::Refused) {
            refusals.with_label_values(&[outcome.name()]);
        }
        Self {
            name: tenant.into(),
            refusals,
            guard_seconds: HistogramVec::new(guards, &["guard"]).expect("the names are valid"),
            verdicts: IntCounterVec::new(verdicts, &["kind", "name", "verdict"]).expect("the names are valid"),
            answers_cut: counter(of_tenant("toolberth_answers_cut_total", "Answers that were cut to a view's budget.")),
            indexes_built: counter(of_tenant("toolberth_search_indexes_built_total", "Builds of the tenant's index.")),
            searches: IntCounterVec::new(searches, &["outcome"]).expect("the names are valid"),
            calls_to_no_tool: CallCounts::default(),
            call_seconds: operation_seconds.with_label_values(&["tools/call", ""]),
            operation_seconds,
            backend_seconds: histogram(options(
                "toolberth_backend_duration_seconds",
                "Time that tool calls spent on their backend.",
                &LATENCY_BUCKETS_SECONDS,
            )),
            gateway_seconds: histogram(options(
                "toolberth_gateway_duration_seconds",
                "Time that tool calls spent on everything else.",
                &LATENCY_BUCKETS_SECONDS,
            )),
        }
    }

    /// Collects the tenant's histograms and counters as Prometheus metric families.
    pub fn families(&self) -> Vec<MetricFamily> {
        let all: [&dyn Collector; _] = [
            &self.operation_seconds,
            &self.gateway_seconds,
            &self.backend_seconds,
            &self.answers_cut,
            &self.indexes_built,
            &self.searches,
            &self.verdicts,
            &self.refusals,
            &self.guard_seconds,
        ];
        all.into_iter().flat_map(Collector::collect).collect()
    }

    pub fn count_verdict(&self, control: &Control, verdict: &str) {
        self.verdicts.with_label_values(&[control.kind.label(), &control.name, verdict]).inc();
    }

    /// Counts a call if its outcome is a refusal.
    pub fn count_refusal(&self, outcome: Outcome) {
        if outcome.kind() == OutcomeKind::Refused {
            self.refusals.with_label_values(&[outcome.name()]).inc();
        }
    }

    pub fn count_search(&self, has_found: bool) {
        self.searches.with_label_values(&[if has_found { "found" } else { "missed" }]).inc();
    }

    /// Records a tool call's duration: in total and, if it was sent, split between the backend and the gateway.
    pub fn observe_call(&self, outcome: Outcome, whole: Duration, backend: Option<Duration>) {
        match outcome.error_type() {
            None => self.call_seconds.observe(whole.as_secs_f64()),
            Some(error) => {
                self.operation_seconds.with_label_values(&["tools/call", error]).observe(whole.as_secs_f64());
            }
        }
        if let Some(backend) = backend {
            self.backend_seconds.observe(backend.as_secs_f64());
            self.gateway_seconds.observe(whole.saturating_sub(backend).as_secs_f64());
        }
    }

    /// Records the duration of an MCP request other than a tool call. Unknown methods share the label `_OTHER`.
    pub fn observe_request(&self, method: &str, is_refused: bool, duration: Duration) {
        let method = [
            "tools/list",
            "initialize",
            "server/discover",
            "subscriptions/listen",
            "ping",
            "tasks/get",
            "tasks/update",
            "tasks/cancel",
        ]
        .into_iter()
        .find(|known| *known == method);
        self.operation_seconds
            .with_label_values(&[method.unwrap_or("_OTHER"), if is_refused { "refused" } else { "" }])
            .observe(duration.as_secs_f64());
    }
}
