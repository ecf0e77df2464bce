//! One tenant's way to keep private things in the store.
//!
//! They are sealed with a key that the store does not hold. They are also stamped, since a tenant that is deleted and
//! made again has the same name and key, and must not inherit them.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toolberth_table::{Settings, SignIn};

use super::change::{Change, Stored, Unavailable};
use super::seal::Sealer;
use super::shared::{Store, now_or_once_back};
use crate::runtime::now_ms;

/// How long the store remembers that a tenant was deleted. None of the tenant's records lasts longer than a session
/// can.
const DELETION_LIFETIME: Duration = SignIn::MAX_SESSION_LIFETIME;

/// One tenant's key and UID, with which its private records in the store are encrypted and marked as its own.
pub struct Vault {
    pub tenant: String,
    uid: Arc<str>,
    pub sealer: Sealer,
}

/// The tenant's UID and the record's creation time, so that a recreated tenant cannot read its predecessor's records.
/// A record of format 1 has neither part.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantStamp {
    tenant_uid: String,
    /// In Unix milliseconds.
    began: u64,
}

/// The current tenant of a name: its UID, and when its predecessor of that name was deleted. It tells the tenant's own
/// records from the predecessor's.
#[derive(Clone)]
pub struct TenantInstance {
    uid: Arc<str>,
    predecessor_deleted: Option<u64>,
}

impl Vault {
    pub fn new(tenant: &str, uid: &str, settings: &Settings) -> Self {
        Self { tenant: tenant.to_owned(), uid: uid.into(), sealer: Sealer::new("records", tenant, settings) }
    }

    /// Reads and decrypts a record, with its stored value for a later compare-and-swap. One that cannot be decrypted
    /// counts as absent.
    pub async fn read<T: DeserializeOwned>(
        &self,
        store: &Store,
        key: &str,
    ) -> Result<(Stored, Option<T>), Unavailable> {
        let (stored, sealed) = store.get::<String>(key).await?;
        Ok((stored, sealed.and_then(|sealed| self.sealer.open(key, &sealed))))
    }

    /// A stamp with this tenant's UID and the current time, to mark a new record as the tenant's own.
    pub fn stamp(&self) -> TenantStamp {
        TenantStamp { tenant_uid: self.uid.to_string(), began: now_ms() }
    }

    /// The [`TenantInstance`] that goes by the UID alone, for when the store cannot be read.
    pub fn tenant_instance_by_uid(&self) -> TenantInstance {
        TenantInstance { uid: self.uid.clone(), predecessor_deleted: None }
    }

    /// Reads when a tenant of this name was last deleted, and returns the [`TenantInstance`] that checks records'
    /// stamps.
    pub async fn tenant_instance(&self, store: &Store) -> Result<TenantInstance, Unavailable> {
        Ok(TenantInstance {
            uid: self.uid.clone(),
            predecessor_deleted: store.get(&deletion_key(&self.tenant)).await?.1,
        })
    }
}

impl TenantInstance {
    /// A text that differs from one tenant of a name to the next.
    pub(super) fn name(&self) -> String {
        format!("{}.{}", self.uid, self.predecessor_deleted.unwrap_or_default())
    }

    /// Whether a record with this stamp belongs to the current tenant, and not to a deleted tenant of the same name.
    pub fn owns(&self, TenantStamp { tenant_uid, began }: &TenantStamp) -> bool {
        let is_other = !self.uid.is_empty() && !tenant_uid.is_empty() && *self.uid != **tenant_uid;
        !is_other && self.predecessor_deleted.is_none_or(|deleted| deleted < *began)
    }
}

/// The store's key for the time at which a tenant of this name was last deleted.
fn deletion_key(tenant: &str) -> String {
    format!("deleted:{tenant}")
}

/// Records in the store that a tenant has been deleted, so that a new tenant of that name inherits no records. If the
/// store is unavailable, this returns, and retries in the background.
pub async fn note_deletion(store: Arc<Store>, tenant: &str) {
    let key = deletion_key(tenant);
    let now = now_ms();
    store.forget_all();
    now_or_once_back(move || store_deletion(store.clone(), key.clone(), now)).await;
}

/// Stores the time of a tenant's deletion, unless a later time is stored already.
async fn store_deletion(store: Arc<Store>, key: String, time: u64) -> Result<(), Unavailable> {
    loop {
        let (stored, earlier) = store.get::<u64>(&key).await?;
        if store.swap(&[&Change::set(&key, stored, &earlier.unwrap_or_default().max(time), DELETION_LIFETIME)]).await? {
            return Ok(());
        }
    }
}
