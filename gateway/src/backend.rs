//! From validated arguments to a request, and from its answer to a tool result.

mod answer;
mod exchange;
mod media;
mod query;
mod relay;
mod request;
mod shaping;
mod simple;

use http::StatusCode;
use serde_json::Value;
use toolberth_table::Target;

pub use relay::{Links, Relaying};
pub use request::target;
pub use shaping::Shaping;

use crate::audit::Outcome;
use crate::capacity::Meter;
use crate::catalog::{self, Route, ServedTool};
use crate::credential::Presented;
use crate::mcp::RpcError;
use crate::schedule::{compute, let_others_catch_up};
use crate::tool_result::ToolResult;

pub enum Prepared {
    Http(request::HttpRequest),
    Mcp(Box<relay::McpRequest>),
}

pub struct Answered {
    pub outcome: Outcome,
    pub status: Option<StatusCode>,
    pub effect: Effect,
    pub reply: Reply,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    None,
    Possible,
}

impl Effect {
    /// A proxy may answer 503 for a request that it has passed on, but only the service itself asks for a retry.
    fn of(status: StatusCode, asks_for_retry: bool) -> Self {
        if toolberth_outbound::is_refusal(status) || (status == StatusCode::SERVICE_UNAVAILABLE && asks_for_retry) {
            Self::None
        } else {
            Self::Possible
        }
    }
}

pub enum Reply {
    Result(ToolResult),
    /// An MCP server wants something from the client before it goes on.
    Input {
        requests: Value,
        state: Option<String>,
    },
    Error(RpcError),
}

pub fn prepare(
    tool: &ServedTool,
    arguments: &Value,
    relaying: impl FnOnce() -> Relaying,
) -> Result<Prepared, request::RequestError> {
    Ok(match &tool.spec.backend.target {
        Target::Http(operation) => Prepared::Http(request::prepare(operation, arguments)?),
        Target::Mcp { path, tool: name } => {
            let uri = catalog::url(&tool.spec, path).map_err(|_| request::RequestError::TooLong)?;
            Prepared::Mcp(Box::new(relay::McpRequest {
                uri,
                name: name.clone(),
                arguments: arguments.clone(),
                relaying: relaying(),
            }))
        }
    })
}

/// Whether a request can be built of the arguments.
pub fn check(tool: &ServedTool, arguments: &Value) -> Result<(), request::RequestError> {
    if let Target::Http(operation) = &tool.spec.backend.target {
        request::prepare(operation, arguments).map(drop)
    } else {
        Ok(())
    }
}

pub async fn send(links: &Links, route: &Route, request: Prepared, credential: &Presented) -> Answered {
    let (tool, meter) = (&*route.tool, Meter::new(Some(&route.lane.answer_bytes)));
    route.breakers().iter().for_each(|breaker| breaker.note_sending());
    let mut answered = match request {
        Prepared::Http(request) => {
            let_others_catch_up().await;
            let exchange = exchange::send(tool, &request, credential, &meter).await;
            let status = exchange.as_ref().ok().map(|answer| answer.status);
            let effect = match &exchange {
                Ok(answer) => Effect::of(answer.status, answer.retry_after_seconds.is_some()),
                Err(exchange::NoAnswer::NotSent) => Effect::None,
                Err(_) => Effect::Possible,
            };
            let size = exchange.as_ref().ok().and_then(|answer| answer.body.as_ref().ok()).map_or(0, Vec::len);
            let (outcome, result) =
                compute(tool.shaping.is_heavy_for(size), || answer::shape(tool, &credential.scrubber, exchange)).await;
            Answered { outcome, status, effect, reply: Reply::Result(result) }
        }
        Prepared::Mcp(request) => Box::pin(relay::send(links, tool, *request, credential, &meter)).await,
    };
    // One slow or refusing operation says nothing of the rest of its service. The statuses are how a proxy gives up.
    let is_given_up = answered.status.is_some_and(|status| (502..=504).contains(&status.as_u16()))
        && answered.effect == Effect::Possible;
    let is_unanswered = matches!(answered.outcome, Outcome::BackendUnavailable | Outcome::Timeout);
    route.breaker.note_end(is_unanswered || is_given_up);
    route.lane.breaker.note_end(is_unanswered && answered.effect == Effect::None);
    if answered.status == Some(StatusCode::UNAUTHORIZED) {
        credential.was_rejected();
    }
    if let Reply::Result(result) = &mut answered.reply {
        result.room = meter.into_taken();
    }
    answered
}
