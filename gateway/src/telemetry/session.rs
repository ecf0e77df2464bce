//! The audit record of a sign-in, or of its end.

use serde::Serialize;
use toolberth_audit::Outcome;

/// An audit event about a sign-in session: its start, its refusal or its end.
#[derive(Serialize)]
pub struct SessionEvent {
    pub outcome: Outcome,
    /// The block that has stopped a sign-in or a refresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    pub session: Option<String>,
    pub caller: String,
    pub caller_name: Option<String>,
    pub issuer: String,
    pub client: String,
    pub application: String,
    /// The one view that the session is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    pub reason: Option<String>,
    /// The caller who ended the session through the API.
    pub by: Option<String>,
}

impl SessionEvent {
    /// The outcome when a session's tokens are refreshed. It is routine, so it is counted in metrics but not audited.
    pub const REFRESHED: &str = "refreshed";
    /// The outcome when the identity provider fails. No person is verified, so it is counted in metrics but not
    /// audited.
    pub const PROVIDER_FAILED: &str = "provider_failed";
}
