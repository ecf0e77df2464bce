//! Rate limits, which must behave the same in memory and in Valkey.

use axum::Json;
use axum::http::StatusCode;

use crate::harness::*;

/// Makes two tests of a function that takes the flags for `serve`.
macro_rules! in_both_stores {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn in_memory() {
                super::$name(&[]).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs the tools that tests/run installs"]
            async fn in_valkey() {
                let valkey = crate::harness::Valkey::start().await;
                super::$name(&[&valkey.flag()]).await;
            }
        }
    )+};
}

in_both_stores!(
    a_used_up_limit_drains_at_its_new_rate_once_it_is_edited,
    a_call_whose_token_exchange_fails_counts_against_no_limit,
    a_write_that_cannot_be_audited_counts_against_no_limit
);

fn limits(requests: u32, period: &str) -> Value {
    json!({"rateLimits": [{"requests": requests, "period": period}]})
}

async fn admitted(caller: &Endpoint, name: &str) -> bool {
    let answer = caller.call(name, json!({})).await;
    assert!(answer.body["result"]["isError"] == false || answer.failure().contains("rate limit"), "{}", answer.raw);
    answer.body["result"]["isError"] == false
}

async fn a_used_up_limit_drains_at_its_new_rate_once_it_is_edited(flags: &[&str]) {
    let served = Served::start_with(&[acme(), tool("get", limits(2, "744h"))], flags).await;
    assert!(admitted(&served.acme, "get").await && admitted(&served.acme, "get").await);
    served.reload(&[acme(), tool("get", limits(1, "1s"))]).await;
    assert_has(served.acme.call("get", json!({})).await.failure(), "Wait 1 second,");
    eventually("the bucket to drain", async || admitted(&served.acme, "get").await).await;
}

async fn a_call_whose_token_exchange_fails_counts_against_no_limit(flags: &[&str]) {
    let provider = Backend::start().await;
    let endpoint = json!({"tokenUrl": provider.url() + "/token", "clientId": "c", "clientSecret": {"name": "c", "key": "value"}, "audiences": {"a": ["support"]}});
    let exchanging =
        json!({"backend": {"auth": {"mode": "Exchange", "exchange": {"audience": "a"}}}, "maxConcurrentCalls": 1});
    let resources = [
        tenant("acme", merged(limits(2, "744h"), json!({"tokenExchange": [endpoint]}))),
        secret("default", "c", "pw"),
        tool("get", merged(limits(2, "744h"), exchanging)),
    ];
    let served = Served::start_with(&resources, flags).await;
    let fresh_token = |jti: u8| served.acme.with_claims(json!({"jti": jti}));
    let grant = || provider.answer("/token", Json(json!({"access_token": "issued"})));
    grant();
    assert!(admitted(&fresh_token(1), "get").await);
    provider.answer("/token", StatusCode::BAD_GATEWAY);
    for _ in 0..3 {
        assert_has(fresh_token(2).call("get", json!({})).await.failure(), "identity provider cannot be reached");
    }
    grant();
    assert_eq!([admitted(&fresh_token(3), "get").await, admitted(&fresh_token(3), "get").await], [true, false]);
}

async fn a_write_that_cannot_be_audited_counts_against_no_limit(flags: &[&str]) {
    let resources = [tenant("acme", limits(1, "744h")), write_tool("pay", json!({})), tool("get", json!({}))];
    let served = Served::start_by(Process::start_with_full_stdout, &resources, flags).await;
    for _ in 0..3 {
        assert_has(served.acme.call("pay", json!({})).await.failure(), "must be recorded first");
    }
    assert_eq!([admitted(&served.acme, "get").await, admitted(&served.acme, "get").await], [true, false]);
}
