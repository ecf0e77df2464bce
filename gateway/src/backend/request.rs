//! Builds the backend's request afresh. Nothing of the client's request is in it but the arguments.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, USER_AGENT};

use http::{HeaderName, HeaderValue, Request, Uri};
use http_body_util::Full;
use serde_json::{Map, Value};
use toolberth_table::names::could_pass_for;
use toolberth_table::path::UnsafeValue;
use toolberth_table::{Body, Method, Operation, Undeclared};

use super::{query, simple};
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
    #[error("`{0:.100}` goes into a header, so it must be one line of ASCII, with no comma in an item of a list")]
    Header(String),
    #[error("`{0:.100}` is sent as it is, so it must be a string")]
    NotText(String),
    #[error("they make the request too long; its URL may have {MAX_TARGET_BYTES} bytes")]
    TooLong,
}

pub struct HttpRequest {
    method: Method,
    uri: Uri,
    headers: Vec<(HeaderName, HeaderValue)>,
    body: Option<Bytes>,
}

pub fn prepare(operation: &Operation, arguments: &Value) -> Result<HttpRequest, RequestError> {
    let given = operation.headers.iter().filter(|header| !arguments[&header.argument].is_null());
    Ok(HttpRequest {
        method: operation.method,
        uri: target(operation, arguments)?.try_into().map_err(|_| RequestError::TooLong)?,
        headers: given.map(|header| simple::header(header, &arguments[&header.argument])).collect::<Result<_, _>>()?,
        body: body(operation, arguments)?,
    })
}

pub fn target(operation: &Operation, arguments: &Value) -> Result<String, RequestError> {
    let mut target = String::with_capacity(64);
    operation.path.fill(&mut target, |url, argument| {
        let styled = operation.path_styles.iter().find(|parameter| parameter.argument == argument);
        simple::append_to_path(url, argument, styled, &arguments[argument])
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
        Body::Text { argument } => {
            let text = arguments
                .get(argument)
                .map(|text| text.as_str().ok_or_else(|| RequestError::NotText(argument.clone())));
            return Ok(text.transpose()?.map(|text| text.to_owned().into()));
        }
        Body::Form(fields) => return Ok(Some(query::form(fields, operation, arguments)?.into())),
        Body::Fields(fields) => fields,
    };
    let mut body: Map<String, Value> =
        fields.iter().filter_map(|field| Some((field.name.clone(), arguments.get(&field.argument)?.clone()))).collect();
    for (name, value) in undeclared(operation, arguments, Undeclared::InBody) {
        if fields
            .iter()
            .map(|field| &field.name)
            .chain(&operation.reserved_names)
            .any(|taken| could_pass_for(name, taken))
        {
            return Err(RequestError::Collision(name.clone()));
        }
        body.insert(name.clone(), value.clone());
    }
    Ok(Some(Value::Object(body).to_string().into()))
}

impl HttpRequest {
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
            headers.insert(CONTENT_TYPE, tool.content_type.clone());
        } else if matches!(self.method, Method::Post | Method::Put | Method::Patch) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        headers.extend(self.headers.iter().cloned());
        credential.add_to(headers);
        request
    }
}
