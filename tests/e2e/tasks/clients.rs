//! Tasks with the official TypeScript client, and under the conformance suite.

use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_a_browser_on_a_phone_a_delete_is_approved_and_the_official_client_gets_its_result_though_a_gateway_is_killed()
 {
    let provider = Provider::start().await;
    let balancer = Balancer::start().await;
    let mut resources = provider.resources(json!({"risk": {"destructive": "Approve"}}));
    let schema = json!({"required": ["id"], "properties": {"id": {"type": "string"}}});
    resources.push(http_tool("order-delete", json!({"method": "DELETE", "path": "/orders/{id}"}), schema));
    let mut fleet = Fleet::start_with(&resources, &format!("--public-url={}", balancer.url)).await;
    balancer.spread_over(&fleet);
    fleet.backend.answer("/orders/7", "Order 7 is gone.");
    let endpoint = Endpoint::new(balancer.url.trim_start_matches("http://"), "acme");
    let token = Application::register(&endpoint).await.sign_in().await.access();

    let script = in_repository("tests/clients/tasks.mjs");
    let client = Process::start(
        program("node").arg(script).args([&endpoint.url, "order_delete", r#"{"id": "7"}"#]).env("TOKEN", &token),
    );
    let message = client.stdout.find("must approve").await;
    let link = message.split(' ').find(|word| word.starts_with("http")).unwrap();
    // The balancer learns of the loss only afterwards, as a real one does.
    fleet.replicas.remove(0);
    balancer.spread_over(&fleet);

    provider.state().id_token = json!({"sub": "lead", "email": "lead@example.com", "roles": ["toolberth:approve"]});
    let mut browser = Browser::start();
    browser.use_a_phone().await;
    assert_has(browser.open(link).await, "DELETE /orders/7");
    browser.press("Approve").await;
    let ended: Value = client.stdout.find(r#""result""#).await.parse().unwrap();
    assert_eq!([&ended["result"]["content"][0]["text"], &ended["calls"]], [&json!("Order 7 is gone."), &json!(1)]);
    assert_eq!(fleet.backend.seen().len(), 1);
    browser.open(link).await;
    assert_has(browser.inspect("request-done").await, "The call has succeeded");

    let caller = endpoint.with_token(token);
    for id in ["8", "9"] {
        caller.call("order_delete", json!({"id": id})).await.failure();
    }
    browser.press("Approvals").await;
    assert_has(browser.inspect("approvals-several").await, "Decided by you");
    browser.tick_all().await;
    browser.press("Review the ticked ones").await;
    assert_has(browser.inspect("review").await, "DELETE /orders/9");
    browser.submit(json!({"Reason": "Not these."}), "Deny these 2").await;
    assert_has(browser.inspect("review-decided").await, "2 of 2 decided");
}

/// The suite's tools, as a service that answers 202.
fn conformance_tools(backend: &Backend) -> Vec<Value> {
    let started = Instant::now();
    let accepted = |place: String| std::future::ready((StatusCode::ACCEPTED, [("location", place)]));
    let arguments = |seen: &Seen| seen.body.parse::<Value>().unwrap();
    backend.on("/greet", move |seen| {
        std::future::ready(format!("Hello, {}!", arguments(&seen)["name"].as_str().unwrap()))
    });
    backend.on("/slow-compute", move |seen| {
        let end = started.elapsed() + Duration::from_secs(arguments(&seen)["seconds"].as_u64().unwrap_or_default());
        accepted(format!("/slow?{}", end.as_millis()))
    });
    backend.on("/slow", move |seen| {
        let is_done = started.elapsed().as_millis() >= seen.target.split_once('?').unwrap().1.parse().unwrap();
        std::future::ready(if is_done { "Computed.".into_response() } else { StatusCode::ACCEPTED.into_response() })
    });
    backend.on("/failing-job", move |_| accepted("/failed".into()));
    backend.answer("/failed", Json(json!({"status": "Failed"})));
    backend.on("/protocol-error-job", move |_| accepted("/unanswerable".into()));
    backend.answer("/unanswerable", StatusCode::NOT_IMPLEMENTED);
    let jobs = ["slow-compute", "failing-job", "protocol-error-job"]
        .map(|name| write_tool(name, json!({"backend": {"http": {"poll": true}}})));
    [&jobs[..], &[acme(), write_tool("greet", json!({}))]].concat()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn the_conformance_suites_task_scenarios_pass_but_for_those_in_the_baseline() {
    let served = Served::start(&[acme()]).await;
    served.reload(&conformance_tools(&served.backend)).await;
    // The suite sends no token, and an anonymous caller gets no task.
    let proxy = Backend::start().await;
    let acme = served.acme.clone();
    proxy.on("/mcp", move |mut seen| {
        seen.headers.remove("host");
        let request = http().post(&acme.url).headers(seen.headers).bearer_auth(acme.token()).body(seen.body);
        async { axum::http::Response::from(request.send().await.unwrap()).map(axum::body::Body::new) }
    });
    let scenarios = "lifecycle capability-negotiation wire-fields request-headers request-state-removal dispatch-and-envelope \
                     mrtr-input required-task-error mrtr-composition";
    let mut failures = Vec::new();
    for scenario in scenarios.split(' ') {
        let mut suite = program("node");
        suite.arg(in_tools("clients/node_modules/@modelcontextprotocol/conformance/dist/index.js"));
        suite.args(["server", "--url", &format!("{}/mcp", proxy.url()), "--scenario", &format!("tasks-{scenario}")]);
        let printed =
            run(suite.args(["--expected-failures", "tasks.yaml"]).current_dir(in_repository("tests/conformance")), "");
        failures.extend(printed.err());
    }
    assert!(failures.is_empty(), "{}", failures.concat());
}
