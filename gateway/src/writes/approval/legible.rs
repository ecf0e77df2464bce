//! Values as the person who gives consent reads them.

use std::fmt::Write;

use serde_json::Value;
use toolberth_table::text::mark_hidden;

const MAX_VALUES_ON_LINES: usize = 1000;

/// Formats Unix milliseconds as an RFC 3339 time in UTC, to the second.
pub fn format_time(unix_ms: u64) -> String {
    format!(
        "{:.0}",
        i64::try_from(unix_ms).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok()).unwrap_or_default()
    )
}

/// Whether JSON has too many values to give each a line of its own, which could make it hundreds of times as long.
pub fn is_bulky(value: &Value) -> bool {
    fn count(value: &Value) -> usize {
        1 + match value {
            Value::Array(items) => items.iter().map(count).sum(),
            Value::Object(fields) => fields.values().map(count).sum(),
            _ => 0,
        }
    }
    count(value) > MAX_VALUES_ON_LINES
}

/// Pretty-prints JSON for a person to review, with invisible and direction-changing characters escaped as `\uXXXX`.
pub fn legible(value: &Value) -> String {
    let json = if is_bulky(value) { value.to_string() } else { format!("{value:#}") };
    mark_hidden(&json).fold(String::new(), |mut text, (character, is_hidden)| {
        if is_hidden {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(text, "\\u{unit:04x}");
            }
        } else {
            text.push(character);
        }
        text
    })
}
