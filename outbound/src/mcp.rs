//! What a client of MCP over Streamable HTTP must put in its headers.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use toolberth_table::schema::MirroredArgument;

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const MODERN: &str = "2026-07-28";

/// The headers that follow from a message. From 2026-07-28 on, they repeat parts of it.
pub fn headers(message: &Value, mirrored: &[MirroredArgument]) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([
        (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
    ]);
    let params = &message["params"];
    let Some(version) = params["_meta"].get(VERSION_KEY) else { return headers };
    let envelope = [
        (VERSION, version),
        (HeaderName::from_static("mcp-method"), &message["method"]),
        (HeaderName::from_static("mcp-name"), &params["name"]),
    ];
    let arguments = mirrored.iter().map(|argument| {
        (argument.header.clone(), argument.path.iter().fold(&params["arguments"], |value, name| &value[name]))
    });
    headers.extend(envelope.into_iter().chain(arguments).filter_map(|(name, value)| Some((name, encoded(value)?))));
    headers
}

fn encoded(value: &Value) -> Option<HeaderValue> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return None,
    };
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !text.starts_with("=?base64?");
    if is_plain { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }.try_into().ok()
}
