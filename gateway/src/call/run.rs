//! Sends an admitted call, and records how it ended.

use std::sync::Arc;

use futures::FutureExt;
use http::StatusCode;
use tokio::sync::oneshot;
use toolberth_table::Risk;

use super::account;
use super::guards::GuardedCall;
use super::outcome::{CallOutcome, Unsent};
use super::pipeline::Pipeline;
use super::polling::Poller;
use super::refusal::Refusal;
use super::resumption::Resumption;
use super::rounds::{RoundState, StateSealer};
use super::task::call_task::CallTask;
use crate::backend::{self, Answered, BackendReply, Cause, Ending, Job, Prepared, Rejection, ToolResult};
use crate::catalog::{Route, ServedTenant};
use crate::credential::CredentialHeaders;
use crate::identity::auth::Caller;
use crate::limits::{BodyCharge, ConcurrencySlot};
use crate::runtime::Permit;
use crate::telemetry::{CallId, INTENT_WRITE_TIMEOUT, Record};
use crate::writes::approval::confirm::Confirmation;
use crate::writes::approval::{GivenConsent, SpentConsent};
use crate::writes::idempotency::{self, ASSUMED_CLIENT_TIMEOUT, IdempotencyLock, NotStarted, Running};

/// A call that has been admitted or turned away, with its open audit record.
///
/// Its large parts are boxed, since each step that takes one would otherwise copy it and keep room for it twice.
pub struct Admission {
    pub(super) pipeline: &'static Pipeline,
    pub(super) verdict: Result<Work, Unsent>,
    pub(super) record: Box<Record>,
    /// Set if the call runs a task, or may become one.
    pub(super) task: Option<Arc<CallTask>>,
    /// Set if guards are to see the result.
    pub(super) screened: Option<Box<GuardedCall>>,
}

/// What an admitted call does next: send its request, or resume polling an earlier call's job.
pub enum Work {
    Send(Box<Admitted>),
    Resume(Box<Resumption>),
}

/// An admitted call, with its backend request and all that it holds while it runs. Dropping it gives everything back.
pub struct Admitted {
    pub tenant: Arc<ServedTenant>,
    pub caller: Arc<Caller>,
    pub route: Arc<Route>,
    pub backend_request: Prepared,
    pub credential: CredentialHeaders,
    pub lock: Option<Box<IdempotencyLock>>,
    pub given_consent: Option<Box<GivenConsent>>,
    pub rounds: Option<Box<Rounds>>,
    /// For a call that may make later requests: to follow a job, or to resume an MCP server's stream.
    pub poller: Option<Box<Poller>>,
    /// A note about the arguments, to be added to the call's result.
    pub note: Option<String>,
    pub slot: ConcurrencySlot,
    pub _in_flight: Permit,
    pub _charge: BodyCharge,
}

/// What a call needs to encrypt its [`RoundState`] if the backend asks for another round.
pub struct Rounds {
    pub sealer: StateSealer,
    pub confirmation: Option<Confirmation>,
}

impl Admitted {
    /// Whether the call is a read with no idempotency lock and no consent, which can be cancelled when its client leaves.
    fn is_plain_read(&self) -> bool {
        self.route.tool.spec.risk == Risk::Read && self.lock.is_none() && self.given_consent.is_none()
    }
}

impl Admission {
    pub fn call_id(&self) -> CallId {
        self.record.id
    }

    /// Runs an admitted call to its end, or finishes the audit record of a call that was turned away.
    pub async fn run(mut self) -> CallOutcome {
        let pipeline = self.pipeline;
        let screened = self.screened.take().map(|call| (call, self.record.keep_open()));
        let call_id = self.call_id();
        let task = self.task.clone().filter(|task| task.is_run());
        let mut outcome = self.run_unscreened().await;
        let has_result = outcome.result_mut().is_some();
        if let Some((call, mut finished)) = screened
            && let Some(objection) = Box::pin(call.screen(pipeline, &mut outcome)).await
            && let Ok(mut record) = finished.try_recv()
        {
            objection.note_in(&mut record);
        }
        // A task keeps a result as it came, since guards see it at each poll. A server's questions they see only here.
        if let Some(task) = task.filter(|_| !has_result) {
            Box::pin(task.conclude(&outcome, call_id)).await;
        }
        outcome
    }

    async fn run_unscreened(self) -> CallOutcome {
        let Self { pipeline, verdict, record, task, .. } = self;
        let call_id = record.id;
        let work = match verdict {
            Ok(Work::Send(admitted)) if admitted.is_plain_read() => {
                return send(pipeline, admitted, record, None, task.as_deref()).await.outcome;
            }
            Ok(work) => work,
            Err(unsent) => return keep_result(task.as_deref(), unsent.conclude(record), call_id).await,
        };
        // A write goes on when its client leaves, so that its outcome is known and audited.
        let (client, answer) = oneshot::channel();

        pipeline.tasks.spawn(async move {
            let task = task.as_deref();
            let outcome = match work {
                Work::Send(admitted) => send_once(pipeline, admitted, record, task, || client.is_closed()).await,
                Work::Resume(resumption) => Box::pin(resumption.run(pipeline, record, task)).await,
            };
            drop(client.send(keep_result(task, outcome, call_id).await));
        });
        let stopping = |_| CallOutcome::Answered {
            result: ToolResult::unknown(Cause::Connection, "The gateway is stopping."),
            receipt: None,
        };
        answer.await.unwrap_or_else(stopping)
    }
}

/// Ends the task that a call runs, if any, with the call's result, if it has one.
async fn keep_result(task: Option<&CallTask>, mut outcome: CallOutcome, call_id: CallId) -> CallOutcome {
    if let Some(task) = task.filter(|task| task.is_run() && outcome.result_mut().is_some()) {
        Box::pin(task.conclude(&outcome, call_id)).await;
    }
    outcome
}

/// Sends a call that must run at most once, and stores how it has ended.
async fn send_once(
    pipeline: &'static Pipeline,
    mut admitted: Box<Admitted>,
    mut record: Box<Record>,
    task: Option<&CallTask>,
    has_client_left: impl Fn() -> bool,
) -> CallOutcome {
    let risk = admitted.route.tool.spec.risk;
    let lock = admitted.lock.take().map(|lock| *lock);
    let begun = match admitted.given_consent.take() {
        Some(given_consent) => {
            let begun =
                Box::pin(begin_with_consent(pipeline, &admitted.route, lock, *given_consent, task, &mut record)).await;
            begun.map(|(running, spent)| (running, Some(spent)))
        }
        None => begin(pipeline, risk, lock, &record).await.map(|running| (running, None)),
    };
    let (mut running, spent) = match begun {
        Ok(begun) => begun,
        Err(refusal) => return refuse_late(pipeline, admitted, refusal, record).await,
    };
    let started = record.started();
    let Sent { mut outcome, left_job, ending, status } =
        send(pipeline, admitted, record, Some(&mut running), task).await;
    // The consent is restored before the lock is freed, so that the next call to take the lock finds the consent.
    if let Some(spent) = spent {
        let is_restored = left_job.is_none() && !ending.uses_consent(risk);
        Box::pin(spent.end(ending, status.map(|status| status.as_u16()), is_restored)).await;
    }
    match (&mut outcome, left_job) {
        (_, Some(job)) => Box::pin(running.leave_job(&job)).await,
        (CallOutcome::Answered { result, receipt }, None) => {
            let may_be_missed = has_client_left() || started.elapsed() > ASSUMED_CLIENT_TIMEOUT;
            *receipt = running.finish(risk, result, may_be_missed).await;
        }
        (_, None) => running.release().await,
    }
    outcome
}

/// Audits a write's intent, and marks the call as running. The mark is the last step before sending: once it is made,
/// a gateway that dies leaves the outcome unknown.
async fn begin(
    pipeline: &Pipeline,
    risk: Risk,
    lock: Option<IdempotencyLock>,
    record: &Record,
) -> Result<Running, Refusal> {
    if risk != Risk::Read && pipeline.audit.note_intent(record).await.is_err() {
        if let Some(lock) = lock {
            lock.give_up().await;
        }
        return Err(Refusal::Unrecorded);
    }
    Ok(idempotency::start(&pipeline.store, lock, &[]).await?)
}

/// As [`begin`], and spends the consent and marks the task as sent in the same step as the call. Here the intent comes
/// last, since several calls may reach for one consent, and only the one that gets it has started.
async fn begin_with_consent(
    pipeline: &Pipeline,
    route: &Route,
    lock: Option<IdempotencyLock>,
    given_consent: GivenConsent,
    task: Option<&CallTask>,
    record: &mut Record,
) -> Result<(Running, SpentConsent), Refusal> {
    let tool = &route.tool.spec;
    let longest = idempotency::longest_run(tool.backend.timeout) + INTENT_WRITE_TIMEOUT;
    record.approver = Some(Box::new(given_consent.approver.clone()));
    let (mut changes, spent) = given_consent.spend(&pipeline.store, record.id.as_str(), longest);
    changes.extend(task.and_then(|task| task.mark_as_sent(record.id, longest)));
    let running = match idempotency::start(&pipeline.store, lock, &changes).await {
        Ok(running) => running,
        Err(NotStarted::LostRace) => return Err(spent.explain_loss().await.into()),
        Err(NotStarted::Unavailable) => {
            spent.give_back().await;
            return Err(Refusal::StoreUnavailable);
        }
    };
    if tool.risk != Risk::Read && pipeline.audit.note_intent(record).await.is_err() {
        spent.give_back().await;
        running.release().await;
        return Err(Refusal::Unrecorded);
    }
    Ok((running, spent))
}

/// Refuses a call that was already admitted, and gives back what it took from the limits.
async fn refuse_late(
    pipeline: &Pipeline,
    admitted: Box<Admitted>,
    refusal: Refusal,
    mut record: Box<Record>,
) -> CallOutcome {
    record.approver = None;
    pipeline.limits.give_back(admitted.slot, &admitted.tenant.usage(&admitted.caller, &admitted.route)).await;
    Unsent::Refused(refusal).conclude(record)
}

/// What came of sending a call.
struct Sent {
    outcome: CallOutcome,
    /// An unfinished job, which a repeat of the call can go on waiting for.
    left_job: Option<Box<Job>>,
    ending: Ending,
    status: Option<StatusCode>,
}

/// Sends a call to its backend, and finishes its audit record. A job that it starts is polled, or left to a `task`.
async fn send(
    pipeline: &'static Pipeline,
    admitted: Box<Admitted>,
    mut record: Box<Record>,
    mut running: Option<&mut Running>,
    task: Option<&CallTask>,
) -> Sent {
    let tenant = &admitted.tenant;
    let caller = &admitted.caller;
    let route = &admitted.route;
    let backend_request = &admitted.backend_request;
    let credential = &admitted.credential;
    record.note_sending();
    route.breakers().iter().for_each(|breaker| breaker.note_sending());
    let endpoint = &route.tool.endpoint;
    let room = &route.bulkhead.answer_bytes;
    let cpu_queue = &tenant.capacity.cpu_queue;
    let poller = admitted.poller.as_deref();
    let renew = move || async move { poller?.credential(pipeline).await.ok() }.boxed();
    let mut answered =
        backend::send(&pipeline.sessions, endpoint, backend_request, credential, &renew, room, cpu_queue).await;
    route.breaker.note_end(answered.reply.ending().is_operation_failing());
    route.bulkhead.breaker.note_end(answered.reply.ending().is_service_unreachable());
    if let Some(rejection) = &answered.rejection
        && let (Some(account), BackendReply::Result(result)) =
            (tenant.account_for(caller, &route.tool), &mut answered.reply)
    {
        match rejection {
            Rejection::Token => {
                Box::pin(account::explain_rejection(pipeline, tenant, caller, &account, credential, result)).await;
            }
            Rejection::Scopes(scopes) => {
                Box::pin(account::explain_missing_scopes(pipeline, &account, credential, scopes, result)).await;
            }
        }
    }
    let mut following = None;
    if let (BackendReply::Pending(job), Some(poller)) = (&mut answered.reply, poller) {
        job.request.clone_from(&record.request);
        if let Some(running) = &mut running {
            Box::pin(running.note_job(job)).await;
        }
        if let Some(task) = task {
            following = Box::pin(task.follow(job, record.id)).await;
        }
        if following.is_none() {
            let ended = Box::pin(poller.wait(pipeline, Job::clone(job), &record)).await;
            answered = Answered { status: ended.status.or(answered.status), ..ended };
        }
    }
    let resumable_for = running.and_then(|running| running.job_lifetime());
    let mut ending = answered.reply.ending();
    let mut left_job = None;
    let outcome = match answered.reply {
        BackendReply::Result(mut result) => {
            record.answer_bytes = result.content.bytes();
            result.notes.extend(admitted.note);
            CallOutcome::Answered { result, receipt: None }
        }
        BackendReply::Pending(job) if let Some(task) = following => {
            left_job = Some(job);
            CallOutcome::Task(task)
        }
        BackendReply::Pending(job) => {
            let result = job.at_timeout(endpoint, resumable_for);
            ending = result.ending;
            left_job = Some(job);
            CallOutcome::Answered { result, receipt: None }
        }
        BackendReply::Input { requests, state: upstream } => {
            let rounds = admitted.rounds.filter(|rounds| upstream.is_some() || rounds.confirmation.is_some());
            let state =
                rounds.map(|rounds| rounds.sealer.seal(RoundState { upstream, confirmation: rounds.confirmation }));
            CallOutcome::NeedsInput { questions: requests, state }
        }
        BackendReply::MissingCapabilities(required) => CallOutcome::NeedsCapabilities(required),
    };
    record.note_ending(ending.name(), answered.status);
    record.finish(ending.outcome());
    if ending.is_turned_away() {
        Box::pin(pipeline.limits.give_back(admitted.slot, &tenant.usage(caller, route))).await;
    } else {
        admitted.slot.release().await;
    }
    Sent { outcome, left_job, ending, status: answered.status }
}
