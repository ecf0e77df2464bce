//! The open connections. When they take all of their places, or too much memory, those that only wait for their clients
//! make way.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::activity::Activity;
use crate::runtime::unique_id;

/// How many connections may keep the buffers of a large request while they wait for their clients.
const MAX_BULKY: usize = 2048;
/// Finding those that must go looks at all connections, so this fraction of the limit goes at once.
const EVICTED_PART: usize = 64;
const TIME_TO_MAKE_WAY: Duration = Duration::from_millis(100);

pub struct Connections {
    most: usize,
    places: Arc<Semaphore>,
    open: Mutex<HashMap<u64, Arc<Activity>>>,
    bulky: AtomicUsize,
}

/// One connection's place, until it is dropped.
pub struct Place {
    pub activity: Arc<Activity>,
    id: u64,
    connections: Arc<Connections>,
    _permit: OwnedSemaphorePermit,
}

impl Connections {
    pub fn new(most: usize) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(most));
        Arc::new(Self { most, places, open: Mutex::default(), bulky: AtomicUsize::new(0) })
    }

    /// `None` if every place is held by a connection that is at work.
    pub async fn admit(self: &Arc<Self>) -> Option<Place> {
        let permit = match self.places.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) if self.evict(self.most.div_ceil(EVICTED_PART), |_| true) == 0 => return None,
            Err(_) => timeout(TIME_TO_MAKE_WAY, self.places.clone().acquire_owned()).await.ok()?.ok()?,
        };
        let (id, activity) = (unique_id(), Arc::new(Activity::new()));
        self.open.lock().insert(id, activity.clone());
        Some(Place { activity, id, connections: self.clone(), _permit: permit })
    }

    /// Returns how many connections were told to go.
    fn evict(&self, most: usize, is_among: impl Fn(&Activity) -> bool) -> usize {
        let open = self.open.lock();
        let mut waiting: Vec<_> =
            open.values().filter(|own| is_among(own)).filter_map(|own| Some((own.claim_to_stay()?, own))).collect();
        if most < waiting.len() {
            waiting.select_nth_unstable_by_key(most, |(claim, _)| *claim);
            waiting.truncate(most);
        }
        for (_, activity) in &waiting {
            activity.evicted.release();
        }
        waiting.len()
    }
}

impl Place {
    /// Notes that the connection's buffers have grown, which they stay until it closes.
    pub fn note_bulky(&self) {
        if !self.activity.is_bulky.swap(true, Relaxed) && self.connections.bulky.fetch_add(1, Relaxed) >= MAX_BULKY {
            self.connections.evict(MAX_BULKY / EVICTED_PART, |other| {
                other.is_bulky.load(Relaxed) && !std::ptr::eq(other, Arc::as_ptr(&self.activity))
            });
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.connections.open.lock().remove(&self.id);
        self.connections.bulky.fetch_sub(self.activity.is_bulky.load(Relaxed).into(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn too_many_bulky_connections_make_way_though_places_are_free() {
        let connections = Connections::new(2 * MAX_BULKY);
        let mut places = Vec::new();
        for _ in 0..MAX_BULKY + 2 {
            places.push(connections.admit().await.unwrap());
        }
        let evicted = || places.iter().map(|place| place.activity.evicted.is_released()).collect::<Vec<_>>();
        places[1..=MAX_BULKY].iter().for_each(Place::note_bulky);
        assert!(!evicted().contains(&true));
        places[MAX_BULKY + 1].note_bulky();
        assert_eq!([0, 1, MAX_BULKY + 1].map(|index| evicted()[index]), [false, true, false]);
    }
}
