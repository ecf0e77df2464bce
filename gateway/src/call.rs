//! The path of every tool call, top to bottom. The caller is already authenticated.

mod consent;
mod refusal;
mod repeat;
mod sameness;
mod state;

use std::sync::Arc;

use http::HeaderMap;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolberth_outbound::mcp::CAPABILITIES_KEY;
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::{Risk, Target};

use crate::approval::Grant;
use crate::approval::confirm::{self, Confirmation};
use crate::audit::{Outcome, Record};
use crate::auth::Caller;
use crate::backend::{self, Answered, Effect, Prepared, Relaying, Reply};
use crate::capacity::Taken;
use crate::catalog::{Route, Schemas, ServedTenant, ServedTool};
use crate::credential::Presented;
use crate::limits::Slot;
use crate::mcp::{self, RpcError};
use crate::once::{self, Claim};
use crate::schedule::compute;
use crate::tool_result::{Conclusion, ToolResult};
use crate::{Gateway, arguments, policy};
pub use consent::check_reviewable;
pub use refusal::Refusal;
use sameness::Likeness;
use state::{State, StateSealer};

pub struct Call<'a> {
    pub tenant: &'a Arc<ServedTenant>,
    pub caller: &'a Arc<Caller>,
    pub name: &'a str,
    /// The version that the name means for this caller.
    pub route: Option<&'a Arc<Route>>,
    pub arguments: Value,
    /// The message held a number that parsing has rounded.
    pub is_rounded: bool,
    pub headers: &'a HeaderMap,
    pub params: &'a Value,
    pub is_modern: bool,
    pub progress: Option<mpsc::Sender<Value>>,
}

pub struct Admitted {
    tenant: Arc<ServedTenant>,
    caller: Arc<Caller>,
    route: Arc<Route>,
    request: Prepared,
    credential: Presented,
    claim: Option<Box<Claim>>,
    grant: Option<Box<Grant>>,
    rounds: Option<Box<Rounds>>,
    slot: Slot,
    in_flight: Taken,
}

/// What it takes to seal the state of a call that needs another round.
struct Rounds {
    sealer: StateSealer,
    confirmation: Option<Confirmation>,
}

/// Every check, in order. The limits are late, so that a call that is refused, replayed or parked uses none of them.
pub async fn admit(gateway: &Arc<Gateway>, mut call: Call<'_>, record: &mut Record) -> Result<Admitted, Refusal> {
    let Call { tenant, caller, name, headers, params, is_modern, .. } = call;
    let route = resolve(&call)?;
    let tool = &*route.tool;
    let schemas = tool.schemas().await.ok_or_else(Refusal::faulty)?;

    if is_modern {
        mcp::check_mirrored(headers, &schemas.input.mirrored, &call.arguments)
            .map_err(|error| Refusal::error(Outcome::InvalidRequest, error))?;
    }
    if call.is_rounded {
        return Err(Refusal::rounded());
    }
    let is_heavy = arguments::is_heavy(tool, &schemas.input, &call.arguments);
    call.arguments = compute(is_heavy, || judge(tool, schemas, caller, call.arguments.take())).await?;
    let likeness = Likeness::of(&call, tool, record.note_arguments(&call.arguments))?;

    let mut state = match params.get("requestState") {
        Some(sealed) => {
            sealed.as_str().and_then(|sealed| likeness.state_sealer().open(sealed)).ok_or_else(Refusal::stale_state)?
        }
        None => State::default(),
    };
    let relaying = || Relaying {
        tenant_id: tenant.id,
        subject: caller.subject().cloned(),
        principal: likeness.principal(),
        capabilities: is_modern.then(|| params["_meta"][CAPABILITIES_KEY].clone()),
        input_responses: params.get("inputResponses").filter(|responses| confirm::answer(responses).is_none()).cloned(),
        state: state.upstream.take(),
        progress: call.progress.take(),
    };
    let request = backend::prepare(tool, &call.arguments, relaying).map_err(Refusal::arguments)?;
    let no_credential = |error| Refusal::no_credential(tenant, &error);
    let credential = gateway.credentials.choose(tenant, caller, tool, headers).map_err(no_credential)?;

    // Boxed, so that a plain read does not carry their state.
    let hold = likeness.hold();
    let claim = if let Some(hold) = hold { Box::pin(likeness.reserve(&gateway.store, hold)).await? } else { None };
    let grant = match tenant.spec.approval.needed_for(tool.spec.risk) {
        Some(kind) => {
            Some(Box::new(Box::pin(consent::obtain(gateway, &call, tool, kind, &likeness, &mut state)).await?))
        }
        None => None,
    };
    let in_flight = route.lane.calls.take(1).ok_or_else(Refusal::overloaded)?;
    if let Some(hold) = claim.as_ref().and(hold) {
        gateway.limits.ration(tenant, caller, hold.longest()).map_err(Refusal::over_ration)?;
    }
    if !route.breakers().iter().all(|breaker| breaker.admits()) {
        return Err(Refusal::circuit_open());
    }
    let slot = gateway.limits.admit(tenant, caller, route).await.map_err(|limited| Refusal::limited(name, &limited))?;

    let mut credential = match gateway.credentials.obtain(credential).await {
        Ok(credential) => credential,
        Err(error) => {
            Box::pin(gateway.limits.give_back(slot, tenant, caller, route)).await;
            return Err(no_credential(error));
        }
    };
    credential.context.extend(record.trace.headers().chain(likeness.header_for_backend()));
    let rounds = matches!(request, Prepared::Mcp(_))
        .then(|| Box::new(Rounds { sealer: likeness.state_sealer(), confirmation: state.confirmation }));
    Ok(Admitted {
        tenant: tenant.clone(),
        caller: caller.clone(),
        route: route.clone(),
        request,
        credential,
        claim,
        grant,
        rounds,
        slot,
        in_flight,
    })
}

/// The tool, if it is one that this caller would find in the list.
fn resolve<'a>(&Call { tenant, caller, name, route, .. }: &Call<'a>) -> Result<&'a Arc<Route>, Refusal> {
    if !tenant.has_scopes(caller, route.map(Arc::as_ref)) {
        let challenge = tenant.challenges.insufficient_scope(tenant.needed_scopes(route.map(Arc::as_ref)));
        return Err(Refusal::error(Outcome::InsufficientScope, challenge));
    }
    let route = route.ok_or_else(|| Refusal::unknown_tool(name))?;
    tenant.check_rules(caller, route)?;
    if route.standing.is_risk_refused {
        return Err(Refusal::risk(name, route.tool.spec.risk, &tenant.name));
    }
    if route.is_retired() { Err(Refusal::retired(&route.tool.spec)) } else { Ok(route) }
}

/// The arguments as they will be sent, if the schema and the rules admit them.
pub fn judge(tool: &ServedTool, schemas: &Schemas, caller: &Caller, arguments: Value) -> Result<Value, Refusal> {
    let mut arguments = arguments::check(&schemas.input, arguments).map_err(Refusal::arguments)?;
    if let Some(schema) = &schemas.service {
        arguments = arguments::check(schema, arguments).map_err(Refusal::outdated)?;
    }
    policy::fix_arguments(tool, schemas.fixed.as_ref(), caller, &mut arguments)?;
    if !tool.rules.is_empty() {
        if let (Target::Http(operation), Some(arguments)) = (&tool.spec.backend.target, arguments.as_object_mut()) {
            arguments.retain(|name, value| !value.is_null() || operation.sends_null(name));
        }
        tool.rules.check(&[(CALLER, caller.variable()), (ARGUMENTS, &(&arguments).into())])?;
    }
    Ok(arguments)
}

pub async fn run(
    gateway: Arc<Gateway>,
    admission: Result<Admitted, Refusal>,
    record: Record,
) -> Result<Conclusion, RpcError> {
    let admitted = match admission {
        Ok(admitted) => admitted,
        Err(refusal) => return refusal.conclude(record),
    };
    if admitted.route.tool.spec.risk == Risk::Read && admitted.claim.is_none() {
        return send(&gateway, admitted, record).await.1;
    }
    // A write goes on when its client leaves, so that its outcome is known and audited.
    let (client, answer) = oneshot::channel();
    let own = gateway.clone();
    gateway.spawn(async move {
        let conclusion = send_once(&own, admitted, record, || client.is_closed()).await;
        drop(client.send(conclusion));
    });
    answer.await.unwrap_or_else(|_| Ok(Conclusion::Result(ToolResult::in_doubt("The gateway is stopping."))))
}

async fn send_once(
    gateway: &Gateway,
    mut admitted: Admitted,
    mut record: Record,
    has_client_left: impl Fn() -> bool,
) -> Result<Conclusion, RpcError> {
    let (claim, grant, is_read) = (
        admitted.claim.take().map(|claim| *claim),
        admitted.grant.take().map(|grant| *grant),
        admitted.route.tool.spec.risk == Risk::Read,
    );
    let approver = grant.as_ref().map(|grant| grant.approver.clone());
    let running = match once::start(&gateway.store, claim, grant).await {
        Ok(running) => running,
        Err(failure) => return refuse_late(gateway, admitted, failure.into(), record).await,
    };
    record.approver = approver;
    if !is_read && gateway.audit.note_intent(&record).await.is_err() {
        running.call_off().await;
        return refuse_late(gateway, admitted, Refusal::unrecorded(), record).await;
    }
    let started = record.started();
    let (effect, mut conclusion) = send(gateway, admitted, record).await;
    if let Ok(Conclusion::Result(result)) = &mut conclusion {
        let may_be_missed = has_client_left() || started.elapsed() > once::CLIENT_PATIENCE;
        let effect = if is_read && result.is_error { Effect::None } else { effect };
        result.receipt = running.finish(effect, result, may_be_missed).await;
    } else {
        running.call_off().await;
    }
    conclusion
}

/// Refuses a call that the limits have already counted.
async fn refuse_late(
    gateway: &Gateway,
    admitted: Admitted,
    refusal: Refusal,
    record: Record,
) -> Result<Conclusion, RpcError> {
    gateway.limits.give_back(admitted.slot, &admitted.tenant, &admitted.caller, &admitted.route).await;
    refusal.conclude(record)
}

async fn send(gateway: &Gateway, admitted: Admitted, mut record: Record) -> (Effect, Result<Conclusion, RpcError>) {
    let Admitted { route, request, credential, rounds, slot, in_flight: _in_flight, .. } = admitted;
    record.note_sending();
    let Answered { outcome, status, effect, reply } = backend::send(&gateway.links, &route, request, &credential).await;
    record.backend_status = status;
    record.finish(outcome);
    slot.release().await;
    let conclusion = match reply {
        Reply::Result(result) => Ok(Conclusion::Result(result)),
        Reply::Input { requests, state: upstream } => {
            let rounds = rounds.filter(|rounds| upstream.is_some() || rounds.confirmation.is_some());
            let state = rounds.map(|rounds| rounds.sealer.seal(State { upstream, confirmation: rounds.confirmation }));
            Ok(Conclusion::InputRequired { requests, state })
        }
        Reply::Error(error) => Err(error),
    };
    (effect, conclusion)
}
