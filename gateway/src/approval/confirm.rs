//! Asks the calling person, through their client. The model sees neither the question nor the sealed state.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolberth_table::Tool;

use super::{Grant, legible};
use crate::store::{Change, Stamp, ms, now_ms, random_id};

pub const REQUEST_KEY: &str = "toolberth.dev/confirm";
/// Gateways' clocks differ, so a used confirmation is remembered for a while after it has expired.
const CLOCK_MARGIN: Duration = Duration::from_mins(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Confirmation {
    id: String,
    expires: u64,
    #[serde(default)]
    pub stamp: Stamp,
    /// Set for the later rounds of a call, in which an MCP server asks its own questions.
    pub is_given: bool,
}

impl Confirmation {
    pub fn new(lifetime: Duration, stamp: Stamp) -> Self {
        Self { id: random_id(), expires: now_ms() + ms(lifetime), stamp, is_given: false }
    }

    pub fn key(&self) -> String {
        format!("confirmed:{}", self.id)
    }

    /// `None` once it has expired.
    pub fn grant(&self, caller: &str) -> Option<Grant> {
        let left = Duration::from_millis(self.expires.checked_sub(now_ms())?);
        let spend = Change::set(&self.key(), None, &random_id(), left + CLOCK_MARGIN);
        Some(Grant { restore: Change::remove(&spend.key, spend.written()), spend, approver: caller.to_owned() })
    }
}

/// A client that names no mode of elicitation has forms.
pub fn can_be_asked(capabilities: &Value) -> bool {
    capabilities["elicitation"].as_object().is_some_and(|modes| modes.is_empty() || modes.contains_key("form"))
}

/// The form has a field, since some clients accept an empty one on their own.
pub fn question(tool: &Tool, arguments: &Value) -> Value {
    let message = format!(
        "Run {} {} ({:?}) with these arguments?\n\n{}",
        tool.published_name,
        tool.version,
        tool.risk,
        legible(arguments)
    );
    let form = json!({"type": "object", "properties": {"confirm": {"type": "boolean", "title": "Yes, run it"}}, "required": ["confirm"]});
    json!({REQUEST_KEY: {"method": "elicitation/create", "params": {"mode": "form", "message": message, "requestedSchema": form}}})
}

/// `None` if the client has not answered.
pub fn answer(responses: &Value) -> Option<bool> {
    responses.get(REQUEST_KEY).map(|response| response["action"] == "accept" && response["content"]["confirm"] == true)
}
