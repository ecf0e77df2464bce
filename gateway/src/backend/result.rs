//! What a call returns to the model, whatever the protocol revision.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::notes::ACCEPTED;
use crate::limits::Permit;

pub const OUTCOME_UNKNOWN: &str = "The call may or may not have taken effect. Check before you repeat it.";

/// It is stored for replays, so its form is part of the format of records.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolResult {
    pub content: Content,
    pub is_error: bool,
    /// The result tells the model that its write may or may not have taken effect.
    #[serde(default)]
    pub is_in_doubt: bool,
    /// The result tells the model that the work goes on. Such a result is not kept: a repeat waits for the real one.
    #[serde(skip)]
    pub is_running: bool,
    pub retry_after: Option<Duration>,
    /// What the model must know beside the answer, such as where to find its next page.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What an MCP server has put in its result's `_meta`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub meta: BTreeMap<String, Box<RawValue>>,
    /// Held until the client has read a large result.
    #[serde(skip)]
    pub room: Option<Permit>,

    /// Set if this is the result of an earlier call, with any words to put before it.
    #[serde(skip)]
    pub replay: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Content {
    Text(String),
    /// Valid JSON. `structured` differs from the text only where clients would round a number.
    Json {
        text: String,
        structured: Option<String>,
    },
    Binary {
        media_type: String,
        base64: String,
    },
    /// From an MCP server.
    Blocks {
        blocks: Vec<Value>,
        structured: Option<String>,
    },
}

impl ToolResult {
    pub fn success(content: Content) -> Self {
        Self {
            content,
            is_error: false,
            is_in_doubt: false,
            is_running: false,
            retry_after: None,
            notes: Vec::new(),
            meta: BTreeMap::new(),
            room: None,
            replay: None,
        }
    }

    /// An error that states the problem, and then warns that the outcome is unknown.
    pub fn in_doubt(problem: &str) -> Self {
        Self { is_in_doubt: true, ..Self::error(format!("{problem} {OUTCOME_UNKNOWN}")) }
    }

    /// Whether the result says that the work may not have finished.
    pub fn is_only_accepted(&self) -> bool {
        self.is_running
            || self.notes.first().is_some_and(|note| note == ACCEPTED)
            || matches!(&self.content, Content::Text(words) if words.contains(ACCEPTED))
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::success(Content::Text(text.into())) }
    }
}
