//! How a gateway hands records to the store.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use prometheus::{IntCounter, IntGauge};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::appender::{Appender, Shared};
use crate::chain::STARTED;
use crate::entry::{Awaited, Entry, STORE_TIMEOUT};
use crate::intake::Intake;
use crate::{Record, SigningKey};

/// The error when the audit store has not confirmed a commit in time, or has failed to make it.
#[derive(Debug)]
pub struct Unrecorded;

/// A gateway's handle for writing to the audit store, which passes records to background tasks.
pub struct Writer {
    chain: mpsc::UnboundedSender<Entry>,
    intake: mpsc::UnboundedSender<Awaited>,
    key: watch::Sender<Option<Arc<SigningKey>>>,
    shared: Arc<Shared>,
}

impl Writer {
    /// Starts the background tasks that write to the audit store. Nothing is written until [`Self::sign_with`] gives
    /// them a key. A retention of zero keeps everything.
    pub fn start(url: String, retention: Duration, up: IntGauge, lost: IntCounter) -> Self {
        let (chain, entries) = mpsc::unbounded_channel();
        let (intake, arrivals) = mpsc::unbounded_channel();
        let (key, keys) = watch::channel(None);
        let shared = Arc::new(Shared { room: Arc::default(), lost, unnoted: 0.into(), takes_intents: false.into() });
        tokio::spawn(crate::index::maintain(url.clone(), up.clone()));
        if !url.starts_with("sqlite:") {
            let task = Intake { url: url.clone(), keys: keys.clone(), room: shared.room.clone(), chain: chain.clone() };
            tokio::spawn(task.run(arrivals));
        }
        tokio::spawn(Appender::new(url, retention, up, keys, shared.clone()).run(entries));
        Self { chain, intake, key, shared }
    }

    /// Sets the key that signs checkpoints, without which nothing is written.
    pub fn sign_with(&self, key: SigningKey) {
        self.key.send_replace(Some(Arc::new(key)));
    }

    /// Waits while the store works but has fallen behind with this tenant's records. A call does this before it begins,
    /// so that its record has room.
    pub async fn wait_for_room(&self, tenant: &str) {
        self.shared.room.wait_for_room(tenant).await;
    }

    /// Queues a record, which waits out an outage of the store. If the outage has filled the queue, it is counted as lost.
    pub fn queue(&self, record: Record) {
        if !self.shared.room.try_add(&record) || self.chain.send(Entry::Queued(record)).is_err() {
            self.shared.lost.inc();
            self.shared.unnoted.fetch_add(1, Relaxed);
        }
    }

    /// Writes an audit record, and returns once it is committed.
    pub async fn store(&self, record: Record) -> Result<(), Unrecorded> {
        let (done, committed) = oneshot::channel();
        if record.outcome == STARTED && self.shared.takes_intents.load(Relaxed) {
            let _ = self.intake.send((record, done));
        } else {
            let _ = self.chain.send(Entry::Awaited((record, done)));
        }
        await_commit(committed).await
    }

    /// Waits until all queued audit records are committed.
    pub async fn flush(&self) -> Result<(), Unrecorded> {
        let (done, committed) = oneshot::channel();
        let _ = self.chain.send(Entry::Flush(done));
        await_commit(committed).await
    }
}

/// Waits for the confirmation of a commit, up to the store's timeout. A task that cannot commit an entry drops its
/// sender, and so does a channel whose task has ended.
async fn await_commit(committed: oneshot::Receiver<()>) -> Result<(), Unrecorded> {
    timeout(STORE_TIMEOUT, committed).await.ok().and_then(Result::ok).ok_or(Unrecorded)
}
