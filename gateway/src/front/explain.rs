//! The front behind `toolberth explain` and `test`: it runs a call's own `check`, sends nothing, and tells the verdict step by step.

mod report;

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use serde_json::{Map, Value};
use toolberth_table::Consent;

pub use report::{Absent, Explanation, ExplanationLine};

use crate::call::read_arguments;
use crate::call::{self, CallRequest, Refusal};
use crate::catalog::{Route, ServedTenant, ServedView, ToolAccess, deprecation_advice};
use crate::credential::CredentialError;
use crate::front::state::Gateway;
use crate::identity::auth::Caller;
use crate::policy::{ArgumentError, Denied};
use crate::telemetry::{ControlKind, Outcome};

/// What identifies the caller of a call to be explained: a token, or claims that are taken as verified.
pub enum Proof {
    /// An `Authorization` header, if there is one.
    Token(Option<HeaderValue>),
    /// Claims that are taken as if they came from a verified token.
    Claims(Map<String, Value>),
}

/// The stages of `call::check`, in the order in which they run.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Check {
    Blocks,
    Scopes,
    TenantRules,
    Risk,
    Arguments,
    Credential,
}

impl Gateway {
    /// Who can call each tool of a tenant, for `toolberth access`. `None` if the tenant is unknown or faulty.
    pub fn access(&self, tenant: &str) -> Option<Vec<ToolAccess>> {
        let tenant = self.catalog.tenant(tenant).filter(|tenant| !tenant.spec.is_faulty)?;
        Some(tenant.all_routes().map(|route| tenant.access_to(route)).collect())
    }

    /// Runs a call's checks without sending it, and reports each, for `toolberth explain`. `None` if the tenant is
    /// unknown or faulty. `arguments` are JSON text, as a client would send them. `absent` gives the reason to report if
    /// the tenant has no such tool.
    pub async fn explain(
        &self,
        tenant: &str,
        view: Option<&str>,
        name: &str,
        proof: Proof,
        arguments: Option<&str>,
        absent: impl FnOnce() -> String,
    ) -> Option<Explanation> {
        let tenant = self.catalog.tenant(tenant).filter(|tenant| !tenant.spec.is_faulty)?;
        let Some(view) = tenant.view(view) else {
            let known: Vec<_> = tenant.views.iter().filter_map(|view| view.name.as_deref()).collect();
            let words = format!("View: the tenant has only {}.", known.join(", "));
            let nothing = Explanation { absent: Some(Absent::View), ..Explanation::default() };
            return Some(nothing.fail(Outcome::InvalidRequest, words));
        };
        let caller = match proof {
            Proof::Token(header) => {
                let headers: HeaderMap = header.map(|header| (AUTHORIZATION, header)).into_iter().collect();
                tenant.auth.authenticator.authenticate(&self.callers, &headers).await.map(|verified| verified.caller)
            }
            Proof::Claims(claims) => tenant.auth.authenticator.caller_from_claims(&claims),
        };
        Some(match caller {
            Ok(caller) => explain_for_caller(&tenant, view, &caller, name, arguments, absent).await,
            Err(error) => {
                let words = format!("Caller: {}", view.challenges.unauthenticated(error).words);
                let refused = Explanation::default().fail(Outcome::Unauthenticated, words);
                if tenant.routes.contains_key(name) {
                    refused
                } else {
                    Explanation { absent: Some(Absent::Tool), ..refused }
                        .fail(Outcome::Unauthenticated, format!("Tool: {}", absent()))
                }
            }
        })
    }
}

/// Runs a call's checks for an authenticated caller, and reports each until one fails.
async fn explain_for_caller(
    tenant: &Arc<ServedTenant>,
    view: &ServedView,
    caller: &Arc<Caller>,
    name: &str,
    text: Option<&str>,
    absent: impl FnOnce() -> String,
) -> Explanation {
    let who = caller.identity.as_ref().map(|identity| format!("{}, from {}", identity.subject, identity.issuer));
    let lacked = (!tenant.routes.contains_key(name)).then_some(Absent::Tool);
    let mut explanation = Explanation { absent: lacked, ..Explanation::default() };
    explanation.pass(format!("Caller: {}.", who.as_deref().unwrap_or("anonymous")));

    // Use a placeholder for the caller's token, since no request is sent.
    let mut request =
        CallRequest { token: Some("supposed"), ..CallRequest::new(tenant, view, caller, name, Value::Null) };
    let Some(route) = request.route else {
        let cause = if tenant.route(tenant.whole(), name, Some(caller)).is_some() {
            "the tenant has it, but this view leaves it out."
        } else if tenant.routes.contains_key(name) {
            "no version serves this caller's share of a canary."
        } else {
            &absent()
        };
        let outcome = call::check_access(&request).map_or_else(|refusal| refusal.outcome(), |_| Outcome::UnknownTool);
        return explanation.fail(outcome, format!("Tool: {cause}"));
    };
    let version = &route.tool.spec.version;
    let resource = &route.tool.resource;
    let share = route.status.callers.len();
    explanation.pass(format!("Tool: version {version} ({resource}), which {share}% of callers get."));

    let verdict = if let Some(text) = text {
        match read_arguments(text) {
            Ok(read) => (request.arguments, request.has_whole_float) = read,
            Err(flaw) => request.flaw = Some(flaw),
        }
        call::check(&mut request, None, |_, _| ()).await.and_then(|checked| {
            explanation.consent = checked.consent?;
            explanation.request = Some(checked.backend_request.describe(&route.tool.endpoint));
            Ok(())
        })
    } else {
        call::check_without_arguments(&request).await
    };
    let failure = verdict.err().map(|refusal| (refusal.outcome(), describe_failed_check(&refusal, &request, route)));
    let stages = [Check::Blocks, Check::Scopes, Check::TenantRules, Check::Risk, Check::Arguments, Check::Credential];
    let passed = stages.into_iter().filter(|stage| failure.as_ref().is_none_or(|(_, (failed, _))| stage < failed));
    for stage in passed.filter(|stage| *stage != Check::Blocks || !tenant.spec.blocks.is_empty()) {
        explanation.pass(describe_passed_check(stage, &request, route));
    }
    if let Some((outcome, (_, words))) = failure {
        return explanation.fail(outcome, words);
    }
    explanation.note_other_controls(&request, route).await;
    explanation
}

fn describe_passed_check(stage: Check, CallRequest { tenant, arguments, .. }: &CallRequest, route: &Route) -> String {
    let risk = route.tool.spec.risk;
    match stage {
        Check::Blocks => "Blocks: none stops this call.".into(),
        Check::Scopes => match tenant.needed_scopes(Some(route)).map(String::as_str).collect::<Vec<_>>() {
            needed if needed.is_empty() => "Scopes: none are needed.".into(),
            needed => format!("Scopes: the caller has {}.", needed.join(", ")),
        },
        Check::TenantRules if tenant.spec.rules.is_empty() => "Tenant's rules: it has none.".into(),
        Check::TenantRules => "Tenant's rules: all hold that read no arguments.".into(),
        Check::Risk => {
            let consequence = match tenant.spec.approval.needed_for(risk) {
                None => "which the tenant allows",
                Some(Consent::Confirm) => "so the caller must confirm each call",
                Some(Consent::Approve) => "so a second person must approve each call",
            };
            format!("Risk: {risk:?}, {consequence}.")
        }
        Check::Arguments if arguments.is_null() => {
            "Arguments, and the rules that read them: not checked without --arguments.".into()
        }
        Check::Arguments => format!("Arguments and the rules on them: they admit {arguments}."),
        Check::Credential => "Credential: the caller has all that the tool's auth.mode needs.".into(),
    }
}

/// Returns the stage that refused a call, and an explanation for someone who can read the resources.
fn describe_failed_check(
    refusal: &Refusal,
    CallRequest { tenant, caller, .. }: &CallRequest,
    route: &Route,
) -> (Check, String) {
    match refusal {
        Refusal::InsufficientScope(_) => {
            let missing = tenant.missing_scopes(caller, Some(route));
            let errors = (caller.undecided_grants.iter())
                .map(|index| format!(" The issuer's grants[{index}] ends in an error, as when a claim is missing."));
            let words = format!("Scopes: the caller lacks {missing}, and has {:?}.", caller.scopes);
            (Check::Scopes, std::iter::once(words).chain(errors).collect())
        }
        Refusal::Blocked(blocked) => (Check::Blocks, format!("Blocks: {} stops it. {blocked}", blocked.0.name)),
        Refusal::TenantRule(denied) => (Check::TenantRules, describe_denial(denied, tenant, route)),
        Refusal::Arguments(ArgumentError::Rule(denied)) => {
            (Check::Arguments, format!("{} {refusal}", describe_denial(denied, tenant, route)))
        }
        Refusal::RiskRefused { risk, .. } => (Check::Risk, format!("Risk: the tenant refuses {risk:?} tools.")),
        Refusal::Retired(tool) => (Check::Risk, format!("Sunset: it has been retired.{}", deprecation_advice(tool))),
        Refusal::Arguments(_) | Refusal::Contradictory(_) => (Check::Arguments, format!("Arguments: {refusal}")),
        Refusal::Unsendable(error) => (Check::Arguments, format!("Request: {error}.")),
        Refusal::TokenExpired(_) => (Check::Credential, format!("Credential: {}.", CredentialError::Expired)),
        Refusal::Credential(error) => (Check::Credential, format!("Credential: {error}.")),
        // These refusals cannot occur in `explain`: they need a missing tool, a dispatcher, an idempotency key, a later
        // round or the store.
        Refusal::UnknownTool(_)
        | Refusal::RiskAboveRequest { .. }
        | Refusal::SessionUnchecked(_)
        | Refusal::UnusableKey
        | Refusal::AnonymousKey
        | Refusal::StaleState
        | Refusal::KeyReused
        | Refusal::ResultWithheld(_)
        | Refusal::Guard(_)
        | Refusal::Consent(_)
        | Refusal::Limit(_)
        | Refusal::StoreUnavailable
        | Refusal::Unrecorded => (Check::Scopes, refusal.to_string()),
    }
}

fn describe_denial(Denied { rule, index, is_undecided, .. }: &Denied, tenant: &ServedTenant, route: &Route) -> String {
    let (whose, rules) = if rule.kind == ControlKind::TenantRule {
        ("Tenant", &tenant.spec.rules)
    } else {
        ("Tool", &route.tool.spec.rules)
    };
    let how = if *is_undecided { "ends in an error, as when a claim or an argument is missing" } else { "is false" };
    format!("{whose}'s rules: {} {how} ({}).", rules[*index].expression, rule.name)
}
