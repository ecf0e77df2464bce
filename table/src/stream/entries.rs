//! An update on the wire. Each entry is read on its own, so one that a gateway does not understand costs only itself.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::version_1;
use crate::{Changes, Settings, ToolId, Update};

/// The version of the stream that this release speaks.
///
/// | Version | A gateway of it |
/// |---|---|
/// | 1 | Rejects a whole update over one unknown field |
/// | 2 | Withdraws only that entry, and says so in its `Ack` |
pub const VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EntryId {
    Tenant(String),
    Tool(ToolId),
}

/// An entry that a gateway cannot honour, and so does not serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedEntry {
    pub id: EntryId,
    pub reason: String,
}

/// An [`Update`] whose entries are still JSON text.
#[derive(Debug, Serialize, Deserialize)]
pub enum EncodedUpdate {
    Snapshot(Settings, EncodedChanges),
    Delta(EncodedChanges),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncodedChanges {
    tenants: Vec<(String, Option<Box<RawValue>>)>,
    tools: Vec<(ToolId, Option<Box<RawValue>>)>,
}

impl fmt::Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tenant(name) => write!(formatter, "tenant {name}"),
            Self::Tool(id) => write!(formatter, "tool {id}"),
        }
    }
}

impl EncodedUpdate {
    /// For a gateway that speaks `version`. Also returns the entries that such a gateway must not be sent.
    pub fn new(update: &Update, version: u32) -> (Self, Vec<RefusedEntry>) {
        let (is_first, mut withheld) = (version == 1, Vec::new());
        let mut encode = |changes: &Changes| EncodedChanges {
            tenants: encode_all(
                &changes.tenants,
                EntryId::Tenant,
                is_first.then_some(version_1::tenant),
                &mut withheld,
            ),
            tools: encode_all(&changes.tools, EntryId::Tool, is_first.then_some(version_1::tool), &mut withheld),
        };
        let encoded = match update {
            Update::Snapshot(settings, contents) => Self::Snapshot(settings.clone(), encode(contents)),
            Update::Delta(changes) => Self::Delta(encode(changes)),
        };
        (encoded, withheld)
    }

    /// An entry that cannot be read becomes a removal. Keeping its last form could leave out a new rule.
    pub fn decode(self) -> (Update, Vec<RefusedEntry>) {
        let mut refused = Vec::new();
        let mut decode = |EncodedChanges { tenants, tools }| Changes {
            tenants: decode_all(tenants, EntryId::Tenant, &mut refused),
            tools: decode_all(tools, EntryId::Tool, &mut refused),
        };
        let update = match self {
            Self::Snapshot(settings, contents) => Update::Snapshot(settings, decode(contents)),
            Self::Delta(changes) => Update::Delta(decode(changes)),
        };
        (update, refused)
    }
}

fn encode_all<K: Clone, V: Serialize>(
    entries: &[(K, Option<Arc<V>>)],
    id: fn(K) -> EntryId,
    downgrade: Option<fn(&V) -> Option<V>>,
    withheld: &mut Vec<RefusedEntry>,
) -> Vec<(K, Option<Box<RawValue>>)> {
    let text = |entry: &V| to_raw_value(entry).expect("plain data");
    let encode = |(key, entry): &(K, Option<Arc<V>>)| {
        let encoded = entry.as_deref().and_then(|entry| match downgrade {
            Some(downgrade) => downgrade(entry).as_ref().map(text),
            None => Some(text(entry)),
        });
        if entry.is_some() && encoded.is_none() {
            withheld.push(RefusedEntry { id: id(key.clone()), reason: "it is of too early a release".into() });
        }
        (key.clone(), encoded)
    };
    entries.iter().map(encode).collect()
}

fn decode_all<K: Clone, V: DeserializeOwned>(
    entries: Vec<(K, Option<Box<RawValue>>)>,
    id: fn(K) -> EntryId,
    refused: &mut Vec<RefusedEntry>,
) -> Vec<(K, Option<Arc<V>>)> {
    let decode = |(key, text): (K, Option<Box<RawValue>>)| {
        let entry = text.map(|text| serde_json::from_str(text.get())).transpose().unwrap_or_else(|error| {
            refused.push(RefusedEntry { id: id(key.clone()), reason: reason(&error) });
            None
        });
        (key, entry)
    };
    entries.into_iter().map(decode).collect()
}

/// Only the name of a field or variant is passed on, since the parser's other messages quote values, and so secrets.
fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let name = ["unknown field `", "unknown variant `"]
        .iter()
        .find_map(|start| message.strip_prefix(start)?.split('`').next());
    name.map_or_else(|| "it cannot read the entry".to_owned(), |name| format!("it does not know `{name:.64}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_cannot_be_downgraded_is_sent_as_a_removal_and_reported() {
        let entries = [("old", Some(1)), ("new", Some(2)), ("gone", None)]
            .map(|(name, entry)| (name.to_owned(), entry.map(Arc::new)));
        let mut withheld = Vec::new();
        let sent = encode_all(&entries, EntryId::Tenant, Some(|entry| (*entry == 1).then_some(1)), &mut withheld);
        assert_eq!(serde_json::to_string(&sent).unwrap(), r#"[["old",1],["new",null],["gone",null]]"#);
        assert_eq!(withheld.iter().map(|entry| entry.id.to_string()).collect::<Vec<_>>(), ["tenant new"]);
    }

    #[test]
    fn the_reason_for_a_refusal_quotes_no_value() {
        let error = serde_json::from_str::<u8>(r#""PRIVATE""#).unwrap_err();
        assert_eq!(reason(&error), "it cannot read the entry");
    }
}
