//! The steps of a request as people are told them, through the API and in the console.

use serde::{Serialize, Serializer};

use crate::catalog::ServedTenant;
use crate::writes::approval::{Event, Story, ending_name, format_time};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step<'a> {
    #[serde(rename = "step")]
    pub name: &'static str,
    #[serde(serialize_with = "as_time")]
    pub at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    /// The gateway's own words on the step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend_status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<&'a str>,
    /// The call's records in the console, where people can sign in to that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_url: Option<String>,
}

#[allow(clippy::trivially_copy_pass_by_ref, reason = "as serde passes it")]
fn as_time<S: Serializer>(unix_ms: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format_time(*unix_ms))
}

/// Each step that a request has taken, the first first.
pub fn steps<'a>(tenant: &ServedTenant, story: &'a Story) -> Vec<Step<'a>> {
    let call = &story.call;
    let asked = Step {
        name: "asked",
        at: call.requested,
        by: Some(&call.caller),
        by_name: call.caller_name.as_deref(),
        ..Step::default()
    };
    let overdue = story.is_overdue().then_some((story.expires, &Event::Expired));
    let later = story.steps.iter().map(|(at, event)| (*at, event)).chain(overdue).map(|(at, event)| {
        let call_id = event.call_id();
        let audit_url = call_id.and_then(|id| tenant.console_link(&format!("/audit?call_id={id}")));
        let step = |name, note| Step { name, at, note, call_id, audit_url, ..Step::default() };
        match event {
            Event::Decided(decision) => Step {
                by: Some(&decision.by),
                by_name: decision.by_name.as_deref(),
                reason: decision.reason.as_deref(),
                ..step(decision.name(call.kind), None)
            },
            Event::Expired => step("expired", Some(story.why_expired())),
            Event::Sent { .. } => step("running", None),
            Event::Ended { ending, status, keeps_approval, .. } => Step {
                backend_status: *status,
                ..step(
                    ending_name(*ending),
                    keeps_approval.then_some("It had no effect, so the approval was not used up."),
                )
            },
            Event::Lost { .. } => step("unknown", Some("Its gateway stopped before the call had ended.")),
            Event::UsedByOlderRelease => step(
                "unknown",
                Some("A gateway of an older release has ended this request, and may have run the call. The audit trail tells."),
            ),
        }
    });
    std::iter::once(asked).chain(later).collect()
}
