//! A JSON line for every tool call, however it ends, and one more before a write is sent. The audit store, if there is
//! one, gets the same.

mod call_id;
mod line;
mod output;
mod record;
mod redaction;
mod stored;
mod strangers;

use std::io::Write;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use prometheus::IntCounter;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolberth_audit::{Unrecorded, Writer};

pub use call_id::CallId;
pub use record::{Approver, AuditedCaller, AuditedTool, Record};
pub use redaction::Redaction;

use super::metrics::TenantMetrics;
use super::otlp::Spans;
use super::trace::Trace;
use crate::runtime::clock;
use output::{Entry, QUEUE_CAPACITY, write_entries};
use stored::AuditStore;
use strangers::AnonymousRefusalCap;

/// How long a shutdown waits for queued audit lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a call of a write tool waits for its `started` audit line to be written. The call holds its idempotency
/// lock meanwhile, and that does not last for ever.
pub const INTENT_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// The audit log, which writes each record as a JSON line, and to the audit store if there is one.
pub struct AuditLog {
    lines: mpsc::Sender<Entry>,
    writer: Thread,
    pub store: Option<Arc<AuditStore>>,
    traces: Option<Spans>,
}

impl AuditLog {
    pub fn new(
        output: impl Write + Send + 'static,
        lost: IntCounter,
        store: Option<Writer>,
        traces: Option<Spans>,
    ) -> Self {
        let (lines, entries) = mpsc::channel(QUEUE_CAPACITY);
        let writer = std::thread::spawn(move || write_entries(entries, output, &lost)).thread().clone();
        Self {
            lines,
            writer,
            store: store.map(|writer| Arc::new(AuditStore { writer, strangers: AnonymousRefusalCap::default() })),
            traces,
        }
    }

    /// Opens the audit record of a tool call, after waiting for room in the audit queues. `tool` is the tool, or else
    /// the name that the client asked for; `caller` is `None` if its token was refused.
    pub async fn begin(
        &self,
        tenant: &Arc<TenantMetrics>,
        caller: Option<&Arc<AuditedCaller>>,
        tool: Result<&Arc<AuditedTool>, &str>,
        mut trace: Trace,
    ) -> Box<Record> {
        if let Some(store) = &self.store {
            Box::pin(store.writer.wait_for_room(&tenant.name)).await;
        }
        let traces = self.traces.as_ref().filter(|traces| caller.is_some() && traces.begin(&mut trace)).cloned();
        let place = self.lines.clone().reserve_owned().await.ok();
        Box::new(Record::new(place, self.store.clone(), traces, tenant, caller, tool, trace))
    }

    /// Writes a call's `started` audit record before the call is sent. Returns once the line is out of this process,
    /// and in the store if there is one.
    pub async fn note_intent(&self, record: &Record) -> Result<(), Unrecorded> {
        let intent = record.intent();
        let line = intent.json.clone();
        let (done, written) = oneshot::channel();
        let write = async {
            self.lines.send(Entry::Awaited(line, done)).await.ok()?;
            self.writer.unpark();
            written.await.ok()
        };
        let store = async { if let Some(store) = &self.store { store.writer.store(intent).await } else { Ok(()) } };
        let (written, stored) = tokio::join!(tokio::time::timeout(INTENT_WRITE_TIMEOUT, write), store);
        written.ok().flatten().ok_or(Unrecorded).and(stored)
    }

    /// Audits an event other than a call, such as a sign-in. `kind` becomes the record's `event` field.
    pub async fn note_event(&self, tenant: &str, kind: &str, mut line: Value) {
        line["event"] = kind.into();
        self.write_event(tenant, line).await;
    }

    /// Adds the time and tenant to an event other than a call, and queues it for the audit log and the audit store.
    async fn write_event(&self, tenant: &str, mut line: Value) {
        let now = clock::now();
        line["time"] = format!("{now:.3}").into();
        line["tenant"] = tenant.into();
        if let Some(store) = &self.store {
            let text = |field: &str| line[field].as_str().unwrap_or_default().to_owned();
            store.writer.queue(toolberth_audit::Record {
                time_ms: now.as_millisecond(),
                tenant: tenant.to_owned(),
                caller: text("caller"),
                tool: text("tool"),
                outcome: text("outcome"),
                json: line.to_string(),
            });
        }
        let _ = self.lines.send(Entry::Line(line.to_string())).await;
    }

    /// Once a minute, stores for each tenant how many refusals of unidentified callers were left out of the audit
    /// store.
    pub async fn count_omitted_forever(&self) {
        loop {
            tokio::time::sleep(strangers::PERIOD).await;
            self.store.iter().for_each(|store| store.count_omitted());
        }
    }

    /// Waits, for a bounded time, until all queued audit lines are written and all queued records are stored.
    pub async fn flush(&self) {
        self.store.iter().for_each(|store| store.count_omitted());
        let (done, flushed) = oneshot::channel();
        let flush = async { self.lines.send(Entry::Flush(done)).await.ok().and(flushed.await.ok()) };
        if !matches!(tokio::time::timeout(FLUSH_TIMEOUT, flush).await, Ok(Some(()))) {
            tracing::error!("stopping before every audit line was written");
        }
        if let Some(store) = &self.store
            && store.writer.flush().await.is_err()
        {
            tracing::error!("stopping before every audit record was stored");
        }
    }
}
