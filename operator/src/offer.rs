//! What a set's source offers, whether it is an OpenAPI document, an MCP server or a gRPC service: operations, before any policy of the
//! set.

mod labels;
mod selection;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::json;
use toolberth_crds::Risk;
use toolberth_table::json::{Compact, parsed_size};

pub use labels::OperationLabels;
pub use selection::Selection;

use crate::resource::{Key, Kind};
use crate::spec::tool;

/// The limits on the number of tools and bytes in an [`Offer`].
#[derive(Clone, Copy)]
pub struct Room {
    tools: usize,
    /// The most bytes of all definitions together. References let a small document give far more than its own size.
    bytes: usize,
}

impl Room {
    /// The limits for an `AgentToolSet`: far more tools than a model can choose among, and as many bytes as fit the
    /// operator's memory.
    pub const OF_A_SET: Self = Self { tools: 1000, bytes: 16 << 20 };
    /// The looser limits for a one-off import, which only prints its tools.
    pub const OF_AN_IMPORT: Self = Self { tools: usize::MAX, bytes: 256 << 20 };
}

/// The time limit for turning one source into definitions.
/// The largest real sources take a few seconds, and other sets wait meanwhile.
pub const MAX_TIME: Duration = Duration::from_mins(1);
/// The size limit of one operation's definition as JSON.
/// It is stored in an annotation, and an object's annotations may have 256 KiB.
const MAX_DEFINITION_BYTES: usize = 200 << 10;

/// The tool settings that a source suggests for an operation: `x-agent-tool`, or an MCP tool's name and annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mark {
    pub name: Option<String>,
    pub description: Option<String>,
    pub risk: Option<Risk>,
    pub scopes: Vec<String>,
}

/// An operation as its source describes it, before any policy of the `AgentToolSet` is applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Definition {
    pub identity: OperationLabels,
    pub mark: Mark,
    pub title: Option<String>,
    pub description: String,
    pub input_schema: Schema,
    pub output_schema: Option<Schema>,
    /// The `http`, `mcp` or `grpc` part of the backend, as in an `AgentTool`.
    pub backend: Value,
    /// The SHA-256 digest that pins an MCP server's tool. `None` for an OpenAPI operation.
    pub digest: Option<String>,
    /// The digest of what an OpenAPI document says of the operation. Release 0.1.0 kept none.
    pub source: Option<String>,
    /// Whether release 0.1.0 would have derived the tool otherwise, in a way that can look like a breaking change.
    #[serde(skip)]
    pub was_misread: bool,
    /// Whether the tool keeps its published name, since only our own reading of the document gives it another.
    pub keeps_name: bool,
    /// Whether the source no longer offers the operation.
    pub is_gone: bool,
    /// The major version that the tool was published under.
    pub major: u64,
    /// While a breaking change is held: the input schema that the service has now.
    pub service_schema: Option<Schema>,
    /// Which way of deriving made it, where `source` depends on that. Release 0.2.0 kept none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<u8>,
    /// One tool of a set with `exclude` or patterns keeps this for the whole set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
}

/// The operations that a set keeps out, and so has no tool for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Withheld {
    /// A digest of `include`, by which the owner's changes are told from the document's.
    pub include: String,
    /// For each entry of `exclude`, and for the patterns, short digests of those operations' aliases.
    pub by_cause: BTreeMap<String, BTreeSet<String>>,
}

/// A JSON Schema, kept as text that its clones share.
/// A set holds each several times, and as values they would take ten times the room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct Schema(Compact);

impl Schema {
    pub fn value(&self) -> Value {
        self.0.value()
    }
}

impl Default for Schema {
    fn default() -> Self {
        Value::Null.into()
    }
}

impl From<Value> for Schema {
    fn from(value: Value) -> Self {
        Self(value.into())
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        schema.value()
    }
}

/// The reason why an operation cannot become a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SkipReason {
    pub reason: String,
    /// Whether release 0.1.0 would have derived the operation otherwise, as in a [`Definition`].
    pub was_misread: bool,
    /// The service would refuse every call, so a definition that was published before must not go on serving.
    pub is_uncallable: bool,
}

impl From<String> for SkipReason {
    fn from(reason: String) -> Self {
        Self { reason, ..Self::default() }
    }
}

/// The operations that an `AgentToolSet`'s source offers and its `include` selects, and those that cannot become tools.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    pub definitions: Vec<Definition>,
    pub skipped: Vec<(OperationLabels, SkipReason)>,
    pub excluded: Vec<OperationLabels>,
    /// Warnings of where the selection and the source do not meet.
    pub unmatched: Vec<String>,
}

impl Offer {
    /// Builds an offer by calling `define` on each operation that is chosen, and warns of entries that match
    /// nothing. Fails past the limits of `room` or of time.
    pub fn new<T>(
        selection: &Selection,
        room: Room,
        operations: impl Iterator<Item = (OperationLabels, T)>,
        mut define: impl FnMut(OperationLabels, T) -> Result<Definition, SkipReason>,
    ) -> Result<Self, String> {
        let operations: Vec<(OperationLabels, T)> = operations.collect();
        let all: Vec<&OperationLabels> = operations.iter().map(|(identity, _)| identity).collect();
        let excluded = all.iter().copied().filter(|identity| selection.excludes(identity)).cloned().collect();
        let mut offer = Self { unmatched: selection.warnings(&all), excluded, ..Self::default() };
        let chosen: Vec<_> = operations.into_iter().filter(|(identity, _)| selection.chooses(identity)).collect();
        if chosen.len() > room.tools {
            return Err(format!(
                "{} operations are chosen, and a set may have {}; include fewer",
                chosen.len(),
                room.tools
            ));
        }
        let mut bytes = 0;
        let started = Instant::now();
        for (identity, operation) in chosen {
            match define(identity.clone(), operation).and_then(|definition| Ok(validate_definition(definition)?)) {
                Ok((definition, size)) => {
                    bytes += size;
                    offer.definitions.push(definition);
                }
                Err(unfit) => offer.skipped.push((identity, unfit)),
            }
            if started.elapsed() > MAX_TIME {
                return Err(format!("reading it takes more than {MAX_TIME:?}"));
            }
            if bytes > room.bytes {
                return Err(format!(
                    "the chosen operations have over {} MiB of definitions; include fewer",
                    room.bytes >> 20
                ));
            }
        }
        Ok(offer)
    }
}

/// Whether the schema is that of a time or an id, for which some services make fresh samples in each process.
pub fn has_volatile_samples(schema: &Value) -> bool {
    schema["type"] == "string" && schema.get("format").is_some()
}

/// Removes `default` and `examples` from each schema within `value` for which `is_chosen` holds.
pub fn without_samples(mut value: Value, is_chosen: fn(&Value) -> bool) -> Value {
    fn strip_samples(value: &mut Value, is_chosen: fn(&Value) -> bool) {
        let keeps_samples = !is_chosen(value);
        match value {
            Value::Object(fields) => {
                fields.retain(|name, _| keeps_samples || (name != "default" && name != "examples"));
                fields.values_mut().for_each(|field| strip_samples(field, is_chosen));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| strip_samples(item, is_chosen)),
            _ => {}
        }
    }
    strip_samples(&mut value, is_chosen);
    value
}

/// The digest of a JSON value as `sha256:<hex>`, the form that users see in a status and give in `acceptDigest`.
pub fn digest_of(value: &Value) -> String {
    format!("sha256:{}", hex_digest(value.to_string().as_bytes()))
}

/// The SHA-256 digest of the bytes, in hexadecimal.
pub fn hex_digest(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// Builds an `AgentTool` spec from a definition alone, with no policy of its set, and with a placeholder Service and
/// tenant.
pub fn plain_spec(definition: &Definition, name: &str) -> Value {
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

/// Returns the definition with its size as JSON, or an error if it makes no valid tool or is too large.
fn validate_definition(definition: Definition) -> Result<(Definition, usize), String> {
    let key = Key::new(Kind::AgentTool, "", "any");
    tool::check(&key, plain_spec(&definition, "any"), true)
        .draft
        .map_err(|fault| format!("it makes no valid tool: {}", fault.message.trim_end_matches('.')))?;
    let size = json!(definition).to_string().len();
    if size > MAX_DEFINITION_BYTES { Err("its definition is too large".into()) } else { Ok((definition, size)) }
}

pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// Refuses JSON that would take too much memory once parsed.
/// The length of a document, or of an MCP server's list, says little about that.
pub fn check_parsed_size(json: &[u8]) -> Result<(), String> {
    const MAX_PARSED_BYTES: usize = 256 << 20;
    if parsed_size(json) > MAX_PARSED_BYTES {
        return Err(format!(
            "it has so many objects that it would take over {} MiB once parsed",
            MAX_PARSED_BYTES >> 20
        ));
    }
    Ok(())
}
