//! Tells the model what happened, and what it may safely do next.

use std::time::Duration;

use http::StatusCode;
use toolberth_table::Risk;

use super::endpoint::Endpoint;
use super::media::Media;
use super::notes::{ACCEPTED, ShownHeaders};
use super::reply::{Answer, BodyFault, Effect, NoAnswer};
use super::result::{Content, ToolResult};
use super::shaping::{Shaped, Unshapable};
use crate::credential::Scrubber;
use crate::runtime::{Busy, Turns};
use crate::telemetry::Outcome;

const MAX_ERROR_BYTES: usize = 4 << 10;
const MAX_INLINE_STREAM_BYTES: usize = 16 << 10;

/// As [`shape`], off the serving threads where that takes long.
pub async fn shape_in_turn(
    endpoint: &Endpoint,
    scrubber: &Scrubber,
    turns: &Turns,
    received: Result<Answer, NoAnswer>,
) -> (Outcome, ToolResult) {
    let shape = |received| shape(endpoint, scrubber, received);
    match received {
        Ok(whole @ Answer { status, retry_after, .. }) if is_heavy(endpoint, &whole) => {
            let (headers, body) = (ShownHeaders::default(), Err(BodyFault::NoRoom));
            let unread = Answer { status, retry_after, headers, content_type: None, body, cut_short: None };
            Box::pin(turns.compute(true, || shape(Ok(whole)))).await.unwrap_or_else(|Busy| shape(Ok(unread)))
        }
        light => shape(light),
    }
}

fn is_heavy(endpoint: &Endpoint, answer: &Answer) -> bool {
    let bytes = answer.body.as_ref().map_or(0, Vec::len);
    endpoint.shaping.is_heavy_for(bytes) || bytes > MAX_INLINE_STREAM_BYTES && answer.framing().is_some()
}

fn shape(endpoint: &Endpoint, scrubber: &Scrubber, exchange: Result<Answer, NoAnswer>) -> (Outcome, ToolResult) {
    let (framing, Answer { status, content_type, retry_after, headers, body, cut_short }) = match exchange {
        Ok(answer) => (answer.framing(), answer),
        Err(failure) => return unanswered(endpoint, failure),
    };
    let media = body.and_then(|body| match framing {
        _ if body.is_empty() && cut_short.is_none() => Ok(None),
        None => Ok(Some(Media::decode(content_type.as_ref(), body).scrubbed(scrubber))),
        Some(framing) => {
            let items = framing.gather(&String::from_utf8_lossy(&body), cut_short.is_some(), &endpoint.shaping);
            Ok(Some(Media::Json(items.map_err(BodyFault::Unshapable)?).scrubbed(scrubber)))
        }
    });
    let text = media.as_ref().ok().and_then(|media| media.as_ref().map_or(Some("null"), Media::text));
    let mut notes = headers.into_notes(scrubber, &endpoint.shaping, text);
    let is_empty = matches!(media, Ok(None));
    let (outcome, mut result) = of_body(endpoint, status, retry_after, media);
    if status == StatusCode::ACCEPTED && !result.is_error {
        notes.insert(0, ACCEPTED.to_owned());
    }
    match &mut result.content {
        // These words are ours, so the notes can simply follow them.
        Content::Text(words) if is_empty => words.extend(notes.iter().flat_map(|note| ["\n", note])),
        _ => result.notes = notes,
    }
    if let Some(fault) = cut_short {
        note_cut(endpoint, fault, &mut result);
    }
    (outcome, result)
}

fn of_body(
    endpoint: &Endpoint,
    status: StatusCode,
    retry_after: Option<Duration>,
    media: Result<Option<Media>, BodyFault>,
) -> (Outcome, ToolResult) {
    if !status.is_success() {
        let body = media.ok().flatten().and_then(Media::into_text).and_then(|text| endpoint.shaping.failure(text).ok());
        let advice = failed(endpoint, status, Effect::of(status, retry_after.is_some()), retry_after);
        return (Outcome::BackendError, with_body(advice, body.as_deref()));
    }
    match media {
        Ok(Some(media)) if endpoint.shaping.is_empty() => (Outcome::Ok, ToolResult::success(media.into_content())),
        Ok(Some(media)) => under_policy(endpoint, status, media.into_text()),
        Ok(None) if endpoint.shaping.detects_failures() && status != StatusCode::NO_CONTENT => {
            under_policy(endpoint, status, None)
        }
        Ok(None) => (
            Outcome::Ok,
            ToolResult::success(Content::Text(format!(
                "{}. The service answered {}.",
                verdict(status),
                describe(status)
            ))),
        ),
        Err(fault) => withheld(endpoint, status, fault),
    }
}

pub fn under_policy(endpoint: &Endpoint, status: StatusCode, text: Option<String>) -> (Outcome, ToolResult) {
    match text.ok_or(Unshapable::NotJson).and_then(|text| endpoint.shaping.success(&text)) {
        Ok(Shaped::Success(json)) => (Outcome::Ok, ToolResult::success(Media::Json(json).into_content())),
        Ok(Shaped::Failure(message)) => (Outcome::BackendError, reported_failure(Some(&message))),
        Err(fault) => withheld(endpoint, status, BodyFault::Unshapable(fault)),
    }
}

pub fn reported_failure(message: Option<&str>) -> ToolResult {
    let advice = "The service reported a failure. Check the arguments against its answer before you call again.";
    with_body(ToolResult::error(advice), message)
}

/// Tells the model that a stream did not reach its end. A write's work may then not have either.
pub fn note_cut(endpoint: &Endpoint, fault: BodyFault, result: &mut ToolResult) {
    let tool = &endpoint.tool;
    let cause = match fault {
        BodyFault::TooLarge => format!("reached the limit of {} bytes", tool.response.max_bytes),
        BodyFault::Timeout => format!("was still open after {}", humantime::format_duration(tool.backend.timeout)),
        _ => "broke off".to_owned(),
    };
    result
        .notes
        .push(format!("The answer is incomplete: its stream {cause}, and these are only the items until then."));
    if tool.risk != Risk::Read && !result.is_error && !result.is_only_accepted() {
        result.notes.insert(0, ACCEPTED.to_owned());
    }
}

/// Adds the service's own words to ours.
pub fn with_body(mut result: ToolResult, body: Option<&str>) -> ToolResult {
    if let (Content::Text(text), Some(body)) = (&mut result.content, body) {
        let shown = &body[..body.floor_char_boundary(MAX_ERROR_BYTES)];
        text.extend(["\n\n", shown, if shown.len() < body.len() { " [cut short]" } else { "" }]);
    }
    result
}

fn verdict(success: StatusCode) -> &'static str {
    if success == StatusCode::ACCEPTED { "Accepted" } else { "Done" }
}

fn describe(status: StatusCode) -> String {
    format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default()).trim_end().to_owned()
}

/// A failure after which nobody knows whether the service has done the work. That matters only for a write.
pub fn uncertain(endpoint: &Endpoint, problem: &str) -> ToolResult {
    if endpoint.tool.risk == Risk::Read {
        ToolResult::error(format!("{problem} Try again later."))
    } else {
        ToolResult::in_doubt(problem)
    }
}

pub fn unanswered(endpoint: &Endpoint, failure: NoAnswer) -> (Outcome, ToolResult) {
    match failure {
        NoAnswer::NotSent => {
            (Outcome::BackendUnavailable, ToolResult::error("Not run: the service cannot be reached. Try again later."))
        }
        NoAnswer::Broken => {
            (Outcome::BackendUnavailable, uncertain(endpoint, "The service closed the connection without an answer."))
        }
        NoAnswer::Timeout => {
            let timeout = humantime::format_duration(endpoint.tool.backend.timeout);
            (
                Outcome::Timeout,
                uncertain(endpoint, &format!("The call timed out: the service did not answer within {timeout}.")),
            )
        }
    }
}

/// The advice for a status other than 2xx.
pub fn failed(endpoint: &Endpoint, status: StatusCode, effect: Effect, retry_after: Option<Duration>) -> ToolResult {
    let answered = format!("The service answered {}.", describe(status));
    let may_have_written = endpoint.tool.risk != Risk::Read && effect == Effect::Possible;
    let advice = match (status.as_u16(), retry_after.map(|wait| wait.as_secs())) {
        // Many services answer a write that has worked with a redirect to its result.
        (301..=303, _) if may_have_written => {
            return ToolResult::in_doubt(&format!("{answered} Redirects are not followed."));
        }
        (300..400, _) => "Redirects are not followed; the tool's owner may need to correct its path.",
        _ if may_have_written => return ToolResult::in_doubt(&answered),
        (429 | 503, Some(seconds)) => &format!("Wait {seconds} seconds, then call again."),
        (408 | 429, _) => "Wait a little, then call again.",
        (401 | 403, _) => "The service does not let this caller do that. Do not retry; tell the user.",
        (400..500, _) => "Check the arguments against its answer before you call again.",
        _ => "Try again later.",
    };
    ToolResult { retry_after, ..ToolResult::error(format!("{answered} {advice}")) }
}

pub fn withheld(endpoint: &Endpoint, status: StatusCode, fault: BodyFault) -> (Outcome, ToolResult) {
    let (problem, advice) = match fault {
        BodyFault::TooLarge => (
            format!("is larger than the limit of {} bytes", endpoint.tool.response.max_bytes),
            "Ask for less, with a filter or a smaller page.",
        ),
        BodyFault::Timeout => (
            format!("did not arrive whole within {}", humantime::format_duration(endpoint.tool.backend.timeout)),
            "Try again later.",
        ),
        BodyFault::Unshapable(fault) => {
            let problem = match fault {
                Unshapable::NotJson => "is not the JSON that the tool expects",
                Unshapable::Undecided => "does not say whether the call worked in the way that the tool expects",
                Unshapable::NothingSelected => "lacks the part that the tool passes on",
            };
            (problem.to_owned(), "Tell the tool's owner.")
        }
        BodyFault::NoRoom => ("is large, and too many large answers are in progress".to_owned(), "Try again later."),
        BodyFault::Broken => ("broke off".to_owned(), "Try again later."),
        BodyFault::Undecodable => ("has an encoding that cannot be read".to_owned(), "Tell the tool's owner."),
    };
    let result = if endpoint.tool.risk == Risk::Read {
        ToolResult::error(format!("The service's answer {problem}. {advice}"))
    } else if endpoint.shaping.detects_failures() && fault != BodyFault::Unshapable(Unshapable::NothingSelected) {
        ToolResult::in_doubt(&format!("The service's answer {problem}."))
    } else {
        // An error would make the model run it again.
        let text = format!(
            "{}: the service answered {}. Its answer {problem}, so it is not shown. Do not repeat the call.",
            verdict(status),
            describe(status)
        );
        ToolResult::success(Content::Text(text))
    };
    (Outcome::AnswerWithheld, result)
}
