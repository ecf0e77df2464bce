//! The enforced CEL rules of a tenant or a tool, compiled.

use toolberth_table::Rule;
use toolberth_table::expression::{ARGUMENTS, Allotment, CALLER, Condition, Declared, TOOL, Variable};

use crate::telemetry::{Control, ControlKind};

/// The compiled authorization rules of a tenant or a tool. A rule that cannot be compiled denies everything.
pub struct Rules(Vec<CompiledRule>);

struct CompiledRule {
    control: Control,
    condition: Option<Condition>,
    message: Option<String>,
    needs: Known,
}

/// How much is known of a call. Each rule is decided as soon as all that it reads is known.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Known {
    Caller,
    Tool,
    Arguments,
}

/// A denial by CEL rules, which names the first rule that does not hold.
#[derive(Debug, thiserror::Error)]
pub struct Denied {
    pub rule: Control,
    pub index: usize,
    pub message: Option<String>,
    /// The rule ended in an error, and so is neither true nor false.
    pub is_undecided: bool,
}

impl std::fmt::Display for Denied {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cause = if self.is_undecided {
            "a rule cannot be checked for this call, as when a claim or an argument that it needs is missing or too large"
        } else {
            "a rule forbids this call"
        };
        let message = self.message.as_ref().map(|message| format!(" {message}")).unwrap_or_default();
        write!(formatter, "{cause}.{message} Do not repeat it unchanged; tell the user.")
    }
}

impl Rules {
    pub fn compile(rules: &[Rule], kind: ControlKind) -> Self {
        let compile = |(index, rule): (usize, &Rule)| {
            let condition = Condition::compile(&rule.expression, &[CALLER, TOOL, ARGUMENTS]).ok();
            let needs = match &condition {
                Some(condition) if condition.uses(&ARGUMENTS) => Known::Arguments,
                Some(condition) if condition.uses(&TOOL) => Known::Tool,
                _ => Known::Caller,
            };
            let name = rule.name.clone().unwrap_or_else(|| format!("rules[{index}]")).into();
            CompiledRule { control: Control { kind, name }, condition, message: rule.message.clone(), needs }
        };
        Self(rules.iter().enumerate().map(compile).collect())
    }

    /// Fails if any rule did not compile. An operator of a later release may accept a rule that this gateway cannot
    /// compile.
    pub fn check_compiled(&self) -> Result<(), &'static str> {
        if self.conditions().count() == self.0.len() { Ok(()) } else { Err("it cannot compile a rule") }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any rule can be decided only once this much is known.
    pub fn need(&self, known: Known) -> bool {
        self.0.iter().any(|rule| rule.needs == known)
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter().filter_map(|rule| rule.condition.as_ref())
    }

    /// The rules that do not hold for every call with these variables: the index and name of each, and whether it holds
    /// for none. A rule that needs another variable to be decided is among them.
    pub fn in_the_way<'a>(
        &'a self,
        variables: &'a [(Declared, &Variable)],
    ) -> impl Iterator<Item = (usize, &'a str, bool)> {
        self.0.iter().enumerate().filter_map(|(index, rule)| {
            let holds =
                rule.condition.as_ref().map_or(Ok(false), |condition| condition.evaluate(variables, &Allotment::new()));
            (holds != Ok(true)).then_some((index, &*rule.control.name, holds == Ok(false)))
        })
    }

    /// Evaluates in order the rules whose needs `selects` takes, and denies at the first that is not true.
    pub fn check(&self, selects: impl Fn(Known) -> bool, variables: &[(Declared, &Variable)]) -> Result<(), Denied> {
        let time = Allotment::new();
        self.0.iter().enumerate().filter(|(_, rule)| selects(rule.needs)).try_for_each(|(index, rule)| {
            match rule.condition.as_ref().and_then(|condition| condition.evaluate(variables, &time).ok()) {
                Some(true) => Ok(()),
                verdict => Err(Denied {
                    rule: rule.control.clone(),
                    index,
                    message: rule.message.clone(),
                    is_undecided: verdict.is_none(),
                }),
            }
        })
    }
}
