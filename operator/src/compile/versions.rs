//! Which of one namespace's tools answers to a published name.

use std::collections::BTreeMap;

use jiff::Timestamp;
use toolberth_crds::Reason;
use toolberth_table::names::folded;
use toolberth_table::{Tool, VersionStatus};

use super::claimant::{Claimant, Ruling};
use super::pins::Pin;
use crate::compatibility::{self, Compatibility};
use crate::report::Finding;
use crate::resource::Key;

/// The share of callers, in percent, of a version that is no canary.
const ALL_CALLERS_PERCENT: u8 = 100;

/// Decides which of the versions that claim one published name serve in a tenant, and to which callers. `rivals` are
/// given oldest first.
pub fn select<'a>(
    tenant: &str,
    mut rivals: Vec<&'a Claimant<'a>>,
    pin: Option<&Pin>,
    now: Timestamp,
) -> Vec<Ruling<'a>> {
    let mut rulings = Vec::new();
    rivals.sort_by_key(|rival| !rival.has_served);
    let mut versions: Vec<&Claimant> = Vec::new();
    let by_hand: Vec<_> = rivals.iter().copied().filter(|rival| rival.is_enabled && !rival.is_derived).collect();
    for rival in rivals {
        if !rival.is_enabled {
            rulings.push(Ruling::on(rival, Finding::new(Reason::Disabled, "This version is disabled.")));
        } else if let Some(conflict) =
            conflict(tenant, rival, &versions).or_else(|| refusal_to_supersede(rival, &by_hand))
        {
            rulings.push(Ruling::on(rival, conflict));
        } else {
            versions.push(rival);
        }
    }
    versions.sort_by(|a, b| a.claim.version.cmp(&b.claim.version));

    let mut eligible = Vec::new();
    let mut baseline = None;
    for version in versions {
        let (breaking, doubt) = baseline.map(|baseline| check_compatibility(baseline, version)).unwrap_or_default();
        let is_accepted = breaking.is_none();
        let excluded = exclusion(tenant, version, pin).map(|exclusion| version.fault.clone().unwrap_or(exclusion));
        match breaking.or(excluded) {
            Some(finding) => rulings.push(Ruling::on(version, finding)),
            None => eligible.push((version, doubt)),
        }
        if is_accepted
            && version.tool.is_some()
            && version.claim.version.pre.is_empty()
            && (version.has_served || version.fault.as_ref().is_none_or(Finding::is_about_absence))
        {
            baseline = Some(version);
        }
    }
    rulings.extend(share_out(eligible, pin.is_some(), now));
    rulings
}

/// Compares a version with an earlier one, and returns a fault for a breaking change, or else perhaps a warning. A
/// version that has served only gets a warning, since refusing it would take the name away from its callers.
fn check_compatibility(baseline: &Claimant, version: &Claimant) -> (Option<Finding>, Option<String>) {
    let Some((old, new)) = baseline.tool.zip(version.tool) else { return (None, None) };
    match compatibility::compare(old.into(), new.into()).explained(&old.published_name, &baseline.claim.version) {
        Compatibility::Compatible => (None, None),
        Compatibility::Breaking(words) if !version.has_served => {
            (Some(Finding::new(Reason::BreakingChange, words)), None)
        }
        Compatibility::Breaking(words) | Compatibility::Undecided(words) => (None, Some(words)),
    }
}

/// Why a version may not serve in a tenant: it is outside the tenant's pin, or is a prerelease that is not pinned.
fn exclusion(tenant: &str, Claimant { claim, .. }: &Claimant, pin: Option<&Pin>) -> Option<Finding> {
    let message = match pin {
        Some(pin) if !pin.range.matches(&claim.version) => format!("Tenant {tenant} pins this tool to {}.", pin.text),
        None if !claim.version.pre.is_empty() => {
            format!("A prerelease serves only where it is pinned, and tenant {tenant} does not pin it.")
        }
        _ => return None,
    };
    Some(Finding::new(Reason::NotPinned, message))
}

/// Divides a tool's callers among its eligible versions, by their canary percentages.
/// From the newest down, each version takes its share of the callers that are left.
fn share_out<'a>(
    mut versions: Vec<(&'a Claimant<'a>, Option<String>)>,
    is_pinned: bool,
    now: Timestamp,
) -> Vec<Ruling<'a>> {
    // A version that has served keeps its callers when it turns faulty, since an older version may have weaker rules.
    let has_place = |version: &Claimant| version.has_served || version.fault.is_none();
    let oldest =
        versions.iter().map(|(version, _)| *version).find(|version| has_place(version)).map(|version| version.key);
    let mut rulings = Vec::new();
    let mut taken = 0;
    let mut holder = None::<&Claimant>;
    while let Some((version, warning)) = versions.pop() {
        let is_last_resort = is_pinned && oldest == Some(version.key);
        let share = version.claim.canary.filter(|_| !is_last_resort).unwrap_or(ALL_CALLERS_PERCENT);
        let callers = taken..if has_place(version) || oldest.is_none() { share.max(taken) } else { taken };
        let name = &version.claim.name.published;
        let sunset = version.tool.and_then(Tool::sunset).filter(|sunset| *sunset <= now);
        let finding = match (&version.fault, holder.filter(|_| taken == ALL_CALLERS_PERCENT), sunset) {
            (Some(fault), ..) => fault.clone(),
            (None, Some(newer), _) => superseded(name, newer),
            (None, None, Some(sunset)) => Finding::new(Reason::Sunset, format!("{name} was retired at {sunset}.")),
            _ if share < ALL_CALLERS_PERCENT => {
                let rest = if oldest == Some(version.key) {
                    " The others have no version of it; remove canary to publish it to all."
                } else {
                    ""
                };
                Finding::new(Reason::Canary, format!("Published as {name} to {}% of callers.{rest}", callers.len()))
            }
            _ => Finding::new(Reason::Serving, format!("Published as {name}.")),
        };
        let is_risk_refused = finding.reason == Reason::RiskRefused;
        let serves = !callers.is_empty() && version.fault.is_none();
        taken = callers.end;
        holder = if callers.is_empty() { holder } else { Some(version) };
        let has_callers = !callers.is_empty();
        let standing =
            (serves || (is_risk_refused && !callers.is_empty())).then_some(VersionStatus { callers, is_risk_refused });
        rulings.push(Ruling {
            has_served: version.has_served || serves,
            has_callers,
            standing,
            warning,
            ..Ruling::on(version, finding)
        });
    }
    rulings
}

/// The finding for a version that has no callers, since a newer version takes them all.
fn superseded(name: &str, newer: &Claimant) -> Finding {
    let version = &newer.claim.version;
    let resource = &newer.key.name;
    let message = match newer.fault {
        None => format!("Version {version} ({resource}) serves {name}."),
        Some(_) => format!(
            "Version {version} ({resource}) is faulty, so {name} is unavailable; fix it, or disable or delete it to roll back."
        ),
    };
    Finding::new(Reason::Superseded, message)
}

/// Finds the name conflicts, version conflicts and breaking changes among tools of the same namespace. These hold
/// whatever the tenant's spec says.
pub fn faults_among_neighbours<'a>(
    tenant: &str,
    claimants: &'a [Claimant<'a>],
    now: Timestamp,
) -> BTreeMap<&'a Key, Finding> {
    let mut by_name: BTreeMap<_, Vec<&Claimant>> = BTreeMap::new();
    for claimant in claimants {
        by_name.entry((&claimant.key.namespace, folded(&claimant.claim.name.published))).or_default().push(claimant);
    }
    let rulings = by_name.into_values().flat_map(|rivals| select(tenant, rivals, None, now));
    let is_fault = |ruling: &Ruling| {
        matches!(ruling.finding.reason, Reason::NameConflict | Reason::VersionConflict | Reason::BreakingChange)
    };
    rulings.filter(is_fault).map(|ruling| (ruling.key, ruling.finding)).collect()
}

/// The name or version conflict, if any, between a tool and the `senior` tools already accepted under its published
/// name.
fn conflict(tenant: &str, rival: &Claimant, senior: &[&Claimant]) -> Option<Finding> {
    let name = &rival.claim.name;
    let version = &rival.claim.version;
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

/// Refuses a newly derived tool that would supersede an older version that was written by hand. A service's own
/// document must not replace such a tool, which may be more tightly guarded.
fn refusal_to_supersede(rival: &Claimant, by_hand: &[&Claimant]) -> Option<Finding> {
    let is_newcomer = rival.is_derived && !rival.has_served;
    let other = by_hand.iter().find(|other| is_newcomer && other.claim.version < rival.claim.version)?;
    let message = format!(
        "AgentTool {} has this name, and a set does not supersede a hand-written tool; disable or delete that one, or \
         give this one another name.",
        other.key.name
    );
    Some(Finding::new(Reason::NameConflict, message))
}
