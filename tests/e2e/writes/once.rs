use axum::http::StatusCode;

use crate::harness::*;

/// The backend answers once the gate is set.
fn hold_payments(served: &Served) -> tokio::sync::watch::Sender<bool> {
    let gate = tokio::sync::watch::Sender::new(false);
    let opened = gate.subscribe();
    served.backend.on("/pay", move |_| {
        let mut opened = opened.clone();
        async move { opened.wait_for(|is_open| *is_open).await.map_or("", |_| "paid") }
    });
    gate
}

#[tokio::test]
async fn a_key_replays_its_first_result_for_its_own_caller_and_tool_only() {
    let served = Served::start(&[acme(), write_tool("pay", json!({})), write_tool("ship", json!({}))]).await;
    let first = send(served.acme.keyed("pay", json!({"n": 1}), "K")).await;
    let derived = served.backend.last().header("idempotency-key").unwrap().to_owned();
    let in_meta = json!({"name": "pay", "arguments": {"n": 1}, "_meta": {"toolberth.dev/idempotencyKey": "K"}});
    let again = send(served.acme.speaking("2025-11-25").request("tools/call", in_meta.clone())).await;
    assert_eq!((first.is_replay(), again.is_replay(), again.success()), (false, true, first.success()));
    assert_has(send(served.acme.keyed("pay", json!({"n": 2}), "K")).await.failure(), "used with other arguments");
    assert_eq!(
        send(served.acme.request("tools/call", in_meta).header("idempotency-key", "other")).await.error(),
        (200, -32602)
    );
    assert_eq!(served.backend.seen().len(), 1);
    for (caller, name, key) in [
        (&served.acme.with_claims(json!({"sub": "bob"})), "pay", "K"),
        (&served.acme, "ship", "K"),
        (&served.acme, "pay", "L"),
    ] {
        assert!(!send(caller.keyed(name, json!({"n": 1}), key)).await.is_replay());
        assert_ne!(served.backend.last().header("idempotency-key").unwrap(), derived);
    }
}

#[tokio::test]
async fn without_a_key_an_identical_write_is_replayed_for_its_window() {
    let limited = json!({"rateLimits": [{"requests": 2, "period": "1h"}]});
    let tools = [
        write_tool("pay", limited),
        write_tool("brief", json!({"deduplicate": {"window": "300ms"}})),
        write_tool("off", json!({"deduplicate": {"window": "0s"}})),
        write_tool("put", json!({"idempotent": true})),
    ];
    let served = Served::start(&[&[acme()], &tools[..]].concat()).await;
    served.acme.call("pay", json!({"a": 1, "b": 2})).await.success();
    for _ in 0..3 {
        let again = served.acme.call("pay", json!({"b": 2, "a": 1.0})).await;
        assert_has(again.success(), "Nothing was run again");
        assert_has(again.success(), "To run it again on purpose, wait");
        assert_eq!(again.body["result"]["content"][1]["text"], r#"{"ok":true}"#);
    }
    assert!(!served.acme.call("pay", json!({"a": 2})).await.is_replay());
    for name in ["off", "off", "put", "put", "brief"] {
        assert!(!served.acme.call(name, json!({})).await.is_replay());
    }
    eventually("the window to end", async || !served.acme.call("brief", json!({})).await.is_replay()).await;
    assert_eq!(served.backend.seen().len(), 8);
}

#[tokio::test]
async fn only_a_call_that_certainly_had_no_effect_can_be_retried_at_once() {
    let served = Served::start(&[
        acme(),
        write_tool("pay", json!({})),
        write_tool("slow", json!({"backend": {"timeout": "100ms"}})),
    ])
    .await;
    for (status, runs) in
        [(StatusCode::CONFLICT, 2), (StatusCode::INTERNAL_SERVER_ERROR, 1), (StatusCode::SERVICE_UNAVAILABLE, 1)]
    {
        let (before, arguments) = (served.backend.seen().len(), json!({"status": status.as_u16()}));
        served.backend.answer("/pay", status);
        served.acme.call("pay", arguments.clone()).await.failure();
        served.acme.call("pay", arguments).await.failure();
        assert_eq!(served.backend.seen().len() - before, runs, "{status}");
    }
    served.backend.on("/slow", |_| std::future::pending::<()>());
    for is_replay in [false, true] {
        let answer = send(served.acme.keyed("slow", json!({}), "K")).await;
        assert_has(answer.failure(), "may or may not have taken effect. Check");
        assert_eq!(answer.is_replay(), is_replay);
    }
}

#[tokio::test]
async fn a_write_whose_client_has_left_goes_on_and_its_retry_joins_it() {
    let served = Served::start(&[acme(), write_tool("pay", json!({}))]).await;
    let gate = hold_payments(&served);
    let first = tokio::spawn(served.acme.call_request("pay", json!({})).send());
    eventually("the call", async || served.backend.seen().len() == 1).await;
    first.abort();
    let retry = tokio::spawn(send(served.acme.call_request("pay", json!({}))));
    gate.send_replace(true);
    assert_eq!(
        (&retry.await.unwrap().body["result"]["content"][1]["text"], served.backend.seen().len()),
        (&json!("paid"), 1)
    );
}

#[tokio::test]
async fn anonymous_callers_never_get_each_others_results() {
    let served = Served::start(&[
        tenant("acme", json!({"authentication": {"issuers": null, "anonymous": true}})),
        write_tool("pay", json!({})),
    ])
    .await;
    assert!(
        !served.acme.call("pay", json!({})).await.is_replay() && !served.acme.call("pay", json!({})).await.is_replay()
    );
    assert_has(send(served.acme.keyed("pay", json!({}), "K")).await.raw, "needs a caller with a token");
}

#[tokio::test]
async fn a_retry_is_the_same_call_after_a_fixed_value_has_changed() {
    let pay = |region: &str| [acme(), write_tool("pay", json!({"fixedArguments": {"region": {"value": region}}}))];
    let served = Served::start(&pay("eu")).await;
    let calls =
        async || [served.acme.call("pay", json!({})).await, send(served.acme.keyed("pay", json!({}), "K")).await];
    calls().await;
    served.reload(&pay("us")).await;
    assert!(calls().await.iter().all(Answer::is_replay));
}

#[tokio::test(flavor = "multi_thread")]
async fn waiting_retries_hold_up_no_other_call_and_get_the_result_however_short_the_window() {
    let resources = [acme(), write_tool("pay", json!({"deduplicate": {"window": "1ms"}})), tool("get", json!({}))];
    let served = Served::start(&resources).await;
    let gate = hold_payments(&served);
    let retries: Vec<_> = (0..300).map(|_| tokio::spawn(send(served.acme.call_request("pay", json!({}))))).collect();
    eventually("all to wait", async || served.metrics().await.contains("toolberth_connections 300")).await;
    for _ in 0..20 {
        served.acme.call("get", json!({})).await.success();
    }
    gate.send_replace(true);
    for retry in retries {
        retry.await.unwrap().success();
    }
    assert_eq!(served.backend.seen().iter().filter(|seen| seen.target == "/pay").count(), 1);
}

#[tokio::test]
async fn a_4xx_that_can_come_after_the_handler_has_run_keeps_the_key_used() {
    let served = Served::start(&[acme(), write_tool("pay", json!({}))]).await;
    for (status, runs) in [(406, 1), (408, 1), (499, 1), (429, 2)] {
        let before = served.backend.seen().len();
        served.backend.answer("/pay", (StatusCode::from_u16(status).unwrap(), [("retry-after", "1")]));
        for _ in 0..2 {
            let answer = send(served.acme.keyed("pay", json!({}), &status.to_string())).await;
            let invites_a_retry = answer.failure().contains("call again") || answer.raw.contains("retryAfterSeconds");
            assert_eq!(
                (invites_a_retry, answer.failure().contains("may or may not")),
                (runs == 2, runs == 1),
                "{status}"
            );
        }
        assert_eq!(served.backend.seen().len() - before, runs, "{status}");
    }
}
