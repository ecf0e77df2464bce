//! Every method but `tools/call`. All are answered from the table.

use std::sync::Arc;

use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::StatusCode;
use serde_json::{Value, json};
use toolberth_table::Secret;

use super::error::RpcError;
use super::message::Message;
use super::notifications::{self, Subscription};
use super::reply::{Reply, ResultWriter, server_info};
use super::revision::{self, LEGACY, Revision, SUPPORTED};
use crate::auth::Caller;
use crate::web::Access;

/// A list may differ by caller and change at any moment, and costs little to ask for again.
const CACHING: &str = r#""ttlMs":0,"cacheScope":"private""#;

pub fn answer(access: &Access, caller: &Arc<Caller>, id: &Value, message: &Message) -> Result<Reply, RpcError> {
    let revision = revision::negotiate(&access.headers, message)?;
    match (message.method.as_str(), revision == Revision::Modern) {
        ("tools/list", _) => list(access, caller, id, revision, &message.params),
        ("server/discover", true) => {
            let mut result = introduction(access, ResultWriter::new(id, revision, 512));
            result.field("supportedVersions", &SUPPORTED).raw_field(CACHING);
            Ok(result.finish())
        }
        ("subscriptions/listen", true) => {
            let wants_changes = message.params["notifications"]["toolsListChanged"] == true;
            notifications::open(access, caller, Some(Subscription { id: id.clone(), wants_changes })).map(Reply::Other)
        }
        ("initialize", false) => Ok(initialize(access, ResultWriter::new(id, revision, 512), &message.params)),
        ("ping", false) => Ok(ResultWriter::new(id, revision, 64).finish()),
        (method, true) => Err(RpcError::unknown_method(method).with_status(StatusCode::NOT_FOUND)),
        // To a 2025 client, 404 would mean that its session has expired.
        (method, false) => Err(RpcError::unknown_method(method)),
    }
}

fn introduction(access: &Access, mut result: ResultWriter) -> ResultWriter {
    result.field("capabilities", &json!({"tools": {"listChanged": true}}));
    if let Some(instructions) = &access.tenant.spec.instructions {
        result.field("instructions", instructions);
    }
    result
}

fn initialize(access: &Access, result: ResultWriter, params: &Value) -> Reply {
    let version = params["protocolVersion"].as_str().filter(|version| LEGACY.contains(version)).unwrap_or(LEGACY[0]);
    let mut result = introduction(access, result);
    result.field("protocolVersion", &version).field("serverInfo", &server_info());
    // The id is never read back and grants nothing. The Python client listens for changes only if it is given one.
    let session = BASE64_URL_SAFE_NO_PAD.encode(Secret::generate().expose());
    Reply::Other(([("mcp-session-id", session)], result.finish()).into_response())
}

/// Always one page, since several clients read only the first.
fn list(access: &Access, caller: &Caller, id: &Value, revision: Revision, params: &Value) -> Result<Reply, RpcError> {
    if !params["cursor"].is_null() {
        return Err(RpcError::invalid_params("The list has one page, so no cursor is valid."));
    }
    // The first revision has no structured content, so it must not be promised any.
    let listed = access.tenant.listed_for(caller);
    let entries: Vec<[&str; 2]> = listed.map(|tool| tool.list_entry.text(revision != Revision::First)).collect();
    let mut result =
        ResultWriter::new(id, revision, entries.iter().map(|[entry, _]| entry.len() + 2).sum::<usize>() + 512);
    result.raw_array("tools", entries.into_iter());
    if revision == Revision::Modern {
        result.raw_field(CACHING);
    }
    Ok(result.finish())
}
