//! A row of the index, and how one record alone makes one.

use std::str::FromStr;

use aws_lc_rs::digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::words::{self, fold_case};
use crate::connection::without_nul;
use crate::{Outcome, Record};

/// The `next_seq` of a call's last row.
pub const NO_NEXT: i64 = i64::MAX;
const HOUR_MS: i64 = 3_600_000;
/// How long a job can be resumed, and how long a call waits for consent if its record does not say.
pub const DAY_MS: i64 = 24 * HOUR_MS;

/// What has become of a call. Counts keep these apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Succeeded,
    Failed,
    Refused,
    /// It waits for consent, for its caller to link an account, or for answers to a server's questions.
    Waiting,
    /// It was let through, and no record tells how the work ended.
    Unfinished,
    Replayed,
    /// The row is of no call.
    #[default]
    None,
}

impl State {
    pub const OF_CALLS: [Self; 6] =
        [Self::Succeeded, Self::Failed, Self::Refused, Self::Waiting, Self::Unfinished, Self::Replayed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Waiting => "waiting",
            Self::Unfinished => "unfinished",
            Self::Replayed => "replayed",
            Self::None => "none",
        }
    }

    /// The state of a call that was let through, by its outcome. A later release may know more ways to fail.
    pub(super) fn after_run(outcome: &str) -> Self {
        match outcome.parse() {
            Ok(Outcome::Ok) => Self::Succeeded,
            Ok(Outcome::Started | Outcome::StillRunning | Outcome::Cancelled) => Self::Unfinished,
            Ok(Outcome::InputRequired) => Self::Waiting,
            _ => Self::Failed,
        }
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::OF_CALLS.into_iter().find(|state| state.name() == name);
        found.ok_or_else(|| format!("expected one of {}", Self::OF_CALLS.map(Self::name).join(", ")))
    }
}

/// A record, and its call as far as that record. Only `seq` and the fields named `record_` are of the record itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub seq: i64,
    pub record_ms: i64,
    pub record_outcome: String,
    pub record_call_id: Option<String>,
    pub next_seq: i64,
    pub first_seq: i64,
    pub first_ms: i64,
    /// The record that stands for the call: that of its run, or else of its latest attempt.
    pub lead_seq: i64,
    /// A later record that adds to the lead: a decision, or the end of a job.
    pub sequel_seq: Option<i64>,
    /// The time of the lead.
    pub time_ms: i64,
    pub tenant: String,
    pub caller: String,
    pub tool: String,
    pub outcome: String,
    pub state: State,
    pub call_id: Option<String>,
    pub request: Option<String>,
    /// The outcome of the latest decision on the call.
    pub consent: Option<String>,
    pub approver: Option<String>,
    pub client: Option<String>,
    pub risk: Option<String>,
    pub namespace: Option<String>,
    pub duration_us: Option<i64>,
    pub answer_bytes: Option<i64>,
    /// The rules and guards on trial that would have stopped the call, as sorted lines such as `would_refuse NAME`.
    pub trials: Option<String>,
    /// The key by which a later attempt finds this call, until `open_until`.
    pub open_key: Option<i64>,
    pub open_until: Option<i64>,
    // The rest is only searched, so its case is folded.
    pub application: Option<String>,
    pub caller_name: Option<String>,
    pub approver_name: Option<String>,
    pub target_words: Option<String>,
    pub words: String,
}

/// The part that a record plays in a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// An attempt that is told to wait.
    Ask,
    Decision(Outcome),
    /// An attempt that learns that it gets no consent.
    NotApproved,
    Run,
    /// A wait for an earlier call's job, with the outcome that the work had then.
    Resumption(String),
    Trial,
    /// A refusal or a replay, which is a call of its own; or no call at all.
    Other,
}

/// A record that has yet to be folded into its call.
pub struct Entry {
    /// The row that the record has if it continues no call.
    pub row: Row,
    pub step: Step,
    /// The `open_key`s of the calls that it may continue: of one that waits, and of one that has had its answer.
    pub sought_keys: [Option<i64>; 2],
}

/// The fields of a record that the index is made from.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    event: &'a str,
    decision: &'a str,
    ending: &'a str,
    call_id: Option<String>,
    request: Option<String>,
    reason: Option<String>,
    caller_name: Option<String>,
    approver: Option<String>,
    approver_name: Option<String>,
    client: Option<String>,
    application: Option<String>,
    risk: Option<String>,
    resource: Option<String>,
    target: Option<String>,
    arguments_digest: Option<&'a str>,
    arguments: Option<&'a RawValue>,
    duration_ms: Option<f64>,
    answer_bytes: Option<i64>,
    waits_until: Option<&'a str>,
    would_refuse: Vec<String>,
    would_require: Vec<String>,
}

impl Entry {
    pub fn of(seq: i64, Record { time_ms, tenant, caller, tool, outcome, json }: Record) -> Self {
        let fields: Fields = serde_json::from_str(&json).unwrap_or_default();
        let (step, state) = fields.step_and_state(&outcome);
        let key = |purpose: &str| {
            let call =
                serde_json::to_vec(&(purpose, &tenant, &caller, &fields.client, &tool, fields.arguments_digest?));
            Some(i64::from_be_bytes(*digest::digest(&digest::SHA256, &call.ok()?).as_ref().first_chunk()?))
        };
        let sought_keys = match step {
            Step::Ask => [key("wait"), key("answer")],
            Step::NotApproved | Step::Run => [key("wait"), None],
            Step::Resumption(_) => [key("answer"), None],
            Step::Decision(_) | Step::Trial | Step::Other => [None, None],
        };
        // A yes or no in the client has no request, and another gateway may store it before the question.
        let is_answer =
            fields.request.is_none() && (step == Step::NotApproved || (step == Step::Run && fields.approver.is_some()));
        let (open_key, open_until) = match state {
            State::Waiting => (sought_keys[0], Some(fields.end_of_wait(time_ms, &outcome))),
            State::Unfinished if outcome != Outcome::Cancelled.name() => (key("answer"), Some(time_ms + 2 * DAY_MS)),
            _ if is_answer => (key("answer"), Some(time_ms)),
            _ => (None, None),
        };
        let has_ended = step == Step::Run && outcome != Outcome::Started.name() && outcome != Outcome::Cancelled.name();
        let is_write = fields.risk.as_deref() != Some("Read");
        let row = Row {
            seq,
            record_ms: time_ms,
            record_outcome: outcome.clone(),
            record_call_id: fields.call_id.clone(),
            next_seq: NO_NEXT,
            first_seq: seq,
            first_ms: time_ms,
            lead_seq: seq,
            sequel_seq: None,
            time_ms,
            state,
            consent: matches!(step, Step::Decision(_)).then(|| outcome.clone()),
            trials: fields.trials(),
            open_key,
            open_until,
            #[allow(clippy::cast_possible_truncation, reason = "no call takes 2^63 microseconds")]
            duration_us: fields.duration_ms.filter(|_| has_ended).map(|duration| (duration * 1e3).round() as i64),
            answer_bytes: fields.answer_bytes,
            words: words::of_call(&tool, fields.target.as_deref(), fields.arguments),
            target_words: fields.target.as_deref().filter(|_| is_write).map(words::of_target),
            namespace: fields.resource.as_deref().and_then(|resource| Some(resource.split_once('/')?.0.to_owned())),
            application: fields.application.as_deref().map(fold_case),
            caller_name: fields.caller_name.as_deref().map(fold_case),
            approver_name: fields.approver_name.as_deref().map(fold_case),
            approver: fields.approver.as_deref().map(without_nul),
            client: fields.client.as_deref().map(without_nul),
            request: fields
                .request
                .or_else(|| request_named_in(fields.reason.as_deref().filter(|_| step == Step::Ask)?)),
            call_id: fields.call_id,
            risk: fields.risk,
            tenant,
            caller,
            tool,
            outcome,
        };
        Self { row, step, sought_keys }
    }
}

impl Fields<'_> {
    fn step_and_state(&self, outcome: &str) -> (Step, State) {
        match (self.event, self.decision, outcome.parse()) {
            // Nothing resumes the job of a Read that has given up.
            ("tool_call", "allowed", Ok(Outcome::StillRunning)) if self.ending == "failed" => {
                (Step::Run, State::Failed)
            }
            ("tool_call", "allowed", _) => (Step::Run, State::after_run(outcome)),
            ("tool_call", "deferred", _) => (Step::Ask, State::Waiting),
            ("tool_call", _, Ok(Outcome::Resumed)) => (Step::Resumption(self.outcome_of_job()), State::Replayed),
            ("tool_call", "replayed", _) => (Step::Other, State::Replayed),
            ("tool_call", _, Ok(Outcome::NotApproved)) => (Step::NotApproved, State::Refused),
            ("tool_call", ..) => (Step::Other, State::Refused),
            ("approval", _, Ok(decision)) => (Step::Decision(decision), State::None),
            ("trial", ..) => (Step::Trial, State::None),
            _ => (Step::Other, State::None),
        }
    }

    /// The outcome that the `reason` of a `resumed` record ends in. A guard puts its own reason there.
    fn outcome_of_job(&self) -> String {
        let named = self.reason.as_deref().and_then(|reason| reason.rsplit_once("with the outcome "));
        let by_ending = match self.ending {
            "done" => Outcome::AnswerWithheld,
            "running" => Outcome::StillRunning,
            _ => Outcome::BackendError,
        };
        named.and_then(|(_, name)| name.trim_end_matches('.').parse().ok()).unwrap_or(by_ending).name().to_owned()
    }

    fn end_of_wait(&self, time_ms: i64, outcome: &str) -> i64 {
        let is_for_consent = matches!(outcome.parse(), Ok(Outcome::AwaitingApproval | Outcome::AwaitingConfirmation));
        let said = self.waits_until.and_then(|time| time.parse().ok());
        said.map_or(time_ms + if is_for_consent { DAY_MS } else { HOUR_MS }, Timestamp::as_millisecond)
    }

    fn trials(&self) -> Option<String> {
        let findings = [(Outcome::WouldRefuse, &self.would_refuse), (Outcome::WouldRequire, &self.would_require)];
        let lines = findings.into_iter().flat_map(|(effect, names)| {
            names.iter().map(move |name| format!("{} {}", effect.name(), name.replace(char::is_control, " ")))
        });
        sorted_lines(lines)
    }
}

pub(super) fn sorted_lines(lines: impl Iterator<Item = String>) -> Option<String> {
    let lines: std::collections::BTreeSet<String> = lines.collect();
    (!lines.is_empty()).then(|| Vec::from_iter(lines).join("\n"))
}

/// The id of the request in a `reason`. Records of format version 2 and before have it only there.
fn request_named_in(reason: &str) -> Option<String> {
    let is_id = |word: &&str| word.split_once('-').is_some_and(|(start, end)| (start.len(), end.len()) == (16, 6));
    reason.split(|character: char| !character.is_ascii_hexdigit() && character != '-').find(is_id).map(str::to_owned)
}
