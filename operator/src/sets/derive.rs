//! Decides which definition of each operation serves, and applies the set's policy to it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use toolberth_crds::{AgentToolSetSpec, AgentToolSetStatus, Method, PublishedOperation, Risk, ToolOverride};

use super::{Definition, Identity, Offer, hex_digest};
use crate::compile::spec::prune_nulls;
use crate::compile::{output, tool};
use crate::report::printable;
use crate::resource::{Key, Kind};

/// Clients put their own prefix before a name, and refuse more than 64 characters.
const MAX_NAME_LENGTH: usize = 48;
const MAX_NOTES: usize = 200;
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
        definition.digest.is_some() == spec.mcp.is_some() && definition.identity.is_chosen(&spec.include)
    };
    let mut pinned: BTreeMap<&str, &Definition> =
        pinned.iter().filter(is_kept).map(|definition| (definition.identity.key.as_str(), definition)).collect();

    for offered in offer.iter().flat_map(|offer| &offer.definitions) {
        let (identity, before) = (&offered.identity, pinned.remove(offered.identity.key.as_str()));
        let accepted = overrides(spec, identity)
            .and_then(|own| own.accept_digest.as_ref())
            .or(before.and_then(|before| before.digest.as_ref()));
        if accepted.is_some() && accepted != offered.digest.as_ref() {
            derivation.status.held.push(identity.note(&change(before, offered), offered.digest.as_ref()));
            if let Some(before) = before {
                derivation.add(set, spec, before, true);
            }
        } else {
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
    // An MCP tool that has gone stays pinned, or a server could change it by taking it away for a moment.
    for before in pinned.into_values().filter(|before| offer.is_none() || before.digest.is_some()) {
        derivation.add(set, spec, before, offer.is_none() && !before.is_gone);
    }
    if let Some(offer) = offer {
        let known = offer
            .definitions
            .iter()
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
        let accepted = overrides(set_spec, identity).and_then(|own| own.accept_digest.as_ref());
        if !is_offered || accepted.is_some_and(|accepted| Some(accepted) != definition.digest.as_ref()) {
            spec["enabled"] = false.into();
        }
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
        self.tools
            .insert(resource, Derived { spec, definition: Definition { is_gone: !is_offered, ..definition.clone() } });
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

fn overrides<'a>(spec: &'a AgentToolSetSpec, identity: &Identity) -> Option<&'a ToolOverride> {
    identity.aliases.iter().rev().find_map(|alias| spec.overrides.get(alias))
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
    let (mark, own) = (&definition.mark, overrides(set, &definition.identity));
    let mut spec = plain_spec(definition, &name(set, definition));
    (spec["tenants"], spec["backend"]["service"], spec["scopes"]) =
        (json!(set.tenants), json!(set.service), Value::Null);
    for mut policy in [json!(set.template), json!(own)] {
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
    let risk = own.and_then(|own| own.risk).or(set.template.as_ref().and_then(|template| template.risk).max(mark.risk));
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
