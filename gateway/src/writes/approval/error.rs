//! Why a call that needs a person's consent does not have it, in words for the model.

use serde_json::Value;

use super::legible::format_time;
use super::story::{RequestState, Story};
use crate::runtime::now_ms;

/// Why a call that needs confirmation or approval does not have it, in words for the model.
#[derive(Debug, thiserror::Error)]
pub enum ConsentError {
    #[error("the user must confirm this call, and this client cannot ask them.")]
    CannotAsk,
    #[error("the user did not confirm this call. Do not repeat it unless they ask.")]
    Declined,
    #[error(
        "the user has withdrawn their request for this call.{} Do not repeat it{}.",
        quote_reason(reason.as_deref()),
        if now_ms() < *expires { format!("; it is refused until {}", format_time(*expires)) } else { " unless they ask".into() }
    )]
    Withdrawn { reason: Option<String>, expires: u64 },
    #[error("the user's confirmation has expired, or has been used. Call again to ask for a new one.")]
    ConfirmationSpent,
    #[error(
        "a second person must approve this call. Request {id} waits until {}{}. Tell the user; once it is approved, call \
         again with exactly the same arguments.",
        format_time(*expires),
        link.as_ref().map(|link| format!(", at {link} ")).unwrap_or_default()
    )]
    Awaiting { id: String, expires: u64, link: Option<String> },
    #[error(
        "the user must confirm this call in their browser, by {}. Give them this link, and do not open it yourself: {link} \
         Once they have confirmed, call again with exactly the same arguments.",
        format_time(*expires)
    )]
    AwaitingConfirmation { expires: u64, link: String },
    #[error("an approver has denied this call.{} Do not repeat it; tell the user.", quote_reason(reason.as_deref()))]
    Denied { reason: Option<String> },
    #[error("too many calls are waiting for approval, or are approved and not yet made. Tell the user.")]
    QueueFull,
    #[error("an identical call has just taken its turn, or used its approval. Check what that one did.")]
    UsedByAnother,
    #[error("the request for this call has expired. Tell the user; calling again asks anew.")]
    Expired,
    #[error(
        "the approval no longer counts, since the tool has changed or the approver is blocked. Tell the user; calling again \
         asks anew."
    )]
    Void,
}

impl ConsentError {
    /// The error for a request that has ended without being used.
    pub fn of_ended(story: &Story) -> Option<Self> {
        match story.state() {
            RequestState::Denied => Some(Self::Denied { reason: story.decision()?.reason.clone() }),
            RequestState::Withdrawn => {
                Some(Self::Withdrawn { reason: story.decision()?.reason.clone(), expires: story.expires })
            }
            RequestState::Expired => Some(Self::Expired),
            RequestState::Pending | RequestState::Approved | RequestState::Running | RequestState::Ended(_) => None,
        }
    }
}

/// A person's reason as a JSON string, which keeps every script and emoji as it was typed.
fn quote_reason(reason: Option<&str>) -> String {
    reason.map(|reason| format!(" Their reason: {}.", Value::from(reason))).unwrap_or_default()
}
