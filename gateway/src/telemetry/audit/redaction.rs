//! Hides the values that a tenant keeps out of its audit trail.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ptr;

use serde_json::Value;
use toolberth_table::json_path::{self, JsonPath};

const REDACTED_PLACEHOLDER: &str = "[redacted]";

/// The compiled JSON paths of the argument values that a tenant keeps out of its audit trail.
/// It holds `None` if a path cannot be parsed, which hides everything.
pub struct Redaction(Option<Vec<JsonPath>>);

impl Redaction {
    pub fn compile(paths: &[String]) -> Self {
        Self(paths.iter().map(|path| json_path::parse(path).ok()).collect())
    }

    /// Returns a call's arguments with each value that a path matches replaced by `[redacted]`.
    pub fn apply<'a>(&self, arguments: &'a Value) -> Cow<'a, Value> {
        let Some(paths) = &self.0 else { return Cow::Owned(REDACTED_PLACEHOLDER.into()) };
        if paths.is_empty() {
            return Cow::Borrowed(arguments);
        }
        // Matched values are identified by memory address, since a path for each match would take memory by its depth.
        let hidden: HashSet<_> = paths.iter().flat_map(|path| path.query(arguments)).map(ptr::from_ref).collect();
        if hidden.is_empty() { Cow::Borrowed(arguments) } else { Cow::Owned(copy_redacted(arguments, &hidden)) }
    }

    /// Whether there are no paths, so that nothing is redacted.
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_some_and(Vec::is_empty)
    }
}

/// Copies a JSON value, with `[redacted]` in place of each value whose address is in `hidden`.
fn copy_redacted(value: &Value, hidden: &HashSet<*const Value>) -> Value {
    match value {
        _ if hidden.contains(&ptr::from_ref(value)) => REDACTED_PLACEHOLDER.into(),
        Value::Array(items) => items.iter().map(|item| copy_redacted(item, hidden)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), copy_redacted(field, hidden))).collect()
        }
        scalar => scalar.clone(),
    }
}
