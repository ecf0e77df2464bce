//! A tool's page: what it takes, a form to try it, and how its calls have gone. For a tool that the viewer cannot use, the
//! page has only the words that a call would get.

use axum::extract::Path;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use toolberth_table::Consent;
use toolberth_table::names::folded;

use super::form::Filled;
use super::layout::Section;
use super::text::{badge, risk, text};
use super::viewer::{Fields, Viewer, redirect};
use super::{chart, form};
use crate::call::{self, CallRequest, Refusal};
use crate::catalog::{Route, deprecation_advice};
use crate::front::web::for_people;

/// Serves a tool's page, with an empty form.
pub async fn show(Path((_, name)): Path<(String, String)>, viewer: Viewer) -> Response {
    let (routes, wanted) = (&viewer.tenant.routes, folded(&name));
    if !routes.contains_key(&*name)
        && let Some(spelling) = routes.keys().find(|own| folded(own) == wanted)
    {
        return redirect(&viewer.url(&format!("/tools/{spelling}")));
    }
    page(&viewer, &name, &Filled { fields: &Fields::parse(b""), error: None }, None).await
}

/// Renders a tool's page. After a trial call, `result` is its rendered result, and `filled` is what the form held.
pub async fn page(viewer: &Viewer, name: &str, filled: &Filled<'_>, result: Option<Markup>) -> Response {
    let request = viewer.call_request(name);
    let (route, obstacle) = match call::check_access(&request) {
        Ok(route) => (route, call::check_without_arguments(&request).await.err()),
        Err(refusal) => return access_denied_page(viewer, &request, &refusal),
    };
    let tool = &route.tool.spec;
    let schema = route.tool.spec.input_schema.value();
    let activity = chart::activity(viewer, name).await;
    let content = html! {
        h1 { (name) " " (risk(tool.risk)) @if tool.deprecation.is_some() { " " (badge("warn", "Deprecated")) } }
        p.lead { @if let Some(title) = &tool.title { (text(title)) " · " } "Version " (tool.version) (consent_notice(viewer, route))
            @if !tool.tags.is_empty() { " · Tags: " (text(&tool.tags.join(", "))) }
        }
        @if let Some(result) = result { (result) }
        @if let Some(notice) = &route.tool.notice { p.card.warn { (text(notice)) } }
        @if let Some(refusal) = &obstacle { p.card.bad { "Your calls would be refused. " (text(&describe_refusal(&request, refusal))) } }
        @if let Some(account) = viewer.tenant.account_for(&viewer.caller, &route.tool) {
            @let destination = &account.destination.name;
            p.card { "It acts with " a href=(viewer.url(&format!("/accounts/{destination}"))) { "your own account at " (destination) } "." }
        }
        p.card.prose { (text(&tool.description)) }
        @if viewer.session.is_some() && obstacle.is_none() {
            h2 #try { "Try it" }
            (form::render(viewer, tool, &schema, filled))
        } @else {
            h2 { "Arguments" }
            (form::describe(&schema))
        }
        (activity)
    };
    viewer.page(Section::Tools, name, &content)
}

/// Returns the phrase on a tool's page that says whether its calls need approval or confirmation.
fn consent_notice(viewer: &Viewer, route: &Route) -> &'static str {
    match viewer.tenant.consent_for_every_call(route) {
        Some(Consent::Approve) => " · A second person must approve each call",
        Some(Consent::Confirm) => " · You must confirm each call",
        None if route.tool.spec.approval.is_some() => " · Some calls need a person's consent",
        None => "",
    }
}

fn access_denied_page(viewer: &Viewer, request: &CallRequest, refusal: &Refusal) -> Response {
    let status = if matches!(refusal, Refusal::UnknownTool(_)) { StatusCode::NOT_FOUND } else { StatusCode::FORBIDDEN };
    let content = html! {
        h1 { "You cannot use " (text(&format!("{:.128}", request.name))) }
        p.card { (text(&describe_refusal(request, refusal))) }
        p { a href=(viewer.url("/tools")) { "See the tools that you can use" } }
    };
    viewer.page_with(status, Section::Tools, "You cannot use this tool", &content)
}

/// Explains a refusal to a person. It reveals no more than the refusal's own message, which is written for a model.
fn describe_refusal(CallRequest { tenant, caller, route, .. }: &CallRequest, refusal: &Refusal) -> String {
    match refusal {
        Refusal::UnknownTool(_) => "No tool with this name is published to you in this tenant.".into(),
        Refusal::InsufficientScope(_) => {
            let missing = tenant.missing_scopes(caller, route.map(AsRef::as_ref));
            format!("You lack these scopes: {missing}. Your administrator gives them through roles or groups.")
        }
        Refusal::TenantRule(denied) => {
            format!("A rule of the tenant keeps you from it. {}", denied.message.as_deref().unwrap_or_default())
        }
        Refusal::RiskRefused { risk, .. } => format!("It is a {risk:?} tool, and this tenant refuses those."),
        Refusal::Retired(tool) => format!("It has been retired.{}", deprecation_advice(tool)),
        other => for_people(&other.to_string()),
    }
}
