//! Finds an undeclared argument that a service could take for one that a rule reads, and so would pass that rule unseen.

use std::collections::BTreeSet;

use serde_json::Value;
use toolberth_table::expression::Condition;
use toolberth_table::names::could_pass_for;
use toolberth_table::schema::branches;

use super::ArgumentPolicy;
use super::error::{ArgumentError, Misfit};

impl ArgumentPolicy<'_> {
    /// Refuses another spelling of any name that these conditions read, such as `Repo` for `repo`.
    pub fn check_spelling<'c>(
        &self,
        conditions: impl Iterator<Item = &'c Condition>,
        valid: &Value,
    ) -> Result<(), ArgumentError> {
        for path in conditions.flat_map(|condition| &condition.arguments.paths) {
            let Some((Some(read), outer)) = path.split_last() else { continue };
            let holders = outer.iter().fold(vec![valid], |values, step| {
                values.into_iter().flat_map(|value| values_at(value, step.as_deref())).collect()
            });
            let names = holders.into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            let alike: BTreeSet<&String> =
                names.filter(|given| *given != read && could_pass_for(given, read)).collect();
            if let Some(given) = alike.into_iter().find(|given| !self.declares(outer, given)) {
                let words = format!("there is no argument {given:.200}; write {read}");
                return Err(ArgumentError::Invalid(Misfit::new(Some(read), "spelling", words)));
            }
        }
        Ok(())
    }

    /// Whether the tool's schema has a property of this name, in the object that the `outer` steps lead to.
    fn declares(&self, outer: &[Option<String>], name: &str) -> bool {
        if outer.is_empty() {
            return self.schemas.input.declared.contains(name) || self.tool.fixed_arguments.contains_key(name);
        }
        let root = self.tool.input_schema.value();
        let steps = outer.iter().map(Option::as_deref).chain([Some(name)]);
        let found = steps.fold(vec![&root], |parts, step| {
            let branches = parts.into_iter().flat_map(|part| branches(&root, part));
            branches
                .filter_map(|one| step.map_or_else(|| one.get("items"), |name| one["properties"].get(name)))
                .collect()
        });
        !found.is_empty()
    }
}

/// The field that a step names, or without a name all items.
fn values_at<'a>(value: &'a Value, step: Option<&str>) -> Vec<&'a Value> {
    match (step, value) {
        (Some(name), _) => value.get(name).into_iter().collect(),
        (None, Value::Array(items)) => items.iter().collect(),
        (None, Value::Object(fields)) => fields.values().collect(),
        (None, _) => Vec::new(),
    }
}
