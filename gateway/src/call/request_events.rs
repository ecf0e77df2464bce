//! Tells the audit trail, the metrics and the webhook what happens to a request, and watches for those that expire.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolberth_table::{Authentication, Consent, WebhookEvent};

use super::pipeline::Pipeline;
use super::task::settle::TenantTasks;
use crate::catalog::{Catalog, ServedTenant};
use crate::telemetry::Outcome;
use crate::writes::approval::{Decision, ParkedCall, Story};

const UPKEEP_EVERY: Duration = Duration::from_secs(5);
/// A tenant that demands no consent may have requests from when it did. It is looked at once in this many rounds.
const ROUNDS_FOR_OTHER_TENANTS: usize = 12;

pub(super) fn announce_request(pipeline: &'static Pipeline, tenant: &ServedTenant, story: &Story) {
    if story.call.kind == Consent::Approve {
        pipeline.metrics.approvals.with_label_values(&["requested"]).inc();
        tell_webhook(pipeline, tenant, WebhookEvent::Requested, story);
    }
}

/// Announces a story's latest decision.
pub async fn announce_decision(pipeline: &'static Pipeline, tenant: &ServedTenant, story: &Story) {
    if let Some(decision) = story.decision() {
        let outcome = decision.outcome(story.call.kind, true);
        pipeline.metrics.approvals.with_label_values(&[outcome.name()]).inc();
        audit_decision(pipeline, tenant, story, decision, outcome).await;
        tell_webhook(pipeline, tenant, WebhookEvent::Decided, story);
    }
}

pub async fn audit_decision(
    pipeline: &Pipeline,
    tenant: &ServedTenant,
    story: &Story,
    decision: &Decision,
    outcome: Outcome,
) {
    let line = audit_line(story, outcome, Some(decision), decision.reason.as_deref());
    pipeline.audit.note_event(&tenant.name, "approval", line).await;
}

/// The record names whoever had approved the request, since it was their approval that went unused.
pub(super) async fn announce_expiry(pipeline: &'static Pipeline, tenant: &ServedTenant, story: &Story) {
    pipeline.metrics.approvals.with_label_values(&["expired"]).inc();
    pipeline
        .audit
        .note_event(
            &tenant.name,
            "approval",
            audit_line(story, Outcome::Expired, story.decision(), Some(story.why_expired())),
        )
        .await;
    tell_webhook(pipeline, tenant, WebhookEvent::Expired, story);
}

fn audit_line(
    Story { call, target, .. }: &Story,
    outcome: Outcome,
    decision: Option<&Decision>,
    reason: Option<&str>,
) -> Value {
    let ParkedCall { id, caller, client, tool, version, risk, caller_name, application, .. } = call;
    let mut line = json!({
        "outcome": outcome, "request": id, "caller": caller, "client": client, "tool": tool, "version": version,
        "risk": risk, "approver": decision.map(|decision| &decision.by), "reason": reason,
    });
    let approver_name = &decision.and_then(|decision| decision.by_name.clone());
    for (field, text) in [
        ("caller_name", caller_name),
        ("approver_name", approver_name),
        ("application", application),
        ("target", target),
    ] {
        if let Some(text) = text {
            line[field] = json!(text);
        }
    }
    line
}

/// A request for confirmation is its caller's own affair, so the webhook hears nothing of it.
fn tell_webhook(pipeline: &'static Pipeline, tenant: &ServedTenant, event: WebhookEvent, story: &Story) {
    if let Some(webhook) = tenant.webhook.as_ref().filter(|_| story.call.kind == Consent::Approve) {
        let link = tenant.link_to_request(&story.call.id);
        webhook.announce(&pipeline.tasks, &tenant.name, event, story, link.as_deref());
    }
}

/// Ends and announces the requests that expire, and ends their tasks. Every gateway looks at every tenant, so none depends on another.
pub async fn expire_requests_forever(pipeline: &'static Pipeline, catalog: &Catalog) {
    for round in (1..=ROUNDS_FOR_OTHER_TENANTS).cycle() {
        tokio::time::sleep(UPKEEP_EVERY).await;
        let is_due = |tenant: &&Arc<ServedTenant>| {
            matches!(tenant.spec.authentication, Authentication::Issuers(_))
                && !tenant.spec.is_faulty
                && (round == ROUNDS_FOR_OTHER_TENANTS || tenant.may_demand_consent())
        };
        let tenants: Vec<_> =
            catalog.current().iter().flat_map(|served| served.tenants.values()).filter(is_due).cloned().collect();
        for tenant in tenants {
            // A shutdown waits for this, so that no request ends without its record. If the store is away, a later round
            // does the work.
            let upkeep = async move {
                let on_expiry = |story: Story| {
                    let tenant = tenant.clone();
                    async move { announce_expiry(pipeline, &tenant, &story).await }
                };
                tenant.approvals(&pipeline.store).await?.keep_up(on_expiry).await?;
                TenantTasks::open(pipeline, &tenant).await?.end_abandoned().await
            };
            let _ = pipeline.tasks.spawn(upkeep).await;
        }
    }
}
