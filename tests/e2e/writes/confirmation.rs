//! Confirmation of a call by the person who makes it.

use crate::harness::*;

use super::approval::{asking, wipe};

in_both_stores!(
    a_client_that_cannot_ask_is_refused,
    the_question_shows_the_arguments_with_nothing_hidden,
    a_yes_that_nobody_asked_for_confirms_nothing,
    a_no_refuses_the_call,
    a_yes_is_only_for_the_same_caller_and_arguments,
    a_yes_is_only_for_the_same_version,
    a_yes_confirms_one_run_and_asking_uses_no_limit,
);

async fn serving(store: &[&str], changes: Value) -> Served {
    Served::start_with(&[asking("Confirm", json!({})), wipe(changes)], store).await
}

async fn yes(served: &Served) -> Value {
    confirming(&round(&served.acme, json!({}), json!({})).await)
}

async fn a_client_that_cannot_ask_is_refused(store: &[&str]) {
    let served = serving(store, json!({})).await;
    for unable in [served.acme.clone(), served.acme.speaking("2025-11-25")] {
        assert_has(unable.call("wipe", json!({"confirm": true})).await.failure(), "this client cannot ask them");
    }
}

async fn the_question_shows_the_arguments_with_nothing_hidden(store: &[&str]) {
    let served = serving(store, json!({})).await;
    let asked = round(&served.acme, json!({"path": "a\u{202e}b"}), json!({})).await;
    assert_has(
        asked.body["result"]["inputRequests"][CONFIRM]["params"]["message"].as_str().unwrap(),
        r#""path": "a\u202eb""#,
    );
}

async fn a_yes_that_nobody_asked_for_confirms_nothing(store: &[&str]) {
    let served = serving(store, json!({})).await;
    let unasked = round(&served.acme, json!({}), merged(yes(&served).await, json!({"requestState": null}))).await;
    assert_eq!(unasked.body["result"]["resultType"], "input_required");
}

async fn a_no_refuses_the_call(store: &[&str]) {
    let served = serving(store, json!({})).await;
    for no in [json!({"action": "decline"}), json!({"content": {"confirm": false}})] {
        let answer = merged(yes(&served).await, json!({"inputResponses": {CONFIRM: no}}));
        assert_has(round(&served.acme, json!({}), answer).await.failure(), "did not confirm");
    }
}

async fn a_yes_is_only_for_the_same_caller_and_arguments(store: &[&str]) {
    let served = serving(store, json!({})).await;
    let bob = served.acme.with_claims(json!({"sub": "bob"}));
    assert_eq!(round(&bob, json!({}), yes(&served).await).await.error(), (200, -32602));
    assert_eq!(round(&served.acme, json!({"all": true}), yes(&served).await).await.error(), (200, -32602));
}

async fn a_yes_is_only_for_the_same_version(store: &[&str]) {
    let served = serving(store, json!({})).await;
    let answer = yes(&served).await;
    served.reload(&[asking("Confirm", json!({})), wipe(json!({"version": "1.0.1"}))]).await;
    assert_eq!(round(&served.acme, json!({}), answer).await.error(), (200, -32602));
}

async fn a_yes_confirms_one_run_and_asking_uses_no_limit(store: &[&str]) {
    let served = serving(store, json!({"rateLimits": [{"requests": 1, "period": "1h"}]})).await;
    let answer = yes(&served).await;
    round(&served.acme, json!({}), answer.clone()).await.success();
    assert_has(round(&served.acme, json!({}), answer).await.failure(), "has been used");
}

pub const CONFIRM: &str = "toolberth.dev/confirm";

pub async fn round(caller: &Endpoint, arguments: Value, more: Value) -> Answer {
    let params = json!({"name": "wipe", "arguments": arguments, "_meta": {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}});
    send(caller.request("tools/call", merged(params, more))).await
}

pub fn confirming(asked: &Answer) -> Value {
    json!({"requestState": asked.body["result"]["requestState"], "inputResponses": {CONFIRM: {"action": "accept", "content": {"confirm": true}}}})
}
