//! What the model is told beside a service's answer.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse};

use crate::harness::*;

/// A hand-written tool of the MCP server at `/mcp`, which answers every call in this way.
async fn with_server(
    changes: Value,
    answer: impl Fn(&Value) -> axum::response::Response + Send + Sync + 'static,
) -> Served {
    let spec = merged(json!({"risk": "Read", "backend": {"http": null, "mcp": {"tool": "t"}}}), changes);
    let served = Served::start(&[acme(), tool("t", spec)]).await;
    served.backend.on("/mcp", move |seen| {
        let message: Value = serde_json::from_str(&seen.body).unwrap();
        std::future::ready(match message["method"].as_str() {
            Some("server/discover") => reply(&message["id"], "result", &json!({"supportedVersions": [MODERN]})),
            _ => answer(&message["id"]),
        })
    });
    served
}

fn reply(id: &Value, field: &str, value: &Value) -> axum::response::Response {
    Json(json!({"jsonrpc": "2.0", "id": id, field: value})).into_response()
}

#[tokio::test]
async fn a_date_in_retry_after_becomes_seconds() {
    let refusal = |date: &'static str| {
        (
            StatusCode::TOO_MANY_REQUESTS,
            AppendHeaders([("date", "Sun, 06 Nov 1994 08:49:37 GMT"), ("retry-after", date)]),
        )
    };
    for (date, seconds) in
        [("Sun, 06 Nov 1994 08:51:37 GMT", 120), ("Sun Nov  6 08:49:40 1994", 3), ("Sun, 06 Nov 1994 08:00:00 GMT", 0)]
    {
        let plain = Served::start(&[acme(), tool("t", json!({}))]).await;
        plain.backend.answer("/t", refusal(date));
        for served in [plain, with_server(json!({}), move |_| refusal(date).into_response()).await] {
            let answer = served.acme.call("t", json!({})).await;
            assert_has(answer.failure(), &format!("Wait {seconds} seconds"));
            assert_eq!(answer.body["result"]["_meta"]["toolberth.dev/retryAfterSeconds"], seconds);
        }
    }
}
