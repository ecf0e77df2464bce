//! Reads server-sent events, and the JSON-RPC messages of an MCP answer, whether it is one JSON body or a stream of those.

use crate::AnswerBody;

use std::collections::VecDeque;

use http::Response;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("a message is too large")]
    TooLarge,
    #[error("there is no room for the answer")]
    NoRoom,
    #[error("the answer broke off")]
    Broken,
}

pub struct Messages {
    body: Option<AnswerBody>,
    is_stream: bool,
    parser: Parser,
}

impl Messages {
    pub fn new(response: Response<AnswerBody>, max_message_bytes: usize) -> Self {
        let content_type = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase());
        let is_stream = content_type.is_some_and(|value| value.starts_with(b"text/event-stream"));
        Self { body: Some(response.into_body()), is_stream, parser: Parser::new(max_message_bytes) }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, ReadError> {
        self.next_within(&|_| true).await
    }

    pub async fn next_within(
        &mut self,
        has_room: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Option<Vec<u8>>, ReadError> {
        while self.parser.events.is_empty()
            && let Some(body) = &mut self.body
        {
            let Some(frame) = body.frame().await else {
                self.body = None;
                return Ok(
                    Some(std::mem::take(&mut self.parser.line)).filter(|whole| !self.is_stream && !whole.is_empty())
                );
            };
            let Ok(bytes) = frame.map_err(|_| ReadError::Broken)?.into_data() else { continue };
            if !has_room(bytes.len()) {
                return Err(ReadError::NoRoom);
            }
            if self.is_stream { self.parser.feed(&bytes)? } else { self.parser.extend_line(&bytes)? }
        }
        Ok(self.parser.events.pop_front().map(|event| event.data))
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    /// Empty where the event has none.
    pub name: Vec<u8>,
    pub id: Vec<u8>,
    pub data: Vec<u8>,
}

/// The whole events of a stream that has been read. One without data is none, and neither is one that has not ended.
pub fn events(stream: &[u8]) -> impl Iterator<Item = Event> {
    let mut parser = Parser::new(usize::MAX);
    stream.chunks(4 << 10).flat_map(move |chunk| {
        parser.feed(chunk).expect("there is no limit");
        std::mem::take(&mut parser.events)
    })
}

struct Parser {
    limit: usize,
    line: Vec<u8>,
    event: Event,
    after_carriage_return: bool,
    events: VecDeque<Event>,
}

impl Parser {
    fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), event: Event::default(), after_carriage_return: false, events: VecDeque::new() }
    }

    fn extend_line(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        if self.event.data.len() + self.line.len() + bytes.len() > self.limit {
            return Err(ReadError::TooLarge);
        }
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    fn feed(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            if std::mem::replace(&mut self.after_carriage_return, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            match piece {
                [text @ .., b'\n' | b'\r'] => {
                    self.extend_line(text)?;
                    self.end_line();
                }
                text => self.extend_line(text)?,
            }
        }
        Ok(())
    }

    fn end_line(&mut self) {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        let field = |name: &[u8]| line.strip_prefix(name).map(|value| value.strip_prefix(b" ").unwrap_or(value));
        if let Some(value) = field(b"data:") {
            self.event.data.extend([value, b"\n"].concat());
        } else if let Some(name) = field(b"event:") {
            self.event.name = name.to_vec();
        } else if let Some(id) = field(b"id:") {
            self.event.id = id.to_vec();
        } else if line.is_empty() {
            let mut event = std::mem::take(&mut self.event);
            event.data.pop();
            self.events.extend(Some(event).filter(|event| !event.data.is_empty()));
        }
        self.line.clear();
    }
}

/// For fuzzers: the events are the same wherever the first byte says to cut the rest.
#[doc(hidden)]
pub fn check_any_stream(input: &[u8]) {
    let Some((size, stream)) = input.split_first() else { return };
    let read = |size: usize| {
        let mut parser = Parser::new(256);
        stream.chunks(size).try_for_each(|chunk| parser.feed(chunk)).map(|()| parser.events)
    };
    assert_eq!(read(usize::from(*size) + 1), read(usize::MAX));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_wherever_the_stream_is_cut() {
        let stream =
            "\u{feff}data: a\r\ndata:b\r\n\r\n: comment\n\nid: 1\ndata:\n\nevent: message\rdata: c\r\rdata: unfinished"
                .as_bytes();
        for cut in 0..stream.len() {
            let mut parser = Parser::new(100);
            parser.feed(&stream[..cut]).and_then(|()| parser.feed(&stream[cut..])).unwrap();
            let event = |name: &str, data: &str| Event { name: name.into(), id: Vec::new(), data: data.into() };
            assert_eq!(parser.events, [event("", "a\nb"), event("message", "c")], "cut at {cut}");
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        assert_eq!(Parser::new(100).feed("data: x\n".repeat(100).as_bytes()), Err(ReadError::TooLarge));
    }
}
