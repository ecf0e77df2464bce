//! One call's audit record, from which its metrics and its span come too.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use http::StatusCode;
use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use toolberth_audit::OutcomeKind;
use toolberth_table::Risk;

use super::call_id::CallId;
use super::line::Line;
use super::output::Entry;
use super::stored::AuditStore;
use crate::runtime::clock;
use crate::telemetry::control::{Control, ControlKind};
use crate::telemetry::metrics::{CallCounts, TenantMetrics};
use crate::telemetry::otlp::{Span, Spans};
use crate::telemetry::trace::Trace;
use toolberth_audit::Outcome;

const MAX_UNKNOWN_TOOL_NAME_BYTES: usize = 128;
const MAX_REASON_BYTES: usize = 400;

/// A caller, as audit records name it. An anonymous one has none of these fields.
#[derive(Default)]
pub struct AuditedCaller {
    pub subject: Option<Arc<str>>,
    pub issuer: Option<Arc<str>>,
    pub client: Option<String>,
    /// What people call the caller and its application. Their owners may have chosen these, so nothing is decided by them.
    pub name: Option<String>,
    pub application: Option<String>,
}

/// The subject and name of the person who has approved or confirmed a call.
#[derive(Clone)]
pub struct Approver {
    pub subject: String,
    pub name: Option<String>,
}

/// A version of a tool within one tenant, as audit records name it and metrics count it.
pub struct AuditedTool {
    pub spec: Arc<toolberth_table::Tool>,
    pub resource: Arc<str>,
    pub calls: Arc<CallCounts>,
}

/// The audit record of a call in progress.
/// Dropping it writes its line and counts it, so a call that is cancelled is recorded too.
pub struct Record {
    place: Option<mpsc::OwnedPermit<Entry>>,
    store: Option<Arc<AuditStore>>,
    pub traces: Option<Spans>,
    /// Takes the record when it is finished, for a step that comes after the call.
    next_step: Option<oneshot::Sender<Box<Self>>>,
    pub id: CallId,
    started: Instant,
    tenant: Arc<TenantMetrics>,
    caller: Option<Arc<AuditedCaller>>,
    tool: Result<Arc<AuditedTool>, String>,
    pub view: Option<Arc<str>>,
    pub trace: Trace,
    arguments: Option<(hmac::Tag, Option<Box<RawValue>>)>,
    target: Option<String>,
    pub approver: Option<Box<Approver>>,
    /// The id of the request for consent that the call waits under, or has used.
    pub request: Option<String>,
    /// When a call that is told to wait stops waiting, in Unix milliseconds.
    pub waits_until: Option<u64>,
    /// The size of the result that the service gave, to this call or to the one that it repeats.
    pub answer_bytes: usize,
    /// The argument at fault, if one can be named, and the constraint that is broken.
    pub misfit: Option<Box<(Option<String>, String)>>,
    reason: Option<String>,
    refused_by: Option<Control>,
    sent: Option<Instant>,
    /// When the call was finished, if a step has come after that.
    answered: Option<Instant>,
    ending: Option<&'static str>,
    backend_status: Option<StatusCode>,
    outcome: Outcome,
}

impl Record {
    pub(super) fn new(
        place: Option<mpsc::OwnedPermit<Entry>>,
        store: Option<Arc<AuditStore>>,
        traces: Option<Spans>,
        tenant: &Arc<TenantMetrics>,
        caller: Option<&Arc<AuditedCaller>>,
        tool: Result<&Arc<AuditedTool>, &str>,
        trace: Trace,
    ) -> Self {
        // Control characters are replaced: PostgreSQL cannot store NUL, and a terminal should not get the others.
        let asked_for = |name: &str| {
            name[..name.floor_char_boundary(MAX_UNKNOWN_TOOL_NAME_BYTES)].replace(char::is_control, "\u{fffd}")
        };
        Self {
            place,
            store,
            traces,
            id: CallId::new(),
            started: Instant::now(),
            tenant: tenant.clone(),
            caller: caller.cloned(),
            tool: tool.cloned().map_err(asked_for),
            view: None,
            trace,
            arguments: None,
            target: None,
            approver: None,
            request: None,
            waits_until: None,
            answer_bytes: 0,
            misfit: None,
            reason: None,
            refused_by: None,
            sent: None,
            answered: None,
            next_step: None,
            ending: None,
            backend_status: None,
            outcome: Outcome::Cancelled,
        }
    }

    /// The tool that was called, or `None` if the client's name for it matched none.
    fn tool(&self) -> Option<&AuditedTool> {
        self.tool.as_deref().ok()
    }

    /// The caller's subject, or `None` if the caller is anonymous or its token was refused.
    fn subject(&self) -> Option<&str> {
        self.caller.as_ref()?.subject.as_deref()
    }

    /// Records the digest of the call's arguments. `kept` are the arguments themselves, where the tool or the tenant
    /// asks for them to be audited.
    pub fn note_arguments(&mut self, digest: hmac::Tag, kept: Option<&Value>) {
        self.arguments = Some((digest, kept.map(|arguments| to_raw_value(arguments).expect("plain data"))));
    }

    /// Records what a call acts on, such as its HTTP method and path.
    pub fn note_target(&mut self, target: Option<String>) {
        self.target = target;
    }

    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    /// Records how the call ended at the backend, and the HTTP status of the backend's last answer.
    pub fn note_ending(&mut self, ending: &'static str, status: Option<StatusCode>) {
        self.ending = Some(ending);
        self.backend_status = status;
    }

    /// Records the reason for the call's outcome, cut to [`MAX_REASON_BYTES`].
    pub fn note_reason(&mut self, reason: &str) {
        self.reason = Some(reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned());
    }

    /// Records the block, rule or guard that has refused the call, and counts that. A guard's verdicts are counted as
    /// they come.
    pub fn note_refused_by(&mut self, control: Control) {
        if control.kind != ControlKind::Guard {
            self.tenant.count_verdict(&control, "refused");
        }
        self.note_control(control);
    }

    /// Records the rule or guard that has demanded consent for the call, or has changed its result.
    pub fn note_control(&mut self, control: Control) {
        self.refused_by = Some(control);
    }

    /// Records that the result of a call that has succeeded is not shown. Any other outcome says more, and stays.
    pub fn note_withheld(&mut self) {
        if self.outcome == Outcome::Ok {
            self.outcome = Outcome::AnswerWithheld;
        }
    }

    /// Makes [`Self::finish`] hand the record on. It is written once its receiver drops it, or is gone.
    pub fn keep_open(&mut self) -> oneshot::Receiver<Box<Self>> {
        let (sender, receiver) = oneshot::channel();
        self.next_step = Some(sender);
        receiver
    }

    /// When the call's audit record was opened.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// When the call was sent to its backend, or when it arrived if it has not been sent.
    pub fn sent(&self) -> Instant {
        self.sent.unwrap_or(self.started)
    }

    /// Records that the call is now being sent to its backend. From here on, a write that ends without an outcome is
    /// audited as unknown, not cancelled: the service may be doing it.
    pub fn note_sending(&mut self) {
        if self.tool().is_some_and(|tool| tool.spec.risk != Risk::Read) {
            self.outcome = Outcome::CutOff;
            self.ending = Some("unknown");
        }
        self.sent = Some(Instant::now());
    }

    /// Builds the `started` audit record, which says that this call is about to be sent.
    pub(super) fn intent(&self) -> toolberth_audit::Record {
        let now = clock::now();
        self.to_store_record(now, Outcome::Started, self.to_json_line(now, Outcome::Started, self.started.elapsed()))
    }

    /// Sets the call's outcome and drops the record, which writes its audit line, metrics and span.
    pub fn finish(mut self: Box<Self>, outcome: Outcome) {
        self.outcome = outcome;
        if let Some(next_step) = self.next_step.take() {
            self.answered = Some(Instant::now());
            drop(next_step.send(self));
        }
    }

    /// The called tool's published name, or the name that the client asked for if there is no such tool.
    fn tool_name(&self) -> &str {
        self.tool.as_ref().map_or_else(String::as_str, |tool| &tool.spec.published_name)
    }

    fn to_json_line(&self, time: Timestamp, outcome: Outcome, duration: Duration) -> String {
        let identity = self.caller.as_ref();
        let tool = self.tool();
        let mut line = Line::at(time);
        line.unescaped("event", "tool_call").unescaped("call_id", self.id.as_str()).value("tenant", &self.tenant.name);
        line.value("caller", &identity.map(|identity| &identity.subject))
            .value("issuer", &identity.map(|identity| &identity.issuer));
        line.value("client", &identity.map(|identity| &identity.client)).value("tool", self.tool_name());
        line.value("version", &tool.map(|tool| &tool.spec.version)).value("resource", &tool.map(|tool| &tool.resource));
        line.value("risk", &tool.map(|tool| tool.spec.risk));
        if tool.is_some_and(|tool| tool.spec.deprecation.is_some()) {
            line.value("deprecated", &true);
        }
        let approver = self.approver.as_deref();
        line.optional("caller_name", identity.and_then(|identity| identity.name.as_deref()))
            .optional("application", identity.and_then(|identity| identity.application.as_deref()))
            .optional("view", self.view.as_deref())
            .optional("target", self.target.as_deref())
            .optional("request", self.request.as_deref())
            .optional("approver_name", approver.and_then(|approver| approver.name.as_deref()));
        match &self.arguments {
            None => line.value("arguments_digest", &()),
            Some((digest, None)) => line.hex("arguments_digest", &digest.as_ref()[..16]),
            Some((digest, Some(arguments))) => {
                line.hex("arguments_digest", &digest.as_ref()[..16]).value("arguments", arguments)
            }
        };
        line.unescaped("decision", outcome.decision().unwrap_or_default()).unescaped("outcome", outcome.name());
        if let Some(ending) = self.ending {
            line.unescaped("ending", ending);
        }
        if let Some(Control { kind, name }) = &self.refused_by {
            line.value(kind.field(), name);
        }
        if let Some((argument, constraint)) = self.misfit.as_deref() {
            line.optional("argument", argument.as_deref()).value("constraint", constraint);
        }
        if let Some(end) = self.waits_until.filter(|_| outcome.kind() == OutcomeKind::Deferred) {
            line.value("waits_until", &i64::try_from(end).ok().and_then(|end| Timestamp::from_millisecond(end).ok()));
        }
        line.value("reason", &self.reason).value("approver", &approver.map(|approver| &approver.subject));
        line.value("backend_status", &self.backend_status.map(|status| status.as_u16()));
        line.value("answer_bytes", &self.answer_bytes);
        line.value("duration_ms", &((duration.as_secs_f64() * 1e6).round() / 1e3))
            .hex("trace_id", &self.trace.id.to_be_bytes());
        line.finish()
    }

    /// Wraps a JSON audit line in a record for the audit store, with the fields that it is looked up by.
    fn to_store_record(&self, time: Timestamp, outcome: Outcome, json: String) -> toolberth_audit::Record {
        let caller = self.subject().unwrap_or_default().to_owned();
        toolberth_audit::Record {
            time_ms: time.as_millisecond(),
            tenant: self.tenant.name.to_string(),
            caller,
            tool: self.tool_name().to_owned(),
            outcome: outcome.name().into(),
            json,
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let now = clock::now();
        let duration = self.started.elapsed();
        let metrics = &self.tenant;
        self.tool.as_ref().map_or(&metrics.calls_to_no_tool, |tool| &tool.calls).count(self.outcome);
        metrics.count_refusal(self.outcome);
        metrics.observe_call(
            self.outcome,
            duration,
            self.sent.map(|sent| self.answered.unwrap_or(self.started + duration).saturating_duration_since(sent)),
        );
        if let Some(traces) = &self.traces {
            traces.end(&Span {
                trace: &self.trace,
                ended: now,
                duration,
                tenant: &self.tenant.name,
                tool: self.tool().map(|tool| &*tool.spec),
                outcome: self.outcome,
            });
        }
        if self.outcome == Outcome::CutOff {
            self.note_reason("The gateway stopped before the service answered.");
        }
        let line = self.to_json_line(now, self.outcome, duration);
        let is_stranger = self.subject().is_none();
        if let Some(store) = &self.store
            && (!is_stranger || self.outcome.kind() != OutcomeKind::Refused || store.strangers.admit(&self.tenant.name))
        {
            store.writer.queue(self.to_store_record(now, self.outcome, line.clone()));
        }
        if let Some(place) = self.place.take() {
            place.send(Entry::Line(line));
        }
    }
}
