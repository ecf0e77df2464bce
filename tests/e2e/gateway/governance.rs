//! Tenancy, scopes, risk levels, rate limits and the audit line.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::harness::*;

fn with_method(name: &str, method: &str) -> Value {
    tool(name, json!({"backend": {"http": {"method": method}}}))
}

/// The tenant needs the scope `mcp`, and the tool `guarded` needs `a` and `b` too.
async fn holding(scopes: Value) -> (Served, Endpoint) {
    let guarded = tool("guarded", json!({"scopes": ["a", "b"]}));
    let served = Served::start(&[tenant("acme", json!({"scopes": ["mcp"]})), tool("open", json!({})), guarded]).await;
    let caller = served.acme.with_claims(json!({"scp": scopes}));
    (served, caller)
}

#[tokio::test]
async fn a_caller_without_the_tenants_scope_learns_nothing_of_its_tools() {
    let (_served, outsider) = holding(json!("a b")).await;
    let answers = [outsider.list().await, outsider.call("open", json!({})).await, outsider.call("x", json!({})).await];
    assert_eq!(answers.map(|answer| answer.status), [403; 3]);
}

#[tokio::test]
async fn a_tool_whose_scope_is_missing_is_not_listed_and_its_call_is_challenged() {
    let (served, member) = holding(json!(["mcp", "a", "a b"])).await;
    assert_eq!(member.names().await, ["open"]);
    let refused = member.call("guarded", json!({})).await;
    assert_eq!((refused.status, served.backend.seen().len()), (403, 0));
    assert_has(refused.challenge(), r#"error="insufficient_scope""#);
    assert_has(refused.challenge(), r#"scope="a b mcp""#);
}

#[tokio::test]
async fn a_caller_with_every_scope_lists_and_calls_the_tool() {
    let (_served, caller) = holding(json!("mcp a b")).await;
    assert_eq!(caller.names().await, ["guarded", "open"]);
    caller.call("guarded", json!({})).await.success();
}

#[tokio::test]
async fn annotations_follow_risk_and_method() {
    let search = tool(
        "search",
        json!({"risk": "Read", "idempotent": true, "title": "Search", "backend": {"http": {"method": "POST"}}}),
    );
    let served = Served::start(&[acme(), with_method("delete", "DELETE"), with_method("post", "POST"), search]).await;
    let tools = served.acme.list().await.body["result"]["tools"].take();
    assert_eq!(
        tools[0]["annotations"],
        json!({"readOnlyHint": false, "destructiveHint": true, "idempotentHint": true})
    );
    assert_eq!(
        tools[1]["annotations"],
        json!({"readOnlyHint": false, "destructiveHint": false, "idempotentHint": false})
    );
    assert_eq!(
        tools[2]["annotations"],
        json!({"readOnlyHint": true, "destructiveHint": false, "idempotentHint": true, "title": "Search"})
    );
}

#[tokio::test]
async fn a_refused_risk_is_not_listed_and_a_call_says_why() {
    let both =
        |name: &str, method: &str| merged(with_method(name, method), json!({"spec": {"tenants": ["acme", "writer"]}}));
    let served = Served::start(&[
        tenant("acme", json!({"risk": null, "rateLimits": [{"requests": 1, "period": "1h"}]})),
        tenant("writer", json!({"risk": {"destructive": "Refuse"}})),
        both("get", "GET"),
        both("post", "POST"),
        both("delete", "DELETE"),
    ])
    .await;
    assert_eq!(served.acme.names().await, ["get"]);
    assert_eq!(served.endpoint("writer").names().await, ["get", "post"]);
    assert_has(served.acme.call("post", json!({})).await.failure(), "tenant acme refuses Write tools");
    assert_has(
        served.endpoint("writer").call("delete", json!({})).await.failure(),
        "tenant writer refuses Destructive tools",
    );
    assert!(served.backend.seen().is_empty());
    served.acme.call("get", json!({})).await.success();
}

#[tokio::test]
async fn majors_are_published_side_by_side_and_share_their_limits() {
    let limits = json!([{"requests": 2, "period": "1h"}]);
    let version =
        |name: &str, version: &str| tool(name, json!({"name": "order.get", "version": version, "rateLimits": limits}));
    let served = Served::start(&[acme(), version("a", "1.9.0"), version("b", "1.10.0"), version("c", "2.0.0")]).await;
    assert_eq!(served.acme.names().await, ["order_get", "order_get_v2"]);
    for (name, path) in [("order_get", "/b"), ("order_get_v2", "/c")] {
        served.acme.call(name, json!({})).await.success();
        assert_eq!(served.backend.last().target, path);
    }
    assert_has(served.acme.call("order_get", json!({})).await.failure(), "rate limit");
}

/// A gateway that has had a list, one good call, and a refused call of each of six kinds.
async fn after_calls_of_each_kind() -> Served {
    let schema = json!({"type": "object", "properties": {"q": {"type": "string"}}});
    let get = tool(
        "get",
        json!({"inputSchema": schema, "version": "1.2.3", "rateLimits": [{"requests": 1, "period": "1h"}]}),
    );
    let served = Served::start(&[acme(), get, tool("guarded", json!({"scopes": ["a"]}))]).await;
    let caller = served.acme.with_claims(json!({"client_id": "chat-app"}));
    caller.list().await;
    caller.call("get", json!({"q": "confidential"})).await;
    caller.call("get", json!({})).await;
    caller.call("get", json!({"q": []})).await;
    caller.call("guarded", json!({})).await;
    caller.speaking("2025-11-25").call("made\nup", json!({})).await;
    caller.call("get", json!(5)).await;
    caller.with_token(None).call("get", json!({})).await;
    served
}

#[tokio::test]
async fn an_audit_line_names_the_caller_and_the_tool_and_holds_no_argument() {
    let served = after_calls_of_each_kind().await;
    assert_eq!(
        merged(
            served.audit_line(0).await,
            json!({"time": null, "duration_ms": null, "call_id": null, "trace_id": null, "arguments_digest": null})
        ),
        json!({
            "event": "tool_call", "tenant": "acme", "caller": "alice", "issuer": ISSUER, "client": "chat-app", "tool": "get",
            "version": "1.2.3", "resource": "support/get", "risk": "Read", "decision": "allowed", "outcome": "ok", "backend_status": 200,
            "ending": "done", "reason": null, "approver": null, "target": "GET /get", "answer_bytes": 11,
        })
    );
}

#[tokio::test]
async fn each_refused_call_has_one_audit_line_with_its_outcome() {
    let served = after_calls_of_each_kind().await;
    let refusals = [
        "rate_limited",
        "invalid_arguments",
        "insufficient_scope",
        "unknown_tool",
        "invalid_request",
        "unauthenticated",
    ];
    for (index, outcome) in refusals.into_iter().enumerate() {
        let line = served.audit_line(index + 1).await;
        assert_eq!([&line["decision"], &line["outcome"]], ["refused", outcome]);
        assert_eq!(line["caller"].is_null(), outcome == "unauthenticated");
    }
    assert_eq!(served.process.stdout.all().len(), 7);
}

#[tokio::test]
async fn calls_are_counted_under_labels_that_no_client_can_make_up() {
    let served = after_calls_of_each_kind().await;
    let metrics = served.metrics().await;
    assert_has(
        &metrics,
        r#"toolberth_tool_calls_total{outcome="ok",tenant="acme",tool="get",tool_namespace="support",version="1.2.3"} 1"#,
    );
    assert_has(
        &metrics,
        r#"toolberth_tool_calls_total{outcome="unknown_tool",tenant="acme",tool="",tool_namespace="",version=""} 1"#,
    );
    assert_has(
        &metrics,
        r#"mcp_server_operation_duration_seconds_count{error_type="refused",mcp_method_name="tools/call",tenant="acme"} 6"#,
    );
    assert_has(&metrics, r#"toolberth_backend_duration_seconds_count{tenant="acme"} 1"#);
}

#[tokio::test]
async fn a_tools_series_go_when_the_tool_does() {
    let served = after_calls_of_each_kind().await;
    assert_has(served.metrics().await, r#"tool="get""#);
    served.reload(&[acme()]).await;
    assert!(!served.metrics().await.contains(r#"tool="get""#));
}

#[tokio::test]
async fn when_its_client_leaves_a_read_is_cancelled_and_a_write_finishes_even_through_a_shutdown() {
    let mut served = Served::start(&[acme(), with_method("get", "GET"), with_method("post", "POST")]).await;
    let gate = Arc::new(Semaphore::new(0));
    for (count, name) in [(1, "post"), (2, "get")] {
        let gate = gate.clone();
        served.backend.on(&format!("/{name}"), move |_| futures::FutureExt::map(gate.clone().acquire_owned(), drop));
        let client = tokio::spawn(send(served.acme.call_request(name, json!({}))));
        eventually("the backend to be called", async || served.backend.seen().len() == count).await;
        client.abort();
    }
    let read = served.audit_line(1).await;
    assert_eq!([&read["tool"], &read["outcome"]], ["get", "cancelled"]);

    served.process.signal("TERM");
    eventually("the gateway to stop accepting", async || std::net::TcpStream::connect(&served.address).is_err()).await;
    gate.add_permits(2);
    assert!(served.process.exits_successfully().await);
    let write = served.audit_line(2).await;
    assert_eq!([&write["tool"], &write["outcome"]], ["post", "ok"]);
}
