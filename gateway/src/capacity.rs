//! Bounds on what is in progress, shared out so that no tenant or backend can take it all.

mod allowance;

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::Config;
use crate::breaker::Breaker;
pub use allowance::{Allowance, Meter, Taken};

/// For the gateway, for a tenant, and for a tenant's calls to one backend.
const CALLS: [usize; 3] = [4096, 1024, 256];
/// From all tenants together.
const CALLS_TO_A_BACKEND: usize = 1024;
const ANSWER_BYTES: [usize; 3] = [144 << 20, 72 << 20, 36 << 20];
/// Parsed JSON can take many times the room of its text.
const BODY_BYTES: usize = 32 << 20;

/// One value for each backend's address, for as long as something holds it.
struct ByAddress<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> ByAddress<T> {
    fn get(&self, address: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock();
        all.get(address).and_then(Weak::upgrade).unwrap_or_else(|| {
            if all.len() == all.capacity() {
                all.retain(|_, value| value.strong_count() > 0);
            }
            let value = Arc::new(make());
            all.insert(address.to_owned(), Arc::downgrade(&value));
            value
        })
    }
}

/// A tenant's way to one backend.
pub struct Lane {
    pub calls: Allowance,
    pub answer_bytes: Allowance,
    pub breaker: Breaker,
}

pub struct Capacity {
    calls: Allowance,
    answer_bytes: Allowance,
    /// Each with the share of one tenant.
    body_bytes: (Allowance, usize),
    streams: (Allowance, usize),
    backends: Arc<ByAddress<AtomicUsize>>,
}

pub struct TenantCapacity {
    calls: Allowance,
    answer_bytes: Allowance,
    pub body_bytes: Allowance,
    pub streams: Allowance,
    /// Repeats of a call that is still running.
    pub waiting: Allowance,
    backends: Arc<ByAddress<AtomicUsize>>,
    lanes: ByAddress<Lane>,
}

impl Capacity {
    pub fn new(Config { max_body_bytes, max_connections, .. }: &Config) -> Self {
        let body_bytes = BODY_BYTES.max(2 * max_body_bytes);
        Self {
            calls: Allowance::new(CALLS[0]),
            answer_bytes: Allowance::new(ANSWER_BYTES[0]),
            body_bytes: (Allowance::new(body_bytes), body_bytes / 2),
            streams: (Allowance::new(max_connections * 7 / 8), max_connections * 3 / 4),
            backends: Arc::new(ByAddress(Mutex::default())),
        }
    }

    pub fn for_tenant(&self) -> TenantCapacity {
        let [body_bytes, streams] = [&self.body_bytes, &self.streams].map(|(whole, share)| whole.part(*share));
        TenantCapacity {
            calls: self.calls.part(CALLS[1]),
            answer_bytes: self.answer_bytes.part(ANSWER_BYTES[1]),
            body_bytes,
            streams,
            waiting: Allowance::new(CALLS[1]),
            backends: self.backends.clone(),
            lanes: ByAddress(Mutex::default()),
        }
    }
}

impl TenantCapacity {
    pub fn open_breakers(&self) -> usize {
        self.lanes.0.lock().values().filter_map(Weak::upgrade).filter(|lane| lane.breaker.is_open()).count()
    }

    pub fn lane_to(&self, address: &str) -> Arc<Lane> {
        self.lanes.get(address, || Lane {
            calls: self.calls.within(self.backends.get(address, || CALLS_TO_A_BACKEND.into())).part(CALLS[2]),
            answer_bytes: self.answer_bytes.part(ANSWER_BYTES[2]),
            breaker: Breaker::default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_backend_cannot_take_every_call_through_many_tenants_and_a_refusal_takes_nothing() {
        let capacity = Capacity::new(&Config::default());
        let lanes: Vec<_> = (0..16).map(|_| capacity.for_tenant().lane_to("hanging")).collect();
        let held: Vec<_> = lanes.iter().filter_map(|lane| lane.calls.take(CALLS[2])).collect();
        assert_eq!(held.len() * CALLS[2], CALLS_TO_A_BACKEND);
        assert!(capacity.for_tenant().lane_to("well").calls.take(CALLS[2]).is_some());
        drop(held);
        assert!(lanes.iter().all(|lane| lane.calls.take(CALLS[2]).is_some()));
    }
}
