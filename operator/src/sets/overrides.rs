//! Which entries of a set's `overrides` apply to an operation.

use toolberth_crds::{AgentToolSetSpec, ToolOverride};

use crate::offer::OperationLabels;

/// All that apply, in the order in which they are laid over the template.
pub fn overrides<'a>(
    spec: &'a AgentToolSetSpec,
    identity: &'a OperationLabels,
) -> impl Iterator<Item = &'a ToolOverride> {
    by_pattern(spec, identity).into_iter().chain(by_name(spec, identity))
}

/// Those whose key is one of the operation's aliases.
pub fn by_name<'a>(
    spec: &'a AgentToolSetSpec,
    identity: &'a OperationLabels,
) -> impl DoubleEndedIterator<Item = &'a ToolOverride> {
    identity
        .aliases
        .iter()
        .filter(|alias| !ToolOverride::is_pattern(alias))
        .filter_map(|alias| spec.overrides.get(alias))
}

/// Those whose key is a pattern that matches, the shortest first, and then by name.
pub fn by_pattern<'a>(spec: &'a AgentToolSetSpec, identity: &OperationLabels) -> Vec<&'a ToolOverride> {
    let matches = |key: &str| ToolOverride::is_pattern(key) && identity.has_alias_matching(key);
    let mut matching: Vec<_> = spec.overrides.iter().filter(|(key, _)| matches(key)).collect();
    matching.sort_by_key(|(key, _)| key.chars().count());
    matching.into_iter().map(|(_, fields)| fields).collect()
}

/// Whether a tool's policy, or whether it is published at all, can depend on what the document calls it.
pub fn places_by_name(spec: &AgentToolSetSpec) -> bool {
    !spec.exclude.is_empty() || spec.overrides.keys().any(|key| ToolOverride::is_pattern(key))
}
