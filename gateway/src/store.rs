//! What replicas share: in Valkey, or in this process if there is only one.
//!
//! Records change only through [`Store::swap`], so the logic of idempotency and approval is written once for both.

mod memory;
mod valkey;
mod vault;

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use valkey::{Valkey, ValkeyOptions};
pub use vault::{Incarnation, Stamp, Vault, note_deletion};

#[derive(Debug)]
pub struct Unavailable;

/// A record as it was read, to say what a change expects to find.
pub type Stored = Option<Vec<u8>>;

pub struct Change {
    pub key: String,
    pub from: Stored,
    pub to: Option<(Vec<u8>, Duration)>,
}

impl Change {
    pub fn set(key: &str, from: Stored, record: &impl Serialize, lifetime: Duration) -> Self {
        let lifetime = lifetime.max(Duration::from_millis(1));
        Self { key: key.to_owned(), from, to: Some((serde_json::to_vec(record).expect("plain data"), lifetime)) }
    }

    pub fn remove(key: &str, from: Stored) -> Self {
        Self { key: key.to_owned(), from, to: None }
    }

    pub fn written(&self) -> Stored {
        self.to.as_ref().map(|(bytes, _)| bytes.clone())
    }
}

pub enum Store {
    Memory(memory::Memory),
    Valkey(Box<Valkey>),
}

impl Store {
    pub fn in_memory() -> Self {
        Self::Memory(memory::Memory::default())
    }

    /// A record that cannot be read, such as one of a newer release, is never taken for none.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<(Stored, Option<T>), Unavailable> {
        let stored = match self {
            Self::Memory(memory) => memory.get(key),
            Self::Valkey(valkey) => valkey.get(key).await?,
        };
        let record = stored.as_deref().map(serde_json::from_slice).transpose().map_err(|_| Unavailable)?;
        Ok((stored, record))
    }

    /// Makes all of the changes if each finds what it expects, and otherwise none.
    pub async fn swap(&self, changes: &[&Change]) -> Result<bool, Unavailable> {
        match self {
            Self::Memory(memory) => memory.swap(changes),
            Self::Valkey(valkey) => valkey.swap(changes).await,
        }
    }

    /// Its size in bytes, once it is half full.
    pub fn capacity_if_crowded(&self) -> Option<u64> {
        let (used, capacity) = match self {
            Self::Memory(memory) => memory.usage(),
            Self::Valkey(valkey) => *valkey.usage.lock(),
        };
        (capacity > 0 && used > capacity / 2).then_some(capacity)
    }

    pub fn replicas(&self) -> u64 {
        if let Self::Valkey(valkey) = self { valkey.replicas.into() } else { 1 }
    }

    pub fn gateway(&self) -> &str {
        if let Self::Valkey(valkey) = self { &valkey.gateway } else { "" }
    }

    pub async fn is_alive(&self, gateway: &str) -> Result<bool, Unavailable> {
        match self {
            Self::Valkey(valkey) if valkey.gateway != gateway => {
                Ok(valkey.get(&valkey::pulse_key(gateway)).await?.is_some())
            }
            _ => Ok(true),
        }
    }

    pub async fn tend(&self) {
        match self {
            Self::Memory(memory) => memory.sweep_forever().await,
            Self::Valkey(valkey) => valkey.stay_connected().await,
        }
    }
}

pub fn now_ms() -> u64 {
    u64::try_from(jiff::Timestamp::now().as_millisecond()).unwrap_or_default()
}

pub fn ms(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

pub fn random_id() -> String {
    hex::encode(&toolberth_table::Secret::generate().expose()[..12])
}
