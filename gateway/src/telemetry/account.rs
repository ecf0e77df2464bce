//! The audit record of a person's account at a destination.

use serde::Serialize;
use toolberth_audit::Outcome;

/// An audit event about a person's account at a destination: linked, refused, unlinked or revoked.
#[derive(Serialize)]
pub struct AccountEvent {
    pub outcome: Outcome,
    pub destination: String,
    pub caller: Option<std::sync::Arc<str>>,
    pub caller_name: Option<String>,
    pub issuer: Option<std::sync::Arc<str>>,
    pub reason: Option<String>,
}
