//! What a call returns to the model, whatever the protocol revision.

use std::time::Duration;

#[derive(Debug)]
pub struct ToolResult {
    pub content: Content,
    pub is_error: bool,
    pub retry_after: Option<Duration>,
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
}

impl ToolResult {
    pub fn success(content: Content) -> Self {
        Self { content, is_error: false, retry_after: None }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { content: Content::Text(text.into()), is_error: true, retry_after: None }
    }
}
