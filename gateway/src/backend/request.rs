//! Builds the backend's request afresh. Nothing of the client's request is in it but the arguments.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, USER_AGENT};
use http::uri::Scheme;
use http::{HeaderValue, Request, Uri};
use http_body_util::Full;
use serde_json::{Map, Value};
use toolberth_table::path::UnsafeValue;
use toolberth_table::{Body, Method, Operation, Undeclared};

use super::query;
use crate::catalog::ServedTool;
use crate::credential::Presented;

/// What common servers accept in a request line.
pub const MAX_TARGET_BYTES: usize = 8 << 10;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    UnsafeValue(#[from] UnsafeValue),
    #[error(
        "`{0:.100}` goes into the request's URL, so it must be a string, number or boolean, or a flat list of them"
    )]
    NotScalar(String),
    #[error("`{0:.100}` would take the place of another argument in the request")]
    Collision(String),
    #[error("`{0:.100}` is sent as a list with {1:?} between its items, so no item may contain that")]
    Delimiter(String, char),
    #[error("a key of `{0:.100}` holds a square bracket, which would change its place in the request")]
    Bracket(String),
    #[error("they make the request's URL longer than {MAX_TARGET_BYTES} bytes")]
    TooLong,
}

pub struct Prepared {
    method: Method,
    uri: Uri,
    body: Option<Bytes>,
}

pub fn prepare(tool: &ServedTool, arguments: &Value) -> Result<Prepared, RequestError> {
    let operation = &tool.spec.backend.operation;
    let (target, body) = (target(operation, arguments)?, body(operation, arguments)?);
    let scheme = if tool.spec.backend.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP };
    let uri = Uri::builder().scheme(scheme).authority(tool.authority.clone()).path_and_query(target);
    Ok(Prepared { method: operation.method, uri: uri.build().map_err(|_| RequestError::TooLong)?, body })
}

fn target(operation: &Operation, arguments: &Value) -> Result<String, RequestError> {
    let mut target = String::with_capacity(64);
    operation.path.fill(&mut target, |argument| {
        let values = match &arguments[argument] {
            Value::Array(items) => items.as_slice(),
            value => std::slice::from_ref(value),
        };
        values.iter().map(|value| scalar(argument, value)).collect::<Result<Vec<_>, RequestError>>()
    })?;
    query::append(&mut target, operation, arguments)?;
    if target.len() > MAX_TARGET_BYTES { Err(RequestError::TooLong) } else { Ok(target) }
}

/// A value as text for a URL. Rust writes floats without an exponent.
pub fn scalar<'a>(argument: &str, value: &'a Value) -> Result<Cow<'a, str>, RequestError> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Bool(truth) => Ok(truth.to_string().into()),
        Value::Number(number) => Ok(number
            .as_f64()
            .filter(|_| number.is_f64())
            .map_or_else(|| number.to_string(), |float| float.to_string())
            .into()),
        _ => Err(RequestError::NotScalar(argument.to_owned())),
    }
}

/// The arguments that have no place of their own, if they go to `destination`.
pub fn undeclared<'a>(
    operation: &'a Operation,
    arguments: &'a Value,
    destination: Undeclared,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let all = arguments.as_object().filter(|_| operation.undeclared == Some(destination));
    all.into_iter().flatten().filter(|(name, _)| !operation.places(name))
}

fn body(operation: &Operation, arguments: &Value) -> Result<Option<Bytes>, RequestError> {
    let fields = match &operation.body {
        Body::None => return Ok(None),
        Body::Whole { argument } => return Ok(arguments.get(argument).map(|whole| whole.to_string().into())),
        Body::Fields(fields) => fields,
    };
    let mut body: Map<String, Value> =
        fields.iter().filter_map(|field| Some((field.name.clone(), arguments.get(&field.argument)?.clone()))).collect();
    for (name, value) in undeclared(operation, arguments, Undeclared::InBody) {
        // Go and .NET match field names without case, so `Role` would replace a validated `role`.
        if fields.iter().any(|field| same_name(&field.name, name)) {
            return Err(RequestError::Collision(name.clone()));
        }
        body.insert(name.clone(), value.clone());
    }
    Ok(Some(Value::Object(body).to_string().into()))
}

pub fn same_name(a: &str, b: &str) -> bool {
    let folded = |name| str::chars(name).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    folded(a).eq(folded(b))
}

impl Prepared {
    pub fn to_request(&self, tool: &ServedTool, credential: &Presented) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(self.body.clone().unwrap_or_default()));
        *request.uri_mut() = self.uri.clone();
        *request.method_mut() = match self.method {
            Method::Get => http::Method::GET,
            Method::Post => http::Method::POST,
            Method::Put => http::Method::PUT,
            Method::Patch => http::Method::PATCH,
            Method::Delete => http::Method::DELETE,
        };
        let headers = request.headers_mut();
        headers.reserve(6);
        headers.insert(HOST, tool.host.clone());
        headers.insert(ACCEPT, const { HeaderValue::from_static("application/json, */*;q=0.8") });
        headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("identity") });
        headers.insert(USER_AGENT, const { HeaderValue::from_static(toolberth_outbound::USER_AGENT) });
        if self.body.is_some() {
            headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        } else if matches!(self.method, Method::Post | Method::Put | Method::Patch) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        credential.add_to(headers);
        request
    }
}
