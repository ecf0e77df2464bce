//! Migration of the records that earlier releases have left in Valkey. Each is converted as it is read, and none is rewritten.
//!
//! | Format | Differs in that |
//! |---|---|
//! | 1 | Results and approval requests are neither sealed nor stamped, and every request is for an approval |
//! | 1 | A request is kept under a fingerprint that leaves out the caller's issuer and client |
//! | 1 and 2 | A result says only in its words that the work was accepted and is still running |

use toolberth_table::Consent;

use crate::backend::{ACCEPTED, Content, Shaping, ToolResult};
use crate::store::{TenantInstance, TenantStamp};

/// The default kind of consent for a stored request of format 1, in which every request was for an approval.
pub fn only_kind() -> Consent {
    Consent::Approve
}

/// Whether an old record without a tenant stamp belongs to the current tenant. It does unless a tenant of that name has
/// been deleted.
pub fn owns_unstamped(tenant: &TenantInstance) -> bool {
    tenant.owns(&TenantStamp::default())
}

/// Applies the tool's current redaction to a stored result of format 1, which does not say how it was shaped. Returns
/// `None` if the content cannot be redacted.
pub fn redact_again(shaping: &Shaping, result: &ToolResult) -> Option<Content> {
    if !shaping.redacts() {
        return Some(result.content.clone());
    }
    let Content::Json { text, structured } = &result.content else { return None };
    let redact = |json: &String| shaping.failure(json.clone());
    Some(Content::Json { text: redact(text).ok()?, structured: structured.as_ref().map(redact).transpose().ok()? })
}

/// Whether a stored result of format 1 or 2 says in its text that the work was accepted and is still running.
pub fn says_accepted(notes: &[String], content: &Content) -> bool {
    notes.first().is_some_and(|note| note == ACCEPTED)
        || matches!(content, Content::Text(words) if words.contains(ACCEPTED))
}
