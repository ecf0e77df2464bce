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
