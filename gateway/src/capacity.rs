//! Bounds on what is in progress, shared out so that no tenant or backend can take it all.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::breaker::Breaker;

/// For the gateway, for a tenant, and for a tenant's calls to one backend.
const CALLS: [usize; 3] = [4096, 1024, 256];
const ANSWER_BYTES: [usize; 3] = [144 << 20, 72 << 20, 36 << 20];
/// Parsed JSON can take many times the room of its text.
const BODY_BYTES: usize = 32 << 20;
/// Any connection or call may hold this much, as it may in headers.
const FREE_BYTES: usize = 16 << 10;

static HEAVY_WORK: Semaphore = Semaphore::const_new(2);

/// Heavy work leaves the threads that serve other calls, and waits for one of a few of its own.
pub async fn compute<T>(is_heavy: bool, work: impl FnOnce() -> T) -> T {
    if !is_heavy {
        return work();
    }
    let _turn = HEAVY_WORK.acquire().await;
    tokio::task::block_in_place(work)
}

/// An amount, and the larger ones that it is part of.
#[derive(Clone)]
pub struct Allowance(Vec<Arc<Semaphore>>);

/// What was taken goes back when this is dropped.
#[derive(Debug, Default)]
pub struct Taken(Vec<OwnedSemaphorePermit>);

impl Allowance {
    fn new(amount: usize) -> Self {
        Self(vec![Arc::new(Semaphore::new(amount))])
    }

    fn part(&self, amount: usize) -> Self {
        Self(std::iter::once(Arc::new(Semaphore::new(amount))).chain(self.0.iter().cloned()).collect())
    }

    pub fn take(&self, amount: usize) -> Option<Taken> {
        let amount = u32::try_from(amount).ok()?;
        self.0.iter().map(|level| level.clone().try_acquire_many_owned(amount).ok()).collect::<Option<_>>().map(Taken)
    }
}

/// Charges bytes to an allowance as they arrive, for as long as it lives.
pub struct Meter<'a> {
    allowance: Option<&'a Allowance>,
    charged: Mutex<(usize, Taken)>,
}

impl<'a> Meter<'a> {
    /// Without an allowance, only the free bytes are admitted.
    pub fn new(allowance: Option<&'a Allowance>) -> Self {
        Self { allowance, charged: Mutex::default() }
    }

    pub fn admits(&self, bytes: usize) -> bool {
        let (total, taken) = &mut *self.charged.lock();
        *total += bytes;
        if *total <= FREE_BYTES {
            return true;
        }
        let Some(more) = self.allowance.and_then(|allowance| allowance.take(bytes)) else { return false };
        if taken.0.is_empty() {
            *taken = more;
        } else {
            taken.0.iter_mut().zip(more.0).for_each(|(held, more)| held.merge(more));
        }
        true
    }

    pub fn into_taken(self) -> Option<Taken> {
        Some(self.charged.into_inner().1).filter(|taken| !taken.0.is_empty())
    }
}

pub struct Lane {
    pub calls: Allowance,
    pub answer_bytes: Allowance,
    pub breaker: Breaker,
}

impl Lane {
    fn part(&self, level: usize) -> Self {
        Self {
            calls: self.calls.part(CALLS[level]),
            answer_bytes: self.answer_bytes.part(ANSWER_BYTES[level]),
            breaker: Breaker::default(),
        }
    }
}

pub struct Capacity {
    lane: Lane,
    body_bytes: Allowance,
    body_bytes_of_a_tenant: usize,
}

pub struct TenantCapacity {
    lane: Lane,
    pub body_bytes: Allowance,
    /// Repeats of a call that is still running.
    pub waiting: Allowance,
    backends: Mutex<HashMap<String, Weak<Lane>>>,
}

impl Capacity {
    pub fn new(max_body_bytes: usize) -> Self {
        let total = BODY_BYTES.max(2 * max_body_bytes);
        let lane = Lane {
            calls: Allowance::new(CALLS[0]),
            answer_bytes: Allowance::new(ANSWER_BYTES[0]),
            breaker: Breaker::default(),
        };
        Self { lane, body_bytes: Allowance::new(total), body_bytes_of_a_tenant: total / 2 }
    }

    pub fn for_tenant(&self) -> TenantCapacity {
        TenantCapacity {
            lane: self.lane.part(1),
            body_bytes: self.body_bytes.part(self.body_bytes_of_a_tenant),
            waiting: Allowance::new(CALLS[1]),
            backends: Mutex::default(),
        }
    }
}

impl TenantCapacity {
    pub fn open_breakers(&self) -> usize {
        self.backends.lock().values().filter_map(Weak::upgrade).filter(|lane| lane.breaker.is_open()).count()
    }

    pub fn lane_to(&self, address: &str) -> Arc<Lane> {
        let mut backends = self.backends.lock();
        backends.get(address).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lane = Arc::new(self.lane.part(2));
            backends.retain(|_, backend| backend.strong_count() > 0);
            backends.insert(address.to_owned(), Arc::downgrade(&lane));
            lane
        })
    }
}
