//! Whether a new contract still serves the callers of an old one.
//!
//! "Compatible" is a proof: every argument that the old schema admits, the new one admits. Where there is no proof and
//! no plain break either, the verdict is that it cannot be decided.

mod inclusion;
mod inline;
mod numbers;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use toolberth_table::Tool;
use toolberth_table::json::Compact;
use toolberth_table::schema::InputSchema;

use crate::compile::Compiler;
use crate::resource::Key;

pub struct Contract {
    pub input: Value,
    /// As it is published: names and descriptions.
    pub output: Option<Value>,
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

impl From<&Tool> for Contract {
    fn from(tool: &Tool) -> Self {
        Self { input: tool.input_schema.value(), output: tool.output_schema.as_ref().map(Compact::value) }
    }
}

pub fn compare(old: Contract, new: Contract) -> Verdict {
    let output = match (old.output, new.output) {
        (Some(old), Some(new)) => outputs(&old, &new, ""),
        (Some(_), None) => Verdict::Undecided("the output is no longer described".into()),
        _ => Verdict::Compatible,
    };
    inputs(&old.input, &new.input).and(output)
}

/// Each tool against what it was, or else the version before it, and the newest of each name against the newest that
/// the name had. An untouched tool is not judged, so a rollback passes. The words are whole sentences.
pub fn between(before: &Compiler, after: &Compiler) -> BTreeMap<Key, Verdict> {
    let [earlier, later] = [before, after].map(|compiler| {
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for contract @ (key, _, tool) in compiler.contracts() {
            by_name.entry((&key.namespace, &tool.published_name)).or_default().push(contract);
        }
        for versions in by_name.values_mut() {
            versions.sort_by_key(|(_, version, _)| (version.pre.is_empty(), *version));
        }
        by_name
    });
    let mut verdicts = BTreeMap::new();
    for (name, versions) in &later {
        let Some(earlier) = earlier.get(name) else { continue };
        for contract @ (key, version, tool) in versions.iter().filter(|contract| !earlier.contains(contract)) {
            let own = earlier
                .iter()
                .find(|(own, ..)| own == key)
                .or_else(|| earlier.iter().rfind(|(_, other, _)| other <= version));
            let baselines = own.into_iter().chain(earlier.last().filter(|_| versions.last() == Some(contract)));
            let each =
                baselines.map(|(_, baseline, old)| compare((*old).into(), (*tool).into()).explained(name.1, baseline));
            verdicts.insert((*key).clone(), each.collect());
        }
    }
    verdicts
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
        || {
            Verdict::Undecided("the schemas differ in dialect, or are too intricate to compare".into())
                .and(inclusion::newly_required(old, new, ""))
        },
        |(old, new, shares_definitions)| inclusion::Comparison::new(shares_definitions).includes(&old, &new, ""),
    )
}

fn outputs(old: &Value, new: &Value, path: &str) -> Verdict {
    let is_lost = |keyword: &str| old.get(keyword).is_some() && new.get(keyword).is_none();
    if !path.is_empty() && (is_lost("properties") || is_lost("items")) {
        // It has another type, or was only cut for size.
        return Verdict::Undecided(format!("the parts of the output field `{path}` are no longer described"));
    }
    let fields = old["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let path = inclusion::below(path, name);
        new["properties"].get(name).map_or(Verdict::Breaking(format!("the output field `{path}` is removed")), |kept| {
            outputs(field, kept, &path)
        })
    });
    fields
        .chain(old.get("items").zip(new.get("items")).map(|(old, new)| outputs(old, new, &format!("{path}[]"))))
        .collect()
}
