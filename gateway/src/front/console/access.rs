//! The page that tells an auditor who can call each tool of the tenant, and who has lately.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::RawQuery;
use axum::response::Response;
use maud::{Markup, html};
use toolberth_audit::{Filter, RecentCallers};

use super::audit::{heading, require_reader, status_and_content};
use super::audit_form::{input, namespace_choice, paged, risk_choice};
use super::layout::{Section, empty};
use super::search::Trail;
use super::text::{badge, person, risk, text};
use super::viewer::{Fields, SignedInUser, Viewer};
use crate::catalog::{Route, ToolAccess};
use crate::front::web::HttpError;
use crate::runtime::clock;

const TOOLS_PER_PAGE: usize = 50;
const RECENT_DAYS: u64 = 30;

pub async fn show(RawQuery(query): RawQuery, SignedInUser(viewer): SignedInUser) -> Response {
    if let Err(refusal) = require_reader(&viewer) {
        return *refusal;
    }
    let query = Fields::of_query(query);
    let (status, found) = status_and_content(tools(&viewer, &query).await);
    let content = html! {
        (heading(&viewer, "Access"))
        p.lead { "Who can call each tool of " (viewer.tenant.name) " today; open a tool for its grants, keys and rules. " (ToolAccess::LIMITS) }
        form.card.filters role="search" {
            label.wide { "Tool" (input(&query, "tool", "Part of its name")) }
            label { "Risk" (risk_choice(&query)) }
            label { "Namespace" (namespace_choice(&viewer, &query)) }
            button.main { "Search" }
        }
        (found)
    };
    viewer.page_with(status, Section::Audit, "Access", &content)
}

async fn tools(viewer: &Viewer, query: &Fields) -> Result<Markup, HttpError> {
    let tenant = &viewer.tenant;
    let part = query.trimmed("tool").unwrap_or_default().to_lowercase();
    let is_wanted = |route: &&Arc<Route>| {
        route.tool.spec.published_name.to_lowercase().contains(&part)
            && query.get("namespace").is_none_or(|namespace| namespace == route.tool.namespace)
            && query.get("risk").is_none_or(|risk| risk.eq_ignore_ascii_case(&format!("{:?}", route.tool.spec.risk)))
    };
    let describe = || {
        let mut routes: Vec<_> = tenant.all_routes().filter(is_wanted).collect();
        routes.sort_by_key(|route| std::cmp::Reverse(route.tool.spec.risk));
        let (shown, pages) = paged(&routes, TOOLS_PER_PAGE, query, &["tool", "risk", "namespace"]);
        (shown.iter().map(|route| tenant.access_to(route)).collect::<Vec<_>>(), pages)
    };
    let (shown, pages) = tenant.capacity.cpu_queue.offload_if(true, describe).await?;
    if shown.is_empty() {
        return Ok(empty("No tool matches", &html! { "None is published yet, or the filters leave all out." }));
    }
    let callers = recent_callers(viewer, &shown).await;
    let nobody = RecentCallers::default();
    Ok(html! {
        @if let Err(cause) = &callers { p.card.warn { "Who has called lately is not shown. " (cause) } }
        ul.rows { @for tool in &shown {
            (tool_row(viewer, tool, callers.as_ref().ok().map(|by_tool| by_tool.get(&tool.tool).unwrap_or(&nobody))))
        } }
        (pages)
    })
}

async fn recent_callers(viewer: &Viewer, tools: &[ToolAccess]) -> Result<HashMap<String, RecentCallers>, String> {
    let trail = Trail::of(viewer).ok_or("This gateway has no audit store.")?;
    let filter = Filter { since: Some(clock::now() - Duration::from_hours(24 * RECENT_DAYS)), ..trail.everything() };
    let names: Vec<&str> = tools.iter().map(|tool| &*tool.tool).collect();
    let reading = trail.read(async |database| database.search(&filter).await?.recent_callers(&names).await);
    reading.await.map_err(|error| error.message.into_owned())
}

fn tool_row(viewer: &Viewer, tool: &ToolAccess, callers: Option<&RecentCallers>) -> Markup {
    let list = |title: &str, items: &[String], none: Option<&str>| {
        html! {
            @if !items.is_empty() { dt { (title) } dd { ul.points { @for item in items { li { (text(item)) } } } } }
            @else if let Some(none) = none { dt { (title) } dd.quiet { (none) } }
        }
    };
    let calls = |caller: &str| {
        let since = format!("{RECENT_DAYS}d");
        viewer.url(&format!(
            "/audit{}",
            Fields::parse(b"").link(&[], &[("tool", &tool.tool), ("caller", caller), ("since", &since)])
        ))
    };
    html! {
        li { details {
            summary.row.access {
                div { strong { (tool.tool) } small { (text(&tool.method)) } }
                div {
                    @if tool.scopes.is_empty() { "No scope" } @else { "Needs " (text(&tool.scopes.join(" and "))) }
                    small { (text(tool.consent.first().map_or("No consent", String::as_str))) " · Rules: " (tool.rules.len()) " · Guards: " (tool.guards.len()) }
                }
                div { "Owner: " (tool.owner) @if let Some(callers) = callers { small { "Callers lately: " (callers.count) } } }
                span { @if tool.status != "callable" { (badge("calm", &tool.status)) " " } (risk(tool.risk)) }
            }
            div { dl.fields.plain {
                dt { "Resource" } dd { (tool.resource) ", version " (tool.version) }
                (list("Needs all of these scopes", &tool.scopes, Some("None")))
                (list("How each is given", &tool.grants, Some("No issuer gives them")))
                (list("API keys that have them", &tool.api_keys, None))
                (list("Rules", &tool.rules, Some("None")))
                (list("Guards", &tool.guards, None))
                (list("Consent", &tool.consent, Some("None")))
                (list("Blocks", &tool.blocks, None))
                (list("On trial", &tool.on_trial, None))
                dt { "The service learns the caller" } dd { (text(&tool.identity)) }
                @if let Some(RecentCallers { count, people }) = callers {
                    dt { "Called in " (RECENT_DAYS) " days by" }
                    dd {
                        @if people.is_empty() { span.quiet { "Nobody" } }
                        ul.people { @for caller in people {
                            li { @if caller.subject.is_empty() { "Anonymous callers" } @else { a href=(calls(&caller.subject)) { (person(caller.name.as_deref(), &caller.subject)) } } }
                        } }
                        @if usize::try_from(*count).is_ok_and(|count| count > people.len()) {
                            a href={ (calls("")) "&group=caller" } { "These are the latest of " (count) ". Count by caller" }
                        }
                    }
                }
            } }
        } }
    }
}
