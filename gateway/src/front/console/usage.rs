//! The page that tells which tools are unused, fail or confuse models, and whom the rules on trial would have stopped.

use std::cmp::Reverse;

use axum::extract::RawQuery;
use axum::response::Response;
use maud::{Markup, html};
use toolberth_audit::{ToolUsage, TrialUsage, Usage};

use super::audit::{heading, require_reader, status_and_content, without_store};
use super::audit_form::{choice, namespace_choice, offered_times, paged, time_input};
use super::layout::{Section, empty};
use super::search::Trail;
use super::text::{bytes, milliseconds, person, text};
use super::viewer::{Fields, SignedInUser, Viewer};
use crate::front::web::HttpError;

const TOOLS_PER_PAGE: usize = 100;
const MAX_TRIAL_ROWS: usize = 100;
const DEFAULT_SINCE: &str = "30d";
/// The fields that choose the calls.
const FILTERS: [&str; 3] = ["namespace", "since", "until"];

pub async fn show(RawQuery(query): RawQuery, SignedInUser(viewer): SignedInUser) -> Response {
    if let Err(refusal) = require_reader(&viewer) {
        return *refusal;
    }
    let Some(trail) = Trail::of(&viewer) else { return without_store(&viewer) };
    let mut query = Fields::of_query(query);
    if query.trimmed("since").is_none() {
        query.set("since", DEFAULT_SINCE.into());
    }
    let (status, found) = status_and_content(report(&viewer, &trail, &query).await);
    let content = html! {
        (heading(&viewer, "Usage"))
        p.lead { "How each tool of " (viewer.tenant.name) " has been used." }
        form.card.filters role="search" {
            label { "Namespace" (namespace_choice(&viewer, &query)) }
            label { "Since (UTC)" (time_input(&query, "since", DEFAULT_SINCE)) }
            label { "Until (UTC)" (time_input(&query, "until", "Now")) }
            label { "Sort by" (choice(&query, "first", "most called", ["unused", "most_failed", "most_invalid", "slowest", "largest_answers"])) }
            button.main { "Show" }
            (offered_times())
        }
        (found)
    };
    viewer.page_with(status, Section::Audit, "Usage", &content)
}

async fn report(viewer: &Viewer, trail: &Trail, query: &Fields) -> Result<Markup, HttpError> {
    let filter = trail.filter(&query.only(&FILTERS))?;
    let tenant = &viewer.tenant;
    let mut known = tenant.capacity.cpu_queue.offload_if(true, || tenant.known_tools()).await?;
    known.retain(|tool| filter.namespace.as_ref().is_none_or(|namespace| *namespace == tool.namespace));
    let Usage { mut tools, trials } =
        trail.read(async |database| database.search(&filter).await?.usage(&known).await).await?;
    if tools.is_empty() {
        return Ok(empty("No tool is published or was called", &html! { "Try any namespace, or a longer period." }));
    }
    match query.get("first") {
        Some("unused") => tools.sort_by_key(|tool| tool.counts.calls),
        Some("most_failed") => tools.sort_by_key(|tool| Reverse(tool.counts.failures)),
        Some("most_invalid") => tools.sort_by_key(|tool| Reverse(tool.invalid_arguments)),
        Some("slowest") => tools
            .sort_by(|one, other| other.counts.mean_ms.unwrap_or(0.0).total_cmp(&one.counts.mean_ms.unwrap_or(0.0))),
        Some("largest_answers") => tools.sort_by_key(|tool| Reverse(tool.mean_answer_bytes)),
        _ => {}
    }
    let (shown, pages) = paged(&tools, TOOLS_PER_PAGE, query, &[&FILTERS[..], &["first"]].concat());
    let count = |is_among: fn(&ToolUsage) -> bool| tools.iter().filter(|tool| is_among(tool)).count();
    let first = |order: &str| query.link(&FILTERS, &[("first", order)]);
    Ok(html! {
        p {
            "Tools: " (tools.len()) " · "
            a href=(first("unused")) { "Unused: " (count(|tool| tool.counts.calls == 0)) } " · "
            a href=(first("most_failed")) { "With failures: " (count(|tool| tool.counts.failures > 0)) } " · "
            a href=(first("most_invalid")) { "With invalid arguments: " (count(|tool| tool.invalid_arguments > 0)) }
            @if !trials.is_empty() { " · " a href="#trials" { "Rules on trial" } }
        }
        div.card { table.stacked {
            thead { tr { @for title in ["Tool", "calls", "callers", "succeeded", "failed", "refused", "invalid arguments", "mean time", "longest", "mean answer"] { th { (title) } } } }
            tbody { @for tool in shown { (tool_row(viewer, query, tool)) } }
        } }
        (pages)
        @if !trials.is_empty() {
            h2 #trials { "Rules and guards on trial" }
            ul.rows { @for trial in trials.iter().take(MAX_TRIAL_ROWS) { (trial_row(trial)) } }
            @if trials.len() > MAX_TRIAL_ROWS { small { "These are " (MAX_TRIAL_ROWS) " of " (trials.len()) ". Choose a namespace, or run " code { "toolberth audit usage --trials" } "." } }
        }
    })
}

fn tool_row(viewer: &Viewer, query: &Fields, tool: &ToolUsage) -> Markup {
    let calls = |label: &str, count: i64, filter: (&str, &str)| {
        let search = query.link(&FILTERS, &[("tool", &tool.tool), ("namespace", &tool.namespace), filter]);
        html! { td data-label=(label) { @if count > 0 { a href=(viewer.url(&format!("/audit{search}"))) { (count) } } @else { "0" } } }
    };
    html! {
        tr {
            td { strong { (text(&tool.tool)) } small { (text(&tool.namespace)) @if tool.counts.calls == 0 { " · unused" } } }
            (calls("calls", tool.counts.calls, ("state", "")))
            (calls("callers", tool.callers, ("group", "caller")))
            (calls("succeeded", tool.counts.successes, ("state", "succeeded")))
            (calls("failed", tool.counts.failures, ("state", "failed")))
            (calls("refused", tool.counts.refusals, ("state", "refused")))
            (calls("invalid arguments", tool.invalid_arguments, ("outcome", "invalid_arguments")))
            td data-label="mean time" { (milliseconds(tool.counts.mean_ms)) }
            td data-label="longest" { (milliseconds(tool.longest_ms)) }
            td data-label="mean answer" { (tool.mean_answer_bytes.map_or("–".to_owned(), bytes)) }
        }
    }
}

fn trial_row(TrialUsage { rule, effect, tool, calls, callers, people, .. }: &TrialUsage) -> Markup {
    html! {
        li.row { div {
            strong { (text(rule)) }
            @if let Some(tool) = tool {
                @if effect.as_deref() == Some("would_require") { " would have required consent for " } @else { " would have refused " }
                (calls) @if *calls == 1 { " call" } @else { " calls" } " of " (text(tool)) ", by:"
                ul.people {
                    @for caller in people { li { (person(caller.name.as_deref(), &caller.subject)) small { "Calls: " (caller.calls) } } }
                    @if *callers > people.len() { li { "and " (callers - people.len()) " more" } }
                }
            } @else { " would have stopped no call." }
        } }
    }
}
