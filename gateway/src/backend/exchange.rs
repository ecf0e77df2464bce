//! Sends the request and reads the answer, within the tool's limits on time and size.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};
use toolberth_table::Risk;

use super::Prepared;
use crate::catalog::ServedTool;
use crate::outbound::{self, Client};

pub struct Answer {
    pub status: StatusCode,
    pub content_type: Option<HeaderValue>,
    pub retry_after_seconds: Option<u32>,
    pub body: Result<Vec<u8>, BodyFault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoAnswer {
    NotSent,
    Broken,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyFault {
    TooLarge,
    Broken,
    Timeout,
    Undecodable,
}

pub async fn send(client: &Client, tool: &ServedTool, request: &Prepared) -> Result<Answer, NoAnswer> {
    let deadline = Instant::now() + tool.spec.backend.timeout;
    // A pooled connection may have been closed under the request. Only a read is safe to send again.
    let mut may_resend = tool.spec.risk == Risk::Read;
    let (mut head, body) = loop {
        let error = match timeout_at(deadline, client.request(request.to_request(tool))).await {
            Ok(Ok(response)) => break response.into_parts(),
            Ok(Err(error)) => error,
            Err(_) => return Err(NoAnswer::Timeout),
        };
        if error.is_connect() || !std::mem::take(&mut may_resend) {
            tracing::warn!(tool = tool.resource, error = outbound::describe(&error), "a backend gave no answer");
            return Err(if error.is_connect() { NoAnswer::NotSent } else { NoAnswer::Broken });
        }
    };
    let limit = tool.spec.max_answer_bytes;
    let body = timeout_at(deadline, read(body, limit)).await.unwrap_or(Err(BodyFault::Timeout));
    Ok(Answer {
        status: head.status,
        retry_after_seconds: head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok()),
        body: body.and_then(|body| decompress(body, head.headers.get(CONTENT_ENCODING), limit)),
        content_type: head.headers.remove(CONTENT_TYPE),
    })
}

async fn read(mut body: Incoming, limit: usize) -> Result<Vec<u8>, BodyFault> {
    let announced =
        usize::try_from(body.size_hint().lower()).ok().filter(|size| *size <= limit).ok_or(BodyFault::TooLarge)?;
    let mut bytes = Vec::with_capacity(announced);
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let Ok(data) = frame.map_err(|_| BodyFault::Broken)?.into_data() else { continue };
        if bytes.len() + data.len() > limit {
            return Err(BodyFault::TooLarge);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// Compression is never asked for, but some servers apply it regardless.
fn decompress(body: Vec<u8>, encoding: Option<&HeaderValue>, limit: usize) -> Result<Vec<u8>, BodyFault> {
    let Some(encoding) = encoding.filter(|_| !body.is_empty()) else { return Ok(body) };
    let decoder: Box<dyn Read> = match encoding.as_bytes().to_ascii_lowercase().as_slice() {
        b"identity" | b"" => return Ok(body),
        b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(body.as_slice())),
        b"deflate" => Box::new(ZlibDecoder::new(body.as_slice())),
        _ => return Err(BodyFault::Undecodable),
    };
    let mut plain = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut plain).map_err(|_| BodyFault::Undecodable)?;
    if plain.len() > limit { Err(BodyFault::TooLarge) } else { Ok(plain) }
}
