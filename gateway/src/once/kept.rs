//! A call's result as it is kept for repeats: within a size, and sealed.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::Sameness;
use crate::tool_result::{Content, ToolResult};

const MAX_BYTES: usize = 256 << 10;
const MAX_BYTES_WHEN_CROWDED: usize = 1 << 10;
/// Stands in a record's stage, where a gateway that knows nothing of sealing looks for the result.
const PLACEHOLDER: &str = "This call already ran. Its result cannot be shown.";

#[derive(Serialize, Deserialize)]
struct Sealed {
    principal: String,
    result: Box<RawValue>,
}

/// Returns what the record's stage shows, and the sealed result.
pub fn seal(call: &Sameness, result: &ToolResult, is_crowded: bool) -> (Box<RawValue>, String) {
    let limit = if is_crowded { MAX_BYTES_WHEN_CROWDED } else { MAX_BYTES };
    let whole = to_raw_value(result).ok().filter(|json| json.get().len() <= limit);
    let result = whole.unwrap_or_else(|| raw(&without_content(result, "was too large to keep")));
    let sealed = Sealed { principal: call.principal.clone(), result };
    (raw(&ToolResult::error(PLACEHOLDER)), call.vault.sealer.seal(&call.key, &sealed))
}

/// The result, if `repeat` may have it. Version 1 of the records holds it in the stage itself, unsealed.
pub fn open(repeat: &Sameness, in_stage: &RawValue, sealed: Option<&str>) -> Option<ToolResult> {
    let Some(sealed) = sealed else { return serde_json::from_str(in_stage.get()).ok() };
    let sealed: Sealed = repeat.vault.sealer.open(&repeat.key, sealed)?;
    if sealed.principal != repeat.principal {
        return None;
    }
    serde_json::from_str(sealed.result.get()).ok()
}

/// How the call ended, and why its result is not shown.
fn without_content(result: &ToolResult, cause: &str) -> ToolResult {
    if result.is_in_doubt {
        ToolResult::in_doubt(&format!("The call was sent, and its result {cause}."))
    } else if result.is_error {
        ToolResult::error(format!("The call failed, and its result {cause}."))
    } else {
        ToolResult::success(Content::Text(format!("The call succeeded, but its result {cause}. Do not repeat it.")))
    }
}

fn raw(result: &ToolResult) -> Box<RawValue> {
    to_raw_value(result).expect("plain data")
}
