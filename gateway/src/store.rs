//! What replicas share: in Valkey, or in this process if there is only one.
//!
//! Records change only through [`Store::swap`], so the logic of idempotency and approval is written once for both.

mod change;
mod index;
mod memory;
mod refresh;
mod seal;
mod shared;
mod tenant;
mod valkey;
mod vault;

pub use change::{Change, Stored, Swapped, Unavailable};
pub use index::{IndexAction, IndexChange, IndexEntry, Order};
pub use refresh::{Lease, Refreshable, refresh};
pub use seal::{Sealer, derived_key};
pub use shared::{Store, keep_trying, keep_trying_unconfirmed, now_or_once_back, once_back};
pub use tenant::{Shelf, TenantStore, short_digest};
pub use valkey::{StoreFault, Valkey, ValkeyOptions, ValkeySettings};
pub use vault::{TenantInstance, TenantStamp, Vault, note_deletion};
