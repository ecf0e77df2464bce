//! The path of every tool call, top to bottom. The caller is already authenticated.

mod refusal;

use std::sync::Arc;
use std::time::Instant;

use http::HeaderMap;
use serde_json::Value;
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::{Risk, Standing};

use crate::audit::{Outcome, Record};
use crate::auth::Caller;
use crate::backend::{self, Prepared};
use crate::capacity::Taken;
use crate::catalog::{Route, ServedTenant};
use crate::credential::Presented;
use crate::mcp::{self, RpcError};
use crate::tool_result::ToolResult;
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
    /// Whether the revision's headers must repeat some arguments.
    pub mirrors_arguments: bool,
}

struct Admitted {
    route: Arc<Route>,
    request: Prepared,
    credential: Presented,
    _in_flight: Taken,
}

pub async fn call(gateway: &Arc<Gateway>, call: Call<'_>, record: Record) -> Result<ToolResult, RpcError> {
    let admitted = match admit(gateway, call).await {
        Ok(admitted) => admitted,
        Err(refusal) => return refusal.conclude(record),
    };
    if admitted.route.tool.spec.risk == Risk::Read {
        return Ok(run(admitted, record).await);
    }
    // A write goes on when its client leaves, so that its outcome is known and audited.
    let write = gateway.tasks.spawn(gateway.abandoned.clone().run_until_cancelled_owned(run(admitted, record)));
    Ok(write.await.ok().flatten().unwrap_or_else(|| ToolResult::error(backend::OUTCOME_UNKNOWN)))
}

/// Every check, in order. The rate limit is late, so that a call refused for another reason uses none of it.
async fn admit(gateway: &Gateway, call: Call<'_>) -> Result<Admitted, Refusal> {
    let Call { tenant, caller, name, headers, .. } = call;
    let route = resolve(&call)?;
    let tool = &route.tool;

    if call.mirrors_arguments {
        mcp::check_mirrored(headers, &tool.schema.mirrored, &call.arguments)
            .map_err(|error| Refusal::error(Outcome::InvalidRequest, error))?;
    }
    if call.is_rounded {
        return Err(Refusal::arguments("an integer does not fit in 64 bits, and would be rounded"));
    }
    let mut arguments = arguments::check(tool, call.arguments).await.map_err(Refusal::arguments)?;
    policy::fix_arguments(&tool.spec.fixed_arguments, caller, &mut arguments)?;
    if !tool.rules.is_empty() {
        tool.rules.check(&[(CALLER, caller.variable()), (ARGUMENTS, &(&arguments).into())])?;
    }
    let request = backend::prepare(tool, &arguments).map_err(Refusal::arguments)?;
    let credential = gateway.credentials.choose(tenant, caller, tool, headers)?;

    let in_flight = route.in_flight.take(1).ok_or_else(Refusal::overloaded)?;
    let limited = rate_limit::Call { tenant: &tenant.name, tool: &tool.limit_owner, caller: caller.subject() };
    (gateway.limiter.admit(&limited, &tenant.spec.rate_limits, &tool.spec.rate_limits, Instant::now()))
        .map_err(|exceeded| Refusal::rate_limited(name, &exceeded))?;

    let credential = gateway.credentials.obtain(credential).await?;
    Ok(Admitted { route: route.clone(), request, credential, _in_flight: in_flight })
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

async fn run(admitted: Admitted, mut record: Record) -> ToolResult {
    let (Admitted { route, request, credential, .. }, started) = (&admitted, Instant::now());
    let exchange = backend::send(&route.tool, request, credential).await;
    record.backend_answered(exchange.as_ref().ok().map(|answer| answer.status), started.elapsed());
    let (outcome, result) = backend::shape(&route.tool, &credential.scrubber, exchange);
    record.finish(outcome);
    result
}
