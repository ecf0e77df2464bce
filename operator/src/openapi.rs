//! Reads Swagger 2.0 and OpenAPI 3.0 and 3.1, leniently: a fault in one operation costs no other.

mod body;
mod merge;
mod operation;
mod schema;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolberth_crds::{Include, OpenApiSource};

use crate::compile::names::folded;
use crate::sets::{Identity, Offer};
use crate::yaml;

pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
const MAX_OPERATIONS: usize = 10_000;
/// The largest real documents take under a second, and other sets wait meanwhile.
const MAX_TIME: Duration = Duration::from_mins(1);
const MAX_REFERENCE_HOPS: usize = 16;
const METHODS: [&str; 8] = ["get", "post", "put", "patch", "delete", "head", "options", "trace"];

pub struct Document {
    root: Value,
    is_swagger: bool,
    opened: Instant,
    /// For each reference to a schema, the references to those that extend it.
    subtypes: HashMap<String, Vec<String>>,
}

struct Operation<'a> {
    method: &'static str,
    path: &'a str,
    item: &'a Value,
    body: &'a Value,
}

/// The chosen operations of a document, as tools or with the reason why not.
pub fn offer(bytes: &[u8], source: &OpenApiSource, include: &[Include]) -> Result<Offer, String> {
    let document = Document::parse(bytes)?;
    let operations = document.operations();
    if !(1..=MAX_OPERATIONS).contains(&operations.len()) {
        return Err(format!("it has {} operations, and may have from 1 to {MAX_OPERATIONS}", operations.len()));
    }
    let identities = identities(&operations);
    let mut offer = Offer::new(include, identities.into_iter().zip(&operations), |identity, operation| {
        operation::define(&document, operation, source, identity).map_err(|reason| {
            format!(
                "{reason} (at #/paths/{}/{})",
                operation.path.replace('~', "~0").replace('/', "~1"),
                operation.method
            )
        })
    })?;
    let unread = document.root["paths"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(path, item)| Some((path, document.follow(item).err()?)));
    offer.unmatched.extend(
        unread
            .take(20)
            .map(|(path, reason)| crate::report::printable(&format!("The path {path:.200} is skipped: {reason}."))),
    );
    if document.is_overdue() { Err(format!("reading it takes more than {MAX_TIME:?}")) } else { Ok(offer) }
}

/// Only within the document: nothing is fetched.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = reference.strip_prefix('#')?;
    root.pointer(pointer).or_else(|| root.pointer(&percent_decode_str(pointer).decode_utf8_lossy()))
}

impl Document {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20));
        }
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let root: Value = match serde_json::from_str(&text) {
            Ok(root) => root,
            Err(error) => {
                let documents: Vec<Value> = yaml::documents(&text)
                    .and_then(Iterator::collect)
                    .map_err(|fault| if text.trim_start().starts_with('{') { error.to_string() } else { fault })?;
                documents.into_iter().find(|document| !document.is_null()).unwrap_or_default()
            }
        };
        let version = |field: &str| root[field].to_string().trim_matches('"').chars().next();
        let is_swagger = version("swagger") == Some('2');
        if !is_swagger && version("openapi") != Some('3') {
            return Err("it is not a Swagger 2 or OpenAPI 3 document".into());
        }
        let mut subtypes: HashMap<String, Vec<String>> = HashMap::new();
        let schemas = if is_swagger { "#/definitions" } else { "#/components/schemas" };
        for (name, schema) in resolve(&root, schemas).and_then(Value::as_object).into_iter().flatten() {
            for parent in schema["allOf"].as_array().into_iter().flatten().filter_map(|part| part["$ref"].as_str()) {
                subtypes.entry(parent.to_owned()).or_default().push(format!("{schemas}/{name}"));
            }
        }
        Ok(Self { root, is_swagger, opened: Instant::now(), subtypes })
    }

    fn is_overdue(&self) -> bool {
        self.opened.elapsed() > MAX_TIME
    }

    fn target(&self, reference: &str) -> Result<&Value, String> {
        let problem = if reference.starts_with('#') {
            "points at nothing"
        } else {
            "points outside the document, and nothing is fetched"
        };
        resolve(&self.root, reference).ok_or_else(|| format!("$ref {reference:.200} {problem}"))
    }

    fn follow<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_REFERENCE_HOPS {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.target(reference)?;
        }
        Err("its references form a loop".into())
    }

    fn operations(&self) -> Vec<Operation<'_>> {
        let paths = self.root["paths"].as_object().into_iter().flatten().filter(|(path, _)| !path.starts_with("x-"));
        let items = paths.filter_map(|(path, item)| Some((path, self.follow(item).ok()?)));
        items
            .flat_map(|(path, item)| METHODS.map(|method| Operation { method, path, item, body: &item[method] }))
            .filter(|operation| operation.body.is_object())
            .collect()
    }
}

/// A name depends on which operations there are, but never on their order.
fn identities(operations: &[Operation]) -> Vec<Identity> {
    let words = |text: &str| {
        text.split(|character: char| !character.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_")
    };
    let by_id = |operation: &Operation| {
        operation.body["operationId"].as_str().filter(|id| id.is_ascii()).map(words).filter(|name| !name.is_empty())
    };
    let by_route =
        |operation: &Operation| words(&format!("{} {}", operation.method, operation.path.replace('{', "by ")));
    let counted = |names: &mut dyn Iterator<Item = String>| {
        names.fold(HashMap::<String, usize>::new(), |mut counts, name| {
            *counts.entry(folded(&name)).or_default() += 1;
            counts
        })
    };
    let ids = counted(&mut operations.iter().filter_map(by_id));
    let unique_id = |operation: &Operation| by_id(operation).filter(|name| ids[&folded(name)] == 1);
    let name = |operation: &Operation| unique_id(operation).unwrap_or_else(|| by_route(operation));
    let names = counted(&mut operations.iter().map(name));
    let identity = |operation: &Operation| {
        let route = format!("{} {}", operation.method.to_uppercase(), operation.path);
        let (id, name) = (operation.body["operationId"].as_str().map(str::to_owned), name(operation));
        let mark = &operation.body["x-agent-tool"];
        Identity {
            key: id.clone().filter(|_| unique_id(operation).is_some()).unwrap_or_else(|| route.clone()),
            name: if names[&folded(&name)] == 1 || unique_id(operation).is_some() {
                name
            } else {
                format!("{name}_{:.6}", crate::sets::hex_digest(route.as_bytes()))
            },
            aliases: id.into_iter().chain([route]).collect(),
            method: serde_json::from_value(operation.method.to_uppercase().into()).ok(),
            tags: operation.body["tags"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|tag| Some(tag.as_str()?.to_owned()))
                .collect(),
            is_marked: (!mark.is_null()).then(|| mark != false && mark != "false"),
        }
    };
    operations.iter().map(identity).collect()
}
