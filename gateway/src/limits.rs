//! How much may go on at once and over time: `rates` are the limits that resources set, `capacity` is the gateway's
//! own, and a `breaker` pauses calls to a failing service.

mod breaker;
mod capacity;
mod limited;
mod parsed;
mod rates;

pub use breaker::Breaker;
pub use capacity::{Bulkhead, Capacity, TenantCapacity};
pub use limited::Limited;
pub use parsed::BodyCharge;
pub use rates::{BucketSelector, ConcurrencySlot, Limits, Usage};
