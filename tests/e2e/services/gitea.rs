//! Gitea behind the gateway.

use crate::harness::*;

fn sudo() -> Value {
    json!({"mode": "Secret", "secret": {"name": "gitea", "key": "value"}, "callerHeader": {"name": "Sudo", "claim": "preferred_username"}})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn gitea_itself_decides_who_reads_a_private_repository() {
    let gitea = Gitea::start().await;
    let repository = tool(
        "repository",
        json!({
            "inputSchema": {"type": "object", "additionalProperties": true},
            "backend": {"service": {"name": "gitea"}, "http": {"path": "/api/v1/repos/owner/plans"}, "auth": sudo()},
        }),
    );
    let derived = set(
        "gitea",
        json!({
            "service": {"name": "gitea"}, "openapi": {"path": "/swagger.v1.json"}, "refreshEvery": null,
            "include": [{"operations": ["issueCreateIssue", "issueListIssues"]}], "template": {"backend": {"auth": sudo()}},
        }),
    );
    let resources = [acme(), secret("support", "gitea", &gitea.admin_token), repository, derived];
    let served = Served::start_with(&resources, &[&format!("--service=gitea={}", gitea.address)]).await;
    let as_user = |name: Value| served.acme.with_claims(json!({"preferred_username": name}));

    assert_has(as_user(json!("owner")).call("repository", json!({})).await.success(), r#""private":true"#);
    assert_has(as_user(json!("outsider")).call("repository", json!({})).await.failure(), "HTTP 404");
    assert_has(as_user(json!("outsider")).call("repository", json!({"sudo": "owner"})).await.failure(), "Not run");
    assert_has(as_user(Value::Null).call("repository", json!({})).await.failure(), "Not run");

    let issue = json!({"owner": "owner", "repo": "plans", "title": "Seals leak"});
    assert_has(as_user(json!("outsider")).call("issueCreateIssue", issue.clone()).await.failure(), "HTTP 404");
    as_user(json!("owner")).call("issueCreateIssue", issue).await.success();
    let issues = as_user(json!("owner"))
        .call("issueListIssues", json!({"owner": "owner", "repo": "plans", "state": "open"}))
        .await;
    let first = &issues.body["result"]["structuredContent"]["result"][0];
    assert_eq!([&first["title"], &first["user"]["login"]], ["Seals leak", "owner"], "{}", issues.raw);
}
