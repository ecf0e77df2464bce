//! Which of a source's operations a set chooses.

use toolberth_crds::{AgentToolSetSpec, Include};

use super::labels::OperationLabels;
use crate::report::printable;

const MAX_SUGGESTIONS: usize = 3;
/// How many names of one entry get suggestions. Each is compared with every name of the source.
const MAX_NAMES_WITH_SUGGESTIONS: usize = 3;

/// A set's `include` and `exclude`.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub include: Vec<Include>,
    pub exclude: Vec<Include>,
}

impl Selection {
    pub fn of(spec: &AgentToolSetSpec) -> Self {
        Self { include: spec.include.clone(), exclude: spec.exclude.clone() }
    }

    pub fn chooses(&self, operation: &OperationLabels) -> bool {
        self.includes(operation) && !self.excludes(operation)
    }

    /// An empty `include` takes the operations that are marked with `x-agent-tool`. A document can only narrow the
    /// owner's choice: `x-agent-tool: false` keeps an operation out.
    fn includes(&self, operation: &OperationLabels) -> bool {
        if self.include.is_empty() {
            operation.is_marked == Some(true)
        } else {
            operation.is_marked != Some(false) && self.include.iter().any(|entry| operation.matches_entry(entry))
        }
    }

    pub fn excludes(&self, operation: &OperationLabels) -> bool {
        self.exclude.iter().any(|entry| operation.matches_entry(entry))
    }

    /// Warnings of where the selection and the source's operations do not meet.
    pub fn warnings(&self, operations: &[&OperationLabels]) -> Vec<String> {
        let mut warnings = Vec::new();
        for (field, entries) in [("include", &self.include), ("exclude", &self.exclude)] {
            let idle = entries.iter().enumerate().filter_map(|(index, entry)| {
                Some(format!("spec.{field}[{index}] matches nothing{}", unmatched_part(entry, operations)?))
            });
            warnings.extend(idle);
        }
        let is_left_out =
            |one: &&&OperationLabels| one.is_marked == Some(true) && !self.includes(one) && !self.excludes(one);
        let left_out: Vec<&str> = operations.iter().filter(is_left_out).map(|one| one.key.as_str()).collect();
        if !left_out.is_empty() {
            warnings.push(format!(
                "Marked with x-agent-tool, but not included: {:.600}. To publish all that is marked, add {{marked: true}} to spec.include.",
                left_out.join(", ")
            ));
        }
        warnings.iter().map(|warning| printable(warning)).collect()
    }
}

/// The end of the sentence which says that an entry, or some of its names and tags, match nothing.
fn unmatched_part(entry: &Include, operations: &[&OperationLabels]) -> Option<String> {
    let matched: Vec<_> = operations.iter().filter(|one| one.matches_entry(entry)).collect();
    let names = entry.operations.iter().chain(&entry.tools).flatten().map(|name| &**name);
    let names: Vec<&str> = names.filter(|name| !matched.iter().any(|one| one.has_alias_matching(name))).collect();
    let tags = entry.tags.iter().flatten().filter(|tag| !matched.iter().any(|one| one.tags.contains(&tag.0)));
    let tags: Vec<&str> = tags.map(|tag| &**tag).collect();
    if names.is_empty() && tags.is_empty() {
        let is_only_marks = *entry == Include { marked: Some(true), ..Include::default() };
        return (matched.is_empty() && !is_only_marks).then(|| ".".into());
    }
    let mut existing = nearest(&names, operations.iter().flat_map(|one| &one.aliases));
    existing.extend(nearest(&tags, operations.iter().flat_map(|one| &one.tags)));
    let advice =
        if existing.is_empty() { String::new() } else { format!(" The source has {:.600}.", existing.join(", ")) };
    Some(format!(" for {:.600}.{advice}", [names, tags].concat().join(", ")))
}

/// For each of `wanted` that does not exist, the few of `existing` that are most like it.
fn nearest<'a>(wanted: &[&str], existing: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let existing: std::collections::BTreeSet<&str> = existing.map(String::as_str).collect();
    let mut found = Vec::new();
    for wanted in wanted.iter().filter(|wanted| !existing.contains(**wanted)).take(MAX_NAMES_WITH_SUGGESTIONS) {
        let wanted = wanted.trim_end_matches('*').to_lowercase();
        let likeness = |name: &str| strsim::sorensen_dice(&wanted, &format!("{name:.200}").to_lowercase());
        let mut ranked: Vec<(f64, &str)> = existing.iter().map(|name| (likeness(name), *name)).collect();
        ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
        found.extend(ranked.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name));
    }
    found
}
