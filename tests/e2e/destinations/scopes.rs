//! Which scopes a link asks for, at first and when the service wants more.

use axum::http::StatusCode;

use super::accounts::{PAGE, Scene, resources};
use super::{at_forge, link_in};
use crate::harness::*;

fn challenge(status: StatusCode, parameters: &str) -> (StatusCode, [(&'static str, String); 1]) {
    (status, [("www-authenticate", format!("Bearer {parameters}"))])
}

fn lacking(scope: &str) -> (StatusCode, [(&'static str, String); 1]) {
    challenge(StatusCode::FORBIDDEN, &format!(r#"error="insufficient_scope", scope="{scope}""#))
}

#[tokio::test]
async fn a_link_asks_for_the_tenants_scopes_or_the_challenges_and_never_for_the_whole_list() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let bo = scene.person("bo").await.0;
    scene.publish_resource(json!({"scopes_supported": ["repo", "delete_repo"]}));
    scene.publish_server("", json!({}));
    scene.discover(json!({})).await;
    scene.outside.server.answer("/mcp", challenge(StatusCode::UNAUTHORIZED, r#"scope="repo""#));
    assert_has(ann.open(PAGE).await.raw, "It asks for</dt><dd><bdi>repo<");
    assert_eq!(ann.link_parameters().await["scope"], "repo");
    ann.link().await;
    assert_eq!(scene.record("account_linked").await["reason"], "With the scopes repo.");

    scene.outside.server.answer("/mcp", StatusCode::UNAUTHORIZED);
    for page in [bo.open(PAGE).await, bo.post(PAGE, &[]).await] {
        assert_has(page.raw, "must set oauth.scopes, from among &quot;repo delete_repo");
    }
    agent.call("issues", json!({})).await.success();
    scene.change(json!({"url": format!("{}/mcp", scene.outside.url)})).await;
    assert_has(bo.open(PAGE).await.raw, "must set oauth.scopes");
    scene.discover(json!({})).await;

    scene.outside.server.answer("/mcp", challenge(StatusCode::UNAUTHORIZED, r#"scope="repo delete_repo""#));
    assert_eq!(ann.link_parameters().await["scope"], "repo");
    scene.discover(json!({"scopes": ["gist"]})).await;
    assert_eq!(ann.link_parameters().await["scope"], "gist");
}

#[tokio::test]
async fn a_service_that_wants_more_scopes_gets_a_new_link_only_within_the_tenants() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let of_mcp =
        at_forge("notes", "User", json!({"backend": {"http": null, "mcp": {"path": "/notes", "tool": "notes"}}}));
    let changes = json!({"reads": ["notes"], "oauth": {"scopes": ["read", "write"], "offlineAccess": false}});
    let of_mcp = merged(of_mcp, json!({"spec": {"risk": "Read"}}));
    scene.served.reload(&[resources(&scene.login, &scene.outside, changes), vec![of_mcp]].concat()).await;
    scene.outside.state().token_answer = json!({"scope": "read"});
    ann.link().await;
    assert_has(ann.open("/account").await.raw, "You have allowed</dt><dd><bdi>read<");

    for tool in ["issues", "notes"] {
        let answer_to = async |scope: &str| {
            scene.outside.server.answer(&format!("/{tool}"), lacking(scope));
            agent.call(tool, json!({})).await
        };
        link_in(&answer_to("read write").await);
        link_in(&answer_to("").await);
        assert_has(answer_to("read").await.failure(), "names none that a new link would add");
        let beyond = answer_to("write admin").await.failure().to_owned();
        assert!(beyond.contains(r#"the scopes "admin", which"#) && !beyond.contains("/console/"), "{beyond}");
    }
    assert_eq!(ann.link_parameters().await["scope"], "read write");
    scene.outside.server.answer("/issues", "fine");
    agent.call("issues", json!({})).await.success();
}

#[tokio::test]
async fn a_link_ends_when_the_tenant_takes_out_one_of_its_scopes_but_not_when_it_adds_one() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let allow = async |scopes: &[&str]| {
        scene.served.reload(&resources(&scene.login, &scene.outside, json!({"oauth": {"scopes": scopes}}))).await;
    };
    allow(&["read", "write"]).await;
    ann.link().await;
    allow(&["read", "write", "search"]).await;
    agent.call("issues", json!({})).await.success();
    allow(&["read", "search"]).await;
    link_in(&agent.call("issues", json!({})).await);
    ann.link().await;
    agent.call("issues", json!({})).await.success();
}
