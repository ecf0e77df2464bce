//! The audit trail's page: a search, and its records or their counts.

use std::collections::{BTreeSet, HashSet};

use axum::extract::RawQuery;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use serde_json::Value;
use toolberth_audit::export::SplitRecord;
use toolberth_audit::{Filter, Grouping};
use url::form_urlencoded;

use super::layout::{Section, empty};
use super::search::{AuditPage, FILTER_FIELDS, Trail};
use super::text::{outcome, person, text, utc, value};
use super::viewer::{Fields, SignedInUser, Viewer};
use crate::front::web::HttpError;
use crate::telemetry::{Outcome, SessionEvent, TrialFinding};

const RECORDS_PER_PAGE: u32 = 50;
const MAX_SHOWN_ARGUMENT_BYTES: usize = 16 << 10;
/// The most rows in the table that counts calls by tool, caller or outcome.
const MAX_GROUPS: u32 = 100;
/// The outcomes of trial, approval and sign-in records, which the search form offers beside the outcomes of calls.
const NON_CALL_OUTCOMES: [&str; 10] = [
    TrialFinding::WOULD_REFUSE,
    TrialFinding::WOULD_REQUIRE,
    "approved",
    "denied",
    "confirmed",
    "withdrawn",
    "expired",
    SessionEvent::SIGNED_IN,
    SessionEvent::REFUSED,
    SessionEvent::ENDED,
];

/// Serves the audit trail page: the search form and its results.
pub async fn show(RawQuery(query): RawQuery, SignedInUser(viewer): SignedInUser) -> Response {
    let Some(trail) = Trail::of(&viewer) else { return without_store(&viewer) };
    let query = Fields::of_query(query);
    let (status, found) = match results(&viewer, &trail, &query).await {
        Ok(found) => (StatusCode::OK, found),
        Err(error) => (error.status, html! { p.card.bad role="alert" { (error.message) } }),
    };
    let content = html! {
        h1 { "Audit trail" }
        p.lead {
            @if viewer.may_read_whole_trail() { "Every call, decision and sign-in in " (viewer.tenant.name) "." }
            @else { "Your own calls" @if viewer.reviewer().check_scopes(None).is_ok() { ", and those that you have decided" } ". Reading everyone's takes the scope " code { (viewer.tenant.spec.audit.reader_scope()) } "." }
        }
        (search_form(&query))
        (found)
    };
    viewer.page_with(status, Section::Audit, "Audit trail", &content)
}

/// Renders the page that says that the gateway has no audit store, and how to set one up.
pub fn without_store(viewer: &Viewer) -> Response {
    let content = html! {
        h1 { "Audit trail" }
        div.card {
            p { strong { "This gateway has no audit store." } " It writes every record to its standard output, where the console cannot search." }
            p { "In a cluster, put the URL of a PostgreSQL database in a Secret, and name that in the chart's values:" }
            pre { "audit:\n  urlSecret: {name: audit-database, key: url}" }
            p { "With " code { "toolberth serve" } ", add " code { "--data DIR" } ", which keeps the trail in SQLite." }
        }
    };
    viewer.page(Section::Audit, "Audit trail", &content)
}

fn search_form(query: &Fields) -> Markup {
    let input = |field: &str, hint: &str| html! { input name=(field) value=[query.get(field)] placeholder=(hint); };
    let time = |field: &str, hint: &str| html! { input name=(field) value=[query.get(field)] placeholder=(hint) list="times" autocomplete="off"; };
    let choice = |field: &str, none: &str, names: BTreeSet<&str>| {
        html! {
            select name=(field) {
                option value="" { (none) }
                @for name in names { option value=(name) selected[query.get(field) == Some(name)] { (name.replace('_', " ")) } }
            }
        }
    };
    let has_more = ["until", "caller", "tool", "outcome", "call_id", "request", "group"]
        .iter()
        .any(|field| query.get(field).is_some());
    html! {
        form.card role="search" {
            div.filters {
                label.wide { "What was changed" (input("target", "Such as: delete order 7")) }
                label { "Person" (input("person", "Anyone")) }
                label { "Since (UTC)" (time("since", "Any time")) }
                button.main { "Search" }
            }
            details.more open[has_more] {
                summary { "More filters" }
                div.filters {
                    label { "Until (UTC)" (time("until", "Now")) }
                    label { "Tool" (input("tool", "")) }
                    label { "Outcome" (choice("outcome", "Any", Outcome::NAMES.iter().copied().chain(NON_CALL_OUTCOMES).collect())) }
                    label { "Call id" (input("call_id", "")) }
                    @if query.get("caller").is_some() { label { "Caller's subject" (input("caller", "")) } }
                    @if query.get("request").is_some() { label { "Request id" (input("request", "")) } }
                    label { "Count by" (choice("group", "Nothing", ["tool", "caller", "outcome"].into())) }
                }
            }
            datalist #times { @for time in ["1h", "today", "yesterday", "7d", "30d"] { option value=(time) {} } }
        }
    }
}

/// Returns the query string of the same audit search, with one field set to `value`.
fn query_string_with(query: &Fields, field: &str, value: &str) -> String {
    let kept = FILTER_FIELDS.into_iter().filter(|own| *own != field).filter_map(|own| Some((own, query.get(own)?)));
    format!(
        "?{}",
        form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).append_pair(field, value).finish()
    )
}

/// Runs the audit search in `query`, and renders a page of its records, or their counts if it asks for a grouping.
async fn results(viewer: &Viewer, trail: &Trail, query: &Fields) -> Result<Markup, HttpError> {
    let filter = trail.filter(query)?;
    let grouping = match query.get("group") {
        Some(field @ "tool") => Some((field, Grouping::Tool)),
        Some(field @ "caller") => Some((field, Grouping::Caller)),
        Some(field @ "outcome") => Some((field, Grouping::Outcome)),
        _ => None,
    };
    if let Some((field, grouping)) = grouping {
        return counts_table(trail, query, &filter, field, grouping).await;
    }
    let AuditPage { mut records, next } = trail.page(&filter, RECORDS_PER_PAGE).await?;
    // Hide a write's `started` record when its final record is listed, since it adds nothing. A `started` record with
    // no final one is a call whose gateway died.
    let mut ended = HashSet::new();
    records.retain(|SplitRecord { fields: record, .. }| {
        let is_first_seen = record["call_id"].as_str().is_none_or(|id| ended.insert(id.to_owned()));
        is_first_seen || record["outcome"] != "started"
    });
    let export = |format: &str| viewer.url(&format!("/audit/export{}", query_string_with(query, "format", format)));
    Ok(html! {
        @if records.is_empty() { (nothing_found()) } @else {
            ol.rows { @for record in &records { (record_row(record)) } }
            div.bar {
                span { "Export all that match: " a href=(export("csv")) { "CSV" } " or " a href=(export("jsonl")) { "JSON lines" } }
                @if let Some(before) = next { a href=(query_string_with(query, "before", &before.to_string())) { "Older" } }
            }
        }
    })
}

fn nothing_found() -> Markup {
    empty("No record matches", &html! { "Try fewer filters. A record appears a moment after its call." })
}

fn record_row(SplitRecord { fields: record, arguments }: &SplitRecord) -> Markup {
    let field = |name: &str| record[name].as_str();
    let what = match field("event") {
        Some("session") => field("application"),
        Some("account") => field("destination"),
        _ => field("tool"),
    };
    let arguments = arguments.as_ref().map(|arguments| arguments.get());
    let long_arguments = arguments.filter(|text| text.len() > MAX_SHOWN_ARGUMENT_BYTES);
    let mut details = record.clone();
    if long_arguments.is_none() {
        details["arguments"] = arguments.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    }
    if let Value::Object(fields) = &mut details {
        fields.retain(|_, value| !value.is_null());
    }
    html! {
        li { details {
            summary.row {
                small { (utc(field("time").unwrap_or_default())) }
                div {
                    strong { (text(what.unwrap_or("Audit trail"))) }
                    @if let Some(target) = field("target") { small { (text(target)) } }
                }
                div {
                    (text(field("caller_name").or(field("caller")).unwrap_or("No verified caller")))
                    @if let Some(approver) = field("approver") {
                        small {
                            @if field("event") == Some("approval") { "Decided by " }
                            @else if field("caller") == Some(approver) { "Confirmed by " }
                            @else { "Approved by " }
                            (text(field("approver_name").unwrap_or(approver)))
                        }
                    }
                }
                (outcome(field("outcome").unwrap_or_default()))
            }
            div {
                (value(&details))
                @if let Some(json) = long_arguments {
                    p.quiet { "The arguments have " (json.len()) " bytes. This is their start; an export has them whole." }
                    pre { (text(&json[..json.floor_char_boundary(MAX_SHOWN_ARGUMENT_BYTES)])) }
                }
                // Link a `started` record to its call's final record, which the filter or paging may have left out.
                @if let (Some("started"), Some(id)) = (field("outcome"), field("call_id")) {
                    p { a href=(query_string_with(&Fields::parse(b""), "call_id", id)) { "See how it ended" } }
                }
            }
        } }
    }
}

/// Renders a table of calls, failures and mean time for each tool, caller or outcome.
async fn counts_table(
    trail: &Trail,
    query: &Fields,
    filter: &Filter,
    field: &str,
    grouping: Grouping,
) -> Result<Markup, HttpError> {
    let counting = trail.read(async |database| {
        let mut named = Vec::new();
        for group in database.count(filter, grouping, MAX_GROUPS).await? {
            let name = if grouping == Grouping::Caller { database.caller_name(group.newest).await? } else { None };
            named.push((group, name));
        }
        Ok(named)
    });
    let groups = counting.await?;
    Ok(html! {
        @if groups.is_empty() { (nothing_found()) } @else {
            div.card { table {
                thead { tr { th { "By " (field) } th { "Calls" } th { "Failed" } th { "Mean time" } } }
                tbody { @for (group, name) in &groups { tr {
                    td {
                        @if group.key.is_empty() { "None" }
                        @else { a href=(query_string_with(query, field, &group.key)) { (person(name.as_deref(), &group.key)) } }
                    }
                    td { (group.calls) }
                    td { (group.failures) }
                    td { (group.mean_ms.map_or("–".to_owned(), |mean| format!("{mean:.0} ms"))) }
                } } }
            } }
            @if groups.len() == MAX_GROUPS as usize { small { "These are the " (MAX_GROUPS) " largest." } }
        }
    })
}
