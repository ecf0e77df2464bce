//! Every check that can be made from the request alone, in order. None changes a record, uses a limit or sends anything.

use std::sync::Arc;

use aws_lc_rs::hmac;
use serde_json::Value;
use toolberth_table::{Consent, Risk, Stage};

use super::fingerprint::{Fingerprint, may_be_repeat};
use super::pipeline::Pipeline;
use super::refusal::Refusal;
use super::request::CallRequest;
use super::rounds::RoundState;
use crate::backend::{self, Prepared, Relaying};
use crate::catalog::{Route, ServedTool, guards_for};
use crate::credential::{self, ChosenCredential, CredentialSources};
use crate::policy::{Activity, ArgumentError, Coercion, Guard, Misfit};
use crate::telemetry::Control;
use crate::writes::approval::{MAX_ARGUMENT_BYTES, is_reviewable};

/// A tool call that has passed every check that needs only the request, with its backend request prepared.
pub struct Checked<'a> {
    pub route: &'a Arc<Route>,
    pub fingerprint: Fingerprint<'a>,
    /// The state that the client has carried over from the earlier rounds of this call.
    pub state: RoundState,
    pub backend_request: Prepared,
    pub credential: ChosenCredential<'a>,
    /// The consent that the call needs, or why it cannot get any. A replay needs none, so an error here does not yet
    /// end the call.
    pub consent: Result<Option<Consent>, Refusal>,
    /// The rule that asks for that consent, if it is not the tool's risk.
    pub consent_rule: Option<Control>,
    /// The enforced guards that apply to the call, its result or both.
    pub guards: Vec<Arc<Guard>>,
    /// A note for the result of a write, about null arguments that were dropped.
    pub note: Option<String>,
}

/// Runs every check of a tool call that needs only the request, and prepares the backend request.
///
/// The arguments are left in `request` as they will be sent. `on_valid_arguments` sees them, and their keyed digest,
/// even if a later check fails. With a `pipeline`, a caller who is over a rate limit is refused before any heavy work.
pub async fn check<'a>(
    request: &mut CallRequest<'a>,
    pipeline: Option<&Pipeline>,
    on_valid_arguments: impl FnOnce(&Value, hmac::Tag),
) -> Result<Checked<'a>, Refusal> {
    let tenant = request.tenant;
    let caller = request.caller;
    let route = check_access(request).map_err(|refusal| match (refusal, request.flaw.take()) {
        // A dispatcher that was given no tool's name has none to find.
        (Refusal::UnknownTool(_), Some(flaw @ Refusal::Arguments(ArgumentError::NoToolNamed(_)))) => flaw,
        (refusal, _) => refusal,
    })?;
    let tool = &*route.tool;
    let cpu_queue = &tenant.capacity.cpu_queue;
    let mut policy = tool.argument_policy(cpu_queue).await?.ok_or(ArgumentError::FaultySchema)?;
    policy.is_ruled |= tenant.reads_arguments(route);
    if let Some(mirrors) = request.mirrors {
        mirrors.check(&policy.schemas.input.mirrored, &request.arguments).map_err(Refusal::Contradictory)?;
    }
    if let Some(flaw) = request.flaw.take() {
        return Err(flaw);
    }

    let is_heavy = policy.is_heavy(&request.arguments);
    let over_limit = pipeline.filter(|_| is_heavy).and_then(|pipeline| {
        Some((pipeline.limits.check_without_counting(&tenant.usage(caller, route)).err()?, &*pipeline.store))
    });
    // A call over its rate limit is not refused yet if it may repeat an earlier call: a repeat uses no limit and must
    // learn how the first call ended, and only validated arguments can identify it.
    let over_limit = match over_limit {
        Some((limited, _)) if !may_be_repeat(request, tool) => return Err(limited.into()),
        other => other,
    };
    let coercion = Coercion::new(request.has_whole_float);
    let null_use = |name: &str| tool.endpoint.null_use(name);
    let (valid, coercion) = cpu_queue
        .offload_if(is_heavy, || policy.validate(caller, request.arguments.take(), coercion, null_use))
        .await??;
    request.arguments = valid;
    tenant.capacity.parsed_bodies.add_at_once(&mut request.charge, coercion.decoded_bytes)?;
    let is_heavy = is_heavy || (coercion.decoded_bytes > 0 && policy.is_heavy(&request.arguments));
    let digest = tenant.digest_of(&request.arguments);
    let fingerprint = Fingerprint::of(request, tool, digest)?;
    if let Some((limited, store)) = over_limit
        && !Box::pin(fingerprint.may_have_record(store)).await
    {
        return Err(limited.into());
    }
    if policy.is_ruled {
        cpu_queue.offload_if(is_heavy, || tenant.check_arguments(caller, route, &policy, &request.arguments)).await??;
    }
    let is_redaction_heavy = is_heavy && !tenant.audit_redaction.is_empty();
    cpu_queue.offload_if(is_redaction_heavy, || on_valid_arguments(&request.arguments, digest)).await?;

    let mut state = match request.dialogue.state {
        Some(sealed) => fingerprint.state_sealer().open(sealed).ok_or(Refusal::StaleState)?,
        None => RoundState::default(),
    };
    let guards = if tenant.guards.is_empty() {
        Vec::new()
    } else {
        let select = || guards_for(tenant.enforced_guards(), caller, route, &request.arguments);
        Box::pin(cpu_queue.offload_if(is_heavy, select)).await?
    };
    let backend_request = backend::prepare(&tool.endpoint, &request.arguments, || Relaying {
        owner: fingerprint.session_owner(),
        mirrored: policy.schemas.mirrored_for_server(),
        capabilities: request.dialogue.capabilities.cloned(),
        input_responses: request.dialogue.answers.cloned(),
        state: state.upstream.take(),
        progress: request.dialogue.progress.take(),
        hides_progress_text: guards.iter().any(|guard| guard.sees(Stage::Result)),
    })?;
    let credential = choose_credential(request, tool)?;
    let needed = if tenant.has_consent_rules(route) {
        Box::pin(cpu_queue.offload_if(is_heavy, || tenant.consent_for(caller, route, &request.arguments))).await?
    } else {
        tenant.consent_for_risk(route)
    };
    let consent = check_reviewable(needed.consent, &request.arguments);
    let note = (tool.spec.risk != Risk::Read).then(|| coercion.note_of_nulls()).flatten();
    Ok(Checked {
        route,
        fingerprint,
        state,
        backend_request,
        credential,
        consent,
        consent_rule: needed.rule,
        guards,
        note,
    })
}

/// Refuses arguments that are too large for a person to review, if the call needs consent.
pub fn check_reviewable(needed: Option<Consent>, arguments: &Value) -> Result<Option<Consent>, Refusal> {
    if needed.is_some() && !is_reviewable(arguments) {
        let problem = format!("a person has to review them, so they may have {MAX_ARGUMENT_BYTES} bytes");
        return Err(ArgumentError::Invalid(Misfit::new(None, "size", problem)).into());
    }
    Ok(needed)
}

/// Runs only the steps of [`check`] that do not depend on the call's arguments.
pub async fn check_without_arguments(request: &CallRequest<'_>) -> Result<(), Refusal> {
    let tool = &*check_access(request)?.tool;
    let policy = tool.argument_policy(&request.tenant.capacity.cpu_queue).await?.ok_or(ArgumentError::FaultySchema)?;
    policy.check_caller(request.caller)?;
    choose_credential(request, tool).map(drop)
}

/// Checks that the caller may use the tool, by blocks, scopes, the tenant's rules, risk and sunset, and returns its route.
pub fn check_access<'a>(
    &CallRequest { tenant, view, caller, name, route, max_risk, .. }: &CallRequest<'a>,
) -> Result<&'a Arc<Route>, Refusal> {
    tenant.blocks.check(caller, Activity::Use)?;
    if !tenant.has_scopes(caller, route.map(Arc::as_ref)) {
        let needed = tenant.needed_scopes(route.map(Arc::as_ref));
        return Err(Refusal::InsufficientScope(view.challenges.insufficient_scope(caller, needed)));
    }
    let route = route.ok_or_else(|| Refusal::UnknownTool(name.to_owned()))?;
    tenant.check_rules(caller, route).map_err(Refusal::TenantRule)?;
    let tool = &route.tool.spec;
    if route.status.is_risk_refused {
        return Err(Refusal::RiskRefused { tool: name.to_owned(), risk: tool.risk, tenant: tenant.name.clone() });
    }
    // A block of some tools comes after scopes and rules, so that it tells nobody of a tool that they cannot see.
    tenant.blocks.check(caller, route.as_activity())?;
    if route.is_retired() {
        return Err(Refusal::Retired(tool.clone()));
    }
    if tool.risk > max_risk {
        return Err(Refusal::RiskAboveRequest { tool: name.to_owned(), risk: tool.risk });
    }
    Ok(route)
}

/// Decides which credential a call presents to the tool's backend, without yet fetching any token.
pub fn choose_credential<'a>(
    &CallRequest { tenant, view, caller, token, .. }: &CallRequest<'a>,
    tool: &'a ServedTool,
) -> Result<ChosenCredential<'a>, Refusal> {
    let sources = CredentialSources {
        signer: &tenant.signer,
        token_endpoints: &tenant.token_endpoints,
        destinations: &tenant.destinations,
        account_at: &|destination| tenant.account_of(caller, destination),
        api_key: tool.api_key.as_ref(),
        namespace: &tool.namespace,
    };
    credential::choose(&tool.spec.backend.credential, &sources, caller, token)
        .map_err(|error| Refusal::for_credential(view, error))
}
