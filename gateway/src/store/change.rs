//! The terms in which both stores are read and changed.

use std::time::Duration;

use serde::Serialize;

use super::index::{IndexAction, IndexChange};

/// The error for a store that cannot be used: it is unreachable, full or evicts records, or a record is unreadable.
#[derive(Debug)]
pub struct Unavailable;

/// The bytes of a record as it was read, or `None` if it was absent. A [`Change`] expects to find them unchanged.
pub type Stored = Option<Vec<u8>>;

/// What a [`Change`] expects if it does not care what the key holds. Records are JSON, so none has this value.
pub(super) const ANYTHING: &[u8] = b"*";

/// What came of a compare-and-swap. Unless it is `Made`, nothing has changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Swapped {
    Made,
    /// A key does not hold what was expected.
    Conflict,
    /// An index has no room for its entry.
    Full,
}

/// A compare-and-swap on one record of the store: the value that it expects, and the new value with its lifetime.
pub struct Change {
    pub key: String,
    pub from: Stored,
    pub to: Option<(Vec<u8>, Duration)>,
    pub indexes: Vec<IndexChange>,
}

impl Change {
    /// A change that stores `record` as JSON under `key` for `lifetime`, if the key still holds `from`.
    pub fn set(key: &str, from: Stored, record: &impl Serialize, lifetime: Duration) -> Self {
        let lifetime = lifetime.max(Duration::from_millis(1));
        Self { to: Some((serde_json::to_vec(record).expect("plain data"), lifetime)), ..Self::remove(key, from) }
    }

    /// A change that deletes `key`, if it still holds `from`.
    pub fn remove(key: &str, from: Stored) -> Self {
        Self { key: key.to_owned(), from, to: None, indexes: Vec::new() }
    }

    /// The same change, made whatever the key holds.
    pub fn unconditional(self) -> Self {
        Self { from: Some(ANYTHING.to_vec()), ..self }
    }

    /// Adds the changes that move the record from the index entries `before` to those `after`. Both are additions.
    pub fn indexed(mut self, before: &[IndexChange], after: &[IndexChange]) -> Self {
        let is_among = |one: &IndexChange, all: &[IndexChange]| {
            all.iter().any(|other| (&other.index, &other.entry) == (&one.index, &one.entry))
        };
        let left = before.iter().filter(|old| !is_among(old, after));
        self.indexes.extend(left.map(|old| IndexChange { action: IndexAction::Remove, ..old.clone() }));
        self.indexes.extend(after.iter().filter(|new| !is_among(new, before)).cloned());
        self
    }

    /// The bytes that the key holds once this change is made, or `None` if the change deletes it.
    pub fn written(&self) -> Stored {
        self.to.as_ref().map(|(bytes, _)| bytes.clone())
    }
}
