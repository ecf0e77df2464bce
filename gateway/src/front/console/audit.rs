//! The audit trail's page: a search, and the calls or records that it finds, or their counts.

use axum::extract::RawQuery;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use toolberth_audit::{AuditError, Filter, Group, Grouping, Person, Search, State};

use super::audit_form::search_form;
use super::audit_row::record_row;
use super::layout::{Section, empty};
use super::search::{AuditPage, FILTER_FIELDS, Start, Trail};
use super::text::{milliseconds, person, text};
use super::viewer::{Fields, SignedInUser, Viewer};
use crate::call;
use crate::front::web::HttpError;

const ROWS_PER_PAGE: u32 = 50;
/// The most rows in the table that counts calls by tool, caller or outcome.
const MAX_GROUPS: u32 = 100;
const MAX_PEOPLE: u32 = 20;

/// Serves the audit trail page: the search form and its results.
pub async fn show(RawQuery(query): RawQuery, SignedInUser(viewer): SignedInUser) -> Response {
    let Some(trail) = Trail::of(&viewer) else { return without_store(&viewer) };
    let query = Fields::of_query(query);
    let (status, found) = status_and_content(results(&viewer, &trail, &query).await);
    let content = html! {
        (heading(&viewer, "Audit trail"))
        p.lead {
            @if viewer.may_read_whole_trail() { "Everyone's calls in " (viewer.tenant.name) "." }
            @else { "Your own calls" @if viewer.reviewer().check_scopes(None).is_ok() { ", and those that you have decided" } ". Reading everyone's takes the scope " code { (viewer.tenant.spec.audit.reader_scope()) } "." }
        }
        (search_form(&viewer, &query))
        (found)
    };
    viewer.page_with(status, Section::Audit, "Audit trail", &content)
}

/// The status of a page with a form, and what stands below that form: its results, or why there are none.
pub fn status_and_content(results: Result<Markup, HttpError>) -> (StatusCode, Markup) {
    match results {
        Ok(found) => (StatusCode::OK, found),
        Err(error) => (error.status, html! { p.card.bad role="alert" { (error.message) } }),
    }
}

/// Renders the title of a page of this section, with links to its other pages for those who may read them.
pub fn heading(viewer: &Viewer, title: &str) -> Markup {
    html! {
        @if viewer.may_read_whole_trail() {
            nav.tabs aria-label="Audit" {
                @for (page, words) in [("/audit", "Audit trail"), ("/access", "Access"), ("/usage", "Usage")] {
                    a href=(viewer.url(page)) aria-current=[(words == title).then_some("page")] { (words) }
                }
            }
        }
        h1 { (title) }
    }
}

/// Fails with the page for a viewer who may not read the whole trail.
pub fn require_reader(viewer: &Viewer) -> Result<(), Box<Response>> {
    if viewer.may_read_whole_trail() {
        return Ok(());
    }
    let words = format!("This page takes the scope {}.", viewer.tenant.spec.audit.reader_scope());
    Err(Box::new(viewer.problem(
        Section::Audit,
        "This page is for auditors",
        &HttpError::new(StatusCode::FORBIDDEN, words),
    )))
}

/// Renders the page that says that the gateway has no audit store, and how to set one up.
pub fn without_store(viewer: &Viewer) -> Response {
    let content = html! {
        (heading(viewer, "Audit trail"))
        div.card {
            p { strong { "This gateway has no audit store." } " It writes every record to its standard output, where the console cannot search." }
            p { "In a cluster, put the URL of a PostgreSQL database in a Secret, and name that in the chart's values:" }
            pre { "audit:\n  urlSecret: {name: audit-database, key: url}" }
            p { "With " code { "toolberth serve" } ", add " code { "--data DIR" } ", which keeps the trail in SQLite." }
        }
    };
    viewer.page(Section::Audit, "Audit trail", &content)
}

/// Runs the search in `query`. If it names no tool exactly and finds nothing, it is run again for the names that contain that.
async fn results(viewer: &Viewer, trail: &Trail, query: &Fields) -> Result<Markup, HttpError> {
    if let Some(found) = run_search(viewer, trail, query).await? {
        return Ok(found);
    }
    let is_known = |tool: &str| {
        call::check_access(&viewer.call_request(tool)).is_ok()
            || (viewer.may_read_whole_trail() && viewer.tenant.routes.contains_key(tool))
    };
    if let Some(tool) = query.trimmed("tool").filter(|tool| !tool.contains('*') && !is_known(tool)) {
        let mut wider = query.only(&[&FILTER_FIELDS[..], &["group"]].concat());
        wider.set("tool", format!("*{tool}*"));
        if let Some(found) = run_search(viewer, trail, &wider).await? {
            return Ok(
                html! { p.card role="status" { "These are of the tools whose names contain " strong { (text(tool)) } "." } (found) },
            );
        }
    }
    let policy = &viewer.tenant.spec.audit;
    let unrecorded = match (policy.keeps_arguments_of_writes, policy.keeps_arguments_of_reads) {
        _ if query.trimmed("text").is_none() => None,
        (false, _) => Some("arguments"),
        (true, false) => Some("arguments of reads"),
        (true, true) => None,
    };
    Ok(empty(
        "Nothing matches",
        &html! {
            @if let Some(what) = unrecorded {
                "That may be because this tenant records no " (what) ", unless a tool asks for that. Then only the tool's name and the path are searched. "
            }
            @if query.trimmed("text").is_some() { (Filter::UNRECORDED_ARGUMENTS) " " }
            @if FILTER_FIELDS.iter().any(|field| query.get(field).is_some()) { "Try fewer filters. " }
            "A call appears a moment after it is made."
        },
    ))
}

/// Renders a page of what a search finds, or its counts if it asks for a grouping. `None` if it finds nothing.
async fn run_search(viewer: &Viewer, trail: &Trail, query: &Fields) -> Result<Option<Markup>, HttpError> {
    let filter = trail.filter(query)?;
    let number = |field: &str| query.get(field).and_then(|number| number.parse().ok());
    let start = number("before").map(Start::Before).or(number("after").map(Start::After)).unwrap_or(Start::Newest);
    let field = query.get("group").filter(|field| ["tool", "caller", "outcome"].contains(field));
    if field.is_some() && filter.is_raw {
        return Err(HttpError::new(
            StatusCode::BAD_REQUEST,
            "Only calls are counted. Show calls, or count by nothing.",
        ));
    }
    trail
        .read(async |database| {
            let mut search = database.search(&filter).await?;
            let found = match field {
                Some(field) => counts_table(&mut search, query, field, filter.is_for_records()).await?,
                None => list(viewer, query, &trail.page(&mut search, start, ROWS_PER_PAGE).await?),
            };
            let Some(found) = found else { return Ok(None) };
            let people = search.people(MAX_PEOPLE + 1).await?;
            Ok(Some(html! { (people_card(query, &filter, &people)) (found) }))
        })
        .await
}

fn list(viewer: &Viewer, query: &Fields, AuditPage { records, older, newer }: &AuditPage) -> Option<Markup> {
    let export =
        |format: &str| viewer.url(&format!("/audit/export{}", query.link(&FILTER_FIELDS, &[("format", format)])));
    let page = |field: &str, number: &i64| query.link(&FILTER_FIELDS, &[(field, &number.to_string())]);
    (!records.is_empty() || older.is_some()).then(|| html! {
        ol.rows { @for record in records { (record_row(viewer, record)) } }
        div.bar {
            span { "Export all that match: " a href=(export("csv")) { "CSV" } " or " a href=(export("jsonl")) { "JSON lines" } }
            span.pages {
                @if let Some(number) = newer { a href=(page("after", number)) { "Newer" } }
                @if let Some(number) = older { a href=(page("before", number)) { "Older" } }
            }
        }
    })
}

/// Says whom the field "Person" has matched, unless that is just the subject that was typed.
fn people_card(query: &Fields, filter: &Filter, people: &[Person]) -> Markup {
    let kept = [&FILTER_FIELDS[..], &["group"]].concat();
    html! {
        @if people.iter().any(|person| Some(&person.subject) != filter.person.as_ref()) {
            div.card.warn[people.len() > 1] role="status" {
                p { @match people.len() {
                    1 => "One person matches:",
                    many if many > MAX_PEOPLE as usize => { "More than " (MAX_PEOPLE) " people match. Choose one, or type more of the name:" },
                    several => { (several) " people match. Choose one:" },
                } }
                ul.people { @for Person { subject, name, .. } in people.iter().take(MAX_PEOPLE as usize) {
                    li { a href=(query.link(&kept, &[("person", ""), ("subject", subject)])) { (person(name.as_deref(), subject)) } }
                } }
            }
        }
    }
}

/// Renders a table of the calls of each tool, caller or outcome. Each count leads to the calls behind it.
async fn counts_table(
    search: &mut Search<'_>,
    query: &Fields,
    field: &str,
    are_records: bool,
) -> Result<Option<Markup>, AuditError> {
    let grouping = match field {
        "caller" => Grouping::Caller,
        "tool" => Grouping::Tool,
        _ => Grouping::Outcome,
    };
    let groups = search.count_with_names(grouping, MAX_GROUPS + 1).await?;
    // No filter stands for an empty key, and one with a star would be taken for a pattern.
    let has_list = |group: &Group| !group.key.is_empty() && (field != "tool" || !group.key.contains('*'));
    let (counted, states) = if are_records { ("records", &[][..]) } else { ("calls", &State::OF_CALLS[..]) };
    Ok((!groups.is_empty()).then(|| html! {
        div.card { table.stacked {
            thead { tr { th { "By " (field) } th { (counted) } @for state in states { th { (state.name()) } } @if !are_records { th { "mean time" } } } }
            tbody { @for (group, name) in groups.iter().take(MAX_GROUPS as usize) { tr {
                td {
                    @if has_list(group) { a href=(query.link(&FILTER_FIELDS, &[(field, &group.key)])) { (person(name.as_deref(), &group.key)) } }
                    @else if group.key.is_empty() { "None" } @else { (text(&group.key)) }
                }
                td data-label=(counted) { (group.calls) }
                @for state in states { td data-label=(state.name()) {
                    @let count = group.count_of(*state);
                    @if count > 0 && has_list(group) { a href=(query.link(&FILTER_FIELDS, &[(field, &group.key), ("state", state.name())])) { (count) } }
                    @else { (count) }
                } }
                @if !are_records { td data-label="mean time" { (milliseconds(group.mean_ms)) } }
            } } }
        } }
        @if groups.len() > MAX_GROUPS as usize { small { "These are the " (MAX_GROUPS) " largest." } }
    }))
}
