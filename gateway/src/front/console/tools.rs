//! The catalogue: the tools that the viewer would find in an MCP client's list.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::RawQuery;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use toolberth_table::Tool;

use super::audit_form::{paged, risk_choice};
use super::layout::{Section, empty};
use super::text::{badge, risk, text};
use super::viewer::{Fields, Viewer};
use crate::catalog::ServedTool;
use crate::catalog::search::MAX_QUERY_CHARACTERS;
use crate::front::web::HttpError;
use crate::policy::Activity;

const TOOLS_PER_PAGE: usize = 50;
const MAX_OFFERED_TAGS: usize = 200;
/// How many characters of the first line of a tool's description the list of tools shows.
const SUMMARY_CHARACTERS: usize = 160;

/// Serves the page that lists the viewer's tools, filtered by a search and a risk level.
pub async fn list(RawQuery(query): RawQuery, viewer: Viewer) -> Result<Response, Response> {
    if let Err(blocked) = viewer.tenant.check_blocks(&viewer.caller, Activity::Use) {
        return Err(viewer.problem(Section::Tools, "The tools are blocked", &blocked.into()));
    }
    let query = Fields::of_query(query);
    let tenant = &viewer.tenant;
    let wanted = query.trimmed("q").unwrap_or_default();
    let wanted_risk = query.get("risk");
    let found = matching(&viewer, wanted).await.map_err(|error| viewer.problem(Section::Tools, "Tools", &error))?;
    let unlisted = named_but_unlisted(wanted, &found);
    let wanted_tag = query.get("tag");
    let own_tags = found.iter().flat_map(|tool| &tool.spec.tags).map(String::as_str);
    let tags: BTreeSet<&str> =
        own_tags.collect::<BTreeSet<_>>().into_iter().take(MAX_OFFERED_TAGS).chain(wanted_tag).collect();
    let found: Vec<_> = (found.iter())
        .filter(|tool| wanted_risk.is_none_or(|risk| risk == format!("{:?}", tool.spec.risk)))
        .filter(|tool| wanted_tag.is_none_or(|tag| tool.spec.tags.iter().any(|own| own == tag)))
        .collect();

    let (shown, pages) = paged(&found, TOOLS_PER_PAGE, &query, &["q", "risk", "tag"]);
    let content = html! {
        h1 { "Tools" }
        p.lead { "What your agent can call in " (tenant.name) "." }
        form.filters role="search" {
            label.wide { "Search" input type="search" name="q" value=(wanted) placeholder="What you want to do, a name or a tag"; }
            label { "Risk" (risk_choice(&query)) }
            @if !tags.is_empty() { label { "Tag" select name="tag" {
                option value="" { "Any" }
                @for tag in &tags { option value=(tag) selected[wanted_tag == Some(tag)] { (tag) } }
            } } }
            button.main { "Search" }
        }
        @if let Some(name) = unlisted {
            p { "Looking for a tool with this name? " a href=(viewer.url(&format!("/tools/{name}"))) { "See whether you can use " (name) } "." }
        }
        @if !shown.is_empty() {
            p.quiet { (found.len()) @if found.len() == 1 { " tool" } @else { " tools" } }
            ul.rows { @for tool in shown { (tool_row(&viewer, &tool.spec)) } }
            (pages)
        } @else if wanted.is_empty() && wanted_risk.is_none() && wanted_tag.is_none() {
            (empty("You have no tools here", &html! { "None is published yet, or you lack their scopes. Search for a tool's exact name to learn why." }))
        } @else {
            (empty("No tool of yours matches", &html! { "Try other words, or any risk and tag." }))
        }
    };
    Ok(viewer.page(Section::Tools, "Tools", &content))
}

/// Returns the viewer's tools that match `query`, ranked as a search view would. With no query, returns all by name.
async fn matching(Viewer { tenant, caller, .. }: &Viewer, query: &str) -> Result<Vec<Arc<ServedTool>>, HttpError> {
    if query.is_empty() {
        let listing = || tenant.listed_for(tenant.whole(), caller).cloned().collect();
        Ok(tenant.capacity.cpu_queue.offload_if(tenant.is_listing_heavy(), listing).await?)
    } else if query.chars().count() > MAX_QUERY_CHARACTERS {
        Err(HttpError::new(StatusCode::BAD_REQUEST, format!("A search may have {MAX_QUERY_CHARACTERS} characters.")))
    } else {
        Ok(tenant.search(tenant.whole(), caller, query, usize::MAX).await?.tools)
    }
}

/// Returns the search text as a tool name, if it looks like one that the results lack. The page links to that name
/// whether or not such a tool exists.
fn named_but_unlisted(wanted: &str, found: &[Arc<ServedTool>]) -> Option<String> {
    let name = wanted.replace('.', "_");
    let could_be_name = (1..=128).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    (could_be_name && found.iter().all(|tool| !tool.spec.published_name.eq_ignore_ascii_case(&name))).then_some(name)
}

fn tool_row(viewer: &Viewer, tool: &Tool) -> Markup {
    let first_line = tool.description.trim_start().lines().next().unwrap_or_default();
    let is_cut = first_line.chars().count() > SUMMARY_CHARACTERS;
    html! {
        li { a.row href=(viewer.url(&format!("/tools/{}", tool.published_name))) {
            div {
                strong { (tool.published_name) }
                small { (text(&format!("{first_line:.SUMMARY_CHARACTERS$}"))) @if is_cut { "…" } }
            }
            @if tool.deprecation.is_some() { (badge("warn", "Deprecated")) }
            small { (tool.version) }
            (risk(tool.risk))
        } }
    }
}
