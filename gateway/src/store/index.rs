//! Sorted indexes of records, whose pages and changes cost the same however many entries they have.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// How long an index outlasts its last change. No record that one names lasts longer.
pub const INDEX_LIFETIME: Duration = Duration::from_hours(16 * 24);

/// One entry of an index. Entries sort by their time, and their text form sorts as they do.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexEntry {
    /// In Unix milliseconds.
    pub time: u64,
    /// What the record takes of the store, in an index that adds that up.
    pub bytes: u64,
    pub id: String,
}

/// The addition or removal of an entry, which is made together with the change of its record.
#[derive(Clone, PartialEq)]
pub struct IndexChange {
    pub index: String,
    pub entry: IndexEntry,
    pub action: IndexAction,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IndexAction {
    Add,
    /// Adds the entry only if the index has fewer than `most` from the time `since` on, and drops those before that.
    AddWithin {
        since: u64,
        most: usize,
    },
    Remove,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    EarliestFirst,
    LatestFirst,
}

impl IndexEntry {
    /// A position before every entry of this time, and after all earlier ones.
    pub fn at(time: u64) -> Self {
        Self { time, bytes: 0, id: String::new() }
    }
}

impl fmt::Display for IndexEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:015}.{}.{}", self.time, self.bytes, self.id)
    }
}

impl FromStr for IndexEntry {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut parts = text.splitn(3, '.');
        let mut number = || parts.next().and_then(|digits| digits.parse().ok()).ok_or(());
        Ok(Self { time: number()?, bytes: number()?, id: parts.next().ok_or(())?.to_owned() })
    }
}

/// The key of the sum of an index's bytes.
pub fn total_key(index: &str) -> String {
    format!("{index}:bytes")
}
