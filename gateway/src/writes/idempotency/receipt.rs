//! Notices a result that never reached its client, whose next identical call is then likely to be a retry.

use std::fmt;
use std::sync::Arc;

use super::identity::RETRY_WINDOW;
use super::record::CallRecord;
use crate::store::{Store, Stored};

/// A guard that tracks whether a write's result has reached its client.
///
/// It travels with the result of a write that suppresses no repeat. If it is dropped before [`Self::delivered`], as
/// when the connection closes, the next repeat is suppressed after all.
pub struct Receipt(Option<Box<EndedCall>>);

/// A finished call's idempotency record and its place in the store, which a [`Receipt`] rewrites if the result is lost.
struct EndedCall {
    store: Arc<Store>,
    key: String,
    record: CallRecord,
    stored: Stored,
}

impl Receipt {
    pub(super) fn new(store: Arc<Store>, key: String, record: CallRecord, stored: Stored) -> Self {
        Self(Some(Box::new(EndedCall { store, key, record, stored })))
    }

    /// Marks the result as delivered to the client, so that the next identical call runs as a new call.
    pub fn delivered(mut self) {
        self.0 = None;
    }

    /// Marks the result as perhaps not delivered, so that the next identical call is taken for a retry. Unlike dropping
    /// the receipt, this has taken effect by the time that the client could call again.
    pub async fn may_be_lost(mut self) {
        if let Some(ended) = self.0.take() {
            ended.hold_once().await;
        }
    }
}

impl EndedCall {
    /// Rewrites the idempotency record so that the next repeat gets the stored result instead of running. A record that
    /// has expired is written anew, and a later call's record is left alone.
    async fn hold_once(self) {
        let record = self.record.holding(RETRY_WINDOW, true);
        for from in [self.stored, None] {
            if !matches!(self.store.swap(&[&record.replacing(&self.key, from)]).await, Ok(false)) {
                break;
            }
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(ended) = self.0.take() {
            tokio::spawn(ended.hold_once());
        }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Receipt")
    }
}
