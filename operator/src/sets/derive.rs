//! Decides which definition of each operation serves, and applies the set's policy to it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use toolberth_crds::{AgentToolSetSpec, AgentToolSetStatus, Method, PublishedOperation, Risk, ToolOverride};
use toolberth_table::names::folded;

use super::{Definition, Identity, Offer, hex_digest};
use crate::compatibility::{self, Contract, Verdict};
use crate::compile::spec::prune_nulls;
use crate::compile::{output, policy, tool};
use crate::report::printable;
use crate::resource::{Key, Kind};

/// Clients put their own prefix before a name, and refuse more than 64 characters.
const MAX_NAME_LENGTH: usize = 48;
const MAX_NOTES: usize = 200;
/// Each is a resource, and those of tools that have gone count too.
const MAX_PINS: usize = 1500;
/// What a list entry has beside its name, prose and schemas.
const ENTRY_BYTES: usize = 170;

#[derive(Default)]
pub struct Derivation {
    /// By the name of the resource.
    pub tools: BTreeMap<String, Derived>,
    pub status: AgentToolSetStatus,
}

pub struct Derived {
    pub spec: Value,
    pub definition: Definition,
}

/// Without an offer, the pinned definitions go on serving.
pub fn derive(set: &str, spec: &AgentToolSetSpec, offer: Option<&Offer>, pinned: &[Definition]) -> Derivation {
    let mut derivation = Derivation::default();
    let is_kept = |definition: &&Definition| {
        definition.digest.is_some() == spec.mcp.is_some()
            && (spec.mcp.is_some() || definition.identity.is_chosen(&spec.include))
    };
    let mut pinned: BTreeMap<&str, &Definition> =
        pinned.iter().filter(is_kept).map(|definition| (definition.identity.key.as_str(), definition)).collect();
    let by_name: BTreeMap<String, &Definition> =
        pinned.values().map(|before| (folded(&before.identity.name), *before)).collect();
    let by_route: BTreeMap<&String, &Definition> =
        pinned.values().filter_map(|before| Some((before.identity.aliases.last()?, *before))).collect();
    let mut room = MAX_PINS.saturating_sub(pinned.len());

    for offered in offer.iter().flat_map(|offer| &offer.definitions) {
        let offered = &with_former_names(
            spec,
            offered,
            offered.identity.aliases.last().and_then(|route| by_route.get(route).copied()),
        );
        let (identity, before) = (&offered.identity, pinned.remove(offered.identity.key.as_str()));
        // Another spelling of a pinned name is a change to that tool, not a new one.
        let namesake = before.or(by_name.get(&folded(&identity.name)).copied());
        let accepted = overrides(spec, identity)
            .find_map(|own| own.accept_digest.as_ref())
            .or(namesake.and_then(|before| before.digest.as_ref()));
        if accepted.is_some() && accepted != offered.digest.as_ref() {
            derivation.status.held.push(identity.note(&change(namesake, offered), offered.digest.as_ref()));
            if let Some(before) = before {
                derivation.add(set, spec, before, true);
            }
        } else if before.is_none() && offered.digest.is_some() && room == 0 {
            derivation.status.held.push(identity.note(
                "the set keeps too many tools that the server has dropped; delete the set and apply it again",
                None,
            ));
        } else if let Some((before, change)) = before
            .filter(|_| offered.digest.is_none())
            .and_then(|before| Some((before, breaking_change(spec, before, offered)?)))
        {
            let reason = format!(
                "{change}, which breaks callers; to publish that, set its version in spec.overrides to {}.0.0",
                before.major.max(1) + 1
            );
            derivation.status.held.push(identity.note(&reason, None));
            let (input_schema, output_schema) = (before.input_schema.clone(), before.output_schema.clone());
            derivation.add(
                set,
                spec,
                &Definition {
                    input_schema,
                    output_schema,
                    service_schema: Some(offered.input_schema.clone()),
                    ..offered.clone()
                },
                true,
            );
        } else {
            room = room.saturating_sub(before.is_none().into());
            derivation.add(set, spec, offered, true);
        }
    }
    for (identity, reason) in offer.iter().flat_map(|offer| &offer.skipped) {
        if let Some(before) = pinned.remove(identity.key.as_str()) {
            derivation.status.held.push(identity.note(&format!("it keeps its last definition, since {reason}"), None));
            derivation.add(set, spec, before, true);
        } else {
            derivation.status.skipped.push(identity.note(reason, None));
        }
    }
    // An MCP tool that has gone, or is no longer included, stays pinned, or it could come back changed.
    for before in pinned.into_values().filter(|before| offer.is_none() || before.digest.is_some()) {
        derivation.add(
            set,
            spec,
            before,
            offer.is_none() && !before.is_gone && before.identity.is_chosen(&spec.include),
        );
    }
    if let Some(offer) = offer {
        let known = offer
            .definitions
            .iter()
            .chain(derivation.tools.values().map(|tool| &tool.definition))
            .map(|definition| &definition.identity)
            .chain(offer.skipped.iter().map(|(identity, _)| identity));
        let aliases: BTreeSet<&String> = known.flat_map(|identity| &identity.aliases).collect();
        let idle = spec.overrides.keys().filter(|key| !aliases.contains(key));
        let idle =
            idle.map(|key| printable(&format!("spec.overrides has {key:.256}, which matches no chosen operation.")));
        derivation.status.warnings = offer.unmatched.iter().cloned().chain(idle).collect();
    }
    derivation.status.published.sort_by(|a, b| a.operation.cmp(&b.operation));
    derivation
}

impl Derivation {
    fn add(&mut self, set: &str, set_spec: &AgentToolSetSpec, definition: &Definition, is_offered: bool) {
        let (identity, mut spec) = (&definition.identity, tool_spec(set_spec, definition));
        let accepted = overrides(set_spec, identity).find_map(|own| own.accept_digest.as_ref());
        if !is_offered || accepted.is_some_and(|accepted| Some(accepted) != definition.digest.as_ref()) {
            spec["enabled"] = false.into();
        }
        // Only a definition that the source has just given can start a new major.
        let major = if definition.major == 0 { major(&spec) } else { definition.major };
        let slug = format!("{:.40}", identity.name.to_ascii_lowercase().replace('_', "-"));
        let resource = format!("{set:.180}-{slug}-{:.8}", hex_digest(format!("{set}/{}", identity.key).as_bytes()))
            .replace(".-", "-");
        if spec["enabled"] != false {
            let size = |field: &str| spec.get(field).map_or(0, |value| value.to_string().len());
            self.status.list_bytes += ENTRY_BYTES
                + ["name", "title", "description", "inputSchema", "outputSchema"].map(size).iter().sum::<usize>();
            self.status.tools += 1;
            self.status.published.push(PublishedOperation {
                operation: identity.note("", None).operation,
                name: spec["name"].as_str().unwrap_or_default().replace('.', "_"),
                resource: resource.clone(),
                digest: definition.digest.clone(),
            });
        }
        self.tools.insert(
            resource,
            Derived { spec, definition: Definition { is_gone: !is_offered, major, ..definition.clone() } },
        );
    }

    /// The status, cut to a size that an API server stores.
    pub fn bounded_status(&self) -> AgentToolSetStatus {
        let mut status = self.status.clone();
        for (name, notes) in [("skipped", &mut status.skipped), ("held", &mut status.held)] {
            if notes.len() > MAX_NOTES {
                status.warnings.push(format!("{} more operations are {name}.", notes.len() - MAX_NOTES));
                notes.truncate(MAX_NOTES);
            }
        }
        status
    }
}

/// Majors 0 and 1 share a name.
fn major(spec: &Value) -> u64 {
    spec["version"].as_str().and_then(|version| version.split('.').next()?.parse().ok()).unwrap_or(1).max(1)
}

/// Judged as callers see the tool: without fixed arguments, and after `select`.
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
        Verdict::Breaking(change) if major(&new) == before.major => Some(change),
        _ => None,
    }
}

fn change(before: Option<&Definition>, offered: &Definition) -> String {
    let what = match before {
        Some(before) if before.description != offered.description => {
            format!("its description is now {:.300?}", offered.description)
        }
        Some(before) if before.input_schema != offered.input_schema => "its input schema has changed".to_owned(),
        Some(before) if before.digest != offered.digest => {
            "its title, output schema or annotations have changed".to_owned()
        }
        _ => "its digest is not the accepted one".to_owned(),
    };
    format!(
        "{what}; review the tool, then set its acceptDigest in spec.overrides to {}",
        offered.digest.as_deref().unwrap_or_default()
    )
}

fn overrides<'a>(
    spec: &'a AgentToolSetSpec,
    identity: &'a Identity,
) -> impl DoubleEndedIterator<Item = &'a ToolOverride> {
    identity.aliases.iter().filter_map(|alias| spec.overrides.get(alias))
}

/// Generators rename an operation when it gets a namesake. Its override, which may guard it, goes on applying.
fn with_former_names(spec: &AgentToolSetSpec, offered: &Definition, same_route: Option<&Definition>) -> Definition {
    let former = same_route.iter().flat_map(|before| &before.identity.aliases);
    let former =
        former.filter(|alias| spec.overrides.contains_key(*alias) && !offered.identity.aliases.contains(alias));
    let mut definition = offered.clone();
    definition.identity.aliases.splice(..0, former.cloned());
    definition
}

/// The spec with no policy, for a Service and tenant that stand for any.
fn plain_spec(definition: &Definition, name: &str) -> Value {
    let mut backend = definition.backend.clone();
    backend["service"] = json!({"name": "any", "port": 1});
    json!({
        "tenants": ["any"],
        "name": name,
        "title": definition.title,
        "description": definition.mark.description.as_ref().unwrap_or(&definition.description),
        "scopes": definition.mark.scopes,
        "inputSchema": definition.input_schema,
        "serviceSchema": definition.service_schema,
        "backend": backend,
    })
}

/// The definition, if it makes a valid tool.
pub fn checked(definition: Definition) -> Result<Definition, String> {
    /// An object's annotations may have 256 KiB.
    const MAX_BYTES: usize = 200 << 10;
    let key = Key::new(Kind::AgentTool, "", "any");
    tool::check(&key, plain_spec(&definition, "any"))
        .draft
        .map_err(|fault| format!("it makes no valid tool: {}", fault.message.trim_end_matches('.')))?;
    if json!(definition).to_string().len() > MAX_BYTES {
        Err("its definition is too large".into())
    } else {
        Ok(definition)
    }
}

fn tool_spec(set: &AgentToolSetSpec, definition: &Definition) -> Value {
    let (mark, own) = (&definition.mark, || overrides(set, &definition.identity));
    let mut spec = plain_spec(definition, &name(set, definition));
    (spec["tenants"], spec["backend"]["service"], spec["scopes"]) =
        (json!(set.tenants), json!(set.service), Value::Null);
    for mut policy in std::iter::once(json!(set.template)).chain(own().map(|own| json!(own))) {
        prune_nulls(&mut policy);
        for (field, value) in policy.as_object().into_iter().flatten().filter(|(field, _)| *field != "acceptDigest") {
            match (field.as_str(), value) {
                ("backend" | "response" | "fixedArguments", Value::Object(parts)) => {
                    parts.iter().for_each(|(part, value)| spec[field][part] = value.clone());
                }
                _ => spec[field] = value.clone(),
            }
        }
    }

    let scopes: BTreeSet<&str> = spec["scopes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .chain(mark.scopes.iter().map(String::as_str))
        .collect();
    spec["scopes"] = if scopes.is_empty() { Value::Null } else { json!(scopes) };
    // An MCP server's annotations are hints that nobody vouches for, so they never go below its tools' default.
    let floor = set.template.as_ref().and_then(|template| template.risk).or(set
        .mcp
        .as_ref()
        .and(mark.risk)
        .map(|_| Risk::Destructive));
    let risk = own().rev().find_map(|own| own.risk).or(floor.max(mark.risk));
    spec["risk"] = json!(risk.filter(|risk| *risk != Risk::Read || definition.identity.method != Some(Method::Delete)));
    // An argument that had to be renamed is still the one that the set has fixed.
    for parameter in definition.backend["http"]["parameters"].as_array().into_iter().flatten() {
        if let Some((fixed, argument)) = parameter["name"]
            .as_str()
            .and_then(|name| spec["fixedArguments"].get(name).cloned())
            .zip(parameter["argument"].as_str())
        {
            spec["fixedArguments"][argument] = fixed;
        }
    }
    let answer = definition
        .output_schema
        .as_ref()
        .and_then(|schema| output::select(schema, spec["response"]["select"].as_str().unwrap_or_default()));
    spec["outputSchema"] =
        json!(answer.filter(|schema| schema.get("properties").or(schema["items"].get("properties")).is_some()));
    prune_nulls(&mut spec);
    spec
}

fn name(set: &AgentToolSetSpec, definition: &Definition) -> String {
    let by_service = if definition.mark.name.is_some() {
        String::new()
    } else {
        format!("{:.20}_", set.service.name.0.replace('-', "_"))
    };
    let whole = format!(
        "{}{}",
        set.prefix.as_ref().unwrap_or(&by_service),
        definition.mark.name.as_ref().unwrap_or(&definition.identity.name)
    );
    let safe = whole.replace(|character: char| !character.is_ascii_alphanumeric() && !"_.-".contains(character), "_");
    let name = if safe.starts_with(|first: char| first.is_ascii_alphabetic()) { safe } else { format!("t{safe}") };
    let limit = if definition.mark.name.is_some() { 64 } else { MAX_NAME_LENGTH };
    if name.len() <= limit {
        name
    } else {
        format!("{}_{:.6}", &name[..MAX_NAME_LENGTH - 7], hex_digest(whole.as_bytes()))
    }
}
