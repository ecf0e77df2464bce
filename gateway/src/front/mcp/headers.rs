//! Reads a request's headers. Some repeat parts of the body; proxies may act on those, so they must agree with it.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderName};
use serde_json::Value;
use toolberth_outbound::mcp::name_parameter;
use toolberth_table::schema::MirroredArgument;

use super::error::RpcError;
use super::message::{Message, TASK_METHODS};

const MCP_METHOD_HEADER: HeaderName = HeaderName::from_static("mcp-method");
const MCP_NAME_HEADER: HeaderName = HeaderName::from_static("mcp-name");

/// Returns a header's value, or an error if the header is repeated or is not ASCII.
pub fn single<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, RpcError> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(RpcError::header_mismatch(format!("Send the {name} header once, in ASCII."))),
    }
}

/// Returns a header's single value, decoded if it has MCP's `=?base64?...?=` form.
fn decoded<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, RpcError> {
    let Some(value) = single(headers, name)? else { return Ok(None) };
    let Some(encoded) = value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) else {
        return Ok(Some(value.into()));
    };
    let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(|text| Some(text.into()))
        .ok_or_else(|| RpcError::header_mismatch(format!("The {name} header is not valid base64 of UTF-8.")))
}

/// Makes the error for a header that is missing or differs from the request's body.
fn mismatch(name: &HeaderName) -> RpcError {
    RpcError::header_mismatch(format!("The {name} header is missing, or differs from the body."))
}

/// Checks that the `Mcp-Method` and `Mcp-Name` headers agree with the body. The 2025 revisions may omit these headers,
/// but may not contradict the body with them.
pub fn check_repeated(headers: &HeaderMap, message: &Message, are_required: bool) -> Result<(), RpcError> {
    let agrees = |header: Option<&str>, body: Option<&str>| header == body || (header.is_none() && !are_required);
    if !agrees(single(headers, &MCP_METHOD_HEADER)?, Some(&message.method)) {
        return Err(mismatch(&MCP_METHOD_HEADER));
    }
    let is_named = message.method == "tools/call" || (are_required && TASK_METHODS.contains(&&*message.method));
    let name = || message.params[name_parameter(&message.method)].as_str();
    if is_named && !agrees(decoded(headers, &MCP_NAME_HEADER)?.as_deref(), name()) {
        return Err(mismatch(&MCP_NAME_HEADER));
    }
    Ok(())
}

/// Checks that each argument which the tool's schema mirrors in a header has the same value there as in the body.
pub fn check_mirrored(headers: &HeaderMap, mirrored: &[MirroredArgument], arguments: &Value) -> Result<(), RpcError> {
    for MirroredArgument { header, path } in mirrored {
        let agrees = match (decoded(headers, header)?, path.iter().fold(arguments, |value, name| &value[name])) {
            (Some(text), Value::String(value)) => text == *value,
            (Some(text), value @ (Value::Bool(_) | Value::Number(_))) => {
                toolberth_table::json::Bounded::refusing_past(0)
                    .parse(text.as_bytes())
                    .is_ok_and(|parsed| parsed == *value)
            }
            (text, value) => text.is_none() && !(value.is_string() || value.is_boolean() || value.is_number()),
        };
        if !agrees {
            return Err(mismatch(header));
        }
    }
    Ok(())
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    let values = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|choice| {
        let (coding, weight) = choice.split_once(';').unwrap_or((choice, "q=1"));
        let weight = weight.split_once('=').and_then(|(_, number)| number.trim().parse::<f32>().ok());
        coding.trim().eq_ignore_ascii_case("gzip") && weight.is_some_and(|weight| weight > 0.0)
    })
}
