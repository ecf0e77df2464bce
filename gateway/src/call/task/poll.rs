//! A client's requests about its task: to get it, to answer its questions, and to cancel it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::call_task::owner_of;
use super::settle::{Settled, TenantTasks};
use crate::backend::ToolResult;
use crate::call::outcome::{CallOutcome, Unsent};
use crate::call::pipeline::Pipeline;
use crate::call::request::{CallRequest, IdempotencyKey};
use crate::call::request_events::announce_decision;
use crate::catalog::{Route, ServedTenant, ServedView};
use crate::identity::auth::{self, Caller, Challenge};
use crate::runtime::{Busy, now_ms};
use crate::store::Unavailable;
use crate::telemetry::Trace;
use crate::writes::approval::{ApprovalRequest, Decided, Decision, MAX_ARGUMENT_BYTES, RequestState};
use crate::writes::task::records::StoredTask;
use crate::writes::task::{Task, TaskEnd, TaskState};

/// How long a poll waits for the work that it has started, before it answers that the task goes on.
const MAX_POLL_TIME: Duration = Duration::from_secs(2);
/// How long a poll may take to pass the checks of the call path, beside the tool's own timeout.
const LEASE_MARGIN: Duration = Duration::from_mins(1);

/// One request of a client about one of its tasks.
#[derive(Clone)]
pub struct TaskPoll {
    pub pipeline: &'static Pipeline,
    pub tenant: Arc<ServedTenant>,
    pub caller: Arc<Caller>,
    /// The caller's access token, for a tool that passes it on or exchanges it.
    pub token: Option<String>,
    /// What an MCP server may ask the client for.
    pub capabilities: Value,
    pub trace: Trace,
}

/// A task as a poll has found it, with its result if it has ended with one.
pub struct Polled {
    pub task: Task,
    pub route: Option<Arc<Route>>,
    pub result: Option<ToolResult>,
}

pub enum TaskError {
    /// There is no such task, or it is someone else's.
    Unknown,
    /// The call cannot be made with this token.
    Challenge(Challenge),
    AnswersTooLarge,
    /// The store is away, or the gateway has no memory to spare.
    Unavailable,
}

impl From<Unavailable> for TaskError {
    fn from(Unavailable: Unavailable) -> Self {
        Self::Unavailable
    }
}

impl From<Busy> for TaskError {
    fn from(Busy: Busy) -> Self {
        Self::Unavailable
    }
}

impl TaskPoll {
    /// Does the work that is due for a task, and returns how it then stands.
    pub async fn get(&self, id: &str) -> Result<Polled, TaskError> {
        let tasks = TenantTasks::open(self.pipeline, &self.tenant).await?;
        let mut settled = self.find(&tasks, id).await?;
        let mut fresh = None;
        if let Some(leased) = self.lease_if_due(&tasks, &settled).await? {
            let work = self.clone().work(tasks.clone(), leased, settled.approved.take());
            let outcome = tokio::time::timeout(MAX_POLL_TIME, self.pipeline.tasks.spawn(work)).await;
            fresh = match outcome.ok().and_then(Result::ok).flatten().flatten() {
                Some(CallOutcome::Unsent(Unsent::Refused(refusal))) => match refusal.challenge() {
                    Some(challenge) => return Err(TaskError::Challenge(challenge.clone())),
                    None => None,
                },
                Some(CallOutcome::Answered { result, .. }) => Some(result),
                _ => None,
            };
            settled = self.find(&tasks, id).await?;
        }
        let task = settled.stored.task;
        let route = self.route_of(&task).cloned();
        let result = self.result_of(&tasks, &task, route.as_ref(), fresh).await?;
        Ok(Polled { task, route, result })
    }

    /// Takes the client's responses to a task's open questions.
    pub async fn update(&self, id: &str, responses: &Map<String, Value>) -> Result<(), TaskError> {
        let tasks = TenantTasks::open(self.pipeline, &self.tenant).await?;
        loop {
            let Settled { stored, .. } = self.find(&tasks, id).await?;
            let mut round = match &stored.task.state {
                TaskState::Waiting(round) if !round.questions.is_empty() => round.clone(),
                _ => return Ok(()),
            };
            round.answer(responses);
            if serde_json::to_vec(&round.answers).unwrap_or_default().len() > MAX_ARGUMENT_BYTES {
                return Err(TaskError::AnswersTooLarge);
            }
            let message =
                if round.questions.is_empty() { "Approved. The input has come." } else { &stored.task.message };
            let next = stored.task.moved(TaskState::Waiting(round), message);
            if tasks.replace(&stored, next, None).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Withdraws the request of a call that has not run, or stops following a job. A call that is running goes on.
    pub async fn cancel(self, id: String) -> Result<(), TaskError> {
        // This is done in a task of its own, so that a withdrawal is audited even if the client has left.
        let cancelling = self.pipeline.tasks.spawn(async move {
            let tasks = TenantTasks::open(self.pipeline, &self.tenant).await?;
            loop {
                let Settled { stored, .. } = self.find(&tasks, &id).await?;
                match (&stored.task.state, &stored.task.request) {
                    (TaskState::Waiting(_), Some(request)) if !self.withdraw(&tasks, request).await? => {
                        // An identical call has the approval, and gives it back if it has no effect.
                        let words = "The task is cancelled, and has not run the call. An identical call may have.";
                        let cancelled = stored.task.moved(TaskState::Ended(TaskEnd::Cancelled), words);
                        if tasks.replace(&stored, cancelled, None).await?.is_none() {
                            continue;
                        }
                    }
                    (TaskState::Following(_), _) => {
                        let Some(leased) = self.lease(&tasks, &stored).await? else { continue };
                        self.stop_following(&tasks, &leased.task).await;
                    }
                    _ => {}
                }
                return self.find(&tasks, &id).await.map(drop);
            }
        });
        cancelling.await.ok().flatten().unwrap_or(Err(TaskError::Unavailable))
    }

    /// Withdraws a request, in a way that holds no later one back. Returns false if a call is using its approval.
    async fn withdraw(&self, tasks: &TenantTasks, request: &str) -> Result<bool, Unavailable> {
        let by = self.caller.signature();
        let decision = Decision {
            is_approved: false,
            is_withdrawal: true,
            by: by.subject,
            by_name: by.name,
            blockable_names: None,
            reason: Some("The client has cancelled its task.".into()),
        };
        match tasks.queue.decide(request, &decision, Duration::ZERO).await? {
            Decided::Taken(story) => announce_decision(self.pipeline, &self.tenant, &story).await,
            Decided::TooLate(story) => return Ok(story.is_none_or(|story| story.state() != RequestState::Running)),
        }
        Ok(true)
    }

    /// Reads a task of this caller's, as it stands now.
    async fn find(&self, tasks: &TenantTasks, id: &str) -> Result<Settled, TaskError> {
        let stored = tasks.records.get(id).await?.filter(|stored| self.owns(&stored.task)).ok_or(TaskError::Unknown)?;
        tasks.settle(stored).await?.ok_or(TaskError::Unknown)
    }

    /// Whether a task belongs to this caller, as a stored result would, and their token is good at its view.
    fn owns(&self, task: &Task) -> bool {
        let is_same_principal = |route: &Arc<Route>| {
            auth::principal(&self.caller, &self.tenant.spec, &route.tool.spec) == task.call.principal
        };
        owner_of(&self.caller).is_some_and(|owner| owner == task.call.owner)
            && self.caller.only_view.as_deref().is_none_or(|only| Some(only) == task.call.view.as_deref())
            && self.route_of(task).is_none_or(is_same_principal)
    }

    /// The version of the tool that a task was made for, or once that is gone, the one that the caller gets.
    pub(super) fn route_of(&self, task: &Task) -> Option<&Arc<Route>> {
        let call = &task.call;
        let current = || self.tenant.route(self.tenant.whole(), &call.tool, Some(&self.caller));
        let own = self.tenant.version_of(&call.tool, &call.namespace, &call.version).or_else(current);
        own.filter(|route| route.tool.namespace == call.namespace)
    }

    /// The task's call as this poll would make it, without its arguments.
    pub(super) fn request_for<'a>(
        &'a self,
        task: &'a Task,
        view: &'a ServedView,
        route: &'a Arc<Route>,
    ) -> CallRequest<'a> {
        let mut request = CallRequest::new(&self.tenant, view, &self.caller, &task.call.tool, Value::Null);
        request.route = Some(route);
        request.token = self.token.as_deref().filter(|_| request.needs_token());
        request.idempotency_key =
            task.call.idempotency_key.as_deref().map_or(IdempotencyKey::Absent, IdempotencyKey::Given);
        request
    }

    /// Why this caller may not now have what the service says of a task's call, if so. The token must be as good as the
    /// one that sent the call.
    pub(super) fn why_answers_are_withheld(&self, task: &Task, route: &Route) -> Option<&'static str> {
        let is_permitted = task.call.scopes.is_subset(&self.caller.scopes)
            && self.tenant.has_scopes(&self.caller, Some(route))
            && self.tenant.check_rules(&self.caller, route).is_ok();
        if !is_permitted {
            return Some("this token lacks a permission that the call had");
        }
        self.tenant
            .blocks
            .check(&self.caller, route.as_activity())
            .err()
            .map(|_| "an administrator has blocked the tool")
    }

    /// Takes the lease of a task that has work to be done, unless another poll comes first.
    async fn lease_if_due(&self, tasks: &TenantTasks, settled: &Settled) -> Result<Option<StoredTask>, Unavailable> {
        let task = &settled.stored.task;
        let has_work = match &task.state {
            TaskState::Waiting(round) => settled.approved.is_some() && round.questions.is_empty(),
            TaskState::Following(_) => true,
            TaskState::Sent | TaskState::Ended(_) => false,
        };
        if has_work && !settled.is_leased && task.not_before <= now_ms() {
            self.lease(tasks, &settled.stored).await
        } else {
            Ok(None)
        }
    }

    async fn lease(&self, tasks: &TenantTasks, stored: &StoredTask) -> Result<Option<StoredTask>, Unavailable> {
        let timeout = self.route_of(&stored.task).map(|route| route.tool.spec.backend.timeout).unwrap_or_default();
        let leased = Task { lease: Some(tasks.new_lease(timeout + LEASE_MARGIN)), ..stored.task.clone() };
        let replaced = tasks.replace(stored, leased.clone(), None).await;
        if replaced.is_err() {
            // The store may have taken the lease, and nobody would use it.
            tasks.release(&leased, stored.task.postponed(Duration::ZERO, &*leased.message), None).await;
        }
        replaced
    }

    /// Sends an approved call, or asks about a job. It goes on when the poll has been answered.
    async fn work(
        self,
        tasks: TenantTasks,
        leased: StoredTask,
        approved: Option<ApprovalRequest>,
    ) -> Option<CallOutcome> {
        if let Some(request) = approved {
            return self.run_approved(tasks, leased, request).await;
        }
        self.ask_about_job(&tasks, &leased.task).await;
        None
    }
}
