//! One call or record of the audit trail, as a row that opens to its details.

use maud::{Markup, html};
use serde_json::Value;
use toolberth_audit::export::SplitRecord;
use toolberth_audit::{Outcome, State};

use super::text::{self, audit_outcome, badge, bytes, milliseconds, person, text, utc, value};
use super::viewer::{Fields, Viewer};

const MAX_SHOWN_ARGUMENT_BYTES: usize = 16 << 10;

pub fn record_row(viewer: &Viewer, SplitRecord { fields: record, arguments }: &SplitRecord) -> Markup {
    let field = |name: &str| record[name].as_str();
    let what = match field("event") {
        Some("session") => field("application"),
        Some("account") => field("destination"),
        _ => field("tool"),
    };
    let mut all_fields = record.clone();
    if let Value::Object(fields) = &mut all_fields {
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
                        small { (verb_of_approver(record)) " by " (text(field("approver_name").unwrap_or(approver))) }
                    }
                }
                (verdict(record))
            }
            div {
                (facts(record))
                @if let Some(reason) = field("reason") { p.prose { (text(reason)) } }
                @if let Some(json) = arguments { (arguments_section(json.get())) }
                (links(viewer, record))
                details.more { summary { "All fields" } (value(&all_fields)) }
            }
        } }
    }
}

fn verb_of_approver(record: &Value) -> &'static str {
    let decision = record["consent"].as_str().or(record["outcome"].as_str()).and_then(|name| name.parse().ok());
    match decision {
        Some(Outcome::Denied) => "Denied",
        Some(Outcome::Withdrawn) => "Withdrawn",
        _ if record["event"] == "approval" && record["outcome"] != "expired" => "Decided",
        _ if record["caller"] == record["approver"] => "Confirmed",
        _ => "Approved",
    }
}

/// The badge for how a call stands. Until it has run, the decision on it says more than its outcome.
fn verdict(record: &Value) -> Markup {
    let outcome = record["outcome"].as_str().unwrap_or_default();
    let state = record["state"].as_str().and_then(|state| state.parse().ok());
    match (state, record["consent"].as_str().and_then(|consent| consent.parse().ok())) {
        (Some(State::Waiting), Some(consent @ (Outcome::Approved | Outcome::Confirmed)))
            if record["decision"] == "deferred" =>
        {
            badge("warn", &format!("{}, not run", consent.name()))
        }
        (Some(State::Refused), Some(consent @ (Outcome::Denied | Outcome::Withdrawn | Outcome::Expired))) => {
            audit_outcome(consent.name())
        }
        _ => audit_outcome(outcome),
    }
}

/// Renders who did what and how it ended, with only the facts that the record has.
fn facts(record: &Value) -> Markup {
    let field = |name: &str| record[name].as_str();
    let fact = |title: &str, content: Markup| html! { div { dt { (title) } dd { (content) } } };
    let named = |title: &str, name: &str, id: &str| field(id).map(|id| fact(title, person(field(name), id)));
    let plain = |title: &str, name: &str| field(name).map(|words| fact(title, html! { strong { (text(words)) } }));
    let on_trial = |title: &str, name: &str| {
        let rules: Vec<&str> = record[name].as_array()?.iter().filter_map(Value::as_str).collect();
        Some(fact(title, html! { strong { (text(&rules.join(", "))) } }))
    };
    let tool = field("version").map(|version| {
        fact(
            "Risk and version",
            html! {
                strong { (text(field("risk").unwrap_or_default())) ", version " (text(version)) }
                @if let Some(resource) = field("resource") { small { (text(resource)) } }
            },
        )
    });
    let answer = field("ending").map(|ending| {
        fact("At the service", html! {
            strong { (text(&ending.replace('_', " "))) @if let Some(status) = record["backend_status"].as_u64() { ", HTTP " (status) } }
            small {
                (milliseconds(record["duration_ms"].as_f64()))
                @if let Some(size) = record["answer_bytes"].as_i64() { ", answer of " (bytes(size)) }
            }
        })
    });
    let misfit = field("constraint").map(|constraint| {
        fact("Invalid argument", html! { strong { (text(field("argument").unwrap_or("Not named"))) } small { "breaks " (text(constraint)) } })
    });
    let all = [
        named("Caller", "caller_name", "caller"),
        named("Through", "application", "client"),
        tool,
        plain("View", "view"),
        field("asked").map(|time| fact("First asked", html! { strong { (utc(time)) } })),
        named(&format!("{} by", verb_of_approver(record)), "approver_name", "approver"),
        plain("Ended by", "by"),
        answer,
        misfit,
        plain("Block", "block"),
        plain("Rule", "rule"),
        plain("Guard", "guard"),
        on_trial("On trial, would refuse", "would_refuse"),
        on_trial("On trial, would require consent", "would_require"),
        plain("Call id", "call_id"),
    ];
    html! { @if all.iter().any(Option::is_some) { dl.facts { @for fact in all.into_iter().flatten() { (fact) } } } }
}

fn arguments_section(json: &str) -> Markup {
    html! {
        p { strong { "Arguments" } }
        @if json.len() <= MAX_SHOWN_ARGUMENT_BYTES { (text::arguments(&serde_json::from_str(json).unwrap_or_default())) } @else {
            p.quiet { "The arguments have " (json.len()) " bytes. This is their start; an export has them whole." }
            pre { (text(&json[..json.floor_char_boundary(MAX_SHOWN_ARGUMENT_BYTES)])) }
        }
    }
}

/// Links to the request, and from a call to its records or from a record to its call.
fn links(viewer: &Viewer, record: &Value) -> Markup {
    let tie = ["request", "call_id"].into_iter().find_map(|field| Some((field, record[field].as_str()?)));
    let is_call = record.get("state").is_some();
    let search = |tie: (&str, &str)| Fields::parse(b"").link(&[], &[tie, ("raw", if is_call { "1" } else { "" })]);
    html! {
        @if let Some(tie @ (field, id)) = tie {
            p.pages {
                @if field == "request" { a href=(viewer.url(&format!("/approvals/{id}"))) { "See its request" } }
                a href=(search(tie)) { @if is_call { "See its records" } @else { "See how it ended" } }
                @if let Some(wait) = record["resumed_by"].as_str() { a href=(search(("call_id", wait))) { "See the last wait for its job" } }
            }
        }
    }
}
