//! Asks a tenant's guards about a call or its result, in the form of an `AuthZEN` evaluation request.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use serde::Serialize;
use serde_json::value::RawValue;
use toolberth_table::{Consent, Stage};

use super::facts::CallFacts;
use super::pipeline::Pipeline;
use super::refusal::Refusal;
use super::trial;
use crate::policy::{Guard, GuardStop, Verdict};
use crate::telemetry::Control;

/// A call of a tenant that has guards.
pub struct GuardedCall {
    pub facts: Arc<CallFacts>,
    /// The enforced guards that apply to it.
    pub guards: Vec<Arc<Guard>>,
}

#[derive(Serialize)]
struct Question<'a, R> {
    subject: &'a RawValue,
    action: Action,
    resource: &'a RawValue,
    context: Context<'a, R>,
}

#[derive(Serialize)]
struct Action {
    name: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Context<'a, R> {
    call_id: &'a str,
    arguments: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<R>,
}

impl GuardedCall {
    /// Whether an enforced guard is to be asked at this stage.
    pub fn is_decided_at(&self, stage: Stage) -> bool {
        self.guards.iter().any(|guard| guard.sees(stage))
    }

    /// Whether any guard may be asked at this stage, on trial or not.
    pub fn is_seen_at(&self, stage: Stage) -> bool {
        self.is_decided_at(stage) || trial::guards_at(&self.facts, stage).next().is_some()
    }

    /// Asks the guards of calls, and returns the one that requires the strictest consent, if any does.
    pub async fn check_call(&self, pipeline: &'static Pipeline) -> Result<Option<(Control, Consent)>, Refusal> {
        let verdicts = self.ask(pipeline, Stage::Call, self.question(None::<()>, 0)).await;
        if let Some(stop) = GuardStop::among(&verdicts) {
            return Err(Refusal::Guard(stop));
        }
        let demands = verdicts.iter().filter_map(|(guard, verdict)| match verdict {
            Verdict::Required(consent) => Some((*guard, *consent)),
            _ => None,
        });
        match demands.max_by_key(|(_, consent)| *consent) {
            Some((guard, _)) if self.facts.caller.identity.is_none() => Err(Refusal::Guard(GuardStop {
                guard: guard.clone(),
                reason: "It needs a person's consent, which an anonymous caller cannot get.".into(),
                has_failed: false,
            })),
            strictest => Ok(strictest.map(|(guard, consent)| (guard.clone(), consent))),
        }
    }

    /// The request about the call, or about its `result` of about this size.
    pub fn question(&self, result: Option<impl Serialize>, result_bytes: usize) -> Bytes {
        let CallFacts { tenant, caller, route, id, arguments, .. } = &*self.facts;
        let question = Question {
            subject: caller.for_guards(),
            action: Action { name: if result.is_some() { Stage::Result } else { Stage::Call }.name() },
            resource: route.for_guards(&tenant.name),
            context: Context { call_id: id.as_str(), arguments, result },
        };
        let mut json = Vec::with_capacity(512 + caller.for_guards().get().len() + arguments.get().len() + result_bytes);
        serde_json::to_writer(&mut json, &question).expect("plain data, written to memory");
        json.into()
    }

    /// Asks all of a stage's guards at once, and waits for those that are enforced.
    pub async fn ask(&self, pipeline: &'static Pipeline, stage: Stage, question: Bytes) -> Vec<(&Control, Verdict)> {
        trial::try_guards(pipeline, &self.facts, stage, &question);
        let guards = self.guards.iter().filter(|guard| guard.sees(stage));
        let asked = guards.map(|guard| {
            let question = question.clone();
            async move {
                let verdict = self.facts.ask(guard, stage, question).await;
                self.facts.tenant.metrics.count_verdict(&guard.control, verdict.label());
                (&guard.control, verdict)
            }
        });
        join_all(asked).await
    }
}
