//! What a call returns to the model, whatever the protocol revision.
//!
//! There is one constructor for each [`Ending`], and only those word what has become of the work.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::ending::{Cause, Ending};
use crate::runtime::Permit;

/// The warning to the model for a write that may or may not have taken effect.
pub const OUTCOME_UNKNOWN: &str = "The call may or may not have taken effect. Check before you repeat it.";
/// The warning to the model for work that the service has accepted, and may not have finished.
pub const ACCEPTED: &str = "The work was accepted, and may not have finished. Do not repeat the call; check its outcome before you rely on it.";
/// The marker that stands where truncated text was left out.
pub const CUT_MARK: &str = " [cut short]";
/// The most bytes of a service's response that an error result quotes.
const MAX_QUOTED_BYTES: usize = 4 << 10;

/// How a call ended, and what the model is shown of that.
#[derive(Debug)]
pub struct ToolResult {
    pub ending: Ending,
    pub content: Content,
    /// The content is a stream's items, or quotes them. The last may say how the work ended, so shortening keeps the end.
    pub is_stream: bool,
    pub retry_after: Option<Duration>,
    /// What the model must know beside the answer, such as where to find its next page.
    pub notes: Vec<String>,
    /// What an MCP server has put in its result's `_meta`.
    pub meta: BTreeMap<String, Box<RawValue>>,
    /// The permit for a large result's memory, held until the client has read the result.
    pub room: Option<Permit>,
    /// Set if this is the result of an earlier call, with any words to put before it.
    pub replay: Option<String>,
}

/// The content of a tool result: text, JSON, binary data or MCP content blocks. It is stored for replays, so its form
/// is part of the format of records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Text(String),
    /// Valid JSON. `structured` differs from the text only where clients would round a number.
    Json {
        text: String,
        structured: Option<String>,
    },
    Binary {
        media_type: String,
        base64: String,
    },
    /// The content blocks of an MCP server's result.
    Blocks {
        blocks: Vec<Value>,
        structured: Option<String>,
    },
}

impl Content {
    /// Its size as text, with binary data in base64.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Json { text, .. } | Self::Binary { base64: text, .. } => text.len(),
            Self::Blocks { blocks, structured } => {
                let texts = |block: &Value| {
                    ["/text", "/data", "/resource/text", "/resource/blob"]
                        .map(|place| block.pointer(place)?.as_str().map(str::len))
                };
                let of_blocks: usize = blocks.iter().flat_map(texts).flatten().sum();
                of_blocks.max(structured.as_ref().map_or(0, String::len))
            }
        }
    }
}

impl ToolResult {
    /// Makes a result with this ending, from content that already says how the call ended.
    pub fn new(ending: Ending, content: Content) -> Self {
        Self {
            ending,
            content,
            is_stream: false,
            retry_after: None,
            notes: Vec::new(),
            meta: BTreeMap::new(),
            room: None,
            replay: None,
        }
    }

    /// The result of a call that has succeeded, with its answer.
    pub fn done(content: Content) -> Self {
        Self::new(Ending::Done, content)
    }

    /// The result of a write that has succeeded, but whose answer cannot be shown, for `reason`. It is no error, since
    /// an error would make the model run the write again.
    pub fn done_without_answer(reason: &str) -> Self {
        Self::new(Ending::DoneWithoutAnswer, Content::Text(format!("Done: {reason} Do not repeat the call.")))
    }

    /// The result for work that was accepted and may not have finished: the gateway's own `words`, and a warning not to
    /// repeat the call.
    pub fn running(words: &str) -> Self {
        Self::new(Ending::Running, Content::Text(format!("{words}\n{ACCEPTED}")))
    }

    /// The result for work that was only accepted: the service's `answer`, with a note not to repeat the call.
    pub fn running_with(answer: Content) -> Self {
        Self { notes: vec![ACCEPTED.to_owned()], ..Self::new(Ending::Running, answer) }
    }

    /// The result of a call that the gateway has turned away. `words` are those of its refusal, which say that it did
    /// not run.
    pub fn refused_by_gateway(words: impl Into<String>) -> Self {
        Self::new(Ending::NotSent(Cause::Check), Content::Text(words.into()))
    }

    /// The error result of a call that never reached the service: "Not run", and the reason.
    pub fn not_sent(cause: Cause, reason: &str) -> Self {
        Self::new(Ending::NotSent(cause), Content::Text(format!("Not run: {reason}")))
    }

    /// The result of a call that did not succeed. The `advice` is left out where the outcome is unknown, since the
    /// model must check first.
    pub fn error(ending: Ending, problem: &str, advice: &str) -> Self {
        let advice = if matches!(ending, Ending::Unknown(_)) { OUTCOME_UNKNOWN } else { advice };
        Self::new(ending, Content::Text(format!("{problem} {advice}")))
    }

    /// The error result of a write that may or may not have taken effect.
    pub fn unknown(cause: Cause, problem: &str) -> Self {
        Self::error(Ending::Unknown(cause), problem, "")
    }

    /// Sets how long the client should wait before a retry. A wait would invite a retry, so it is left out where the
    /// outcome is unknown.
    pub fn asking_to_wait(self, wait: Option<Duration>) -> Self {
        Self { retry_after: wait.filter(|_| !matches!(self.ending, Ending::Unknown(_))), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.ending.is_error()
    }

    /// Appends an excerpt of the service's response `body` to the gateway's own message in this result.
    pub fn quoting(mut self, body: Option<&str>) -> Self {
        if let (Content::Text(text), Some(body)) = (&mut self.content, body) {
            text.push_str("\n\n");
            text.push_str(&excerpt(body, self.is_stream));
        }
        self
    }

    /// The excerpt of the service's response that [`Self::quoting`] has appended to this result.
    pub fn quoted(&self) -> Option<&str> {
        let Content::Text(text) = &self.content else { return None };
        text.split_once("\n\n").map(|(_, quoted)| quoted)
    }
}

/// Truncates a service's text for quoting, to its start, or with `keeps_end` to its start and its end.
///
/// A guard sees only the excerpt, and would not know half of a secret. So a word or a PEM block that is cut is left out.
pub fn excerpt(words: &str, keeps_end: bool) -> String {
    const PEM_BEGIN: &str = "-----BEGIN ";
    const PEM_END: &str = "-----END ";
    if words.len() <= MAX_QUOTED_BYTES {
        return words.to_owned();
    }
    let is_in_word = |character: char| character.is_ascii_graphic() && !r#"",[]{}<>"#.contains(character);
    let end_bytes = if keeps_end { MAX_QUOTED_BYTES / 2 } else { 0 };
    // The mark counts too, so that an excerpt of an excerpt is the same.
    let start_bytes = MAX_QUOTED_BYTES - end_bytes - CUT_MARK.len() - 1;
    let start = words[..words.floor_char_boundary(start_bytes)].trim_end_matches(is_in_word);
    let is_closed = |block: &str| block.split_once(PEM_END).is_some_and(|(_, label)| label.contains("-----"));
    let unclosed = start.rfind(PEM_BEGIN).filter(|begin| !is_closed(&start[*begin..]));
    let start = start[..unclosed.unwrap_or(start.len())].trim_end();

    let end = words[words.ceil_char_boundary(words.len() - end_bytes)..].trim_start_matches(is_in_word);
    let unopened = end.find(PEM_END).filter(|close| !end[..*close].contains(PEM_BEGIN));
    let end = end[unopened.unwrap_or(0)..].trim_start();
    format!("{start}{CUT_MARK}{}{end}", if keeps_end { " " } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_has_all_of_a_secret_or_none_of_it() {
        let pem = format!("-----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----", "ZZZZ\n".repeat(8));
        for secret in ["ghp_ZZZZZZZZZZZZ", "postgres://ZZ:ZZZZ@ZZ/db", &pem] {
            for before in 0..MAX_QUOTED_BYTES + 200 {
                let padding = |bytes: usize| "é ".repeat(bytes / 3) + &" ".repeat(bytes % 3);
                let text = padding(before) + secret + " " + &padding(MAX_QUOTED_BYTES + 200 - before);
                for quoted in [excerpt(&text, false), excerpt(&text, true)] {
                    assert!(!quoted.replace(secret, "").contains('Z'), "{secret} after {before} bytes");
                    assert!(quoted.len() > MAX_QUOTED_BYTES - 200);
                    assert_eq!(excerpt(&quoted, false), quoted);
                }
            }
        }
    }

    #[test]
    fn an_excerpt_of_json_or_xml_without_spaces_is_nearly_as_long_as_it_may_be() {
        for text in [format!("[{}0]", "12345,".repeat(2000)), "<id>7</id>".repeat(2000)] {
            assert!(excerpt(&text, false).len() > MAX_QUOTED_BYTES - 50);
        }
    }
}
