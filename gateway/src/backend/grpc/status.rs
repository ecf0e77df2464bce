//! What each gRPC status tells the model, and whether the call may have had an effect.

use std::sync::LazyLock;
use std::time::Duration;

use heck::ToShoutySnakeCase;
use http::StatusCode;
use prost::Message;
use prost_reflect::prost_types::Any;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use serde_json::{Value, json};
use tonic_types::pb;
use toolberth_outbound::grpc::{Code, Status};
use toolberth_table::{Risk, protobuf};

use super::messages;
use crate::backend::answer;
use crate::backend::endpoint::Endpoint;
use crate::backend::reply::{Answered, Effect, Reply};
use crate::backend::result::ToolResult;
use crate::credential::Scrubber;
use crate::telemetry::Outcome;

/// How much earlier than the gateway a service may see the deadline pass.
pub const CLOCK_MARGIN: Duration = Duration::from_millis(100);
const MAX_DETAILS: usize = 8;
const MAX_DETAIL_BYTES: usize = 4 << 10;

/// `google.rpc.BadRequest` and its kin, which any service may send without declaring them.
static STANDARD_DETAILS: LazyLock<DescriptorPool> =
    LazyLock::new(|| protobuf::pool(pb::FILE_DESCRIPTOR_SET).expect("the library's own descriptors"));

/// The code as `google.rpc.Code` maps it to HTTP, which breakers and the audit trail go by, whether it shows that the request
/// was turned down, and what to do if so.
fn meaning(code: Code, asks_for_retry: bool) -> (u16, Effect, &'static str) {
    const CHECK: &str = "Check the arguments against its answer before you call again.";
    const FORBIDDEN: &str = "The service does not let this caller do that. Do not retry; tell the user.";
    const LATER: &str = "Try again later.";
    // gRPC's own libraries send these two when a connection breaks, or an answer is too long, after the work was done.
    let unless_asked = if asks_for_retry { Effect::None } else { Effect::Possible };
    match code {
        Code::InvalidArgument | Code::OutOfRange => (400, Effect::None, CHECK),
        Code::NotFound => (404, Effect::None, CHECK),
        Code::AlreadyExists => (409, Effect::None, CHECK),
        Code::FailedPrecondition => (400, Effect::None, "Do not retry until what it names has been put right."),
        Code::Aborted => {
            (409, Effect::None, "Another change came between. Read the present state before you call again.")
        }
        Code::Unauthenticated => (401, Effect::None, FORBIDDEN),
        Code::PermissionDenied => (403, Effect::None, FORBIDDEN),
        Code::Unimplemented => {
            (501, Effect::None, "Do not retry; tell the user that the tool's owner must correct it.")
        }
        Code::ResourceExhausted => (429, unless_asked, "Wait a little, or ask for less, then call again."),
        Code::Unavailable => (503, unless_asked, LATER),
        Code::DeadlineExceeded => (504, Effect::Possible, LATER),
        Code::Cancelled => (499, Effect::Possible, LATER),
        Code::Ok | Code::Unknown | Code::Internal | Code::DataLoss => (500, Effect::Possible, LATER),
    }
}

/// A service that `has_answered` with some messages has begun the work, whatever its status then says.
pub fn failed(
    endpoint: &Endpoint,
    method: &MethodDescriptor,
    scrubber: &Scrubber,
    status: &Status,
    has_answered: bool,
) -> Answered {
    let details = pb::Status::decode(&*status.details).unwrap_or_default().details;
    let retry_after = details.iter().find_map(retry_delay);
    let (http, effect, advice) = meaning(status.code, retry_after.is_some());
    let effect = if has_answered { Effect::Possible } else { effect };

    let name = format!("{:?}", status.code).to_shouty_snake_case();
    let answered = format!(
        "The service answered {name}{}.",
        if has_answered { ", after messages that are not shown" } else { "" }
    );
    let result = match retry_after {
        _ if effect == Effect::Possible && endpoint.tool.risk != Risk::Read => ToolResult::in_doubt(&answered),
        Some(wait) => ToolResult {
            retry_after,
            ..ToolResult::error(format!("{answered} Wait {} seconds, then call again.", wait.as_secs()))
        },
        None => ToolResult::error(format!("{answered} {advice}")),
    };
    let mut body = json!({"message": status.message});
    if !details.is_empty() {
        body["details"] =
            details.iter().take(MAX_DETAILS).map(|detail| in_json(method.parent_pool(), detail)).collect();
    }
    let mut body = body.to_string();
    scrubber.text(&mut body);
    let result = answer::with_body(result, endpoint.shaping.failure(body).ok().as_deref());
    let outcome = if status.code == Code::DeadlineExceeded { Outcome::Timeout } else { Outcome::BackendError };
    Answered { outcome, status: StatusCode::from_u16(http).ok(), effect, reply: Reply::Result(result) }
}

pub fn not_grpc(endpoint: &Endpoint, status: StatusCode) -> Answered {
    let effect = Effect::of(status, false);
    let result = if status.is_success() {
        answer::uncertain(endpoint, "The service's answer is not gRPC.")
    } else {
        answer::failed(endpoint, status, effect, None)
    };
    Answered { outcome: Outcome::BackendError, status: Some(status), effect, reply: Reply::Result(result) }
}

/// In whole seconds, rounded up.
fn retry_delay(detail: &Any) -> Option<Duration> {
    let info =
        pb::RetryInfo::decode(&*detail.value).ok().filter(|_| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = Duration::try_from(info.retry_delay.unwrap_or_default()).ok()?;
    Some(Duration::from_secs(delay.as_secs().saturating_add((delay.subsec_nanos() > 0).into())))
}

/// A detail of a type that nobody has described shows only its name.
fn in_json(own_types: &DescriptorPool, Any { type_url, value }: &Any) -> Value {
    let name = type_url.rsplit('/').next().unwrap_or_default();
    let descriptor = STANDARD_DETAILS.get_message_by_name(name).or_else(|| own_types.get_message_by_name(name));
    let text = descriptor.and_then(|descriptor| messages::decode(&descriptor, value, MAX_DETAIL_BYTES).ok());
    let mut detail =
        text.and_then(|text| serde_json::from_str(&text).ok()).filter(Value::is_object).unwrap_or(json!({}));
    detail["@type"] = name.into();
    detail
}
