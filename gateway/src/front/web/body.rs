//! Reads a request's body, within limits on its size, its time and the memory of all bodies together.
//!
//! Every route reads its body here. `clippy.toml` bans the other ways.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::Instant;
use toolberth_table::json::{parsed_size, rough_parsed_size};
use url::form_urlencoded;

use super::error::HttpError;
use crate::front::state::Config;
use crate::limits::{BodyCharge, TenantCapacity};
use crate::runtime::{Allowance, Meter, Permit, inline};
use crate::runtime::{Busy, before};

/// How long the gateway waits before it refuses a body with 503. A client that retries at once would otherwise keep the
/// serving threads busy with reading bodies only to refuse them.
const PAUSE_BEFORE_REFUSAL: Duration = Duration::from_secs(1);
/// The limit on the memory of one parsed body, which no JSON of 1 MiB exceeds. A higher limit on the text raises it,
/// but only as far as ordinary records need.
const MAX_PARSED_BYTES: usize = 160 << 20;
/// A parsed body may take this many times the limit on a body's text, where that is more than `MAX_PARSED_BYTES`.
const MAX_PARSED_TO_TEXT_RATIO: usize = 16;
/// The most that is allocated in advance for a body, whatever its `Content-Length` announces.
const MAX_PREALLOCATED_BYTES: usize = 16 << 10;
const MAX_FORM_BYTES: usize = 256 << 10;
/// The limit on a body at the sign-in endpoints, which leaves room for the largest ID-JAG.
const MAX_SIGN_IN_BYTES: usize = 32 << 10;
/// The memory that a form's field takes beside its text.
const FORM_FIELD_BYTES: usize = 160;
/// A form's arguments are parsed for the call, and laid out on the page that asks before it runs.
const FORM_VALUE_COPIES: usize = 2;

/// An HTTP request body that has been read in full, with memory reserved for parsing it.
pub struct RequestBody {
    pub text: Vec<u8>,
    pub charge: BodyCharge,
    /// Whether parsing it, and all later work on it, must leave the serving threads.
    pub is_heavy: bool,
}

/// Reads a JSON request body, and reserves memory for parsing it. Without a tenant's `capacity`, only a small body is
/// read: enough to learn which tool an unauthenticated caller asked for.
pub async fn read(
    config: &Config,
    capacity: Option<&TenantCapacity>,
    headers: &HeaderMap,
    body: impl Body<Data = Bytes> + Unpin,
) -> Result<RequestBody, HttpError> {
    let outcome = read_and_charge(config, capacity, headers, body).await;
    if capacity.is_some() && outcome.as_ref().is_err_and(|error| error.status == StatusCode::SERVICE_UNAVAILABLE) {
        Box::pin(tokio::time::sleep(PAUSE_BEFORE_REFUSAL)).await;
    }
    outcome
}

/// Reads a body, estimates its size once parsed, and reserves that much of the tenant's memory.
async fn read_and_charge(
    config: &Config,
    capacity: Option<&TenantCapacity>,
    headers: &HeaderMap,
    body: impl Body<Data = Bytes> + Unpin,
) -> Result<RequestBody, HttpError> {
    if !headers.get(CONTENT_TYPE).is_none_or(is_json) {
        return Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send Content-Type: application/json."));
    }
    let allowance = capacity.map(|capacity| &capacity.body_bytes);
    let (text, mut permit) = read_text(config, config.max_body_bytes, allowance, body).await?;
    if let Some(charge) = BodyCharge::if_small(rough_parsed_size(&text), &mut permit) {
        return Ok(RequestBody { text, charge, is_heavy: false });
    }
    let size = match capacity.filter(|_| text.len() > inline::MAX_BODY_TEXT_BYTES) {
        Some(capacity) => Box::pin(capacity.cpu_queue.offload_if(true, || parsed_size(&text))).await?,
        None => parsed_size(&text),
    };
    let limit = MAX_PARSED_BYTES.max(MAX_PARSED_TO_TEXT_RATIO * config.max_body_bytes);
    if size > limit {
        let words =
            format!("The body has so many objects and items that it would take over {} MiB once parsed.", limit >> 20);
        return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, words));
    }
    let charge = match BodyCharge::if_small(size, &mut permit) {
        Some(charge) => charge,
        None => Box::pin(capacity.ok_or(Busy)?.parsed_bodies.take(size, permit)).await?,
    };
    Ok(RequestBody { text, charge, is_heavy: size > inline::MAX_BODY_PARSED_BYTES })
}

/// Reads a console form, and reserves memory for its fields, and for parsing each of them as JSON.
pub async fn read_form(
    config: &Config,
    capacity: &TenantCapacity,
    content_type: Option<&HeaderValue>,
    body: impl Body<Data = Bytes> + Unpin,
) -> Result<RequestBody, HttpError> {
    let boundary = content_type.and_then(|value| multer::parse_boundary(value.to_str().ok()?).ok());
    // A form that takes files has room for all that a call may have, and for the files that replace those.
    let limit = MAX_FORM_BYTES + boundary.as_ref().map_or(0, |_| 2 * config.max_body_bytes);
    let (mut text, mut permit) = read_text(config, limit, Some(&capacity.body_bytes), body).await?;
    if let Some(boundary) = boundary {
        let converted = {
            let is_heavy = text.len() > inline::MAX_BODY_TEXT_BYTES;
            let convert = || {
                super::multipart::as_urlencoded(text, boundary)
                    .now_or_never()
                    .unwrap_or_else(|| Err("it ends too soon".into()))
            };
            capacity.cpu_queue.offload_if(is_heavy, convert).await?
        };
        text = converted
            .map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, format!("The form is malformed: {error}.")))?;
    }
    let size_of_field = |(name, value): (Cow<str>, Cow<str>)| {
        FORM_FIELD_BYTES + name.len() + value.len() + FORM_VALUE_COPIES * parsed_size(value.as_bytes())
    };
    let measure = || form_urlencoded::parse(&text).map(size_of_field).sum();
    let size = capacity.cpu_queue.offload_if(text.len() > inline::MAX_BODY_TEXT_BYTES, measure).await?;
    let charge = match BodyCharge::if_small(size, &mut permit) {
        Some(charge) => charge,
        None => capacity.parsed_bodies.take(size, permit).await?,
    };
    Ok(RequestBody { text, charge, is_heavy: size > inline::MAX_BODY_PARSED_BYTES })
}

/// Reads the body of a request to a sign-in endpoint, whose sender is not known yet.
pub async fn read_for_sign_in(
    config: &Config,
    capacity: &TenantCapacity,
    body: impl Body<Data = Bytes> + Unpin,
) -> Result<Vec<u8>, HttpError> {
    Ok(read_text(config, MAX_SIGN_IN_BYTES, Some(&capacity.sign_in_bytes), body).await?.0)
}

/// Reads a body's bytes within the limits on size and time, counting them against `allowance`.
async fn read_text(
    config: &Config,
    limit: usize,
    allowance: Option<&Allowance>,
    mut body: impl Body<Data = Bytes> + Unpin,
) -> Result<(Vec<u8>, Option<Permit>), HttpError> {
    let time = config.header_timeout * 3;
    let too_large = || {
        HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("The body is larger than the limit of {limit} bytes."))
    };

    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let reading = async {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or_default();
        let mut bytes = Vec::with_capacity(announced.min(MAX_PREALLOCATED_BYTES));
        let meter = Meter::new(allowance);
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|_| HttpError::new(StatusCode::BAD_REQUEST, "The body broke off."))?;
            let Ok(data) = frame.into_data() else { continue };
            if bytes.len() + data.len() > limit {
                return Err(too_large());
            }
            if !meter.admits(data.len()) {
                return Err(Busy.into());
            }
            bytes.extend_from_slice(&data);
        }
        Ok((bytes, meter.into_permit()))
    };
    before(|| Instant::now() + time, reading).await.unwrap_or_else(|| {
        let words = format!("The body did not arrive within {}.", humantime::format_duration(time));
        Err(HttpError::new(StatusCode::REQUEST_TIMEOUT, words))
    })
}

fn is_json(content_type: &HeaderValue) -> bool {
    let name = content_type.as_bytes().split(|byte| *byte == b';').next();
    name.is_some_and(|name| name.trim_ascii().eq_ignore_ascii_case(b"application/json"))
}
