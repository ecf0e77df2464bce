//! Waits for work that a service has only accepted.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::account;
use super::check::choose_credential;
use super::pipeline::Pipeline;
use super::refusal::Refusal;
use super::request::CallRequest;
use crate::backend::{self, Answered, BackendReply, Ending, Job, LastPoll};
use crate::catalog::{Route, ServedTenant};
use crate::credential::{CredentialError, CredentialHeaders};
use crate::identity::auth::Caller;
use crate::store::now_or_once_back;
use crate::telemetry::{Outcome, Record, Trace};

/// The first and shortest pause between two polls of a job. Pauses double from it up to [`USUAL_PAUSE`].
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// The pause between polls of a job at which the exponential backoff stops growing.
pub const USUAL_PAUSE: Duration = Duration::from_secs(5);
/// The longest pause between polls that a service's `Retry-After` can ask for.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long before the call's timeout a job is polled for the last time, or a tenth of the timeout if that is less.
const LAST_POLL_MARGIN: Duration = Duration::from_secs(1);
/// The least time allowed for fetching the result of a job that has succeeded, even past the call's timeout. A running
/// call's idempotency record has a margin for that.
const RESULT_TIME: Duration = Duration::from_secs(3);

/// Polls a backend's asynchronous job on behalf of a caller.
/// The first request's credential may expire, so each poll gets its own.
pub struct Poller {
    tenant: Arc<ServedTenant>,
    caller: Arc<Caller>,
    pub route: Arc<Route>,
    token: Option<String>,
}

impl Poller {
    pub fn new(request: &CallRequest, route: &Arc<Route>) -> Self {
        let tenant = request.tenant.clone();
        let caller = request.caller.clone();
        Self { tenant, caller, route: route.clone(), token: request.token.map(str::to_owned) }
    }

    /// Obtains the caller's current backend credential, for a later request of the same call.
    pub async fn credential(&self, pipeline: &'static Pipeline) -> Result<CredentialHeaders, Refusal> {
        let Self { tenant, caller, route, token } = self;
        let name = &route.tool.spec.published_name;
        let request = CallRequest {
            token: token.as_deref(),
            ..CallRequest::new(tenant, tenant.whole(), caller, name, Value::Null)
        };
        let chosen = choose_credential(&request, &route.tool)?;
        account::obtain(pipeline, tenant, caller, chosen).await.map_err(Refusal::Credential)
    }

    /// Polls an asynchronous job, with backoff, until it ends. The reply is still [`BackendReply::Pending`] if the
    /// call's time is up, or if the caller has no credential any more.
    pub async fn wait(&self, pipeline: &'static Pipeline, mut job: Job, record: &Record) -> Answered {
        let timeout = self.route.tool.spec.backend.timeout;
        let mut deadline = record.sent() + timeout;
        let last_question = deadline - LAST_POLL_MARGIN.min(timeout / 10);
        let mut pause = SHORTEST_PAUSE;
        loop {
            let now = Instant::now();
            let next_question = match (&job.last_poll, job.retry_after) {
                (LastPoll::Succeeded, _) => {
                    deadline = deadline.max(now + RESULT_TIME);
                    now
                }
                (_, Some(wait)) => now + wait.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                (_, None) if now < last_question => last_question.min(now + pause),
                (_, None) => deadline,
            };
            if next_question >= deadline {
                return Answered::pending(job, None);
            }
            sleep_until(next_question).await;
            pause = USUAL_PAUSE.min(2 * pause);

            let credential = match self.credential(pipeline).await {
                Ok(credential) => credential,
                Err(refusal) => {
                    let (words, is_transient_status) = explain_missing_credential(&refusal);
                    job.last_poll = LastPoll::Unanswered(words);
                    if is_transient_status {
                        continue;
                    }
                    return Answered::pending(job, None);
                }
            };
            match self.ask(job, credential, &record.trace, deadline).await {
                Answered { reply: BackendReply::Pending(next), .. } => job = *next,
                ended => return ended,
            }
        }
    }

    /// Asks the service once how a job stands.
    pub async fn ask(&self, job: Job, mut credential: CredentialHeaders, trace: &Trace, deadline: Instant) -> Answered {
        if let Some(first) = job.first_token.as_deref().and_then(CredentialHeaders::of_token) {
            credential.also_scrub(&first);
        }
        credential.context.extend(trace.headers());
        let room = &self.route.bulkhead.answer_bytes;
        backend::poll(&self.route.tool.endpoint, job, &credential, room, &self.tenant.capacity.cpu_queue, deadline)
            .await
    }

    /// Finishes the audit record of a call that has waited for an earlier call's job, and tells the story of that call's
    /// `request`, if it had one.
    pub async fn note_end_of_wait(
        &self,
        pipeline: &'static Pipeline,
        mut record: Box<Record>,
        request: Option<String>,
        ending: Ending,
        status: Option<StatusCode>,
    ) {
        let call_id = record.id;
        record.request.clone_from(&request);
        record.note_ending(ending.name(), status);
        record.note_reason(&format!(
            "It waited for the work of an earlier call, with the outcome {}.",
            ending.outcome().name()
        ));
        record.finish(Outcome::Resumed);
        let Some(request) = request else { return };
        let tenant = self.tenant.clone();
        now_or_once_back(move || {
            let tenant = tenant.clone();
            let request = request.clone();
            async move {
                let queue = tenant.approvals(&pipeline.store).await?;
                queue.note_end_of_job(&request, call_id.as_str(), ending, status.map(|status| status.as_u16())).await
            }
        })
        .await;
    }
}

/// How long to wait before asking about a job again: as its service has said, or else this `usual` time.
pub fn pause(job: &Job, usual: Duration) -> Duration {
    job.retry_after.map_or(usual.clamp(SHORTEST_PAUSE, USUAL_PAUSE), |wait| wait.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
}

/// Tells the model why there was no credential with which to poll a job. The flag says whether the failure is
/// transient, so that polling should go on.
pub fn explain_missing_credential(refusal: &Refusal) -> (String, bool) {
    match refusal {
        Refusal::Credential(CredentialError::Unlinked { destination, link }) => (
            format!(
                "The outcome cannot be asked for until the user links their account at {destination} again: {link}"
            ),
            false,
        ),
        other => {
            let words = "The gateway had no credential with which to ask about the work.";
            (words.into(), !matches!(other, Refusal::TokenExpired(_)))
        }
    }
}
