//! Reads a `tools/call` message, and the headers that came with it, as a [`CallRequest`].

use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use serde_json::Value;
use toolberth_outbound::mcp::CAPABILITIES_KEY;
use toolberth_table::schema::MirroredArgument;

use super::message::Message;
use super::revision::Revision;
use super::{confirmation, headers};
use crate::call::{CallRequest, Dialogue, IdempotencyKey, Mirrors};
use crate::front::web::Access;
use crate::identity::auth::{Caller, bearer_token};
use crate::policy::ArgumentError;

const IDEMPOTENCY_KEY_HEADER: HeaderName = HeaderName::from_static("idempotency-key");
const IDEMPOTENCY_KEY_IN_META: &str = "toolberth.dev/idempotencyKey";

/// Builds a [`CallRequest`] from a `tools/call` message and its headers. `arguments` were taken out of the message.
/// `name` is the tool that the message names, or that a dispatcher was given.
pub fn read<'a>(
    access: &'a Access,
    caller: &'a Arc<Caller>,
    message: &'a Message,
    revision: Revision,
    name: &'a str,
    arguments: Value,
) -> CallRequest<'a> {
    let params = &message.params;
    let is_modern = revision == Revision::Modern;
    let mut request = CallRequest::new(&access.tenant, access.view(), caller, name, arguments);
    request.token = request.needs_token().then(|| bearer_token(&access.headers).ok()).flatten();
    request.idempotency_key = idempotency_key(&access.headers, params);

    let capabilities = is_modern.then(|| &params["_meta"][CAPABILITIES_KEY]);
    let answers = params.get("inputResponses");
    let confirmation = answers.and_then(confirmation::answer);
    let has_opened_page = answers.and_then(confirmation::has_opened_page);
    let has_opened_link = answers.and_then(confirmation::has_opened_link);
    request.dialogue = Dialogue {
        has_opened_link,
        can_open_pages: capabilities.is_some_and(confirmation::can_open_pages),
        has_opened_page,
        can_confirm: capabilities.is_some_and(confirmation::can_be_asked),
        confirmation,
        // A `requestState` that is not a string becomes an empty one, which is later refused as invalid.
        state: params.get("requestState").map(|state| state.as_str().unwrap_or_default()),
        capabilities,
        answers: answers.filter(|_| confirmation.or(has_opened_page).or(has_opened_link).is_none()),
        progress: None,
    };

    request.has_whole_float = message.numbers.has_whole_float;
    request.flaw = message.numbers.is_rounded.then(|| ArgumentError::Rounded.into());
    request.tasking.is_accepted = is_modern && message.declares_tasks();
    request.mirrors = is_modern.then_some(&access.headers);
    request
}

impl Mirrors for HeaderMap {
    fn check(&self, mirrored: &[MirroredArgument], arguments: &Value) -> Result<(), String> {
        headers::check_mirrored(self, mirrored, arguments).map_err(|error| error.message().to_owned())
    }
}

/// Reads a call's idempotency key from its headers and `_meta`. Keys that differ, or are not text, are unusable.
fn idempotency_key<'a>(headers: &'a HeaderMap, params: &'a Value) -> IdempotencyKey<'a> {
    let in_headers = headers.get_all(IDEMPOTENCY_KEY_HEADER).iter().map(|value| value.to_str().ok());
    let mut keys = in_headers.chain(params["_meta"].get(IDEMPOTENCY_KEY_IN_META).map(Value::as_str));
    match keys.next() {
        None => IdempotencyKey::Absent,
        Some(Some(key)) if keys.all(|other| other == Some(key)) => IdempotencyKey::Given(key),
        Some(_) => IdempotencyKey::Unusable,
    }
}
