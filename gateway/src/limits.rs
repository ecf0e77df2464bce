//! Limits on the rate of calls and on how many run at once: shared through Valkey, or kept in this process.

mod buckets;
mod shared;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolberth_table::{Per, RateLimit};

pub use buckets::{Exceeded, SetBy};

use crate::auth::Caller;
use crate::catalog::{Route, ServedTenant};
use crate::once::KEY_LIFETIME;
use crate::store::{Store, Unavailable};

/// Beyond its backend's timeout, a call may wait for a credential and for the audit store.
const SLOT_MARGIN: Duration = Duration::from_secs(20);

/// A record that goes sooner than this cannot pile up.
const LONG_WINDOW: Duration = Duration::from_mins(10);
/// With the most of a result that a crowded store keeps.
const RECORD_BYTES: u64 = 2 << 10;
/// The part of a crowded store that may be filled in a day, as its inverse.
const RATIONS: [(Per, u64); 2] = [(Per::Caller, 50), (Per::Tenant, 8)];

pub enum Limited {
    Rate(Exceeded),
    AtOnce(u32),
}

/// A call's place among those that run at once, until it is dropped.
#[derive(Default)]
pub struct Slot {
    _local: Option<Arc<()>>,
    shared: Option<(Arc<Store>, String, String)>,
    /// Where and when the call was counted against its rate limits.
    counted: Option<(Counter, Instant)>,
}

enum Counter {
    Here,
    Valkey,
}

pub struct Limits {
    store: Arc<Store>,
    pub buckets: buckets::Limiter,
    running: Mutex<HashMap<Arc<str>, Arc<()>>>,
}

impl Limits {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, buckets: buckets::Limiter::new(), running: Mutex::default() }
    }

    pub async fn admit(&self, tenant: &ServedTenant, caller: &Caller, route: &Route) -> Result<Slot, Limited> {
        let call = buckets::Call { tenant: &tenant.name, tool: &route.tool.limit_owner, caller: caller.subject() };
        let (of_tenant, of_tool, most) = (&*tenant.spec.rate_limits, &*route.rate_limits, route.max_concurrent_calls);
        let valkey = match &*self.store {
            _ if of_tenant.is_empty() && of_tool.is_empty() && most.is_none() => return Ok(Slot::default()),
            Store::Memory(_) => return self.admit_here(&call, of_tenant, of_tool, most),
            Store::Valkey(valkey) => valkey,
        };
        let lifetime = route.tool.spec.backend.timeout + SLOT_MARGIN;
        self.admit_shared(valkey, &call, [of_tenant, of_tool], most, lifetime).await.unwrap_or_else(|Unavailable| {
            let share = |limit: &RateLimit| RateLimit {
                period: limit.period * valkey.replicas,
                burst: limit.burst.div_ceil(valkey.replicas),
                ..*limit
            };
            let [of_tenant, of_tool] = [of_tenant, of_tool].map(|limits| limits.iter().map(share).collect::<Vec<_>>());
            self.admit_here(&call, &of_tenant, &of_tool, most.map(|most| most.div_ceil(valkey.replicas)))
        })
    }

    /// For a call that is refused after [`Self::admit`], so that it counts against no limit.
    pub async fn give_back(&self, slot: Slot, tenant: &ServedTenant, caller: &Caller, route: &Route) {
        let call = buckets::Call { tenant: &tenant.name, tool: &route.tool.limit_owner, caller: caller.subject() };
        let (of_tenant, of_tool) = (&*tenant.spec.rate_limits, &*route.rate_limits);
        match (&slot.counted, &*self.store) {
            (Some((Counter::Here, at)), _) => self.buckets.give_back(&call, of_tenant, of_tool, at.elapsed()),
            (Some((Counter::Valkey, at)), Store::Valkey(valkey)) => {
                shared::give_back(valkey, &call, [of_tenant, of_tool], at.elapsed()).await;
            }
            (Some((Counter::Valkey, _)), Store::Memory(_)) | (None, _) => {}
        }
        slot.release().await;
    }

    /// Keeps one caller or tenant from filling the store for everyone. A refusal is the time to wait.
    pub fn ration(&self, tenant: &ServedTenant, caller: &Caller, window: Duration) -> Result<(), Duration> {
        let Some(capacity) = self.store.capacity_if_crowded().filter(|_| window >= LONG_WINDOW) else { return Ok(()) };
        let limits = RATIONS.map(|(per, part)| {
            let requests =
                u32::try_from(capacity / part / RECORD_BYTES / self.store.replicas()).unwrap_or(u32::MAX).max(1);
            RateLimit { requests, period: KEY_LIFETIME, burst: requests, per }
        });
        // Counted as calls to a tool that has no name, so no other limit shares their buckets.
        let call = buckets::Call { tenant: &tenant.name, tool: &"".into(), caller: caller.subject() };
        self.buckets.admit(&call, &[], &limits, Instant::now()).map_err(|exceeded| exceeded.wait)
    }

    fn admit_here(
        &self,
        call: &buckets::Call,
        of_tenant: &[RateLimit],
        of_tool: &[RateLimit],
        most: Option<u32>,
    ) -> Result<Slot, Limited> {
        let place = most.map(|most| {
            let mut running = self.running.lock();
            let places = running.entry(call.tool.clone()).or_default();
            if Arc::strong_count(places) > most as usize { Err(Limited::AtOnce(most)) } else { Ok(places.clone()) }
        });
        let now = Instant::now();
        let slot = Slot { _local: place.transpose()?, shared: None, counted: Some((Counter::Here, now)) };
        self.buckets.admit(call, of_tenant, of_tool, now).map(|()| slot).map_err(Limited::Rate)
    }
}
