//! Tells which edits let more people, or more calls, through to a published tool. They take effect, and raise an Event.

use toolberth_crds::{Reason, RiskAction};
use toolberth_table::{ConsentRule, Guard, Rule, Tenant, Tool};

use crate::report::Finding;

/// The most changes that one Event names.
const MAX_NAMED: usize = 8;

pub fn of_tool(old: &Tool, new: &Tool) -> Option<Finding> {
    let risk = (new.risk < old.risk).then(|| format!("lowers the risk from {:?} to {:?}", old.risk, new.risk));
    let approver = old.approver_scope.iter().filter(|scope| new.approver_scope.as_ref() != Some(scope));
    let changes = (risk.into_iter())
        .chain(dropped_scopes(&old.scopes, &new.scopes))
        .chain(dropped_rules(&old.rules, &new.rules))
        .chain(dropped_approvals(old.approval.as_slice(), new.approval.as_slice()))
        .chain(approver.map(|scope| format!("drops the approverScope {scope}")));
    finding(&old.published_name, changes)
}

pub fn of_tenant(name: &str, old: &Tenant, new: &Tenant) -> Option<Finding> {
    let covers = |kept: &Guard, guard: &Guard| {
        let sees_as_much = guard.stages.iter().all(|stage| kept.stages.contains(stage))
            && (kept.when.is_none() || kept.when == guard.when);
        sees_as_much && kept.url == guard.url && !kept.is_on_trial
    };
    let guards =
        old.guards.iter().filter(|guard| !guard.is_on_trial && !new.guards.iter().any(|kept| covers(kept, guard)));
    let approvers =
        Some(&old.approval.approver_scope).filter(|scope| **scope != new.approval.approver_scope && !old.is_faulty);
    let changes = dropped_scopes(&old.scopes, &new.scopes)
        .chain(dropped_rules(&old.rules, &new.rules))
        .chain(dropped_approvals(&old.approval.rules, &new.approval.rules))
        .chain(guards.map(|guard| format!("drops or changes the guard {}", guard.name)))
        .chain(approvers.map(|scope| format!("drops the approverScope {scope}")));
    finding(&format!("tenant {name}"), changes).filter(|_| !new.is_faulty)
}

/// For each field of a tenant's `risk`: its name, and its action before and after an edit.
pub fn of_risk_actions(
    tenant: &str,
    edits: impl Iterator<Item = (&'static str, RiskAction, RiskAction)>,
) -> Option<Finding> {
    let strictness = |action: &RiskAction| match action {
        RiskAction::Allow => 0,
        RiskAction::Confirm => 1,
        RiskAction::Approve => 2,
        RiskAction::Refuse => 3,
    };
    let lowered = edits.filter(|(_, old, new)| strictness(new) < strictness(old));
    finding(
        &format!("tenant {tenant}"),
        lowered.map(|(field, old, new)| format!("lowers risk.{field} from {old:?} to {new:?}")),
    )
}

fn dropped_scopes<'a>(old: &'a [String], new: &'a [String]) -> impl Iterator<Item = String> {
    old.iter().filter(|scope| !new.contains(scope)).map(|scope| format!("drops the scope {scope}"))
}

/// Nothing tells whether another expression is as strict, so a rule that is changed counts too.
fn dropped_rules<'a>(old: &'a [Rule], new: &'a [Rule]) -> impl Iterator<Item = String> {
    let is_dropped = |rule: &&Rule| !new.iter().any(|kept| kept.expression == rule.expression);
    old.iter().filter(is_dropped).map(|rule| format!("drops or changes the rule `{:.80}`", rule.expression))
}

fn dropped_approvals<'a>(old: &'a [ConsentRule], new: &'a [ConsentRule]) -> impl Iterator<Item = String> {
    let covers = |kept: &ConsentRule, rule: &ConsentRule| {
        kept.require >= rule.require && (kept.when.is_none() || kept.when == rule.when)
    };
    let dropped = old.iter().filter(move |rule| !new.iter().any(|kept| covers(kept, rule)));
    dropped.map(|rule| format!("drops or changes an approval that requires {:?}", rule.require))
}

fn finding(subject: &str, changes: impl Iterator<Item = String>) -> Option<Finding> {
    let changes: Vec<String> = changes.collect();
    let more = if changes.len() > MAX_NAMED {
        format!(", and has {} more such changes", changes.len() - MAX_NAMED)
    } else {
        String::new()
    };
    let named = changes[..changes.len().min(MAX_NAMED)].join("; it ");
    (!changes.is_empty())
        .then(|| Finding::new(Reason::PolicyLoosened, format!("This edit loosens {subject}: it {named}{more}.")))
}
