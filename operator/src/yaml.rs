//! YAML as JSON values, within bounds on how far nesting and aliases can inflate it.

use std::io::Read;

use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, UserMessageFormatter};

use crate::resource::document_reader;

/// What aliases may add to one document, in values and in bytes of text.
const MAX_ALIASED_VALUES: usize = 1 << 20;
const MAX_ALIASED_BYTES: usize = 32 << 20;
/// Far deeper than any resource may be, so that a deep schema costs only its own tool and not the whole file.
const MAX_DEPTH: usize = 255;

struct Document(Value);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        document_reader().deserialize(deserializer).map(Self)
    }
}

/// The documents that are not empty. Each is parsed only when it is asked for, so a long file is never in memory as
/// values. `text` is the unread rest of the input.
pub fn documents<'a>(text: &'a mut &[u8]) -> impl Iterator<Item = Result<Value, String>> + 'a {
    let most_values = 2 * text.len() + MAX_ALIASED_VALUES;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            // The scanner reads ahead, so its own limit is higher.
            flow_nesting_limit: 16 * MAX_DEPTH,
            max_total_scalar_bytes: 2 * text.len() + MAX_ALIASED_BYTES,
            max_events: most_values,
            max_nodes: most_values,
            max_aliases: most_values,
            max_anchors: most_values,
            max_merge_keys: most_values,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        // As in YAML 1.2, `no`, `007` and `1_000` are text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        null_as_string: true,
        // An error must not quote the lines around it, which may hold a secret.
        with_snippet: false,
    };
    let documents = serde_saphyr::read_with_options(text.by_ref(), options);
    documents.map(|document| document.map(|Document(value)| value).map_err(|error| describe(&error)))
}

/// The library's own words for these name its settings, which mean nothing to the file's author.
fn describe(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => "it is nested too deeply".into(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "it is too large once its aliases are expanded".into()
        }
        Error::DuplicateMappingKey { key, location } => {
            format!("duplicate key {:.64?} at line {}", key.as_deref().unwrap_or_default(), location.line())
        }
        other => other.render_with_formatter(&UserMessageFormatter),
    }
}

/// YAML that kubectl reads as the same value: text such as `y`, `off` and `1:30` is quoted.
pub fn print(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("JSON is valid YAML")
}
