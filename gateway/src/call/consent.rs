//! Gets a risky call its grant, or says what has to happen first.

use std::sync::Arc;

use toolberth_outbound::mcp::CAPABILITIES_KEY;
use toolberth_table::Consent;

use super::{Call, Likeness, Refusal, State};
use crate::Gateway;
use crate::approval::confirm::{self, Confirmation};
use crate::approval::queue::{Queue, Request, Standing};
use crate::approval::{Grant, MAX_ARGUMENT_BYTES};
use crate::audit::Outcome;
use crate::auth;
use crate::catalog::{ServedTenant, ServedTool};
use crate::store::{Unavailable, ms, now_ms};

pub fn check_reviewable(arguments: &serde_json::Value) -> Result<(), Refusal> {
    if arguments.to_string().len() > MAX_ARGUMENT_BYTES {
        return Err(Refusal::arguments(format_args!(
            "a person has to review them, so they may have {MAX_ARGUMENT_BYTES} bytes"
        )));
    }
    Ok(())
}

pub async fn obtain(
    gateway: &Arc<Gateway>,
    call: &Call<'_>,
    tool: &ServedTool,
    kind: Consent,
    likeness: &Likeness<'_>,
    state: &mut State,
) -> Result<Grant, Refusal> {
    check_reviewable(&call.arguments)?;
    match kind {
        Consent::Confirm => confirmed(gateway, call, tool, likeness, state).await,
        Consent::Approve => approved(gateway, call, tool, likeness).await,
    }
}

async fn confirmed(
    gateway: &Arc<Gateway>,
    call: &Call<'_>,
    tool: &ServedTool,
    likeness: &Likeness<'_>,
    state: &mut State,
) -> Result<Grant, Refusal> {
    let refused = |words: &str| Refusal::not_run(Outcome::NotApproved, words, None);
    if !call.is_modern || !confirm::can_be_asked(&call.params["_meta"][CAPABILITIES_KEY]) {
        return Err(refused(
            "the user must confirm this call, and this client cannot ask them: that takes MCP 2026-07-28 with form elicitation. \
             You cannot confirm for them. Do not retry; tell the user.",
        ));
    }
    let answer = confirm::answer(&call.params["inputResponses"]);
    let Some(confirmation) = state.confirmation.as_mut().filter(|asked| asked.is_given || answer.is_some()) else {
        let confirmation = Confirmation::new(call.tenant.spec.approval.expires_after, call.tenant.vault.stamp());
        // Nobody is asked while their answer could not be used.
        gateway.store.get::<String>(&confirmation.key()).await?;
        let state = likeness.state_sealer().seal(State { upstream: None, confirmation: Some(confirmation) });
        return Err(Refusal::ask(confirm::question(&tool.spec, &call.arguments), Some(state)));
    };
    if answer == Some(false) {
        return Err(refused("the user did not confirm this call. Do not repeat it unless they ask."));
    }
    confirmation.is_given = true;
    let is_used = gateway.store.get::<String>(&confirmation.key()).await?.1.is_some();
    let is_own = call.tenant.vault.incarnation(&gateway.store).await?.owns(&confirmation.stamp);
    let grant = confirmation.grant(call.caller.subject().map_or("", |subject| subject)).filter(|_| is_own && !is_used);
    grant.ok_or_else(|| {
        refused("the user's confirmation has expired, or has been used. Call again to ask for a new one.")
    })
}

async fn approved(
    gateway: &Arc<Gateway>,
    call: &Call<'_>,
    tool: &ServedTool,
    likeness: &Likeness<'_>,
) -> Result<Grant, Refusal> {
    let (tenant, identity, now) = (call.tenant, call.caller.identity.as_ref(), now_ms());
    let fingerprint = likeness.fingerprint_with_principal();
    let request = Request {
        id: Request::new_id(&fingerprint),
        fingerprint,
        issuer: identity.map(|identity| identity.issuer.to_string()),
        claims: auth::passed_claims(call.caller, &tenant.spec, &tool.spec),
        caller: identity.map(|identity| identity.subject.to_string()).unwrap_or_default(),
        client: identity.and_then(|identity| identity.client.clone()),
        tool: tool.spec.published_name.clone(),
        namespace: Some(tool.namespace.clone()),
        version: tool.spec.version.clone(),
        risk: tool.spec.risk,
        arguments: call.arguments.clone(),
        approver_scope: tool.spec.approver_scope.clone(),
        stamp: tenant.vault.stamp(),
        requested: now,
        expires: now + ms(tenant.spec.approval.expires_after),
        decision: None,
    };
    // A task of its own, so that a request which is parked is announced even if its client has left.
    let parking = gateway.spawn(park(gateway.clone(), tenant.clone(), request, likeness.fingerprint()));
    let (outcome, words) = match parking.await.ok().flatten().ok_or(Unavailable)?? {
        Standing::Granted(grant) => return Ok(grant),
        Standing::Waiting { request, .. } => {
            let words = format!(
                "a second person must approve this call. Request {} waits until {}. Tell the user; once it is approved, call again with \
                 exactly the same arguments.",
                request.id,
                crate::approval::api::time(request.expires)
            );
            (Outcome::AwaitingApproval, words)
        }
        Standing::Denied(decision) => {
            let reason = decision.reason.map(|reason| format!(" Their reason: {reason:?}.")).unwrap_or_default();
            (
                Outcome::NotApproved,
                format!("an approver has denied this call.{reason} Do not repeat it; tell the user."),
            )
        }
        Standing::Full => (Outcome::NotApproved, "too many calls are waiting for approval. Tell the user.".to_owned()),
    };
    Err(Refusal::not_run(outcome, words, None))
}

async fn park(
    gateway: Arc<Gateway>,
    tenant: Arc<ServedTenant>,
    request: Request,
    plain_fingerprint: String,
) -> Result<Standing, Unavailable> {
    let standing = Queue::open(&gateway.store, &tenant.vault).await?.submit(request, &plain_fingerprint).await?;
    if let Standing::Waiting { request, is_new: true } = &standing {
        gateway.metrics.approvals.with_label_values(&["requested"]).inc();
        tenant.webhook.iter().for_each(|webhook| webhook.announce(&tenant.name, request));
    }
    Ok(standing)
}
