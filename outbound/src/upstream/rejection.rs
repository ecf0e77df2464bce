//! Tells an answer which shows that an MCP server never took up a request from one that came after it had.

use http::StatusCode;
use serde_json::Value;

const UNSUPPORTED_VERSION: i64 = -32022;
/// What the official TypeScript SDK answers for a session that it does not know.
const SESSION_NOT_FOUND: (i64, &str) = (-32001, "Session not found");

/// An answer with the status 400 or 404, which servers also use for a request that has no session or the wrong one.
pub struct Rejection<'a> {
    pub status: StatusCode,
    /// The JSON-RPC error in the body, or null.
    pub error: &'a Value,
    /// Whether that error bears the request's id. A transport that turns a request away has not read its id.
    pub is_for_request: bool,
    pub mentions_session: bool,
    /// Whether the request named a session.
    pub had_session: bool,
}

impl Rejection<'_> {
    /// Whether the server does not know the request's session, or the revision that stands in for one.
    pub fn is_about_session(&self) -> bool {
        let (code, message) = (&self.error["code"], &self.error["message"]);
        if *code == UNSUPPORTED_VERSION {
            true
        } else if self.is_for_request {
            self.had_session && *code == SESSION_NOT_FOUND.0 && *message == SESSION_NOT_FOUND.1
        } else if self.status == StatusCode::NOT_FOUND {
            self.had_session
        } else {
            self.error.is_object() || self.mentions_session
        }
    }
}
