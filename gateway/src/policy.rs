//! Rules and fixed arguments.

use serde_json::Value;
use toolberth_table::expression::{Allotment, Condition, Declared, Variable};
use toolberth_table::names::could_pass_for;
use toolberth_table::schema::InputSchema;
use toolberth_table::{FixedArgument, Rule};

use crate::auth::Caller;
use crate::catalog::ServedTool;

/// A rule that cannot be compiled, which the operator rules out, denies everything.
pub struct Rules(Vec<(Option<Condition>, Option<String>)>);

pub struct Denied<'a> {
    pub index: usize,
    pub message: Option<&'a str>,
    pub is_undecided: bool,
}

impl Rules {
    pub fn compile(rules: &[Rule], variables: &[Declared]) -> Self {
        Self(
            rules
                .iter()
                .map(|rule| (Condition::compile(&rule.expression, variables).ok(), rule.message.clone()))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn uses(&self, variable: &Declared) -> bool {
        self.0.iter().any(|(condition, _)| condition.as_ref().is_some_and(|condition| condition.uses(variable)))
    }

    pub fn check(&self, variables: &[(Declared, &Variable)]) -> Result<(), Denied<'_>> {
        self.check_those(variables, |_| true)
    }

    /// Checks the rules that can be decided without the `unknown` variable.
    pub fn check_without(&self, unknown: &Declared, variables: &[(Declared, &Variable)]) -> Result<(), Denied<'_>> {
        self.check_those(variables, |condition| !condition.uses(unknown))
    }

    fn check_those(
        &self,
        variables: &[(Declared, &Variable)],
        applies: impl Fn(&Condition) -> bool,
    ) -> Result<(), Denied<'_>> {
        let time = Allotment::new();
        let rules = self.0.iter().enumerate();
        rules.filter(|(_, (condition, _))| condition.as_ref().is_none_or(&applies)).try_for_each(
            |(index, (condition, message))| match condition
                .as_ref()
                .and_then(|condition| condition.evaluate(variables, &time).ok())
            {
                Some(true) => Ok(()),
                verdict => Err(Denied { index, message: message.as_deref(), is_undecided: verdict.is_none() }),
            },
        )
    }
}

pub enum FixError<'a> {
    /// The model gave an argument of this name.
    Supplied(String),
    MissingClaim(&'a str),
}

pub fn fix_arguments<'a>(
    tool: &'a ServedTool,
    schema: Option<&InputSchema>,
    caller: &Caller,
    arguments: &mut Value,
) -> Result<(), FixError<'a>> {
    let fixed = &tool.spec.fixed_arguments;
    let Some(arguments) = arguments.as_object_mut().filter(|_| !fixed.is_empty()) else { return Ok(()) };
    if let Some(name) = arguments.keys().find(|name| fixed.keys().any(|fixed| could_pass_for(name, fixed))) {
        return Err(FixError::Supplied(name.clone()));
    }
    for (name, source) in fixed {
        let value = match source {
            FixedArgument::Value(value) => value.clone(),
            FixedArgument::Claim(claim) => {
                let value = caller.claim(claim).filter(|value| !is_blank(value));
                value.and_then(|value| fitted(schema, name, value)).ok_or(FixError::MissingClaim(&claim.0))?
            }
        };
        arguments.insert(name.clone(), value);
    }
    Ok(())
}

fn fitted(schema: Option<&InputSchema>, name: &str, value: &Value) -> Option<Value> {
    let Some(schema) = schema else { return Some(value.clone()) };
    Some(crate::arguments::check(schema, serde_json::json!({name: value})).ok()?[name].take())
}

/// Such a value would vanish from a query, or mean "any" to the service, and so lift the filter that it stands for.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}
