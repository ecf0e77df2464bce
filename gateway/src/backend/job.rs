//! Work that a service has accepted, and where to ask about it.

use std::time::Duration;

use http::{HeaderName, HeaderValue, Uri};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolberth_table::Risk;
use toolberth_table::path::PathTemplate;
use url::{Position, Url};

use super::endpoint::Endpoint;
use super::error::MAX_TARGET_BYTES;
use super::response::ending::{Cause, Ending};
use super::response::failure::TRY_LATER;
use super::response::notes::fit_to_show;
use super::response::received::Answer;
use super::response::result::{Content, ToolResult, excerpt};
use crate::credential::{CredentialHeaders, Scrubber};

/// An asynchronous job that an HTTP service has accepted, and where to poll it. It is kept in the call's idempotency
/// record, so its form is part of the format of records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The backend's Host header, since another version of the tool may call another Service.
    pub(super) host: String,
    /// The path and query to poll.
    pub(super) target: String,
    pub(super) watch: Watch,
    /// The bearer token that started the work. The job's result may echo it, when later polls carry another.
    pub first_token: Option<String>,
    /// The path and query that the first answer said to poll, redacted for showing to the model.
    pub(super) place: String,
    /// The start of the first answer's body, redacted for showing to the model. It may be all that names the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) first_answer: Option<String>,
    /// The request for consent under which the call has run, whose story is to tell how the work ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The call's own headers that each poll needs too. A repeated call that resumes the job brings them anew.
    #[serde(skip)]
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// How long the service has asked the gateway to wait before the next poll.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    #[serde(skip)]
    pub last_poll: LastPoll,
}

/// What kind of URL a job is polled at, which decides how a response from it is read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Watch {
    /// A `Location` that answers 202 until it answers with the result.
    Location,
    /// A status monitor, as Azure's guidelines have it. Holds the target of the result, if the first answer gave one.
    Operation(Option<String>),
    /// The URL of the result of work that has succeeded.
    Result,
}

/// The outcome of the latest poll of an asynchronous job.
#[derive(Clone, Default)]
pub enum LastPoll {
    #[default]
    NotAsked,
    /// The job goes on, with this status if it gave one.
    Running(Option<String>),
    /// The job has succeeded, and its result is yet to be fetched.
    Succeeded,
    /// Nothing was learnt of the job. Holds why, in words for the model.
    Unanswered(String),
}

impl Job {
    /// Makes the job to poll from the `Location` or status monitor in the answer to a request for `asked`. `None` if
    /// the answer names no URL at the same backend.
    pub(super) fn accepted(
        endpoint: &Endpoint,
        asked: &Uri,
        answer: &Answer,
        credential: &CredentialHeaders,
    ) -> Option<Self> {
        let base = asked.path_and_query().map_or("/", |target| target.as_str());
        let own = |reference: &str| same_backend(endpoint, base, reference);
        let location = answer.headers.get("Location").and_then(own);
        let (target, watch) = match answer.headers.monitor() {
            // Beside a monitor, `Location` is the resource, which may be there before the work is done.
            Some(monitor) => (own(monitor)?, Watch::Operation(location)),
            None => (location?, Watch::Location),
        };
        let body = small_body(answer);
        let hidden = endpoint.shaping.hidden_texts(body.map(|body| if body.is_empty() { "null" } else { body }));
        Some(Self {
            host: endpoint.tool.backend.host_header.clone(),
            place: fit_to_show(target.clone(), &credential.scrubber, hidden.as_ref()),
            target,
            watch,
            first_token: credential.bearer_token().map(str::to_owned),
            first_answer: redacted_excerpt(endpoint, &credential.scrubber, answer),
            request: None,
            headers: Vec::new(),
            retry_after: answer.retry_after,
            last_poll: LastPoll::NotAsked,
        })
    }

    /// Whether the job's polling URL belongs to this endpoint's backend.
    pub fn is_at(&self, endpoint: &Endpoint) -> bool {
        self.host == endpoint.tool.backend.host_header && same_backend(endpoint, "/", &self.target).is_some()
    }

    /// Whether both stand for the same work, however far each has followed it.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.host, &self.place) == (&other.host, &other.place)
    }

    /// Adds to the result of a wait that has been given up where the job is.
    pub fn given_up(&self, endpoint: &Endpoint, result: ToolResult) -> ToolResult {
        ToolResult { notes: self.notes(endpoint), ..result }
    }

    /// The tool result of a call that times out while it polls this job. `resumable_for` is how long a repeated call
    /// could still resume waiting for the same job.
    pub fn at_timeout(&self, endpoint: &Endpoint, resumable_for: Option<Duration>) -> ToolResult {
        let state = match (&self.last_poll, &self.watch) {
            (LastPoll::Unanswered(_), Watch::Result) if resumable_for.is_none() => {
                return self.without_result(endpoint, "it could not be fetched in time");
            }
            (LastPoll::Unanswered(_) | LastPoll::Succeeded, Watch::Result) => {
                "The work has ended, but its result has not come yet"
            }
            (LastPoll::Unanswered(_), _) => "The work was accepted, and its outcome is not known yet",
            _ => "The work is still running, so its outcome is not known yet",
        };
        let result = match resumable_for.map(humantime::format_duration) {
            Some(time) => {
                let words = format!(
                    "{state}. To go on waiting, make this same call again within {time}, with the same idempotency key if it had \
                     one. That does not start the work a second time."
                );
                ToolResult::new(Ending::Running, Content::Text(words))
            }
            None if endpoint.tool.risk == Risk::Read => {
                ToolResult::error(Ending::Failed(Cause::NotReady), &format!("{state}."), TRY_LATER)
            }
            None => ToolResult::running(&format!("{state}.")),
        };
        let last = match &self.last_poll {
            LastPoll::Running(status) => {
                status.as_ref().map(|status| format!("Its status is {}.", Value::from(format!("{status:.100}"))))
            }
            LastPoll::Unanswered(words) => Some(words.clone()),
            LastPoll::NotAsked | LastPoll::Succeeded => None,
        };
        let notes = last.into_iter().chain(self.notes(endpoint)).collect();
        ToolResult { retry_after: self.retry_after, notes, ..result }
    }

    /// The tool result for a job that has succeeded, but whose own result could not be fetched. `cause` says why.
    pub(super) fn without_result(&self, endpoint: &Endpoint, cause: &str) -> ToolResult {
        let result = if endpoint.tool.risk == Risk::Read {
            ToolResult::error(
                Ending::Failed(Cause::Unreadable),
                &format!("The answer is missing, since {cause}."),
                TRY_LATER,
            )
        } else {
            ToolResult::done_without_answer(&format!("its result is not shown, since {cause}."))
        };
        ToolResult { notes: self.notes(endpoint), ..result }
    }

    /// Notes that give the job's URL and the service's first answer, so that the model can look into the job by other
    /// means.
    pub(super) fn notes(&self, endpoint: &Endpoint) -> Vec<String> {
        [format!("The job is at {}", self.place)].into_iter().chain(self.note_of_first_answer(endpoint)).collect()
    }

    /// A note that quotes the response with which the service accepted the job. It is redacted again, since the tool's
    /// settings may have changed since the job was stored. A tool with `select` gets none, since it passes on only a
    /// part of the result.
    pub(super) fn note_of_first_answer(&self, endpoint: &Endpoint) -> Option<String> {
        let body = self.first_answer.clone().filter(|_| endpoint.tool.response.select.is_none())?;
        Some(format!("The service first answered: {}", endpoint.shaping.failure(body).ok()?))
    }
}

/// An answer's body as text. `None` for a body that is not UTF-8, or that would take too long to redact on a serving
/// thread.
fn small_body(answer: &Answer) -> Option<&str> {
    const MAX_BYTES_TO_REDACT_INLINE: usize = 64 << 10;
    str::from_utf8(answer.body.as_ref().ok().filter(|body| body.len() <= MAX_BYTES_TO_REDACT_INLINE)?).ok()
}

/// A note that shows the model a redirect's `Location`, which is masked if it repeats what `redact` hides in the body.
/// Frameworks add a line of text or HTML as the body, in which `redact` finds nothing.
pub(super) fn note_of_redirect(endpoint: &Endpoint, scrubber: &Scrubber, answer: &Answer) -> Option<String> {
    let json = small_body(answer).map(|body| if body.trim_start().starts_with(['{', '[']) { body } else { "null" });
    let place = answer.headers.get("Location")?;
    let hidden = endpoint.shaping.hidden_texts(json);
    Some(format!("Location: {}", fit_to_show(place.to_owned(), scrubber, hidden.as_ref())))
}

/// The start of an answer's body, without credentials and what `redact` hides.
fn redacted_excerpt(endpoint: &Endpoint, scrubber: &Scrubber, answer: &Answer) -> Option<String> {
    redacted_body(endpoint, scrubber, answer).map(|text| excerpt(&text, false))
}

/// An answer's whole body as text, without credentials and what `redact` hides. `None` if it is empty, unread or cannot
/// be redacted.
pub(super) fn redacted_body(endpoint: &Endpoint, scrubber: &Scrubber, answer: &Answer) -> Option<String> {
    let mut text = match small_body(answer) {
        None if endpoint.shaping.redacts() => return None,
        _ => String::from_utf8_lossy(answer.body.as_ref().ok()?).into_owned(),
    };
    scrubber.text(&mut text);
    endpoint.shaping.failure(text).ok().filter(|text| !text.is_empty())
}

/// Resolves a URL reference against the path `base`, and returns its path and query. `None` unless it stays at the
/// tool's own backend.
pub(super) fn same_backend(endpoint: &Endpoint, base: &str, reference: &str) -> Option<String> {
    let backend = &endpoint.tool.backend;
    let at = |authority: &str| Url::parse(&format!("{}://{authority}{base}", endpoint.scheme())).ok();
    let url = at(&backend.host_header)?.join(reference).ok()?;
    let is_own = [&backend.host_header, &backend.address]
        .into_iter()
        .filter_map(|name| at(name))
        .any(|own| own.origin() == url.origin());
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let is_under = |base: &String| url.path().strip_prefix(base).is_some_and(|rest| PathTemplate::parse(rest).is_ok());
    (is_own
        && backend.destination_path.as_ref().is_none_or(is_under)
        && target.len() <= MAX_TARGET_BYTES
        && target.parse::<Uri>().is_ok())
    .then(|| target.to_owned())
}
