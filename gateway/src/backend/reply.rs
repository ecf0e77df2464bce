//! What came of sending a call, whatever the protocol.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use serde_json::Value;
use toolberth_table::Risk;

use super::job::Job;
use super::notes::ShownHeaders;
use super::result::ToolResult;
use super::shaping::Unshapable;
use super::stream::Framing;
use crate::telemetry::Outcome;

pub struct Answer {
    pub status: StatusCode,
    pub content_type: Option<HeaderValue>,
    pub retry_after: Option<Duration>,
    pub headers: ShownHeaders,
    pub body: Result<Vec<u8>, BodyFault>,
    /// Why the body has only the start of a stream.
    pub cut_short: Option<BodyFault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoAnswer {
    NotSent,
    Broken,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyFault {
    TooLarge,
    NoRoom,
    Broken,
    Timeout,
    Undecodable,
    Unshapable(Unshapable),
}

impl BodyFault {
    /// Whether the items of a stream that came before this are still worth giving.
    pub fn keeps_items(self) -> bool {
        matches!(self, Self::TooLarge | Self::Timeout | Self::Broken)
    }
}

impl Answer {
    /// Only a success is gathered. A failure's body is shown as it came.
    pub fn framing(&self) -> Option<Framing> {
        Framing::of(self.content_type.as_ref()).filter(|_| self.status.is_success())
    }
}

pub struct Answered {
    pub outcome: Outcome,
    pub status: Option<StatusCode>,
    pub effect: Effect,
    pub reply: Reply,
}

impl Answered {
    pub fn pending(job: Job, status: Option<StatusCode>) -> Self {
        Self { outcome: Outcome::StillRunning, status, effect: Effect::Possible, reply: Reply::Pending(Box::new(job)) }
    }

    pub fn is_credential_rejected(&self) -> bool {
        self.status == Some(StatusCode::UNAUTHORIZED)
    }

    /// Whether this counts against the tool's breaker. A proxy gives up on a service with 502 to 504.
    pub fn is_operation_failing(&self) -> bool {
        let is_given_up = self.status.is_some_and(|status| (502..=504).contains(&status.as_u16()));
        self.is_unanswered() || (is_given_up && self.effect == Effect::Possible)
    }

    /// Whether this counts against the whole service's breaker. One slow operation says nothing of the others.
    pub fn is_service_unreachable(&self) -> bool {
        self.is_unanswered() && self.effect == Effect::None
    }

    fn is_unanswered(&self) -> bool {
        matches!(self.outcome, Outcome::BackendUnavailable | Outcome::Timeout)
    }
}

/// Whether the call may have changed anything at the service.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    None,
    Possible,
}

impl Effect {
    /// A proxy may answer 503 for a request that it has passed on, but only the service itself asks for a retry.
    pub fn of(status: StatusCode, asks_for_retry: bool) -> Self {
        if toolberth_outbound::is_refusal(status) || (status == StatusCode::SERVICE_UNAVAILABLE && asks_for_retry) {
            Self::None
        } else {
            Self::Possible
        }
    }
}

pub enum Reply {
    Result(ToolResult),
    /// The service has accepted the work, and is to be asked about it.
    Pending(Box<Job>),
    /// An MCP server wants something from the client before it goes on.
    Input {
        requests: Value,
        state: Option<String>,
    },
    /// An MCP server needs these capabilities, which the client did not declare.
    MissingCapabilities(Value),
}

impl Effect {
    /// A Read that has failed counts as having had no effect, so that it can be tried again under its key.
    pub fn given(self, risk: Risk, result: &ToolResult) -> Self {
        if risk == Risk::Read && result.is_error { Self::None } else { self }
    }
}
