//! Writes results. JSON that is already rendered, such as list entries and backends' answers, is copied as it is.

use std::sync::LazyLock;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::error::RpcError;
use super::pieces::ChunkedBody;
use super::revision::Revision;
use crate::runtime::Permit;

/// The JSON fields that tell a client not to cache a result. A list may differ by caller and change at any moment, and
/// costs little to ask for again.
pub const NO_CACHE_FIELDS: &str = r#""ttlMs":0,"cacheScope":"private""#;
/// The size of the chunks in which a long text is JSON-escaped.
const ESCAPE_CHUNK_BYTES: usize = 4 << 10;
/// The longest text that is JSON-escaped straight into the reply's buffer. Longer text is escaped in chunks.
const MAX_DIRECT_ESCAPE_BYTES: usize = 1536;
/// The most bytes that JSON escaping makes of one byte. The escaping library reserves room for this worst case.
const MAX_ESCAPE_GROWTH: usize = 6;

/// The gateway's name and version, already rendered as a member of a result's `_meta`.
static SERVER_META: LazyLock<String> =
    LazyLock::new(|| format!(r#""io.modelcontextprotocol/serverInfo":{}"#, server_info()));

pub fn server_info() -> Value {
    json!({"name": "toolberth", "version": env!("CARGO_PKG_VERSION")})
}

/// The gateway's reply to a JSON-RPC message or batch, before it becomes an HTTP response.
pub enum Reply {
    Json(Bytes),
    Long(ChunkedBody),
    Error(Option<Value>, RpcError),
    Accepted,
    /// A stream, or an answer with headers of its own. No method that may be batched gives one.
    Other(Response),
}

impl Reply {
    /// Makes a JSON reply that holds the memory permit `room` until its bytes are dropped.
    pub fn charged(json: Bytes, room: Option<Permit>) -> Self {
        Self::Json(Self::charge(json, room))
    }

    /// Ties the memory permit `room` to `json`, so that the permit is released when the bytes are dropped.
    pub fn charge(json: Bytes, room: Option<Permit>) -> Bytes {
        match room {
            Some(room) => room.hold_with(json),
            None => json,
        }
    }

    /// Returns the length in bytes of a result's JSON. Any other reply counts as 0.
    pub fn size(&self) -> usize {
        match self {
            Self::Json(json) => json.len(),
            Self::Long(pieces) => pieces.length,
            Self::Error(..) | Self::Accepted | Self::Other(_) => 0,
        }
    }

    pub fn into_json(self) -> Option<Bytes> {
        match self {
            Self::Json(json) => Some(json),
            Self::Long(pieces) => Some(pieces.into_bytes()),
            Self::Error(id, error) => Some(error.to_json(id.as_ref()).to_string().into()),
            Self::Accepted | Self::Other(_) => None,
        }
    }

    /// Joins a batch's replies into one JSON array. They are not copied, so each keeps its memory permit until it has
    /// been read.
    pub fn batch(replies: Vec<Self>) -> Self {
        let elements = replies.into_iter().filter_map(|reply| match reply {
            Self::Long(pieces) => Some(pieces),
            other => other.into_json().map(ChunkedBody::from),
        });
        let joined = elements.reduce(|before, element| before.followed_by(",").followed_by(element));
        joined.map_or(Self::Accepted, |joined| Self::Long(ChunkedBody::from("[").followed_by(joined).followed_by("]")))
    }
}

fn json_response(body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        match self {
            Self::Json(json) => json_response(json.into()),
            Self::Long(pieces) => json_response(Body::new(pieces)),
            Self::Error(id, error) => error.respond_to(id.as_ref()),
            Self::Accepted => StatusCode::ACCEPTED.into_response(),
            Self::Other(response) => response,
        }
    }
}

/// Writes a JSON-RPC result straight into a buffer, so that JSON which is already rendered is only copied.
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

    /// Starts a result whose buffer is sized for `bytes` of text, written as a text block and again as structured
    /// content.
    pub fn for_text(id: &Value, revision: Revision, bytes: usize) -> Self {
        let room = if bytes <= MAX_DIRECT_ESCAPE_BYTES { bytes * MAX_ESCAPE_GROWTH } else { bytes * 5 / 2 };
        Self::new(id, revision, room + 320)
    }

    /// Appends JSON text as it is.
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.json.extend_from_slice(json.as_bytes());
        self
    }

    /// Appends a value, serialized as JSON.
    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.json, value).expect("plain data, written to memory");
        self
    }

    /// Appends JSON text as the next member of the open object or array, after a comma if it needs one.
    pub fn raw_field(&mut self, json: &str) -> &mut Self {
        if !matches!(self.json.last(), Some(b'{' | b'[')) {
            self.json.push(b',');
        }
        self.raw(json)
    }

    /// Appends a name and its serialized value to the open object.
    pub fn field(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        self.raw_field("").value(name).raw(":").value(value)
    }

    pub fn length(&self) -> usize {
        self.json.len()
    }

    /// Appends an MCP text content block to the open array.
    pub fn text_block(&mut self, mut text: &str) -> &mut Self {
        self.raw_field(r#"{"type":"text","text":"#);
        if text.len() <= MAX_DIRECT_ESCAPE_BYTES {
            json_escape_simd::escape_into(text, &mut self.json);
            return self.raw("}");
        }
        self.raw("\"");
        // Escape long text in chunks, so that the buffer reserved for the worst case stays small.
        let mut escaped = Vec::new();
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(ESCAPE_CHUNK_BYTES));
            escaped.clear();
            json_escape_simd::escape_into(piece, &mut escaped);
            self.json.extend_from_slice(&escaped[1..escaped.len() - 1]);
        }
        self.raw(r#""}"#)
    }

    pub fn finish(self) -> Reply {
        Reply::Json(self.into_json([]))
    }

    /// Closes the result and returns the response's bytes. `meta` are entries for its `_meta`, with values as JSON
    /// text.
    pub fn into_json<'a>(mut self, meta: impl IntoIterator<Item = (&'a str, &'a str)>) -> Bytes {
        self.close("complete", meta);
        self.into_response_json()
    }

    /// Closes the open object as a result of this type.
    pub fn close<'a>(&mut self, result_type: &str, meta: impl IntoIterator<Item = (&'a str, &'a str)>) -> &mut Self {
        let is_modern = self.revision == Revision::Modern;
        let mut meta = meta.into_iter().peekable();
        if is_modern {
            self.raw_field(r#""resultType":""#).raw(result_type).raw("\"");
        }
        if is_modern || meta.peek().is_some() {
            self.raw_field(r#""_meta":{"#).raw(if is_modern { &SERVER_META } else { "" });
            for (name, json) in meta {
                self.raw_field("").value(name).raw(":").raw(json);
            }
            self.raw("}");
        }
        self.raw("}")
    }

    /// Closes the response of a result that has been closed, and returns its bytes.
    pub fn into_response_json(mut self) -> Bytes {
        self.raw("}");
        self.json.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_reads_back_as_it_was_written() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let length = random.usize(..3 * ESCAPE_CHUNK_BYTES);
            let text: String = (0..length)
                .map(|_| random.choice(['a', '"', '\\', '\n', '\0', '\x1f', '\x7f', 'é', '😀']).unwrap())
                .collect();
            let mut writer = ResultWriter { revision: Revision::Modern, json: b"[".to_vec() };
            writer.text_block(&text).raw("]");
            assert_eq!(serde_json::from_slice::<Value>(&writer.json).unwrap()[0]["text"], text, "seed {seed}");
        }
    }
}
