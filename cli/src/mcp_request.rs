//! Sends single MCP requests to an endpoint, for the commands that list and call its tools.

use std::time::Duration;

use anyhow::{Context, bail};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolberth_operator::report::printable;
use toolberth_outbound::mcp::{self, CAPABILITIES_KEY, MODERN, TASKS_EXTENSION, VERSION_KEY};
use toolberth_table::schema::InputSchema;

use crate::options::RemoteEndpointArgs;
use crate::tenant_url::{JsonResponse, TenantUrl};

/// The MCP revision of a request that takes no task. It is the last in which a request needs no more than a body.
const PLAIN_REVISION: &str = "2025-11-25";
/// The key under which a result's `_meta`, or an error's `data`, holds the gateway's id for the call.
pub const CALL_ID_META_KEY: &str = "toolberth.dev/callId";
const DEFAULT_POLL_INTERVAL_MS: u64 = 1000;
/// How many polls in a row may go unanswered, as while a gateway restarts, before the wait is given up.
const MAX_FAILED_POLLS: u32 = 60;
const WAIT_ENDED: &str =
    "the wait has ended without a result; check whether the call has run, as with `toolberth approvals list --asked`";

/// The `params` of a `tools/call`, as JSON text, so that no number in the arguments is rounded.
pub fn call_params(tool: &str, arguments: &RawValue, meta: &Value) -> String {
    format!(r#"{{"name":{},"arguments":{arguments},"_meta":{meta}}}"#, json!(tool))
}

/// Sends one request, and returns its `result`.
pub async fn send(remote: &RemoteEndpointArgs, method: &str, params: &str) -> anyhow::Result<Value> {
    let headers = HeaderMap::from_iter([(mcp::VERSION, HeaderValue::from_static(PLAIN_REVISION))]);
    result_of(remote, post(remote, headers, method, params).await?).await
}

/// Calls a tool as a client that takes tasks, and returns the call's result once there is one. `tell` gets each new
/// message on what the call waits for.
pub async fn call_and_wait(
    remote: &RemoteEndpointArgs,
    tool: &str,
    arguments: &RawValue,
    mut meta: Value,
    mut tell: impl FnMut(&str),
) -> anyhow::Result<Value> {
    meta[VERSION_KEY] = MODERN.into();
    meta[CAPABILITIES_KEY] = json!({"extensions": {TASKS_EXTENSION: {}}});
    let list = send(remote, "tools/list", "{}").await?;
    let listed = list["tools"].as_array().into_iter().flatten().find(|listed| listed["name"] == tool);
    let mirrored = listed.and_then(|listed| InputSchema::mirrored_in(&listed["inputSchema"]).ok()).unwrap_or_default();
    let post_modern = async |method: &str, params: &str| {
        let message = json!({"method": method, "params": serde_json::from_str::<Value>(params)?});
        let mut headers = mcp::headers(&message, &mirrored);
        headers.insert(http::header::ACCEPT, HeaderValue::from_static("application/json"));
        headers.remove(http::header::CONTENT_TYPE);
        post(remote, headers, method, params).await
    };
    let mut task = result_of(remote, post_modern("tools/call", &call_params(tool, arguments, &meta)).await?).await?;
    if task["resultType"] != "task" {
        return Ok(task);
    }
    let poll = json!({"taskId": task["taskId"], "_meta": meta}).to_string();
    let mut told = String::new();
    let mut failed_polls = 0;
    let mut pause = Duration::ZERO;
    while task["status"] == "working" {
        let message = printable(task["statusMessage"].as_str().unwrap_or_default());
        if message != told {
            tell(&message);
            told = message;
        }
        tokio::time::sleep(pause).await;
        // A gateway of an older release, as during an upgrade, answers 404.
        let is_answer = |status: StatusCode| !status.is_server_error() && status != StatusCode::NOT_FOUND;
        match post_modern("tasks/get", &poll).await {
            Ok(answer) if is_answer(answer.status) || failed_polls == MAX_FAILED_POLLS => {
                task = result_of(remote, answer).await.context(WAIT_ENDED)?;
                failed_polls = 0;
            }
            Err(error) if failed_polls == MAX_FAILED_POLLS => bail!("{WAIT_ENDED}: {}", error.root_cause()),
            _ => {
                failed_polls += 1;
                task["statusMessage"] = "The gateway does not answer. Trying again.".into();
            }
        }
        pause = Duration::from_millis(task["pollIntervalMs"].as_u64().unwrap_or(DEFAULT_POLL_INTERVAL_MS));
    }
    let words = task["error"]["message"].as_str().or(task["statusMessage"].as_str()).map(printable).unwrap_or_default();
    match task["status"].as_str() {
        Some("completed") => Ok(task["result"].take()),
        Some("cancelled") => Ok(json!({"content": [{"type": "text", "text": words}], "isError": true})),
        Some("input_required") => bail!("this tool asks its client questions, which this command cannot answer"),
        _ => bail!("{words}"),
    }
}

async fn post(
    remote: &RemoteEndpointArgs,
    mut headers: HeaderMap,
    method: &str,
    params: &str,
) -> anyhow::Result<JsonResponse> {
    if let Some(header) = remote.token().await?.header().await.map_err(anyhow::Error::msg)? {
        headers.insert(http::header::AUTHORIZATION, header);
    }
    let start = http::Request::builder().method(Method::POST);
    let request = headers.iter().fold(start, |request, (name, value)| request.header(name, value));
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
    TenantUrl::new(&remote.url).send_message(request, body).await
}

async fn result_of(remote: &RemoteEndpointArgs, mut answer: JsonResponse) -> anyhow::Result<Value> {
    if let Some(result) = answer.body.get_mut("result") {
        return Ok(result.take());
    }
    let advice = if answer.status == StatusCode::UNAUTHORIZED { remote.token().await?.advice() } else { String::new() };
    let call = answer.body["error"]["data"][CALL_ID_META_KEY].as_str().map(|id| format!(" (call {})", printable(id)));
    bail!("{}{advice}{}", answer.problem().trim_start_matches("200 OK: "), call.unwrap_or_default())
}
