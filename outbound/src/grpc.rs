//! gRPC on the wire: one request, and an answer of any number of messages. It knows nothing of what a message holds.
//!
//! `channel` keeps the HTTP/2 connections.

mod channel;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use h2::RecvStream;
use http::header::{CONTENT_TYPE, TE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use percent_encoding::percent_decode;
pub use tonic::Code;

pub use channel::Channel;
pub(crate) use channel::Connections;

use crate::sse::ReadError;

/// Before each message: whether it is compressed, and its length.
const PREFIX_BYTES: usize = 5;
const GRPC: &str = "application/grpc";

pub struct Status {
    pub code: Code,
    pub message: String,
    /// An encoded `google.rpc.Status`, or nothing.
    pub details: Vec<u8>,
}

/// How an answer has ended.
pub enum End {
    Status(Status),
    /// It was plain HTTP, such as a proxy's.
    NotGrpc(StatusCode),
}

/// `uri` has the authority to send, and the method as its path.
pub fn request(uri: &Uri, time: Duration) -> Request<()> {
    let mut request = Request::new(());
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, uri.clone());
    let headers = request.headers_mut();
    headers.reserve(8);
    headers.insert(CONTENT_TYPE, const { HeaderValue::from_static(GRPC) });
    headers.insert(TE, const { HeaderValue::from_static("trailers") });
    headers.insert(USER_AGENT, const { HeaderValue::from_static(crate::server::USER_AGENT) });
    headers.insert(
        const { http::HeaderName::from_static("grpc-accept-encoding") },
        const { HeaderValue::from_static("identity") },
    );
    let timeout = format!("{}m", time.as_millis().max(1)).try_into().expect("digits and a letter");
    headers.insert(const { http::HeaderName::from_static("grpc-timeout") }, timeout);
    request
}

pub fn framed(message: &impl prost::Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(PREFIX_BYTES + length);
    frame.push(0);
    frame.extend(u32::try_from(length).expect("a request's body is far shorter").to_be_bytes());
    message.encode(&mut frame).expect("a vector grows");
    frame.into()
}

/// The whole, uncompressed messages at the start of a body, and the rest of it.
pub fn messages(mut body: &[u8]) -> (Vec<&[u8]>, &[u8]) {
    let mut messages = Vec::new();
    while let Some(([0, length @ ..], rest)) = body.split_first_chunk::<PREFIX_BYTES>()
        && let Some((message, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        messages.push(message);
        body = rest;
    }
    (messages, body)
}

/// Reads an answer to its end. After a fault, `body` has what came before it, up to the limit.
pub async fn read(
    response: Response<RecvStream>,
    limit: usize,
    has_room: &(dyn Fn(usize) -> bool + Sync),
    body: &mut Vec<u8>,
) -> Result<End, ReadError> {
    let (head, mut stream) = response.into_parts();
    // A call that fails at once has its status among the headers.
    if let Some(status) = Status::of(&head.headers) {
        return Ok(End::Status(status));
    }
    let is_grpc = head.headers.get(CONTENT_TYPE).is_some_and(|name| name.as_bytes().starts_with(GRPC.as_bytes()));
    if head.status != StatusCode::OK || !is_grpc {
        return Ok(End::NotGrpc(head.status));
    }
    while let Some(data) = stream.data().await {
        let data = data.map_err(|_| ReadError::Broken)?;
        let fitting = &data[..data.len().min(limit - body.len())];
        if !has_room(fitting.len()) {
            return Err(ReadError::NoRoom);
        }
        body.extend_from_slice(fitting);
        if fitting.len() < data.len() {
            return Err(ReadError::TooLarge);
        }
        let _ = stream.flow_control().release_capacity(data.len());
    }
    stream.trailers().await.ok().flatten().as_ref().and_then(Status::of).map(End::Status).ok_or(ReadError::Broken)
}

impl Status {
    /// tonic's own reader panics on details that are not base64, and any service could send those.
    fn of(headers: &HeaderMap) -> Option<Self> {
        let code = Code::from_bytes(headers.get("grpc-status")?.as_bytes());
        let text = |name: &str| headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
        let details = text("grpc-status-details-bin").split(|byte| *byte == b'=').next().unwrap_or_default();
        Some(Self {
            code,
            message: percent_decode(text("grpc-message")).decode_utf8_lossy().into_owned(),
            details: BASE64_STANDARD_NO_PAD.decode(details).unwrap_or_default(),
        })
    }
}
