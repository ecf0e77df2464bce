//! The protocol of plain HTTP services: arguments become a request, and the answer becomes a tool result.

mod exchange;
mod file;
mod multipart;
mod query;
pub mod request;
mod simple;
mod values;

use super::answer;
use super::endpoint::Endpoint;
use super::notes::ShownHeaders;
use super::reply::{Answer, Answered, BodyFault, Effect, NoAnswer, Reply};
use crate::credential::Presented;
use crate::limits::Meter;
use crate::runtime::{Busy, Turns, let_others_catch_up};
use request::HttpRequest;

const MAX_INLINE_STREAM_BYTES: usize = 16 << 10;

pub async fn send(
    endpoint: &Endpoint,
    request: &HttpRequest,
    credential: &Presented,
    meter: &Meter<'_>,
    turns: &Turns,
) -> Answered {
    let_others_catch_up().await;
    let received = exchange::send(endpoint, request, credential, meter).await;
    let status = received.as_ref().ok().map(|answer| answer.status);
    let effect = match &received {
        Ok(answer) => Effect::of(answer.status, answer.retry_after.is_some()),
        Err(NoAnswer::NotSent) => Effect::None,
        Err(NoAnswer::Broken | NoAnswer::Timeout) => Effect::Possible,
    };
    let shape = |received| answer::shape(endpoint, &credential.scrubber, received);
    let (outcome, result) = match received {
        Ok(whole @ Answer { status, retry_after, .. }) if is_heavy(endpoint, &whole) => {
            let headers = ShownHeaders::default();
            let unread = Answer {
                status,
                retry_after,
                headers,
                content_type: None,
                body: Err(BodyFault::NoRoom),
                cut_short: None,
            };
            turns.compute(true, || shape(Ok(whole))).await.unwrap_or_else(|Busy| shape(Ok(unread)))
        }
        light => shape(light),
    };
    Answered { outcome, status, effect, reply: Reply::Result(result) }
}

fn is_heavy(endpoint: &Endpoint, answer: &Answer) -> bool {
    let bytes = answer.body.as_ref().map_or(0, Vec::len);
    endpoint.shaping.is_heavy_for(bytes) || bytes > MAX_INLINE_STREAM_BYTES && answer.framing().is_some()
}
