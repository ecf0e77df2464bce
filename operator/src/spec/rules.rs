//! The rules and approval rules of a tenant or a tool, sorted into those that are enforced and those on trial.

use toolberth_crds::{self as crds, ApprovalRule, DnsLabel, Mode, PolicyRule, Reason, ToolApproval};
use toolberth_table::expression::{ARGUMENTS, CALLER, Condition, Declared, ExpressionError, TOOL};
use toolberth_table::{Consent, ConsentRule, Rule, TrialRule};

use crate::report::Finding;

/// What a condition may read.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Tenant,
    Tool {
        /// `None` if the tool admits undeclared arguments.
        arguments: Option<&'a [&'a str]>,
        /// A set gives one rule to many tools, so it may test for an argument that this one lacks.
        is_derived: bool,
    },
}

impl Scope<'_> {
    /// A set's template or override, for whichever tools it comes to apply to.
    pub const ANY_TOOL: Self = Self::Tool { arguments: None, is_derived: true };

    fn check(self, source: &str) -> Result<(), ExpressionError> {
        let compile = |variables: &[Declared]| Condition::compile(source, variables);
        match self {
            Self::Tenant => compile(&[CALLER, TOOL, ARGUMENTS]).map(drop),
            Self::Tool { arguments, is_derived } => {
                compile(&[CALLER, (ARGUMENTS.0, arguments)]).map(drop).or_else(|error| {
                    let is_excused = is_derived && compile(&[CALLER, ARGUMENTS])?.arguments.tests_presence;
                    if is_excused { Ok(()) } else { Err(error) }
                })
            }
        }
    }
}

/// Checked rules, in the routing table's form.
pub struct Rules<'a> {
    scope: Scope<'a>,
    pub enforced: Vec<Rule>,
    pub of_approval: Vec<ConsentRule>,
    pub trials: Vec<TrialRule>,
    /// The faults of what is on trial, which must take nothing out of service.
    pub warnings: Vec<String>,
}

impl<'a> Rules<'a> {
    pub fn new(rules: &[PolicyRule], scope: Scope<'a>) -> Result<Self, Finding> {
        let mut all =
            Self { scope, enforced: Vec::new(), of_approval: Vec::new(), trials: Vec::new(), warnings: Vec::new() };
        for (index, PolicyRule { name, expression, message, mode }) in rules.iter().enumerate() {
            let place = format!("rules[{index}]");
            all.check(&format!("{place}.expression"), expression, *mode)?;
            let is_called_by_place = name.is_none() && index == all.enforced.len();
            let name = name_or(name.as_ref(), place);
            let expression = expression.0.clone();
            if *mode == Some(Mode::Audit) {
                all.trials.push(TrialRule { name, expression, require: None });
            } else {
                let message = message.clone().map(|message| message.0);
                all.enforced.push(Rule { name: (!is_called_by_place).then_some(name), expression, message });
            }
        }
        Ok(all)
    }

    /// Adds a tenant's `approval.rules`.
    pub fn with_approval_rules(mut self, rules: &[ApprovalRule]) -> Result<Self, Finding> {
        for (index, ApprovalRule { name, when, require, mode }) in rules.iter().cloned().enumerate() {
            self.add_approval(
                ConsentRule::place(false, index),
                ToolApproval { name, require, when: Some(when), mode },
            )?;
        }
        Ok(self)
    }

    /// Adds a tool's `approval`.
    pub fn with_approval(mut self, rule: Option<ToolApproval>) -> Result<Self, Finding> {
        rule.into_iter().try_for_each(|rule| self.add_approval(ConsentRule::place(true, 0), rule))?;
        Ok(self)
    }

    fn add_approval(&mut self, place: String, rule: ToolApproval) -> Result<(), Finding> {
        let when = rule.when.map(|when| when.0);
        when.iter().try_for_each(|when| self.check(&format!("{place}.when"), when, rule.mode))?;
        let require = match rule.require {
            crds::Consent::Confirm => Consent::Confirm,
            crds::Consent::Approve => Consent::Approve,
        };
        if rule.mode == Some(Mode::Audit) {
            let expression = when.unwrap_or_else(|| "true".into());
            self.trials.push(TrialRule {
                name: name_or(rule.name.as_ref(), place),
                expression,
                require: Some(require),
            });
        } else {
            let is_called_by_place = rule.name.is_none()
                && place == ConsentRule::place(matches!(self.scope, Scope::Tool { .. }), self.of_approval.len());
            let name = (!is_called_by_place).then(|| name_or(rule.name.as_ref(), place));
            self.of_approval.push(ConsentRule { name, when, require });
        }
        Ok(())
    }

    /// Checks the condition in the spec's `field`. A fault of one that is on trial is only a warning.
    pub fn check(&mut self, field: &str, source: &str, mode: Option<Mode>) -> Result<(), Finding> {
        let Err(error) = self.scope.check(source) else { return Ok(()) };
        let fault = Finding::new(Reason::InvalidPolicy, format!("spec.{field}: {error}."));
        if mode != Some(Mode::Audit) {
            return Err(fault);
        }
        self.warnings.push(format!("{} It is on trial, and cannot be enforced as it is.", fault.message));
        Ok(())
    }
}

fn name_or(name: Option<&DnsLabel>, place: String) -> String {
    name.map_or(place, |name| name.0.clone())
}
