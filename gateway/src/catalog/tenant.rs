use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use serde_json::json;
use tokio::sync::watch;
use toolberth_table::expression::{CALLER, TOOL, Variable};
use toolberth_table::{Settings, Standing, Tenant};

use super::{Commons, ServedTool, ToolChanges};
use crate::auth::{Authenticator, Caller, Challenges};
use crate::capacity::{Lane, TenantCapacity};
use crate::credential::{Signer, TokenEndpoints};
use crate::metrics::{CallCounts, TenantMetrics};
use crate::policy::{Denied, Rules};
use crate::seal::Sealer;

pub struct ServedTenant {
    pub name: Arc<str>,
    pub spec: Arc<Tenant>,
    pub authenticator: Arc<Authenticator>,
    pub challenges: Challenges,
    pub signer: Arc<Signer>,
    pub sealer: Arc<Sealer>,
    pub token_endpoints: Arc<TokenEndpoints>,
    pub capacity: Arc<TenantCapacity>,
    rules: Rules,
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
    pub lane: Arc<Lane>,
    /// The tool, as the tenant's rules see it.
    variable: OnceLock<Variable>,
}

impl Route {
    fn variable(&self) -> &Variable {
        self.variable.get_or_init(|| {
            let ServedTool { spec, namespace, .. } = &*self.tool;
            (&json!({"name": spec.family, "version": spec.version, "namespace": namespace, "risk": spec.risk})).into()
        })
    }
}

impl ServedTenant {
    pub(super) fn new(
        name: &str,
        spec: Arc<Tenant>,
        settings: &Settings,
        previous: Option<&Self>,
        tools: ToolChanges,
        commons: &Commons,
    ) -> Self {
        let capacity =
            previous.map_or_else(|| Arc::new(commons.capacity.for_tenant()), |previous| previous.capacity.clone());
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
            let (standing, lane) = (tool.spec.tenants[name], capacity.lane_to(&tool.spec.backend.address));
            routes.insert(published.into(), Arc::new(Route { standing, calls, lane, variable: OnceLock::new(), tool }));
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
            None => Arc::new(Authenticator::new(&spec.authentication, &commons.clients)),
        };
        let signer = match previous.filter(|previous| previous.signer.follows(settings, &spec.assertion_claims)) {
            Some(previous) => previous.signer.clone(),
            None => Arc::new(Signer::new(name, settings, &spec.assertion_claims)),
        };
        let token_endpoints = match previous.filter(|previous| previous.spec.token_endpoints == spec.token_endpoints) {
            Some(previous) => previous.token_endpoints.clone(),
            None => Arc::new(TokenEndpoints::new(&spec.token_endpoints, &commons.clients)),
        };
        Self {
            name: name.into(),
            challenges: Challenges::new(name, settings, &spec.authentication, advertised),
            authenticator,
            signer,
            sealer: Arc::new(Sealer::new(name, settings)),
            token_endpoints,
            capacity,
            rules: Rules::compile(&spec.rules, &[CALLER, TOOL]),
            routes,
            metrics: previous.map_or_else(|| Arc::new(TenantMetrics::new(name)), |previous| previous.metrics.clone()),
            changed: previous.map(|previous| previous.changed.clone()).unwrap_or_default(),
            spec,
        }
    }

    /// With no route, it is about the tenant alone.
    pub fn has_scopes(&self, caller: &Caller, route: Option<&Route>) -> bool {
        self.needed_scopes(route).all(|scope| caller.scopes.contains(scope))
    }

    /// Beside the scopes, the one decision behind both listing and calling.
    pub fn check_rules(&self, caller: &Caller, route: &Route) -> Result<(), Denied<'_>> {
        if self.rules.is_empty() {
            Ok(())
        } else {
            self.rules.check(&[(CALLER, caller.variable()), (TOOL, route.variable())])
        }
    }

    pub fn needed_scopes<'a>(&'a self, route: Option<&'a Route>) -> impl Iterator<Item = &'a String> {
        self.spec.scopes.iter().chain(route.into_iter().flat_map(|route| &route.tool.spec.scopes))
    }

    pub fn listed_for<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a ServedTool> {
        let (is_same_for_all, mut is_admitted) = (!self.rules.uses(&TOOL), None);
        let is_listed = move |route: &&Arc<Route>| {
            route.standing == Standing::Serving && self.has_scopes(caller, Some(route)) && {
                let verdict =
                    is_admitted.filter(|_| is_same_for_all).unwrap_or_else(|| self.check_rules(caller, route).is_ok());
                *is_admitted.insert(verdict)
            }
        };
        self.routes.values().filter(is_listed).map(|route| &*route.tool)
    }
}
