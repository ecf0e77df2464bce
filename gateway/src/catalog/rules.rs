//! What the rules of a tenant, and of one of its tools, say about a caller or a call.

use std::sync::Arc;

use serde_json::Value;
use toolberth_table::Consent;
use toolberth_table::expression::{ARGUMENTS, Allotment, CALLER, Declared, TOOL, Variable};

use super::route::Route;
use super::tenant::ServedTenant;
use crate::identity::auth::Caller;
use crate::policy::{ArgumentError, ArgumentPolicy, Demand, Denied, Guard, Known, Trial, drop_unsent_nulls};
use crate::telemetry::TrialFinding;

/// All that a condition on a call may read.
fn call_variables<'a>(
    caller: &'a Caller,
    route: &'a Route,
    arguments: &'a Variable,
) -> [(Declared<'static>, &'a Variable); 3] {
    [(CALLER, caller.variable()), (TOOL, route.variable()), (ARGUMENTS, arguments)]
}

impl ServedTenant {
    /// Checks those of the tenant's rules that read no arguments. Listing and calling both rest on this check and on
    /// the scopes.
    pub fn check_rules(&self, caller: &Caller, route: &Route) -> Result<(), Denied> {
        if self.rules.is_empty() { Ok(()) } else { self.check_rules_for(caller, route.variable()) }
    }

    /// The same for a given `tool` variable, which need not come from a served route.
    pub fn check_rules_for(&self, caller: &Caller, tool: &Variable) -> Result<(), Denied> {
        self.rules.check(|needs| needs <= Known::Tool, &[(CALLER, caller.variable()), (TOOL, tool)])
    }

    /// Checks those of the tenant's rules that read only the caller. A caller who fails one can use no tool at all.
    pub fn check_rules_for_any_tool(&self, caller: &Caller) -> Result<(), Denied> {
        self.rules.check(|needs| needs == Known::Caller, &[(CALLER, caller.variable())])
    }

    /// Whether something that the tenant enforces may read the arguments of this tool's calls.
    pub fn reads_arguments(&self, route: &Route) -> bool {
        self.rules.need(Known::Arguments) || self.has_consent_rules(route) || self.enforced_guards().next().is_some()
    }

    /// Checks valid arguments against the tenant's rules that read them, and all of the tool's.
    pub fn check_arguments(
        &self,
        caller: &Caller,
        route: &Route,
        policy: &ArgumentPolicy,
        valid: &Value,
    ) -> Result<(), ArgumentError> {
        let of_consent = self.consent_rules.conditions().chain(route.tool.consent_rules.conditions());
        let of_guards = self.enforced_guards().filter_map(|guard| guard.when.as_ref());
        let of_rules = self.rules.conditions().chain(policy.rules.conditions());
        policy.check_spelling(of_rules.chain(of_consent).chain(of_guards), valid)?;
        if self.rules.need(Known::Arguments) || !policy.rules.is_empty() {
            let arguments = valid.into();
            let variables = call_variables(caller, route, &arguments);
            self.rules.check(|needs| needs == Known::Arguments, &variables)?;
            policy.rules.check(|_| true, &variables)?;
        }
        Ok(())
    }

    /// Whether a rule of the tenant or the tool may demand more consent than the tool's risk does.
    pub fn has_consent_rules(&self, route: &Route) -> bool {
        !self.consent_rules.is_empty() || !route.tool.consent_rules.is_empty()
    }

    /// The strictest consent that the tool's risk, or any rule, demands for a call with these arguments.
    pub fn consent_for(&self, caller: &Caller, route: &Route, arguments: &Value) -> Demand {
        let arguments = arguments.into();
        let variables = call_variables(caller, route, &arguments);
        let of_tenant = self.consent_rules.tighten(self.consent_for_risk(route), &variables);
        route.tool.consent_rules.tighten(of_tenant, &variables)
    }

    /// The consent that the tool's risk alone demands.
    pub fn consent_for_risk(&self, route: &Route) -> Demand {
        Demand { consent: self.spec.approval.needed_for(route.tool.spec.risk), rule: None }
    }

    /// The consent that every call of a tool needs, whoever makes it and whatever its arguments.
    pub fn consent_for_every_call(&self, route: &Route) -> Option<Consent> {
        let variables = [(TOOL, route.variable())];
        let rules = self.consent_rules.that_may_apply(&variables).chain(route.tool.consent_rules.that_may_apply(&[]));
        let of_rules = rules.filter(|(.., is_for_all)| *is_for_all).filter_map(|(_, demand, _)| demand.consent).max();
        self.consent_for_risk(route).consent.max(of_rules)
    }

    pub fn enforced_guards(&self) -> impl Iterator<Item = &Arc<Guard>> {
        self.guards.iter().filter(|guard| !guard.spec.is_on_trial)
    }

    /// The tenant's rules on trial, and then the tool's.
    pub fn trials<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a Trial> {
        self.trials.iter().chain(&route.tool.trials)
    }

    /// What the rules on trial would have done to a call that has passed its checks.
    pub fn try_rules(
        &self,
        caller: &Caller,
        route: &Route,
        policy: &ArgumentPolicy,
        mut valid: Value,
    ) -> Vec<TrialFinding> {
        drop_unsent_nulls(&mut valid, |name| route.tool.endpoint.null_use(name));
        let arguments = (&valid).into();
        let variables = call_variables(caller, route, &arguments);
        let judge = |trial: &Trial| match policy.check_spelling(trial.condition.iter(), &valid) {
            // Each has its own time, so that one slow rule does not make the others seem to fail.
            Ok(()) => trial.judge(&variables, &Allotment::new()),
            Err(_) => Some(TrialFinding { require: None, ..trial.finding(None) }),
        };
        self.trials(route).filter_map(judge).collect()
    }
}

/// Those of `guards` that are to be asked about a call.
pub fn guards_for<'a>(
    guards: impl Iterator<Item = &'a Arc<Guard>>,
    caller: &Caller,
    route: &Route,
    arguments: &Value,
) -> Vec<Arc<Guard>> {
    let mut guards: Vec<_> = guards.cloned().collect();
    if guards.iter().any(|guard| guard.when.is_some()) {
        let arguments = arguments.into();
        let time = Allotment::new();
        guards.retain(|guard| guard.applies(&call_variables(caller, route, &arguments), &time));
    }
    guards
}
