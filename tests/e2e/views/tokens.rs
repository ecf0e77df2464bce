//! Which tokens are good at a view.

use crate::harness::*;
use crate::sign_in::Scene;

async fn scene() -> (Scene, Endpoint) {
    let scene = Scene::with(json!({"views": {"other": {}}}), &[write_tool("pay", json!({"scopes": ["pay"]}))]).await;
    let read = scene.served.acme.view("read");
    (scene, read)
}

/// The status of a list at the tenant's endpoint, at `read` and at `other`.
async fn statuses(caller: Endpoint) -> [u16; 3] {
    [caller.list().await.status, caller.view("read").list().await.status, caller.view("other").list().await.status]
}

#[tokio::test]
async fn without_sign_in_a_views_metadata_names_the_tenants_endpoint_and_only_its_own_scopes() {
    let tools = [tool("get", json!({"scopes": ["get"]})), write_tool("pay", json!({"scopes": ["pay"]}))];
    let served = Served::start(&[&[acme()], &tools[..]].concat()).await;
    let metadata = served.acme.view("read").metadata().await;
    assert_eq!([&metadata["resource"], &metadata["scopes_supported"]], [&json!(served.acme.url), &json!(["get"])]);
}

#[tokio::test]
async fn with_sign_in_a_views_metadata_and_consent_page_name_the_view() {
    let (scene, read) = scene().await;
    assert_eq!(read.metadata().await["resource"], read.url);
    let page = get(scene.app.url(json!({"resource": read.url}))).await.raw;
    assert_has(&page, "It gets only the tools of the view</dt><dd><strong>read<");
    assert!(!page.contains("<code>pay</code>"));
}

#[tokio::test]
async fn the_tenants_token_is_good_at_every_view() {
    let (scene, _) = scene().await;
    assert_eq!(statuses(scene.app.caller(&scene.app.sign_in().await)).await, [200; 3]);
}

#[tokio::test]
async fn a_views_token_is_good_only_there_also_after_a_refresh() {
    let (scene, read) = scene().await;
    let tokens = scene.app.sign_in_with(json!({"resource": read.url})).await;
    assert_eq!(scene.record("signed_in").await["view"], "read");
    let refreshed = scene.app.refresh(&tokens).await.tokens();
    assert_eq!(statuses(scene.app.caller(&refreshed)).await, [401, 200, 401]);
    assert_has(scene.app.caller(&refreshed).call("orders", json!({})).await.challenge(), "is good only there");
    for api in ["/approvals", "/sessions"] {
        send(http().get(scene.served.acme.beside(api)).bearer_auth(refreshed.access()))
            .await
            .assert_refused(401, "issued for one view");
    }
}

#[tokio::test]
async fn a_views_code_or_refresh_token_gets_no_wider_token_and_is_not_spent_by_trying() {
    let (Scene { app, served, provider: _provider }, read) = scene().await;
    let code = app.code(json!({"resource": read.url})).await;
    let wider = [served.acme.url.clone(), served.acme.view("other").url];
    for resource in &wider {
        app.redeem(&code, json!({"resource": resource}))
            .await
            .assert_oauth_error("invalid_target", "only to the view read");
    }
    let tokens = app.redeem(&code, json!({"resource": format!("{}/", read.url)})).await.tokens();
    for resource in &wider {
        let form = json!({"grant_type": "refresh_token", "refresh_token": tokens.refresh(), "resource": resource});
        app.post("/oauth/token", form).await.assert_oauth_error("invalid_target", "only to the view read");
    }
    app.refresh(&tokens).await.tokens();
}

#[tokio::test]
async fn a_session_for_the_tenant_may_ask_for_a_token_for_one_view() {
    let (scene, read) = scene().await;
    let tokens = scene.app.redeem(&scene.app.code(json!({})).await, json!({"resource": read.url})).await.tokens();
    assert_eq!(statuses(scene.app.caller(&tokens)).await, [401, 200, 401]);
}

#[tokio::test]
async fn a_session_that_is_older_than_a_tools_scope_learns_that_a_new_sign_in_helps_if_it_does() {
    let scene = Scene::with(json!({}), &[]).await;
    scene.provider.state().id_token = json!({"roles": ["pay"]});
    let search = scene.app.caller(&scene.app.sign_in().await).view("search");
    let later = [tool("wages", json!({"scopes": ["pay"]})), tool("secrets", json!({"scopes": ["admin"]}))];
    scene.served.reload(&[scene.provider.resources(json!({})), later.to_vec()].concat()).await;
    assert_has(search.find("wages").await.to_string(), "signing in to this server again would help");
    assert_has(search.call("call_read_tool", json!({"name": "wages"})).await.challenge(), "insufficient_scope");
    assert_eq!(search.find("secrets").await, search.find("nonsense").await);
    assert_has(search.call("call_read_tool", json!({"name": "secrets"})).await.raw, "no such tool");
}
