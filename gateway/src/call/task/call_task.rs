//! What a call on the call path does with its task: it finds or makes it, or it runs it and records how that has ended.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use toolberth_table::Risk;

use super::settle::{TenantTasks, said};
use crate::backend::{Cause, Ending, Job};
use crate::call::fingerprint::Fingerprint;
use crate::call::outcome::{CallOutcome, Unsent};
use crate::call::pipeline::Pipeline;
use crate::call::polling::{SHORTEST_PAUSE, pause};
use crate::call::refusal::Refusal;
use crate::call::request::CallRequest;
use crate::catalog::Route;
use crate::identity::auth::Caller;
use crate::runtime::{ms, now_ms};
use crate::store::{Change, Swapped, Unavailable, short_digest};
use crate::telemetry::{CallId, Record};
use crate::writes::approval::{ConsentError, MAX_ARGUMENT_BYTES, format_time};
use crate::writes::task::records::StoredTask;
use crate::writes::task::{ENDED_TASK_LIFETIME, FollowedJob, Lease, Round, Task, TaskCall, TaskEnd, TaskState};

/// How long a task follows a job before it gives up.
const MAX_JOB_TIME: Duration = Duration::from_hours(24);
/// The largest arguments of a call without approval that becomes a task. The task keeps them for the guards of results.
const MAX_JOB_ARGUMENT_BYTES: usize = 16 << 10;
/// The shortest and the longest time for which a refusal that may pass keeps polls from trying again.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];

pub(super) const FOLLOWING: &str = "The service has accepted the work, and has not finished it.";

/// A call's task.
pub struct CallTask {
    tasks: TenantTasks,
    route: Arc<Route>,
    /// The task as this call would make it, or with this call's lease.
    task: Task,
    /// The stored task that this call runs. `None` for a call that may only make one.
    before: Option<StoredTask>,
    /// As they are sent.
    arguments: Box<RawValue>,
    /// Whether the client takes a task as its answer.
    is_accepted: bool,
}

/// A digest of the subject, issuer and client to which a task belongs. `None` for an anonymous caller.
pub(super) fn owner_of(caller: &Caller) -> Option<String> {
    let identity = caller.identity.as_ref()?;
    Some(short_digest(json!([identity.subject, identity.issuer, identity.client]).to_string().as_bytes()))
}

impl CallTask {
    /// The task that a call may become, or the answer for a call that has one already. `None` if it can have none.
    pub async fn unless_open(
        pipeline: &'static Pipeline,
        request: &CallRequest<'_>,
        route: &Arc<Route>,
        fingerprint: &Fingerprint<'_>,
        record: &mut Record,
    ) -> Result<Option<Arc<Self>>, Unsent> {
        // A store that is away refuses what needs it at a later step. A read needs no task.
        let Ok(Some((draft, open))) = Self::draft(pipeline, request, route, fingerprint, record.id).await else {
            return Ok(None);
        };
        // The owner of such a tool has said that no repeat is to be suppressed, so each job has a task of its own.
        let runs_every_repeat = route.tool.spec.risk != Risk::Read && fingerprint.hold(true).is_none();
        match open {
            Some(open) if !runs_every_repeat || open.task.request.is_some() => {
                record.request.clone_from(&open.task.request);
                Err(Unsent::Task(Box::new(open.task)))
            }
            _ => Ok(Some(Arc::new(draft))),
        }
    }

    /// The task that waits for the approval which a plain call is about to use. That call then runs it, so that the task
    /// gets its result too.
    pub async fn take_over(
        pipeline: &'static Pipeline,
        request: &CallRequest<'_>,
        route: &Arc<Route>,
        fingerprint: &Fingerprint<'_>,
        record: &Record,
    ) -> Result<Option<Arc<Self>>, Unavailable> {
        let Some((draft, Some(open))) = Self::draft(pipeline, request, route, fingerprint, record.id).await? else {
            return Ok(None);
        };
        let is_waiting = matches!(open.task.state, TaskState::Waiting(_)) && open.task.request == record.request;
        let lease = Some(draft.tasks.new_lease(Duration::ZERO));
        let task = Task { lease, call: draft.task.call.clone(), ..open.task.clone() };
        Ok(is_waiting.then(|| Arc::new(Self { task, before: Some(open), ..draft })))
    }

    /// The task that a poll has leased in order to run it.
    pub(super) fn leased(
        tasks: TenantTasks,
        route: &Arc<Route>,
        caller: &Caller,
        leased: StoredTask,
        arguments: Box<RawValue>,
    ) -> Self {
        let mut task = leased.task.clone();
        task.call.scopes.clone_from(&caller.scopes);
        Self { tasks, route: route.clone(), task, before: Some(leased), arguments, is_accepted: true }
    }

    /// The task that a call would make, and the one that the same call has made before, if that has not ended.
    async fn draft(
        pipeline: &'static Pipeline,
        request: &CallRequest<'_>,
        route: &Arc<Route>,
        fingerprint: &Fingerprint<'_>,
        call_id: CallId,
    ) -> Result<Option<(Self, Option<StoredTask>)>, Unavailable> {
        let CallRequest { tenant, view, caller, tasking, arguments, .. } = request;
        let Some(owner) = owner_of(caller) else { return Ok(None) };
        let arguments = to_raw_value(arguments).expect("plain data");
        if arguments.get().len() > MAX_ARGUMENT_BYTES {
            return Ok(None);
        }
        let call = TaskCall {
            digest: fingerprint.of_task(view.name.as_deref(), tasking.fields),
            owner,
            principal: fingerprint.principal(),
            scopes: caller.scopes.clone(),
            tool: route.tool.spec.published_name.clone(),
            namespace: route.tool.namespace.clone(),
            version: route.tool.spec.version.clone(),
            view: view.name.as_deref().map(str::to_owned),
            idempotency_key: fingerprint.key().map(str::to_owned),
            fields: tasking.fields.map(<[String]>::to_vec),
        };
        let tasks = TenantTasks::open(pipeline, tenant).await?;
        let (_, open) = tasks.open_task_of(&call.digest).await?;
        let task = Task::new(call, call_id.as_str());
        let draft =
            Self { tasks, route: route.clone(), task, before: None, arguments, is_accepted: tasking.is_accepted };
        Ok(Some((draft, open)))
    }

    /// Whether the call runs a task that exists, and so must [`Self::conclude`] it.
    pub fn is_run(&self) -> bool {
        self.before.is_some()
    }

    /// Makes the task of a call whose `request` waits until `expires`. `None` if there is no room for it, or no store.
    pub async fn wait_for_approval(&self, request: &str, expires: u64) -> Option<Task> {
        let tenant = &self.tasks.tenant;
        let place = tenant.link_to_request(request).map(|link| format!(", at {link} ")).unwrap_or_default();
        let until = format_time(expires);
        let task = Task {
            request: Some(request.to_owned()),
            counts_until: expires,
            expires: expires + ms(tenant.spec.approval.expires_after + ENDED_TASK_LIFETIME),
            message: format!(
                "A second person must approve this call. Request {request} waits until {until}{place}. Tell the user; the call runs once it is approved."
            ),
            ..self.task.clone()
        };
        if self.is_run() { None } else { self.create(task, |open| open.request.as_deref() == Some(request)).await }
    }

    /// Leaves a job to the task. `None` if the call is to wait for it instead.
    pub async fn follow(&self, job: &Job, call_id: CallId) -> Option<Box<Task>> {
        let given_up_at = now_ms() + ms(MAX_JOB_TIME);
        let headers = job.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
        let followed = FollowedJob { job: job.clone(), headers, arguments: self.arguments.clone(), given_up_at };
        let mut task = self.task.moved(TaskState::Following(Box::new(followed)), FOLLOWING);
        task.call_id = call_id.as_str().to_owned();
        task.request = job.request.clone().or(task.request);
        task.not_before = now_ms() + ms(pause(job, SHORTEST_PAUSE));
        task.expires = given_up_at + ms(ENDED_TASK_LIFETIME);
        task.counts_until = task.expires;
        if !self.is_accepted {
            return None;
        }
        if self.is_run() {
            self.tasks.release(&self.task, task.clone(), None).await;
            return Some(Box::new(task));
        }
        let has_room = self.arguments.get().len() <= MAX_JOB_ARGUMENT_BYTES
            && self.tasks.pipeline.store.capacity_if_crowded().is_none();
        let is_same =
            |open: &Task| matches!(&open.state, TaskState::Following(followed) if followed.job.is_same_as(job));
        if has_room { self.create(task, is_same).await.map(Box::new) } else { None }
    }

    /// Stores a new task, unless the same call has just made one that `is_same`, and returns the one that counts.
    async fn create(&self, task: Task, is_same: impl Fn(&Task) -> bool) -> Option<Task> {
        loop {
            let (previous, open) = self.tasks.open_task_of(&task.call.digest).await.ok()?;
            if let Some(open) = open.filter(|open| is_same(&open.task)) {
                return Some(open.task);
            }
            match self.tasks.records.create(&task, previous).await.ok()? {
                Swapped::Made => break,
                Swapped::Full => return None,
                Swapped::Conflict => {}
            }
        }
        self.tasks.pipeline.metrics.tasks.with_label_values(&["created"]).inc();
        Some(task)
    }

    /// The change that marks the task as sent, for a call that must end `within` this time. It is made in one step with
    /// the spending of the approval, so that no poll sends the call again.
    pub fn mark_as_sent(&self, call_id: CallId, within: Duration) -> Option<Change> {
        let mut sent = self.task.moved(TaskState::Sent, "Approved. The call is running.");
        sent.lease = self.task.lease.clone().map(|lease| Lease { due: now_ms() + ms(within), ..lease });
        call_id.as_str().clone_into(&mut sent.call_id);
        Some(self.tasks.records.change(Some(self.before.as_ref()?), &sent))
    }

    /// Records what has come of the attempt to run the task.
    pub async fn conclude(&self, outcome: &CallOutcome, call_id: CallId) {
        let task = &Task { call_id: call_id.as_str().to_owned(), ..self.task.clone() };
        let not_sent = |words: String| said(task, Ending::NotSent(Cause::Check), words);
        let next = match outcome {
            CallOutcome::Answered { result, .. } => {
                return self.tasks.end_with(task, &self.route, &self.arguments, result, false).await;
            }
            CallOutcome::Unsent(Unsent::Replayed(result)) => {
                return self.tasks.end_with(task, &self.route, &self.arguments, result, false).await;
            }
            CallOutcome::NeedsInput { questions, state } => asking(task, questions, state.clone()),
            CallOutcome::NeedsCapabilities(required) => task.moved(
                TaskState::Ended(TaskEnd::LacksCapabilities(required.clone())),
                "The client lacks a capability.",
            ),
            CallOutcome::Unsent(Unsent::RepeatsUnknown(words)) => {
                said(task, Ending::Unknown(Cause::Connection), words.clone())
            }
            // The request's own story tells these, and ends the task.
            CallOutcome::Unsent(Unsent::Refused(Refusal::Consent(
                ConsentError::Denied { .. }
                | ConsentError::Withdrawn { .. }
                | ConsentError::Expired
                | ConsentError::UsedByAnother,
            ))) => task.postponed(Duration::ZERO, &*task.message),
            CallOutcome::Unsent(Unsent::Refused(refusal)) if refusal.challenge().is_some() => {
                task.postponed(Duration::ZERO, "Approved. The call needs another token.")
            }
            CallOutcome::Unsent(Unsent::Refused(refusal)) if refusal.is_transient() => {
                let wait = refusal.retry_after().unwrap_or_default().clamp(RETRY_PAUSES[0], RETRY_PAUSES[1]);
                task.postponed(wait, format!("Approved, and a later poll tries again. The last was told: {refusal}"))
            }
            CallOutcome::Unsent(Unsent::Refused(refusal @ Refusal::InsufficientScope(_))) => {
                not_sent(format!("Not run. {refusal}"))
            }
            CallOutcome::Unsent(Unsent::Refused(refusal)) => not_sent(refusal.to_string()),
            // The task goes on. A poll can be asked nothing, so only a plain call that has taken it over meets a question.
            CallOutcome::Task(_)
            | CallOutcome::Unsent(
                Unsent::Task(_)
                | Unsent::NeedsConfirmation { .. }
                | Unsent::NeedsConfirmationAt(_)
                | Unsent::NeedsLink { .. },
            ) => return,
        };
        self.tasks.release(task, next, None).await;
    }
}

/// The task with an MCP server's questions, which the client answers through `tasks/update`.
fn asking(task: &Task, questions: &Value, state: Option<String>) -> Task {
    if questions.to_string().len() + state.as_ref().map_or(0, String::len) > 2 * MAX_ARGUMENT_BYTES {
        let words = "Not run: the service asks more of the client than a task can keep. Call again.";
        return said(task, Ending::NeedsInput, words.into());
    }
    let number = if let TaskState::Waiting(round) = &task.state { round.number + 1 } else { 1 };
    let questions = questions.as_object().cloned().unwrap_or_default();
    task.moved(
        TaskState::Waiting(Round { number, questions, state, ..Round::default() }),
        "Approved. The service asks for input.",
    )
}
