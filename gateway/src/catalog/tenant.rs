use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::watch;
use toolberth_table::{Settings, Standing, Tenant};

use super::{ServedTool, ToolChanges};
use crate::assertion::Signer;
use crate::auth::{Authenticator, Caller, Challenges};
use crate::metrics::{CallCounts, TenantMetrics};
use crate::outbound::Outbound;

pub struct ServedTenant {
    pub name: Arc<str>,
    pub spec: Arc<Tenant>,
    pub authenticator: Arc<Authenticator>,
    pub challenges: Challenges,
    pub signer: Arc<Signer>,
    /// By published name, which is also the order of the list.
    pub routes: BTreeMap<Arc<str>, Arc<Route>>,
    pub metrics: Arc<TenantMetrics>,
    /// Fires when this has been replaced or removed.
    pub changed: watch::Sender<()>,
}

/// A tool within one tenant.
pub struct Route {
    pub tool: Arc<ServedTool>,
    pub standing: Standing,
    pub calls: Arc<CallCounts>,
}

impl ServedTenant {
    pub(super) fn new(
        name: &str,
        spec: Arc<Tenant>,
        settings: &Settings,
        previous: Option<&Self>,
        tools: ToolChanges,
        outbound: &Outbound,
    ) -> Self {
        let mut routes = previous.map(|previous| previous.routes.clone()).unwrap_or_default();
        for tool in tools.removed {
            routes.remove(tool.spec.published_name.as_str());
        }
        for tool in tools.added {
            let published = tool.spec.published_name.as_str();
            let same_version = previous
                .and_then(|previous| previous.routes.get(published))
                .filter(|old| old.tool.spec.version == tool.spec.version);
            let calls = same_version.map(|old| old.calls.clone()).unwrap_or_default();
            routes.insert(published.into(), Arc::new(Route { standing: tool.spec.tenants[name], calls, tool }));
        }

        let advertised = spec.advertised_scopes.clone().unwrap_or_else(|| {
            let of_tools = routes
                .values()
                .filter(|route| route.standing == Standing::Serving)
                .flat_map(|route| &route.tool.spec.scopes);
            spec.scopes.iter().chain(of_tools).collect::<BTreeSet<_>>().into_iter().cloned().collect()
        });
        let authenticator = match previous.filter(|previous| previous.spec.authentication == spec.authentication) {
            Some(previous) => previous.authenticator.clone(),
            None => Arc::new(Authenticator::new(&spec.authentication, outbound)),
        };
        let signer = match previous.filter(|previous| previous.signer.follows(settings)) {
            Some(previous) => previous.signer.clone(),
            None => Arc::new(Signer::new(name, settings)),
        };
        Self {
            name: name.into(),
            challenges: Challenges::new(name, settings, &spec.authentication, advertised),
            authenticator,
            signer,
            routes,
            metrics: previous.map_or_else(|| Arc::new(TenantMetrics::new(name)), |previous| previous.metrics.clone()),
            changed: previous.map(|previous| previous.changed.clone()).unwrap_or_default(),
            spec,
        }
    }

    /// The one decision behind both listing and calling. With no route, it is about the tenant alone.
    pub fn permits(&self, caller: &Caller, route: Option<&Route>) -> bool {
        self.needed_scopes(route).all(|scope| caller.scopes.contains(scope))
    }

    pub fn needed_scopes<'a>(&'a self, route: Option<&'a Route>) -> impl Iterator<Item = &'a String> {
        self.spec.scopes.iter().chain(route.into_iter().flat_map(|route| &route.tool.spec.scopes))
    }

    pub fn listed_for<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a ServedTool> {
        let is_listed = |route: &&Arc<Route>| route.standing == Standing::Serving && self.permits(caller, Some(route));
        self.routes.values().filter(is_listed).map(|route| &*route.tool)
    }
}
