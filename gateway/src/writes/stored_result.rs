//! The form in which a record holds a tool result. Gateways of other releases read it too, so it only grows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::backend::{Cause, Content, Ending, ToolResult};
use crate::writes::migration;

/// The cause for [`without_content`] if the tool's `response` settings have changed since the result was stored.
pub const SETTINGS_CHANGED: &str = "is withheld, since the tool's settings for answers have changed";

/// A tool result in the JSON format that idempotency records and tasks store.
#[derive(Serialize, Deserialize)]
#[allow(clippy::struct_excessive_bools, reason = "a stored format")]
struct StoredResult<'a> {
    content: Cow<'a, Content>,
    is_error: bool,
    /// The outcome of the write is unknown.
    #[serde(default)]
    is_in_doubt: bool,
    /// The work was only accepted. Records of format 2 and earlier say that only in their words.
    is_running: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_stream: bool,
    retry_after: Option<Duration>,
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    notes: Cow<'a, [String]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    meta: Cow<'a, BTreeMap<String, Box<RawValue>>>,
}

/// Serializes a tool result for an idempotency record.
pub fn to_json(result: &ToolResult) -> Box<RawValue> {
    let stored = StoredResult {
        content: Cow::Borrowed(&result.content),
        is_error: result.is_error(),
        is_in_doubt: matches!(result.ending, Ending::Unknown(_)),
        is_running: Some(result.ending == Ending::Running),
        is_stream: result.is_stream,
        retry_after: result.retry_after,
        notes: Cow::Borrowed(&result.notes),
        meta: Cow::Borrowed(&result.meta),
    };
    to_raw_value(&stored).expect("plain data")
}

/// Parses a tool result from an idempotency record. The cause of a failure is not stored, since only the first call's
/// own records need it.
pub fn from_json(json: &RawValue) -> Option<ToolResult> {
    let stored: StoredResult = serde_json::from_str(json.get()).ok()?;
    let says_accepted = || migration::says_accepted(&stored.notes, &stored.content);
    let ending = match (stored.is_error, stored.is_in_doubt) {
        (_, true) => Ending::Unknown(Cause::Reported),
        (true, false) => Ending::Failed(Cause::Reported),
        (false, false) if stored.is_running.unwrap_or_else(says_accepted) => Ending::Running,
        (false, false) => Ending::Done,
    };
    Some(ToolResult {
        is_stream: stored.is_stream,
        retry_after: stored.retry_after,
        notes: stored.notes.into_owned(),
        meta: stored.meta.into_owned(),
        ..ToolResult::new(ending, stored.content.into_owned())
    })
}

/// A result that says only how the call ended, and why its content is not shown.
pub fn without_content(ending: Ending, cause: &str) -> ToolResult {
    match ending {
        Ending::Done | Ending::DoneWithoutAnswer => {
            ToolResult::done_without_answer(&format!("the call succeeded, but its result {cause}."))
        }
        Ending::Running => ToolResult::running(&format!("The call's result {cause}.")),
        Ending::Unknown(doubt) => ToolResult::unknown(doubt, &format!("The call was sent, and its result {cause}.")),
        ending @ (Ending::NotSent(_) | Ending::Refused | Ending::NeedsInput | Ending::Failed(_)) => {
            ToolResult::new(ending, Content::Text(format!("The call failed, and its result {cause}.")))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::ACCEPTED;

    #[test]
    fn a_result_of_an_earlier_format_keeps_its_ending_and_a_services_words_cannot_change_a_new_one() {
        let text = |words: &str| json!({"Text": words});
        for (stored, ending) in [
            (json!({"content": text("a"), "is_error": false}), Ending::Done),
            (json!({"content": text("a"), "is_error": true}), Ending::Failed(Cause::Reported)),
            (json!({"content": text("a"), "is_error": true, "is_in_doubt": true}), Ending::Unknown(Cause::Reported)),
            (json!({"content": text("a"), "is_error": false, "notes": [ACCEPTED]}), Ending::Running),
            (json!({"content": text(&format!("Accepted.\n{ACCEPTED}")), "is_error": false}), Ending::Running),
        ] {
            assert_eq!(from_json(&to_raw_value(&stored).unwrap()).unwrap().ending, ending, "{stored}");
        }
        let echo = ToolResult::done(Content::Text(ACCEPTED.into()));
        assert_eq!(from_json(&to_json(&echo)).unwrap().ending, Ending::Done);
    }
}
