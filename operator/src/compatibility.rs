//! Whether a new contract still serves the callers of an old one.
//!
//! "Compatible" is a proof: every argument that the old schema admits, the new one admits. Where there is no proof and
//! no plain break either, the verdict is that it cannot be decided.

mod inclusion;
mod inline;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use toolberth_table::Tool;
use toolberth_table::schema::InputSchema;

use crate::compile::Compiler;
use crate::resource::Key;

#[derive(Clone, Copy)]
pub struct Contract<'a> {
    pub input: &'a Value,
    /// As it is published: names and descriptions.
    pub output: Option<&'a Value>,
}

/// Ordered from best to worst.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    #[default]
    Compatible,
    Undecided(String),
    Breaking(String),
}

impl Verdict {
    #[must_use]
    pub fn explained(self, name: &str, baseline: &semver::Version) -> Self {
        match self {
            Self::Compatible => self,
            Self::Undecided(doubt) => {
                Self::Undecided(format!("Whether it breaks callers of {name} {baseline} cannot be decided: {doubt}."))
            }
            Self::Breaking(change) => Self::Breaking(format!(
                "It breaks callers of {name} {baseline}: {change}. Publish it as version {}.0.0.",
                baseline.major.max(1) + 1
            )),
        }
    }

    /// The worse of the two, and of equals the first.
    fn and(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Breaking(_), _) | (_, Self::Compatible) | (Self::Undecided(_), Self::Undecided(_)) => self,
            _ => other,
        }
    }
}

impl FromIterator<Self> for Verdict {
    fn from_iter<I: IntoIterator<Item = Self>>(verdicts: I) -> Self {
        verdicts.into_iter().fold(Self::Compatible, Self::and)
    }
}

impl<'a> From<&'a Tool> for Contract<'a> {
    fn from(tool: &'a Tool) -> Self {
        Self { input: &tool.input_schema, output: tool.output_schema.as_ref() }
    }
}

pub fn compare(old: Contract, new: Contract) -> Verdict {
    let output = match (old.output, new.output) {
        (Some(old), Some(new)) => removed_field(old, new, "")
            .map_or(Verdict::Compatible, |field| Verdict::Breaking(format!("the output field `{field}` is removed"))),
        (Some(_), None) => Verdict::Undecided("the output is no longer described".into()),
        _ => Verdict::Compatible,
    };
    inputs(old.input, new.input).and(output)
}

/// Each tool against the newest version, no newer than itself, that its name had before. The words are whole sentences.
pub fn between(before: &Compiler, after: &Compiler) -> BTreeMap<Key, Verdict> {
    let mut earlier: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, version, tool) in before.contracts() {
        earlier.entry((&key.namespace, &tool.published_name)).or_default().push((key, version, tool));
    }
    let judge = |(key, version, tool): (&Key, &semver::Version, &Tool)| {
        let candidates = earlier
            .get(&(&key.namespace, &tool.published_name))?
            .iter()
            .filter(|(own, other, _)| *other <= version || *own == key);
        let (_, baseline, old) = candidates.max_by_key(|(own, other, _)| (*own == key, *other))?;
        Some((key.clone(), compare((*old).into(), tool.into()).explained(&tool.published_name, baseline)))
    };
    after.contracts().filter_map(judge).collect()
}

/// As `namespace/name`.
pub fn removed(before: &Compiler, after: &Compiler) -> Vec<String> {
    let names = |compiler: &Compiler| {
        compiler
            .contracts()
            .map(|(key, _, tool)| format!("{}/{}", key.namespace, tool.published_name))
            .collect::<BTreeSet<_>>()
    };
    names(before).difference(&names(after)).cloned().collect()
}

fn inputs(old: &Value, new: &Value) -> Verdict {
    if old == new {
        return Verdict::Compatible;
    }
    let enforced = |schema: &Value| InputSchema::with_enforced(schema).ok().map(|(_, enforced)| enforced);
    enforced(old).zip(enforced(new)).and_then(|(old, new)| inline::both(&old, &new)).map_or_else(
        || Verdict::Undecided("the schemas differ in dialect, or are too intricate to compare".into()),
        |(old, new, shares_definitions)| inclusion::Comparison::new(shares_definitions).includes(&old, &new, ""),
    )
}

/// A level that the new schema does not describe at all may only have been cut for size.
fn removed_field(old: &Value, new: &Value, path: &str) -> Option<String> {
    let kept = new["properties"].as_object();
    let of_fields =
        old["properties"].as_object().filter(|_| kept.is_some() || path.is_empty()).into_iter().flatten().find_map(
            |(name, field)| {
                let path = inclusion::below(path, name);
                kept.and_then(|kept| kept.get(name))
                    .map_or(Some(path.clone()), |kept| removed_field(field, kept, &path))
            },
        );
    of_fields.or_else(|| removed_field(old.get("items")?, new.get("items")?, &format!("{path}[]")))
}
