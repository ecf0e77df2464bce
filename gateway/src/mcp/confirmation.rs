//! Asks the calling person to confirm a call, as an MCP form elicitation.

use serde_json::{Value, json};

const REQUEST_KEY: &str = "toolberth.dev/confirm";

/// A client that names no mode of elicitation has forms.
pub fn can_be_asked(capabilities: &Value) -> bool {
    capabilities["elicitation"].as_object().is_some_and(|modes| modes.is_empty() || modes.contains_key("form"))
}

/// The form has a field, since some clients accept an empty one on their own.
pub fn input_requests(question: &str) -> Value {
    let form = json!({"type": "object", "properties": {"confirm": {"type": "boolean", "title": "Yes, run it"}}, "required": ["confirm"]});
    json!({REQUEST_KEY: {"method": "elicitation/create", "params": {"mode": "form", "message": question, "requestedSchema": form}}})
}

/// `None` if the client has not answered.
pub fn answer(responses: &Value) -> Option<bool> {
    responses.get(REQUEST_KEY).map(|response| response["action"] == "accept" && response["content"]["confirm"] == true)
}
