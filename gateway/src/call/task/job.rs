//! Asks a service about a task's job, once for each poll that is due, and ends the task with the job.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;
use toolberth_table::Risk;

use super::call_task::FOLLOWING;
use super::poll::TaskPoll;
use super::settle::{TenantTasks, said};
use crate::backend::{Answered, BackendReply, Cause, Ending, Job, LastPoll, OUTCOME_UNKNOWN, ToolResult};
use crate::call::admit::note_arguments;
use crate::call::fingerprint::Fingerprint;
use crate::call::polling::{Poller, USUAL_PAUSE, explain_missing_credential, pause};
use crate::catalog::Route;
use crate::runtime::{ms, now_ms};
use crate::writes::idempotency::{self, Receipt};
use crate::writes::task::{FollowedJob, Task, TaskState};

impl TaskPoll {
    pub(super) async fn ask_about_job(&self, tasks: &TenantTasks, task: &Task) {
        let Some((followed, route)) = self.job_or_end(tasks, task).await else { return };
        let tool = &route.tool;
        if followed.given_up_at <= now_ms() {
            let ending = Ending::uncertain(tool.spec.risk, Cause::Timeout);
            let result =
                ToolResult::error(ending, "The service accepted the work, and has not finished it in a day.", "");
            let result = followed.job.given_up(&tool.endpoint, result);
            return tasks.end_with(task, route, &followed.arguments, &result, false).await;
        }
        let postpone = async |words: &str| tasks.release(task, task.postponed(USUAL_PAUSE, words), None).await;
        if let Some(cause) = self.why_answers_are_withheld(task, route) {
            return postpone(&format!("The work was accepted. The service is not asked about it, since {cause}."))
                .await;
        }
        let Some(_in_flight) = route.bulkhead.calls.take(1) else { return postpone(FOLLOWING).await };
        let mut request = self.request_for(task, self.tenant.whole(), route);
        let poller = Poller::new(&request, route);
        let mut job = followed.job.clone();
        job.headers = followed
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.parse().ok()?, value.clone().try_into().ok()?)))
            .collect();
        let deadline = Instant::now() + tool.spec.backend.timeout;
        let (result, status) = loop {
            let credential = match poller.credential(self.pipeline).await {
                Ok(credential) => credential,
                Err(refusal) => return postpone(&explain_missing_credential(&refusal).0).await,
            };
            let Answered { reply, status, .. } = poller.ask(job, credential, &self.trace, deadline).await;
            job = match reply {
                BackendReply::Pending(next) => *next,
                BackendReply::Result(result) => break (result, status),
                BackendReply::Input { .. } | BackendReply::MissingCapabilities(_) => {
                    unreachable!("only an MCP server asks for input")
                }
            };
            // The result of work that has succeeded is fetched at once.
            if !matches!(job.last_poll, LastPoll::Succeeded) {
                return tasks.release(task, still_running(task, followed, job), None).await;
            }
        };

        request.arguments = serde_json::from_str(followed.arguments.get()).unwrap_or_default();
        let digest = self.tenant.digest_of(&request.arguments);
        let mut record = self
            .pipeline
            .begin_record(&self.tenant, Some(&self.caller), request.name, Some(route), self.trace.clone())
            .await;
        record.view = task.call.view.as_deref().map(Into::into);
        note_arguments(&mut record, &self.tenant, route, &request.arguments, digest);
        let fingerprint = Fingerprint::of(&request, tool, digest).ok();
        let identity = fingerprint.and_then(|fingerprint| Some(fingerprint.identity(fingerprint.hold(true)?)));
        record.answer_bytes = result.content.bytes();
        poller.note_end_of_wait(self.pipeline, record, followed.job.request.clone(), result.ending, status).await;
        // If the store is away, the call's record keeps the job, and a repeat asks the service for the result.
        if let Some(identity) = identity
            && let Ok(Some(running)) = idempotency::take_left_job(&self.pipeline.store, identity, &followed.job).await
        {
            running.finish(tool.spec.risk, &result, false).await.into_iter().for_each(Receipt::delivered);
        }
        // Any other server error only means to ask again. These say that the service cannot answer such a question.
        let is_protocol_error =
            status.is_some_and(|status| status.is_server_error() && status != StatusCode::INTERNAL_SERVER_ERROR);
        tasks.end_with(task, route, &followed.arguments, &result, is_protocol_error && result.is_error()).await;
    }

    /// Ends a task whose client no longer wants to wait. The gateway cannot stop the job, and the result says so.
    pub(super) async fn stop_following(&self, tasks: &TenantTasks, task: &Task) {
        let Some((followed, route)) = self.job_or_end(tasks, task).await else { return };
        let words = "The task was cancelled. That has ended the wait, but not the work, which the gateway cannot stop.";
        let result = match route.tool.spec.risk {
            Risk::Read => ToolResult::error(Ending::Failed(Cause::NotReady), words, "There is no answer."),
            Risk::Write | Risk::Destructive => ToolResult::running(words),
        };
        let result = followed.job.given_up(&route.tool.endpoint, result);
        tasks.end_with(task, route, &followed.arguments, &result, false).await;
    }

    /// A task's job and the tool through which to ask about it. If there is no such tool any more, the task is ended.
    async fn job_or_end<'a>(
        &'a self,
        tasks: &TenantTasks,
        task: &'a Task,
    ) -> Option<(&'a FollowedJob, &'a Arc<Route>)> {
        let TaskState::Following(followed) = &task.state else { return None };
        let route = self.route_of(task).filter(|route| followed.job.is_at(&route.tool.endpoint));
        if route.is_none() {
            let words = format!(
                "The service accepted the work, and the tool no longer leads to that service. {OUTCOME_UNKNOWN}"
            );
            tasks.release(task, said(task, Ending::Unknown(Cause::Connection), words), None).await;
        }
        Some((followed, route?))
    }
}

/// The task after a poll that has not ended its job. The pauses grow with the time that the job has taken.
fn still_running(task: &Task, followed: &FollowedJob, job: Job) -> Task {
    let message = match job.last_poll {
        LastPoll::Unanswered(_) => {
            "The service has accepted the work. When last asked, it did not say how the work stands."
        }
        LastPoll::NotAsked | LastPoll::Running(_) | LastPoll::Succeeded => FOLLOWING,
    };
    let age = Duration::from_millis(now_ms().saturating_sub(Task::created(&task.id).unwrap_or_default()));
    let not_before = now_ms() + ms(pause(&job, age / 2));
    Task { not_before, ..task.moved(TaskState::Following(Box::new(FollowedJob { job, ..followed.clone() })), message) }
}
