//! A call's result as it is kept for repeats: within a size, and sealed.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::identity::CallIdentity;
use crate::backend::{Job, ToolResult};
use crate::store::{Store, TenantStamp, Unavailable};
use crate::writes::migration;
use crate::writes::stored_result::{self, SETTINGS_CHANGED, without_content};

const MAX_STORED_RESULT_BYTES: usize = 256 << 10;
/// The largest result that is stored for replay while the store is more than half full.
const MAX_STORED_RESULT_BYTES_WHEN_CROWDED: usize = 1 << 10;
/// The text of the stand-in result in an idempotency record's stage. The format demands a result there, but the real
/// one is encrypted in another field.
const PLACEHOLDER: &str = "This call already ran. Its result cannot be shown.";

/// The plaintext of an encrypted result or job in an idempotency record, with the tenant, principal and scopes that may
/// read it.
#[derive(Serialize, Deserialize)]
struct Sealed {
    stamp: TenantStamp,
    principal: String,
    scopes: std::collections::BTreeSet<String>,
    /// The digest of the `response` settings that the result was shaped by.
    shaping: String,
    result: Box<RawValue>,
}

/// Encrypts a call's result for its idempotency record, without the content if that is too large. Returns the
/// placeholder for the record's stage, and the encrypted result.
pub fn seal(call: &CallIdentity, result: &ToolResult, is_crowded: bool) -> (Box<RawValue>, String) {
    let limit = if is_crowded { MAX_STORED_RESULT_BYTES_WHEN_CROWDED } else { MAX_STORED_RESULT_BYTES };
    let whole = Some(stored_result::to_json(result)).filter(|json| json.get().len() <= limit);
    let result =
        whole.unwrap_or_else(|| stored_result::to_json(&without_content(result.ending, "was too large to keep")));
    (
        stored_result::to_json(&ToolResult::refused_by_gateway(PLACEHOLDER)),
        call.vault.sealer.seal(&call.key, &Sealed::new(call, result)),
    )
}

/// Encrypts a backend's unfinished job for the call's idempotency record.
pub fn seal_job(call: &CallIdentity, job: &Job) -> String {
    call.vault.sealer.seal(&job_context(call), &Sealed::new(call, to_raw_value(job).expect("plain data")))
}

/// Decrypts the job in an idempotency record, or returns `None` if `repeat` may not have its result.
pub async fn open_job(store: &Store, repeat: &CallIdentity, sealed: &str) -> Result<Option<Job>, Unavailable> {
    let own = Sealed::open(store, repeat, &job_context(repeat), sealed).await?;
    Ok(own.and_then(|sealed| serde_json::from_str(sealed.result.get()).ok()))
}

/// The associated data with which a job is encrypted, so that a job and a result cannot be taken for each other.
fn job_context(call: &CallIdentity) -> String {
    format!("{}/job", call.key)
}

impl Sealed {
    fn new(call: &CallIdentity, result: Box<RawValue>) -> Self {
        Self {
            stamp: call.stamp.clone(),
            principal: call.principal.clone(),
            scopes: call.scopes.clone(),
            shaping: call.shaping.digest.clone(),
            result,
        }
    }

    /// Decrypts a stored result or job. Returns `None` unless it was sealed for this tenant and principal, and for no
    /// scope that `repeat` lacks.
    async fn open(
        store: &Store,
        repeat: &CallIdentity,
        context: &str,
        sealed: &str,
    ) -> Result<Option<Self>, Unavailable> {
        let tenant = repeat.vault.tenant_instance(store).await?;
        let opened = repeat.vault.sealer.open::<Self>(context, sealed);
        Ok(opened.filter(|own| {
            tenant.owns(&own.stamp) && own.principal == repeat.principal && own.scopes.is_subset(&repeat.scopes)
        }))
    }
}

/// Reads the result in an idempotency record, or returns `None` if `repeat` may not have it. A record of format 1 holds
/// the result in the stage itself, unencrypted.
pub async fn open(
    store: &Store,
    repeat: &CallIdentity,
    in_stage: &RawValue,
    sealed: Option<&str>,
) -> Result<Option<ToolResult>, Unavailable> {
    Ok(if let Some(sealed) = sealed {
        Sealed::open(store, repeat, &repeat.key, sealed)
            .await?
            .and_then(|sealed| under_present_settings(repeat, &sealed))
    } else {
        let tenant = repeat.vault.tenant_instance(store).await?;
        let own = stored_result::from_json(in_stage).filter(|_| migration::owns_unstamped(&tenant));
        own.map(|result| match migration::redact_again(&repeat.shaping, &result) {
            Some(content) => ToolResult { content, ..result },
            None => without_content(result.ending, SETTINGS_CHANGED),
        })
    })
}

/// Parses a stored result, and withholds its content if the tool now has other `response` settings than those that
/// shaped it.
fn under_present_settings(repeat: &CallIdentity, sealed: &Sealed) -> Option<ToolResult> {
    let result = stored_result::from_json(&sealed.result)?;
    // The stored result holds only what the old `response` settings let through, so new settings cannot be applied to
    // the whole answer.
    let is_allowed = repeat.shaping.is_empty() || repeat.shaping.digest == sealed.shaping;
    Some(if is_allowed { result } else { without_content(result.ending, SETTINGS_CHANGED) })
}
