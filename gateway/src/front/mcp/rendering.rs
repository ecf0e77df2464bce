//! A call's outcome, in the form that the client's revision has for it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::error::{CALL_ID_KEY, RpcError};
use super::reply::{Reply, ResultWriter};
use super::revision::Revision;
use super::{confirmation, refusal, structured, task_fields};
use crate::backend::response::image;
use crate::backend::{Content, ToolResult};
use crate::call::{CallOutcome, Unsent};
use crate::catalog::ServedTool;
use crate::telemetry::CallId;
use crate::writes::idempotency::Receipt;

/// Renders the outcome of one tool call as a JSON-RPC reply, in the client's revision of MCP.
pub struct Rendering {
    pub id: Value,
    pub call_id: CallId,
    pub revision: Revision,
    pub tool: Option<Arc<ServedTool>>,
    /// Whether a tool that the caller may not use is to look like one that does not exist, as at a search view.
    pub hides_tools: bool,
}

impl Rendering {
    /// Renders a call's outcome as a JSON-RPC reply, and marks its idempotency receipt as delivered. A batch takes the
    /// receipt out first.
    pub fn reply(&self, outcome: CallOutcome) -> Reply {
        let notice = self.tool.as_ref().and_then(|tool| tool.notice.as_deref());
        match outcome {
            CallOutcome::Answered { result, receipt } => {
                receipt.into_iter().for_each(Receipt::delivered);
                Reply::charged(self.result_json(&result, notice), result.room)
            }
            CallOutcome::Task(task) | CallOutcome::Unsent(Unsent::Task(task)) => {
                let mut writer = ResultWriter::new(&self.id, self.revision, 1024);
                task_fields::write(&mut writer, &task).close("task", [(CALL_ID_KEY, self.call_id.as_json())]);
                Reply::Json(writer.into_response_json())
            }
            CallOutcome::NeedsInput { questions, state } => self.input_required(&questions, state.as_deref()),
            CallOutcome::NeedsCapabilities(required) => self.error(RpcError::missing_capability(required)),
            CallOutcome::Unsent(Unsent::Refused(cause)) => match refusal::render(cause, self.hides_tools) {
                Ok(result) => self.tool_result(&result, None),
                Err(error) => self.error(error),
            },
            CallOutcome::Unsent(Unsent::Replayed(result)) => self.tool_result(&result, notice),
            CallOutcome::Unsent(Unsent::RepeatsUnknown(words)) => {
                self.tool_result(&ToolResult::refused_by_gateway(words), notice)
            }
            CallOutcome::Unsent(Unsent::NeedsConfirmation { question, state }) => {
                self.input_required(&confirmation::input_requests(&question), Some(&state))
            }
            CallOutcome::Unsent(Unsent::NeedsLink { destination, link }) => {
                self.input_required(&confirmation::link_requests(&destination, &link), None)
            }
            CallOutcome::Unsent(Unsent::NeedsConfirmationAt(url)) => {
                self.input_required(&confirmation::page_requests(&url), None)
            }
        }
    }

    /// Makes a JSON-RPC error reply that carries the call's id.
    fn error(&self, error: RpcError) -> Reply {
        Reply::Error(Some(self.id.clone()), error.with_call_id(self.call_id))
    }

    /// Makes MCP's `input_required` result, which asks the client to answer `requests` and then call again.
    fn input_required(&self, requests: &Value, state: Option<&str>) -> Reply {
        let mut result = json!({"resultType": "input_required", "inputRequests": requests, "requestState": state});
        result["_meta"][CALL_ID_KEY] = self.call_id.as_str().into();
        result.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
        Reply::Json(json!({"jsonrpc": "2.0", "id": self.id, "result": result}).to_string().into())
    }

    fn tool_result(&self, result: &ToolResult, notice: Option<&str>) -> Reply {
        Reply::Json(self.result_json(result, notice))
    }

    /// Writes the JSON-RPC response for a tool's result. `notice` is the tool's deprecation notice, if it has one.
    fn result_json(&self, result: &ToolResult, notice: Option<&str>) -> bytes::Bytes {
        let size = if let Content::Text(text) | Content::Json { text, .. } = &result.content { text.len() } else { 0 };
        let mut writer = ResultWriter::for_text(&self.id, self.revision, size);
        self.write_result(&mut writer, result, notice);
        writer.into_response_json()
    }

    /// Writes a tool's result into the open object, and closes that.
    pub fn write_result(&self, writer: &mut ResultWriter, result: &ToolResult, notice: Option<&str>) {
        writer.raw_field(r#""content":["#);
        if let Some(statement) = result.replay.as_ref().filter(|statement| !statement.is_empty()) {
            writer.text_block(statement);
        }
        match &result.content {
            Content::Text(text) | Content::Json { text, .. } => {
                writer.text_block(text);
            }
            Content::Binary { media_type, base64 } => {
                writer.raw_field("").value(&binary_content_block(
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
        if !result.notes.is_empty() {
            writer.text_block(&result.notes.join("\n"));
        }
        if let Some(notice) = notice {
            writer.text_block(notice);
        }
        writer.raw("]");
        if self.revision != Revision::First && !result.is_error() {
            structured::write(writer, self.revision, self.tool.as_deref(), result);
        }
        writer.raw_field(if result.is_error() { r#""isError":true"# } else { r#""isError":false"# });
        let wait = result.retry_after.map(|wait| wait.as_secs().to_string());
        let own = [
            Some((CALL_ID_KEY, self.call_id.as_json())),
            wait.as_deref().map(|seconds| ("toolberth.dev/retryAfterSeconds", seconds)),
            result.replay.as_ref().map(|_| ("toolberth.dev/replayed", "true")),
        ];
        let relayed = result.meta.iter().map(|(key, value)| (key.as_str(), value.get()));
        writer.close("complete", own.into_iter().flatten().chain(relayed));
    }
}

fn binary_content_block(tool: &str, media_type: &str, data: &str) -> Value {
    if image::is_for_models(media_type) {
        json!({"type": "image", "mimeType": media_type, "data": data})
    } else if media_type.starts_with("audio/") {
        json!({"type": "audio", "mimeType": media_type, "data": data})
    } else {
        json!({"type": "resource", "resource": {"uri": format!("toolberth://answer/{tool}"), "mimeType": media_type, "blob": data}})
    }
}
