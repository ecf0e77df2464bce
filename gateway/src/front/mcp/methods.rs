//! Every method but `tools/call`. All but those of tasks are answered from the table.

use std::sync::Arc;

use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::StatusCode;
use serde_json::{Value, json};
use toolberth_outbound::mcp::TASKS_EXTENSION;
use toolberth_table::Secret;

use super::error::RpcError;
use super::message::{Message, TASK_METHODS};
use super::notifications::{self, Subscription};
use super::reply::{NO_CACHE_FIELDS, Reply, ResultWriter, server_info};
use super::revision::{self, LEGACY, Revision, SUPPORTED};
use super::{list, search_view, tasks};
use crate::front::web::Access;
use crate::identity::auth::Caller;

/// Answers any MCP request other than `tools/call`. `is_alone` is false for a message in a batch.
pub async fn answer(
    access: &Access,
    caller: &Arc<Caller>,
    id: &Value,
    message: &Message,
    is_alone: bool,
) -> Result<Reply, RpcError> {
    let revision = revision::negotiate(&access.headers, message)?;
    match (message.method.as_str(), revision == Revision::Modern) {
        ("tools/list", _) => list::answer(access, caller, id, revision, &message.params, is_alone).await,
        ("server/discover", true) => {
            let mut result = add_instructions(access, ResultWriter::new(id, revision, 512));
            result.field("capabilities", &json!({"tools": {"listChanged": true}, "extensions": {TASKS_EXTENSION: {}}}));
            result.field("supportedVersions", &SUPPORTED).raw_field(NO_CACHE_FIELDS);
            Ok(result.finish())
        }
        (method, true) if TASK_METHODS.contains(&method) => tasks::answer(access, caller, id, message).await,
        ("subscriptions/listen", true) => {
            if message.params["notifications"].get("taskIds").is_some() {
                tasks::require_extension(message)?;
            }
            let wants_changes = message.params["notifications"]["toolsListChanged"] == true;
            notifications::open(access, caller, Some(Subscription { id: id.clone(), wants_changes }))
                .await
                .map(Reply::Other)
        }
        ("initialize", false) => Ok(initialize(access, ResultWriter::new(id, revision, 512), &message.params)),
        ("ping", false) => Ok(ResultWriter::new(id, revision, 64).finish()),
        (method, true) => Err(RpcError::unknown_method(method).with_status(StatusCode::NOT_FOUND)),
        // Answer a 2025 client's unknown method with HTTP 200, since 404 would mean that its session has expired.
        (method, false) => Err(RpcError::unknown_method(method)),
    }
}

fn add_instructions(access: &Access, mut result: ResultWriter) -> ResultWriter {
    let about_search = access.view().spec.is_search.then_some(search_view::INSTRUCTIONS);
    let instructions: Vec<&str> = access.tenant.spec.instructions.as_deref().into_iter().chain(about_search).collect();
    if !instructions.is_empty() {
        result.field("instructions", &instructions.join("\n\n"));
    }
    result
}

/// Answers the `initialize` handshake of MCP's 2025 revisions.
fn initialize(access: &Access, result: ResultWriter, params: &Value) -> Reply {
    let version = params["protocolVersion"].as_str().filter(|version| LEGACY.contains(version)).unwrap_or(LEGACY[0]);
    let mut result = add_instructions(access, result);
    result.field("capabilities", &json!({"tools": {"listChanged": true}}));
    result.field("protocolVersion", &version).field("serverInfo", &server_info());
    // The session id is never read back and grants nothing. It is sent because the Python client listens for changes
    // only if it has one.
    let session = BASE64_URL_SAFE_NO_PAD.encode(Secret::generate().expose());
    Reply::Other(([("mcp-session-id", session)], result.finish()).into_response())
}
