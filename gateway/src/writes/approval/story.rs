//! What has become of a request, step by step. This reads no store.
//!
//! ```text
//! pending ─► approved ─► running ─► ended     A run that had no effect leads back to approved.
//!    └──────────┴─► denied, withdrawn or expired
//! ```

use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolberth_table::text::shortened;

use super::request::{ApprovalRequest, Decision, ParkedCall};
use crate::backend::Ending;
use crate::runtime::{ms, now_ms};

/// How long a story is kept after its end.
pub const STORY_LIFETIME: Duration = Duration::from_hours(24);
/// The most runs that a story tells. Only runs without effect can be repeated, and the earliest are left out.
const MAX_RUNS: usize = 8;
const MAX_TARGET_CHARACTERS: usize = 300;

/// A request with each step that it has taken, and without its arguments.
#[derive(Clone, Serialize, Deserialize)]
pub struct Story {
    pub call: ParkedCall,
    /// What a write would change, redacted as in the audit trail.
    pub target: Option<String>,
    /// Until when the request waits, or its decision holds, in Unix milliseconds.
    pub expires: u64,
    /// What has happened since the request was made, each with its time.
    pub steps: Vec<(u64, Event)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    Decided(Decision),
    Expired,
    /// This gateway has spent the approval on a call, which must have ended by `due`.
    Sent {
        call_id: String,
        gateway: String,
        due: u64,
    },
    /// With `keeps_approval`, the call had no effect, and may be made again.
    Ended {
        call_id: String,
        ending: Ending,
        status: Option<u16>,
        keeps_approval: bool,
    },
    /// The gateway that sent the call has not said how it ended.
    Lost {
        call_id: String,
    },
    /// A gateway of release 0.2.0 has spent the approval, and tells only the audit trail how the call ended.
    UsedByOlderRelease,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RequestState {
    Pending,
    Approved,
    Denied,
    Withdrawn,
    Expired,
    Running,
    /// The approval is used up. Holds how the call ended, if that is known.
    Ended(Option<Ending>),
}

impl RequestState {
    /// Whether the call may yet be sent under this request.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Approved)
    }
}

impl Event {
    /// The id of the call's audit record, for a step of a run.
    pub fn call_id(&self) -> Option<&str> {
        match self {
            Self::Sent { call_id, .. } | Self::Ended { call_id, .. } | Self::Lost { call_id } => Some(call_id),
            Self::Decided(_) | Self::Expired | Self::UsedByOlderRelease => None,
        }
    }
}

impl Story {
    pub(super) fn begin(request: &ApprovalRequest, target: Option<String>) -> Self {
        let target = target.map(|target| shortened(&target, MAX_TARGET_CHARACTERS));
        Self { call: request.call.clone(), target, expires: request.expires, steps: Vec::new() }
    }

    pub fn last_event(&self) -> Option<&Event> {
        self.steps.last().map(|(_, event)| event)
    }

    pub fn decisions(&self) -> impl DoubleEndedIterator<Item = (u64, &Decision)> {
        self.steps.iter().filter_map(|(time, event)| match event {
            Event::Decided(decision) => Some((*time, decision)),
            _ => None,
        })
    }

    /// The latest decision.
    pub fn decision(&self) -> Option<&Decision> {
        self.decisions().next_back().map(|(_, decision)| decision)
    }

    /// How the latest run that has ended did so, with the service's HTTP status.
    pub fn last_run(&self) -> Option<(Ending, Option<u16>)> {
        self.steps.iter().rev().find_map(|(_, event)| match event {
            Event::Ended { ending, status, .. } => Some((*ending, *status)),
            _ => None,
        })
    }

    /// The state that the steps give, whatever the time.
    pub(super) fn recorded_state(&self) -> RequestState {
        match self.last_event() {
            None => RequestState::Pending,
            Some(Event::Decided(Decision { is_approved: true, .. }) | Event::Ended { keeps_approval: true, .. }) => {
                RequestState::Approved
            }
            Some(Event::Decided(Decision { is_withdrawal: true, .. })) => RequestState::Withdrawn,
            Some(Event::Decided(_)) => RequestState::Denied,
            Some(Event::Expired) => RequestState::Expired,
            Some(Event::Sent { .. }) => RequestState::Running,
            Some(Event::Ended { ending, .. }) => RequestState::Ended(Some(*ending)),
            Some(Event::Lost { .. } | Event::UsedByOlderRelease) => RequestState::Ended(None),
        }
    }

    /// Whether the request's time is up, and no step says so yet.
    pub fn is_overdue(&self) -> bool {
        self.recorded_state().is_open() && self.expires <= now_ms()
    }

    pub fn state(&self) -> RequestState {
        if self.is_overdue() { RequestState::Expired } else { self.recorded_state() }
    }

    /// The state as the API and the console name it.
    pub fn state_name(&self) -> &'static str {
        match self.state() {
            RequestState::Pending => "pending",
            RequestState::Approved | RequestState::Denied | RequestState::Withdrawn => {
                self.decision().map_or("pending", |decision| decision.name(self.call.kind))
            }
            RequestState::Expired => "expired",
            RequestState::Running => "running",
            RequestState::Ended(ending) => ending.map_or("unknown", ending_name),
        }
    }

    pub fn why_expired(&self) -> &'static str {
        if self.decision().is_some() { "It was agreed to, and not used in time." } else { "Nobody decided it in time." }
    }

    /// Until when the story is kept, in Unix milliseconds.
    pub(super) fn kept_until(&self) -> u64 {
        let last_step = self.steps.last().map_or(self.call.requested, |(time, _)| *time);
        match self.recorded_state() {
            RequestState::Pending | RequestState::Approved => self.expires + ms(STORY_LIFETIME),
            RequestState::Denied | RequestState::Withdrawn => self.expires.max(last_step + ms(STORY_LIFETIME)),
            RequestState::Expired | RequestState::Running | RequestState::Ended(_) => last_step + ms(STORY_LIFETIME),
        }
    }

    /// The story with one more step.
    pub(super) fn then(mut self, time: u64, mut event: Event) -> Self {
        if let Event::Decided(decision) = &mut event {
            decision.blockable_names = None;
        }
        self.steps.push((time, event));
        let runs = || self.steps.iter().filter(|(_, event)| matches!(event, Event::Sent { .. }));
        if runs().count() > MAX_RUNS {
            let earliest = runs().find_map(|(_, event)| event.call_id()).map(str::to_owned);
            self.steps.retain(|(_, event)| event.call_id() != earliest.as_deref());
        }
        self
    }
}

/// How a story names the end of a call: as its audit record does, except that `running` means a call in progress here.
pub fn ending_name(ending: Ending) -> &'static str {
    if ending == Ending::Running { "accepted" } else { ending.name() }
}
