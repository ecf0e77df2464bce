use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use http::StatusCode;
use jiff::Timestamp;

use serde_json::Value;
use tokio::sync::mpsc;
use toolberth_table::Risk;

use super::line::Line;
use super::{AuditStore, Entry, Outcome};
use crate::auth::Caller;
use crate::catalog::{Route, ServedTenant, ServedTool};
use crate::otlp::{Span, Spans};
use crate::trace::Trace;

const MAX_NAME_BYTES: usize = 128;
const MAX_REASON_BYTES: usize = 400;

/// A call in progress. Dropping it writes its line and counts it, so a call that is cancelled is recorded too.
pub struct Record {
    place: Option<mpsc::OwnedPermit<Entry>>,
    store: Option<Arc<AuditStore>>,
    traces: Option<Spans>,
    id: u64,
    started: Instant,
    tenant: Arc<ServedTenant>,
    caller: Option<Arc<Caller>>,
    tool: Result<Arc<Route>, String>,
    pub trace: Trace,
    arguments: Option<(hmac::Tag, Option<Value>)>,
    pub approver: Option<String>,
    reason: Option<String>,
    sent: Option<Instant>,
    pub backend_status: Option<StatusCode>,
    outcome: Outcome,
}

impl Record {
    pub(super) fn new(
        place: Option<mpsc::OwnedPermit<Entry>>,
        store: Option<Arc<AuditStore>>,
        traces: Option<Spans>,
        tenant: &Arc<ServedTenant>,
        caller: Option<&Arc<Caller>>,
        tool: Result<&Arc<Route>, &str>,
        trace: Trace,
    ) -> Self {
        // PostgreSQL cannot store the first of them, and a terminal should not get the rest.
        let asked_for =
            |name: &str| name[..name.floor_char_boundary(MAX_NAME_BYTES)].replace(char::is_control, "\u{fffd}");
        Self {
            place,
            store,
            traces,
            id: fastrand::u64(..),
            started: Instant::now(),
            tenant: tenant.clone(),
            caller: caller.cloned(),
            tool: tool.cloned().map_err(asked_for),
            trace,
            arguments: None,
            approver: None,
            reason: None,
            sent: None,
            backend_status: None,
            outcome: Outcome::Cancelled,
        }
    }

    pub fn tool(&self) -> Option<&Arc<ServedTool>> {
        self.tool.as_ref().ok().map(|route| &route.tool)
    }

    /// Returns their keyed digest.
    pub fn note_arguments(&mut self, arguments: &Value) -> hmac::Tag {
        let digest = hmac::sign(&self.tenant.arguments_key, &serde_json::to_vec(arguments).unwrap_or_default());
        self.arguments =
            Some((digest, self.tool().is_some_and(|tool| tool.spec.audits_arguments).then(|| arguments.clone())));
        digest
    }

    pub fn note_reason(&mut self, reason: &str) {
        self.reason = Some(reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned());
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    /// From here on, a write that ends without an outcome is not cancelled: the service may be doing it.
    pub fn note_sending(&mut self) {
        if self.tool().is_some_and(|tool| tool.spec.risk != Risk::Read) {
            self.outcome = Outcome::CutOff;
        }
        self.sent = Some(Instant::now());
    }

    /// The record which says that this call is about to be sent.
    pub(super) fn intent(&self) -> toolberth_audit::Record {
        let now = Timestamp::now();
        self.for_store(now, Outcome::Started, self.line(now, Outcome::Started, self.started.elapsed()))
    }

    pub fn finish(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    fn name(&self) -> &str {
        self.tool.as_ref().map_or_else(String::as_str, |route| &route.tool.spec.published_name)
    }

    fn line(&self, time: Timestamp, outcome: Outcome, duration: Duration) -> String {
        let (identity, tool) = (self.caller.as_ref().and_then(|caller| caller.identity.as_ref()), self.tool());
        let mut line = Line::at(time);
        line.word("event", "tool_call").hex("call_id", &self.id.to_be_bytes()).value("tenant", &self.tenant.name);
        line.value("caller", &identity.map(|identity| &identity.subject))
            .value("issuer", &identity.map(|identity| &identity.issuer));
        line.value("client", &identity.map(|identity| &identity.client)).value("tool", self.name());
        line.value("version", &tool.map(|tool| &tool.spec.version)).value("resource", &tool.map(|tool| &tool.resource));
        line.value("risk", &tool.map(|tool| tool.spec.risk));
        if tool.is_some_and(|tool| tool.notice.is_some()) {
            line.value("deprecated", &true);
        }
        match &self.arguments {
            None => line.value("arguments_digest", &()),
            Some((digest, None)) => line.hex("arguments_digest", &digest.as_ref()[..16]),
            Some((digest, Some(arguments))) => {
                line.hex("arguments_digest", &digest.as_ref()[..16]).value("arguments", arguments)
            }
        };
        line.word("decision", outcome.decision()).word("outcome", outcome.name());
        line.value("reason", &self.reason).value("approver", &self.approver);
        line.value("backend_status", &self.backend_status.map(|status| status.as_u16()));
        line.value("duration_ms", &((duration.as_secs_f64() * 1e6).round() / 1e3))
            .hex("trace_id", &self.trace.id.to_be_bytes());
        line.finish()
    }

    fn for_store(&self, time: Timestamp, outcome: Outcome, json: String) -> toolberth_audit::Record {
        let caller =
            self.caller.as_ref().and_then(|caller| caller.subject()).map(ToString::to_string).unwrap_or_default();
        toolberth_audit::Record {
            time_ms: time.as_millisecond(),
            tenant: self.tenant.name.to_string(),
            caller,
            tool: self.name().to_owned(),
            outcome: outcome.name().into(),
            json,
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let (now, duration, metrics) = (Timestamp::now(), self.started.elapsed(), &self.tenant.metrics);
        self.tool.as_ref().map_or(&metrics.calls_to_no_tool, |route| &route.calls).count(self.outcome);
        metrics.observe_call(
            self.outcome,
            duration,
            self.sent.map(|sent| (self.started + duration).saturating_duration_since(sent)),
        );
        if let Some(traces) = &self.traces {
            traces.end(&Span {
                trace: &self.trace,
                ended: now,
                duration,
                tenant: &self.tenant.name,
                tool: self.tool().map(Arc::as_ref),
                outcome: self.outcome,
            });
        }
        if self.outcome == Outcome::CutOff {
            self.note_reason("The gateway stopped before the service answered.");
        }
        let line = self.line(now, self.outcome, duration);
        let is_stranger = self.caller.as_ref().and_then(|caller| caller.subject()).is_none();
        if let Some(store) = &self.store
            && (!is_stranger || self.outcome.decision() != "refused" || store.strangers.admit(&self.tenant.name))
        {
            store.writer.queue(self.for_store(now, self.outcome, line.clone()));
        }
        if let Some(place) = self.place.take() {
            place.send(Entry::Line(line));
        }
    }
}
