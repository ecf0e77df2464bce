//! What must hold for any input. The fuzzers and the seeded tests both call these, and a breach is a panic.

use std::sync::LazyLock;

use prost_reflect::DescriptorPool;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toolberth_table::path::PathTemplate;
use toolberth_table::{Body, Method, Operation, Parameter, ResponsePolicy, Style, Undeclared};

use crate::backend;
use crate::backend::grpc::messages;
use crate::backend::http::multipart;
use crate::backend::response::numbers;
use crate::backend::response::stream::{Items, ReadExtent, Splitter, TextSplitter};
use crate::catalog::search;
use crate::front::mcp::Envelope;
use crate::front::mcp::truncation;
use crate::front::signin;
use crate::identity::oauth;

/// Fuzz target for parsing an MCP request's JSON-RPC envelope, which must agree with a plain JSON parser on the method
/// and tool name. Quoting large integers must also keep the JSON valid.
pub fn envelope(body: &[u8]) {
    let Ok(Envelope::One(message)) = Envelope::parse(body) else { return };
    let plain: Value = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
        .expect("what is accepted is JSON");
    assert!(
        message.method.is_empty()
            || (plain["method"] == *message.method && plain["params"]["name"].as_str() == message.name())
    );
    let text = String::from_utf8_lossy(body);
    serde_json::from_str::<Value>(numbers::quote_unsafe_integers(&text).trim_start_matches('\u{feff}'))
        .expect("quoting keeps JSON valid");
}

/// Fuzz target for building an HTTP backend's URL: no argument may escape its path segment or add a reserved query
/// parameter. The first byte chooses the OpenAPI styles, and the rest are the arguments.
pub fn request(input: &[u8]) {
    let Some((styles, Ok(arguments @ Value::Object(_)))) =
        input.split_first().map(|(styles, json)| (usize::from(*styles), serde_json::from_slice(json)))
    else {
        return;
    };
    let parameter = |name: &str, choices: &[Option<Style>]| Parameter {
        argument: name.into(),
        name: name.into(),
        style: choices[styles / 2 % choices.len()],
        explode: styles % 2 == 0,
    };
    let in_query = [None, Some(Style::Form), Some(Style::PipeDelimited), Some(Style::DeepObject), Some(Style::Json)];
    let operation = Operation {
        path_styles: vec![parameter("p", &[None, Some(Style::Label), Some(Style::Matrix)])],
        query: vec![parameter("q", &in_query)],
        undeclared: Some(Undeclared::InQuery),
        ..plain_operation()
    };
    let Ok(target) = backend::target(&operation, &arguments) else { return };
    let url = url::Url::parse(&format!("http://service{target}")).expect("a valid URL");
    let segments: Vec<&str> = url.path_segments().into_iter().flatten().collect();
    assert!(matches!(segments[..], ["a", value, "b"] if !value.is_empty()) && url.fragment().is_none(), "{target}");
    assert!(url.query_pairs().all(|(name, _)| !name.eq_ignore_ascii_case("sudo")), "{target}");
    assert!(target.parse::<http::Uri>().is_ok(), "{target}");
}

/// Fuzz target for a backend's answer, which must stay valid JSON when it is gathered from a stream, truncated to a
/// budget, or narrowed to some fields.
pub fn answer(input: &[u8]) {
    let Ok(text) = std::str::from_utf8(input) else { return };
    let policy = ResponsePolicy {
        max_bytes: input.len(),
        error_when: None,
        error_message: None,
        select: None,
        redact: Vec::new(),
    };
    let shaping = backend::Shaping::compile(&policy).expect("no settings");
    for (media_type, reading) in [
        ("application/x-ndjson", ReadExtent::UntilFull),
        ("application/x-ndjson", ReadExtent::ToTheEnd),
        ("text/event-stream", ReadExtent::ToTheEnd),
    ] {
        let limit = input.len() / 2;
        let mut splitter =
            TextSplitter::of(Some(&http::HeaderValue::from_static(media_type)), limit).expect("a stream");
        let mut items = Items::new(limit, reading, &shaping);
        splitter.split(input, true, &mut items).expect("nothing is redacted");
        let Ok(array) = items.into_array().0 else { continue };
        assert!(array.len() <= limit + "[]".len());
        serde_json::from_slice::<Vec<IgnoredAny>>(&array).expect("a stream gives an array");
    }
    let budget = truncation::MIN_BYTES + input.len() * 7 % 1024;
    if text.len() > budget {
        assert!(truncation::Cuts::default().text(text, budget).len() <= budget);
    }
    if serde_json::from_str::<Value>(text).is_err() {
        return;
    }
    for cut in [truncation::Cuts::default().json(text, budget), truncation::Cuts::default().stream(text, budget)] {
        assert!(cut.len() <= budget && serde_json::from_str::<Value>(&cut).is_ok(), "{cut}");
    }
    let fields =
        truncation::Fields::parse(json!(["id", "items.user.login", "result.id"])).ok().flatten().expect("paths");
    for chosen in [false, true].into_iter().filter_map(|is_stream| fields.choose(text, is_stream, &mut Vec::new())) {
        serde_json::from_str::<Value>(&chosen).expect("the chosen parts are JSON");
    }
}

/// Fuzz target for converting protobuf messages to and from JSON. The first byte chooses one of protobuf's own types.
/// The rest is decoded as an answer, and encoded as arguments.
pub fn message(input: &[u8]) {
    /// The `google.protobuf` message types that are fuzzed.
    const WELL_KNOWN_TYPES: [&str; 6] = ["Struct", "Any", "Type", "Timestamp", "FieldMask", "FileDescriptorProto"];
    const MAX_JSON_BYTES: usize = 1 << 16;
    static DESCRIPTOR_POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        toolberth_table::protobuf::pool(&DescriptorPool::global().encode_to_vec()).expect("valid files")
    });
    let Some((choice, rest)) = input.split_first() else { return };
    let name = format!("google.protobuf.{}", WELL_KNOWN_TYPES[usize::from(*choice) % WELL_KNOWN_TYPES.len()]);
    let descriptor = DESCRIPTOR_POOL.get_message_by_name(&name).expect("every pool has it");
    if let Ok(json) = messages::decode(&descriptor, None, rest, MAX_JSON_BYTES) {
        assert!(json.len() <= MAX_JSON_BYTES && serde_json::from_str::<IgnoredAny>(&json).is_ok(), "{json}");
    }
    if let Ok(arguments) = serde_json::from_slice(rest)
        && let Ok(framed) = messages::encode(&descriptor, None, &arguments)
    {
        assert_eq!(framed[1..5], u32::try_from(framed.len() - 5).expect("a short message").to_be_bytes());
    }
}

/// Fuzz target for multipart uploads: no file's name or media type may add a line to the headers of its part.
pub fn upload(input: &[u8]) {
    let Ok(arguments @ Value::Object(_)) = serde_json::from_slice(input) else { return };
    let fields = [Parameter { argument: "file".into(), name: "file".into(), style: Some(Style::File), explode: true }];
    let Ok((body, boundary)) =
        multipart::body(&fields, &plain_operation(), &arguments, &|_| &backend::http::file_types::UNDECLARED)
    else {
        return;
    };
    let body = String::from_utf8_lossy(&body);
    for part in body.split(&format!("--{boundary}\r\n")).skip(1) {
        let head = part.split("\r\n\r\n").next().unwrap_or_default();
        assert!(head.matches(['\r', '\n']).count() == 2 && head.starts_with("Content-Disposition"), "{head}");
        assert_eq!(head.lines().next().unwrap_or_default().matches('"').count(), 4, "{head}");
    }
}

/// Fuzz target for search queries and OAuth request parameters. Search weights must be finite, and a redirect URI must
/// not match a registered one at another host.
pub fn words(input: &[u8]) {
    assert!(search::Query::new(&String::from_utf8_lossy(input)).sought.iter().all(|sought| sought.weight.is_finite()));
    let Ok(parameters) = signin::Parameters::parse(input) else { return };
    let given = parameters.get("redirect_uri").unwrap_or_default();
    for (registered, host) in [("http://127.0.0.1/callback", "127.0.0.1"), ("https://app.example/back", "app.example")]
    {
        if oauth::redirects::matches(registered, given) {
            assert_eq!(url::Url::parse(given).expect("a URL").host_str(), Some(host));
        }
    }
}

/// The base HTTP operation of the fuzz targets: `GET /a/{p}/b`, with `sudo` as a reserved parameter name.
fn plain_operation() -> Operation {
    Operation {
        method: Method::Get,
        path: PathTemplate::parse("/a/{p}/b").expect("a valid template"),
        path_styles: Vec::new(),
        query: Vec::new(),
        headers: Vec::new(),
        body: Body::None,
        content_type: None,
        accept: None,
        polls: false,
        undeclared: None,
        reserved_names: vec!["sudo".into()],
    }
}
