//! Traces and metrics for an OpenTelemetry collector, as OTLP over HTTP in JSON.

mod encoding;
mod metrics;

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Request};
use jiff::Timestamp;
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use toolberth_outbound::{Client, Destination};

use super::outcome::Outcome;
use super::trace::{SAMPLED, Trace};
use encoding::{attributes, nanoseconds};
use metrics::metric;

/// Spans beyond this are dropped: a collector that is down must not slow calls.
const QUEUED_SPANS: usize = 4096;
const SPANS_PER_REQUEST: usize = 512;
const GATHER_TIME: Duration = Duration::from_millis(500);
const SEND_TIME: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 64 << 10;
const SERVER_SPAN: u8 = 2;
const ERROR_STATUS: u8 = 2;

#[derive(Clone)]
pub struct Collector {
    url: String,
    headers: HeaderMap,
    resource: Value,
    client: Client,
}

#[derive(Clone)]
pub struct Spans {
    queue: mpsc::Sender<Value>,
    ratio: f64,
}

pub(crate) struct Span<'a> {
    pub trace: &'a Trace,
    pub ended: Timestamp,
    pub duration: Duration,
    pub tenant: &'a str,
    pub tool: Option<&'a toolberth_table::Tool>,
    pub outcome: Outcome,
}

impl Collector {
    pub fn new(url: &str, headers: HeaderMap, service: &str) -> Self {
        let instance = std::env::var("HOSTNAME").unwrap_or_default();
        let resource = attributes([
            ("service.name", service),
            ("service.version", env!("CARGO_PKG_VERSION")),
            ("service.instance.id", &instance),
        ]);
        Self {
            url: url.trim_end_matches('/').to_owned(),
            headers,
            resource: json!({"attributes": resource}),
            client: Client::new(&Destination::default()),
        }
    }

    /// Logs only the first of a run of failures.
    async fn send(&self, signal: &str, body: &Value, was_failing: &mut bool) {
        let request = Request::post(format!("{}/v1/{signal}", self.url)).header(CONTENT_TYPE, "application/json");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let error = match self.client.fetch(request, body.to_string().into(), MAX_ANSWER_BYTES, SEND_TIME).await {
            Ok((status, _)) => (!status.is_success()).then(|| status.to_string()),
            Err(error) => Some(error.to_string()),
        };
        if !std::mem::replace(was_failing, error.is_some()) && error.is_some() {
            tracing::warn!(signal, error, "cannot export to the OpenTelemetry collector");
        }
    }

    /// `ratio` is the share of calls without a trace context that start a trace.
    pub fn export_spans(self, ratio: f64) -> Spans {
        let (queue, mut queued) = mpsc::channel(QUEUED_SPANS);
        tokio::spawn(async move {
            let (mut spans, mut is_failing) = (Vec::new(), false);
            while queued.recv_many(&mut spans, SPANS_PER_REQUEST).await > 0 {
                let scope = json!({"scope": {"name": "toolberth"}, "spans": std::mem::take(&mut spans)});
                self.send(
                    "traces",
                    &json!({"resourceSpans": [{"resource": self.resource, "scopeSpans": [scope]}]}),
                    &mut is_failing,
                )
                .await;
                if queued.len() < SPANS_PER_REQUEST {
                    tokio::time::sleep(GATHER_TIME).await;
                }
            }
        });
        Spans { queue, ratio }
    }

    pub async fn export_metrics(self, registry: Registry, every: Duration) {
        let (started, mut is_failing) = (Timestamp::now(), false);
        loop {
            tokio::time::sleep(every).await;
            let metrics: Vec<Value> = tokio::task::block_in_place(|| {
                registry.gather().iter().map(|family| metric(family, started)).collect()
            });
            let scope = json!({"scope": {"name": "toolberth"}, "metrics": metrics});
            self.send(
                "metrics",
                &json!({"resourceMetrics": [{"resource": self.resource, "scopeMetrics": [scope]}]}),
                &mut is_failing,
            )
            .await;
        }
    }
}

impl Spans {
    /// Gives the trace a span of the gateway's, if it is sampled.
    pub(crate) fn begin(&self, trace: &mut Trace) -> bool {
        let is_sampled = trace.parent.map_or_else(|| fastrand::f64() < self.ratio, |(_, flags)| flags & SAMPLED != 0);
        trace.span = is_sampled.then(|| fastrand::u64(1..));
        is_sampled
    }

    pub(crate) fn end(&self, &Span { trace, ended, duration, tenant, tool, outcome }: &Span) {
        let Ok(place) = self.queue.try_reserve() else { return };
        let (name, version) = tool.map(|tool| (&*tool.published_name, &*tool.version)).unwrap_or_default();
        place.send(json!({
            "traceId": format!("{:032x}", trace.id),
            "spanId": format!("{:016x}", trace.span.unwrap_or_default()),
            "parentSpanId": trace.parent.map(|(parent, _)| format!("{parent:016x}")).unwrap_or_default(),
            "name": format!("tools/call {name}").trim_end(),
            "kind": SERVER_SPAN,
            "startTimeUnixNano": nanoseconds(ended - duration),
            "endTimeUnixNano": nanoseconds(ended),
            "status": {"code": outcome.error_type().map_or(0, |_| ERROR_STATUS)},
            "attributes": attributes([
                ("mcp.method.name", "tools/call"),
                ("gen_ai.operation.name", "execute_tool"),
                ("gen_ai.tool.name", name),
                ("error.type", outcome.error_type().unwrap_or_default()),
                ("toolberth.tenant", tenant),
                ("toolberth.tool.version", version),
                ("toolberth.outcome", outcome.name()),
            ]),
        }));
    }
}
