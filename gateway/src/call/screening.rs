//! Lets the guards of results see all that the model would be shown, and hides or withholds what they say.

use serde_json::{Value, json};
use toolberth_table::{Risk, Stage};

use super::guards::GuardedCall;
use super::outcome::CallOutcome;
use super::pipeline::Pipeline;
use crate::backend::response::{hiding::Hider, shown::Shown};
use crate::backend::{Cause, Content, Ending, ToolResult};
use crate::policy::{GuardStop, Verdict};
use crate::runtime::{Busy, inline};
use crate::telemetry::{Control, Record};

/// What a guard has done to a result.
pub enum Objection {
    Hidden(Control),
    Withheld(GuardStop),
}

impl Objection {
    pub fn note_in(self, record: &mut Record) {
        match self {
            Self::Hidden(guard) => {
                record.note_reason("The guard has hidden parts of the result.");
                record.note_control(guard);
            }
            Self::Withheld(stop) => {
                record.note_withheld();
                record.note_reason(format!("The result is withheld. {}", stop.reason).trim_end());
                record.note_control(stop.guard);
            }
        }
    }
}

impl GuardedCall {
    /// Screens a finished call's outcome, and returns what that has changed.
    pub async fn screen(&self, pipeline: &'static Pipeline, outcome: &mut CallOutcome) -> Option<Objection> {
        match self.find_objection(pipeline, outcome).await {
            Ok(hiding) => hiding.map(Objection::Hidden),
            Err(stop) => {
                self.withhold(outcome, &stop);
                Some(Objection::Withheld(stop))
            }
        }
    }

    /// Asks the guards, and hides the texts that they name. Returns the first guard that has named any.
    async fn find_objection(
        &self,
        pipeline: &'static Pipeline,
        outcome: &mut CallOutcome,
    ) -> Result<Option<Control>, GuardStop> {
        let bytes = outcome.result_mut().map(|result| Shown(result).bytes());
        if bytes.is_none() && matches!(outcome, CallOutcome::Unsent(_) | CallOutcome::Task(_)) {
            return Ok(None);
        }
        let bytes = bytes.unwrap_or_default();
        let is_heavy = bytes > inline::MAX_ANSWER_BYTES;
        let _room = match self.guards.iter().find(|guard| is_heavy && guard.sees(Stage::Result)) {
            Some(guard) => Some(self.facts.tenant.capacity.room_to_screen(bytes).await.ok_or_else(|| GuardStop {
                guard: guard.control.clone(),
                reason: "The gateway had no room to show it to the guard.".into(),
                has_failed: true,
            })?),
            None => None,
        };
        let question = match outcome {
            CallOutcome::NeedsInput { questions, .. } => self.question(Some(json!({"inputRequests": questions})), 0),
            CallOutcome::NeedsCapabilities(needed) => self.question(Some(json!({"requiredCapabilities": needed})), 0),
            _ => self.question(outcome.result_mut().map(|result| Shown(result)), bytes),
        };
        let verdicts = self.ask(pipeline, Stage::Result, question).await;
        if let Some(stop) = GuardStop::among(&verdicts) {
            return Err(stop);
        }
        let redacting = verdicts.iter().filter_map(|(guard, verdict)| match verdict {
            Verdict::Redacted(texts) => Some((*guard, texts)),
            _ => None,
        });
        let Some((first, _)) = redacting.clone().next() else { return Ok(None) };
        let texts: Vec<&String> = redacting.flat_map(|(_, texts)| texts).collect();
        let is_heavy = is_heavy || texts.iter().map(|text| text.len()).sum::<usize>() > inline::MAX_QUERY_BYTES;
        let (reason, has_failed) =
            match self.facts.tenant.capacity.cpu_queue.offload_if(is_heavy, || hide(outcome, &texts)).await {
                Ok(true) => return Ok(Some(first.clone())),
                Ok(false) => ("It holds something that cannot be hidden.", false),
                Err(Busy) => ("The gateway was too busy to hide parts of it.", true),
            };
        Err(GuardStop { guard: first.clone(), reason: reason.into(), has_failed })
    }

    /// Replaces the result with one that says only how the call has ended.
    fn withhold(&self, outcome: &mut CallOutcome, stop: &GuardStop) {
        let Some(result) = outcome.result_mut() else {
            let problem = format!("The service needs more before it goes on, and what it asks is withheld: {stop}");
            let result = ToolResult::error(Ending::Refused, &problem, stop.advice());
            *outcome = CallOutcome::Answered { result, receipt: None };
            return;
        };
        let withheld = format!("result is withheld: {stop}");
        let error = |ending, what: &str, advice| ToolResult::error(ending, &format!("{what} Its {withheld}"), advice);
        let is_read = self.facts.route.tool.spec.risk == Risk::Read;
        let bare = match result.ending {
            Ending::Done if is_read => {
                ToolResult::error(Ending::Failed(Cause::Unreadable), &format!("The {withheld}"), stop.advice())
            }
            Ending::Done | Ending::DoneWithoutAnswer => ToolResult::done_without_answer(&format!("the {withheld}")),
            Ending::Running => ToolResult::running(&format!("The {withheld}")),
            // The words before the result of a call that is taken for a retry say how the first call ended.
            ending @ Ending::NotSent(_) if result.replay.is_some() => {
                ToolResult::new(ending, Content::Text(format!("The {withheld}")))
            }
            ending @ Ending::NotSent(_) => error(ending, "Not run.", stop.advice()),
            ending @ (Ending::Refused | Ending::NeedsInput) => {
                error(ending, "The service turned the call down.", stop.advice())
            }
            ending @ Ending::Failed(_) if is_read => error(ending, "The call failed.", stop.advice()),
            ending @ Ending::Failed(_) => error(ending, "The call failed.", "Part of it may have been done."),
            ending @ Ending::Unknown(_) => error(ending, "The call did not end well.", ""),
        };
        *result = ToolResult { replay: result.replay.take(), retry_after: result.retry_after, ..bare };
    }
}

/// Replaces the texts wherever they stand in an outcome, and says whether that has worked for each.
fn hide(outcome: &mut CallOutcome, texts: &[&String]) -> bool {
    let Some(mut hider) = Hider::new(texts) else { return false };
    let value: Option<&mut Value> = match outcome {
        CallOutcome::NeedsInput { questions: value, .. } | CallOutcome::NeedsCapabilities(value) => Some(value),
        CallOutcome::Answered { .. } | CallOutcome::Task(_) | CallOutcome::Unsent(_) => None,
    };
    if let Some(value) = value {
        hider.value(value);
    } else if let Some(result) = outcome.result_mut() {
        hider.result(result);
    }
    hider.has_hidden_all()
}
