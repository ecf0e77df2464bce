//! Makes the spec of an `AgentTool` from an operation's definition and its set's policy.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolberth_crds::{AgentToolSetSpec, MAX_TAGS, Method, Risk, ToolOverride};
use toolberth_table::{EVENT_STREAM, LINE_STREAMS};

use super::arguments;
use super::outline::outline;
use super::overrides::{by_name, by_pattern, overrides};
use crate::json::listed;
use crate::offer::{Definition, OperationLabels, Schema, hex_digest, plain_spec};
use crate::spec::fields::prune_nulls;
use crate::spec::{Encoding, output};

/// The longest tool name that is generated.
/// Clients put their own prefix before a name, and refuse more than 64 characters.
const MAX_NAME_LENGTH: usize = 48;
const MAX_TAG_CHARACTERS: usize = 64;

/// The major number of a tool spec's `version`. Major 0 counts as 1, since both are published under the same name.
pub fn major(spec: &Value) -> u64 {
    spec["version"].as_str().and_then(|version| version.split('.').next()?.parse().ok()).unwrap_or(1).max(1)
}

/// Builds the spec that is written to a derived `AgentTool`, with its output schema shortened.
/// An output schema that the set gives itself is not shortened.
pub fn published_spec(set: &AgentToolSetSpec, definition: &Definition) -> Value {
    let mut spec = tool_spec(set, definition);
    let is_given = set.template.iter().any(|template| template.output_schema.is_some())
        || overrides(set, &definition.identity).any(|own| own.output_schema.is_some());
    if let Some(schema) = spec.get_mut("outputSchema").filter(|_| !is_given) {
        *schema = outline(schema.take());
    }
    spec
}

/// The output schema that the tool would list if it were not shortened. Its callers may rely on every field of it.
pub fn whole_output(set: &AgentToolSetSpec, definition: &Definition) -> Option<Value> {
    tool_spec(set, definition).get("outputSchema").map(output::listed)
}

/// Builds an `AgentTool` spec by applying a set's template and overrides to an operation's definition.
/// The output schema is left whole, since changes are judged by this spec.
pub fn tool_spec(set: &AgentToolSetSpec, definition: &Definition) -> Value {
    spec_under(set, definition, &by_pattern(set, &definition.identity))
}

/// The [`tool_spec`] that an operation would have if just these of the set's patterns matched it.
pub fn spec_under(set: &AgentToolSetSpec, definition: &Definition, patterns: &[&ToolOverride]) -> Value {
    let mark = &definition.mark;
    let own = || patterns.iter().copied().chain(by_name(set, &definition.identity));
    let mut spec = plain_spec(definition, &name(set, definition));
    spec["tenants"] = json!(set.tenants);
    spec["backend"]["service"] = json!(set.service);
    spec["scopes"] = Value::Null;
    spec["backend"]["destination"] = json!(set.destination);
    spec["tags"] = tags(&definition.identity);
    let headers = set.openapi.as_ref().map_or(&[][..], |source| &source.headers);
    for mut policy in std::iter::once(json!(set.template)).chain(own().map(|own| json!(own))) {
        prune_nulls(&mut policy);
        for (field, value) in policy.as_object().into_iter().flatten().filter(|(field, _)| *field != "acceptDigest") {
            match (field.as_str(), value) {
                ("backend" | "response" | "fixedArguments", Value::Object(parts)) => {
                    for (part, value) in parts {
                        // Merge into `backend.http` and `backend.mcp`: the source defines them, and a set only adds.
                        if field == "backend" && (part == "http" || part == "mcp") {
                            json_patch::merge(&mut spec[field][part], value);
                        } else {
                            spec[field][part] = value.clone();
                        }
                    }
                }
                ("inputSchema", patch) => arguments::patch(&mut spec, patch, headers),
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
    let of_patterns = patterns.iter().rev().find_map(|pattern| pattern.risk);
    let floor = of_patterns.or(set.template.as_ref().and_then(|template| template.risk)).or(set
        .mcp
        .as_ref()
        .and(mark.risk)
        .map(|_| Risk::Destructive));
    let risk = by_name(set, &definition.identity).rev().find_map(|own| own.risk).or(floor.max(mark.risk));
    spec["risk"] = json!(risk.filter(|risk| *risk != Risk::Read || definition.identity.method != Some(Method::Delete)));
    arguments::match_fixed_argument_names(&mut spec);
    arguments::drop_contrary_constraint(
        &mut spec,
        &own().filter_map(|own| own.input_schema.as_ref()).collect::<Vec<_>>(),
    );
    arguments::send_constant_headers(&mut spec, headers);
    if set.grpc.is_none() {
        arguments::admit_local_times(&mut spec);
    }
    ask_for_json_if_shaped(&mut spec);
    spec["outputSchema"] = match spec["outputSchema"].take() {
        Value::Null => output_schema(definition, spec["response"]["select"].as_str().unwrap_or_default()),
        empty if empty == json!({}) => Value::Null,
        given => given,
    };
    prune_nulls(&mut spec);
    spec
}

/// The operation's tags, within the bounds of a tool's, so that an odd tag costs no tool. Null if it has none.
fn tags(identity: &OperationLabels) -> Value {
    let on_one_line = identity.tags.iter().map(|tag| tag.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut seen = BTreeSet::new();
    let tags: Vec<String> = on_one_line
        .map(|tag| format!("{tag:.MAX_TAG_CHARACTERS$}"))
        .filter(|tag| !tag.is_empty() && seen.insert(tag.clone()))
        .take(MAX_TAGS)
        .collect();
    if tags.is_empty() { Value::Null } else { tags.into() }
}

/// Keeps in `backend.http.accept` only the media types that yield JSON, if the tool has `response.select`, `redact` or
/// `error`. Those work only on JSON, whatever types the document declares.
fn ask_for_json_if_shaped(spec: &mut Value) {
    let is_shaped = ["select", "redact", "error"].iter().any(|field| !listed(&spec["response"][field]).is_empty());
    if is_shaped && let Some(Value::Array(types)) = spec.pointer_mut("/backend/http/accept") {
        let becomes_json =
            |name: &str| Encoding::of(name) == Encoding::Json || name == EVENT_STREAM || LINE_STREAMS.contains(&name);
        types.retain(|name| name.as_str().is_some_and(becomes_json));
    }
}

/// The part of an operation's output schema that the JSON Pointer `select` picks, or null if that part names no field.
fn output_schema(definition: &Definition, select: &str) -> Value {
    let whole_answer = definition.output_schema.as_ref().map(Schema::value);
    let answer = whole_answer.as_ref().and_then(|schema| output::select(schema, select));
    json!(answer.filter(|schema| schema.get("properties").or(schema["items"].get("properties")).is_some()))
}

/// Generates a derived tool's name: the set's prefix or backend name, then the operation's name, in safe characters.
/// A name that is too long is cut and ends in a hash.
pub fn name(set: &AgentToolSetSpec, definition: &Definition) -> String {
    let identity = &definition.identity;
    let readable = identity.readable_name.as_ref().filter(|_| set.readable_names == Some(true));
    name_from(set, definition, readable.unwrap_or(&identity.name))
}

/// Whether the tool's name is cut and hashed, and would not be with `readableNames`.
pub fn could_be_readable(set: &AgentToolSetSpec, definition: &Definition) -> bool {
    let is_whole = |own: &String| name_from(set, definition, own).ends_with(own);
    let identity = &definition.identity;
    set.readable_names.is_none()
        && definition.mark.name.is_none()
        && identity.readable_name.as_ref().is_some_and(is_whole)
        && !is_whole(&identity.name)
}

fn name_from(set: &AgentToolSetSpec, definition: &Definition, own: &String) -> String {
    let by_service = if definition.mark.name.is_some() {
        String::new()
    } else {
        format!("{:.20}_", set.backend_name().replace('-', "_"))
    };
    let whole =
        format!("{}{}", set.prefix.as_ref().unwrap_or(&by_service), definition.mark.name.as_ref().unwrap_or(own));
    let safe = whole.replace(|character: char| !character.is_ascii_alphanumeric() && !"_.-".contains(character), "_");
    let name = if safe.starts_with(|first: char| first.is_ascii_alphabetic()) { safe } else { format!("t{safe}") };
    let limit = if definition.mark.name.is_some() { 64 } else { MAX_NAME_LENGTH };
    if name.len() <= limit {
        name
    } else {
        format!("{}_{:.6}", &name[..MAX_NAME_LENGTH - 7], hex_digest(whole.as_bytes()))
    }
}
