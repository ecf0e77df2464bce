//! What must hold for any input. The fuzzers and the seeded tests both call these, and a breach is a panic.

use serde_json::Value;
use toolberth_table::path::PathTemplate;
use toolberth_table::{Body, Method, Operation, Parameter, Style, Undeclared};

use crate::backend::{self, numbers};
use crate::mcp::Envelope;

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

/// The first byte chooses the styles, and the rest are the arguments.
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
        method: Method::Get,
        path: PathTemplate::parse("/a/{p}/b").expect("a valid template"),
        path_styles: vec![parameter("p", &[None, Some(Style::Label), Some(Style::Matrix)])],
        query: vec![parameter("q", &in_query)],
        headers: Vec::new(),
        body: Body::None,
        content_type: None,
        accept: None,
        polls: false,
        undeclared: Some(Undeclared::InQuery),
        reserved_names: vec!["sudo".into()],
    };
    let Ok(target) = backend::target(&operation, &arguments) else { return };
    let url = url::Url::parse(&format!("http://service{target}")).expect("a valid URL");
    let segments: Vec<&str> = url.path_segments().into_iter().flatten().collect();
    assert!(matches!(segments[..], ["a", value, "b"] if !value.is_empty()) && url.fragment().is_none(), "{target}");
    assert!(url.query_pairs().all(|(name, _)| !name.eq_ignore_ascii_case("sudo")), "{target}");
    assert!(target.parse::<http::Uri>().is_ok(), "{target}");
}
