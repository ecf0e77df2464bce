//! Reads the JSON-RPC messages of an MCP answer, whether it is one JSON body or a stream of server-sent events.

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
        Ok(self.parser.events.pop_front())
    }
}

/// Collects the data of each event. Names, ids and comments mean nothing to MCP here.
struct Parser {
    limit: usize,
    line: Vec<u8>,
    data: Vec<u8>,
    after_carriage_return: bool,
    events: VecDeque<Vec<u8>>,
}

impl Parser {
    fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), data: Vec::new(), after_carriage_return: false, events: VecDeque::new() }
    }

    fn extend_line(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        if self.data.len() + self.line.len() + bytes.len() > self.limit {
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
        if let Some(value) = line.strip_prefix(b"data:") {
            self.data.extend([value.strip_prefix(b" ").unwrap_or(value), b"\n"].concat());
        } else if line.is_empty() {
            let mut data = std::mem::take(&mut self.data);
            data.pop();
            self.events.extend(Some(data).filter(|data| !data.is_empty()));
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
            assert_eq!(parser.events, [b"a\nb".to_vec(), b"c".to_vec()], "cut at {cut}");
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        assert_eq!(Parser::new(100).feed("data: x\n".repeat(100).as_bytes()), Err(ReadError::TooLarge));
    }
}
