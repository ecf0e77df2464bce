//! The record of an MCP task: a call that waits for its approval, or for a job that its service has accepted.
//!
//! ```text
//! waiting ─► sent ─► following ─► ended      A call that needs no approval starts at following.
//!    ▲        │                              Any state can lead to ended, which never changes.
//!    └────────┘ not sent after all, or the server asks a question
//! ```
//!
//! Only a poll by its caller sends a task's call, or asks about its job. The poll that holds the task's lease does the work.

pub mod records;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::backend::{Ending, Job};
use crate::runtime::{ms, now_ms, random_id};

/// How long a task is kept after its end.
pub const ENDED_TASK_LIFETIME: Duration = Duration::from_hours(24);
/// The hex digits of a task's id that hold its creation time. The rest are random.
const TIME_DIGITS: usize = 12;
const ID_DIGITS: usize = TIME_DIGITS + 48;

/// A task. All of its times are in Unix milliseconds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub call: TaskCall,
    /// The request for approval that the call waits under, or has used.
    pub request: Option<String>,
    /// The id of the audit record of the call that has made the task, or later of the one that was sent.
    pub call_id: String,
    pub updated: u64,
    pub expires: u64,
    /// Until when the task counts against its caller's limit on open tasks. From then on, the upkeep sees whether it has ended.
    pub counts_until: u64,
    /// How the task stands, in the gateway's own words.
    pub message: String,
    /// No poll before this time does any work.
    pub not_before: u64,
    pub lease: Option<Lease>,
    pub state: TaskState,
}

/// Whose call a task is, and the terms under which it runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskCall {
    /// A digest of the call with all of these terms, by which the same call again finds the task.
    pub digest: String,
    /// A digest of the caller's subject, issuer and client.
    pub owner: String,
    pub principal: String,
    /// The scopes of the token with which the call was sent. One that lacks any of them does not get the result.
    pub scopes: BTreeSet<String>,
    pub tool: String,
    pub namespace: String,
    pub version: String,
    pub view: Option<String>,
    pub idempotency_key: Option<String>,
    pub fields: Option<Vec<String>>,
}

/// The right of one poll to move a task on, while its gateway lives and until `due`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub id: String,
    pub gateway: String,
    pub due: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum TaskState {
    /// The call has had no effect yet.
    Waiting(Round),
    Sent,
    Following(Box<FollowedJob>),
    Ended(TaskEnd),
}

/// What an MCP server has asked the client after the approval. The default is a call that has been asked nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Round {
    /// Goes into the keys that the client sees, since a task may use none twice.
    pub number: u32,
    /// Those that are yet to be answered.
    pub questions: Map<String, Value>,
    pub answers: Map<String, Value>,
    pub state: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FollowedJob {
    pub job: Job,
    /// [`Job::headers`], which the job itself does not store.
    pub headers: Vec<(String, Vec<u8>)>,
    /// As they were sent, for the guards of results.
    pub arguments: Box<RawValue>,
    pub given_up_at: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum TaskEnd {
    /// The result is a `KeptResult` of this size, while there is room for it. With `is_protocol_error`, the client
    /// gets it as a JSON-RPC error.
    Kept {
        ending: Ending,
        bytes: usize,
        is_protocol_error: bool,
    },
    /// The result is these words of the gateway's.
    Said {
        ending: Ending,
        words: String,
    },
    /// The server needs capabilities that the client did not declare.
    LacksCapabilities(Value),
    Cancelled,
}

impl Task {
    /// A task that waits, and has no lifetime yet. Its id holds its time, which a client must be told even while the
    /// store is away.
    pub fn new(call: TaskCall, call_id: &str) -> Self {
        let now = now_ms();
        Self {
            id: format!("{now:0TIME_DIGITS$x}{}{}", random_id(), random_id()),
            call,
            request: None,
            call_id: call_id.to_owned(),
            updated: now,
            expires: now,
            counts_until: now,
            message: String::new(),
            not_before: 0,
            lease: None,
            state: TaskState::Waiting(Round::default()),
        }
    }

    /// When the task with this id was made, or `None` if no task has such an id.
    pub fn created(id: &str) -> Option<u64> {
        let is_id = id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| u64::from_str_radix(&id[..TIME_DIGITS], 16).ok())?
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, TaskState::Ended(_))
    }

    /// The task's status as MCP names it.
    pub fn status(&self) -> &'static str {
        match &self.state {
            TaskState::Waiting(round) if !round.questions.is_empty() => "input_required",
            TaskState::Waiting(_) | TaskState::Sent | TaskState::Following(_) => "working",
            TaskState::Ended(TaskEnd::Kept { is_protocol_error: true, .. } | TaskEnd::LacksCapabilities(_)) => "failed",
            TaskState::Ended(TaskEnd::Kept { .. } | TaskEnd::Said { .. }) => "completed",
            TaskState::Ended(TaskEnd::Cancelled) => "cancelled",
        }
    }

    /// The task in its next state, and free for any poll.
    pub fn moved(&self, state: TaskState, message: impl Into<String>) -> Self {
        let mut next = Self { state, lease: None, not_before: 0, ..self.clone() }.saying(message);
        if next.has_ended() {
            next.updated = now_ms();
            next.expires = next.updated + ms(ENDED_TASK_LIFETIME);
        }
        next
    }

    /// The task in the same state, and free for a poll after this `wait`.
    pub fn postponed(&self, wait: Duration, message: impl Into<String>) -> Self {
        Self { not_before: now_ms() + ms(wait), lease: None, ..self.clone() }.saying(message)
    }

    pub fn saying(self, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { updated: if message == self.message { self.updated } else { now_ms() }, message, ..self }
    }
}

impl Round {
    /// The open questions, under the keys that the client sees.
    pub fn input_requests(&self) -> Map<String, Value> {
        self.questions.iter().map(|(key, question)| (format!("{}.{key}", self.number), question.clone())).collect()
    }

    /// Takes the client's responses to open questions, and ignores any others.
    pub fn answer(&mut self, responses: &Map<String, Value>) {
        let prefix = format!("{}.", self.number);
        for (key, response) in responses {
            if let Some((key, _)) = key.strip_prefix(&prefix).and_then(|key| self.questions.remove_entry(key)) {
                self.answers.insert(key, response.clone());
            }
        }
    }
}
