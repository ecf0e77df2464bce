//! One interface to both stores.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde::de::DeserializeOwned;

use super::change::{Change, Stored, Swapped, Unavailable};
use super::index::{IndexEntry, Order, total_key};
use super::memory;
use super::valkey::Valkey;

const RETRY_FOREVER: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(200)).without_max_times();

/// The key-value store for the gateway's records: in this process's memory, or in a Valkey that gateways share.
pub enum Store {
    Memory(memory::Memory),
    Valkey(Box<Valkey>),
}

impl Store {
    pub fn in_memory() -> Self {
        Self::Memory(memory::Memory::default())
    }

    /// Reads a record, and returns both its raw bytes, for a later compare-and-swap, and its parsed value. A record
    /// that cannot be parsed, such as one of a newer release, is an error and never counts as absent.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<(Stored, Option<T>), Unavailable> {
        let stored = match self {
            Self::Memory(memory) => memory.get(key),
            Self::Valkey(valkey) => valkey.get(key).await?,
        };
        let record = stored.as_deref().map(serde_json::from_slice).transpose().map_err(|_| Unavailable)?;
        Ok((stored, record))
    }

    /// Fails if Valkey is unreachable or may evict records, so that the absence of a record proves nothing.
    /// [`Self::get`] checks this too.
    pub async fn check_keeps_records(&self) -> Result<(), Unavailable> {
        if let Self::Valkey(valkey) = self { valkey.check_keeps_records().await } else { Ok(()) }
    }

    /// Returns one page of the keys with this prefix, and the cursor of the next page. A scan starts and ends at cursor
    /// 0, and may meet a key twice.
    pub async fn keys(&self, prefix: &str, cursor: u64) -> Result<(Vec<String>, u64), Unavailable> {
        match self {
            Self::Memory(memory) => Ok((memory.keys(prefix), 0)),
            Self::Valkey(valkey) => valkey.keys(prefix, cursor).await,
        }
    }

    /// Atomic compare-and-swap: makes all of the changes if each key holds what is expected, and otherwise returns
    /// false. Where Valkey has replicas, it succeeds only once they have the outcome. After an error, the changes may or
    /// may not have been made.
    pub async fn swap(&self, changes: &[&Change]) -> Result<bool, Unavailable> {
        Ok(self.swap_if_room(changes).await? == Swapped::Made)
    }

    /// As [`Self::swap`], for changes that add to an index with a limit.
    pub async fn swap_if_room(&self, changes: &[&Change]) -> Result<Swapped, Unavailable> {
        match self {
            Self::Memory(memory) => memory.swap(changes),
            Self::Valkey(valkey) => valkey.swap(changes, true).await,
        }
    }

    /// As [`Self::swap`], without the wait for a replica. It is for changes that a failover may undo without harm.
    pub async fn swap_unconfirmed(&self, changes: &[&Change]) -> Result<bool, Unavailable> {
        let swapped = match self {
            Self::Memory(memory) => memory.swap(changes),
            Self::Valkey(valkey) => valkey.swap(changes, false).await,
        };
        Ok(swapped? == Swapped::Made)
    }

    /// Up to `length` entries of an index, from its start or from the one that follows `after`.
    pub async fn page(
        &self,
        index: &str,
        order: Order,
        after: Option<&IndexEntry>,
        length: usize,
    ) -> Result<Vec<IndexEntry>, Unavailable> {
        let after = after.map(ToString::to_string);
        let entries = match self {
            Self::Memory(memory) => memory.page(index, order, after, length),
            Self::Valkey(valkey) => valkey.page(index, order, after, length).await?,
        };
        entries.iter().map(|entry| entry.parse().map_err(|()| Unavailable)).collect()
    }

    /// The sum of the bytes of an index's entries.
    pub async fn total_bytes(&self, index: &str) -> Result<u64, Unavailable> {
        match self {
            Self::Memory(memory) => Ok(memory.total_bytes(index)),
            Self::Valkey(_) => {
                Ok(self.get::<i64>(&total_key(index)).await?.1.unwrap_or_default().try_into().unwrap_or(0))
            }
        }
    }

    /// Makes sure that no failover undoes what was read of a record, before a caller is told of it. False if the
    /// record has changed since, and must be read again.
    pub async fn confirm(&self, key: &str, stored: &Stored) -> Result<bool, Unavailable> {
        if let Self::Valkey(valkey) = self { valkey.confirm(key, stored).await } else { Ok(true) }
    }

    /// Whether changes could be made at the last check.
    pub fn takes_writes(&self) -> bool {
        if let Self::Valkey(valkey) = self { valkey.takes_writes.load(Relaxed) } else { true }
    }

    /// Keeps a copy of a record that has just been read, for [`Self::last_known`]. `None` drops the copy.
    pub fn remember(&self, key: &str, bytes: Option<&[u8]>) {
        match (self, bytes) {
            (Self::Valkey(valkey), Some(bytes)) => valkey.last_known.remember(key, bytes),
            (Self::Valkey(valkey), None) => valkey.last_known.forget(key),
            (Self::Memory(_), _) => {}
        }
    }

    /// Drops all copies that [`Self::remember`] has kept.
    pub fn forget_all(&self) {
        if let Self::Valkey(valkey) = self {
            valkey.last_known.forget_all();
        }
    }

    /// The remembered copy of a record, if Valkey is away and the copy is recent enough.
    pub fn last_known<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        match self {
            Self::Valkey(valkey) if valkey.is_away() => serde_json::from_slice(&valkey.last_known.get(key)?).ok(),
            _ => None,
        }
    }

    /// The bytes that the store uses and may use, or zeros if it does not say.
    fn usage(&self) -> (u64, u64) {
        match self {
            Self::Memory(memory) => memory.usage(),
            Self::Valkey(valkey) => *valkey.usage.lock(),
        }
    }

    /// The store's capacity in bytes. A Valkey that has no limit is taken to have that of the in-memory store.
    pub fn capacity(&self) -> u64 {
        Some(self.usage().1).filter(|capacity| *capacity > 0).unwrap_or(memory::MAX_BYTES as u64)
    }

    /// The store's capacity in bytes if more than half of it is used, and otherwise `None`.
    pub fn capacity_if_crowded(&self) -> Option<u64> {
        let (used, capacity) = self.usage();
        (capacity > 0 && used > capacity / 2).then_some(capacity)
    }

    /// The most gateways that share this store.
    pub fn gateways(&self) -> u64 {
        if let Self::Valkey(valkey) = self { valkey.gateways().into() } else { 1 }
    }

    /// The id of this gateway among those that share Valkey. It is empty for the in-memory store.
    pub fn gateway(&self) -> &str {
        if let Self::Valkey(valkey) = self { &valkey.gateway } else { "" }
    }

    /// Whether the gateway with this id is still running, as its heartbeat in the store shows.
    pub async fn is_alive(&self, gateway: &str) -> Result<bool, Unavailable> {
        if let Self::Valkey(valkey) = self { valkey.is_alive(gateway).await } else { Ok(true) }
    }

    /// Runs for ever: sweeps expired records from memory, or reconnects to Valkey whenever the connection is lost.
    pub async fn maintain(&self) {
        match self {
            Self::Memory(memory) => memory.sweep_forever().await,
            Self::Valkey(valkey) => valkey.stay_connected().await,
        }
    }
}

/// Makes the changes in order, and retries each for as long as the store is unavailable. Use it only for changes that
/// end something: nothing can begin while the store is unavailable, so they do not pile up.
pub async fn keep_trying(store: Arc<Store>, changes: Vec<Change>) {
    for change in changes {
        let changes = [&change];
        let _ = (|| store.swap(&changes)).retry(RETRY_FOREVER).await;
    }
}

/// Does `work` now, or if the store is unavailable, in the background once it is back. The work must be safe to repeat,
/// and as with [`keep_trying`], must only end something.
pub async fn now_or_once_back<F>(work: impl Fn() -> F + Send + 'static)
where
    F: Future<Output = Result<(), Unavailable>> + Send + 'static,
{
    let attempt = work();
    if attempt.await.is_err() {
        once_back(work);
    }
}

/// As [`now_or_once_back`], for work that has just failed.
pub fn once_back<F>(work: impl Fn() -> F + Send + 'static)
where
    F: Future<Output = Result<(), Unavailable>> + Send + 'static,
{
    tokio::spawn(work.retry(RETRY_FOREVER));
}

/// As [`keep_trying`], for one change that needs no replica.
pub async fn keep_trying_unconfirmed(store: Arc<Store>, change: Change) {
    let changes = [&change];
    let _ = (|| store.swap_unconfirmed(&changes)).retry(RETRY_FOREVER).await;
}
