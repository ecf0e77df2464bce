//! A gRPC service's methods, as definitions.
//!
//! `schema` describes a message in JSON Schema, with the prose of `comments`, the `constraints` of its options, and
//! `sharing` to say where a type is spelled out. `pruning` gives each tool the descriptors that
//! the gateway needs to call it, so that no call waits for reflection.

mod comments;
mod constraints;
mod options;
mod pruning;
mod schema;
mod sharing;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::MethodDescriptor;
use prost_reflect::prost_types::MethodOptions;
use prost_reflect::prost_types::method_options::IdempotencyLevel;
use serde_json::json;
use toolberth_crds::{MAX_DESCRIPTOR_CHARACTERS, Risk};
use toolberth_table::protobuf;

use crate::offer::{Definition, MAX_TIME, Mark, Offer, OperationLabels, Room, Selection, SkipReason, digest_of};
use crate::spec::output;
use comments::Comments;
use options::message_option;
use pruning::Pruner;

const MAX_METHODS: usize = 10_000;
/// Raise it when the same descriptors come to give another schema, so that this is not held as a change of the service.
const READING: u8 = 1;

/// Converts the methods of an encoded `FileDescriptorSet` that are chosen into tool definitions, or gives the
/// reason why each is skipped.
pub fn offer(descriptor_set: &[u8], selection: &Selection, room: Room) -> Result<Offer, String> {
    let protobuf::Services { methods, unusable } = protobuf::services(descriptor_set, MAX_TIME)?;
    let count = methods.len() + unusable.len();
    if !(1..=MAX_METHODS).contains(&count) {
        return Err(format!("it has {count} methods, and may have from 1 to {MAX_METHODS}"));
    }
    let comments = Comments::of(&methods);
    let usable = methods
        .into_iter()
        .map(|method| (method.parent_service().full_name().to_owned(), method.name().to_owned(), Ok(method)));
    let all: Vec<_> =
        usable.chain(unusable.into_iter().map(|(service, name, fault)| (service, name, Err(fault)))).collect();
    let mut namesakes = HashMap::<String, usize>::new();
    for (_, name, _) in &all {
        *namesakes.entry(name.to_lowercase()).or_default() += 1;
    }
    let identified = all.into_iter().map(|(service, name, method)| {
        (operation_labels(&service, &name, namesakes[&name.to_lowercase()] == 1), method)
    });
    let mut pruner = Pruner::default();
    Offer::new(selection, room, identified, |identity, method| {
        Ok::<_, SkipReason>(tool_definition(identity, &method?, &comments, &mut pruner)?)
    })
}

/// The names and tag by which a set's `include` and `overrides` select a gRPC method. `is_unique` if no other service has a
/// method of this name.
fn operation_labels(full_service: &str, method: &str, is_unique: bool) -> OperationLabels {
    let service = full_service.rsplit('.').next().unwrap_or_default();
    let key = format!("{full_service}/{method}");
    OperationLabels {
        aliases: vec![key.clone()],
        key,
        name: format!("{service}_{method}"),
        // The method comes first, so that it is the service's name that is cut.
        readable_name: Some(if is_unique { method.to_owned() } else { format!("{method}_{service}") }),
        tags: vec![service.to_owned()],
        ..OperationLabels::default()
    }
}

fn tool_definition(
    identity: OperationLabels,
    method: &MethodDescriptor,
    comments: &Comments,
    pruner: &mut Pruner,
) -> Result<Definition, String> {
    protobuf::check_callable(method)?;
    let input_schema = schema::of_request(&method.input(), comments)?;
    let answer = schema::of_answer(&method.output(), comments)
        .map(|one| if method.is_server_streaming() { json!({"items": one}) } else { one });
    let descriptors = BASE64_STANDARD.encode(pruner.descriptors_for(method));
    if descriptors.len() > MAX_DESCRIPTOR_CHARACTERS {
        let size = descriptors.len();
        return Err(format!(
            "its types take {size} characters in base64, and a tool may carry {MAX_DESCRIPTOR_CHARACTERS}; write it by hand, without descriptors"
        ));
    }
    let is_deprecated = options_of(method).is_some_and(MethodOptions::deprecated);
    let prose = comments.at(&method.parent_file(), method.path()).map_or_else(|| identity.key.clone(), str::to_owned);
    Ok(Definition {
        mark: Mark { risk: is_read_only(method).then_some(Risk::Read), ..Mark::default() },
        description: format!("{}{prose}", if is_deprecated { "Deprecated. " } else { "" }),
        source: Some(digest_of(&json!([descriptors, input_schema]))),
        input_schema: input_schema.into(),
        output_schema: answer.map(|schema| output::describe(&schema, &schema).into()),
        backend: json!({"grpc": {"method": identity.key, "descriptors": descriptors}}),
        identity,
        reading: Some(READING),
        ..Definition::default()
    })
}

fn options_of(method: &MethodDescriptor) -> Option<&MethodOptions> {
    method.method_descriptor_proto().options.as_ref()
}

/// Whether a gRPC method declares that it only reads, by `NO_SIDE_EFFECTS` or a `google.api.http` GET rule.
/// A name such as `Get` proves nothing.
fn is_read_only(method: &MethodDescriptor) -> bool {
    let all = method.options();
    let is_get = message_option(&all, "google.api.http").is_some_and(|rule| rule.has_field_by_name("get"));
    is_get || options_of(method).is_some_and(|options| options.idempotency_level() == IdempotencyLevel::NoSideEffects)
}
