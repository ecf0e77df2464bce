//! What `explain` and `test` find out about a call.

use serde::Serialize;
use toolberth_table::Consent;

use crate::call::CallRequest;
use crate::catalog::{Route, guards_for};
use crate::telemetry::Outcome;

/// The result of each check of a call, how it would end, and the request that the backend would be sent.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// One of [`Self::OUTCOMES`].
    pub outcome: &'static str,
    /// What the call names and the tenant lacks, which is more likely a slip than an answer.
    #[serde(skip)]
    pub absent: Option<Absent>,
    /// The message of the step that has refused the call, or has demanded consent.
    #[serde(skip)]
    pub cause: Option<String>,
    pub steps: Vec<ExplanationLine>,
    pub consent: Option<Consent>,
    /// The guards that would be asked.
    pub guards: Vec<String>,
    /// The rules on trial that would have stopped the call.
    pub would_refuse: Vec<String>,
    pub would_require: Vec<String>,
    /// The lines of the request that would be sent, if arguments were given and every check has passed.
    pub request: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    View,
    Tool,
}

/// One line of an [`Explanation`]: a check that has passed, or the one at which the call would end.
#[derive(Serialize)]
pub struct ExplanationLine {
    pub passed: bool,
    pub message: String,
}

impl Explanation {
    /// `allowed`, and the audit outcomes that the resources alone can decide.
    pub const OUTCOMES: [&str; 13] = [
        "allowed",
        "awaiting_confirmation",
        "awaiting_approval",
        "unauthenticated",
        "blocked",
        "insufficient_scope",
        "unknown_tool",
        "rule_denied",
        "risk_refused",
        "sunset",
        "invalid_request",
        "invalid_arguments",
        "no_credential",
    ];

    pub(super) fn pass(&mut self, message: String) {
        self.steps.push(ExplanationLine { passed: true, message });
    }

    pub(super) fn fail(mut self, outcome: Outcome, message: String) -> Self {
        self.outcome = outcome.name();
        self.cause = Some(message.clone());
        self.steps.push(ExplanationLine { passed: false, message });
        self
    }

    /// Notes who and what else has a say in a call that has passed the gateway's checks.
    pub(super) async fn note_other_controls(&mut self, request: &CallRequest<'_>, route: &Route) {
        let CallRequest { tenant, caller, arguments, .. } = request;
        if arguments.is_null() {
            self.consent = tenant.consent_for_every_call(route);
        } else if let Ok(Some(policy)) = route.tool.argument_policy(&tenant.capacity.cpu_queue).await {
            for finding in tenant.try_rules(caller, route, &policy, arguments.clone()) {
                let names = if finding.require.is_some() { &mut self.would_require } else { &mut self.would_refuse };
                names.push(finding.control.name.to_string());
                self.pass(format!("On trial: {finding}"));
            }
        }
        self.cause = self.consent.map(|consent| match consent {
            Consent::Confirm => "Consent: the caller must confirm this call.".into(),
            Consent::Approve => "Consent: a second person must approve this call.".into(),
        });
        if let Some(cause) = self.cause.clone() {
            self.pass(cause);
        }
        if arguments.is_null() && tenant.has_consent_rules(route) {
            self.pass("Approval rules: not checked without --arguments.".into());
        } else if self.consent.is_none() && tenant.has_consent_rules(route) {
            self.pass("Approval rules: these arguments need nobody's consent.".into());
        }
        for guard in guards_for(tenant.guards.iter(), caller, route, arguments) {
            let toolberth_table::Guard { name, is_on_trial, .. } = &guard.spec;
            let stages = guard.spec.stages_in_words();
            let mode = if *is_on_trial { ", on trial," } else { "" };
            self.pass(format!("Guard: {name}{mode} would be asked about {stages}."));
            self.guards.push(name.clone());
        }
        self.outcome = match self.consent {
            None => Self::OUTCOMES[0],
            Some(Consent::Confirm) => Outcome::AwaitingConfirmation.name(),
            Some(Consent::Approve) => Outcome::AwaitingApproval.name(),
        };
    }
}
