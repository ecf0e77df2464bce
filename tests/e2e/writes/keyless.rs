//! Identical calls without an idempotency key: a likely retry is suppressed, and any other repeat runs.

use std::time::Duration;

use axum::http::StatusCode;

use crate::harness::*;

in_both_stores!(
    start_stop_and_start_are_three_requests,
    a_repeat_after_a_failure_that_the_service_reported_runs,
    every_repeat_is_suppressed_for_a_minute_after_an_unknown_outcome,
    one_repeat_is_suppressed_after_the_connection_closed,
    one_repeat_is_suppressed_after_a_call_of_over_five_seconds_or_its_batch,
    a_write_that_has_ended_is_suppressed_once_if_its_batch_is_abandoned,
    a_window_holds_back_every_repeat_as_an_error_that_uses_no_limit,
    a_repeat_runs_once_the_window_has_ended,
);

async fn paying(store: &[&str], changes: Value) -> Served {
    Served::start_with(&[acme(), write_tool("pay", changes), write_tool("ship", json!({}))], store).await
}

async fn pay(served: &Served) -> Answer {
    served.acme.call("pay", json!({})).await
}

fn batch(served: &Served, names: [&str; 2]) -> reqwest::RequestBuilder {
    served.acme.post(json!(
        names.map(|name| json!({"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": {"name": name}}))
    ))
}

/// Closes the request's connection once the backend has seen this many requests, and waits for the gateway to notice.
async fn abandon(served: &Served, request: reqwest::RequestBuilder, seen: usize) {
    let client = tokio::spawn(request.send());
    served.backend.has_seen(seen).await;
    client.abort();
    served.has_connections(0).await;
}

async fn start_stop_and_start_are_three_requests(store: &[&str]) {
    let served =
        Served::start_with(&[acme(), write_tool("start", json!({})), write_tool("stop", json!({}))], store).await;
    for name in ["start", "stop", "start", "start"] {
        served.acme.call(name, json!({"id": 7})).await.success();
    }
    let targets: Vec<String> = served.backend.seen().into_iter().map(|seen| seen.target).collect();
    assert_eq!(targets, ["/start", "/stop", "/start", "/start"]);
}

async fn a_repeat_after_a_failure_that_the_service_reported_runs(store: &[&str]) {
    let served = paying(store, json!({"response": {"error": {"when": "body.ok"}}})).await;
    for _ in 0..2 {
        assert_has(pay(&served).await.failure(), "The service reported a failure");
    }
    assert_eq!(served.backend.seen().len(), 2);
}

async fn every_repeat_is_suppressed_for_a_minute_after_an_unknown_outcome(store: &[&str]) {
    let served = paying(store, json!({})).await;
    served.backend.answer("/pay", StatusCode::BAD_GATEWAY);
    assert_has(pay(&served).await.failure(), "HTTP 502");
    for _ in 0..3 {
        let answer = pay(&served).await;
        let (statement, first) = answer.suppressed();
        assert_has(statement, "The outcome of that call is unknown");
        assert_has(first, "HTTP 502");
        let wait = statement.rsplit(' ').nth(1).unwrap().parse().unwrap();
        assert!((30..=61).contains(&wait), "{statement}");
    }
    assert_eq!(served.backend.seen().len(), 1);
}

async fn one_repeat_is_suppressed_after_the_connection_closed(store: &[&str]) {
    let served = paying(store, json!({})).await;
    let gate = served.backend.gate("/pay");
    abandon(&served, served.acme.call_request("pay", json!({})), 1).await;
    gate.send_replace(true);
    served.process.stdout.find(r#""outcome":"ok""#).await;

    let retry = pay(&served).await;
    assert_has(
        retry.suppressed().0,
        "That call succeeded; its result follows. To run it again on purpose, call again now.",
    );
    assert_eq!((retry.suppressed().1, served.backend.seen().len()), ("done", 1));
    pay(&served).await.success();
    assert_eq!(served.backend.seen().len(), 2);
}

async fn one_repeat_is_suppressed_after_a_call_of_over_five_seconds_or_its_batch(store: &[&str]) {
    let served = paying(store, json!({})).await;
    served.backend.on("/pay", |_| tokio::time::sleep(Duration::from_millis(5100)));
    send(batch(&served, ["ship", "pay"])).await;
    served.backend.answer("/pay", "done");
    for name in ["pay", "ship"] {
        served.acme.call(name, json!({})).await.suppressed();
        served.acme.call(name, json!({})).await.success();
    }
    assert_eq!(served.backend.seen().len(), 4);
}

async fn a_write_that_has_ended_is_suppressed_once_if_its_batch_is_abandoned(store: &[&str]) {
    let served = paying(store, json!({})).await;
    let _closed = served.backend.gate("/pay");
    abandon(&served, batch(&served, ["ship", "pay"]), 2).await;
    served.acme.call("ship", json!({})).await.suppressed();
    served.acme.call("ship", json!({})).await.success();
}

#[tokio::test(flavor = "multi_thread")]
async fn repeats_wait_for_the_running_call_and_hold_up_no_other() {
    for changes in [json!({}), json!({"deduplicate": {"window": "1ms"}})] {
        let served = paying(&[], changes).await;
        let gate = served.backend.gate("/pay");
        let calls: Vec<_> = (0..300).map(|_| tokio::spawn(send(served.acme.call_request("pay", json!({}))))).collect();
        served.has_connections(300).await;
        for _ in 0..20 {
            served.acme.call("ship", json!({})).await.success();
        }
        gate.send_replace(true);
        let answers = futures::future::try_join_all(calls).await.unwrap();
        let held = answers.iter().filter(|answer| answer.is_replay() && answer.suppressed().1 == "done");
        assert_eq!((held.count(), served.backend.seen().len()), (299, 21));
    }
}

async fn a_window_holds_back_every_repeat_as_an_error_that_uses_no_limit(store: &[&str]) {
    let served =
        paying(store, json!({"deduplicate": {"window": "1h"}, "rateLimits": [{"requests": 2, "period": "1h"}]})).await;
    served.acme.call("pay", json!({"a": 1, "b": 2})).await.success();
    for _ in 0..3 {
        let again = served.acme.call("pay", json!({"b": 2, "a": 1.0})).await;
        assert_has(again.suppressed().0, "That call succeeded; its result follows. To run it again on purpose, wait");
        assert_eq!(again.suppressed().1, r#"{"ok":true}"#);
    }
    served.acme.call("pay", json!({"a": 2})).await.success();
    assert_eq!(served.backend.seen().len(), 2);
}

async fn a_repeat_runs_once_the_window_has_ended(store: &[&str]) {
    let served = paying(store, json!({"deduplicate": {"window": "300ms"}})).await;
    pay(&served).await.success();
    eventually("the window to end", async || !pay(&served).await.is_replay()).await;
    assert_eq!(served.backend.seen().len(), 2);
}

#[tokio::test]
async fn not_even_a_retry_is_suppressed_for_an_idempotent_tool_or_a_window_of_zero() {
    for changes in [json!({"idempotent": true}), json!({"deduplicate": {"window": "0s"}})] {
        let served = paying(&[], changes).await;
        served.backend.answer("/pay", StatusCode::BAD_GATEWAY);
        pay(&served).await;
        pay(&served).await;
        assert_eq!(served.backend.seen().len(), 2);
    }
}
