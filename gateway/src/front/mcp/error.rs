//! JSON-RPC errors, each with the HTTP status that it travels in.

use std::borrow::Cow;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};

use crate::front::web::HttpError;
use crate::telemetry::CallId;

/// The key under which a call's id is returned, in a result's `_meta` and in an error's `data`.
pub const CALL_ID_KEY: &str = "toolberth.dev/callId";

/// A JSON-RPC error, and the HTTP status that it travels in.
#[derive(Debug)]
pub struct RpcError {
    http: HttpError,
    code: i32,
    data: Option<Box<Value>>,
}

type ErrorMessage = Cow<'static, str>;

impl RpcError {
    fn new(status: StatusCode, code: i32, message: impl Into<ErrorMessage>) -> Self {
        Self { http: HttpError::new(status, message), code, data: None }
    }

    /// Makes the error for a refusal that JSON-RPC has no code for. Its code is the HTTP status, outside the reserved
    /// range.
    pub fn http(status: StatusCode, message: impl Into<ErrorMessage>) -> Self {
        Self::new(status, status.as_u16().into(), message)
    }

    /// Makes JSON-RPC's "Parse error", for a body that is not acceptable JSON.
    pub fn parse(message: impl Into<ErrorMessage>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, -32700, message)
    }

    pub fn invalid_request(message: impl Into<ErrorMessage>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, -32600, message)
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::new(StatusCode::OK, -32601, format!("Method not found: {method:.128}. This server offers tools only."))
    }

    pub fn invalid_params(message: impl Into<ErrorMessage>) -> Self {
        Self::new(StatusCode::OK, -32602, message)
    }

    pub fn internal(message: impl Into<ErrorMessage>) -> Self {
        Self::new(StatusCode::OK, -32603, message)
    }

    pub fn header_mismatch(message: impl Into<ErrorMessage>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, -32020, message)
    }

    pub fn unsupported_version(requested: &str, supported: &[&str]) -> Self {
        let requested = format!("{requested:.64}");
        let message = format!("Unsupported protocol version {requested}; use one of {}.", supported.join(", "));
        let data = Some(Box::new(json!({"supported": supported, "requested": requested})));
        Self { data, ..Self::new(StatusCode::BAD_REQUEST, -32022, message) }
    }

    pub fn missing_capability(required: Value) -> Self {
        let data = Some(Box::new([("requiredCapabilities", required)].into_iter().collect()));
        Self {
            data,
            ..Self::new(StatusCode::BAD_REQUEST, -32021, "This needs a capability that the client did not declare.")
        }
    }

    pub fn message(&self) -> &str {
        &self.http.message
    }

    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.http.status = status;
        self
    }

    pub fn with_call_id(mut self, id: CallId) -> Self {
        self.data.get_or_insert_default()[CALL_ID_KEY] = id.as_str().into();
        self
    }

    pub fn to_json(&self, id: Option<&Value>) -> Value {
        let mut error = json!({"code": self.code, "message": self.message()});
        if let Some(data) = &self.data {
            error["data"] = Value::clone(data);
        }
        json!({"jsonrpc": "2.0", "id": id, "error": error})
    }

    /// Turns the error into the HTTP response to the JSON-RPC request with this id.
    pub fn respond_to(self, id: Option<&Value>) -> Response {
        let body = self.to_json(id);
        self.http.respond_with(body)
    }
}

impl<T: Into<HttpError>> From<T> for RpcError {
    fn from(error: T) -> Self {
        let http: HttpError = error.into();
        Self { code: http.status.as_u16().into(), http, data: None }
    }
}

impl IntoResponse for RpcError {
    fn into_response(self) -> Response {
        self.respond_to(None)
    }
}
