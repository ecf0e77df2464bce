//! Shows what callers, authors and services wrote, so that it reads as exactly what it is.
//!
//! maud escapes markup. This also shows characters that are invisible, and keeps a text's direction from spreading.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::Value;
use toolberth_audit::{Outcome, OutcomeKind};
use toolberth_table::Risk;
use toolberth_table::text::mark_hidden;

use crate::backend::Ending;
use crate::runtime::now_ms;
use crate::writes::approval::{format_time, is_bulky, legible};

/// How many levels of JSON are laid out as nested lists. Deeper values are shown as JSON text, since a phone would have
/// no width left for them.
const MAX_INDENTS: usize = 4;

/// Renders untrusted text as HTML: escaped, with its direction isolated, and with invisible characters shown as
/// `U+XXXX`.
pub fn text(text: &str) -> Markup {
    let mut start = 0;
    let mut pieces = Vec::new();
    for ((at, _), (character, is_hidden)) in text.char_indices().zip(mark_hidden(text)) {
        if is_hidden || (character.is_control() && !matches!(character, '\n' | '\t')) {
            pieces.push((&text[start..at], character));
            start = at + character.len_utf8();
        }
    }
    html! {
        bdi {
            @for (visible, marked) in pieces { (visible) mark { (format!("U+{:04X}", u32::from(marked))) } }
            (text[start..])
        }
    }
}

/// Renders a display name, with the subject that it stands for, since anyone may choose any name.
pub fn person(name: Option<&str>, subject: &str) -> Markup {
    html! {
        strong { (text(name.unwrap_or(subject))) }
        @if name.is_some_and(|name| name != subject) { small { (text(subject)) } }
    }
}

/// Renders a JSON value as nested HTML lists, unless it is bulky. Quotes around each string tell `"7"` from `7`, and show where it ends.
pub fn value(json: &Value) -> Markup {
    render_json_at_depth(json, if is_bulky(json) { MAX_INDENTS } else { 0 })
}

/// Renders a value that lies `depth` levels deep. From [`MAX_INDENTS`] on, it is shown as JSON text.
fn render_json_at_depth(json: &Value, depth: usize) -> Markup {
    let value = |part: &Value| render_json_at_depth(part, depth + 1);
    html! {
        @match json {
            Value::Object(_) | Value::Array(_) if depth == MAX_INDENTS => pre { (legible(json)) },
            Value::Object(fields) if !fields.is_empty() => dl.fields {
                @for (name, field) in fields { dt { (text(name)) } dd { (value(field)) } }
            },
            Value::Array(items) if !items.is_empty() => ol.items { @for item in items { li { (value(item)) } } },
            Value::String(string) => q.string { (text(string)) },
            other => code.literal { (other.to_string()) },
        }
    }
}

/// Renders a call's arguments as nested HTML lists, or "None" if there are none.
pub fn arguments(json: &Value) -> Markup {
    if json.as_object().is_some_and(serde_json::Map::is_empty) {
        html! { p.quiet { "None" } }
    } else {
        value(json)
    }
}

/// Renders a tool's risk level as a coloured badge.
pub fn risk(risk: Risk) -> Markup {
    match risk {
        Risk::Read => badge("calm", "Read"),
        Risk::Write => badge("warn", "Write"),
        Risk::Destructive => badge("bad", "Destructive"),
    }
}

/// Renders a short coloured label. `tone` is its CSS class: calm, good, warn or bad.
pub fn badge(tone: &str, words: &str) -> Markup {
    html! { span.badge.(tone) { (text(words)) } }
}

/// Renders the state of a request, or the name of one of its steps, as a coloured badge.
pub fn outcome(name: &str) -> Markup {
    let tone = match name {
        "done" | "approved" | "confirmed" => "good",
        "pending" | "running" | "accepted" | "unknown" => "warn",
        "asked" | "expired" | "withdrawn" => "calm",
        _ => "bad",
    };
    badge(tone, name)
}

/// Renders an audit record's outcome as a coloured badge. One of a later release has no colour.
pub fn audit_outcome(name: &str) -> Markup {
    let tone = name.parse().map_or("calm", |outcome: Outcome| match (outcome, outcome.kind()) {
        (Outcome::Ok | Outcome::Approved | Outcome::Confirmed | Outcome::AccountLinked, _) => "good",
        (
            Outcome::Replayed
            | Outcome::Resumed
            | Outcome::Cancelled
            | Outcome::Expired
            | Outcome::Withdrawn
            | Outcome::SignedIn
            | Outcome::SessionEnded
            | Outcome::AccountUnlinked,
            _,
        ) => "calm",
        (
            Outcome::Denied
            | Outcome::SignInRefused
            | Outcome::LinkRefused
            | Outcome::RecordsLost
            | Outcome::ChainBroken,
            _,
        ) => "bad",
        (Outcome::Started | Outcome::StillRunning | Outcome::InputRequired, _)
        | (_, OutcomeKind::Deferred | OutcomeKind::Consent | OutcomeKind::Trial | OutcomeKind::Event) => "warn",
        (_, OutcomeKind::Allowed | OutcomeKind::Replayed | OutcomeKind::Refused) => "bad",
    });
    badge(tone, &name.replace('_', " "))
}

/// A duration for a table, or a dash if there is none.
pub fn milliseconds(duration: Option<f64>) -> String {
    match duration {
        None => "–".into(),
        Some(short @ ..10.0) => format!("{short:.1} ms"),
        Some(long) => format!("{long:.0} ms"),
    }
}

pub fn bytes(size: i64) -> String {
    if size < 10_000 { format!("{size} bytes") } else { format!("{} kB", (size + 500) / 1000) }
}

/// Says how a call has ended, without a full stop.
pub fn ending(ending: Ending) -> &'static str {
    match ending {
        Ending::NotSent(_) => "This call was not sent",
        Ending::Refused | Ending::NeedsInput => "The service has refused the call",
        Ending::Failed(_) => "The call has failed",
        Ending::Unknown(_) => "The outcome is unknown",
        Ending::Running => "The call was accepted, and may not have finished",
        Ending::Done | Ending::DoneWithoutAnswer => "The call has succeeded",
    }
}

/// Renders a time relative to now, such as `in 14 minutes`, with the exact time as its tooltip.
pub fn moment(unix_ms: u64) -> Markup {
    let seconds = Duration::from_millis(unix_ms.abs_diff(now_ms())).as_secs();
    let (count, unit) = match seconds {
        ..60 => (seconds, "second"),
        60..7200 => (seconds / 60, "minute"),
        7200..172_800 => (seconds / 3600, "hour"),
        _ => (seconds / 86_400, "day"),
    };
    let span = format!("{count} {unit}{}", if count == 1 { "" } else { "s" });
    let exact = format_time(unix_ms);
    html! { time datetime=(exact) title=(exact) { @if unix_ms > now_ms() { "in " (span) } @else { (span) " ago" } } }
}

/// Renders an RFC 3339 time in UTC to the second, such as `2026-01-02 03:04:05 UTC`.
pub fn utc(time: &str) -> Markup {
    html! { time datetime=(time) { (time.get(..19).unwrap_or(time).replace('T', " ")) " UTC" } }
}
