//! The result of a call that a person has made from a tool's page.

use maud::{Markup, html};
use serde_json::Value;

use super::text::{self, text};
use super::viewer::Viewer;
use crate::backend::{Content, Ending, ToolResult};
use crate::front::web::for_people;
use crate::telemetry::CallId;

const MAX_SHOWN_RESULT_BYTES: usize = 64 << 10;

/// Renders the result of a trial call, with a link to its audit record.
pub fn result_card(viewer: &Viewer, result: &ToolResult, call_id: CallId) -> Markup {
    let body = match &result.content {
        // Pretty-print JSON only if it has no `structured` form. If it has one, parsing would round a number in it.
        Content::Json { text, structured: None } if text.len() <= MAX_SHOWN_RESULT_BYTES => {
            serde_json::from_str::<Value>(text).map_or_else(|_| text.clone(), |json| format!("{json:#}"))
        }
        Content::Text(text) | Content::Json { text, .. } => text.clone(),
        Content::Binary { media_type, base64 } => {
            format!("About {} bytes of {media_type}, which are not shown.", base64.len() / 4 * 3)
        }
        Content::Blocks { blocks, .. } => {
            let each = blocks.iter().map(|block| {
                block["text"].as_str().map_or_else(|| format!("(A block of the type {})", block["type"]), str::to_owned)
            });
            each.collect::<Vec<_>>().join("\n\n")
        }
    };
    let tone = match result.ending {
        Ending::NotSent(_) | Ending::Refused | Ending::NeedsInput | Ending::Failed(_) => "bad",
        Ending::Unknown(_) | Ending::Running => "warn",
        Ending::Done | Ending::DoneWithoutAnswer => "good",
    };
    let body = if tone == "good" { body } else { for_people(&body) };
    html! {
        div.card.(tone) role="status" {
            p { strong { (text::ending(result.ending)) } }
            @if result.replay.is_some() { p { "This is the result of the same call before. It was not run again." } }
            pre.result tabindex="0" { (text(&body[..body.floor_char_boundary(MAX_SHOWN_RESULT_BYTES)])) }
            @if body.len() > MAX_SHOWN_RESULT_BYTES { p.quiet { "Only the first 64 KiB are shown." } }
            @for note in &result.notes { p.prose { (text(&for_people(note))) } }
            small { a href="#try" { "Back to the form" } " · Call " a href=(viewer.url(&format!("/audit?call_id={}", call_id.as_str()))) { (call_id.as_str()) } }
        }
    }
}
