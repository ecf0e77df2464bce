//! One task for each gateway that appends in batches, and outlasts outages.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use prometheus::{IntCounter, IntGauge};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use crate::chain::LOST;
use crate::{AuditError, Database, Record, SigningKey};

const BACKLOG_BYTES: usize = 48 << 20;
const BATCH: usize = 500;
/// A record that nobody waits for waits this long for company.
const GATHER_TIME: Duration = Duration::from_millis(100);
const STORE_TIME: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(1);
const PROBE_EVERY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Unrecorded;

enum Entry {
    Queued(Record, OwnedSemaphorePermit),
    Awaited(Record, oneshot::Sender<()>),
    Flush(oneshot::Sender<()>),
}

pub struct Writer {
    entries: mpsc::UnboundedSender<Entry>,
    room: Arc<Semaphore>,
    key: watch::Sender<Option<Arc<SigningKey>>>,
    lost: IntCounter,
    unnoted: Arc<AtomicU64>,
}

impl Writer {
    /// Nothing is written until [`Self::sign_with`]. A retention of zero keeps everything.
    pub fn start(url: String, retention: Duration, up: IntGauge, lost: IntCounter) -> Self {
        let ((entries, receiver), (key, keys), unnoted) =
            (mpsc::unbounded_channel(), watch::channel(None), Arc::<AtomicU64>::default());
        let task = Task {
            url,
            retention,
            up,
            keys,
            unnoted: unnoted.clone(),
            database: None,
            known: 0,
            backlog: VecDeque::new(),
            problem: None,
        };
        tokio::spawn(task.run(receiver));
        Self { entries, room: Arc::new(Semaphore::new(BACKLOG_BYTES)), key, lost, unnoted }
    }

    pub fn sign_with(&self, key: SigningKey) {
        self.key.send_replace(Some(Arc::new(key)));
    }

    /// Queues a record, which waits out an outage of the store. If the queue is full, it is counted as lost.
    pub fn queue(&self, record: Record) {
        let room = u32::try_from(2 * record.json.len())
            .ok()
            .and_then(|bytes| self.room.clone().try_acquire_many_owned(bytes).ok());
        if room.is_none_or(|room| self.entries.send(Entry::Queued(record, room)).is_err()) {
            self.lost.inc();
            self.unnoted.fetch_add(1, Relaxed);
        }
    }

    /// Returns once the record is committed.
    pub async fn store(&self, record: Record) -> Result<(), Unrecorded> {
        self.wait_for(|done| Entry::Awaited(record, done)).await
    }

    pub async fn flush(&self) -> Result<(), Unrecorded> {
        self.wait_for(Entry::Flush).await
    }

    async fn wait_for(&self, entry: impl FnOnce(oneshot::Sender<()>) -> Entry) -> Result<(), Unrecorded> {
        let (done, committed) = oneshot::channel();
        self.entries.send(entry(done)).map_err(|_| Unrecorded)?;
        timeout(STORE_TIME, committed).await.ok().and_then(Result::ok).ok_or(Unrecorded)
    }
}

enum Work {
    Append(Vec<Record>),
    Prune,
}

struct Task {
    url: String,
    retention: Duration,
    up: IntGauge,
    keys: watch::Receiver<Option<Arc<SigningKey>>>,
    unnoted: Arc<AtomicU64>,
    database: Option<Database>,
    known: i64,
    backlog: VecDeque<(Record, OwnedSemaphorePermit)>,
    problem: Option<String>,
}

impl Task {
    async fn run(mut self, mut entries: mpsc::UnboundedReceiver<Entry>) {
        let _ = self.keys.wait_for(Option::is_some).await;
        let (mut awaited, mut flushes) = (VecDeque::new(), Vec::new());
        let (mut due, mut prune_at) = (Instant::now(), Instant::now());
        loop {
            while let Ok(entry) = timeout_at(due, entries.recv()).await {
                match entry {
                    Some(Entry::Queued(record, room)) => self.backlog.push_back((record, room)),
                    Some(Entry::Awaited(record, done)) => awaited.push_back((record, done)),
                    Some(Entry::Flush(done)) => flushes.push(done),
                    None => return,
                }
                if !awaited.is_empty() || !flushes.is_empty() {
                    due = Instant::now();
                } else if self.database.is_some() {
                    due = due.min(Instant::now() + GATHER_TIME);
                }
                if entries.is_empty() && due <= Instant::now() {
                    break;
                }
            }
            awaited.retain(|(_, done): &(Record, oneshot::Sender<()>)| !done.is_closed());
            let (urgent, waiters): (Vec<_>, Vec<_>) = awaited.drain(..awaited.len().min(BATCH)).unzip();
            let is_written = self.attempt(Work::Append(urgent)).await.is_some();
            if is_written {
                for done in waiters.into_iter().chain(flushes.extract_if(.., |_| self.backlog.is_empty())) {
                    let _ = done.send(());
                }
            } else {
                flushes.clear();
            }
            if is_written && prune_at <= Instant::now() {
                let has_more = self.attempt(Work::Prune).await == Some(true);
                prune_at = Instant::now()
                    + if has_more { Duration::ZERO } else { PROBE_EVERY.min(self.retention).max(RETRY_DELAY) };
            }
            due = match is_written {
                _ if !awaited.is_empty() => Instant::now(),
                false => Instant::now() + RETRY_DELAY,
                true if self.backlog.is_empty() => prune_at,
                true => Instant::now(),
            };
        }
    }

    /// Yields whether there is more of that work to do.
    async fn attempt(&mut self, work: Work) -> Option<bool> {
        let key = self.keys.borrow().clone()?;
        let outcome = timeout(STORE_TIME, async {
            let mut database = self.database.take();
            let is_alive = if let Some(database) = &mut database {
                sqlx::Connection::ping(&mut database.connection).await.is_ok()
            } else {
                false
            };
            let mut database = match database.filter(|_| is_alive) {
                Some(database) => database,
                None => Database::open_to_write(&self.url, &key).await?,
            };
            let value = match work {
                Work::Append(urgent) => self.append(&mut database, &key, urgent).await.map(|()| false)?,
                Work::Prune => self.prune(&mut database, &key).await?,
            };
            self.database = Some(database);
            Ok::<_, AuditError>(value)
        });
        let outcome =
            outcome.await.map_or_else(|late| Err(late.to_string()), |result| result.map_err(|error| error.to_string()));
        if let Err(error) = &outcome
            && self.problem.as_ref() != Some(error)
        {
            tracing::error!(error, "cannot use the audit store; retrying");
        }
        self.problem = outcome.as_ref().err().cloned();
        self.up.set(outcome.is_ok().into());
        outcome.ok()
    }

    async fn append(
        &mut self,
        database: &mut Database,
        key: &SigningKey,
        urgent: Vec<Record>,
    ) -> Result<(), AuditError> {
        let (queued, lost) = (self.backlog.len().min(BATCH), self.unnoted.load(Relaxed));
        let note = (lost > 0).then(|| Record::note(LOST, &json!(format!("{lost} records could not be stored"))));
        let records: Vec<Record> =
            self.backlog.iter().take(queued).map(|(record, _)| record.clone()).chain(note).chain(urgent).collect();
        if !records.is_empty() {
            self.known = database.append(&records, key, self.known).await?.seq;
            self.backlog.drain(..queued);
            self.unnoted.fetch_sub(lost, Relaxed);
        }
        Ok(())
    }

    async fn prune(&mut self, database: &mut Database, key: &SigningKey) -> Result<bool, AuditError> {
        let Some(before) = Timestamp::now().checked_sub(self.retention).ok().filter(|_| !self.retention.is_zero())
        else {
            return Ok(false);
        };
        database.prune(before.as_millisecond(), key).await
    }
}
