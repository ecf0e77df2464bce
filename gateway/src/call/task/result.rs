//! Shows the result of a task that has ended, as the tool's settings and the guards of results allow at that time.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;
use toolberth_table::Stage;
use toolberth_table::json::parsed_size;

use super::poll::{TaskError, TaskPoll};
use super::settle::TenantTasks;
use crate::backend::{Content, ToolResult};
use crate::call::facts::CallFacts;
use crate::call::guards::GuardedCall;
use crate::call::outcome::CallOutcome;
use crate::catalog::{Route, guards_for};
use crate::runtime::{Meter, inline};
use crate::telemetry::{CallId, Outcome};
use crate::writes::stored_result::{self, SETTINGS_CHANGED, without_content};
use crate::writes::task::{Task, TaskEnd, TaskState};

/// How many times its size a result takes on its way from the store to the client.
const COPIES_OF_A_RESULT: usize = 4;
/// The largest results are charged this much, since a charge above a tenant's whole allowance would never be granted.
const MAX_CHARGE_BYTES: usize = 64 << 20;

impl TaskPoll {
    /// A task's result, if it has ended with one. `fresh` is what this very poll's call was answered, after its guards.
    pub(super) async fn result_of(
        &self,
        tasks: &TenantTasks,
        task: &Task,
        route: Option<&Arc<Route>>,
        fresh: Option<ToolResult>,
    ) -> Result<Option<ToolResult>, TaskError> {
        let (ending, bytes) = match &task.state {
            TaskState::Ended(TaskEnd::Kept { .. }) if fresh.is_some() => return Ok(fresh),
            TaskState::Ended(TaskEnd::Kept { ending, bytes, .. }) => (*ending, *bytes),
            TaskState::Ended(TaskEnd::Said { ending, words }) => {
                return Ok(Some(ToolResult::new(*ending, Content::Text(words.clone()))));
            }
            _ => return Ok(None),
        };
        let withheld = |cause: &str| Ok(Some(without_content(ending, cause)));
        let Some(route) = route else { return withheld("is withheld, since the tool is no longer published") };
        if let Some(cause) = self.why_answers_are_withheld(task, route) {
            return withheld(&format!("is withheld, since {cause}"));
        }
        let meter = Meter::new(Some(&self.tenant.capacity.answer_bytes));
        if !meter.admits((bytes * COPIES_OF_A_RESULT).min(MAX_CHARGE_BYTES)) {
            return Err(TaskError::Unavailable);
        }
        let Some(kept) = tasks.records.result(&task.id).await? else {
            return withheld("is not kept, for lack of room");
        };
        let shaping = &route.tool.endpoint.shaping;
        if !shaping.is_empty() && shaping.digest != kept.shaping {
            return withheld(SETTINGS_CHANGED);
        }
        let parse = || stored_result::from_json(&kept.result);
        let Some(result) =
            self.tenant.capacity.cpu_queue.offload_if(bytes > inline::MAX_BODY_TEXT_BYTES, parse).await?
        else {
            return withheld("cannot be read");
        };
        let result = ToolResult { ending, replay: kept.replay, room: meter.into_permit(), ..result };
        self.screen(task, route, kept.arguments, result).await
    }

    /// Shows a stored result to the guards of results. What they change is audited, as for a replay.
    async fn screen(
        &self,
        task: &Task,
        route: &Arc<Route>,
        arguments: Box<RawValue>,
        result: ToolResult,
    ) -> Result<Option<ToolResult>, TaskError> {
        let Self { pipeline, tenant, caller, trace, .. } = self;
        if !tenant.guards.iter().any(|guard| guard.sees(Stage::Result)) {
            return Ok(Some(result));
        }
        let size = parsed_size(arguments.get().as_bytes());
        let select = || {
            let parsed: Value = serde_json::from_str(arguments.get()).unwrap_or_default();
            guards_for(tenant.enforced_guards(), caller, route, &parsed)
        };
        let guards = tenant.capacity.cpu_queue.offload_if(size > inline::MAX_BODY_PARSED_BYTES, select).await?;
        let id = CallId::parse(&task.call_id).ok_or(TaskError::Unknown)?;
        let facts = CallFacts {
            tenant: tenant.clone(),
            caller: caller.clone(),
            route: route.clone(),
            id,
            trace: trace.clone(),
            traces: None,
            arguments,
        };
        let mut outcome = CallOutcome::Answered { result, receipt: None };
        if let Some(objection) = (GuardedCall { facts: Arc::new(facts), guards }).screen(pipeline, &mut outcome).await {
            let mut record =
                pipeline.begin_record(tenant, Some(caller), &task.call.tool, Some(route), trace.clone()).await;
            record.view = task.call.view.as_deref().map(Into::into);
            record.request.clone_from(&task.request);
            objection.note_in(&mut record);
            record.finish(Outcome::Replayed);
        }
        Ok(if let CallOutcome::Answered { result, .. } = outcome { Some(result) } else { None })
    }
}
