//! The HTTP API through which people list and decide parked calls.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use toolberth_table::names::family_of;

use super::queue::{Decision, Queue, Request};
use crate::Gateway;
use crate::auth::Caller;
use crate::catalog::{ServedTenant, tool_variable};
use crate::mcp::RpcError;
use crate::store::Unavailable;

const MAX_REASON_BYTES: usize = 500;

pub struct Approver {
    gateway: Arc<Gateway>,
    tenant: Arc<ServedTenant>,
    caller: Arc<Caller>,
}

impl From<Unavailable> for RpcError {
    fn from(Unavailable: Unavailable) -> Self {
        Self::http(StatusCode::SERVICE_UNAVAILABLE, "The gateway's store is unavailable. Try again shortly.")
    }
}

impl Approver {
    pub async fn new(gateway: Arc<Gateway>, tenant: Arc<ServedTenant>, headers: &HeaderMap) -> Result<Self, RpcError> {
        let caller = tenant
            .authenticator
            .authenticate(&gateway.callers, headers)
            .await
            .map_err(|error| tenant.challenges.unauthenticated(error))?;
        let approver = Self { gateway, tenant, caller };
        approver.check_scopes(None)?;
        Ok(approver)
    }

    /// An approver needs what every caller needs, the tenant's scope for approvers, and that of the request's tool.
    fn check_scopes(&self, request: Option<&Request>) -> Result<(), RpcError> {
        let (tenant, of_tool) = (&self.tenant.spec, request.and_then(|request| request.approver_scope.as_ref()));
        let needed = || tenant.scopes.iter().chain([&tenant.approval.approver_scope]).chain(of_tool);
        if needed().all(|scope| self.caller.scopes.contains(scope)) {
            Ok(())
        } else {
            Err(self.tenant.challenges.insufficient_scope(needed()))
        }
    }

    fn check_rules(&self, request: &Request) -> Result<(), RpcError> {
        let serving = || Some(&self.tenant.route(&request.tool, None)?.tool.namespace);
        let namespace = request.namespace.as_ref().or_else(serving).map_or("", String::as_str);
        let tool = tool_variable(&family_of(&request.tool), &request.version, namespace, request.risk);
        self.tenant.check_rules_for(&self.caller, &tool).map_err(|denied| {
            let words =
                format!("A rule of the tenant keeps you from this call's tool. {}", denied.message.unwrap_or_default());
            RpcError::http(StatusCode::FORBIDDEN, words.trim_end().to_owned())
        })
    }

    fn check_access(&self, request: &Request) -> Result<(), RpcError> {
        self.check_scopes(Some(request)).and_then(|()| self.check_rules(request))
    }

    async fn queue(&self) -> Result<Queue<'_>, Unavailable> {
        Queue::open(&self.gateway.store, &self.tenant.vault).await
    }

    async fn find(&self, id: &str) -> Result<Request, RpcError> {
        let found = self.queue().await?.find(id).await?;
        let (_, request) = found.ok_or_else(|| {
            RpcError::http(StatusCode::NOT_FOUND, "There is no such request. It may have expired, or have been used.")
        })?;
        self.check_access(&request).map(|()| request)
    }

    pub async fn list(&self) -> Result<Value, RpcError> {
        let pending = self.queue().await?.pending().await?;
        Ok(
            json!({"approvals": pending.iter().filter(|request| self.check_access(request).is_ok()).map(shown).collect::<Vec<_>>()}),
        )
    }

    pub async fn show(&self, id: &str) -> Result<Value, RpcError> {
        Ok(shown(&self.find(id).await?))
    }

    pub async fn decide(self, id: &str, is_approved: bool, body: &[u8]) -> Result<Value, RpcError> {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Body {
            reason: Option<String>,
        }
        let body = if body.is_empty() { Ok(Body::default()) } else { serde_json::from_slice(body) };
        let Body { reason } =
            (body.ok().filter(|body| body.reason.as_ref().is_none_or(|reason| reason.len() <= MAX_REASON_BYTES)))
                .ok_or_else(|| {
                    RpcError::http(
                        StatusCode::BAD_REQUEST,
                        format!(r#"Send nothing, or {{"reason": "..."}} with at most {MAX_REASON_BYTES} bytes."#),
                    )
                })?;
        let by = self.caller.subject().map(ToString::to_string).unwrap_or_default();
        let request = self.find(id).await?;
        if request.caller == by && is_approved {
            return Err(RpcError::http(StatusCode::FORBIDDEN, "Nobody approves their own call."));
        }
        // A task of its own, so that a decision which takes effect is audited even if the approver has left.
        let decision = Decision { is_approved, by, reason };
        self.gateway
            .clone()
            .spawn(self.record(request, decision))
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| Err(in_doubt()))
    }

    async fn record(self, request: Request, decision: Decision) -> Result<Value, RpcError> {
        let (audit, tenant) = (&self.gateway.audit, &self.tenant);
        match self.queue().await?.decide(&request.id, decision.clone(), tenant.spec.approval.expires_after).await {
            Ok(Some(decided)) => {
                let decided = shown(&decided);
                self.gateway
                    .metrics
                    .approvals
                    .with_label_values(&[decided["state"].as_str().unwrap_or_default()])
                    .inc();
                audit.note_decision(&tenant.name, &decided).await;
                Ok(decided)
            }
            Ok(None) => Err(RpcError::http(StatusCode::CONFLICT, "It has been decided already.")),
            // The store may have taken the decision, and only its answer be lost.
            Err(Unavailable) => {
                let mut attempt = shown(&Request { decision: Some(decision), ..request });
                attempt["state"] = format!("possibly_{}", attempt["state"].as_str().unwrap_or_default()).into();
                audit.note_decision(&tenant.name, &attempt).await;
                Err(in_doubt())
            }
        }
    }
}

fn in_doubt() -> RpcError {
    let words = "The decision may or may not have been stored. Show the request to find out.";
    RpcError::http(StatusCode::SERVICE_UNAVAILABLE, words)
}

pub fn time(unix_ms: u64) -> String {
    format!(
        "{:.0}",
        i64::try_from(unix_ms).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok()).unwrap_or_default()
    )
}

fn shown(
    Request {
        id, caller, issuer, client, claims, tool, version, risk, arguments, requested, expires, decision, ..
    }: &Request,
) -> Value {
    let decision = decision.as_ref();
    json!({
        "id": id, "caller": caller, "issuer": issuer, "client": client, "claims": claims,
        "tool": tool, "version": version, "risk": risk, "arguments": arguments,
        "requestedAt": time(*requested), "expiresAt": time(*expires),
        "state": decision.map_or("pending", |decision| if decision.is_approved { "approved" } else { "denied" }),
        "approver": decision.map(|decision| &decision.by), "reason": decision.and_then(|decision| decision.reason.as_ref()),
    })
}
