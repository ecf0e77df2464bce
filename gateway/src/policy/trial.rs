//! The rules with `mode: Audit`, compiled, and what they would have done to a call.

use toolberth_table::expression::{ARGUMENTS, Allotment, CALLER, Condition, Declared, TOOL, Variable};
use toolberth_table::{Consent, TrialRule};

use crate::telemetry::{Control, ControlKind, TrialFinding};

/// One rule on trial.
pub struct Trial {
    control: Control,
    /// `None` if it does not compile, so that it fails on every call.
    pub condition: Option<Condition>,
    require: Option<Consent>,
}

impl Trial {
    pub fn compile_all(rules: &[TrialRule], kind: ControlKind) -> Vec<Self> {
        let variables: &[Declared] =
            if kind == ControlKind::TenantRule { &[CALLER, TOOL, ARGUMENTS] } else { &[CALLER, ARGUMENTS] };
        let compile = |rule: &TrialRule| Self {
            control: Control { kind, name: rule.name.as_str().into() },
            condition: Condition::compile(&rule.expression, variables).ok(),
            require: rule.require,
        };
        rules.iter().map(compile).collect()
    }

    pub fn name(&self) -> &str {
        &self.control.name
    }

    /// What the rule would have done, if anything.
    pub fn judge(&self, variables: &[(Declared, &Variable)], time: &Allotment) -> Option<TrialFinding> {
        match self.condition.as_ref().and_then(|condition| condition.evaluate(variables, time).ok()) {
            Some(holds) => (holds == self.require.is_some()).then(|| self.finding(None)),
            None if self.condition.is_none() => Some(self.finding(Some("it does not compile"))),
            None => Some(self.finding(Some("it ended in an error"))),
        }
    }

    /// The finding that the rule would have stopped a call, perhaps only because of a `fault`.
    pub fn finding(&self, fault: Option<&str>) -> TrialFinding {
        TrialFinding {
            control: self.control.clone(),
            require: self.require,
            fault: fault.map(str::to_owned),
            remark: String::new(),
        }
    }
}
