//! Sends the request and reads the answer, within the tool's limits on time and size.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::{Instant, timeout_at};
use toolberth_outbound::{AnswerBody, describe, retry_after};

use super::request::HttpRequest;
use crate::backend::endpoint::Endpoint;
use crate::backend::notes::ShownHeaders;
use crate::backend::reply::{Answer, BodyFault, NoAnswer};
use crate::backend::retries::Retries;
use crate::backend::stream::Framing;
use crate::credential::Presented;
use crate::limits::Meter;
use crate::runtime::before;

pub async fn send(
    endpoint: &Endpoint,
    request: &HttpRequest,
    credential: &Presented,
    meter: &Meter<'_>,
    deadline: Instant,
) -> Result<Answer, NoAnswer> {
    let mut retries = Retries::new(endpoint, deadline);
    let (mut head, body) = loop {
        let mut was_sent = false;
        let sending = endpoint.server.send_noting(request.to_request(endpoint, credential), &mut was_sent);
        let failure = match timeout_at(deadline, sending).await {
            Ok(Ok(response)) => break response.into_parts(),
            Ok(Err(error)) => Ok(error),
            Err(elapsed) => Err(elapsed),
        };
        Box::pin(retries.after(failure, was_sent)).await?;
    };
    let limit = endpoint.tool.response.max_bytes;
    let (is_stream, mut bytes) =
        (head.status.is_success() && Framing::of(head.headers.get(CONTENT_TYPE)).is_some(), Vec::new());
    let end = before(|| deadline, read(endpoint, body, is_stream, meter, &mut bytes)).await;
    let (body, cut_short) = match end.unwrap_or(Err(BodyFault::Timeout)) {
        Ok(()) => (Ok(bytes), None),
        Err(fault) if is_stream && fault.keeps_items() => (Ok(bytes), Some(fault)),
        Err(fault) => (Err(fault), None),
    };
    Ok(Answer {
        status: head.status,
        retry_after: if head.status.is_success() && !endpoint.polls() { None } else { retry_after(&head.headers) },
        headers: ShownHeaders::of(head.status, &head.headers),
        body: body.and_then(|body| decompress(body, head.headers.get(CONTENT_ENCODING), limit, meter)),
        content_type: head.headers.remove(CONTENT_TYPE),
        cut_short,
    })
}

/// After a fault, `bytes` has what came before it, up to the limit.
async fn read(
    endpoint: &Endpoint,
    mut body: AnswerBody,
    is_stream: bool,
    meter: &Meter<'_>,
    bytes: &mut Vec<u8>,
) -> Result<(), BodyFault> {
    let (limit, announced) =
        (endpoint.tool.response.max_bytes, usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX));
    if announced > limit && !is_stream {
        return Err(BodyFault::TooLarge);
    } else if !meter.admits(announced.min(limit)) {
        return Err(BodyFault::NoRoom);
    }
    bytes.reserve_exact(announced.min(limit));
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| {
            tracing::warn!(tool = &*endpoint.resource, error = describe(&error), "a backend's answer broke off");
            BodyFault::Broken
        })?;
        let Ok(data) = frame.into_data() else { continue };
        let fitting = &data[..data.len().min(limit - bytes.len())];
        if announced == 0 && !meter.admits(fitting.len()) {
            return Err(BodyFault::NoRoom);
        }
        bytes.extend_from_slice(fitting);
        if fitting.len() < data.len() {
            return Err(BodyFault::TooLarge);
        }
    }
    Ok(())
}

/// Compression is never asked for, but some servers apply it regardless.
fn decompress(
    body: Vec<u8>,
    encoding: Option<&HeaderValue>,
    limit: usize,
    meter: &Meter,
) -> Result<Vec<u8>, BodyFault> {
    let Some(encoding) = encoding.filter(|_| !body.is_empty()) else { return Ok(body) };
    let decoder: Box<dyn Read> = match encoding.as_bytes().to_ascii_lowercase().as_slice() {
        b"identity" | b"" => return Ok(body),
        b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(body.as_slice())),
        b"deflate" => Box::new(ZlibDecoder::new(body.as_slice())),
        _ => return Err(BodyFault::Undecodable),
    };
    let mut plain = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut plain).map_err(|_| BodyFault::Undecodable)?;
    if plain.len() > limit {
        return Err(BodyFault::TooLarge);
    }
    if meter.admits(plain.len()) { Ok(plain) } else { Err(BodyFault::NoRoom) }
}
