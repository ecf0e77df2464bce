//! An OpenAPI or Swagger document, parsed, and the operations in it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::offer::{MAX_DOCUMENT_BYTES, check_parsed_size};
use crate::reference::resolve;
use crate::resource::document_reader;
use crate::yaml::{self, slips};

/// The largest real documents take under a second, and other sets wait meanwhile.
pub const MAX_TIME: Duration = Duration::from_mins(1);

const MAX_REFERENCE_HOPS: usize = 16;

const METHODS: [&str; 8] = ["get", "post", "put", "patch", "delete", "head", "options", "trace"];

pub struct Document {
    pub root: Value,
    pub is_swagger: bool,
    pub opened: Instant,
    /// For each reference to a schema, the references to those that extend it.
    pub subtypes: HashMap<String, Vec<String>>,
}

pub struct Operation<'a> {
    pub method: &'static str,
    pub path: &'a str,
    pub item: &'a Value,
    pub body: &'a Value,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20));
        }
        check_parsed_size(bytes)?;
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let root: Value = match serde_json::from_str(&text) {
            Ok(root) => root,
            Err(error) => {
                let is_json = text.trim_start().starts_with('{');
                let documents: Vec<Value> = yaml::documents(&text, document_reader().lenient())
                    .and_then(Iterator::collect)
                    .map_err(|fault| if is_json { slips::explain(&text, Some(error.line()), &error) } else { fault })?;
                documents.into_iter().find(|document| !document.is_null()).unwrap_or_default()
            }
        };
        let version = |field: &str| root[field].to_string().trim_matches('"').chars().next();
        let is_swagger = version("swagger") == Some('2');
        if !is_swagger && version("openapi") != Some('3') {
            // A comment before one line of JSON parses, as YAML that means something else.
            return Err(slips::wrapping(&text, 1).unwrap_or("it is not a Swagger 2 or OpenAPI 3 document".into()));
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

    pub fn is_overdue(&self) -> bool {
        self.opened.elapsed() > MAX_TIME
    }

    pub fn target(&self, reference: &str) -> Result<&Value, String> {
        let problem = if reference.starts_with('#') {
            "points at nothing"
        } else {
            "points outside the document, and nothing is fetched"
        };
        resolve(&self.root, reference).ok_or_else(|| format!("$ref {reference:.200} {problem}"))
    }

    pub fn follow<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_REFERENCE_HOPS {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.target(reference)?;
        }
        Err("its references form a loop".into())
    }

    pub fn operations(&self) -> Vec<Operation<'_>> {
        let paths = self.root["paths"].as_object().into_iter().flatten().filter(|(path, _)| !path.starts_with("x-"));
        let items = paths.filter_map(|(path, item)| Some((path, self.follow(item).ok()?)));
        items
            .flat_map(|(path, item)| METHODS.map(|method| Operation { method, path, item, body: &item[method] }))
            .filter(|operation| operation.body.is_object())
            .collect()
    }
}
