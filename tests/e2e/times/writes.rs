//! For how long repeats are suppressed, and requests and decisions hold.

use axum::http::StatusCode;

use super::{DAY, HOUR, MINUTE, SECOND};
use crate::harness::*;
use crate::writes::approval::{asking, lead, park_as, wipe};

/// Alice's token is made anew, since these tests outlast one.
fn alice(gateway: &Embedded) -> Endpoint {
    gateway.acme.with_claims(json!({}))
}

#[tokio::test]
async fn an_idempotency_key_lasts_24_hours_or_five_minutes_for_a_read() {
    let clock = Clock::stop();
    let gateway = Embedded::start(&[acme(), write_tool("pay", json!({})), tool("get", json!({}))]).await;
    for (name, lifetime) in [("pay", DAY), ("get", 5 * MINUTE)] {
        let is_replay = async || send(alice(&gateway).keyed(name, json!({}), "K")).await.is_replay();
        assert!(!is_replay().await);
        assert_eq!(clock.around(lifetime, is_replay).await, [true, false], "{name}");
    }
}

#[tokio::test]
async fn repeats_without_a_key_are_suppressed_for_their_window_or_for_a_minute_after_an_unknown_outcome() {
    let clock = Clock::stop();
    let with_window = write_tool("ship", json!({"deduplicate": {"window": "1h"}}));
    let gateway = Embedded::start(&[acme(), write_tool("pay", json!({})), with_window]).await;
    gateway.backend.answer("/pay", StatusCode::BAD_GATEWAY);
    for (name, window) in [("pay", MINUTE), ("ship", HOUR)] {
        let is_suppressed = async || alice(&gateway).call(name, json!({})).await.is_replay();
        assert!(!is_suppressed().await);
        assert_eq!(clock.around(window, is_suppressed).await, [true, false], "{name}");
    }
}

#[tokio::test]
async fn after_a_call_of_over_five_seconds_one_repeat_is_suppressed_within_a_minute() {
    let clock = Clock::stop();
    for (duration, pause, is_suppressed) in
        [(5 * SECOND, TICK, false), (5 * SECOND + TICK, MINUTE - TICK, true), (5 * SECOND + TICK, MINUTE, false)]
    {
        let gateway = Embedded::start(&[acme(), write_tool("pay", json!({}))]).await;
        let gate = gateway.backend.gate("/pay");
        let first = tokio::spawn(send(gateway.acme.call_request("pay", json!({}))));
        gateway.backend.has_seen(1).await;
        clock.advance(duration).await;
        gate.send_replace(true);
        first.await.unwrap().success();

        clock.advance(pause).await;
        assert_eq!(gateway.acme.call("pay", json!({})).await.is_replay(), is_suppressed, "{duration:?}, {pause:?}");
        gateway.acme.call("pay", json!({})).await.success();
    }
}

#[tokio::test]
async fn a_request_an_approval_and_a_denial_each_hold_for_15_minutes() {
    let clock = Clock::stop();
    let gateway = Embedded::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    // A refusal by the service gives the approval back, so that it can be tried twice.
    gateway.backend.answer("/wipe", StatusCode::CONFLICT);
    for (decision, words) in [(None, "must approve"), (Some("approve"), "HTTP 409"), (Some("deny"), "denied")] {
        let arguments = json!({"decision": decision});
        let id = park_as(&alice(&gateway), arguments.clone()).await;
        if let Some(decision) = decision {
            // A decision's time counts from the decision.
            clock.advance(10 * MINUTE).await;
            let request = http().post(gateway.acme.beside(&format!("/approvals/{id}/{decision}")));
            assert_eq!(send(request.bearer_auth(KEY.token(lead())).json(&json!({}))).await.status, 200);
        }
        let call = async || alice(&gateway).speaking("2025-03-26").call("wipe", arguments.clone()).await;
        let [holding, expired] = clock.around(15 * MINUTE, call).await;
        assert_has(holding.failure(), words);
        assert!(decision.is_some() || holding.failure().contains(&id), "{holding:?}");
        assert!(expired.failure().contains("must approve") && !expired.failure().contains(&id), "{expired:?}");
    }
}

#[tokio::test]
#[ignore = "needs the tools that tests/run installs"]
async fn a_result_is_recorded_however_long_valkey_was_away() {
    let mut valkey = Valkey::start().await;
    let clock = Clock::stop();
    let options = EmbeddedOptions { valkey: Some(&valkey), ..EmbeddedOptions::default() };
    let gateway = Embedded::start_with(&[acme(), write_tool("pay", json!({}))], options).await;
    let gate = gateway.backend.gate("/pay");
    let first = tokio::spawn(send(gateway.acme.keyed("pay", json!({}), "K")));
    gateway.backend.has_seen(1).await;
    valkey.process = None;
    gate.send_replace(true);
    first.await.unwrap().success();

    // An hour passes in steps, so that the gateway tries again at each.
    for _ in 0..3600 {
        clock.advance(SECOND).await;
    }
    valkey.resume().await;
    eventually("the result", async || {
        clock.advance(SECOND).await;
        send(alice(&gateway).keyed("pay", json!({}), "K")).await.is_replay()
    })
    .await;
    assert_eq!(gateway.backend.seen().len(), 1);
}
