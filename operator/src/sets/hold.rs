//! Which changes of a published tool wait for the set's owner, and what serves until then.
//!
//! A source is the service's own word. It may tighten a tool at once, but may not loosen or rename one, break its
//! callers, or change one that is pinned. A difference that comes from our own deriving is no change of the source.

use serde_json::{Value, json};
use toolberth_crds::{AgentToolSetSpec, OperationNote, Risk, ToolOverride};
use toolberth_table::text::quoted;

use super::overrides::{by_name, overrides, places_by_name};
use super::template::{major, tool_spec};
use crate::compatibility::{self, Compatibility, Contract};
use crate::offer::{Definition, digest_of, has_volatile_samples, without_samples};
use crate::spec::{default_risk, policy};

/// The decision on a changed operation: the definition that serves, if any, and what is held for the set's owner.
pub struct HoldDecision {
    pub serving: Option<Definition>,
    pub held: Vec<OperationNote>,
}

/// Decides whether an MCP server's tool is published as offered, or held because its digest is not the accepted one.
/// `before` is the tool's published definition, and `namesake` is that or one with another spelling of its name.
pub fn for_mcp(
    set: &AgentToolSetSpec,
    before: Option<&Definition>,
    namesake: Option<&Definition>,
    offered: &Definition,
) -> HoldDecision {
    let accepted = accepted_digest(set, offered).or(namesake.and_then(|before| before.digest.as_ref()));
    match &offered.digest {
        Some(digest) if accepted.is_some_and(|accepted| accepted != digest) => HoldDecision {
            serving: before.cloned(),
            held: vec![held_change_note(offered, &describe_change(namesake, offered), digest)],
        },
        _ => HoldDecision { serving: Some(offered.clone()), held: Vec::new() },
    }
}

/// Decides which definition of an OpenAPI operation or gRPC method serves, and which changes since `before` are held
/// for the set's owner: those that loosen or rename the tool, break its callers, or alter a pinned tool.
pub fn for_openapi(set: &AgentToolSetSpec, before: Option<&Definition>, offered: &Definition) -> HoldDecision {
    let mut serving = offered.clone();
    let mut held = Vec::new();
    let accepted = accepted_digest(set, offered);
    let is_ours = before.is_some_and(|before| has_same_source(before, offered));
    if let Some(before) = before.filter(|before| before.keeps_name || (is_ours && before.source.is_none())) {
        serving.keeps_name = (&before.identity.name, &before.mark.name) != (&offered.identity.name, &offered.mark.name);
        if serving.keeps_name {
            keep_name(before, &mut serving);
        }
    }
    if let Some(digest) = pin_digest(set, offered) {
        // The source's digest leaves out some examples and defaults, so while that digest is unchanged, all of them
        // are ignored here and keep their pinned values.
        let is_ignored = if is_ours { |_: &Value| true } else { has_volatile_samples };
        let alike = before.filter(|before| pinned_parts(before, is_ignored) == pinned_parts(&serving, is_ignored));
        // Look for a loosening even if the source's digest is unchanged: when one was held before the set began to
        // pin, the serving definition already took the new digest.
        let loosens = before.is_some_and(|before| keep_guards(set, before, &mut serving.clone()).is_some());
        let is_bound = accepted.is_some() || before.is_some();
        if is_bound && (loosens || (!is_ours && alike.is_none())) && accepted != Some(&digest) {
            let what = before
                .and_then(|before| keep_guards(set, before, &mut serving))
                .unwrap_or_else(|| describe_change(before, offered));
            let is_breaking = before.is_some_and(|before| breaking_change(set, before, offered).is_some());
            let advice = if is_breaking {
                ", which breaks callers, so give it a new major version in the same edit"
            } else {
                ""
            };
            let what = what + advice;
            return HoldDecision { serving: before.cloned(), held: vec![held_change_note(offered, &what, &digest)] };
        }
        // Keep the pinned schemas when the offered ones differ only in ignored examples and defaults.
        if let Some(before) = alike {
            serving.input_schema = before.input_schema.clone();
            serving.output_schema = before.output_schema.clone();
        }
    } else if let Some(before) = before {
        let digest = guards_digest(set, offered);
        if accepted != Some(&digest) {
            held.extend(keep_guards(set, before, &mut serving).map(|what| held_change_note(offered, &what, &digest)));
        }
    }
    let compared = before.filter(|_| !is_ours);
    if let Some((before, change)) = compared.and_then(|before| Some((before, breaking_change(set, before, &serving)?)))
    {
        let reason = format!(
            "{change}, which breaks callers; to publish that, set its version in spec.overrides to {}.0.0",
            before.major.max(1) + 1
        );
        held.push(offered.identity.note(&reason, None));
        serving.service_schema = Some(std::mem::replace(&mut serving.input_schema, before.input_schema.clone()));
        serving.output_schema.clone_from(&before.output_schema);
        serving.source.clone_from(&before.source);
        serving.reading = before.reading;
    }
    HoldDecision { serving: Some(serving), held }
}

/// Whether the document says of the operation what it said when `before` was derived.
fn has_same_source(before: &Definition, offered: &Definition) -> bool {
    match before.source {
        // The digest covers what was derived too, so another way of deriving gives another.
        Some(_) if before.reading != offered.reading => {
            before.backend == offered.backend && before.service_schema.is_none()
        }
        Some(_) => before.source == offered.source,
        None => offered.was_misread && before.service_schema.is_none(),
    }
}

/// Whether a tool that has left its source must be remembered, since it could come back loosened or changed.
pub fn is_guarded(set: &AgentToolSetSpec, definition: &Definition) -> bool {
    definition.digest.is_some()
        || is_pinning(set)
        || !definition.mark.scopes.is_empty()
        || overrides(set, &definition.identity).next().is_some()
        || effective_risk(&tool_spec(set, definition), definition) > Risk::Read
}

/// Whether the set has `openapi.pin: true`, so that changes of its published operations wait for the owner's
/// acceptance.
fn is_pinning(set: &AgentToolSetSpec) -> bool {
    set.openapi.as_ref().is_some_and(|source| source.pin == Some(true))
}

/// The digest by which an OpenAPI operation is pinned: that of what its document says.
/// `None` unless the set has `openapi.pin`.
pub fn pin_digest(set: &AgentToolSetSpec, definition: &Definition) -> Option<String> {
    definition.source.clone().filter(|_| is_pinning(set))
}

/// The parts of a definition that pinning compares: all that the model reads of the operation, and all that decides its
/// request and its views.
fn pinned_parts(definition: &Definition, has_ignored_samples: fn(&Value) -> bool) -> Value {
    let Definition { identity, mark, title, description, input_schema, output_schema, backend, .. } = definition;
    without_samples(
        json!([identity.name, identity.tags, mark, title, description, input_schema, output_schema, backend]),
        has_ignored_samples,
    )
}

/// The digest with which a set's owner accepts a change of a tool's name, risk or scopes.
/// It covers only what [`keep_guards`] holds, so that an acceptance outlasts later changes of the description.
fn guards_digest(set: &AgentToolSetSpec, Definition { identity, mark, .. }: &Definition) -> String {
    let mut guards =
        vec![json!(identity.name), json!(identity.method), json!(mark.name), json!(mark.risk), json!(mark.scopes)];
    guards.extend(places_by_name(set).then(|| json!([identity.key, identity.aliases.last()])));
    guards.extend(identity.readable_name.as_ref().map(|name| json!(name)));
    digest_of(&guards.into())
}

/// The one digest that accepts whatever is held of an operation.
pub fn review_digest(set: &AgentToolSetSpec, offered: &Definition) -> String {
    offered.digest.clone().or_else(|| pin_digest(set, offered)).unwrap_or_else(|| guards_digest(set, offered))
}

/// The `acceptDigest` that the set's overrides give for this operation, if any.
pub fn accepted_digest<'a>(set: &'a AgentToolSetSpec, definition: &'a Definition) -> Option<&'a String> {
    by_name(set, &definition.identity).find_map(|own| own.accept_digest.as_ref())
}

/// The status note for a held change: what has changed, and the digest that the set's owner must accept.
pub fn held_change_note(offered: &Definition, what: &str, digest: &String) -> OperationNote {
    if offered.identity.aliases.iter().all(|alias| ToolOverride::is_pattern(alias)) {
        return offered.identity.note(
            &format!("{what:.450}; to accept that it needs an operationId, since its path reads as a pattern"),
            None,
        );
    }
    let reason = format!("{what:.450}; review the tool, then set its acceptDigest in spec.overrides to {digest}");
    offered.identity.note(&reason, Some(digest))
}

/// The risk that a tool's spec states, or else the default for the operation's HTTP method.
pub fn effective_risk(spec: &Value, definition: &Definition) -> Risk {
    serde_json::from_value(spec["risk"].clone()).unwrap_or(default_risk(definition.identity.method))
}

/// Restores in `next` the published tool's risk, scopes and name, where the new document would lower, drop or change
/// them. Returns a description of the changes that were undone.
fn keep_guards(set: &AgentToolSetSpec, before: &Definition, next: &mut Definition) -> Option<String> {
    if (&before.identity, &before.mark, &before.backend) == (&next.identity, &next.mark, &next.backend) {
        return None;
    }
    // Apply the same overrides to the old and new definitions, so that only the document's changes count.
    let mut before = before.clone();
    before.identity.aliases.clone_from(&next.identity.aliases);
    // A set that has just asked for readable names has none stored.
    if before.identity.readable_name.is_none() && before.identity.name == next.identity.name {
        before.identity.readable_name.clone_from(&next.identity.readable_name);
    }
    let old = tool_spec(set, &before);
    let new = tool_spec(set, next);
    let mut changes = Vec::new();

    let old_risk = effective_risk(&old, &before);
    let new_risk = effective_risk(&new, next);
    if new_risk < old_risk {
        changes.push(format!("lowers its risk from {old_risk:?} to {new_risk:?}"));
        next.mark.risk = Some(old_risk);
    }
    let is_kept =
        |scope: &String| new["scopes"].as_array().is_some_and(|scopes| scopes.iter().any(|kept| kept == scope));
    let dropped: Vec<String> = before.mark.scopes.iter().filter(|scope| !is_kept(scope)).cloned().collect();
    if !dropped.is_empty() {
        changes.push(format!("drops its scopes {}", dropped.join(", ")));
        next.mark.scopes.extend(dropped);
    }
    if old["name"] != new["name"] {
        changes.push(format!("renames it from {} to {}", old["name"], new["name"]));
        keep_name(&before, next);
    }
    (!changes.is_empty()).then(|| format!("the document {}", changes.join(", and ")))
}

fn keep_name(before: &Definition, next: &mut Definition) {
    next.identity.key.clone_from(&before.identity.key);
    next.identity.name.clone_from(&before.identity.name);
    next.identity.readable_name.clone_from(&before.identity.readable_name);
    next.mark.name.clone_from(&before.mark.name);
}

/// Describes how the offered schemas break the published tool's callers, unless the tool gets a new major version or
/// name. The schemas are compared as callers see the tool: without fixed arguments, and after `select`.
fn breaking_change(set: &AgentToolSetSpec, before: &Definition, offered: &Definition) -> Option<String> {
    if (&before.input_schema, &before.output_schema) == (&offered.input_schema, &offered.output_schema) {
        return None;
    }
    let [old, new] = [before, offered].map(|definition| {
        let mut spec = tool_spec(set, definition);
        let fixed = spec["fixedArguments"].as_object().cloned().unwrap_or_default();
        policy::take_arguments(&mut spec["inputSchema"], &fixed.keys().collect::<Vec<_>>());
        spec
    });
    let [old_contract, new_contract] = [&old, &new]
        .map(|spec| Contract { input: spec["inputSchema"].clone(), output: spec.get("outputSchema").cloned() });
    match compatibility::compare(old_contract, new_contract) {
        Compatibility::Breaking(change) if major(&new) == before.major && old["name"] == new["name"] => Some(change),
        _ => None,
    }
}

/// Says which part of the offered definition differs from the published one, for a status note.
fn describe_change(before: Option<&Definition>, offered: &Definition) -> String {
    let prose = |definition: &Definition| definition.mark.description.clone().unwrap_or(definition.description.clone());
    match before {
        Some(before) if prose(before) != prose(offered) => {
            format!("its description is now {}", quoted(&prose(offered), 300))
        }
        Some(before) if before.input_schema != offered.input_schema => "its input schema has changed".to_owned(),
        Some(_) if offered.digest.is_none() => "its tags, mark, request or output schema have changed".to_owned(),
        Some(before) if before.digest != offered.digest => {
            "its title, output schema or annotations have changed".to_owned()
        }
        _ => "its digest is not the accepted one".to_owned(),
    }
}
