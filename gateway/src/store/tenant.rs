//! The store as one tenant uses it for its requests and tasks: sealed records, indexes of them, and shelves.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::change::{Change, Stored, Unavailable};
use super::index::{IndexAction, IndexChange, IndexEntry, Order};
use super::shared::Store;
use super::vault::{TenantInstance, Vault};

/// How many of a shelf's oldest records are read at a time in order to make room.
const EVICTIONS_PER_STEP: usize = 64;

/// One tenant's part of the store. Its keys are those of this tenant alone, and not of a deleted one of the same name.
#[derive(Clone)]
pub struct TenantStore {
    pub store: Arc<Store>,
    pub vault: Arc<Vault>,
    pub instance: TenantInstance,
    scope: Arc<str>,
}

/// Records that only tell of what has ended. A tenant keeps its newest within a share of the store.
pub struct Shelf {
    pub kind: &'static str,
    /// A tenant may fill the store's capacity divided by this.
    pub divisor: u64,
    /// The same once the store is half full. `None` if nothing is kept then.
    pub divisor_when_crowded: Option<u64>,
}

impl TenantStore {
    pub async fn open(store: &Arc<Store>, vault: &Arc<Vault>) -> Result<Self, Unavailable> {
        let instance = vault.tenant_instance(store).await?;
        let scope = format!("{}:{:.8}", vault.tenant, short_digest(instance.name().as_bytes())).into();
        Ok(Self { store: store.clone(), vault: vault.clone(), instance, scope })
    }

    pub fn key(&self, kind: &str, id: &str) -> String {
        format!("{kind}:{}:{id}", self.scope)
    }

    /// The key of an index of the whole tenant.
    pub fn index(&self, kind: &str) -> String {
        format!("{kind}:{}", self.scope)
    }

    /// The key of one person's record or index, which does not show who that is.
    pub fn key_of_person(&self, kind: &str, subject: &str) -> String {
        self.key(kind, &short_digest(self.vault.sealer.seal_repeatably(kind, &subject).as_bytes()))
    }

    /// Reads and decrypts a record. One that cannot be decrypted counts as absent.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<(Stored, Option<T>), Unavailable> {
        self.vault.read(&self.store, key).await
    }

    /// As [`Self::get`], but a record that `is_final` is returned only once no failover could undo it.
    pub async fn get_confirmed<T: DeserializeOwned>(
        &self,
        key: &str,
        is_final: impl Fn(&T) -> bool,
    ) -> Result<(Stored, Option<T>), Unavailable> {
        loop {
            let (stored, record) = self.get(key).await?;
            if !record.as_ref().is_some_and(&is_final) || self.store.confirm(key, &stored).await? {
                return Ok((stored, record));
            }
        }
    }

    /// The change that stores a record, encrypted, in place of `from`.
    pub fn set(&self, key: &str, from: Stored, record: &impl Serialize, lifetime: Duration) -> Change {
        Change::set(key, from, &self.vault.sealer.seal(key, record), lifetime)
    }

    /// How many bytes the tenant may now keep on a shelf.
    pub fn room_on(&self, place: &Shelf) -> u64 {
        match self.store.capacity_if_crowded() {
            Some(capacity) => place.divisor_when_crowded.map_or(0, |divisor| capacity / divisor),
            None => self.store.capacity() / place.divisor,
        }
    }

    /// The entry on a shelf of the record with this id, which is stored as `bytes`.
    pub fn shelf_entry(&self, place: &Shelf, id: &str, time: u64, bytes: &[u8]) -> IndexChange {
        let entry = IndexEntry { time, bytes: bytes.len() as u64, id: id.to_owned() };
        IndexChange { index: self.index(place.kind), entry, action: IndexAction::Add }
    }

    /// The change that puts a record on a shelf, or `None` if it is larger than all the room there. Call
    /// [`Self::make_room`] once it is made.
    pub fn shelve(
        &self,
        place: &Shelf,
        id: &str,
        time: u64,
        record: &impl Serialize,
        lifetime: Duration,
    ) -> Option<Change> {
        let change = self.set(&self.key(place.kind, id), None, record, lifetime).unconditional();
        let entry = self.shelf_entry(place, id, time, &change.to.as_ref()?.0);
        (entry.entry.bytes <= self.room_on(place)).then(|| change.indexed(&[], &[entry]))
    }

    /// The oldest entries of a shelf that must go: for the rest to fit, or since their time is `before` this one.
    pub async fn excess_on(&self, place: &Shelf, before: u64) -> Result<Vec<IndexEntry>, Unavailable> {
        let index = self.index(place.kind);
        let read_excess = async || Ok(self.store.total_bytes(&index).await?.saturating_sub(self.room_on(place)));
        if before == 0 && read_excess().await? == 0 {
            return Ok(Vec::new());
        }
        let oldest = self.store.page(&index, Order::EarliestFirst, None, EVICTIONS_PER_STEP).await?;
        // Others make room too. An excess that was read before the page might be one that they have since removed.
        let mut excess = read_excess().await?;
        let must_go = |entry: &IndexEntry| {
            let must_go = excess > 0 || entry.time < before;
            excess = excess.saturating_sub(entry.bytes);
            must_go
        };
        Ok(oldest.into_iter().take_while(must_go).collect())
    }

    /// The change that removes a record from a shelf.
    pub fn unshelve(&self, place: &Shelf, entry: IndexEntry) -> Change {
        let removal = Change::remove(&self.key(place.kind, &entry.id), None).unconditional();
        removal.indexed(&[IndexChange { index: self.index(place.kind), entry, action: IndexAction::Add }], &[])
    }

    /// Removes a shelf's oldest records until the rest fit. If the store is away, a later call does that.
    pub async fn make_room(&self, place: &Shelf) {
        while let Ok(excess) = self.excess_on(place, 0).await
            && !excess.is_empty()
        {
            let removals: Vec<Change> = excess.into_iter().map(|entry| self.unshelve(place, entry)).collect();
            if self.store.swap_unconfirmed(&Vec::from_iter(&removals)).await.is_err() {
                return;
            }
        }
    }
}

/// 128 bits of the SHA-256 of some bytes, in hex.
pub fn short_digest(bytes: &[u8]) -> String {
    hex::encode(&digest::digest(&digest::SHA256, bytes).as_ref()[..16])
}
