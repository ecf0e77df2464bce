//! Writes results. JSON that is already rendered, such as list entries and backends' answers, is copied as it is.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::response::{IntoResponse, Response};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::RpcError;
use super::revision::Revision;
use crate::capacity::Taken;
use crate::catalog::ServedTool;
use crate::tool_result::{Conclusion, Content, ToolResult};

static SERVER_META: LazyLock<String> =
    LazyLock::new(|| format!(r#""io.modelcontextprotocol/serverInfo":{}"#, server_info()));

pub fn server_info() -> Value {
    json!({"name": "toolberth", "version": env!("CARGO_PKG_VERSION")})
}

pub enum Reply {
    Json(Bytes),
    Error(Option<Value>, RpcError),
    Accepted,
    /// A stream, or an answer with headers of its own. No method that may be batched gives one.
    Other(Response),
}

impl Reply {
    pub fn size(&self) -> usize {
        if let Self::Json(json) = self { json.len() } else { 0 }
    }

    pub fn into_json(self) -> Option<Bytes> {
        match self {
            Self::Json(json) => Some(json),
            Self::Error(id, error) => Some(error.to_json(id.as_ref()).to_string().into()),
            Self::Accepted | Self::Other(_) => None,
        }
    }

    pub fn batch(replies: Vec<Self>) -> Self {
        let elements: Vec<Bytes> = replies.into_iter().filter_map(Self::into_json).collect();
        if elements.is_empty() {
            Self::Accepted
        } else {
            Self::Json([b"[", &*elements.join(&b','), b"]"].concat().into())
        }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        match self {
            Self::Json(json) => {
                let mut response = Response::new(Body::from(json));
                response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
                response
            }
            Self::Error(id, error) => error.respond_to(id.as_ref()),
            Self::Accepted => StatusCode::ACCEPTED.into_response(),
            Self::Other(response) => response,
        }
    }
}

pub struct ResultWriter {
    revision: Revision,
    json: Vec<u8>,
}

impl ResultWriter {
    pub fn new(id: &Value, revision: Revision, capacity: usize) -> Self {
        let mut writer = Self { revision, json: Vec::with_capacity(capacity) };
        writer.raw(r#"{"jsonrpc":"2.0","id":"#).value(id).raw(r#","result":{"#);
        writer
    }

    fn raw(&mut self, json: &str) -> &mut Self {
        self.json.extend_from_slice(json.as_bytes());
        self
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.json, value).expect("plain data, written to memory");
        self
    }

    /// Starts the next member of the open object or array.
    pub fn raw_field(&mut self, json: &str) -> &mut Self {
        if !matches!(self.json.last(), Some(b'{' | b'[')) {
            self.json.push(b',');
        }
        self.raw(json)
    }

    pub fn field(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        self.raw_field("").value(name).raw(":").value(value)
    }

    pub fn raw_array<'a>(&mut self, name: &str, items: impl Iterator<Item = &'a str>) {
        self.raw_field("").value(name).raw(":[");
        for item in items {
            self.raw_field(item);
        }
        self.raw("]");
    }

    fn text_block(&mut self, text: &str) -> &mut Self {
        self.raw_field(r#"{"type":"text","text":"#).value(text).raw("}")
    }

    pub fn finish(self) -> Reply {
        self.finish_with(&[])
    }

    fn finish_with(mut self, meta: &[Option<(&str, Value)>]) -> Reply {
        let is_modern = self.revision == Revision::Modern;
        if is_modern {
            self.raw_field(r#""resultType":"complete""#);
        }
        if is_modern || meta.iter().any(Option::is_some) {
            self.raw_field(r#""_meta":{"#).raw(if is_modern { &SERVER_META } else { "" });
            for (name, value) in meta.iter().flatten() {
                self.field(name, value);
            }
            self.raw("}");
        }
        self.raw("}}");
        Reply::Json(self.json.into())
    }
}

struct Charged {
    json: Bytes,
    _room: Taken,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

/// How the result of one call is to be written.
pub struct Rendering {
    pub id: Value,
    pub revision: Revision,
    pub tool: Option<Arc<ServedTool>>,
}

impl Rendering {
    pub fn reply(&self, conclusion: Result<Conclusion, RpcError>) -> Reply {
        match conclusion {
            Ok(Conclusion::Result(result)) => match (self.tool_result(&result), result.room) {
                (Reply::Json(json), Some(room)) => Reply::Json(Bytes::from_owner(Charged { json, _room: room })),
                (reply, _) => reply,
            },
            Ok(Conclusion::InputRequired { requests, state }) => {
                let mut result =
                    json!({"resultType": "input_required", "inputRequests": requests, "requestState": state});
                result.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
                Reply::Json(json!({"jsonrpc": "2.0", "id": self.id, "result": result}).to_string().into())
            }
            Err(error) => Reply::Error(Some(self.id.clone()), error),
        }
    }

    fn tool_result(&self, result: &ToolResult) -> Reply {
        let size = if let Content::Text(text) | Content::Json { text, .. } = &result.content { text.len() } else { 0 };
        let mut writer = ResultWriter::new(&self.id, self.revision, size * 5 / 2 + 256);
        writer.raw_field(r#""content":["#);
        if let Some(statement) = result.replay.as_ref().filter(|statement| !statement.is_empty()) {
            writer.text_block(statement);
        }
        match &result.content {
            Content::Text(text) | Content::Json { text, .. } => {
                writer.text_block(text);
            }
            Content::Binary { media_type, base64 } => {
                writer.raw_field("").value(&binary(
                    self.tool.as_ref().map_or("", |tool| &tool.spec.published_name),
                    media_type,
                    base64,
                ));
            }
            Content::Blocks { blocks, .. } => {
                for block in blocks {
                    let is_too_new = self.revision == Revision::First && block["type"] == "resource_link";
                    if is_too_new {
                        writer.text_block(&block.to_string())
                    } else {
                        writer.raw_field("").value(block)
                    };
                }
            }
        }
        if let Some(notice) = self.tool.as_ref().and_then(|tool| tool.notice.as_ref()).filter(|_| !result.is_refusal) {
            writer.text_block(notice);
        }
        writer.raw("]");
        if self.revision != Revision::First && !result.is_error {
            self.structured(&mut writer, &result.content);
        }
        writer.raw_field(if result.is_error { r#""isError":true"# } else { r#""isError":false"# });
        let wait = result.retry_after.map(|wait| ("toolberth.dev/retryAfterSeconds", wait.as_secs().into()));
        writer.finish_with(&[wait, result.replay.as_ref().map(|_| ("toolberth.dev/replayed", true.into()))])
    }

    /// Clients fail a success that lacks the object which an output schema promises.
    fn structured(&self, writer: &mut ResultWriter, content: &Content) {
        let is_promised = self.tool.as_ref().is_some_and(|tool| tool.spec.output_schema.is_some());
        let json: Cow<str> = match content {
            Content::Json { text, structured } => structured.as_ref().unwrap_or(text).trim().into(),
            Content::Blocks { structured: Some(json), .. } => json.into(),
            Content::Text(text) if is_promised => json!(text).to_string().into(),
            _ if is_promised => "{}".into(),
            _ => return,
        };
        let is_bare = json.starts_with('{') || (self.revision == Revision::Modern && !is_promised);
        let (before, after) = if is_bare { ("", "") } else { (r#"{"result":"#, "}") };
        writer.raw_field(r#""structuredContent":"#).raw(before).raw(&json).raw(after);
    }
}

fn binary(tool: &str, media_type: &str, data: &str) -> Value {
    match media_type.split_once('/') {
        Some((kind @ ("image" | "audio"), _)) => json!({"type": kind, "mimeType": media_type, "data": data}),
        _ => {
            json!({"type": "resource", "resource": {"uri": format!("toolberth://answer/{tool}"), "mimeType": media_type, "blob": data}})
        }
    }
}
