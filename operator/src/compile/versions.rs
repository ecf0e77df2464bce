//! Which of one namespace's tools answers to a published name.

use toolberth_crds::Reason;
use toolberth_table::Standing;

use super::family::{Claimant, Ruling};
use super::names::folded;
use crate::report::Finding;

/// Rules on rivals for one published name, given oldest first.
pub fn select<'a>(tenant: &str, mut rivals: Vec<&'a Claimant<'a>>) -> Vec<Ruling<'a>> {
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
    // One that has served keeps its place when it turns faulty, since an older version may have weaker rules.
    let current = versions.iter().find(|version| version.has_served || version.fault.is_none()).or(versions.first());
    let Some(&current) = current else { return rulings };
    let name = &current.claim.name.published;
    for version in versions {
        let is_current = version.key == current.key;
        match version.fault.clone() {
            Some(fault) => {
                let standing = (is_current && fault.reason == Reason::RiskRefused).then_some(Standing::RiskRefused);
                rule(version, fault, standing);
            }
            None if is_current => {
                rule(version, Finding::new(Reason::Serving, format!("Published as {name}.")), Some(Standing::Serving));
            }
            None => {
                let (newer, resource) = (&current.claim.version, &current.key.name);
                let message = match current.fault {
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

/// A conflict within one namespace, which holds whatever the tenant says.
pub fn conflict_with_neighbours(tenant: &str, rival: &Claimant, older: &[Claimant]) -> Option<Finding> {
    let place = |claimant: &Claimant| {
        (claimant.claim.enabled, claimant.key.namespace.clone(), folded(&claimant.claim.name.published))
    };
    let senior: Vec<&Claimant> =
        older.iter().filter(|other| rival.claim.enabled && place(other) == place(rival)).collect();
    conflict(tenant, rival, &senior)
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
