//! Why a tenant will not serve a tool, however sound the tool is.

use toolberth_crds::{AgentTenantSpec, AuthMode, BackendAuth, Issuer, Reason, Risk, RiskAction};
use toolberth_table::{Consent, FixedArgument};

use super::inputs::{Inputs, ToolInput};
use super::{approval, issuers, ownership};
use crate::report::Finding;
use crate::resource::Key;

/// Why a tenant refuses to serve a valid tool: it needs a caller's token, is too risky, wants tokens that the tenant
/// does not delegate, or could confuse two tenants' callers.
pub fn refusal(inputs: &Inputs, tenant: &str, key: &Key, tool: &ToolInput) -> Option<Finding> {
    let spec = inputs.tenant_spec(tenant)?;
    let auth = &tool.checked.references.as_ref()?.auth;
    (anonymity_refusal(tenant, spec, tool, auth))
        .or_else(|| risk_refusal(tenant, spec, tool.checked.risk?))
        .or_else(|| delegation_refusal(tenant, spec, &key.namespace, auth))
        .or_else(|| caller_name_conflict(inputs, tenant, spec, key, tool))
}

/// The prefix of each warning that a tool's protective setting has no effect. A set finds the warnings of
/// [`idle_safeguards`] among those of its tools by this prefix.
pub const NO_EFFECT_WARNING_PREFIX: &str = "No effect: ";

/// Warnings for the tool's settings that look like a protection, but have no effect in this tenant.
pub fn idle_safeguards(inputs: &Inputs, tenant: &str, tool: &ToolInput) -> Vec<String> {
    let (Some(spec), Some(risk), Some(tool)) = (inputs.tenant_spec(tenant), tool.checked.risk, tool.checked.tool())
    else {
        return Vec::new();
    };
    let mut idle = Vec::new();
    let may_need_approval = action_for(spec, risk).is_some_and(|(_, action)| action == RiskAction::Approve)
        || approval::has_rule_that_approves(spec)
        || tool.approval.as_ref().is_some_and(|own| own.require == Consent::Approve);
    if tool.approver_scope.is_some() && !may_need_approval {
        idle.push(format!("approverScope, since tenant {tenant} asks for no approval of {risk:?} tools."));
    }
    if spec.authentication.anonymous && !tool.holds_only_retries && !tool.deduplicate.is_zero() {
        idle.push(format!("deduplicate, since the anonymous callers of tenant {tenant} cannot be told apart."));
    }
    idle.into_iter().map(|what| format!("{NO_EFFECT_WARNING_PREFIX}{what}")).collect()
}

/// The field of `spec.risk` that governs this risk, and its value. Reads always run.
pub fn action_for(spec: &AgentTenantSpec, risk: Risk) -> Option<(&'static str, RiskAction)> {
    let policy = spec.risk.unwrap_or_default();
    match risk {
        Risk::Read => None,
        Risk::Write => Some(("write", policy.write.unwrap_or_default())),
        Risk::Destructive => Some(("destructive", policy.destructive.unwrap_or_default())),
    }
}

/// Refuses a tool that needs the caller's token, if the tenant's callers are anonymous.
fn anonymity_refusal(tenant: &str, spec: &AgentTenantSpec, tool: &ToolInput, auth: &BackendAuth) -> Option<Finding> {
    let tool = tool.checked.tool().filter(|_| spec.authentication.anonymous)?;
    let needs = [
        ("scopes", !tool.scopes.is_empty()),
        ("approval", tool.approval.is_some()),
        ("fixedArguments", tool.fixed_arguments.values().any(|fixed| matches!(fixed, FixedArgument::Claim(_)))),
        (
            "backend.auth",
            auth.caller_header.is_some() || matches!(auth.mode, Some(AuthMode::Exchange | AuthMode::Passthrough)),
        ),
    ];
    let (field, _) = needs.into_iter().find(|(_, is_needed)| *is_needed)?;
    let message = format!(
        "Callers of tenant {tenant} are anonymous, and spec.{field} needs their token; change it, or use another tenant."
    );
    Some(Finding::new(Reason::CallerRequired, message))
}

/// Refuses a tool whose risk level the tenant's `spec.risk` sets to `Refuse`.
fn risk_refusal(tenant: &str, spec: &AgentTenantSpec, risk: Risk) -> Option<Finding> {
    let (field, action) = action_for(spec, risk)?;
    let message = format!(
        "Tenant {tenant} refuses {risk:?} tools. If this one does less than that, give it its true risk, which for a set goes in \
         overrides. Otherwise ask the tenant's owner to set spec.risk.{field} to Allow, Confirm or Approve."
    );
    (action == RiskAction::Refuse).then(|| Finding::new(Reason::RiskRefused, message))
}

/// Refuses a tool that uses token passthrough or token exchange, unless the tenant allows its namespace that.
fn delegation_refusal(tenant: &str, spec: &AgentTenantSpec, namespace: &str, auth: &BackendAuth) -> Option<Finding> {
    let (is_allowed, what, field) = match (auth.mode?, &auth.exchange) {
        (AuthMode::Passthrough, _) => {
            let is_allowed =
                spec.token_passthrough.as_ref().is_some_and(|allowed| allowed.namespaces.contains(namespace));
            (is_allowed, "its callers' own tokens".to_owned(), "tokenPassthrough")
        }
        (AuthMode::Exchange, Some(exchange)) => {
            let mut grants =
                spec.token_exchange.iter().filter_map(|endpoint| endpoint.audiences.get(&exchange.audience.0));
            (
                grants.any(|namespaces| namespaces.contains(namespace)),
                format!("tokens for the audience {}", exchange.audience),
                "tokenExchange",
            )
        }
        _ => return None,
    };
    let message =
        format!("Tenant {tenant} does not give namespace {namespace} {what}; ask its owner to add it to spec.{field}.");
    (!is_allowed).then(|| Finding::new(Reason::DelegationRefused, message))
}

/// Refuses a tool that sends callers' names to a Service which another tenant's callers could reach under the same
/// names.
/// A service that is told a name cannot tell which tenant it came from. So of the tenants whose prefixes do not keep
/// their names apart, only one may name callers to it, through any tool: the one that already does, else the first.
fn caller_name_conflict(
    inputs: &Inputs,
    tenant: &str,
    spec: &AgentTenantSpec,
    key: &Key,
    tool: &ToolInput,
) -> Option<Finding> {
    let service = tool.impersonated_service()?;
    let mut tenants = Vec::new();
    for (_, other) in inputs.tools_in(&key.namespace).filter(|(_, other)| other.impersonated_service() == Some(service))
    {
        for name in other.tenants() {
            let has_served = other.record.tenants.iter().any(|verdict| verdict.name == *name && verdict.has_served);
            tenants.push((!has_served, &other.identity.seniority, name.as_str()));
        }
    }
    tenants.sort_unstable();
    let overlaps = |other: &AgentTenantSpec| {
        let may_clash = |ours: &Issuer, theirs: &Issuer| {
            let [own, other] = [ours, theirs].map(issuers::prefix);
            (own.starts_with(&other) || other.starts_with(&own)) && !(own == other && has_same_people(ours, theirs))
        };
        let theirs = &other.authentication.issuers;
        spec.authentication.issuers.iter().any(|ours| theirs.iter().any(|theirs| may_clash(ours, theirs)))
    };
    let rival = tenants.iter().map(|(.., name)| *name).take_while(|name| *name != tenant).find(|name| {
        inputs
            .tenant_spec(name)
            .is_some_and(|other| overlaps(other) && ownership::admit(inputs, name, other, &key.namespace).is_ok())
    })?;
    let message = format!(
        "Different people of tenants {rival} and {tenant} could reach Service {service} under the same name. If they are the same \
         people, give both tenants the same issuers. Otherwise use another auth mode, or give each issuer a subjectPrefix that does \
         not start another's; the service must then know its users by those longer names."
    );
    Some(Finding::new(Reason::CallerNameConflict, message))
}

/// Whether two issuers vouch for the same people, by the same keys and under the same subjects.
fn has_same_people(one: &Issuer, other: &Issuer) -> bool {
    let without_scopes = |issuer: &Issuer| Issuer {
        audiences: Vec::new(),
        scope_claims: None,
        scope_prefix: None,
        grant_scopes: Vec::new(),
        grants: Vec::new(),
        subject_prefix: None,
        ..issuer.clone()
    };
    without_scopes(one) == without_scopes(other)
}
