//! The HTTP API through which approvers list and decide parked calls, and callers follow their own.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::front::web::request_steps::{Step, steps};
use crate::front::web::reviewer::{ReviewAction, ReviewList, Reviewer};
use crate::front::web::{Access, HttpError};
use crate::writes::approval::{Contents, ParkedCall, Story, format_time};

const MAX_PAGE_LENGTH: usize = 100;

/// The query of `GET /approvals`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    #[serde(default)]
    list: ReviewList,
    after: Option<String>,
    limit: Option<usize>,
}

/// One request. Its arguments are passed on as text, since parsing could take a hundred times their size.
#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    summary: Value,
    #[serde(flatten)]
    contents: Option<Contents>,
    steps: Vec<Step<'a>>,
}

/// A caller of the approvals API, who has the scopes that the tenant demands of everyone.
pub struct ApprovalsApi(Reviewer);

impl ApprovalsApi {
    pub fn new(access: &Access) -> Result<Self, HttpError> {
        let reviewer = Reviewer {
            pipeline: &access.gateway.pipeline,
            tenant: access.tenant.clone(),
            caller: access.caller()?.clone(),
        };
        if reviewer.caller.identity.is_none() || !reviewer.tenant.has_scopes(&reviewer.caller, None) {
            reviewer.check_scopes(None)?;
        }
        access.member().map(|_| Self(reviewer))
    }

    pub async fn list(&self, ListQuery { list, after, limit }: ListQuery) -> Result<Value, HttpError> {
        if list != ReviewList::Asked {
            self.0.check_scopes(None)?;
        }
        let length = limit.unwrap_or(MAX_PAGE_LENGTH);
        if !(1..=MAX_PAGE_LENGTH).contains(&length) {
            return Err(HttpError::new(
                StatusCode::BAD_REQUEST,
                format!("`limit` must be from 1 to {MAX_PAGE_LENGTH}."),
            ));
        }
        let page = self.0.list(list, after.as_deref(), length).await?;
        let approvals: Vec<Value> = page.stories.iter().map(|story| self.summary(story)).collect();
        Ok(json!({"approvals": approvals, "next": page.next.map(|next| next.to_string())}))
    }

    pub async fn show(&self, id: &str) -> Result<Response, HttpError> {
        let (story, contents) = self.0.read(id).await?;
        // An agent holds this token, so it is not shown what the same person's other applications have asked.
        let client = self.0.caller.identity.as_ref().and_then(|identity| identity.client.as_ref());
        let may_see_contents = client == story.call.client.as_ref() || self.0.check_is_approver(&story.call).is_ok();
        Ok(self.respond(&story, contents.filter(|_| may_see_contents)))
    }

    /// Approves or denies a request. `body` is empty, or JSON with an optional `reason`.
    pub async fn decide(self, id: &str, verdict: ReviewAction, body: &[u8]) -> Result<Response, HttpError> {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct DecisionBody {
            reason: Option<String>,
        }
        self.0.check_scopes(None)?;
        let body = if body.is_empty() { Ok(DecisionBody::default()) } else { serde_json::from_slice(body) };
        let DecisionBody { reason } =
            body.map_err(|_| HttpError::new(StatusCode::BAD_REQUEST, r#"Send nothing, or {"reason": "..."}."#))?;
        let (_, contents) = self.0.read(id).await?;
        Ok(self.respond(&self.0.decide(id, verdict, reason, false).await?, contents))
    }

    fn respond(&self, story: &Story, contents: Option<Contents>) -> Response {
        Json(Shown { summary: self.summary(story), contents, steps: steps(&self.0.tenant, story) }).into_response()
    }

    /// What a list shows of a request.
    fn summary(&self, story: &Story) -> Value {
        let ParkedCall { id, caller, caller_name, application, issuer, client, tool, version, risk, requested, .. } =
            &story.call;
        let decision = story.decision();
        json!({
            "id": id, "caller": caller, "callerName": caller_name, "issuer": issuer, "client": client, "application": application,
            "tool": tool, "version": version, "risk": risk, "target": story.target, "url": self.0.tenant.link_to_request(id),
            "requestedAt": format_time(*requested), "expiresAt": format_time(story.expires), "state": story.state_name(),
            "approver": decision.map(|decision| &decision.by),
            "approverName": decision.and_then(|decision| decision.by_name.as_ref()),
            "reason": decision.and_then(|decision| decision.reason.as_ref()),
        })
    }
}
