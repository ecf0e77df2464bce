//! How a call ends, for its front to render.

use serde_json::Value;

use super::refusal::Refusal;
use crate::backend::ToolResult;
use crate::telemetry::{Outcome, Record};
use crate::writes::idempotency::Receipt;
use crate::writes::task::{Task, TaskState};

/// How a tool call ended, in a form that each front renders in its own wire format.
pub enum CallOutcome {
    /// The call was sent, and the result says how that went. A front that drops the receipt instead of marking it
    /// delivered reports the result as lost.
    Answered {
        result: ToolResult,
        receipt: Option<Receipt>,
    },
    /// The backend has questions. The client is to call again with its answers, and with this state.
    NeedsInput {
        questions: Value,
        state: Option<String>,
    },
    /// The backend needs capabilities that the client did not declare.
    NeedsCapabilities(Value),
    /// The service has accepted a job, which this task now follows.
    Task(Box<Task>),
    Unsent(Unsent),
}

/// The ways in which a call ends without reaching its backend.
pub enum Unsent {
    Refused(Refusal),
    /// The call repeats an earlier one, and gets that one's result.
    Replayed(Box<ToolResult>),
    /// The call repeats an earlier one whose outcome nobody knows. Holds the words for the model.
    RepeatsUnknown(String),
    /// The call waits for its approval as this task, or repeats a call whose task has not ended.
    Task(Box<Task>),
    /// The client is to put this question to its user, and call again with the answer and this state.
    NeedsConfirmation {
        question: String,
        state: String,
    },
    /// The client is to have its user open this page of the console, and then call again.
    NeedsConfirmationAt(String),
    /// The client is to have its user open the page for linking their account at a destination, and then call again.
    NeedsLink {
        destination: String,
        link: String,
    },
}

impl CallOutcome {
    /// The result that a service gave, to this call or to the one that it repeats.
    pub fn result_mut(&mut self) -> Option<&mut ToolResult> {
        match self {
            Self::Answered { result, .. } => Some(result),
            Self::Unsent(Unsent::Replayed(result)) => Some(result),
            Self::NeedsInput { .. } | Self::NeedsCapabilities(_) | Self::Task(_) | Self::Unsent(_) => None,
        }
    }

    pub fn take_receipt(&mut self) -> Option<Receipt> {
        if let Self::Answered { receipt, .. } = self { receipt.take() } else { None }
    }
}

impl<T: Into<Refusal>> From<T> for Unsent {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

impl Unsent {
    /// Finishes the audit record of a call that was not sent, with its outcome and reason, and returns the call's
    /// outcome.
    pub fn conclude(self, mut record: Box<Record>) -> CallOutcome {
        let (outcome, reason) = match &self {
            // The refusal's message quotes the arguments, so the audit record only names what is wrong.
            Self::Refused(refusal) if refusal.outcome() == Outcome::InvalidArguments => {
                record.misfit = refusal.misfit().map(Box::new);
                (Outcome::InvalidArguments, Some("The arguments do not fit the tool.".to_owned()))
            }
            Self::Refused(Refusal::Blocked(blocked)) => (Outcome::Blocked, blocked.0.reason.clone()),
            Self::Refused(refusal @ Refusal::Guard(stop)) => (refusal.outcome(), Some(stop.reason.clone())),
            Self::Refused(refusal) => (refusal.outcome(), Some(refusal.to_string())),
            Self::Replayed(result) => {
                record.answer_bytes = result.content.bytes();
                (Outcome::Replayed, Some("The same call was made before.".to_owned()))
            }
            Self::RepeatsUnknown(words) => (Outcome::Unknown, Some(words.clone())),
            Self::NeedsConfirmation { .. } | Self::NeedsConfirmationAt(_) => (Outcome::AwaitingConfirmation, None),
            Self::Task(task) if matches!(task.state, TaskState::Waiting(_)) => {
                record.waits_until = Some(task.counts_until);
                (Outcome::AwaitingApproval, Some("It waits as a task.".to_owned()))
            }
            Self::Task(_) => (Outcome::Replayed, Some("It was given the task of the same call before.".to_owned())),
            Self::NeedsLink { .. } => (Outcome::AwaitingLink, None),
        };
        if let Some(reason) = reason {
            record.note_reason(&reason);
        }
        if let Self::Refused(refusal) = &self
            && let Some(control) = refusal.control()
        {
            record.note_refused_by(control);
        }
        record.finish(outcome);
        CallOutcome::Unsent(self)
    }
}
