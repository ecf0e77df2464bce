//! What a call returns to the model, whatever the protocol revision.

use serde_json::Value;

use std::time::Duration;

#[derive(Debug)]
pub struct ToolResult {
    pub content: Content,
    pub is_error: bool,
    pub retry_after: Option<Duration>,
    /// Held until the client has read a large result.
    pub room: Option<crate::capacity::Taken>,
}

#[derive(Debug)]
pub enum Content {
    Text(String),
    /// Valid JSON. `structured` differs from the text only where clients would round a number.
    Json {
        text: String,
        structured: Option<String>,
    },
    Binary {
        media_type: String,
        bytes: Vec<u8>,
    },
    /// From an MCP server.
    Blocks {
        blocks: Vec<Value>,
        structured: Option<String>,
    },
}

/// How a call ends for now.
pub enum Conclusion {
    Result(ToolResult),
    /// The client is to call again with its answers to these requests.
    InputRequired {
        requests: Value,
        state: Option<String>,
    },
}

impl ToolResult {
    pub fn success(content: Content) -> Self {
        Self { content, is_error: false, retry_after: None, room: None }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { content: Content::Text(text.into()), is_error: true, retry_after: None, room: None }
    }
}
