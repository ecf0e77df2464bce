//! `auth.mode: ClientCredentials`.

use axum::Json;
use axum::http::StatusCode;
use futures::future::join_all;

use super::{at_forge, forge};
use crate::harness::*;

async fn serving(outside: &Backend, changes: Value, more: &[Value]) -> Served {
    let oauth = sign_in(merged(json!({"tokenUrl": outside.url() + "/token", "scopes": ["a", "b"]}), changes));
    let granting = tenant("acme", forge(&outside.url(), json!({"authModes": ["ClientCredentials"], "oauth": oauth})));
    let resources =
        [granting, secret("default", "client", CLIENT_SECRET), at_forge("issues", "ClientCredentials", json!({}))];
    Served::start(&[&resources, more].concat()).await
}

fn token_requests(outside: &Backend) -> Vec<Seen> {
    outside.seen().into_iter().filter(|seen| seen.target == "/token").collect()
}

#[tokio::test]
async fn concurrent_calls_share_one_token_which_is_scrubbed_and_replaced_once_rejected() {
    let outside = Backend::start().await;
    outside.answer("/token", Json(json!({"access_token": "the-first-of-its-tokens", "expires_in": 3600})));
    outside.on("/issues", async |seen| seen.bearer().to_owned());
    let served = serving(&outside, json!({}), &[]).await;
    for answer in join_all((0..10).map(|_| served.acme.call("issues", json!({})))).await {
        assert_eq!(answer.success(), "[redacted]");
    }
    let [asked] = &token_requests(&outside)[..] else { panic!("not one request for a token") };
    assert_eq!(asked.body, "grant_type=client_credentials&scope=a+b");
    assert_has(asked.header("authorization").unwrap(), "Basic ");

    outside.answer("/token", Json(json!({"access_token": "the-second-of-its-tokens"})));
    outside.on(
        "/issues",
        async |seen| if seen.bearer().contains("first") { StatusCode::UNAUTHORIZED } else { StatusCode::OK },
    );
    assert_has(served.acme.call("issues", json!({})).await.raw, "one more try");
    eventually("a new token", async || served.acme.call("issues", json!({})).await.body["result"]["isError"] == false)
        .await;
    assert_eq!(token_requests(&outside).len(), 2);
}

#[tokio::test]
async fn a_refused_client_is_told_from_an_outage() {
    for (status, error, words) in [
        (401, "invalid_client", "an administrator"),
        (200, "incorrect_client_credentials", "an administrator"),
        (503, "", "Try again later"),
    ] {
        let outside = Backend::start().await;
        outside.answer("/token", (StatusCode::from_u16(status).unwrap(), Json(json!({"error": error}))));
        let served = serving(&outside, json!({"secretInBody": true}), &[]).await;
        assert_has(served.acme.call("issues", json!({})).await.failure(), words);
        assert_eq!(
            (&*fields_of(&outside.last().body)["client_secret"], outside.last().header("authorization")),
            (CLIENT_SECRET, None)
        );
        assert_eq!(served.process.stderr.count(CLIENT_SECRET), 0);
    }
}

#[tokio::test]
async fn a_set_reads_its_source_with_one_such_token() {
    let outside = Backend::start().await;
    outside.answer("/token", Json(json!({"access_token": "the-gateways-own-token", "expires_in": 3600})));
    outside.answer(
        "/openapi.json",
        Json(json!({"openapi": "3.1.0", "paths": {"/a": {"get": {"operationId": "a", "x-agent-tool": true}}}})),
    );
    let template = json!({"backend": {"auth": {"mode": "ClientCredentials"}}});
    let served = serving(
        &outside,
        json!({}),
        &[set("api", json!({"service": null, "destination": "forge", "template": template}))],
    )
    .await;
    eventually("a second reading", async || outside.seen().len() > 2).await;
    assert_eq!(served.acme.names().await, ["a", "issues"]);
    assert_eq!((token_requests(&outside).len(), outside.last().bearer()), (1, "the-gateways-own-token"));
}
