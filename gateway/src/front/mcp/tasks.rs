//! The methods of MCP's tasks extension: `tasks/get`, `tasks/update` and `tasks/cancel`.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use toolberth_outbound::mcp::{CAPABILITIES_KEY, TASKS_EXTENSION};

use super::error::RpcError;
use super::message::Message;
use super::rendering::Rendering;
use super::reply::{Reply, ResultWriter};
use super::revision::Revision;
use super::task_fields;
use super::truncation::Fields;
use super::truncator::Truncator;
use crate::backend::{Content, ToolResult};
use crate::call::task::poll::{Polled, TaskError, TaskPoll};
use crate::front::web::{Access, HttpError};
use crate::identity::auth::{Caller, bearer_token};
use crate::policy::ArgumentError;
use crate::store::Unavailable;
use crate::telemetry::{CallId, Trace};
use crate::writes::approval::MAX_ARGUMENT_BYTES;
use crate::writes::task::{Task, TaskEnd, TaskState};

pub fn require_extension(message: &Message) -> Result<(), RpcError> {
    if message.declares_tasks() {
        Ok(())
    } else {
        Err(RpcError::missing_capability(json!({"extensions": {TASKS_EXTENSION: {}}})))
    }
}

pub async fn answer(access: &Access, caller: &Arc<Caller>, id: &Value, message: &Message) -> Result<Reply, RpcError> {
    require_extension(message)?;
    let params = &message.params;
    let task_id = params["taskId"].as_str().unwrap_or_default();
    let created =
        Task::created(task_id).filter(|_| caller.identity.is_some()).ok_or(TaskError::Unknown).map_err(rpc_error)?;
    let poll = TaskPoll {
        pipeline: &access.gateway.pipeline,
        tenant: access.tenant.clone(),
        caller: caller.clone(),
        token: bearer_token(&access.headers).ok().map(str::to_owned),
        capabilities: params["_meta"][CAPABILITIES_KEY].clone(),
        trace: Trace::of(&access.headers, &params["_meta"]),
    };
    // A session that is only last known to be valid may list and read, but must move no task on.
    let is_session_checked = access.caller().is_ok();
    let mut writer = ResultWriter::new(id, Revision::Modern, 1024);
    match message.method.as_str() {
        "tasks/get" if !is_session_checked => _ = task_fields::write_unread(&mut writer, task_id, created),
        _ if !is_session_checked => return Err(rpc_error(TaskError::Unavailable)),
        "tasks/get" => match poll.get(task_id).await {
            Ok(polled) => return Ok(render(access, id, writer, polled).await),
            Err(TaskError::Unavailable) => _ = task_fields::write_unread(&mut writer, task_id, created),
            Err(error) => return Err(rpc_error(error)),
        },
        "tasks/update" => poll.update(task_id, responses_of(message)?).await.map_err(rpc_error)?,
        _ => poll.cancel(task_id.to_owned()).await.map_err(rpc_error)?,
    }
    Ok(writer.finish())
}

fn responses_of(message: &Message) -> Result<&Map<String, Value>, RpcError> {
    if message.numbers.is_rounded {
        return Err(RpcError::invalid_params(ArgumentError::Rounded.to_string()));
    }
    message.params["inputResponses"]
        .as_object()
        .ok_or_else(|| RpcError::invalid_params("params.inputResponses must be an object."))
}

fn rpc_error(error: TaskError) -> RpcError {
    match error {
        TaskError::Unknown => RpcError::invalid_params("You have no such task. It may have expired."),
        TaskError::Challenge(challenge) => challenge.into(),
        TaskError::AnswersTooLarge => {
            RpcError::invalid_params(format!("A task's inputResponses may have {MAX_ARGUMENT_BYTES} bytes."))
        }
        TaskError::Unavailable => HttpError::from(Unavailable).into(),
    }
}

/// Writes a task with what its status calls for: its questions, its result or its error.
async fn render(
    access: &Access,
    id: &Value,
    mut writer: ResultWriter,
    Polled { task, route, mut result }: Polled,
) -> Reply {
    task_fields::write(&mut writer, &task);
    let tenant = &access.tenant;
    if let (Some(result), Some(route), Some(view)) = (&mut result, &route, tenant.view(task.call.view.as_deref()))
        && let Some(truncator) = Truncator::new(tenant, view, route, task.call.fields.clone().map(Fields))
    {
        truncator.fit(result).await;
    }
    let call_id = CallId::parse(&task.call_id);
    let error = |error: RpcError| call_id.into_iter().fold(error, RpcError::with_call_id).to_json(None)["error"].take();
    match (&task.state, &result, call_id) {
        (TaskState::Waiting(round), ..) if !round.questions.is_empty() => {
            writer.field("inputRequests", &round.input_requests());
        }
        (TaskState::Ended(TaskEnd::LacksCapabilities(required)), ..) => {
            writer.field("error", &error(RpcError::missing_capability(required.clone())));
        }
        (TaskState::Ended(TaskEnd::Kept { is_protocol_error: true, .. }), Some(result), _) => {
            writer.field("error", &error(RpcError::internal(words_of(result))));
        }
        (_, Some(result), Some(call_id)) => {
            let tool = route.map(|route| route.tool.clone());
            let notice = tool.as_ref().and_then(|tool| tool.notice.as_deref());
            let rendering = Rendering {
                id: id.clone(),
                call_id,
                revision: Revision::Modern,
                tool: tool.clone(),
                hides_tools: false,
            };
            rendering.write_result(writer.raw_field(r#""result":{"#), result, notice);
        }
        _ => {}
    }
    Reply::charged(writer.into_json([]), result.and_then(|result| result.room))
}

/// The text of an error result, with its notes.
fn words_of(result: &ToolResult) -> String {
    let text = if let Content::Text(text) = &result.content { Some(text) } else { None };
    text.into_iter().chain(&result.notes).cloned().collect::<Vec<_>>().join("\n")
}
