//! What a client of MCP over Streamable HTTP must put in its headers.

pub mod upstream;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use toolberth_table::schema::MirroredArgument;

/// The HTTP header that carries an MCP session's ID.
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
/// The HTTP header that carries the MCP protocol version.
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// The key in a request's `_meta` that holds the MCP protocol version.
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
/// The key in a request's `_meta` that holds the client's capabilities.
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
/// The MCP protocol version that has no sessions and no `initialize` handshake.
pub const MODERN: &str = "2026-07-28";

/// The arguments of an MCP tool call as JSON text, with the `Mcp-Param-*` headers that mirror some of them.
/// They are held until the answer comes, and as values could take a hundred times the room.
pub struct CallArguments {
    json: Box<RawValue>,
    headers: HeaderMap,
}

impl CallArguments {
    /// Serializes `sent`, which holds the `arguments` under the server's names, and builds the mirroring headers.
    pub fn new(arguments: &Value, sent: &impl Serialize, mirrored: &[MirroredArgument]) -> Self {
        Self {
            json: to_raw_value(sent).expect("plain data"),
            headers: mcp_param_headers(arguments, mirrored).collect(),
        }
    }

    pub fn as_json(&self) -> &str {
        self.json.get()
    }

    /// Returns the HTTP headers and body for a JSON-RPC `message`, with these arguments added to its parameters.
    pub(crate) fn add_to(&self, message: &Value) -> (HeaderMap, String) {
        /// The parameters of a tool call, for serializing with the arguments as raw JSON.
        #[derive(Serialize)]
        struct Params<'a> {
            #[serde(flatten)]
            others: &'a Value,
            arguments: &'a RawValue,
        }
        /// The JSON-RPC request of a tool call, for serializing.
        #[derive(Serialize)]
        struct Call<'a> {
            jsonrpc: &'a Value,
            id: &'a Value,
            method: &'a Value,
            params: Params<'a>,
        }
        let mut headers = headers(message, &[]);
        if headers.contains_key(VERSION) {
            headers.extend(self.headers.clone());
        }
        let params = Params { others: &message["params"], arguments: &self.json };
        let call = Call { jsonrpc: &message["jsonrpc"], id: &message["id"], method: &message["method"], params };
        (headers, serde_json::to_string(&call).expect("plain data"))
    }
}

/// The identifier of MCP's tasks extension.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The parameter of a method that the `Mcp-Name` header repeats.
pub fn name_parameter(method: &str) -> &'static str {
    if method.starts_with("tasks/") { "taskId" } else { "name" }
}

/// Builds the HTTP headers for posting a JSON-RPC message to an MCP server. From 2026-07-28 on, they repeat the
/// message's protocol version, method, name and mirrored arguments.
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
        (HeaderName::from_static("mcp-name"), &params[name_parameter(message["method"].as_str().unwrap_or_default())]),
    ];
    headers.extend(envelope.into_iter().filter_map(|(name, value)| Some((name, header_value(value)?))));
    headers.extend(mcp_param_headers(&params["arguments"], mirrored));
    headers
}

/// Builds an `Mcp-Param-*` header for each mirrored argument that has a string, number or boolean value.
fn mcp_param_headers(
    arguments: &Value,
    mirrored: &[MirroredArgument],
) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    mirrored.iter().filter_map(move |argument| {
        Some((argument.header.clone(), header_value(argument.path.iter().fold(arguments, |value, name| &value[name]))?))
    })
}

/// Converts a JSON scalar to an MCP header value, as `=?base64?...?=` if its text is not safe in a header.
fn header_value(value: &Value) -> Option<HeaderValue> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return None,
    };
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !text.starts_with("=?base64?");
    if is_plain { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }.try_into().ok()
}
