//! The protocol of plain HTTP services: arguments become a request, and the answer becomes a tool result.

mod exchange;
mod query;
pub mod request;
mod simple;
mod values;

use super::answer;
use super::endpoint::Endpoint;
use super::reply::{Answered, Effect, NoAnswer, Reply};
use crate::credential::Presented;
use crate::limits::Meter;
use crate::runtime::{compute, let_others_catch_up};
use request::HttpRequest;

pub async fn send(endpoint: &Endpoint, request: &HttpRequest, credential: &Presented, meter: &Meter<'_>) -> Answered {
    let_others_catch_up().await;
    let received = exchange::send(endpoint, request, credential, meter).await;
    let status = received.as_ref().ok().map(|answer| answer.status);
    let effect = match &received {
        Ok(answer) => Effect::of(answer.status, answer.retry_after_seconds.is_some()),
        Err(NoAnswer::NotSent) => Effect::None,
        Err(NoAnswer::Broken | NoAnswer::Timeout) => Effect::Possible,
    };
    let size = received.as_ref().ok().and_then(|answer| answer.body.as_ref().ok()).map_or(0, Vec::len);
    let is_heavy = endpoint.shaping.is_heavy_for(size);
    let (outcome, result) = compute(is_heavy, || answer::shape(endpoint, &credential.scrubber, received)).await;
    Answered { outcome, status, effect, reply: Reply::Result(result) }
}
