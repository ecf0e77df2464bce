//! The form that searches the audit trail, and the fields that the pages beside it share.

use std::collections::BTreeSet;

use maud::{Markup, html};
use toolberth_audit::{Outcome, State};

use super::search::FILTER_FIELDS;
use super::viewer::{Fields, Viewer};

/// The fields that are always in view.
const MAIN_FIELDS: [&str; 3] = ["text", "person", "since"];
/// Past this many tools, the field offers no names, since they would make up most of the page.
const MAX_OFFERED_TOOLS: usize = 1000;

pub fn search_form(viewer: &Viewer, query: &Fields) -> Markup {
    let has_more =
        FILTER_FIELDS.iter().chain(&["group"]).any(|field| !MAIN_FIELDS.contains(field) && query.get(field).is_some());
    let outcomes: BTreeSet<&str> = Outcome::ALL.iter().map(|outcome| outcome.name()).collect();
    let routes = &viewer.tenant.routes;
    html! {
        form.card role="search" {
            div.filters {
                label.wide { "Tool, path or argument" (input(query, "text", "Such as: refund A-77")) }
                label { "Person" (input(query, "person", "Anyone")) }
                label { "Since (UTC)" (time_input(query, "since", "Any time")) }
                button.main { "Search" }
            }
            details.more open[has_more] {
                summary { "More filters" }
                div.filters.grid {
                    label { "Until (UTC)" (time_input(query, "until", "Now")) }
                    label { "Tool" input name="tool" value=[query.get("tool")] list="tools" autocomplete="off"; }
                    label { "Namespace" (input(query, "namespace", "")) }
                    label { "Risk" (risk_choice(query)) }
                    label { "Application" (input(query, "client", "")) }
                    label { "Path of a write" (input(query, "target", "delete order 7")) }
                    label { "State" (choice(query, "state", "Any", State::OF_CALLS.map(State::name))) }
                    label { "Outcome" (choice(query, "outcome", "Any", outcomes)) }
                    label { "Call id" (input(query, "call_id", "")) }
                    @for (field, words) in [("subject", "Person's subject"), ("caller", "Caller's subject"), ("request", "Request id")] {
                        @if query.get(field).is_some() { label { (words) (input(query, field, "")) } }
                    }
                    label { "Show" select name="raw" {
                        option value="" { "Calls" }
                        option value="1" selected[query.get("raw").is_some()] { "All records, with sign-ins" }
                    } }
                    label { "Count by" (choice(query, "group", "Nothing", ["tool", "caller", "outcome"])) }
                }
            }
            (offered_times())
            datalist #tools {
                @if viewer.may_read_whole_trail() && routes.len() <= MAX_OFFERED_TOOLS { @for name in routes.keys() { option value=(name) {} } }
            }
        }
    }
}

pub fn input(query: &Fields, field: &str, hint: &str) -> Markup {
    html! { input name=(field) value=[query.get(field)] placeholder=(hint); }
}

/// A field for a time. Its form needs [`offered_times`] once.
pub fn time_input(query: &Fields, field: &str, hint: &str) -> Markup {
    html! { input name=(field) value=[query.get(field)] placeholder=(hint) list="times" autocomplete="off"; }
}

pub fn offered_times() -> Markup {
    html! { datalist #times { @for time in ["1h", "today", "yesterday", "7d", "30d"] { option value=(time) {} } } }
}

/// A list to choose one of `names` from. `none` stands for no choice.
pub fn choice<'a>(query: &Fields, field: &str, none: &str, names: impl IntoIterator<Item = &'a str>) -> Markup {
    html! {
        select name=(field) {
            option value="" { (none) }
            @for name in names { option value=(name) selected[query.get(field) == Some(name)] { (name.replace('_', " ")) } }
        }
    }
}

pub fn risk_choice(query: &Fields) -> Markup {
    choice(query, "risk", "Any", ["Read", "Write", "Destructive"])
}

/// The namespaces that have tools in the viewer's tenant. It is only for those who may know of all tools.
pub fn namespace_choice(viewer: &Viewer, query: &Fields) -> Markup {
    let published = viewer.tenant.all_routes().map(|route| &*route.tool.namespace);
    choice(query, "namespace", "Any", published.chain(query.get("namespace")).collect::<BTreeSet<_>>())
}

/// The part of `items` that the query's `from` asks for, and the bar with the links to the other parts.
pub fn paged<'a, T>(items: &'a [T], length: usize, query: &Fields, kept: &[&str]) -> (&'a [T], Markup) {
    let last_start = items.len().saturating_sub(1) / length * length;
    let start = query.get("from").and_then(|from| from.parse().ok()).unwrap_or(0).min(last_start);
    let shown = &items[start..items.len().min(start + length)];
    let from = |place: usize| query.link(kept, &[("from", &place.to_string())]);
    let bar = html! {
        div.bar {
            small { (start + 1) " to " (start + shown.len()) " of " (items.len()) }
            span.pages {
                @if start > 0 { a href=(from(start.saturating_sub(length))) { "Previous" } }
                @if start + shown.len() < items.len() { a href=(from(start + length)) { "Next" } }
            }
        }
    };
    (shown, bar)
}
