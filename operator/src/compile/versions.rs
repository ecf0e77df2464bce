//! Which of one namespace's tools answers to a published name.

use toolberth_crds::{AgentTenantSpec, Reason, Risk, RiskAction};
use toolberth_table::Standing;

use super::family::{Claimant, Ruling};
use crate::report::Finding;

/// Rules on rivals for one published name, given oldest first.
pub fn select<'a>(tenant: &str, spec: &AgentTenantSpec, mut rivals: Vec<&'a Claimant<'a>>) -> Vec<Ruling<'a>> {
    let mut rulings = Vec::new();
    let mut rule = |claimant: &'a Claimant, finding: Finding, standing: Option<Standing>| {
        let has_served = claimant.claim.enabled && (claimant.has_served || standing == Some(Standing::Serving));
        rulings.push(Ruling { key: claimant.key, finding, owner: None, has_served, standing });
    };

    rivals.sort_by_key(|rival| !rival.has_served);
    let mut versions: Vec<&Claimant> = Vec::new();
    for rival in rivals {
        if !rival.claim.enabled {
            rule(rival, Finding::new(Reason::Disabled, "This version is disabled."), None);
        } else if let Some(conflict) = conflict(tenant, rival, &versions) {
            rule(rival, conflict, None);
        } else {
            versions.push(rival);
        }
    }

    versions.sort_by(|a, b| b.claim.version.cmp(&a.claim.version));
    let fault_of = |version: &Claimant| objection(tenant, spec, version).or_else(|| version.fault.cloned());
    // One that has served keeps its place when it turns faulty, since an older version may have weaker rules.
    let current =
        versions.iter().find(|version| version.has_served || fault_of(version).is_none()).or(versions.first());
    let Some(&current) = current else { return rulings };
    let name = &current.claim.name.published;
    for version in versions {
        let is_current = version.key == current.key;
        match fault_of(version) {
            Some(fault) => {
                let standing = (is_current && fault.reason == Reason::RiskRefused).then_some(Standing::RiskRefused);
                rule(version, fault, standing);
            }
            None if is_current => {
                rule(version, Finding::new(Reason::Serving, format!("Published as {name}.")), Some(Standing::Serving));
            }
            None => {
                let (newer, resource) = (&current.claim.version, &current.key.name);
                let message = match fault_of(current) {
                    None => format!("Version {newer} ({resource}) serves {name}."),
                    Some(_) => format!(
                        "Version {newer} ({resource}) is faulty, so {name} is unavailable; fix it, or disable or delete it to roll back."
                    ),
                };
                rule(version, Finding::new(Reason::Superseded, message), None);
            }
        }
    }
    rulings
}

fn conflict(tenant: &str, rival: &Claimant, senior: &[&Claimant]) -> Option<Finding> {
    let (name, version) = (&rival.claim.name, &rival.claim.version);
    if let Some(other) = senior.first().filter(|other| other.claim.name.base != name.base) {
        let message = format!(
            "AgentTool {} is already published as {} in tenant {tenant}; choose another spec.name.",
            other.key.name, other.claim.name.published
        );
        return Some(Finding::new(Reason::NameConflict, message));
    }
    let other = senior.iter().find(|other| other.claim.version == *version)?;
    let message = format!(
        "AgentTool {} is already version {version} of {}; change spec.version or spec.name.",
        other.key.name, name.base
    );
    Some(Finding::new(Reason::VersionConflict, message))
}

/// Why the tenant will not serve the tool, however sound it is.
fn objection(tenant: &str, spec: &AgentTenantSpec, version: &Claimant) -> Option<Finding> {
    if spec.authentication.anonymous && version.needs_identity {
        let message = format!(
            "Callers of tenant {tenant} are anonymous and have no scopes; remove spec.scopes, or use another tenant."
        );
        return Some(Finding::new(Reason::ScopesUnavailable, message));
    }
    let (risk, policy) = (version.risk?, spec.risk.unwrap_or_default());
    let (field, action) = match risk {
        Risk::Read => return None,
        Risk::Write => ("write", policy.write),
        Risk::Destructive => ("destructive", policy.destructive),
    };
    let message = format!("Tenant {tenant} refuses {risk:?} tools; ask its owner to set spec.risk.{field} to Allow.");
    (action.unwrap_or_default() == RiskAction::Refuse).then(|| Finding::new(Reason::RiskRefused, message))
}
