//! Changes of the files while `serve` runs.

use crate::harness::*;

#[tokio::test]
async fn a_change_is_announced_in_both_eras_and_only_to_those_whose_list_it_changes() {
    let tenants = [acme(), tenant("other", json!({}))];
    let mut served = Served::start(&tenants).await;
    let entitled = served.acme.with_claims(json!({"scope": "a"}));
    let mut modern = entitled.listen().await;
    let mut legacy = entitled.speaking("2025-11-25").listen().await;
    let unaffected = [
        served.acme.speaking("2025-11-25").listen().await,
        served.endpoint("other").speaking("2025-11-25").listen().await,
    ];
    let meta = json!({"io.modelcontextprotocol/subscriptionId": 7});
    assert_eq!(
        modern.next().await.unwrap()["params"],
        json!({"notifications": {"toolsListChanged": true}, "_meta": meta})
    );

    served.reload(&[&tenants[..], &[tool("get", json!({"scopes": ["a"]}))]].concat()).await;
    let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    assert_eq!(legacy.next().await, Some(changed.clone()));
    assert_eq!(modern.next().await, Some(merged(changed, json!({"params": {"_meta": meta}}))));

    served
        .reload(&[&tenants[..], &[tool("get", json!({"scopes": ["a"], "backend": {"timeout": "1s"}}))]].concat())
        .await;
    served.process.signal("TERM");
    assert_eq!(modern.next().await.unwrap()["result"], json!({"resultType": "complete", "_meta": meta}));
    for mut stream in unaffected.into_iter().chain([legacy]) {
        assert_eq!(stream.next().await, None);
    }
    assert!(served.process.exits_successfully().await);
}

#[tokio::test]
async fn a_stream_ends_when_its_token_is_no_longer_trusted() {
    let served = Served::start(&[acme()]).await;
    let mut stream = served.acme.speaking("2025-11-25").listen().await;
    served.reload(&[acme_trusting(json!([issuer(json!({"audiences": ["new"]}))])), tool("get", json!({}))]).await;
    assert_eq!(stream.next().await, None);
}

#[tokio::test]
async fn a_typo_costs_only_its_own_tool_and_a_broken_file_changes_nothing() {
    let served = Served::start(&[acme(), tool("a", json!({})), tool("b", json!({}))]).await;
    served.reload(&[acme(), tool("a", json!({"scope": ["admin"]})), tool("b", json!({})), tool("c", json!({}))]).await;
    assert_eq!(served.acme.names().await, ["b", "c"]);
    assert_has(served.process.stderr.find("support/a is not ready").await, "unknown field `scope`");

    std::fs::write(served.file(), "kind: [unclosed").unwrap();
    served.process.stderr.find("still serving what was read before").await;
    assert_eq!(served.acme.names().await, ["b", "c"]);

    served.reload(&[acme()]).await;
    assert_eq!(served.acme.call("b", json!({})).await.error(), (200, -32602));
}

#[tokio::test]
async fn a_faulty_tenant_says_so_and_keeps_its_keys_published() {
    let served = Served::start(&[acme(), tool("get", json!({}))]).await;
    let keys = async || get(format!("{}/.well-known/jwks.json", served.assertion_issuer())).await.body;
    let before = keys().await;
    served
        .reload(&[tenant("acme", json!({"rules": [{"expression": "caller.subjct == 'a'"}]})), tool("get", json!({}))])
        .await;
    let refused = served.acme.call("get", json!({})).await;
    assert_eq!(refused.status, 503);
    assert_has(refused.raw, "Tenant acme is faulty");
    assert_eq!(keys().await, before);
    served.reload(&[acme(), tool("get", json!({}))]).await;
    served.acme.call("get", json!({})).await.success();
}

#[tokio::test]
async fn only_the_files_that_changed_are_read_again() {
    let served = Served::start(&[acme()]).await;
    // Reading this file logs a warning.
    served.write_beside("values.yaml", &[json!({"replicas": 1}), tool("kept", json!({}))]).await;
    served.reload(&[acme(), tool("added", json!({}))]).await;
    assert_eq!(served.acme.names().await, ["added", "kept"]);
    assert_eq!(served.process.stderr.count("passing over"), 1);
}

#[tokio::test]
async fn a_tool_moves_between_files_and_an_edit_that_failed_takes_effect_with_the_next() {
    let served = Served::start(&[acme(), tool("moved", json!({}))]).await;
    let second = served.file().with_file_name("second.yaml");
    std::fs::write(&second, documents(&[tool("moved", json!({})), tool("new", json!({}))])).unwrap();
    assert_has(served.process.stderr.find("still serving").await, "support/moved is already defined in");
    assert_eq!(served.acme.names().await, ["moved"]);

    served.reload(&[acme()]).await;
    assert_eq!(served.acme.names().await, ["moved", "new"]);
    std::fs::remove_file(second).unwrap();
    eventually("its tools to go", async || served.acme.names().await.is_empty()).await;
}

#[tokio::test]
async fn a_file_that_is_replaced_by_one_of_the_same_size_and_time_is_read_again() {
    let served = Served::start(&[acme(), tool("old", json!({}))]).await;
    let draft = served.file().with_file_name(".draft");
    std::fs::write(&draft, documents(&[acme(), tool("new", json!({}))])).unwrap();
    let modified = served.file().metadata().unwrap().modified().unwrap();
    std::fs::File::options().write(true).open(&draft).unwrap().set_modified(modified).unwrap();
    std::fs::rename(draft, served.file()).unwrap();
    eventually("the new tool", async || served.acme.names().await == ["new"]).await;
}

#[tokio::test]
async fn what_came_through_a_pipe_outlasts_a_reload() {
    let folder = tempfile::TempDir::new().unwrap();
    let pipe = folder.path().join("pipe");
    run(std::process::Command::new("mkfifo").arg(&pipe), "").unwrap();
    let flag = format!("--filename={}", pipe.display());
    std::thread::spawn(move || std::fs::write(pipe, tool("piped", json!({})).to_string()));
    let served = Served::start_with(&[acme()], &[&flag]).await;
    served.reload(&[acme(), tool("added", json!({}))]).await;
    assert_eq!(served.acme.names().await, ["added", "piped"]);
}
