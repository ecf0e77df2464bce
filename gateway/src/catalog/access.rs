//! Who can call a tool, as far as the tenant's and the tool's resources say.

use std::sync::Arc;

use serde::Serialize;
use toolberth_audit::KnownTool;
use toolberth_table::expression::{Allotment, TOOL};
use toolberth_table::{Authentication, Block, Consent, Credential, Issuer, KeySource, Risk, Target};

use super::route::Route;
use super::tenant::ServedTenant;
use crate::policy::Demand;
use crate::runtime::{clock, now_ms};

/// All that stands between a caller and one version of a tool. The lists hold sentences for a person to read.
#[derive(Serialize)]
pub struct ToolAccess {
    pub tenant: String,
    pub tool: String,
    pub version: String,
    pub risk: Risk,
    pub method: String,
    /// The namespace that publishes the tool.
    pub owner: String,
    pub resource: String,
    /// `callable`, or why nobody can call it.
    pub status: String,
    /// A caller needs all of them.
    pub scopes: Vec<String>,
    /// The ways to get those scopes from an issuer, or to be admitted where none is needed.
    pub grants: Vec<String>,
    /// The subjects of the API keys that have all of the scopes.
    pub api_keys: Vec<String>,
    pub rules: Vec<String>,
    pub guards: Vec<String>,
    pub consent: Vec<String>,
    pub blocks: Vec<String>,
    /// The rules and guards with `mode: Audit`, which stop nothing.
    pub on_trial: Vec<String>,
    /// How the service learns who is calling.
    pub identity: String,
}

impl ToolAccess {
    /// What a report on access cannot tell, which must stand beside it.
    pub const LIMITS: &str = "The members of a group, and who gets a role or scope in their token, are known only to the identity \
                              provider. Each service's own permissions may refuse more.";
}

impl ServedTenant {
    /// Every version of every tool that the tenant has, by name.
    pub fn all_routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.routes.values().flat_map(|versions| versions.0.iter())
    }

    /// The tenant's tools, as a report on their use needs them.
    pub fn known_tools(&self) -> Vec<KnownTool> {
        let known = |route: &Arc<Route>| KnownTool {
            tenant: self.name.to_string(),
            namespace: route.tool.namespace.clone(),
            name: route.tool.spec.published_name.clone(),
            on_trial: self.names_on_trial(route),
        };
        self.all_routes().map(known).collect()
    }

    pub fn access_to(&self, route: &Route) -> ToolAccess {
        let tool = &route.tool.spec;
        let mut scopes: Vec<String> = self.needed_scopes(Some(route)).cloned().collect();
        scopes.sort();
        scopes.dedup();
        let variables = [(TOOL, route.variable())];
        let of_tenant = self.rules.in_the_way(&variables).map(|(index, name, is_for_all)| {
            (format!("tenant's {name}: {}", self.spec.rules[index].expression), is_for_all)
        });
        let of_tool = (route.tool.rules.in_the_way(&[]))
            .map(|(index, name, is_for_all)| (format!("tool's {name}: {}", tool.rules[index].expression), is_for_all));
        let rules: Vec<(String, bool)> = of_tenant.chain(of_tool).collect();
        let covers = |block: &&Block| !block.has_ended(clock::now()) && block.covers_tool(&route.tool.namespace, tool);
        let blocks: Vec<&Block> = self.spec.blocks.iter().filter(covers).collect();
        let status = match route.status.callers.len() {
            _ if route.status.is_risk_refused => "refused for its risk".into(),
            _ if route.is_retired() => "retired".into(),
            _ if blocks.iter().any(|block| block.covers_everyone()) => "blocked".into(),
            _ if rules.iter().any(|(_, is_for_all)| *is_for_all) => "refused by a rule".into(),
            100 => "callable".into(),
            share => format!("callable by {share}% of callers"),
        };
        let guards = self.enforced_guards().filter(|guard| guard.applies(&variables, &Allotment::new())).map(|guard| {
            let stages = guard.spec.stages_in_words();
            let when = guard.spec.when.as_ref().map(|when| format!(", when {when}")).unwrap_or_default();
            format!("{} sees {stages}{when}", guard.spec.name)
        });
        let issuers = self.issuers_for(&tool.backend.credential);
        let is_anonymous = self.spec.authentication == Authentication::Anonymous;
        let grants = issuers.iter().flat_map(|issuer| grants_of(issuer, &scopes));
        ToolAccess {
            tenant: self.name.to_string(),
            tool: tool.published_name.clone(),
            version: tool.version.clone(),
            risk: tool.risk,
            method: match &tool.backend.target {
                Target::Http(_) => <[String; 2]>::from(tool.method_and_path()).join(" "),
                Target::Grpc { method, .. } => format!("gRPC {method}"),
                Target::Mcp { tool, .. } => format!("MCP {tool}"),
            },
            owner: route.tool.namespace.clone(),
            resource: route.tool.resource.to_string(),
            status,
            grants: if is_anonymous { vec!["anyone, without a token".into()] } else { grants.collect() },
            api_keys: api_keys_with(&issuers, &scopes),
            scopes,
            rules: rules.into_iter().map(|(words, _)| words).collect(),
            guards: guards.collect(),
            consent: self.describe_consent(route),
            blocks: blocks.into_iter().map(describe_block).collect(),
            on_trial: self.names_on_trial(route),
            identity: if is_anonymous {
                "it does not: callers are anonymous".into()
            } else {
                describe_credential(&tool.backend.credential)
            },
        }
    }

    fn names_on_trial(&self, route: &Route) -> Vec<String> {
        let variables = [(TOOL, route.variable())];
        let guards =
            self.guards.iter().filter(|guard| guard.spec.is_on_trial && guard.applies(&variables, &Allotment::new()));
        let rules = self.trials(route).map(|trial| trial.name().to_owned());
        rules.chain(guards.map(|guard| guard.spec.name.clone())).collect()
    }

    /// The issuers whose callers can have this credential.
    fn issuers_for(&self, credential: &Credential) -> Vec<&Issuer> {
        let Authentication::Issuers(issuers) = &self.spec.authentication else { return Vec::new() };
        let can_have = |issuer: &&Issuer| match credential {
            Credential::Passthrough => !matches!(issuer.keys, KeySource::ApiKeys(_)),
            Credential::Exchange { audience } => (self.spec.token_endpoints.iter())
                .any(|endpoint| endpoint.issuer == issuer.url && endpoint.audiences.contains_key(&**audience)),
            Credential::User(_) => self.spec.sign_in_provider() == Some(issuer),
            Credential::Assertion { .. } | Credential::Key { .. } | Credential::Client(_) | Credential::None => true,
        };
        issuers.iter().filter(can_have).collect()
    }

    fn describe_consent(&self, route: &Route) -> Vec<String> {
        let tool = &route.tool.spec;
        let approvers = [Some(&*self.spec.approval.approver_scope), tool.approver_scope.as_deref()];
        let approvers = approvers.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        let name = |consent: Consent| match consent {
            Consent::Confirm => "the caller confirms".to_owned(),
            Consent::Approve => format!("a second person with {approvers} approves"),
        };
        let always = self.consent_for_every_call(route);
        let variables = [(TOOL, route.variable())];
        let of_tenant = (self.consent_rules.that_may_apply(&variables))
            .map(|(index, demand, _)| (demand, self.spec.approval.rules[index].when.as_deref()));
        let of_tool = (route.tool.consent_rules.that_may_apply(&[]))
            .map(|(_, demand, _)| (demand, tool.approval.as_ref().and_then(|rule| rule.when.as_deref())));
        let stricter = |(demand, when): (&Demand, Option<&str>)| {
            Some(format!("{} when {}", name(demand.consent.filter(|consent| Some(*consent) > always)?), when?))
        };
        let of_every_call = always.map(|consent| format!("{} each call", name(consent)));
        of_every_call.into_iter().chain(of_tenant.chain(of_tool).filter_map(stricter)).collect()
    }
}

fn api_keys_with(issuers: &[&Issuer], scopes: &[String]) -> Vec<String> {
    let mut subjects = Vec::new();
    for issuer in issuers {
        let KeySource::ApiKeys(keys) = &issuer.keys else { continue };
        let valid = keys.iter().filter(|key| key.expires.is_none_or(|end| now_ms() / 1000 < end));
        let sufficient = valid.filter(|key| {
            scopes.iter().all(|scope| key.scopes.contains(scope) || issuer.granted_scopes.contains(scope))
        });
        subjects.extend(sufficient.map(|key| format!("{}{}", issuer.subject_prefix, key.subject)));
    }
    subjects
}

/// How the holder of an issuer's token comes to have some of these scopes.
fn grants_of(issuer: &Issuer, scopes: &[String]) -> Vec<String> {
    let holders = match (&issuer.keys, &issuer.service_accounts) {
        (KeySource::ApiKeys(_), _) => "API keys".to_owned(),
        (_, Some(accounts)) => {
            let names =
                accounts.names.as_ref().map(|names| format!(" named {}", listed(names, " or "))).unwrap_or_default();
            format!("service accounts in {}{names}", listed(&accounts.namespaces, " or "))
        }
        (_, None) => format!("tokens of {}", issuer.url),
    };
    if scopes.is_empty() {
        return vec![format!("all {holders}")];
    }
    let among = |given: &[String]| {
        Some(listed(scopes.iter().filter(|scope| given.contains(scope)), ", ")).filter(|names| !names.is_empty())
    };
    let to_all = among(&issuer.granted_scopes).map(|names| format!("{names} to all {holders}"));
    let by_grants = issuer
        .grants
        .iter()
        .filter_map(|grant| Some(format!("{} to {holders} when {}", among(&grant.scopes)?, grant.when)));
    let claims = listed(issuer.scope_claims.iter().map(|claim| &claim.0), " or ");
    let has_claims = !claims.is_empty() && !matches!(issuer.keys, KeySource::ApiKeys(_));
    let by_claims = has_claims.then(|| format!("any scope that {holders} have in the claim {claims}"));
    to_all.into_iter().chain(by_grants).chain(by_claims).collect()
}

fn listed(items: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(separator)
}

fn describe_block(block: &Block) -> String {
    let callers = if block.callers.is_empty() { "everyone".into() } else { block.callers.join(", ") };
    let clients =
        if block.clients.is_empty() { String::new() } else { format!(" through {}", block.clients.join(", ")) };
    let until = block.until.map(|until| format!(" until {until}")).unwrap_or_default();
    format!("{} stops {callers}{clients}{until}", block.name)
}

fn describe_credential(credential: &Credential) -> String {
    match credential {
        Credential::Assertion { audience } => format!("from the gateway's signed assertion for {audience}"),
        Credential::Exchange { audience } => format!("from a token that is exchanged for {audience}"),
        Credential::Passthrough => "from the caller's own token".into(),
        Credential::Key { caller: Some(header), .. } => {
            format!("from the header {}, beside one key for all", header.name)
        }
        Credential::Key { caller: None, .. } => "it does not: all calls have one key".into(),
        Credential::Client(_) => "it does not: all calls have the gateway's own token".into(),
        Credential::User(_) => "from the token of the caller's linked account".into(),
        Credential::None => "it does not: calls have no credential".into(),
    }
}
