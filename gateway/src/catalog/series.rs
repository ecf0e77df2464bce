//! The Prometheus series of tenants and tools. They are read from the catalog at each scrape, so they go when those do.

use std::sync::Arc;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, IntGaugeVec, Opts};

use super::current::Catalog;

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

pub fn register_series(registry: &prometheus::Registry, catalog: Arc<Catalog>) {
    let registered = calls_family().and_then(|identity| registry.register(Box::new(FromCatalog { catalog, identity })));
    registered.expect("the names are valid, and registered once");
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
        let breakers = IntGaugeVec::new(
            Opts::new("toolberth_open_circuits", "Services and tools to which a tenant's calls are held back."),
            &["tenant"],
        );
        let (Some(served), Ok(calls), Ok(tools), Ok(deprecated), Ok(breakers)) =
            (self.catalog.current().clone(), calls_family(), tools, deprecated, breakers)
        else {
            return Vec::new();
        };
        let mut families = Vec::new();
        for (name, tenant) in &served.tenants {
            let (serving, open) = (tools.with_label_values(&[name]), breakers.with_label_values(&[name]));
            open.set(tenant.capacity.open_breakers().try_into().unwrap_or_default());
            tenant.metrics.calls_to_no_tool.export(&calls, [name, "", ""]);
            for (tool, versions) in &tenant.routes {
                serving.add(versions.0.iter().any(|route| route.is_listed()).into());
                for route in versions.0.iter() {
                    let labels = [name, &**tool, &route.tool.spec.version];
                    route.audited.calls.export(&calls, labels);
                    open.add(route.breaker.is_open().into());
                    if route.tool.spec.deprecation.is_some() {
                        deprecated.with_label_values(&labels).set(1);
                    }
                }
            }

            families.extend(tenant.metrics.durations());
        }
        families.extend(calls.collect());
        families.extend(tools.collect());
        families.extend(deprecated.collect());
        families.extend(breakers.collect());
        families
    }
}
