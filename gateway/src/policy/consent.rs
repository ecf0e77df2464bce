//! The rules by which a tenant or a tool demands a person's consent for some calls, compiled.

use toolberth_table::expression::{Allotment, Condition, Declared, Variable};
use toolberth_table::{Consent, ConsentRule};

use crate::telemetry::{Control, ControlKind};

/// The compiled rules by which a tenant or a tool demands confirmation or approval for some calls.
/// A rule with no condition applies to every call, and so does one whose condition cannot be compiled.
pub struct ConsentRules(Vec<(Option<Condition>, Demand)>);

/// The consent that a call needs, and the rule that asks for it, unless the tool's risk does.
#[derive(Clone, Default)]
pub struct Demand {
    pub consent: Option<Consent>,
    pub rule: Option<Control>,
}

impl ConsentRules {
    pub fn compile(rules: &[ConsentRule], kind: ControlKind, variables: &[Declared]) -> Self {
        let compile = |(index, rule): (usize, &ConsentRule)| {
            let name = rule.name.clone().unwrap_or_else(|| ConsentRule::place(kind == ControlKind::ToolRule, index));
            let condition = rule.when.as_ref().and_then(|when| Condition::compile(when, variables).ok());
            (condition, Demand { consent: Some(rule.require), rule: Some(Control { kind, name: name.into() }) })
        };
        Self(rules.iter().enumerate().map(compile).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter().filter_map(|(condition, _)| condition.as_ref())
    }

    /// The rules that may apply to a call with these variables: the index and demand of each, and whether it applies to
    /// every such call.
    pub fn that_may_apply<'a>(
        &'a self,
        variables: &'a [(Declared, &Variable)],
    ) -> impl Iterator<Item = (usize, &'a Demand, bool)> {
        self.0.iter().enumerate().filter_map(|(index, (condition, demand))| {
            let applies =
                condition.as_ref().map_or(Ok(true), |condition| condition.evaluate(variables, &Allotment::new()));
            (applies != Ok(false)).then_some((index, demand, applies == Ok(true)))
        })
    }

    /// The strictest of `floor` and what the matching rules demand. A rule whose evaluation fails counts as matching.
    pub fn tighten(&self, floor: Demand, variables: &[(Declared, &Variable)]) -> Demand {
        let time = Allotment::new();
        self.0.iter().fold(floor, |needed, (condition, demand)| {
            let applies =
                || condition.as_ref().is_none_or(|condition| condition.evaluate(variables, &time) != Ok(false));
            if needed.consent < demand.consent && applies() { demand.clone() } else { needed }
        })
    }
}
