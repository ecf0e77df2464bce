//! Approvals whose client leaves, or whose store falls silent, while they are being written.

use super::approval::{asking, lead, park, wipe};
use crate::harness::*;

fn approving(served: &Served, id: &str) -> reqwest::RequestBuilder {
    http().post(format!("http://{}/t/acme/approvals/{id}/approve", served.address)).bearer_auth(KEY.token(lead()))
}

async fn tapped(approval: Value) -> (Valkey, Tap, Served) {
    let valkey = Valkey::start().await;
    let tap = Tap::before(&valkey).await;
    // With no record of the call itself, the only scripts are those of the approval.
    let unrecorded = wipe(json!({"deduplicate": {"window": "0s"}}));
    let served = Served::start_with(&[asking("Approve", approval), unrecorded], &[&tap.flag]).await;
    (valkey, tap, served)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_decision_is_audited_though_the_approver_leaves() {
    let (_valkey, tap, served) = tapped(json!({})).await;
    let id = park(&served, json!({})).await;
    tap.hold_the_write_of(approving(&served, &id)).await.abort();
    served.has_connections(0).await;
    tap.release();
    assert_has(served.process.stdout.find(r#""event":"approval""#).await, r#""outcome":"approved""#);
    served.acme.call("wipe", json!({})).await.success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_decision_that_the_store_does_not_acknowledge_is_audited_as_possible() {
    let (_valkey, tap, served) = tapped(json!({})).await;
    let id = park(&served, json!({})).await;
    let answer = tap.hold_the_write_of(approving(&served, &id)).await.await.unwrap();
    assert_has(answer.raw, "may or may not have been stored");
    assert_has(served.process.stdout.find(r#""event":"approval""#).await, r#""outcome":"possibly_approved""#);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_parked_call_is_announced_though_its_client_leaves() {
    let hook = Backend::start().await;
    let (_valkey, tap, served) = tapped(json!({"webhook": {"url": hook.url()}})).await;
    tap.hold_the_write_of(served.acme.call_request("wipe", json!({}))).await.abort();
    served.has_connections(0).await;
    tap.release();
    hook.has_seen(1).await;
    assert_has(hook.last().body, &park(&served, json!({})).await);
}
