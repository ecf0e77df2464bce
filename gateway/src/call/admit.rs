//! Takes what a checked call needs in order to run.

use std::sync::Arc;

use aws_lc_rs::hmac;
use http::{HeaderName, HeaderValue};
use serde_json::Value;
use toolberth_table::{Consent, Risk, Stage};

use super::check::{Checked, check, check_reviewable};
use super::facts::CallFacts;
use super::guards::GuardedCall;
use super::outcome::Unsent;
use super::pipeline::Pipeline;
use super::polling::Poller;
use super::refusal::Refusal;
use super::request::CallRequest;
use super::resumption::Resumption;
use super::run::{Admission, Admitted, Rounds, Work};
use super::task::call_task::CallTask;
use super::{account, consent, trial};
use crate::catalog::{Route, ServedTenant};
use crate::credential::{ChosenCredential, CredentialHeaders};
use crate::limits::{Limited, Usage};
use crate::policy::Guard;
use crate::runtime::Permit;
use crate::telemetry::{Control, Record, Trace};
use crate::writes::approval::ConsentError;
use crate::writes::idempotency::{Hold, Reservation, Resumed};

/// The request header that keeps an Envoy proxy from retrying a write, where Envoy trusts the request.
/// `docs/network.md` says when a mesh does.
const NO_RETRIES: (HeaderName, HeaderValue) =
    (HeaderName::from_static("x-envoy-max-retries"), HeaderValue::from_static("0"));

/// Opens a call's audit record, checks the call, and acquires all that it needs in order to run. The returned
/// [`Admission`] no longer borrows the request.
pub fn admit(pipeline: &'static Pipeline, request: CallRequest<'_>, trace: Trace) -> impl Future<Output = Admission> {
    admit_for_task(pipeline, request, trace, None)
}

/// As [`admit`]. With a `task`, the call is a poll's attempt to run that task.
pub(super) async fn admit_for_task(
    pipeline: &'static Pipeline,
    request: CallRequest<'_>,
    trace: Trace,
    mut task: Option<Arc<CallTask>>,
) -> Admission {
    let CallRequest { tenant, caller, name, route, .. } = request;
    let mut record = pipeline.begin_record(tenant, Some(caller), name, route.map(Arc::as_ref), trace).await;
    record.view.clone_from(&request.view.name);
    let mut guarded = None;
    let verdict = acquire(pipeline, request, &mut record, &mut guarded, &mut task).await;
    Admission { pipeline, verdict, record, task, screened: guarded.filter(|call| call.is_seen_at(Stage::Result)) }
}

/// Checks a call, then acquires its idempotency lock, the word of its guards, consent, capacity, rate limits and
/// credential, in that order. The limits come late, so that a call that is refused, replayed or waiting for approval
/// uses none of them. `guarded` is set however the call ends, since a replay's result is screened too. So is
/// `task`, if the call runs a task or may become one.
async fn acquire(
    pipeline: &'static Pipeline,
    mut request: CallRequest<'_>,
    record: &mut Record,
    guarded: &mut Option<Box<GuardedCall>>,
    task: &mut Option<Arc<CallTask>>,
) -> Result<Work, Unsent> {
    let CallRequest { tenant, caller, route, .. } = request;
    let note = |arguments: &Value, digest| {
        if let Some(route) = route {
            note_arguments(record, tenant, route, arguments, digest);
        }
    };
    let Checked { route, fingerprint, mut state, mut backend_request, credential, consent, consent_rule, guards, note } =
        check(&mut request, Some(pipeline), note).await?;
    let tool = &*route.tool;
    *guarded = begin_judging(pipeline, &request, route, record, guards);
    let may_be_parked = request.approval.is_some()
        || guarded.as_ref().is_some_and(|call| call.is_decided_at(Stage::Call))
        || !matches!(consent, Ok(None | Some(Consent::Confirm)));

    // The futures for tasks, idempotency, linking and consent are boxed, so that a plain read does not carry their state.
    let hold = fingerprint.hold(may_be_parked);
    if task.is_none() && request.tasking.is_accepted && (may_be_parked || tool.endpoint.polls()) {
        *task = Box::pin(CallTask::unless_open(pipeline, &request, route, &fingerprint, record)).await?;
    }
    // Look for a stored result before refusing oversized arguments: this may be the retry of an approved call.
    let reservation = match hold {
        Some(hold) => Box::pin(fingerprint.reserve(&pipeline.store, hold)).await?,
        None => None,
    };
    let lock = match reservation {
        Some(Reservation::Own(lock)) => Some(lock),
        Some(Reservation::Resumed(resumed)) => {
            let Resumed { running, mut job, was_left } = *resumed;
            backend_request.prepare_to_resume(&mut job);
            let poller = Poller::new(&request, route);
            let is_keyed = fingerprint.key().is_some();
            return Ok(Work::Resume(Box::new(Resumption { poller, running, job, is_keyed, was_left })));
        }
        None => None,
    };
    let mut consent = consent?.max(request.approval.map(|_| Consent::Approve));
    let mut demanded_by = consent_rule;
    if let Some(call) = guarded.as_ref().filter(|call| call.is_seen_at(Stage::Call))
        && let Some((guard, required)) = Box::pin(call.check_call(pipeline)).await?
    {
        consent = check_reviewable(consent.max(Some(required)), &request.arguments)?;
        demanded_by = if consent == Some(required) { Some(guard) } else { demanded_by };
    }
    if let ChosenCredential::Account(account) = &credential
        && (consent.is_some() || request.dialogue.has_opened_link.is_some())
    {
        Box::pin(account::require_link(pipeline, &request, account)).await?;
    }
    let mut given_consent = None;
    if let Some(kind) = consent {
        match Box::pin(consent::obtain(pipeline, &request, tool, kind, &fingerprint, &mut state, record)).await {
            Ok(given) => given_consent = Some(Box::new(given)),
            Err(unsent) => return Err(Box::pin(without_consent(unsent, demanded_by, task.as_deref(), record)).await),
        }
    }
    if let Some(given_consent) = &given_consent {
        backend_request.date_back(given_consent.asked);
        if given_consent.approver_names.is_some() && !task.as_ref().is_some_and(|task| task.is_run()) {
            let waiting = Box::pin(CallTask::take_over(pipeline, &request, route, &fingerprint, record)).await?;
            *task = waiting.or(task.take());
        }
    }

    let usage = tenant.usage(caller, route);
    let in_flight = take_capacity(pipeline, route, &usage, lock.as_ref().and(hold))?;
    let slot = pipeline.limits.admit(&usage).await?;

    let mut credential = match credential_unless_blocked(pipeline, &request, route, credential).await {
        Ok(credential) => credential,
        Err(unsent) => {
            Box::pin(pipeline.limits.give_back(slot, &usage)).await;
            return Err(unsent);
        }
    };
    credential.context.extend(record.trace.headers().chain(fingerprint.header_for_backend()));
    credential.context.extend((tool.spec.risk != Risk::Read).then_some(NO_RETRIES));
    let rounds = (backend_request.may_ask_for_input())
        .then(|| Box::new(Rounds { sealer: fingerprint.state_sealer(), confirmation: state.confirmation }));
    let poller =
        (tool.endpoint.polls() || backend_request.may_ask_for_input()).then(|| Box::new(Poller::new(&request, route)));
    let tenant = tenant.clone();
    let caller = caller.clone();
    let route = route.clone();
    let mut charge = std::mem::take(&mut request.charge);
    drop(request);
    if !backend_request.keeps_parsed_values() {
        charge.release_parsed();
    }
    Ok(Work::Send(Box::new(Admitted {
        tenant,
        caller,
        route,
        backend_request,
        credential,
        lock,
        given_consent,
        rounds,
        poller,
        note,
        slot,
        _in_flight: in_flight,
        _charge: charge,
    })))
}

/// Takes a place among the service's calls, unless the store lacks room for a record of this `hold`, or a circuit is open.
fn take_capacity(pipeline: &Pipeline, route: &Route, usage: &Usage, hold: Option<Hold>) -> Result<Permit, Unsent> {
    let in_flight = route.bulkhead.calls.take(1).ok_or(Limited::Overloaded)?;
    if let Some(hold) = hold {
        pipeline.limits.check_store_quota(usage, hold.longest())?;
    }
    if route.breakers().iter().all(|breaker| breaker.admits()) {
        Ok(in_flight)
    } else {
        Err(Limited::CircuitOpen.into())
    }
}

/// Obtains a call's credential. The call may have waited for that, its consent or a guard, so blocks are checked again.
async fn credential_unless_blocked(
    pipeline: &'static Pipeline,
    request: &CallRequest<'_>,
    route: &Route,
    chosen: ChosenCredential<'_>,
) -> Result<CredentialHeaders, Unsent> {
    let CallRequest { tenant, caller, .. } = request;
    let credential =
        account::obtain(pipeline, tenant, caller, chosen).await.map_err(|error| account::unsent(request, error))?;
    tenant.blocks.check(caller, route.as_activity())?;
    Ok(credential)
}

/// Ends a call that lacks its consent. It becomes a task if it waits for approval, and its client takes one.
async fn without_consent(
    unsent: Unsent,
    demanded_by: Option<Control>,
    task: Option<&CallTask>,
    record: &mut Record,
) -> Unsent {
    if let Some(control) = demanded_by {
        record.note_control(control);
    }
    if let (Unsent::Refused(Refusal::Consent(ConsentError::Awaiting { id, expires, .. })), Some(task)) = (&unsent, task)
        && let Some(waiting) = task.wait_for_approval(id, *expires).await
    {
        return Unsent::Task(Box::new(waiting));
    }
    unsent
}

/// Starts the trial of any rules that are on one, and keeps what guards will be told of the call, if it may meet any.
fn begin_judging(
    pipeline: &'static Pipeline,
    request: &CallRequest,
    route: &Arc<Route>,
    record: &Record,
    guards: Vec<Arc<Guard>>,
) -> Option<Box<GuardedCall>> {
    let has_trial_rules = request.tenant.trials(route).next().is_some();
    let may_meet_guard = !guards.is_empty() || request.tenant.guards.iter().any(|guard| guard.spec.is_on_trial);
    let facts = (has_trial_rules || may_meet_guard).then(|| CallFacts::new(request, route, record))?;
    if has_trial_rules {
        trial::try_rules(pipeline, facts.clone());
    }
    may_meet_guard.then(|| Box::new(GuardedCall { facts, guards }))
}

/// Adds to a call's audit record the digest of its arguments, the redacted arguments if the policy keeps them, and its
/// target. The target is made from the redacted arguments, so that a hidden value does not show in its path.
pub(super) fn note_arguments(
    record: &mut Record,
    tenant: &ServedTenant,
    route: &Route,
    arguments: &Value,
    digest: hmac::Tag,
) {
    let tool = &route.tool;
    let policy = &tenant.spec.audit;
    let is_write = tool.spec.risk != Risk::Read;
    let is_kept = tool.spec.audits_arguments
        || if is_write { policy.keeps_arguments_of_writes } else { policy.keeps_arguments_of_reads };
    let shown = tenant.audit_redaction.apply(arguments);
    record.note_arguments(digest, Some(&*shown).filter(|_| is_kept));
    record.note_target(tool.endpoint.target_of(&shown));
}
