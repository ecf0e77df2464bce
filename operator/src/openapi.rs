//! Reads Swagger 2.0 and OpenAPI 3.0 and 3.1, leniently: a fault in one operation costs no other.

mod argument;
mod body;
mod document;
mod merge;
mod operation;
mod schema;

use std::collections::HashMap;

use toolberth_crds::{Include, OpenApiSource};
use toolberth_table::names::folded;

pub use document::Document;

use crate::offer::{Identity, Offer, Room, hex_digest};
use document::{MAX_TIME, Operation};

const MAX_OPERATIONS: usize = 10_000;

/// The chosen operations of a document, as tools or with the reason why not.
pub fn offer(bytes: &[u8], source: &OpenApiSource, include: &[Include], room: Room) -> Result<Offer, String> {
    let document = Document::parse(bytes)?;
    let operations = document.operations();
    if !(1..=MAX_OPERATIONS).contains(&operations.len()) {
        return Err(format!("it has {} operations, and may have from 1 to {MAX_OPERATIONS}", operations.len()));
    }
    let identities = identities(&operations);
    let mut offer = Offer::new(include, room, identities.into_iter().zip(&operations), |identity, operation| {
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
                format!("{name}_{:.6}", hex_digest(route.as_bytes()))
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
