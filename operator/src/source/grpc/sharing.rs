//! Chooses the one place in a request's schema at which a type that stands in several is spelled out.
//!
//! Several model APIs take no `$ref`, so the other places name that one in words.

use std::collections::{HashMap, HashSet, VecDeque};

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use toolberth_table::protobuf::is_single_value;

/// By a type's full name, the JSON names of the fields that lead to its one place.
pub type Places = HashMap<String, Vec<String>>;

/// The shallowest place of each type that a request has, down to this many levels.
pub fn of_all_types(request: &MessageDescriptor, levels: usize) -> Places {
    let mut places = Places::from([(request.full_name().to_owned(), Vec::new())]);
    let mut pending = VecDeque::from([(request.clone(), Vec::new())]);
    while let Some((message, path)) = pending.pop_front().filter(|(_, path)| path.len() < levels) {
        for (field, inner) in message.fields().filter_map(|field| Some((field.clone(), message_in(&field)?))) {
            if !places.contains_key(inner.full_name()) {
                let path = [&path[..], &[field.json_name().to_owned()]].concat();
                places.insert(inner.full_name().to_owned(), path.clone());
                pending.push_back((inner, path));
            }
        }
    }
    places
}

/// Those of `places` whose types can nest without end.
pub fn of_recursive_types(request: &MessageDescriptor, places: &Places) -> Places {
    let inner_types = |name: &str| -> HashSet<String> {
        let message = request.parent_pool().get_message_by_name(name);
        let inner = message.iter().flat_map(MessageDescriptor::fields).filter_map(|field| message_in(&field));
        inner.map(|inner| inner.full_name().to_owned()).filter(|inner| places.contains_key(inner)).collect()
    };
    let mut open: HashMap<&str, usize> = HashMap::new();
    let mut holders: HashMap<String, Vec<&str>> = HashMap::new();
    for name in places.keys() {
        let inner = inner_types(name);
        open.insert(name, inner.len());
        for inner in inner {
            holders.entry(inner).or_default().push(name);
        }
    }
    // A type ends if all types within it do.
    let mut ending: Vec<&str> = open.iter().filter(|(_, count)| **count == 0).map(|(name, _)| *name).collect();
    while let Some(name) = ending.pop() {
        for holder in holders.get(name).into_iter().flatten() {
            let count = open.entry(holder).or_default();
            *count -= 1;
            ending.extend((*count == 0).then_some(holder));
        }
    }
    places.iter().filter(|(name, _)| open[name.as_str()] > 0).map(|(name, path)| (name.clone(), path.clone())).collect()
}

/// The message that a field has as its value, its items or its map's values, if that is an object of fields.
fn message_in(field: &FieldDescriptor) -> Option<MessageDescriptor> {
    let kind = match field.kind() {
        Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
        kind => kind,
    };
    kind.as_message().filter(|message| !is_single_value(message)).cloned()
}
