//! What release 0.1.0 derived otherwise, in a way that can look like a breaking change.
//!
//! Its definitions carry no [digest of their source](super::source). Where an operation has none of these forms, a
//! breaking difference is therefore the document's doing, and is held. Where it has one, the difference is taken for ours.

use serde_json::Value;

use super::document::Operation;
use crate::mend::keywords::{COUNTS, INT_OR_STRING, NUMBERS};

/// An operation that it did not see, or not behind its reference. That can also change the names of others.
pub fn overlooked(operation: &Operation) -> bool {
    operation.method == "query" || operation.item.get(operation.method).is_none_or(|own| own.get("$ref").is_some())
}

/// `part` is any object within an operation's request.
pub fn misread(part: &Value) -> bool {
    let has_loose_bound = NUMBERS.into_iter().chain(COUNTS).any(|keyword| part[keyword].is_string())
        || COUNTS.into_iter().any(|keyword| part[keyword].is_f64());
    let has_capital_type = part["type"].as_str().is_some_and(|name| name.contains(char::is_uppercase));
    has_loose_bound || has_capital_type || part[INT_OR_STRING] == true || part["in"] == "querystring"
}
