//! Which tools are unused, fail or confuse models.

use axum::http::StatusCode;
use tempfile::TempDir;

use crate::harness::*;

fn resources() -> Vec<Value> {
    let trials = json!([
        {"name": "not-bob", "expression": "caller.subject != 'bob'", "mode": "Audit"},
        {"name": "harmless", "expression": "true", "mode": "Audit"},
    ]);
    let schema = json!({"required": ["id"], "properties": {"id": {"type": "string", "maxLength": 4}}});
    let get = http_tool("get", json!({"path": "/orders/{id}"}), schema);
    vec![tenant("acme", json!({"rules": trials})), get, tool("idle", json!({}))]
}

#[tokio::test(flavor = "multi_thread")]
async fn usage_counts_each_tools_calls_and_names_the_unused_and_whom_a_rule_would_have_stopped() {
    let folder = TempDir::new().unwrap();
    let data = format!("--data={}", folder.path().display());
    let served = Served::start_with(&resources(), &[&data]).await;
    served.backend.answer("/orders/1", "0123456789");
    served.backend.answer("/orders/2", StatusCode::NOT_FOUND);
    let bob = served.acme.with_claims(json!({"sub": "bob", "name": "Bob"}));
    for (caller, id) in [(&served.acme, "1"), (&served.acme, "2"), (&served.acme, "a secret"), (&bob, "1")] {
        caller.call("get", json!({"id": id})).await;
    }
    let read = served.audit_line(0).await;
    assert_eq!([&read["target"], &read["answer_bytes"]], [&json!("GET /orders/1"), &json!(10)]);
    let invalid = served.audit_line(2).await;
    assert!(
        invalid["argument"] == "id" && invalid["constraint"] == "maxLength" && !invalid.to_string().contains("secret")
    );

    let usage = |flags: &[&str], resources: &[Value]| {
        run(toolberth().args(["audit", "usage", &data, "-o=json", "-f=/dev/stdin"]).args(flags), &documents(resources))
    };
    let rows = |flags: &[&str]| -> Vec<Value> {
        usage(flags, &resources()).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    };
    eventually("the records", async || rows(&[])[0]["calls"] == 4 && rows(&["--trials"])[0]["calls"] == 1).await;
    let figures = |tool: &Value| {
        ["tool", "calls", "callers", "failures", "invalid_arguments", "mean_answer_bytes"]
            .map(|field| tool[field].clone())
    };
    assert_eq!(
        json!(rows(&[]).iter().map(figures).collect::<Vec<_>>()),
        json!([["get", 4, 2, 1, 1, 10], ["idle", 0, 0, 0, 0, null]])
    );
    let trials = rows(&["--trials"]);
    assert_eq!(trials[0]["people"], json!([{"subject": "bob", "name": "Bob", "calls": 1}]));
    assert_eq!(
        [&trials[0]["rule"], &trials[1]["rule"], &trials[1]["calls"]],
        [&json!("not-bob"), &json!("harmless"), &json!(0)]
    );
    assert!(rows(&["--namespace=other"]).is_empty() && rows(&["--until=1h"])[0]["calls"] == 0);
    assert_has(usage(&[], &[acme(), set("api", json!({}))]).unwrap_err(), "the report is incomplete");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn prometheus_sees_the_increase_of_a_tools_first_refusal() {
    let served = Served::start(&resources()).await;
    let prometheus = Prometheus::scraping(&[&served.admin]);
    prometheus.value("count_over_time(toolberth_tools[1m]) > 1").await;
    served.acme.call("get", json!({})).await.failure();
    for series in [
        r#"toolberth_tool_refusals_total{tool="get"}"#,
        r#"toolberth_call_refusals_total{outcome="invalid_arguments"}"#,
    ] {
        prometheus.value(&format!("increase({series}[1m]) >= 1")).await;
    }
}
