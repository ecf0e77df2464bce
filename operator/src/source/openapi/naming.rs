//! The keys and names of a document's operations.

use std::collections::{HashMap, HashSet};

use toolberth_table::names::folded;

use super::document::Operation;
use crate::offer::{OperationLabels, hex_digest};

/// Gives each operation its unique key, name, aliases and tags.
/// A name depends on which operations there are, but never on their order.
pub fn operation_labels(operations: &[Operation]) -> Vec<OperationLabels> {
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
    let mut readable = readable_names(operations);
    readable.retain(|_, name| !names.contains_key(&folded(name)));
    let identity = |operation: &Operation| {
        let route = operation.route();
        let id = operation.body["operationId"].as_str().map(str::to_owned);
        let name = name(operation);
        let mark = &operation.body["x-agent-tool"];
        OperationLabels {
            key: id.clone().filter(|_| unique_id(operation).is_some()).unwrap_or_else(|| route.clone()),
            name: if names[&folded(&name)] == 1 || unique_id(operation).is_some() {
                name
            } else {
                format!("{name}_{:.6}", hex_digest(route.as_bytes()))
            },
            readable_name: readable.get(&route).cloned(),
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

/// By route, names for the operations that share an `operationId`: that id, and the words of the route that its twins lack.
fn readable_names(operations: &[Operation]) -> HashMap<String, String> {
    let mut by_shared_id: HashMap<String, Vec<(&Operation, String)>> = HashMap::new();
    for (operation, id) in operations.iter().filter_map(|operation| Some((operation, by_id(operation)?))) {
        by_shared_id.entry(folded(&id)).or_default().push((operation, id));
    }
    let mut names = HashMap::new();
    for twins in by_shared_id.values().filter(|twins| twins.len() > 1) {
        let routes: Vec<String> = twins.iter().map(|(operation, _)| by_route(operation)).collect();
        let mut holders: HashMap<&str, HashSet<usize>> = HashMap::new();
        for (place, route) in routes.iter().enumerate() {
            route.split('_').for_each(|word| _ = holders.entry(word).or_default().insert(place));
        }
        let with_own_words = |most: usize| -> Vec<String> {
            let name = |((_, id), route): (&(_, String), &String)| {
                let own = route.split('_').filter(|word| holders[word].len() < twins.len()).take(most);
                std::iter::once(id.as_str()).chain(own).collect::<Vec<_>>().join("_")
            };
            twins.iter().zip(&routes).map(name).collect()
        };
        let are_distinct =
            |names: &Vec<String>| names.iter().map(|name| folded(name)).collect::<HashSet<_>>().len() == names.len();
        let chosen = [1, 2, usize::MAX].into_iter().map(with_own_words).find(are_distinct);
        names.extend(twins.iter().map(|(operation, _)| operation.route()).zip(chosen.into_iter().flatten()));
    }
    names
}

fn by_id(operation: &Operation) -> Option<String> {
    operation.body["operationId"].as_str().filter(|id| id.is_ascii()).map(words).filter(|name| !name.is_empty())
}

fn by_route(operation: &Operation) -> String {
    words(&format!("{} {}", operation.method.to_lowercase(), operation.path.replace('{', "by ")))
}

fn words(text: &str) -> String {
    let all = text.split(|character: char| !character.is_ascii_alphanumeric());
    all.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
