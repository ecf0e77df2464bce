//! Tells the model what happened, and what it may safely do next.

use std::time::Duration;

use http::StatusCode;
use toolberth_table::Risk;

use super::Prepared;
use super::exchange::{Answer, BodyFault, NoAnswer};
use super::media::Media;
use super::scrub::scrub;
use crate::audit::Outcome;
use crate::catalog::ServedTool;
use crate::tool_result::{Content, ToolResult};

pub const OUTCOME_UNKNOWN: &str = "The call may or may not have taken effect. Check before you repeat it.";
const MAX_ERROR_BYTES: usize = 4 << 10;

pub fn shape(tool: &ServedTool, request: &Prepared, exchange: Result<Answer, NoAnswer>) -> (Outcome, ToolResult) {
    let Answer { status, content_type, retry_after_seconds, body } = match exchange {
        Ok(answer) => answer,
        Err(failure) => return unanswered(tool, failure),
    };
    let media = body.map(|body| {
        let mut media = (!body.is_empty()).then(|| Media::decode(content_type.as_ref(), body))?;
        if let Some(authorization) = &request.authorization {
            scrub(&mut media, authorization);
        }
        Some(media)
    });
    if !status.is_success() {
        return (Outcome::BackendError, failed(tool, status, retry_after_seconds, media.ok().flatten()));
    }
    match media {
        Ok(Some(media)) => (Outcome::Ok, ToolResult::success(media.into_content())),
        Ok(None) => (
            Outcome::Ok,
            ToolResult::success(Content::Text(format!("Done. The service answered {}.", describe(status)))),
        ),
        Err(fault) => withheld(tool, status, fault),
    }
}

fn describe(status: StatusCode) -> String {
    format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default()).trim_end().to_owned()
}

fn after_doubt(tool: &ServedTool) -> &'static str {
    if tool.spec.risk == Risk::Read { "Try again later." } else { OUTCOME_UNKNOWN }
}

fn unanswered(tool: &ServedTool, failure: NoAnswer) -> (Outcome, ToolResult) {
    let (timeout, advice) = (humantime::format_duration(tool.spec.backend.timeout), after_doubt(tool));
    let (outcome, text) = match failure {
        NoAnswer::NotSent => {
            (Outcome::BackendUnavailable, "Not run: the service cannot be reached. Try again later.".to_owned())
        }
        NoAnswer::Broken => {
            (Outcome::BackendUnavailable, format!("The service closed the connection without an answer. {advice}"))
        }
        NoAnswer::Timeout => {
            (Outcome::Timeout, format!("The call timed out: the service did not answer within {timeout}. {advice}"))
        }
    };
    (outcome, ToolResult::error(text))
}

fn failed(tool: &ServedTool, status: StatusCode, retry_after_seconds: Option<u32>, media: Option<Media>) -> ToolResult {
    let advice = match (status.as_u16(), retry_after_seconds) {
        (429 | 503, Some(seconds)) => &format!("Wait {seconds} seconds, then call again."),
        (408 | 429, _) => "Wait a little, then call again.",
        (401 | 403, _) => "The service does not let this caller do that. Do not retry; tell the user.",
        (300..400, _) => "Redirects are not followed; the tool's owner may need to correct its path.",
        (400..500, _) => "Check the arguments against its answer before you call again.",
        _ => after_doubt(tool),
    };
    let mut text = format!("The service answered {}. {advice}", describe(status));
    if let Some(Media::Json(body) | Media::Text(body)) = media {
        let shown = &body[..body.floor_char_boundary(MAX_ERROR_BYTES)];
        text.extend(["\n\n", shown, if shown.len() < body.len() { " [cut short]" } else { "" }]);
    }
    ToolResult {
        retry_after: retry_after_seconds.map(|seconds| Duration::from_secs(seconds.into())),
        ..ToolResult::error(text)
    }
}

fn withheld(tool: &ServedTool, status: StatusCode, fault: BodyFault) -> (Outcome, ToolResult) {
    let (problem, advice) = match fault {
        BodyFault::TooLarge => (
            format!("is larger than the limit of {} bytes", tool.spec.max_answer_bytes),
            "Ask for less, with a filter or a smaller page.",
        ),
        BodyFault::Timeout => (
            format!("did not arrive whole within {}", humantime::format_duration(tool.spec.backend.timeout)),
            "Try again later.",
        ),
        BodyFault::Broken => ("broke off".to_owned(), "Try again later."),
        BodyFault::Undecodable => ("has a content encoding that cannot be read".to_owned(), "Tell the tool's owner."),
    };
    let result = if tool.spec.risk == Risk::Read {
        ToolResult::error(format!("The service's answer {problem}. {advice}"))
    } else {
        // An error would make the model run it again.
        let text = format!(
            "Done: the service answered {}. Its answer {problem}, so it is not shown. Do not repeat the call.",
            describe(status)
        );
        ToolResult::success(Content::Text(text))
    };
    (Outcome::AnswerWithheld, result)
}
