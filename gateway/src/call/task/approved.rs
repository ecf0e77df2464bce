//! Sends a task's approved call through the whole call path, under the terms that it was made with.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolberth_table::json::parsed_size;

use super::call_task::CallTask;
use super::poll::TaskPoll;
use super::settle::{TenantTasks, said};
use crate::backend::{Cause, Ending};
use crate::call::admit::admit_for_task;
use crate::call::outcome::CallOutcome;
use crate::call::request::{CallRequest, Dialogue};
use crate::writes::approval::ApprovalRequest;
use crate::writes::idempotency::Receipt;
use crate::writes::task::records::StoredTask;
use crate::writes::task::{Round, TaskState};

impl TaskPoll {
    /// Returns the call's outcome, which the task has already recorded. `None` if no call was made.
    pub(super) async fn run_approved(
        &self,
        tasks: TenantTasks,
        leased: StoredTask,
        approved: ApprovalRequest,
    ) -> Option<CallOutcome> {
        let Self { pipeline, tenant, caller, .. } = self;
        let task = leased.task.clone();
        let call = &task.call;
        let route = tenant.version_of(&call.tool, &call.namespace, &call.version);
        let Some((view, route)) =
            tenant.view(call.view.as_deref()).zip(route).filter(|(view, route)| view.admits(route))
        else {
            let words = format!(
                "Not run: version {} of {} was approved, and is no longer served here. Tell the user; calling again asks anew.",
                call.version, call.tool
            );
            tasks.release(&task, said(&task, Ending::NotSent(Cause::Check), words), None).await;
            return None;
        };
        let Ok(charge) =
            tenant.capacity.parsed_bodies.take(parsed_size(approved.arguments.get().as_bytes()), None).await
        else {
            tasks.release(&task, task.postponed(Duration::from_secs(1), "Approved. The gateway is busy."), None).await;
            return None;
        };
        let Round { answers, state, .. } =
            if let TaskState::Waiting(round) = &task.state { round.clone() } else { Round::default() };
        let answers = (!answers.is_empty()).then_some(Value::Object(answers));
        let mut request = CallRequest {
            charge,
            dialogue: Dialogue {
                capabilities: Some(&self.capabilities),
                answers: answers.as_ref(),
                state: state.as_deref(),
                ..Dialogue::default()
            },
            approval: Some(&approved.call.id),
            ..self.request_for(&task, view, route)
        };
        request.take_parked_arguments(approved.arguments.get());
        let running = Arc::new(CallTask::leased(tasks, route, caller, leased, approved.arguments.clone()));
        let mut outcome = admit_for_task(pipeline, request, self.trace.clone(), Some(running)).await.run().await;
        // The task keeps the result, so its client cannot miss it.
        outcome.take_receipt().into_iter().for_each(Receipt::delivered);
        Some(outcome)
    }
}
