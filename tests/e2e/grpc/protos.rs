//! What the options, comments and files of a service's `.proto` sources make of its tools.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use prost::Message;
use prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet};
use tokio::net::TcpListener;

use crate::harness::*;

/// Compiles sources, each given by its path and what follows its `syntax`.
fn compiled(sources: &[(&str, &str)]) -> Vec<u8> {
    let folder = tempfile::TempDir::new().unwrap();
    for (path, source) in sources {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("syntax = \"proto3\";\n{source}")).unwrap();
    }
    let flags =
        "-m grpc_tools.protoc -I. --include_imports --include_source_info --descriptor_set_out=set.pb".split(' ');
    run(program("python").current_dir(&folder).args(flags).args(sources.iter().map(|(path, _)| path)), "").unwrap();
    std::fs::read(folder.path().join("set.pb")).unwrap()
}

/// The specs that `import` prints, by their names, and what it says beside them.
fn imported(place: &str) -> (BTreeMap<String, Value>, String) {
    let flags = "--all --service=shop --tenant=acme --prefix= --readable-names".split(' ');
    let output = toolberth().args(["import", "grpc", place]).args(flags).output().unwrap();
    let documents = serde_yaml::Deserializer::from_slice(&output.stdout);
    let tools = documents.map(|document| <Value as serde::Deserialize>::deserialize(document).unwrap()["spec"].take());
    let by_name = tools.map(|spec| (spec["name"].as_str().unwrap_or_default().to_owned(), spec));
    (by_name.collect(), String::from_utf8(output.stderr).unwrap())
}

fn imported_from(sources: &[(&str, &str)]) -> BTreeMap<String, Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, compiled(sources)).unwrap();
    imported(file.path().to_str().unwrap()).0
}

#[test]
#[ignore = "needs grpcio"]
fn protovalidates_rules_become_keywords_and_a_linters_comments_are_left_out() {
    let rules = r#"package buf.validate; import "google/protobuf/descriptor.proto";
        extend google.protobuf.FieldOptions { optional Rules field = 1159; }
        enum Ignore { NEVER = 0; IF_ZERO = 1; ALWAYS = 3; }
        message Rules { bool required = 25; Ignore ignore = 27; Numbers int32 = 3; Texts string = 14; }
        message Numbers { optional int32 lte = 3; optional int32 gt = 4; }
        message Texts { optional uint64 max_len = 3; }"#;
    let shop = r#"package shop; import "rules.proto";
        service Shop {
          // Buys it. (-- api-linter: core::0131=disabled
          //     because of history --)
          // buf:lint:ignore RPC_REQUEST_STANDARD_NAME
          rpc Buy(Order) returns (Order);
        }
        message Order {
          string item = 1 [(buf.validate.field) = {required: true, string: {max_len: 9}}];
          int32 count = 2 [(buf.validate.field).int32 = {gt: 0, lte: 5}];
          int32 outside = 3 [(buf.validate.field).int32 = {gt: 5, lte: 0}];
          string free = 4 [(buf.validate.field) = {ignore: ALWAYS, required: true, string: {max_len: 1}}];
        }"#;
    let buy = &imported_from(&[("rules.proto", rules), ("shop.proto", shop)])["Buy"];
    let int32 = json!({"type": "integer", "format": "int32"});
    let properties = json!({
        "item": {"type": "string", "maxLength": 9}, "count": merged(int32.clone(), json!({"exclusiveMinimum": 0, "maximum": 5})),
        "outside": int32, "free": {"type": "string"},
    });
    assert_eq!(
        json!([buy["description"], buy["inputSchema"]["required"], buy["inputSchema"]["properties"]]),
        json!(["Buys it.", ["item"], properties])
    );
}

#[test]
#[ignore = "needs grpcio"]
fn a_recursive_type_that_stands_in_many_places_is_spelled_out_at_the_shallowest() {
    let fields = |kind: &str| {
        (1..40).map(|number| format!("{kind} {}{number} = {number};", kind.to_lowercase())).collect::<Vec<_>>().concat()
    };
    let shop = format!(
        "service Shop {{ rpc Find(Query) returns (Query); }}
         message Query {{ Steps steps = 1; Filter filter = 2; Range from = 3; Range to = 4; }}
         message Steps {{ {} }} message Filter {{ {} }} message Range {{ int64 start = 1; }}
         message Condition {{ Filter nested = 1; string needle = 2; }}",
        fields("Filter"),
        fields("Condition"),
    );
    let schema = &imported_from(&[("shop.proto", &shop)])["Find"]["inputSchema"];
    let arguments = &schema["properties"];
    assert!(arguments["filter"]["properties"]["condition1"]["properties"]["needle"].is_object());
    assert_eq!(schema.to_string().matches("needle").count(), 1);
    assert_eq!(
        arguments["steps"]["properties"]["filter1"]["description"],
        "A Filter, with the fields that filter shows."
    );
    assert_eq!(arguments["from"], arguments["to"]);
}

#[test]
#[ignore = "needs grpcio"]
fn the_method_that_looks_an_operation_up_has_the_types_of_its_results() {
    let operations = r#"package google.longrunning; import "google/protobuf/any.proto"; import "google/protobuf/descriptor.proto";
        extend google.protobuf.MethodOptions { Info operation_info = 1049; }
        message Info { string response_type = 1; } message Operation { google.protobuf.Any response = 1; }
        service Operations { rpc GetOperation(Info) returns (Operation); }"#;
    let shop = r#"package shop; import "operations.proto"; message Parcel {} message Unrelated {}
        service Shop { rpc Ship(Unrelated) returns (google.longrunning.Operation) { option (google.longrunning.operation_info).response_type = "Parcel"; } }"#;
    let tools = imported_from(&[("operations.proto", operations), ("shop.proto", shop)]);
    let descriptors =
        BASE64_STANDARD.decode(tools["GetOperation"]["backend"]["grpc"]["descriptors"].as_str().unwrap()).unwrap();
    let names = String::from_utf8_lossy(&descriptors);
    assert!(names.contains("Parcel") && !names.contains("Unrelated"), "{names}");
}

/// The parts of the reflection protocol's messages that are used here.
#[derive(Message)]
struct Question {
    #[prost(string, tag = "4")]
    symbol: String,
    #[prost(string, optional, tag = "7")]
    list: Option<String>,
}

#[derive(Message)]
struct Reply {
    #[prost(message, optional, tag = "4")]
    files: Option<Items>,
    #[prost(message, optional, tag = "6")]
    services: Option<Items>,
}

#[derive(Message)]
struct Items {
    #[prost(bytes = "vec", repeated, tag = "1")]
    encoded: Vec<Vec<u8>>,
}

/// A server that answers v1 with a plain 404, and in v1alpha gives only the one file that defines a symbol.
async fn reflecting(files: Vec<FileDescriptorProto>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let reply_to = move |Question { symbol, list }| {
        let full = |file: &FileDescriptorProto, name: &str| format!("{}.{name}", file.package());
        let named = |name: String| Items { encoded: vec![name.into()] }.encode_to_vec();
        let services = files.iter().flat_map(|file| file.service.iter().map(|own| named(full(file, own.name()))));
        let defines = |file: &&FileDescriptorProto| {
            let names = file.service.iter().map(|own| &own.name).chain(file.message_type.iter().map(|own| &own.name));
            names.flatten().any(|name| full(file, name) == symbol)
        };
        let files = files.iter().find(defines).map(|file| Items { encoded: vec![file.encode_to_vec()] });
        Reply { files, services: list.map(|_| Items { encoded: services.collect() }) }.encode_to_vec()
    };
    tokio::spawn(async move {
        let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
        while let Some(Ok((request, mut responder))) = connection.accept().await {
            let reply_to = reply_to.clone();
            tokio::spawn(async move {
                let is_known = request.uri().path().contains("v1alpha");
                let frame = request.into_body().data().await.unwrap().unwrap();
                if !is_known {
                    return drop(
                        responder.send_response(http::Response::builder().status(404).body(()).unwrap(), true),
                    );
                }
                let reply = reply_to(Question::decode(&frame[5..]).unwrap());
                let head = http::Response::builder().header("content-type", "application/grpc").body(()).unwrap();
                let mut stream = responder.send_response(head, false).unwrap();
                let length = u32::try_from(reply.len()).unwrap().to_be_bytes();
                stream.send_data(Bytes::from([&[0][..], &length, &reply].concat()), false).unwrap();
                stream.send_trailers([("grpc-status".parse().unwrap(), 0.into())].into_iter().collect()).unwrap();
            });
        }
    });
    url
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs grpcio"]
async fn wrong_or_missing_imports_are_made_good_and_a_file_that_is_nowhere_costs_only_its_own_services() {
    let service = |package: &str, method: &str, import: &str, kind: &str| {
        format!(
            r#"package {package}; import "{import}"; message In {{ {kind} it = 1; }} service S {{ rpc {method}(In) returns (In); }}"#
        )
    };
    let set = compiled(&[
        ("common/money.proto", "package common; message Money { int32 cents = 1; }"),
        ("lost.proto", "package lost; message Lost {}"),
        ("renamed.proto", &service("renamed", "Pay", "common/money.proto", "common.Money")),
        ("unlinked.proto", &service("unlinked", "Refund", "common/money.proto", "common.Money")),
        ("broken.proto", &service("broken", "Seek", "lost.proto", "lost.Lost")),
    ]);
    let mut files = FileDescriptorSet::decode(&*set).unwrap().file;
    files.retain(|file| file.name() != "lost.proto");
    for file in &mut files {
        match file.name() {
            "common/money.proto" => file.name = Some("money.proto".into()),
            "unlinked.proto" => file.dependency.clear(),
            _ => {}
        }
    }
    let (tools, notes) = imported(&reflecting(files).await);
    assert_eq!(tools.keys().collect::<Vec<_>>(), ["Pay", "Refund"], "{notes}");
    assert!(tools.values().all(|tool| tool["inputSchema"].to_string().contains("cents")));
    assert_has(notes, "skipped broken.S/Seek: its descriptors do not fit together");
}
