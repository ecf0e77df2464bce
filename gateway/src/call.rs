//! The path of every tool call, top to bottom. The caller is already authenticated.

mod refusal;

use std::sync::Arc;
use std::time::Instant;

use aws_lc_rs::digest;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use toolberth_outbound::mcp::CAPABILITIES_KEY;
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::{Risk, Standing, Target};

use crate::audit::{Outcome, Record};
use crate::auth::Caller;
use crate::backend::{self, Answered, Prepared, Relaying, Reply};
use crate::capacity::{Taken, compute};
use crate::catalog::{Route, ServedTenant, ServedTool};
use crate::credential::Presented;
use crate::mcp::{self, RpcError};
use crate::seal::{Sealer, State};
use crate::tool_result::{Conclusion, ToolResult};
use crate::{Gateway, arguments, policy, rate_limit};
use refusal::Refusal;

pub struct Call<'a> {
    pub tenant: &'a ServedTenant,
    pub caller: &'a Caller,
    pub name: &'a str,
    pub arguments: Value,
    /// The message held an integer that parsing has rounded.
    pub is_rounded: bool,
    pub headers: &'a HeaderMap,
    pub params: &'a Value,
    pub is_modern: bool,
    pub progress: Option<mpsc::Sender<Value>>,
}

pub struct Admitted {
    route: Arc<Route>,
    request: Prepared,
    credential: Presented,
    sealer: Arc<Sealer>,
    fingerprint: String,
    in_flight: Taken,
}

/// Every check, in order. The rate limit is late, so that a call refused for another reason uses none of it.
pub async fn admit(gateway: &Gateway, call: Call<'_>, record: &mut Record) -> Result<Admitted, Refusal> {
    let Call { tenant, caller, name, headers, params, is_modern, .. } = call;
    let route = resolve(&call)?;
    record.resolved(route);
    let tool = &route.tool;

    if is_modern {
        mcp::check_mirrored(headers, &tool.schema.mirrored, &call.arguments)
            .map_err(|error| Refusal::error(Outcome::InvalidRequest, error))?;
    }
    if call.is_rounded {
        return Err(Refusal::arguments("an integer does not fit in 64 bits, and would be rounded"));
    }
    let arguments = compute(arguments::is_heavy(tool, &call.arguments), || judge(tool, caller, call.arguments)).await?;

    let has_rounds = matches!(tool.spec.backend.target, Target::Mcp { .. });
    let fingerprint = if has_rounds { fingerprint(caller, tool, &arguments) } else { String::new() };
    let state = match params.get("requestState") {
        Some(sealed) => sealed
            .as_str()
            .and_then(|sealed| tenant.sealer.open(&fingerprint, sealed))
            .ok_or_else(Refusal::stale_state)?,
        None => State::default(),
    };
    let relaying = || Relaying {
        tenant: tenant.name.clone(),
        subject: caller.subject().cloned(),
        capabilities: is_modern.then(|| params["_meta"][CAPABILITIES_KEY].clone()),
        input_responses: params.get("inputResponses").cloned(),
        state: state.upstream,
        progress: call.progress,
    };
    let request = backend::prepare(tool, &arguments, relaying).map_err(Refusal::arguments)?;
    let credential = gateway.credentials.choose(tenant, caller, tool, headers)?;

    let in_flight = route.lane.calls.take(1).ok_or_else(Refusal::overloaded)?;
    let limited = rate_limit::Call { tenant: &tenant.name, tool: &tool.limit_owner, caller: caller.subject() };
    (gateway.limiter.admit(&limited, &tenant.spec.rate_limits, &tool.spec.rate_limits, Instant::now()))
        .map_err(|exceeded| Refusal::rate_limited(name, &exceeded))?;

    let credential = gateway.credentials.obtain(credential).await?;
    Ok(Admitted { route: route.clone(), request, credential, sealer: tenant.sealer.clone(), fingerprint, in_flight })
}

/// The arguments as they will be sent, if the schema and the rules admit them.
fn judge(tool: &ServedTool, caller: &Caller, arguments: Value) -> Result<Value, Refusal> {
    let mut arguments = arguments::check(&tool.schema, arguments).map_err(Refusal::arguments)?;
    policy::fix_arguments(tool, caller, &mut arguments)?;
    if !tool.rules.is_empty() {
        if let (Target::Http(operation), Some(arguments)) = (&tool.spec.backend.target, arguments.as_object_mut()) {
            arguments.retain(|name, value| !value.is_null() || operation.sends_null(name));
        }
        tool.rules.check(&[(CALLER, caller.variable()), (ARGUMENTS, &(&arguments).into())])?;
    }
    Ok(arguments)
}

/// Equal for the same caller, version of a tool and arguments.
fn fingerprint(caller: &Caller, tool: &ServedTool, arguments: &Value) -> String {
    let call = json!([caller.subject(), tool.resource, tool.spec.version, arguments]).to_string();
    BASE64_URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, call.as_bytes()))
}

/// The tool, if it is one that this caller would find in the list.
fn resolve<'a>(&Call { tenant, caller, name, .. }: &Call<'a>) -> Result<&'a Arc<Route>, Refusal> {
    let route = tenant.routes.get(name);
    if !tenant.has_scopes(caller, route.map(Arc::as_ref)) {
        let challenge = tenant.challenges.insufficient_scope(tenant.needed_scopes(route.map(Arc::as_ref)));
        return Err(Refusal::error(Outcome::InsufficientScope, challenge));
    }
    let route = route.ok_or_else(|| Refusal::unknown_tool(name))?;
    tenant.check_rules(caller, route)?;
    match route.standing {
        Standing::Serving => Ok(route),
        Standing::RiskRefused => Err(Refusal::risk(name, route.tool.spec.risk, &tenant.name)),
    }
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
    if admitted.route.tool.spec.risk == Risk::Read {
        return send(gateway, admitted, record).await;
    }
    // A write goes on when its client leaves, so that its outcome is known and audited.
    let write = gateway.tasks.spawn(gateway.abandoned.clone().run_until_cancelled_owned(send(
        gateway.clone(),
        admitted,
        record,
    )));
    write.await.ok().flatten().unwrap_or_else(|| Ok(Conclusion::Result(ToolResult::error(backend::OUTCOME_UNKNOWN))))
}

async fn send(gateway: Arc<Gateway>, admitted: Admitted, mut record: Record) -> Result<Conclusion, RpcError> {
    let (Admitted { route, request, credential, sealer, fingerprint, in_flight: _in_flight }, started) =
        (admitted, Instant::now());
    let Answered { outcome, status, reply } = backend::send(&gateway.links, &route, request, &credential).await;
    record.backend_answered(status, started.elapsed());
    record.finish(outcome);
    match reply {
        Reply::Result(result) => Ok(Conclusion::Result(result)),
        Reply::Input { requests, state } => {
            let state = state.and_then(|state| sealer.seal(&fingerprint, &State { upstream: Some(state) }));
            Ok(Conclusion::InputRequired { requests, state })
        }
        Reply::Error(error) => Err(error),
    }
}
