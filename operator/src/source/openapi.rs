//! Reads Swagger 2.0 and OpenAPI 3.0 to 3.2, leniently: a fault in one operation costs no other.

mod answer;
mod argument;
mod body;
mod document;
mod migration;
mod naming;
mod operation;
mod schema;
mod source;
#[cfg(test)]
mod tests;
mod upload;

use serde_json::json;
use toolberth_crds::OpenApiSource;

pub use document::Document;

use crate::offer::{Definition, MAX_TIME, Offer, Room, Selection, SkipReason};
use crate::report::printable;
use source::{Digester, OperationDigest};

const MAX_OPERATIONS: usize = 10_000;
const MAX_WARNINGS: usize = 20;

/// Converts the operations of an OpenAPI document that are chosen into tool definitions, or gives the reason why
/// each is skipped.
pub fn offer(bytes: &[u8], source: &OpenApiSource, selection: &Selection, room: Room) -> Result<Offer, String> {
    let document = Document::parse(bytes)?;
    let operations = document.operations();
    let mut unread = document.unread_paths().map(|(path, reason)| format!("{path:.200} is skipped: {reason}"));
    if operations.is_empty()
        && let Some(first) = unread.next()
    {
        return Err(format!("none of its paths can be read; bundle it into one file. The path {first}"));
    }
    if !(1..=MAX_OPERATIONS).contains(&operations.len()) {
        return Err(format!("it has {} operations, and may have from 1 to {MAX_OPERATIONS}", operations.len()));
    }
    let identities = naming::operation_labels(&operations);
    let sources = Digester::new(&document);
    let was_overlooked = migration::overlooked_among(&operations);
    let mut offer = Offer::new(selection, room, identities.into_iter().zip(&operations), |identity, operation| {
        let settings = json!([identity.name, operation::base_path(&document, operation, source), source.headers]);
        let OperationDigest { digest, was_misread } = sources.of(operation, &settings);
        let was_misread = was_misread || was_overlooked(operation);
        match operation::define(&document, operation, source, identity) {
            Ok(defined) => {
                Ok(Definition { source: Some(digest), was_misread: was_misread || defined.was_misread, ..defined })
            }
            Err(reason) => Err(SkipReason { was_misread, ..format!("{reason} (at {})", operation.pointer()).into() }),
        }
    })?;
    // Warn of operations that cannot be read: their `x-agent-tool` is unknown, so they may be meant for the set.
    let include = &selection.include;
    let unmarked =
        operations.iter().filter(|_| include.is_empty() || include.iter().any(|entry| entry.operations.is_none()));
    let unmarked = unmarked
        .filter_map(|operation| Some(format!("{:.200} is skipped: {}", operation.route(), operation.fault.as_ref()?)));
    let warnings = unread.map(|words| format!("The path {words}.")).chain(unmarked.map(|words| words + "."));
    offer.unmatched.extend(warnings.take(MAX_WARNINGS).map(|words| printable(&words)));
    if document.is_overdue() { Err(format!("reading it takes more than {MAX_TIME:?}")) } else { Ok(offer) }
}
