//! Who must agree to a tenant's risky calls.

use std::time::Duration;

use toolberth_crds::{self as crds, AgentTenantSpec, Mode, Reason, RiskAction, Webhook};
use toolberth_table::{Approval, Consent, ConsentRule, Secret, Trust, WebhookEvent};

use super::inputs::Inputs;
use crate::report::Finding;
use crate::spec::fields::{self, require};

const DEFAULT_APPROVER_SCOPE: &str = "toolberth:approve";
/// The default of `approval.expiresAfter`.
const DEFAULT_EXPIRY: Duration = Duration::from_mins(15);
const MAX_DURATION: Duration = Duration::from_hours(168);

/// Compiles a tenant's `risk` and `approval` settings into the table's policy of which calls need confirmation or
/// approval. `rules` are the enforced ones among its `approval.rules`.
pub fn build(inputs: &Inputs, spec: &AgentTenantSpec, rules: Vec<ConsentRule>) -> Result<Approval, Finding> {
    let risk = spec.risk.unwrap_or_default();
    let approval = spec.approval.clone().unwrap_or_default();
    let [write, destructive] = [risk.write, risk.destructive].map(|action| match action? {
        RiskAction::Confirm => Some(Consent::Confirm),
        RiskAction::Approve => Some(Consent::Approve),
        RiskAction::Refuse | RiskAction::Allow => None,
    });
    require(
        !spec.authentication.anonymous || write.or(destructive).is_none(),
        "spec.risk: Confirm and Approve need to know the caller; add issuers",
    )?;
    require(
        !spec.authentication.anonymous || rules.is_empty(),
        "spec.approval.rules: Confirm and Approve need to know the caller; add issuers",
    )?;
    let duration = |field: &str, given: Option<crds::Duration>| {
        given.map(|given| fields::duration(&format!("spec.approval.{field}"), &given, MAX_DURATION)).transpose()
    };
    let hook = approval.webhook.as_ref();
    let signing_secret = hook.and_then(|hook| hook.signing_secret.as_ref());
    Ok(Approval {
        write,
        destructive,
        rules,
        approver_scope: approval.approver_scope.as_deref().unwrap_or(DEFAULT_APPROVER_SCOPE).to_owned(),
        expires_after: duration("expiresAfter", approval.expires_after)?.unwrap_or(DEFAULT_EXPIRY),
        wait_for: duration("waitFor", approval.wait_for)?,
        webhook: hook.map(|hook| webhook(inputs, hook)).transpose()?,
        webhook_key: signing_secret.map(|secret| inputs.webhook_key(secret)).transpose()?,
        webhook_events: hook.and_then(|hook| hook.events.as_deref()).map(webhook_events).transpose()?,
    })
}

/// Whether the tenant may require an approver whatever a tool's risk: by one of its `approval.rules`, or by a guard.
pub fn has_rule_that_approves(spec: &AgentTenantSpec) -> bool {
    let mut rules = spec.approval.iter().flat_map(|approval| &approval.rules);
    rules.any(|rule| rule.require == crds::Consent::Approve && rule.mode != Some(Mode::Audit))
        || spec.guards.iter().any(|guard| guard.mode != Some(Mode::Audit))
}

/// A warning for approval settings in a tenant that itself demands no approval.
pub fn idle_settings(spec: &AgentTenantSpec) -> Option<String> {
    let risk = spec.risk.unwrap_or_default();
    let approval = spec.approval.as_ref()?;
    let is_set = approval.approver_scope.is_some() || approval.webhook.is_some();
    let approves = [risk.write, risk.destructive].contains(&Some(RiskAction::Approve)) || has_rule_that_approves(spec);
    (is_set && !approves).then(|| {
        "No effect: approval.approverScope and approval.webhook, except on tools that demand approval themselves, since \
         nothing in spec.risk is Approve, nor in approval.rules."
            .into()
    })
}

/// Resolves the approval webhook's URL, from the spec or a Secret, and the certificate authorities to trust for it.
fn webhook(inputs: &Inputs, Webhook { url, url_secret, tls, .. }: &Webhook) -> Result<(Secret, Trust), Finding> {
    let namespace = &inputs.installation.namespace;
    let (url, reason) = match (url, url_secret) {
        (Some(url), None) => (Secret::new(url.as_bytes()), Reason::InvalidSpec),
        (None, Some(reference)) => (inputs.one_line_secret(namespace, reference)?, Reason::InvalidSecret),
        _ => return Err(fields::invalid("spec.approval.webhook: set one of url and urlSecret")),
    };
    let is_valid =
        http::Uri::try_from(url.expose()).is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
    if !is_valid {
        return Err(Finding::new(reason, "spec.approval.webhook: its URL is not valid."));
    }
    Ok((url, inputs.trust(namespace, tls.as_ref())?))
}

fn webhook_events(events: &[crds::WebhookEvent]) -> Result<Vec<WebhookEvent>, Finding> {
    require(!events.is_empty(), "spec.approval.webhook.events: name at least one, or leave the field out")?;
    let converted = events.iter().map(|event| match event {
        crds::WebhookEvent::Requested => WebhookEvent::Requested,
        crds::WebhookEvent::Decided => WebhookEvent::Decided,
        crds::WebhookEvent::Expired => WebhookEvent::Expired,
    });
    Ok(converted.collect())
}
