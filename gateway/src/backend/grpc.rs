//! The protocol of gRPC services: arguments become a message, and the answer's messages become JSON.
//!
//! `messages` converts between the two, and `status` says what each status code means for the call.

pub mod messages;
mod spelling;
mod status;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use prost_reflect::MethodDescriptor;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use toolberth_outbound::grpc::{self, Code, End};
use toolberth_outbound::sse::ReadError;

use super::endpoint::Endpoint;
use super::error::RequestError;
use super::grpc_method::GrpcMethod;
use super::media::Media;
use super::reply::{Answered, BodyFault, Effect, NoAnswer, Reply};
use super::result::ToolResult;
use super::retries::Retries;
use super::{answer, stream};
use crate::credential::{Presented, Scrubber};
use crate::limits::Meter;
use crate::runtime::{Busy, Turns, before, let_others_catch_up};
use crate::telemetry::Outcome;

/// A message can be far longer as JSON, which has every field's name, and its default too.
const MAX_INLINE_BYTES: usize = 4 << 10;

pub enum GrpcRequest {
    Ready(MethodDescriptor, Bytes),
    /// The arguments, for a method whose descriptor the service has yet to give.
    Unencoded(Value),
}

/// What has come of a request that was answered.
struct Received {
    body: Vec<u8>,
    end: Result<End, BodyFault>,
}

fn method_of(endpoint: &Endpoint) -> &GrpcMethod {
    endpoint.grpc.as_ref().expect("a tool with a gRPC target has a method")
}

impl GrpcRequest {
    pub fn new(endpoint: &Endpoint, descriptors: Option<&str>, arguments: &Value) -> Result<Self, RequestError> {
        let Some(method) = method_of(endpoint).known(descriptors) else {
            return Ok(Self::Unencoded(arguments.clone()));
        };
        let method = method.map_err(RequestError::Protobuf)?;
        messages::encode(&method.input(), arguments).map(|message| Self::Ready(method, message))
    }

    /// The request in a line, and its message in JSON.
    pub fn describe(&self, endpoint: &Endpoint) -> (Vec<String>, Option<String>) {
        let message = match self {
            Self::Ready(method, frame) => grpc::messages(frame)
                .0
                .first()
                .and_then(|message| messages::decode(&method.input(), message, usize::MAX).ok()),
            Self::Unencoded(arguments) => Some(arguments.to_string()),
        };
        (vec![format!("gRPC {}", method_of(endpoint).uri)], message)
    }
}

pub async fn send(
    endpoint: &Endpoint,
    request: &GrpcRequest,
    credential: &Presented,
    meter: &Meter<'_>,
    turns: &Turns,
) -> Answered {
    let deadline = Instant::now() + endpoint.tool.backend.timeout;
    let ended = |effect, (outcome, result)| Answered { outcome, status: None, effect, reply: Reply::Result(result) };
    let (method, message) = match request {
        GrpcRequest::Ready(method, message) => (method.clone(), message.clone()),
        GrpcRequest::Unencoded(arguments) => {
            match Box::pin(encode_late(endpoint, arguments, credential, turns, deadline)).await {
                Ok(ready) => ready,
                Err(unsent) => return ended(Effect::None, unsent),
            }
        }
    };
    let_others_catch_up().await;
    let received = match exchange(endpoint, &message, credential, meter, deadline).await {
        Ok(received) => received,
        Err(NoAnswer::NotSent) => return ended(Effect::None, answer::unanswered(endpoint, NoAnswer::NotSent)),
        Err(failure) => return ended(Effect::Possible, answer::unanswered(endpoint, failure)),
    };
    let read = |received: &Received| answered(endpoint, &method, &credential.scrubber, received, deadline);
    turns.compute(received.body.len() > MAX_INLINE_BYTES, || read(&received)).await.unwrap_or_else(|Busy| {
        let has_succeeded = matches!(&received.end, Ok(End::Status(status)) if status.code == Code::Ok);
        let problem = "The service's answer is large, and too many large answers are in progress.";
        let unread = || (Outcome::AnswerWithheld, answer::uncertain(endpoint, problem));
        ended(
            Effect::Possible,
            if has_succeeded { answer::withheld(endpoint, StatusCode::OK, BodyFault::NoRoom) } else { unread() },
        )
    })
}

async fn encode_late(
    endpoint: &Endpoint,
    arguments: &Value,
    credential: &Presented,
    turns: &Turns,
    deadline: Instant,
) -> Result<(MethodDescriptor, Bytes), (Outcome, ToolResult)> {
    let headers: HeaderMap = credential.secret.iter().chain(&credential.caller).cloned().collect();
    let reflected = timeout_at(deadline, method_of(endpoint).reflect(&headers, turns)).await;
    let method = reflected.unwrap_or_else(|_| Err("it gave no answer in time".into())).map_err(|problem| {
        tracing::warn!(tool = &*endpoint.resource, problem, "a gRPC service did not describe a method");
        let words = "Not run: the service cannot be reached, or does not describe this method. If a second try fails too, tell the user that the tool's owner must look at the gateway's log.";
        (Outcome::BackendUnavailable, ToolResult::error(words))
    })?;
    let message = messages::encode(&method.input(), arguments).map_err(|error| {
        (
            Outcome::InvalidArguments,
            ToolResult::error(format!("Not run: invalid arguments: {error}. Correct them and call again.")),
        )
    })?;
    Ok((method, message))
}

async fn exchange(
    endpoint: &Endpoint,
    message: &Bytes,
    credential: &Presented,
    meter: &Meter<'_>,
    deadline: Instant,
) -> Result<Received, NoAnswer> {
    let (method, mut retries) = (method_of(endpoint), Retries::new(endpoint, deadline));
    let request = || {
        let mut request = grpc::request(&method.uri, deadline.saturating_duration_since(Instant::now()));
        credential.add_to(request.headers_mut());
        request
    };
    let response = loop {
        let mut was_sent = false;
        let failure = match timeout_at(deadline, method.channel.send_noting(request, message, &mut was_sent)).await {
            Ok(Ok(response)) => break response,
            Ok(Err(error)) => Ok(error),
            Err(elapsed) => Err(elapsed),
        };
        Box::pin(retries.after(failure, was_sent)).await?;
    };
    let (mut body, has_room) = (Vec::new(), |bytes| meter.admits(bytes));
    let end =
        match before(|| deadline, grpc::read(response, endpoint.tool.response.max_bytes, &has_room, &mut body)).await {
            Some(Ok(end)) => Ok(end),
            Some(Err(ReadError::TooLarge)) => Err(BodyFault::TooLarge),
            Some(Err(ReadError::NoRoom)) => Err(BodyFault::NoRoom),
            Some(Err(ReadError::Broken)) => Err(BodyFault::Broken),
            None => Err(BodyFault::Timeout),
        };
    Ok(Received { body, end })
}

/// Unlike an HTTP status, a gRPC one comes last. So an answer that has not ended says nothing of whether the call has worked.
fn answered(
    endpoint: &Endpoint,
    method: &MethodDescriptor,
    scrubber: &Scrubber,
    received: &Received,
    deadline: Instant,
) -> Answered {
    let ((all, rest), is_stream) = (grpc::messages(&received.body), method.is_server_streaming());
    // The service knows the deadline, and may end a stream for it a moment before the gateway would.
    let is_due = || deadline < Instant::now() + status::CLOCK_MARGIN;
    let fault = match &received.end {
        Ok(End::Status(status)) if status.code == Code::Ok => None,
        Ok(End::Status(status)) if is_stream && status.code == Code::DeadlineExceeded && is_due() => {
            Some(BodyFault::Timeout)
        }
        Ok(End::Status(status)) => {
            return status::failed(endpoint, method, scrubber, status, !received.body.is_empty());
        }
        Ok(End::NotGrpc(status)) => return status::not_grpc(endpoint, *status),
        Err(BodyFault::Broken) if is_due() => Some(BodyFault::Timeout),
        Err(fault) => Some(*fault),
    };
    let (outcome, result) = match (fault, &all[..]) {
        (None, _) if !rest.is_empty() || (!is_stream && all.len() != 1) => {
            answer::withheld(endpoint, StatusCode::OK, BodyFault::Undecodable)
        }
        (None, [message]) if !is_stream => {
            success(endpoint, scrubber, messages::decode(&method.output(), message, endpoint.tool.response.max_bytes))
        }
        (_, _) if is_stream && fault.is_none_or(BodyFault::keeps_items) => {
            gathered(endpoint, method, scrubber, &all, fault)
        }
        (Some(BodyFault::Timeout), _) => answer::unanswered(endpoint, NoAnswer::Timeout),
        (Some(fault @ (BodyFault::TooLarge | BodyFault::NoRoom)), _) if !is_stream => {
            answer::withheld(endpoint, StatusCode::OK, fault)
        }
        _ => answer::unanswered(endpoint, NoAnswer::Broken),
    };
    Answered { outcome, status: Some(StatusCode::OK), effect: Effect::Possible, reply: Reply::Result(result) }
}

fn success(endpoint: &Endpoint, scrubber: &Scrubber, json: Result<String, BodyFault>) -> (Outcome, ToolResult) {
    match json.map(|json| Media::Json(json).scrubbed(scrubber)) {
        Ok(media) if endpoint.shaping.is_empty() => (Outcome::Ok, ToolResult::success(media.into_content())),
        Ok(media) => answer::under_policy(endpoint, StatusCode::OK, media.into_text()),
        Err(fault) => answer::withheld(endpoint, StatusCode::OK, fault),
    }
}

/// The limit on an answer's size holds for its JSON too, so a stream that has ended may still be cut.
fn gathered(
    endpoint: &Endpoint,
    method: &MethodDescriptor,
    scrubber: &Scrubber,
    all: &[&[u8]],
    mut cut: Option<BodyFault>,
) -> (Outcome, ToolResult) {
    let (mut items, mut room) = (Vec::new(), endpoint.tool.response.max_bytes);
    for message in all {
        match messages::decode(&method.output(), message, room) {
            Ok(json) => {
                room = room.saturating_sub(json.len() + 1);
                items.push(endpoint.shaping.failure(json));
            }
            Err(BodyFault::TooLarge) => {
                cut = Some(BodyFault::TooLarge);
                break;
            }
            Err(fault) => return answer::withheld(endpoint, StatusCode::OK, fault),
        }
    }
    let (outcome, mut result) =
        success(endpoint, scrubber, stream::array(items.into_iter()).map_err(BodyFault::Unshapable));
    if let Some(fault) = cut {
        answer::note_cut(endpoint, fault, &mut result);
    }
    (outcome, result)
}
