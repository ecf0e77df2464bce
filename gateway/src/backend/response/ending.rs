//! What happened at the service. A backend decides it once, from what it saw.
//!
//! `isError`, the audit outcome, the circuit breakers and the idempotency record follow from it here, and the sentence for
//! the model in [`super::result`]. Later steps may show less of an answer, but make no claim of their own about the work.

use http::StatusCode;
use serde::{Deserialize, Serialize};
use toolberth_table::Risk;

use crate::telemetry::Outcome;

/// How a tool call ended at its backend: whether it was sent, and whether its work was done. Stories and tasks
/// store it, so its form is part of the format of records.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// The service never got the call.
    NotSent(Cause),
    /// The service turned the call down, and changed nothing.
    Refused,
    /// An MCP server turned the call down until its client gives it something.
    NeedsInput,
    Done,
    /// A write's work was done, but its answer cannot be shown.
    DoneWithoutAnswer,
    /// The work did not succeed. Part of a write may have been done.
    Failed(Cause),
    /// The service has accepted the work, and has not said that it is finished.
    Running,
    /// A write may or may not have taken effect, in whole or in part. This includes work that the gateway cut off.
    Unknown(Cause),
}

/// Why a call did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// The service answered with an error.
    Reported,
    /// The answer says that the service is not working, as a proxy's 502 to 504 do.
    Unavailable,
    /// The connection could not be made, or broke.
    Connection,
    Timeout,
    /// The answer is too large, or not in a form that the tool can pass on.
    Unreadable,
    /// The request did not pass a check of the gateway's.
    Check,
    /// A Read's answer was still being prepared when its time was up.
    NotReady,
    /// The caller's session at an MCP server is gone, and with it any state that the write relied on.
    SessionLost,
    /// The gateway's store is unavailable.
    Store,
}

impl Ending {
    /// The ending of a failed call that the service may have worked on: unknown for a write. A Read changes nothing, so
    /// without its answer it has simply failed.
    pub fn uncertain(risk: Risk, cause: Cause) -> Self {
        if risk == Risk::Read { Self::Failed(cause) } else { Self::Unknown(cause) }
    }

    /// The ending that an HTTP status other than 2xx means for a tool of this risk.
    pub fn of_status(risk: Risk, status: StatusCode, asks_for_retry: bool) -> Self {
        match status.as_u16() {
            _ if toolberth_outbound::is_refusal(status) => Self::Refused,
            // A proxy may answer 503 for a request that it has passed on, but only the service itself asks for a retry.
            503 if asks_for_retry => Self::Refused,
            502..=504 => Self::uncertain(risk, Cause::Unavailable),
            // Many services answer a write that has worked with a redirect to its result, but only with 301 to 303.
            300 | 304..400 => Self::Failed(Cause::Reported),
            _ => Self::uncertain(risk, Cause::Reported),
        }
    }

    pub fn is_error(self) -> bool {
        match self {
            Self::Done | Self::DoneWithoutAnswer | Self::Running => false,
            Self::NotSent(_) | Self::Refused | Self::NeedsInput | Self::Failed(_) | Self::Unknown(_) => true,
        }
    }

    /// Whether the call uses up its idempotency key. A Read that has failed does not, so it can be tried again under it.
    pub fn uses_key(self, risk: Risk) -> bool {
        match self {
            Self::NotSent(_) | Self::Refused | Self::NeedsInput => false,
            Self::Failed(_) | Self::Unknown(_) => risk != Risk::Read,
            Self::Done | Self::DoneWithoutAnswer | Self::Running => true,
        }
    }

    /// Whether the call uses up its confirmation or approval. Consent that was given for the state of a lost MCP
    /// session must not hold in the next.
    pub fn uses_consent(self, risk: Risk) -> bool {
        self.uses_key(risk) || self == Self::NotSent(Cause::SessionLost)
    }

    /// Whether the gateway itself has turned the call away, so that it counts against no rate limit.
    pub fn is_turned_away(self) -> bool {
        matches!(self, Self::NotSent(Cause::Check | Cause::SessionLost | Cause::Store))
    }

    /// Whether this counts against the tool's circuit breaker.
    pub fn is_operation_failing(self) -> bool {
        matches!(self.cause(), Some(Cause::Unavailable | Cause::Connection | Cause::Timeout))
    }

    /// Whether this counts against the whole service's circuit breaker. One slow operation says nothing of the others.
    pub fn is_service_unreachable(self) -> bool {
        self == Self::NotSent(Cause::Connection)
    }

    /// The `outcome` of the call's audit record and metric.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Done => Outcome::Ok,
            Self::DoneWithoutAnswer => Outcome::AnswerWithheld,
            Self::Running => Outcome::StillRunning,
            Self::Refused => Outcome::BackendError,
            Self::NeedsInput => Outcome::InputRequired,
            Self::NotSent(cause) | Self::Failed(cause) | Self::Unknown(cause) => match cause {
                Cause::Reported | Cause::Unavailable => Outcome::BackendError,
                Cause::Connection => Outcome::BackendUnavailable,
                Cause::Timeout => Outcome::Timeout,
                Cause::Unreadable => Outcome::AnswerWithheld,
                Cause::Check => Outcome::InvalidArguments,
                Cause::NotReady => Outcome::StillRunning,
                Cause::SessionLost => Outcome::SessionLost,
                Cause::Store => Outcome::StoreUnavailable,
            },
        }
    }

    /// The `ending` of the call's audit record.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotSent(_) => "not_sent",
            Self::Refused | Self::NeedsInput => "refused",
            Self::Done | Self::DoneWithoutAnswer => "done",
            Self::Failed(_) => "failed",
            Self::Running => "running",
            Self::Unknown(_) => "unknown",
        }
    }

    fn cause(self) -> Option<Cause> {
        match self {
            Self::NotSent(cause) | Self::Failed(cause) | Self::Unknown(cause) => Some(cause),
            Self::Refused | Self::NeedsInput | Self::Done | Self::DoneWithoutAnswer | Self::Running => None,
        }
    }
}
