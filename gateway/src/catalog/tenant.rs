//! A tenant, with all that its calls need ready: keys, compiled rules and routes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use aws_lc_rs::hmac;
use toolberth_outbound::Clients;
use toolberth_table::expression::{ARGUMENTS, CALLER, TOOL};
use toolberth_table::{Credential, Settings, Tenant};

use super::changes::ChangeNotifier;
use super::finder::Finder;
use super::route::{Route, Versions};
use super::tenant_auth::TenantAuth;
use super::tool::ServedTool;
use super::view::ServedView;
use crate::credential::{Account, Destination, Destinations, Signer, TokenEndpoints};
use crate::identity::auth::Caller;
use crate::limits::{BucketSelector, Capacity, TenantCapacity, Usage};
use crate::policy::{Activity, Blocked, Blocks, ConsentRules, Guard, Rules, Trial};
use crate::runtime::unique_id;
use crate::store::{Sealer, Store, Vault, derived_key};
use crate::telemetry::metrics::TenantMetrics;
use crate::telemetry::{ControlKind, Redaction};
use crate::writes::approval::Webhook;

/// The most tool names that an update may change and still be recorded as an [`EditionDelta`].
const MAX_NAMES_IN_EDITION_DELTA: usize = 8;

/// A tenant as the gateway serves it: its spec, with the keys, compiled rules, views and routes that its calls need.
pub struct ServedTenant {
    pub name: Arc<str>,
    /// The tenant's key in caches. It stays through edits, but a tenant that is deleted and made again gets a new one.
    pub id: u64,
    pub spec: Arc<Tenant>,
    console_url: String,
    pub auth: TenantAuth,
    /// The tenant's own endpoint, and then its views.
    pub views: Vec<ServedView>,
    pub signer: Arc<Signer>,
    /// Encrypts the state that clients carry between the rounds of a call.
    pub sealer: Arc<Sealer>,
    pub vault: Arc<Vault>,
    /// The key for digests of arguments, which would otherwise be easy to guess.
    arguments_key: hmac::Key,
    pub audit_redaction: Redaction,
    pub webhook: Option<Webhook>,
    pub token_endpoints: Arc<TokenEndpoints>,
    pub destinations: Destinations,
    /// The key for the digests under which linked accounts are stored.
    accounts_key: hmac::Key,
    pub capacity: Arc<TenantCapacity>,
    pub blocks: Arc<Blocks>,
    pub(super) rules: Rules,
    /// Worked out at the first sign-in, since it compiles rules.
    says_whom_it_admits: OnceLock<bool>,
    pub(super) consent_rules: ConsentRules,
    pub(super) trials: Vec<Trial>,
    pub guards: Vec<Arc<Guard>>,
    /// The tenant's tools by published name, which is also the order of `tools/list`.
    pub routes: BTreeMap<Arc<str>, Versions>,
    /// The times at which tools retire, and so the tenant's list changes without an update of the table.
    pub(super) sunsets: BTreeSet<jiff::Timestamp>,
    /// Whether any listed tool is slow. If none is, as in most tenants, a call needs no second lookup of its tool.
    pub has_slow_tools: bool,
    /// The search index, which is empty until someone searches.
    pub(super) finder: Arc<OnceLock<Finder>>,
    pub metrics: Arc<TenantMetrics>,
    /// A unique number for this build of the tenant, which changes at every rebuild.
    pub edition: u64,
    /// The tools that have changed since the previous edition, if they are few and the tenant's spec is the same.
    pub step: Option<EditionDelta>,
    /// Fires when this edition of the tenant has been replaced or removed.
    pub changed: ChangeNotifier,
}

/// The tools that changed since a tenant's previous edition, so that each notification stream need look only at those.
pub struct EditionDelta {
    pub from_edition: u64,
    /// The versions of each name that has changed: as they were, and as they are.
    pub versions: Vec<Versions>,
}

impl ServedTenant {
    pub(super) fn new(
        name: &str,
        spec: Arc<Tenant>,
        settings: &Settings,
        previous: Option<&Self>,
        tools: &ToolChanges,
        commons: &Commons,
    ) -> Self {
        let capacity =
            previous.map_or_else(|| Arc::new(commons.capacity.for_tenant()), |previous| previous.capacity.clone());
        let mut routes = previous.map(|previous| previous.routes.clone()).unwrap_or_default();
        let mut changed: BTreeMap<&str, Vec<Arc<ServedTool>>> = BTreeMap::new();
        let removed: HashSet<*const ServedTool> = tools.removed.iter().map(Arc::as_ptr).collect();
        for tool in &tools.removed {
            changed.entry(&tool.spec.published_name).or_default();
        }
        for tool in &tools.added {
            changed.entry(&tool.spec.published_name).or_default().push(tool.clone());
        }
        let finder =
            previous.filter(|_| changed.is_empty()).map(|previous| previous.finder.clone()).unwrap_or_default();
        let mut step = (previous
            .filter(|previous| previous.spec == spec && changed.len() <= MAX_NAMES_IN_EDITION_DELTA))
        .map(|previous| EditionDelta { from_edition: previous.edition, versions: Vec::new() });
        for (published, mut versions) in changed {
            let before = routes.remove(published);
            let kept = before.iter().flat_map(|before| before.0.iter()).map(|route| &route.tool);
            versions.extend(kept.filter(|tool| !removed.contains(&Arc::as_ptr(tool))).cloned());
            if !versions.is_empty() {
                routes.insert(published.into(), Versions::new(name, &versions, before.as_ref(), &capacity));
            }
            if let Some(step) = &mut step {
                step.versions.extend(before.into_iter().chain(routes.get(published).cloned()));
            }
        }
        let all = || routes.values().flat_map(|versions| versions.0.iter());
        let sunsets = all().filter_map(|route| route.tool.spec.sunset()).collect();
        let listed: Vec<_> = all().filter(|route| route.is_listed()).collect();
        let has_slow_tools = listed.iter().any(|route| route.is_slow());
        let views = ServedView::all_of(name, &spec, settings, &listed);
        let auth = match previous.filter(|previous| previous.auth.can_be_reused(&previous.spec, &spec, settings)) {
            Some(previous) => previous.auth.clone(),
            None => TenantAuth::new(name, &spec, settings, &commons.clients, &commons.store),
        };
        let signer = match previous.filter(|previous| previous.signer.follows(settings, &spec.assertion_claims)) {
            Some(previous) => previous.signer.clone(),
            None => Arc::new(Signer::new(name, settings, &spec.assertion_claims)),
        };
        let token_endpoints = match previous.filter(|previous| previous.spec.token_endpoints == spec.token_endpoints) {
            Some(previous) => previous.token_endpoints.clone(),
            None => Arc::new(TokenEndpoints::new(&spec.token_endpoints, &commons.clients)),
        };
        let blocks: Arc<Blocks> = previous.map(|previous| previous.blocks.clone()).unwrap_or_default();
        blocks.replace(&spec.blocks);
        let metrics = previous.map_or_else(|| Arc::new(TenantMetrics::new(name)), |previous| previous.metrics.clone());
        // An unchanged guard keeps its connections, and its count of requests in progress.
        let guard = |spec: &toolberth_table::Guard| {
            let kept = previous.iter().flat_map(|previous| &previous.guards).find(|guard| guard.spec == *spec);
            kept.cloned().unwrap_or_else(|| Arc::new(Guard::new(spec, &commons.clients, &metrics)))
        };
        Self {
            guards: spec.guards.iter().map(guard).collect(),
            blocks,
            name: name.into(),
            id: previous
                .filter(|previous| previous.spec.uid == spec.uid)
                .map_or_else(unique_id, |previous| previous.id),
            console_url: settings.console_url(name),
            auth,
            views,
            signer,
            sealer: Arc::new(Sealer::new("request state", name, settings)),
            vault: Arc::new(Vault::new(name, &spec.uid, settings)),
            arguments_key: hmac::Key::new(
                hmac::HMAC_SHA256,
                &[settings.audit_seed.expose(), b"arguments/", name.as_bytes()].concat(),
            ),
            audit_redaction: Redaction::compile(&spec.audit.redact),
            webhook: Webhook::new(&spec.approval, &commons.clients),
            token_endpoints,
            destinations: Destinations::new(
                name,
                &spec.destinations,
                settings,
                &commons.clients,
                previous.map(|previous| &previous.destinations),
            ),
            accounts_key: hmac::Key::new(hmac::HMAC_SHA256, derived_key("accounts", name, settings).as_ref()),
            capacity,
            rules: Rules::compile(&spec.rules, ControlKind::TenantRule),
            trials: Trial::compile_all(&spec.trials, ControlKind::TenantRule),
            consent_rules: ConsentRules::compile(
                &spec.approval.rules,
                ControlKind::TenantRule,
                &[CALLER, TOOL, ARGUMENTS],
            ),
            routes,
            sunsets,
            has_slow_tools,
            finder,
            says_whom_it_admits: OnceLock::new(),
            metrics,
            edition: unique_id(),
            step,
            changed: previous.map(|previous| previous.changed.clone()).unwrap_or_default(),
            spec,
        }
    }

    /// The URL of one of the console's pages, without the origin.
    pub fn console_path(&self, page: &str) -> String {
        format!("/t/{}/console{page}", self.name)
    }

    /// The URL of an approval request's page in the console, or `None` if people cannot sign in to the console.
    pub fn link_to_request(&self, id: &str) -> Option<String> {
        self.console_link(&format!("/approvals/{id}"))
    }

    /// The URL of one of the console's pages, or `None` if people cannot sign in to the console.
    pub fn console_link(&self, page: &str) -> Option<String> {
        self.spec.sign_in.as_ref().map(|_| format!("{}{page}", self.console_url))
    }

    /// Whether this caller is a person who could sign in to the console, and be the same caller there.
    pub fn can_sign_in(&self, caller: &Caller) -> bool {
        let issuers = self.spec.sign_in.as_ref().zip(caller.identity.as_ref());
        issuers.is_some_and(|(sign_in, identity)| *sign_in.issuer == *identity.issuer) && !caller.is_machine()
    }

    /// A handle on the caller's linked account at a destination, or `None` for a caller who could not link one.
    pub fn account_of(&self, caller: &Caller, destination: &Arc<Destination>) -> Option<Account> {
        let person = caller.identity.as_ref().filter(|_| self.can_sign_in(caller))?;
        Some(Account::new(destination, &self.vault, &self.accounts_key, person))
    }

    /// The linked account with which a tool acts for the caller, or `None` if the tool uses another kind of credential.
    pub fn account_for(&self, caller: &Caller, tool: &ServedTool) -> Option<Account> {
        let Credential::User(destination) = &tool.spec.backend.credential else { return None };
        self.account_of(caller, self.destinations.find(destination)?)
    }

    /// The tenant's own endpoint, which has all of its tools.
    pub fn whole(&self) -> &ServedView {
        &self.views[0]
    }

    /// The index in `views` of the view with this name. With no name, the index of the tenant's own endpoint.
    pub fn place_of_view(&self, name: Option<&str>) -> Option<usize> {
        self.views.iter().position(|view| view.name.as_deref() == name)
    }

    pub fn view(&self, name: Option<&str>) -> Option<&ServedView> {
        self.place_of_view(name).map(|place| &self.views[place])
    }

    /// Looks up a tool by its published name, and returns the version that this caller gets, if the view includes it.
    pub fn route(&self, view: &ServedView, name: &str, caller: Option<&Caller>) -> Option<&Arc<Route>> {
        self.routes.get(name)?.for_caller(caller).filter(|route| view.admits(route))
    }

    /// Computes the HMAC of a call's arguments, by which audit and idempotency records identify them.
    pub fn digest_of(&self, arguments: &impl serde::Serialize) -> hmac::Tag {
        hmac::sign(&self.arguments_key, &serde_json::to_vec(arguments).unwrap_or_default())
    }

    /// Describes a call to the limiter: whose buckets it counts against, and which rate and concurrency limits apply.
    pub fn usage<'a>(&'a self, caller: &'a Caller, route: &'a Route) -> Usage<'a> {
        Usage {
            call: BucketSelector { tenant: &self.name, tool: &route.tool.limit_owner, caller: caller.subject() },
            name: &route.tool.spec.published_name,
            of_tenant: &self.spec.rate_limits,
            of_tool: &route.rate_limits,
            most_at_once: route.max_concurrent_calls,
            timeout: route.tool.spec.backend.timeout,
        }
    }

    /// Checks that no block stops the caller, and counts a refusal. Calls are counted through their audit records.
    pub fn check_blocks(&self, caller: &Caller, activity: Activity) -> Result<(), Blocked> {
        self.blocks
            .check(caller, activity)
            .inspect_err(|blocked| self.metrics.count_verdict(&blocked.cause(), "refused"))
    }

    /// Whether the caller has the tenant's scopes, and the route's if there is one.
    pub fn has_scopes(&self, caller: &Caller, route: Option<&Route>) -> bool {
        self.needed_scopes(route).all(|scope| caller.scopes.contains(scope))
    }

    /// The needed scopes that the caller lacks, with commas between.
    pub fn missing_scopes(&self, caller: &Caller, route: Option<&Route>) -> String {
        let missing = self.needed_scopes(route).filter(|scope| !caller.scopes.contains(*scope));
        missing.map(String::as_str).collect::<Vec<_>>().join(", ")
    }

    pub fn says_whom_it_admits(&self) -> bool {
        *self.says_whom_it_admits.get_or_init(|| self.spec.says_whom_it_admits())
    }

    pub fn needed_scopes<'a>(&'a self, route: Option<&'a Route>) -> impl Iterator<Item = &'a String> {
        self.spec.scopes.iter().chain(route.into_iter().flat_map(|route| &route.tool.spec.scopes))
    }
}

/// The gateway-wide resources that all tenants and tools share: HTTP clients, capacity and the store.
pub struct Commons {
    pub clients: Clients,
    pub capacity: Capacity,
    pub store: Arc<Store>,
}

/// One tenant's tools that have gone or changed, and those that have come in their place.
#[derive(Default)]
pub struct ToolChanges {
    pub removed: Vec<Arc<ServedTool>>,
    pub added: Vec<Arc<ServedTool>>,
}
