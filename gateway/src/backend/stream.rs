//! A streamed answer, gathered into one JSON array, since a tool has one result.

use std::fmt::Write;

use http::HeaderValue;
use serde::de::IgnoredAny;
use serde_json::json;
use toolberth_outbound::sse::{self, Event};

use super::shaping::{Shaping, Unshapable};

/// How an HTTP answer sets its items apart.
#[derive(Clone, Copy)]
pub enum Framing {
    Lines,
    Events,
}

impl Framing {
    pub fn of(content_type: Option<&HeaderValue>) -> Option<Self> {
        let essence = content_type?.as_bytes().split(|byte| *byte == b';').next()?.trim_ascii();
        let is = |media_type: &str| essence.eq_ignore_ascii_case(media_type.as_bytes());
        let lines = toolberth_table::LINE_STREAMS.into_iter().any(is).then_some(Self::Lines);
        lines.or(is(toolberth_table::EVENT_STREAM).then_some(Self::Events))
    }

    /// A stream that `is_cut` may end within an item, which is left out.
    pub fn gather(self, stream: &str, is_cut: bool, shaping: &Shaping) -> Result<String, Unshapable> {
        match self {
            Self::Lines => {
                let lines = stream.trim_start_matches('\u{feff}').split_inclusive('\n');
                let whole = lines.filter(|line| !is_cut || line.ends_with('\n')).map(str::trim);
                array(whole.filter(|line| !line.is_empty()).map(|line| item(line, shaping)))
            }
            Self::Events => array(sse::events(stream.as_bytes()).map(|event| event_object(&event, shaping))),
        }
    }
}

pub fn array(items: impl Iterator<Item = Result<String, Unshapable>>) -> Result<String, Unshapable> {
    let mut array = String::from("[");
    for item in items {
        array.extend([if array.len() > 1 { "," } else { "" }, &item?]);
    }
    Ok(array + "]")
}

/// JSON as it is, and other text as a string. A path of `redact` may be written for one item, or for the whole array.
fn item(text: &str, shaping: &Shaping) -> Result<String, Unshapable> {
    // Many streams end with this word, which hides nothing.
    if text == "[DONE]" || !shaping.redacts() && serde_json::from_str::<IgnoredAny>(text).is_err() {
        return Ok(json!(text).to_string());
    }
    shaping.failure(text.to_owned())
}

fn event_object(Event { name, id, data }: &Event, shaping: &Shaping) -> Result<String, Unshapable> {
    let mut object = String::from("{");
    for (key, value) in [("event", name), ("id", id)].into_iter().filter(|(_, value)| !value.is_empty()) {
        let _ = write!(object, r#""{key}":{},"#, json!(String::from_utf8_lossy(value)));
    }
    Ok(format!(r#"{object}"data":{}}}"#, item(&String::from_utf8_lossy(data), shaping)?))
}
