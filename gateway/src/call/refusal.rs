//! The words for each way in which a call can end without being sent.

use std::fmt::Display;
use std::time::Duration;

use serde_json::Value;
use toolberth_table::{Per, Risk, Tool};

use crate::audit::{Outcome, Record};
use crate::auth;
use crate::catalog::ServedTenant;
use crate::credential::CredentialError;
use crate::limits::{Exceeded, Limited, SetBy};
use crate::mcp::RpcError;
use crate::once::NotStarted;
use crate::policy::{Denied, FixError};
use crate::store::Unavailable;
use crate::tool_result::{Conclusion, Content, ToolResult};

/// What the model can act on is a tool result; what its client must act on is an error.
pub struct Refusal(Outcome, Box<Result<Conclusion, RpcError>>);

impl Refusal {
    pub fn words(&self) -> Option<&str> {
        match &*self.1 {
            Err(error) => Some(error.message()),
            Ok(Conclusion::Result(ToolResult { content: Content::Text(words), .. })) => Some(words),
            Ok(_) => None,
        }
    }

    pub fn conclude(self, mut record: Record) -> Result<Conclusion, RpcError> {
        let reason = match self.0 {
            // Their own words quote arguments, or an earlier answer.
            Outcome::InvalidArguments => Some("The arguments do not fit the tool."),
            Outcome::Replayed => Some("The same call was made before."),
            _ => self.words(),
        };
        if let Some(reason) = reason {
            record.note_reason(reason);
        }
        record.finish(self.0);
        *self.1
    }

    pub fn error(outcome: Outcome, error: RpcError) -> Self {
        Self(outcome, Box::new(Err(error)))
    }

    pub fn result(outcome: Outcome, result: ToolResult) -> Self {
        Self(outcome, Box::new(Ok(Conclusion::Result(result))))
    }

    pub fn not_run(outcome: Outcome, words: impl Display, retry_after: Option<Duration>) -> Self {
        Self::result(
            outcome,
            ToolResult { retry_after, is_refusal: true, ..ToolResult::error(format!("Not run: {words}")) },
        )
    }

    pub fn ask(requests: Value, state: Option<String>) -> Self {
        Self(Outcome::AwaitingConfirmation, Box::new(Ok(Conclusion::InputRequired { requests, state })))
    }

    pub fn no_credential(tenant: &ServedTenant, error: &CredentialError) -> Self {
        if matches!(error, CredentialError::Expired) {
            Self::error(Outcome::Unauthenticated, tenant.challenges.unauthenticated(auth::EXPIRED))
        } else {
            Self::not_run(Outcome::NoCredential, format_args!("{error}."), None)
        }
    }

    pub fn bad_key(words: String) -> Self {
        Self::error(Outcome::InvalidRequest, RpcError::invalid_params(words))
    }

    pub fn unrecorded() -> Self {
        Self::not_run(
            Outcome::StoreUnavailable,
            "this call must be recorded first, and the audit store is unavailable or the audit log cannot be written. Try again later.",
            None,
        )
    }

    pub fn limited(name: &str, limited: &Limited) -> Self {
        match limited {
            Limited::Rate(exceeded) => Self::rate_limited(name, exceeded),
            Limited::AtOnce(most) => {
                let words = format!("{name} is limited to {most} at once. Wait a second, then call again.");
                Self::not_run(Outcome::RateLimited, words, Some(Duration::from_secs(1)))
            }
        }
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

    pub fn rounded() -> Self {
        Self::arguments(
            "a number would be rounded, since it does not fit in 64 bits; give a decimal at most 15 digits, and write \
             an integer in plain digits",
        )
    }

    pub fn stale_state() -> Self {
        let words = "requestState has expired, was altered, or belongs to another call. Call again without it.";
        Self::error(Outcome::InvalidRequest, RpcError::invalid_params(words))
    }

    pub fn outdated(problems: impl Display) -> Self {
        let words = format!(
            "the service has changed, and no longer understands this call: {problems}. If the tool's schema leaves no way around that, tell the user that its owner has to publish the new version."
        );
        Self::not_run(Outcome::InvalidArguments, words, None)
    }

    pub fn retired(tool: &Tool) -> Self {
        Self::not_run(
            Outcome::Sunset,
            format_args!("{} has been retired.{}", tool.published_name, crate::catalog::way_forward(tool)),
            None,
        )
    }

    pub fn over_ration(wait: Duration) -> Self {
        let words = "the gateway's store is filling up, and this caller or tenant has used its share of idempotency keys. Try again later.";
        Self::not_run(Outcome::RateLimited, words, Some(wait + Duration::from_secs(1)))
    }

    pub fn faulty() -> Self {
        Self::not_run(Outcome::InvalidArguments, "this gateway cannot check the tool's arguments. Tell the user.", None)
    }

    pub fn circuit_open() -> Self {
        let words = "the service keeps failing to answer, so calls to it are held back. Try again later.";
        Self::not_run(Outcome::CircuitOpen, words, Some(crate::breaker::PROBE_EVERY))
    }

    pub fn overloaded() -> Self {
        let words = "too many calls are in progress. Wait a second, then call again.";
        Self::not_run(Outcome::Overloaded, words, Some(Duration::from_secs(1)))
    }

    fn rate_limited(name: &str, Exceeded { limit, set_by, wait }: &Exceeded) -> Self {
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
    fn from(Denied { message, is_undecided, .. }: Denied) -> Self {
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

impl From<Unavailable> for Refusal {
    fn from(Unavailable: Unavailable) -> Self {
        let words = "the gateway's store is unavailable, so it cannot make sure that this call runs only once, or is approved. Try again later.";
        Self::not_run(Outcome::StoreUnavailable, words, None)
    }
}

impl From<NotStarted> for Refusal {
    fn from(failure: NotStarted) -> Self {
        match failure {
            NotStarted::Unavailable => Unavailable.into(),
            NotStarted::Beaten => Self::not_run(
                Outcome::NotApproved,
                "an identical call has just taken its turn, or used its approval. Check what that one did.",
                None,
            ),
        }
    }
}
