//! What an operation is known by.

use serde::{Deserialize, Serialize};
use toolberth_crds::{Include, Method, OperationNote, ShortText};

use crate::report::printable;

/// The names, HTTP method and tags by which an `AgentToolSet`'s `include` and `overrides` select an operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperationLabels {
    /// The operation's identifier, which is unique within its source.
    pub key: String,
    pub aliases: Vec<String>,
    pub name: String,
    /// The name for a set with `readableNames`, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readable_name: Option<String>,
    pub method: Option<Method>,
    pub tags: Vec<String>,
    pub is_marked: Option<bool>,
}

impl OperationLabels {
    /// Whether any of the operation's aliases equals the pattern, or starts with it if the pattern ends in `*`.
    pub fn has_alias_matching(&self, pattern: &str) -> bool {
        let matches =
            |alias: &String| pattern.strip_suffix('*').map_or(alias == pattern, |start| alias.starts_with(start));
        self.aliases.iter().any(matches)
    }

    pub fn matches_entry(&self, Include { operations, tags, methods, marked, tools }: &Include) -> bool {
        let any = |wanted: Option<&Vec<ShortText>>, test: &dyn Fn(&str) -> bool| {
            wanted.is_none_or(|wanted| wanted.iter().any(|one| test(one)))
        };
        any(operations.as_ref().or(tools.as_ref()), &|pattern| self.has_alias_matching(pattern))
            && any(tags.as_ref(), &|tag| self.tags.iter().any(|own| own == tag))
            && marked.is_none_or(|marked| marked == (self.is_marked == Some(true)))
            && methods.as_ref().is_none_or(|methods| self.method.is_some_and(|method| methods.contains(&method)))
    }

    /// An entry for a set's status that names this operation, with the reason why it is skipped or held.
    pub fn note(&self, reason: &str, digest: Option<&String>) -> OperationNote {
        OperationNote {
            operation: printable(&format!("{:.256}", self.key)),
            reason: printable(&format!("{reason:.600}")),
            digest: digest.cloned(),
        }
    }
}
