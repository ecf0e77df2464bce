//! Who may see and decide a parked call. The API and the console both go by this.

use std::sync::Arc;

use http::StatusCode;
use serde_json::json;
use toolberth_table::Consent;
use toolberth_table::names::family_of;

use super::error::HttpError;
use crate::call::{Pipeline, announce_decision, audit_decision};
use crate::catalog::ServedTenant;
use crate::identity::auth::Caller;
use crate::policy::Activity;
use crate::store::{IndexEntry, Unavailable};
use crate::writes::approval::{
    ApprovalQueue, Contents, Decided, Decision, List, ListPage, ParkedCall, RequestState, Story,
};

/// The longest reason that a person may give with a decision on an approval request.
pub const MAX_REASON_CHARACTERS: usize = 500;

/// A caller who views or decides a tenant's approval requests, through the API or the console.
#[derive(Clone)]
pub struct Reviewer {
    pub pipeline: &'static Pipeline,
    pub tenant: Arc<ServedTenant>,
    pub caller: Arc<Caller>,
}

/// What a person can do with a call that waits for approval or confirmation.
///
/// The first two are an approver's. The others are the requester's, and only the console offers them: an agent holds
/// its person's token, and must not be able to confirm its own call.
#[derive(Clone, Copy, PartialEq)]
pub enum ReviewAction {
    Approve,
    Deny,
    Confirm,
    Withdraw,
}

/// One of a reviewer's lists of requests.
#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewList {
    /// Those that wait for an approver such as them.
    #[default]
    Waiting,
    Asked,
    Decided,
}

impl ReviewAction {
    /// Whether this action lets the call run.
    pub fn agrees(self) -> bool {
        matches!(self, Self::Approve | Self::Confirm)
    }
}

impl Reviewer {
    /// Checks that the caller has an approver's scopes: those that every caller needs, the tenant's scope for
    /// approvers, and any that the request's tool adds.
    pub fn check_scopes(&self, request: Option<&ParkedCall>) -> Result<(), HttpError> {
        let tenant = &self.tenant.spec;
        let of_tool = request.and_then(|request| request.approver_scope.as_ref());
        let needed = || tenant.scopes.iter().chain([&tenant.approval.approver_scope]).chain(of_tool);
        if needed().all(|scope| self.caller.scopes.contains(scope)) {
            Ok(())
        } else {
            Err(self.tenant.whole().challenges.insufficient_scope(&self.caller, needed()).into())
        }
    }

    /// Checks that the tenant's rules allow the reviewer access to the request's tool.
    fn check_rules(&self, request: &ParkedCall) -> Result<(), HttpError> {
        // What a request does not keep comes from the version that serves. Without one, a rule that reads it refuses.
        let route =
            self.tenant.route_of(request).or_else(|| self.tenant.route(self.tenant.whole(), &request.tool, None));
        let mut tool =
            route.map_or_else(|| json!({"name": family_of(&request.tool), "namespace": ""}), |route| route.describe());
        tool["version"] = json!(request.version);
        tool["risk"] = json!(request.risk);
        if let Some(namespace) = &request.namespace {
            tool["namespace"] = json!(namespace);
        }
        self.tenant.check_rules_for(&self.caller, &(&tool).into()).map_err(|denied| {
            let words =
                format!("A rule of the tenant keeps you from this call's tool. {}", denied.message.unwrap_or_default());
            HttpError::new(StatusCode::FORBIDDEN, words.trim_end().to_owned())
        })
    }

    /// Checks that the request is one for an approver, and that the caller passes its scopes and the tenant's rules.
    pub fn check_is_approver(&self, request: &ParkedCall) -> Result<(), HttpError> {
        if request.kind == Consent::Confirm {
            return Err(forbidden("This call waits for its own caller, who confirms it in the console."));
        }
        self.check_scopes(Some(request)).and_then(|()| self.check_rules(request))
    }

    pub fn is_requester(&self, request: &ParkedCall) -> bool {
        self.caller.subject().is_some_and(|subject| **subject == *request.caller)
    }

    /// Checks that the caller may approve, deny, confirm or withdraw this request, as `verdict` says.
    pub fn check_may_give(&self, verdict: ReviewAction, request: &ParkedCall) -> Result<(), HttpError> {
        self.tenant.blocks.check(&self.caller, Activity::Use)?;
        let is_own = self.is_requester(request);
        match verdict {
            ReviewAction::Approve if is_own => Err(forbidden("Nobody approves their own call.")),
            ReviewAction::Approve | ReviewAction::Deny => self.check_is_approver(request),
            ReviewAction::Confirm if request.kind != Consent::Confirm => {
                Err(forbidden("This call needs a second person."))
            }
            ReviewAction::Confirm | ReviewAction::Withdraw if is_own => Ok(()),
            ReviewAction::Confirm | ReviewAction::Withdraw => Err(forbidden("Only the person who asked can do that.")),
        }
    }

    pub async fn queue(&self) -> Result<ApprovalQueue, Unavailable> {
        self.tenant.approvals(&self.pipeline.store).await
    }

    /// Reads a page of one of the caller's lists. `after` is the `next` of the page before.
    pub async fn list(&self, list: ReviewList, after: Option<&str>, length: usize) -> Result<ListPage, HttpError> {
        let after = after.map(str::parse::<IndexEntry>).transpose();
        let after =
            after.map_err(|()| HttpError::new(StatusCode::BAD_REQUEST, "`after` must be the `next` of a page."))?;
        let subject = self.caller.signature().subject;
        let queue = self.queue().await?;
        queue.adopt_older_requests().await?;
        let is_approver = |story: &Story| self.check_is_approver(&story.call).is_ok();
        Ok(match list {
            ReviewList::Waiting => queue.page(List::Pending, after, length, is_approver).await?,
            ReviewList::Asked => queue.page(List::AskedBy(&subject), after, length, |_| true).await?,
            ReviewList::Decided => queue.page(List::DecidedBy(&subject), after, length, is_approver).await?,
        })
    }

    /// Reads a request for its requester or an approver, with its arguments and claims if those are still kept.
    pub async fn read(&self, id: &str) -> Result<(Story, Option<Contents>), HttpError> {
        let queue = self.queue().await?;
        let loaded = queue.load(id).await?.ok_or_else(no_such_request)?;
        if !self.is_requester(&loaded.story.call) {
            self.check_is_approver(&loaded.story.call)?;
        }
        let contents = queue.contents(&loaded).await?;
        Ok((loaded.story, contents))
    }

    /// Checks that the caller may take this action on a request, then stores and announces the decision. With
    /// `takes_repeats`, the very same decision again is no error, as after a double click.
    pub async fn decide(
        &self,
        id: &str,
        verdict: ReviewAction,
        reason: Option<String>,
        takes_repeats: bool,
    ) -> Result<Story, HttpError> {
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARACTERS) {
            let words = format!("A reason has at most {MAX_REASON_CHARACTERS} characters.");
            return Err(HttpError::new(StatusCode::BAD_REQUEST, words));
        }
        self.tenant.check_blocks(&self.caller, Activity::Use)?;
        let story = self.queue().await?.load(id).await?.ok_or_else(no_such_request)?.story;
        self.check_may_give(verdict, &story.call)?;
        let by = self.caller.signature();
        let decision = Decision {
            is_approved: verdict.agrees(),
            is_withdrawal: verdict == ReviewAction::Withdraw,
            by: by.subject,
            by_name: by.name,
            blockable_names: Some(self.caller.blockable_names().clone()),
            reason,
        };
        // Record the decision in a task of its own, so that it is audited even if the reviewer has disconnected.
        let recording = self.pipeline.tasks.spawn(self.clone().record(story, decision.clone()));
        match recording.await.ok().flatten().unwrap_or_else(|| Err(decision_unknown()))? {
            Decided::Taken(story) => Ok(story),
            Decided::TooLate(Some(story)) if takes_repeats && repeats(&decision, &story) => Ok(story),
            Decided::TooLate(Some(story)) => {
                let dropped = if decision.reason.is_some() { " Your reason was not recorded." } else { "" };
                Err(HttpError::new(StatusCode::CONFLICT, format!("{}{dropped}", why_closed(&story))))
            }
            Decided::TooLate(None) => Err(no_such_request()),
        }
    }

    async fn record(self, story: Story, decision: Decision) -> Result<Decided, HttpError> {
        let Self { pipeline, tenant, .. } = &self;
        let Ok(decided) =
            self.queue().await?.decide(&story.call.id, &decision, tenant.spec.approval.expires_after).await
        else {
            // The store may have saved the decision, and only its reply been lost.
            audit_decision(pipeline, tenant, &story, &decision, decision.outcome(story.call.kind, false)).await;
            return Err(decision_unknown());
        };
        if let Decided::Taken(story) = &decided {
            announce_decision(pipeline, tenant, story).await;
        }
        Ok(decided)
    }
}

/// Whether a decision says nothing that the story's latest does not.
fn repeats(decision: &Decision, story: &Story) -> bool {
    story.decision().is_some_and(|earlier| {
        (&earlier.by, earlier.is_approved) == (&decision.by, decision.is_approved)
            && (decision.reason.is_none() || decision.reason == earlier.reason)
    })
}

/// Says why a request takes no decision, or cannot be run.
pub fn why_closed(story: &Story) -> String {
    let decided = story.decision().map(|decision| {
        format!("It has been {} by {}, and so is decided already.", decision.name(story.call.kind), decision.person())
    });
    match story.state() {
        RequestState::Pending => "It is still pending.".into(),
        RequestState::Approved | RequestState::Denied | RequestState::Withdrawn => decided.unwrap_or_default(),
        RequestState::Expired => "It has expired.".into(),
        RequestState::Running => "Its approval has been used, and the call is running.".into(),
        RequestState::Ended(_) => {
            format!("Its approval has been used, and the call has ended: {}.", story.state_name())
        }
    }
}

fn no_such_request() -> HttpError {
    HttpError::new(
        StatusCode::NOT_FOUND,
        "There is no such request. One that has ended is kept for a day, and then only in the audit trail.",
    )
}

fn forbidden(words: &'static str) -> HttpError {
    HttpError::new(StatusCode::FORBIDDEN, words)
}

/// Makes the 503 error for a decision that may or may not have been stored.
fn decision_unknown() -> HttpError {
    let words = "The decision may or may not have been stored. Show the request to find out.";
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, words)
}
