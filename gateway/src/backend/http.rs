//! The protocol of plain HTTP services: arguments become a request, and the answer becomes a tool result.

mod exchange;
mod file;
pub mod multipart;
pub mod poll;
mod query;
pub mod request;
mod simple;
mod values;

use http::StatusCode;
use tokio::time::Instant;

use super::answer;
use super::endpoint::Endpoint;
use super::job::Job;
use super::reply::{Answered, Effect, NoAnswer, Reply};
use crate::credential::Presented;
use crate::limits::Meter;
use crate::runtime::{Turns, let_others_catch_up};
use request::HttpRequest;

pub async fn send(
    endpoint: &Endpoint,
    request: &HttpRequest,
    credential: &Presented,
    meter: &Meter<'_>,
    turns: &Turns,
) -> Answered {
    let_others_catch_up().await;
    let received =
        exchange::send(endpoint, request, credential, meter, Instant::now() + endpoint.tool.backend.timeout).await;
    let status = received.as_ref().ok().map(|answer| answer.status);
    let effect = match &received {
        Ok(answer) => Effect::of(answer.status, answer.retry_after.is_some()),
        Err(NoAnswer::NotSent) => Effect::None,
        Err(NoAnswer::Broken | NoAnswer::Timeout) => Effect::Possible,
    };
    let is_followed = status == Some(StatusCode::ACCEPTED) && endpoint.polls();
    if let (true, Ok(answer)) = (is_followed, &received)
        && let Some(job) = Job::accepted(endpoint, &request.uri, &answer.headers, credential)
    {
        return Answered::pending(Job { retry_after: answer.retry_after, ..job }, status);
    }
    let (outcome, mut result) = answer::shape_in_turn(endpoint, &credential.scrubber, turns, received).await;
    if is_followed {
        result
            .notes
            .push("The work was not followed, since the answer names no place for that at the same service.".into());
    }
    Answered { outcome, status, effect, reply: Reply::Result(result) }
}
