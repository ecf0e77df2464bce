//! The webhook's events and its signature.

use axum::http::StatusCode;

use super::story::decide;
use crate::harness::*;
use crate::writes::approval::{asking, park, wipe};

const SECRET: &str = "whsec_dGhpcnR5LXR3byBieXRlcyBmb3IgdGhpcyB0ZXN0ISE=";

fn resources(hook: &Backend, changes: Value, secret_value: &str) -> [Value; 3] {
    let webhook = merged(json!({"url": hook.url(), "signingSecret": {"name": "hook", "key": "value"}}), changes);
    [
        asking("Approve", json!({"expiresAfter": "1s", "waitFor": "1h", "webhook": webhook})),
        secret("default", "hook", secret_value),
        wipe(json!({})),
    ]
}

fn events(hook: &Backend) -> Vec<Value> {
    let mut events: Vec<Value> = hook.seen().iter().map(|seen| seen.body.parse().unwrap()).collect();
    events.sort_by_key(|event| event["event"].to_string());
    events
}

#[tokio::test]
async fn it_is_told_of_the_events_that_it_asks_for() {
    let hook = Backend::start().await;
    let served = Served::start(&resources(&hook, json!({"events": ["Decided", "Expired"]}), SECRET)).await;
    let id = park(&served, json!({"path": "PRIVATE"})).await;
    decide(&served.acme, &id, "approve").await;
    hook.has_seen(2).await;
    let [decided, expired] = &*events(&hook) else { panic!() };
    assert_eq!(
        [&decided["event"], &decided["state"], &decided["approver"], &decided["id"]],
        ["Decided", "approved", "lead", &id]
    );
    assert_has(decided["text"].as_str().unwrap(), "`lead` has approved request");
    assert_eq!([&expired["event"], &expired["id"]], ["Expired", &id]);
    assert!(hook.seen().iter().all(|seen| !seen.body.contains("PRIVATE")));
}

#[tokio::test]
async fn a_gateway_that_stops_first_delivers_the_events_that_wait() {
    let hook = Backend::start().await;
    hook.answer("/", StatusCode::BAD_GATEWAY);
    let mut served = Served::start(&resources(&hook, json!({}), SECRET)).await;
    park(&served, json!({})).await;
    served.process.stderr.find("the approval webhook failed").await;
    hook.answer("/", StatusCode::OK);
    served.process.signal("TERM");
    assert!(served.process.exits_successfully().await);
    assert!(hook.seen().len() >= 2);
}

#[tokio::test]
async fn a_webhook_that_hangs_does_not_keep_a_gateway_from_stopping() {
    let hook = Backend::start().await;
    let _closed = hook.gate("/");
    let mut served = Served::start(&resources(&hook, json!({}), SECRET)).await;
    park(&served, json!({})).await;
    served.process.signal("TERM");
    assert!(served.process.exits_successfully().await);
    assert_has(served.process.stderr.find("failed for the last time").await, "the gateway is stopping");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn the_library_of_standard_webhooks_verifies_each_attempt() {
    const VERIFY: &str = "const [secret, body, headers] = process.argv.slice(1);
        new (require('standardwebhooks').Webhook)(secret).verify(body, JSON.parse(headers));";
    let hook = Backend::start().await;
    hook.answer("/", StatusCode::BAD_GATEWAY);
    let served = Served::start(&resources(&hook, json!({}), &format!("{SECRET}\n"))).await;
    park(&served, json!({})).await;
    eventually("a second attempt", async || hook.seen().len() >= 2).await;
    for seen in hook.seen() {
        let headers: serde_json::Map<_, _> = ["webhook-id", "webhook-timestamp", "webhook-signature"]
            .map(|name| (name.into(), seen.header(name).into()))
            .into_iter()
            .collect();
        let verify = |body: &str| {
            run(
                program("node").current_dir(in_tools("clients")).args([
                    "-e",
                    VERIFY,
                    SECRET,
                    body,
                    &json!(headers).to_string(),
                ]),
                "",
            )
        };
        verify(&seen.body).unwrap();
        assert_has(verify(&seen.body.replace("wipe", "swap")).unwrap_err(), "No matching signature");
        assert_eq!(seen.header("webhook-id"), hook.seen()[0].header("webhook-id"));
    }
}

#[tokio::test]
async fn a_secret_that_is_no_key_and_an_empty_list_of_events_are_refused() {
    let hook = Backend::start().await;
    for value in ["a pass phrase, which is long enough but no base64", "whsec_c2hvcnQ="] {
        assert_has(check(&resources(&hook, json!({}), value)).unwrap_err(), "24 or more random bytes in base64");
    }
    assert_has(check(&resources(&hook, json!({"events": []}), SECRET)).unwrap_err(), "events");
}
