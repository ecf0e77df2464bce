//! The store of a gateway that runs alone: records in a map, within a limit on their bytes.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::change::{ANYTHING, Change, Stored, Swapped, Unavailable};
use super::index::{INDEX_LIFETIME, IndexAction, IndexChange, IndexEntry, Order};

/// The capacity of the in-memory store. When it is full, calls that need a new record are refused, since evicting a
/// record could run a write twice.
pub const MAX_BYTES: usize = 256 << 20;
const OVERHEAD_BYTES_PER_RECORD: usize = 200;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// The in-memory store of a gateway that runs alone: expiring records in a map, within a limit on their bytes.
#[derive(Default)]
pub struct Memory(Mutex<Records>);

/// The contents of the in-memory store: each key's value and expiry, and their total size.
#[derive(Default)]
struct Records {
    by_key: HashMap<String, (Vec<u8>, Instant)>,
    bytes: usize,
    indexes: HashMap<String, Index>,
}

struct Index {
    entries: BTreeSet<String>,
    total_bytes: u64,
    expires: Instant,
}

impl Records {
    fn get(&self, key: &str) -> Option<&Vec<u8>> {
        self.by_key.get(key).filter(|(_, expires)| Instant::now() < *expires).map(|(bytes, _)| bytes)
    }

    fn is_full(&self, IndexChange { index, action, .. }: &IndexChange) -> bool {
        let (IndexAction::AddWithin { since, most }, Some(index)) = (*action, self.indexes.get(index)) else {
            return false;
        };
        index.entries.len() - index.entries.range(..IndexEntry::at(since).to_string()).count() >= most
    }

    fn change_index(&mut self, IndexChange { index, entry, action }: &IndexChange) {
        let expires = Instant::now() + INDEX_LIFETIME;
        let empty = Index { entries: BTreeSet::new(), total_bytes: 0, expires };
        let index = self.indexes.entry(index.clone()).or_insert(empty);
        index.expires = expires;
        if let IndexAction::AddWithin { since, .. } = *action {
            index.entries = index.entries.split_off(&IndexEntry::at(since).to_string());
        }
        if *action == IndexAction::Remove {
            index.total_bytes -= entry.bytes * u64::from(index.entries.remove(&entry.to_string()));
        } else {
            index.total_bytes += entry.bytes * u64::from(index.entries.insert(entry.to_string()));
        }
    }
}

impl Memory {
    pub fn get(&self, key: &str) -> Stored {
        self.0.lock().get(key).cloned()
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        self.0.lock().by_key.keys().filter(|key| key.starts_with(prefix)).cloned().collect()
    }

    /// The bytes that the store uses, and its capacity in bytes.
    pub fn usage(&self) -> (u64, u64) {
        (self.0.lock().bytes as u64, MAX_BYTES as u64)
    }

    pub fn page(&self, index: &str, order: Order, after: Option<String>, length: usize) -> Vec<String> {
        let records = self.0.lock();
        let Some(Index { entries, .. }) = records.indexes.get(index) else { return Vec::new() };
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        match order {
            Order::EarliestFirst => entries.range((start, Bound::Unbounded)).take(length).cloned().collect(),
            Order::LatestFirst => entries.range((Bound::Unbounded, start)).rev().take(length).cloned().collect(),
        }
    }

    pub fn total_bytes(&self, index: &str) -> u64 {
        self.0.lock().indexes.get(index).map_or(0, |index| index.total_bytes)
    }

    /// Atomic compare-and-swap: makes all of the changes, or none.
    pub fn swap(&self, changes: &[&Change]) -> Result<Swapped, Unavailable> {
        let mut records = self.0.lock();
        let mut conditional = changes.iter().filter(|change| change.from.as_deref() != Some(ANYTHING));
        if conditional.any(|change| records.get(&change.key) != change.from.as_ref()) {
            return Ok(Swapped::Conflict);
        }
        if changes.iter().flat_map(|change| &change.indexes).any(|change| records.is_full(change)) {
            return Ok(Swapped::Full);
        }
        if records.bytes > MAX_BYTES && changes.iter().any(|change| change.from.is_none()) {
            return Err(Unavailable);
        }
        for Change { key, to, indexes, .. } in changes {
            for change in indexes {
                records.change_index(change);
            }
            records.bytes -= records.by_key.remove(key).map_or(0, |(old, _)| old.len() + OVERHEAD_BYTES_PER_RECORD);
            if let Some((bytes, lifetime)) = to {
                records.bytes += bytes.len() + OVERHEAD_BYTES_PER_RECORD;
                records.by_key.insert(key.clone(), (bytes.clone(), Instant::now() + *lifetime));
            }
        }
        Ok(Swapped::Made)
    }

    /// Periodically deletes expired records.
    pub async fn sweep_forever(&self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let mut records = self.0.lock();
            let now = Instant::now();
            records.by_key.retain(|_, (_, expires)| now < *expires);
            records.indexes.retain(|_, index| now < index.expires && !index.entries.is_empty());
            records.bytes = records.by_key.values().map(|(bytes, _)| bytes.len() + OVERHEAD_BYTES_PER_RECORD).sum();
        }
    }
}
