//! The path of every tool call, top to bottom. The caller is already authenticated.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use toolberth_table::{Credential, Per, Risk, Standing};

use crate::audit::{Outcome, Record};
use crate::auth::Caller;
use crate::backend::{self, Prepared};
use crate::catalog::{Route, ServedTenant, ServedTool};
use crate::mcp::{self, RpcError};
use crate::rate_limit::{self, Exceeded, SetBy};
use crate::tool_result::ToolResult;
use crate::{Gateway, arguments};

pub struct Call<'a> {
    pub tenant: &'a ServedTenant,
    pub caller: &'a Caller,
    pub name: &'a str,
    pub arguments: Value,
    /// The message held an integer that parsing has rounded.
    pub is_rounded: bool,
    /// Present in revisions whose headers must repeat some arguments.
    pub mirroring_headers: Option<&'a HeaderMap>,
}

/// What the model can act on is a tool result; what its client must act on is an error.
struct Refusal(Outcome, Box<Result<ToolResult, RpcError>>);

pub async fn call(gateway: &Arc<Gateway>, call: Call<'_>, mut record: Record) -> Result<ToolResult, RpcError> {
    let (route, request) = match admit(gateway, call) {
        Ok(admitted) => admitted,
        Err(Refusal(outcome, reply)) => {
            record.finish(outcome);
            return *reply;
        }
    };

    let (client, is_read) = (gateway.outbound.configured.clone(), route.tool.spec.risk == Risk::Read);
    let run = async move {
        let started = Instant::now();
        let exchange = backend::send(&client, &route.tool, &request).await;
        record.backend_answered(exchange.as_ref().ok().map(|answer| answer.status), started.elapsed());
        let (outcome, result) = backend::shape(&route.tool, &request, exchange);
        record.finish(outcome);
        result
    };
    if is_read {
        return Ok(run.await);
    }
    // A write goes on when its client leaves, so that its outcome is known and audited.
    let write = gateway.tasks.spawn(gateway.abandoned.clone().run_until_cancelled_owned(run));
    Ok(write.await.ok().flatten().unwrap_or_else(|| ToolResult::error(backend::OUTCOME_UNKNOWN)))
}

/// Every check, in order. The rate limit is last, so that a call refused for another reason uses none of it.
fn admit(gateway: &Gateway, mut call: Call) -> Result<(Arc<Route>, Prepared), Refusal> {
    let Call { tenant, caller, name, .. } = call;

    let route = tenant.routes.get(name);
    if !tenant.permits(caller, route.map(Arc::as_ref)) {
        let challenge = tenant.challenges.insufficient_scope(tenant.needed_scopes(route.map(Arc::as_ref)));
        return Err(Refusal::error(Outcome::InsufficientScope, challenge));
    }
    let Some(route) = route else {
        let message = format!("Unknown tool: {name:.128}. List the tools to see what is available.");
        return Err(Refusal::error(Outcome::UnknownTool, RpcError::invalid_params(message)));
    };
    let tool = &*route.tool;

    if route.standing == Standing::RiskRefused {
        let (risk, tenant) = (tool.spec.risk, &tenant.name);
        let text = format!(
            "Not run: {name} is a {risk:?} tool, and tenant {tenant} refuses {risk:?} tools. Do not retry; tell the user \
             that an administrator would have to allow them."
        );
        return Err(Refusal::result(Outcome::RiskRefused, ToolResult::error(text)));
    }

    if let Some(headers) = call.mirroring_headers {
        mcp::check_mirrored(headers, &tool.schema.mirrored, &call.arguments)
            .map_err(|error| Refusal::error(Outcome::InvalidRequest, error))?;
    }
    if call.is_rounded {
        return Err(Refusal::arguments("an integer does not fit in 64 bits, and would be rounded"));
    }
    arguments::check(&tool.schema, &mut call.arguments).map_err(|problems| Refusal::arguments(&problems))?;
    let mut request =
        backend::prepare(tool, &call.arguments).map_err(|error| Refusal::arguments(&error.to_string()))?;

    request.authorization = credential(gateway, tenant, caller, tool)?;

    let limited = rate_limit::Call { tenant: &tenant.name, tool: &tool.limit_owner, caller: caller.subject() };
    (gateway.limiter.admit(&limited, &tenant.spec.rate_limits, &tool.spec.rate_limits, Instant::now()))
        .map_err(|exceeded| Refusal::rate_limited(name, &exceeded))?;

    Ok((route.clone(), request))
}

fn credential(
    gateway: &Gateway,
    tenant: &ServedTenant,
    caller: &Caller,
    tool: &ServedTool,
) -> Result<Option<HeaderValue>, Refusal> {
    let (Credential::Assertion { audience }, Some(identity)) = (&tool.spec.backend.credential, &caller.identity) else {
        return Ok(None);
    };
    let assertion = gateway.assertions.authorization(&tenant.signer, caller, identity, audience);
    assertion.map(Some).ok_or_else(|| {
        Refusal::result(
            Outcome::NoCredential,
            ToolResult::error("Not run: the gateway could not sign for you. Try again later."),
        )
    })
}

impl Refusal {
    fn error(outcome: Outcome, error: RpcError) -> Self {
        Self(outcome, Box::new(Err(error)))
    }

    fn result(outcome: Outcome, result: ToolResult) -> Self {
        Self(outcome, Box::new(Ok(result)))
    }

    fn arguments(problems: &str) -> Self {
        let text = format!("Not run: invalid arguments: {problems}. Correct them and call again.");
        Self::result(Outcome::InvalidArguments, ToolResult::error(text))
    }

    fn rate_limited(name: &str, Exceeded { limit, set_by, wait }: &Exceeded) -> Self {
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        let calls = if *set_by == SetBy::Tool || limit.per == Per::Tool { name } else { "this tenant's tools" };
        let whose = if limit.per == Per::Caller { "for each caller" } else { "for all callers together" };
        let text = format!(
            "Not run: rate limit reached. Calls to {calls} are limited to {} per {} {whose}. Wait {seconds} second{}, then call again.",
            limit.requests,
            humantime::format_duration(limit.period),
            if seconds == 1 { "" } else { "s" },
        );
        Self::result(
            Outcome::RateLimited,
            ToolResult { retry_after: Some(Duration::from_secs(seconds)), ..ToolResult::error(text) },
        )
    }
}
