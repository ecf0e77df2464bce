//! The JSON forms that OTLP's spans and metrics share.

use jiff::Timestamp;
use serde_json::{Value, json};

pub fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    pairs
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}))
        .collect()
}

pub fn nanoseconds(time: Timestamp) -> String {
    time.as_nanosecond().to_string()
}
