//! The memory of the records that wait for the store. While the store works, a long backlog makes calls wait. While it is
//! down, calls go on, and a full backlog loses records.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

use crate::chain::Record;

const MAX_BYTES: usize = 48 << 20;
/// The rest is for the calls that have begun already, and for an outage.
const BYTES_AT_WHICH_CALLS_WAIT: usize = MAX_BYTES / 4;

#[derive(Default)]
pub struct Backlog {
    bytes: AtomicUsize,
    is_draining: AtomicBool,
    changed: Notify,
}

pub fn size_of(record: &Record) -> usize {
    2 * record.json.len()
}

impl Backlog {
    pub async fn wait_for_room(&self) {
        let must_wait = || self.bytes.load(SeqCst) > BYTES_AT_WHICH_CALLS_WAIT && self.is_draining.load(SeqCst);
        while must_wait() {
            let changed = self.changed.notified();
            if must_wait() {
                changed.await;
            }
        }
    }

    pub fn try_add(&self, record: &Record) -> bool {
        let has_room = self.is_draining.load(SeqCst) || self.bytes.load(SeqCst) < MAX_BYTES;
        if has_room {
            self.bytes.fetch_add(size_of(record), SeqCst);
        }
        has_room
    }

    pub fn remove(&self, record: &Record) {
        self.bytes.fetch_sub(size_of(record), SeqCst);
    }

    /// Notes how an attempt to append has ended, and wakes the calls that wait.
    pub fn note_attempt(&self, has_worked: bool) {
        self.is_draining.store(has_worked, SeqCst);
        self.changed.notify_waiters();
    }
}
