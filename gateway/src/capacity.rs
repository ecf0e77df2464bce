//! Bounds on what is in progress, shared out so that no tenant or backend can take it all.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const CALLS: usize = 4096;
const CALLS_OF_A_TENANT: usize = 1024;
const CALLS_OF_A_TENANT_TO_A_BACKEND: usize = 256;
/// Parsed JSON can take many times the room of its text.
const BODY_BYTES: usize = 32 << 20;

/// An amount, and the larger ones that it is part of.
#[derive(Clone)]
pub struct Allowance(Vec<Arc<Semaphore>>);

/// What was taken goes back when this is dropped.
#[derive(Default)]
pub struct Taken(Vec<OwnedSemaphorePermit>);

impl Allowance {
    fn new(amount: usize) -> Self {
        Self(vec![Arc::new(Semaphore::new(amount))])
    }

    fn part(&self, own: Arc<Semaphore>) -> Self {
        Self(std::iter::once(own).chain(self.0.iter().cloned()).collect())
    }

    pub fn take(&self, amount: usize) -> Option<Taken> {
        let amount = u32::try_from(amount).ok()?;
        self.0.iter().map(|level| level.clone().try_acquire_many_owned(amount).ok()).collect::<Option<_>>().map(Taken)
    }
}

impl Taken {
    pub fn add(&mut self, more: Self) {
        if self.0.is_empty() {
            *self = more;
        } else {
            self.0.iter_mut().zip(more.0).for_each(|(held, more)| held.merge(more));
        }
    }
}

pub struct Capacity {
    calls: Allowance,
    body_bytes: Allowance,
    body_bytes_of_a_tenant: usize,
}

pub struct TenantCapacity {
    calls: Allowance,
    pub body_bytes: Allowance,
    backends: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Capacity {
    pub fn new(max_body_bytes: usize) -> Self {
        let total = BODY_BYTES.max(2 * max_body_bytes);
        Self { calls: Allowance::new(CALLS), body_bytes: Allowance::new(total), body_bytes_of_a_tenant: total / 2 }
    }

    pub fn for_tenant(&self) -> TenantCapacity {
        TenantCapacity {
            calls: self.calls.part(Arc::new(Semaphore::new(CALLS_OF_A_TENANT))),
            body_bytes: self.body_bytes.part(Arc::new(Semaphore::new(self.body_bytes_of_a_tenant))),
            backends: Mutex::default(),
        }
    }
}

impl TenantCapacity {
    pub fn calls_to(&self, address: &str) -> Allowance {
        let mut backends = self.backends.lock();
        self.calls.part(backends.get(address).and_then(Weak::upgrade).unwrap_or_else(|| {
            let own = Arc::new(Semaphore::new(CALLS_OF_A_TENANT_TO_A_BACKEND));
            backends.retain(|_, backend| backend.strong_count() > 0);
            backends.insert(address.to_owned(), Arc::downgrade(&own));
            own
        }))
    }
}
