//! What someone who can read Valkey learns.

use tempfile::TempDir;

use super::approval::{approved, asking, park, wipe};
use crate::harness::*;

async fn serving(valkey: &Valkey, data: &TempDir) -> Served {
    let resources = [asking("Approve", json!({})), wipe(json!({})), write_tool("pay", json!({}))];
    Served::start_with(&resources, &[&valkey.flag(), &format!("--data={}", data.path().display())]).await
}

async fn pay(served: &Served) -> Answer {
    send(served.acme.keyed("pay", json!({}), "K")).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn results_and_parked_arguments_are_sealed_with_a_key_that_outlasts_the_signing_keys() {
    let valkey = Valkey::start().await;
    let data = TempDir::new().unwrap();
    let served = serving(&valkey, &data).await;
    served.backend.answer("/pay", "PRIVATE receipt");
    pay(&served).await.success();
    park(&served, json!({"path": "PRIVATE waiting"})).await;
    approved(&served, json!({"path": "PRIVATE approved"})).await;

    let keys = valkey.command("KEYS *");
    let read = |key: &str| match valkey.run(&["TYPE", key]).trim() {
        "zset" => valkey.run(&["ZRANGE", key, "0", "-1"]),
        _ => valkey.run(&["GET", key]),
    };
    let values: String = keys.lines().map(read).collect();
    assert_eq!(keys.lines().filter(|key| key.contains(":call:") || key.contains(":approval:")).count(), 3, "{keys}");
    assert!(!values.contains("PRIVATE") && !keys.contains("seed"), "{values}");

    std::fs::remove_file(data.path().join("signing-seed")).unwrap();
    let rotated = serving(&valkey, &data).await;
    assert_eq!(pay(&rotated).await.success(), "PRIVATE receipt");
    rotated.acme.call("wipe", json!({"path": "PRIVATE approved"})).await.success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_record_that_cannot_be_opened_still_counts_as_used() {
    let valkey = Valkey::start().await;
    let data = TempDir::new().unwrap();
    let served = serving(&valkey, &data).await;
    pay(&served).await.success();
    let key = valkey.command("KEYS *:call:*");
    let record: Value = serde_json::from_str(&valkey.run(&["GET", key.trim()])).unwrap();

    valkey.run(&["SET", key.trim(), &merged(record.clone(), json!({"sealed": "AAAA"})).to_string()]);
    assert_has(pay(&served).await.failure(), "this idempotency key is used");
    // This is all that a gateway reads which knows nothing of sealing.
    valkey.run(&["SET", key.trim(), &merged(record, json!({"sealed": null})).to_string()]);
    assert_has(pay(&served).await.failure(), "This call already ran");
    assert_eq!(served.backend.seen().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_retry_after_the_keys_were_lost_is_not_told_that_its_arguments_differ() {
    let valkey = Valkey::start().await;
    pay(&serving(&valkey, &TempDir::new().unwrap()).await).await.success();
    assert_has(pay(&serving(&valkey, &TempDir::new().unwrap()).await).await.failure(), "Check what that call did");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn without_a_data_folder_serve_says_that_its_key_is_in_the_store() {
    let valkey = Valkey::start().await;
    let served = Served::start_with(&[acme()], &[&valkey.flag()]).await;
    assert_eq!(served.process.stderr.count("is kept in Valkey"), 1);
}
