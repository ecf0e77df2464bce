//! The Prometheus series of tenants and tools. They are read from the catalog at each scrape, so they go when those do.

use std::collections::HashMap;
use std::sync::Arc;

use prometheus::core::{Collector, Desc};
use prometheus::proto::{Counter, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{IntGaugeVec, Opts};

use super::current::Catalog;
use crate::telemetry::Outcome;
use crate::telemetry::metrics::CallCounts;

/// The name and help text of the Prometheus counter of tool calls.
const CALLS_METRIC: (&str, &str) = ("toolberth_tool_calls_total", "Tool calls, refusals included.");
/// One series for each tool, from zero. A series for each kind of refusal would be twenty.
const REFUSALS_METRIC: (&str, &str) =
    ("toolberth_tool_refusals_total", "Calls of a tool that the gateway has refused.");
/// The Prometheus labels that identify a version of a tool. The label is `tool_namespace` because Prometheus sets
/// `namespace` itself, to that of the pod which it scrapes.
const TOOL_LABELS: [&str; 4] = ["tenant", "tool", "tool_namespace", "version"];
/// The call outcomes whose counters are exported from zero, because alerts read them. `rate` and `increase` miss the
/// first count of a series that does not start at zero.
const PREREGISTERED_OUTCOMES: [Outcome; 6] = [
    Outcome::Ok,
    Outcome::BackendUnavailable,
    Outcome::Timeout,
    Outcome::Cancelled,
    Outcome::CircuitOpen,
    Outcome::Overloaded,
];

/// A Prometheus collector that reads the metrics of tenants and tools from the catalog at each scrape.
struct CatalogCollector {
    catalog: Arc<Catalog>,
    identity: Desc,
}

/// Registers the Prometheus collector for the metrics of the catalog's tenants and tools.
pub fn register_series(registry: &prometheus::Registry, catalog: Arc<Catalog>) {
    let registered = Desc::new(CALLS_METRIC.0.into(), CALLS_METRIC.1.into(), Vec::new(), HashMap::new())
        .and_then(|identity| registry.register(Box::new(CatalogCollector { catalog, identity })));
    registered.expect("the names are valid, and registered once");
}

fn counter_family((name, help): (&str, &str)) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(name.into());
    family.set_help(help.into());
    family.set_field_type(MetricType::COUNTER);
    family
}

/// Adds one tool's call counters to a metric family, as one series for each outcome.
fn add_calls(family: &mut MetricFamily, labels: [&str; 4], counts: &CallCounts, from_zero: &[Outcome]) {
    for (outcome, count) in counts.by_name(from_zero) {
        add_series(family, Some(outcome), labels, count);
    }
}

/// Adds a series of one tool. It is built directly: a vector of counters would take several times the memory.
fn add_series(family: &mut MetricFamily, outcome: Option<&str>, labels: [&str; 4], count: u64) {
    let named = outcome.map(|outcome| ("outcome", outcome)).into_iter().chain(TOOL_LABELS.into_iter().zip(labels));
    let pairs = named.map(|(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value.to_owned());
        pair
    });
    let mut series = Metric::from_label(pairs.collect());
    let mut counter = Counter::default();
    #[allow(clippy::cast_precision_loss, reason = "Prometheus counts in floats")]
    counter.set_value(count as f64);
    series.set_counter(counter);
    family.mut_metric().push(series);
}

impl Collector for CatalogCollector {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.identity]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let tools = IntGaugeVec::new(Opts::new("toolberth_tools", "Tools that a tenant serves."), &["tenant"]);
        let deprecated =
            IntGaugeVec::new(Opts::new("toolberth_tool_deprecated", "1 for each deprecated version."), &TOOL_LABELS);
        let breakers = IntGaugeVec::new(
            Opts::new(
                "toolberth_open_circuits",
                "Services and tools to which a tenant's calls are paused, since they keep failing.",
            ),
            &["tenant"],
        );
        let indexes =
            IntGaugeVec::new(Opts::new("toolberth_search_index_bytes", "The size of a tenant's index."), &["tenant"]);
        let (Some(served), Ok(tools), Ok(deprecated), Ok(breakers), Ok(indexes)) =
            (self.catalog.current().clone(), tools, deprecated, breakers, indexes)
        else {
            return Vec::new();
        };
        let mut families = Vec::new();
        let mut calls = counter_family(CALLS_METRIC);
        let mut refusals = counter_family(REFUSALS_METRIC);
        for (name, tenant) in &served.tenants {
            let serving = tools.with_label_values(&[name]);
            let open = breakers.with_label_values(&[name]);
            open.set(tenant.capacity.open_breakers().try_into().unwrap_or_default());
            add_calls(&mut calls, [name, "", "", ""], &tenant.metrics.calls_to_no_tool, &[]);
            for (tool, versions) in &tenant.routes {
                serving.add(versions.0.iter().any(|route| route.is_listed()).into());
                for route in versions.0.iter() {
                    let labels = [name, &**tool, &route.tool.namespace, &route.tool.spec.version];
                    add_calls(&mut calls, labels, &route.audited.calls, &PREREGISTERED_OUTCOMES);
                    add_series(&mut refusals, None, labels, route.audited.calls.refusals());
                    open.add(route.breaker.is_open().into());
                    if route.tool.spec.deprecation.is_some() {
                        deprecated.with_label_values(&labels).set(1);
                    }
                }
            }
            if let Some(finder) = tenant.finder.get() {
                indexes.with_label_values(&[name]).set(finder.index_bytes().try_into().unwrap_or_default());
            }
            families.extend(tenant.metrics.families());
        }
        families.extend([calls, refusals]);
        families.extend(tools.collect());
        families.extend(deprecated.collect());
        families.extend(breakers.collect());
        families.extend(indexes.collect());
        families
    }
}
