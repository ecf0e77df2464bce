//! The words for each way in which a call can be refused.

use std::fmt::Display;
use std::time::Duration;

use toolberth_table::{Per, Risk};

use crate::audit::{Outcome, Record};
use crate::credential::CredentialError;
use crate::mcp::RpcError;
use crate::policy::{Denied, FixError};
use crate::rate_limit::{Exceeded, SetBy};
use crate::tool_result::{Conclusion, ToolResult};

/// What the model can act on is a tool result; what its client must act on is an error.
pub struct Refusal(Outcome, Box<Result<ToolResult, RpcError>>);

impl Refusal {
    pub fn conclude(self, record: Record) -> Result<Conclusion, RpcError> {
        record.finish(self.0);
        (*self.1).map(Conclusion::Result)
    }

    pub fn error(outcome: Outcome, error: RpcError) -> Self {
        Self(outcome, Box::new(Err(error)))
    }

    fn not_run(outcome: Outcome, words: impl Display, retry_after: Option<Duration>) -> Self {
        Self(outcome, Box::new(Ok(ToolResult { retry_after, ..ToolResult::error(format!("Not run: {words}")) })))
    }

    pub fn unknown_tool(name: &str) -> Self {
        let message = format!("Unknown tool: {name:.128}. List the tools to see what is available.");
        Self::error(Outcome::UnknownTool, RpcError::invalid_params(message))
    }

    pub fn risk(name: &str, risk: Risk, tenant: &str) -> Self {
        let words = format!(
            "{name} is a {risk:?} tool, and tenant {tenant} refuses {risk:?} tools. Do not retry; tell the user that an \
             administrator would have to allow them."
        );
        Self::not_run(Outcome::RiskRefused, words, None)
    }

    pub fn arguments(problems: impl Display) -> Self {
        Self::not_run(
            Outcome::InvalidArguments,
            format_args!("invalid arguments: {problems}. Correct them and call again."),
            None,
        )
    }

    pub fn stale_state() -> Self {
        let words = "requestState has expired, was altered, or belongs to another call. Call again without it.";
        Self::error(Outcome::InvalidRequest, RpcError::invalid_params(words))
    }

    pub fn overloaded() -> Self {
        let words = "too many calls are in progress. Wait a second, then call again.";
        Self::not_run(Outcome::Overloaded, words, Some(Duration::from_secs(1)))
    }

    pub fn rate_limited(name: &str, Exceeded { limit, set_by, wait }: &Exceeded) -> Self {
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        let calls = if *set_by == SetBy::Tool || limit.per == Per::Tool { name } else { "this tenant's tools" };
        let whose = if limit.per == Per::Caller { "for each caller" } else { "for all callers together" };
        let words = format!(
            "rate limit reached. Calls to {calls} are limited to {} per {} {whose}. Wait {seconds} second{}, then call again.",
            limit.requests,
            humantime::format_duration(limit.period),
            if seconds == 1 { "" } else { "s" },
        );
        Self::not_run(Outcome::RateLimited, words, Some(Duration::from_secs(seconds)))
    }
}

impl From<Denied<'_>> for Refusal {
    fn from(Denied { message, is_undecided }: Denied) -> Self {
        let cause = if is_undecided {
            "a rule cannot be checked for this call, as when a claim or an argument that it needs is missing"
        } else {
            "a rule forbids this call"
        };
        let message = message.map(|message| format!(" {message}")).unwrap_or_default();
        Self::not_run(
            Outcome::RuleDenied,
            format_args!("{cause}.{message} Do not repeat it unchanged; tell the user."),
            None,
        )
    }
}

impl From<FixError<'_>> for Refusal {
    fn from(error: FixError) -> Self {
        match error {
            FixError::Supplied(name) => Self::arguments(format_args!("there is no argument {name:.200}")),
            FixError::MissingClaim(claim) => Self::not_run(
                Outcome::RuleDenied,
                format_args!(
                    "this tool needs the claim {claim}, which your token lacks or has in another form. Tell the user."
                ),
                None,
            ),
        }
    }
}

impl From<CredentialError> for Refusal {
    fn from(error: CredentialError) -> Self {
        Self::not_run(Outcome::NoCredential, format_args!("{error}."), None)
    }
}
