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

const NOTES: &str = "toolberth.dev/notes";
const NEXT: &str = r#"</orders?page=2>; rel="next""#;

#[tokio::test]
async fn every_202_says_that_the_work_may_not_have_finished_and_where_to_look() {
    let served = Served::start(&[acme(), write_tool("t", json!({"response": {"maxSize": "300k"}}))]).await;
    for (key, body) in [String::new(), "{}".into(), "x".repeat(280_000), "x".repeat(400_000)].into_iter().enumerate() {
        let headers = [("operation-location", "/jobs/7"), ("content-type", "application/json")];
        served.backend.answer("/t", (StatusCode::ACCEPTED, headers, body));
        let first = send(served.acme.keyed("t", json!({}), &key.to_string())).await;
        assert!(!first.success().contains("Done"));
        assert_has(&first.raw, "Operation-Location: /jobs/7");
        let replay = send(served.acme.keyed("t", json!({}), &key.to_string())).await;
        assert!([first, replay].iter().all(|answer| answer.raw.contains("accepted, and may not have finished")));
    }
}

#[tokio::test]
async fn an_empty_201_says_where_to_find_what_it_made() {
    let described = write_tool("described", json!({"outputSchema": {"properties": {"id": {}}}}));
    let served = Served::start(&[acme(), write_tool("t", json!({})), described]).await;
    let words = "Done. The service answered HTTP 201 Created.\nLocation: /orders/77";
    for path in ["/t", "/described"] {
        served.backend.answer(path, (StatusCode::CREATED, [("location", "/orders/77")]));
    }
    assert_eq!(served.acme.call("t", json!({})).await.success(), words);
    assert_eq!(served.acme.call("described", json!({})).await.body["result"]["structuredContent"]["result"], words);
}

#[tokio::test]
async fn paging_headers_stand_beside_the_answer_in_text_and_structure_and_no_others_do() {
    let served = Served::start(&[acme(), tool("t", json!({}))]).await;
    let notes = [format!("Link: {NEXT}"), "X-Total-Count: 240".into()];
    let headers =
        [("link", NEXT), ("x-total-count", "240"), ("set-cookie", "private"), ("content-location", "private")];
    for (body, structured) in
        [(json!([1]), json!({"result": [1], NOTES: notes})), (json!({"link": 1}), json!({"link": 1, NOTES: notes}))]
    {
        served.backend.answer("/t", (headers, Json(body.clone())));
        for revision in [MODERN, "2025-11-25"] {
            let answer = served.acme.speaking(revision).call("t", json!({})).await;
            assert_eq!(answer.success(), body.to_string());
            assert_eq!(answer.body["result"]["content"][1]["text"], notes.join("\n"));
            assert_eq!(answer.body["result"]["structuredContent"], structured);
            assert!(!answer.raw.contains("private"));
        }
    }
}

#[tokio::test]
async fn a_header_shows_neither_a_credential_nor_a_value_that_is_redacted() {
    let served = Served::start(&[acme(), tool("t", json!({"response": {"redact": ["$.user"]}}))]).await;
    served.backend.on("/t", async |seen| {
        let link = format!("</next?token={}>", seen.bearer());
        let headers = [("location", "/users/a%40b.example".into()), ("link", link), ("x-total-count", "70".into())];
        (headers, Json(json!({"user": {"email": "a@b.example", "id": 7}})))
    });
    assert_eq!(
        served.acme.call("t", json!({})).await.body["result"]["structuredContent"][NOTES],
        json!(["Location: [redacted]", "Link: </next?token=[redacted]>", "X-Total-Count: 70"])
    );
    for (body, is_shown) in [("", true), ("user 7", false), (r#"{"user": 7, "user": 7}"#, false)] {
        served.backend.answer("/t", ([("location", "/users/7")], body));
        assert_eq!(served.acme.call("t", json!({})).await.raw.contains("/users/7"), is_shown, "{body}");
    }
}

#[tokio::test]
async fn a_results_meta_is_relayed_and_redacted_but_not_the_keys_of_the_protocol_or_the_gateway() {
    let meta = json!({
        "com.example.mcp/cost": "7 credits", "example.com/user": {"email": "private"},
        "toolberth.dev/replayed": true, "io.modelcontextprotocol/related-task": "private", "progressToken": "private",
    });
    let result = json!({"content": [], "structuredContent": {}, "_meta": meta});
    let served =
        with_server(json!({"response": {"redact": ["$.email"]}}), move |id| reply(id, "result", &result)).await;
    let expected = json!({"com.example.mcp/cost": "7 credits", "example.com/user": {"email": "[redacted]"}});
    let caller = served.acme.speaking("2025-11-25");
    let meta = async || {
        let answer = send(caller.keyed("t", json!({}), "K")).await;
        merged(answer.body["result"]["_meta"].clone(), json!({"toolberth.dev/callId": null}))
    };
    assert_eq!(meta().await, expected);
    assert_eq!(meta().await, merged(expected, json!({"toolberth.dev/replayed": true})));
}

#[tokio::test]
async fn the_data_of_a_servers_error_is_shown_capped_and_redacted() {
    let data = json!({"field": "month", "expected": "YYYYMM"});
    let redacting = |path: &str| json!({"response": {"redact": [path]}});
    for (changes, data, ending) in [
        (json!({}), data.clone(), "Invalid params\n{\"expected\":\"YYYYMM\",\"field\":\"month\"}"),
        (json!({}), json!("x ".repeat(4500)), "x [cut short]"),
        (redacting("$.field"), data.clone(), "\n\n{\"expected\":\"YYYYMM\",\"field\":\"[redacted]\"}"),
        (redacting("$.data.field"), data, "\"field\":\"[redacted]\"}"),
        (redacting("$.field"), json!("plain text"), "before you call again."),
    ] {
        let error = json!({"code": -32602, "message": "Invalid params", "data": data});
        let answer = with_server(changes, move |id| reply(id, "error", &error)).await.acme.call("t", json!({})).await;
        assert!(answer.failure().ends_with(ending), "{}", answer.raw);
    }
}

#[tokio::test]
async fn a_malformed_demand_for_capabilities_is_still_answered() {
    let error = json!({"code": -32021, "message": "Lacking.", "data": "text"});
    let served = with_server(json!({}), move |id| reply(id, "error", &error)).await;
    assert_eq!(served.acme.call("t", json!({})).await.error().1, -32021);
}
