//! Bounds on what is in progress, shared out so that no tenant or backend can take it all.

mod allowance;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use toolberth_outbound::WeakMap;

use crate::Config;
use crate::breaker::Breaker;
pub use allowance::{Allowance, Meter, Taken};

const CALLS: Shares = Shares { gateway: 4096, tenant: 1024, lane: 256 };
/// From all tenants together.
const CALLS_TO_A_BACKEND: usize = 1024;
const ANSWER_BYTES: Shares = Shares { gateway: 144 << 20, tenant: 72 << 20, lane: 36 << 20 };
/// Parsed JSON can take many times the room of its text.
const BODY_BYTES: usize = 32 << 20;

struct Shares {
    gateway: usize,
    tenant: usize,
    lane: usize,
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
    backends: Arc<WeakMap<String, AtomicUsize>>,
}

pub struct TenantCapacity {
    calls: Allowance,
    answer_bytes: Allowance,
    pub body_bytes: Allowance,
    pub streams: Allowance,
    /// Repeats of a call that is still running.
    pub waiting: Allowance,
    backends: Arc<WeakMap<String, AtomicUsize>>,
    lanes: WeakMap<String, Lane>,
}

impl Capacity {
    pub fn new(Config { max_body_bytes, max_connections, .. }: &Config) -> Self {
        let body_bytes = BODY_BYTES.max(2 * max_body_bytes);
        Self {
            calls: Allowance::new(CALLS.gateway),
            answer_bytes: Allowance::new(ANSWER_BYTES.gateway),
            body_bytes: (Allowance::new(body_bytes), body_bytes / 2),
            streams: (Allowance::new(max_connections * 7 / 8), max_connections * 3 / 4),
            backends: Arc::default(),
        }
    }

    pub fn for_tenant(&self) -> TenantCapacity {
        let [body_bytes, streams] = [&self.body_bytes, &self.streams].map(|(whole, share)| whole.part(*share));
        TenantCapacity {
            calls: self.calls.part(CALLS.tenant),
            answer_bytes: self.answer_bytes.part(ANSWER_BYTES.tenant),
            body_bytes,
            streams,
            waiting: Allowance::new(CALLS.tenant),
            backends: self.backends.clone(),
            lanes: WeakMap::default(),
        }
    }
}

impl TenantCapacity {
    pub fn open_breakers(&self) -> usize {
        self.lanes.values().iter().filter(|lane| lane.breaker.is_open()).count()
    }

    pub fn lane_to(&self, address: &str) -> Arc<Lane> {
        self.lanes.get_or_make(address, || Lane {
            calls: self.calls.within(self.backends.get_or_make(address, || CALLS_TO_A_BACKEND.into())).part(CALLS.lane),
            answer_bytes: self.answer_bytes.part(ANSWER_BYTES.lane),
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
        let held: Vec<_> = lanes.iter().filter_map(|lane| lane.calls.take(CALLS.lane)).collect();
        assert_eq!(held.len() * CALLS.lane, CALLS_TO_A_BACKEND);
        assert!(capacity.for_tenant().lane_to("well").calls.take(CALLS.lane).is_some());
        drop(held);
        assert!(lanes.iter().all(|lane| lane.calls.take(CALLS.lane).is_some()));
    }
}
