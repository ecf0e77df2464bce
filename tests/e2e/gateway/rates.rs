//! Rate limits, which must behave the same in memory and in Valkey.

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

in_both_stores!(a_used_up_limit_drains_at_its_new_rate_once_it_is_edited);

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
