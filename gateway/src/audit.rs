//! One JSON line for every tool call, however it ends.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use jiff::Timestamp;
use prometheus::IntCounter;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use toolberth_table::Risk;

use crate::auth::Caller;
use crate::catalog::{Route, ServedTenant, ServedTool};

/// Each running call holds a place, so this is well above the default limit on connections. When the reader of the
/// log stalls and it fills, calls wait: none goes unrecorded.
const QUEUE: usize = 65_536;
/// Lets lines gather, so that a busy gateway makes few writes and wakes the writer seldom.
const GATHER_TIME: Duration = Duration::from_millis(5);
const FLUSH_TIME: Duration = Duration::from_secs(2);
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Ok,
    BackendError,
    BackendUnavailable,
    Timeout,
    AnswerWithheld,
    InputRequired,
    Cancelled,

    Unauthenticated,
    InsufficientScope,
    InvalidRequest,
    UnknownTool,
    RiskRefused,
    InvalidArguments,
    RateLimited,
    NoCredential,
    RuleDenied,
    Overloaded,
}

impl Outcome {
    /// In the order of the variants.
    pub const NAMES: [&str; 17] = [
        "ok",
        "backend_error",
        "backend_unavailable",
        "timeout",
        "answer_withheld",
        "input_required",
        "cancelled",
        "unauthenticated",
        "insufficient_scope",
        "invalid_request",
        "unknown_tool",
        "risk_refused",
        "invalid_arguments",
        "rate_limited",
        "no_credential",
        "rule_denied",
        "overloaded",
    ];

    fn decision(self) -> &'static str {
        if self as usize <= Self::Cancelled as usize { "allowed" } else { "refused" }
    }
}

enum Entry {
    Line(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

pub struct AuditLog(mpsc::Sender<Entry>);

impl AuditLog {
    pub fn new(output: impl Write + Send + 'static, lost: IntCounter) -> Self {
        let (sender, entries) = mpsc::channel(QUEUE);
        std::thread::spawn(move || write_entries(entries, output, &lost));
        Self(sender)
    }

    /// `name` is whatever the client asked for; `caller` is `None` if its token was refused.
    pub async fn begin(&self, tenant: &Arc<ServedTenant>, caller: Option<&Arc<Caller>>, name: &str) -> Record {
        Record {
            place: self.0.clone().reserve_owned().await.ok(),
            started: Instant::now(),
            tenant: tenant.clone(),
            caller: caller.cloned(),
            tool: tenant
                .routes
                .get(name)
                .cloned()
                .ok_or_else(|| name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()),
            backend: None,
            outcome: Outcome::Cancelled,
        }
    }

    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let flush = async { self.0.send(Entry::Flush(done)).await.ok().and(flushed.await.ok()) };
        if !matches!(tokio::time::timeout(FLUSH_TIME, flush).await, Ok(Some(()))) {
            tracing::error!("stopping before every audit line was written");
        }
    }
}

fn write_entries(mut entries: mpsc::Receiver<Entry>, mut output: impl Write, lost: &IntCounter) {
    let (mut batch, mut text) = (Vec::new(), Vec::new());
    while entries.blocking_recv_many(&mut batch, QUEUE) > 0 {
        let (mut lines, mut flushes) = (0, Vec::new());
        for entry in batch.drain(..) {
            match entry {
                Entry::Line(line) => {
                    text.extend(line);
                    lines += 1;
                }
                Entry::Flush(done) => flushes.push(done),
            }
        }
        if let Err(error) = output.write_all(&text).and_then(|()| output.flush()) {
            if lost.get() == 0 {
                tracing::error!(%error, "cannot write audit lines");
            }
            lost.inc_by(lines);
        }
        text.clear();
        for done in flushes {
            let _ = done.send(());
        }
        std::thread::sleep(GATHER_TIME);
    }
}

/// A call in progress. Dropping it writes its line and counts it, so a call that is cancelled is recorded too.
pub struct Record {
    place: Option<mpsc::OwnedPermit<Entry>>,
    started: Instant,
    tenant: Arc<ServedTenant>,
    caller: Option<Arc<Caller>>,
    tool: Result<Arc<Route>, String>,
    backend: Option<(Option<StatusCode>, Duration)>,
    outcome: Outcome,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(serialize_with = "in_milliseconds")]
    time: Timestamp,
    event: &'static str,
    tenant: &'a str,
    caller: Option<&'a str>,
    issuer: Option<&'a str>,
    client: Option<&'a str>,
    tool: &'a str,
    version: Option<&'a str>,
    resource: Option<&'a str>,
    risk: Option<Risk>,
    decision: &'static str,
    outcome: &'static str,
    backend_status: Option<u16>,
    duration_ms: f64,
}

fn in_milliseconds<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

impl Record {
    pub fn resolved(&mut self, route: &Arc<Route>) {
        self.tool = Ok(route.clone());
    }

    pub fn tool(&self) -> Option<&Arc<ServedTool>> {
        self.tool.as_ref().ok().map(|route| &route.tool)
    }

    pub fn backend_answered(&mut self, status: Option<StatusCode>, duration: Duration) {
        self.backend = Some((status, duration));
    }

    pub fn finish(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let (duration, route) = (self.started.elapsed(), self.tool.as_ref().ok());
        let metrics = &self.tenant.metrics;
        route.map_or(&metrics.calls_to_no_tool, |route| &route.calls).count(self.outcome);
        metrics.call_seconds.observe(duration.as_secs_f64());
        if let Some((_, backend_duration)) = self.backend {
            metrics.backend_seconds.observe(backend_duration.as_secs_f64());
        }

        let identity = self.caller.as_ref().and_then(|caller| caller.identity.as_ref());
        let line = Line {
            time: Timestamp::now(),
            event: "tool_call",
            tenant: &self.tenant.name,
            caller: identity.map(|identity| &*identity.subject),
            issuer: identity.map(|identity| &*identity.issuer),
            client: identity.and_then(|identity| identity.client.as_deref()),
            tool: self.tool.as_ref().map_or_else(String::as_str, |route| &route.tool.spec.published_name),
            version: route.map(|route| route.tool.spec.version.as_str()),
            resource: route.map(|route| route.tool.resource.as_str()),
            risk: route.map(|route| route.tool.spec.risk),
            decision: self.outcome.decision(),
            outcome: Outcome::NAMES[self.outcome as usize],
            backend_status: self.backend.and_then(|(status, _)| status).map(|status| status.as_u16()),
            duration_ms: (duration.as_secs_f64() * 1e6).round() / 1e3,
        };
        let mut text = Vec::with_capacity(384);
        if let (Ok(()), Some(place)) = (serde_json::to_writer(&mut text, &line), self.place.take()) {
            text.push(b'\n');
            place.send(Entry::Line(text));
        }
    }
}
