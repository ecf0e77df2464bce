//! Descriptors that would stop a shared process, or lose a field, are refused.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use toolberth_table::protobuf::EncodedFiles;

use crate::harness::*;

/// A file with the method `S/M`, which takes and gives an `A`.
fn file(changes: Value) -> Vec<u8> {
    let service = json!({"name": "S", "method": [{"name": "M", "inputType": "A", "outputType": "A"}]});
    let file = merged(json!({"name": "a.proto", "messageType": [{"name": "A"}], "service": [service]}), changes);
    let descriptor = DescriptorPool::global().get_message_by_name("google.protobuf.FileDescriptorProto").unwrap();
    DynamicMessage::deserialize(descriptor, file).unwrap().encode_to_vec()
}

fn verdict_on(file: Vec<u8>) -> Result<String, String> {
    let descriptors = BASE64_STANDARD.encode(EncodedFiles { files: vec![file] }.encode_to_vec());
    check(&[&[acme()], &grpc_set_from(&descriptors, json!({}))[..]].concat())
}

#[test]
fn descriptors_that_protoc_would_not_write_are_refused_with_the_cause() {
    verdict_on(file(json!({}))).unwrap();
    let raw_option =
        json!({"uninterpretedOption": [{"name": vec![json!({"namePart": "a", "isExtension": false}); 20_000]}]});
    let map_of =
        |fields: Value| json!({"messageType": [{"name": "A", "options": {"mapEntry": true}, "field": fields}]});
    let field = |number: u8, kind: &str| json!({"name": format!("f{number}"), "number": number, "type": kind});
    let many: Vec<Value> = (0..60_000).map(|number| json!({"name": format!("M{number}")})).collect();
    for (changes, cause) in [
        (json!({"dependency": ["a.proto"], "publicDependency": [0]}), "public imports form a circle"),
        (json!({"options": raw_option}), "never resolved"),
        (
            json!({"messageType": [{"name": "A", "nestedType": [{"name": "B", "options": raw_option}]}]}),
            "never resolved",
        ),
        (json!({"syntax": "proto4"}), "unknown syntax"),
        (map_of(json!([field(1, "TYPE_STRING")])), "a map lacks"),
        (map_of(json!([field(1, "TYPE_DOUBLE"), field(2, "TYPE_STRING")])), "a map lacks"),
        (json!({"package": "p".repeat(20_000)}), "longer than 300 bytes"),
        (json!({"package": "p".repeat(250), "messageType": many}), "too many definitions"),
        (json!({"dependency": ["b.proto"], "messageType": []}), "--include_imports"),
    ] {
        assert_has(verdict_on(file(changes)).unwrap_err(), cause);
    }
}

#[test]
fn a_method_of_an_edition_is_skipped_only_if_a_field_would_be_lost() {
    let nested = json!({"name": "a", "number": 1, "type": "TYPE_MESSAGE", "typeName": "A"});
    let plain = file(json!({"syntax": "editions", "messageType": [{"name": "A", "field": [nested]}]}));
    verdict_on(plain.clone()).unwrap();
    // The file's options, with features (50) that have message_encoding (5) DELIMITED.
    let delimited = [plain, vec![0x42, 5, 0x92, 0x03, 2, 0x28, 2]].concat();
    assert_has(verdict_on(delimited).unwrap_err(), "A.a has the message encoding DELIMITED");
}
