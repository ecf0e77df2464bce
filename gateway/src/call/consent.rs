//! Gets a risky call its consent, or says what has to happen first.

use std::sync::Arc;

use serde_json::value::to_raw_value;
use toolberth_table::Consent;

use super::fingerprint::Fingerprint;
use super::outcome::Unsent;
use super::page_wait::PageWait;
use super::pipeline::Pipeline;
use super::request::CallRequest;
use super::request_events::{announce_expiry, announce_request};
use super::rounds::RoundState;
use crate::catalog::{ServedTenant, ServedTool};
use crate::identity::auth;
use crate::limits::Limited;
use crate::policy::Activity;
use crate::runtime::{ms, now_ms};
use crate::store::{Store, Unavailable};
use crate::telemetry::Record;
use crate::writes::approval::confirm::Confirmation;
use crate::writes::approval::{ApprovalRequest, ApprovalStatus, ConsentError, GivenConsent, ParkedCall, RequestState};

/// How many approvals by blocked people one call may have, before it is taken as for a full queue.
const MAX_BLOCKED_APPROVALS: usize = 8;

/// Obtains the confirmation or approval that a call needs, or returns what has to happen first.
pub async fn obtain(
    pipeline: &'static Pipeline,
    call: &CallRequest<'_>,
    tool: &ServedTool,
    kind: Consent,
    fingerprint: &Fingerprint<'_>,
    state: &mut RoundState,
    record: &mut Record,
) -> Result<GivenConsent, Unsent> {
    match kind {
        _ if let Some(id) = call.approval => use_approval(&pipeline.store, call, tool, fingerprint, id, record).await,
        Consent::Confirm
            if call.dialogue.can_confirm && !was_asked_in_console(&pipeline.store, call, fingerprint).await? =>
        {
            record.waits_until = Some(now_ms() + ms(call.tenant.spec.approval.expires_after));
            confirm_through_client(&pipeline.store, call, tool, fingerprint, state).await
        }
        // A caller who cannot sign in to the console could never confirm there, so the call is not queued.
        Consent::Confirm if !call.tenant.can_sign_in(call.caller) => Err(ConsentError::CannotAsk.into()),
        Consent::Confirm if call.dialogue.has_opened_page == Some(false) => Err(ConsentError::Declined.into()),
        Consent::Confirm | Consent::Approve => {
            obtain_through_queue(pipeline, call, tool, kind, fingerprint, record).await
        }
    }
}

/// Whether the caller has already been asked in the console to confirm this call. They must then answer there, whatever
/// their client later says that it can do.
async fn was_asked_in_console(
    store: &Arc<Store>,
    call: &CallRequest<'_>,
    fingerprint: &Fingerprint<'_>,
) -> Result<bool, Unavailable> {
    if !call.tenant.can_sign_in(call.caller) {
        return Ok(false);
    }
    call.tenant.approvals(store).await?.has_confirmation(&fingerprint.with_principal()).await
}

/// Gets the user's confirmation through their MCP client: the first round returns the question, and the next round
/// turns a yes into the single-use consent.
async fn confirm_through_client(
    store: &Store,
    call: &CallRequest<'_>,
    tool: &ServedTool,
    fingerprint: &Fingerprint<'_>,
    state: &mut RoundState,
) -> Result<GivenConsent, Unsent> {
    let answer = call.dialogue.confirmation;
    let Some(confirmation) = state.confirmation.as_mut().filter(|asked| asked.is_given || answer.is_some()) else {
        let confirmation = Confirmation::new(call.tenant.spec.approval.expires_after, call.tenant.vault.stamp());
        // This read fails if the store is unavailable, so that the user is not asked for an answer that could not be
        // used.
        store.get::<String>(&confirmation.key()).await?;
        let state = fingerprint.state_sealer().seal(RoundState { upstream: None, confirmation: Some(confirmation) });
        return Err(Unsent::NeedsConfirmation { question: Confirmation::question(&tool.spec, &call.arguments), state });
    };
    if answer == Some(false) {
        return Err(ConsentError::Declined.into());
    }
    confirmation.is_given = true;
    let is_used = store.get::<String>(&confirmation.key()).await?.1.is_some();
    let is_own = call.tenant.vault.tenant_instance(store).await?.owns(&confirmation.stamp);
    let given_consent = confirmation.given_consent(call.caller.signature()).filter(|_| is_own && !is_used);
    Ok(given_consent.ok_or(ConsentError::ConfirmationSpent)?)
}

/// The consent of the request with this id, which must have been made for this very call.
async fn use_approval(
    store: &Arc<Store>,
    call: &CallRequest<'_>,
    tool: &ServedTool,
    fingerprint: &Fingerprint<'_>,
    id: &str,
    record: &mut Record,
) -> Result<GivenConsent, Unsent> {
    let tenant = call.tenant;
    let queue = tenant.approvals(store).await?;
    let loaded = queue.load(id).await?.ok_or(ConsentError::Expired)?;
    // The console takes the id from a form, so anyone could otherwise put records into another person's request.
    let is_own = call.caller.subject().is_some_and(|subject| **subject == *loaded.story.call.caller);
    record.request = is_own.then(|| id.to_owned());
    let is_for_this_call = loaded.open_request().is_none_or(|request| {
        let mut own = fingerprints(tenant, fingerprint.with_principal()).chain([fingerprint.of_call()]);
        own.any(|own| own == request.fingerprint)
            && (request.call.kind, &request.call.approver_scope) == (Consent::Approve, &tool.spec.approver_scope)
    });
    match queue.status(loaded) {
        _ if !is_for_this_call => Err(ConsentError::Void.into()),
        ApprovalStatus::Given(given_consent) if is_by_blocked_person(tenant, &given_consent) => {
            Err(ConsentError::Void.into())
        }
        status => consent_or_obstacle(tenant, status),
    }
}

/// Submits a call to the approval queue, where someone decides it in the console or through the API. Returns the consent
/// if the call has been approved or confirmed, and otherwise why it cannot run.
async fn obtain_through_queue(
    pipeline: &'static Pipeline,
    call: &CallRequest<'_>,
    tool: &ServedTool,
    kind: Consent,
    fingerprint: &Fingerprint<'_>,
    record: &mut Record,
) -> Result<GivenConsent, Unsent> {
    let tenant = call.tenant;
    let request = request_for(call, tool, kind, fingerprint);
    let target = record.target().map(str::to_owned);
    let mut status = submit_past_blocked_approvers(pipeline, tenant, request, target, fingerprint.of_call()).await?;
    record.request = status.request_id().map(str::to_owned);
    if let ApprovalStatus::Waiting { story, .. } = &status {
        record.waits_until = Some(story.expires);
    }
    if kind == Consent::Confirm && call.dialogue.has_opened_page == Some(true) {
        status = wait_for_answer(&pipeline.store, tenant, status).await?;
    } else if let ApprovalStatus::Waiting { story, is_new: true } = &status
        && let Some(link) = tenant.link_to_request(&story.call.id)
        && kind == Consent::Confirm
        && call.dialogue.can_open_pages
    {
        // The client is asked to open the confirmation page only for a new request, or each retry by the model would
        // interrupt the person again.
        return Err(Unsent::NeedsConfirmationAt(link));
    }
    consent_or_obstacle(tenant, status)
}

fn request_for(call: &CallRequest, tool: &ServedTool, kind: Consent, fingerprint: &Fingerprint) -> ApprovalRequest {
    let CallRequest { tenant, caller, arguments, .. } = call;
    let identity = caller.identity.as_ref();
    let approval = &tenant.spec.approval;
    let now = now_ms();
    let parked = ParkedCall {
        // The queue gives the id.
        id: String::new(),
        kind,
        caller: identity.map(|identity| identity.subject.to_string()).unwrap_or_default(),
        issuer: identity.map(|identity| identity.issuer.to_string()),
        client: identity.and_then(|identity| identity.client.clone()),
        caller_name: caller.audited.name.clone(),
        application: caller.audited.application.clone(),
        tool: tool.spec.published_name.clone(),
        namespace: Some(tool.namespace.clone()),
        version: tool.spec.version.clone(),
        risk: tool.spec.risk,
        approver_scope: tool.spec.approver_scope.clone(),
        stamp: tenant.vault.stamp(),
        requested: now,
    };
    ApprovalRequest {
        call: parked,
        fingerprint: fingerprint.with_principal(),
        claims: auth::passed_claims(caller, &tenant.spec, &tool.spec),
        arguments: to_raw_value(arguments).expect("plain data"),
        expires: now + ms(approval.wait_for.unwrap_or(approval.expires_after)),
        decision: None,
    }
}

fn consent_or_obstacle(tenant: &ServedTenant, status: ApprovalStatus) -> Result<GivenConsent, Unsent> {
    let obstacle = match status {
        ApprovalStatus::Given(given_consent) => return Ok(given_consent),
        ApprovalStatus::Waiting { story, .. } => match (story.call.kind, tenant.link_to_request(&story.call.id)) {
            (Consent::Confirm, Some(link)) => ConsentError::AwaitingConfirmation { expires: story.expires, link },
            (Consent::Confirm, None) => ConsentError::CannotAsk,
            (Consent::Approve, link) => ConsentError::Awaiting { id: story.call.id, expires: story.expires, link },
        },
        ApprovalStatus::Over(story) => ConsentError::of_ended(&story).unwrap_or(ConsentError::UsedByAnother),
        ApprovalStatus::Full => ConsentError::QueueFull,
        ApprovalStatus::Rationed(wait) => return Err(Limited::Churn(wait).into()),
    };
    Err(obstacle.into())
}

/// The fingerprints under which a call may have requests: its own, and one more for each approval by a blocked person.
fn fingerprints(tenant: &ServedTenant, first: String) -> impl Iterator<Item = String> {
    std::iter::successors(Some(first), |last| Some(hex::encode(tenant.digest_of(last)))).take(MAX_BLOCKED_APPROVALS + 1)
}

fn is_by_blocked_person(tenant: &ServedTenant, given_consent: &GivenConsent) -> bool {
    given_consent
        .approver_names
        .as_ref()
        .is_some_and(|names| tenant.blocks.check_names(|| names, Activity::Use).is_err())
}

/// Submits a request, and returns its status. An approval by someone who is now shut out does not count. It is kept for
/// when the block is lifted, so the call then gets a request of its own beside it, which others can decide.
async fn submit_past_blocked_approvers(
    pipeline: &'static Pipeline,
    tenant: &Arc<ServedTenant>,
    request: ApprovalRequest,
    target: Option<String>,
    plain_fingerprint: String,
) -> Result<ApprovalStatus, Unavailable> {
    let mut plain_fingerprint = Some(plain_fingerprint);
    for fingerprint in fingerprints(tenant, request.fingerprint.clone()) {
        let plain_fingerprint = plain_fingerprint.take().unwrap_or_else(|| fingerprint.clone());
        let request = ApprovalRequest { fingerprint, ..request.clone() };
        // The request is queued in a task of its own, so that the webhook hears of it even if the client has left.
        let parking = submit_and_announce(pipeline, tenant.clone(), request, target.clone(), plain_fingerprint);
        match pipeline.tasks.spawn(parking).await.ok().flatten().ok_or(Unavailable)?? {
            ApprovalStatus::Given(given_consent) if is_by_blocked_person(tenant, &given_consent) => {}
            status => return Ok(status),
        }
    }
    Ok(ApprovalStatus::Full)
}

/// Polls the approval queue for a short time, while the user decides on the console's confirmation page. With too many
/// calls waiting already, it returns at once, and the model is told to call again.
async fn wait_for_answer(
    store: &Arc<Store>,
    tenant: &Arc<ServedTenant>,
    mut status: ApprovalStatus,
) -> Result<ApprovalStatus, Unsent> {
    let Some(_waiting) = tenant.capacity.waiting.take(1) else { return Ok(status) };
    let queue = tenant.approvals(store).await?;
    let wait = PageWait::start();
    while let ApprovalStatus::Waiting { story, .. } = &status
        && wait.sleep_unless_expired().await
    {
        let loaded = queue.load(&story.call.id).await?.filter(|loaded| loaded.story.state() != RequestState::Expired);
        status = queue.status(loaded.ok_or(ConsentError::ConfirmationSpent)?);
    }
    Ok(status)
}

/// Stores a request in the approval queue, and announces it if it is new.
async fn submit_and_announce(
    pipeline: &'static Pipeline,
    tenant: Arc<ServedTenant>,
    request: ApprovalRequest,
    target: Option<String>,
    plain_fingerprint: String,
) -> Result<ApprovalStatus, Unavailable> {
    let mut expired = Vec::new();
    let status =
        tenant.approvals(&pipeline.store).await?.submit(request, target, &plain_fingerprint, &mut expired).await;
    for story in &expired {
        announce_expiry(pipeline, &tenant, story).await;
    }
    if let Ok(ApprovalStatus::Waiting { story, is_new: true }) = &status {
        announce_request(pipeline, &tenant, story);
    }
    status
}
