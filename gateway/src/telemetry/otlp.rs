//! Traces and metrics for an OpenTelemetry collector, as OTLP over HTTP in JSON.

mod collector;
mod encoding;
mod metrics;

use std::time::Duration;

use jiff::Timestamp;
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use collector::Collector;

use super::trace::{SAMPLED, Trace};
use crate::runtime::clock;
use encoding::{attributes, nanoseconds};
use toolberth_audit::Outcome;

/// How many spans may wait for export. More are dropped: a collector that is down must not slow calls.
const MAX_QUEUED_SPANS: usize = 4096;
const SPANS_PER_REQUEST: usize = 512;
const SPAN_BATCH_DELAY: Duration = Duration::from_millis(500);
const SHUTDOWN_FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
const SPAN_KIND_SERVER: u8 = 2;
const SPAN_KIND_CLIENT: u8 = 3;
const SPAN_STATUS_CODE_ERROR: u8 = 2;

/// The background tasks that export metrics and spans to one OpenTelemetry collector.
pub struct Exporter {
    collector: Collector,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

/// A handle that samples tool calls and queues their spans for export over OTLP.
#[derive(Clone)]
pub struct Spans {
    queue: mpsc::Sender<Value>,
    ratio: f64,
}

/// The facts about a finished tool call from which its OpenTelemetry span is made.
pub(crate) struct Span<'a> {
    pub trace: &'a Trace,
    pub ended: Timestamp,
    pub duration: Duration,
    pub tenant: &'a str,
    pub tool: Option<&'a toolberth_table::Tool>,
    pub outcome: Outcome,
}

impl Exporter {
    /// Starts a task that exports the registry's metrics to the collector at the interval `every`.
    pub fn start(collector: Collector, registry: Registry, every: Duration) -> Self {
        let exporter =
            Self { collector: collector.clone(), tasks: TaskTracker::new(), stopping: CancellationToken::new() };
        let stopping = exporter.stopping.clone();
        exporter.tasks.spawn(async move {
            let started = clock::now();
            let mut is_failing = false;
            let mut is_last = false;
            while !is_last {
                is_last = stopping.run_until_cancelled(sleep(every)).await.is_none();
                let families = block_in_place(|| registry.gather());
                let mut requests = metrics::requests(&collector.resource, &families, started);
                while let Some(request) = block_in_place(|| requests.next()) {
                    collector.send("metrics", request.into(), &mut is_failing).await;
                    if is_failing {
                        break;
                    }
                }
            }
        });
        exporter
    }

    /// Starts a task that exports spans in batches, and returns the handle that queues them. `ratio` is the share of
    /// calls without a trace context that start a trace.
    pub fn export_spans(&self, ratio: f64) -> Spans {
        let (queue, mut queued) = mpsc::channel(MAX_QUEUED_SPANS);
        let collector = self.collector.clone();
        let stopping = self.stopping.clone();
        self.tasks.spawn(async move {
            let mut spans = Vec::new();
            let mut is_failing = false;
            loop {
                tokio::select! {
                    biased;
                    1.. = queued.recv_many(&mut spans, SPANS_PER_REQUEST) => {}
                    () = stopping.cancelled() => return,
                }
                let scope = json!({"scope": {"name": "toolberth"}, "spans": std::mem::take(&mut spans)});
                let request = json!({"resourceSpans": [{"resource": collector.resource, "scopeSpans": [scope]}]});
                collector.send("traces", request.to_string().into(), &mut is_failing).await;
                if queued.len() < SPANS_PER_REQUEST {
                    stopping.run_until_cancelled(sleep(SPAN_BATCH_DELAY)).await;
                }
            }
        });
        Spans { queue, ratio }
    }

    /// Stops the exporter, after a bounded wait while it sends the queued spans and the final metrics.
    pub async fn finish(self) {
        self.stopping.cancel();
        self.tasks.close();
        if timeout(SHUTDOWN_FLUSH_TIMEOUT, self.tasks.wait()).await.is_err() {
            tracing::warn!("stopping before the OpenTelemetry collector has taken everything");
        }
    }
}

impl Spans {
    /// Decides whether a call's trace is sampled, and returns that. A sampled trace gets an id for the gateway's span.
    pub(crate) fn begin(&self, trace: &mut Trace) -> bool {
        let is_sampled = trace.parent.map_or_else(|| fastrand::f64() < self.ratio, |(_, flags)| flags & SAMPLED != 0);
        trace.span = is_sampled.then(|| fastrand::u64(1..));
        is_sampled
    }

    /// Queues the span of a request to a guard, which has just ended. `trace` is the request's own.
    pub(crate) fn end_guard(&self, trace: &Trace, duration: Duration, [guard, stage, verdict]: [&str; 3]) {
        let Ok(place) = self.queue.try_reserve() else { return };
        let mut span = span(trace, clock::now(), duration, verdict == "failed");
        span["name"] = format!("guard {guard}").into();
        span["kind"] = SPAN_KIND_CLIENT.into();
        span["attributes"] = json!(attributes([
            ("toolberth.guard", guard),
            ("toolberth.guard.stage", stage),
            ("toolberth.guard.verdict", verdict),
        ]));
        place.send(span);
    }

    /// Queues a finished call's span for export, or drops it if the queue is full.
    pub(crate) fn end(&self, &Span { trace, ended, duration, tenant, tool, outcome }: &Span) {
        let Ok(place) = self.queue.try_reserve() else { return };
        let (name, version) = tool.map(|tool| (&*tool.published_name, &*tool.version)).unwrap_or_default();
        let mut span = span(trace, ended, duration, outcome.error_type().is_some());
        span["name"] = format!("tools/call {name}").trim_end().into();
        span["kind"] = SPAN_KIND_SERVER.into();
        span["attributes"] = json!(attributes([
            ("mcp.method.name", "tools/call"),
            ("gen_ai.operation.name", "execute_tool"),
            ("gen_ai.tool.name", name),
            ("error.type", outcome.error_type().unwrap_or_default()),
            ("toolberth.tenant", tenant),
            ("toolberth.tool.version", version),
            ("toolberth.outcome", outcome.name()),
        ]));
        place.send(span);
    }
}

/// The fields that every kind of span has.
fn span(trace: &Trace, ended: Timestamp, duration: Duration, has_failed: bool) -> Value {
    json!({
        "traceId": format!("{:032x}", trace.id),
        "spanId": format!("{:016x}", trace.span.unwrap_or_default()),
        "parentSpanId": trace.parent.map(|(parent, _)| format!("{parent:016x}")).unwrap_or_default(),
        "startTimeUnixNano": nanoseconds(ended - duration),
        "endTimeUnixNano": nanoseconds(ended),
        "status": {"code": if has_failed { SPAN_STATUS_CODE_ERROR } else { 0 }},
    })
}
