//! Follows a `$ref` within one JSON document.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Only within the document: nothing is fetched.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = reference.strip_prefix('#')?;
    root.pointer(pointer).or_else(|| root.pointer(&percent_decode_str(pointer).decode_utf8_lossy()))
}
